"""The strides that a traced array would have in numpy.

They do not say how the kernel stores anything. They decide what numpy decides by them: whether `reshape`,
`ravel` or `astype` gives a view or a copy, and what `order="K"` and `order="A"` mean.

An input's strides are symbols, and each question about them becomes a guard. Most functions never ask one,
so strides are computed only on demand, and the trace of such a function serves inputs of any layout.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from jittir.ir.index import ONE, ZERO, Index, as_index, linear_sum
from jittir.ir.logic import eq, ge, gt
from jittir.trace.program import ArrayValue, Point, Shape


class LazyStrides:
    """Strides in bytes. `compute` may ask only for the strides of `sources`."""

    def __init__(
        self, compute: Callable[[], Shape], sources: Sequence[LazyStrides] = (), asks_fortran: bool = False
    ) -> None:
        self._compute, self._sources = compute, sources
        self._known: Shape | None = None
        self.asks_fortran: bool = asks_fortran or any(source.asks_fortran for source in sources)
        """Whether an explicit `order="F"` has a part in them."""

    @property
    def is_known(self) -> bool:
        return self._known is not None

    def get(self) -> Shape:
        # A chain of sources can be as long as the trace, which is too deep for recursion.
        pending = [self]
        while self._known is None:
            top = pending[-1]
            if unknown := [source for source in top._sources if source._known is None]:
                pending.append(unknown[0])
            else:
                pending.pop()._known = top._compute()
        return self._known


def dense_strides(value: ArrayValue, order: Iterable[int]) -> Shape:
    """For an array without gaps, whose axes lie in memory in `order`, outermost first."""
    strides, step = {}, as_index(value.dtype.itemsize)
    for axis in reversed(list(order)):
        strides[axis] = step
        step *= value.shape[axis]
    return tuple(strides[axis] for axis in range(value.ndim))


def long_axes(value: ArrayValue) -> list[int]:
    """The axes with several elements, or none if the array is empty. Only their strides matter."""
    guards = value.program.guards
    long = [axis for axis, extent in enumerate(value.shape) if guards.holds(ge(extent, 2))]
    return long if all(guards.holds(ge(extent, 1)) for extent in value.shape) else []


def axis_order(array: np.ndarray[Any, Any]) -> list[int]:
    """The axes of a real array, outermost first."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


@dataclass(frozen=True, slots=True, eq=False)
class StridedValue(ArrayValue):
    """An array with its strides. `moved` takes an affine map, and only works out the strides of that view."""

    strides: Shape

    def moved(
        self, name: str, shape: Iterable[Index], origin: Callable[[Point], Sequence[Index]]
    ) -> StridedValue:
        def offset(point: Iterable[Index]) -> Index:
            return linear_sum(
                0, [(i * step, 1) for i, step in zip(origin(tuple(point)), self.strides, strict=True)]
            )

        axes = range(len(shape := tuple(shape)))
        start = offset(ZERO for _ in axes)
        strides = [offset(ONE if k == axis else ZERO for k in axes) - start for axis in axes]
        return replace(self, shape=shape, strides=tuple(strides))

    def is_contiguous(self, order: str) -> bool:
        """numpy's flag for "C" or "F"."""
        dense = dense_strides(self, range(self.ndim)[:: 1 if order == "C" else -1])
        return all(self.program.guards.holds(eq(self.strides[k], dense[k])) for k in long_axes(self)[::-1])

    def reshaped_strides(self, shape: Shape) -> Shape | None:
        """The strides of a view with that shape in C order, or None if numpy has to copy."""
        holds = self.program.guards.holds
        # A chunk is a run of axes that one stride steps through. A new axis cannot span two chunks.
        chunks: list[tuple[Index, Index]] = []
        for axis in long_axes(self):
            count, stride = self.shape[axis], self.strides[axis]
            if chunks and holds(eq(chunks[-1][1], count * stride)):
                count *= chunks.pop()[0]
            chunks.append((count, stride))
        count, stride = chunks.pop() if chunks else (ONE, as_index(self.dtype.itemsize))
        strides, covered = [], ONE
        for extent in shape[::-1]:
            if chunks and holds(eq(covered, count)):
                (count, stride), covered = chunks.pop(), ONE
            strides.append(stride * covered)
            covered *= extent
            if chunks and holds(gt(covered, count)):
                return None
        return tuple(strides[::-1])

    def specimen(self) -> np.ndarray[Any, Any]:
        """A real array of zeros, from which numpy derives the same memory orders as from this one.

        numpy looks at contiguity, at which strides are 0 and at how the others rank. Those become guards.
        """
        guards = self.program.guards
        shape = guards.show(self.shape)
        if self.is_contiguous("C"):
            return np.zeros(shape, self.dtype)
        if self.is_contiguous("F"):
            return np.zeros(shape, self.dtype, "F")
        steps = {
            k: self.strides[k] * (1 if guards.holds(ge(self.strides[k], 0)) else -1) for k in long_axes(self)
        }
        ranked = sorted(steps, key=lambda axis: guards.example(steps[axis]))
        # Strides of 2, 4, 6... items keep the ranks and are not contiguous, yet take little memory.
        strides, stride = [0] * self.ndim, 0
        for axis, (smaller, step) in zip(
            ranked, pairwise([ZERO, *map(steps.__getitem__, ranked)]), strict=True
        ):
            if not guards.agree(step, smaller) and guards.holds(gt(step, smaller)):
                stride += 2 * self.dtype.itemsize
            strides[axis] = stride
        memory = np.zeros(stride * sum(shape) + self.dtype.itemsize, np.uint8)
        return np.ndarray(shape, self.dtype, memory, 0, strides)
