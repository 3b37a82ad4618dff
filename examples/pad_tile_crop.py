"""Crop an image, pad it to whole tiles and cut it into them: three stages that compile to one pass."""

import timeit

import numpy as np

import jittir
from jittir import tir as T


@T.prim_func
def crop_pad_tile(image: T.Buffer((1080, 1920), "float32"), tiles: T.Buffer((32, 32, 32, 32), "float32")):
    cropped = T.alloc_buffer((1021, 1021), "float32")
    padded = T.alloc_buffer((1024, 1024), "float32")
    for i, j in T.grid(1021, 1021):
        with T.block("crop"):
            y, x = T.axis.remap("SS", [i, j])
            cropped[y, x] = image[y + 30, x + 450]
    for i, j in T.grid(1024, 1024):
        with T.block("pad"):
            y, x = T.axis.remap("SS", [i, j])
            padded[y, x] = T.if_then_else(y < 1021 and x < 1021, cropped[y, x], T.float32(0))
    for row, column, i, j in T.grid(32, 32, 32, 32):
        with T.block("tile"):
            r, c, y, x = T.axis.remap("SSSS", [row, column, i, j])
            tiles[r, c, y, x] = padded[r * 32 + y, c * 32 + x]


def with_numpy(image):
    padded = np.pad(image[30:1051, 450:1471], (0, 3))
    return np.ascontiguousarray(padded.reshape(32, 32, 32, 32).swapaxes(1, 2))


def best_microseconds(call):
    return min(timeit.repeat(call, number=1, repeat=200)) * 1e6


def main():
    kernel = jittir.compile(crop_pad_tile)
    print("# Fused, before partitioning: a condition on every element\n")
    print(kernel.script(after="simplify"))
    print("\n# After partitioning: the interior has none\n")
    print(kernel.script(after="partition"))
    print(f"\n{kernel.explain()}\n")

    image = np.random.default_rng(0).random((1080, 1920), np.float32)
    np.testing.assert_array_equal(kernel(image), with_numpy(image))
    print("The result equals numpy's.")
    print(f"numpy  {best_microseconds(lambda: with_numpy(image)):6.0f} us")
    print(f"jittir {best_microseconds(lambda: kernel(image)):6.0f} us")


if __name__ == "__main__":
    main()
