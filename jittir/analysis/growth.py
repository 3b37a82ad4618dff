"""Measures how composing indices makes them grow: in complexity, and in their intermediate values.

A remainder is kept as `x - d * (x // d)`, so `(x % d) * w` has terms `w` times as large as `x`, although its
value is small. Each reshape that is fused into another can multiply them again, until they overflow 64 bits.
"""

from __future__ import annotations

from functools import cache
from math import prod

from jittir.arith.facts import Facts
from jittir.ir.index import Atom, Checked, Choice, FloorDiv, Index, IndexVar, Product
from jittir.ir.node import Node, Trait
from jittir.ir.traverse import walk
from jittir.limits import MAX_INDEX_GROWTH

_UNKNOWN = 16 * MAX_INDEX_GROWTH
"""Stands for a value that is known only at run time. One such factor too many exceeds the limit."""


def outgrows(node: Node, shape: tuple[Index, ...], facts: Facts) -> bool:
    """Whether a dividend in `node` may be far larger than an array of `shape` and the loops around it."""
    stops = {loop.var: loop.stop for loop in facts.loops}

    @cache
    def magnitude(part: Index | Atom) -> int:
        match part:
            case Index(constant, terms):
                return max([abs(constant), *[abs(k) * magnitude(atom) for atom, k in terms.items()]])
            case IndexVar() if part in stops:
                return magnitude(stops[part])
            case IndexVar() if (definition := facts.expanded(part.index)).atom is not part:
                return magnitude(definition)
            case FloorDiv(dividend, divisor):
                return magnitude(dividend) // max(magnitude(divisor), 1) + 1
            case Product(factors):
                return prod(map(magnitude, factors))
            case Choice(_, then, otherwise):
                return max(magnitude(then), magnitude(otherwise))
            case Checked(_, size):
                return magnitude(size)
            case _:
                return _UNKNOWN

    elements = max(prod(map(magnitude, shape)), prod(map(magnitude, stops.values())))
    dividends = [part.dividend for part in walk(node, Trait.DIVISION) if isinstance(part, FloorDiv)]
    return any(magnitude(dividend) > MAX_INDEX_GROWTH * elements for dividend in dividends)


def choices_and_divisions(node: Node) -> set[Node]:
    """The parts of the indices in `node` that make proofs about them slow."""
    return {part for part in walk(node, Trait.TEST | Trait.DIVISION) if isinstance(part, Choice | FloorDiv)}
