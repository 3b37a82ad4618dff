"""Checks on what the user passes, plain or traced."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextvars import Context
from typing import Any, TypeVar

import numpy as np

from jittir.calling.arguments import Array, as_array, as_output
from jittir.calling.axes import chosen_axes, integer, is_several
from jittir.cost.tuning import current_tuning
from jittir.ir.index import Index, product
from jittir.ir.logic import le
from jittir.limits import MAX_LOADED_INDEX
from jittir.ops.running import is_plain_bytes
from jittir.runtime.allocation import new_array
from jittir.trace import Size, Traced, current_graph
from jittir.trace.dtypes import NumpyType
from jittir.trace.operands import as_traced
from jittir.trace.program import ArrayValue, Program

_T = TypeVar("_T")

MAX_LENGTH = MAX_LOADED_INDEX // 2
"""The largest size, halo, step or origin. The sum of two must still be a valid loaded index."""


def program_among(operands: Iterable[Any]) -> Program | None:
    """The trace that a call belongs to, if any."""
    return next((each.program for each in operands if isinstance(each, Traced | Size)), None)


def outside_trace(function: Callable[..., _T], *args: Any) -> _T:
    """A call on plain arrays gives a plain array, even if a jitted function makes it."""
    return function(*args) if current_graph() is None else Context().run(function, *args)


def fix_sizes(array: ArrayValue, tiled: Collection[int], extents: Iterable[Index] = ()) -> None:
    """Compiles in `extents`, and the short axes after the tiled ones, such as channels."""
    guards, first = array.program.guards, array.ndim
    while first - 1 > max(tiled) and guards.holds(
        le(product(array.shape[first - 1 :]), current_tuning().short_axis)
    ):
        first -= 1
    for extent in (*extents, *array.shape[first:]):
        guards.pin(extent)


def output(out: Any, shape: tuple[int, ...], dtype: NumpyType) -> Array:
    """The array behind `out`, or a new one."""
    return new_array(shape, dtype, zeroed=False) if out is None else as_output(out, dtype, shape)


def plain_array(name: str, value: Any) -> Array:
    if isinstance(value, list | tuple | range):
        for item in {type(item): item for item in value}.values():
            if isinstance(item, np.ndarray):
                as_array(name, item)  # Refuses a masked array, whose mask numpy would drop.
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"argument {name}: expected items of one shape") from error
    else:
        array = as_array(name, value)
    require_plain_bytes(name, array.dtype)
    return array


def any_array(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple) and (program := _program_in(value)) is not None:
        return as_traced(program, value)
    return value if isinstance(value, Traced) else plain_array(name, value)


def _program_in(items: Sequence[Any]) -> Program | None:
    kinds = set(map(type, items))  # Far quicker than a look at each of a long list of numbers.
    if not any(issubclass(kind, list | tuple | Traced | Size) for kind in kinds):
        return None
    nested = (_program_in(item) for item in items if isinstance(item, list | tuple))
    return program_among(items) or next(filter(None, nested), None)


def require_plain_bytes(name: str, dtype: NumpyType) -> None:
    if not is_plain_bytes(dtype):
        raise TypeError(f"argument {name}: expected a dtype of plain bytes, got {dtype}")


def some_axes(axes: Any, ndim: int, name: str, count: int) -> tuple[int, ...]:
    """`chosen_axes`, of which there must be at least one."""
    if not (chosen := chosen_axes(axes, ndim, name, count)):
        raise ValueError("argument axes: expected one or more axes, got none")
    return chosen


def per_axis(name: str, value: Any, axes: Sequence[int], least: int) -> tuple[int, ...]:
    """One integer for all axes, or one for each."""
    given = value if is_several(value) else [value] * len(axes)
    numbers = tuple([integer(name, number) for number in given])
    if len(numbers) != len(axes):
        raise ValueError(f"argument {name}: expected a value for each of the axes {axes}, got {numbers}")
    for axis, number in zip(axes, numbers, strict=True):
        if number < least:
            raise ValueError(f"axis {axis}: {name} must be at least {least}, got {number}")
        if number > MAX_LENGTH:
            raise ValueError(f"axis {axis}: {name} must be at most {MAX_LENGTH}, got {number}")
    return numbers
