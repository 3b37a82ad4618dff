"""Checks the small arguments of ops: integers, named choices, and values for each axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jittir.calling.axes import check_integer, chosen_axes, is_several
from jittir.trace.size import as_integer


def integer(name: str, given: Any, least: int | None = None) -> Any:
    """An int, or a size that a trace leaves open."""
    check_integer(name, given, "integers")
    given = as_integer(given)
    if least is not None and given < least:
        raise ValueError(f"argument {name}: expected at least {least}, got {given}")
    return given


def one_each(name: str, given: Any, axes: Sequence[int]) -> list[Any]:
    """A single value stands for every axis."""
    values = list(given) if is_several(given) else [given] * len(axes)
    if len(values) != len(axes):
        raise ValueError(f"argument {name}: expected {len(axes)} values, one an axis, got {len(values)}")
    return values


def by_axis(name: str, given: Any, axes: Any, ndim: int) -> dict[int, Any]:
    """Without `axes`, several values go to the leading axes and a single one to all."""
    given = list(given) if is_several(given) else given
    chosen = chosen_axes(axes, ndim, name, len(given) if is_several(given) else ndim)
    return dict(zip(chosen, one_each(name, given, chosen), strict=True))


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"argument {name}: expected one of {', '.join(map(repr, choices))}, got {value!r}")
    return str(value)
