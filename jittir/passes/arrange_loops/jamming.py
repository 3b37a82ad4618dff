"""Unroll-and-jam: computes several rows of a stencil at once, so that they share the rows that they read.

    for i, j in T.grid(2 * n, m):                 for i, j in T.grid(n, m):
        B[i, j] = A[i, j] + A[i + 1, j]      ->       B[2 * i, j] = A[2 * i, j] + A[2 * i + 1, j]
                                                      B[2 * i + 1, j] = A[2 * i + 1, j] + A[2 * i + 2, j]

Taps that are written out share their loads in registers. Those in a loop find them in the L1 cache.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from jittir.analysis.nests import inside_nest, rebuild_nest, zipped
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.ir.buffer import new_buffer
from jittir.ir.expr import Expr, Load, NonNegative
from jittir.ir.index import ZERO, Index, IndexVar, ceil_div
from jittir.ir.logic import all_of, ge, likely, minimum
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Allocate, For, Stmt, Store, branch, seq, statements_of
from jittir.ir.traverse import loads_of, rewrite, substitute, walk, walk_statements
from jittir.options import Options
from jittir.passes.simplify import simplified
from jittir.support.bits import floor_power_of_two


def jammed(rows: For, inner: list[For], body: Stmt, outside: Facts, options: Options) -> Stmt | None:
    """`rows` around `inner` around `body`, if jamming pays. Rows at a border still go one at a time."""
    facts = inside_nest([rows, *inner], outside)
    tuning, typical = options.tuning, Estimate(facts)
    if typical.trips(inner) < tuning.long_run or typical.trips(facts.loops) < tuning.long_run**2:
        return None
    count = min(rows_worth_jamming(rows, body, facts, options), floor_power_of_two(typical.trips([rows])))
    # Borders along a third axis would multiply the code once more.
    own = {rows.var, *[loop.var for loop in inner]}
    others = {loop.var for loop in outside.loops}
    if count < 2 or any(test.free & others and not test.free & own for test in _tests(body)):
        return None
    groups, row = rows.over(ceil_div(rows.stop, count), PASS), IndexVar(rows.var.name)
    first = rows.var.index * count
    together = reduce(zipped, [substitute(body, {rows.var: first + k}) for k in range(count)])
    if body.traits & Trait.LOOP:
        together = _in_variables(together)
    is_full = ge(rows.stop - first, count)
    is_inside, together = _interior(rebuild_nest(inner, together), groups, is_full, outside)
    singly = rebuild_nest(inner, substitute(body, {rows.var: first + row.index}))
    singly = For(row, minimum(count, rows.stop - first), singly)
    return groups.over(groups.stop, branch(likely(is_inside, cut=False), together, singly))


def _in_variables(reductions: Stmt) -> Stmt:
    """With a variable for each result. LLVM cannot tell symbolic rows apart, to keep those in registers."""
    cells = list(dict.fromkeys(_cells(reductions)))
    first = statements_of(reductions)[: len(cells)]
    is_set_first = all(isinstance(stmt, Store) and not stmt.free & reductions.writes for stmt in first)
    reads = {load for load in loads_of(reductions) if load.buffer.storage in reductions.writes}
    if not (is_set_first and _cells(seq(first)) == cells and reads <= set(cells)):
        return reductions
    variables = {cell: new_buffer("sum", cell.dtype, ()) for cell in cells}

    def in_variable(node: Node) -> Node | None:
        if isinstance(node, Load | Store) and (variable := variables.get(Load(node.buffer, node.indices))):
            return replace(node, buffer=variable, indices=())
        return None

    results = [Store(cell.buffer, cell.indices, Load(variable, ())) for cell, variable in variables.items()]
    body = seq([rewrite(reductions, in_variable), *results])
    for variable in variables.values():
        body = Allocate(variable, body, "unset")
    return body


def _tests(stmt: Stmt) -> list[NonNegative]:
    return [node for node in walk(stmt, Trait.TEST) if isinstance(node, NonNegative)]


def _interior(nest: Stmt, rows: For, condition: Expr, outside: Facts) -> tuple[Expr, Stmt]:
    """Adds to `condition` that tests of the row have their usual outcomes, and drops them from `nest`."""
    facts = outside.inside(rows)
    # A mirror takes two rounds, since one of its tests lies inside the other.
    for _ in range(2):
        inner = [stmt for stmt in walk_statements(nest) if isinstance(stmt, For)]
        taps = {loop.var: loop for loop in inner if not any(loop.var in cell.free for cell in _cells(loop))}
        typical = Estimate(inside_nest(taps.values(), facts))
        tightest: dict[Index, int] = {}
        for test in _tests(nest):
            margin = test.index if typical.holds(test) else -1 - test.index
            for var, loop in taps.items():
                margin = substitute(margin, {var: ZERO if margin.terms.get(var, 0) > 0 else loop.stop - 1})
            is_plain = not margin.traits & (Trait.TEST | Trait.MAY_FAIL)
            if (
                is_plain
                and margin.free <= nest.free
                and not margin.free.isdisjoint(v.var for v in facts.loops)
            ):
                terms = margin - margin.constant
                tightest[terms] = min(margin.constant, tightest.get(terms, margin.constant))
        condition = all_of([condition, *[ge(terms + least, 0) for terms, least in tightest.items()]])
        nest = simplified(nest, facts.assume(condition))
    return condition, nest


def _cells(stmt: Stmt) -> list[Load]:
    return [Load(each.buffer, each.indices) for each in walk_statements(stmt) if isinstance(each, Store)]


def rows_worth_jamming(rows: For, body: Stmt, facts: Facts, options: Options) -> int:
    """How many to compute at once. `body` makes one element, and `facts` hold for it."""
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
    # Half of the registers hold the accumulators or the shared loads. The rest are for weights and terms.
    if taps:
        is_wider = _cells(body)[0].dtype.itemsize > loads[0].dtype.itemsize
        return min(tuning.jammed_rows, machine.vector_registers // (2 * tuning.accumulators * (1 + is_wider)))
    return tuning.jammed_rows if 2 * shared <= machine.vector_registers else 1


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
