"""Reads the arguments that give something for each of some axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from jittir.trace.size import as_integer


def is_several(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0


def listed(given: Any) -> list[Any]:
    return list(given) if is_several(given) else [given]


def integer(name: str, given: Any, least: int | None = None) -> Any:
    """An int, or a size that a trace leaves open."""
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise TypeError(f"argument {name}: expected integers, got {given!r}")
    given = as_integer(given)
    if least is not None and given < least:
        raise ValueError(f"argument {name}: expected at least {least}, got {given}")
    return given


def chosen_axes(axes: Any, ndim: int, name: str, count: int) -> tuple[int, ...]:
    """`axes`, or else the first `count`, which is how many values the argument `name` has."""
    if axes is not None:
        return normalize_axis_tuple(axes, ndim, "axes")
    if count > ndim:
        raise ValueError(f"argument {name}: expected at most {ndim} values, one for each axis, got {count}")
    return tuple(range(count))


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
