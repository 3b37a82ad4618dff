"""Inlines stages into their readers by composing index functions.

    for i in range(28):
        P[i] = T.if_then_else(i < 25, X[i], 0)         for i, j in T.grid(4, 7):
    for i, j in T.grid(4, 7):                     ->       Y[i, j] = T.if_then_else(
        Y[i, j] = P[i * 7 + j]                                 i * 7 + j < 25, X[i * 7 + j], 0)

Stages are decided last to first, so each sees exactly where and how often it would be computed.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any

from jittir.analysis.growth import choices_and_divisions, outgrows
from jittir.analysis.in_place import sees_old_contents
from jittir.analysis.sequence import flatten, unflatten
from jittir.analysis.stages import Stage, as_stage, is_marked, is_marked_in_bounds
from jittir.analysis.windows import longest_window
from jittir.arith.facts import Facts
from jittir.arith.scope import in_bounds, in_sequence, map_in_scope, may_trap, walk_in_scope
from jittir.cost.estimate import TYPICAL_SIZE, Estimate
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load, NonNegative, Select
from jittir.ir.func import PrimFunc
from jittir.ir.index import FloorDiv, Index
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import PASS, STORED, Allocate, Assume, Block, For, Stmt, Store
from jittir.ir.traverse import loads_of, map_children, map_substatements, walk, walk_statements
from jittir.limits import (
    MAX_BODIES,
    MAX_FUSED_DEPTH,
    MAX_FUSED_INDEX_COMPLEXITY,
    MAX_FUSED_REPEATS,
    MAX_FUSED_SITES,
)
from jittir.options import Options
from jittir.passes.fuse.recompute import Read, RecomputeCosts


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


@dataclass(frozen=True, slots=True)
class _Site:
    """A load as it will stand in the fused function."""

    load: Load
    facts: Facts
    position: int
    """The place, in the sequence, of the statement that holds the load."""
    depth: int
    """The summed depth of the stages that were inlined to put the load there."""


class _Fusion:
    def __init__(
        self,
        allocations: list[Allocate],
        statements: list[Stmt],
        facts: Facts,
        options: Options,
        notes: list[str],
    ) -> None:
        self._tuning = options.tuning
        self._outer_loops = len(facts.loops)
        self._allocations = allocations
        self._notes = notes
        self._temporaries: dict[Name, Buffer] = {a.buffer.storage: a.buffer for a in allocations}
        self._stages: list[Stage | None] = []
        earlier: dict[Name, Stage] = {}
        for stmt in statements:
            # A long filter runs as fast from a loop as written out, and compiles several times faster.
            stays = is_marked(stmt, STORED) or longest_window(stmt, earlier) > self._tuning.max_unrolled_taps
            self._stages.append(stage := None if stays else as_stage(stmt))
            earlier |= {stage.buffer.storage: stage} if stage else {}
        self._known_in_bounds = [is_marked_in_bounds(stmt) for stmt in statements]
        self._statements = [
            stage.as_loops() if stage and stage.unrolled else stmt
            for stage, stmt in zip(self._stages, statements, strict=True)
        ]
        self._facts = [known for _, known in in_sequence(self._statements, facts)]
        self._costs = RecomputeCosts(self._statements, self._stages, options)
        self._sites: dict[Name, list[_Site]] = {storage: [] for storage in self._temporaries}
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
                sites.append(_Site(load, known, position, depth))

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
        sites = self._sites[stage.buffer.storage]
        if not sites:
            return True
        distinct = {(site.position, site.load): site for site in sites}.values()
        repeats = len(sites) - len(distinct)
        if (
            len(sites) > MAX_FUSED_SITES
            or repeats > MAX_FUSED_REPEATS
            or any(map(self._is_too_complex, sites))
        ):
            return self._keep(stage, "inlining it would make too much code")
        if stage.value.traits & Trait.DIVISION and any(
            outgrows(stage.at(site.load.indices), stage.buffer.shape, site.facts)
            for site in distinct
            if site.load.traits & Trait.DIVISION
        ):
            return self._keep(stage, "the composed indices could overflow 64 bits")
        trips = [Estimate(site.facts).trips(self._loops_of(site)) for site in distinct]
        size = prod([max(Estimate(sites[0].facts).of(extent), 1) for extent in stage.buffer.shape])
        # Do not inline a stage that uses `%` into a reader that also does, once each element is read often.
        # The nested remainders cannot be partitioned away.
        is_reused = (
            sum(trips) >= self._tuning.reuse_worth_a_copy * size and stage.value.traits & Trait.DIVISION
        )
        if is_reused and any(_has_remainder(site.load) for site in distinct):
            return self._keep(stage, "it is small, and read over and over")
        # Each offset at which a pad is read would cut the row twice.
        axis = self._tested_along_rows(stage)
        if axis is not None and 2 * len({site.load.indices[axis].constant for site in distinct}) > MAX_BODIES:
            return self._keep(stage, "each of its many readers would need borders of its own")
        is_mostly_read = sum(trips) * self._tuning.reuse_worth_a_copy >= size
        if is_mostly_read and any(self._hinders_gathers(stage, site) for site in distinct):
            return self._keep(stage, "it is gathered from, which takes a plain row in memory")
        if _only_moves(stage):
            is_reread = any(self._is_reread_by_reduction(stage, site, size) for site in distinct)
            if is_reread and stage.value.traits & Trait.LOAD:
                return self._keep(stage, "a reduction reads it many times over")
            return True
        reads = [
            Read(site.load, site.facts, self._loops_of(site), self._statements[site.position])
            for site in distinct
        ]
        if self._costs.favour_storing(stage, reads):
            return self._keep(stage, "recomputing it would cost more")
        return True

    def _tested_along_rows(self, stage: Stage) -> int | None:
        """The axis that vectors run along, if the stage tests its position there, as a pad does."""
        tests = [node for node in walk(stage.value, Trait.TEST) if isinstance(node, NonNegative)]
        for axis in reversed(range(len(stage.axes))):
            if any(stage.axes[axis] in test.free for test in tests):
                return axis
            if not self._tuning.is_short(stage.buffer.shape[axis].value or TYPICAL_SIZE):
                break
        return None

    def _hinders_gathers(self, stage: Stage, site: _Site) -> bool:
        """Whether a row of `stage` is read through a table, and is padded or is a column of its source."""
        axes = [
            k
            for k, extent in enumerate(stage.buffer.shape)
            if not self._tuning.is_short(extent.value or TYPICAL_SIZE)
        ]
        if len(axes) < 2 or not site.load.indices[axes[-1]].traits & Trait.LOAD:
            return False
        rows, along = (stage.axes[k] for k in axes[-2:])
        table = [
            atom
            for atom in site.facts.expanded(site.load.indices[axes[-1]]).terms
            if atom.traits & Trait.LOAD
        ]
        loops = [
            loop
            for loop in self._loops_of(site)
            if not self._tuning.is_short(loop.stop.value or TYPICAL_SIZE)
        ]
        # A crop has one offset for a whole row, and a warp an index for each pixel. Neither is planned.
        if len(loops) < 2 or {loop for loop in loops for atom in table if loop.var in atom.free} != {
            loops[-1]
        }:
            return False
        guards = [node.condition for node in walk(stage.value, Trait.TEST) if isinstance(node, Select)]
        return any(along in guard.free and guard.traits & Trait.TEST for guard in guards) or any(
            along in first.free and rows in second.free
            for load in loads_of(stage.value)
            for first, second in pairwise(load.indices)
            if rows not in first.free
        )

    def _loops_of(self, site: _Site) -> tuple[For, ...]:
        """The loops around a load, less those that run this whole scope again."""
        return site.facts.loops[self._outer_loops :]

    def _is_too_complex(self, site: _Site) -> bool:
        """Past this, later passes would spend more on the index than the temporary costs."""
        atoms = choices_and_divisions(site.load)
        symbolic = sum(isinstance(atom, FloorDiv) and bool(atom.divisor.terms) for atom in atoms)
        guards = site.facts.conditions - self._facts[site.position].conditions
        complexity = len(atoms) + 4 * symbolic + 2 * guards
        return complexity > MAX_FUSED_INDEX_COMPLEXITY or site.depth > MAX_FUSED_DEPTH

    def _is_reread_by_reduction(self, stage: Stage, site: _Site, size: int) -> bool:
        """Whether a reduction is faster on a stored copy, as a matrix product is on a packed operand."""
        reader = self._statements[site.position]
        if not any(isinstance(s, Store) and s.writes <= s.free for s in walk_statements(reader)):
            return False
        typical, often = Estimate(site.facts), self._tuning.reuse_worth_a_copy
        used = frozenset().union(*[site.facts.expanded(index).free for index in site.load.indices])
        if typical.trips([loop for loop in self._loops_of(site) if loop.var not in used]) >= often:
            return True
        if typical.trips(self._loops_of(site)) < often * size:
            return False
        # A sliding window would repeat the tests of a pad for each term, or the strided reads of a transpose.
        loads = [load for load in loads_of(stage.value) if load.indices]
        transposes = any(not stage.axes[-1].free <= load.indices[-1].free for load in loads if stage.axes)
        if (axis := self._tested_along_rows(stage)) is not None:
            index = site.facts.expanded(site.load.indices[axis])
            if sum(loop.var in index.free for loop in self._loops_of(site)) > 1:
                return True
        return transposes and not self._known_in_bounds[site.position]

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


def _only_moves(stage: Stage) -> bool:
    """A choice by data does more: once it is inlined, its mask and both its sides would each be stored."""
    choices = [node for node in walk(stage.value, Trait.LOAD) if isinstance(node, Select)]
    is_masked = any(isinstance(choice.condition, Load) for choice in choices)
    return cost_of(stage.value, ARITHMETIC) == 0 and not is_masked


def _has_remainder(load: Load) -> bool:
    """Whether an index holds a remainder, which the IR writes as `e - c * (e // c)`."""
    return any(
        isinstance(atom, FloorDiv) and not atom.dividend.terms.keys().isdisjoint(index.terms)
        for index in walk(load, Trait.DIVISION)
        if isinstance(index, Index)
        for atom in index.terms
    )
