"""Errors that point at the user's line."""

from __future__ import annotations

import linecache
import sys
from types import FrameType

from jittir.errors import TraceError

_LIBRARIES = ("jittir", "numpy", "einops")


class ValueNeeded(TraceError):
    """Python asked for the value of run-time scalars. Tracing again with `names` as constants will do."""

    names: frozenset[str] = frozenset()


def refusal(what: str, instead: str, kind: type[TraceError] = TraceError) -> TraceError:
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    if frame is None:
        return kind(f"{what}; {instead}")
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line, frame.f_globals).strip()
    return kind(f"{file}:{line}: {what}; {instead}" + (f"\n    {source}" if source else ""))


def value_needed(names: frozenset[str]) -> ValueNeeded:
    shown = ", ".join(sorted(names)) or "a size"
    error = refusal(f"Python needs the value of {shown}", "it has to be a constant here", ValueNeeded)
    assert isinstance(error, ValueNeeded)
    error.names = names
    return error
