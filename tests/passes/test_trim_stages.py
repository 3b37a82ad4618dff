"""A stored stage is computed only where it is read."""

import numpy as np
import pytest

import jittir
from jittir.ir.stmt import Allocate
from jittir.ir.traverse import walk_statements
from tests.support.kernels import assert_matches_interpreter, filled, function, lowered, temporaries

SUMS = """
S = T.alloc_buffer((n,), "float32")
for i, k in T.grid(n, m):
    S[i] = S[i] + A[i, k]
"""


def reading(index, stages=SUMS, guard="True"):
    body = f"{stages}\nfor i in range(8):\n    if {guard}:\n        B[i] = {index}"
    return function("A: float32[n, m]; At: int32[20]; B: float32[8]; at: int32", body)


def extents(func):
    allocations = walk_statements(lowered(func, "trim_stages").body)
    return {each.buffer.name: each.buffer.shape for each in allocations if isinstance(each, Allocate)}


def check(func, rows, at=0, table=range(20)):
    arguments = filled(rows, 5), np.int32(table), filled(8), at
    assert_matches_interpreter(jittir.compile(func, vectorize=False), func, *arguments)


def test_a_crop_reaches_the_start_of_a_chain():
    chain = f"""assert n >= 100{SUMS}
P = T.alloc_buffer((n - 9,), "float32")
for i, k in T.grid(n - 9, 10):
    P[i] = P[i] + S[i + 9 - k]
"""
    func = reading("P[n - 20 - 2 * i] + P[n - 40]", chain)
    assert {name: shape[0].value for name, shape in extents(func).items()} == {"S": 30, "P": 21}
    check(func, 100)


@pytest.mark.parametrize("at", [-30, -3, 11, 36, 90])
def test_a_crop_may_lie_partly_or_wholly_outside(at):
    func = reading("S[at + i]", guard="0 <= at + i < n")
    assert "S is computed only where it is read" in lowered(func).notes
    check(func, 40, at)


def test_a_part_of_a_table_is_scanned_for_its_range():
    func = reading("S[T.max(T.min(T.index(At[i + 5]), n - 2), 0) + 1]", f"assert n >= 2{SUMS}")
    assert "least" in temporaries(lowered(func, "trim_stages"))
    for seed in range(3):
        check(func, 60, table=np.random.default_rng(seed).integers(20 - 25 * seed, 30 + 25 * seed, 20))


def test_a_stage_that_may_raise_stays_whole():
    func = reading("S[i + 20]", f"assert n >= 30{SUMS}".replace("A[i, k]", "A[i, k + At[i % 20]]"))
    with pytest.raises(IndexError):
        jittir.compile(func)(filled(40, 5), np.int32([0] * 19 + [9]), filled(8), 0)


def test_a_read_past_the_end_still_raises():
    with pytest.raises(IndexError):
        jittir.compile(reading("S[at + i]"))(filled(40, 5), np.zeros(20, np.int32), filled(8), 35)


def test_a_scanned_stage_may_have_a_negative_extent():
    stages = SUMS.replace("(n,", "(n - 9,")
    func = reading("S[T.max(T.min(T.index(At[i + 5]), n - 10), 0)]", stages, guard="n >= 11")
    assert "least" in temporaries(lowered(func, "trim_stages"))
    check(func, 4)
    check(func, 40)


@pytest.mark.parametrize("shape, cell", [("2, n, 1", "j, i, 0"), ("2 * n,", "j * n + i")])
def test_a_stage_that_is_written_through_a_view_stays_whole(shape, cell):
    stages = f"""assert n >= 100
S = T.alloc_buffer((2, n), "float32")
V = T.decl_buffer(({shape}), "float32", data=S.data)
for j, i, k in T.grid(2, n, m):
    V[{cell}] = V[{cell}] + A[i, k]
"""
    check(reading("S[1, i + 50]", stages), 100)


@pytest.mark.parametrize("at", [0, 2**31 - 1, -(2**31)])
def test_a_scan_does_not_raise_for_an_index_that_is_never_used(at):
    index = "S[T.max(T.min(T.index(At[i + 5]), 9), 0) + T.index(at) * 4096]"
    func = reading(index, guard="at == 0 and n > 10")
    assert "least" in temporaries(lowered(func, "trim_stages"))
    check(func, 40, at)
