"""Resampling one axis at a time, through tables.

Each output index has a first source index and a row of weights. The tables are stages like any other,
computed from the sizes at run time, so one kernel serves every size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jittir.ir.dtype import INT32, DType
from jittir.ir.index import ONE, Index, IndexVar
from jittir.ir.logic import TRUE, maximum, minimum
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt, seq
from jittir.ops.resampling.arithmetic import Number, double
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.movement import replaced
from jittir.trace.program import ArrayValue, Point, Program, block, store


class Span(NamedTuple):
    """One axis of a resize. Coordinates are the source's, in which pixel `j` lies between `j` and `j + 1`."""

    axis: int
    size: Index
    """The extent of the result."""
    start: Number
    length: Number
    """With `start`, the part that is resized."""
    origin: Index
    extent: Index
    """The array at hand holds `extent` pixels of the source, from `origin` on. No others are read."""

    @property
    def scale(self) -> Number:
        """Source pixels for each pixel of the result."""
        return self.length / double(self.size)

    def centre(self, index: Index) -> Number:
        return self.start + (double(index) + 0.5) * self.scale

    def position(self, pixel: Number) -> Number:
        """The index in the array at hand that is nearest to a pixel of the source."""
        return (pixel - double(self.origin)).clamp(0, double(self.extent - 1)).to(INT32)


class Taps(NamedTuple):
    """Output `i` is the sum over `k` of `weights[k, i]` times the input at `first[i] + k`."""

    axis: int
    first: ArrayValue
    weights: ArrayValue


def element(array: ArrayValue, *point: Index) -> Number:
    return Number(array.at(point))


def stage(
    program: Program, name: str, shape: Sequence[Index], dtype: DType, formula: Callable[..., Number]
) -> ArrayValue:
    """An array of `formula(*point)`, converted to `dtype`."""
    return program.stage(name, shape, np.dtype(str(dtype)), lambda point: formula(*point).to(dtype).expr)


def summed(
    program: Program,
    name: str,
    shape: Sequence[Index],
    count: Index,
    initial: Number,
    term: Callable[[Point, Index], Number],
) -> ArrayValue:
    """At each point, `initial` plus `term(point, k)` for each `k` below `count`, added in order."""
    total, k = program.temporary(name, shape, np.dtype(str(initial.expr.dtype))), IndexVar("tap")

    def body(point: Point) -> Stmt:
        update = store(total, point, (element(total, *point) + term(point, k.index)).expr)
        return seq([store(total, point, initial.expr), For(k, count, update)])

    program.emit(block(name, shape, body))
    return total


def tap_windows(
    program: Program, span: Span, width: Number, lowest: Callable[[Index], Number]
) -> tuple[ArrayValue, Index]:
    """The table of first indices and the number of taps, for a filter that reads `width` pixels at most.

    `lowest(i)` is the first pixel that output `i` needs. At the rim the taps slide inwards, so that every
    output has as many and none needs a test. The extra ones are to get weight 0.
    """
    wanted = width.ceil().to(INT32).index
    if wanted.traits & Trait.LOAD:
        wanted = program.let("taps", wanted, ONE, lambda _: TRUE)
    count = minimum(maximum(wanted, ONE), span.extent)
    sliding = span._replace(extent=span.extent - count + 1)
    return stage(program, "first_tap", [span.size], INT32, lambda i: sliding.position(lowest(i))), count


def weighted_sum(
    value: ArrayValue, taps: Taps, initial: Number, product: Callable[[Number, Number, Point], Number]
) -> ArrayValue:
    """One pass along `taps.axis`. `product` takes a pixel and its weight, and the point of the result."""
    axis, (count, size) = taps.axis, taps.weights.shape

    def term(point: Point, k: Index) -> Number:
        # The table is in range already. The clamp shows that to the prover, so that no tap needs a check.
        first = maximum(minimum(element(taps.first, point[axis]).index, value.shape[axis] - count), 0)
        source = replaced(point, axis, first + k)
        pixel = element(value, *source).to(initial.expr.dtype)
        return product(pixel, element(taps.weights, k, point[axis]), point)

    return summed(value.program, "resample", replaced(value.shape, axis, size), count, initial, term)


def picked(value: ArrayValue, tables: dict[int, ArrayValue]) -> ArrayValue:
    """Along each axis in `tables`, the elements at the indices that its table lists."""
    shape = [tables[axis].shape[0] if axis in tables else extent for axis, extent in enumerate(value.shape)]

    def origin(point: Point) -> list[Index]:
        return [element(tables[axis], i).index if axis in tables else i for axis, i in enumerate(point)]

    return value.moved("nearest", shape, origin)


def rounded(value: ArrayValue, dtype: NumpyType) -> ArrayValue:
    """Floats as `dtype`. An integer is the nearest one that the type holds, with halves going to even."""
    target = ir_type(dtype)

    def formula(*point: Index) -> Number:
        number = element(value, *point)
        return number.rint().to(INT32).clamp(*target.limits) if target.is_integer else number

    return value if value.dtype == dtype else stage(value.program, "round", value.shape, target, formula)
