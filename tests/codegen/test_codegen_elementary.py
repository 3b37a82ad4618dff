"""The inline transcendental functions: accuracy, special values, and the same bits in every form."""

import numpy as np
import pytest

from jittir.ir.values import unary
from tests.codegen.native import BASELINE, FLOATS, assert_same_bits, edge_values, elementwise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORACLES = {
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "tanh": np.tanh,
    "sigmoid": lambda x: np.where(x < 0, np.exp(x), 1) / (1 + np.exp(-abs(x))),
}
MOST_ULPS = {"exp": 1.5, "exp2": 1.5, "log": 1.0, "log2": 2.0, "tanh": 1.5, "sigmoid": 2.5}


def samples(dtype, count=8000):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    reaches = [1, 3, 20, info.maxexp + info.nmant + 5]
    spread = [rng.uniform(-reach, reach, count).astype(dtype) for reach in reaches]
    subnormal = (rng.uniform(0, 1, count) * info.tiny).astype(dtype)
    return np.concatenate([edge_values(dtype), any_bits, subnormal, *spread])


def ulps(actual, exact):
    unit = np.spacing(np.minimum(abs(exact), np.finfo(actual.dtype).max * 0.75).astype(actual.dtype))
    return abs(actual - exact) / unit


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ORACLES)
def test_accuracy(op, dtype):
    x = samples(dtype)
    [actual] = elementwise(lambda v: [unary(op, v)], x, lanes=4)
    exact = ORACLES[op](x.astype(np.longdouble))
    rounded = exact.astype(dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_same_bits(actual[special], rounded[special])
    oracle_error = 2 * np.finfo(np.longdouble).eps / float(np.finfo(dtype).eps)
    assert ulps(actual[~special], exact[~special]).max() <= MOST_ULPS[op] + oracle_error


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_option_changes_a_bit(dtype):
    x = samples(dtype, count=1000)
    forms = [{}, {"lanes": 8, "llvm_opt": False}, {"lanes": 3, "target": BASELINE}, {"fastmath": True}]
    first, *others = [elementwise(lambda v: [unary(op, v) for op in ORACLES], x, **form) for form in forms]
    for other in others:
        assert_same_bits(np.array(other), np.array(first))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(np.ones(1, dtype), exponents)
    results = elementwise(lambda n, x: [unary("exp2", n), unary("log2", x)], exponents.astype(dtype), powers)
    assert_same_bits(np.array(results), np.array([powers, exponents], dtype))
