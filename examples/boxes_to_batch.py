"""Cuts boxes out of a photograph into a normalised batch, as the second stage of a detector does.

    python examples/boxes_to_batch.py [PICTURE]

With PICTURE, the batch is written there side by side. Needs the extra `examples`. The photograph is
scikit-image's `astronaut`, by NASA (public domain).
"""

import sys

import cv2
import numpy as np
from skimage import data

import jittir

MEAN, STD = np.float32([124, 116, 104]), np.float32([58, 57, 57])


def normalised(pixels):
    return ((pixels - MEAN) / STD).transpose(0, 3, 1, 2)


@jittir.jit
def with_jittir(image, boxes):
    """Antialiased. A box is top, left, bottom, right; it may be fractional, and may cross the edge."""
    return normalised(jittir.resize(image, (128, 128), box=boxes, mode="constant", fill=(124, 116, 104)))


@jittir.jit
def with_opencv(image, boxes):
    """The loop that people already have. It becomes a loop of the kernel, with OpenCV's bits."""
    crops = [cv2.resize(image[top:bottom, left:right], (128, 128)) for top, left, bottom, right in boxes]
    return normalised(np.stack(crops))


def main():
    photo = data.astronaut()
    face, badge, helmet, past_the_corner = boxes = np.array(
        [(20, 140, 200, 320), (330, 120, 430, 220), (330, 290, 512, 472), (-60.5, 300, 240, 600.5)]
    )
    batch = with_jittir(photo, boxes)
    assert not batch[3, :, 0].any(), "the fill is the mean, so it normalises to zero"

    inside = np.array([face, badge, helmet], int)
    exact = with_opencv(photo, inside)
    np.testing.assert_array_equal(exact, with_opencv.__wrapped__(photo, inside), strict=True)
    difference = np.abs(batch[:3] - exact).mean()
    assert difference < 0.05
    print(f"{len(boxes)} boxes to {batch.shape}, the last from {past_the_corner}")
    print(f"Antialiasing moves a value by {difference:.3f} deviations from OpenCV's, on average.")
    if len(sys.argv) > 1:
        pixels = np.hstack([*batch.transpose(0, 2, 3, 1), *exact.transpose(0, 2, 3, 1)]) * STD + MEAN
        cv2.imwrite(sys.argv[1], np.rint(pixels[..., ::-1]).astype(np.uint8))


if __name__ == "__main__":
    main()
