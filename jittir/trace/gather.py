"""Indexing by integer arrays. Indices are checked before the function writes anything."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from jittir.ir.index import Index
from jittir.ir.logic import all_of, choice, ge, lt
from jittir.ir.stmt import Assert
from jittir.ir.values import widen
from jittir.trace.movement import astype, broadcast_point, broadcast_shape
from jittir.trace.program import ArrayValue, Point


def gather(value: ArrayValue, arrays: Mapping[int, ArrayValue], position: int) -> ArrayValue:
    """Each axis in `arrays` is indexed by its array. Their common shape goes to `position` in the result."""
    try:
        common = broadcast_shape(list(arrays.values()))
    except ValueError as error:
        raise IndexError(f"shape mismatch: indexing arrays: {error}") from None
    arrays = {axis: _as_indices(array) for axis, array in arrays.items()}
    # Broadcasting against an empty array leaves no index to check.
    if len(arrays) == 1 or all(value.program.guards.holds(ge(extent, 1)) for extent in common):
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
            indices.append(_position(array, broadcast_point(array, common, chosen), extent))
        return indices

    return value.moved("gather", (*others[:position], *common, *others[position:]), origin)


def checked_position(index: ArrayValue, extent: Index, axis: int) -> Index:
    """The position that a traced integer selects, after a check that it is in range."""
    _check(index := _as_indices(index), extent, axis)
    return _position(index, (), extent)


def _as_indices(array: ArrayValue) -> ArrayValue:
    """numpy casts indices to int64, so the largest uint64 means -1."""
    return astype(array, np.dtype(np.int64) if array.dtype.itemsize == 8 else array.dtype.newbyteorder("="))


def _position(indices: ArrayValue, point: Sequence[Index], extent: Index) -> Index:
    index = widen(indices.at(point))
    return choice(lt(index, 0), index + extent, index) if indices.dtype.kind == "i" else index


def _check(indices: ArrayValue, extent: Index, axis: int) -> None:
    guards = indices.program.guards
    if indices.dtype.itemsize <= 2:
        # An axis as long as the range of the index type, such as a table of 256, needs no check.
        covering = int(np.iinfo(indices.dtype).max) + 1
        if guards.example(extent) >= covering and guards.holds(ge(extent, covering)):
            return

    def check(point: Point) -> Assert:
        index = widen(indices.at(point))
        message = ("index ", index, f" is out of bounds for axis {axis} with size ", extent)
        return Assert(all_of([ge(index, -extent), lt(index, extent)]), message, "IndexError")

    indices.program.require("check_indices", indices.shape, check)
