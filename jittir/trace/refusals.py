"""Errors that point at the user's line."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

from jittir.errors import TraceError

_LIBRARIES = ("jittir", "numpy", "einops")

_made: ContextVar[list[TraceError] | None] = ContextVar("refusals", default=None)


class ValueNeeded(TraceError):
    """Python asked for the value of run-time scalars. Tracing again with `names` as constants will do."""

    names: frozenset[str] = frozenset()


@contextmanager
def insisting() -> Iterator[None]:
    """A refusal ends the trace even if caught: numpy rewords some, and a handler would change the answer."""
    made: list[TraceError] = []
    token = _made.set(made)
    try:
        yield
    except Exception as error:
        if not made or error in made:
            raise
    finally:
        _made.reset(token)
    if made:
        raise made[-1]


class Line(NamedTuple):
    file: str
    number: int
    module: dict[str, Any]


def users_line() -> Line | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno, frame.f_globals) if frame else None


def refusal(
    what: str, instead: str, kind: type[TraceError] = TraceError, at: Line | None = None
) -> TraceError:
    message = f"{what}; {instead}"
    if line := at or users_line():
        source = linecache.getline(*line).strip()
        message = f"{line.file}:{line.number}: {message}" + (f"\n    {source}" if source else "")
    error = kind(message)
    if (made := _made.get()) is not None:
        made.append(error)
    return error


def value_needed(names: frozenset[str]) -> ValueNeeded:
    shown = ", ".join(sorted(names)) or "a size"
    error = refusal(f"Python needs the value of {shown}", "it has to be a constant here", ValueNeeded)
    assert isinstance(error, ValueNeeded)
    error.names = names
    return error
