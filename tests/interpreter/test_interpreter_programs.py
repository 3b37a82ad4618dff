"""Statements, memory and vectors. The IR is built by hand, so that no other layer is trusted."""

import numpy as np
import pytest

from jittir import CompileError, InternalError, interpret
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.dtype import BOOL, INT32, INT64, parse_dtype
from jittir.ir.expr import Load, Reinterpret, Select, Shuffle, Undef, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import Checked, IndexVar, ToAlignment, as_index
from jittir.ir.logic import all_of, any_of, choice, eq, ge, lt
from jittir.ir.stmt import (
    PASS,
    Allocate,
    Assert,
    Assume,
    Axis,
    Block,
    For,
    If,
    Jump,
    Let,
    Store,
    Sync,
    While,
    seq,
)
from jittir.ir.values import binary, cast, compare, const, widen
from jittir.limits import MAX_DEPTH
from tests.support.memory import LAYOUTS, Fenced

A, B = new_buffer("A", INT32, (8,)), new_buffer("B", INT32, (8,))
I = IndexVar("i")  # noqa: E741
i = I.index


def load(buffer, *indices, lanes=1):
    return Load(buffer, tuple(map(as_index, indices)), lanes)


def store(buffer, index, value):
    return Store(buffer, (as_index(index),), int32(value))


def int32(value):
    return value if hasattr(value, "dtype") and value.dtype.kind != "index" else cast(INT32, as_index(value))


def loop(*body, start=0, stop=8, step=1):
    return For(I, as_index(stop), seq(body), as_index(start), as_index(step))


def run(*body, **options):
    """B after `body`, which finds 10 to 17 in A and zeros in B."""
    b = np.zeros(8, "int32")
    interpret(PrimFunc("f", (A, B), seq(body)), np.arange(10, 18, dtype="int32"), b, **options)
    return b.tolist()


def test_steps_and_jumps():
    assert run(loop(store(B, i, i), start=7, stop=0, step=-3)) == [0, 1, 0, 0, 4, 0, 0, 7]
    skip, stop = If(eq(i, 2), Jump("continue"), PASS), If(eq(i, 5), Jump("break"), PASS)
    assert run(loop(skip, stop, store(B, i, 1))) == [1, 1, 0, 1, 1, 0, 0, 0]
    with pytest.raises(ValueError, match="step"):
        run(loop(store(B, i, 1), step=0))


def test_a_while_sees_writes_and_a_let_does_not():
    before, count = Var("before", INT32), load(B, 0)
    counting = While(compare("lt", count, int32(5)), store(B, 0, binary("add", count, int32(1))))
    assert run(Let(before, count, seq([counting, store(B, 1, before), store(B, 2, count)])))[:3] == [5, 0, 5]


def test_a_block_runs_its_init_at_the_start_of_the_reduction():
    k = IndexVar("k")
    axis = Axis(k, "reduce", as_index(3), as_index(6), i + 3)
    add = store(B, 0, binary("add", load(B, 0), load(A, k)))
    assert run(loop(Block("sum", (axis,), add, lt(i, 3), store(B, 0, 100))))[0] == 100 + 13 + 14 + 15


@pytest.mark.parametrize("index", [-1, 8])
def test_out_of_range_on_the_side_taken_only(index):
    bad = load(A, i + index)
    never, true = lt(i, 0), compare("eq", bad, bad)
    for value in (
        Select(never, bad, int32(0)),
        cast(INT32, all_of([never, true])),
        Select(any_of([ge(i, 0), true]), int32(0), int32(1)),
        int32(choice(never, widen(bad), 0)),
    ):
        assert run(loop(store(B, 0, value), stop=1)) == [0] * 8
    for stmt in store(B, 0, bad), store(B, index, 0), store(B, Checked(i + index, as_index(8), "it"), 0):
        with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
            run(loop(stmt, stop=1))


def test_indices_are_exact_and_loaded_ones_are_limited():
    assert run(loop(store(B, i, (i * 2**62 + 1) // (2**62 + 1)))) == [0, 1, 1, 2, 3, 4, 5, 6]
    with pytest.raises(ZeroDivisionError):
        run(loop(store(B, 0, as_index(1) // i)))
    huge = binary("shl", cast(INT64, load(A, 0)), const(INT64, 40))
    with pytest.raises(IndexError, match="used as an index"):
        run(loop(store(B, 0, 1), stop=widen(huge)))


def test_vectors():
    low, high = load(A, 0, lanes=4), load(A, 4, lanes=4)
    assert run(store(B, 1, Shuffle((low, int32(7), high), (8, 4, 0)))) == [0, 17, 7, 10, 0, 0, 0, 0]
    small = compare("lt", low, const(low.dtype, 12))
    assert run(store(B, 0, Select(small, low, binary("add", low, high))))[:4] == [10, 11, 28, 30]
    assert run(store(B, 0, Reinterpret(INT32.with_lanes(2), const(INT64, 5 << 32 | 3))))[:2] == [3, 5]
    assert run(store(B, 0, low), store(B, 1, load(B, 0, lanes=4)))[:5] == [10, 10, 11, 12, 13]
    with pytest.raises(IndexError, match="index 8"):
        run(store(B, 5, low))
    gapped = Buffer("gapped", INT32, (as_index(4),), A.storage, (as_index(8),))
    with pytest.raises(InternalError, match="not dense"):
        run(store(B, 0, load(gapped, 0, lanes=2)))


def test_allocations():
    C = new_buffer("C", INT32, (2,))
    use = seq([store(B, i, load(C, 1)), store(C, 1, 9)])
    assert run(loop(Allocate(C, use))) == [0] * 8
    assert all(run(loop(Allocate(C, use, "unset"))))
    assert run(Allocate(C, store(B, 0, load(C, 1)), np.array([3, 4], "int32").tobytes()))[0] == 4
    assert run(store(B, 0, 1), store(B, 0, Undef(INT32)))[0] == 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_see_the_declared_layout(layout):
    owner = new_buffer("owner", INT32, (2, 4))
    halves = Buffer(
        "halves", parse_dtype("int16"), (as_index(8),), owner.storage, (as_index(-4),), as_index(28)
    )
    fenced = Fenced(np.zeros((2, 4), "int32"), layout)
    interpret(PrimFunc("f", (owner,), loop(store(halves, i, cast(halves.dtype, i)))), fenced.array)
    assert fenced.array.tolist() == [[7, 6, 5, 4], [3, 2, 1, 0]]
    fenced.assert_intact()


def test_a_view_of_a_strided_owner_counts_real_bytes():
    stride = IndexVar("stride")
    owner = Buffer("owner", INT32, A.shape, A.storage, (stride.index,))
    rest = Buffer("rest", INT32, A.shape, A.storage, (stride.index,), stride.index)
    x = np.arange(16, dtype="int32")[::-2]

    def copy(count):
        return interpret(
            PrimFunc("f", (owner, B), loop(store(B, i, load(rest, i)), stop=count), (stride,)), x
        )

    assert copy(7).tolist() == [*x[1:], 0]
    with pytest.raises(IndexError, match="outside owner"):
        copy(8)


def test_to_alignment():
    x = np.zeros(24, "int32")
    x = x[-x.ctypes.data % 32 // 4 + 1 :][:8]
    func = PrimFunc("f", (A, B), loop(store(B, i, ToAlignment(A, (i,), 32))))
    assert interpret(func, x).tolist() == [7, 6, 5, 4, 3, 2, 1, 0]


def test_any_non_zero_byte_is_true():
    flags = new_buffer("flags", BOOL, (8,))
    func = PrimFunc("f", (flags, B), loop(store(B, i, cast(INT32, load(flags, i)))))
    assert interpret(func, np.arange(8, dtype="uint8").view(bool)).tolist() == [0] + [1] * 7


def test_assertions_assumptions_and_barriers():
    with pytest.raises(OverflowError, match=r"^at 3!$"):
        run(loop(Assert(lt(i, 3), ("at ", i, "!"), "OverflowError")))
    assert run(loop(Assume(lt(i, 3)))) == [0] * 8
    with pytest.raises(AssertionError, match="assumption"):
        run(loop(Assume(lt(i, 3))), check_assumptions=True)
    with pytest.raises(CompileError, match="tvm_storage_sync"):
        run(Sync("tvm_storage_sync", ("shared",)))


def test_the_deepest_shared_expression_is_linear_and_warns_of_nothing():
    value, expected = load(A, i), np.arange(10, 18, dtype="int32")
    for _ in range((MAX_DEPTH - 20) // 2):
        value = binary("add", binary("add", value, value), value)
        expected = expected * 3
    assert run(loop(store(B, i, value))) == expected.tolist()
