"""Gives a name, before a loop, to each offset that the loop loads but does not change.

                                        if -2**28 < At[0] < 2**28:
    for j in range(64):                     offset: T.int64 = T.index(At[0])
        if At[0] + j < n:         ->        for j in range(64):
            B[j] = A[At[0] + j]                 if offset + j < n:
                                                    B[j] = A[offset + j]
                                        else:
                                            (the loop as it was)

A loop cannot be partitioned at a condition that reads memory, and an index that reads memory is checked at
each access. With the offset in a variable, neither is so. The range test ensures that sums with the offset
do not wrap, so they can become exact indices.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope, map_in_scope, may_trap
from jittir.cost.estimate import typical_trips
from jittir.cost.tuning import Tuning
from jittir.ir import logic
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Binary, Cast, Compare, Const, Expr
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar, Widen, as_index
from jittir.ir.logic import all_of, ge, le
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import For, Let, Stmt, branch
from jittir.ir.traverse import walk, with_children
from jittir.ir.values import compare, const
from jittir.limits import MAX_LOADED_INDEX, MAX_OFFSET_SUM_DEPTH, OFFSET_HEADROOM
from jittir.options import Options

_INDEX_OPS: Mapping[str, Callable[[Index, Index], Index]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": logic.minimum,
    "max": logic.maximum,
}


def name_offsets(func: PrimFunc, options: Options) -> PrimFunc:
    return func.with_body(_visit(func.body, Facts.at_entry(func), options.tuning))


def _visit(stmt: Stmt, facts: Facts, tuning: Tuning) -> Stmt:
    if stmt.traits & (Trait.WIDEN | Trait.LOOP) != Trait.WIDEN | Trait.LOOP:
        return stmt
    visit = partial(_visit, tuning=tuning)
    limits = _offsets(stmt, facts, tuning) if isinstance(stmt, For) else {}
    if not limits:
        return map_in_scope(stmt, facts, visit)
    names = {offset: IndexVar("offset") for offset in limits}
    least = min(limits.values())
    others = [node for node in walk(stmt) if isinstance(node, IndexVar) and node in stmt.free]
    tests = [_within(var, least) for var in others] if least < MAX_LOADED_INDEX else []
    tests = [test for test in tests if not facts.proves(test)]
    known = facts.assume(all_of(tests))
    for offset, name in names.items():
        known = known.let(name, as_index(Widen(offset))).assume(_within(name, limits[offset]))
    named = _Naming(names).of(stmt, known)
    if named.free.isdisjoint(names.values()):
        return map_in_scope(stmt, facts, visit)
    named = map_in_scope(named, known, visit)
    for offset, name in reversed(names.items()):
        named = Let(name, as_index(Widen(offset)), named)
    tests += [test for offset, limit in limits.items() for test in _is_small(offset, limit, facts)]
    return branch(all_of(tests), named, stmt)


def _offsets(loop: For, facts: Facts, tuning: Tuning) -> dict[Expr, int]:
    """The values that enter the indices of `loop` and stay the same, and how large each may be."""
    if typical_trips(loop, facts) < tuning.min_trips_to_name_offsets:
        return {}
    fixed = loop.free - loop.writes

    def terms(value: Expr) -> list[Expr] | None:
        match value:
            case Const() | Cast(_, Index()):
                return []
            case _ if value.free <= fixed:
                return None if may_trap(value, facts) else [value]
            case Binary(op, left, right) if op in _INDEX_OPS and value.depth <= MAX_OFFSET_SUM_DEPTH:
                first, second = terms(left), terms(right)
                return None if first is None or second is None else first + second
        return None

    limits: dict[Expr, int] = {}
    for value in [node.value for node in walk(loop.body, Trait.WIDEN) if isinstance(node, Widen)]:
        for offset in terms(value) or ():
            if offset != value:
                limits[offset] = min(offset.dtype.limits[1] + 1, MAX_LOADED_INDEX) // OFFSET_HEADROOM
            elif offset.traits & Trait.LOAD:
                limits.setdefault(offset, MAX_LOADED_INDEX)
    return limits


class _Naming:
    def __init__(self, names: Mapping[Expr, IndexVar]) -> None:
        self._names = names
        self._read = frozenset().union(*[offset.free for offset in names])
        self._done: dict[tuple[Node, Facts], Any] = {}

    def of(self, node: Node, facts: Facts) -> Any:
        if node.free.isdisjoint(self._read) or isinstance(node, Buffer):
            return node
        if (result := self._done.get((node, facts))) is None:
            result = self._done[node, facts] = self._rewritten(node, facts)
        return result

    def _rewritten(self, node: Node, facts: Facts) -> Any:
        if isinstance(node, Widen) and (index := self._exact(node.value, facts)):
            return index
        if isinstance(node, Compare):
            left, right = self._exact(node.left, facts), self._exact(node.right, facts)
            if left and right:
                return getattr(logic, node.op)(left, right)
        return with_children(node, [self.of(*child) for child in children_in_scope(node, facts)])

    def _exact(self, value: Expr, facts: Facts) -> Index | None:
        """`value` as an index, if no step on the way to it can wrap."""
        if name := self._names.get(value):
            return name.index
        index = None
        match value:
            case _ if (
                not value.dtype.is_integer or value.dtype.lanes > 1 or value.depth > MAX_OFFSET_SUM_DEPTH
            ):
                return None
            case Const(_, number):
                index = as_index(int(number))
            case Cast(_, Index() as whole) if not whole.traits & Trait.MAY_FAIL:
                index = whole
            case Binary(op, left, right) if op in _INDEX_OPS:
                first, second = self._exact(left, facts), self._exact(right, facts)
                index = first and second and _INDEX_OPS[op](first, second)
        if index is None:
            return None
        (low, high), (least, greatest) = facts.bounds(index), value.dtype.limits
        fits = max(least, -MAX_LOADED_INDEX) <= low and high <= min(greatest, MAX_LOADED_INDEX)
        return index if fits else None


def _within(var: IndexVar, limit: int) -> Expr:
    return all_of([ge(var, -limit), le(var, limit)])


def _is_small(value: Expr, limit: int, facts: Facts) -> list[Expr]:
    """Tests the value and not its index: converting a huge value raises, though the loop may never use it."""
    low, high = facts.value_bounds(value)
    tests = [compare("lt", value, const(value.dtype, limit))] if high >= limit else []
    return [*tests, compare("gt", value, const(value.dtype, -limit))] if low <= -limit else tests
