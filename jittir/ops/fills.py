"""Converts a fill value to an array's dtype, and refuses one that the dtype cannot hold."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.ir.index import ZERO
from jittir.ir.logic import eq, ge, negate
from jittir.ir.stmt import Assert
from jittir.trace import Size, Traced
from jittir.trace.dtypes import NumpyType, is_number
from jittir.trace.operands import as_type, as_value, fits, holds_traced
from jittir.trace.program import ArrayValue, Formula, Program, Shape


def exact_fill(fill: Any, dtype: NumpyType) -> Array:
    """`fill` as an array without axes. Floats may round; any other change raises ValueError.

    The integer 0 stands for zero bytes in every dtype.
    """
    cell = np.zeros((), dtype)
    if type(fill) is int and fill == 0:
        return cell
    if dtype.names is None and np.ndim(fill):
        raise ValueError(f"argument fill: expected one value, got shape {np.shape(fill)}")
    if isinstance(fill, np.ndarray):
        fill = fill[()]
    try:
        with np.errstate(all="ignore"):
            is_held = _store(cell, fill)
    except (TypeError, ValueError, OverflowError):
        is_held = False
    if not is_held:
        raise ValueError(f"argument fill: {dtype} cannot hold {fill!r}")
    return cell


def traced_fill(program: Program, fill: Any, dtype: NumpyType) -> ArrayValue:
    """`exact_fill` in a trace, where `fill` may be known only at run time."""
    if type(fill) is Size:
        if is_number(dtype) and (fits(fill, dtype) if dtype.kind != "f" else dtype.itemsize > 2):
            return as_type(program, fill, dtype)
        fill = int(fill)
    if not isinstance(fill, Traced):
        return program.constant(exact_fill(fill, dtype))
    if fill.ndim:
        raise ValueError(f"argument fill: expected one value, got shape {fill.shape}")
    if np.can_cast(fill.dtype, dtype):
        return as_type(program, fill, dtype)
    if not (dtype.kind == "f" and is_number(dtype) and is_number(fill.dtype)):
        fill._refuse_value(f"{dtype} may not hold a fill of type {fill.dtype}", "convert it with astype")
    held = as_type(program, fill, dtype)
    overflows = (np.abs(Traced(held)) == np.inf) & (np.abs(fill) != np.inf)
    message = (f"argument fill: {dtype} cannot hold so large a value",)
    program.emit(Assert(negate(as_value(program, overflows).at(())), message, "ValueError"), may_raise=True)
    return held


def channel_axis(ndim: int, named: Collection[int]) -> int:
    """The last axis that an op does not name, as a negative number. A fill for each channel runs along it."""
    return next((axis - ndim for axis in reversed(range(ndim)) if axis not in named), -1)


def exact_fills(fill: Any, dtype: NumpyType, axis: int = -1) -> Array:
    """`exact_fill` of one value, or of one for each channel, laid along `axis`, which is negative."""
    if not _is_per_channel(fill, dtype):
        return exact_fill(fill, dtype)
    return np.array([exact_fill(each, dtype) for each in fill], dtype).reshape(-1, *[1] * (-1 - axis))


def traced_fills(program: Program, fill: Any, dtype: NumpyType, axis: int = -1) -> ArrayValue:
    """`exact_fills` in a trace."""
    if not _is_per_channel(fill, dtype):
        return traced_fill(program, fill, dtype)
    if not holds_traced([fill]):
        return program.constant(exact_fills(fill, dtype, axis))
    channels = np.stack([Traced(traced_fill(program, each, dtype)) for each in fill])
    return as_value(program, channels.reshape(-1, *[1] * (-1 - axis)))


def fill_formula(fills: ArrayValue, shape: Shape) -> Formula:
    """The fill at each point of an array of `shape`."""
    if not fills.ndim:
        return lambda _: fills.at(())
    guards, axis = fills.program.guards, -fills.ndim
    if len(shape) < fills.ndim or not guards.holds(eq(fills.shape[0], shape[axis])):
        raise ValueError(
            f"argument fill: expected one value, or one for each channel along axis {axis} of "
            f"{guards.show(shape)}, got shape {guards.show(fills.shape[:1])}"
        )
    for unit in fills.shape[1:]:
        guards.holds(ge(unit, 1))
    return lambda point: fills.at((point[axis], *[ZERO] * (fills.ndim - 1)))


def _is_per_channel(fill: Any, dtype: NumpyType) -> bool:
    """For a structured dtype, a tuple is one record."""
    is_flat = isinstance(fill, list | tuple | np.ndarray) and getattr(fill, "ndim", 1) == 1
    return dtype.names is None and is_flat and not any(isinstance(each, list | tuple) for each in fill)


def _store(cell: Array, fill: Any) -> bool:
    """Stores `fill` in `cell`, and returns whether its value survived."""
    dtype = cell.dtype
    if isinstance(fill, np.generic) and fill.dtype == dtype:
        cell[()] = fill
        return True
    if dtype.names is not None:
        return len(fill) == len(dtype.names) and all(map(_store_field, [cell[n] for n in dtype.names], fill))
    if dtype.kind in "mM":
        cell[()] = fill
        if np.isnat(cell):
            return True
        return bool(cell == np.array(fill, dtype if isinstance(fill, int) else dtype.kind + "8"))
    if dtype.kind in "SU" or dtype.type is np.void:
        cell[()] = fill
        return isinstance(fill, str if dtype.kind == "U" else bytes) and cell.item() == fill
    return fill is not None and not isinstance(fill, str | bytes) and _store_number(cell, fill)


def _store_field(field: Array, fill: Any) -> bool:
    items = np.broadcast_to(np.array(fill, object), field.shape) if field.ndim else None
    return all(_store(field[(*k, ...)], fill if items is None else items[k]) for k in np.ndindex(field.shape))


def _store_number(cell: Array, fill: Any) -> bool:
    number = fill.item() if isinstance(fill, np.generic) else fill
    if cell.dtype.kind != "c" and isinstance(number, complex | np.complexfloating):
        if number.imag:
            return False
        number = number.real
    cell[()] = number
    held = cell.item()
    if isinstance(held, int):
        return bool(held == number)
    # A narrow float type may overflow to NaN, or have no NaN at all.
    parts = (held.real, number.real), (held.imag, number.imag)
    return all(_nan_and_infinite(kept) == _nan_and_infinite(given) for kept, given in parts)


def _nan_and_infinite(number: Any) -> tuple[bool, bool]:
    return bool(number != number), bool(abs(number) == float("inf"))
