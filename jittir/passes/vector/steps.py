"""Covers the range of a loop with steps of one vector tile."""

from __future__ import annotations

from dataclasses import dataclass

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.expr import Binary, Cast, Load, Shuffle, Unary
from jittir.ir.index import ZERO, Index, ceil_div
from jittir.ir.logic import ge, maximum, minimum
from jittir.ir.node import Node
from jittir.ir.stmt import PASS, For, Stmt, Store, branch, seq
from jittir.ir.traverse import substitute, walk

LIGHT_TILE = 4
"""Vector operations up to which the loop's own instructions show, so that two tiles share them."""


@dataclass(frozen=True, slots=True)
class Steps:
    """`tile` does the work of `factor` iterations of `loop`, from the value of its variable on."""

    loop: For
    tile: Stmt
    factor: int

    def at(self, position: Index) -> Stmt:
        return substitute(self.tile, {self.loop.var: position})

    def repeated(self, start: Index, count: Index, tiles: int = 1) -> Stmt:
        """`count` times `tiles` steps, end to end from `start`."""
        first = start + self.loop.var.index * (self.factor * tiles)
        return self._loop(count, seq([self.at(first + k * self.factor) for k in range(tiles)]))

    def scalar(self, start: Index, count: Index) -> Stmt:
        var = self.loop.var
        return (
            PASS if count == ZERO else For(var, count, substitute(self.loop.body, {var: start + var.index}))
        )

    def overlapping(self, facts: Facts) -> Stmt:
        """For a loop in which nothing accumulates, so that the last step may go back over work already done.

        Even two threads may overlap so, since they would store the same bytes.
        """
        extent, factor = self.loop.stop, self.factor
        is_long_enough = ge(extent, factor)
        if isinstance(self.tile, Store):
            tiles = 2 if _operations(self.tile) <= LIGHT_TILE and facts.bounds(extent)[1] >= 8 * factor else 1
            span = tiles * factor
            if (extent % span).value == 0:
                return self.repeated(ZERO, extent // span, tiles)
            needed = tiles if extent.terms else -(-(extent.constant % span) // factor)
            known = facts.assume(is_long_enough)
            last = [self.at(simplify(maximum(extent - k * factor, 0), known)) for k in range(needed, 0, -1)]
            steps = seq([self.repeated(ZERO, (extent - 1) // span, tiles), *last])
        elif (extent % factor).value == 0:
            return self.repeated(ZERO, extent // factor)
        else:
            # One copy of a large tile is enough.
            position = minimum(self.loop.var.index * factor, extent - factor)
            steps = self._loop(ceil_div(extent, factor), self.at(position))
        return (
            steps
            if facts.proves(is_long_enough)
            else branch(is_long_enough, steps, self.scalar(ZERO, extent))
        )

    def _loop(self, count: Index, body: Stmt) -> Stmt:
        if count.value in (0, 1):
            return substitute(body, {self.loop.var: ZERO}) if count.value else PASS
        kind = self.loop.kind if self.loop.kind == "parallel" else "serial"
        return For(self.loop.var, count, body, kind=kind, annotations=self.loop.annotations)


def _operations(tile: Node) -> int:
    return sum(isinstance(node, Load | Binary | Unary | Cast | Shuffle) for node in walk(tile))
