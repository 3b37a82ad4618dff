"""Scans, sorting networks, convolution, interpolation and the computed borders of `np.pad`, against numpy."""

import itertools

import numpy as np
import pytest

import jittir
from tests.trace.numpy_oracle import DYNAMIC, agree, cases, function_of

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "m": RANDOM.integers(-9, 9, (4, 5)).astype(np.float32),
    "u": RANDOM.integers(0, 256, (4, 5), np.uint8),
    "v": RANDOM.integers(-9, 9, 7) / 2,
    "n": np.array([2.5, np.nan, -0.0, np.inf, -1, -np.inf, 1]),
    "e": np.zeros((0, 3)),
}

SCANS = """
m.cumsum(), m.cumsum(0), np.cumsum(m, -1, 'f8'), m.cumprod(1)
u.cumsum(0), u.cumsum(1, 'u1'), (u > 9).cumsum(1)
n.cumsum(), n[2:].cumsum(), np.nancumsum(n), np.nancumprod(n)  |  e.cumsum(0), e.cumsum(1), m[0, 0].cumsum()
m.cumsum(2)  |  np.maximum.accumulate(n), np.minimum.accumulate(u, 1), np.logical_or.accumulate(m > 3)
np.add.accumulate(m[0, 0])  |  np.add.accumulate(m, None)  |  y = m.copy(); y.cumsum(1, out=y); y
np.cumulative_sum(m, axis=1, include_initial=True), np.cumulative_prod(v)  |  np.cumulative_sum(m)
np.add.reduceat(u, [0, 3, 1, 1], 1), np.maximum.reduceat(m, np.arange(0, len(m), 3)), np.add.reduceat(n, [5])
np.add.reduceat(v, [0, 7])  |  np.add.reduceat(v, [-1])  |  np.multiply.reduceat(m, u[0] % 5, -1, 'f8')
m.astype('f2').cumsum(1), m.reshape(2, 2, -1).cumsum(1)  |  (u > 9).cumsum(0, bool)
u.cumsum(0, out=u * 0), u.cumsum(1, out=m * 0), np.logical_or.accumulate(m, out=u > 0)
(m / 2).cumsum(0, out=np.zeros(m.shape, int)), (u * 1.1).cumsum(1, out=m * 0)
"""

RANKS = """
np.median(u), np.median(u, 0), np.median(u, 1, keepdims=True), np.median(m, (1, 0)), np.median(m[:3, :3])
np.median(n), np.median(n[2:]), np.median(u > 99, 1), np.median(m.astype('f2'), 0)  |  np.median(m, 2)
np.sort(u, 0), np.sort(m), np.sort(m, None), np.sort(n), np.sort(u > 99)  |  np.sort(m, 2)
np.sort(m, kind='no')
np.percentile(u, 30, 1), np.percentile(m, 75, 0), np.quantile(v, 0.9), np.percentile(v, 100)
np.quantile(u, 1)
np.percentile(m, 101)  |  np.percentile(n, 10), np.quantile(m, 0, keepdims=True)
"""

SIGNALS = """
[np.convolve(v, k, mode) for k in ([2], [1, -2], [1, 2, 4], m[0, :4]) for mode in ('full', 'same', 'valid')]
[f(a, v, k) for f in (np.convolve, np.correlate) for a in (u[0, :4], v[::-1]) for k in ('full', 'same')]
np.convolve(u[0], u[1]), np.convolve(v, n[:3]), np.convolve(m[0, 0], v), np.convolve(u[0] > 99, u[1] > 99)
np.convolve(m, v)  |  np.convolve(v, [])  |  np.convolve(v, v, 'no')  |  np.correlate(v, m[0, 0])
np.interp(m, [-3, 0, 0, 4], [1, 5, 2, -7]), np.interp(n, [-1, 1, 3], v[:3], 8, 9)
np.interp(m[0, 0], [0, 1], [2, 3])
np.interp(np.append(m / 3, n), np.cumsum(abs(v)) - 3, v), np.interp(u, np.arange(20) ** 2, m.ravel())
np.interp(m, np.sort(v), n)  |  np.interp(m, [0, 1], v)  |  np.interp(u / 9, np.arange(20), u.ravel())
np.searchsorted([-1, 1, 1, np.nan], n), np.searchsorted(np.arange(40) * 3, u, 'right')
np.digitize(m, [-2, 0, 5])  |  np.searchsorted(np.float32([0.1, 0.7]), len(v) / 10)
"""

PADS = """
[np.pad(x, ((1, 3), (2, 0)), mode, reflect_type='odd') for x in (m, u) for mode in ('reflect', 'symmetric')]
[np.pad(x, ((9, 2), (0, 13)), k, reflect_type='odd') for x in (m / 7, u) for k in ('reflect', 'symmetric')]
np.pad(m[:1], 2, 'reflect', reflect_type='odd')  |  np.pad(e, 1, 'mean')
np.pad(e, ((0, 0), (1, 1)), 'maximum')
[np.pad(u, (1, 2), mode) for mode in ('maximum', 'minimum', 'mean', 'median')]
np.pad(u > 99, 1, 'maximum')
np.pad(m, 2, 'mean', stat_length=2), np.pad(u, 1, 'minimum', stat_length=((1, 2), (3, 9)))
np.pad(m, (3, 2), 'linear_ramp'), np.pad(u, 3, 'linear_ramp', end_values=(7, 200))
np.pad(v, (0, 3), 'linear_ramp')
np.pad(m, 3, 'linear_ramp', end_values=((1, 2), (3, 4.5)))  |  np.pad(m, 1, 'mean', end_values=1)
"""

OTHERS = """
m.mean(where=m > 0), np.mean(u, 1, where=u > 50, keepdims=True), m.mean(0, where=m[0] > 0)
m.var(1, where=m > -5, ddof=1), u.std(where=u > 9), np.nanvar(n[:3]), np.nanstd(m, 0)
np.einsum('ii', m[:, :4]), np.einsum('ii->i', u[:, :4]), np.einsum('ii,ij->j', m[:, :4], m)
np.einsum('ii', m)
np.diag(v), np.diag(v, 2), np.diag(u[0], -1), np.diag(m, 1), np.trace(u), m.trace(1)  |  np.diag(m[None])
np.insert(v, 0, 9), np.insert(m, -1, 2, 0), np.insert(m, 5, v[:4], 1), np.insert(u, 3, [1, 2])
np.insert(v, 8, 0)
np.resize(v, (3, 4)), np.resize(m, 3), np.resize(e, 2)  |  np.resize(v, -1)  |  np.polyval([1, -2, 0.5], u)
np.isin(u % 4, [1, 3]), np.isin(m, v, invert=True)  |  np.array_equal(m, v)
"""


@pytest.mark.parametrize("source", cases(SCANS + RANKS[1:] + SIGNALS[1:] + PADS[1:] + OTHERS[1:]))
def test_as_in_numpy(source):
    for dynamic in DYNAMIC:
        jitted = jittir.jit(function_of(", ".join(ARRAYS), source), dynamic=dynamic, strict=True)
        agree(
            jitted,
            *ARRAYS.values(),
            ulps=2 * ("var" in source),
            any_zero=any(name in source for name in ("sort", "median", "conv")),
        )


@pytest.mark.parametrize("shape", [(1, 2), (1, 7), (2, 3), (3, 3), (3, 4), (13, 1)])
def test_a_network_ranks_every_input_of_zeros_and_ones(shape):
    """A network that does so ranks any input."""
    bits = np.array(list(itertools.product((0, 1), repeat=shape[0] * shape[1])), np.uint8).reshape(-1, *shape)
    agree(lambda x: (np.median(x, (1, 2)), np.percentile(x, 20, (1, 2))), bits, compiled=True)


@pytest.mark.parametrize("side", [3, 5])
def test_a_median_of_bytes_stays_in_bytes(side):
    filtered = jittir.jit(function_of("x", f"np.median(windows(x, ({side}, {side})), (2, 3)).astype('u1')"))
    agree(filtered, image := RANDOM.integers(0, 256, (9, 80), np.uint8), compiled=True)
    assert "float64" not in filtered.kernel(image).script("vectorize")


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_scans_in_native_code(dtype):
    scanned = jittir.jit(
        lambda x: (x.cumsum(0).cumsum(1), x.cumsum(2), np.maximum.reduceat(x, [0, 2, 1], 1)[:, :2]),
        dynamic=True,
        strict=True,
    )
    for shape in (3, 5, 70), (9, 3, 3):
        agree(scanned, (RANDOM.random(shape) * 200).astype(dtype), compiled=True)


def test_a_long_table_is_searched_in_native_code():
    points = np.cumsum(RANDOM.random(300) ** 4)
    for xp in points, np.linspace(0, points[-1], 300):
        agree(
            np.interp, np.append(RANDOM.random(99) * 80 - 5, xp[::7]), xp, RANDOM.random(300), compiled=True
        )
