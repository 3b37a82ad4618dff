"""Unroll-and-jam: computes several rows of a stencil at once, so that they share the rows that they read.

    for i, j in T.grid(2 * n, m):                 for i, j in T.grid(n, m):
        B[i, j] = A[i, j] + A[i + 1, j]      ->       B[2 * i, j] = A[2 * i, j] + A[2 * i + 1, j]
                                                      B[2 * i + 1, j] = A[2 * i + 1, j] + A[2 * i + 2, j]

Taps that are written out share their loads in registers. Those in a loop find them in the L1 cache.
"""

from __future__ import annotations

from functools import reduce

from jittir.analysis.nests import inside_nest, rebuild_nest, zipped
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.ir.expr import NonNegative
from jittir.ir.index import IndexVar
from jittir.ir.logic import ge, likely
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import For, Stmt, Store, branch, seq
from jittir.ir.traverse import loads_of, rewrite, substitute, walk, walk_statements
from jittir.options import Options
from jittir.support.bits import floor_power_of_two


def jammed(rows: For, inner: list[For], body: Stmt, facts: Facts, options: Options) -> Stmt | None:
    """`rows` around `inner` around `body`, if jamming pays. `facts` hold inside all the loops."""
    tuning, typical = options.tuning, Estimate(facts)
    if typical.trips(inner) < tuning.long_run or typical.trips(facts.loops) < tuning.long_run**2:
        return None
    count = min(_rows_that_pay(rows, body, facts, options), floor_power_of_two(typical.trips([rows])))
    # Borders along a third axis would multiply the code once more.
    own = {rows.var, *[loop.var for loop in inner]}
    others = {loop.var for loop in facts.loops} - own
    tests = [node.free for node in walk(body, Trait.TEST) if isinstance(node, NonNegative)]
    if count < 2 or any(used & others and not used & own for used in tests):
        return None
    var, whole = rows.var, rows.stop // count
    together = reduce(zipped, [substitute(body, {var: var.index * count + k}) for k in range(count)])
    leftover = substitute(body, {var: whole * count + var.index})
    loops = (
        rows.over(whole, rebuild_nest(inner, together)),
        rows.over(rows.stop % count, rebuild_nest(inner, leftover)),
    )
    return branch(ge(rows.stop, 0), seq(loops))


def _rows_that_pay(rows: For, body: Stmt, facts: Facts, options: Options) -> int:
    machine, tuning = options.machine, options.tuning
    taps = [stmt for stmt in walk_statements(body) if isinstance(stmt, For)]
    loads = [load for load in loads_of(body) if rows.var in load.free and not load.free & body.writes]
    facts = inside_nest(taps, facts) if taps else facts
    typical = Estimate(facts)
    # An element crosses from the last-level cache three times: as input, and twice as output.
    from_l2 = len(loads) * typical.trips(taps) / machine.l2_bytes_per_cycle
    if not (taps or isinstance(body, Store)) or from_l2 < 3 / machine.cache_bytes_per_cycle:
        return 1

    def elements(*advanced: IndexVar) -> set[object]:
        at = Estimate(facts, {var: typical.of(var.index) + 1 for var in advanced})
        return {(load.buffer, *map(at.of, load.indices)) for load in loads}

    shared = len(elements(rows.var) & elements().union(*[elements(loop.var) for loop in taps]))
    if 2 * shared < len(loads):
        return 1
    if taps:
        return min(tuning.jammed_rows, machine.vector_registers // (2 * tuning.accumulators))
    return tuning.jammed_rows if shared + tuning.jammed_rows <= machine.vector_registers else 1


def without_cuts_at_taps(body: Stmt, inner: list[For], facts: Facts) -> Stmt:
    """Keeps `partition` from cutting a filter's loop over taps where only its rows are padded.

    Such a test is made once for several vectors. Cutting there would use up the budget for the columns.
    """
    taps = {stmt.var for stmt in walk_statements(body) if isinstance(stmt, For)}
    along = {loop.var for loop in inner}
    rows = {loop.var for loop in facts.loops} - along

    def tagged(node: Node) -> Node | None:
        if isinstance(node, NonNegative) and node.free & taps and node.free & rows and not node.free & along:
            return likely(node, cut=False)
        return None

    return rewrite(body, tagged, Trait.TEST)
