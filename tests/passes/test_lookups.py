"""Look-ups with checked indices: the checks run once for each vector, and nothing else changes."""

import textwrap

import numpy as np
import pytest

import jittir
from jittir.cost.machine import Machine
from jittir.ir.expr import Permute
from jittir.ir.traverse import walk
from tests.support.kernels import assert_matches_interpreter, filled, function, lowered, stores
from tests.support.memory import guarded

AVX2 = Machine.with_features("+sse2,+ssse3,+sse4.1,+avx2")


def is_vectorized(func):
    return any(store.value.dtype.lanes >= 8 for store in stores(lowered(func, machine=AVX2)))


@pytest.mark.parametrize(
    ("key", "length", "dtype"), [("u1", 21, "u1"), ("i1", 200, "u1"), ("i8", 21, "u1"), ("i4", 70000, "f4")]
)
def test_a_palette_wraps_negative_keys_and_reports_the_first_bad_one(key, length, dtype):
    f = jittir.jit(lambda table, keys: table[keys], strict=True)
    table = guarded(filled(length, 3 if dtype == "u1" else 1, dtype=dtype))
    keys = guarded(np.random.default_rng(0).integers(0, min(length, np.iinfo(key).max), 700).astype(key))
    keys[[0, 699]] = min(length - 1, np.iinfo(key).max)
    keys[[70, 698]] = -3 if key[0] == "i" else 0
    np.testing.assert_array_equal(f(table, keys), table[keys])
    for position in (699, 300, 0) if length < np.iinfo(key).max else ():
        keys[position] = bad = length + position % 7
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            f(table, keys)


def test_a_short_table_with_wide_keys_is_a_permute():
    func = function("P: uint8[21]; K: int64[n]; B: uint8[n]", "for i in range(n):\n    B[i] = P[K[i]]")
    assert any(isinstance(node, Permute) for node in walk(lowered(func, machine=AVX2).body))
    keys = np.arange(200) % 21
    kernel = jittir.compile(func)
    assert_matches_interpreter(kernel, func, filled(21, dtype="u1"), keys, np.zeros(200, "u1"))
    for bad in (-1, 21, 256 + 5, 1 << 32):
        keys[150] = bad
        with pytest.raises(IndexError):
            kernel(filled(21, dtype="u1"), keys, np.zeros(200, "u1"))


def test_the_length_of_a_table_may_be_symbolic():
    func = function("P: float32[m]; K: int32[n]; B: float32[n]", "for i in range(n):\n    B[i] = P[K[i]]")
    assert is_vectorized(func)
    kernel, keys = jittir.compile(func), np.arange(100, dtype="i4") % 30
    assert_matches_interpreter(kernel, func, filled(30), keys, np.zeros(100, "f4"))
    for length in (29, 0):
        with pytest.raises(IndexError, match=f"index {length} "):
            kernel(guarded(filled(length)), keys, np.zeros(100, "f4"))


def test_a_check_on_the_loop_variable_is_tested_at_the_ends_of_a_step():
    func = function("A: float32[m]; B: float32[n]", "for i in range(n):\n    B[i] = A[i + 3] * 2")
    kernel = jittir.compile(func)
    assert is_vectorized(func)
    assert_matches_interpreter(kernel, func, filled(103), np.zeros(100, "f4"))
    with pytest.raises(IndexError, match="index 102 "):
        kernel(guarded(filled(102)), np.zeros(100, "f4"))


def test_a_key_under_a_condition_is_not_loaded_ahead():
    body = "for i in range(n):\n    B[i] = T.if_then_else(i < m, P[K[i]], 0)"
    func = function("P: int32[9]; K: int32[m]; B: int32[n]", body)
    arguments = filled(9, dtype="i4"), np.arange(37, dtype="i4") % 9, np.ones(200, "i4")
    assert_matches_interpreter(jittir.compile(func, partition=False), func, *arguments)


def test_a_body_that_only_negative_keys_reach_still_runs():
    func = function(
        "K: int64[n]; B: int32[n]", "for i in range(n):\n    if T.index(K[i]) < 0:\n        B[i] = 1"
    )
    keys = np.where(np.arange(300) == 77, -1, 5)
    assert_matches_interpreter(jittir.compile(func), func, keys, np.zeros(300, "i4"))


def test_each_channel_has_its_own_table():
    def f(table, x):
        return table[x, np.arange(3)]

    table, x = filled(256, 3, dtype="u1"), np.random.default_rng(0).integers(0, 256, (150, 3), "u1")
    kernel = jittir.jit(f).kernel(table, x)
    np.testing.assert_array_equal(kernel(guarded(table), guarded(x)), f(table, x))
    func = lowered(jittir.parse(kernel.script("normalize")), machine=AVX2)
    assert any(isinstance(node, Permute) for node in walk(func.body))


@pytest.mark.parametrize(("source", "target"), [("f4", "u1"), ("f8", "u1"), ("f4", "u2")])
def test_a_clamped_float_saturates_whatever_it_is(source, target):
    top = np.iinfo(target).max
    values = [
        np.nan,
        np.inf,
        -np.inf,
        -0.0,
        -0.9,
        0.9,
        1,
        top - 0.5,
        top,
        top + 0.5,
        2.0**31,
        -(2.0**40),
        77.7,
    ]
    x = np.resize(np.array(values, source), 150)
    result = jittir.jit(lambda x: np.clip(x, 0, top).astype(target), strict=True)(x)
    np.testing.assert_array_equal(result, np.clip(np.nan_to_num(x), 0, top).astype(target))


def resampler(body):
    """Rows that all read through one table of indices, so that their gathers are planned."""
    parameters = "A: uint8[256, 256]; X: uint8[100]; Z: int32[8, 100]; B: uint8[8, 100]; k: int32"
    func = function(parameters, "for y, x in T.grid(8, 100):\n" + textwrap.indent("\n".join(body), "    "))
    arguments = filled(256, 256, dtype="u1"), np.arange(100, dtype="u1"), np.ones((8, 100), "i4")
    return func, [*arguments, filled(8, 100, dtype="u1"), 0]


def test_a_partial_sum_of_gathers_keeps_its_value_as_the_sum_goes_on():
    taps = "for j in range(20):\n    s[()] = s[()] + A[y + j, X[x]]"
    start = 's = T.alloc_buffer((), "uint8")\ns[()] = T.uint8(0)'
    func, arguments = resampler([start, taps, "t = s[()]", taps, "B[y, x] = s[()] - t"])
    assert_matches_interpreter(jittir.compile(func), func, *arguments)


def test_the_old_output_may_choose_the_row_to_gather_from():
    func, arguments = resampler(["t = B[y, x]", "B[y, x] = A[t, X[x]] + t"])
    assert_matches_interpreter(jittir.compile(func), func, *arguments)


@pytest.mark.parametrize(
    ("value", "error"), [("A[y, Z[5, x] - 1]", IndexError), ("100 // Z[y, x]", ZeroDivisionError)]
)
@pytest.mark.parametrize("condition", ["False", "k > 0", "T.index(Z[y, x]) < 0"])
@pytest.mark.parametrize("element", ["A[y, X[x]]", "A[y, Z[y, x]]"])
def test_a_named_value_raises_even_where_it_is_not_used(value, error, condition, element):
    store = f'B[y, x] = T.if_then_else({condition}, T.Cast("uint8", t), {element})'
    func, arguments = resampler([f"t = {value}", store])
    arguments[2][5, 50] = 0
    with pytest.raises(error):
        jittir.compile(func)(*arguments)
