"""Whether the iterations of a loop may run in any order, or at once."""

from __future__ import annotations

from dataclasses import dataclass
from operator import itemgetter

from jittir.analysis.nests import inside_nest
from jittir.arith.facts import Facts
from jittir.arith.interval import HUGE
from jittir.arith.scope import spare_lanes
from jittir.ir.expr import Load
from jittir.ir.index import Index, IndexVar, as_index, coefficient_of, factors_of
from jittir.ir.logic import in_range
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import Assume, For, Let, Stmt, Store
from jittir.ir.traverse import expressions_of, loads_of, substatements, substitute
from jittir.limits import MAX_DEPENDENCE_LOOPS, MAX_DEPENDENCE_PAIRS
from jittir.support.forking import lazy

INDEPENDENT = "independent"
"""Marks a loop that `is_independent`, for later passes: flattened accesses no longer allow the proof."""


@dataclass(frozen=True)
class _Access:
    node: Load | Store
    loops: tuple[For, ...]
    """From the loop in question inward."""
    outside: Facts

    @lazy
    def facts(self) -> Facts:
        return inside_nest(self.loops, self.outside)

    def reach(self, axis: int) -> int:
        """How far a vector access extends past its index."""
        return spare_lanes(self.node)[axis]


def is_independent(loop: For, facts: Facts) -> bool:
    """True only if no iteration writes what another reads or writes, distinct storage being disjoint."""
    if loop.body.traits & (Trait.JUMP | Trait.SYNC | Trait.BLOCK):
        return False
    by_storage: dict[Name, list[_Access]] = {}
    _collect(loop.body, (loop,), facts, by_storage)
    for accesses in by_storage.values():
        if any(
            a.node.buffer != accesses[0].node.buffer or len(a.loops) > MAX_DEPENDENCE_LOOPS for a in accesses
        ):
            return False
        stores = [access for access in accesses if isinstance(access.node, Store)]
        if _has_own_slice(stores[0], accesses, loop, facts) or _is_mixed_radix_digit(loop, accesses):
            continue
        if len(stores) * len(accesses) > MAX_DEPENDENCE_PAIRS or not all(
            _has_own_slice(store, [store, other], loop, facts) or _never_meet(store, other)
            for store in stores
            for other in accesses
        ):
            return False
    return True


def _collect(stmt: Stmt, loops: tuple[For, ...], facts: Facts, found: dict[Name, list[_Access]]) -> None:
    """The accesses to storage that the outermost of `loops` writes."""
    written = loops[0].writes
    nodes: list[Load | Store] = [stmt] if isinstance(stmt, Store) else []
    if not written.isdisjoint(stmt.free) and not isinstance(stmt, Assume):
        nodes += [load for child in expressions_of(stmt) for load in loads_of(child)]
    for node in nodes:
        if node.buffer.storage in written:
            found.setdefault(node.buffer.storage, []).append(_Access(node, loops, facts))
    match stmt:
        case Let(IndexVar() as var, Index() as value, body) if not value.traits & Trait.LOAD:
            _collect(substitute(body, {var: value}), loops, facts, found)
        case _:
            for inner in substatements(stmt):
                _collect(inner, (*loops, stmt) if isinstance(stmt, For) else loops, facts, found)


def _has_own_slice(store: _Access, accesses: list[_Access], loop: For, facts: Facts) -> bool:
    """Whether, along some axis, each iteration keeps to a slice that is no wider than its stride."""
    fixed = loop.free - loop.writes
    if not store.node.buffer.free <= fixed:
        return False
    for axis, index in enumerate(store.node.indices):
        if loop.var not in index.free:
            continue
        strided = {
            atom: k
            for atom, k in index.terms.items()
            if all(factor is loop.var or factor.free <= fixed for factor in factors_of(atom))
        }
        origin = Index(index.constant, strided)
        stride = coefficient_of(origin, loop.var)
        if stride is None or stride.value == 0:
            continue
        width = stride if facts.is_positive(stride) else -stride
        offsets = [(access, access.node.indices[axis] - origin) for access in accesses]
        if facts.is_positive(width) and _fit_one_window(offsets, axis, width):
            return True
    return False


def _is_mixed_radix_digit(loop: For, accesses: list[_Access]) -> bool:
    """Whether all the accesses share an index like `8 * i + j`, in which no two iterations coincide."""
    first = accesses[0]
    if any(access.node.indices != first.node.indices or any(spare_lanes(access.node)) for access in accesses):
        return False
    fixed = loop.free - loop.writes
    for index in first.node.indices if first.node.buffer.free <= fixed else ():
        span = 0
        digits = [(abs(k), atom) for atom, k in index.terms.items() if not atom.free <= fixed]
        for step, atom in sorted(digits, key=itemgetter(0)):
            lows, highs = zip(*[access.facts.bounds(as_index(atom)) for access in accesses], strict=True)
            if step <= span or not isinstance(atom, IndexVar):
                break
            span += step * (max(highs) - min(lows))
        else:
            if loop.var in index.terms:
                return True
    return False


def _fit_one_window(offsets: list[tuple[_Access, Index]], axis: int, width: Index) -> bool:
    """Whether the offsets all lie within one interval of `width` elements."""
    if width.value and all(not offset.terms for _, offset in offsets):
        lowest = min(offset.constant for _, offset in offsets)
        return all(
            offset.constant + access.reach(axis) - lowest < width.constant for access, offset in offsets
        )
    lowest = min(access.facts.bounds(offset)[0] for access, offset in offsets)
    lowest = 0 if lowest == -HUGE else lowest
    return all(
        access.facts.proves(in_range(offset - lowest, width - access.reach(axis)))
        for access, offset in offsets
    )


def _never_meet(left: _Access, right: _Access) -> bool:
    for axis, (a, b) in enumerate(zip(left.node.indices, right.node.indices, strict=True)):
        (a_low, a_high), (b_low, b_high) = left.facts.bounds(a), right.facts.bounds(b)
        if a_high + left.reach(axis) < b_low or b_high + right.reach(axis) < a_low:
            return True
    return False
