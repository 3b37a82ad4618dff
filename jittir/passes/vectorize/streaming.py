"""Stores that bypass the cache, for outputs that would not stay in it anyway.

They save reading each line before it is overwritten, but only if the whole line is written that way:
one ordinary store into it costs more than streaming gains. So a row streams from its first cache line
boundary to its last, and its ends are written apart.
"""

from __future__ import annotations

from dataclasses import replace

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate
from jittir.ir.index import ZERO
from jittir.ir.logic import FALSE, all_of, ge
from jittir.ir.stmt import Let, Stmt, branch, seq
from jittir.options import Machine
from jittir.passes.vectorize.steps import CACHE_LINE, Steps

SHORTEST_ROW_BYTES = 2048


def streamed_if_large(steps: Steps, ordinary: Stmt, facts: Facts, machine: Machine) -> Stmt:
    loop, tile = steps.loop, steps.forward_store
    if tile is None:
        return ordinary
    buffer, itemsize = tile.buffer, tile.buffer.dtype.itemsize
    # With its input, an output of half the cache fills it.
    is_large = [
        ge(buffer.size * itemsize, machine.cache_bytes // 2),
        ge(loop.stop * itemsize, SHORTEST_ROW_BYTES),
    ]
    pays = simplify(all_of(is_large), facts)
    if pays == FALSE or steps.factor * itemsize != machine.vector_bytes:
        return ordinary
    typical = Estimate(facts)
    if 8 * typical.trips([*facts.loops, loop]) < typical.of(buffer.size):
        return ordinary
    first_line, distance = steps.first_line(tile)
    head, line = first_line.index, CACHE_LINE // itemsize
    lines = (loop.stop - head) // line
    body = replace(steps, tile=replace(tile, streaming=True)).repeated(head, lines, line // steps.factor)
    done = head + lines * line
    row = seq([steps.scalar(ZERO, head), body, steps.scalar(done, loop.stop - done)])
    return branch(pays, Let(first_line, distance, row), ordinary)
