"""The pool itself, with tasks written in Python, and in processes that fork and exit around it."""

import ctypes
import errno
import platform
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import jittir
from jittir.codegen.backend import object_code
from jittir.codegen.handwritten.pool import POOL_SYMBOL, TASK_POINTERS, pool_ir
from jittir.codegen.module import Module
from jittir.codegen.target import resolve_target
from jittir.options import Options
from jittir.runtime.linker import link
from jittir.runtime.services import service_imports, service_object
from tests.support.kernels import filled, function

POINTER, INTEGER = ctypes.c_void_p, ctypes.c_int64
Task = ctypes.CFUNCTYPE(ctypes.c_int, INTEGER, INTEGER, *[POINTER] * (2 + TASK_POINTERS))
Pool = ctypes.CFUNCTYPE(ctypes.c_int, Task, POINTER, INTEGER, INTEGER, *[POINTER] * 3)
SCALE = "A: float32[n]; B: float32[n]", "for i in range(n):\n    B[i] = A[i] / 3"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and knows glibc's constants")


def run(trips, threads, each=lambda first: None, address=None):
    """The ranges that the pool made, in order, each with the thread that ran it."""
    ranges = []

    def task(first, last, *_):
        each(first)
        ranges.append((first, last, threading.get_ident()))
        return 0

    pool = Pool(address or service_imports(POOL_SYMBOL.encode())[POOL_SYMBOL])
    assert pool(Task(task), (POINTER * TASK_POINTERS)(), trips, threads, (INTEGER * 8)(), None, None) == 0
    ranges.sort()
    assert [first for first, _, _ in ranges] + [trips] == [0] + [last for _, last, _ in ranges]
    assert all(first < last for first, last, _ in ranges)
    return ranges


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("trips", [2, 5, 33, 1000, 2**63 - 1])
def test_ranges_cover_the_loop_once(trips, threads):
    assert len(run(trips, threads)) > 1


def test_every_thread_is_woken():
    together = threading.Barrier(7, timeout=60)
    for _ in range(3):
        assert len({thread for _, _, thread in run(7, 7, lambda first: together.wait())}) == 7
    assert not together.broken


def test_the_caller_takes_over_from_a_worker_that_is_held_up():
    caller, finished, others_done = threading.get_ident(), [], threading.Event()

    def each(first):
        if threading.get_ident() != caller:
            others_done.wait(60)
        finished.append(first)
        if len(finished) == 19:
            others_done.set()

    assert sum(thread == caller for _, _, thread in run(20, 2, each)) >= 19


def test_a_task_that_asks_for_threads_runs_alone():
    inner = []
    run(2, 2, lambda first: inner.append(len(run(100, 2))))
    assert inner == [1, 1]


def test_the_caller_does_it_all_when_no_thread_can_start():
    attempts = []
    name, failure = ("CreateThread", 0) if sys.platform == "win32" else ("pthread_create", errno.EAGAIN)
    refuse = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: attempts.append(1) or failure)
    library = link(service_object(POOL_SYMBOL), [POOL_SYMBOL], {name: ctypes.cast(refuse, POINTER).value})
    for _ in range(2):
        ranges = run(100, 4, address=library.address(POOL_SYMBOL))
        assert {thread for _, _, thread in ranges} == {threading.get_ident()}
    assert len(attempts) == 2


def test_calls_from_several_python_threads():
    kernel = jittir.compile(function(*SCALE), threads=3)

    def agrees(seed):
        x = filled(600_000 + seed, seed=seed)
        return all(np.array_equal(kernel(x), x / 3) for _ in range(15))

    with ThreadPoolExecutor(6) as executor:
        assert all(executor.map(agrees, range(6)))


@linux_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constant is x86's")
def test_workers_round_as_the_caller_does():
    one, many = (jittir.compile(function(*SCALE), threads=count) for count in (1, 2))
    x, libm, toward_zero = filled(4_000_000), ctypes.CDLL("libm.so.6"), 0xC00
    nearest = many(x)
    libm.fesetround(toward_zero)
    try:
        expected, actual = one(x), many(x)
    finally:
        libm.fesetround(0)
    assert not np.array_equal(expected, nearest)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "triple", ["x86_64-apple-darwin", "aarch64-linux-gnu", "riscv64", "x86_64-windows", "aarch64-windows"]
)
def test_the_pool_compiles_for_other_machines(triple):
    target = resolve_target(triple)
    module = Module(pool_ir(target, "weak_odr"), POOL_SYMBOL, (), worth_optimizing=False)
    assert POOL_SYMBOL.encode() in object_code(module, target, Options())


@linux_only
@pytest.mark.skipif(sys.executable.endswith("emulated"), reason="qemu aborts on threads after a fork")
def test_the_life_of_a_process():
    """Workers start on need and go to sleep; forks while busy have their own; exit does not wait."""
    script = f"""
        import os, signal, threading, time
        import numpy as np, jittir
        from tests.support.kernels import function

        def tasks():
            return set(os.listdir("/proc/self/task"))

        kernel = jittir.compile(function(*{SCALE!r}), threads=3)
        x = np.arange(1_000_000, dtype=np.float32)
        before = tasks()
        kernel(x[:1000])
        assert tasks() <= before
        kernel(x)
        workers = tasks() - before
        assert len(workers) == 2
        while any(open(f"/proc/self/task/{{w}}/stat").read().rpartition(") ")[2][0] != "S" for w in workers):
            time.sleep(0.01)

        def keep_busy(y):
            while True:
                kernel(x, y)

        threading.Thread(target=keep_busy, args=(x.copy(),), daemon=True).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if np.array_equal(kernel(x), x / 3) and len(tasks()) == 3 else 1)
            assert os.waitpid(child, 0)[1] == 0
        print("done")
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parents[2]
    )
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
