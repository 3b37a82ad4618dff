"""Sorting, medians and percentiles of a few elements, as networks of minima and maxima.

A network has no branches, so it vectorizes across the other axes. The exchanges that do not lead to a wanted
rank are never part of an expression, and cost nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.ir.expr import Expr
from jittir.ir.index import as_index
from jittir.ir.logic import lt, select
from jittir.limits import MAX_SORTED_ELEMENTS
from jittir.trace.array import Traced
from jittir.trace.elementwise import delivered_whole, require_numbers
from jittir.trace.program import ArrayValue, Point
from jittir.trace.refusals import refusal
from jittir.trace.shaping import as_axes, expand_dims, moveaxis
from jittir.trace.ufuncs import ELEMENTWISE

_MINIMUM, _MAXIMUM = ELEMENTWISE["minimum"], ELEMENTWISE["maximum"]


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """The pairs of Batcher's odd-even merge sort, which merges sorted runs of 1, 2, 4... elements."""
    run = 1
    while run < count:
        for distance in (run >> k for k in range(run.bit_length())):
            for low in range(count - distance):
                is_in_one_merge = low // (2 * run) == (low + distance) // (2 * run)
                if is_in_one_merge and (low // distance % 2 == 0) == (distance == run):
                    yield low, low + distance
        run *= 2


def _sorted(items: Sequence[Expr], minimum: Callable[..., Expr] = _MINIMUM) -> list[Expr]:
    items = list(items)
    for low, high in _exchanges(len(items)):
        items[low], items[high] = minimum(items[low], items[high]), _MAXIMUM(items[low], items[high])
    return items


def ranked(rows: Sequence[Sequence[Expr]], rank: int) -> Expr:
    """The element of that rank in a grid, or NaN if there is one among them.

    Once the rows and then the columns are sorted, most elements have too many others on one side of them to
    have this rank. Windows in neighbouring rows of an image also share the sorting of their rows.
    """
    columns = [_sorted(column) for column in zip(*map(_sorted, rows), strict=True)]
    height, width = len(rows), len(columns)
    candidates, below = [], 0
    for x, y in np.ndindex(width, height):
        if (width - x) * (height - y) > height * width - rank:
            below += 1
        elif (x + 1) * (y + 1) <= rank + 1:
            candidates.append(columns[x][y])
    return _sorted(candidates)[rank - below]


def _few(a: Traced, axes: Sequence[int], what: str) -> tuple[ArrayValue, list[int]]:
    """`a` with `axes` last, and their extents."""
    require_numbers(what, [a.dtype.newbyteorder("="), a.dtype])
    guards, extents = a.program.guards, tuple([a.value.shape[axis] for axis in axes])
    if not (0 < math.prod(guards.show(extents)) <= MAX_SORTED_ELEMENTS and a.dtype.isnative):
        raise refusal(
            f"{what} is traced for 1 to {MAX_SORTED_ELEMENTS} elements at a time",
            "call it outside the jitted function",
        )
    return moveaxis(a, axes, range(-len(axes), 0)).value, [guards.pin(extent) for extent in extents]


def _elements(value: ArrayValue, outer: Point, extents: Sequence[int]) -> list[Expr]:
    return [value.at((*outer, *map(as_index, inner))) for inner in np.ndindex(*extents)]


def _rank_of(value: ArrayValue, extents: Sequence[int], rank: int) -> Any:
    width = extents[-1] if extents else 1

    def formula(point: Point) -> Expr:
        items = _elements(value, point, extents)
        return ranked([items[start : start + width] for start in range(0, len(items), width)], rank)

    return Traced(value.program.stage("rank", value.shape[: value.ndim - len(extents)], value.dtype, formula))


def sort(a: Traced, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    np.sort([0], kind=kind, stable=stable)
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    value, extents = _few(a, [axis], "np.sort")

    def among(items: list[Expr], first: int, point: Point) -> Expr:
        if not (half := len(items) // 2):
            return items[0]
        lower, upper = among(items[:half], first, point), among(items[half:], first + half, point)
        return select(lt(point[-1], first + half), lower, upper)

    def formula(point: Point) -> Expr:
        # `fmin` leaves each NaN to the maximum, which puts it last.
        return among(_sorted(_elements(value, point[:-1], extents), ELEMENTWISE["fmin"]), 0, point)

    shape = (*value.shape[:-1], as_index(extents[0]))
    return moveaxis(Traced(a.program.stage("sort", shape, a.dtype, formula)), -1, axis).copy()  # type: ignore[no-any-return]


def median(a: Traced, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Traced:
    value, extents = _few(a, axes := as_axes(axis, a.ndim), "np.median")
    half, is_odd = divmod(math.prod(extents), 2)
    middle = _rank_of(value, extents, half)
    if is_odd:
        result = middle if a.dtype.kind == "f" else middle.astype(float)
    else:
        result = np.stack([_rank_of(value, extents, half - 1), middle]).mean(0)
    return delivered_whole((expand_dims(result, axes) if keepdims else result).value, out)


def quantile_by(
    function: Any, whole: int, a: Traced, q: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    """`np.quantile`, whose `q` is a part of 1, or `np.percentile`, where it is a part of 100."""
    if type(q) not in (int, float) or not isinstance(a, Traced) or a.dtype.kind == "b":
        raise refusal(
            f"np.{function.__name__} is traced for one constant q", "call it outside the jitted function"
        )
    value, extents = _few(a, axes := as_axes(axis, a.ndim), f"np.{function.__name__}")
    dtype, last = function(np.zeros(2, a.dtype), q).dtype, math.prod(extents) - 1
    rank, weight = divmod(last * (q / whole), 1)
    low, high = (_rank_of(value, extents, min(int(rank) + k, last)) for k in (0, 1))
    if dtype.kind != "f":
        result = low
    else:
        # numpy interpolates from the nearer end.
        result = low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)
    return delivered_whole((expand_dims(result, axes) if keepdims else result).astype(dtype).value, None)
