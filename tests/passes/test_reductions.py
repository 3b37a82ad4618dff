"""Windows share their work, and exact reductions fill vectors, from TVMScript and from numpy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

import jittir
from jittir.analysis.windows import _cheapest_spans, _cover
from tests.support.kernels import (
    assert_matches_interpreter,
    filled,
    function,
    innermost_loops,
    loads,
    lowered,
    stores,
    temporaries,
)


def traced(f, *arguments):
    return jittir.parse(jittir.jit(f).kernel(*arguments).script(after="normalize"))


def widest_load(node):
    return max(load.dtype.lanes for load in loads(node))


@pytest.mark.parametrize("may_overlap", [False, True])
def test_spans_cover_every_window_at_a_cost_that_barely_grows(may_overlap):
    for length in range(1, 300):
        cost, spans = _cheapest_spans(length, 1, may_overlap, 4)
        parts = _cover(length, (1, *spans), may_overlap)
        taken = [k for start, span in parts for k in range(start, start + span)]
        assert sorted(set(taken) if may_overlap else taken) == list(range(length))
        assert cost <= min(length, 5 * length.bit_length())


POOL = """
for i, j, a, b in T.grid(n, m, 5, 14):
    with T.block("pool"):
        vi, vj, va, vb = T.axis.remap("SSRR", [i, j, a, b])
        with T.init():
            Y[vi, vj] = 3
        Y[vi, vj] = {}
"""


@pytest.mark.parametrize(
    ("dtype", "update"),
    [
        ("float32", "T.max(Y[vi, vj], X[vi * 2 + va, vj + vb])"),
        ("int8", "X[vi * 2 + va, vj + vb] + Y[vi, vj]"),
    ],
)
def test_a_window_in_tvmscript_is_factored(dtype, update):
    func = function(f"Y: {dtype}[n, m]; X: {dtype}[2 * n + 3, m + 13]", POOL.format(update).strip())
    assert sum(len(loads(store)) for store in stores(lowered(func, "fuse"))) < 25
    kernel = jittir.compile(func)
    for n, m in (0, 0), (1, 1), (2, 19):
        x = filled(2 * n + 3, m + 13, dtype=dtype)
        x.flat[::41] = np.nan if dtype == "float32" else -128
        assert_matches_interpreter(kernel, func, filled(n, m, dtype=dtype), x)


@pytest.mark.parametrize(
    ("dtype", "update"),
    [
        ("float32", "Y[i] + X[i + k]"),
        ("int32", "Y[i] + X[i + k] * X[k]"),
        ("int32", "Y[i] + X[i + k] * i"),
        ("int32", "Y[i] + Y[(i + k) % 40]"),
        ("int32", "Y[i] - X[i + k]"),
        ("int32", "Y[i] + X[i + k + 1]"),
    ],
)
def test_a_window_that_rounds_differs_or_may_raise_is_left_alone(dtype, update):
    func = function(f"X: {dtype}[79]; Y: {dtype}[40]", f"for i, k in T.grid(40, 40):\n    Y[i] = {update}")
    assert not temporaries(lowered(func, "factor_windows"))


def test_windows_from_before_and_after_a_write_are_told_apart():
    def f(x):
        before = windows(x, 15).copy()
        x += 1
        return np.where(np.arange(15) > 7, before, windows(x, 15)).max(-1)

    x = np.random.default_rng(0).integers(0, 200, 100, np.uint8)
    np.testing.assert_array_equal(jittir.jit(f)(x.copy()), f(x.copy()))


def test_a_view_that_is_read_before_it_is_filled_is_no_window():
    func = function(
        "X: int32[59]; V: int32[20, 40]; Y: int32[20]",
        "W = T.alloc_buffer((20, 40), 'int32')\n"
        "for i, k in T.grid(20, 40):\n    W[i, k] = V[i, k]\n"
        "for i, k in T.grid(20, 40):\n    V[i, k] = X[i + k]\n"
        "for i, k in T.grid(20, 40):\n    Y[i] += W[i, k]",
    )
    arguments = [filled(*shape, dtype="int32") for shape in [(59,), (20, 40), (20,)]]
    assert_matches_interpreter(jittir.compile(func), func, *arguments)


@pytest.mark.parametrize(("side", "dtype"), [(16, "uint16"), (17, "uint32")])
def test_partial_sums_are_as_narrow_as_the_window_allows(side, dtype):
    def box(x):
        return windows(x, (side, side)).sum((2, 3))

    x = np.full((30, 50), 255, "uint8")
    parts = [s for s in stores(lowered(traced(box, x), "fuse")) if "_part" in s.buffer.name]
    assert {str(store.buffer.dtype) for store in parts} == {dtype}
    np.testing.assert_array_equal(jittir.jit(box)(x), box(x), strict=True)


def test_a_float_window_sum_is_factored_accurate_and_keeps_a_nan_local():
    def box(x):
        return windows(x, (13, 21)).sum((2, 3))

    x = np.random.default_rng(0).random((30, 60), np.float32) + 100
    x[3, 3] = np.nan
    assert len(loads(lowered(traced(box, x), "fuse"))) < 30
    np.testing.assert_allclose(jittir.jit(box)(x), box(x.astype(float)), rtol=2 * np.finfo("f4").eps)
    np.testing.assert_array_equal(jittir.jit(box, fuse=False)(x), jittir.jit(box)(x))


@pytest.mark.parametrize("taps", [17, 65, 201])
def test_a_long_filter_is_a_loop_of_vectors_across_its_outputs(taps):
    def smooth(x, w):
        return windows(np.pad(x, ((0, 0), (taps // 2,) * 2), "edge"), taps, 1) @ w

    x, w = filled(3, 256), filled(taps) % 4
    over_taps = [
        loop
        for loop in innermost_loops(lowered(traced(smooth, x, w)))
        if any(load.buffer.name == "w" for load in loads(loop))
    ]
    assert over_taps and all(widest_load(loop) == 8 for loop in over_taps)
    np.testing.assert_array_equal(jittir.jit(smooth)(x, w), smooth(x, w))


@pytest.mark.parametrize(
    ("terms", "result", "update"),
    [
        ("float32", "float32", "T.min(R[0], A[i])"),
        ("uint8", "int64", "R[0] + T.Cast('int64', A[i])"),
        ("int16", "int16", "R[0] ^ A[n - 1 - i]"),
    ],
)
def test_an_exact_reduction_is_vectorized_along_its_loop(terms, result, update):
    func = function(f"A: {terms}[n]; R: {result}[1]", f"for i in range(n):\n    R[0] = {update}")
    assert widest_load(lowered(func)) >= 32 // np.dtype(terms).itemsize
    kernel = jittir.compile(func)
    for n in 0, 1, 3, 15, 16, 17, 63, 64, 65, 255, 256, 300:
        assert_matches_interpreter(kernel, func, filled(n, dtype=terms) + 150, np.full(1, 999, result))


def test_any_and_all_stop_early_and_miss_nothing():
    either = jittir.jit(lambda x: (x.any(), (~x).all()), dynamic=True)
    assert "break" in either.kernel(np.zeros(40_000, bool)).script(after="vectorize")
    for place in 0, 8191, 16_384, 32_767, 32_768, 39_999, slice(0):
        x = np.zeros(40_000, bool)
        x[place] = True
        assert either(x) == (x.any(), (~x).all())


def test_a_float_sum_in_tvmscript_keeps_its_order():
    func = function("A: float32[n]; R: float32[1]", "for i in range(n):\n    R[0] += A[i]")
    assert widest_load(lowered(func)) == 1


def test_a_nan_anywhere_reaches_every_extreme():
    def extremes(x):
        return x.min(1), x.max(1), x.argmax(1), x.argmin(1), np.clip(x[:, 0], x[:, 1], 50)

    x = filled(601, 600)
    np.fill_diagonal(x, np.nan)
    x[:300, 599] = np.nan
    for got, want in zip(jittir.jit(extremes)(x), extremes(x), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_reductions_of_one_array_take_one_pass():
    func = lowered(traced(lambda x: (x - x.min()) / (x.max() - x.min()), filled(40, 50)), "merge_loops")
    assert [len(stores(loop)) for loop in innermost_loops(func)] == [2, 1]


@pytest.mark.parametrize(
    "between", ["A[0] = 500", "H[0] = L[0] + 200", "L[0] = H[0]", "assert A[0] > 0, 'first'"]
)
def test_reductions_stay_apart_around_what_depends_on_them(between):
    func = function(
        "A: int32[99]; L: int32[1]; H: int32[1]",
        f"for i in range(99):\n    L[0] = T.min(L[0], A[i])\n{between}\n"
        "for i in range(99):\n    H[0] = T.max(H[0], A[i])",
    )
    assert len(innermost_loops(lowered(func, "join_reductions"))) == 2


def test_a_reduction_is_repeated_once_its_input_is_written():
    def growth(x):
        before = x.max()
        x[0] = 500
        return x.max() - before

    assert jittir.jit(growth, strict=True)(filled(99)) == growth(filled(99))


def test_a_repeated_reduction_gives_separate_arrays():
    def twice(x):
        first = x.sum(0)
        first[0] = 5
        return first, x.sum(0), x.sum(0)

    results = jittir.jit(twice, strict=True)(filled(40, 9))
    np.testing.assert_array_equal(results, twice(filled(40, 9)))
    assert not np.shares_memory(*results[1:])


def test_a_reduction_reads_along_memory():
    by_columns = function(
        "A: int32[50, 60]; R: int32[1]", "for j, i in T.grid(60, 50):\n    R[0] = T.max(R[0], A[i, j])"
    )
    assert [loop.stop.value for loop in innermost_loops(lowered(by_columns, "merge_loops"))] == [3000]
    v, a = filled(200) % 4, filled(200, 64) % 4
    assert not any(
        load.lanes == 1
        for load in loads(lowered(traced(lambda v, a: v @ a, v, a)))
        if load.buffer.size.value > 200
    )
    np.testing.assert_array_equal(jittir.jit(lambda v, a: v @ a)(v, a), v @ a)


@pytest.mark.parametrize(("taps", "mode"), [(7, "constant"), (21, "reflect")])
def test_rows_of_a_padded_filter_are_jammed_and_its_borders_are_right(taps, mode):
    def smooth(x, w):
        return windows(np.pad(x, taps // 2, mode), taps, 0) @ w

    w = filled(taps) % 4
    arranged = lowered(traced(smooth, filled(100, 70), w), "arrange_loops")
    assert max(len(stores(loop)) for loop in innermost_loops(arranged)) > 1
    general = jittir.jit(lambda x: smooth(x, w), dynamic=True)
    for shape in (100, 70), (11, 13), (27, 65):
        np.testing.assert_array_equal(general(filled(*shape)), smooth(filled(*shape), w))
