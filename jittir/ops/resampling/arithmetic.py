"""Python's operators on scalar IR expressions, so that a filter's formula reads as it does on paper.

Bit-exact resampling depends on the type and order of every operation, so nothing is promoted here: a Python
number takes the type of the other operand, and any other change of type is an explicit `to`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from jittir.interpreter import scalars
from jittir.ir.dtype import FLOAT64, DType
from jittir.ir.expr import BinaryOp, CompareOp, Const, Expr, UnaryOp
from jittir.ir.index import Index
from jittir.ir.logic import select
from jittir.ir.values import binary, cast, compare, const, reinterpret, unary, widen


def _operator(op: BinaryOp, reflected: bool = False) -> Callable[[Number, Number | float], Number]:
    def method(number: Number, other: Number | float) -> Number:
        left, right = number.expr, number.like(other).expr
        if reflected:
            left, right = right, left
        if isinstance(left, Const) and isinstance(right, Const):
            return number.like(
                scalars.binary(op, left.dtype)(scalars.constant(left), scalars.constant(right))
            )
        return Number(binary(op, left, right))

    return method


def _function(op: UnaryOp) -> Callable[[Number], Number]:
    def method(number: Number) -> Number:
        if isinstance(value := number.expr, Const):
            return number.like(scalars.unary(op, value.dtype)(scalars.constant(value)))
        return Number(unary(op, value))

    return method


def _comparison(op: CompareOp) -> Callable[[Number, Number | float], Expr]:
    return lambda number, other: compare(op, number.expr, number.like(other).expr)


@dataclass(frozen=True, slots=True, eq=False)
class Number:
    """Constants are folded, so that constant sizes give a constant number of taps."""

    expr: Expr

    def like(self, other: Number | float) -> Number:
        return other if isinstance(other, Number) else Number(const(self.expr.dtype, other))

    def to(self, dtype: DType) -> Number:
        if isinstance(value := self.expr, Const):
            return Number(const(dtype, scalars.cast(value.dtype, dtype)(scalars.constant(value))))
        return Number(cast(dtype, value))

    def where(self, condition: Expr, otherwise: Number | float) -> Number:
        return Number(select(condition, self.expr, self.like(otherwise).expr))

    def kept(self, condition: Expr, otherwise: Number | float) -> Number:
        """`where` as a mask on the bits, which no pass makes a branch."""
        bits = DType("int", self.expr.dtype.bits)
        own, other = (reinterpret(bits, number.expr) for number in (self, self.like(otherwise)))
        change = binary("and", binary("xor", own, other), unary("neg", cast(bits, condition)))
        return Number(reinterpret(self.expr.dtype, binary("xor", other, change)))

    def clamp(self, low: Number | float, high: Number | float) -> Number:
        return self.max(low).min(high)

    @property
    def index(self) -> Index:
        return widen(self.expr)

    __add__, __sub__ = _operator("add"), _operator("sub")
    __mul__, __truediv__ = _operator("mul"), _operator("div")
    __rsub__, __rtruediv__ = _operator("sub", reflected=True), _operator("div", reflected=True)
    __rshift__, min, max = _operator("shr"), _operator("min"), _operator("max")
    __lt__, __le__, __gt__, __ge__ = (
        _comparison("lt"),
        _comparison("le"),
        _comparison("gt"),
        _comparison("ge"),
    )
    equals, differs_from = _comparison("eq"), _comparison("ne")
    __abs__, floor, ceil, rint = _function("abs"), _function("floor"), _function("ceil"), _function("rint")
    sin, cos = _function("sin"), _function("cos")


def double(index: Index) -> Number:
    return Number(cast(FLOAT64, index))
