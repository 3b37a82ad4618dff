"""Finds where, along a loop, its tagged conditions change.

A cut point is only a proposal. The prover decides whether a condition is constant in a piece, so a poor
cut point costs speed and never correctness.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jittir.arith.facts import Facts
from jittir.arith.interval import HUGE
from jittir.arith.prover import without_quotient
from jittir.arith.scope import may_trap
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate
from jittir.ir.expr import Likely, NonNegative
from jittir.ir.index import (
    ZERO,
    Choice,
    FloorDiv,
    Index,
    IndexVar,
    as_index,
    ceil_div,
    coefficient_of,
    linear_sum,
)
from jittir.ir.logic import ge, le
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import Assume, For, Stmt
from jittir.ir.traverse import substatements, substitute, walk
from jittir.limits import MAX_CUT_COMPLEXITY


def tagged_tests(stmt: Stmt) -> list[NonNegative]:
    """The comparisons under a likely tag in the expressions of `stmt` itself."""
    if isinstance(stmt, Assume):
        return []
    tags = [
        node
        for child in stmt.children()
        if not isinstance(child, Stmt)
        for node in walk(child, Trait.HINT)
        if isinstance(node, Likely) and node.cut
    ]
    tests: dict[Node, None] = {}
    for tag in tags:
        direct = isinstance(tag.condition, NonNegative)
        tests.update(dict.fromkeys([tag.condition] if direct else walk(tag, Trait.TEST)))
    return [test for test in tests if isinstance(test, NonNegative) and not test.traits & Trait.LOAD]


def cut_points_of(loop: For, facts: Facts, relaxed: Sequence[For] = ()) -> list[Index]:
    """Values of the loop variable that may lie strictly inside its range, in their typical order.

    A condition counts as settled only where it has one outcome for all iterations of the inner loops, and
    of the outer loops in `relaxed`.
    """
    fixed = loop.free - {outer.var for outer in relaxed}
    typical = Estimate(facts)
    found: dict[Index, None] = {}
    for test, inner in dict.fromkeys(_tests_using(loop.var, loop.body, ())):
        ends = _ends(test.index, loop, (*relaxed, *inner), facts, fixed)
        spread = abs(typical.of(ends[0]) - typical.of(ends[-1])) if ends else 0
        # Between the two ends, the outcome depends on an inner loop. Where that is most of the range, as
        # for a diagonal, the inner loop is the one to cut.
        if spread <= 1 or 2 * spread <= typical.of(loop.stop):
            found.update(dict.fromkeys(ends))
    inside = [
        cut
        for cut in dict.fromkeys([simplify(cut, facts) for cut in found])
        if not (may_trap(cut, facts) or facts.proves(le(cut, 0)) or facts.proves(ge(cut, loop.stop)))
    ]
    return sorted(_simplest(inside, loop.stop), key=typical.of)


def _simplest(cuts: list[Index], stop: Index) -> list[Index]:
    """As many cuts as leave the ends of the pieces simple enough to reason about."""

    def complex_parts(index: Index) -> set[Node]:
        return {
            node for node in walk(index, Trait.TEST | Trait.DIVISION) if isinstance(node, Choice | FloorDiv)
        }

    kept, parts = [], complex_parts(stop)
    for cut in sorted(cuts, key=lambda cut: len(complex_parts(cut))):
        # Cuts that differ by a constant are in order. Any other may cost a minimum or maximum.
        more = parts | complex_parts(cut) | ({cut - cut.constant} if cut.terms else set())
        if len(more) <= MAX_CUT_COMPLEXITY:
            kept.append(cut)
            parts = more
    return kept


def _tests_using(
    var: IndexVar, stmt: Stmt, inner: tuple[For, ...]
) -> Iterator[tuple[NonNegative, tuple[For, ...]]]:
    if stmt.traits & Trait.HINT and var in stmt.free:
        yield from [(test, inner) for test in tagged_tests(stmt) if var in test.free]
        for child in substatements(stmt):
            yield from _tests_using(var, child, (*inner, stmt) if isinstance(stmt, For) else inner)


def _ends(
    margin: Index, loop: For, inner: Sequence[For], facts: Facts, fixed: frozenset[Name]
) -> list[Index]:
    """Where `margin >= 0` changes for the earliest and the latest of the inner iterations."""
    margin = _without_quotients(margin, loop.var)
    if margin.free <= fixed | loop.var.free:
        extremes: list[Index | None] = [margin]
    else:
        inside = facts.inside(loop)
        for nested in inner:
            inside = inside if nested.var in {outer.var for outer in inside.loops} else inside.inside(nested)
        extremes = [_extreme(margin, sign, loop.var, inner, inside) for sign in (-1, 1)]
    ends = []
    for extreme in extremes:
        slope = extreme and coefficient_of(extreme, loop.var)
        if extreme and slope and slope.value:
            rest = extreme - loop.var.index * slope
            if rest.free <= fixed:
                k = slope.constant
                ends.append(ceil_div(-rest, k) if k > 0 else rest // -k + 1)
    return ends


def _without_quotients(margin: Index, var: IndexVar) -> Index:
    """An equivalent margin in which `var` is not divided, where there is one."""
    while True:
        match [atom for atom in margin.terms if var in atom.free]:
            case [FloorDiv(_, divisor) as quotient] if divisor.value:
                margin = without_quotient(margin, quotient)
            case _:
                return margin


def _extreme(margin: Index, sign: int, var: IndexVar, inner: Sequence[For], facts: Facts) -> Index | None:
    """The least (`sign` -1) or greatest value of `margin` over the iterations of `inner`."""
    for loop in reversed(inner):
        margin = _without_nonlinear_terms(margin, sign, loop.var, var, facts)
        slope = coefficient_of(margin, loop.var)
        if slope is None or (rising := facts.decide(ge(slope, 0))) is None:
            return None
        last = loop.stop - 1
        if coefficient_of(last, var) is None and (most := facts.bounds(last)[1]) < HUGE:
            last = as_index(most)
        margin = substitute(margin, {loop.var: last if rising == (sign > 0) else ZERO})
    return margin


def _without_nonlinear_terms(margin: Index, sign: int, inner: IndexVar, var: IndexVar, facts: Facts) -> Index:
    parts = []
    for atom, k in margin.terms.items():
        term = as_index(atom)
        if var not in atom.free and coefficient_of(term, inner) is None:
            bound = facts.bounds(term)[k * sign > 0]
            term = as_index(bound) if abs(bound) < HUGE else term
        parts.append((term, k))
    return linear_sum(margin.constant, parts)
