"""Solves and checks symbolic sizes in the code that numba compiles.

It only has to be sure when it says yes. All else goes to `SizeSolver`, which also words the errors.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from numba.core import cgutils

from jittir.ir.index import Atom, FloorDiv, Index, IndexVar, Product, coefficient_of

WORD = cgutils.intp_t


class Sizes:
    """`conditions` are all true only if `values` give the declared shapes, and nothing overflowed."""

    def __init__(self, builder: Any, extents: Iterable[Index], scalars: Mapping[IndexVar, Any]) -> None:
        self._builder = builder
        extents = list(extents)
        bounds = [1 << bits for bits in range(61, 0, -1)]
        self._bound = next((b for b in bounds if all(_magnitude(e, b) < 2**62 for e in extents)), 0)
        self.values = dict(scalars)
        self.conditions = [cgutils.true_bit if self._bound else cgutils.false_bit]
        for var, value in scalars.items():
            if any(var in extent.free for extent in extents):
                self._learn(var, value)

    def solve(self, equations: list[tuple[Index, Any]]) -> None:
        """From pairs of a declared extent and an actual one."""
        for _ in equations:
            for declared, actual in equations:
                self._solve_one(declared, actual)
        self.conditions += [self._builder.icmp_signed("==", self.of(d), actual) for d, actual in equations]

    def of(self, index: Index) -> Any:
        if not self._bound:
            return WORD(0)
        terms = [self._builder.mul(self._of_atom(atom), WORD(times)) for atom, times in index.terms.items()]
        return reduce(self._builder.add, terms, WORD(index.constant))

    def _solve_one(self, declared: Index, actual: Any) -> None:
        match [var for var in declared.free if var not in self.values]:
            case [IndexVar() as var] if self._bound:
                if (times := coefficient_of(declared, var)) is not None and times.value:
                    excess = self._builder.sub(actual, self.of(declared - var.index * times))
                    self._learn(var, self._quotient(excess, times.value))

    def _learn(self, var: IndexVar, value: Any) -> None:
        self.values[var] = value
        self.conditions.append(self._builder.icmp_unsigned("<=", value, WORD(self._bound)))

    def _of_atom(self, atom: Atom) -> Any:
        match atom:
            case IndexVar() if atom in self.values:
                return self.values[atom]
            case Product(factors):
                return reduce(self._builder.mul, map(self._of_atom, factors))
            case FloorDiv(dividend, divisor) if divisor.value:
                return self._quotient(self.of(dividend), divisor.value)
        self.conditions.append(cgutils.false_bit)
        return WORD(0)

    def _quotient(self, dividend: Any, divisor: int) -> Any:
        """Rounded down. No divisor reaches the instruction that could make it trap."""
        builder = self._builder
        if divisor < 0:
            dividend, divisor = builder.neg(dividend), -divisor
        rounded_up = builder.icmp_signed("<", builder.srem(dividend, WORD(divisor)), WORD(0))
        return builder.sub(builder.sdiv(dividend, WORD(divisor)), builder.zext(rounded_up, WORD))


def _magnitude(node: Index | Atom, bound: int) -> int:
    """The most that `node`, or a part of it, can come to while no symbol exceeds `bound`."""
    match node:
        case Index(constant, terms):
            return abs(constant) + sum(abs(times) * _magnitude(atom, bound) for atom, times in terms.items())
        case Product(factors):
            return math.prod(_magnitude(factor, bound) for factor in factors)
        case FloorDiv(dividend, divisor):
            return max(_magnitude(dividend, bound), _magnitude(divisor, bound))
    return bound
