"""A short tour of what differs from host to host: code generation, linking, threads and native entries.

CI runs this file under emulation, where a compile takes ten times as long, so it holds few kernels.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import jittir
from jittir.codegen.handwritten.pool import POOL_SYMBOL
from tests.support.kernels import filled
from tests.support.memory import guarded


def chain_of_filters(x):
    for axis in 0, 1:
        x = sliding_window_view(np.pad(x, 2, "reflect"), 5, axis).max(-1)
    return x


STOPS = {
    "vector constants": (lambda x: np.where(x > 50, x, x * 2), filled(37)),
    "the C library": (lambda x: np.hypot(x * 1e30, x) % 7e29 + np.sin(x * 1e6), filled(21, dtype="float32")),
    "three narrowed lanes": (lambda x: x[:, :3].astype(np.int8), filled(9, 4, dtype="int64")),
    "half precision": (lambda x: (x / 7).astype(np.float16), filled(35)),
    "planes": (
        lambda x: np.pad(x, ((2, 2), (3, 3), (0, 0))).transpose(2, 0, 1),
        filled(9, 70, 3, dtype="uint8"),
    ),
    "a transpose": (lambda x: x.T.copy(), filled(67, 45, dtype="uint16")),
    "strips": (chain_of_filters, filled(300, 500)),
}


@pytest.mark.parametrize("name", STOPS)
def test_a_kernel_agrees_with_numpy(name):
    plain, x = STOPS[name]
    jitted, expected = jittir.jit(plain, strict=True), plain(x)
    # The later calls take the native entry.
    for side in "start", "end", "end":
        actual = jitted(guarded(x, side))
        np.testing.assert_allclose(actual, expected, 1e-5 if name == "the C library" else 0, strict=True)


def test_a_resize_agrees_with_interpolation():
    image = filled(8, 90, 3, dtype="uint8")
    places = (np.arange(70) + 0.5) * 90 / 70 - 0.5
    expected = np.apply_along_axis(lambda row: np.interp(places, np.arange(90), row), 1, image)
    actual = jittir.resize(guarded(image), (8, 70), axes=(0, 1), antialias=False)
    np.testing.assert_allclose(actual, expected, atol=0.6)


def test_threads():
    jitted, x = jittir.jit(lambda x: np.pad(x, 1), threads=2, dynamic=True), filled(1500, 1500)
    assert POOL_SYMBOL in jitted.kernel(x).asm()
    np.testing.assert_array_equal(jitted(x), np.pad(x, 1))


def test_a_bounds_error_is_raised():
    take = jittir.jit(lambda x, i: x[i], strict=True)
    for _ in range(3):
        with pytest.raises(IndexError, match="9"):
            take(filled(5), np.array([1, 9]))
