"""`x[key]`, `x[key] = value` and `np.take`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.ir.index import ONE
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.elementwise import delivered, where
from jittir.trace.gather import gather
from jittir.trace.operands import as_traced, as_type, as_value, program_of
from jittir.trace.program import Program, Value
from jittir.trace.refusals import refusal
from jittir.trace.size import Size
from jittir.trace.views import Reshape, subscript_of

_ALL = slice(None)


def get_item(array: Traced, key: Any) -> Traced:
    given = _items(array.program, key)
    items = _for_every_axis(given, array.ndim)
    if not any(isinstance(item, Value) for item in items):
        view = array.view_by(subscript_of(array.value, items))
        is_element = not view.ndim and not any(item is Ellipsis for item in given)
        return Traced(view.value, is_scalar=True) if is_element else view
    # Beside an array, an integer counts as one too, and that decides where the indexed axes go.
    advanced = [
        k for k, item in enumerate(given) if not (item is None or item is Ellipsis or isinstance(item, slice))
    ]
    basic = subscript_of(array.value, [_ALL if isinstance(item, Value) else item for item in items])
    kept = [item for item in items if item is None or isinstance(item, slice | Value)]
    arrays = {axis: item for axis, item in enumerate(kept) if isinstance(item, Value)}
    are_adjacent = advanced[-1] - advanced[0] < len(advanced)
    return delivered(gather(basic.of(array.value), arrays, min(arrays) if are_adjacent else 0))


def set_item(array: Traced, key: Any, new: Any) -> None:
    program = array.program
    if array.is_scalar:
        raise TypeError("a numpy scalar does not support item assignment")
    if isinstance(key, np.ndarray) and key.dtype == bool and key.shape == array.shape[: key.ndim]:
        value = as_type(program, new, array.dtype)
        if not value.ndim:
            mask = as_traced(program, key)[(..., *[None] * (array.ndim - key.ndim))]
            array.write(movement.astype(where(mask, Traced(value), array).value, array.dtype))
            return
    items = _for_every_axis(_items(program, key), array.ndim)
    if any(isinstance(item, Value) for item in items):
        raise refusal(
            "assigning through an index array cannot be traced", "assign to slices, or use np.where"
        )
    target = subscript_of(array.value, items)
    if isinstance(new, Traced) and new.parent is array and new.step == target and array.parameter is None:
        return  # The second half of `x[key] += y`.
    value = as_type(program, new, array.dtype)
    extra = value.ndim - len(target.shape)
    if extra > 0 and all(program.guards.agree(extent, ONE) for extent in value.shape[:extra]):
        value = Reshape(value.shape[extra:]).of(value)
    array.write(target.written(array.value, movement.broadcast_to(value, target.shape)))


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Traced:
    program = program_of([a, indices])
    source = as_traced(program, a).ravel() if axis is None else as_traced(program, a)
    axis = normalize_axis_index(0 if axis is None else axis, source.ndim)
    positions = as_traced(program, indices)
    if positions.dtype.kind not in "biu" and positions.size != 0:
        raise TypeError(f"indices must be integers, not {positions.dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    if mode != "raise" or positions.dtype.kind not in "iu" or not positions.dtype.isnative:
        positions = positions.astype(np.intp)
    if mode != "raise":
        positions = (
            positions % source.shape[axis] if mode == "wrap" else positions.clip(0, source.shape[axis] - 1)
        )
    return delivered(gather(source.value, {axis: positions.value}, axis), out)


def _items(program: Program, key: Any) -> list[Any]:
    """The parts of a key, with each array as a value."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        is_plain = item is None or item is Ellipsis or isinstance(item, slice)
        if (
            is_plain
            or type(item) in (int, Size)
            or (isinstance(item, np.integer) and not isinstance(item, Traced))
        ):
            items.append(item)
            continue
        value = as_value(
            program, np.array(item, np.intp) if isinstance(item, list | tuple) and not item else item
        )
        if value.dtype.kind == "b":
            if isinstance(item, Traced):
                raise refusal("the shape of x[mask] depends on the data", "use np.where(mask, x, fill)")
            raise refusal("a mask cannot be traced as an index", "index by np.flatnonzero(mask)")
        if value.dtype.kind not in "iu":
            raise IndexError("only integers, slices, an ellipsis, None and integer arrays are valid indices")
        items.append(movement.astype(value, value.dtype.newbyteorder("=")))
    return items


def _for_every_axis(items: list[Any], ndim: int) -> list[Any]:
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[_ALL] * (ndim - used), *items[at + 1 :]]
