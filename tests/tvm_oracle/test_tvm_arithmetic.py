"""Arithmetic at the ends of each type and at ties, bit for bit, in both directions.

TVM prints every literal with its type, so only text that is written by hand has bare ones.
"""

from itertools import product

import numpy as np
import pytest

pytest.importorskip("tvm")

import tvm

import jittir
import jittir.tir
from tests.support.kernels import function
from tests.tvm_oracle.comparison import run_in_jittir, run_in_tvm, run_our_text_in_tvm

INTEGERS = ["uint8", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]

WITH_LITERALS = {
    "any": "x * 3 | 100 - x | x + 100 | x * 0.1 | x < 3 | 100 == x | T.min(x, 100) + x | T.max(3, x) * x"
    " | T.if_then_else(y < x, x, 7) * y | (x if x < y else 0.1) * y | k * x | r * x",
    "integer": "(x + 1) // 2 | x % 7 - y | T.truncdiv(x, 3) * y | T.truncmod(x, 7) - y | T.ceildiv(x, 4)"
    " | x << 3 | (x >> 1) + y | (x & 127) * y | (x ^ 85) + y | T.shift_left(x, 2) | (x >> k) * y",
    "float": "x / 3.0 | x / 3 | x == 0.1 | x <= 0.1 | T.max(x, 0.1) | 0.1 - x + y | T.round(x)"
    " | T.nearbyint(x)",
}
OURS = {
    "any": "x + y | x - y | x * y | -x | T.abs(x) | T.min(x, y) | T.max(x, y) | x < y | not x < y | x != y"
    " | not x >= y | x * y + i | T.max(x < y, x < 3) | (x < y) == (x < 3) | T.Cast('bool', x)"
    " | T.Cast('float16', x) | T.Cast('uint8', x) | T.Cast('int32', x) | T.Cast('uint32', x)"
    " | T.Cast('int64', x) | T.Cast('uint64', x)",
    "integer": "x // d | x % d | T.truncdiv(x, d) | T.truncmod(x, d) | x << y | x >> y | x << 70 | x >> 70"
    " | ~x | x // 5 | x % 5 | T.popcount(x) | T.clz(x)",
    "wrapping": "x + y > x | x * 4 // 4 | (x + y) % 3 | T.max(x + 1, x) | (x - y) // 2 | T.abs(x) < 0",
    "float": "x / y | T.round_away(x) | T.nearbyint(x) | T.floor(x) | T.trunc(x) | T.isnan(x) | T.isinf(x)"
    " | T.isfinite(x) | T.sqrt(x) | T.copysign(x, y) | x + 0 | x * 0.1 | T.max(x, 0)",
}


def awkward(dtype):
    if dtype in FLOATS:
        info, below_half = np.finfo(dtype), np.nextafter(*np.array([0.5, 0], dtype))
        sizes = [0, 0.1, below_half, 0.5, 1.5, 2.5, 300, 2.0**info.nmant + 1, info.max, np.inf]
        return np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    return np.array([info.min, info.min + 1, 0, 1, 5, info.bits, 100, info.max - 1, info.max], dtype)


def program(table, dtype, decorator, limit=np.inf):
    """The text of a function that evaluates the table at every pair of awkward values, and its arguments."""
    expressions = f"{table['any']} | {table['float' if dtype in FLOATS else 'integer']}".split(" | ")
    if "wrapping" in table and np.dtype(dtype).itemsize < 8:  # TVM leaves the overflow of 64 bits undefined.
        expressions += table["wrapping"].split(" | ") if dtype in INTEGERS else []
    values = [value for value in awkward(dtype) if abs(float(value)) <= limit or limit == np.inf]
    x, y = np.array(list(product(values, values)), dtype).T.copy()
    d = np.where(y == 0, np.array(-1).astype(dtype), y)
    inputs = "".join(f'{name}: T.Buffer(({len(x)},), "{dtype}"), ' for name in "XYD")
    result = np.zeros((len(expressions), len(x)), "float64" if dtype in FLOATS else "int64")
    lines = ["x = X[i]", "y = Y[i]", "d = D[i]", "k = 2", "r = T.meta_var(0.5)"]
    lines += [f"R[{row}, i] = T.Cast('{result.dtype}', {each})" for row, each in enumerate(expressions)]
    text = f'{decorator}\ndef main({inputs}R: T.Buffer({result.shape}, "{result.dtype}")):\n'
    text += f"    for i in range({len(x)}):\n" + "".join(f"        {line}\n" for line in lines)
    return expressions, text, [x, y, d, result]


def assert_rows_equal(expressions, actual, expected):
    same = (actual[-1] == expected[-1]) | (np.isnan(actual[-1]) & np.isnan(expected[-1]))
    wrong = {
        each: [a[..., at].item() for a in (actual[0], actual[1], actual[-1][row], expected[-1][row])]
        for row, each in enumerate(expressions)
        for at in np.flatnonzero(~same[row])[:1]
    }
    assert not wrong, f"x, y, actual and expected: {wrong}"


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_bare_literals_and_halves_mean_what_they_mean_in_tvm(dtype):
    # TVM leaves the overflow of 32 bits or more undefined, and a minimum with NaN.
    expressions, text, arguments = program(WITH_LITERALS, dtype, "@T.prim_func(s_tir=True)", 40000)
    expected = run_in_tvm(tvm.script.from_source(text), arguments)
    assert_rows_equal(expressions, run_in_jittir(jittir.parse(text), arguments), expected)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_tvm_computes_the_same_from_our_text(dtype):
    expressions, text, arguments = program(OURS, dtype, "@T.prim_func")
    func = jittir.parse(text, format=1)
    assert_rows_equal(expressions, run_our_text_in_tvm(func, arguments), run_in_jittir(func, arguments))


def test_a_decorated_function_may_use_the_namespace_of_tvm():
    from tvm.script import tirx as T

    @jittir.tir.prim_func
    def f(A: T.Buffer((2,), "uint8"), B: T.Buffer((2,), "float32")):
        for i in range(2):
            B[i] = A[i] * 2 + T.round(A[i] * 0.5)

    assert jittir.interpret(f, np.uint8([253, 1])).tolist() == [506 + 126, 2]


@pytest.mark.parametrize("n", [2, 1 << 40])
def test_indices_are_64_bits_wide_in_tvm(n):
    body = "for i in range(3):\n    if i < n:\n        B[i] = (i + k) * 1000000000 // 7"
    func, arguments = function("n: int64; k: int32; B: int64[3]", body), [n, 5, np.zeros(3, "int64")]
    assert run_our_text_in_tvm(func, arguments)[-1].tolist() == run_in_jittir(func, arguments)[-1].tolist()
