"""The kernel object: what it shows, what it allocates, and how it shares and keeps its code."""

import ctypes
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import jittir
import jittir.driver.variant
import jittir.kernel
from jittir.codegen.target import resolve_target
from tests.support.kernels import function

ROOT = Path(__file__).parents[2]

PAD = """
@T.prim_func
def pad(x: T.handle, y: T.handle):
    n = T.int64()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n + 4,), "float32")
    for i in range(n + 4):
        Y[i] = T.if_then_else(2 <= i and i < n + 2, X[i - 2], T.float32(0))
"""
X = np.arange(1, 41, dtype="float32")


@pytest.fixture(scope="module")
def pad():
    return jittir.compile(PAD)


@pytest.fixture
def built(monkeypatch):
    """The variants built from now on."""
    variants = []

    def build(*arguments):
        variants.append(jittir.driver.variant.build_variant(*arguments))
        return variants[-1]

    monkeypatch.setattr(jittir.driver.family, "build_variant", build)
    return variants


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout


def test_every_stage_can_be_shown(pad):
    assert "if_then_else" in pad.script(after="simplify")
    assert "if_then_else" not in pad.script(after="partition")
    assert pad.script() == pad.script(after="parallelize")
    assert "x float>" in pad.llvm_ir()
    assert "kernel_detail:" in pad.asm()
    assert repr(pad) == "<jittir.Kernel pad(X: float32[n], Y: float32[n + 4])>"
    with pytest.raises(ValueError, match=r"no pass is named 'tile'.*normalize, .*partition, "):
        pad.script(after="tile")


def test_explain_a_clean_kernel(pad):
    lines = pad.explain().splitlines()
    assert lines[1:5] == [
        "passes over memory: 1, writing Y",
        "temporaries: none",
        f"vector width: {resolve_target().machine.vector_bytes // 4} x float32",
        "run-time checks: none",
    ]
    assert any("loop i is cut into 3 pieces" in line for line in lines[5:])


def test_explain_what_is_left():
    text = jittir.compile("""
@T.prim_func
def f(A: T.Buffer((16,), "int32"), B: T.Buffer((16,), "int32"), n: T.int32):
    C = T.alloc_buffer((17,), "int32")
    for i in T.vectorized(16):
        C[i + 1] = C[i] + A[i]
    for j in T.parallel(n):
        B[0] = B[0] + C[A[j]] // A[j]
""").explain()
    for expected in [
        "passes over memory: 2, writing B, C",
        "temporaries: C int32(17,) of 68 bytes",
        "vector width: scalar code only",
        "axis 0 of C at each access",
        "axis 0 of A once",
        "division by zero",
        "T.vectorized on loop i is not applied",
        "T.parallel on loop j is not applied",
    ]:
        assert expected in text


def test_the_c_entry_outlives_its_kernel():
    entry = jittir.compile(PAD).ctypes
    gc.collect()
    assert entry.argtypes == (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    y = np.ones(44, "float32")
    assert entry(X.ctypes.data, y.ctypes.data, 40) == 0
    np.testing.assert_array_equal(y, np.pad(X, 2))


def test_large_outputs_are_fresh_and_aligned(pad):
    x = np.ones(5000, "float32")
    results = [pad(x) for _ in range(8)]
    assert len({y.ctypes.data for y in results}) == 8
    assert all(y.ctypes.data % 128 == 0 and y.flags.c_contiguous and y.flags.writeable for y in results)


@pytest.mark.parametrize(
    "body",
    ["if i % 2 == 0:\n            B[i] = 0", 'B[i] = T.undef(dtype="int32")', "B[i // 2] = 0"],
    ids=["guarded", "undefined", "half"],
)
@pytest.mark.parametrize("size", [64, 4096])
def test_outputs_never_show_old_memory(monkeypatch, body, size):
    kernel = jittir.compile(f"""
@T.prim_func
def f(B: T.Buffer(({size},), "int32")):
    for i in range({size}):
        {body}
""")
    monkeypatch.setattr(np, "empty", np.ones)
    assert not kernel().any()


def test_one_variant_serves_every_crop_and_is_vectorized(built):
    kernel = jittir.compile("""
@T.prim_func
def copy(a: T.handle, b: T.handle):
    n = T.int64()
    m = T.int64()
    A = T.match_buffer(a, (n, m), "float32")
    B = T.match_buffer(b, (n, m), "float32")
    for i, j in T.grid(n, m):
        B[i, j] = A[i, j]
""")
    x = np.arange(2000, dtype="float32").reshape(40, 50)
    for view in x[3:, 5:], x[::-1], x[::3, :9], x.reshape(20, 100)[:, 1:]:
        np.testing.assert_array_equal(kernel(view), view)
    assert len(built) == 2
    assert "x float>" in built[1].module.text


def test_racing_threads_build_a_variant_once(built):
    kernel, start = jittir.compile(PAD), threading.Barrier(4)

    def call(step):
        start.wait()
        return kernel(X[::step])

    with ThreadPoolExecutor(4) as pool:
        for step, result in zip(range(2, 6), pool.map(call, range(2, 6)), strict=True):
            np.testing.assert_array_equal(result, np.pad(X[::step], 2))
    assert len(built) == 2


def test_a_foreign_kernel_can_be_inspected_but_not_called():
    kernel = jittir.compile(PAD, target="riscv64-linux-gnu")
    assert "riscv64" in kernel.llvm_ir()
    with pytest.raises(jittir.CompileError, match="cannot run"):
        kernel(X)
    with pytest.raises(jittir.CompileError, match="cannot run"):
        _ = kernel.ctypes


@pytest.mark.parametrize("step", ["lower", "generate", "object_code"])
def test_a_compiler_bug_carries_the_ir(monkeypatch, step):
    monkeypatch.setattr(jittir.driver.variant, step, lambda *arguments, **keywords: {}["oops"])
    with pytest.raises(jittir.InternalError, match="oops") as caught:
        jittir.compile(PAD, cache=False)
    assert "def pad(" in caught.value.ir


def test_bad_programs_and_options():
    with pytest.raises(TypeError, match="unknown option 'vectorise'"):
        jittir.compile(PAD, vectorise=False)
    with pytest.raises(TypeError, match=r"decorate it with @T\.prim_func"):
        jittir.compile(lambda: None)


def test_llvm_loads_only_to_compile():
    script = f"""
import sys, numpy, jittir
print("jittir.ir" in sys.modules)
jittir.interpret({PAD!r}, numpy.ones(3, "float32"))
[getattr(jittir, name) for name in jittir.__all__]
print("llvmlite" in sys.modules)
"""
    assert python("-c", script).split() == ["False", "False"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("B[0] = A[0]\nfor i in range(1, 4):\n    B[i] = B[i - 1] + A[i]", [1, 2, 3, 4]),
        ("for i in range(4):\n    B[i] = 5\n    for j in range(4):\n        B[i] += A[j]", [9] * 4),
        ("for i in range(4):\n    B[i] += A[i]", None),
        ("B[0] = 0\nfor i in range(4):\n    A[i] += B[i]", None),
    ],
)
def test_an_output_that_only_updates_itself_may_be_left_out(body, expected):
    kernel = jittir.compile(function("A: int32[4]; B: int32[4]", body))
    if expected:
        assert kernel(np.ones(4, "int32")).tolist() == expected
    else:
        with pytest.raises(TypeError, match="missing argument B"):
            kernel(np.ones(4, "int32"))
