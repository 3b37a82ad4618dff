"""Weighs computing a stage wherever it is read against storing it, in the cache or in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from jittir.analysis.stages import Stage
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.ir.expr import Load
from jittir.ir.index import Index
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import For, Stmt, Store
from jittir.ir.traverse import loads_of, walk_statements
from jittir.options import Options

_MAX_COST = 1000
"""Costs double along a chain of stencils, and anything this dear is stored anyway."""


@dataclass(frozen=True, slots=True)
class Read:
    """A load of the stage, with the statement and the loops that it runs in."""

    load: Load
    facts: Facts
    loops: tuple[For, ...]
    reader: Stmt

    def loops_in(self, index: Index) -> list[For]:
        used = self.facts.expanded(index).free
        return [loop for loop in self.loops if loop.var in used]

    def trips(self, loops: Sequence[For]) -> int:
        """Typical iterations of `loops` that pass the guards around the load."""
        typical = Estimate(self.facts)
        ranges = [self.facts.bounds(loop.var.index) for loop in loops]
        return prod(
            max(min(typical.of(loop.stop), high - low + 1), 1)
            for loop, (low, high) in zip(loops, ranges, strict=True)
        )


class RecomputeCosts:
    def __init__(self, statements: Sequence[Stmt], stages: Sequence[Stage | None], options: Options) -> None:
        self._options = options
        self._arithmetic: dict[Name, int] = {}
        """For one element of each stage, if everything before it were inlined."""
        self._work: dict[Name, int] = {}
        """The same with loads, if the costly inputs that others read too were stored."""
        readers = Counter(name for stmt in statements for name in stmt.free)
        for stage in filter(None, stages):
            own = cost_of(stage.value, ARITHMETIC)
            inputs = [load.buffer.storage for load in loads_of(stage.value)]
            arithmetic = own + sum(self._arithmetic.get(name, 0) for name in inputs)
            work = own
            for name, count in Counter(inputs).items():
                cost = self._work.get(name, 1)
                is_stored = count * readers[name] > 1 and cost > options.tuning.cached_store_cost + 1
                work += count * (1 if is_stored else cost)
            self._arithmetic[stage.buffer.storage] = min(arithmetic, _MAX_COST)
            self._work[stage.buffer.storage] = min(work, _MAX_COST)

    def favour_storing(self, stage: Stage, reads: list[Read]) -> bool:
        tuning, storage = self._options.tuning, stage.buffer.storage
        shape = [max(Estimate(reads[0].facts).of(extent), 1) for extent in stage.buffer.shape]
        trips, size = [Estimate(read.facts).trips(read.loops) for read in reads], prod(shape)
        arithmetic = self._arithmetic[storage]
        if max(trips) >= tuning.heavy_reuse * size:
            return arithmetic > tuning.trivial_cost
        axis = next((axis for axis in range(len(shape)) if _can_follow(reads, axis)), None)
        if axis is None or not self._options.strips:
            return (sum(trips) - size) * arithmetic > tuning.max_recompute_cost * max(trips)
        loads = sum(_times_run(read, shape) for read in reads)
        if axis < len(shape) - 1:
            # Strips skip the rows that a stride passes over.
            rows = {
                read.load.indices[axis]: read.trips(read.loops_in(read.load.indices[axis])) for read in reads
            }
            size = size // shape[axis] * min(sum(rows.values()), shape[axis])
        return (loads - size) * self._work[storage] > size * tuning.cached_store_cost + loads


def _can_follow(reads: list[Read], axis: int) -> bool:
    """Whether each reader goes along this axis as it writes, so that the stage can be computed in strips."""
    for read in reads:
        indices = read.load.indices
        stores = [stmt for stmt in walk_statements(read.reader) if isinstance(stmt, Store)]
        written = {loop.var for store in stores for index in store.indices for loop in read.loops_in(index)}
        along = [loop for loop in read.loops_in(indices[axis]) if loop.var in written]
        if len(along) != 1 or indices[axis].traits & Trait.DIVISION:
            return False
        # A transpose would have to come a column at a time.
        further_in = {loop.var for index in indices[axis + 1 :] for loop in read.loops_in(index)}
        if any(loop.var in further_in for loop in read.loops[: read.loops.index(along[0])]):
            return False
    return True


def _times_run(read: Read, shape: list[int]) -> int:
    """A loop that alone runs along an axis makes no more reads than the axis is long: the rest is padding."""
    times, others = 1, list(read.loops)
    for index, extent in zip(read.load.indices, shape, strict=True):
        loops = [loop for loop in read.loops_in(index) if loop in others]
        if len(loops) == 1 and not index.traits & (Trait.DIVISION | Trait.WIDEN):
            times *= min(read.trips(loops), extent)
            others.remove(loops[0])
    return times * read.trips(others)
