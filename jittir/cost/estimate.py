"""Guesses at the values of indices. They steer heuristics, and no result may depend on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod
from typing import assert_never

from jittir.arith.facts import Facts
from jittir.ir.expr import And, Expr, Likely, NonNegative, Or
from jittir.ir.index import (
    Atom,
    Checked,
    Choice,
    FloorDiv,
    Index,
    IndexVar,
    Product,
    ToAlignment,
    Widen,
    as_index,
)
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt
from jittir.ir.traverse import substatements, substitute

TYPICAL_SIZE = 1000
"""The guess for a symbolic size: about the side of an image."""
TYPICAL_OFFSET = 300
"""The guess for a symbol that may be negative, and so is more likely a position than a size."""


class Estimate:
    """A typical point of a run: symbols are large, and each loop is halfway through."""

    def __init__(self, facts: Facts, fixed: Mapping[IndexVar, int] | None = None) -> None:
        self._facts = facts
        self._loops = {loop.var: loop for loop in facts.loops}
        self._values: dict[Atom, int] = dict((fixed or {}).items())

    def of(self, index: Index) -> int:
        return index.constant + sum([k * self._of_atom(atom) for atom, k in index.terms.items()])

    def trips(self, loops: Iterable[For]) -> int:
        """How often the body of a nest of normalized loops runs."""
        return prod([max(self.of(loop.stop), 1) for loop in loops])

    def stride(self, index: Index, var: IndexVar) -> int:
        """By how much `index` changes from one value of `var` to the next."""
        if var not in index.free and var not in self._facts.expanded(index).free:
            return 0
        return Estimate(self._facts, {var: self._of_atom(var) + 1}).of(index) - self.of(index)

    def holds(self, condition: Expr) -> bool:
        match condition:
            case NonNegative(index):
                return self.of(index) >= 0
            case Likely(inner):
                return self.holds(inner)
            case And(operands):
                return all(self.holds(operand) for operand in operands)
            case Or(operands):
                return any(self.holds(operand) for operand in operands)
            case _:
                return True

    def _of_atom(self, atom: Atom) -> int:
        if (value := self._values.get(atom)) is None:
            value = self._values[atom] = self._evaluate(atom)
        return value

    def _evaluate(self, atom: Atom) -> int:
        match atom:
            case IndexVar() if loop := self._loops.get(atom):
                return (self.of(loop.start) + self.of(loop.stop) - 1) // 2
            case IndexVar() if (definition := self._facts.expanded(atom.index)).atom is not atom:
                return self.of(definition)
            case Widen() if (computed := self._from_sizes(atom)) is not None:
                return computed
            case IndexVar() | Widen() | ToAlignment():
                low, high = self._facts.bounds(as_index(atom))
                return max(low, min(TYPICAL_SIZE if low >= 0 else TYPICAL_OFFSET, high))
            case FloorDiv(dividend, divisor):
                return self.of(dividend) // (self.of(divisor) or 1)
            case Product(factors):
                return prod([self._of_atom(factor) for factor in factors])
            case Choice(condition, then, otherwise):
                return self.of(then if self.holds(condition) else otherwise)
            case Checked(index):
                return self.of(index)
            case _:
                assert_never(atom)

    def _from_sizes(self, atom: Widen) -> int | None:
        """The value of an integer that comes from the sizes by way of floats, as a number of taps does."""
        sizes = [name for name in atom.free if isinstance(name, IndexVar)]
        if len(sizes) < len(atom.free):
            return None
        return substitute(as_index(atom), {size: as_index(self._of_atom(size)) for size in sizes}).value


def typical_trips(stmt: Stmt, facts: Facts) -> int:
    """A guess at how often the busiest statement within `stmt` runs."""
    if not stmt.traits & Trait.LOOP:
        return 1
    if isinstance(stmt, For):
        return Estimate(facts).trips([stmt]) * typical_trips(stmt.body, facts.inside(stmt))
    return max([typical_trips(inner, facts) for inner in substatements(stmt)])
