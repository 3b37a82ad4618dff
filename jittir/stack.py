"""Room for code that recurses in C, such as Python's parser and LLVM. Neither checks for the stack's end."""

from __future__ import annotations

import _thread
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from jittir.forking import in_every_child

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

STACK_BYTES = 16 << 20


class _Starter:
    """The stack size for new threads is one setting of the process, so threads take turns to change it."""

    def __init__(self) -> None:
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.RLock()

    def start(self, run: Callable[[], None]) -> bool:
        """False if the process may have no more threads, or is shutting down."""
        with self._lock:
            usual = threading.stack_size(STACK_BYTES)
            try:
                _thread.start_new_thread(run, ())
            except RuntimeError:
                return False
            finally:
                threading.stack_size(usual)
        return True


_starter = _Starter()
in_every_child(_starter.renew_lock)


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

    if not _starter.start(run):
        return work()
    finished.acquire()
    if errors:
        raise errors.pop()
    return results[0]
