"""Narrowing keeps the value of random integer expressions. Nothing is compiled, so thousands can be tried."""

import random

import numpy as np
import pytest

import jittir
from jittir.arith.facts import Facts
from jittir.interpreter.expressions import Evaluator
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import FLOAT32, INT64, DType
from jittir.ir.expr import Load
from jittir.ir.logic import select
from jittir.ir.traverse import loads_of, replace_nodes
from jittir.ir.values import binary, cast, compare, const, unary
from jittir.passes.narrow_integers import _Narrower
from tests.support.fuzzing import seeds

TYPES = [DType(kind, bits) for bits in (8, 16, 32, 64) for kind in ("uint", "int")]
LOADS = [Load(new_buffer(f"{name}_{dtype}", dtype, ()), ()) for dtype in TYPES for name in "ab"]
CONSTANTS = [0, 0, 0, 1, 2, 7, 8, 15, 16, 31, 127, 128, 128, 255, 256, 32767, 32768, 65535, -1, -128, 1 << 31]
OPS = ["add", "sub", "min", "max"] * 3 + ["mul", "shr"] * 2
OPS += ["and", "or", "xor", "shl", "floordiv", "floormod", "truncdiv", "truncmod"]


def wrapped(dtype, number):
    return cast(dtype, const(INT64, number))


def expression(rng, dtype, depth):
    if depth == 0:
        return cast(dtype, rng.choice(LOADS[: rng.choice([4, 4, 8, 16])]))
    a = expression(rng, dtype, depth - 1)
    is_constant = rng.random() < 0.5
    b = wrapped(dtype, rng.choice(CONSTANTS)) if is_constant else expression(rng, dtype, rng.randrange(depth))
    match rng.randrange(16):
        case 0:
            return unary(rng.choice(["neg", "invert", "abs", "abs"]), a)
        case 1 | 2:
            least, most = (wrapped(dtype, end) for end in rng.choice(TYPES[:4]).limits)
            return binary("min", binary("max", a, least), most)
        case 3:
            test = compare(rng.choice(["lt", "ge", "eq"]), a, b)
            return rng.choice([select(test, a, b), cast(dtype, test)])
        case 4:
            return cast(dtype, expression(rng, rng.choice(TYPES), depth - 1))
        case 5:
            return binary(rng.choice(OPS), b, a)
    return binary(rng.choice(OPS), a, b)


def value_of(expr, inputs):
    closed = replace_nodes(expr, inputs)
    try:
        with np.errstate(all="ignore"):
            return Evaluator(closed).root(closed)()
    except ZeroDivisionError:
        return None


@pytest.mark.parametrize("seed", seeds(1))
def test_narrowing_keeps_the_value(seed):
    rng = random.Random(seed)
    for _ in range(500):
        whole = cast(rng.choice([*TYPES, FLOAT32]), expression(rng, rng.choice(TYPES[2:]), rng.randint(1, 3)))
        narrow = _Narrower(Facts(), is_for_x86=rng.random() < 0.8).same(whole)
        for _ in range(4 if narrow != whole else 0):
            inputs = {
                load: const(load.dtype, rng.choice([*load.dtype.limits, 0, rng.randint(*load.dtype.limits)]))
                for load in LOADS
                if load in loads_of(whole)
            }
            assert value_of(narrow, inputs) == value_of(whole, inputs), (whole, narrow, inputs)


@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_a_signed_sample_moved_into_the_unsigned_range_stays_positive(dtype):
    def f(x):
        return np.clip(x.astype(np.int32) - least, 0, most - least)

    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.linspace(least, most, 256).astype(dtype)
    np.testing.assert_array_equal(jittir.jit(f)(x), f(x), strict=True)
