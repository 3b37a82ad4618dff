"""Targets, objects and the linker: what LLVM is given, and what comes back."""

import gc
import os
import re
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jittir.codegen.backend import assembly, object_code, optimized_ir
from jittir.codegen.llvm import binding
from jittir.codegen.module import Module, generate
from jittir.codegen.target import _FAMILIES, resolve_target
from jittir.errors import CompileError, InternalError
from jittir.ir.dtype import parse_dtype
from jittir.ir.func import PrimFunc
from jittir.ir.index import Checked, IndexVar
from jittir.ir.stmt import Allocate, For, seq
from jittir.ir.values import binary, cast, const, unary
from jittir.options import Options
from jittir.runtime.linker import link
from tests.codegen.native import BASELINE, Native, array, load, loop, store

N, M = IndexVar("n"), IndexVar("m")
A, B = array("A", "float32", N), array("B", "float32", N)
COPY = PrimFunc("copy", (A, B), loop(N, lambda i: store(B, i, load(A, i))), (N,))
AVX2 = "x86_64-linux-gnu x86-64-v3"


def a_bit_of_everything():
    wide, half, scratch = array("W", "float64", N, M), array("H", "float16", N, M), array("T", "uint8", N, M)

    def inner(i, j):
        x = load(wide, Checked(i + j // M.index, N.index, "W"), j, lanes=8)
        rounded = cast(half.dtype.with_lanes(8), unary("sin", unary("exp", x)))
        return [
            store(half, i, j, binary("floordiv", rounded, rounded), streaming=True),
            store(scratch, i, j, cast(scratch.dtype.with_lanes(8), x)),
            store(wide, i, j, cast(wide.dtype, load(scratch, j, i))),
        ]

    body = Allocate(array("S", "uint8", 50_000), loop(N, lambda i: loop(M, lambda j: inner(i, j), step=8)))
    return PrimFunc("f", (wide, half), Allocate(scratch, body), (N, M))


def emit(how, func, spec=None, **options):
    target, options = resolve_target(spec), Options(**options)
    return how(generate(func, target, options), target, options)


def python(code, **environment):
    root = Path(__file__).parents[2]
    command, env = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("spec", "triple", "vector_bytes", "magic"),
    [
        ("x86_64-linux-gnu", "x86_64-unknown-linux-gnu", 16, b"\x7fELF"),
        ("x86_64-pc-linux-musl:x86-64-v4", "x86_64-unknown-linux-musl", 64, b"\x7fELF"),
        ("x86_64-pc-windows-msvc haswell", "x86_64-pc-windows-msvc", 32, b"\x64\x86"),
        ("aarch64", "aarch64-unknown-linux-gnu", 16, b"\x7fELF"),
        ("aarch64-windows", "aarch64-pc-windows-msvc", 16, b"\x64\xaa"),
        ("arm64-apple-darwin,apple-m1", "aarch64-apple-darwin", 16, b"\xcf\xfa\xed\xfe"),
        ("riscv64-linux-gnu", "riscv64-unknown-linux-gnu", 16, b"\x7fELF"),
    ],
)
def test_each_kind_of_target_emits_an_object(spec, triple, vector_bytes, magic):
    target = resolve_target(spec)
    assert (target.triple, target.machine.vector_bytes) == (triple, vector_bytes)
    is_for_the_jit = target.runs_here and target.is_windows
    assert emit(object_code, a_bit_of_everything(), spec).startswith(b"\x7fELF" if is_for_the_jit else magic)


def test_llvm_knows_every_listed_cpu(capfd):
    for architecture, _, cpus in _FAMILIES:
        for cpu in cpus.split():
            assert emit(object_code, COPY, f"{architecture} {cpu}")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "spec", ["", "pentium9", "mips-linux-gnu", "x86_64-plan9", "aarch64 haswell", "riscv64-darwin", "a b c"]
)
def test_an_unknown_target_is_an_error(spec):
    with pytest.raises(CompileError, match="unknown"):
        resolve_target(spec)


def test_what_runs_here():
    host = resolve_target()
    assert host.runs_here
    assert resolve_target(BASELINE).runs_here
    assert resolve_target("x86-64-v4").runs_here == host.has("avx512vl")
    assert resolve_target("riscv64").runs_here == (host.architecture == "riscv64")


@pytest.mark.parametrize("spec", ["x86_64", AVX2, "aarch64", "riscv64"])
def test_only_libc_and_libm_are_called(spec):
    text = emit(assembly, a_bit_of_everything(), spec)
    called = set(re.findall(r"^\s+(?:callq?|bl)\s+(\w+)", text, re.MULTILINE)) - {"kernel_detail"}
    assert {"sin", "calloc"} <= called <= {"calloc", "free", "memset", "sin", "fmodf", "floorf"}


def test_output_is_the_same_in_every_process():
    code = (
        "from tests.codegen.test_codegen_backend import *\n"
        "print(emit(object_code, a_bit_of_everything()).hex())"
    )
    assert python(code, PYTHONHASHSEED="7").strip() == emit(object_code, a_bit_of_everything()).hex()


def test_llvm_loads_on_first_use():
    code = "import sys, jittir.codegen.backend, jittir.runtime.linker; print('llvmlite' in sys.modules)"
    assert python(code).strip() == "False"


def test_names_stay_data():
    names = ['x" ; \n', "größe", "1", "", "v", "entry", "code"]
    buffers = [array(name, "int32", 1) for name in names]
    body = seq(For(IndexVar(b.name), N.index, store(b, 0, const(b.dtype, 3))) for b in buffers)
    data = np.zeros((len(names), 1), "int32")
    Native(buffers, body, [N])(*data, 1)
    assert (data == 3).all()


@pytest.mark.parametrize("symbol", ["a b", "größe", "", "1x", "sin", "free", "memset", "floorf"])
def test_a_symbol_that_c_could_not_link_is_refused(symbol):
    with pytest.raises(CompileError, match="symbol"):
        generate(a_bit_of_everything(), resolve_target(), Options(), symbol)


def test_a_scalar_loop_stays_one():
    target = resolve_target(AVX2)
    fill = loop(N, lambda i: store(B, i, const(B.dtype, 0)))
    for func in COPY, COPY.with_body(fill):
        module = replace(generate(func, target, Options()), worth_optimizing=True)
        text = optimized_ir(module, target, Options())
        assert text.count("store ") == 1
        assert not re.search(r"memcpy|memset|memmove|<\d+ x", text)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16"])
def test_casts_from_floats_stay_vectors(dtype):
    out = array("Out", dtype, 8)
    body = store(out, 0, cast(parse_dtype(f"{dtype}x8"), load(A, 0, lanes=8)))
    text = emit(assembly, PrimFunc("f", (A, out), body, (N,)), AVX2)
    assert re.search("vcvttps2dq|vcvtps2ph", text)
    assert "vcvttss" not in text


@pytest.mark.parametrize("fastmath", [False, True])
def test_only_fastmath_contracts(fastmath):
    x = load(A, 0)
    func = COPY.with_body(store(B, 0, binary("add", binary("mul", x, x), x)))
    assert ("vfmadd" in emit(assembly, func, AVX2, fastmath=fastmath)) == fastmath


@pytest.mark.parametrize("llvm_opt", [False, True])
def test_an_accumulator_moves_to_a_register_only_with_llvm_opt(llvm_opt):
    func = COPY.with_body(loop(N, lambda i: store(B, 0, binary("add", load(B, 0), load(A, i)))))
    assert ("phi float" in emit(optimized_ir, func, llvm_opt=llvm_opt)) == llvm_opt
    assert not generate(COPY, resolve_target(), Options()).worth_optimizing


@pytest.mark.parametrize("text", ["nonsense", "define i32 @f() {\n  %x = add i32 %x, 1\n  ret i32 %x\n}"])
def test_invalid_ir_raises(text):
    target = resolve_target()
    with pytest.raises(InternalError, match="invalid LLVM IR"):
        object_code(replace(generate(COPY, target, Options()), text=text), target, Options())


def test_the_linker_raises_on_what_it_cannot_load():
    code = emit(object_code, COPY)
    for broken, symbol in (code[:100], "kernel"), (code, "absent"):
        with pytest.raises(InternalError, match="cannot link"):
            link(broken, [symbol])


@pytest.mark.skipif(sys.platform == "darwin", reason="only the symbols of ELF are read")
def test_the_linker_names_a_symbol_that_is_missing():
    target = resolve_target()
    text = "declare void @absent()\ndefine void @kernel() {\n  call void @absent()\n  ret void\n}"
    code = object_code(Module(f'target triple = "{target.triple}"\n{text}', "kernel", ()), target, Options())
    with pytest.raises(InternalError, match=r"cannot link.*absent"):
        link(code, ["kernel"])


def test_a_library_is_unloaded_with_its_last_reference_even_in_a_cycle():
    library = link(emit(object_code, COPY), ["kernel"])
    library.cycle = library
    tracker, alive = library._tracker, weakref.ref(library)
    del library
    gc.collect()
    assert alive() is None
    assert tracker.closed


def copies():
    data, result = np.arange(5, dtype="float32"), np.zeros(5, "float32")
    Native(COPY.params, COPY.body, COPY.sizes)(data, result, 5)
    return (result == data).all()


def test_threads_compile_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: copies(), range(24)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_during_a_compile_can_compile():
    inside = threading.Event()

    def compile_slowly():
        with binding():
            inside.set()
            emit(object_code, a_bit_of_everything())

    thread = threading.Thread(target=compile_slowly)
    thread.start()
    inside.wait()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(0 if copies() else 1)
        finally:
            os._exit(2)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
