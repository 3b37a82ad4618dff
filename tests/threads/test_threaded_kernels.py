"""Kernels give the same values and the same errors at any number of threads."""

import ctypes
import os
from dataclasses import replace

import numpy as np
import pytest

import jittir
from jittir.codegen.backend import object_code
from jittir.codegen.handwritten.pool import POOL_SYMBOL
from jittir.codegen.module import generate
from jittir.codegen.target import resolve_target
from jittir.cost.tuning import Tuning
from jittir.ir.expr import Binary
from jittir.ir.func import PrimFunc
from jittir.ir.stmt import Allocate, seq
from jittir.options import Options
from jittir.runtime.linker import link
from tests.codegen.native import Native, array, load, loop, store
from tests.support.kernels import assert_matches_interpreter, filled, function, lowered
from tests.support.programs import random_program

PAD = function(
    "A: float32[c, n, m]; B: float32[c, n + 4, m + 6]",
    """
    for k, i, j in T.grid(c, n + 4, m + 6):
        B[k, i, j] = T.if_then_else(2 <= i < n + 2 and 3 <= j < m + 3, A[k, i - 2, j - 3], T.float32(0))
    """,
)


@pytest.fixture
def any_work_pays(monkeypatch):
    monkeypatch.setattr("jittir.cost.tuning._current", Tuning(cycles_per_thread=1e-3))


def threaded(func, threads=3):
    kernel = jittir.compile(func, threads=threads, cache=False)
    assert POOL_SYMBOL in kernel.llvm_ir()
    return kernel


def parallel(stmt):
    return replace(stmt, kind="parallel")


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_a_pad_at_every_shape(threads):
    kernel = threaded(PAD, threads)
    for shape in (0, 5, 5), (2, 3, 1), (1, 1500, 700), (3, 700, 900), (200, 70, 90), (2, 1, 900_000):
        x = filled(*shape)
        for view in (x, x[:, ::-1]) if threads == 2 else (x,):
            np.testing.assert_array_equal(kernel(view), np.pad(view, ((0, 0), (2, 2), (3, 3))))


@pytest.mark.parametrize(
    ("shape", "trips"), [((1, 20, 20), []), ((64, 200, 200), [64]), ((3, 1000, 1000), [1000] * 3)]
)
def test_the_sizes_decide_which_loop_meets_the_pool(shape, trips):
    func = function(
        "A: float32[c, n + 1, m + 1]; B: float32[c, n, m]",
        "for k, i, j in T.grid(c, n, m):\n    B[k, i, j] = A[k, i, j]",
    )
    target, options, seen = resolve_target(), Options(threads=2), []
    pointer, integer = ctypes.c_void_p, ctypes.c_int64
    pool = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, integer, integer, pointer)(
        lambda task, context, count, threads, details: seen.append(count) or 0
    )
    code = object_code(generate(lowered(func, threads=2), target, options), target, options)
    library = link(code, ["kernel"], {POOL_SYMBOL: ctypes.cast(pool, pointer).value})
    x, y = np.zeros(np.add(shape, (0, 1, 1)), np.float32), np.zeros(shape, np.float32)
    sizes = [dict(zip("cnm", shape, strict=True))[size.name] for size in func.sizes]
    entry = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, *[integer] * 3)(library.address("kernel"))
    assert entry(x.ctypes.data, y.ctypes.data, *sizes) == 0
    assert seen == trips


@pytest.mark.usefixtures("any_work_pays")
def test_a_task_takes_values_from_outside_and_has_scratch_of_its_own():
    func = function(
        "; ".join([*[f"A{k}: float32[n]" for k in range(7)], "B: float32[n]; s: float32; t: int32; u: bool"]),
        """
        scale = s * 2
        for i in T.parallel(n):
            with T.block("row"):
                S = T.alloc_buffer((40000,), "float32")
                R = T.alloc_buffer((3,), "float32")
                R[i % 3] = A0[i] + A1[i] + A2[i] + A3[i]
                S[i] = R[i % 3] + R[0] + A4[i] * A5[i] - A6[i]
                B[i] = T.if_then_else(u, S[i] * scale + S[0], S[i]) + T.Cast("float32", t)
        """,
    )
    inputs = [filled(150, seed=seed) for seed in range(8)]
    assert_matches_interpreter(threaded(func), func, *inputs, 1.5, 7, True)


@pytest.mark.usefixtures("any_work_pays")
def test_loops_whose_lengths_vary():
    func = function(
        "L: int32[n]; B: int32[n, n]",
        """
        for i in T.parallel(n):
            for j in range(i):
                B[i, j] = B[i, j] + j
            for j in range(L[i] % 4):
                while B[i, 0] < 50 + j:
                    B[i, 0] = B[i, 0] + 7
        """,
    )
    assert_matches_interpreter(threaded(func), func, filled(37, dtype="int32"), filled(37, 37, dtype="int32"))


@pytest.mark.usefixtures("any_work_pays")
def test_random_programs_do_not_depend_on_the_count():
    def outcome(kernel, arguments):
        try:
            kernel(*arguments)
        except (IndexError, ZeroDivisionError) as error:
            return repr(error)
        return [array.tobytes() for array in arguments[:5]]

    with_threads = 0
    rounds = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
    # The short ones, because the long ones take seconds to compile.
    programs = sorted(map(random_program, range(40 * rounds)), key=lambda program: len(program.source))
    for number, program in enumerate(programs[: 9 * rounds]):
        one, many = (jittir.compile(program.source, threads=n, cache=False) for n in (1, 2 + number % 3))
        with_threads += "threads: up to" in many.explain()
        for k in range(3):
            assert outcome(many, program.arguments(k)) == outcome(one, program.arguments(k)), program.source
    assert with_threads >= 3


def test_the_first_failure_is_the_one_reported():
    func = function(
        "A: float32[m]; I: int32[n]; B: float32[n]", "for i in T.parallel(n):\n    B[i] = A[I[i]]"
    )
    kernel, table, indices = threaded(func), filled(10), np.zeros(1_000_000, np.int32)
    for first in 999_999, 700_001, 333_333, 5:
        indices[first:] = np.arange(first, len(indices)) + 10
        for _ in range(5):
            with pytest.raises(IndexError, match=f"index {first + 10} is out of bounds for axis 0 of A"):
                kernel(table, indices)
    np.testing.assert_array_equal(kernel(table, indices % 10), table[indices % 10])


def test_an_output_that_overlaps_is_written_in_order():
    func = function("A: int32[n]; B: int32[n]", "for i in T.parallel(n):\n    B[i] = A[i] + 1")
    kernel, data = threaded(func), np.zeros(2_000_001, np.int32)
    kernel(data[:-1], data[1:])
    np.testing.assert_array_equal(data, np.arange(len(data)))
    kernel(data[1:].copy(), np.lib.stride_tricks.as_strided(data, (len(data) - 1,), (0,)))
    assert data[0] == len(data)


def test_a_task_reads_constants_and_temporaries_and_streams():
    table, copy, y = array("table", "float32", 8), array("copy", "float32", 8), array("y", "float32", 800)
    values = np.arange(8, dtype=np.float32)
    total = Binary("add", load(table, 0, lanes=8), load(copy, 0, lanes=8))
    body = [
        store(copy, 0, load(table, 0, lanes=8)),
        parallel(loop(100, lambda i: store(y, i * 8, total, streaming=True))),
    ]
    kernel, out = (
        Native([y], Allocate(table, Allocate(copy, seq(body)), values.tobytes()), threads=4),
        filled(800),
    )
    kernel(out)
    np.testing.assert_array_equal(out, np.tile(values * 2, 100))
    assert len(kernel.module.tasks) == 1
    assert "fence" in kernel.module.text


def test_a_task_shares_the_stack_budget_of_its_caller():
    y = array("y", "float32", 4)

    def with_scratch(body):
        return Allocate(array("scratch", "float32", 15_000), body)

    body = with_scratch(parallel(loop(4, lambda i: with_scratch(store(y, i, load(y, i))))))
    assert Native([y], body, threads=2).module.text.count("alloca [60000 x i8]") == 1


def test_other_systems_get_tasks_too():
    y = array("y", "float32", 4)
    func = PrimFunc("f", (y,), parallel(loop(4, lambda i: store(y, i, load(y, i)))))
    for triple in "x86_64-windows", "aarch64-linux-gnu":
        assert len(generate(func, resolve_target(triple), Options(threads=2)).tasks) == 1


def test_a_triangle_runs_on_threads_though_its_body_never_names_its_height():
    triangle = jittir.parse("""
@T.prim_func
def triangle(n: T.int64, Y: T.Buffer((64,), "int64")):
    for i in T.parallel(T.min(n, 64)):
        for j in range(i * 1000):
            Y[i] = Y[i] * 3 + j
""")
    actual, expected = np.ones((2, 64), np.int64)
    threaded(triangle)(4, actual)
    jittir.interpret(triangle, 4, expected)
    np.testing.assert_array_equal(actual, expected)
