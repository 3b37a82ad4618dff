"""Emits the formulas and conditions of a call's plan (`calling/plan.py`) as code without branches.

A kernel proves that its indices fit in 64 bits, but an entry runs before anything is known about the
arguments. So each operation here that can overflow or divide by zero also gives a *fault*, a flag that says
its result is wrong. A condition holds only if it is true and nothing computed so far had a fault.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from copy import copy
from functools import reduce
from operator import or_

from jittir.calling.plan import Geometry
from jittir.codegen import integers
from jittir.codegen.builder import Builder
from jittir.codegen.casts import cast
from jittir.codegen.extrema import float_extremum, is_float_extremum
from jittir.codegen.operations import Operations
from jittir.codegen.ssa import Value
from jittir.codegen.target import Target
from jittir.errors import CompileError
from jittir.ir import expr
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import BOOL, INT64
from jittir.ir.expr import And, Expr, NonNegative, Or, Var
from jittir.ir.index import ZERO, Choice, FloorDiv, Index, IndexVar, Product, Widen
from jittir.ir.logic import TRUE, extremum
from jittir.ir.node import Node
from jittir.limits import MAX_LOADED_INDEX

_Faults = dict[Value, None]
"""A set that keeps its order, so that the same plan gives the same text."""


class FormulaError(CompileError):
    """A formula needs something that is not known on entry, such as memory or an unsolved size."""


class FormulaEmitter:
    def __init__(self, builder: Builder, target: Target) -> None:
        self._builder = builder
        self._operations = Operations(target, fastmath=False)
        self._emitted: MutableMapping[Node, tuple[Value, _Faults]] = {}
        self._faults: _Faults = {}
        self._tested: set[Value] = set()
        self._wraps = False
        # This twin reads what we have emitted, but keeps its unchecked results to itself.
        self._wrapping = copy(self)
        self._wrapping._wraps, self._wrapping._emitted = True, ChainMap({}, self._emitted)

    def bind(self, var: IndexVar | Var, passed: Value) -> Index | Expr:
        """Give a scalar parameter the value that C passes. Returns the parameter as a formula."""
        if isinstance(var, IndexVar):
            self._emitted[var] = passed.resized(INT64), {}
            return var.index
        self._emitted[var] = passed.ne(0) if var.dtype == BOOL else passed.view(var.dtype), {}
        return var

    def geometry(
        self,
        buffer: Buffer,
        shape: Sequence[Value],
        strides: Sequence[Value] = (),
        address: Value | None = None,
    ) -> Geometry:
        """An array for the plan to speak of, with a fresh variable for each of these 64-bit integers."""
        start = ZERO if address is None else self._variable(address)
        return Geometry(buffer, [*map(self._variable, shape)], [*map(self._variable, strides)], start)

    def define(self, formulas: Mapping[IndexVar | Var, Index | Expr]) -> None:
        """Compute the solved sizes, so that later formulas may name them."""
        for var, formula in formulas.items():
            self._emitted[var] = self.value(formula), {}

    def holds(self, condition: Expr = TRUE) -> Value:
        """The caller must act on the result, since each fault is counted in only one of these."""
        value = self.value(condition)
        faults = [fault for fault in self._faults if fault not in self._tested]
        self._tested.update(faults)
        if not faults:
            return value
        return ~reduce(or_, faults) if value.literal else value & ~reduce(or_, faults)

    def unchecked(self, condition: Expr) -> Value:
        """For a condition on contiguity or overlap. Distances within a real array cannot overflow."""
        return self._wrapping._evaluated(condition)[0]

    def value(self, node: Node) -> Value:
        """The result may be relied on only after a later `holds` has turned out true."""
        value, faults = self._evaluated(node)
        self._faults.update(faults)
        return value

    def _variable(self, value: Value) -> Index:
        var = IndexVar("measured")
        self._emitted[var] = value, {}
        return var.index

    def _evaluated(self, node: Node) -> tuple[Value, _Faults]:
        if node not in self._emitted:
            outer, self._faults = self._faults, {}
            self._emitted[node] = self._compute(node), self._faults
            self._faults = outer
        return self._emitted[node]

    def _value_if(self, test: Value, outcome: bool, node: Node) -> Value:
        """For a node that the program evaluates only if `test` has this outcome. Else its faults are void."""
        value, faults = self._evaluated(node)
        if untested := [fault for fault in faults if fault not in self._tested]:
            self._faults[(test if outcome else ~test) & reduce(or_, untested)] = None
        return value

    def _compute(self, node: Node) -> Value:
        value, operations = self.value, self._operations
        match node:
            case Index(constant, terms):
                total = self._integer(constant)
                for atom, times in sorted(terms.items(), key=lambda term: term[1] < 0):
                    term = self._arithmetic("mul", value(atom), self._integer(abs(times)))
                    total = self._arithmetic("add" if times > 0 else "sub", total, term)
                return total
            case Product(factors):
                return reduce(lambda left, right: self._arithmetic("mul", left, right), map(value, factors))
            case FloorDiv(dividend, divisor):
                top, bottom = value(dividend), value(divisor)
                if bottom.literal is None:
                    self._faults[top.eq(INT64.limits[0])] = None  # Dividing it by -1 overflows.
                return integers.divide("floordiv", top, self._nonzero(bottom))
            case Choice(_, then, otherwise) if kind := extremum(node):
                return value(then).intrinsic(f"s{kind}", value(otherwise))
            case Choice(condition, then, otherwise) | expr.Select(condition, then, otherwise):
                test = value(condition)
                return test.select(self._value_if(test, True, then), self._value_if(test, False, otherwise))
            case Widen(operand):
                if operand.dtype.bits == 64:
                    self._faults[abs(value(operand)).as_unsigned() > MAX_LOADED_INDEX] = None
                return value(operand).resized(INT64)
            case NonNegative(index):
                is_strict = index.constant == -1
                return self._compare("gt" if is_strict else "ge", index + is_strict)
            case And((NonNegative(index), NonNegative(opposite))) if index == -opposite:
                return self._compare("eq", index)
            case And(operands) | Or(operands):
                return self._connect(isinstance(node, And), operands)
            case expr.Likely(condition):
                return value(condition)
            case expr.Const(dtype, number):
                return self._builder.constant(dtype, number)
            case expr.Cast(dtype, operand):
                return cast(value(operand), dtype, operations.target)
            case expr.Reinterpret(dtype, operand):
                return value(operand).view(dtype)
            case expr.Unary(op, operand):
                return operations.unary(op, value(operand))
            case expr.Compare(op, left, right):
                return operations.compare(op, value(left), value(right))
            case expr.Binary() if is_float_extremum(node):
                return float_extremum(node, value, operations.target)
            case expr.Binary(op, left, right):
                may_trap = op in expr.INTEGER_DIVISIONS and node.dtype.kind != "float"
                return operations.binary(
                    op, value(left), self._nonzero(value(right)) if may_trap else value(right)
                )
        raise FormulaError(f"{node!r} cannot be computed from the arguments")

    def _connect(self, is_and: bool, operands: Iterable[Expr]) -> Value:
        first, *others = operands
        result = self.value(first)
        for operand in others:
            result = result.apply("and" if is_and else "or", self._value_if(result, is_and, operand))
        return result

    def _compare(self, op: str, difference: Index) -> Value:
        """Compares with 0. The negative terms go to the other side, which saves a checked subtraction."""
        left = Index(0, {atom: times for atom, times in difference.terms.items() if times > 0})
        if not left.terms:
            left += difference.constant
        return self.value(left).compare(op, self.value(left - difference))

    def _arithmetic(self, op: str, left: Value, right: Value) -> Value:
        """`op` is "add", "sub" or "mul"."""
        identity = int(op == "mul")
        if right.literal == identity:
            return left
        if left.literal == identity and op != "sub":
            return right
        if self._wraps:
            return left.apply(op, right)
        builder = self._builder
        # The register holds a pair, which no DType names; only its name is used.
        pair = builder.pure(INT64, builder.call("{i64, i1}", f"llvm.s{op}.with.overflow.i64", left, right))
        self._faults[builder.pure(BOOL, f"extractvalue {{i64, i1}} {pair.ref}, 1")] = None
        return builder.pure(INT64, f"extractvalue {{i64, i1}} {pair.ref}, 0")

    def _nonzero(self, divisor: Value) -> Value:
        if divisor.literal:
            return divisor
        self._faults[divisor.eq(0)] = None
        return divisor.eq(0).select(1, divisor)

    def _integer(self, number: int) -> Value:
        if INT64.wrap(number) != number:
            raise FormulaError("a size is beyond 64 bits")
        return self._builder.constant(INT64, number)
