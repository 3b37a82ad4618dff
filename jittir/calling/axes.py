"""Checks the `axes` argument of ops and tilings, and the integers that are given for those axes."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from numpy.exceptions import AxisError


def is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def listed(value: Any) -> list[Any]:
    return list(value) if is_several(value) else [value]


def check_integer(name: str, value: Any, expected: str = "an integer") -> None:
    """A symbolic size passes, and is not made concrete. A bool does not pass."""
    if isinstance(value, bool) or not hasattr(type(value), "__index__") or getattr(value, "ndim", 0) > 0:
        got = f"a {type(value).__name__}" if is_several(value) else repr(value)
        raise TypeError(f"argument {name}: expected {expected}, got {got}")


def integer(name: str, value: Any) -> int:
    if type(value) is not int:
        check_integer(name, value)
    return operator.index(value)


def chosen_axes(axes: Any, ndim: int, name: str, count: int) -> tuple[int, ...]:
    """`axes` in the order given, none negative. None is the first `count`, one for each value of `name`."""
    if axes is None:
        if count > ndim:
            raise AxisError(
                f"argument {name}: expected at most {ndim} values, one for each axis, got {count}: "
                f"axis {ndim} is out of range"
            )
        return tuple(range(count))
    chosen: list[int] = []
    for axis in [integer("axes", each) for each in listed(axes)]:
        if not -ndim <= axis < ndim:
            raise AxisError(f"argument axes: axis {axis} is out of range for an array of {ndim} dimensions")
        if axis % ndim in chosen:
            raise ValueError(f"argument axes: expected different axes, got the repeated axis {axis % ndim}")
        chosen.append(axis % ndim)
    return tuple(chosen)
