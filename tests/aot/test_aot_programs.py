"""C programs that are linked with exported code and run, here and under emulation."""

import ctypes
import platform
import re

import pytest

import jittir
from jittir.codegen.backend import TargetModule, linked
from jittir.codegen.handwritten.cpu_level import CPU_LEVEL, CPU_LEVEL_IR
from jittir.codegen.target import resolve_target
from jittir.runtime.linker import link
from tests.aot.exported import GATHER, PAD, needs, run

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="drives the tools of x86-64 Linux"
)

PROGRAM = r"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#define DLPACK_DLPACK_H_
typedef struct {
    void *data; int32_t device[2], ndim; uint8_t code, bits; uint16_t lanes;
    int64_t *shape, *strides; uint64_t byte_offset;
} DLTensor;
#include "pad.h"
#include "gather.h"
#include "pad.h"

enum { N = 700, M = 1037 };
static float x[N][M], y[N][M + 4];

static int wrong(float fill) {
    int count = 0;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < M + 4; j++) count += y[i][j] != (j < 2 || j >= M + 2 ? fill : x[i][j - 2]);
    return count;
}

int main(void) {
    int64_t x_shape[] = {N, M}, y_shape[] = {N, M + 4};
    DLTensor tx = {x, {1, 0}, 2, 2, 32, 1, x_shape, NULL, 0}, ty = {y, {1, 0}, 2, 2, 32, 1, y_shape, NULL, 0};
    int32_t table[] = {5, 6, 7}, at[] = {2, 3}, out[2];
    for (int i = 0; i < N * M; i++) x[i / M][i % M] = (float)i;
    puts(pad_error(pad(x[0], y[0], -1.5f, N, M)));
    printf("%d\n", wrong(-1.5f));
    puts(pad_error(pad_dl(&tx, &ty, 8)));
    printf("%d\n", wrong(8));
    puts(pad_error(pad_dl(&tx, &tx, 8)));
    puts(pad_error(pad(x[0], y[0], 0, N, -1)));
    puts(gather_error(gather(table, at, out, 3, 2)));
    puts(gather_error(-7));
    return 0;
}
"""
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-O1"]


def build(folder, compiler, suffix=".o", flags=("-std=c99",), **settings):
    files = [folder / f"pad{suffix}", folder / f"gather{suffix}"]
    for file, func in zip(files, (PAD, GATHER), strict=True):
        jittir.export(file, {file.stem: func}, **settings)
    source = folder / ("main.cpp" if compiler == "g++" else "main.c")
    source.write_text(PROGRAM)
    run(compiler, *STRICT, *flags, source, *files, "-lm", "-o", folder / "main")
    return folder / "main"


def assert_runs(*command):
    *lines, out_of_bounds, unknown = run(*command).splitlines()
    assert lines == [
        *["no error", "0"] * 2,
        "argument y: expected shape (n, m + 4)",
        "a size or an extent is negative",
    ]
    assert "out of bounds" in out_of_bounds and unknown == "unknown error code"


@needs("gcc", "ar")
@pytest.mark.parametrize("suffix", [".o", ".a", ".so", ".s"])
def test_separate_exports_link_into_one_c_program(tmp_path, suffix):
    assert_runs(build(tmp_path, "gcc", suffix))


@needs("g++")
def test_the_header_is_cpp_too(tmp_path):
    assert_runs(build(tmp_path, "g++", flags=["-std=c++11"]))


@needs("gcc", "nm")
def test_threads_are_used_only_when_asked_for(tmp_path):
    assert_runs(build(tmp_path, "gcc", flags=["-pthread"], threads=3))
    assert "pthread_create" in run("nm", "-u", tmp_path / "pad.o")
    jittir.compile(PAD, threads=4).export(tmp_path / "pad.o", "pad")
    assert run("nm", "-u", tmp_path / "pad.o") == ""


@pytest.mark.parametrize(
    ("target", "suffix", "threads"),
    [
        pytest.param(target, suffix, threads, marks=needs(f"{target}-linux-gnu-gcc", f"qemu-{target}"))
        for target, suffix, threads in [("aarch64", ".o", 1), ("aarch64", ".a", 2), ("riscv64", ".o", 2)]
    ],
)
def test_other_architectures_run(tmp_path, target, suffix, threads):
    flags = ["-static", "-pthread"]
    program = build(tmp_path, f"{target}-linux-gnu-gcc", suffix, flags, target=target, threads=threads)
    assert_runs(f"qemu-{target}", program)


@needs("gcc", "qemu-x86_64")
def test_each_cpu_gets_the_newest_version_that_it_can_run(tmp_path):
    program, log = build(tmp_path, "gcc", flags=["-static"]), tmp_path / "log"
    for cpu, level in [
        ("qemu64", ""),
        ("Nehalem", ""),
        ("SandyBridge", ""),
        ("Haswell,-xsave", ""),
        ("Haswell,-bmi2", ""),
        ("Haswell", "_v3"),
    ]:
        assert_runs("qemu-x86_64", "-cpu", cpu, "-d", "in_asm", "-D", log, program)
        assert set(re.findall(r"IN: pad_jittir_x86_64(_v\d|)", log.read_text())) == {level}, cpu


@pytest.mark.parametrize(
    ("leaf7", "saved", "level"),
    [(0xD0030128, 0xE7, 2), (0xD0030128, 0x07, 1), (0x10010128, 0xE7, 1), (0xD0030128, 0x03, 0)],
)
def test_avx512_needs_both_the_cpu_and_the_system(leaf7, saved, level):
    """No emulator here has AVX-512, so the probe is given the answers of CPUs that do."""
    fakes = f"""
define x86_64_sysvcc void @jittir_cpuid(i32 %leaf, ptr %to) {{
  store [3 x i32] [i32 13, i32 u0x{leaf7:X}, i32 -1], ptr %to
  ret void
}}
define x86_64_sysvcc i32 @jittir_xgetbv() {{ ret i32 {saved} }}
"""
    target = resolve_target("x86-64")
    text = re.sub(r".* naked .*", "", CPU_LEVEL_IR) + fakes
    library = link(linked([TargetModule(text, target)], [CPU_LEVEL], target, "object"), [CPU_LEVEL])
    probe = ctypes.CFUNCTYPE(ctypes.c_int)(library.address(CPU_LEVEL))
    assert [probe(), probe()] == [level, level]
