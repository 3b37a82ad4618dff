"""Decides whether a stage that may be inlined is better off stored, and says why."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from math import prod

from jittir.analysis.growth import choices_and_divisions, outgrows
from jittir.analysis.stages import Stage
from jittir.arith.facts import Facts
from jittir.cost.estimate import TYPICAL_SIZE, Estimate
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.ir.expr import Load, NonNegative, Select
from jittir.ir.index import FloorDiv, Index
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt, Store
from jittir.ir.traverse import loads_of, walk, walk_statements
from jittir.limits import (
    MAX_BODIES,
    MAX_FUSED_DEPTH,
    MAX_FUSED_INDEX_COMPLEXITY,
    MAX_FUSED_REPEATS,
    MAX_FUSED_SITES,
)
from jittir.options import Options
from jittir.passes.fuse.recompute import Read, RecomputeCosts


@dataclass(frozen=True, slots=True)
class Site:
    """A load as it will stand in the fused function."""

    load: Load
    facts: Facts
    position: int
    """The place, in the sequence, of the statement that holds the load."""
    depth: int
    """The summed depth of the stages that were inlined to put the load there."""


class Profit:
    def __init__(
        self,
        statements: list[Stmt],
        stages: list[Stage | None],
        facts: list[Facts],
        known_in_bounds: list[bool],
        options: Options,
    ) -> None:
        """Each list has an item for each statement of the scope."""
        self._statements, self._facts, self._known_in_bounds = statements, facts, known_in_bounds
        self._costs = RecomputeCosts(statements, stages, options)
        self._tuning = options.tuning

    def reason_to_store(self, stage: Stage, sites: list[Site]) -> str | None:
        """None if it pays to inline `stage` at all of its `sites`."""
        if not sites:
            return None
        distinct = {(site.position, site.load): site for site in sites}.values()
        repeats = len(sites) - len(distinct)
        if (
            len(sites) > MAX_FUSED_SITES
            or repeats > MAX_FUSED_REPEATS
            or any(map(self._is_too_complex, sites))
        ):
            return "inlining it would make too much code"
        if stage.value.traits & Trait.DIVISION and any(
            outgrows(stage.at(site.load.indices), stage.buffer.shape, site.facts)
            for site in distinct
            if site.load.traits & Trait.DIVISION
        ):
            return "the composed indices could overflow 64 bits"
        trips = [Estimate(site.facts).trips(self._loops_of(site)) for site in distinct]
        size = prod([max(Estimate(sites[0].facts).of(extent), 1) for extent in stage.buffer.shape])
        # Do not inline a stage that uses `%` into a reader that also does, once each element is read often.
        # The nested remainders cannot be partitioned away.
        is_reused = (
            sum(trips) >= self._tuning.reuse_worth_a_copy * size and stage.value.traits & Trait.DIVISION
        )
        if is_reused and any(_has_remainder(site.load) for site in distinct):
            return "it is small, and read over and over"
        # Each offset at which a pad is read would cut the row twice.
        axis = self._tested_along_rows(stage)
        if axis is not None and 2 * len({site.load.indices[axis].constant for site in distinct}) > MAX_BODIES:
            return "each of its many readers would need borders of its own"
        is_mostly_read = sum(trips) * self._tuning.reuse_worth_a_copy >= size
        if is_mostly_read and any(self._hinders_gathers(stage, site) for site in distinct):
            return "it is gathered from, which takes a plain row in memory"
        if _only_moves(stage):
            is_reread = any(self._is_reread_by_reduction(stage, site, size) for site in distinct)
            if is_reread and stage.value.traits & Trait.LOAD:
                return "a reduction reads it many times over"
            return None
        reads = [
            Read(site.load, site.facts, self._loops_of(site), self._statements[site.position])
            for site in distinct
        ]
        if self._costs.favour_storing(stage, reads):
            return "recomputing it would cost more"
        return None

    def _tested_along_rows(self, stage: Stage) -> int | None:
        """The axis that vectors run along, if the stage tests its position there, as a pad does."""
        tests = [node for node in walk(stage.value, Trait.TEST) if isinstance(node, NonNegative)]
        for axis in reversed(range(len(stage.axes))):
            if any(stage.axes[axis] in test.free for test in tests):
                return axis
            if self._is_long(stage.buffer.shape[axis]):
                break
        return None

    def _hinders_gathers(self, stage: Stage, site: Site) -> bool:
        """Whether a row of `stage` is read through a table, and is padded or is a column of its source."""
        axes = [k for k, extent in enumerate(stage.buffer.shape) if self._is_long(extent)]
        if len(axes) < 2 or not site.load.indices[axes[-1]].traits & Trait.LOAD:
            return False
        rows, along = (stage.axes[k] for k in axes[-2:])
        index = site.facts.expanded(site.load.indices[axes[-1]])
        table = [atom for atom in index.terms if atom.traits & Trait.LOAD]
        loops = [loop for loop in self._loops_of(site) if self._is_long(loop.stop)]
        along_table = {loop for loop in loops for atom in table if loop.var in atom.free}
        # A crop has one offset for a whole row, and a warp an index for each pixel. Neither is planned.
        if len(loops) < 2 or along_table != {loops[-1]}:
            return False
        guards = [node.condition for node in walk(stage.value, Trait.TEST) if isinstance(node, Select)]
        is_padded = any(along in guard.free and guard.traits & Trait.TEST for guard in guards)
        return is_padded or any(
            along in first.free and rows in second.free
            for load in loads_of(stage.value)
            for first, second in pairwise(load.indices)
            if rows not in first.free
        )

    def _is_long(self, extent: Index) -> bool:
        return not self._tuning.is_short(extent.value or TYPICAL_SIZE)

    def _loops_of(self, site: Site) -> tuple[For, ...]:
        """The loops around a load, less those that run this whole scope again."""
        return site.facts.loops[len(self._facts[site.position].loops) :]

    def _is_too_complex(self, site: Site) -> bool:
        """Past this, later passes would spend more on the index than the temporary costs."""
        atoms = choices_and_divisions(site.load)
        symbolic = sum(isinstance(atom, FloorDiv) and bool(atom.divisor.terms) for atom in atoms)
        guards = site.facts.conditions - self._facts[site.position].conditions
        complexity = len(atoms) + 4 * symbolic + 2 * guards
        return complexity > MAX_FUSED_INDEX_COMPLEXITY or site.depth > MAX_FUSED_DEPTH

    def _is_reread_by_reduction(self, stage: Stage, site: Site, size: int) -> bool:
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


def _only_moves(stage: Stage) -> bool:
    """A choice by a loaded mask counts as work. If it were inlined, its mask and sides would be stored."""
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
