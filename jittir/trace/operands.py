"""Converts the operands of an op to `ArrayValue`s, with numpy's rules for Python scalars."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from jittir.ir.dtype import FLOAT64, INT64
from jittir.ir.expr import Expr
from jittir.ir.logic import all_of, ge, le
from jittir.ir.stmt import Assert
from jittir.ir.values import cast, compare, const, unary
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, converted, ir_type, is_number
from jittir.trace.movement import astype, broadcast_to
from jittir.trace.program import ArrayValue, Program, Shape
from jittir.trace.refusals import refusal
from jittir.trace.scalars import PythonFloat
from jittir.trace.size import Size
from jittir.trace.views import Reshape


def stand_in_among(operands: Iterable[Any]) -> Traced | Size | None:
    """The first one, at any depth of lists, tuples and slices."""
    for x in operands:
        parts = (x.start, x.stop, x.step) if type(x) is slice else x if isinstance(x, list | tuple) else ()
        if (found := x if isinstance(x, Traced | Size) else stand_in_among(parts)) is not None:
            return found
    return None


def program_of(operands: Iterable[Any]) -> Program:
    if (found := stand_in_among(operands)) is None:
        raise refusal("only the options of this call are traced", "pass it a traced array")
    return found.program


def as_traced(program: Program, operand: Any) -> Traced:
    return operand if isinstance(operand, Traced) else Traced(as_value(program, operand))


def all_traced(operands: Iterable[Any]) -> list[Traced]:
    operands = list(operands)
    program = program_of(operands)
    return [as_traced(program, operand) for operand in operands]


def as_value(program: Program, operand: Any) -> ArrayValue:
    """What `np.asarray` would make of it."""
    if isinstance(operand, Traced):
        if operand.program is not program:
            raise refusal("an array from another trace is used here", "pass it as an argument")
        return operand.value
    if type(operand) is Size:
        return as_type(program, operand, np.dtype(np.int64))
    is_subclass = isinstance(operand, np.ndarray) and type(operand) is not np.ndarray
    if is_subclass and isinstance(operand, np.ma.MaskedArray | np.matrix):  # np.ma is slow to import.
        raise refusal(f"the meaning of a {type(operand).__name__} would be lost", "use a plain array")
    if isinstance(operand, list | tuple) and holds_traced(operand):
        return as_value(program, np.stack([as_traced(program, item) for item in operand]))
    return program.constant(np.asarray(operand))


def holds_traced(items: Any) -> bool:
    return stand_in_among(items) is not None


def type_of(program: Program, operand: Any) -> NumpyType | type:
    """Its dtype, or `int`, `float` or `complex` for a Python scalar, which adapts to the arrays around it."""
    if type(operand) is Size:
        return int
    if isinstance(operand, PythonFloat):
        return float
    if type(operand) in (int, float, complex):
        return type(operand)
    return operand.dtype if isinstance(operand, np.ndarray | np.generic) else as_value(program, operand).dtype


def common_type(program: Program, operands: Iterable[Any]) -> NumpyType:
    types = [type_of(program, operand) for operand in operands]
    return np.result_type(*[kind() if isinstance(kind, type) else kind for kind in types])


def fits(operand: Any, dtype: NumpyType) -> bool:
    """Whether an integer dtype holds a Python integer."""
    low, high = ir_type(dtype.newbyteorder("=")).limits
    if type(operand) is Size:
        return operand.program.guards.holds(all_of([ge(operand.index, low), le(operand.index, high)]))
    return bool(low <= operand <= high)


def as_type(program: Program, operand: Any, dtype: NumpyType) -> ArrayValue:
    """What `np.asarray(operand, dtype)` would hold. A Python scalar that does not fit raises."""
    if type(operand) is Size:
        if not is_number(dtype) or (dtype.kind in "iu" and not fits(operand, dtype)):
            return as_type(program, int(operand), dtype)
        through, name = (FLOAT64, "float64") if dtype.kind == "f" else (INT64, "int64")
        return program.uniform((), dtype, converted(cast(through, operand.index), np.dtype(name), dtype))
    if isinstance(operand, PythonFloat):
        if dtype.kind not in "fb" or not is_number(dtype):
            return as_type(program, math.trunc(operand) if dtype.kind in "iu" else float(operand), dtype)
        return program.uniform((), dtype, converted(operand.element, operand.dtype, dtype))
    if isinstance(operand, list | tuple) and holds_traced(operand):
        return as_value(program, np.stack([Traced(as_assigned(program, item, dtype)) for item in operand]))
    if isinstance(operand, Traced):
        return astype(as_value(program, operand), dtype)
    return as_value(program, np.asanyarray(operand, dtype))


def as_assigned(program: Program, operand: Any, dtype: NumpyType) -> ArrayValue:
    """What `y[...] = operand` would store. Into a signed integer type, a numpy scalar too must fit."""
    if dtype.kind == "i" and isinstance(operand, np.integer | np.floating) and is_number(operand.dtype):
        if not isinstance(operand, Traced):
            return as_type(program, int(operand), dtype)
        if not np.can_cast(operand.dtype, dtype):
            _require_in_range(program, operand.value.at(()), dtype)
    return as_type(program, operand, dtype)


def _require_in_range(program: Program, number: Expr, dtype: NumpyType) -> None:
    low, high = ir_type(dtype.newbyteorder("=")).limits
    if number.dtype.kind == "float":
        is_no_nan = compare("eq", number, number)
        program.emit(
            Assert(is_no_nan, ("cannot convert float NaN to integer",), "ValueError"), may_raise=True
        )
        number = unary("trunc", cast(FLOAT64, number))
    least = const(number.dtype, 0 if number.dtype.kind == "uint" else low)
    inside = all_of([compare("ge", number, least), compare("lt", number, const(number.dtype, high + 1))])
    program.emit(Assert(inside, (f"a scalar is out of bounds for {dtype}",), "OverflowError"), may_raise=True)


def stretched(value: ArrayValue, shape: Shape) -> ArrayValue:
    """Broadcasts the right side of an assignment, which may have extra leading axes of size one."""
    extra = value.ndim - len(shape)
    if extra > 0 and all(value.program.guards.agree(extent, 1) for extent in value.shape[:extra]):
        value = Reshape(value.shape[extra:]).of(value)
    return broadcast_to(value, shape)
