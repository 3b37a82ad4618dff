"""`pad_stack`: arrays of different lengths into one dense batch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.calling.axes import is_several
from jittir.cost.tuning import current_tuning
from jittir.ir.index import ZERO, Index, ceil_div
from jittir.ir.logic import in_range, maximum, select
from jittir.ir.stmt import Stmt, seq
from jittir.ir.values import binary, widen
from jittir.ops.fills import channel_axis, exact_fills, fill_formula, traced_fills
from jittir.ops.running import compiled, compiled_in_place
from jittir.ops.sizes import one_of
from jittir.runtime.allocation import new_array
from jittir.tiling.axis import Lets
from jittir.tiling.operands import (
    MAX_LENGTH,
    any_array,
    fix_sizes,
    outside_trace,
    per_axis,
    program_among,
    require_plain_bytes,
    some_axes,
)
from jittir.tiling.windows import window_shape
from jittir.trace import Traced
from jittir.trace.borders import pad_with_constants
from jittir.trace.dtypes import NumpyType
from jittir.trace.movement import astype
from jittir.trace.operands import as_traced, as_value
from jittir.trace.program import ArrayValue, Point, Program, block, store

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
    are_plain = set(map(type, items)) == {np.ndarray}
    if not are_plain:
        items = _as_arrays(items)
    program = None if are_plain and type(fill) is int else program_among([fill, *items])
    is_usual = program is None and axes is None and type(multiple) is int and 1 <= multiple <= MAX_LENGTH
    if is_usual and (result := outside_trace(_stack_along_first_axis, items, multiple, side, fill)):
        return result
    has_columns = is_several(multiple if axes is None else axes)
    chosen = some_axes(axes, items[0].ndim, "multiple", len(multiple) if has_columns and axes is None else 1)
    multiples = dict(zip(chosen, per_axis("multiple", multiple, chosen, 1), strict=True))
    stack = (
        partial(outside_trace, _stack_along_any_axes)
        if program is None
        else partial(_stack_in_trace, program)
    )
    batch, lengths = stack(items, multiples, side, fill)
    return batch, lengths.reshape(len(items), -1) if has_columns else lengths.reshape(len(items))


def _as_arrays(items: Sequence[Any]) -> list[Any]:
    """An empty list has no dtype or channels of its own, so it takes those of the others."""
    arrays = [any_array(f"arrays[{k}]", item) for k, item in enumerate(items)]
    is_bare = [isinstance(item, list | tuple) and not item for item in items]
    model = next(
        (array for array, bare in zip(arrays, is_bare, strict=True) if not bare and array.ndim), arrays[0]
    )
    return [model[:0] if bare else array for array, bare in zip(arrays, is_bare, strict=True)]


def _stack_along_first_axis(
    items: list[Array], multiple: int, side: str, fill: Any
) -> tuple[Array, Array] | None:
    """The fast path, for arrays that differ only in their length. Otherwise None."""
    try:
        lengths = list(map(len, items))
    except TypeError:
        return None
    longest = max(lengths)
    model = items[lengths.index(longest)]
    dtype, shape = model.dtype, (len(items), -(-longest // multiple) * multiple, *model.shape[1:])
    counts = np.fromiter(lengths, _INT64, len(lengths))
    if model.nbytes * sum(lengths) <= current_tuning().bytes_per_call * len(items) * longest:
        try:
            joined = np.concatenate(items, dtype=dtype, casting="no")
        except (TypeError, ValueError):
            return None
        require_plain_bytes("arrays", dtype)
        spread = compiled(_spread, side, joined.ndim, dtype.itemsize)
        return spread(joined, counts, exact_fills(fill, dtype), shape[1]), counts
    if {(item.dtype, item.shape[1:]) for item in items} != {(dtype, shape[2:])}:
        return None
    require_plain_bytes("arrays", dtype)
    return _pad_each(items, np.empty(shape, dtype), (0,), side, fill), counts


def _spread(
    joined: ArrayValue, side: str, lengths: ArrayValue, fill: ArrayValue, longest: Index
) -> ArrayValue:
    """Copies arrays that lie end to end in `joined` into rows, in one call."""
    out = joined.program.temporary("batch", (*lengths.shape, longest, *joined.shape[1:]), joined.dtype)
    filler = fill_formula(fill, out.shape[1:])
    taken = out.program.temporary("taken", (), _INT64)

    def row(outer: Point) -> Stmt:
        lets = Lets()
        start, length = lets.name("start", widen(taken.at(()))), lets.name("length", widen(lengths.at(outer)))

        def element(inner: Point) -> Stmt:
            offset = inner[0] if side == "right" else inner[0] - out.shape[1] + length
            value = select(in_range(offset, length), joined.at((start + offset, *inner[1:])), filler(inner))
            return store(out, outer + inner, value)

        advance = store(taken, (), binary("add", taken.at(()), lengths.at(outer)))
        return seq([lets.around(block("row", out.shape[1:], element)), advance])

    out.program.emit(block("rows", out.shape[:1], row))
    return out


def _stack_along_any_axes(
    items: list[Array], multiples: dict[int, int], side: str, fill: Any
) -> tuple[Array, Array]:
    _check_shapes(items, multiples)
    dtype = _common_type(items)
    lengths = np.array([item.shape for item in items], _INT64).take(list(multiples), axis=1)
    shape = list(items[0].shape)
    for (axis, multiple), longest in zip(multiples.items(), lengths.max(axis=0).tolist(), strict=True):
        shape[axis] = -(-longest // multiple) * multiple
    batch = new_array((len(items), *shape), dtype, zeroed=False)
    converted = (item.astype(dtype, copy=False) for item in items)
    return _pad_each(converted, batch, tuple(multiples), side, fill), lengths


def _pad_each(items: Iterable[Array], batch: Array, axes: tuple[int, ...], side: str, fill: Any) -> Array:
    filler = exact_fills(fill, batch.dtype, channel_axis(batch.ndim - 1, axes))
    pad = compiled_in_place(_pad, (axes, side), 1)
    for item, row in zip(items, batch, strict=True) if batch.size else ():
        pad(row, item, filler)
    return batch


def _pad(
    settings: tuple[tuple[int, ...], str], rows: list[ArrayValue], x: ArrayValue, fill: ArrayValue
) -> Stmt:
    (axes, side), [row] = settings, rows
    for array in x, row:
        fix_sizes(array, axes)
    shape = window_shape(x.shape, {axis: row.shape[axis] for axis in axes})
    assert all(map(x.program.guards.agree, shape, row.shape))
    padded = _padded(x, shape, side, fill)
    return block("copy", shape, lambda point: store(row, point, padded.at(point)))


def _padded(x: ArrayValue, shape: Sequence[Index], side: str, fill: ArrayValue) -> ArrayValue:
    extras = [padded - extent for padded, extent in zip(shape, x.shape, strict=True)]
    widths = [(ZERO, extra) if side == "right" else (extra, ZERO) for extra in extras]
    return pad_with_constants(x, widths, fill_formula(fill, tuple(shape)))


def _stack_in_trace(
    program: Program, items: list[Any], multiples: dict[int, int], side: str, fill: Any
) -> tuple[Any, Any]:
    _check_shapes(items, multiples)
    dtype = _common_type(items)
    values = [astype(as_value(program, item), dtype) for item in items]
    longest = {
        k: ceil_div(reduce(maximum, [v.shape[k] for v in values]), m) * m for k, m in multiples.items()
    }
    element = traced_fills(program, fill, dtype, channel_axis(values[0].ndim, multiples))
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
