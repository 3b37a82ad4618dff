"""Counts from the IR, against counts made by hand."""

import numpy as np
import pytest

import jittir
from jittir.harness.counting import conditions, count
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import INT64
from jittir.ir.expr import Load, NonNegative
from jittir.ir.index import Choice, IndexVar, as_index
from jittir.ir.stmt import For, Store


def counted(body, n=10, **inputs):
    func = jittir.parse(
        "@T.prim_func\n"
        'def f(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32"), n: T.int64):\n'
        + "".join(f"    {line}\n" for line in body.strip().splitlines())
    )
    arrays = {buffer.storage: inputs[buffer.name] for buffer in func.buffers if buffer.name in inputs}
    return count(func.body, conditions, {func.params[2]: np.int64(n)}, arrays)


GUARDED = """
for i, j in T.grid(n, n):
    if 3 <= j and j % 7 < 2:
        B[0] = T.if_then_else(i < 5, 1, 2)
"""
MASKED = """
for i in range(8):
    if A[i] > 0:
        B[i] = T.if_then_else(i < n, 1, 2)
"""


def test_straight_loops_have_none():
    assert counted("for i, j in T.grid(n, n):\n    B[0] = 1", 10**6) == (0, True)


def test_a_loop_that_steers_nothing_is_exact_at_any_size():
    body = "for i, j in T.grid(n, n):\n    B[0] = T.if_then_else(1 <= i and j < n - 1, 1, 2)"
    assert counted(body, 10**6) == (2e12, True)


@pytest.mark.parametrize("n", [0, 1, 9, 100])
def test_a_guarded_condition_counts_only_where_it_is_reached(n):
    assert counted(GUARDED, n) == (2 * n * n + n * sum(j % 7 < 2 for j in range(3, n)), True)


def test_a_long_loop_is_sampled_and_says_so():
    n = 7 * 2**20
    total, is_exact = counted(GUARDED, n)
    assert total / n**2 == pytest.approx(2 + 2 / 7, rel=0.003) and not is_exact


def test_a_narrow_border_survives_sampling():
    body = """
for i in range(n):
    if i < 3:
        for j in range(n):
            B[0] = T.if_then_else(j < 2, 1, 2)
"""
    assert counted(body, 10**7).total == 4 * 10**7


def test_triangles_steps_and_lets():
    body = """
for i in range(n, 0, -3):
    m: T.int64 = i * 2
    for j in range(i, m):
        B[0] = T.if_then_else(j < 4, 1, 2)
"""
    assert counted(body, 50) == (sum(range(50, 0, -3)), True)


def test_inputs_are_read_where_they_steer():
    assert counted(MASKED, A=np.array([1, 0, 0, 2, 0, 3, 0, 0], np.int32)) == (8 + 3, True)


def test_a_branch_on_unknown_data_is_an_estimate():
    assert counted(MASKED) == (8 + 4, False)


@pytest.mark.parametrize("loop", ["while B[0] < 5:", "for i in range(B[1]):"])
def test_a_loop_of_unknown_length_has_no_count(loop):
    assert counted(f"{loop}\n    B[0] = B[0] + T.if_then_else(n < 4, 1, 2)") is None


def test_a_shared_expression_counts_once_and_takes_linear_time():
    i, buffer = IndexVar("i"), new_buffer("B", INT64, [1])
    index = i.index
    for level in range(60):
        index = as_index(Choice(NonNegative(i.index - level), index + 1, index * 2))
    assert count(
        For(i, as_index(100), Store(buffer, (index,), Load(buffer, (index,)))), conditions, {}, {}
    ) == (6000, True)
