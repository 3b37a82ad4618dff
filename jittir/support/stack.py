"""Enough stack to compile on any thread. Python's parser and LLVM crash if they run out of it."""

from __future__ import annotations

import _thread
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from jittir.limits import MAX_DEPTH
from jittir.support.forking import in_every_child

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

STACK_BYTES = 16 << 20

_stack_size_locks: dict[int, threading.RLock] = {}
"""The stack size of new threads is a global setting. There is a lock for each process, because of forks."""


def _start_thread(run: Callable[[], None]) -> bool:
    """False if the process may have no more threads, or is shutting down."""
    with _stack_size_locks.setdefault(os.getpid(), threading.RLock()):
        usual = threading.stack_size(STACK_BYTES)
        try:
            _thread.start_new_thread(run, ())
        except RuntimeError:
            return False
        finally:
            threading.stack_size(usual)
    return True


def on_large_stack(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """`function` may then run on another thread, so it must need no lock that its caller holds.

    The main thread's stack is large enough. Another's can be as small as 128 KB, and Python cannot tell.
    """

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if threading.get_ident() == threading.main_thread().ident:
            return function(*args, **kwargs)
        return _on_new_thread(lambda: function(*args, **kwargs))

    return call


def _on_new_thread(work: Callable[[], Value]) -> Value:
    results: list[Value] = []
    errors: list[BaseException] = []
    finished = threading.Semaphore(0)

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            finished.release()

    if not _start_thread(run):
        return work()
    finished.acquire()
    if errors:
        raise errors.pop()
    return results[0]


class _RecursionLimit:
    """Python's limit is global, so the first thread that needs more raises it and the last restores it."""

    EXTRA_FRAMES = 24 * MAX_DEPTH

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A finalizer or a signal handler may compile, too.
        self._users: list[int] = []
        self._usual = self._raised = 0

    def enter(self) -> None:
        with self._lock:
            self._users.append(threading.get_ident())
            if (limit := sys.getrecursionlimit()) != self._raised:
                self._usual, self._raised = limit, min(limit + self.EXTRA_FRAMES, 2**31 - 1)
                sys.setrecursionlimit(self._raised)

    def leave(self) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            self._restore_if_unused()

    def forget_other_threads(self) -> None:
        self._lock = threading.RLock()
        self._users = [user for user in self._users if user == threading.get_ident()]
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if not self._users:
            if sys.getrecursionlimit() == self._raised:  # Otherwise the program has set its own since.
                sys.setrecursionlimit(self._usual)
            self._raised = 0


_recursion_limit = _RecursionLimit()
in_every_child(_recursion_limit.forget_other_threads)


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Make room to recurse over the deepest legal IR. Also works as a decorator.

    Calls between Python functions use no C stack, so only the interpreter's counter is in the way.
    Traversals keep it so by recursing through loops and list comprehensions, not generators or `map`.
    """
    _recursion_limit.enter()
    try:
        yield
    finally:
        _recursion_limit.leave()
