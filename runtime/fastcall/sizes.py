"""Code that solves and checks symbolic sizes. Whatever overflows or divides by zero is a mismatch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

from jittir.codegen import integers
from jittir.codegen.ssa import Value
from jittir.ir.dtype import BOOL, INT64
from jittir.ir.expr import And, Cast, Compare, Const, Likely, NonNegative, Or, Select, Unary, Var
from jittir.ir.index import Choice, FloorDiv, Index, IndexVar, Product, Widen, coefficient_of
from jittir.ir.node import Node
from jittir.limits import MAX_LOADED_INDEX
from jittir.runtime.fastcall.description import UnsupportedError
from jittir.runtime.fastcall.frame import EntryFrame


class Equation(NamedTuple):
    declared: Index
    actual: Value
    excused: Value | None = None
    """For a stride, whether it is never stepped along. None for an extent."""


class Sizes:
    """Both sides of every choice are evaluated, so all is straight-line code."""

    def __init__(self, frame: EntryFrame) -> None:
        self._frame = frame
        self._values: dict[Node, Value] = {}

    def bind(self, var: IndexVar | Var, value: Value) -> None:
        if isinstance(var, IndexVar):
            value = value.resized(INT64)
        elif var.dtype == BOOL:
            value = value.ne(0)
        self._values[var] = value

    def solve(self, equations: Sequence[Equation]) -> None:
        """As `SizeSolver` does, but with the order of the steps fixed beforehand."""
        remaining = list(equations)
        while steps := [(k, *step) for k, each in enumerate(remaining) if (step := self._step(each))]:
            k, var, times = min(steps, key=lambda s: (remaining[s[0]].excused is not None, bool(s[2].terms)))
            declared, actual, excused = remaining.pop(k)
            value = self.checked("sub", actual, self.value(declared - times * var.index))
            if times.value != 1:
                whole, value = value, self._divide(value, self.value(times))
                self._frame.require(self.checked("mul", value, self.value(times)).eq(whole))
            if excused is None and declared.atom is not var:
                self._frame.require(value >= 0)
            self._values[var] = value
        for declared, actual, excused in remaining:
            holds = actual.eq(self.value(declared))
            self._frame.require(holds if excused is None else holds | excused)

    def _step(self, equation: Equation) -> tuple[IndexVar, Index] | None:
        match [name for name in equation.declared.free if name not in self._values]:
            case [IndexVar() as var] if (times := coefficient_of(equation.declared, var)) is not None:
                return var, times
        return None

    def checked(self, op: str, left: Value, right: Value) -> Value:
        """`op` is "add", "sub" or "mul"."""
        if left.literal is not None and right.literal is not None:
            a, b = int(left.literal), int(right.literal)
            return self._constant({"add": a + b, "sub": a - b, "mul": a * b}[op])
        if right.literal == (op == "mul"):
            return left
        if left.literal == (op == "mul") and op != "sub":
            return right
        builder = self._frame.builder
        # The register holds a pair, which no DType names; only its name is used.
        pair = builder.pure(INT64, builder.call("{i64, i1}", f"llvm.s{op}.with.overflow.i64", left, right))
        self._frame.require(~builder.pure(BOOL, f"extractvalue {{i64, i1}} {pair.ref}, 1"))
        return builder.pure(INT64, f"extractvalue {{i64, i1}} {pair.ref}, 0")

    def product(self, factors: Sequence[Value]) -> Value:
        return reduce(lambda left, right: self.checked("mul", left, right), factors, self._constant(1))

    def value(self, node: Node) -> Value:
        """Of an index, or of a condition on integers."""
        if node not in self._values:
            self._values[node] = self._compute(node)
        return self._values[node]

    def _compute(self, node: Node) -> Value:
        match node:
            case Index(constant, terms):
                total = self._constant(constant)
                for atom, times in terms.items():
                    term = self.checked("mul", self.value(atom), self._constant(times))
                    total = self.checked("add", total, term)
                return total
            case Product(factors):
                return self.product([self.value(factor) for factor in factors])
            case FloorDiv(dividend, divisor):
                return self._divide(self.value(dividend), self.value(divisor))
            case Choice(condition, then, otherwise) | Select(condition, then, otherwise):
                return self.value(condition).select(self.value(then), self.value(otherwise))
            case Widen(expr):
                value = self.value(expr)
                if value.dtype.bits == 64:
                    self._frame.require(abs(value).as_unsigned() <= MAX_LOADED_INDEX)
                return value.resized(INT64)
            case Cast(dtype, operand) if dtype.is_integer and operand.dtype.kind != "float":
                return self.value(operand).resized(dtype)
            case Const(dtype, number):
                return self._frame.builder.constant(dtype, number)
            case NonNegative(index):
                return self.value(index) >= 0
            case Compare(op, left, right) if left.dtype.is_integer:
                return self.value(left).compare(op, self.value(right))
            case And(operands) | Or(operands) if operands:
                return reduce(and_ if isinstance(node, And) else or_, [self.value(x) for x in operands])
            case Unary("invert", operand):
                return ~self.value(operand)
            case Likely(condition):
                return self.value(condition)
        raise UnsupportedError(f"{node!r} is not evaluated natively")

    def _constant(self, number: int) -> Value:
        if INT64.wrap(number) != number:
            raise UnsupportedError("a size is beyond 64 bits")
        return self._frame.integer(number)

    def _divide(self, dividend: Value, divisor: Value) -> Value:
        if (divisor.literal or 0) <= 0:
            self._frame.require(divisor.ne(0) & dividend.ne(INT64.limits[0]))
            divisor = divisor.eq(0).select(1, divisor)
        return integers.divide("floordiv", dividend, divisor)
