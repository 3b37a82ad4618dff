"""numpy's functions that pick elements by position or by a condition."""

from __future__ import annotations

import operator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.ir.dtype import INT64
from jittir.ir.index import Index
from jittir.ir.logic import maximum, minimum
from jittir.ir.values import cast
from jittir.trace import extremes, movement, shaping
from jittir.trace.array import Traced
from jittir.trace.dtypes import is_number
from jittir.trace.elementwise import delivered_whole
from jittir.trace.operands import all_traced, as_traced, as_type, common_type, program_of, stretched
from jittir.trace.program import ArrayValue, Point
from jittir.trace.refusals import not_traced, refusal
from jittir.trace.size import Size

_FEW_POSITIONS = 4
"""Up to so many are deleted by joining slices, which keeps the length symbolic."""
_FEW_TESTS = 32
"""With more values than this, `np.isin` is faster by sorting than by comparing each pair."""


def _positions(a: Traced, axis: int) -> Any:
    """0, 1, 2... along an axis, shaped to broadcast against `a`."""
    axis = normalize_axis_index(axis, a.ndim)
    line = a.program.stage("arange", [a.value.shape[axis]], np.dtype(np.int64), lambda p: cast(INT64, p[0]))
    return Traced(line)[(..., *[None] * (a.ndim - 1 - axis))]


def _triangle(m: Any, k: Any, is_lower: bool) -> Any:
    m = np.broadcast_to(m, m.shape * 2) if m.ndim == 1 else m
    keep = operator.le if is_lower else operator.ge
    return np.where(keep(_positions(m, -1) - _positions(m, -2), k), m, np.zeros((), m.dtype))


def tril(m: Traced, k: Any = 0) -> Any:
    return _triangle(m, k, is_lower=True)


def triu(m: Traced, k: Any = 0) -> Any:
    return _triangle(m, k, is_lower=False)


def diagonal(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    row, column = max(-int(offset), 0), max(int(offset), 0)

    def origin(point: Point) -> list[Index]:
        return [*point[:-1], point[-1] + row, point[-1] + column]

    def of(whole: ArrayValue) -> ArrayValue:
        *leading, rows, columns = whole.shape
        length = a.program.guards.for_shape(maximum(minimum(rows - row, columns - column), 0))
        return whole.moved("diagonal", (*leading, length), origin)

    return shaping.moveaxis(a, (axis1, axis2), (-2, -1)).view_by(of)


def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr = as_traced(program_of([arr, obj]), arr)
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    positions, extent = list(obj) if isinstance(obj, list | tuple) else [obj], arr.shape[axis]
    if len(positions) <= _FEW_POSITIONS and all(type(k) in (int, Size) for k in positions):
        for k in positions:
            if not -extent <= k < extent:
                raise IndexError(f"index {k} is out of bounds for axis {axis} with size {extent}")
        cuts = [-1, *sorted(k + extent if k < 0 else k for k in positions), extent]
        parts = [arr[(*[slice(None)] * axis, slice(low + 1, high))] for low, high in pairwise(cuts)]
        return Traced(movement.concatenate([part.value for part in parts], axis))
    obj = np.asarray(obj) if isinstance(obj, np.ndarray) else obj  # Refused if it is traced.
    return arr.take(np.delete(np.arange(int(arr.shape[axis])), obj), axis)


def _along_axis(arr: Any, indices: Any, axis: Any) -> tuple[Any, Any]:
    arr, indices = all_traced([arr, indices])
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return arr, tuple(indices if k == axis else _positions(arr, k) for k in range(arr.ndim))


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr, key = _along_axis(arr, indices, axis)
    return arr[key]


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None or not isinstance(arr, Traced):
        raise not_traced("this call of np.put_along_axis")
    arr[_along_axis(arr, indices, axis)[1]] = values


def fill_diagonal(a: Traced, val: Any, wrap: bool = False) -> None:
    if a.ndim != 2 or wrap or np.ndim(val):
        raise not_traced("this call of np.fill_diagonal")
    count = a.program.guards.minimum(*a.value.shape)
    value = as_type(a.program, val, a.dtype)
    a.scatter(lambda whole: whole.moved("diagonal", [count], lambda p: p * 2), partial(stretched, value))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("np.select needs as many choices as conditions, and at least one")
    choices = [*choicelist, default]
    program = program_of([*condlist, *choices])
    dtype = common_type(program, choices)
    # Unlike np.where, this takes a Python integer as an int64, and casts that.
    values = [as_traced(program, each).astype(dtype, casting="same_kind") for each in choicelist]
    result = as_traced(program, default).astype(dtype)
    for condition, value in zip(list(condlist)[::-1], values[::-1], strict=True):
        if as_traced(program, condition).dtype != bool:
            raise TypeError("the conditions of np.select should be boolean arrays")
        result = np.where(condition, value, result)
    return result


def first_extreme_by(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """`np.argmin` or `np.argmax`. A NaN counts as the extreme."""
    rank = a.ndim
    is_flat = axis is None or not rank
    a, axis = (a.ravel(), axis or 0) if is_flat else (a, operator.index(axis))
    first: Any = _first_extreme(ufunc, a, normalize_axis_index(axis, a.ndim))
    first = np.expand_dims(first, axis) if keepdims else first
    return delivered_whole((first.reshape((1,) * rank) if is_flat and keepdims else first).value, out)


def _first_extreme(ufunc: np.ufunc, a: Any, axis: int) -> Any:
    if axis == a.ndim - 1 and is_number(a.dtype) and (length := extremes.block_length(a.value)):
        blocks = Traced(extremes.extremes_of_blocks(a.value, "min" if ufunc is np.minimum else "max", length))
        chosen, extreme = _first_match(ufunc, blocks, axis), ufunc.reduce(blocks, axis)
        place = Traced(extremes.place_in_block(a.value, extreme.value, chosen.value, length))
        return chosen.astype(np.intp) * length + place
    return _first_match(ufunc, a, axis).astype(np.intp)


def _first_match(ufunc: np.ufunc, a: Any, axis: int) -> Any:
    is_extreme = (a == ufunc.reduce(a, axis, keepdims=True)) | (a != a)
    kind = np.dtype(np.int32 if a.shape[axis] < 2**31 else np.int64)
    beyond = Traced(as_type(a.program, a.shape[axis], kind))
    return np.where(is_extreme, _positions(a, axis).astype(kind), beyond).min(axis)


def diag(v: Any, k: int = 0) -> Any:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    line = np.pad(v, (max(k, 0), max(-k, 0)))
    square: Any = np.broadcast_to(line, line.shape * 2)
    return np.where(_positions(square, 1) - _positions(square, 0) == k, square, np.zeros((), v.dtype))


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if not isinstance(obj, int | np.integer) or isinstance(obj, bool):
        raise refusal("np.insert is traced for one position", "use np.concatenate")
    arr = as_traced(program := program_of([arr, obj, values]), arr)
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    if not -arr.shape[axis] <= obj <= arr.shape[axis]:
        raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {arr.shape[axis]}")
    new = Traced(as_type(program, values, arr.dtype))
    new = shaping.moveaxis(new[(*[None] * (arr.ndim - new.ndim), ...)], 0, axis)
    slab = stretched(new.value, movement.replaced(arr.value.shape, axis, new.value.shape[axis]))
    before, after = (arr[(*[slice(None)] * axis, part)].value for part in (slice(obj), slice(obj, None)))
    return Traced(movement.concatenate([before, slab, after], axis))


def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    element, tests = all_traced([element, test_elements])
    if tests.size > _FEW_TESTS:
        raise refusal(f"np.isin is traced for up to {_FEW_TESTS} values", "index a table of bools")
    return ((element[..., None] == tests.ravel()).any(-1) ^ invert)[...]
