"""Conversions to arrays, and arithmetic on sizes. One trace must serve several sizes, as numpy does."""

import math
import re

import numpy as np
import pytest

import jittir
from tests.support.fuzzing import seeds
from tests.trace.numpy_oracle import agree, awkward, cases, function_of

SHAPES = [(11, 14), (13, 9), (12, 19)]

CONVERSIONS = """
np.asarray(x), np.array(x, ndmin=3), np.asanyarray(x, 'f8'), np.ascontiguousarray(x.T), np.asfortranarray(x)
np.uint8(abs(x)), np.bool_(x), np.int64(x[0, 0]), np.float32(n), np.float64(s), np.int32(x.shape)
np.array([x, x + 1]), np.array([[v[0], 1], [n, s]]), np.asarray((x[0], x[1]), 'f8', device='cpu')
np.mean([x, x * 2], 0), np.max([x, -x], axis=0), np.abs([x, x])  |  np.array([x, x.T])  |  np.uint8(n + 300)
y = x + 1; np.asarray(y)[0] = 5; np.array(y)[1] = 6; np.ascontiguousarray(y.T)[2] = 7; y
np.r_[v[3:0:-1], v, 0, 1.5], np.c_[v, v], np.r_[0 : len(v)]  |  np.r_['1', x, x], np.r_[-1:1:5j, v]
np.array(range(len(x), 0, -2)), x[np.ix_(range(len(x)), [0, 2])]
"""

SIZES = """
np.pad(x, int(len(x) * 0.3)), x[: round(len(x) * s / 2)], x[: min(x.shape), : min(x.shape)]
np.pad(x, ((0, int(np.ceil(len(x) / 8) * 8) - len(x)), (max(0, 12 - len(x)), -x.shape[1] % 8)))
np.pad(x, (0, math.ceil(len(x) / n) * n - len(x))), x[: int(math.sqrt(x.size)) // 2], x[: int(len(x) // 1.5)]
np.pad(v, (0, 2 ** math.ceil(math.log2(len(v))) - len(v))), v[: 2 ** int(np.log2(len(v)))]
x[: int(x.size**0.5) // 2], x[: math.ceil(math.hypot(*x.shape)) // 3], np.delete(x, [-1, 0, 0, n], 1)
e = np.array([20, 25]) - x.shape; np.pad(x, np.stack([e // 2, e - e // 2], 1))
e = np.maximum(np.subtract(12, x.shape), 0); np.pad(x, [(0, k) for k in e])
c = np.floor(np.asarray(x.shape) / 2.0).astype(int); x[tuple(slice(k - 2, k + 2) for k in c)]
r = min(24 / len(x), 24 / x.shape[1]); x[(np.arange(int(round(len(x) * r))) / r).astype(int).clip(0, 9)]
d = (30 - len(x)) / 2; np.pad(x, (int(round(d - 0.1)), int(round(d + 0.1))))
p = np.zeros((2, 2), int); p[0, 1] = 20 - len(x); np.pad(x, p)  |  np.zeros(np.cumsum(x.shape))
np.arange(n), np.arange(1, len(v), 2), np.arange(len(v), 0, -1), np.arange(0, len(v), s)
np.linspace(0, 1, len(v)), np.linspace(0, len(v) - 1, 5).astype(int), np.linspace(s, 1, n, endpoint=False)
x.reshape(np.prod(x.shape)), x / np.sqrt(len(x)), x * min(1.0, 12 / len(x)), len(x) / 2, np.size(x, -1)
np.mgrid[: len(x), : x.shape[1]] * x, np.indices(x.shape), np.eye(len(x)), np.ogrid[:n, 1 : len(x)]
x / (len(x) - len(x) + n * 0.0) + 1 / (len(x) * 0)
"""


def arguments(seed):
    random, (rows, columns) = np.random.default_rng(seed), SHAPES[seed]
    x, v = (
        random.integers(-9, 9, (rows, columns)).astype(np.float32),
        random.integers(-9, 9, rows + columns) / 2,
    )
    return {"x": x, "v": v, "n": 3 + seed, "s": 0.55 + seed / 7}


def traces(jitted):
    return sum(len(kind.specializations) for kind in jitted._dispatcher.kinds.values())


@pytest.mark.parametrize("source", cases(CONVERSIONS + SIZES[1:]))
def test_one_trace_serves_every_size(source):
    names = [name for name in "xvns" if re.search(rf"\b{name}\b", source)]
    jitted = jittir.jit(function_of(", ".join(names), source, math=math), dynamic=True, strict=True)
    for seed in range(len(SHAPES)):
        agree(jitted, *map(arguments(seed).get, names))
    assert traces(jitted) <= 1 + ("s" in names)  # A float that decides a size is a constant until it changes.


@pytest.mark.parametrize("rounding", ["int", "round", "math.ceil"])
def test_a_scaled_size_is_rounded_as_python_does(rounding):
    """Exact arithmetic would differ: 0.29 * 100 is just under 29, and 0.07 * 100 just over 7."""
    source = f"x[: {rounding}(len(x) * ratio)] + 1"
    jitted = jittir.jit(function_of("x, ratio", source, math=math), dynamic=True, strict=True)
    for length in 100, 50, 150, 25, 45:
        for ratio in 0.29, 0.07, 0.5, 0.1, 0.57, 0.7:
            agree(jitted, np.arange(length), ratio, compiled=True)
    assert jitted.compilations == 2  # The first has the ratio compiled in.


def test_a_power_of_two_takes_a_trace_for_each_octave():
    source = "x[: 2 ** int(math.log2(len(x)))] + 1, np.zeros(2 ** math.ceil(math.log2(len(x))))"
    jitted = jittir.jit(function_of("x", source, math=math), dynamic=True, strict=True)
    for length in range(15, 34):
        agree(jitted, np.arange(length))
    assert traces(jitted) == 5  # 16 and 32 round up to themselves.


def test_python_computes_the_powers_of_a_float_that_keeps_changing():
    jitted = jittir.jit(lambda x, s: x * s**2 + 2**s + round(s, 1) + len(x) ** -s)
    for k in range(10):
        agree(jitted, np.arange(3.0 + k), 0.1 + k / 7, compiled=True)
    assert jitted.compilations <= 4


def test_a_float_that_python_has_seen_is_guarded_by_more_than_equality():
    jitted = jittir.jit(lambda x, s: x + len(str(s)), strict=True)
    for s in 1.0, math.nan, 2.25, 0.0, -0.0, math.nan, 0.0:
        agree(jitted, np.zeros(2), s, compiled=True)


def test_a_branch_on_the_bits_of_a_size():
    agree(lambda x: x + 1 if np.float64(len(x)).view("u8") > 5 else x, np.zeros(3), dynamic=True)


def test_size_takes_several_axes_if_numpy_does():
    for axes in (0, -1), (), (0, 0), 3:
        agree(function_of("x", f"x * np.size(x, {axes})"), np.ones((2, 3, 4)), dynamic=True)


@pytest.mark.parametrize("source", ["i8", "u8", "i2", "f8"])
def test_a_cast_that_must_keep_the_values(source):
    edges = [2.0**63, 2.0**64, 256, -129] if source == "f8" else []
    for target in "?", "u1", "i8", "u8", "f2", "f4":
        jitted = jittir.jit(lambda x, target=target: x.astype(target, casting="same_value"), strict=True)
        for value in np.append(awkward(source), np.array(edges, source)):
            agree(jitted, np.array([0, value], source))


LEAVES = "len(x) len(x) x.shape[1] x.size n s 2 3 8 -5 0.5 0.3 1.5 np.int32(7) np.float32(0.7)".split()  # noqa: SIM905
FORMS = """
{} + {}  |  {} - {}  |  {} * {}  |  {} / {}  |  {} // {}  |  {} % {}  |  -{}  |  abs({})
min({}, {})  |  max({}, {})  |  {} ** 2  |  np.float32({})  |  round({}, 1)  |  np.log2(abs({}) + 1)
int({})  |  round({})  |  float({})  |  math.ceil({})  |  math.floor({})  |  np.ceil({})  |  np.round({})
np.maximum({}, {})  |  np.array([{}, {}]).max()  |  (np.array(x.shape) * {}).astype(int)[1]  |  np.int64({})
{} if {} < {} else 4  |  math.sqrt(abs({}))  |  np.clip({}, 2, 9)  |  divmod({}, 4)[1]
"""


def formula(random, depth):
    if not depth or random.random() < 0.15:
        return str(random.choice(LEAVES))
    form = str(random.choice(cases(FORMS)))
    return f"({form.format(*[formula(random, depth - 1) for _ in range(3)])})"


@pytest.mark.parametrize("seed", seeds(20))
def test_a_random_formula_gives_pythons_number_and_size(seed):
    source = f"k = {formula(np.random.default_rng(seed), 3)}; k, np.zeros(int(k) % 50) if abs(k) < 1e6 else x"
    jitted = jittir.jit(function_of("x, v, n, s", source, math=math), dynamic=True, strict=True)
    for call in range(len(SHAPES)):
        agree(jitted, *arguments(call).values(), any_zero=True)


@pytest.mark.parametrize(
    "source",
    [
        "np.mgrid[0.0 : len(x), :3], np.r_[0.0 : len(x)]",
        "np.mgrid[0.0 : len(x)]",
        "np.mgrid[9 : len(x), :3]",
        "np.arange(np.uint8(9), np.uint8(len(x)))",
        "np.arange(np.int8(-120), np.int8(len(x)), 50)",
    ],
)
def test_the_bounds_of_a_range_keep_their_types(source):
    jitted = jittir.jit(function_of("x", source + ", x + 1"), dynamic=True)
    for length in 12, 7:
        agree(jitted, np.arange(length), compiled=True)
