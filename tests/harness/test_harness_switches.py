"""A switch that is off leaves its work undone, all the way to the machine code."""

import platform
import re

import numpy as np
import pytest

import jittir
from jittir import tir as T
from jittir.calling.signature import Signature
from jittir.harness.building import Build
from jittir.harness.trials import TRIALS
from jittir.harness.workspace import Workspace
from jittir.options import Options

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
N = 1000


@T.prim_func
def padded(A: T.Buffer((N,), "float32"), B: T.Buffer((N + 200,), "float32")):
    for i in range(N + 200):
        B[i] = T.if_then_else(100 <= i < N + 100, A[i - 100], T.float32(0))


@T.prim_func
def flagged(A: T.Buffer((N,), "float32"), flag: T.int32, B: T.Buffer((N,), "float32")):
    for i in range(N):
        if flag > 0:
            B[i] = A[i] * T.float32(3)
        else:
            B[N - 1 - i] = T.float32(1)


@T.prim_func
def scaled(A: T.Buffer((N,), "float32"), S: T.Buffer((1,), "float32"), B: T.Buffer((N,), "float32")):
    for i in range(N):
        B[i] = A[i] * T.sqrt(S[0])


@T.prim_func
def staged(A: T.Buffer((N,), "float32"), B: T.Buffer((N,), "float32")):
    twice = T.alloc_buffer((N,), "float32")
    for i in range(N):
        twice[i] = A[i] * T.float32(2)
    for i in range(N):
        B[i] = twice[N - 1 - i]


def build(func, label, *args):
    [trial] = [each for each in TRIALS if each.label == label]
    workspace = Workspace(Signature(func), (np.ones(N, np.float32), *args))
    return Build(func, trial.applied_to(Options(threads=1)), workspace)


def loops(built):
    """The instructions of each cycle in the control flow."""
    lines = [
        line.split() for line in re.findall(r"^(?:\t[a-z].*|\.LBB\w+:)", built.kernel.asm(), re.MULTILINE)
    ]

    def successors(k):
        op, *operands = lines[k]
        jump = [lines.index([f"{operands[0]}:"])] if op[0] == "j" and operands[0].startswith(".LBB") else []
        return jump + [k + 1] * (op not in ("jmp", "retq") and k + 1 < len(lines))

    def reached(start):
        seen, pending = set(), successors(start)
        while pending:
            if (k := pending.pop()) not in seen:
                seen.add(k)
                pending += successors(k)
        return seen

    reach = [reached(k) for k in range(len(lines))]
    cycles = {frozenset(other for other in reach[k] if k in reach[other]) for k in range(len(lines))}
    return [[lines[k][0] for k in cycle] for cycle in cycles if cycle]


def most_branches(built):
    """In any one loop, beside the one that ends it."""
    return max(sum(op[0] == "j" and op != "jmp" for op in loop) for loop in loops(built)) - 1


@on_x86
@pytest.mark.parametrize("llvm", ["", ", LLVM off"])
@pytest.mark.parametrize("off", ["everything off", "hoist alone", "without partition"])
def test_partition(off, llvm):
    whole, cut = build(padded, off + llvm), build(padded, "partition alone" + llvm)
    assert (whole.bodies(), whole.conditions().total) == (1, 2 * (N + 200)) and most_branches(whole) > 0
    assert (cut.bodies(), cut.conditions().total) == (3, 0) and most_branches(cut) == 0


@on_x86
@pytest.mark.parametrize("off", ["everything off", "partition alone", "without hoist"])
def test_hoisting_a_condition(off):
    inside, outside = build(flagged, f"{off}, LLVM off", 1), build(flagged, "hoist alone, LLVM off", 1)
    assert inside.conditions().total > N / 64 and most_branches(inside) > 0
    assert outside.conditions().total == 1 and most_branches(outside) == 0


@on_x86
def test_hoisting_a_load_and_that_llvm_does_it_too():
    def has_root_in_loop(label):
        return any(
            "sqrt" in op for loop in loops(build(scaled, label, np.ones(1, np.float32))) for op in loop
        )

    assert has_root_in_loop("everything off, LLVM off")
    assert not has_root_in_loop("hoist alone, LLVM off")
    assert not has_root_in_loop("everything off")


@on_x86
def test_vectorize():
    def is_packed(label):
        return "mulps" in build(scaled, label, np.ones(1, np.float32)).kernel.asm()

    assert is_packed("full pipeline")
    assert not is_packed("without vectorize") and not is_packed("partition + hoist")


def test_fuse():
    assert "twice" in build(staged, "without fuse").kernel.script()
    assert "twice" not in build(staged, "full pipeline").kernel.script()


def test_strips():
    func = jittir.parse(f"""
@T.prim_func
def f(A: T.Buffer(({N},), "float32"), B: T.Buffer((1998, {N}), "float32")):
    P = T.alloc_buffer((2000, {N}), "float32")
    for i, j in T.grid(2000, {N}):
        P[i, j] = T.exp(A[j] * T.Cast("float32", i))
    for i, j in T.grid(1998, {N}):
        B[i, j] = P[i, j] + P[i + 1, j] + P[i + 2, j]
""")
    assert f"alloc_buffer((2000, {N})" in build(func, "without strips").kernel.script()
    # Each row is rounded up to whole cache lines.
    assert f"alloc_buffer((3, {N + -N % 16})" in build(func, "full pipeline").kernel.script()


def test_hoist_layout():
    @jittir.compile
    @T.prim_func
    def blocked(x: T.Buffer((125, 8), "float32"), y: T.Buffer((125, 8), "float32")):
        packed = T.alloc_buffer((128, 8), "float32")
        total = T.alloc_buffer((128, 8), "float32")
        for i, j in T.grid(128, 8):
            packed[i, j] = T.if_then_else(i < 125, x[i, j], T.float32(0))
        for i, j, k in T.grid(128, 8, 8):
            with T.block("mix"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    total[vi, vj] = T.float32(0)
                total[vi, vj] += packed[vi, vk] * packed[vi, vj]
        for i, j in T.grid(125, 8):
            y[i, j] = total[i, j]

    func = jittir.jit(lambda x: blocked(blocked(x.reshape(125, 8))))._lowering(np.ones(N, np.float32)).func
    on, off = (build(func, label).kernel for label in ("full pipeline", "without hoist_layout"))
    assert off.script("hoist_layout") == off.script("normalize") != on.script("hoist_layout")
