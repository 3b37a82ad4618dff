"""Covers the range of a loop with steps, each of which does several iterations as vectors.

The steps of a long row can start on a cache line boundary, to align them or to stream stores past the cache.
Either splits the row into a head up to the first boundary, whole lines, and a tail. Either takes the loop as
it would otherwise be (`ordinary`), and keeps it for the sizes at which the split does not pay.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jittir.analysis.nests import INTERLEAVES, is_dense_along, step_along
from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load, Shuffle
from jittir.ir.index import ONE, ZERO, Index, IndexVar, ToAlignment, as_index, ceil_div, coefficient_of
from jittir.ir.logic import FALSE, all_of, choice, ge, maximum, minimum, negate
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, For, Let, Stmt, Store, branch, seq, statements_of
from jittir.ir.traverse import loads_of, substitute
from jittir.options import Options


@dataclass(frozen=True, slots=True)
class Steps:
    """`tile` does the work of `factor` iterations of `loop`, from the value of its variable on."""

    loop: For
    tile: Stmt
    factor: int
    options: Options

    def at(self, position: Index) -> Stmt:
        return substitute(self.tile, {self.loop.var: position})

    def repeated(self, start: Index, count: Index, tiles: int = 1) -> Stmt:
        """`count` times `tiles` steps, end to end from `start`."""
        assert tiles > 0, "a loop without steps would silently skip its work"
        first = start + self.loop.var.index * (self.factor * tiles)
        return self._loop(count, seq([self.at(first + k * self.factor) for k in range(tiles)]))

    def scalar(self, start: Index, count: Index) -> Stmt:
        var = self.loop.var
        return (
            PASS if count == ZERO else For(var, count, substitute(self.loop.body, {var: start + var.index}))
        )

    def overlapping(self, facts: Facts, narrower: Sequence[Steps] = ()) -> Stmt:
        """For a loop in which nothing accumulates, so that the last step may go back over work already done.

        Even two threads may overlap so, since they would store the same bytes. An extent that turns out
        shorter than one step takes the `narrower` steps, or else scalar ones.
        """
        extent, factor = self.loop.stop, self.factor
        is_long_enough = ge(extent, factor)
        steps = self._covering(facts.assume(is_long_enough))
        if (extent % factor).value == 0 or facts.proves(is_long_enough):
            return steps
        too_short = facts.assume(negate(is_long_enough))
        rest = narrower[0].overlapping(too_short, narrower[1:]) if narrower else self.scalar(ZERO, extent)
        return branch(is_long_enough, steps, rest)

    def compact(self, facts: Facts) -> Stmt:
        """Like `overlapping`, with one copy of the tile."""
        extent = self.loop.stop
        is_long_enough = simplify(ge(extent, self.factor), facts)
        return branch(is_long_enough, self._clamped(), self.scalar(ZERO, extent))

    def _clamped(self) -> Stmt:
        extent, factor = self.loop.stop, self.factor
        position = self.loop.var.index * factor
        if (extent % factor).value != 0:
            position = minimum(position, extent - factor)
        return self._loop(ceil_div(extent, factor), self.at(position))

    @property
    def is_light(self) -> bool:
        """Whether a step is so cheap that the loop's own instructions show in its time."""
        if not isinstance(self.tile, Store):
            return False
        return cost_of(self.tile, (*ARITHMETIC, Load, Shuffle)) <= self.options.tuning.light_step_cost

    def _covering(self, facts: Facts) -> Stmt:
        """Steps over an extent of at least one step. The last ones move back to end with the range."""
        extent, factor = self.loop.stop, self.factor
        may_be_long = facts.bounds(extent)[1] >= self.options.tuning.long_row_vectors * factor
        may_be_long &= not facts.effort.is_low
        tiles = 2 if self.is_light and may_be_long else 1
        for span in (tiles * factor, factor) if extent.terms else (tiles * factor,):
            if (extent % span).value == 0:
                return self.repeated(ZERO, extent // span, span // factor)
        if extent.terms and self.is_light and facts.bounds(extent)[1] <= 2 * factor:
            return seq([self.at(ZERO), self.at(extent - factor)])
        if not isinstance(self.tile, Store) or (extent.terms and not may_be_long):
            # Clamping the position needs only one copy of a tile that is large, or seldom repeated.
            return self._clamped()
        span = tiles * factor
        needed = tiles if extent.terms else -(-(extent.constant % span) // factor)
        last = [self.at(simplify(maximum(extent - k * factor, 0), facts)) for k in range(needed, 0, -1)]
        return seq([self.repeated(ZERO, (extent - 1) // span, tiles), *last])

    def _loop(self, count: Index, body: Stmt) -> Stmt:
        if count.value in (0, 1):
            return substitute(body, {self.loop.var: ZERO}) if count.value else PASS
        kind = self.loop.kind if self.loop.kind == "parallel" else "serial"
        return For(self.loop.var, count, body, kind=kind, annotations=self.loop.annotations)


def aligned_if_long(steps: Steps, ordinary: Stmt, facts: Facts) -> Stmt:
    """For vectors as wide as a line, each of which would otherwise touch two. Narrower ones seldom do.

    The first and the last step overlap the aligned ones, so nothing in the loop may accumulate.
    """
    access, extent, factor = _access_to_align(steps), steps.loop.stop, steps.factor
    if access is None:
        return ordinary
    pays = simplify(ge(extent, steps.options.tuning.long_row_vectors * factor), facts)
    if pays == FALSE:
        return ordinary
    head = IndexVar("first_line")
    lines = steps.repeated(head.index, (extent - head.index - 1) // factor)
    row = seq([steps.at(ZERO), lines, steps.at(extent - factor)])
    to_line = _iterations_to_line(steps, access)
    if steps.is_light:
        return branch(pays, Let(head, to_line, row), ordinary)
    # A step that is much code serves short rows too, unaligned, rather than being compiled again.
    has_a_step = simplify(ge(extent, factor), facts)
    return branch(has_a_step, Let(head, choice(pays, to_line, factor), row), steps.scalar(ZERO, extent))


def _access_to_align(steps: Steps) -> Load | Store | None:
    """The access whose alignment spares the most vectors a second cache line. A store counts as two.

    The rows of one buffer are taken to start at the same place in a line.
    """
    var, line_bytes = steps.loop.var, steps.options.machine.line_bytes
    stores = [store for store in statements_of(steps.tile) if isinstance(store, Store)]
    if len(stores) < len(statements_of(steps.tile)) or any(step_along(store, var) != 1 for store in stores):
        return None
    if any(steps.factor * store.buffer.dtype.itemsize != line_bytes for store in stores):
        return None
    if len(stores) > 1 and not all(is_dense_along(load, var) for load in loads_of(steps.tile)):
        # The step of a transpose is too much code to have three times.
        return None
    loads = [load for load in loads_of(steps.tile) if load.lanes * load.dtype.itemsize == line_bytes]
    alike: dict[tuple[Buffer, int], list[Load | Store]] = {}
    accesses: list[Load | Store] = [*stores, *stores, *loads]
    for access in accesses:
        if step_along(access, var) == 1 and not any(i.traits & Trait.MAY_FAIL for i in access.indices):
            alike.setdefault((access.buffer, access.indices[-1].constant % steps.factor), []).append(access)
    return max(alike.values(), key=len)[0] if alike else None


def streamed_if_large(steps: Steps, ordinary: Stmt, facts: Facts) -> Stmt:
    """Non-temporal stores, for an output that would not stay in the cache anyway.

    They save reading each line before it is overwritten, but one ordinary store into the same line costs
    more than that. So the head and the tail are scalar, and do not overlap the streamed lines.
    """
    loop, store = steps.loop, _forward_store(steps)
    machine, tuning = steps.options.machine, steps.options.tuning
    if store is None:
        return ordinary
    buffer, itemsize = store.buffer, store.buffer.dtype.itemsize
    steps_per_line, leftover = divmod(machine.line_bytes, steps.factor * itemsize)
    if leftover:
        # A step wider than a line is for a loop that arithmetic limits, where a long scalar tail would hurt.
        return ordinary
    # With its input, an output of half the cache fills it.
    fills_cache = ge(buffer.size * itemsize, machine.cache_bytes // 2)
    # The head alone may be nearly a line long, and has to end within the row.
    is_long = ge(loop.stop * itemsize, max(tuning.long_row_bytes, machine.line_bytes))
    typical = Estimate(facts)
    written = typical.trips([*facts.loops, loop])
    if written * tuning.max_streamed_sparsity < typical.of(buffer.size):
        return ordinary
    # The scratch of strips is written over and over, in the cache.
    is_in_strips = any(outer.annotations.get(INTERLEAVES) for outer in facts.loops)
    if is_in_strips and written > 2 * typical.of(buffer.size):
        return ordinary
    if (pays := all_of([simplify(fills_cache, facts), simplify(is_long, facts)])) == FALSE:
        return ordinary
    head, per_line = IndexVar("first_line"), steps_per_line * steps.factor
    lines = (loop.stop - head.index) // per_line
    body = replace(steps, tile=replace(store, streaming=True)).repeated(head.index, lines, steps_per_line)
    done = head.index + lines * per_line
    row = seq([steps.scalar(ZERO, head.index), body, steps.scalar(done, loop.stop - done)])
    return branch(pays, Let(head, _iterations_to_line(steps, store), row), ordinary)


def _forward_store(steps: Steps) -> Store | None:
    """The tile, if it is one store that moves up through memory with no gaps."""
    tile = steps.tile
    if isinstance(tile, Store) and coefficient_of(tile.indices[-1], steps.loop.var) == ONE:
        return tile
    return None


def _iterations_to_line(steps: Steps, access: Load | Store) -> Index:
    first = tuple(substitute(index, {steps.loop.var: ZERO}) for index in access.indices)
    return as_index(ToAlignment(access.buffer, first, steps.options.machine.line_bytes))
