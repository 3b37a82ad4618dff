"""What differs between installations: private interfaces that may go, and checkouts without links."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import jittir
from jittir.codegen.target import resolve_target
from jittir.runtime.fastcall import abi
from jittir.support import forking
from tests.support.kernels import function

ROOT = Path(__file__).parents[2]
SUM = "A: int32[n]; B: int32[1]", "B[0] = 0\nfor i in range(n):\n    B[0] = B[0] + A[i]"


def assert_sums():
    kernel = jittir.compile(function(*SUM), cache=False)
    assert [kernel(np.arange(n, dtype=np.int32))[0] for n in (3, 4, 5)] == [3, 6, 10]


def test_without_a_way_to_dispose_of_passes(monkeypatch):
    monkeypatch.delattr(llvm, "NewPassManager")
    assert_sums()


def test_without_orc(monkeypatch):
    monkeypatch.delattr(llvm, "JITLibraryBuilder")
    with pytest.raises(jittir.CompileError, match="lacks the ORC linker"):
        assert_sums()


@pytest.mark.parametrize("field", ["DATA", "FLAGS", "VALUE", "TUPLE_ITEMS", "LIST_ITEMS", "EXPORTER"])
def test_with_another_layout_of_objects(monkeypatch, field):
    monkeypatch.setattr(abi.FieldOffset, field, getattr(abi.FieldOffset, field) - 8)
    monkeypatch.setattr(abi, "is_as_assumed", abi.is_as_assumed.__wrapped__)
    assert not abi.is_as_assumed()
    assert_sums()


@pytest.mark.parametrize("table", [None, [], {"numpy": object()}])
def test_with_other_locks_around_a_fork(monkeypatch, table):
    with monkeypatch.context() as changed:
        changed.setattr(sys.modules["_frozen_importlib"], "_module_locks", table)
        changed.delattr(llvm.ffi.lib, "_lock")
        assert forking._imports_of_other_threads() == []
        forking._before_fork()
        forking._after_fork()
    assert_sums()


def test_a_checkout_without_symbolic_links(tmp_path):
    """Git then writes each link as a file that holds its destination."""
    copy = partial(shutil.copytree, copy_function=shutil.copyfile)
    copy(ROOT / "jittir", tmp_path / "jittir", ignore=shutil.ignore_patterns("codegen", "runtime"))
    for name in "codegen", "runtime":
        copy(ROOT / name, tmp_path / name)
        (tmp_path / "jittir" / name).write_text(f"../{name}")
    script = (
        "import numpy, jittir.codegen.ssa as m, jittir; print(jittir.pad(numpy.int8([1]), 1), m.__file__)"
    )
    environment = {**os.environ, "PYTHONPATH": ""}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed.strip() == f"[0 1 0] {tmp_path / 'codegen' / 'ssa.py'}"


@pytest.mark.parametrize(
    ("spec", "l1", "line"),
    [("arm64-darwin apple-m2", 128, 128), ("neoverse-n1", 64, 64), ("cortex-a53", 32, 64)],
)
def test_arm_cpus_have_their_own_machine(spec, l1, line):
    machine = resolve_target(spec).machine
    assert (machine.vector_bytes, machine.vector_registers) == (16, 32)
    assert (machine.l1_bytes, machine.line_bytes) == (l1 << 10, line)


def test_a_fork_holds_the_lock_of_llvmlite():
    forking._before_fork()
    try:
        assert llvm.ffi.lib._lock._lock._is_owned()
    finally:
        forking._after_fork()
