"""Computes several rows of a stencil at once, so that they share the input rows that they both read.

for i, j in T.grid(2 * n, m):                 for i, j in T.grid(n, m):
    B[i, j] = A[i, j] + A[i + 1, j]      ->       B[2 * i, j] = A[2 * i, j] + A[2 * i + 1, j]
                                                  B[2 * i + 1, j] = A[2 * i + 1, j] + A[2 * i + 2, j]
"""

from __future__ import annotations

from jittir.analysis.nests import LONG_RUN, rebuild_nest
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.ir.logic import ge
from jittir.ir.stmt import For, Stmt, Store, branch, seq
from jittir.ir.traverse import loads_of, substitute

ROWS = 4
FEWEST_LOADS, MOST_LOADS = 6, 12
"""Below, memory is the limit and not the number of loads. Above, shared loads would not stay in registers."""


def jammed(rows: For, inner: list[For], body: Stmt, facts: Facts) -> Stmt | None:
    """`rows` around `inner` around `body`, if jamming pays. `facts` hold inside all the loops."""
    loads = [load for load in loads_of(body) if rows.var in load.free]
    typical = Estimate(facts)
    if not isinstance(body, Store) or not FEWEST_LOADS <= len(loads) <= MOST_LOADS:
        return None
    if typical.trips(inner) < LONG_RUN or typical.trips([rows]) < LONG_RUN:
        return None
    below = Estimate(facts, {rows.var: typical.of(rows.var.index) + 1})
    here, next_row = ({(load.buffer, *map(at.of, load.indices)) for load in loads} for at in (typical, below))
    if 2 * len(here & next_row) < len(loads):
        return None
    var, whole = rows.var, rows.stop // ROWS
    together = seq([substitute(body, {var: var.index * ROWS + k}) for k in range(ROWS)])
    leftover = substitute(body, {var: whole * ROWS + var.index})
    loops = (
        rows.over(whole, rebuild_nest(inner, together)),
        rows.over(rows.stop % ROWS, rebuild_nest(inner, leftover)),
    )
    return branch(ge(rows.stop, 0), seq(loops))
