"""Unedited Pillow calls in a jitted function, against the same function without the decorator."""

import numpy as np
import pytest

import jittir
from jittir.libraries.probing import noise
from tests.support.resizes import QUICK

pytest.importorskip("PIL", minversion="13")
from PIL import Image

CALLS = {
    "across first": (3, lambda image: image.resize((9, 30))),
    "down first": (3, lambda image: image.resize((21, 5))),
    "alpha": (4, lambda image: image.resize((13, 19), Image.Resampling.BILINEAR)),
    "box": (3, lambda image: image.resize((9, 30), box=(1.3, 0, 20, 11.7))),
    "nearest box": (4, lambda image: image.resize((50, 7), Image.NEAREST, (1.3, 2, 20, 11.7))),
    "modes": (4, lambda image: image.convert("RGB").convert("L").convert("RGB")),
    "crop": (3, lambda image: image.convert("RGB").crop((-2, 3.5, image.width - 4, image.size[1] + 2))),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_traced_and_gives_the_same_bits(name):
    channels, call = CALLS[name]

    def function(x):
        return np.asarray(call(Image.fromarray(x)))

    x = noise(16, 22, channels)
    np.testing.assert_array_equal(jittir.jit(function, strict=True, **QUICK)(x), function(x), strict=True)


def test_every_transpose():
    def function(x):
        return [np.array(Image.fromarray(x).transpose(method)) for method in Image.Transpose]

    x = noise(3, 5)
    assert [y.tolist() for y in jittir.jit(function, strict=True)(x)] == [y.tolist() for y in function(x)]


def test_an_image_is_an_argument_and_a_result():
    def mirrored(image):
        assert isinstance(image, Image.Image) and image.mode == "RGB"
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    jitted = jittir.jit(mirrored, strict=True)
    for height in 4, 5, 6:
        image = Image.fromarray(noise(height, 7, 3))
        assert jitted(image) == mirrored(image)
    image.info["dpi"] = (300, 300)
    with pytest.warns(jittir.FallbackWarning, match="metadata"):
        assert jittir.jit(mirrored)(image).info == image.info


def test_other_methods_are_left_to_pillow():
    def function(x):
        return np.asarray(Image.fromarray(x + 1).rotate(30).resize((5, 4), reducing_gap=2.0)) + 1

    x = noise(16, 22, 3)
    np.testing.assert_array_equal(jittir.jit(function)(x), function(x), strict=True)
    with pytest.raises(jittir.TraceError, match=r"Image\.rotate"):
        jittir.jit(function, strict=True)(x)


def test_a_method_that_changes_its_image_runs_plain():
    def shrunk(image):
        image.thumbnail((8, 8))
        return np.asarray(image)

    image = Image.fromarray(noise(16, 16))
    with pytest.warns(jittir.FallbackWarning, match="thumbnail"):
        assert jittir.jit(shrunk)(image).shape == image.size == (8, 8)
