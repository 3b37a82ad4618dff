"""The TraceError for code that cannot be traced. It names the user's line, and says what to write instead."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, MappingProxyType

from jittir.errors import TraceError

_LIBRARIES = ("jittir", "numpy", "einops", "contextlib")

_refusals: ContextVar[list[TraceError] | None] = ContextVar("refusals", default=None)
_locate: ContextVar[Callable[[], tuple[str, int] | None] | None] = ContextVar("locate", default=None)

_BITS = "use shifts and masks, such as x[..., None] >> np.arange(8) & 1"

_INSTEAD = MappingProxyType(
    {
        **dict.fromkeys(("place", "put"), "use np.where, or assign to slices"),
        **dict.fromkeys(("nonzero", "argwhere", "flatnonzero", "extract"), "use np.where(mask, x, fill)"),
        **dict.fromkeys(("packbits", "unpackbits"), _BITS),
        **dict.fromkeys(("apply_along_axis", "apply_over_axes"), "work on the whole array, with axis="),
        "flat": "use x.ravel()",
        "byteswap": "use x.astype(x.dtype.newbyteorder())",
        "choose": "use np.select",
    }
)
"""What to write in place of a numpy function or attribute that is not traced."""


class ValueNeeded(TraceError):
    """The function needs the values of scalar arguments. It can be traced with `names` as constants."""

    names: frozenset[str] = frozenset()


class OrderUnknown(TraceError):
    """The memory order that an array has in numpy is needed, and not known. No host step can tell it."""


class Undecided(TraceError):
    condition: object = None
    """If Python has asked whether this holds, which only the kernel can tell, so that a branch could help."""


class Unroll(Undecided):
    """The loop that `key` names cannot be one loop of the kernel. A new trace can unroll it."""

    key: object = None
    turns: int | None = None
    """If given, the loop could stay one, but is faster unrolled when it has this many turns."""


class HostValuesNeeded(Undecided):
    """Python needs a shape that depends on data. A new trace can read that data on the host."""


@contextmanager
def refusals_are_final() -> Iterator[None]:
    """Raises a refusal again if it was caught, or a user's `except` could change the compiled result."""
    made: list[TraceError] = []
    token = _refusals.set(made)
    try:
        yield
    except Exception as error:
        if not made or error in made:
            raise
    finally:
        _refusals.reset(token)
    if made:
        raise made[-1]


@contextmanager
def refusals_at(locate: Callable[[], tuple[str, int] | None]) -> Iterator[None]:
    """For code that has no frames on Python's stack: `locate` gives its current file and line."""
    token = _locate.set(locate)
    try:
        yield
    finally:
        _locate.reset(token)


def user_line() -> tuple[str, int, str] | None:
    """The file, the number and the text of the user's innermost line."""
    if (locate := _locate.get()) and (place := locate()):
        return *place, linecache.getline(*place).strip()
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    if frame is None:
        return None
    file, line = frame.f_code.co_filename, frame.f_lineno
    return file, line, linecache.getline(file, line, frame.f_globals).strip()


def refusal(what: str, instead: str, kind: type[TraceError] = TraceError) -> TraceError:
    """An error that says `what` is wrong and what to do `instead`, at the user's innermost line."""
    message = f"{what}; {instead}"
    if location := user_line():
        file, line, source = location
        message = f"{file}:{line}: {message}" + (f"\n    {source}" if source else "")
    error = kind(message)
    if (made := _refusals.get()) is not None:
        made.append(error)
    return error


def not_traced(name: str) -> TraceError:
    """For a function, method or attribute, named as the user would spell it."""
    instead = _INSTEAD.get(name.rpartition(".")[2], "compute it outside the jitted function, and pass it in")
    return refusal(f"{name} cannot be traced", instead)


def host_values_needed() -> HostValuesNeeded:
    error = refusal("a shape depends on the values in an array", "pass them as integers", HostValuesNeeded)
    assert isinstance(error, HostValuesNeeded)
    return error


def value_needed(names: frozenset[str]) -> ValueNeeded:
    shown = ", ".join(sorted(names)) or "a size"
    error = refusal(f"Python needs the value of {shown}", "it has to be a constant here", ValueNeeded)
    assert isinstance(error, ValueNeeded)
    error.names = names
    return error
