"""A lock that another thread holds during a fork stays held in the child, which then deadlocks.

So a fork waits for LLVM's lock and for imports, and `lazy` takes no lock. `import jittir` loads this
module, since hooks that are registered while a fork is under way do not run for it.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_LOADED_ON_FIRST_USE = ("jittir", "llvmlite", "numpy")
_IMPORT_WAIT_SECONDS = 10

llvm_lock = threading.RLock()
_held_for_fork = ExitStack()


class lazy(Generic[Value]):
    """`functools.cached_property` without the lock that all instances share before Python 3.12."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


def in_every_child(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def _imports_of_other_threads() -> list[str]:
    """From a private table of CPython's. If that changes its form, a fork no longer waits for imports."""
    locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", None)
    return [
        name
        for name, lock in (list(locks.items()) if isinstance(locks, dict) else ())
        if name.partition(".")[0] in _LOADED_ON_FIRST_USE and isinstance(lock, weakref.ref)
        if getattr(lock(), "owner", None) not in (None, threading.get_ident())
    ]


def _before_fork() -> None:
    deadline = time.monotonic() + _IMPORT_WAIT_SECONDS
    while _imports_of_other_threads() and time.monotonic() < deadline:
        time.sleep(0.001)
    llvm_lock.acquire()
    # Finalizers and other users of llvmlite enter LLVM under its lock alone.
    library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    if isinstance(lock := getattr(library, "_lock", None), AbstractContextManager):
        _held_for_fork.enter_context(lock)


def _after_fork() -> None:
    _held_for_fork.close()
    llvm_lock.release()


def _abandon_imports() -> None:
    """An import that began just before the fork would stay half done and locked, so the child forgets it."""
    for name in _imports_of_other_threads():
        del sys.modules["_frozen_importlib"]._module_locks[name]
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            del sys.modules[name]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
    os.register_at_fork(after_in_child=_abandon_imports)
