"""MLIR's views. They extend numpy's: strides may be symbolic, and a reshape can be written through.

None of them asks about the value of a size, so what they emit holds for every size.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

from jittir.ir.expr import Expr
from jittir.ir.index import ONE, ZERO, Index
from jittir.ir.logic import all_of, eq, in_range, le, select
from jittir.trace import Traced
from jittir.trace.program import ArrayValue, Point, Shape
from jittir.trace.views import Array, Evaluate, Range, Reshape, Subscript, Transpose


@dataclass(frozen=True, slots=True, kw_only=True)
class SliceView(Subscript):
    """A strided slice. The ranges in `items` all have step 1; the real steps are in `strides`."""

    strides: tuple[Index, ...]

    def of(self, whole: ArrayValue) -> ArrayValue:
        def origin(point: Point) -> list[Index]:
            remaining = iter(point)
            return [
                item.start + next(remaining) * stride if isinstance(item, Range) else item or ZERO
                for item, stride in zip(self.items, self.strides, strict=True)
            ]

        return whole if self._is_all_of(whole) else whole.moved("slice", self.shape, origin)

    def written(self, whole: ArrayValue, part: ArrayValue) -> ArrayValue:
        """`whole` with this slice replaced by `part`. A symbolic stride has to be positive."""

        def formula(point: Point) -> Expr:
            inside, position = [], []
            for index, item, stride in zip(point, self.items, self.strides, strict=True):
                if isinstance(item, Range):
                    sign = -1 if (stride.value or 0) < 0 else 1
                    distance, step = (index - item.start) * sign, stride * sign
                    position.append(distance // step)
                    inside += [in_range(position[-1], item.count), le(distance % step, 0)]
                elif item is not None:
                    inside.append(eq(index, item))
            return select(all_of(inside), part.at(position), whole.at(point))

        if self._is_all_of(whole):
            return part
        return whole.program.stage("insert", whole.shape, whole.dtype, formula)

    def on(self, array: Array, evaluate: Evaluate) -> Array | None:
        steps = [evaluate(stride) for stride in self.strides]
        items = [
            replace(item, step=step) if isinstance(item, Range) else item
            for item, step in zip(self.items, steps, strict=True)
        ]
        return Subscript(tuple(items)).on(array, evaluate) if all(steps) else None

    def _is_all_of(self, whole: ArrayValue) -> bool:
        return self == whole_slice(whole.shape)


def whole_slice(shape: Shape) -> SliceView:
    return SliceView(tuple([Range(ZERO, extent, 1) for extent in shape]), strides=(ONE,) * len(shape))


@dataclass(frozen=True, slots=True, kw_only=True)
class Regroup(Reshape):
    """Joins each group of axes into one, or splits each axis into a group."""

    groups: tuple[tuple[int, ...], ...]
    divisors: Shape
    """The extents of the grouped axes, made safe to divide by where the array is empty."""
    joins: bool

    def of(self, whole: ArrayValue) -> ArrayValue:
        def origin(point: Point) -> list[Index]:
            indices = [ZERO] * whole.ndim
            for position, group in enumerate(self.groups):
                if self.joins:
                    flat = point[position]
                    for axis in group[:0:-1]:
                        indices[axis], flat = flat % self.divisors[axis], flat // self.divisors[axis]
                    indices[group[0]] = flat
                else:
                    for axis in group:
                        indices[position] = indices[position] * self.shape[axis] + point[axis]
            return indices

        return whole.moved("collapse" if self.joins else "expand", self.shape, origin)

    def written(self, whole: ArrayValue, part: ArrayValue) -> ArrayValue:
        return replace(self, shape=whole.shape, joins=not self.joins).of(part)


Step: TypeAlias = SliceView | Regroup | Transpose


class ShapedValue:
    """A tensor or a memref. Writing to a memref changes all that it is a view of, and their other views."""

    def __init__(self, contents: Traced, parent: tuple[ShapedValue, Step] | None = None) -> None:
        self.shape = contents.value.shape
        self.parent = parent
        self.steps: tuple[Step, ...] = (*parent[0].steps, parent[1]) if parent else ()
        """The chain of views from the underlying array to this one."""
        self._contents = contents
        self._derived_from = parent and parent[0].read()

    def view(self, step: Step) -> ShapedValue:
        return ShapedValue(self.read().view_by(step), (self, step))

    def read(self) -> Traced:
        """What it holds now. Later writes leave the result alone."""
        if self.parent and (whole := self.parent[0].read()) is not self._derived_from:
            self._contents, self._derived_from = whole.view_by(self.parent[1]), whole
        return self._contents

    def write(self, value: ArrayValue) -> None:
        # The shapes are equal, but may be spelled differently.
        value = whole_slice(self.shape).of(value)
        if self.parent:
            whole, step = self.parent
            whole.write(step.written(whole.read().value, value))
        else:
            self._contents = Traced(value)
