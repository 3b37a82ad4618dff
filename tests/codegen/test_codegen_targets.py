"""Vector code on every export target: it compiles, uses that target's instructions, and is right."""

import re
from functools import cache

import numpy as np
import pytest

import jittir
from jittir.codegen.backend import assembly
from jittir.codegen.module import generate
from jittir.codegen.target import resolve_target
from jittir.ir.dtype import parse_dtype
from jittir.ir.func import PrimFunc
from jittir.ir.stmt import seq
from jittir.ir.values import cast
from jittir.options import Options
from tests.aot.exported import needs, run
from tests.codegen.native import FLOATS, INTEGERS, array, load, store
from tests.support.fuzzing import seeds
from tests.support.memory import guarded
from tests.support.programs import random_program
from tests.support.stages import random_pipeline

TARGETS = ["aarch64", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "riscv64"]


def to_rgb(x):
    y, uv = x[:4].astype("i4") * 298, x[4:].reshape(2, -1, 2).astype("i4") - 128
    u, v = (uv[..., k].repeat(2, 0).repeat(2, 1) for k in (0, 1))
    return np.clip(np.stack([y + 409 * v, y - 100 * u - 208 * v, y + 516 * u], -1) >> 8, 0, 255).astype("u1")


KERNELS = {
    "interleave": (lambda x: x.T, (3, 70), "u1", "st3", "vpshufb"),
    "separate": (lambda x: x.T, (70, 3), "u1", "ld3", "vpshufb"),
    "to_planes": (lambda x: x.T * np.float32(0.5), (70, 3), "u1", "tbl|ld3", "vpshufb"),
    "transposed": (lambda x: x.T, (37, 21), "u2", "zip1|trn1|st[24]", "vpunpcklwd"),
    "turn": (np.rot90, (19, 11, 3), "u1", "tbl", "vpshufb"),
    "look_up": (lambda x: x[0, :256][x[1]], (2, 270), "u1", "tbl", "vpshufb"),
    "shrink": (lambda x: x[:, np.arange(40) * 37 // 22], (9, 70, 3), "u1", "tbl", "vpshufb"),
    "resized": (
        lambda x: jittir.resize(x, (9, 40)),
        (9, 70),
        "u1",
        "tbl|zip1",
        "vpshufb|vpunpcklbw|vunpcklps",
    ),
    "to_rgb": (to_rgb, (6, 70), "u1", "st3", "vpackuswb"),
    "average": (
        lambda x: ((x[0].astype(int) + x[1] + 1) // 2).astype("u1"),
        (2, 70),
        "u1",
        "urhadd",
        "vpavgb",
    ),
    "add": (
        lambda x: np.minimum(x[0].astype(int) + x[1], 255).astype("u1"),
        (2, 70),
        "u1",
        "uqadd",
        "vpaddusb",
    ),
    "clamp": (lambda x: np.clip(x, -128, 127).astype("i1"), (70,), "i4", "sqxtn", "vpacksswb"),
    "dilate": (
        lambda x: np.lib.stride_tricks.sliding_window_view(x.astype("f4"), (5, 15)).max((2, 3)),
        (7, 70),
        "u1",
        "fmax",
        "vmaxps",
    ),
    "extent": (lambda x: np.ptp(x, 1), (3, 270), "u2", "umax", "vpmaxuw"),
}
"""A function, its input's shape and dtype, and instructions that it should take with NEON and with AVX2."""


@cache
def case(name):
    f, shape, dtype, *_ = KERNELS[name]
    low, high = (-300, 300) if dtype == "i4" else (0, np.iinfo(dtype).max + 1)
    x = np.random.default_rng(0).integers(low, high, shape).astype(dtype)
    return jittir.jit(f).kernel(x), x, np.ascontiguousarray(f(x))


@pytest.mark.parametrize("name", KERNELS)
def test_each_target_uses_its_own_instructions(tmp_path, name):
    for target, instruction in zip(["aarch64", "x86-64-v3"], KERNELS[name][3:], strict=True):
        case(name)[0].export(tmp_path / "k.s", "k", target)
        assert re.search(rf"^\s+({instruction})\b", (tmp_path / "k.s").read_text(), re.MULTILINE), target


_DRIVER = """
#include <stdio.h>
#include <sys/mman.h>
#include "all.h"
#define ROOM 65536
/* Memory that ends, or starts, at a page that may not be touched. */
static void *guarded(long size, int at_end) {
    char *block = mmap(0, 3 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(block + ROOM, ROOM, PROT_READ | PROT_WRITE);
    return at_end ? block + 2 * ROOM - size : block + ROOM;
}
#define RUN(name, in_size, out_size) for (int at_end = 0; at_end < 2; at_end++) { \\
    void *in = guarded(in_size, at_end), *out = guarded(out_size, at_end); \\
    if (!fread(in, in_size, 1, fopen(#name ".in", "rb")) || name(in, out)) return 1; \\
    fwrite(out, out_size, 1, fopen(at_end ? #name ".1" : #name ".0", "wb")); }
int main(void) { CALLS return 0; }
"""


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_neon_code_is_right_and_stays_inside_its_arrays(tmp_path):
    jittir.export(tmp_path / "all.o", {name: case(name)[0] for name in KERNELS}, "aarch64")
    calls = [f"RUN({name}, {case(name)[1].nbytes}, {case(name)[2].nbytes})" for name in KERNELS]
    (tmp_path / "main.c").write_text(_DRIVER.replace("CALLS", " ".join(calls)))
    for name in KERNELS:
        case(name)[1].tofile(tmp_path / f"{name}.in")
    run("aarch64-linux-gnu-gcc", "-static", "main.c", "all.o", "-lm", cwd=tmp_path)
    run("qemu-aarch64", "./a.out", cwd=tmp_path)
    for name in KERNELS:
        for side in (0, 1):
            assert (tmp_path / f"{name}.{side}").read_bytes() == case(name)[2].tobytes(), name


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_elementary_functions_have_the_same_bits_on_neon(tmp_path, dtype):
    def f(x):
        return np.exp(x) + np.log10(x) + np.sin(x) + np.arctan(x) + np.tanh(x) + x**2.2 + x % 0.3

    x = np.random.default_rng(0).uniform(0.01, 4, 64).astype(dtype)
    jittir.export(tmp_path / "all.o", {"f": jittir.jit(f).kernel(x)}, "aarch64")
    (tmp_path / "main.c").write_text(_DRIVER.replace("CALLS", f"RUN(f, {x.nbytes}, {x.nbytes})"))
    x.tofile(tmp_path / "f.in")
    run("aarch64-linux-gnu-gcc", "-static", "main.c", "all.o", "-lm", cwd=tmp_path)
    run("qemu-aarch64", "./a.out", cwd=tmp_path)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "f.0", dtype), jittir.jit(f)(x))


@pytest.mark.parametrize("name", KERNELS)
def test_this_machine_is_right_and_stays_inside_its_arrays(name):
    kernel, x, expected = case(name)
    for side in ("start", "end"):
        out = guarded(np.full_like(expected, 77), side)
        kernel(guarded(x, side), out)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("seed", seeds(2))
def test_every_conversion_of_an_odd_vector_compiles(seed):
    lanes, target = (3, 5, 6, 7, 12, 24, 33)[seed // 6 % 7], resolve_target(TARGETS[seed % len(TARGETS)])
    names = ["bool", *INTEGERS, *FLOATS]
    sources, results = ([array("x", name, len(names), lanes) for name in names] for _ in range(2))
    body = seq(
        store(result, k, 0, cast(parse_dtype(name).with_lanes(lanes), load(source, 0, 0, lanes=lanes)))
        for k, source in enumerate(sources)
        for name, result in zip(names, results, strict=True)
    )
    module = generate(PrimFunc("f", (*sources, *results), body, ()), target, Options())
    assert "kernel_detail:" in assembly(module, target, Options())


@pytest.mark.parametrize("seed", seeds(len(TARGETS)))
def test_generated_programs_compile_for_every_target(tmp_path, seed):
    """LLVM reports a vector that it cannot handle by ending the process."""
    is_long_form = seed >= len(TARGETS)
    pipeline = random_pipeline(seed, most_stages=4 if is_long_form else 2)
    kernels = {"pipeline": jittir.jit(pipeline.function()).kernel(*pipeline.arguments())}
    if is_long_form or seed == 0:
        kernels["program"] = jittir.compile(jittir.parse(random_program(seed).source))
    jittir.export(tmp_path / "k.s", kernels, TARGETS[seed % len(TARGETS)])
    assert {f"{name}:" for name in kernels} <= set((tmp_path / "k.s").read_text().split())
