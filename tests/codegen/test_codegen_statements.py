"""Control flow, laziness, value numbering and failures."""

import ctypes
import itertools

import numpy as np
import pytest

from jittir.codegen.failure import MAX_DETAILS
from jittir.errors import CompileError, InternalError
from jittir.ir.dtype import BOOL, FLOAT32, INT32, INT64, DType
from jittir.ir.expr import Select, Undef, Var
from jittir.ir.index import Checked, IndexVar, as_index
from jittir.ir.logic import FALSE, TRUE, all_of, any_of, choice, eq, ge, in_range, likely, lt, negate
from jittir.ir.stmt import PASS, Assert, Assume, Block, For, If, Jump, Let, Sync, While, seq
from jittir.ir.values import binary, cast, compare, const, widen
from tests.codegen.native import Native, array, load, loop, store

A, B = array("A", "int64", 16), array("B", "int64", 16)
N, K = IndexVar("n"), IndexVar("k")
FAR = 2**38
"""An index at which an access would end the process."""


def plus(value, number):
    return binary("add", value, const(value.dtype, number))


def run(body, *scalars, **options):
    a, b = np.arange(16), np.zeros(16, "int64")
    Native([A, B, *(N, K)[: len(scalars)]], body, **options)(a, b, *scalars)
    return b.tolist()


def record(index):
    """Appends to B, which starts with its length."""
    return [store(B, 0, plus(load(B, 0), 1)), store(B, widen(load(B, 0)), cast(INT64, index))]


def recorded(b):
    return list(b[1 : b[0] + 1])


RANGES = [
    *itertools.product([-3, 0, 4], [-3, 0, 5], [1, -1, 2, -3]),
    (2**63 - 6, 2**63 - 1, 4),
    (5 - 2**63, -(2**63), -4),
    (-(2**63), 2**63 - 1, 2**62),
    (2**63 - 1, -(2**63), -(2**63)),
]


def test_loops_count_as_range_does():
    step_var = IndexVar("step")
    symbolic = Native([B, N, K, step_var], loop(K, record, N, step_var))
    by_step = {step: Native([B, N, K], loop(K, record, N, step)) for _, _, step in RANGES}
    for start, stop, step in RANGES:
        results = np.zeros((3, 16), "int64")
        symbolic(results[0], start, stop, step)
        by_step[step](results[1], start, stop)
        Native([B], loop(stop, record, start, step), llvm_opt=False)(results[2])
        assert [recorded(result) for result in results] == [list(range(start, stop, step))] * 3


@pytest.mark.parametrize("step", [0, N])
def test_a_step_of_zero_raises(step):
    with pytest.raises(ValueError, match="step"):
        run(loop(4, record, 0, step), 0)


def test_break_and_continue_act_on_the_innermost_loop():
    def inner(i):
        skip, stop = If(eq(i, 1), Jump("continue"), PASS), If(eq(i, 4), Jump("break"), PASS)
        return [skip, stop, *record(i)]

    assert recorded(run(loop(2, lambda _: loop(9, inner)))) == [0, 2, 3] * 2


def test_nothing_runs_after_a_jump():
    body = loop(5, lambda i: [*record(i), If(eq(i, 2), Jump("break"), Jump("continue")), *record(i + 9)])
    assert recorded(run([body, loop(5, lambda i: [Jump("break"), *record(i)])])) == [0, 1, 2]


def test_while_tests_its_condition_afresh():
    below = compare("lt", load(B, 0), const(INT64, 5))
    body = seq([store(B, 0, plus(load(B, 0), 2)), If(below, Jump("continue"), store(B, 2, load(B, 0)))])
    assert run([store(B, 1, cast(INT64, below)), While(below, body)])[:3] == [6, 1, 6]


def test_a_loop_that_never_ends_compiles():
    assert "kernel" in Native([], While(TRUE, PASS)).module.text


@pytest.mark.parametrize("llvm_opt", [True, False])
def test_the_side_not_taken_neither_reads_nor_traps(llvm_opt):
    n, k, one = N.index, K.index, const(INT64, 1)
    inside, positive = in_range(n, 16), compare("gt", load(A, n), one)
    values = [
        Select(inside, load(A, n), one),
        cast(INT64, any_of([negate(inside), positive])),
        cast(INT64, all_of([inside, positive, ge(k, 0)])),
        cast(INT64, choice(eq(k, 0), 7, as_index(100) // k)),
        cast(INT64, choice(inside, Checked(n, as_index(16), "A"), 8)),
        Select(eq(k, 0), one, binary("floordiv", one, cast(INT64, k))),
    ]
    body = [store(B, slot, value) for slot, value in enumerate(values)]
    assert run(body, FAR, 0, llvm_opt=llvm_opt)[:6] == [1, 1, 0, 7, 8, 1]
    assert run(body, 3, 5, llvm_opt=llvm_opt)[:6] == [3, 1, 1, 20, 3, 0]


def test_a_side_that_is_computed_already_needs_no_branch():
    x = load(A, 0)
    text = Native([A, B], store(B, 0, Select(compare("lt", x, plus(x, 1)), x, plus(x, 2)))).module.text
    assert "br i1" not in text
    assert text.count(" = load ") == 1


def test_a_load_is_shared_until_its_storage_is_written():
    body = [
        store(B, 0, load(A, 1)),
        store(B, 1, load(A, 1)),
        store(A, 1, load(A, 9)),
        store(B, 2, load(A, 1)),
    ]
    assert Native([A, B], body).module.text.count(" = load ") == 3
    assert run(body)[:3] == [1, 1, 9]


def test_a_load_is_not_shared_into_a_loop_or_past_a_branch_that_writes():
    bump = store(A, 1, plus(load(A, 1), 1))
    body = [store(B, 0, load(A, 1)), loop(3, lambda _: bump), store(B, 1, load(A, 1))]
    body += [If(ge(N, 0), bump, store(B, 3, load(A, 2))), store(B, 2, load(A, 1)), store(B, 4, load(A, 2))]
    assert run(body, 0)[:5] == [1, 4, 5, 0, 2]


def test_overlapping_parameters_see_each_others_stores():
    data = np.arange(16)
    body = [store(B, 0, plus(load(A, 0), 5)), loop(15, lambda i: store(B, i + 1, plus(load(A, 0), 1)))]
    Native([A, B], [*body, loop(3, lambda _: store(B, 0, plus(load(A, 0), 1)))], overlapping=True)(data, data)
    assert data.tolist() == [8] + [6] * 15


def test_a_variable_may_be_bound_again():
    t, x = IndexVar("t"), Var("x", INT64)
    use = store(B, t.index + 1, binary("add", x, load(A, t.index // 2)))
    body = [Let(x, load(A, k), Let(t, as_index(k), use)) for k in (2, 4)]
    assert run([*body, Let(x, load(A, 0), For(t, as_index(10), use, as_index(9)))])[3:11:2] == [3, 6, 0, 0]


def test_a_let_keeps_the_value_it_loaded():
    x = Var("x", INT64)
    assert run(Let(x, load(A, 3), seq([store(A, 3, load(A, 0)), store(B, 0, x)])))[0] == 3


@pytest.mark.parametrize("lazy", [False, True])
def test_a_deep_shared_expression_is_written_once(lazy):
    value = load(A, 1)
    for level in range(900):
        value = Select(ge(N, level), plus(value, 1), binary("add", value, load(A, level % 2 if lazy else 1)))
    assert run(store(B, 0, value), 900, llvm_opt=False)[0] == 901


def test_scalars_have_their_c_types():
    flag, small, half = Var("flag", BOOL), Var("small", DType("int", 8)), Var("half", DType("float", 16))
    single, n = Var("single", FLOAT32), IndexVar("n", INT32)
    values = [flag, small, half, single, n.index]
    kernel = Native([B, *values[:-1], n], [store(B, k, cast(INT64, v)) for k, v in enumerate(values)])
    b = np.zeros(16, "int64")
    kernel(
        b,
        ctypes.c_uint8(2),
        ctypes.c_int8(-3),
        ctypes.c_uint16(0x4400),
        ctypes.c_float(5),
        ctypes.c_int32(-6),
    )
    assert b[:5].tolist() == [1, -3, 4, 5, -6]


def test_an_undefined_value_is_zero():
    assert run([store(B, 0, load(A, 1)), store(B, 0, Undef(INT64))])[0] == 0


def test_each_failure_has_its_code_and_details():
    first = Assert(ge(N, 0), ("n is ", N.index, ", not ", as_index(0)), "ValueError")
    kernel = Native([N], [first, Assert(lt(N, 9))])
    assert [kernel.code(n) for n in (1, -1, 9)] == [0, 1, 2]
    with pytest.raises(ValueError, match=r"^n is -4, not 0$"):
        kernel(-4)


def test_a_message_may_have_more_numbers_than_there_is_room_for():
    with pytest.raises(AssertionError, match=rf"^{'7' * MAX_DETAILS}\?\?$"):
        run(Assert(FALSE, (N.index,) * (MAX_DETAILS + 2)), 7)


@pytest.mark.parametrize(
    "body", [Block("b", (), PASS), Assume(TRUE), If(likely(ge(N, 0)), PASS, PASS), store(B, K, load(A, 0))]
)
def test_ir_that_is_not_lowered_is_a_bug(body):
    with pytest.raises(InternalError):
        run(body, 0)


@pytest.mark.parametrize(
    ("name", "what"), [("tvm_storage_sync", "barrier"), ("tvm_thread_allreduce", "cross-thread reduction")]
)
def test_synchronisation_is_refused_by_name(name, what):
    with pytest.raises(CompileError, match=f"{what} T.{name}"):
        run(Sync(name, ()))
