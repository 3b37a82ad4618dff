"""Indexing by integer arrays. Indices are checked before the function writes anything."""

from __future__ import annotations

from collections.abc import Mapping

from jittir.ir.index import Index
from jittir.ir.logic import all_of, choice, ge, lt
from jittir.ir.stmt import Assert, Stmt
from jittir.ir.values import widen
from jittir.trace.movement import broadcast_point, broadcast_shape
from jittir.trace.program import Point, Value, block


def gather(value: Value, arrays: Mapping[int, Value], position: int) -> Value:
    """Each axis in `arrays` is indexed by its array. Their common shape goes to `position` in the result."""
    try:
        common = broadcast_shape(list(arrays.values()))
    except ValueError as error:
        raise IndexError(f"shape mismatch: indexing arrays: {error}") from None
    for axis, indices in arrays.items():
        _check(indices, value.shape[axis], axis)
    others = [extent for axis, extent in enumerate(value.shape) if axis not in arrays]

    def origin(point: Point) -> list[Index]:
        chosen = point[position : position + len(common)]
        remaining = iter(point[:position] + point[position + len(common) :])
        indices = []
        for axis, extent in enumerate(value.shape):
            if (array := arrays.get(axis)) is None:
                indices.append(next(remaining))
                continue
            index = widen(array.at(broadcast_point(array, common, chosen)))
            indices.append(choice(lt(index, 0), index + extent, index) if array.dtype.kind == "i" else index)
        return indices

    return value.moved("gather", (*others[:position], *common, *others[position:]), origin)


def _check(indices: Value, extent: Index, axis: int) -> None:
    guards = indices.program.guards
    if indices.dtype.itemsize <= 2:
        covering = 1 << 8 * indices.dtype.itemsize - (indices.dtype.kind == "i")
        if guards.example(extent) >= covering and guards.holds(ge(extent, covering)):
            return

    def check(point: Point) -> Stmt:
        index = widen(indices.at(point))
        message = ("index ", index, f" is out of bounds for axis {axis} with size ", extent)
        return Assert(all_of([ge(index, -extent), lt(index, extent)]), message, "IndexError")

    indices.program.emit(block("check_indices", indices.shape, check), may_raise=True)
