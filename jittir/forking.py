"""Keeps a fork from catching another thread with a lock that the child would wait on for ever.

LLVM's locks are in `codegen.llvm`. The others are Python's own: those of imports and of `cached_property`.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_LOADED_ON_FIRST_USE = ("jittir", "numpy")
_PATIENCE_SECONDS = 10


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


def _let_imports_finish() -> None:
    """A module that is half imported at a fork stays so in the child, and locked."""
    importing = getattr(sys.modules["_frozen_importlib"], "_module_locks", {})
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and any(
        name.partition(".")[0] in _LOADED_ON_FIRST_USE for name in list(importing)
    ):
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_let_imports_finish)
