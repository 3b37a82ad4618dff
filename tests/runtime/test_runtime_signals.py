"""Ctrl-C stops a long call. Each kernel here would run for hours, so a missed signal shows as a hang."""

import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import jittir
from jittir.codegen.polling import POLL_SYMBOL
from tests.support.kernels import filled, function

ENDLESS = 10**15
HASH = "A[{0}] = A[{0}] * T.uint32(1664525) + T.uint32(1013904223)"
ROW = f"for j in range(n):\n        {HASH.format('j')}"

LOOPS = {
    "one loop": f"for i in range(k):\n    {HASH.format(0)}",
    "a constant count": f"for i in range(T.int64({ENDLESS}) * T.min(k // 2, 1)):\n    {HASH.format(0)}",
    "rows": f"for i in range(k):\n    {ROW}",
    "a short outer loop": f"for j in range(n):\n    for i in range(k):\n        {HASH.format('j')}",
    "one long task": f"for j in range(n):\n    for i in range(k * (j // 63)):\n        {HASH.format('j')}",
    "a break": f"for i in range(k):\n    {HASH.format(0)}\n    if A[1] == 7:\n        break",
    "a while": f"while A[1] < k:\n    {HASH.format(0)}\n    A[1] = A[1] % 2 + T.uint32(k == 1)",
    "a loaded count": f"m = T.int64(A[1]) + k\nfor i in range(m):\n    {ROW}",
    "a temporary": "B = T.alloc_buffer((n * 9999,), 'uint32')\n"
    f"for i in range(k):\n    B[A[0] % 99] = A[0]\n    {ROW}",
}


@contextmanager
def ctrl_c_soon(handler=signal.default_int_handler):
    usual = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(0.05, _thread.interrupt_main)
    timer.start()
    try:
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LOOPS)
def test_a_long_call_is_stopped_and_the_next_one_is_right(name, threads):
    func = function("A: uint32[n]; k: int64", LOOPS[name])
    kernel = jittir.compile(func, threads=threads)
    # The first call goes through Python, and the later ones through the native entry.
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
            kernel(np.zeros(64, np.uint32), ENDLESS)
        actual, expected = np.zeros((2, 64), np.uint32)
        kernel(actual, 1)
        jittir.interpret(func, expected, 1)
        np.testing.assert_array_equal(actual, expected)


def test_a_jitted_function_is_stopped():
    correlate = jittir.jit(lambda x, w: sliding_window_view(x, len(w)) @ w, dynamic=True)
    correlate(filled(100), filled(50))
    x, w = filled(20_000_000), filled(10_000_000)
    with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
        correlate(x, w)


def test_the_exception_of_the_handler_comes_through():
    def handler(*_):
        raise TimeoutError("too slow")

    kernel = jittir.compile(function("A: uint32[n]; k: int64", LOOPS["rows"]))
    with pytest.raises(TimeoutError, match="too slow"), ctrl_c_soon(handler):
        kernel(np.zeros(64, np.uint32), ENDLESS)


def test_a_handler_that_returns_lets_the_call_go_on():
    """The loop ends only when the handler has run. Its arrays overlap, so it reads the flag each time."""
    body = "while A[0] == 0:\n    B[1] = B[1] + 1\nB[2] = 5"
    kernel, state = jittir.compile(function("A: int32[3]; B: int32[3]", body)), np.zeros(3, np.int32)
    kernel(*[np.ones(3, np.int32)] * 2)
    with ctrl_c_soon(lambda *_: state.put(0, 1)):
        kernel(state, state)
    assert state[2] == 5


def test_the_calls_of_other_threads_go_on():
    kernel = jittir.compile(function("A: uint32[n]; k: int64", LOOPS["rows"]), threads=1)
    stopped = threading.Event()

    def repeat():
        results = set()
        while not stopped.is_set():
            kernel(state := np.zeros(64, np.uint32), 1_000_000)
            results.add(state.tobytes())
        return results

    with ThreadPoolExecutor(1) as executor:
        other = executor.submit(repeat)
        with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
            kernel(np.zeros(64, np.uint32), ENDLESS)
        stopped.set()
        assert len(other.result()) == 1


def test_short_kernels_and_exported_ones_do_not_poll(tmp_path):
    copy = "for i, j in T.grid({0}, {0}):\n    B[i, j] = A[j, i]"
    short = jittir.compile(function("A: int32[99, 99]; B: int32[99, 99]", copy.format(99)))
    symbolic = jittir.compile(function("A: int32[n, n]; B: int32[n, n]", copy.format("n")))
    symbolic.export(tmp_path / "copy.ll", name="copy", threads=2)
    assert POLL_SYMBOL in symbolic.asm()
    assert POLL_SYMBOL not in short.asm() + (tmp_path / "copy.ll").read_text()
