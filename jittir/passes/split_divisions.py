"""Splits a loop whose variable is divided, so that the division leaves the body.

    for i in range(25):                        for i_0, i_1 in T.grid(4, 7):
        Y[i] = X[i // 7, i % 7]           ->       if i_0 * 7 + i_1 < 25:
                                                       Y[i_0 * 7 + i_1] = X[i_0, i_1]

The guard is for partition to remove. A division that cancels in the address is left alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from jittir.analysis.nests import map_inner_nests, map_nests, perfect_nest, rebuild_nest
from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate, typical_trips
from jittir.cost.tuning import Tuning
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO, Choice, FloorDiv, Index, IndexVar, ceil_div, coefficient_of, linear_sum
from jittir.ir.logic import forbids_cuts, ge, in_range, le
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Assert, Assume, For, Stmt, Store, branch
from jittir.ir.traverse import loads_of, rewrite, substitute
from jittir.limits import MAX_SPLITS
from jittir.options import Options
from jittir.passes.simplify import simplified


@dataclass(frozen=True, slots=True)
class _Period:
    """The quotient changes each time `var + phase` reaches a multiple of `length`."""

    length: Index
    phase: Index


def split_divisions(func: PrimFunc, options: Options) -> PrimFunc:
    splits: dict[IndexVar, int] = {}

    def visit(loop: For, facts: Facts) -> Stmt:
        if not loop.body.traits & Trait.DIVISION:
            return loop
        count = splits.get(loop.var, 0)
        may_split = count < MAX_SPLITS and not facts.effort.is_low
        period = _longest_period(loop, facts, options.tuning) if may_split else None
        if period is None or (options.hoist and _is_cheaper_hoisted(loop, period, facts, options.tuning)):
            return map_inner_nests(loop, facts, visit)
        outer, inner = IndexVar(f"{loop.var.name}_0"), IndexVar(f"{loop.var.name}_1")
        splits[outer] = splits[inner] = count + 1
        return map_nests(simplified(_split(loop, period, outer, inner), facts), facts, visit)

    return func.with_body(map_nests(func.body, Facts.at_entry(func), visit))


def _split(loop: For, period: _Period, outer: IndexVar, inner: IndexVar) -> Stmt:
    position = outer.index * period.length + inner.index - period.phase
    loops, body = perfect_nest(loop)
    # The guard goes innermost, which leaves the loops free to be reordered.
    body = branch(in_range(position, loop.stop), substitute(body, {loop.var: position}))
    tile = For(inner, period.length, rebuild_nest(loops[1:], body), kind=loop.kind)
    tiles = For(outer, ceil_div(loop.stop + period.phase, period.length), tile, annotations=loop.annotations)
    if loop.kind == "parallel":
        tiles = replace(tiles, kind="parallel", body=replace(tile, kind="serial"))
    # A symbolic period is known to be positive only where the loop runs.
    return branch(ge(loop.stop, 1), tiles) if period.length.terms else tiles


def _longest_period(loop: For, facts: Facts, tuning: Tuning) -> _Period | None:
    if loop.kind == "thread_binding" or perfect_nest(loop)[1].traits & Trait.JUMP:
        return None
    running = facts.assume(ge(loop.stop, 1))
    typical = Estimate(facts.inside(loop))
    periods = [
        period
        for division in _divisions(loop.body, typical)
        if loop.var in division.free and division.free <= loop.free | loop.var.free
        if (
            period := _period(
                _away_from_borders(division.dividend, typical), division.divisor, loop, running, tuning
            )
        )
    ]
    return max(periods, key=lambda period: typical.of(period.length), default=None)


def _period(dividend: Index, divisor: Index, loop: For, facts: Facts, tuning: Tuning) -> _Period | None:
    slope = coefficient_of(dividend, loop.var)
    if slope is None or not slope.value or loop.var in divisor.free or not facts.is_positive(divisor):
        return None
    offset = dividend - loop.var.index * slope
    if (offset.traits | divisor.traits) & Trait.LOAD or may_trap(offset, facts):
        return None
    is_short = facts.proves(le(loop.stop, tuning.min_trips_to_split_at_offset - 1 if offset.terms else 1))
    if abs(slope.constant) == 1 and not is_short:
        phase = simplify((offset if slope.constant > 0 else divisor - 1 - offset) % divisor, facts)
        return None if facts.proves(le(loop.stop + phase, divisor)) else _Period(divisor, phase)
    # With another slope the division stays, but over a short constant loop that vectors unroll.
    if offset.terms or not divisor.value or divisor.value > tuning.max_uneven_period:
        return None
    return None if facts.proves(le(loop.stop, divisor)) else _Period(divisor, ZERO)


def _is_cheaper_hoisted(loop: For, period: _Period, facts: Facts, tuning: Tuning) -> bool:
    """Whether the split would leave ragged ends, to save one division for each long inner run."""
    if typical_trips(loop.body, facts.inside(loop)) < tuning.long_run:
        return False
    loads = [load for load in loads_of(loop.body) if load.indices]
    if any(_is_remainder_of(load.indices[-1], loop.var) for load in loads):
        return False  # The input is dense along the remainder, which should therefore be a loop.
    running = facts.assume(ge(loop.stop, 1))
    return period.phase != ZERO or simplify(loop.stop % period.length, running) != ZERO


def _is_remainder_of(index: Index, var: IndexVar) -> bool:
    return index.terms.get(var) == 1 and any(isinstance(a, FloorDiv) and var in a.free for a in index.terms)


def _divisions(body: Stmt, typical: Estimate) -> list[FloorDiv]:
    """The divisions that `body` would have to compute."""
    found: list[FloorDiv] = []
    seen: set[Node] = set()
    pending: list[Node] = [body]
    while pending:
        node = pending.pop()
        if not node.traits & Trait.DIVISION or node in seen or isinstance(node, Assert | Assume):
            continue
        seen.add(node)
        if isinstance(node, Load | Store):
            pending.append(node.buffer.byte_offset(node.indices))
            pending.extend([node.value] if isinstance(node, Store) else [])
        elif isinstance(node, Choice):
            if forbids_cuts(node.condition):
                continue
            # Only the usual side counts: a division that only the borders compute is not worth a split.
            pending.extend([node.condition, node.then if typical.holds(node.condition) else node.otherwise])
        else:
            found.extend([node] if isinstance(node, FloorDiv) else [])
            pending.extend(node.children())
    return found


def _away_from_borders(index: Index, typical: Estimate) -> Index:
    """`index` as it is away from the borders, which is where partition will leave it free of choices."""

    def usual_side(node: Node) -> Index | None:
        if isinstance(node, Index) and any(isinstance(atom, Choice) for atom in node.terms):
            sides = [
                ((a.then if typical.holds(a.condition) else a.otherwise) if isinstance(a, Choice) else a, k)
                for a, k in node.terms.items()
            ]
            return linear_sum(node.constant, sides)
        return None

    return rewrite(index, usual_side, Trait.TEST)
