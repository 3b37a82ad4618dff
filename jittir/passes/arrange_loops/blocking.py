"""Blocks a transpose, so that each cache line that it loads is used in full.

A transpose is cut into strips that fill registers, and goes through scratch memory if the cache needs it.
A strip reads a little from every input row. That is fine while the lines stay cached until the next
strip, but rows whose stride is a power of two all fall into a few cache sets, and very many rows do not
fit at all. Then each block is first copied, row by row, to a scratch block with padded rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from jittir.analysis.nests import rebuild_nest
from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.cost.machine import CHUNK_BYTES
from jittir.ir.buffer import new_buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.index import Index, IndexVar, as_index, ceil_div, coefficient_of
from jittir.ir.logic import ge, minimum
from jittir.ir.stmt import Allocate, For, Stmt, Store, branch, seq
from jittir.ir.traverse import loads_of, replace_nodes, substitute
from jittir.limits import MAX_CELLS
from jittir.options import Options
from jittir.support.bits import floor_power_of_two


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
        staged = self._value_to_copy(facts) if self._is_hard_on_the_cache(facts) else None
        itemsize = (staged or self.load).dtype.itemsize
        # A strip is at least one chunk of each input row, and few enough cells for the vectorizer to unroll.
        width = max(CHUNK_BYTES // itemsize, 4 if staged or self.short else 8)
        width = min(width, floor_power_of_two(MAX_CELLS * self.load.dtype.itemsize // self._pixel_bytes))
        strips = self.across.stop // width
        whole = (
            self._through_scratch(staged, strips, width)
            if staged
            else self._strips(self.body, strips, self.along.stop, width)
        )
        leftover = substitute(self.body, {self.across.var: strips * width + self.across.var.index})
        rest = self.across.over(self.across.stop % width, rebuild_nest([self.along, *self.short], leftover))
        return branch(ge(self.across.stop, 0), seq([whole, rest]))

    def _strips(self, body: Stmt, count: Index, length: Index, width: int) -> Stmt:
        strip, lane = IndexVar(f"{self.across.var.name}_strip"), IndexVar(f"{self.across.var.name}_lane")
        body = substitute(body, {self.across.var: strip.index * width + lane.index})
        return For(
            strip, count, self.along.over(length, For(lane, as_index(width), rebuild_nest(self.short, body)))
        )

    def _is_hard_on_the_cache(self, facts: Facts) -> bool:
        tuning = self.options.tuning
        rows = facts.bounds(self.along.stop)[1]
        row_bytes = facts.bounds(self.across.stop)[1] * self._pixel_bytes
        stride = coefficient_of(self.load.buffer.byte_offset(self.load.indices), self.along.var)
        if rows > tuning.max_cached_rows:
            return True
        if stride is None or rows <= tuning.always_cached_rows or row_bytes < tuning.narrow_row_bytes:
            return False
        return bool(stride.terms) or stride.constant % tuning.conflicting_stride == 0

    @property
    def _pixel_bytes(self) -> int:
        return self.load.dtype.itemsize * prod(loop.stop.constant for loop in self.short)

    def _value_to_copy(self, facts: Facts) -> Expr | None:
        """What goes into the scratch block: the load if it cannot trap, else the value with its guards."""
        if not isinstance(self.body, Store) or not self.body.writes.isdisjoint(self.body.free):
            return None
        if not may_trap(self.load, facts):
            return self.load
        loads = loads_of(self.body.value)
        return self.body.value if loads == [self.load] else None

    def _through_scratch(self, staged: Expr, strips: Index, width: int) -> Stmt:
        machine, tuning = self.options.machine, self.options.tuning
        # The block stays in L1, and with its padding leaves room on the stack.
        block_bytes = floor_power_of_two(min(machine.l1_bytes, tuning.stack_bytes // 2))
        # Wider vectors get more rows and less of each, so that a run of stores is as many vectors long.
        rows = tuning.scratch_rows * max(machine.vector_bytes // 32, 1)
        across, along = self.across.var, self.along.var
        pixel = [loop.stop for loop in self.short]
        pixel_bytes = staged.dtype.itemsize * prod(extent.constant for extent in pixel)
        block_strips = max(block_bytes // (rows * pixel_bytes * width), 1)
        pitch = block_strips * width + max(machine.line_bytes // pixel_bytes, 1)
        scratch = new_buffer("scratch", staged.dtype, (rows, pitch, *pixel))
        cell = (along.index, across.index, *[loop.var.index for loop in self.short])

        across_block, along_block = IndexVar(f"{across.name}_block"), IndexVar(f"{along.name}_block")
        count = minimum(block_strips, strips - across_block.index * block_strips)
        length = minimum(rows, self.along.stop - along_block.index * rows)
        in_block = {
            across: across_block.index * (block_strips * width) + across.index,
            along: along_block.index * rows + along.index,
        }
        source, body = substitute(staged, in_block), substitute(self.body, in_block)
        copy = self.across.over(count * width, rebuild_nest(self.short, Store(scratch, cell, source)))
        drain = self._strips(replace_nodes(body, {source: Load(scratch, cell)}), count, length, width)
        block = Allocate(scratch, seq([self.along.over(length, copy), drain]), "unset")
        blocks = For(along_block, ceil_div(self.along.stop, rows), block)
        return For(across_block, ceil_div(strips, block_strips), blocks)
