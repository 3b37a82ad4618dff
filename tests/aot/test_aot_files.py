"""What is written: formats, names, reproducibility, and nothing at all on failure."""

import os
import struct
import sys
from dataclasses import replace

import numpy as np
import pytest

import jittir
from jittir.aot.files import replacing
from jittir.codegen import target as targets
from jittir.cost.machine import Machine
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import INT32
from jittir.ir.expr import Load
from jittir.ir.stmt import Allocate
from jittir.ir.traverse import replace_nodes, walk
from tests.aot.exported import GATHER, PAD, needs, run
from tests.support.kernels import function


def elf(machine):
    return 18, struct.pack("<H", machine)


@pytest.mark.parametrize(
    ("target", "place", "magic"),
    [
        ("x86_64-linux x86-64-v2", *elf(62)),
        ("x86_64-freebsd", *elf(62)),
        ("aarch64-linux-gnu neoverse-n1", *elf(183)),
        ("riscv64", *elf(243)),
        ("arm64-apple-darwin", 0, struct.pack("<II", 0xFEEDFACF, 0x0100000C)),
        ("x86_64-apple-darwin", 0, struct.pack("<II", 0xFEEDFACF, 0x01000007)),
        ("x86_64-pc-windows-msvc", 0, b"\x64\x86"),
        ("aarch64-windows", 0, b"\x64\xaa"),
    ],
)
def test_targets_give_small_objects_of_their_format(tmp_path, target, place, magic):
    jittir.export(tmp_path / "k.o", {"pad": PAD}, target)
    code = (tmp_path / "k.o").read_bytes()
    assert code[place:].startswith(magic) and len(code) < 12_000
    assert len((tmp_path / "k.h").read_text().splitlines()) <= 30


def test_a_large_frame_is_probed_the_windows_way(tmp_path):
    body = """
    t = T.alloc_buffer((9000,), "int32")
    t[a[0]] = 1
    a[0] = t[a[1]]
    """
    jittir.export(tmp_path / "k.s", {"k": function("a: int32[2]", body)}, "x86_64-windows x86-64")
    assert "__chkstk" in (tmp_path / "k.s").read_text()


def test_without_a_cpu_x86_gets_three_versions(tmp_path):
    def registers(target):
        jittir.export(tmp_path / "k.s", {"pad": PAD}, target)
        return [name for name in ("xmm", "ymm", "zmm") if name in (tmp_path / "k.s").read_text()]

    assert registers("x86_64-linux") == ["xmm", "ymm", "zmm"]
    assert registers("x86_64-linux x86-64") == ["xmm"]
    assert registers("x86_64-linux haswell") == ["xmm", "ymm"]


def test_nothing_of_the_build_host_reaches_the_default(tmp_path, monkeypatch):
    copy = function("x: float32[3000000]; y: float32[3000000]", "for i in range(3000000):\n    y[i] = x[i]")
    jittir.export(tmp_path / "a.ll", {"k": copy})
    other = replace(targets.resolve_target(), cpu="other", features="", machine=Machine(16, 1 << 10))
    monkeypatch.setattr(targets, "_host", lambda: other)
    monkeypatch.setenv("JITTIR_NUM_THREADS", "7")
    jittir.export(tmp_path / "b.ll", {"k": copy})
    assert (tmp_path / "a.ll").read_text() == (tmp_path / "b.ll").read_text()


@needs("cc", "ar")
def test_output_is_the_same_in_another_process_and_folder(tmp_path, monkeypatch):
    code = (
        "import sys, jittir; from tests.aot.exported import PAD, GATHER\n"
        "for kind in ('o', 'a', 'so'): jittir.export(f'{sys.argv[1]}/k.{kind}', {'pad': PAD, 'get': GATHER})"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    outputs = []
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        (tmp_path / seed).mkdir()
        run(sys.executable, "-c", code, tmp_path / seed)
        outputs.append({file.name: file.read_bytes() for file in (tmp_path / seed).iterdir()})
    assert outputs[0] == outputs[1] and sorted(outputs[0]) == ["k.a", "k.h", "k.o", "k.so"]


def test_versions_share_one_copy_of_a_constant(tmp_path):
    contents = np.arange(5000, dtype="int32").tobytes()
    table, fixed = GATHER.params[0], new_buffer("table", INT32, [5000])
    assert any(isinstance(node, Load) and node.buffer == table for node in walk(GATHER.body))
    body = Allocate(fixed, replace_nodes(GATHER.body, {table: fixed}), contents)
    func = replace(GATHER, params=GATHER.params[1:], sizes=GATHER.sizes[1:], body=body)
    jittir.export(tmp_path / "k.o", {"k": func}, "x86_64")
    assert (tmp_path / "k.o").read_bytes().count(contents) == 1


@needs("gcc", "g++")
def test_names_stay_data(tmp_path):
    func = function(
        "int: float32[n]; größe: float32[n]; I: float32; new: bool; arg1: float16; linux: int32",
        'assert new, "*/ %s \\" \\\\ é"\nfor i in range(n):\n    größe[i] = int[i] + I',
    )
    odd = replace(func.params[2], name="*/ #error\n")
    func = replace(func, params=(*func.params, odd), name='a"b')
    folder = tmp_path / "-o $(x); é"
    folder.mkdir()
    jittir.compile(func).export(folder / "my-kernel.so")
    source = tmp_path / "use.c"
    source.write_text(
        '#include <complex.h>\n#include "my-kernel.h"\nint use(void) { return !my_kernel_error(0); }'
    )
    for compiler in (["gcc", "-std=gnu99"], ["g++", "-x", "c++"]):
        run(*compiler, "-Wall", "-Werror", "-fsyntax-only", "-I", folder, source)


@pytest.mark.parametrize(
    ("file", "settings", "error", "message"),
    [
        ("k.o", {"target": "pentium9"}, jittir.CompileError, "unknown target"),
        ("k.o", {"target": "aarch64 znver3"}, jittir.CompileError, "unknown CPU"),
        ("k.o", {"threads": 0}, ValueError, "threads"),
        ("k.h", {}, ValueError, r"\.o, "),
        ("k.so", {"target": "x86_64-linux"}, jittir.CompileError, "needs a C compiler"),
        ("k.a", {}, jittir.CompileError, "needs an archiver"),
        ("nowhere/k.o", {}, FileNotFoundError, "nowhere"),
        *[
            ("k.o", {"name": name}, ValueError, "name")
            for name in ("a b", "class", "malloc", "exp", "9", "é")
        ],
    ],
)
def test_a_failure_keeps_the_old_files(tmp_path, monkeypatch, file, settings, error, message):
    old = {tmp_path / name: name for name in ("k.o", "k.a", "k.so", "k.h")}
    for path, text in old.items():
        path.write_text(text)
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in ("CC", "AR"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(error, match=message):
        jittir.compile(PAD).export(tmp_path / file, **settings)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == old


@pytest.mark.posix
def test_clashing_kernels_and_failing_tools(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="k_dl"):
        jittir.export(tmp_path / "k.o", {"k": PAD, "k_dl": PAD})
    monkeypatch.setenv("CC", "false")
    with pytest.raises(jittir.CompileError, match="made no library"):
        jittir.export(tmp_path / "k.so", {"k": PAD})
    assert not list(tmp_path.iterdir())


@pytest.mark.posix
def test_files_are_replaced_together_or_not_at_all(tmp_path):
    old, new, link = tmp_path / "old", tmp_path / "new", tmp_path / "link"
    old.write_text("old")
    link.symlink_to(old)
    with pytest.raises(FileNotFoundError), replacing([link, new, tmp_path / "unwritten"]) as drafts:
        for draft in drafts[:2]:
            draft.write_text("draft")
    assert sorted(tmp_path.iterdir()) == [link, old] and old.read_text() == "old"
    with replacing([link]) as [draft]:
        draft.write_text("draft")
    assert link.is_symlink() and old.read_text() == "draft"
