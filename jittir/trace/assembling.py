"""numpy's functions that make a larger array: joining and filling."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.limits import MAX_RAGGED_PIECES
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.elementwise import delivered_whole
from jittir.trace.host import allows_steps
from jittir.trace.operands import (
    all_traced,
    as_type,
    as_value,
    common_type,
    program_of,
    stretched,
)
from jittir.trace.ordering import astype, in_order, ravel
from jittir.trace.refusals import refusal
from jittir.trace.shaping import at_least, expand_dims, moveaxis
from jittir.trace.size import as_extents


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Traced:
    if _is_stack(arrays) and arrays.ndim > 1:
        arrays = [arrays if axis is None else _joined(arrays, normalize_axis_index(axis, arrays.ndim - 1))]
    arrays = list(arrays)
    parts = [ravel(part) if axis is None else part for part in all_traced(arrays)]
    if not parts[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    if any(part.ndim != parts[0].ndim for part in parts):
        raise ValueError("all the input arrays must have same number of dimensions")
    if isinstance(out, Traced):
        if dtype is not None:
            raise TypeError(
                "concatenate() only takes `out` or `dtype` as an argument, but both were provided."
            )
        dtype = out.dtype
    if dtype is None:
        dtype = common_type(program_of(arrays), arrays)
    # With axis=None an operand may be a Python scalar, which numpy casts whatever the rule.
    rules = [
        "unsafe" if isinstance(x, int | float) and not isinstance(x, np.generic) else casting for x in arrays
    ]
    values = [astype(part, dtype, casting=rule).value for part, rule in zip(parts, rules, strict=True)]
    axis = normalize_axis_index(0 if axis is None else axis, parts[0].ndim)
    if sum(bool(value.shape[axis].terms) for value in values) > MAX_RAGGED_PIECES and allows_steps():
        raise refusal(
            f"joining over {MAX_RAGGED_PIECES} arrays of changing lengths would take seconds to compile",
            "pad them to one length",
        )
    return delivered_whole(movement.concatenate(values, axis), out)


def _is_stack(arrays: Any) -> bool:
    """Whether one array stands for the sequence of its rows, which then need not be counted."""
    return type(arrays) is Traced and arrays.ndim > 0 and arrays.shape[0] > 0


def _joined(arrays: Any, axis: int) -> Any:
    moved = moveaxis(arrays, 0, axis)
    shape: tuple[Any, ...] = moved.shape
    return moved.reshape(*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def _at_least(arrays: Any, ndim: int) -> Any:
    if not _is_stack(arrays):
        return [at_least(part, ndim) for part in all_traced(arrays)]
    return arrays.reshape(arrays.shape[0], *at_least(arrays[0, ...], ndim).shape)


def stack(arrays: Any, axis: int = 0, out: Any = None, **conversion: Any) -> Traced:
    if _is_stack(arrays):
        return concatenate([moveaxis(arrays, 0, operator.index(axis))], 0, out, **conversion)
    parts = all_traced(arrays)
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, **conversion)


def hstack(tup: Any, **conversion: Any) -> Traced:
    parts = _at_least(tup, 1)
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, **conversion)


def vstack(tup: Any, **conversion: Any) -> Traced:
    return concatenate(_at_least(tup, 2), 0, **conversion)


def dstack(tup: Any) -> Traced:
    return concatenate(_at_least(tup, 3), 2)


def block(arrays: Any) -> Traced:
    if isinstance(arrays, Traced):  # It may stand for a loop's list, which would mean something else here.
        raise refusal("np.block is traced for a list of arrays", "use np.concatenate")
    leaves: list[Any] = []

    def numbered(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return type(part)(map(numbered, part))
        leaves.append(part)
        return len(leaves) - 1

    nest = numbered(arrays)
    depth, parts = _depth(nest), all_traced(leaves)
    ndim = max(depth, *[part.ndim for part in parts])
    dtype = np.result_type(*[part.dtype for part in parts])

    def joined(part: Any, axis: int) -> Any:
        if isinstance(part, list):
            return concatenate([joined(item, axis + 1) for item in part], axis)
        return parts[part][(*[None] * (ndim - parts[part].ndim), ...)].astype(dtype)

    return joined(nest, -depth)  # type: ignore[no-any-return]


def _depth(nest: Any) -> int:
    if isinstance(nest, tuple):
        raise TypeError("only lists can be used to arrange blocks")
    if not isinstance(nest, list):
        return 0
    if len(depths := set(map(_depth, nest))) != 1:
        raise ValueError("the lists of np.block must be of equal depth, and not empty")
    return depths.pop() + 1


def full_like(
    a: Traced,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Traced:
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    if type(fill_value) in (int, float, complex):
        fill_value = np.full_like(np.empty((), dtype), fill_value)
    extents = a.value.shape if shape is None else as_extents(shape)
    return in_order(stretched(as_type(a.program, fill_value, dtype), extents), order, a)


def zeros_like(a: Traced, dtype: Any = None, *layout: Any, **keywords: Any) -> Traced:
    return full_like(a, np.zeros((), a.dtype if dtype is None else dtype), dtype, *layout, **keywords)


def ones_like(a: Traced, dtype: Any = None, *layout: Any, **keywords: Any) -> Traced:
    return full_like(a, np.ones((), a.dtype if dtype is None else dtype), dtype, *layout, **keywords)


def full(
    like: Traced, /, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", device: Any = None
) -> Traced:
    dtype = as_value(like.program, fill_value).dtype if dtype is None else dtype
    np.empty(0, order=order)  # numpy allows only "C" and "F" here.
    return full_like(like, fill_value, dtype, order or "C", shape=shape)


def filled_by(
    make: Callable[..., Any],
    like: Traced,
    /,
    shape: Any,
    dtype: Any = None,
    order: Any = "C",
    device: Any = None,
) -> Traced:
    """`np.zeros` or `np.ones`, with `like=`."""
    return full(like, shape, make((), dtype), order=order)
