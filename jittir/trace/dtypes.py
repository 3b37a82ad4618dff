"""numpy's dtypes in the IR. Whatever is not a native number is opaque, and can only be moved."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from jittir.ir.dtype import BOOL, DType
from jittir.ir.expr import Const, Expr
from jittir.ir.values import binary, cast, const, reinterpret
from jittir.trace.refusals import refusal

NumpyType: TypeAlias = np.dtype[Any]


def is_number(dtype: NumpyType) -> bool:
    """In either byte order."""
    return dtype.char in "?bBhHiIlLqQefd"


def ir_type(dtype: NumpyType) -> DType:
    if dtype.hasobject or dtype.itemsize == 0:
        raise refusal(f"arrays of dtype {dtype} are not plain bytes", "keep them outside the jitted function")
    if not (is_number(dtype) and dtype.isnative):
        return DType("opaque", 8 * dtype.itemsize)
    if dtype.kind == "b":
        return BOOL
    return DType("float" if dtype.kind == "f" else "int" if dtype.kind == "i" else "uint", 8 * dtype.itemsize)


def scalar_constant(scalar: np.ndarray[Any, Any]) -> Const:
    """The one element of `scalar`, bit for bit."""
    dtype = ir_type(scalar.dtype)
    return Const(
        dtype, int.from_bytes(scalar.tobytes(), "little") if dtype.kind == "opaque" else scalar.item()
    )


def converted(element: Expr, source: NumpyType, target: NumpyType) -> Expr:
    """numpy's `astype`."""
    if source == target:
        return element
    if not (is_number(source) and is_number(target)):
        raise refusal(
            f"{source} cannot be converted to {target}: only bools, integers and floats are computed on",
            "convert outside the jitted function",
        )
    if not source.isnative:
        element = _byte_swapped(element, ir_type(source.newbyteorder()))
    element = cast(ir_type(target.newbyteorder("=")), element)
    return element if target.isnative else _byte_swapped(element, ir_type(target))


def _byte_swapped(element: Expr, dtype: DType) -> Expr:
    bits = DType("uint", dtype.bits)
    word, swapped = reinterpret(bits, element), const(bits, 0)
    for shift in range(0, dtype.bits, 8):
        byte = binary("and", binary("shr", word, const(bits, shift)), const(bits, 255))
        swapped = binary("or", swapped, binary("shl", byte, const(bits, dtype.bits - 8 - shift)))
    return reinterpret(dtype, swapped)
