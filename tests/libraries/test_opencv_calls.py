"""Unedited OpenCV calls in a jitted function, against the same function without the decorator."""

import numpy as np
import pytest

import jittir
from jittir.libraries import probing
from jittir.libraries.probing import noise
from tests.support.resizes import QUICK

cv2 = pytest.importorskip("cv2")

TABLE, TABLES = noise(256, dtype=np.float32), noise(1, 256, 3)

CALLS = {
    "by size": lambda x: cv2.resize(x, (31, 9)),
    "nearest": lambda x: cv2.resize(x.astype(np.int16), dsize=(31, 9), interpolation=cv2.INTER_NEAREST),
    "by factors": lambda x: cv2.resize(x, None, fx=1.37, fy=0.61),
    "by factors that change nothing": lambda x: cv2.resize(x, None, fx=1.01, fy=0.99),
    "area by factors": lambda x: cv2.resize(x, (0, 0), fx=0.4, fy=0.7, interpolation=cv2.INTER_AREA),
    "area in blocks": lambda x: cv2.resize(x, None, fx=0.5, fy=0.25, interpolation=cv2.INTER_AREA),
    "halving two channels": lambda x: cv2.resize(x[..., :2], (11, 8)),
    "one channel": lambda x: cv2.resize(x[..., :1], (5, 40)),
    "borders": lambda x: [cv2.copyMakeBorder(x, 1, 20, 0, 3, flag) for flag in range(5)],
    "border colours": lambda x: [
        cv2.copyMakeBorder(x, 1, 0, 2, 3, cv2.BORDER_CONSTANT, value=value) for value in (7, [2.5, 300, -1])
    ],
    "flips": lambda x: [cv2.flip(x, code) for code in (-1, 0, 1)],
    "turns": lambda x: [cv2.transpose(x), *[cv2.rotate(x[..., 0], code) for code in range(3)]],
    "planes": lambda x: (cv2.split(x), cv2.merge([x[..., 2], x])),
    "tables": lambda x: (cv2.LUT(x, TABLE), cv2.LUT(x, TABLES)),
    "from three channels": lambda x: [cv2.cvtColor(x, code) for code in (0, 2, 4, 6, 7)],
    "from four channels": lambda x: [
        cv2.cvtColor(cv2.merge([x, ~x[..., 0]]), code) for code in (1, 3, 5, 11)
    ],
    "from gray": lambda x: [cv2.cvtColor(x[..., 0].astype(np.uint16), code) for code in (8, 9)],
}


def arrays(result):
    return [result] if isinstance(result, np.ndarray) else [x for item in result for x in arrays(item)]


def assert_same(jitted, *args):
    for ours, theirs in zip(arrays(jitted(*args)), arrays(jitted.__wrapped__(*args)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_traced_and_gives_the_same_bits(name):
    assert_same(jittir.jit(CALLS[name], strict=True, **QUICK), noise(16, 22, 3))


def test_floats_are_close():
    def gray(x):
        return cv2.cvtColor(cv2.resize(x, (700, 9)), cv2.COLOR_RGB2GRAY)

    x = noise(16, 1001, 3, dtype=np.float32)
    x[5, 500] = np.nan
    np.testing.assert_allclose(jittir.jit(gray, strict=True)(x), gray(x), atol=255 * 2.0**-20)


def letterbox(image):
    scale = min(64 / image.shape[0], 64 / image.shape[1])
    w, h = round(image.shape[1] * scale), round(image.shape[0] * scale)
    top, left = (64 - h) // 2, (64 - w) // 2
    image = cv2.resize(image, (w, h))
    image = cv2.copyMakeBorder(image, top, 64 - h - top, left, 64 - w - left, 0, value=(114, 114, 114))
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB).transpose(2, 0, 1).astype(np.float32) / 255


def test_a_stream_of_sizes_needs_few_kernels():
    jitted = jittir.jit(letterbox, strict=True, **QUICK)
    for height, width in np.random.default_rng(0).integers(8, 200, (20, 2)):
        assert_same(jitted, noise(height, width, 3))
    assert jitted.compilations <= 4


UNMATCHED = {
    "interpolation=2": lambda x: cv2.resize(x + 1, (31, 9), interpolation=cv2.INTER_CUBIC) + 1,
    "uint16": lambda x: cv2.resize(x.astype(np.uint16) * 200, (31, 9)) + 1,
    "overhang": lambda x: cv2.resize(x[1:], None, fx=0.5, fy=0.5) + 1,
    "code 40": lambda x: cv2.cvtColor(x + 1, cv2.COLOR_BGR2HSV) + 1,
}


@pytest.mark.parametrize("words", UNMATCHED)
def test_any_other_call_is_left_to_opencv(words):
    assert_same(jittir.jit(UNMATCHED[words]), noise(16, 22, 3))
    with pytest.raises(jittir.TraceError, match=words):
        jittir.jit(UNMATCHED[words], strict=True)(noise(16, 22, 3))


@pytest.mark.filterwarnings("ignore::jittir.FallbackWarning")
def test_a_bad_call_raises_opencvs_own_error():
    with pytest.raises(cv2.error):
        jittir.jit(lambda x: cv2.resize(x, (0, 5)))(noise(4, 4))


def test_a_version_that_differs_in_one_pixel_is_not_replaced(monkeypatch):
    def other_version(*args, real=cv2.resize, **kwargs):
        result = real(*args, **kwargs)
        result[-1, -1, -1] ^= 1
        return result

    monkeypatch.setattr(probing, "_verdicts", {})
    monkeypatch.setattr("jittir.libraries.opencv.installed", lambda module, name: other_version)
    with pytest.raises(jittir.TraceError, match="gives other values"):
        jittir.jit(lambda x: cv2.resize(x, (31, 9)), strict=True)(noise(16, 22, 3))


def test_a_loop_over_boxes_is_one_kernel_for_any_number_of_them():
    def batch(image, boxes):
        return np.stack([cv2.resize(image[y0:y1, x0:x1], (8, 16)) for x0, y0, x1, y1 in boxes])

    jitted, image = jittir.jit(batch, strict=True, **QUICK), noise(60, 80, 3)
    for count in range(6, 10):
        corners = noise(count, 2).astype(int) % 50
        assert_same(jitted, image, np.hstack([corners, corners + 1 + corners[::-1]]))
    assert jitted.compilations == 2
