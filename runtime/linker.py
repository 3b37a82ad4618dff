"""Loads object code into this process. All that is known about LLVM's ORC linker is here."""

from __future__ import annotations

import struct
import sys
import weakref
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from jittir.codegen.llvm import binding
from jittir.errors import CompileError, InternalError


class LinkedObject:
    """Loaded code. Its addresses are good for as long as this object lives."""

    def __init__(self, linker: Any, tracker: Any) -> None:
        self._tracker = tracker
        # In a reference cycle, weak reference callbacks run before any `__del__`, which may still call
        # the code. The collector does not track arrays, so this one is freed only after those have run.
        self._alive = np.empty(0)
        # The tracker must be closed before the linker, so one finalizer does both. It is skipped at exit,
        # since other threads and exit handlers may still be running the code.
        weakref.finalize(self._alive, _unload, linker, tracker).atexit = False

    def address(self, name: str) -> int:
        """Of one of the symbols that `link` was asked for."""
        return int(self._tracker[name])


def link(
    object_code: bytes, symbols: Sequence[str], imports: Mapping[str, int] = MappingProxyType({})
) -> LinkedObject:
    """Loads an object for this machine. What it calls is looked for in `imports`, then in the process."""
    with binding() as llvm:
        if not hasattr(llvm, "JITLibraryBuilder") or not hasattr(llvm, "create_lljit_compiler"):
            raise CompileError(
                "this llvmlite lacks the ORC linker, which jittir needs; install llvmlite 0.50"
            )
        plan = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
        for name, address in imports.items():
            plan.import_symbol(name, address)
        for name in symbols:
            plan.export_symbol(name)
        # Each object gets its own linker, because a shared one leaks memory for every library.
        # JITLink keeps code and constants together. The default maps them apart, and aborts past 2 GB.
        # Windows has no JITLink, so `backend.object_code` gives it code with 64-bit addresses.
        linker = llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32", suppress_errors=True)
        try:
            return LinkedObject(linker, plan.link(linker, "kernel"))
        except RuntimeError as error:
            reason = "materialize" in str(error) and _missing_symbols(llvm, linker, object_code, imports)
            linker.close()
            raise InternalError(f"cannot link the kernel: {reason or error}") from None


def _missing_symbols(llvm: Any, linker: Any, object_code: bytes, imports: Mapping[str, int]) -> str | None:
    """ORC names the symbols that it cannot find only when asked for them directly, so this asks."""
    with llvm.ObjectFileRef.from_data(object_code) as parsed:
        sections = {section.name(): section.data() for section in parsed.sections()}
    plan = llvm.JITLibraryBuilder().add_current_process()
    for start, section in struct.iter_unpack("<I2xH16x", sections.get(b".symtab", b"")):
        name = sections[b".strtab"][start:].partition(b"\0")[0].decode()
        if name and not section and name not in imports:
            plan.export_symbol(name)
    try:
        plan.link(linker, "missing").close()
    except RuntimeError as error:
        return str(error)
    return None


def _unload(linker: Any, tracker: Any) -> None:
    tracker.close()
    linker.close()
