"""Cut bands and windows out of video frames, and copy only where the strides leave no choice."""

import numpy as np

import jittir

PIXELS = """
func.func @pixels(%frame: tensor<?x?x3xui8>, %y: index, %x: index, %h: index, %w: index) -> tensor<?x3xui8> {
  %window = tensor.extract_slice %frame[%y, %x, 0] [%h, %w, 3] [1, 1, 1]
      : tensor<?x?x3xui8> to tensor<?x?x3xui8>
  %list = tensor.collapse_shape %window [[0, 1], [2]] : tensor<?x?x3xui8> into tensor<?x3xui8>
  return %list : tensor<?x3xui8>
}
"""


def pixels(frame, y, x, h, w):
    return frame[y : y + h, x : x + w].reshape(-1, 3)


def main():
    frame = np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8)
    from_mlir = jittir.from_mlir(PIXELS)
    for origin, function in ("numpy", jittir.jit(pixels, copy=None)), ("MLIR", from_mlir):
        for name, box in ("band", (100, 0, 64, 1280)), ("window", (100, 300, 64, 200)):
            result = function(frame, *box)
            np.testing.assert_array_equal(result, pixels(frame, *box))
            print(f"{origin:5} {name:6} -> {'a view' if np.shares_memory(result, frame) else 'one copy'}")

    @jittir.jit
    def normalized(frame):
        return from_mlir(frame, 100, 300, 64, 200).astype(np.float32) / 255

    np.testing.assert_array_equal(normalized(frame), pixels(frame, 100, 300, 64, 200) / np.float32(255))
    print("\nA consumer reads the window where it lies:\n")
    print(normalized.kernel(frame).script(after="split_divisions"))

    try:
        from_mlir(frame, 700, 0, 64, 1280)
    except ValueError as error:
        print(f"\nUnlike numpy's, an MLIR slice is not clamped: {error}")


if __name__ == "__main__":
    main()
