"""numpy's functions that rearrange one array, under numpy's signatures."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from jittir.ir.index import ONE
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.indexing import take
from jittir.trace.ordering import ravel, reshape
from jittir.trace.refusals import refusal
from jittir.trace.size import as_extent, as_extents
from jittir.trace.views import Transpose

_ALL = slice(None)


def as_axes(axes: Any, ndim: int, allow_duplicate: bool = False) -> tuple[int, ...]:
    """Non-negative axis numbers. None means all axes."""
    if axes is None:
        return tuple(range(ndim))
    given = [operator.index(axis) for axis in axes] if np.iterable(axes) else operator.index(axes)
    return tuple(normalize_axis_tuple(given, ndim, allow_duplicate=allow_duplicate))


def reduced_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """`axis` as squeeze and the reductions take it: never a list, and 0 or -1 is allowed for a 0-d array."""
    if isinstance(axis, list):
        raise TypeError("'list' object cannot be interpreted as an integer")
    return () if not ndim and axis in (0, -1) else as_axes(axis, ndim)


def transpose(a: Traced, axes: Any = None) -> Traced:
    order = as_axes(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return a.view_by(Transpose(order[::-1] if axes is None else order))


def swapaxes(a: Traced, axis1: int, axis2: int) -> Traced:
    first, second = as_axes((axis1, axis2), a.ndim, allow_duplicate=True)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


def moveaxis(a: Traced, source: Any, destination: Any) -> Traced:
    if source is None or destination is None:
        raise TypeError("`source` and `destination` must be integers or sequences of them")
    sources, destinations = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    placed = dict(zip(destinations, sources, strict=True))
    others = iter([axis for axis in range(a.ndim) if axis not in sources])
    return transpose(a, [placed[axis] if axis in placed else next(others) for axis in range(a.ndim)])


def squeeze(a: Traced, axis: Any = None) -> Any:
    axes = reduced_axes(axis, a.ndim)
    if not a.ndim:
        return a
    dropped = [k for k in axes if a.shape[k] == 1]
    if axis is not None and len(dropped) != len(axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return a[(*[0 if k in dropped else _ALL for k in range(a.ndim)], ...)]


def expand_dims(a: Traced, axis: Any) -> Any:
    axis = axis if isinstance(axis, tuple | list) else (axis,)
    ndim = a.ndim + len(axis)
    added = as_axes(axis, ndim)
    return a[(*[None if k in added else _ALL for k in range(ndim)], ...)]


def at_least(a: Traced, ndim: int) -> Any:
    if ndim == 3 and a.ndim in (1, 2):
        return at_least(a, 2)[..., None]
    return a[(*[None] * max(ndim - a.ndim, 0), ...)]


def flip(m: Traced, axis: Any = None) -> Any:
    flipped = as_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1) if k in flipped else _ALL for k in range(m.ndim))]


def rot90(m: Traced, k: int = 1, axes: Sequence[int] = (0, 1)) -> Any:
    if len(axes) != 2:
        raise ValueError("len(axes) must be 2.")
    first, second = as_axes(axes, m.ndim)
    turns = int(k % 4)
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def roll(a: Traced, shift: Any, axis: Any = None) -> Traced:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape, copy=True)
    shifts, axes = as_extents(shift), as_axes(axis, a.ndim, allow_duplicate=True)
    value = a.value
    for which, k in np.broadcast(range(len(shifts)), axes):
        value = movement.roll(value, shifts[int(which)], int(k))
    return Traced(value)


def broadcast_to(array: Traced, shape: Any, subok: bool = False) -> Traced:
    extents = as_extents(shape)
    return array.view_by(lambda value: movement.broadcast_to(value, extents))


def tile(A: Traced, reps: Any) -> Traced:
    counts = as_extents(reps)
    value = A[(*[None] * max(len(counts) - A.ndim, 0), ...)].value
    return Traced(movement.tile(value, (ONE,) * (value.ndim - len(counts)) + counts))


def repeat(a: Traced, repeats: Any, axis: Any = None) -> Traced:
    if axis is None or not a.ndim:
        return repeat(ravel(a), repeats, axis or 0)
    axis = normalize_axis_index(int(axis), a.ndim)
    if np.iterable(repeats):
        return take(a, np.repeat(np.arange(int(a.shape[axis])), np.asarray(repeats)), axis)
    return Traced(movement.repeat(a.value, as_extent(repeats), axis))


def sliding_window_view(
    x: Traced, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Traced:
    if writeable:
        raise refusal("writing through windows cannot be traced", "leave out writeable=True")
    window, axes = as_extents(window_shape), as_axes(axis, x.ndim, allow_duplicate=True)
    if len(window) != len(axes):
        raise ValueError(f"got {len(window)} window_shape elements for {len(axes)} axes")
    return x.view_by(lambda value: movement.sliding_windows(value, window, axes))


def array_split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    axis = normalize_axis_index(int(axis), ary.ndim)
    if np.iterable(indices_or_sections):
        cuts = list(indices_or_sections)
    elif (count := int(indices_or_sections)) > 0:
        each, extra = divmod(ary.shape[axis], count)
        cuts = [k * each + min(k, extra) for k in range(1, count)]
    else:
        raise ValueError("number sections must be larger than 0.")
    return [ary[(*[_ALL] * axis, slice(*ends))] for ends in zip([None, *cuts], [*cuts, None], strict=True)]


def split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    if not np.iterable(indices_or_sections) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def split_along(axis: int, least_ndim: int, ary: Traced, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < least_ndim:
        raise ValueError(f"this split only works on arrays of {least_ndim} or more dimensions")
    return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


def unstack(x: Traced, /, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))
