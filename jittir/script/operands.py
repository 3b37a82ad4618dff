"""The operands of the text's expressions, and the conversions between them.

TVM's integers are all alike, while the IR has exact indices and values that wrap. An integer computed only
from literals, loop variables and sizes is `Exact`. It becomes a value when it is combined with one.

Like `jittir.ir.values`, the parser's helpers raise TypeError with a message for the user.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from jittir.ir import logic, values
from jittir.ir.dtype import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, parse_dtype
from jittir.ir.expr import Const, Expr, Undef
from jittir.ir.index import Index, IndexLike, as_index
from jittir.ir.node import Node


@dataclass(frozen=True, slots=True)
class Exact:
    """An index, or one for each lane of a ramp."""

    lanes: tuple[Index, ...]
    nominal: DType | None
    """The type that TVM would give it. A bare literal has none: see `dialects` for the one it gets."""

    @property
    def constant(self) -> int | None:
        return self.lanes[0].value if len(self.lanes) == 1 else None


Operand: TypeAlias = Exact | float | Expr
"""A Python float is a bare literal."""


_BARE_UNDEF = Undef(INT32)
"""`T.undef()` without a type. It takes the type of the other operand."""


def exact(index: IndexLike, nominal: DType | None = None) -> Exact:
    return Exact((as_index(index),), nominal)


def describe(thing: object) -> str:
    match thing:
        case Exact():
            return "an integer" if len(thing.lanes) == 1 else "a vector of integers"
        case Node() if isinstance(thing, Expr):
            return f"a value of type {thing.dtype}"
        case None:
            return "None"
        case str():
            return "a string"
        case _:
            return str(getattr(thing, "DESCRIPTION", f"a {type(thing).__name__}"))


def to_operand(thing: object) -> Operand:
    if isinstance(thing, Operand):
        return thing
    raise TypeError(f"expected a number, got {describe(thing)}")


def to_string(thing: object) -> str:
    if isinstance(thing, str):
        return thing
    raise TypeError(f"expected a string, got {describe(thing)}")


def to_dtype(thing: object) -> DType:
    name = to_string(thing)
    aliases = {"uint1": "bool", "boolean": "bool", "int": "int32", "float": "float32"}
    return parse_dtype(aliases.get(name, name))


def to_items(thing: object) -> tuple[object, ...]:
    """A list or tuple, where a single item may stand alone."""
    return thing if isinstance(thing, tuple) else (thing,)


def to_integer(thing: object) -> int:
    constant = to_index(thing).value
    if constant is None:
        raise TypeError("expected a constant integer")
    return constant


def to_indices(thing: object) -> tuple[Index, ...]:
    """One index for each lane."""
    operand = to_operand(thing)
    if isinstance(operand, Exact):
        return operand.lanes
    if isinstance(operand, float):
        raise TypeError("an index must be an integer, not a float")
    return tuple([values.widen(lane) for lane in split_lanes(operand)])


def to_index(thing: object) -> Index:
    indices = to_indices(thing)
    if len(indices) > 1:
        raise TypeError("expected a scalar, got a vector")
    return indices[0]


def split_lanes(value: Expr) -> list[Expr]:
    return [values.shuffle([value], [lane]) for lane in range(value.dtype.lanes)]


def to_value(thing: object) -> Expr:
    operand = to_operand(thing)
    return convert(type_of(operand), operand)


def to_mask(thing: object) -> Expr:
    """The truth of each lane."""
    operand = to_operand(thing)
    if isinstance(operand, Exact) and len(operand.lanes) == 1:
        return logic.ne(operand.lanes[0], 0)
    return convert(BOOL.with_lanes(type_of(operand).lanes), operand)


def to_condition(thing: object) -> Expr:
    mask = to_mask(thing)
    if mask.dtype.lanes > 1:
        raise TypeError(f"a condition must be a scalar, not {mask.dtype}")
    return mask


def type_of(operand: Operand) -> DType:
    if isinstance(operand, float):
        return FLOAT32
    if isinstance(operand, Exact):
        natural = INT32 if fits(operand.lanes[0].constant, INT32) else INT64
        return (operand.nominal or natural).with_lanes(len(operand.lanes))
    return operand.dtype


def index_type(things: Sequence[object]) -> DType:
    """The nominal type of an index that is computed from these."""
    return INT64 if any(type_of(to_operand(thing)).bits == 64 for thing in things) else INT32


def fits(number: int, dtype: DType) -> bool:
    low, high = dtype.limits
    return low <= number <= high


def convert(dtype: DType, operand: Operand) -> Expr:
    """An implicit conversion, which also broadcasts a scalar."""
    if isinstance(operand, Undef):
        return Undef(dtype)
    if isinstance(operand, float):
        operand = Const(FLOAT64, operand)
    lanes = type_of(operand).lanes
    if lanes not in (1, dtype.lanes):
        raise TypeError(f"cannot convert {type_of(operand)} to {dtype}")
    if not isinstance(operand, Exact):
        return values.broadcast(values.cast(dtype.with_lanes(lanes), operand), dtype.lanes // lanes)
    if len(set(operand.lanes)) == 1:
        return values.cast(dtype, operand.lanes[0])
    return values.concatenate([values.cast(dtype.scalar, lane) for lane in operand.lanes])


def unify(left: Operand, right: Operand) -> tuple[Expr, Expr]:
    """Both as values of their common type."""
    types = [type_of(left), type_of(right)]
    lanes = max(dtype.lanes for dtype in types)
    if adapts(left, types[1]) or left == _BARE_UNDEF:
        del types[0]
    elif adapts(right, types[0]) or right == _BARE_UNDEF:
        del types[1]
    dtype = reduce(promote, [dtype.scalar for dtype in types]).with_lanes(lanes)
    return convert(dtype, left), convert(dtype, right)


def bare_literal(operand: Operand) -> int | float | None:
    """The number, if this is a literal with no type around it."""
    if isinstance(operand, Exact):
        return operand.constant if operand.nominal is None else None
    return operand if isinstance(operand, float) else None


def adapts(operand: Operand, dtype: DType) -> bool:
    """Whether this is a bare literal that `dtype` can hold."""
    if isinstance(operand, Exact) and operand.nominal is None:
        return dtype.is_integer and fits(operand.lanes[0].constant, dtype)
    return isinstance(operand, float) and dtype.kind == "float"


def promote(left: DType, right: DType) -> DType:
    """TVM's rule: floats beat integers, then the wider type wins, then the unsigned one."""
    if left != right and "opaque" in (left.kind, right.kind):
        raise TypeError(f"cannot mix {left} and {right}")
    return max(left, right, key=lambda t: (t.kind == "float", t.kind != "bool", t.bits, t.kind == "uint"))
