"""The ops for which numpy returns a view.

`of` traces a view, and `on` takes the same view of a real array. One that shows all of its parent also has
`written`, which gives the parent's value after a write to all of the view.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from jittir.ir.expr import Expr
from jittir.ir.index import ONE, ZERO, Index, ceil_div, product
from jittir.ir.logic import all_of, choice, ge, in_range, le, lt
from jittir.ir.node import Trait
from jittir.ir.stmt import Assert
from jittir.ir.values import reinterpret
from jittir.limits import MAX_LOADED_INDEX
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.gather import checked_position
from jittir.trace.guards import Guards
from jittir.trace.program import ArrayValue, Point, Program, Shape
from jittir.trace.scopes import ScopedGuards
from jittir.trace.size import as_extent

Array: TypeAlias = np.ndarray[Any, Any]
Evaluate: TypeAlias = Callable[[Index], int]


@dataclass(frozen=True, slots=True)
class Range:
    start: Index
    count: Index
    step: int


@dataclass(frozen=True, slots=True)
class Subscript:
    """Basic indexing: for each axis a range or one position, with None where an axis is added."""

    items: tuple[Range | Index | None, ...]
    depends_on_data: bool = False

    @property
    def shape(self) -> Shape:
        return tuple(
            ONE if item is None else item.count for item in self.items if not isinstance(item, Index)
        )

    def of(self, whole: ArrayValue) -> ArrayValue:
        def origin(point: Point) -> list[Index]:
            indices, remaining = [], iter(point)
            for item in self.items:
                index = item if isinstance(item, Index) else next(remaining)
                if item is not None:
                    indices.append(item.start + index * item.step if isinstance(item, Range) else index)
            return indices

        return whole if self.is_whole(whole.shape) else whole.moved("slice", self.shape, origin)

    def is_whole(self, shape: Shape) -> bool:
        return self.items == tuple(Range(ZERO, extent, 1) for extent in shape)

    def on(self, array: Array, evaluate: Evaluate) -> Array | None:
        key: list[Any] = []
        for item in self.items:
            if isinstance(item, Range):
                start, count = evaluate(item.start), evaluate(item.count)
                stop = start + count * item.step
                key.append(slice(start, stop if stop >= 0 else None, item.step) if count else slice(0, 0))
            else:
                key.append(item and evaluate(item))
        return array[(*key, ...)]


@dataclass(frozen=True, slots=True)
class Transpose:
    axes: tuple[int, ...]

    def of(self, whole: ArrayValue) -> ArrayValue:
        if self.axes == tuple(range(whole.ndim)):
            return whole
        shape = [whole.shape[axis] for axis in self.axes]
        return whole.moved("transpose", shape, lambda point: [point[k] for k in self._inverse])

    def written(self, whole: ArrayValue, part: ArrayValue) -> ArrayValue:
        return Transpose(self._inverse).of(part)

    def on(self, array: Array, evaluate: Evaluate) -> Array | None:
        return array.transpose(self.axes)

    @property
    def _inverse(self) -> tuple[int, ...]:
        return tuple(self.axes.index(axis) for axis in range(len(self.axes)))


@dataclass(frozen=True, slots=True)
class Reshape:
    """In C order. Whether numpy gives a view or a copy depends on strides."""

    shape: Shape

    def of(self, whole: ArrayValue) -> ArrayValue:
        guards = whole.program.guards
        if self.shape == whole.shape:
            return whole
        if not all(guards.holds(ge(extent, 1)) for extent in whole.shape):
            return whole.moved("reshape", self.shape, lambda point: [ZERO] * whole.ndim)

        def origin(point: Point) -> list[Index]:
            indices = [ZERO] * whole.ndim
            for old, new in _matching_groups(whole.shape, self.shape, guards):
                flat = ZERO
                for axis in new:
                    flat = flat * self.shape[axis] + point[axis]
                for axis in old[:0:-1]:
                    indices[axis], flat = flat % whole.shape[axis], flat // whole.shape[axis]
                if old:
                    indices[old[0]] = flat
            return indices

        return whole.moved("reshape", self.shape, origin)

    def written(self, whole: ArrayValue, part: ArrayValue) -> ArrayValue:
        return Reshape(whole.shape).of(part)

    def joins_axes(self, whole: ArrayValue) -> bool:
        """A reshape that only splits axes is a view whatever the strides."""
        return any(len(old) > 1 for old, _ in _matching_groups(whole.shape, self.shape, whole.program.guards))

    def on(self, array: Array, evaluate: Evaluate) -> Array | None:
        shape = [evaluate(extent) for extent in self.shape]
        try:
            return array.reshape(shape, copy=False)
        except ValueError:
            return None


@dataclass(frozen=True, slots=True)
class Retype:
    """The same bytes as another dtype of the same size."""

    dtype: NumpyType

    def of(self, whole: ArrayValue) -> ArrayValue:
        if self.dtype == whole.dtype:
            return whole
        kind = ir_type(self.dtype)
        return whole.program.stage("view", whole.shape, self.dtype, lambda p: reinterpret(kind, whole.at(p)))

    def written(self, whole: ArrayValue, part: ArrayValue) -> ArrayValue:
        return Retype(whole.dtype).of(part)

    def on(self, array: Array, evaluate: Evaluate) -> Array | None:
        return array.view(self.dtype)


ViewStep: TypeAlias = Subscript | Transpose | Reshape | Retype


def _matching_groups(old: Shape, new: Shape, guards: Guards) -> list[tuple[list[int], list[int]]]:
    """Pairs up runs of old and new axes with equally many elements. Each pair is reshaped on its own."""
    pending = [[axis for axis, extent in enumerate(shape) if extent != ONE] for shape in (old, new)]
    groups = []
    while pending[0] or pending[1]:
        group: tuple[list[int], list[int]] = [], []
        counts = [ONE, ONE]
        while (pending[0] or pending[1]) and not (group[0] and group[1] and guards.agree(*counts)):
            is_behind = guards.example(counts[0]) <= guards.example(counts[1])
            side = 0 if pending[0] and (is_behind or not pending[1]) else 1
            group[side].append(pending[side].pop(0))
            counts[side] *= (old, new)[side][group[side][-1]]
        groups.append(group)
    return groups


def reshape_to(value: ArrayValue, requested: Sequence[Index]) -> Reshape:
    """Resolves an extent of -1, and raises numpy's errors for a shape that does not fit."""
    guards, total = value.program.guards, product(value.shape)
    unknown = [axis for axis, extent in enumerate(requested) if guards.holds(lt(extent, 0))]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    if not unknown and not any(extent.terms for extent in requested):
        # A constant target fixes the number of elements, so symbolic extents would gain little.
        for extent in value.shape:
            guards.pin(extent)
    shape = list(requested)
    known = [extent for axis, extent in enumerate(requested) if axis not in unknown]
    if unknown and all(guards.holds(ge(extent, 1)) for extent in known):
        remaining, divisors = list(value.shape), []
        for extent in known:
            # An equal extent cancels even where it is another formula of the same sizes.
            related = (other for other in remaining if other.terms and other.free == extent.free)
            twin = (
                extent if extent in remaining else next(filter(partial(guards.agree, extent), related), None)
            )
            divisors.append(extent) if twin is None else remaining.remove(twin)
        shape[unknown[0]] = guards.for_shape(product(remaining) // product(divisors))
    elif unknown:
        total = -ONE
    if not guards.agree(product(shape), total):
        size = guards.example(product(value.shape))
        raise ValueError(f"cannot reshape array of size {size} into shape {guards.show(tuple(requested))}")
    return Reshape(tuple(shape))


def subscript_of(value: ArrayValue, key: Sequence[Any]) -> Subscript:
    """`key` has no ellipsis. For each axis it has a slice, an integer or a traced scalar."""
    guards, axes = value.program.guards, iter(enumerate(value.shape))
    items: list[Range | Index | None] = []
    for item in key:
        if item is None:
            items.append(None)
            continue
        axis, extent = next(axes)
        if isinstance(item, slice):
            items.append(_range(value.program, item, extent))
            continue
        if isinstance(item, ArrayValue):
            items.append(checked_position(item, extent, axis))
            continue
        index = as_extent(item)
        position = _from_start(guards, index, extent)
        is_inside = guards.decide(inside := in_range(position, extent))
        if is_inside is None:
            message = ("index ", index, f" is out of bounds for axis {axis} with size ", extent)
            value.program.emit(Assert(inside, message, "IndexError"), may_raise=True)
            guards.scope.known.append(inside)
        elif not is_inside:
            shown, size = guards.show((index, extent))
            raise IndexError(f"index {shown} is out of bounds for axis {axis} with size {size}")
        items.append(position)
    indices = [
        part for item in items for part in ((item.start, item.count) if isinstance(item, Range) else [item])
    ]
    depends_on_data = any(
        index and (index.traits & Trait.LOAD or guards.is_loaded(index)) for index in indices
    )
    return Subscript(tuple(items), depends_on_data)


def _from_start(guards: ScopedGuards, index: Index, extent: Index) -> Index:
    return _chosen(guards, lt(index, 0), lambda: index + extent, lambda: index)


def _chosen(
    guards: ScopedGuards, condition: Expr, then: Callable[[], Index], otherwise: Callable[[], Index]
) -> Index:
    """A choice that a guard makes, or else the kernel: in each turn of a loop, or for each loaded integer."""
    if (outcome := guards.decide(condition)) is None:
        return choice(condition, then(), otherwise())
    return then() if outcome else otherwise()


def _range(program: Program, item: slice, extent: Index) -> Range:
    guards = program.guards
    step = 1 if item.step is None else guards.pin(as_extent(item.step))
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if abs(step) > MAX_LOADED_INDEX and guards.holds(le(extent, MAX_LOADED_INDEX)):
        step = MAX_LOADED_INDEX if step > 0 else -MAX_LOADED_INDEX  # Picks the same, and fits 64 bits.
    least, most = (ZERO, extent) if step > 0 else (-ONE, extent - 1)

    def clipped(index: Index | None, default: Index) -> Index:
        if index is None:
            return default
        from_end = partial(guards.maximum, index + extent, least)
        from_start = partial(guards.minimum, index, most)
        return _chosen(guards, lt(index, 0), from_end, from_start)

    first, last = (None if given is None else as_extent(given) for given in (item.start, item.stop))
    is_window = first and last and guards.is_loaded(first) and not guards.is_loaded(last - first)
    if first and last and is_window and step > 0 and guards.expects_fit:
        guards.speculate(all_of([ge(first, 0), le(first, extent), ge(last, 0), le(last, extent)]))
        guards.has_assumed_fit = True
    start, stop = clipped(first, least if step > 0 else most), clipped(last, most if step > 0 else least)
    distance = guards.maximum(stop - start if step > 0 else start - stop, ZERO)
    count = guards.for_shape(ceil_div(distance, abs(step)))
    if guards.is_loaded(count):
        # With a variable for each, later proofs see two plain numbers, and not the clamps behind them.
        start = program.let("start", start, ZERO, lambda var: all_of([ge(var, least), le(var, most)]))
        room = extent - start if step > 0 else start + 1
        count = program.let("count", count, extent, lambda var: all_of([ge(var, 0), le(var, room)]))
    return Range(start, count, 1 if count.value in (0, 1) else step)
