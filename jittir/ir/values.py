"""Canonical constructors for values. They check types, and raise TypeError with a message for the user."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from jittir.ir.dtype import FLOAT64, INT32, INT64, DType
from jittir.ir.expr import (
    Binary,
    BinaryOp,
    Cast,
    Compare,
    CompareOp,
    Const,
    Expr,
    Permute,
    Reinterpret,
    Shuffle,
    Unary,
    UnaryOp,
)
from jittir.ir.index import Index, IndexVar, Widen, as_index
from jittir.ir.logic import negate
from jittir.limits import MAX_LOADED_INDEX

_NUMBERS = ("int", "uint", "float")
_BITS = ("bool", "int", "uint")
_OPERAND_KINDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("neg", "abs", "add", "sub", "mul", "pow"), _NUMBERS),
    **dict.fromkeys(("floordiv", "floormod", "truncdiv", "truncmod"), _NUMBERS),
    **dict.fromkeys(("min", "max", "eq", "ne", "lt", "le", "gt", "ge"), ("bool", *_NUMBERS)),
    **dict.fromkeys(("invert", "and", "or", "xor"), _BITS),
    **dict.fromkeys(("shl", "shr", "popcount", "clz", "mul_high", "dot_halves"), ("int", "uint")),
}
"""Every other operation takes floats."""


def const(dtype: DType, value: int | float) -> Expr:
    """`value` wrapped or rounded to `dtype`, in every lane."""
    scalar = dtype.scalar
    if scalar.kind == "float":
        value = _rounded(value, scalar.bits)
    else:
        value = bool(value) if scalar.kind == "bool" else scalar.wrap(int(value))
    return broadcast(Const(scalar, value), dtype.lanes)


def as_bindings(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """What `substitute` takes, from the values of integer and float variables."""
    return {
        var: as_index(value) if isinstance(var, IndexVar) else const(var.dtype, value)
        for var, value in values.items()
    }


def _rounded(value: int | float, bits: int) -> float:
    code = {16: "<e", 32: "<f", 64: "<d"}[bits]
    if isinstance(value, int) and bits < 64 and (excess := value.bit_length() - 53) > 0:
        # Rounding twice, through float64, can differ from rounding once: keep a sticky bit.
        value = (value >> excess | bool(value & (1 << excess) - 1)) << excess
    try:
        return float(struct.unpack(code, struct.pack(code, float(value)))[0])
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def cast(dtype: DType, value: Expr | Index) -> Expr:
    if isinstance(value, Index):
        if dtype.lanes > 1:
            return broadcast(cast(dtype.scalar, value), dtype.lanes)
        if dtype.kind == "opaque":
            raise TypeError(f"cannot cast an integer to {dtype}")
        return Cast(dtype, value) if value.terms else const(dtype, value.constant)
    if value.dtype == dtype:
        return value
    if "opaque" in (dtype.kind, value.dtype.kind) or dtype.lanes != value.dtype.lanes:
        raise TypeError(f"cannot cast {value.dtype} to {dtype}")
    if isinstance(value, Const) and (value.dtype.kind != "float" or dtype.kind == "float"):
        return const(dtype, value.value)
    if isinstance(value, Cast) and value.dtype == FLOAT64 and _survives_float64(value.value.dtype, dtype):
        return cast(dtype, value.value)
    return Cast(dtype, value)


def _survives_float64(source: DType, target: DType) -> bool:
    """Whether a cast through float64, as after `np.median`, changes no integer on its way to `target`."""
    if not (source.is_integer and source.bits <= 32 and target.is_integer):
        return False
    return target.holds(*source.limits)


def widen(value: Expr | Index) -> Index:
    """An integer value as an index."""
    if isinstance(value, Index):
        return value
    if not value.dtype.is_integer or value.dtype.lanes > 1:
        raise TypeError(f"an index must be an integer, not {value.dtype}")
    if isinstance(value, Const) and abs(value.value) <= MAX_LOADED_INDEX:
        return as_index(int(value.value))
    if isinstance(value, Cast) and value.dtype == INT64:
        source = value.value
        if isinstance(source, Index) or (source.dtype.is_integer and source.dtype.bits < 64):
            return widen(source)
    return as_index(Widen(value))


def reinterpret(dtype: DType, value: Expr) -> Expr:
    source = value.dtype
    if source == dtype:
        return value
    if "bool" in (source.kind, dtype.kind) or source.bits * source.lanes != dtype.bits * dtype.lanes:
        raise TypeError(f"cannot reinterpret {source} as {dtype}")
    return Reinterpret(dtype, value)


def unary(op: UnaryOp, value: Expr) -> Expr:
    _check_operands(op, value, value)
    return negate(value) if op == "invert" and value.dtype.kind == "bool" else Unary(op, value)


def binary(op: BinaryOp, left: Expr, right: Expr) -> Expr:
    _check_operands(op, left, right)
    return Binary(op, left, right)


def compare(op: CompareOp, left: Expr, right: Expr) -> Expr:
    _check_operands(op, left, right)
    return Compare(op, left, right)


def _check_operands(op: str, left: Expr, right: Expr) -> None:
    if left.dtype != right.dtype:
        raise TypeError(f"{op} needs operands of one type, not {left.dtype} and {right.dtype}")
    has_wrong_width = {"mul_high": left.dtype.bits != 16, "dot_halves": left.dtype.scalar != INT32}.get(op)
    if has_wrong_width or left.dtype.kind not in _OPERAND_KINDS.get(op, ("float",)):
        raise TypeError(f"{op} is not defined for {left.dtype}")


def shuffle(parts: Sequence[Expr], picks: Sequence[int]) -> Expr:
    if len({part.dtype.scalar for part in parts}) != 1:
        raise TypeError("a shuffle needs parts of one element type")
    lanes = sum(part.dtype.lanes for part in parts)
    if not picks or min(picks) < -1 or max(picks) >= lanes:
        raise TypeError(f"a shuffle of {lanes} lanes cannot pick {list(picks)}")
    if len(parts) == 1 and len(picks) == lanes and all(pick in (-1, k) for k, pick in enumerate(picks)):
        return parts[0]
    return Shuffle(tuple(parts), tuple(picks))


def permute(tables: Sequence[Expr], picks: Expr) -> Expr:
    dtype = picks.dtype
    types = {table.dtype for table in tables}
    if dtype.kind != "uint" or [each.scalar for each in types] != [dtype.scalar]:
        raise TypeError("a permute needs tables of one type, and picks of their unsigned element type")
    counts = len(tables), tables[0].dtype.lanes, dtype.lanes
    if any(count.bit_count() > 1 for count in counts) or min(counts[1], dtype.lanes // len(tables)) < 2:
        raise TypeError("a permute needs a vector of picks for each table, and counts that are powers of two")
    if counts[1] > 1 << dtype.bits:
        raise TypeError(f"picks of type {dtype.scalar} cannot reach all {counts[1]} lanes of a table")
    return Permute(tuple(tables), picks)


def broadcast(value: Expr, lanes: int) -> Expr:
    return value if lanes == 1 else Shuffle((value,), (0,) * lanes)


def across_lanes(op: BinaryOp, vector: Expr) -> Expr:
    """The lanes combined into one, by halves. Their number is a power of two."""
    while (half := vector.dtype.lanes // 2) > 0:
        vector = binary(op, shuffle([vector], range(half)), shuffle([vector], range(half, 2 * half)))
    return vector


def concatenate(parts: Sequence[Expr]) -> Expr:
    return shuffle(parts, range(sum(part.dtype.lanes for part in parts)))
