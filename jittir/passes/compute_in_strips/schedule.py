"""Decides along which loops a chain is cut, and how finely, to keep what its nests share in the cache."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from math import prod

from jittir.analysis.nests import inside_nest
from jittir.arith.facts import Facts
from jittir.cost.estimate import TYPICAL_SIZE, Estimate
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.index import IndexVar
from jittir.ir.stmt import For, Store
from jittir.ir.traverse import walk, walk_statements
from jittir.options import Options
from jittir.passes.arrange_loops.jamming import rows_worth_jamming
from jittir.passes.compute_in_strips.chains import Chain, Nest, Producer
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
    machine, tuning = options.machine, options.tuning
    last = chain.sinks[0]
    typical = _as_large_as_an_image(last, facts)
    traffic = _traffic(chain, typical)
    cached = machine.l2_bytes // 2

    def saved(producers: Iterable[Producer]) -> int:
        return sum(traffic[producer] for producer in producers)

    if saved(chain.producers) <= cached:
        return None
    sweeps, least_rows, independent = {}, {}, {}
    for level, loop in enumerate(last.loops):
        independent[level] = all(sink.has_own_slices(sink.loops[level]) for sink in chain.sinks)
        # Cutting the outermost loop keeps the order of its iterations, so that one may be a reduction.
        if (independent[level] or level == 0) and typical.of(loop.stop) > 1:
            least_rows[level] = _least_rows(last, loop, tuning.strip_run_bytes)
            sweeps[level] = follow(chain, level, least_rows[level] == 1, facts)
    most = max([saved(sweep.axes) for sweep in sweeps.values()], default=0)
    if most <= cached:
        return None

    # What a cut leaves out may form chains of its own. Only the temporaries in between are then stored whole.
    whole = {
        level: saved(
            _left_whole(_closed([p for p in chain.producers if p in sweep.axes], chain.sinks), chain)
        )
        for level, sweep in sweeps.items()
        if sweep.extent.terms or least_rows[level] < sweep.extent.constant
    }
    least_whole = min(whole.values(), default=0)
    cuts: list[Cut] = []
    producers, working_set = chain.producers, most
    for level, sweep in sweeps.items():
        kept = [
            p for p in producers if p in sweep.axes and all(sweep.axes[p] != c.sweep.axes[p] for c in cuts)
        ]
        kept = _closed(kept, chain.sinks)
        if (saved(_left_whole(kept, chain)) - least_whole) * tuning.minor_loop_ratio > most:
            continue
        if saved(kept) * tuning.minor_loop_ratio <= most:
            break
        # A small table that runs along this loop would make the strips of all the others as long as its own.
        # It is left whole, unless it is computed from them, as the sum of each row is.
        small = [p for p in kept if traffic[p] * tuning.minor_loop_ratio <= most]
        large = [p for p in kept if p not in small]
        tables = [
            p
            for p in small
            if _least_rows(p.nests[0], sweep.loops[p.nests[0]], tuning.strip_run_bytes) > least_rows[level]
        ]
        kept = (
            _closed([p for p in kept if p not in tables], chain.sinks) if not _feeds(large, tables) else kept
        )
        nests = [*chain.sinks, *[nest for p in kept if p not in tables for nest in p.nests]]
        least = max(_least_rows(nest, sweep.loops[nest], tuning.strip_run_bytes) for nest in nests)
        # The small end of a pyramid may have short rows, as long as they fill a cache line.
        heaviest = max(large or kept, key=traffic.__getitem__).nests[0]
        has_long_rows = least == 1 or (
            least * machine.line_bytes <= tuning.strip_run_bytes
            and _least_rows(heaviest, sweep.loops[heaviest], tuning.strip_run_bytes) == 1
        )
        can_roll = has_long_rows and not any(cut.is_rolling for cut in cuts)
        must_roll = any(sweep.of(p).must_roll for p in kept)
        if must_roll and not can_roll:
            continue
        extent = typical.of(sweep.extent)
        row_bytes = max(working_set // extent, 1)
        overlap = max(_overlap(sweep, producer, typical) for producer in kept)
        # Neighbouring strips both compute the rows that they overlap in, so a strip has many more.
        least = max(least, overlap * tuning.rows_per_overlap)
        skips_rows = any(rows.new.width.value != rows.step for rows in map(sweep.of, kept))
        if can_roll and (overlap or must_roll or skips_rows):
            size = _rolling_strip(sweep, max(least, tuning.min_rolling_rows), options.threads or 1)
            cuts.append(Cut(sweep, size, True, independent[level]))
            working_set = sum(
                traffic[p] * typical.of(sweep.of(p).live.width) // max(typical.of(sweep.of(p).extent), 1)
                for p in kept
            )
        else:
            if cuts and least > 1:
                # Rows are being cut short, and the prefetcher needs a while to catch on to each.
                least = max(least, _least_rows(last, sweep.loops[last], tuning.long_row_bytes))
            together = max(_rows_to_jam(nest, sweep.loops[nest], options) for nest in nests)
            least = max(least, together) if together * row_bytes <= cached else least
            size = max(ceil_power_of_two(least), floor_power_of_two(max(machine.l1_bytes // row_bytes, 1)))
            if size >= extent and not sweep.extent.terms:
                continue
            cuts.append(Cut(sweep, size, False, independent[level]))
            working_set = row_bytes * (size + overlap)
        producers = kept
        if working_set <= cached:
            break
    if not cuts:
        return None
    nests = [nest for producer in producers for nest in producer.nests]
    read = {reader for producer in producers for reader in producer.readers}
    nests += [sink for sink in chain.sinks if sink in read or sink is last]
    return Schedule(cuts, producers, sorted(nests, key=lambda nest: nest.position))


def _as_large_as_an_image(sink: Nest, facts: Facts) -> Estimate:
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
    count = (
        max(extent // (least * threads), 1) * threads
        if extent * 4 >= least * threads
        else extent * 4 // least
    )
    return -(-extent // count) if count > 1 else None
