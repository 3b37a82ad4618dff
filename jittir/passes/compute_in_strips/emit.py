"""Builds the loops of a schedule, and moves the temporaries into scratch buffers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from math import gcd

from jittir.analysis.dependence import INDEPENDENT
from jittir.analysis.nests import INTERLEAVES, Nest, rebuild_nest
from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ONE, ZERO, Checked, Index, IndexVar, as_index, ceil_div, product
from jittir.ir.logic import all_of, choice, ge, in_range, likely, lt, maximum, minimum
from jittir.ir.node import Node
from jittir.ir.stmt import NO_ATTRIBUTES, Allocate, For, Let, Stmt, Store, branch, seq
from jittir.ir.traverse import rewrite, substitute
from jittir.options import Options
from jittir.passes.compute_in_strips.chains import Producer
from jittir.passes.compute_in_strips.schedule import Cut, Schedule
from jittir.passes.compute_in_strips.siblings import grouped
from jittir.passes.compute_in_strips.sweeps import Rows

_INTERLEAVING = NO_ATTRIBUTES.set(INTERLEAVES, True)


def emit(plan: Schedule, facts: Facts, options: Options) -> Stmt:
    axes: list[_Tiles] = []
    for cut in plan.cuts:
        axes.append((_RollingRows if cut.is_rolling else _Tiles)(cut, plan, facts))
        facts = axes[-1].facts
    scratch: dict[Buffer, Buffer] = {}
    for producer in plan.producers:
        shape = list(producer.shape)
        for axis in axes:
            shape[axis.sweep.axes[producer]] = axis.capacity(axis.sweep.of(producer))
        typical_bytes = Estimate(facts).of(product(shape)) * producer.buffers[0].dtype.itemsize
        cut_axes = {axis.sweep.axes[producer] for axis in axes}
        for axis in [axis for axis in axes if not isinstance(axis, _RollingRows)]:
            at, rows = axis.sweep.axes[producer], axis.sweep.of(producer)
            # An axis that was guessed to be long may be a few channels, and one around it may be huge.
            is_repeated = any(shape[outer].terms for outer in range(at) if outer not in cut_axes)
            may_be_large = is_repeated or typical_bytes > options.machine.l2_bytes
            if may_be_large and rows.extent.terms and not rows.is_periodic:
                shape[at] = simplify(minimum(shape[at], rows.extent - rows.needed.low), facts)
        shape = _with_aligned_rows(shape, producer, plan, options.machine.line_bytes)
        scratch |= {buffer: replace(buffer, shape=tuple(shape)) for buffer in producer.buffers}

    owners = {buffer: producer for producer in plan.producers for buffer in producer.buffers}
    groups = grouped(plan, options.tuning.max_joined_stages)
    body = seq([_restricted(group, axes, owners, scratch) for group in groups])
    for axis in axes:
        body = axis.advancing(body)
    for buffer in scratch.values():
        body = Allocate(buffer, body, "unset")
    for axis in reversed(axes):
        body = axis.over_strips(body)
    return body


def _with_aligned_rows(
    shape: list[Index], producer: Producer, plan: Schedule, line_bytes: int
) -> list[Index]:
    """`shape`, with rows padded to whole cache lines, so that a vector of each row is aligned if one is."""
    axis = max(cut.sweep.axes[producer] for cut in plan.cuts) + 1
    if axis == len(shape) or shape[axis - 1] == ONE:
        return shape
    item_bytes = producer.buffers[0].dtype.itemsize * (product(shape[axis + 1 :]).value or line_bytes)
    multiple = line_bytes // gcd(line_bytes, item_bytes)
    padded = ceil_div(shape[axis], multiple) * multiple
    if padded == shape[axis] or 0 < (shape[axis].value or 0) < 8 * multiple:
        return shape
    # An access past the end of a row has to raise, and would now land in the padding.
    reads = [
        read
        for nest in (*producer.nests, *producer.readers)
        for buffer in producer.buffers
        for read in nest.loads.get(buffer.storage, ())
    ]
    if all(nest.loop_over(axis) for nest in producer.nests) and all(
        known.proves(lt(load.indices[axis], shape[axis])) for load, known in reads
    ):
        return [*shape[:axis], padded, *shape[axis + 1 :]]
    return shape


def _restricted(
    group: list[Nest], axes: list[_Tiles], owners: dict[Buffer, Producer], scratch: dict[Buffer, Buffer]
) -> Stmt:
    """One nest for all of `group`, over only the rows that are due, which reads and writes scratch."""
    nest = group[0]
    # In a periodic stage, the row that is due may lie outside the buffer, and stands for one inside.
    due = {axis: IndexVar("due") for axis in axes}

    def in_scratch(member: Nest, node: Node) -> Node | None:
        if not isinstance(node, Load | Store) or (producer := owners.get(node.buffer)) is None:
            return None
        indices = list(node.indices)
        for axis in axes:
            sweep, at = axis.sweep, axis.sweep.axes[producer]
            index, var = indices[at], sweep.loops[member].var
            if reach := sweep.reaches.get((member, node.buffer)):
                if index in reach.unproved:
                    # Scratch has a place for any row, so it cannot tell that one is out of range.
                    index = as_index(Checked(index, producer.shape[at], f"axis {at} of {node.buffer.name}"))
                index = reach.unwrapped.get(index, index)
            is_per_row = index.free <= member.stmt.free | var.free
            indices[at] = axis.place(index + due[axis].index - var.index, sweep.of(producer), is_per_row)
        return replace(node, buffer=scratch[node.buffer], indices=tuple(indices))

    def body_of(member: Nest) -> Stmt:
        renamed = {
            old.var: new.var.index
            for old, new in zip(member.loops, nest.loops, strict=True)
            if old is not new
        }
        return substitute(rewrite(member.loops[-1].body, partial(in_scratch, member)), renamed)

    loops, body = nest.loops, seq(map(body_of, group))
    around: list[Callable[[Stmt], Stmt]] = []
    for axis in axes:
        loop, rows = axis.sweep.loops[nest], axis.sweep.rows[nest]
        counter = IndexVar(loop.var.name)
        row, count, guard = axis.due(rows, counter)
        real = row % maximum(rows.extent, 1) if rows.is_periodic else row
        body = substitute(body, {loop.var: simplify(real, axis.facts), due[axis]: row})
        own = [] if count is None else [replace(loop, var=counter, stop=count)]
        loops = [new for old in loops for new in (own if old is loop else [old])]
        around.append(guard)
    return reduce(lambda stmt, wrap: wrap(stmt), around, rebuild_nest(loops, body))


class _Tiles:
    """Strips in which each stage computes all the rows that the strip needs, before the next stage starts."""

    def __init__(self, cut: Cut, plan: Schedule, facts: Facts) -> None:
        self.sweep = sweep = cut.sweep
        self._size = as_index(cut.size) if cut.size else sweep.extent
        self._strips: For | None = None
        self._first = ZERO
        if cut.size:
            var = IndexVar(f"{sweep.position.name}_strip")
            annotations = _INTERLEAVING.set(INDEPENDENT, True) if cut.is_independent else _INTERLEAVING
            self._strips = For(var, ceil_div(sweep.extent, cut.size), seq([]), annotations=annotations)
            self._first = var.index * cut.size
        self.facts = facts.inside(self._strips) if self._strips else facts

    def over_strips(self, body: Stmt) -> Stmt:
        return self._strips.over(self._strips.stop, body) if self._strips else body

    def advancing(self, body: Stmt) -> Stmt:
        return body

    def capacity(self, rows: Rows) -> Index:
        """The rows of scratch that a stage needs."""
        return rows.needed.width + (self._size - 1) * (rows.step or 0)

    def place(self, row: Index, rows: Rows, is_per_row: bool) -> Index:
        """Where in its scratch a stage keeps `row`."""
        return row - self._at(rows.needed.start, self._first)

    def due(self, rows: Rows, counter: IndexVar) -> tuple[Index, Index | None, Callable[[Stmt], Stmt]]:
        """The row to compute, the extent of the loop over `counter` if any, and what goes around it."""
        start = self._at(rows.needed.start, self._first)
        stop = start + self.capacity(rows)
        if self.capacity(rows) == ONE or rows.is_periodic:
            exists = simplify(self._exists(rows, start), self.facts)
            if self.capacity(rows) == ONE:
                return start, None, lambda stmt: branch(exists, stmt)
            return start + counter.index, stop - start, lambda stmt: branch(exists, stmt)
        start = simplify(maximum(start, 0), self.facts)
        stop = simplify(minimum(stop, rows.extent), self.facts)
        return start + counter.index, stop - start, lambda stmt: stmt

    def _at(self, index: Index, position: Index) -> Index:
        return substitute(index, {self.sweep.position: position})

    @staticmethod
    def _exists(rows: Rows, row: Index) -> Expr:
        return ge(rows.extent, 1) if rows.is_periodic else in_range(row, rows.extent)


class _RollingRows(_Tiles):
    """Strips that advance by one row of the sinks at a time. Each stage keeps its last few rows in a ring.

    The sweep starts some steps before the strip. In those, each stage computes only what the first row
    of the strip needs, so the stages start up one after another, and no ring has to hold a whole halo.
    """

    def __init__(self, cut: Cut, plan: Schedule, facts: Facts) -> None:
        super().__init__(cut, plan, facts)
        steady = [(rows, rows.step) for rows in map(self.sweep.of, plan.producers) if rows.step]
        warm_ups = dict.fromkeys([(rows.needed.width - 1) // step for rows, step in steady])
        warm_up = reduce(lambda a, b: simplify(maximum(a, b), facts), warm_ups, ZERO)
        height = simplify(minimum(self._size, self.sweep.extent - self._first), self.facts)
        step = IndexVar(f"{self.sweep.position.name}_step")
        self._steps = For(step, warm_up + height, seq([]), annotations=_INTERLEAVING)
        self._position = self._first + step.index - warm_up
        self._inside = self.facts.inside(self._steps)

    def advancing(self, body: Stmt) -> Stmt:
        return self._steps.over(self._steps.stop, body)

    def capacity(self, rows: Rows) -> Index:
        # With a ring of one, the row would drop out of the index, and its check with it.
        return simplify(maximum(rows.live.width, 2 if rows.is_checked else 1), self.facts)

    def place(self, row: Index, rows: Rows, is_per_row: bool) -> Index:
        size = self.capacity(rows)
        if is_per_row or size == ONE:
            return row % size
        # An inner loop picks the row, and must not divide. The live rows lie within two turns of the ring.
        turn = row - self._at(rows.live.start, self._position) // size * size
        slot = choice(likely(lt(turn, size), cut=False), turn, turn - size)
        return choice(likely(in_range(slot, size), cut=False), slot, 0)

    def due(self, rows: Rows, counter: IndexVar) -> tuple[Index, Index | None, Callable[[Stmt], Stmt]]:
        if rows.anchor:
            return self._due_after_jump(rows, rows.anchor, counter)
        row = self._at(rows.new.start, self._position)
        if rows.new.width == ONE:
            is_due = simplify(self._is_due(rows, row), self._inside)
            return row, None, lambda stmt: branch(is_due, stmt)
        count, row = rows.new.width, row + counter.index
        is_due = self._is_due(rows, row)
        return row, None, lambda stmt: For(counter, count, branch(is_due, stmt), annotations=_INTERLEAVING)

    def _is_due(self, rows: Rows, row: Index) -> Expr:
        return all_of([ge(row, self._at(rows.needed.start, self._first)), self._exists(rows, row)])

    def _due_after_jump(
        self, rows: Rows, anchor: Rows, counter: IndexVar
    ) -> tuple[Index, None, Callable[[Stmt], Stmt]]:
        """The rows of the window that the window before it did not hold, whichever way it has moved."""
        now, before = self._position, self._position - 1
        is_running, was_running = (
            self._is_due(anchor, self._at(anchor.new.start, at)) for at in (now, before)
        )
        start, previous, first, stop = (IndexVar(name) for name in ("start", "previous", "first", "stop"))
        here, there, width = start.index, previous.index, rows.live.width
        went_on = ge(here, there)
        lets = [
            (start, self._at(rows.live.start, now)),
            (previous, choice(was_running, self._at(rows.live.start, before), here - width)),
            (first, maximum(choice(went_on, maximum(here, there + width), here), 0)),
            (stop, choice(went_on, here + width, minimum(here + width, there))),
        ]

        def around(stmt: Stmt) -> Stmt:
            count = minimum(stop.index, rows.extent) - first.index
            stmt = For(counter, count, stmt, annotations=_INTERLEAVING)
            for var, value in reversed(lets):
                stmt = Let(var, value, stmt)
            return branch(simplify(is_running, self._inside), stmt)

        return first.index + counter.index, None, around
