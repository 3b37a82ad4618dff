"""Past a limit there is a clear refusal. Below one, the work grows about as the program does."""

import subprocess
import sys

import numpy as np
import pytest

import jittir
from jittir import limits
from jittir.ir.meter import metered, running_meter
from jittir.options import Options
from jittir.passes import pipeline
from jittir.support.stack import deep_recursion
from tests.support.kernels import assert_matches_interpreter, filled, function, innermost_loops, is_clean

VECTORS = "A: float32[64]; B: float32[64]"
PAD = "for i in range(64):\n    B[i] = T.if_then_else(i >= 2, A[i - 2], T.float32(0))"


def in_a_loop(*lines):
    return function(VECTORS, "\n    ".join(["for i in range(64):", *lines]))


def with_buffers(*shapes):
    parameters = ", ".join(f'B{k}: T.Buffer({shape}, "float32")' for k, shape in enumerate(shapes))
    return f"@T.prim_func\ndef f({parameters}):\n    pass"


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: "#" * (limits.MAX_SOURCE_CHARACTERS + 1), "characters"),
        (lambda: in_a_loop("B[i] = " + " + ".join(["A[i]"] * 3000)), "deep"),
        (lambda: in_a_loop("B[i] = " + "-" * 20_000 + "A[i]"), "operators"),
        (lambda: in_a_loop("B[i] = " + "(" * 300 + "A[i]" + ")" * 300), "nested"),
        (lambda: with_buffers((1,) * (limits.MAX_RANK + 1)), "64"),
        (lambda: with_buffers(*[(1,)] * (limits.MAX_ARGUMENTS + 1)), "limit is 1023"),
    ],
)
def test_a_program_past_a_limit_is_refused(build, cause):
    with pytest.raises((jittir.ParseError, jittir.CompileError), match=cause):
        jittir.compile(build())


def test_a_result_too_large_to_address_is_refused():
    with pytest.raises(ValueError, match="bytes"):
        jittir.compile(function(f"B: float32[{2**40}, {2**40}]", "B[1, 1] = 0"))()
    with pytest.raises(ValueError, match="bytes"):
        jittir.jit(lambda x: np.pad(x, 2**31))(np.zeros((2, 2)))


def test_a_pass_with_a_switch_is_skipped_when_it_runs_out_of_work(monkeypatch):
    func = jittir.passes.mark_likely(function(VECTORS, PAD))
    [partition] = [step for step in pipeline.PIPELINE if step.name == "partition"]
    assert all(map(is_clean, innermost_loops(partition.run(func, Options()))))
    monkeypatch.setattr(pipeline, "PASS_WORK", 5)
    monkeypatch.setattr(pipeline, "PASS_WORK_PER_NODE", 0)
    skipped = partition.run(func, Options())
    assert skipped.body is func.body
    assert skipped.notes == ("partition is skipped: it went past its limit of work",)
    with pytest.raises(jittir.CompileError, match="went past its limit of work"):
        jittir.compile(func, cache=False)


def nodes_built(func):
    """By all the passes."""
    total, options = 0, Options()
    for step in pipeline.PIPELINE:
        with deep_recursion(), metered(10**9, lambda: 0):
            func = step.transform(func, options)
            total += 10**9 - running_meter.get().left
    return total


def chain(count, value):
    names = ["A", *[f"X{k}" for k in range(1, count)], "B"]
    lines = [f'{name} = T.alloc_buffer((64,), "float32")' for name in names[1:-1]]
    for source, target in zip(names, names[1:], strict=False):  # noqa: RUF007
        lines += ["for i in range(64):", f"    {target}[i] = {value.format(source)}"]
    return function(VECTORS, "\n".join(lines))


@pytest.mark.parametrize(
    "value", ["T.if_then_else(i >= 1, {0}[i - 1], T.float32(0)) + 1", "{0}[T.max(i - 1, 0)] + {0}[63 - i]"]
)
def test_ten_times_the_stages_are_about_ten_times_the_work(value):
    assert nodes_built(chain(100, value)) < 20 * nodes_built(chain(10, value))


def test_a_chain_of_remainders_stays_within_64_bits():
    steps = [f"x{k + 1} = (x{k} * 1103515245 + 12345) % 2147483647" for k in range(6)]
    func = in_a_loop("x0 = i", *steps, "B[i] = A[x6 % 64]")
    assert_matches_interpreter(jittir.compile(func), func, filled(64), filled(64))


def test_a_huge_straight_block_is_right_without_llvms_scheduler(monkeypatch):
    monkeypatch.setattr("jittir.codegen.backend.MAX_OPTIMIZED_BLOCK", 20)
    func = function(VECTORS, "\n".join(f"B[{k}] = A[{k * 7 % 64}] + B[{k * 5 % 64}]" for k in range(64)))
    kernel = jittir.compile(func, cache=False)
    assert_matches_interpreter(kernel, func, filled(64), filled(64))
    hurried = kernel.asm()
    monkeypatch.undo()
    assert kernel.asm() != hurried


def test_a_thread_with_a_small_stack_can_compile_a_deep_expression():
    script = """if True:
        import threading, jittir
        text = '@T.prim_func\\ndef f(A: T.Buffer((1,), "int32")):\\n    A[0] = ' + ' + '.join(['A[0]'] * 900)
        threading.stack_size(256 << 10)
        thread = threading.Thread(target=lambda: print(jittir.compile(text, cache=False)))
        thread.start()
    """
    assert "Kernel" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
