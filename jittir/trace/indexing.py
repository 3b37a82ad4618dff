"""`x[key]`, `x[key] = value` and `np.take`."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.ir.expr import Expr
from jittir.limits import MAX_MERGED_STORES
from jittir.trace import masks, movement
from jittir.trace.array import Traced
from jittir.trace.dtypes import converted
from jittir.trace.elementwise import delivered, delivered_whole, require_numbers
from jittir.trace.gather import gather
from jittir.trace.operands import (
    as_assigned,
    as_traced,
    as_type,
    as_value,
    holds_traced,
    program_of,
    stretched,
)
from jittir.trace.program import ArrayValue
from jittir.trace.refusals import not_traced, refusal
from jittir.trace.size import Size
from jittir.trace.ufuncs import ELEMENTWISE
from jittir.trace.views import subscript_of

_ALL = slice(None)


def get_item(array: Traced, key: Any) -> Traced:
    if array.program.guards.may_speculate and _has_traced_mask(key) and (found := masks.selected(array, key)):
        return masks.Masked(Traced(found[0].value), found[1])
    given = _items(array, key)
    items = _for_every_axis(given, array.ndim)
    if not any(map(_is_array, items)):
        view = array.view_by(subscript_of(array.value, items))
        if not view.ndim and not any(item is Ellipsis for item in given):
            return Traced(view.value, is_scalar=True)
        # A 0-d array as an index selects what an integer would, but gives a copy.
        parts = key if isinstance(key, tuple) else (key,)
        return view.copy() if any(isinstance(part, np.ndarray) for part in parts) else view
    return delivered(_gathered(array.value, given, items))


def _gathered(value: ArrayValue, given: list[Any], items: list[Any]) -> ArrayValue:
    basic = subscript_of(value, [_ALL if _is_array(item) else item for item in items])
    return gather(basic.of(value), *_indexed_axes(given, items))


def _has_traced_mask(key: Any) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    return any(isinstance(part, Traced) and part.dtype == bool for part in parts)


def _indexed_axes(given: list[Any], items: list[Any]) -> tuple[dict[int, ArrayValue], int]:
    """The index arrays by axis, counted after basic indexing, and the result axis where theirs begin."""
    # Next to an index array, numpy treats an integer as an advanced index too.
    advanced = [
        k for k, item in enumerate(given) if not (item is None or item is Ellipsis or isinstance(item, slice))
    ]
    kept = [item for item in items if item is None or isinstance(item, slice) or _is_array(item)]
    arrays = {axis: item for axis, item in enumerate(kept) if isinstance(item, ArrayValue)}
    are_adjacent = advanced[-1] - advanced[0] < len(advanced)
    return arrays, min(arrays) if are_adjacent else 0


def set_item(array: Traced, key: Any, new: Any) -> None:
    program = array.program
    if array.is_scalar:
        raise TypeError("a numpy scalar does not support item assignment")
    found = masks.selected(array, key)
    if found and (_has_traced_mask(key) or np.ndim(new) <= found[1].trailing):
        masks.assign(*found, new)
        return
    given = _items(array, key)
    items = _for_every_axis(given, array.ndim)
    if not any(map(_is_array, items)):
        target = subscript_of(array.value, items)
        # `x[key] += y` has written through the view, and now assigns it to itself.
        is_same = isinstance(new, Traced) and new.parent is array and new.step == target
        if not (is_same and array.program.scope in array.base_array.memory.written_in):
            value = stretched(as_assigned(program, new, array.dtype), target.shape)
            array.view_by(target).write(value)
    elif not _set_one_by_one(array, key, new, _indexed_axes(given, items)[1]):
        value = as_assigned(program, new, array.dtype)
        array.scatter(lambda whole: _gathered(whole, given, items), partial(stretched, value))


def _set_one_by_one(array: Traced, key: Any, new: Any, position: int) -> bool:
    """Takes a few constant indices, such as `x[..., [0, 2]]`, as that many assignments, since those fuse."""
    parts = [_item(part) for part in (key if isinstance(key, tuple) else (key,))]
    arrays = {k: part for k, part in enumerate(parts) if isinstance(part, np.ndarray | list | tuple)}
    are_constant = all(type(part) is np.ndarray and not _is_mask(part) for part in arrays.values())
    if not are_constant:
        return False
    shape = get_item(array, key).value.shape
    indices = np.broadcast_arrays(*arrays.values())
    if indices[0].size > MAX_MERGED_STORES:
        return False
    values = Traced(stretched(as_assigned(array.program, new, array.dtype), shape))
    for point in np.ndindex(indices[0].shape):
        chosen = {k: int(each[point]) for k, each in zip(arrays, indices, strict=True)}
        single = tuple([chosen.get(k, part) for k, part in enumerate(parts)])
        set_item(array, single, values[(*[_ALL] * position, *point, ...)])
    return True


def update_at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    """`ufunc.at`. Unlike `a[indices] += b`, it applies a repeated index once for each time that it occurs."""
    name = ufunc.__name__
    if (
        not isinstance(a, Traced)
        or name not in ELEMENTWISE
        or ufunc is np.power
        or (b is None) != (ufunc.nin == 1)
    ):
        raise not_traced(f"this call of np.{name}.at")
    if a.is_scalar:
        raise TypeError("first operand must be array")
    operand = as_value(a.program, np.zeros((), a.dtype) if b is None else b)
    *loop, result = ufunc.resolve_dtypes((*(a.dtype, operand.dtype)[: ufunc.nin], None))
    require_numbers(f"np.{name}.at", [*loop, result])
    given = _items(a, indices)
    items = _for_every_axis(given, a.ndim)

    def pick(whole: ArrayValue) -> ArrayValue:
        return (
            _gathered(whole, given, items)
            if any(map(_is_array, items))
            else subscript_of(whole, items).of(whole)
        )

    def combine(old: Expr, new: Expr) -> Expr:
        operands = map(converted, (old, new), (a.dtype, operand.dtype), loop)
        return converted(ELEMENTWISE[name](*operands), result, a.dtype)

    a.scatter(pick, partial(movement.broadcast_to, operand), combine)


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Traced:
    program = program_of([a, indices])
    source = as_traced(program, a)
    source = source.ravel() if axis is None or not source.ndim else source
    axis = normalize_axis_index(0 if axis is None else axis, source.ndim)
    is_typed = isinstance(indices, np.ndarray)
    positions = Traced(
        as_value(program, indices) if is_typed else as_type(program, indices, np.dtype(np.intp))
    )
    if positions.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, not {positions.dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    if mode != "raise" or positions.dtype.kind not in "iu":
        positions = positions.astype(np.intp)
    if mode != "raise":
        positions = (
            positions % source.shape[axis] if mode == "wrap" else positions.clip(0, source.shape[axis] - 1)
        )
    if any(extent == 0 for extent in source.shape[:axis]):  # Then numpy checks no index.
        shape = (*source.value.shape[:axis], *positions.value.shape, *source.value.shape[axis + 1 :])
        return delivered_whole(program.temporary("gather", shape, source.dtype), out)
    return delivered_whole(gather(source.value, {axis: positions.value}, axis), out)


def _is_array(item: Any) -> bool:
    return isinstance(item, ArrayValue) and item.ndim > 0


def _items(array: Traced, key: Any) -> list[Any]:
    """The parts of a key, with each array as a value, and each mask as the indices that it picks."""
    if array.dtype.names and isinstance(key, str | list) and all(isinstance(name, str) for name in key):
        raise refusal("a field of a structured array cannot be traced", "pass the field as an argument")
    parts = [_item(part) for part in (key if isinstance(key, tuple) else (key,))]
    axes_used = [part.ndim if _is_mask(part) else int(part is not None and part is not ...) for part in parts]
    items: list[Any] = []
    for k, part in enumerate(parts):
        if _is_mask(part):
            is_from_end = any(earlier is ... for earlier in parts[:k])
            first = array.ndim - sum(axes_used[k:]) if is_from_end else sum(axes_used[:k])
            if part.shape != array.shape[first : first + part.ndim]:
                raise IndexError(f"a boolean index of shape {part.shape} does not match axis {first}")
            items += [as_value(array.program, indices) for indices in np.nonzero(part)]
        elif isinstance(part, Traced | np.ndarray | list | tuple):
            items.append(_as_integers(as_value(array.program, part)))
        else:
            items.append(part)
    return items


def _item(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice | Traced) or type(part) in (int, Size):
        return part
    if isinstance(part, list | tuple) and holds_traced(part):
        return part
    array = np.asarray(part)
    if not array.ndim and array.dtype.kind != "b" and hasattr(part, "__index__") and array is not part:
        return operator.index(part)
    return array.astype(np.intp) if not array.size and array is not part else array


def _is_mask(part: Any) -> bool:
    return type(part) is np.ndarray and part.dtype == bool and part.ndim > 0


def _as_integers(value: ArrayValue) -> ArrayValue:
    if value.dtype.kind == "b":
        raise refusal("the shape of x[mask] depends on the data", "use np.where(mask, x, fill)")
    if value.dtype.kind not in "iu":
        raise IndexError("only integers, slices, an ellipsis, None and integer arrays are valid indices")
    return value


def _for_every_axis(items: list[Any], ndim: int) -> list[Any]:
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[_ALL] * (ndim - used), *items[at + 1 :]]
