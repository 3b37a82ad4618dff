"""The inline transcendental functions: accuracy, special values, and the same bits in every form."""

import numpy as np
import pytest

import jittir
from jittir.ir.values import binary, unary
from tests.codegen.native import BASELINE, FLOATS, assert_same_bits, edge_values, elementwise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORACLES = {
    **{op: getattr(np, op) for op in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{op: getattr(np, op) for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{op: getattr(np, op) for op in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "exp10": lambda x: 10**x,
    "sigmoid": lambda x: np.where(x < 0, np.exp(x), 1) / (1 + np.exp(-abs(x))),
}
OF_TWO = ("pow", "atan2", "hypot")
MOST_ULPS = {
    **dict.fromkeys([*ORACLES, *OF_TWO], 3.0),
    **{"exp": 1.5, "exp2": 1.5, "log": 1.0, "log2": 2.0, "tanh": 1.5, "sigmoid": 2.5},
    **{"pow": 1.5, "exp10": 1.5, "hypot": 1.5, "tan": 3.5},
}


def samples(dtype, count=8000):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    reaches = [1, 3, 20, info.maxexp + info.nmant + 5, min(2e7, float(info.max))]
    spread = [rng.uniform(-reach, reach, count).astype(dtype) for reach in reaches]
    subnormal = (rng.uniform(0, 1, count) * info.tiny).astype(dtype)
    # Nearly all the bits of these cancel: in the reduction of an angle, and next to a zero or a pole.
    right_angles = (np.rint(2 ** rng.uniform(0, 24, count)) * np.pi / 2).astype(dtype)
    near_one = (1 + rng.uniform(-1, 1, count) * 2 ** -rng.uniform(0, info.nmant, count)).astype(dtype)
    return np.concatenate([edge_values(dtype), any_bits, subnormal, *spread, right_angles, near_one])


def pairs(dtype, count=4000):
    """Each edge value with each other, unrelated values, and exponents that take a power to any size."""
    rng, edges, x = np.random.default_rng(1), edge_values(dtype), samples(dtype, count)
    exponents = rng.uniform(-1.1, 1.1, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x), dtype="f8")
    seconds = [rng.permutation(x), x * rng.uniform(-3, 3, len(x)), exponents, np.rint(exponents)]
    return (
        np.concatenate([edges.repeat(len(edges)), *[x] * len(seconds)]),
        np.concatenate([np.tile(edges, len(edges)), *seconds]).astype(dtype),
    )


def quieted(x):
    """C libraries disagree about a signalling NaN to the power of 0."""
    return np.where(np.isnan(x), np.nan, x)


def ulps(actual, exact):
    unit = np.spacing(np.minimum(abs(exact), np.finfo(actual.dtype).max * 0.75).astype(actual.dtype))
    return abs(actual - exact) / unit


def assert_accurate(op, actual, exact):
    dtype = actual.dtype
    rounded = exact.astype(dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_same_bits(actual[special], rounded[special])
    oracle_error = 2 * np.finfo(np.longdouble).eps / float(np.finfo(dtype).eps)
    assert ulps(actual[~special], exact[~special]).max() <= MOST_ULPS[op] + oracle_error


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ORACLES)
def test_accuracy(op, dtype):
    x = samples(dtype)
    [actual] = elementwise(lambda v: [unary(op, v)], x, lanes=4)
    assert_accurate(op, actual, ORACLES[op](x.astype(np.longdouble)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", OF_TWO)
def test_accuracy_with_two_operands(op, dtype):
    x, y = map(quieted, pairs(dtype))
    [actual] = elementwise(lambda v, w: [binary(op, v, w)], x, y, lanes=4)
    # The long double pow of glibc is wrong for -inf to the power of -2**63.
    exact = getattr(np, op)(x.astype(np.longdouble), y.astype(np.longdouble))
    assert_accurate(op, actual, np.where(np.isinf(x) & (op == "pow"), getattr(np, op)(x, y), exact))


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_option_changes_a_bit(dtype):
    def everything(v, w):
        return [unary(op, v) for op in ORACLES] + [binary(op, v, w) for op in OF_TWO]

    x = quieted(samples(dtype, count=1000))
    forms = [{}, {"lanes": 8, "llvm_opt": False}, {"lanes": 3, "target": BASELINE}, {"fastmath": True}]
    first, *others = [elementwise(everything, x, x[::-1], **form) for form in forms]
    for other in others:
        assert_same_bits(np.array(other), np.array(first))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(np.ones(1, dtype), exponents)
    results = elementwise(lambda n, x: [unary("exp2", n), unary("log2", x)], exponents.astype(dtype), powers)
    assert_same_bits(np.array(results), np.array([powers, exponents], dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_and_logarithms_are_exact(dtype):
    """People truncate these to integers, where a last bit too few would be a whole unit."""
    limit = 2 ** np.finfo(dtype).nmant
    cases = [(b, n, b**n) for b in range(-300, 300) for n in range(53) if abs(b**n) <= limit]
    base, exponent, expected = np.array(cases, dtype).T
    assert_same_bits(elementwise(lambda b, n: [binary("pow", b, n)], base, exponent)[0], expected)
    digits = np.arange(-30, 31)
    tens = np.array([float(f"1e{n}") for n in digits], dtype)
    assert_same_bits(elementwise(lambda x: [unary("log10", x)], tens)[0], digits.astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_remainder_is_exact_for_every_size_of_quotient(dtype):
    rng = np.random.default_rng(0)
    y = np.frombuffer(rng.bytes(20_000 * np.dtype(dtype).itemsize), dtype)
    quotients = np.exp2(rng.uniform(-3, 30, y.size))
    with np.errstate(all="ignore"):
        # Next to a whole or half quotient, rounding it goes either way.
        x = y * np.where(rng.random(y.size) < 0.5, quotients, np.rint(quotients) / 2).astype(dtype)
        np.testing.assert_array_equal(jittir.jit(lambda x, y: np.fmod(x, y))(x, y), np.fmod(x, y))
