"""The one door to llvmlite: loaded on first use, by one thread at a time, and never across a fork."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.RLock()
_held_for_fork = ExitStack()


@contextmanager
def binding(*, all_targets: bool = False) -> Iterator[Any]:
    """`llvmlite.binding`, able to emit code for this architecture or, at some cost, for every one."""
    with _lock:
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


def _hold_locks() -> None:
    """A child would wait for ever on a lock that another thread held at the fork."""
    _lock.acquire()
    # Finalizers and other users of llvmlite enter LLVM under its lock alone.
    if library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        _held_for_fork.enter_context(library._lock)


def _release_locks() -> None:
    _held_for_fork.close()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks)
