"""Runs an op: as a part of the current trace, or else as a kernel of its own.

Such a kernel has every size symbolic and moves bare bytes, so it serves all shapes, widths and fills, and
all dtypes of one item size.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from jittir.calling.arguments import Array, as_array, as_output
from jittir.dispatch import Jitted, jit
from jittir.ir.stmt import Stmt
from jittir.ops.fills import exact_fills, traced_fills
from jittir.trace import Size, Traced, current_graph
from jittir.trace.dtypes import NumpyType
from jittir.trace.operands import as_traced, as_value
from jittir.trace.program import ArrayValue
from jittir.trace.size import as_extent
from jittir.trace.views import Transpose

Op: TypeAlias = Callable[..., ArrayValue]
"""Takes a value, its compile-time settings, then an index for each integer and a value for each array."""

NO_FILL: Any = object()
Order: TypeAlias = tuple[int, ...] | None


def operand(x: Any) -> Any:
    """A traced array in a trace, and a plain array of fixed-size items outside one."""
    if isinstance(x, Traced):
        return x
    is_data = isinstance(x, list | tuple | range | int | float | complex | np.generic)
    if (graph := current_graph()) is not None:
        return as_traced(graph.program, x if is_data else as_array("x", x))
    array = np.asarray(x) if is_data else as_array("x", x)
    if not is_plain_bytes(array.dtype):
        raise TypeError(f"argument x: expected items that are plain bytes, got dtype {array.dtype}")
    return array


def is_plain_bytes(dtype: NumpyType) -> bool:
    return dtype.itemsize > 0 and not dtype.hasobject


def run(
    op: Op, x: Any, settings: Hashable, operands: Sequence[Any], fill: Any, out: Any, channels: int = -1
) -> Any:
    """Applies `op` to `x`, which comes from `operand`.

    `fill` is its last operand, unless it is NO_FILL. Several values run along the axis `channels`.
    """
    if isinstance(x, Traced):
        fills = [] if fill is NO_FILL else [traced_fills(x.program, fill, x.dtype, channels)]
        return delivered(Traced(op(x.value, settings, *_lowered(x, operands), *fills)), out)
    if fill is not NO_FILL:
        operands = [*operands, raw_scalar(exact_fills(fill, x.dtype, channels))]
    return launch(op, x, settings, operands, out)


def launch(op: Op, x: Array, settings: Hashable, operands: Sequence[Any], out: Any) -> Any:
    dtype, raw, order = x.dtype, raw_type(x.itemsize), None
    if not x.flags.c_contiguous:
        x, order = _in_memory_order(x)
    function = compiled(op, settings, x.ndim, x.itemsize, order)
    if out is None:
        return function(x.view(raw), *operands).view(dtype)
    function(x.view(raw), *operands, out=as_output(out, dtype).view(raw))
    return out


@lru_cache(maxsize=1024)
def compiled(
    op: Op, settings: Hashable, ndim: int, itemsize: int, before: Order = None, after: Order = None
) -> Jitted:
    """`op` between two transposes. One function for each rank and item size keeps its dispatch short."""

    def function(x: Traced, *operands: Any) -> Traced:
        value = x.value if before is None else Transpose(before).of(x.value)
        value = op(value, settings, *_lowered(x, operands))
        return Traced(value if after is None else Transpose(after).of(value))

    function.__name__ = function.__qualname__ = op.__name__.strip("_")
    return jit(function, dynamic=True, strict=True)


@lru_cache(maxsize=256)
def compiled_in_place(op: Callable[..., Stmt], settings: Hashable, updated: int) -> Jitted:
    """For an op that gives a statement, which updates its first `updated` operands."""

    def function(*operands: Any) -> None:
        targets = [each.memory.for_update() for each in operands[:updated]]
        operands[0].program.emit(op(settings, targets, *_lowered(operands[0], operands[updated:])))

    function.__name__ = function.__qualname__ = op.__name__.strip("_")
    return jit(function, dynamic=True, strict=True)


@lru_cache(maxsize=256)
def raw_type(itemsize: int) -> NumpyType:
    return np.dtype(f"u{itemsize}" if itemsize in (1, 2, 4, 8) else f"V{itemsize}")


def raw_scalar(cell: Array) -> Any:
    """A fill as a run-time argument: in a register, if it is one value that fits in one."""
    raw = cell.view(raw_type(cell.itemsize))
    return raw[()] if raw.dtype.kind == "u" else raw


def delivered(result: Any, out: Any) -> Any:
    """`result`, or `out` with it stored there."""
    if out is None:
        return result
    as_output(out, result.dtype, result.shape)[...] = result
    return out


def _lowered(x: Traced, operands: Sequence[Any]) -> list[Any]:
    return [as_extent(each) if type(each) in (int, Size) else as_value(x.program, each) for each in operands]


def _in_memory_order(x: Array) -> tuple[Array, Order]:
    """A transposed dense array as a dense one, and the transpose that undoes that, to be compiled in."""
    axes = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    dense = x.transpose(axes)
    return (dense, tuple(map(axes.index, range(x.ndim)))) if dense.flags.c_contiguous else (x, None)
