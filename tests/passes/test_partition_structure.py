"""What partition, split_divisions and hoist leave behind."""

import numpy as np
import pytest

import jittir
from jittir import passes
from jittir.ir.node import Trait
from jittir.ir.stmt import For, If, Let
from tests.support.kernels import (
    assert_matches_interpreter,
    filled,
    function,
    innermost_loops,
    is_clean,
    loads,
    loops,
    lowered,
    stores,
)

RAGGED = """
    for i, j in T.grid(4, 10):
        if T.likely(i * 10 + j < 36):
            B[i * 10 + j] = A[i * 10 + j]"""


def test_a_ragged_tile_becomes_whole_tiles_and_a_remainder():
    expected = """
        for i, j in T.grid(3, 10):
            B[i * 10 + j] = A[i * 10 + j]
        for j in range(6):
            B[j + 30] = A[j + 30]"""
    parameters = "A: float32[36]; B: float32[36]"
    assert passes.partition(function(parameters, RAGGED)) == function(parameters, expected)


@pytest.mark.parametrize(
    "index", ["T.if_then_else({}(i < 30), i, 29)", "T.if_then_else({}(i < 2), i, i % 6)"]
)
def test_a_loop_is_not_cut_where_a_hint_forbids_it(index):
    def with_hint(hint):
        return function(
            "A: float32[30]; B: float32[36]", f"for i in range(36):\n    B[i] = A[{index.format(hint)}]"
        )

    plain, hinted = with_hint(""), with_hint("T.ignore_loop_partition")
    assert plain != hinted == jittir.parse(hinted.script())
    assert passes.partition(passes.split_divisions(plain)) != plain
    assert passes.partition(passes.split_divisions(hinted)) == hinted


def test_constant_loops_can_be_left_whole():
    func = function("A: float32[36]; B: float32[36]", RAGGED)
    assert passes.partition(func, partition_const_loops=False) == func


@pytest.mark.parametrize(
    ("value", "extents"),
    [
        ("T.if_then_else(3 <= i and i < 37, A[i - 3], 0)", [3, 34, 3]),
        ("T.if_then_else(not (i < 3 or i >= 37), A[i - 3], 0)", [3, 34, 3]),
        ("T.if_then_else(i != 7, A[i], 0)", [7, 32]),
        ("A[T.min(T.max(i - 4, 0), 29)]", [4, 30, 6]),
        ("A[T.if_then_else(i < 5, 5 - i, i - 5)]", [5, 35]),
        ("T.if_then_else((i - 9) // 4 >= -1, A[i], 0)", [5, 35]),
        ("T.if_then_else(100 - 3 * i > 0, A[i], 0)", [34, 6]),
    ],
)
def test_untagged_conditions_are_cut_where_they_change(value, extents):
    result = passes.partition(
        function("A: int32[40]; B: int32[40]", f"for i in range(40):\n    B[i] = {value}")
    )
    assert [loop.stop.value for loop in loops(result)] == extents
    assert not result.body.traits & Trait.TEST


def test_a_symbolic_stencil_has_a_clean_interior():
    body = "for i in range(n):\n    B[i] = A[T.max(i - 1, 0)] + A[T.min(i + 1, n - 1)]"
    result = lowered(function("A: int32[n]; B: int32[n]", body), "remove_likely")
    [interior] = loops(result)
    assert is_clean(interior) and len(stores(result)) == 3


def test_a_condition_on_memory_is_no_cut():
    func = function(
        "A: int32[9]; B: int32[9]", "for i in range(9):\n    if T.likely(i < A[0]):\n        B[i] = 1"
    )
    assert len(loops(passes.partition(func))) == 1


GRID = """
    for b in T.thread_binding((n + 31) // 32, thread="blockIdx.x"):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            if T.likely(b * 32 + t < n):
                B[b * 32 + t] += A[b * 32 + t]"""


def test_a_grid_gets_a_branch_that_its_threads_agree_on():
    func = function("A: int32[n]; B: int32[n]", GRID)
    blocks, threads = loops(passes.partition(func))
    branch = threads.body
    assert blocks.stop == func.body.stop and threads.stop.value == 32
    assert blocks.var in branch.condition.free and threads.var not in branch.condition.free
    assert not branch.then.traits & Trait.TEST and isinstance(branch.otherwise, If)
    assert_matches_interpreter(
        jittir.compile(func), func, filled(77, dtype="int32"), filled(77, dtype="int32")
    )


def test_a_loop_with_a_cross_thread_reduction_is_not_cut_and_does_not_compile():
    body = """
        for i in range(n):
            if T.likely(i < 5):
                B[i] = A[i]
            T.tvm_thread_allreduce(T.uint32(1), A[i], True, B[0], i)"""
    func = function("A: int32[n]; B: int32[n]", body)
    assert len(loops(passes.partition(func))) == 1
    with pytest.raises(jittir.CompileError, match="cross-thread reduction"):
        jittir.compile(func)


def test_a_pad_on_six_axes_stays_small_with_a_clean_inner_loop():
    axes = [f"i{k}" for k in range(6)]
    inside = " and ".join(f"1 <= {axis} < 4" for axis in axes)
    element = ", ".join(f"{axis} - 1" for axis in axes)
    point = ", ".join(axes)
    body = f"for {point} in T.grid{(5,) * 6}:\n    B[{point}] = T.if_then_else({inside}, A[{element}], 0)"
    func = function(f"A: int32{[3] * 6}; B: int32{[5] * 6}", body)
    result = lowered(func, "hoist")
    assert len(stores(result)) <= 16
    assert all(is_clean(loop) for loop in innermost_loops(result))
    assert_matches_interpreter(
        jittir.compile(func), func, filled(*[3] * 6, dtype="int32"), filled(*[5] * 6, dtype="int32")
    )


def test_ten_invariant_flags_stay_within_the_budget():
    flags = "; ".join(f"f{k}: int32" for k in range(10))
    value = " + ".join(f"T.if_then_else(f{k} > 0, A[i + {k}], {k})" for k in range(10))
    func = function(f"A: int32[50]; B: int32[40]; {flags}", f"for i in range(40):\n    B[i] = {value}")
    assert 2 <= len(stores(lowered(func, "hoist"))) <= 16


def test_invariant_conditions_and_expressions_leave_the_loop():
    body = "for i in range(n):\n    B[i] = T.if_then_else(k > 0, A[i] * (S[0] + 2), 0)"
    result = passes.hoist(function("A: int32[n]; S: int32[1]; B: int32[n]; k: int32", body))
    assert isinstance(result.body, If) and isinstance(result.body.then, Let)
    assert [load.buffer.name for loop in loops(result) for load in loads(loop)] == ["A"]
    assert all(is_clean(loop) for loop in loops(result))


@pytest.mark.parametrize("value", ["A[i] + 100 // k", "A[i] + A[k]", "A[i] + B[0]"])
def test_what_can_trap_or_change_stays_in_the_loop(value):
    func = function("A: int32[n]; B: int32[n]; k: int32", f"for i in range(n):\n    B[i] = {value}")
    assert isinstance(passes.hoist(func).body, For)


@pytest.mark.parametrize(
    ("parameters", "value"),
    [
        ("A: int32[9, 16]; B: int32[59]", "A[i // 7, i % 7]"),
        ("A: int32[9, 16]; B: int32[59]", "A[(i + 3) // 7, (i + 3) % 7]"),
        ("A: int32[9, 16]; B: int32[59]", "A[(58 - i) // 7, (58 - i) % 7]"),
        ("A: int32[m]; B: int32[n]", "A[(i - 3) % (m - 1)]"),
    ],
)
def test_divisions_leave_the_body(parameters, value):
    func = function(
        parameters,
        f"assert A.shape[0] > 1\nfor i in range(B.shape[0]):\n    B[i] = {value}",
    )
    result = lowered(func, "hoist")
    assert all(is_clean(loop) for loop in innermost_loops(result))
    shape = (9, 16) if "16" in parameters else (10,)
    assert_matches_interpreter(
        jittir.compile(func), func, filled(*shape, dtype="int32"), filled(59, dtype="int32")
    )


def test_nested_pads_with_one_fill_are_cut_like_one_pad():
    def padded(x):
        return np.pad(np.pad(np.pad(x, 1), 2), (3, 0))

    x = np.arange(1, 41, dtype=np.float32)
    kernel = jittir.jit(padded).kernel(x)
    assert kernel.script("simplify").count(" and ") == 1
    np.testing.assert_array_equal(kernel(x), padded(x))
