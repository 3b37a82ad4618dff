"""Finds the loops whose gathers are the same in many rows, and vectorizes them with a `GatherPlan`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jittir.analysis.dependence import INDEPENDENT
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.cost.machine import CHUNK_BYTES
from jittir.ir.dtype import INT32
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ONE, ZERO, Checked, FloorDiv, Index, Widen, ceil_div, coefficient_of
from jittir.ir.logic import all_of, ge, in_range, minimum
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Assert, For, Stmt, Store, branch, seq, statements_of
from jittir.ir.traverse import loads_of, rewrite, walk, walk_statements
from jittir.ir.values import cast, compare, const, widen
from jittir.options import Options
from jittir.passes.vectorize.checks import without_lets
from jittir.passes.vectorize.gathers import GatherPlan, is_gather
from jittir.passes.vectorize.loops import Widener, widest_itemsize
from jittir.passes.vectorize.steps import Steps
from jittir.passes.vectorize.tile import NotVectorizable


@dataclass(frozen=True, slots=True)
class PlannedLoop:
    rows: For
    """The loop before which the plan is made."""
    prepared: Callable[[Stmt], Stmt]
    """Puts the making of the plan before that loop."""
    planned: Callable[[Stmt], Stmt]
    """The vectorized loop, given what to run where there is no plan."""


def planned_loop(loop: For, facts: Facts, outside: Sequence[Facts], options: Options) -> PlannedLoop | None:
    """`outside` are the facts just outside each of `facts.loops`."""
    if not (
        facts.loops and loop.body.traits & (Trait.WIDEN | Trait.DIVISION) and _is_row_of_pixels(loop, options)
    ):
        return None
    checks: list[Expr] = []
    body = without_lets(
        loop.body, lambda let: loop.var in let.value.free and let.value.free.isdisjoint(loop.writes)
    )
    body = _without_checks(body, loop, checks)
    gathers = [load for load in loads_of(body) if is_gather(load, loop.var)]
    moving = [atom for load in gathers for atom in load.indices[-1].terms if loop.var in atom.free]
    if not any(_resamples(node, loop) for atom in moving for node in walk(atom)):
        return None
    needed = loop.stop.free.union(*[part.free for part in (*moving, *checks)]) - loop.var.free
    for depth, rows in enumerate(facts.loops):
        is_reused = Estimate(facts).trips(facts.loops[depth:]) >= options.tuning.min_rows_for_a_plan
        if is_reused and needed <= rows.free - rows.writes and not rows.stop.traits & Trait.MAY_FAIL:
            try:
                return _planned(loop.over(loop.stop, body), checks, facts, rows, outside[depth], options)
            except NotVectorizable:
                return None
    return None


def _planned(
    loop: For, checks: list[Expr], facts: Facts, rows: For, outside: Facts, options: Options
) -> PlannedLoop:
    stores = [stmt for stmt in walk_statements(loop.body) if isinstance(stmt, Store)]
    stored, native = max(store.buffer.dtype.itemsize for store in stores), options.machine.vector_bytes
    # Two registers of the widest type narrow into one with a single instruction.
    factor = max(min(native // stored, 2 * native // widest_itemsize(loop.body)), 2)
    if facts.bounds(loop.stop)[1] < factor or loop.stop.traits & Trait.MAY_FAIL:
        raise NotVectorizable("it is too short")
    may_overlap = loop.writes.isdisjoint(loop.free) or _starts_afresh(loop)
    steps = ceil_div(loop.stop, factor) if may_overlap else loop.stop // factor
    position = loop.var.index * factor
    if may_overlap and (loop.stop % factor).value != 0:
        position = minimum(position, loop.stop - factor)
    is_needed = all_of([ge(rows.stop, 1), ge(loop.stop, factor)])
    plan = GatherPlan(loop, steps, position, rows.free - rows.writes, outside.assume(is_needed), options)
    tile = Widener(loop.var, factor, facts.inside(loop), factor * stored, options, plan).of(loop.body)
    versions = plan.versions(tile)
    done = steps * factor
    tail = PASS if may_overlap else Steps(loop, tile, factor, options).scalar(done, loop.stop - done)

    def planned(unplanned: Stmt) -> Stmt:
        chosen = versions[-1]
        for number in range(len(versions) - 1, 0, -1):
            chosen = branch(compare("eq", plan.version, const(INT32, number)), versions[number - 1], chosen)
        return branch(compare("ne", plan.version, const(INT32, 0)), seq([chosen, tail]), unplanned)

    return PlannedLoop(rows, plan.preparation(is_needed, checks), planned)


def _is_row_of_pixels(loop: For, options: Options) -> bool:
    """Whether the loops inside are reductions or a few channels. A longer pixel is a vector by itself."""
    inner = [stmt for stmt in walk_statements(loop.body) if isinstance(stmt, For)]
    extents = [each.stop.value for each in inner if each.annotations.get(INDEPENDENT)]
    itemsize = min([load.dtype.itemsize for load in loads_of(loop.body)], default=1)
    reach = options.machine.permute_bytes(min(itemsize, 4))
    longest = min(max(CHUNK_BYTES - 1, reach // 4) // itemsize, CHUNK_BYTES - 1)
    return bool(loop.writes) and all(extent and extent <= longest for extent in extents)


def _resamples(node: Node, loop: For) -> bool:
    """A division whose slope is 1, or changes, only wraps or mirrors a border. That is not worth a plan."""
    if isinstance(node, FloorDiv):
        return coefficient_of(node.dividend, loop.var) not in (None, ZERO, ONE, -ONE)
    return isinstance(node, Widen) and loop.var in node.free


def _without_checks(body: Stmt, loop: For, checks: list[Expr]) -> Stmt:
    """`body` as it is where `checks` hold. The plan tests them once, in place of each row."""
    known = loop.free | loop.var.free

    def unchecked(node: Node) -> Index | Stmt | None:
        if loop.var not in node.free or not node.free <= known:
            return None
        match node:
            case Checked(index, size):
                checks.append(in_range(index, size))
                return index
            case Widen(value) if value.dtype.bits == 64:
                narrow = cast(INT32, value)
                checks.append(compare("eq", cast(value.dtype, narrow), value))
                return widen(narrow)
            case Assert(condition):
                checks.append(condition)
                return PASS
        return None

    def visit(node: Node) -> Node | None:
        # An atom whose operands changed arrives here as an index.
        if isinstance(node, Index) and node.atom is not None:
            return unchecked(node.atom)
        return unchecked(node)

    return rewrite(body, visit, Trait.TRAP)


def _starts_afresh(loop: For) -> bool:
    """Whether an iteration sets its accumulator before it reads it, so that it may be run twice."""
    body = loop.body
    while isinstance(body, For):
        body = body.body
    first = statements_of(body)[0]
    if not isinstance(first, Store) or not first.free.isdisjoint(loop.writes):
        return False
    reads = {load for load in loads_of(body) if load.buffer.storage in loop.writes}
    return reads <= {Load(first.buffer, first.indices)}
