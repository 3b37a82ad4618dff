"""The only import of llvmlite. It is loaded on first use, and a lock keeps out other threads and forks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from jittir.support.forking import llvm_lock


@contextmanager
def binding(*, all_targets: bool = False) -> Iterator[Any]:
    """`llvmlite.binding`, able to emit code for this architecture or, at some cost, for every one."""
    with llvm_lock:
        yield _with_all_targets() if all_targets else _with_native_target()


@cache
def _with_native_target() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@cache
def _with_all_targets() -> Any:
    llvm = _with_native_target()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm
