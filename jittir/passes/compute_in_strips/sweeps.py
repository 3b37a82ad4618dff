"""Follows one loop of a chain's sinks back through its producers, to find the rows that each must supply.

A "row" is a slice along whichever axis of a buffer goes with that loop.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import reduce

from jittir.analysis.bounds import Reach, Window, reach_of
from jittir.analysis.nests import Nest
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.index import FloorDiv, Index, IndexVar
from jittir.ir.stmt import For
from jittir.passes.compute_in_strips.chains import Chain, Producer


@dataclass(frozen=True, slots=True)
class Rows:
    """The rows of one stage, as functions of the row of the sinks."""

    extent: Index
    needed: Window
    """Those that the sinks' row depends on."""
    live: Window
    """Those that are read or written when the sinks advance to that row from the one before."""
    step: int | None = 1
    """How many new ones each advance needs. None if the window jumps, as it does through a table."""
    anchor: Rows | None = None
    """For a window that jumps: the stage downstream whose one new row decides where to."""
    is_periodic: bool = False
    """It is read through a wrap, so the windows are not cut off at its ends: row -1 is its last."""
    is_checked: bool = False
    """A read may lie outside it, and must then raise."""

    @property
    def must_roll(self) -> bool:
        """Whether the rows cannot be computed a tile at a time."""
        return self.step is None or self.is_checked

    @property
    def new(self) -> Window:
        """Those that an advance may have to compute."""
        if self.step is None:
            return self.live
        # A stride that is longer than the window passes over some rows.
        count = min(self.step, max(self.needed.width.value or self.step, 1))
        return Window(self.needed.base, self.needed.high - count + 1, self.needed.high)


@dataclass(eq=False)
class Sweep:
    """One loop of the sinks, and the producers whose needed rows move with it."""

    position: IndexVar
    """The row of the sinks, on which all the windows depend."""
    extent: Index
    loops: dict[Nest, For] = field(default_factory=dict)
    rows: dict[Nest, Rows] = field(default_factory=dict)
    axes: dict[Producer, int] = field(default_factory=dict)
    reaches: dict[tuple[Nest, Buffer], Reach] = field(default_factory=dict)

    def of(self, producer: Producer) -> Rows:
        return self.rows[producer.nests[0]]


def follow(chain: Chain, level: int, may_roll: bool, facts: Facts) -> Sweep:
    """The sweep along the sinks' loop at `level`. Some reads can be followed only one row at a time."""
    loop = chain.sinks[0].loops[level]
    sweep = Sweep(IndexVar(loop.var.name), loop.stop)
    here = Window(sweep.position.index)
    for sink in chain.sinks:
        sweep.loops[sink], sweep.rows[sink] = sink.loops[level], Rows(loop.stop, here, here)
    for producer in chain.producers:
        if all(reader in sweep.rows for reader in producer.readers):
            _join(sweep, producer, may_roll, facts)
    return sweep


def _join(sweep: Sweep, producer: Producer, may_roll: bool, facts: Facts) -> None:
    reads = {
        (reader, buffer): loads
        for reader in producer.readers
        for buffer in producer.buffers
        if (loads := reader.loads.get(buffer.storage))
    }
    moving = {
        axis
        for (reader, _), loads in reads.items()
        for load, _ in loads
        for axis, index in enumerate(load.indices)
        if sweep.loops[reader].var in index.free
    }
    if len(moving) == 2 and all(
        _is_split(load, min(moving)) for loads in reads.values() for load, _ in loads
    ):
        moving = {min(moving)}
    if len(moving) != 1 or len({reader for reader, _ in reads}) < len(producer.readers):
        return
    [axis] = moving
    extent = producer.shape[axis]
    loops = {nest: loop for nest in producer.nests if (loop := nest.loop_over(axis))}
    if len(loops) < len(producer.nests):
        return
    reaches, demands = {}, []
    for (reader, buffer), loads in reads.items():
        indices = [(load.indices[axis], known) for load, known in loads]
        fixed = reader.stmt.free - reader.stmt.writes
        reach = reach_of(indices, extent, sweep.loops[reader], fixed, reader.facts)
        if reach is None or (demand := _demand(sweep.rows[reader], reach, extent)) is None:
            return
        reaches[reader, buffer] = reach
        demands.append(replace(demand, is_checked=bool(reach.unproved)))
    rows = _union(demands, facts)
    if rows and (may_roll or not rows.must_roll):
        sweep.axes[producer] = axis
        sweep.loops |= loops
        sweep.rows |= dict.fromkeys(loops, rows)
        sweep.reaches |= reaches


def _is_split(load: Load, axis: int) -> bool:
    """Whether this axis and the next are read at `[i // c, i % c]`. Then a block of `c` counts as one row."""
    block, size = load.indices[axis].atom, load.buffer.shape[axis + 1]
    return isinstance(block, FloorDiv) and load.indices[axis + 1] == block.dividend % size


def _demand(reader: Rows, reach: Reach, extent: Index) -> Rows | None:
    """The rows that one reader needs."""
    is_periodic = reader.is_periodic or bool(reach.unwrapped)
    if reader.is_periodic and (reach.step != 1 or reach.unproved or reader.extent != extent):
        return None
    if reach.step and reader.step:
        step = reach.step * reader.step
        return Rows(extent, reach.over(reader.needed), reach.over(reader.new), step, None, is_periodic)
    if is_periodic or not (reach.step or reader.step == 1):
        return None
    window = reach.over(reader.new)
    return Rows(extent, window, window, None, reader.anchor or reader)


def _union(demands: list[Rows], facts: Facts) -> Rows | None:
    """The rows that serve every reader, if their windows move together."""
    first = demands[0]
    if any((rows.needed.base, rows.anchor) != (first.needed.base, first.anchor) for rows in demands):
        return None
    needed = reduce(lambda a, b: a.joined(b, facts), [rows.needed for rows in demands])
    live = reduce(lambda a, b: a.joined(b, facts), [rows.live for rows in demands])
    is_periodic, is_checked = any(d.is_periodic for d in demands), any(d.is_checked for d in demands)
    rows = Rows(first.extent, needed, live, first.step, first.anchor, is_periodic, is_checked)
    return replace(rows, live=live.joined(rows.new, facts))
