"""Puts the stores of a long row on cache lines, where a vector is as wide as one.

Every such store would otherwise touch two lines. Narrower vectors straddle seldom enough to be left alone.
"""

from __future__ import annotations

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.index import ZERO
from jittir.ir.logic import FALSE, ge
from jittir.ir.stmt import Let, Stmt, branch, seq
from jittir.passes.vectorize.steps import CACHE_LINE, Steps

FEWEST_LINES = 8


def aligned_if_long(steps: Steps, ordinary: Stmt, facts: Facts) -> Stmt:
    """The first and the last step overlap the aligned ones, so nothing in the loop may accumulate."""
    store, extent, factor = steps.forward_store, steps.loop.stop, steps.factor
    if store is None or factor * store.buffer.dtype.itemsize != CACHE_LINE:
        return ordinary
    pays = simplify(ge(extent, FEWEST_LINES * factor), facts)
    if pays == FALSE:
        return ordinary
    head, distance = steps.first_line(store)
    lines = steps.repeated(head.index, (extent - head.index - 1) // factor)
    return branch(
        pays, Let(head, distance, seq([steps.at(ZERO), lines, steps.at(extent - factor)])), ordinary
    )
