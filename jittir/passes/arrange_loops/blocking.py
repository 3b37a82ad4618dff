"""Blocks a transpose, so that each cache line that it loads is used in full.

The input is taken in bands of rows, a band in blocks, and a block in strips of columns that fill registers.
A strip reads a little from every row of its band, which is fine while those lines stay in the first cache
until the next strip. But rows whose stride is a power of two all fall into a few cache sets. Then each block
is first copied, row by row, to a scratch block with padded rows.

No hardware prefetcher foresees these accesses, so a large transpose prefetches for itself. One that would not
stay in the cache makes each strip in scratch, and streams whole lines from there.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from jittir.analysis.dependence import INDEPENDENT
from jittir.analysis.nests import INTERLEAVES, rebuild_nest
from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.arith.simplifier import simplify
from jittir.cost.machine import CHUNK_BYTES
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import FLOAT64
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ZERO, Index, IndexVar, ToAlignment, as_index, ceil_div, coefficient_of
from jittir.ir.logic import FALSE, TRUE, all_of, choice, ge, gt, le, likely, lt, maximum, negate, untagged
from jittir.ir.node import Trait
from jittir.ir.stmt import (
    NO_ATTRIBUTES,
    PASS,
    Allocate,
    For,
    Let,
    Prefetch,
    Stmt,
    Store,
    branch,
    loop_nest,
    seq,
)
from jittir.ir.traverse import loads_of, replace_nodes, substitute
from jittir.ir.values import cast, compare, const
from jittir.limits import MAX_CELLS
from jittir.options import Options
from jittir.support.bits import ceil_power_of_two, floor_power_of_two

_NEAR_BYTES = 4
"""A stride that misses a conflicting one by so little still keeps many rows in the same sets."""


@dataclass(frozen=True, slots=True)
class _Pieces:
    """A loop cut into pieces of `usual` iterations. The last takes what is left, at least `least`."""

    loop: For
    var: IndexVar
    usual: int
    least: int

    def around(self, piece: Stmt) -> For:
        """Marked as independent, which follows from the uncut loop but is hard to prove afterwards."""
        count = maximum((self.loop.stop - self.least) // self.usual, 0) + 1
        return For(self.var, count, piece, annotations=NO_ATTRIBUTES.set(INDEPENDENT, True))

    @property
    def longest(self) -> int:
        return self.usual + self.least - 1

    @property
    def _left(self) -> Index:
        return self.loop.stop - self.var.index * self.usual

    @property
    def is_last(self) -> Expr:
        return likely(le(self._left, self.longest), cut=False)

    @property
    def length(self) -> Index:
        return choice(self.is_last, self._left, self.usual)


class TransposingNest:
    """`body` under loops that may run in any order. `load` is dense in `across`, and the store in `along`.

    `short` are constant loops inside both, such as the channels of a pixel. `facts` hold inside them all.
    """

    def __init__(
        self,
        across: For,
        along: For,
        short: list[For],
        body: Stmt,
        load: Load,
        facts: Facts,
        options: Options,
    ) -> None:
        self._across, self._along, self._short, self._facts = across, along, short, facts
        self._machine, self._tuning = options.machine, options.tuning
        self._whole_body = body
        self._channels = prod(loop.stop.constant for loop in short)
        stride = self._bytes_per_row(load)
        staged = _value_to_copy(body, load, facts)
        self._conflicts = FALSE if staged is None else simplify(self._rows_conflict(load), facts)
        if self._conflicts != FALSE and body.traits & Trait.TEST:
            # Conditions are cut out of the loops that hold them, which is far less code for a plain copy.
            self._conflicts = TRUE
        pixel_bytes = (staged if staged and self._conflicts == TRUE else load).dtype.itemsize * self._channels
        # A strip is at least one chunk of each input row, and few enough cells for the vectorizer to unroll.
        width = max(ceil_power_of_two(-(-CHUNK_BYTES // pixel_bytes)), 4)
        self._width = width = min(width, floor_power_of_two(MAX_CELLS // self._channels))
        columns = max(self._tuning.block_row_bytes // (pixel_bytes * width), 1) * width
        is_crowded = not stride.terms and 2 * stride.constant % self._tuning.conflicting_stride == 0
        rows = -(-self._tuning.band_rows // (2 if is_crowded and self._conflicts == FALSE else 1))
        self._bands = _Pieces(along, IndexVar(f"{along.var.name}_band"), rows, max(rows // 2, 1))
        self._blocks = _Pieces(across, IndexVar(f"{across.var.name}_block"), columns, width)

        # From here on, the two variables count from the corner of a block.
        inside = {p.loop.var: p.var.index * p.usual + p.loop.var.index for p in (self._bands, self._blocks)}
        self._body = substitute(body, inside)
        self._load = Load(load.buffer, tuple([substitute(index, inside) for index in load.indices]))
        self._staged = staged and substitute(staged, inside)

    def blocked(self) -> Stmt:
        block = self._strips(self._body)
        if isinstance(self._body, Store) and (streams := self._is_worth_streaming(self._body)) != FALSE:
            block = branch(streams, self._strips(self._body, streams=True), block)
        if self._staged and self._conflicts != FALSE:
            block = branch(self._conflicts, self._through_scratch(self._staged), block)
        too_narrow = rebuild_nest([self._along, self._across, *self._short], self._whole_body)
        whole = self._bands.around(self._blocks.around(block))
        return branch(ge(self._across.stop, self._width), whole, too_narrow)

    def _strips(self, body: Stmt, streams: bool = False) -> Stmt:
        """One block, which is at least a strip wide."""
        var, columns, width = self._across.var, self._blocks.length, self._width
        rows = as_index(self._bands.usual) if streams else self._bands.length
        strip, lane = IndexVar(f"{var.name}_strip"), IndexVar(f"{var.name}_lane")

        def from_column(start: Index, count: Index) -> Stmt:
            cell = substitute(body, {var: start + lane.index})

            def over_strip(stmt: Stmt) -> Stmt:
                return self._along.over(rows, For(lane, count, rebuild_nest(self._short, stmt)))

            return (
                self._streamed(cell, lane, over_strip)
                if streams and isinstance(cell, Store)
                else over_strip(cell)
            )

        def whole(count: Index, start: Index) -> Stmt:
            hints = self._prefetches(strip.index, streams)
            return For(strip, count, seq([hints, from_column(start, as_index(width))]))

        start = strip.index * width
        if (self._across.stop % width).value == 0:
            return whole(columns // width, start)
        if body.writes.isdisjoint(body.free) and not self._whole_body.traits & Trait.TEST:
            # The last strip steps back over the one before it, and so needs no code of its own.
            start = choice(likely(le(start, columns - width), cut=False), start, columns - width)
            return whole(ceil_div(columns, width), start)
        return seq([whole(columns // width, start), from_column(columns // width * width, columns % width)])

    def _bytes_per_row(self, access: Load | Store) -> Index:
        return coefficient_of(access.buffer.byte_offset(access.indices), self._along.var) or ZERO

    def _rows_conflict(self, load: Load) -> Expr:
        tuning, stride = self._tuning, self._bytes_per_row(load)
        # At half the conflicting stride shorter bands are enough, but their length is a constant.
        period = -(-tuning.conflicting_stride // (2 if stride.terms else 1))
        return all_of(
            [
                gt(self._along.stop, tuning.always_cached_rows),
                ge(self._across.stop * self._channels * load.dtype.itemsize, tuning.narrow_row_bytes),
                lt((stride + _NEAR_BYTES) % period, 2 * _NEAR_BYTES + 1),
            ]
        )

    def _through_scratch(self, source: Expr) -> Stmt:
        bands, blocks, pixel_bytes = self._bands, self._blocks, source.dtype.itemsize * self._channels
        pitch = blocks.usual + max(self._machine.line_bytes // pixel_bytes, self._width)
        scratch = new_buffer("scratch", source.dtype, (bands.longest, pitch, *[s.stop for s in self._short]))
        cell = tuple(loop.var.index for loop in (self._along, self._across, *self._short))
        copy = self._across.over(blocks.length, rebuild_nest(self._short, Store(scratch, cell, source)))
        drain = self._strips(replace_nodes(self._body, {source: Load(scratch, cell)}))
        return Allocate(scratch, seq([self._along.over(bands.length, copy), drain]), "unset")

    def _is_large(self, store: Store, parts: int) -> Expr:
        """Whether the output takes one part in so many of the cache, at addresses that are linear."""
        is_scratch = any(loop.annotations.get(INTERLEAVES) for loop in self._facts.loops)
        if is_scratch or self._whole_body.traits & (Trait.TEST | Trait.DIVISION | Trait.WIDEN):
            return FALSE
        size, least = store.buffer.size * store.buffer.dtype.itemsize, self._machine.cache_bytes // parts
        if (known := self._facts.decide(ge(size, least))) is not None:
            return TRUE if known else FALSE
        # Compared as floats, the product of sizes is no fact for the prover, which it would slow tenfold.
        return compare("ge", cast(FLOAT64, size), const(FLOAT64, least))

    def _is_worth_streaming(self, store: Store) -> Expr:
        """The lines at both ends of a run of stores are shared with other bands, and cannot be streamed."""
        itemsize, bands = store.buffer.dtype.itemsize, self._bands
        is_long = bands.usual * itemsize >= self._tuning.min_streamed_run_bytes
        fills_lines = (
            bands.usual * itemsize % self._machine.line_bytes == 0 == self._machine.line_bytes % itemsize
        )
        is_plain = not self._short and self._bytes_per_row(store).value == itemsize
        if not (is_long and fills_lines and is_plain and store.writes.isdisjoint(store.free)):
            return FALSE
        return all_of([self._is_large(store, 2), likely(negate(untagged(bands.is_last)), cut=False)])

    def _streamed(self, store: Store, lane: IndexVar, over_strip: Callable[[Stmt], Stmt]) -> Stmt:
        row, length, line_bytes = self._along.var, self._bands.usual, self._machine.line_bytes
        per_line = line_bytes // store.buffer.dtype.itemsize
        runs = new_buffer("runs", store.buffer.dtype, (self._width, length))
        cell, head, line = (lane.index, row.index), IndexVar("first_line"), IndexVar("line")

        def copy(start: Index, count: Index, streaming: bool = False) -> Stmt:
            element = Store(store.buffer, store.indices, Load(runs, cell), streaming)
            return For(row, count, substitute(element, {row: start + row.index}))

        lines = as_index(length // per_line - 1)
        done = head.index + lines * per_line
        middle = For(
            line, lines, copy(head.index + line.index * per_line, as_index(per_line), streaming=True)
        )
        first = tuple(substitute(index, {row: ZERO}) for index in store.indices)
        run = seq([copy(ZERO, head.index), middle, copy(done, length - done)])
        drain = For(
            lane,
            as_index(self._width),
            Let(head, as_index(ToAlignment(store.buffer, first, line_bytes)), run),
        )
        return Allocate(runs, seq([over_strip(Store(runs, cell, store.value)), drain]), "unset")

    def _prefetches(self, strip: Index, streams: bool) -> Stmt:
        """Of a share of the next block's input, and of the next strip's output unless that is streamed."""
        store, width, rows = self._body, self._width, self._bands.usual
        if not isinstance(store, Store):
            return PASS
        row, column = IndexVar("ahead_row"), IndexVar("ahead_column")

        def hint(access: Load | Store, along: Index, across: Index) -> Stmt:
            point = {loop.var: ZERO for loop in self._short}
            point |= {self._along.var: along, self._across.var: strip * width + across}
            return substitute(Prefetch(access.buffer, access.indices), point)

        def per_line(access: Load | Store) -> int:
            return max(self._machine.line_bytes // (access.buffer.dtype.itemsize * self._channels), 1)

        turns = max(per_line(self._load) // width, 1)
        share = -(-rows // turns)
        read = hint(self._load, strip % turns * share + row.index, as_index(self._blocks.usual))
        step = rows if streams else per_line(store)
        written = hint(store, row.index * step, column.index + width * (2 if streams else 1))
        hints = [
            For(row, as_index(share), read),
            loop_nest((column, row), (width, rows // step + streams), written),
        ]
        return branch(self._is_large(store, self._tuning.min_prefetched_share), seq(hints))


def _value_to_copy(body: Stmt, load: Load, facts: Facts) -> Expr | None:
    """What goes into the scratch block: the load if it cannot trap, else the value with its guards."""
    if not isinstance(body, Store) or not body.writes.isdisjoint(body.free):
        return None
    if not may_trap(load, facts):
        return load
    return body.value if loads_of(body.value) == [load] else None
