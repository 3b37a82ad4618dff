"""Long sums stay accurate, and valid programs with large indices or integers do not overflow."""

import math

import numpy as np
import pytest

import jittir
from tests.trace.numpy_oracle import agree, cases, function_of

SUMS = [
    ("x.sum()", (1_000_003,)),
    ("x.mean()", (40_001, 3)),
    ("x[:, ::2].sum()", (700, 301)),
    ("x.T.sum(0)", (3, 50_001)),
    ("x.sum((0, 2))", (301, 2, 70)),
    ("x.mean((0, 1))", (200, 300, 3)),
    ("x.sum(1)", (2, 257)),
    ("x @ np.ones_like(x)", (300_001,)),
    ("windows(x, (17, 19)).sum((2, 3))", (20, 30)),
]


def ulps(actual, exact):
    return np.max(abs(actual - exact) / np.spacing(actual))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("source", "shape"), SUMS)
def test_a_long_float64_sum_is_within_a_few_roundings(source, shape, dynamic):
    function = function_of("x", source)
    jitted = jittir.jit(function, dynamic=dynamic)
    # Equal terms round the same way each time, which is the worst case for a running sum.
    assert ulps(jitted(np.full(shape, 0.1)), function(np.ones(shape)) * 0.1) <= 3
    # Small integers add exactly, so a term that is dropped or counted twice shows.
    agree(jitted, np.random.default_rng(0).integers(0, 99, shape).astype(float), compiled=True, ulps=1)


def test_one_compensated_kernel_serves_every_remainder():
    jitted = jittir.jit(lambda x: x.sum(), dynamic=True)
    for length in range(300, 440):
        assert jitted(np.arange(float(length))) == length * (length - 1) // 2
    assert jitted.compilations == 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_long_variance_is_within_a_few_roundings(dtype):
    x = np.tile(np.array([0.1, -0.1], dtype), 200_000)
    exact = math.fsum(x.astype(float) ** 2) / x.size
    assert ulps(jittir.jit(lambda x: x.var())(x), exact) <= 3


def test_compensation_keeps_infinities_and_nans():
    x = np.ones((4, 1000))
    x[0, 5], x[1, [5, 700]], x[2, 999], x[3] = np.inf, (np.inf, -np.inf), np.nan, -1e308
    agree(lambda x: x.sum(1), x, compiled=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("shape", "rounds"), [((1080, 1920), 6), ((3, 700_001), 3)])
def test_chains_of_reshapes_do_not_overflow(shape, rounds, dynamic):
    def shuffled(x):
        for _ in range(rounds):
            x = x.T.reshape(x.shape)
        return x

    agree(shuffled, np.arange(math.prod(shape), dtype="i4").reshape(shape), dynamic=dynamic, compiled=True)


INTEGERS = """
x * (n * n * n)  |  x + (n * n * n * n * n) // (m * m * m * m)  |  x * (n * 10**30 % 7)  |  x * (n % 2**64)
x * ((n - m) * (n - m) * (n - m))  |  x * (n * (n // 2)) + m * (m // 2) + n * (m // 2)  |  x * (n * n * n / 7)
x * (10**25 / n)  |  x[: n * n * n * n * n]  |  x * (n * n * n < 10**50)  |  (n * n * n - m) % 1000
x * (x.shape[0] * n * n * x.size)  |  x.astype('i8') + n * n * n
"""


@pytest.mark.parametrize("source", cases(INTEGERS))
def test_python_integers_have_no_limit(source):
    jitted = jittir.jit(function_of("x, n, m", source), dynamic=True)
    # The small ones come often enough to get a native entry, which must then turn the large ones away.
    for n, m in [(3, 2)] * 4 + [(3_000_001, 5), (-(2**32) + 1, 2 - 2**32)]:
        agree(jitted, np.arange(4.0), n, m, compiled=True)


def test_products_that_fit_share_a_kernel():
    jitted = jittir.jit(lambda x, n: x * (n * n * n))
    for n in (2, -5, 1_000_000):
        agree(jitted, np.arange(4.0), n, compiled=True)
    assert jitted.compilations == 1
    with pytest.raises(OverflowError):
        jitted.kernel(np.arange(4.0), 2)(np.arange(4.0), 3_000_000)
