"""Resamples the innermost axis of many rows at once, with a row in each lane of a vector.

Along that axis each output has its own taps and weights, so a vector of outputs would have to gather both.
But all rows share them. With a band of rows transposed, a tap is one contiguous load times one weight,
whatever the scale, and every target can do that.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from math import prod

from jittir.ir.expr import Expr
from jittir.ir.index import ONE, as_index, ceil_div
from jittir.ir.logic import choice, ge, le, likely, lt
from jittir.ops.resampling.separable import stored
from jittir.trace.movement import replaced
from jittir.trace.program import ArrayValue, Point

_BAND = 16
"""Rows in a band: a 16-byte chunk of bytes, and the widest vector of 32-bit sums."""


def in_bands(
    value: ArrayValue, axis: int, resized: Collection[int], one_pass: Callable[[ArrayValue], ArrayValue]
) -> ArrayValue:
    """`one_pass(value)`, for a pass along `axis`, which is one of the `resized` axes."""
    if not _gains_from_bands(value, axis, resized):
        return one_pass(value)
    rows, band = axis - 1, as_index(_BAND)
    height = value.shape[rows]

    def transposed(point: Point) -> Expr:
        # The last band repeats the last row. That costs less than a second copy of the code for it.
        row = point[rows] * _BAND + point[-1]
        row = choice(likely(le(row, height - 1), cut=False), row, height - 1)
        return value.at(replaced(point[:-1], rows, row))

    shape = (*replaced(value.shape, rows, ceil_div(height, _BAND)), band)
    done = one_pass(stored(value.program, "band", shape, value.dtype, transposed))
    back = stored(
        value.program,
        "rows",
        (*done.shape[:axis], band, *done.shape[axis:-1]),
        done.dtype,
        lambda point: done.at((*point[:axis], *point[axis + 1 :], point[axis])),
    )
    return back.moved(
        "resampled",
        replaced(done.shape[:-1], rows, height),
        lambda point: (*point[:rows], point[rows] // _BAND, point[rows] % _BAND, *point[axis:]),
    )


def _gains_from_bands(value: ArrayValue, axis: int, resized: Collection[int]) -> bool:
    """The size of an axis that is resized is not asked about, since one kernel is to serve them all."""
    if axis == 0 or axis < max(resized):
        return False
    prefers, height = value.program.guards.prefers, value.shape[axis - 1]
    is_tall = (axis - 1 in resized and bool(height.terms)) or prefers(ge(height, _BAND // 2))
    return is_tall and prefers(lt(prod(value.shape[axis + 1 :], start=ONE), _BAND))
