"""What comes before a vision model, as it is usually written with OpenCV and Pillow, and the resize in it."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from benchmarks.workloads import GREY, random_array

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)
DETECTOR_SIDE, SHORT_SIDE, CROP_SIDE = 640, 256, 224


def _planes(pixels):
    return np.moveaxis(pixels, -1, -3).astype(np.float32) / 255


def _standardized(pixels):
    return (_planes(pixels) - IMAGENET_MEAN[:, None, None]) / IMAGENET_SPREAD[:, None, None]


def fit_longer_side(image):
    height, width = image.shape[:2]
    ratio = DETECTOR_SIDE / max(height, width)
    return cv2.resize(image, (round(width * ratio), round(height * ratio)))


def letterbox(image):
    fitted = fit_longer_side(image)
    down, across = DETECTOR_SIDE - fitted.shape[0], DETECTOR_SIDE - fitted.shape[1]
    bars = down // 2, (down + 1) // 2, across // 2, (across + 1) // 2
    square = cv2.copyMakeBorder(fitted, *bars, cv2.BORDER_CONSTANT, value=(GREY, GREY, GREY))
    return _planes(cv2.cvtColor(square, cv2.COLOR_BGR2RGB))


def fit_shorter_side(picture, height, width):
    shorter = min(height, width)
    return picture.resize((width * SHORT_SIDE // shorter, height * SHORT_SIDE // shorter), Image.BICUBIC)


def centre_crop(image):
    pixels = np.asarray(fit_shorter_side(Image.fromarray(image), *image.shape[:2]))
    top, left = (pixels.shape[0] - CROP_SIDE) // 2, (pixels.shape[1] - CROP_SIDE) // 2
    return _standardized(pixels[top : top + CROP_SIDE, left : left + CROP_SIDE])


def resized_part(image, top, left, side):
    return cv2.resize(image[top : top + side, left : left + side], (CROP_SIDE, CROP_SIDE))


def flipped_crop(image, top, left, side):
    return _standardized(resized_part(image, top, left, side)[:, ::-1])


def resized_boxes(image, boxes):
    return [cv2.resize(image[top:bottom, left:right], (128, 256)) for top, left, bottom, right in boxes]


def box_batch(image, boxes):
    return _planes(np.stack(resized_boxes(image, boxes)))


def shrunk(picture):
    return picture.resize((480, 320), Image.LANCZOS)


def thumbnail(image):
    return np.asarray(shrunk(Image.fromarray(image)))


def enlarged_labels(labels):
    return cv2.resize(labels, (1920, 1080), interpolation=cv2.INTER_NEAREST)


class Job(NamedTuple):
    function: Callable
    arguments: Callable[[int], tuple]
    """For the call that comes so many before the timed one. Sizes vary, as they do in a stream of images."""
    resize: Callable
    resize_arguments: Callable[..., tuple] = lambda *arguments: arguments
    """From those of the job. Pillow's resize is given an image that is already its own."""


def _photo(height, width):
    return lambda earlier: (random_array((height - 2 * earlier, width - 3 * earlier, 3), "uint8"),)


def _with_boxes(earlier):
    random = np.random.default_rng(earlier)
    starts = random.integers(0, 650, (20 - earlier, 2))
    stops = starts + random.integers((150, 60), (400, 200), starts.shape)
    return random_array((1080, 1920, 3), "uint8"), np.concatenate([starts, stops], 1)


JOBS = {
    "letterbox, shrinking": Job(letterbox, _photo(1000, 1500), fit_longer_side),
    "letterbox, enlarging": Job(letterbox, _photo(375, 500), fit_longer_side),
    "centre crop": Job(
        centre_crop, _photo(375, 500), fit_shorter_side, lambda x: (Image.fromarray(x), *x.shape[:2])
    ),
    "training crop": Job(
        flipped_crop, lambda k: (*_photo(375, 500)(k), 40 - k, 90 + k, 290 - k), resized_part
    ),
    "20 boxes": Job(box_batch, _with_boxes, resized_boxes),
    "thumbnail": Job(thumbnail, _photo(2000, 3000), shrunk, lambda x: (Image.fromarray(x),)),
    "label map": Job(
        enlarged_labels, lambda k: (random_array((136 + k, 160 + k), "uint8"),), enlarged_labels
    ),
}
