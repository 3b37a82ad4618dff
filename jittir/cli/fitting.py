"""Moves made-up sizes and integers to values that the function accepts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from jittir.aot.requirements import requirements
from jittir.ir.expr import Expr
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import TRUE, conjuncts
from jittir.ir.printer.messages import show
from jittir.ir.traverse import substitute, walk

_NEARBY = 16


def fitted(func: PrimFunc, values: Mapping[IndexVar, int], free: Collection[IndexVar]) -> dict[IndexVar, int]:
    """Changes one of the `free` values at a time, by as little as mends the most requirements."""
    conditions = [c for whole in requirements(func) for c in conjuncts(whole) if not c.free.isdisjoint(free)]
    point = {var: as_index(value) for var, value in values.items()}

    def unmet(changes: Mapping[IndexVar, Index]) -> list[Expr]:
        return [condition for condition in conditions if substitute(condition, {**point, **changes}) != TRUE]

    def cost(move: tuple[IndexVar, int]) -> tuple[bool, int, bool, int]:
        """An empty array is not worth timing, and a larger one may not fit in memory."""
        var, new = move
        left, old = len(unmet({var: as_index(new)})), point[var].constant
        return left >= len(failed), left + (new == 0), new > old + _NEARBY or new == 0, abs(new - old)

    while failed := unmet({}):
        suspects = [var for var in free if var in failed[0].free]
        var, value = min([(var, new) for var in suspects for new in _tries(failed, point, var)], key=cost)
        point[var] = as_index(value)
        if len(unmet({})) >= len(failed):
            shown = show(failed[0], {var: var.name for var in point})
            raise ValueError(f"cannot make up values for which {shown}; give them with --size and --arg")
    return {var: index.constant for var, index in point.items()}


def _tries(failed: Sequence[Expr], point: Mapping[IndexVar, Index], var: IndexVar) -> Iterator[int]:
    """Multiples of the conditions' factors, fractions, and values that make up for what a sum lacks."""
    now = point[var].constant
    sums = [node for each in failed for node in walk(each) if isinstance(node, Index) and var in node.free]
    yield from (now - now % abs(factor) for index in sums for factor in index.terms.values())
    yield from (now >> shift for shift in range(now.bit_length()))
    gaps = {abs(substitute(index, point).constant) for index in sums}
    for anchor in sorted({0, now, *[now + gap for gap in gaps], *[now - gap for gap in gaps]}):
        yield from range(max(anchor - _NEARBY, 0), anchor + _NEARBY)
