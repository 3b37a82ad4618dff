"""`pad_stack`: arrays of different lengths into one dense batch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.calling.axes import is_several
from jittir.cost.tuning import current_tuning
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, ceil_div
from jittir.ir.logic import in_range, maximum, select
from jittir.ir.stmt import Stmt, seq
from jittir.ir.values import binary, widen
from jittir.kernel import Kernel
from jittir.ops.fills import exact_fill, traced_fill
from jittir.ops.sizes import one_of
from jittir.runtime.allocation import new_array
from jittir.tiling.eager import ArraySpec, kernel_for, sizes_of
from jittir.tiling.operands import (
    MAX_LENGTH,
    any_array,
    per_axis,
    program_among,
    require_plain_bytes,
    some_axes,
)
from jittir.tiling.scattering import Lets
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
    if is_usual and (result := _stack_along_first_axis(items, multiple, side, fill)):
        return result
    has_columns = is_several(multiple if axes is None else axes)
    chosen = some_axes(axes, items[0].ndim, "multiple", len(multiple) if has_columns and axes is None else 1)
    multiples = dict(zip(chosen, per_axis("multiple", multiple, chosen, 1), strict=True))
    stack = _stack_along_any_axes if program is None else partial(_stack_in_trace, program)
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
        spread, batch = _spread_kernel(side, dtype, joined.ndim), np.empty(shape, dtype)
        spread(joined, counts, exact_fill(fill, dtype), batch)
        return batch, counts
    if {(item.dtype, item.shape[1:]) for item in items} != {(dtype, shape[2:])}:
        return None
    pad, filler, batch = _pad_kernel(side, dtype, model.ndim), exact_fill(fill, dtype), np.empty(shape, dtype)
    for item, row in zip(items, batch, strict=True):
        pad(item, filler, row)
    return batch, counts


@lru_cache(maxsize=64)
def _pad_kernel(side: str, dtype: NumpyType, ndim: int) -> Kernel:
    require_plain_bytes("arrays", dtype)
    rest = [f"n{axis}" for axis in range(1, ndim)]
    specs = (
        ArraySpec("x", dtype, ("n0", *rest)),
        ArraySpec("fill", dtype),
        ArraySpec("out", dtype, ("padded0", *rest)),
    )
    return kernel_for(_pad, side, *specs)


@lru_cache(maxsize=64)
def _spread_kernel(side: str, dtype: NumpyType, ndim: int) -> Kernel:
    require_plain_bytes("arrays", dtype)
    rest = [f"n{axis}" for axis in range(1, ndim)]
    inputs = (
        ArraySpec("joined", dtype, ("total", *rest)),
        ArraySpec("lengths", _INT64, ("count",)),
        ArraySpec("fill", dtype),
    )
    return kernel_for(_spread, side, *inputs, ArraySpec("out", dtype, ("count", "longest", *rest)))


def _spread(
    side: str, joined: ArrayValue, lengths: ArrayValue, fill: ArrayValue, out: ArrayValue
) -> list[Stmt]:
    """Copies arrays that lie end to end in `joined` into the rows of `out`, in one call."""
    taken = out.program.temporary("taken", (), _INT64)

    def row(outer: Point) -> Stmt:
        lets = Lets()
        start, length = lets.name("start", widen(taken.at(()))), lets.name("length", widen(lengths.at(outer)))

        def element(inner: Point) -> Stmt:
            offset = inner[0] if side == "right" else inner[0] - out.shape[1] + length
            value = select(in_range(offset, length), joined.at((start + offset, *inner[1:])), fill.at(()))
            return store(out, outer + inner, value)

        advance = store(taken, (), binary("add", taken.at(()), lengths.at(outer)))
        return seq([lets.around(block("row", out.shape[1:], element)), advance])

    return [block("rows", out.shape[:1], row)]


def _stack_along_any_axes(
    items: list[Array], multiples: dict[int, int], side: str, fill: Any
) -> tuple[Array, Array]:
    _check_shapes(items, multiples)
    dtype = _common_type(items)
    filler = exact_fill(fill, dtype)
    lengths = np.array([item.shape for item in items], _INT64).take(list(multiples), axis=1)
    shape, sizes = list(items[0].shape), list(sizes_of(items[0].shape, multiples))
    padded = sizes.copy()
    for (axis, multiple), longest in zip(multiples.items(), lengths.max(axis=0).tolist(), strict=True):
        shape[axis], padded[axis] = -(-longest // multiple) * multiple, f"padded{axis}"
    batch = new_array((len(items), *shape), dtype, zeroed=False)
    if batch.size:
        specs = (
            ArraySpec("x", dtype, tuple(sizes)),
            ArraySpec("fill", dtype),
            ArraySpec("out", dtype, tuple(padded)),
        )
        kernel = kernel_for(_pad, side, *specs)
        for item, row in zip(items, batch, strict=True):
            kernel(item.astype(dtype, copy=False), filler, row)
    return batch, lengths


def _pad(side: str, x: ArrayValue, fill: ArrayValue, out: ArrayValue) -> list[Stmt]:
    padded = _padded(x, out.shape, side, fill.at(()))
    return [block("copy", out.shape, lambda point: store(out, point, padded.at(point)))]


def _padded(x: ArrayValue, shape: Sequence[Index], side: str, fill: Expr) -> ArrayValue:
    extras = [padded - extent for padded, extent in zip(shape, x.shape, strict=True)]
    widths = [(ZERO, extra) if side == "right" else (extra, ZERO) for extra in extras]
    return pad_with_constants(x, widths, [(fill, fill)] * x.ndim)


def _stack_in_trace(
    program: Program, items: list[Any], multiples: dict[int, int], side: str, fill: Any
) -> tuple[Any, Any]:
    _check_shapes(items, multiples)
    dtype = _common_type(items)
    values = [astype(as_value(program, item), dtype) for item in items]
    longest = {
        k: ceil_div(reduce(maximum, [v.shape[k] for v in values]), m) * m for k, m in multiples.items()
    }
    element = traced_fill(program, fill, dtype).at(())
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
