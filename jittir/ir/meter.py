"""Counts the nodes that a step of the compiler builds, so that no program can keep it busy for ever.

Nearly all of a pass's time goes with building nodes, and a count, unlike a clock, is the same in every run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class OutOfWork(BaseException):
    """Not an Exception, so that it passes whatever a pass catches on the way."""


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
    """Raise OutOfWork in the block past `allowed + more()` nodes. Few blocks get as far as asking `more`."""
    outer = running_meter.set(Meter(allowed, more))
    try:
        yield
    finally:
        running_meter.reset(outer)
