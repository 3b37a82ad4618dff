"""`.strides`, `.flags` and `as_strided`.

A kernel takes arrays of any layout and is never told their strides. So reading them guards the layout, and
`as_strided` becomes a map between indices, which guards keep within the array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from jittir.ir.index import ZERO, Index, IndexVar, as_index, linear_sum, product
from jittir.ir.logic import eq, ge, in_range
from jittir.ir.traverse import substitute
from jittir.trace.array import Traced
from jittir.trace.forms import traced_form
from jittir.trace.guards import Guards
from jittir.trace.movement import require_nonnegative
from jittir.trace.program import ArrayValue, Point, Shape
from jittir.trace.refusals import not_traced, refusal
from jittir.trace.size import as_extents
from jittir.trace.strides import LazyStrides, dense_strides
from jittir.trace.views import Reshape, Transpose


def strides_of(array: Traced) -> Shape:
    """In terms of sizes alone. An input that has gaps keeps the strides that it has in the traced call."""
    guards, strides = array.program.guards, array.lazy_strides.get()
    base = array.base_array.strided()
    dense = dense_strides(base, _memory_order(base.strides, guards))
    meanings: dict[IndexVar, Index] = {}
    for stride, if_dense in zip(base.strides, dense, strict=True):
        if isinstance(var := stride.atom, IndexVar) and guards.is_stride(var):
            meanings[var] = if_dense if guards.agree(stride, if_dense) else as_index(guards.example(stride))
            guards.holds(eq(stride, meanings[var]))
    return tuple(substitute(stride, meanings) for stride in strides)


def _memory_order(strides: Shape, guards: Guards) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(guards.example(strides[axis])))


class Flags:
    """The stand-in for `ndarray.flags`. It knows those that follow from strides, and an input's OWNDATA."""

    __slots__ = ("_array", "_owns_data")

    def __init__(self, array: Traced, owns_data: Callable[[], bool] | None = None) -> None:
        self._array, self._owns_data = array, owns_data

    def __getitem__(self, name: str) -> bool:
        if name in ("O", "OWNDATA") and self._owns_data:
            return self._owns_data()
        orders = {"C": "C", "C_CONTIGUOUS": "C", "CONTIGUOUS": "C", "F": "F", "F_CONTIGUOUS": "F"}
        if not (wanted := (orders | {"FORTRAN": "F", "FORC": "CF"}).get(name)):
            raise not_traced(f"ndarray.flags[{name!r}]")
        return any(map(self._array.strided().is_contiguous, wanted))

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_") or not hasattr(np.empty(0).flags, name):
            raise AttributeError(name)
        return self[name.upper()]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            object.__setattr__(self, name, value)
        elif name == "writeable":
            self._array.setflags(value)
        else:
            raise not_traced(f"setting ndarray.flags.{name}")


@traced_form(np.lib.stride_tricks.as_strided)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    if not isinstance(x, Traced) or not x.ndim:
        return NotImplemented
    if strides is None and shape is not None and x.strided().is_contiguous("C"):
        wanted = as_extents(shape)
        strides = [as_index(x.itemsize) * product(wanted[k + 1 :]) for k in range(len(wanted))]
    else:
        strides = strides_of(x) if strides is None else as_extents(strides)
    extents, steps = x.value.shape if shape is None else as_extents(shape), tuple(strides)
    if len(steps) != len(extents):
        raise ValueError("mismatch in length of strides and shape")
    require_nonnegative(x.program, extents)
    if (view := _along_axes(x, (ZERO,) * x.ndim, extents, steps)) is None:
        view = _in_base(x, extents, steps)
    if view is None:
        raise refusal("this as_strided reaches outside its array", "use sliding_window_view")
    guards = x.program.guards
    view.is_one_to_one = partial(_is_one_to_one, extents, steps, guards) if writeable else None
    return view


def _is_one_to_one(shape: Shape, strides: Shape, guards: Guards) -> bool:
    """Whether each stride steps over all that the smaller ones reach."""
    reach = ZERO
    for axis in reversed(_memory_order(strides, guards)):
        step = strides[axis] if guards.holds(ge(strides[axis], 0)) else -strides[axis]
        if guards.holds(ge(shape[axis], 2)):
            if not guards.holds(ge(step, reach + 1)):
                return False
            reach += step * (shape[axis] - 1)
    return True


def _along_axes(x: Traced, start: Point, shape: Shape, strides: Shape) -> Traced | None:
    """The view, if each of its strides is some steps along the axes of `x`, and none leaves its axis."""
    guards, own, extents = x.program.guards, strides_of(x), x.value.shape
    steps = [_as_steps(stride, own, extents, guards) for stride in strides]
    if not all(guards.holds(ge(extent, 1)) for extent in shape):
        steps = [[ZERO] * x.ndim for _ in shape]
    elif any(len(each) != x.ndim for each in steps) or not all(
        _stays_within(start[axis], [each[axis] for each in steps], shape, extent, guards)
        for axis, extent in enumerate(extents)
    ):
        return None

    def origin(point: Point) -> list[Index]:
        moves = [
            [(at * each[axis], 1) for at, each in zip(point, steps, strict=True)] for axis in range(x.ndim)
        ]
        return [first + linear_sum(0, move) for first, move in zip(start, moves, strict=True)]

    def of(whole: ArrayValue) -> ArrayValue:
        return whole.moved("strided", shape, origin)

    return x.view_by(of, strides=LazyStrides(lambda: strides))


def _as_steps(stride: Index, own: Shape, extents: Shape, guards: Guards) -> list[Index]:
    """How far along each axis `stride` goes. Empty if it falls between elements."""
    steps = [ZERO] * len(own)
    for axis in _memory_order(own, guards):
        size = guards.example(own[axis])
        sign = 1 if size > 0 else -1
        is_used = 0 < abs(size) <= abs(guards.example(stride)) and guards.example(extents[axis]) > 1
        if is_used and guards.holds(ge(own[axis] * sign, 1)):
            steps[axis] = guards.for_shape(stride * sign // (own[axis] * sign))
            stride -= steps[axis] * own[axis]
    return steps if guards.agree(stride, 0) else []


def _stays_within(start: Index, steps: Sequence[Index], shape: Shape, extent: Index, guards: Guards) -> bool:
    low = high = start
    for step, count in zip(steps, shape, strict=True):
        reach = step * (count - 1)
        low, high = (low, high + reach) if guards.holds(ge(step, 0)) else (low + reach, high)
    return guards.holds(in_range(low, extent)) and guards.holds(in_range(high, extent))


def _in_base(x: Traced, shape: Shape, strides: Shape) -> Traced | None:
    """The view, from the flat memory of the array that `x` is a part of."""
    base, region = x.placement()
    guards, own = x.program.guards, strides_of(base)
    order = tuple(_memory_order(own, guards))
    if not all(map(guards.agree, own, dense_strides(base.value, order))) or base.dtype != x.dtype:
        return None
    first = region.origin([ZERO] * x.ndim)
    offset = linear_sum(0, [(index * stride, 1) for index, stride in zip(first, own, strict=True)])
    flat = base.view_by(Transpose(order)).view_by(
        Reshape((product(base.value.shape),)), strides=LazyStrides(lambda: (as_index(x.itemsize),))
    )
    return _along_axes(flat, (offset // x.itemsize,), shape, strides)
