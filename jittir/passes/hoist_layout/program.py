"""The statements of one scope, as a list that the pass edits.

A "move" is a stage that only copies elements of one buffer or stores pad values: a pad, crop or transform.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from jittir.analysis.sequence import unflatten
from jittir.analysis.stages import Stage, as_one_store, as_stage, is_marked_in_bounds
from jittir.arith.facts import Facts
from jittir.arith.inversion import in_ranges
from jittir.arith.scope import may_trap
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Const, Expr, Load, Select, Undef, Var
from jittir.ir.index import ZERO
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import PASS, Allocate, Assert, Assume, Block, For, If, Stmt, Store
from jittir.ir.traverse import Sort, rewrite
from jittir.limits import MAX_MOVE_DEPTH


class Move(NamedTuple):
    """Each element of `target` is an element of `source`, or a pad value."""

    target: Buffer
    source: Buffer
    pads: bool


class _Indexed(list[Stmt]):
    """Knows the positions at which each storage has ever been used, so that a search skips all others."""

    def __init__(self, statements: list[Stmt]) -> None:
        super().__init__(statements)
        self.positions: dict[Name, list[int]] = defaultdict(list)
        for position, stmt in enumerate(statements):
            self[position] = stmt

    def __setitem__(self, position: Any, stmt: Any) -> None:
        super().__setitem__(position, stmt)
        for name in stmt.free | stmt.writes:
            known = self.positions[name]
            if (at := bisect_left(known, position)) == len(known) or known[at] != position:
                known.insert(at, position)


class StatementList:
    """A removed statement becomes PASS, so positions never change."""

    def __init__(self, allocations: list[Allocate], statements: list[Stmt], facts: Facts) -> None:
        self.statements = _Indexed(statements)
        self.allocations: dict[Name, Allocate] = {a.buffer.storage: a for a in allocations}
        self.facts = [facts]
        """What holds before each statement."""
        for stmt in self.statements:
            facts = facts.assume(stmt.condition) if isinstance(stmt, Assert) else facts
            self.facts.append(facts)
        self.refills: dict[int, Stage] = {}
        """For each statement that rewrites padding in place, the equivalent stage over the whole buffer."""
        self._stages: dict[Stmt, Stage | None] = {}
        self._moves: dict[Stmt, Move | None] = {}

    def to_statement(self) -> Stmt:
        return unflatten(list(self.allocations.values()), self.statements)

    def stage(self, position: int) -> Stage | None:
        """The statement as a stage, unless it is a reduction."""
        stmt = self.statements[position]
        if stmt not in self._stages:
            self._stages[stmt] = as_stage(stmt) if stmt.writes.isdisjoint(stmt.free) else None
        return self._stages[stmt]

    def move(self, position: int) -> Move | None:
        """A quick test of the statement's store. Its loops are not examined, so `stage` may still be None."""
        stmt = self.statements[position]
        if stmt not in self._moves:
            self._moves[stmt] = _as_move(stmt)
        return self._moves[stmt]

    def may_trap(self, position: int) -> bool:
        stmt = self.statements[position]
        return not is_marked_in_bounds(stmt) and may_trap(stmt, self.facts[position])

    def is_temporary(self, buffer: Buffer) -> bool:
        """Whether this scope allocates exactly `buffer`, and may write it."""
        allocation = self.allocations.get(buffer.storage)
        return bool(allocation and allocation.buffer == buffer and not isinstance(allocation.contents, bytes))

    def last_writer(self, storage: Name, before: int) -> int:
        """The position of the last statement before `before` that writes `storage`, or -1."""
        users = self.statements.positions[storage]
        earlier = reversed(users[: bisect_left(users, before)])
        return next((k for k in earlier if storage in self.statements[k].writes), -1)

    def readers(self, storage: Name, after: int, limit: int | None = None) -> list[int]:
        """The positions after `after` that read `storage`, other than assumptions."""
        users = self.statements.positions[storage]
        later = ((k, self.statements[k]) for k in users[bisect_left(users, after + 1) :])
        return list(
            islice((k for k, stmt in later if storage in stmt.free and not is_assumption(stmt)), limit)
        )

    def is_written_after(self, storage: Name, position: int) -> bool:
        return any(storage in stmt.writes for stmt in self.statements[position + 1 :])

    def forget(self, storage: Name, after: int) -> None:
        """Drop the later assumptions about `storage`."""
        for position in range(after + 1, len(self.statements)):
            if storage in self.statements[position].free and is_assumption(self.statements[position]):
                self.statements[position] = PASS


def is_assumption(stmt: Stmt) -> bool:
    """Whether `stmt` is an assumption about memory, within any loops and guards."""
    return bool(stmt.traits & Trait.LOAD) and isinstance(_innermost(stmt), Assume)


def looks_elementwise(stmt: Stmt) -> bool:
    """A quick guess at whether `stmt` is a stage: one store, which does not accumulate."""
    store = _innermost(stmt)
    is_direct = isinstance(store, Store) and all(index.atom or index == ZERO for index in store.indices)
    return is_direct and stmt.writes.isdisjoint(stmt.free)


def leaves(value: Expr) -> Iterator[Expr]:
    """The values at the leaves of nested selects whose conditions test only indices."""
    if isinstance(value, Select) and is_index_condition(value.condition):
        yield from leaves(value.then)
        yield from leaves(value.otherwise)
    else:
        yield value


def is_index_condition(condition: Expr) -> bool:
    return condition.dtype.lanes == 1 and not condition.traits & Trait.LOAD


def inside(stage: Stage, facts: Facts) -> Facts:
    """`facts`, and that the axes of `stage` are in range."""
    return in_ranges(dict(zip(stage.axes, stage.buffer.shape, strict=True)), facts)


def inlined(producer: Stage, root: Sort) -> Sort:
    def rule(node: Node) -> Expr | None:
        if isinstance(node, Load) and node.buffer == producer.buffer and node.lanes == 1:
            return producer.at(node.indices)
        return None

    return rewrite(root, rule, Trait.LOAD)


def _innermost(stmt: Stmt) -> Stmt:
    while isinstance(stmt, For | Block) or (isinstance(stmt, If) and stmt.otherwise == PASS):
        stmt = stmt.then if isinstance(stmt, If) else stmt.body
    return stmt


def _as_move(stmt: Stmt) -> Move | None:
    store = as_one_store(_innermost(stmt))
    if not isinstance(store, Store) or store.value.depth > MAX_MOVE_DEPTH:
        return None
    values = set(leaves(store.value))
    loads = [value for value in values if isinstance(value, Load)]
    sources = {load.buffer for load in loads}
    if len(sources) != 1 or not all(isinstance(value, Load | Const | Undef | Var) for value in values):
        return None
    [source] = sources
    if source.storage is store.buffer.storage or any(
        index.traits & Trait.LOAD for load in loads for index in load.indices
    ):
        return None
    return Move(store.buffer, source, len(loads) < len(values))
