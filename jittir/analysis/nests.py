"""Traverses loop nests, takes them apart, and tells how accesses move along their loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from jittir.analysis.sequence import accesses_to
from jittir.arith.facts import Facts
from jittir.arith.scope import in_sequence, map_in_scope, walk_in_scope
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.index import Index, IndexVar
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import For, If, Stmt, Store, seq, statements_of
from jittir.ir.traverse import substitute, walk_statements
from jittir.support.forking import lazy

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


def loop_shape(stmt: Stmt) -> object:
    """The loops of `stmt`, without their variables and bodies."""
    if isinstance(stmt, For):
        return stmt.stop, stmt.kind, stmt.thread, loop_shape(stmt.body)
    return [loop_shape(each) for each in statements_of(stmt) if isinstance(each, For)]


def zipped(a: Stmt, b: Stmt) -> Stmt:
    """Two statements that commute, with their loops and tests shared as far as those are alike."""
    done: list[Stmt] = []
    pending = list(statements_of(b))
    for ours in statements_of(a):
        place = next((k for k, theirs in enumerate(pending) if _are_alike(ours, theirs)), None)
        if place is not None:
            *before, theirs = pending[: place + 1]
            del pending[: place + 1]
            done += before
            if isinstance(ours, For) and isinstance(theirs, For):
                ours = ours.over(
                    ours.stop, zipped(ours.body, substitute(theirs.body, {theirs.var: ours.var.index}))
                )
            elif isinstance(ours, If) and isinstance(theirs, If):
                ours = If(
                    ours.condition, zipped(ours.then, theirs.then), zipped(ours.otherwise, theirs.otherwise)
                )
        done.append(ours)
    return seq([*done, *pending])


def _are_alike(a: Stmt, b: Stmt) -> bool:
    if isinstance(a, If) and isinstance(b, If):
        return a.condition == b.condition
    return isinstance(a, For) and isinstance(b, For) and loop_shape(a) == loop_shape(b)


@dataclass(frozen=True, eq=False)
class Nest:
    """A statement of a scope, with its place there and the facts before it."""

    position: int
    stmt: Stmt
    facts: Facts

    @lazy
    def loops(self) -> list[For]:
        if self.stmt.traits & (Trait.JUMP | Trait.SYNC | Trait.VECTOR | Trait.BLOCK):
            return []
        loops = perfect_nest(self.stmt)[0]
        is_plain = all(
            loop.is_normal and not loop.thread and not loop.stop.traits & Trait.LOAD for loop in loops
        )
        return loops if is_plain else []

    @lazy
    def _own_indices(self) -> list[tuple[Buffer, tuple[Index, ...]]]:
        accesses = [access for storage in self.stmt.writes for access in accesses_to(storage, self.stmt)]
        return list({(access.buffer, access.indices) for access in accesses})

    @lazy
    def loads(self) -> dict[Name, list[tuple[Load, Facts]]]:
        found: dict[Name, list[tuple[Load, Facts]]] = defaultdict(list)
        for node, known in walk_in_scope(self.stmt, self.facts, Trait.LOAD):
            if isinstance(node, Load):
                found[node.buffer.storage].append((node, known))
        return dict(found)

    def loop_over(self, axis: int) -> For | None:
        """The loop whose variable is the index of this whole axis, in each access to what the nest writes."""
        for loop in self.loops:
            if all(
                (at[axis], buffer.shape[axis]) == (loop.var.index, loop.stop)
                for buffer, at in self._own_indices
            ):
                return loop
        return None

    def has_own_slices(self, loop: For) -> bool:
        """Whether each iteration keeps to one slice of whatever the nest writes."""
        slices: dict[Name, set[tuple[Buffer, int, Index]]] = {}
        for buffer, indices in self._own_indices:
            here = {
                (buffer, axis, index)
                for axis, index in enumerate(indices)
                if (index - loop.var.index).free <= self.stmt.free - self.stmt.writes
            }
            slices[buffer.storage] = slices.get(buffer.storage, here) & here
        return all(slices.values())


def nests_of(statements: Iterable[Stmt], facts: Facts) -> list[Nest]:
    return [Nest(k, stmt, known) for k, (stmt, known) in enumerate(in_sequence(statements, facts))]
