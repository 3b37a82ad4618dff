"""Integers that the kernel reads from an array and uses as sizes, such as the corners of a box."""

from __future__ import annotations

from jittir.ir.buffer import Storage
from jittir.ir.dtype import FLOAT64, INT64
from jittir.ir.expr import Binary, Cast, Const, Expr, Load
from jittir.ir.index import ZERO, Index, as_index
from jittir.ir.logic import all_of, ge, le
from jittir.ir.values import cast, compare, const, unary, widen
from jittir.trace.program import ArrayValue, Program
from jittir.trace.size import Size, as_size

_MAX_BOUND = 1 << 31
"""A loaded bound is taken to be smaller than this, so that sums of a few are exact."""


def loaded_integer(value: ArrayValue) -> Size | int | None:
    """`int(value)` as a sum of variables that the kernel loads. None if that is to be done on the host."""
    program = value.program
    if (
        not program.guards.may_speculate
        or value.ndim
        or value.dtype.kind not in "iuf"
        or not value.dtype.isnative
    ):
        return None
    number = value.at(())
    program.guards.sources |= {name for name in program.inputs_of(value) if isinstance(name, Storage)}
    if number.dtype.kind == "float":
        number = cast(FLOAT64, number)
        program.guards.speculate(compare("le", unary("abs", number), const(FLOAT64, _MAX_BOUND)))
        number = cast(INT64, number)
    return as_size(program, _exact(program, number))


def _exact(program: Program, number: Expr) -> Index:
    """Seeing through sums shows that `y : y + 32` is 32 long, whatever `y` is."""
    match number:
        case Load(buffer, ()) if stage := program.stages.get(buffer.storage):
            return _exact(program, stage.value)
        case Const() if abs(number.value) <= _MAX_BOUND:
            return as_index(int(number.value))
        case Cast(_, Index() as index):
            pass
        case Cast(_, Load() as narrow) if narrow.dtype.is_integer:
            index = _exact(program, narrow)
        case Binary("add" | "sub" as op, left, right):
            index = _exact(program, left).plus(_exact(program, right), 1 if op == "add" else -1)
        case _:
            return _loaded(program, number)
    low, high = number.dtype.limits
    does_not_wrap = all_of([ge(index, low), le(index, high)])
    if program.guards.is_loaded(index):
        program.guards.speculate(does_not_wrap)
        return index
    return index if program.guards.holds(does_not_wrap) else _loaded(program, number)


def _loaded(program: Program, number: Expr) -> Index:
    low, high = max(number.dtype.limits[0], -_MAX_BOUND), min(number.dtype.limits[1], _MAX_BOUND)
    if (low, high) != number.dtype.limits:
        ends = [
            compare("ge", number, const(number.dtype, low)),
            compare("le", number, const(number.dtype, high)),
        ]
        program.guards.speculate(all_of(ends))
    return program.let("bound", widen(number), ZERO, lambda var: all_of([ge(var, low), le(var, high)]))
