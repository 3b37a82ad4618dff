"""Unroll-and-jam: computes several rows of a stencil at once, so that they share their loads."""

from __future__ import annotations

from jittir.analysis.nests import rebuild_nest
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.cost.tuning import Tuning
from jittir.ir.logic import ge
from jittir.ir.stmt import For, Stmt, Store, branch, seq
from jittir.ir.traverse import loads_of, substitute


def jammed(rows: For, inner: list[For], body: Stmt, facts: Facts, tuning: Tuning) -> Stmt | None:
    """Computes several rows of a stencil at once, so that they share the input rows that they both read.

    for i, j in T.grid(2 * n, m):                 for i, j in T.grid(n, m):
        B[i, j] = A[i, j] + A[i + 1, j]      ->       B[2 * i, j] = A[2 * i, j] + A[2 * i + 1, j]
                                                      B[2 * i + 1, j] = A[2 * i + 1, j] + A[2 * i + 2, j]

    `rows` around `inner` around `body`, if jamming pays. `facts` hold inside all the loops.
    """
    loads = [load for load in loads_of(body) if rows.var in load.free]
    typical = Estimate(facts)
    if not isinstance(body, Store) or not tuning.min_jammed_loads <= len(loads) <= tuning.max_jammed_loads:
        return None
    if min(typical.trips(inner), typical.trips([rows])) < tuning.long_run:
        return None
    below = Estimate(facts, {rows.var: typical.of(rows.var.index) + 1})
    here, next_row = ({(load.buffer, *map(at.of, load.indices)) for load in loads} for at in (typical, below))
    if 2 * len(here & next_row) < len(loads):
        return None
    var, count = rows.var, tuning.jammed_rows
    whole = rows.stop // count
    together = seq([substitute(body, {var: var.index * count + k}) for k in range(count)])
    leftover = substitute(body, {var: whole * count + var.index})
    loops = (
        rows.over(whole, rebuild_nest(inner, together)),
        rows.over(rows.stop % count, rebuild_nest(inner, leftover)),
    )
    return branch(ge(rows.stop, 0), seq(loops))
