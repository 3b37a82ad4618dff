"""Starts the stores of a long row on a cache line boundary, to align them or to stream them past the cache.

Both split a row into a head up to the first boundary, whole lines, and a tail. Both take the loop as it
would otherwise be (`ordinary`), and keep it for the sizes at which they do not pay.
"""

from __future__ import annotations

from dataclasses import replace

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate
from jittir.ir.index import ONE, ZERO, Index, IndexVar, ToAlignment, as_index, coefficient_of
from jittir.ir.logic import FALSE, all_of, ge
from jittir.ir.stmt import Let, Stmt, Store, branch, seq
from jittir.ir.traverse import substitute
from jittir.passes.vectorize.steps import Steps


def aligned_if_long(steps: Steps, ordinary: Stmt, facts: Facts) -> Stmt:
    """For vectors as wide as a line, each of which would otherwise touch two. Narrower ones seldom do.

    The first and the last step overlap the aligned ones, so nothing in the loop may accumulate.
    """
    store, extent, factor = _forward_store(steps), steps.loop.stop, steps.factor
    if store is None or factor * store.buffer.dtype.itemsize != steps.options.machine.line_bytes:
        return ordinary
    pays = simplify(ge(extent, steps.options.tuning.long_row_vectors * factor), facts)
    if pays == FALSE:
        return ordinary
    head = IndexVar("first_line")
    lines = steps.repeated(head.index, (extent - head.index - 1) // factor)
    row = seq([steps.at(ZERO), lines, steps.at(extent - factor)])
    return branch(pays, Let(head, _iterations_to_line(steps, store), row), ordinary)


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
    pays = simplify(all_of([fills_cache, is_long]), facts)
    typical = Estimate(facts)
    written = typical.trips([*facts.loops, loop])
    if pays == FALSE or written * tuning.max_streamed_sparsity < typical.of(buffer.size):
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


def _iterations_to_line(steps: Steps, store: Store) -> Index:
    first = tuple(substitute(index, {steps.loop.var: ZERO}) for index in store.indices)
    return as_index(ToAlignment(store.buffer, first, steps.options.machine.line_bytes))
