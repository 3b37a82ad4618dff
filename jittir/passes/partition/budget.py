"""Chooses which loops of a nest are worth cutting, before any is cut.

Cuts multiply: borders on six axes would make 729 bodies. Conditions that share loop variables form a
group, and groups are taken innermost first until the budget is spent. The rest stay as guards.
"""

from __future__ import annotations

from dataclasses import dataclass

from jittir.arith.facts import Facts
from jittir.cost.estimate import typical_trips
from jittir.ir.expr import Expr, NonNegative, Select
from jittir.ir.index import IndexVar
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import For, If, Stmt
from jittir.ir.traverse import substatements, walk
from jittir.limits import MAX_BODIES
from jittir.options import Options
from jittir.passes.partition.cut_points import tagged_tests


@dataclass(frozen=True, slots=True)
class CutBudget:
    variables: frozenset[IndexVar]
    """Of the loops that may be cut."""
    bodies: int
    """A limit on the bodies added, since new conditions can appear as others are settled."""


@dataclass(frozen=True, slots=True)
class _TestGroup:
    levels: frozenset[int]
    """The depths, in the nest, of the loops whose variables the tests use."""
    tests: tuple[NonNegative, ...]

    @property
    def pieces(self) -> int:
        # A tile loop is cut, and then the loop inside its ragged tile.
        return 1 + len(self.tests) * min(len(self.levels), 2)


def plan_cuts(nest: For, facts: Facts, options: Options) -> CutBudget:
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
            is_hoisted = options.hoist and guards.isdisjoint(group.tests)
            if is_hoisted and _trips_inside(group, loops, facts) >= options.tuning.long_run:
                continue
            pieces *= group.pieces
            variables.update(loops[level].var for level in group.levels)
        bodies += 3 * limit

    visit(nest, (), [], set())
    return CutBudget(frozenset(variables), bodies)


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
    for child in stmt.children():
        if not isinstance(child, Stmt):
            conditions += [node.condition for node in walk(child, Trait.TEST) if isinstance(node, Select)]
    return {node for condition in conditions for node in walk(condition, Trait.TEST)}


def _trips_inside(group: _TestGroup, loops: tuple[For, ...], facts: Facts) -> int:
    """Typical iterations of the loops inside the innermost one that the group uses, or 0 without any."""
    deepest = max(group.levels)
    for loop in loops[: deepest + 1]:
        facts = facts.inside(loop)
    return typical_trips(loops[deepest + 1], facts) if deepest + 1 < len(loops) else 0
