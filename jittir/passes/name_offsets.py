"""Gives a name, before a loop, to each offset that the loop loads but does not change.

    for j in range(64):                               offset: T.int64 = Origin[0]
        B[j] = T.if_then_else(                  ->    for j in range(64):
            Origin[0] + j < n, A[...], 0)                 B[j] = T.if_then_else(offset + j < n, A[...], 0)

A condition that reads memory can never be a cut, and an index that does is checked at each access.
One about a name is like any other.
"""

from __future__ import annotations

from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope, may_trap
from jittir.ir.expr import Expr
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, Widen, as_index
from jittir.ir.logic import all_of
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Let, Stmt, branch
from jittir.ir.traverse import replace_nodes, walk
from jittir.ir.values import compare, const
from jittir.limits import MAX_LOADED_INDEX
from jittir.options import Options
from jittir.passes.nests import typical_trips

FEWEST_TRIPS = 8


def name_offsets(func: PrimFunc, options: Options) -> PrimFunc:
    return func.with_body(_visit(func.body, Facts.at_entry(func)))


def _visit(stmt: Stmt, facts: Facts) -> Stmt:
    if stmt.traits & (Trait.WIDEN | Trait.LOOP) != Trait.WIDEN | Trait.LOOP:
        return stmt
    offsets = _invariant_offsets(stmt, facts) if isinstance(stmt, For) else []
    if not offsets:
        return map_in_scope(stmt, facts, _visit)
    names = {offset: IndexVar("offset") for offset in offsets}
    for offset, name in names.items():
        facts = facts.let(name, as_index(offset))
    named = replace_nodes(stmt, {offset: name.index for offset, name in names.items()}, Trait.WIDEN)
    named = map_in_scope(named, facts, _visit)
    for offset, name in reversed(names.items()):
        named = Let(name, as_index(offset), named)
    # A value too large to be an index must raise only if the loop comes to use it.
    return branch(all_of([test for offset in offsets for test in _is_small(offset.value)]), named, stmt)


def _invariant_offsets(loop: For, facts: Facts) -> list[Widen]:
    if typical_trips(loop, facts) < FEWEST_TRIPS:
        return []
    fixed = loop.free - loop.writes
    return [
        node
        for node in walk(loop.body, Trait.WIDEN)
        if isinstance(node, Widen) and node.traits & Trait.LOAD and node.free <= fixed
        if not may_trap(node.value, facts)
    ]


def _is_small(value: Expr) -> list[Expr]:
    low, high = value.dtype.limits
    tests = (
        [compare("le", value, const(value.dtype, MAX_LOADED_INDEX - 1))] if high > MAX_LOADED_INDEX else []
    )
    return tests + (
        [compare("ge", value, const(value.dtype, 1 - MAX_LOADED_INDEX))] if low < -MAX_LOADED_INDEX else []
    )
