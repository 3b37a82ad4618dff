"""Casts, broadcasts and other moves of an `ArrayValue`, each as a map from result to source indices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from jittir.ir.expr import Expr
from jittir.ir.index import ONE, ZERO, Index
from jittir.ir.logic import choice, ge, le, lt, select
from jittir.ir.stmt import Store
from jittir.limits import MAX_LOADED_INDEX, MAX_SUMMED_SIZES
from jittir.trace.dtypes import NumpyType, converted
from jittir.trace.guards import Guards
from jittir.trace.program import ArrayValue, Point, Program, Shape, block, store


def replaced(indices: Sequence[Index], axis: int, index: Index) -> Point:
    return *indices[:axis], index, *indices[axis + 1 :]


def astype(value: ArrayValue, dtype: NumpyType) -> ArrayValue:
    if dtype == value.dtype:
        return value
    return value.program.stage(
        "cast", value.shape, dtype, lambda p: converted(value.at(p), value.dtype, dtype)
    )


def broadcast_shape(values: Sequence[ArrayValue]) -> Shape:
    return common_shape([value.shape for value in values], values[0].program.guards)


def common_shape(shapes: Sequence[Shape], guards: Guards) -> Shape:
    shape = [ONE] * max(map(len, shapes))
    for own in shapes:
        for axis, extent in enumerate(own, len(shape) - len(own)):
            if extent == ONE or (shape[axis] != ONE and guards.agree(extent, shape[axis])):
                continue
            if guards.agree(shape[axis], 1):
                shape[axis] = extent
            elif not guards.agree(extent, 1):
                shown = " ".join(str(guards.show(other)) for other in shapes)
                raise ValueError(f"operands could not be broadcast together with shapes {shown}")
    return tuple(shape)


def broadcast_point(value: ArrayValue, shape: Shape, point: Point) -> list[Index]:
    """Where an element of `value`, broadcast to `shape`, comes from."""
    guards, skipped = value.program.guards, len(shape) - value.ndim
    axes = zip(value.shape, shape[skipped:], point[skipped:], strict=True)
    return [index if own != ONE and guards.agree(own, extent) else ZERO for own, extent, index in axes]


def broadcast_to(value: ArrayValue, shape: Shape) -> ArrayValue:
    guards = value.program.guards
    require_nonnegative(value.program, shape)
    pairs = zip(value.shape[::-1], shape[::-1], strict=False)
    if value.ndim > len(shape) or not all(
        own == ONE or guards.agree(own, to) or guards.agree(own, 1) for own, to in pairs
    ):
        shapes = guards.show(value.shape), guards.show(shape)
        raise ValueError("could not broadcast input array from shape {} into shape {}".format(*shapes))
    if shape == value.shape:
        return value
    return value.moved("broadcast", shape, lambda point: broadcast_point(value, shape, point))


def require_nonnegative(program: Program, extents: Sequence[Index]) -> None:
    if not all(program.guards.holds(ge(extent, 0)) for extent in extents):
        raise ValueError("negative dimensions are not allowed")


def concatenate(values: Sequence[ArrayValue], axis: int) -> ArrayValue:
    first, guards = values[0], values[0].program.guards
    starts = [ZERO]
    for position, value in enumerate(values):
        starts.append(starts[-1] + value.shape[axis])
        for other in range(first.ndim):
            if other != axis and not guards.agree(value.shape[other], first.shape[other]):
                raise ValueError(
                    "the input array dimensions must match but for the concatenation axis, and array "
                    f"{position} has shape {guards.show(value.shape)}, not {guards.show(first.shape)}"
                )

    def among(point: Point, low: int, high: int) -> Expr:
        if high - low == 1:
            return values[low].at(replaced(point, axis, point[axis] - starts[low]))
        middle = (low + high) // 2
        return select(lt(point[axis], starts[middle]), among(point, low, middle), among(point, middle, high))

    program, shape = first.program, replaced(first.shape, axis, starts[-1])
    if len(starts[-1].terms) <= MAX_SUMMED_SIZES:
        return program.stage("concatenate", shape, first.dtype, lambda point: among(point, 0, len(values)))
    # One formula for so many pieces of unknown length would take the passes too long to cut apart again.
    result = program.temporary("concatenate", shape, first.dtype)

    def copy(value: ArrayValue, start: Index, point: Point) -> Store:
        return store(result, replaced(point, axis, point[axis] + start), value.at(point))

    for value, start in zip(values, starts[:-1], strict=True):
        program.emit(
            block("concatenate", replaced(shape, axis, value.shape[axis]), partial(copy, value, start))
        )
    return result


def roll(value: ArrayValue, shift: Index, axis: int) -> ArrayValue:
    guards, extent = value.program.guards, value.shape[axis]
    if not guards.holds(ge(extent, 1)):
        return value
    if abs(shift.constant) > MAX_LOADED_INDEX:
        shift %= guards.pin(extent)  # At run time it might not fit 64 bits.
    if guards.holds(ge(shift, -extent)) and guards.holds(le(shift, extent)):
        shift = shift + extent if guards.holds(lt(shift, 0)) else shift
    else:
        shift = guards.for_shape(shift % extent)

    def origin(point: Point) -> Point:
        back = point[axis] - shift
        return replaced(point, axis, choice(lt(back, 0), back + extent, back))

    return value.moved("roll", value.shape, origin)


def tile(value: ArrayValue, counts: Shape) -> ArrayValue:
    require_nonnegative(value.program, counts)
    guards = value.program.guards

    def wrapped(index: Index, extent: Index, count: Index) -> Index:
        return index if count == ONE or not guards.holds(ge(extent, 1)) else index % extent

    shape = [extent * count for extent, count in zip(value.shape, counts, strict=True)]
    return value.moved("tile", shape, lambda point: list(map(wrapped, point, value.shape, counts)))


def repeat(value: ArrayValue, count: Index, axis: int) -> ArrayValue:
    require_nonnegative(value.program, [count])
    divisor = count if value.program.guards.holds(ge(count, 1)) else ONE
    shape = replaced(value.shape, axis, value.shape[axis] * count)
    return value.moved("repeat", shape, lambda point: replaced(point, axis, point[axis] // divisor))


def sliding_windows(value: ArrayValue, window: Shape, axes: Sequence[int]) -> ArrayValue:
    guards, shape = value.program.guards, list(value.shape)
    require_nonnegative(value.program, window)
    for axis, length in zip(axes, window, strict=True):
        if not guards.holds(le(length, shape[axis])):
            raise ValueError("window shape cannot be larger than input array shape")
        shape[axis] -= length - 1

    def origin(point: Point) -> list[Index]:
        indices = list(point[: value.ndim])
        for axis, offset in zip(axes, point[value.ndim :], strict=True):
            indices[axis] += offset
        return indices

    return value.moved("windows", (*shape, *window), origin)
