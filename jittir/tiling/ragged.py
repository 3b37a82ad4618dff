"""`pad_stack`: arrays of different lengths into one dense batch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from jittir.arguments import Array
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, IndexVar, ceil_div
from jittir.ir.logic import choice, ge, in_range, maximum, select
from jittir.ir.stmt import Let, Stmt
from jittir.ir.values import widen
from jittir.runtime.allocation import new_array
from jittir.tiling.eager import Form, assignment, kernel_for, sizes_of
from jittir.tiling.operands import (
    any_array,
    chosen_axes,
    fill_array,
    fill_element,
    is_several,
    one_of,
    per_axis,
    program_among,
    require_plain_bytes,
)
from jittir.tiling.windows import window_shape
from jittir.trace import Traced
from jittir.trace.borders import pad_with_constants
from jittir.trace.dtypes import NumpyType
from jittir.trace.movement import astype
from jittir.trace.operands import as_traced, as_value
from jittir.trace.program import Point, Program, Value, block, store

SHORT_BYTES = 2048
"""Arrays of up to this size on average are cheaper to join first than to give a call each."""

_INT64 = np.dtype(np.int64)


def pad_stack(
    arrays: Iterable[Any], multiple: Any = 1, side: str = "right", fill: Any = 0, *, axes: Any = None
) -> tuple[Any, Any]:
    """Pads each array on `side` to the longest length, rounded up to `multiple`. Returns `(batch, lengths)`.

    The arrays may differ along `axes`, by default the first. If `axes` or `multiple` is a sequence, `lengths`
    has a column for each axis.
    """
    items = list(arrays)
    if not items:
        raise ValueError("argument arrays: expected at least one array")
    one_of("side", side, ("right", "left"))
    program = program_among([fill])
    if set(map(type, items)) != {np.ndarray}:
        items = _as_arrays(items)
        program = program_among([fill, *items])
    has_columns = is_several(multiple if axes is None else axes)
    chosen = chosen_axes(axes, items[0].ndim, len(multiple) if has_columns and axes is None else 1)
    multiples = dict(zip(chosen, per_axis("multiple", multiple, chosen, 1), strict=True))
    if program is not None:
        batch, lengths = _traced(program, items, multiples, side, fill)
    elif chosen == (0,) and (joined := _join_if_short(items)) is not None:
        batch, lengths = _from_joined(*joined, multiples[0], side, fill)
    else:
        batch, lengths = _one_by_one(items, multiples, side, fill)
    return batch, lengths.reshape(len(items), -1) if has_columns else lengths.reshape(len(items))


def _as_arrays(items: Sequence[Any]) -> list[Any]:
    """An empty list has no dtype or channels of its own, so it takes those of the others."""
    arrays = [any_array(f"arrays[{k}]", item) for k, item in enumerate(items)]
    is_bare = [isinstance(item, list | tuple) and not item for item in items]
    model = next(
        (array for array, bare in zip(arrays, is_bare, strict=True) if not bare and array.ndim), arrays[0]
    )
    return [model[:0] if bare else array for array, bare in zip(arrays, is_bare, strict=True)]


def _join_if_short(items: list[Array]) -> tuple[Array, Array] | None:
    """None also where the arrays do not fit together, which the general way then explains."""
    try:
        lengths = np.fromiter(map(len, items), _INT64, len(items))
        ends = np.add.accumulate(lengths)
        model = items[0] if lengths[0] else items[lengths.argmax()]
        if int(ends[-1]) * model[:1].nbytes > SHORT_BYTES * len(items):
            return None
        return np.concatenate(items, dtype=model.dtype, casting="no"), lengths
    except (TypeError, ValueError):
        return None


def _from_joined(joined: Array, lengths: Array, multiple: int, side: str, fill: Any) -> tuple[Array, Array]:
    dtype, longest = joined.dtype, -(-int(lengths.max()) // multiple) * multiple
    require_plain_bytes("arrays", dtype)
    filler = fill_array(fill, dtype)
    batch = new_array((len(lengths), longest, *joined.shape[1:]), dtype, zeroed=False)
    if batch.size:
        forms = Form("joined", dtype, ("total",)), Form("ends", _INT64, ("count",)), Form("fill", dtype)
        kernel = kernel_for(_spread, side, *forms, Form("out", dtype, ("count", "width")))
        sizes = lengths if joined.ndim == 1 else lengths * batch[0, 0].size
        kernel(joined.reshape(-1), np.add.accumulate(sizes), filler, batch.reshape(len(lengths), -1))
    return batch, lengths


def _spread(side: str, joined: Value, ends: Value, fill: Value, out: Value) -> list[Stmt]:
    start, end = IndexVar("start"), IndexVar("end")
    length = end.index - start.index

    def row(outer: Point) -> Stmt:
        def element(inner: Point) -> Stmt:
            offset = inner[0] if side == "right" else inner[0] - out.shape[1] + length
            value = select(in_range(offset, length), joined.at([start.index + offset]), fill.at(()))
            return store(out, outer + inner, value)

        before = choice(ge(outer[0], 1), widen(ends.at([outer[0] - 1])), 0)
        return Let(start, before, Let(end, widen(ends.at(outer)), block("row", out.shape[1:], element)))

    return [block("rows", out.shape[:1], row)]


def _one_by_one(items: list[Array], multiples: dict[int, int], side: str, fill: Any) -> tuple[Array, Array]:
    _check_shapes(items, multiples)
    dtype = _common_type(items)
    filler = fill_array(fill, dtype)
    lengths = np.array([item.shape for item in items], _INT64).take(list(multiples), axis=1)
    shape, sizes = list(items[0].shape), list(sizes_of(items[0].shape, multiples))
    padded = sizes.copy()
    for (axis, multiple), longest in zip(multiples.items(), lengths.max(axis=0).tolist(), strict=True):
        shape[axis], padded[axis] = -(-longest // multiple) * multiple, f"padded{axis}"
    batch = new_array((len(items), *shape), dtype, zeroed=False)
    if batch.size:
        forms = Form("x", dtype, tuple(sizes)), Form("fill", dtype), Form("out", dtype, tuple(padded))
        kernel = kernel_for(_pad, side, *forms)
        for item, row in zip(items, batch, strict=True):
            kernel(item.astype(dtype, copy=False), filler, row)
    return batch, lengths


def _pad(side: str, x: Value, fill: Value, out: Value) -> list[Stmt]:
    return assignment(out, _padded(x, out.shape, side, fill.at(())))


def _padded(x: Value, shape: Sequence[Index], side: str, fill: Expr) -> Value:
    extras = [padded - extent for padded, extent in zip(shape, x.shape, strict=True)]
    widths = [(ZERO, extra) if side == "right" else (extra, ZERO) for extra in extras]
    return pad_with_constants(x, widths, [(fill, fill)] * x.ndim)


def _traced(
    program: Program, items: list[Any], multiples: dict[int, int], side: str, fill: Any
) -> tuple[Any, Any]:
    _check_shapes(items, multiples)
    dtype = _common_type(items)
    values = [astype(as_value(program, item), dtype) for item in items]
    longest = {
        k: ceil_div(reduce(maximum, [v.shape[k] for v in values]), m) * m for k, m in multiples.items()
    }
    element = fill_element(program, fill, dtype)
    rows = [_padded(v, window_shape(v.shape, longest), side, element) for v in values]
    lengths = as_traced(program, [[item.shape[axis] for axis in multiples] for item in items])
    return np.stack([Traced(row) for row in rows], dtype=dtype), lengths


def _check_shapes(items: Sequence[Any], ragged: Iterable[int]) -> None:
    first = items[0].shape
    fixed = [axis for axis in range(len(first)) if axis not in ragged]
    for k, item in enumerate(items):
        shape = item.shape
        if len(shape) != len(first):
            raise ValueError(
                f"argument arrays[{k}]: expected {len(first)} dimensions like the first, got shape {shape}"
            )
        for axis in fixed:
            if shape[axis] != first[axis]:
                raise ValueError(
                    f"axis {axis}: arrays[{k}] has length {shape[axis]} and arrays[0] has {first[axis]}; "
                    "list the axis in axes= to pad it too"
                )


def _common_type(items: Sequence[Any]) -> NumpyType:
    dtypes: set[NumpyType] = {item.dtype for item in items}
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)
    require_plain_bytes("arrays", dtype)
    return dtype
