"""A float32 pad, beside a memcpy of the same bytes, numpy and a numba loop."""

import numpy as np
import pytest

import jittir
from jittir import tir as T

SIDE, BORDER = 1021, 3
PADDED = SIDE + 2 * BORDER


@T.prim_func
def padded(X: T.Buffer((SIDE, SIDE), "float32"), Y: T.Buffer((PADDED, PADDED), "float32")):
    for i, j in T.grid(PADDED, PADDED):
        inside = BORDER <= i < SIDE + BORDER and BORDER <= j < SIDE + BORDER
        Y[i, j] = T.if_then_else(inside, X[i - BORDER, j - BORDER], T.float32(0))


def pad_loop(x, y):
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            inside = BORDER <= i < SIDE + BORDER and BORDER <= j < SIDE + BORDER
            y[i, j] = x[i - BORDER, j - BORDER] if inside else 0


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)


@pytest.mark.parametrize("how", ["jittir", "jittir without partition", "numba"])
def test_pad_into_an_array(benchmark, x, how):
    expected = np.pad(x, BORDER)
    y = np.ones_like(expected)
    pad = (
        pytest.importorskip("numba").njit(pad_loop)
        if how == "numba"
        else jittir.compile(padded, partition=how == "jittir")
    )
    pad(x, y)
    np.testing.assert_array_equal(y, expected)
    benchmark(pad, x, y)


def test_numpy(benchmark, x):
    assert benchmark(np.pad, x, BORDER).shape == (PADDED, PADDED)


def test_memcpy(benchmark, x):
    source = np.ones((x.nbytes + np.pad(x, BORDER).nbytes) // 2, np.uint8)
    target = np.zeros_like(source)
    benchmark(np.copyto, target, source)
    assert target.all()
