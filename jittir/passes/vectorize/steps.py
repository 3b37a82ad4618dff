"""Covers the range of a loop with steps, each of which does several iterations as vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.ir.expr import Load, Shuffle
from jittir.ir.index import ZERO, Index, ceil_div
from jittir.ir.logic import ge, maximum, minimum, negate
from jittir.ir.stmt import PASS, For, Stmt, Store, branch, seq
from jittir.ir.traverse import substitute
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
        tiles = 2 if self.is_light and may_be_long else 1
        for span in (tiles * factor, factor) if extent.terms else (tiles * factor,):
            if (extent % span).value == 0:
                return self.repeated(ZERO, extent // span, span // factor)
        if extent.terms and self.is_light and facts.bounds(extent)[1] <= 2 * factor:
            return seq([self.at(ZERO), self.at(extent - factor)])
        if not isinstance(self.tile, Store) or (extent.terms and not may_be_long):
            # Clamping the position needs only one copy of a tile that is large, or seldom repeated.
            position = minimum(self.loop.var.index * factor, extent - factor)
            return self._loop(ceil_div(extent, factor), self.at(position))
        span = tiles * factor
        needed = tiles if extent.terms else -(-(extent.constant % span) // factor)
        last = [self.at(simplify(maximum(extent - k * factor, 0), facts)) for k in range(needed, 0, -1)]
        return seq([self.repeated(ZERO, (extent - 1) // span, tiles), *last])

    def _loop(self, count: Index, body: Stmt) -> Stmt:
        if count.value in (0, 1):
            return substitute(body, {self.loop.var: ZERO}) if count.value else PASS
        kind = self.loop.kind if self.loop.kind == "parallel" else "serial"
        return For(self.loop.var, count, body, kind=kind, annotations=self.loop.annotations)
