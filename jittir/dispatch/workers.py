"""Lets a worker process start quickly. A data loader makes new ones for every epoch, and each would begin
by importing the tracer, and by compiling for the shape of whichever sample it happens to meet first.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from importlib import import_module
from typing import Any

from jittir.codegen.target import resolve_target
from jittir.dispatch.causes import definition_of
from jittir.dispatch.history import Freedom
from jittir.options import Options
from jittir.runtime.cache import recall, remember
from jittir.trace.forms import load_forms

_LOADED_BY_A_CALL = ("jittir.dispatch.describing", "jittir.dispatch.evaluator.native", "numpy.ctypeslib")


@cache
def prepare_for_forks() -> None:
    """From now on, what a first call would load is loaded before a fork, and so only once."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_load)


def _load() -> None:
    load_forms()
    resolve_target()
    for module in _LOADED_BY_A_CALL:
        import_module(module)


def changed_in_earlier_workers(
    function: Callable[..., Any], kind: Hashable, options: Options
) -> set[Freedom]:
    """The sizes that this process should make symbolic at once. Any other process learns them by itself."""
    return set(recall(options, *_label(function, kind)) or ()) if _is_worker() else set()


def tell_later_workers(
    function: Callable[..., Any], kind: Hashable, options: Options, changed: Iterable[Freedom]
) -> None:
    if _is_worker():
        known = changed_in_earlier_workers(function, kind, options)
        if new := {freedom for freedom in changed if type(freedom[0]) is int} - known:
            remember(tuple(known | new), options, *_label(function, kind))


def _is_worker() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return process is not None and process.parent_process() is not None


def _label(function: Callable[..., Any], kind: Hashable) -> tuple[object, ...]:
    """Two functions may share one, since any choice of symbolic sizes gives the same results."""
    return "changing sizes", definition_of(function), repr(kind)
