"""Turns what the user passes to an op into values, with numpy's rules for Python scalars."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jittir.ir.dtype import FLOAT64, INT64
from jittir.ir.logic import all_of, ge, le
from jittir.ir.values import cast
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, converted, ir_type, is_number
from jittir.trace.movement import astype
from jittir.trace.program import Program, Value
from jittir.trace.refusals import refusal
from jittir.trace.scalars import PythonFloat
from jittir.trace.size import Size


def program_of(operands: Iterable[Any]) -> Program:
    found = next((x.program for x in operands if isinstance(x, Traced | Size)), None)
    if found is None:
        raise refusal("only the options of this call are traced", "pass it a traced array")
    return found


def as_traced(program: Program, operand: Any) -> Traced:
    return operand if isinstance(operand, Traced) else Traced(as_value(program, operand))


def as_value(program: Program, operand: Any) -> Value:
    """What `np.asarray` would make of it."""
    if isinstance(operand, Traced):
        if operand.program is not program:
            raise refusal("an array from another trace is used here", "pass it as an argument")
        return operand.value
    if type(operand) is Size:
        return as_type(program, operand, np.dtype(np.int64))
    if isinstance(operand, np.ma.MaskedArray | np.matrix):
        raise refusal(f"the meaning of a {type(operand).__name__} would be lost", "use a plain array")
    if isinstance(operand, list | tuple) and _holds_traced(operand):
        return as_value(program, np.stack([as_traced(program, item) for item in operand]))
    return program.constant(np.asarray(operand))


def _holds_traced(items: Any) -> bool:
    return any(
        _holds_traced(x) if isinstance(x, list | tuple) else isinstance(x, Traced | Size) for x in items
    )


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


def as_type(program: Program, operand: Any, dtype: NumpyType) -> Value:
    """What assigning it into an array of `dtype` would store. A Python scalar that does not fit raises."""
    if type(operand) is Size:
        if not is_number(dtype) or (dtype.kind in "iu" and not fits(operand, dtype)):
            return as_type(program, int(operand), dtype)
        through, name = (FLOAT64, "float64") if dtype.kind == "f" else (INT64, "int64")
        return program.uniform((), dtype, converted(cast(through, operand.index), np.dtype(name), dtype))
    if isinstance(operand, PythonFloat):
        if dtype.kind not in "fb" or not is_number(dtype):
            operand._refuse_value()
        return program.uniform((), dtype, converted(operand.element, operand.dtype, dtype))
    if isinstance(operand, Traced) or (isinstance(operand, list | tuple) and _holds_traced(operand)):
        return astype(as_value(program, operand), dtype)
    return as_value(program, np.asanyarray(operand, dtype))
