"""What a server does to a compiler: many compiles, many calls, threads, forks and an abrupt end."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import jittir
from jittir.ir.node import Node
from jittir.runtime.linker import LinkedObject
from jittir.support.stack import deep_recursion
from tests.support.kernels import filled, function

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")

PRELUDE = """
import gc, os, signal, sys, threading, time, warnings
import numpy as np
import jittir
warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
TEXT = '''
@T.prim_func
def f(A: T.Buffer((1 << 20,), "float32"), B: T.Buffer((1 << 20,), "float32")):
    for i in T.parallel(1 << 20):
        B[i] = A[i] + %d
'''
x = np.ones(1 << 20, np.float32)
"""


def output_of(script):
    """Of a process of its own, since a failure here is a crash or a hang."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=root, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def adding(amount):
    return function("A: float32[n]; B: float32[n]", f"for i in range(n):\n    B[i] = A[i] + {amount}")


def compile_call_and_drop(amount):
    x = filled(8)
    kernel, jitted = jittir.compile(adding(amount)), jittir.jit(lambda a: np.pad(a, 1) + amount)
    for _ in range(3):
        np.testing.assert_array_equal(kernel(x), x + amount)
        np.testing.assert_array_equal(jitted(x), np.pad(x, 1) + amount)
    return weakref.ref(kernel), weakref.ref(jitted)


def census():
    # A native entry lets go of what it owns only as it is freed itself, which takes another round.
    while gc.collect():
        pass
    kinds = [type(each) for each in gc.get_objects()]
    return kinds.count(LinkedObject), sum(issubclass(kind, Node) for kind in kinds)


def test_dropped_kernels_leave_neither_code_nor_ir_behind():
    compile_call_and_drop(1)
    libraries, nodes = census()
    dropped = [reference for amount in range(2, 12) for reference in compile_call_and_drop(amount)]
    libraries_after, nodes_after = census()
    assert not any(reference() for reference in dropped)
    assert libraries_after <= libraries
    assert nodes_after <= nodes


@pytest.mark.parametrize("kind", ["kernel", "jit"])
def test_calls_leak_no_references(kind):
    run = jittir.compile(adding(1)) if kind == "kernel" else jittir.jit(lambda a: a + 1)
    output = {"kernel": "B", "jit": "out"}[kind]
    x, large, out = filled(8), filled(2048), filled(8)
    flipped = x[::-1]

    def calls(times):
        for _ in range(times):
            run(x), run(large), run(flipped), run(x, **{output: out})
        for _ in range(times // 100):
            with pytest.raises(ValueError, match="shape"):
                run(large, **{output: out})

    def counts():
        # The interpreter's cache of attribute names holds a bounded number of strings, which are no leak.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        gc.collect()
        gc.collect()  # Free-threaded Python releases some of the first one's blocks only now.
        return [sys.getrefcount(each) for each in (x, large, out, flipped, x.dtype, run)]

    calls(500)
    before, blocks = counts(), sys.getallocatedblocks()
    calls(20_000)
    assert counts() == before
    assert sys.getallocatedblocks() - blocks < 150


def test_eight_threads_compile_and_call():
    shared, jitted, start = jittir.compile(adding(0)), jittir.jit(lambda a: a * 2), threading.Barrier(8)
    limit = sys.getrecursionlimit()

    def work(amount):
        start.wait()
        own = jittir.compile(adding(amount))
        for size in range(1, 40):
            x = filled(2 * size)[:: 1 + size % 2]
            np.testing.assert_array_equal(own(shared(jitted(x))), x * 2 + amount)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert sys.getrecursionlimit() == limit


def test_a_recursion_limit_set_during_a_compile_is_kept():
    usual = sys.getrecursionlimit()
    try:
        with deep_recursion():
            sys.setrecursionlimit(usual + 1)
        assert sys.getrecursionlimit() == usual + 1
    finally:
        sys.setrecursionlimit(usual)


def test_a_finalizer_in_the_same_cycle_may_call_the_kernel():
    script = """
    class Owner:
        def __del__(self):
            print(self.kernel(x)[-1])
    owner = Owner()
    owner.kernel, owner.cycle = jittir.compile(TEXT % 1), owner
    del owner
    gc.collect()
    """
    assert output_of(script) == ["2.0"]


@needs_fork
def test_a_child_forked_during_a_compile_can_compile():
    """The first forks come while the other thread is still importing the compiler."""
    script = """
    def work(amount):
        kernel = jittir.compile(TEXT % amount, threads=2, cache=False)
        jitted = jittir.jit(lambda a: a + amount, cache=False)
        return all(kernel(x)[-1] == jitted(x)[-1] == 1 + amount for _ in range(3))
    def keep_compiling():
        while running:
            work(1)
    running, limit = True, sys.getrecursionlimit()
    thread = threading.Thread(target=keep_compiling)
    thread.start()
    while "jittir.ir.node" not in sys.modules:
        time.sleep(0.001)
    for _ in range(4):
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(0 if work(2) and sys.getrecursionlimit() == limit else 1)
        print(os.waitpid(child, 0)[1])
    running = False
    """
    assert output_of(script) == ["0"] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on where Linux puts a mapping")
def test_code_is_linked_in_a_fragmented_address_space():
    """The first free page is gigabytes away from the next."""
    script = """
    import mmap
    def reserve(size):
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, prot=0)
    jittir.compile(TEXT % 0, cache=False)
    held = [reserve(4096) for _ in range(8000)]
    for amount in range(2, 6):
        held += [reserve(5 << 30), *[reserve(4096) for _ in range(2000)]]
        held.pop(0).close()
        print(int(jittir.compile(TEXT % amount, cache=False)(x)[-1]))
    """
    assert output_of(script) == ["3", "4", "5", "6"]


def test_exit_with_the_pool_at_work():
    script = """
    kernel, called = jittir.compile(TEXT % 1, threads=4), threading.Semaphore(0)
    def keep_calling():
        while True:
            kernel(x)
            called.release()
    threading.Thread(target=keep_calling, daemon=True).start()
    for _ in range(10):
        called.acquire()
    print(kernel(x)[-1])
    """
    assert output_of(script) == ["2.0"]
