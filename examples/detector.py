"""The input of an object detector: resize, letterbox, swap channels and normalise, in unedited OpenCV code.

    python examples/detector.py [PHOTOGRAPH] [--save PICTURE]

Needs the extra `examples`. The default photograph is scikit-image's `coffee`, by Rachel Michetti (CC0).
"""

import argparse
import timeit

import cv2
import numpy as np

import jittir

SIDE, GREY = 640, (114, 114, 114)


def fitted(image):
    scale = min(SIDE / image.shape[0], SIDE / image.shape[1])
    return round(image.shape[1] * scale), round(image.shape[0] * scale)


def letterbox(image):
    w, h = fitted(image)
    top, left = (SIDE - h) // 2, (SIDE - w) // 2
    image = cv2.resize(image, (w, h), interpolation=cv2.INTER_LINEAR)
    image = cv2.copyMakeBorder(
        image, top, SIDE - h - top, left, SIDE - w - left, cv2.BORDER_CONSTANT, value=GREY
    )
    image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return np.ascontiguousarray(image.transpose(2, 0, 1)).astype(np.float32) / 255


def photograph(path=None):
    """In OpenCV's order of channels."""
    if path is None:
        from skimage import data

        return cv2.cvtColor(data.coffee(), cv2.COLOR_RGB2BGR)
    if (image := cv2.imread(path)) is None:
        raise SystemExit(f"{path} is not an image that OpenCV can read")
    return image


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photograph", nargs="?")
    parser.add_argument("--save", metavar="PICTURE", help="write the result as an image")
    arguments = parser.parse_args()
    image = photograph(arguments.photograph)

    compiled = jittir.jit(letterbox, threads=1)
    planes = compiled(image)
    np.testing.assert_array_equal(planes, letterbox(image), strict=True)
    print(*compiled.explain(image).splitlines()[:2], sep="\n")
    print(f"\nuint8 {image.shape} to float32 {planes.shape}, the same bits as without jit. On one core:")

    cv2.setNumThreads(1)
    rivals = {
        "the job in OpenCV and numpy": lambda: letterbox(image),
        "cv2.resize alone": lambda: cv2.resize(image, fitted(image)),
        "the job under jittir.jit": lambda: compiled(image),
    }
    rounds = [[min(timeit.repeat(call, number=1, repeat=3)) for call in rivals.values()] for _ in range(20)]
    for name, seconds in zip(rivals, np.min(rounds, axis=0), strict=True):
        print(f"{name:28}{seconds * 1e6:6.0f} us")
    if arguments.save:
        cv2.imwrite(arguments.save, np.rint(planes[::-1] * 255).astype(np.uint8).transpose(1, 2, 0))


if __name__ == "__main__":
    main()
