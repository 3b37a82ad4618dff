"""Maps numpy's dtypes to the IR's. Any but a native-endian number is opaque, and can only be moved."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from jittir.ir.dtype import BOOL, DType
from jittir.ir.expr import Const, Expr
from jittir.ir.values import binary, cast, const, reinterpret
from jittir.trace.refusals import refusal

NumpyType: TypeAlias = np.dtype[Any]

_USER_DEFINED = 2
"""The value of `dtype.isbuiltin` for a type from another package."""


def is_number(dtype: NumpyType) -> bool:
    """A bool, integer or float in either byte order. Other packages' dtypes may reuse numpy's codes."""
    return dtype.char in "?bBhHiIlLqQefd" and dtype.isbuiltin != _USER_DEFINED


def in_native_order(dtype: NumpyType) -> NumpyType:
    """The dtype of a scalar taken from such an array: native-endian, if `converted` can swap it."""
    return dtype.newbyteorder("=") if not dtype.isnative and _swap_unit(dtype) else dtype


def _swap_unit(dtype: NumpyType) -> int | None:
    """The size of the units whose bytes a change of byte order reverses. None if that is not traced."""
    if dtype.itemsize not in (2, 4, 8) or dtype.kind not in "iufmMcU":
        return None
    return 4 if dtype.kind in "cU" else dtype.itemsize


def ir_type(dtype: NumpyType) -> DType:
    if dtype.hasobject or dtype.itemsize == 0:
        raise refusal(f"arrays of dtype {dtype} are not plain bytes", "keep them outside the jitted function")
    if not (is_number(dtype) and dtype.isnative):
        return DType("opaque", 8 * dtype.itemsize)
    if dtype.kind == "b":
        return BOOL
    return DType("float" if dtype.kind == "f" else "int" if dtype.kind == "i" else "uint", 8 * dtype.itemsize)


def scalar_constant(scalar: np.ndarray[Any, Any]) -> Expr:
    """The one element of `scalar`, bit for bit."""
    dtype, bits = ir_type(scalar.dtype), int.from_bytes(scalar.tobytes(), "little")
    if dtype.kind == "opaque":
        return Const(dtype, bits)
    if np.isnan(scalar).any() and scalar.tobytes() != scalar.dtype.type("nan").tobytes():
        # Converting a NaN to a Python float may change its payload.
        return reinterpret(dtype, const(DType("uint", dtype.bits), bits))
    return Const(dtype, scalar.item())


def converted(element: Expr, source: NumpyType, target: NumpyType) -> Expr:
    """numpy's `astype`."""
    if source == target:
        return element
    if source == target.newbyteorder() and (unit := _swap_unit(source)):
        return _byte_swapped(element, ir_type(target), unit)
    if not (is_number(source) and is_number(target)):
        raise refusal(
            f"{source} cannot be converted to {target}: only bools, integers and floats are computed on",
            "convert outside the jitted function",
        )
    if not source.isnative:
        element = _byte_swapped(element, ir_type(source.newbyteorder()), source.itemsize)
    element = cast(ir_type(target.newbyteorder("=")), element)
    return element if target.isnative else _byte_swapped(element, ir_type(target), target.itemsize)


def _byte_swapped(element: Expr, dtype: DType, unit: int) -> Expr:
    bits = DType("uint", dtype.bits)
    word, swapped = reinterpret(bits, element), const(bits, 0)
    for shift in range(0, dtype.bits, 8):
        byte = binary("and", binary("shr", word, const(bits, shift)), const(bits, 255))
        swapped = binary("or", swapped, binary("shl", byte, const(bits, shift ^ 8 * (unit - 1))))
    return reinterpret(dtype, swapped)
