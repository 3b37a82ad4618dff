"""Sample points at which the facts hold.

Most questions put to the prover have the answer no, and failing is what it does slowest. One point at
which a claim is false settles that at once. A wrong witness can cost a proof but never make one.
"""

from __future__ import annotations

from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from jittir.arith.interval import Intervals
from jittir.ir.expr import And, Const, Expr, Likely, NonNegative, Or
from jittir.ir.index import Atom, Choice, FloorDiv, Index, IndexVar, Product
from jittir.ir.node import Node

_Values: TypeAlias = NDArray[np.float64]
"""Whole numbers. Floats overflow gracefully, and need not be exact here."""
_Truths: TypeAlias = NDArray[np.bool_]

POINTS = 512
_SIZES = np.array(
    [0, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 23, 32, 37, 64, 101, 300, 1025, -1, -3.0]
)
_PLACES = np.array([0, 0, 0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1, 1, 1])


class Witnesses:
    """Values for every atom at `POINTS` points. They are the same in every run, and so are the proofs."""

    def __init__(self, parent: Witnesses | None = None) -> None:
        self._symbols: dict[Node, _Values] = parent._symbols if parent else {}
        self._counters: dict[Node, _Values] = dict(parent._counters) if parent else {}
        self._atoms: dict[Atom, _Values] = {}

    def counting(self, var: IndexVar, first: Index, last: Index, intervals: Intervals) -> Witnesses:
        """These points, with `var` somewhere from `first` to `last`, and often at one of the two."""
        low, high = self._of(first, intervals), self._of(last, intervals)
        inner = Witnesses(self)
        inner._counters[var] = low + np.rint((high - low) * _scattered(_PLACES, 2 * len(self._counters)))
        return inner

    def where(self, condition: Expr, intervals: Intervals) -> _Truths:
        match condition:
            case NonNegative(index):
                return self._of(index, intervals) >= 0
            case Likely(inner):
                return self.where(inner, intervals)
            case And(operands):
                return reduce(np.logical_and, [self.where(operand, intervals) for operand in operands])
            case Or(operands):
                return reduce(np.logical_or, [self.where(operand, intervals) for operand in operands])
            case Const(_, value):
                return np.full(POINTS, bool(value))
            case _:
                return self._symbol(condition) > 7

    def _of(self, index: Index, intervals: Intervals) -> _Values:
        total = np.full(POINTS, _as_float(index.constant))
        for atom, k in index.terms.items():
            values = self._of_atom(atom, intervals)
            total += values if k == 1 else values * _as_float(k)
        return total

    def _of_atom(self, atom: Atom, intervals: Intervals) -> _Values:
        if (values := self._atoms.get(atom)) is not None:
            return values
        match atom:
            case IndexVar() if atom in self._counters:
                values = self._counters[atom]
            case FloorDiv(dividend, divisor):
                by = self._of(divisor, intervals)
                values = np.floor(self._of(dividend, intervals) / np.where(by == 0, 1, by))
            case Product(factors):
                values = reduce(np.multiply, [self._of_atom(factor, intervals) for factor in factors])
            case Choice(condition, then, otherwise):
                sides = self._of(then, intervals), self._of(otherwise, intervals)
                values = np.where(self.where(condition, intervals), *sides)
            case _:
                low, high = intervals.of_atom(atom)
                values = np.clip(self._symbol(atom), _as_float(low), _as_float(high))
        self._atoms[atom] = values
        return values

    def _symbol(self, node: Node) -> _Values:
        if node not in self._symbols:
            self._symbols[node] = _scattered(_SIZES, 2 * len(self._symbols) + 1)
        return self._symbols[node]


def _as_float(value: int) -> float:
    return float(max(-(2**62), min(value, 2**62)))


def _scattered(choices: _Values, seed: int) -> _Values:
    mixed = (np.arange(POINTS, dtype=np.uint32) + seed * POINTS) * 2654435761
    mixed = (mixed ^ mixed >> 15) * 2246822519
    values: _Values = choices[(mixed ^ mixed >> 13) % len(choices)]
    return values
