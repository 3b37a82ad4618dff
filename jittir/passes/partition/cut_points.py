"""Chooses which loops of a nest to cut, and finds where along each its tagged conditions change.

Cuts multiply: borders on six axes would make 729 bodies. Conditions that share loop variables form a
group, and groups are taken innermost first until the budget is spent. The rest stay as guards.

A cut point is only a proposal. The prover decides whether a condition is constant in a piece, so a poor
cut point costs speed and never correctness.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jittir.analysis.growth import choices_and_divisions
from jittir.analysis.nests import inside_nest
from jittir.arith.facts import Facts
from jittir.arith.interval import HUGE
from jittir.arith.prover import without_quotient
from jittir.arith.scope import may_trap
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate, typical_trips
from jittir.ir.expr import Expr, Likely, NonNegative, Select
from jittir.ir.index import (
    ZERO,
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
from jittir.ir.stmt import Assume, For, If, Stmt, Store
from jittir.ir.traverse import expressions_of, substatements, substitute, walk
from jittir.limits import MAX_BODIES, MAX_CUT_COMPLEXITY
from jittir.options import Options


@dataclass(frozen=True, slots=True)
class _TestGroup:
    levels: frozenset[int]
    """The depths, in the nest, of the loops whose variables the tests use."""
    tests: tuple[NonNegative, ...]

    @property
    def pieces(self) -> int:
        # A tile loop is cut, and then the loop inside its ragged tile.
        return 1 + len(self.tests) * min(len(self.levels), 2)


def plan_cuts(nest: For, facts: Facts, options: Options) -> tuple[set[IndexVar], int]:
    """The variables of the loops that may be cut, and a limit on the bodies added.

    The limit is needed because new conditions can appear as others are settled.
    """
    variables: set[IndexVar] = set()
    bodies = 0

    def visit(stmt: Stmt, loops: tuple[For, ...], tests: list[NonNegative], guards: set[Node]) -> None:
        nonlocal bodies
        own = tagged_tests(stmt)
        tests = list(dict.fromkeys(tests + own))
        guards = guards | _guards(stmt) if own else guards
        for inner in substatements(stmt):
            visit(inner, (*loops, stmt) if isinstance(stmt, For) else loops, tests, guards)
        if substatements(stmt) or not tests:
            return
        # Pieces of a long chain of alternatives each keep one, so the code grows no faster than the chain.
        limit, pieces = max(MAX_BODIES, 2 * len(tests)), 1
        for group in _groups(tests, loops):
            if pieces > 1 and pieces * group.pieces > limit:
                continue
            # A test that only shapes an index is hoisted, and then costs nothing before a long run.
            # A run of terms for one result does not count: vectors go across the results.
            further_in = [loop.var for loop in loops[max(group.levels) + 1 :]]
            is_one_result = isinstance(stmt, Store) and all(
                i.free.isdisjoint(further_in) for i in stmt.indices
            )
            is_hoisted = options.hoist and guards.isdisjoint(group.tests) and not is_one_result
            if is_hoisted and _trips_inside(group, loops, facts) >= options.tuning.long_run:
                continue
            pieces *= group.pieces
            variables.update(loops[level].var for level in group.levels)
        bodies += 3 * limit

    visit(nest, (), [], set())
    return variables, bodies


def _groups(tests: list[NonNegative], loops: tuple[For, ...]) -> list[_TestGroup]:
    groups: list[_TestGroup] = []
    for test in tests:
        if levels := frozenset(level for level, loop in enumerate(loops) if loop.var in test.free):
            related = [group for group in groups if group.levels & levels]
            groups = [group for group in groups if not group.levels & levels]
            members = (*[member for group in related for member in group.tests], test)
            groups.append(_TestGroup(levels.union(*[group.levels for group in related]), members))
    return sorted(groups, key=lambda group: -max(group.levels))


def _guards(stmt: Stmt) -> set[Node]:
    """The tests that decide what `stmt` does, as opposed to those that only shape an index."""
    conditions: list[Expr] = [stmt.condition] if isinstance(stmt, If) else []
    for child in expressions_of(stmt):
        conditions += [node.condition for node in walk(child, Trait.TEST) if isinstance(node, Select)]
    return {node for condition in conditions for node in walk(condition, Trait.TEST)}


def _trips_inside(group: _TestGroup, loops: tuple[For, ...], facts: Facts) -> int:
    """Typical iterations of the loops inside the innermost one that the group uses, or 0 without any."""
    level = max(group.levels) + 1
    return typical_trips(loops[level], inside_nest(loops[:level], facts)) if level < len(loops) else 0


def tagged_tests(stmt: Stmt) -> list[NonNegative]:
    """The comparisons under a likely tag in the expressions of `stmt` itself."""
    if isinstance(stmt, Assume):
        return []
    hints = [node for child in expressions_of(stmt) for node in walk(child, Trait.HINT)]
    tags = [node for node in hints if isinstance(node, Likely) and node.cut]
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

    kept, parts = [], choices_and_divisions(stop)
    for cut in sorted(cuts, key=lambda cut: len(choices_and_divisions(cut))):
        # Cuts that differ by a constant are in order. Any other may cost a minimum or maximum.
        more = parts | choices_and_divisions(cut) | ({cut - cut.constant} if cut.terms else set())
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
