"""Traverses loop nests, takes them apart, and tells how accesses move along their loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope
from jittir.ir.expr import Load
from jittir.ir.index import IndexVar
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt, Store
from jittir.ir.traverse import walk_statements

INTERLEAVES = "interleaves"
"""Marks a loop that takes turns between several nests, a few rows of each.

Cutting or unswitching it for the sake of one nest would copy them all, so it counts as part of none.
"""


def map_nests(stmt: Stmt, facts: Facts, visit: Callable[[For, Facts], Stmt]) -> Stmt:
    """`stmt` with `visit` applied to the outermost loop of each of its nests."""
    if isinstance(stmt, For) and not stmt.annotations.get(INTERLEAVES):
        return visit(stmt, facts)
    if not stmt.traits & Trait.LOOP:
        return stmt
    return map_in_scope(stmt, facts, lambda inner, known: map_nests(inner, known, visit))


def map_inner_nests(loop: For, facts: Facts, visit: Callable[[For, Facts], Stmt]) -> For:
    if not loop.body.traits & Trait.LOOP:
        return loop
    body = map_nests(loop.body, facts.inside(loop), visit)
    return loop if body is loop.body else loop.over(loop.stop, body)


def perfect_nest(stmt: Stmt) -> tuple[list[For], Stmt]:
    """The rectangular nest that `stmt` starts with, outermost loop first, and the body inside it."""
    loops: list[For] = []
    while isinstance(stmt, For) and not any(outer.var in stmt.stop.free for outer in loops):
        loops.append(stmt)
        stmt = stmt.body
    return loops, stmt


def rebuild_nest(loops: Sequence[For], body: Stmt) -> Stmt:
    for loop in reversed(loops):
        body = loop.over(loop.stop, body)
    return body


def count_bodies(stmt: Stmt) -> int:
    """The number of stores, which is the measure of code size in budgets."""
    return sum(isinstance(inner, Store) for inner in walk_statements(stmt))


def step_along(access: Load | Store, var: IndexVar) -> int | None:
    """Elements from one iteration to the next, if that is a constant."""
    if var not in access.free:
        return 0
    *leading, last = access.indices or (None,)
    if last is None or any(var in index.free for index in leading):
        return None
    return None if any(var in atom.free for atom in last.terms if atom is not var) else last.terms.get(var, 0)


def is_dense_along(access: Load | Store, var: IndexVar) -> bool:
    return step_along(access, var) in (-1, 0, 1)


def inside_nest(loops: Iterable[For], facts: Facts) -> Facts:
    """What holds inside all of `loops`, which are given outermost first."""
    return reduce(Facts.inside, loops, facts)
