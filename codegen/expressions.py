"""Emits expressions. Each is computed once, and loads and traps happen only where the program has them."""

from __future__ import annotations

from collections.abc import Callable
from typing import assert_never

from jittir.codegen import memory
from jittir.codegen.builder import Builder
from jittir.codegen.casts import cast
from jittir.codegen.exits import Exits
from jittir.codegen.extrema import float_extremum, is_float_extremum
from jittir.codegen.indices import Indices
from jittir.codegen.numbering import Numbering
from jittir.codegen.operations import Operations
from jittir.codegen.overflow import OverflowCheck
from jittir.codegen.permutes import permute
from jittir.codegen.saturation import saturated
from jittir.codegen.shuffles import shuffle
from jittir.codegen.ssa import Value
from jittir.errors import InternalError
from jittir.ir.dtype import BOOL
from jittir.ir.expr import (
    INTEGER_DIVISIONS,
    And,
    Binary,
    Cast,
    Compare,
    Const,
    Expr,
    Likely,
    Load,
    NonNegative,
    Or,
    Permute,
    Reinterpret,
    Select,
    Shuffle,
    Unary,
    Undef,
    Var,
)
from jittir.ir.index import Atom, Index
from jittir.ir.node import Node


class Expressions:
    def __init__(
        self,
        builder: Builder,
        known: Numbering,
        exits: Exits,
        overflow: OverflowCheck,
        operations: Operations,
    ) -> None:
        self._builder = builder
        self._known = known
        self._exits = exits
        self._operations = operations
        self.indices = Indices(builder, known, exits, overflow, self)

    def value(self, expr: Expr) -> Value:
        if (value := self._known.get(expr)) is None:
            value = self._compute(expr)
            self._known.remember(expr, value)
        return value

    def choose(self, condition: Expr, then: Node, otherwise: Node, compute: Callable[..., Value]) -> Value:
        """`compute` of the side that a scalar condition picks. The other neither reads nor traps."""
        builder, known = self._builder, self._known
        test = self.value(condition)
        # Compute the shared parts first, or the code would double at every level of nested selects.
        for shared in known.needed_by_both(then, otherwise):
            if isinstance(shared, Expr):
                self.value(shared)
            elif isinstance(shared, Atom):
                self.indices.atom(shared)
        if known.is_speculable(then) and known.is_speculable(otherwise):
            return test.select(compute(then), compute(otherwise))

        blocks, chosen = (builder.block("then"), builder.block("else")), builder.block("chosen")
        builder.branch(test, *blocks)
        for block, side in zip(blocks, (then, otherwise), strict=True):
            builder.enter(block)
            with known.scope():
                value = compute(side)
            builder.jump(chosen, value)
        chosen.parameters.append(builder.register(value.dtype))
        builder.enter(chosen)
        return chosen.parameters[0]

    def _compute(self, expr: Expr) -> Value:
        if (value := saturated(expr, self.value, self._operations.target)) is not None:
            return value
        match expr:
            case Load(buffer, indices):
                return memory.load(self.indices.address(buffer, indices), expr.dtype)
            case Const(dtype, number):
                return self._builder.constant(dtype, number)
            case Binary() if is_float_extremum(expr):
                return float_extremum(expr, self.value, self._operations.target)
            case Binary(op, left, right):
                x, y = self.value(left), self.value(right)
                if op in INTEGER_DIVISIONS and x.dtype.kind != "float":
                    y = self._divisor(expr, y)
                return self._operations.binary(op, x, y)
            case Shuffle(parts, picks):
                return shuffle([self.value(part) for part in parts], picks)
            case Permute(tables, chosen):
                return permute([self.value(t) for t in tables], self.value(chosen), self._operations.target)
            case NonNegative(index):
                return self.indices.is_nonnegative(index)
            case Unary(op, operand):
                return self._operations.unary(op, self.value(operand))
            case Compare(op, left, right):
                return self._operations.compare(op, self.value(left), self.value(right))
            case Cast(dtype, operand):
                if not isinstance(operand, Index):
                    source = self.value(operand)
                elif dtype.is_integer:
                    source = self.indices.wrapped(operand)
                else:
                    source = self.indices.exact(operand)
                return cast(source, dtype, self._operations.target)
            case Reinterpret(dtype, operand):
                source = self.value(operand)
                return (source.frozen() if dtype.lanes != source.dtype.lanes else source).view(dtype)
            case Select(condition, then, otherwise):
                if condition.dtype.lanes > 1:
                    return self.value(condition).select(self.value(then), self.value(otherwise))
                return self.choose(condition, then, otherwise, self.value)
            case And() | Or():
                return self._short_circuit(expr)
            case Undef(dtype):
                return self._builder.constant(dtype, 0)
            case Var():
                raise InternalError(f"variable {expr.name} is not bound")
            case Likely():
                raise InternalError("a likely tag reached code generation")
            case _:
                assert_never(expr)

    def _divisor(self, division: Binary, divisor: Value) -> Value:
        if division.may_divide_by_zero:
            divisor = divisor.frozen()
            self._exits.check(~divisor.eq(0).any(), "ZeroDivisionError", "integer division or modulo by zero")
        elif isinstance(division.right, Shuffle) and -1 in division.right.picks:
            # A don't-care lane may hold zero, and must not trap.
            divisor = divisor.frozen().eq(0).select(1, divisor.frozen())
        return divisor

    def _short_circuit(self, condition: And | Or) -> Value:
        builder, known = self._builder, self._known
        is_and = isinstance(condition, And)
        result = self.value(condition.operands[0])
        pending = list(condition.operands[:0:-1])

        def take_speculable(result: Value) -> Value:
            while pending and known.is_speculable(pending[-1]):
                result = result.apply("and" if is_and else "or", self.value(pending.pop()))
            return result

        result = take_speculable(result)
        if not pending:
            return result
        decided = builder.block("decided", builder.register(BOOL))
        with known.scope():
            while pending:
                further = builder.block("further")
                sides = (further, decided) if is_and else (decided, further)
                builder.branch(result, *sides, result.like(not is_and))
                builder.enter(further)
                result = take_speculable(self.value(pending.pop()))
            builder.jump(decided, result)
        builder.enter(decided)
        return decided.parameters[0]
