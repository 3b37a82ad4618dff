"""Decides along which loops a chain is cut, and how finely, to keep what its nests share in the cache."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from math import prod

from jittir.analysis.nests import Nest, inside_nest
from jittir.arith.facts import Facts
from jittir.cost.estimate import TYPICAL_SIZE, Estimate
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.index import IndexVar
from jittir.ir.stmt import For, Store
from jittir.ir.traverse import walk, walk_statements
from jittir.options import Options
from jittir.passes.arrange_loops.jamming import rows_worth_jamming
from jittir.passes.compute_in_strips.chains import Chain, Producer
from jittir.passes.compute_in_strips.sweeps import Sweep, follow
from jittir.support.bits import ceil_power_of_two, floor_power_of_two


@dataclass(frozen=True, slots=True)
class Cut:
    """One loop of the sinks, cut into strips."""

    sweep: Sweep
    size: int | None
    """Rows of the sinks in a strip. None for a single strip."""
    is_rolling: bool
    """Whether a strip advances a row at a time, rather than a whole stage at a time."""
    is_independent: bool


@dataclass(frozen=True, slots=True)
class Schedule:
    cuts: list[Cut]
    producers: list[Producer]
    nests: list[Nest]
    """Those of the producers and the sinks, in their order in the program."""


def schedule(chain: Chain, facts: Facts, options: Options) -> Schedule | None:
    """None if the chain is as well off with whole temporaries."""
    scheduler = _Scheduler(chain, facts, options)
    if not scheduler.cut_until_cached():
        return None
    nests = [nest for producer in scheduler.producers for nest in producer.nests]
    read = {reader for producer in scheduler.producers for reader in producer.readers}
    nests += [sink for sink in chain.sinks if sink in read or sink is chain.sinks[0]]
    return Schedule(scheduler.cuts, scheduler.producers, sorted(nests, key=lambda nest: nest.position))


class _Scheduler:
    """Cuts one loop of the sinks after another, outermost first, until the working set fits the cache."""

    def __init__(self, chain: Chain, facts: Facts, options: Options) -> None:
        self._chain, self._last, self._facts = chain, chain.sinks[0], facts
        self._options, self._machine, self._tuning = options, options.machine, options.tuning
        self._typical = _typical_sizes(self._last, facts)
        self._traffic = _traffic(chain, self._typical)
        self._cached = options.machine.l2_bytes // 2
        self._most = self._working_set = 0
        """The most traffic that one cut saves, and the bytes in use after the cuts made so far."""
        self.cuts: list[Cut] = []
        self.producers = chain.producers
        """Those that follow every cut."""

    def cut_until_cached(self) -> bool:
        """Whether any cut was made."""
        sweeps = self._sweeps() if self._saved(self.producers) > self._cached else {}
        self._most = self._working_set = max([self._saved(sweep.axes) for sweep in sweeps], default=0)
        # What a cut leaves out may form chains of its own. Only the temporaries in between stay whole.
        whole = [
            self._saved(_left_whole(self._following(sweep), self._chain))
            for sweep in sweeps
            if sweep.extent.terms or self._least(self._last, sweep) < sweep.extent.constant
        ]
        for sweep, is_independent in sweeps.items():
            kept = self._following(sweep)
            if not self._is_minor(self._saved(_left_whole(kept, self._chain)) - min(whole, default=0)):
                continue
            if self._working_set <= self._cached or self._is_minor(self._saved(kept)):
                break
            self._cut(sweep, kept, is_independent)
        return bool(self.cuts)

    def _sweeps(self) -> dict[Sweep, bool]:
        """For each loop that may be cut, whether its strips are independent."""
        sweeps = {}
        for level, loop in enumerate(self._last.loops):
            is_independent = all(sink.has_own_slices(sink.loops[level]) for sink in self._chain.sinks)
            # Cutting the outermost loop keeps the order of its iterations, so that one may be a reduction.
            if (is_independent or level == 0) and self._typical.of(loop.stop) > 1:
                may_roll = _least_rows(self._last, loop, self._tuning.strip_run_bytes) == 1
                sweeps[follow(self._chain, level, may_roll, self._facts)] = is_independent
        return sweeps

    def _following(self, sweep: Sweep) -> list[Producer]:
        """The producers that move with `sweep` along an axis that is not yet cut."""
        moving = [p for p in self.producers if p in sweep.axes]
        uncut = [p for p in moving if all(sweep.axes[p] != cut.sweep.axes[p] for cut in self.cuts)]
        return _closed(uncut, self._chain.sinks)

    def _cut(self, sweep: Sweep, kept: list[Producer], is_independent: bool) -> None:
        """Adds a cut along `sweep`, unless it cannot be made or would leave one strip."""
        # A small table that runs along this loop would make the strips of all the others as long as its own.
        # It is left whole, unless it is computed from them, as the sum of each row is.
        large = [p for p in kept if not self._is_minor(self._traffic[p])]
        shortest = self._least(self._last, sweep)
        tables = [p for p in kept if p not in large and self._least(p.nests[0], sweep) > shortest]
        if not _feeds(large, tables):
            kept = _closed([p for p in kept if p not in tables], self._chain.sinks)
        if not kept:
            return
        nests = [*self._chain.sinks, *[nest for p in kept if p not in tables for nest in p.nests]]
        least = max(self._least(nest, sweep) for nest in nests)
        overlap = max(_overlap(sweep, producer, self._typical) for producer in kept)
        must_roll = any(sweep.of(p).must_roll for p in kept)
        skips_rows = any(rows.new.width.value != rows.step for rows in map(sweep.of, kept))
        rolls = (overlap > 0 or must_roll or skips_rows) and self._can_roll(sweep, large or kept, least)
        # Neighbouring strips both compute the rows that they overlap in, so a strip has many more.
        least = max(least, overlap * self._tuning.rows_per_overlap)
        if rolls:
            threads = self._options.threads or 1
            size = _rolling_strip(sweep, max(least, self._tuning.min_rolling_rows), threads)
            self._working_set = sum(self._bytes_in_ring(producer, sweep) for producer in kept)
        else:
            row_bytes = max(self._working_set // self._typical.of(sweep.extent), 1)
            size = self._tile_rows(sweep, nests, least, row_bytes)
            if must_roll or (not sweep.extent.terms and size >= sweep.extent.constant):
                return
            self._working_set = row_bytes * (size + overlap)
        self.cuts.append(Cut(sweep, size, rolls, is_independent))
        self.producers = kept

    def _can_roll(self, sweep: Sweep, producers: list[Producer], least: int) -> bool:
        """Rows must be long. Those of lighter stages, as in a pyramid, need only fill a cache line."""
        heaviest = max(producers, key=self._traffic.__getitem__).nests[0]
        fills_a_line = least * self._machine.line_bytes <= self._tuning.strip_run_bytes
        are_long = least == 1 or (fills_a_line and self._least(heaviest, sweep) == 1)
        return are_long and not any(cut.is_rolling for cut in self.cuts)

    def _bytes_in_ring(self, producer: Producer, sweep: Sweep) -> int:
        rows, typical = sweep.of(producer), self._typical
        return self._traffic[producer] * typical.of(rows.live.width) // max(typical.of(rows.extent), 1)

    def _tile_rows(self, sweep: Sweep, nests: list[Nest], least: int, row_bytes: int) -> int:
        if self.cuts and least > 1:
            # Rows are being cut short, and the prefetcher needs a while to catch on to each.
            least = max(least, _least_rows(self._last, sweep.loops[self._last], self._tuning.long_row_bytes))
        together = max(_rows_to_jam(nest, sweep.loops[nest], self._options) for nest in nests)
        least = max(least, together) if together * row_bytes <= self._cached else least
        return max(ceil_power_of_two(least), floor_power_of_two(max(self._machine.l1_bytes // row_bytes, 1)))

    def _least(self, nest: Nest, sweep: Sweep) -> int:
        return _least_rows(nest, sweep.loops[nest], self._tuning.strip_run_bytes)

    def _saved(self, producers: Iterable[Producer]) -> int:
        return sum(self._traffic[producer] for producer in producers)

    def _is_minor(self, traffic: int) -> bool:
        return traffic * self._tuning.minor_loop_ratio <= self._most


def _typical_sizes(sink: Nest, facts: Facts) -> Estimate:
    """Guesses under which one symbolic size, like the length of a signal, makes as much data as two do."""
    sizes = {name for loop in sink.loops for name in facts.expanded(loop.stop).free}
    match list(sizes - {loop.var for loop in facts.loops}):
        case [IndexVar() as size] if not facts.loops:
            others = max(Estimate(facts).trips(sink.loops) // TYPICAL_SIZE, 1)
            large = max(TYPICAL_SIZE**2 // others, TYPICAL_SIZE)
            return Estimate(facts, {size: min(large, facts.bounds(size.index)[1])})
    return Estimate(facts)


def _closed(producers: list[Producer], sinks: list[Nest]) -> list[Producer]:
    """Without those that have a reader which is left out."""
    inside, kept = set(sinks), []
    for producer in producers:
        if inside.issuperset(producer.readers):
            inside.update(producer.nests)
            kept.append(producer)
    return kept


def _feeds(producers: list[Producer], others: list[Producer]) -> bool:
    return any(reader in other.nests for p in producers for reader in p.readers for other in others)


def _left_whole(kept: list[Producer], chain: Chain) -> list[Producer]:
    """Those that are not kept, but are read by the sinks or by one that is."""
    inside = {*chain.sinks, *[nest for producer in kept for nest in producer.nests]}
    return [p for p in chain.producers if p not in kept and not inside.isdisjoint(p.readers)]


def _traffic(chain: Chain, typical: Estimate) -> dict[Producer, int]:
    """The bytes of traffic that each producer can save: its own, and inputs that others read too."""

    def size(buffer: Buffer) -> int:
        return buffer.dtype.itemsize * prod(max(typical.of(extent), 1) for extent in buffer.shape)

    def inputs(nests: Iterable[Nest]) -> set[Buffer]:
        return {
            load.buffer for nest in nests for loads in nest.loads.values() for load, _ in loads
        } - produced

    produced = {buffer for producer in chain.producers for buffer in producer.buffers}
    seen, traffic = inputs(chain.sinks), {}
    for producer in chain.producers:
        own = inputs(producer.nests)
        traffic[producer] = sum(map(size, [*producer.buffers, *(own & seen)]))
        seen |= own
    return traffic


def _least_rows(nest: Nest, loop: For, run_bytes: int) -> int:
    """How many iterations of `loop` must stay together for the accesses of `nest` to run along memory."""
    typical = Estimate(inside_nest(nest.loops, nest.facts))
    accesses = [node for node in walk(nest.stmt) if isinstance(node, Load | Store) and loop.var in node.free]
    # A table with an element for each row is not walked by the other loops, so it sets no limit.
    rank = max([len(access.indices) for access in accesses], default=0)
    strides = []
    for access in accesses:
        offset = access.buffer.byte_offset(access.indices)
        others = [other for other in nest.loops if other is not loop and other.var in offset.free]
        if others or len(access.indices) == rank:
            strides.append(abs(typical.stride(offset, loop.var)))
    return -(-run_bytes // min(filter(None, strides), default=run_bytes))


def _rows_to_jam(nest: Nest, loop: For, options: Options) -> int:
    """How many rows a strip needs for them to share the loads of a stencil."""
    stores = [node for node in walk_statements(nest.stmt) if isinstance(node, Store)]
    written = frozenset().union(*[index.free for store in stores for index in store.indices])
    outer = list(takewhile(lambda each: each.var in written, nest.loops))
    if loop not in outer[:-1]:
        return 1
    return rows_worth_jamming(loop, outer[-1].body, inside_nest(outer, nest.facts), options)


def _overlap(sweep: Sweep, producer: Producer, typical: Estimate) -> int:
    """For how many rows of the sinks the needs of two neighbouring strips are the same."""
    rows = sweep.of(producer)
    return max((typical.of(rows.needed.width) - 1) // (rows.step or 1), 0)


def _rolling_strip(sweep: Sweep, least: int, threads: int) -> int | None:
    """Rolling rows need no more scratch in a taller strip, so there are strips only for the threads."""
    if threads == 1:
        return None
    if (extent := sweep.extent.value) is None:
        return least
    # Each thread gets as many strips as the others. To give each one, a strip may shrink to a quarter.
    if extent * 4 >= least * threads:
        count = max(extent // (least * threads), 1) * threads
    else:
        count = extent * 4 // least
    return -(-extent // count) if count > 1 else None
