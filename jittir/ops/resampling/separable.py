"""Resampling one axis at a time, through tables.

Each output index has a first source index and a row of weights. The tables are stages like any other,
computed from the sizes at run time, so one kernel serves every size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jittir.analysis.nests import perfect_nest, rebuild_nest
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import FLOAT32, INT32, DType
from jittir.ir.expr import Load
from jittir.ir.index import ONE, Index, IndexVar, as_index
from jittir.ir.logic import TRUE, maximum, minimum
from jittir.ir.node import Trait
from jittir.ir.stmt import STORED, Allocate, Block, For, Stmt, Store, seq
from jittir.ir.values import reinterpret
from jittir.ops.resampling.arithmetic import Number, double
from jittir.trace.dtypes import NumpyType
from jittir.trace.movement import replaced
from jittir.trace.program import ArrayValue, Formula, Point, Program, block, store

_ROUNDER = np.float32(1.5 * 2**23)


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
    is_fixed: bool = False
    """Whether there are always the same few taps. They are then unrolled, and may lie past the edge."""

    def pixel(self, value: ArrayValue, point: Point, k: Index) -> Number:
        """Tap `k` of the result at `point`."""
        first, extent = element(self.first, point[self.axis]).index, value.shape[self.axis]
        # Sliding taps are in range already. The clamp shows that to the prover, so that none needs a check.
        places = extent - self.weights.shape[0] + 1
        index = clamped(first + k, extent) if self.is_fixed else clamped(first, places) + k
        return element(value, *replaced(point, self.axis, index))


def element(array: ArrayValue, *point: Index) -> Number:
    return Number(array.at(point))


def clamped(index: Index, extent: Index) -> Index:
    return maximum(minimum(index, extent - 1), 0)


def stage(
    program: Program, name: str, shape: Sequence[Index], dtype: DType, formula: Callable[..., Number]
) -> ArrayValue:
    """An array of `formula(*point)`, converted to `dtype`."""
    return program.stage(name, shape, np.dtype(str(dtype)), lambda point: formula(*point).to(dtype).expr)


def stored(
    program: Program, name: str, shape: Sequence[Index], dtype: NumpyType, formula: Formula
) -> ArrayValue:
    """A stage that is not inlined, because its readers need it as it lies in memory."""
    result = program.temporary(name, shape, dtype)
    loops, inner = perfect_nest(block(name, shape, lambda point: store(result, point, formula(point))))
    assert isinstance(inner, Block)
    program.emit(rebuild_nest(loops, replace(inner, annotations=inner.annotations.set(STORED, True))))
    return result


class Sum(NamedTuple):
    """How a pass adds up its taps. Each function also gets the point of the result."""

    initial: Number
    dtype: DType
    """Of the result."""
    product: Callable[[Number, Number, Point], Number] = lambda pixel, weight, _: pixel * weight
    finished: Callable[[Number, Point], Number] = lambda total, _: total


def summed(
    program: Program,
    name: str,
    shape: Sequence[Index],
    count: Index,
    how: Sum,
    term: Callable[[Point, Index], Number],
    is_unrolled: bool = False,
) -> ArrayValue:
    """At each point, the sum of `term(point, k)` for each `k` below `count`, added in order."""
    if is_unrolled:

        def formula(*point: Index) -> Number:
            return how.finished(
                sum([term(point, as_index(k)) for k in range(count.constant)], how.initial), point
            )

        return stage(program, name, shape, how.dtype, formula)
    result, k = program.temporary(name, shape, np.dtype(str(how.dtype))), IndexVar("tap")
    variable = new_buffer("total", how.initial.expr.dtype, ())
    total = Number(Load(variable, ()))

    def body(point: Point) -> Stmt:
        update = Store(variable, (), (total + term(point, k.index)).expr)
        finish = store(result, point, how.finished(total, point).to(how.dtype).expr)
        return Allocate(variable, seq([Store(variable, (), how.initial.expr), For(k, count, update), finish]))

    program.emit(block(name, shape, body))
    return result


def tap_windows(
    program: Program, span: Span, width: Number, lowest: Callable[[Index], Number], is_fixed: bool = False
) -> tuple[ArrayValue, Index]:
    """The table of first indices and the number of taps, for a filter that reads `width` pixels at most.

    `lowest(i)` is the first pixel that output `i` needs. Every output has as many taps, and extra ones are
    to get weight 0. At the rim they slide inwards, so that none needs a test, unless their number `is_fixed`.
    """
    wanted = width.ceil().to(INT32).index
    if is_fixed:
        return stage(
            program, "first_tap", [span.size], INT32, lambda i: lowest(i) - double(span.origin)
        ), wanted
    if wanted.traits & Trait.LOAD:
        wanted = program.let("taps", wanted, ONE, lambda _: TRUE)
    count = minimum(maximum(wanted, ONE), span.extent)
    sliding = span._replace(extent=span.extent - count + 1)
    return stage(program, "first_tap", [span.size], INT32, lambda i: sliding.position(lowest(i))), count


def weighted_sum(value: ArrayValue, taps: Taps, how: Sum) -> ArrayValue:
    """One pass along `taps.axis`."""
    count, size = taps.weights.shape

    def term(point: Point, k: Index) -> Number:
        pixel = taps.pixel(value, point, k).to(how.initial.expr.dtype)
        return how.product(pixel, element(taps.weights, k, point[taps.axis]), point)

    shape = replaced(value.shape, taps.axis, size)
    return summed(value.program, "resample", shape, count, how, term, taps.is_fixed)


def picked(value: ArrayValue, tables: dict[int, ArrayValue]) -> ArrayValue:
    """Along each axis in `tables`, the elements at the indices that its table lists."""
    shape = [tables[axis].shape[0] if axis in tables else extent for axis, extent in enumerate(value.shape)]

    def origin(point: Point) -> list[Index]:
        return [element(tables[axis], i).index if axis in tables else i for axis, i in enumerate(point)]

    return value.moved("nearest", shape, origin)


def rounded(number: Number, dtype: DType) -> Number:
    """A sum of pixels as `dtype`. An integer is the nearest one that the type holds; halves go to even."""
    if not dtype.is_integer:
        return number.to(dtype)
    if number.expr.dtype != FLOAT32:
        return number.rint().to(INT32).clamp(*dtype.limits).to(dtype)
    # Such a sum is far below 2**22, so this addition rounds it and leaves it in the low bits.
    whole = Number(reinterpret(INT32, (number + float(_ROUNDER)).expr)) - int(_ROUNDER.view(np.int32))
    return whole.clamp(*dtype.limits).to(dtype)
