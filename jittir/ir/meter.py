"""Limits the nodes that one step of the compiler may build, so that no program can make it hang.

A pass's time is roughly proportional to the nodes it builds, and a count, unlike a clock, is reproducible.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class OutOfWork(BaseException):
    """Not an Exception, so that no `except Exception` in a pass swallows it."""


class Meter:
    __slots__ = ("_more", "left")

    def __init__(self, allowed: int, more: Callable[[], int]) -> None:
        self.left = allowed
        self._more: Callable[[], int] | None = more

    def run_out(self) -> None:
        more, self._more = self._more, None
        if more is None:
            raise OutOfWork
        self.left = more()


running_meter: ContextVar[Meter | None] = ContextVar("running_meter", default=None)


@contextmanager
def metered(allowed: int, more: Callable[[], int]) -> Iterator[None]:
    """Raise OutOfWork past `allowed + more()` nodes. `more` is called only once `allowed` is used up."""
    outer = running_meter.set(Meter(allowed, more))
    try:
        yield
    finally:
        running_meter.reset(outer)
