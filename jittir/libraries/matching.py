"""What the forms of a library's calls share: a call is either matched exactly or refused."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jittir.ir.logic import all_of, in_range
from jittir.trace import Size, Traced, current_graph
from jittir.trace.forms import Form, traced_form
from jittir.trace.operands import as_traced, holds_traced
from jittir.trace.refusals import refusal
from jittir.trace.size import as_integer

_MAX_SIDE = 1 << 30


class Unmatched(Exception):
    """Says what about a call has no traced form. Bad arguments count: the real call words their error."""


def expect(condition: Any, what: str) -> None:
    if not condition:
        raise Unmatched(what)


def library_form(target: str) -> Callable[[Form], Form]:
    """Registers a function that has the signature of `target`, as in "cv2:flip", and raises `Unmatched`."""

    def register(function: Form) -> Form:
        @traced_form(target)
        def form(*args: Any, **kwargs: Any) -> Any:
            if not holds_traced([*args, *kwargs.values()]):
                return NotImplemented
            try:
                return matched(function, *args, **kwargs)
            except Unmatched as cause:
                name = target.replace(":", ".")
                raise refusal(
                    f"{name} is not traced for {cause}", "call it outside the jitted function"
                ) from None

        return function

    return register


def matched(function: Form, /, *args: Any, **kwargs: Any) -> Any:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        raise Unmatched("these arguments") from None
    return function(*args, **kwargs)


def installed(module: str, name: str) -> Any:
    """An attribute of a library that the user has imported."""
    return getattr(sys.modules[module], name)


def array(given: Any) -> Traced:
    graph = current_graph()
    expect(graph and isinstance(given, np.ndarray), "an image that is no array")
    assert graph is not None
    return as_traced(graph.program, given)


def has_sides(x: Traced, least: int = 1) -> bool:
    """Whether the height and the width are at least this. The kernel tests those that come from an array."""
    return x.program.guards.holds(
        all_of([in_range(side - least, _MAX_SIDE - least + 1) for side in x.value.shape[:2]])
    )


def integer(given: Any) -> Any:
    """An int, or a size that the trace leaves open."""
    expect(isinstance(given, int | np.integer) and not isinstance(given, bool), "a number that is no integer")
    return as_integer(given)


def constant(given: Any) -> int:
    """A flag, on which the stages depend."""
    return int(integer(given))


def numbers(given: Any, count: int) -> list[Any]:
    expect(
        isinstance(given, tuple | list) and len(given) == count, f"anything but a tuple of {count} numbers"
    )
    expect(all(isinstance(x, int | float | np.integer | np.floating | Size) for x in given), "these numbers")
    return list(given)
