"""Blocks a transpose, so that each cache line that it loads is used in full.

The input is taken in bands of rows, and a band in strips of columns that fill registers. A strip reads a
little from every row of its band, which is fine while those lines stay in the first cache until the next
strip. But rows whose stride is a power of two all fall into a few cache sets. Then each block of a band is
first copied, row by row, to a scratch block with padded rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from jittir.analysis.dependence import INDEPENDENT
from jittir.analysis.nests import rebuild_nest
from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.arith.simplifier import simplify
from jittir.cost.machine import CHUNK_BYTES
from jittir.ir.buffer import new_buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ZERO, Index, IndexVar, as_index, ceil_div, coefficient_of
from jittir.ir.logic import FALSE, TRUE, all_of, choice, ge, gt, le, likely, lt, maximum
from jittir.ir.node import Trait
from jittir.ir.stmt import NO_ATTRIBUTES, Allocate, For, Stmt, Store, branch, seq
from jittir.ir.traverse import loads_of, replace_nodes, substitute
from jittir.limits import MAX_CELLS
from jittir.options import Options
from jittir.support.bits import ceil_power_of_two, floor_power_of_two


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
    def position(self) -> Index:
        return self.var.index * self.usual + self.loop.var.index

    @property
    def longest(self) -> int:
        return self.usual + self.least - 1

    @property
    def length(self) -> Index:
        left = self.loop.stop - self.var.index * self.usual
        return choice(likely(le(left, self.longest), cut=False), left, self.usual)


@dataclass(frozen=True, slots=True)
class TransposingNest:
    """`body` under loops that may run in any order. `load` is dense along another loop than the store."""

    across: For
    """Dense in the input."""
    along: For
    """Dense in the output."""
    short: list[For]
    """Constant loops inside both, such as the channels of a pixel."""
    body: Stmt
    load: Load
    options: Options

    def blocked(self, facts: Facts) -> Stmt:
        """`facts` are those inside all the loops."""
        tuning, across, along = self.options.tuning, self.across, self.along
        staged = self._value_to_copy(facts)
        conflicts = FALSE if staged is None else simplify(self._rows_conflict(), facts)
        if conflicts != FALSE and self.body.traits & Trait.TEST:
            # Conditions are cut out of the loops that hold them, which is far less code for a plain copy.
            conflicts = TRUE
        itemsize = (self.load if staged is None or conflicts != TRUE else staged).dtype.itemsize
        # A strip is at least one chunk of each input row, and few enough cells for the vectorizer to unroll.
        width = max(ceil_power_of_two(-(-CHUNK_BYTES // (itemsize * self._channels))), 4)
        width = min(width, floor_power_of_two(MAX_CELLS // self._channels))
        columns = max(tuning.block_row_bytes // (itemsize * self._channels * width), 1) * width
        rows = self._band_rows()
        bands = _Pieces(along, IndexVar(f"{along.var.name}_band"), rows, max(rows // 2, 1))
        blocks = _Pieces(across, IndexVar(f"{across.var.name}_block"), columns, width)
        in_block = {along.var: bands.position, across.var: blocks.position}
        body = substitute(self.body, in_block)

        block = self._strips(body, blocks.length, bands.length, width)
        if staged is not None and conflicts != FALSE:
            source = substitute(staged, in_block)
            block = branch(conflicts, self._through_scratch(body, source, bands, blocks, width), block)
        too_narrow = rebuild_nest([along, across, *self.short], self.body)
        return branch(ge(across.stop, width), bands.around(blocks.around(block)), too_narrow)

    def _strips(self, body: Stmt, columns: Index, rows: Index, width: int) -> Stmt:
        """There are at least `width` columns."""
        var = self.across.var
        strip, lane = IndexVar(f"{var.name}_strip"), IndexVar(f"{var.name}_lane")

        def from_column(start: Index, count: Index) -> Stmt:
            cell = rebuild_nest(self.short, substitute(body, {var: start + lane.index}))
            return self.along.over(rows, For(lane, count, cell))

        start = strip.index * width
        if (self.across.stop % width).value == 0:
            return For(strip, columns // width, from_column(start, as_index(width)))
        if body.writes.isdisjoint(body.free) and not self.body.traits & Trait.TEST:
            # The last strip steps back over the one before it, and so needs no code of its own.
            start = choice(likely(le(start, columns - width), cut=False), start, columns - width)
            return For(strip, ceil_div(columns, width), from_column(start, as_index(width)))
        whole = For(strip, columns // width, from_column(start, as_index(width)))
        return seq([whole, from_column(columns // width * width, columns % width)])

    @property
    def _channels(self) -> int:
        return prod(loop.stop.constant for loop in self.short)

    @property
    def _row_stride(self) -> Index:
        return coefficient_of(self.load.buffer.byte_offset(self.load.indices), self.along.var) or ZERO

    def _band_rows(self) -> int:
        tuning, stride = self.options.tuning, self._row_stride
        half = max(tuning.conflicting_stride // 2, 1)
        is_crowded = not stride.terms and stride.constant % (2 * half) == half
        return max(tuning.band_rows // 2, 1) if is_crowded else tuning.band_rows

    def _rows_conflict(self) -> Expr:
        """A stride that is off by a few bytes still keeps many rows in the same sets."""
        tuning, stride = self.options.tuning, self._row_stride
        return all_of(
            [
                gt(self.along.stop, tuning.always_cached_rows),
                ge(self.across.stop * self._channels * self.load.dtype.itemsize, tuning.narrow_row_bytes),
                lt((stride + 4) % tuning.conflicting_stride, 9),
            ]
        )

    def _value_to_copy(self, facts: Facts) -> Expr | None:
        """What goes into the scratch block: the load if it cannot trap, else the value with its guards."""
        if not isinstance(self.body, Store) or not self.body.writes.isdisjoint(self.body.free):
            return None
        if not may_trap(self.load, facts):
            return self.load
        loads = loads_of(self.body.value)
        return self.body.value if loads == [self.load] else None

    def _through_scratch(self, body: Stmt, source: Expr, bands: _Pieces, blocks: _Pieces, width: int) -> Stmt:
        pixel_bytes = source.dtype.itemsize * self._channels
        pitch = blocks.usual + max(self.options.machine.line_bytes // pixel_bytes, width)
        scratch = new_buffer("scratch", source.dtype, (bands.longest, pitch, *[s.stop for s in self.short]))
        cell = (self.along.var.index, self.across.var.index, *[loop.var.index for loop in self.short])
        copy = self.across.over(blocks.length, rebuild_nest(self.short, Store(scratch, cell, source)))
        drain = self._strips(
            replace_nodes(body, {source: Load(scratch, cell)}), blocks.length, bands.length, width
        )
        return Allocate(scratch, seq([self.along.over(bands.length, copy), drain]), "unset")
