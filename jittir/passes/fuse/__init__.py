"""Inlines stages into their readers by composing index functions.

    for i in range(28):
        P[i] = T.if_then_else(i < 25, X[i], 0)         for i, j in T.grid(4, 7):
    for i, j in T.grid(4, 7):                     ->       Y[i, j] = T.if_then_else(
        Y[i, j] = P[i * 7 + j]                                 i * 7 + j < 25, X[i * 7 + j], 0)

Stages are decided last to first, so each sees exactly where and how often it would be computed.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from jittir.analysis.in_place import sees_old_contents
from jittir.analysis.sequence import flatten, unflatten
from jittir.analysis.stages import Stage, as_stage, is_marked, is_marked_in_bounds
from jittir.analysis.windows import longest_window
from jittir.arith.facts import Facts
from jittir.arith.scope import in_bounds, in_sequence, map_in_scope, may_trap, walk_in_scope
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import PASS, STORED, Allocate, Assume, Block, For, Stmt
from jittir.ir.traverse import map_children, map_substatements, walk_statements
from jittir.options import Options
from jittir.passes.fuse.profit import Profit, Site


def fuse(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        allocations, statements = flatten(stmt)
        # Inner scopes go first: a loop whose body fuses into one store is a stage of the scope around it.
        inner = [
            map_in_scope(part, known, visit) if _has_scopes(part) else part
            for part, known in in_sequence(statements, facts)
        ]
        return _Fusion(allocations, inner, facts, options, notes).result()

    return func.with_body(visit(_without_data_assumptions(func.body), Facts.at_entry(func)), notes)


def _has_scopes(stmt: Stmt) -> bool:
    return not isinstance(stmt, For) or any(isinstance(inner, Allocate) for inner in walk_statements(stmt))


def _without_data_assumptions(stmt: Stmt) -> Stmt:
    """Only earlier passes use assumptions about memory, which would keep their buffers from being fused."""
    if not stmt.traits & Trait.HINT:
        return stmt
    if isinstance(stmt, Assume):
        return PASS if stmt.traits & Trait.LOAD else stmt
    stmt = map_substatements(stmt, _without_data_assumptions)
    return PASS if isinstance(stmt, For | Block) and stmt.body == PASS else stmt


class _Fusion:
    def __init__(
        self,
        allocations: list[Allocate],
        statements: list[Stmt],
        facts: Facts,
        options: Options,
        notes: list[str],
    ) -> None:
        self._allocations = allocations
        self._notes = notes
        self._temporaries: dict[Name, Buffer] = {a.buffer.storage: a.buffer for a in allocations}
        self._stages: list[Stage | None] = []
        earlier: dict[Name, Stage] = {}
        for stmt in statements:
            # A long filter runs as fast from a loop as written out, and compiles several times faster.
            is_long_filter = longest_window(stmt, earlier) > options.tuning.max_unrolled_taps
            stage = None if is_long_filter or is_marked(stmt, STORED) else as_stage(stmt)
            self._stages.append(stage)
            if stage:
                earlier[stage.buffer.storage] = stage
        self._known_in_bounds = [is_marked_in_bounds(stmt) for stmt in statements]
        self._statements = [
            stage.as_loops() if stage and stage.unrolled else stmt
            for stage, stmt in zip(self._stages, statements, strict=True)
        ]
        self._facts = [known for _, known in in_sequence(self._statements, facts)]
        self._profit = Profit(self._statements, self._stages, self._facts, self._known_in_bounds, options)
        self._sites: dict[Name, list[Site]] = {storage: [] for storage in self._temporaries}
        self._first_reader = {
            name: k for k, s in reversed(list(enumerate(self._statements))) for name in s.free
        }
        self._writers = Counter(storage for stmt in self._statements for storage in stmt.writes)
        self._may_fail: set[Name] = set()
        self._inlined: dict[Load, Expr] = {}
        self._expanded: dict[Node, Any] = {}

    def result(self) -> Stmt:
        kept: list[Stmt] = []
        gone: set[Name] = set()
        for position in reversed(range(len(self._statements))):
            stmt, stage = self._statements[position], self._stages[position]
            self._check_reads(position)
            if stage and self._is_inlinable(stage, position) and self._pays(stage):
                gone.add(stage.buffer.storage)
                for site in self._sites[stage.buffer.storage]:
                    value = self._inlined.get(site.load) or stage.at(site.load.indices)
                    self._inlined[site.load] = value
                    self._add_sites(value, site.facts, site.position, site.depth + stage.value.depth)
            else:
                kept.append(stmt)
                self._add_sites(stmt, self._facts[position], position, 0)
        return unflatten(self._allocations, [self._expand(_without_regions(s, gone)) for s in reversed(kept)])

    def _temporary_loads(self, node: Node, facts: Facts) -> list[tuple[Load, Facts]]:
        if self._temporaries.keys().isdisjoint(node.free):
            return []
        return [
            (load, known)
            for load, known in walk_in_scope(node, facts, Trait.LOAD)
            if isinstance(load, Load) and load.buffer.storage in self._temporaries
        ]

    def _add_sites(self, node: Node, facts: Facts, position: int, depth: int) -> None:
        for load, known in self._temporary_loads(node, facts):
            sites = self._sites[load.buffer.storage]
            if not any(site.facts is known and site.load == load for site in sites):
                sites.append(Site(load, known, position, depth))

    def _check_reads(self, position: int) -> None:
        """A temporary that may be read out of range has to stay, so that the read can fail."""
        if not self._known_in_bounds[position]:
            for load, known in self._temporary_loads(self._statements[position], self._facts[position]):
                whole = load.buffer == self._temporaries[load.buffer.storage] and load.lanes == 1
                if not whole or not known.proves(in_bounds(load)):
                    self._may_fail.add(load.buffer.storage)

    def _is_inlinable(self, stage: Stage, position: int) -> bool:
        storage = stage.buffer.storage
        if self._temporaries.get(storage) != stage.buffer or storage in self._may_fail:
            return False
        if self._first_reader.get(storage, position) < position or self._writers[storage] > 1:
            return False
        sites = self._sites[storage]
        if any(site.load.buffer != stage.buffer or site.load.lanes > 1 for site in sites):
            return False
        last = max((site.position for site in sites), default=position)
        writers = [k for k in range(position + 1, last + 1) if self._statements[k].writes & stage.value.free]
        last_reads = (stage.at(site.load.indices) for site in sites if site.position == last)
        if writers and not (writers == [last] and sees_old_contents(self._statements[last], last_reads)):
            return self._keep(stage, "what it is computed from changes before it is read")
        if not self._known_in_bounds[position] and may_trap(
            self._statements[position], self._facts[position]
        ):
            return self._keep(stage, "computing it may raise an error")
        return True

    def _pays(self, stage: Stage) -> bool:
        reason = self._profit.reason_to_store(stage, self._sites[stage.buffer.storage])
        return self._keep(stage, reason) if reason else True

    def _keep(self, stage: Stage, reason: str) -> bool:
        self._notes.append(f"{stage.buffer.name} is not fused: {reason}")
        return False

    def _expand(self, node: Node) -> Any:
        if self._temporaries.keys().isdisjoint(node.free):
            return node
        if (result := self._expanded.get(node)) is None:
            value = self._inlined.get(node) if isinstance(node, Load) else None
            result = self._expanded[node] = self._expand(value) if value else map_children(node, self._expand)
        return result


def _without_regions(stmt: Stmt, gone: set[Name]) -> Stmt:
    """Drop what blocks say they touch, once that names a buffer that no longer exists."""
    if not gone or not stmt.traits & Trait.BLOCK:
        return stmt
    stmt = map_substatements(stmt, lambda inner: _without_regions(inner, gone))
    if isinstance(stmt, Block):
        regions = (*(stmt.regions_read or ()), *(stmt.regions_written or ()))
        if any(region.buffer.storage in gone for region in regions):
            return replace(stmt, regions_read=None, regions_written=None)
    return stmt
