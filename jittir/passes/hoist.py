"""Moves invariant conditions (unswitching) and invariant expressions out of loops.

    for j in range(n):                          if flag > 0:
        B[j] = T.if_then_else(                      scale = S[0] * 2
            flag > 0, A[j] * (S[0] * 2),   ->       for j in range(n):
            0)                                          B[j] = A[j] * scale
                                                else:
                                                    for j in range(n):
                                                        B[j] = 0

Only what provably cannot trap before the loop is moved, so guards and empty loops need no care.
"""

from __future__ import annotations

from typing import Any

from jittir.analysis.nests import INTERLEAVES, count_bodies, map_inner_nests, map_nests
from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.cost.estimate import Estimate
from jittir.ir.buffer import Buffer
from jittir.ir.expr import (
    And,
    Binary,
    Cast,
    Compare,
    Expr,
    Load,
    NonNegative,
    Or,
    Reinterpret,
    Select,
    Unary,
    Var,
)
from jittir.ir.func import PrimFunc
from jittir.ir.index import Choice, FloorDiv, Index, IndexVar, Widen, as_index
from jittir.ir.logic import FALSE, TRUE, all_of, any_of, negate
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Assert, For, If, Let, Stmt, branch
from jittir.ir.traverse import map_children, replace_nodes, walk
from jittir.limits import MAX_BODIES
from jittir.options import Options
from jittir.passes.simplify import simplified


def hoist(func: PrimFunc, options: Options) -> PrimFunc:
    def nest(loop: For, facts: Facts) -> Stmt:
        if loop.traits & Trait.SYNC:
            return loop
        hoister = _Hoister(options.overlapping)
        return map_nests(hoister.unswitch_nest(loop, facts), facts, hoister.hoist_expressions)

    return func.with_body(map_nests(func.body, Facts.at_entry(func), nest))


class _Hoister:
    def __init__(self, overlapping: bool) -> None:
        self._forbidden = Trait.LOAD if overlapping else 0
        self._bodies_left = MAX_BODIES

    def _is_movable(self, node: Node, loop: For, facts: Facts) -> bool:
        invariant = node.free <= loop.free and node.free.isdisjoint(loop.writes)
        return (
            bool(node.free) and invariant and not node.traits & self._forbidden and not may_trap(node, facts)
        )

    def unswitch_nest(self, loop: For, facts: Facts) -> Stmt:
        """Innermost loops go first: they gain most from the budget."""
        loop = map_inner_nests(loop, facts, self.unswitch_nest)
        if len(tests := self._tests_of_rolling_rows(loop, facts)) > 1:
            # Few rows lie at a border, so one general loop serves them all.
            typical = Estimate(facts)
            is_usual = all_of([test if typical.holds(test) else negate(test) for test in tests])
            known = facts.assume(is_usual)
            usual = replace_nodes(loop, {test: TRUE if typical.holds(test) else FALSE for test in tests})
            return branch(is_usual, map_nests(simplified(usual, known), known, self.unswitch_nest), loop)
        return self._unswitch(loop, facts, self._bodies_left + count_bodies(loop))

    def _tests_of_rolling_rows(self, loop: For, facts: Facts) -> list[Expr]:
        """The comparisons that choose between values in an innermost loop, by which row is due."""
        steps = {outer.var for outer in facts.loops if outer.annotations.get(INTERLEAVES)}
        if not steps or loop.body.traits & Trait.LOOP:
            return []
        choices = [node.condition for node in walk(loop.body, Trait.TEST) if isinstance(node, Select)]
        tests = dict.fromkeys(node for choice in choices for node in walk(choice, Trait.TEST))
        return [
            test
            for test in tests
            if isinstance(test, NonNegative) and test.free & steps and self._is_movable(test, loop, facts)
        ]

    def _unswitch(self, loop: For, facts: Facts, room: int) -> Stmt:
        """`room` is how many bodies the loop may become. Each side of a branch gets half of it."""
        body = loop.body
        sides: list[Stmt]
        if isinstance(body, If) and self._is_movable(body.condition, loop, facts):
            condition = body.condition
            sides = [
                PASS if side == PASS else loop.over(loop.stop, side) for side in (body.then, body.otherwise)
            ]
            needs_simplifying = False
        else:
            has_room = 2 * count_bodies(loop) <= room and not facts.effort.is_low
            if not has_room or (found := self._find_switch(loop, facts)) is None:
                return loop
            condition, outcomes = found
            sides, needs_simplifying = [replace_nodes(loop, outcome) for outcome in outcomes], True
        results = []
        for side, known in zip(
            sides, (facts.assume(condition), facts.assume(negate(condition))), strict=True
        ):
            side = simplified(side, known) if needs_simplifying else side
            self._bodies_left -= count_bodies(side)
            results.append(map_nests(side, known, lambda inner, at: self._unswitch(inner, at, room // 2)))
        self._bodies_left += count_bodies(loop)
        return branch(condition, *results)

    def _find_switch(self, loop: For, facts: Facts) -> tuple[Expr, list[dict[Expr, Expr]]] | None:
        """An invariant test, and what becomes constant where it is true and where it is false."""
        is_innermost = not loop.body.traits & Trait.LOOP
        for node in walk(loop.body):
            if isinstance(node, If) and not (node.writes or node.traits & (Trait.TRAP | Trait.JUMP)):
                continue  # It only prefetches, which is not worth a copy of the loop.
            if isinstance(node, If) or (is_innermost and isinstance(node, Select | Choice)):
                test = node.condition
                if test.dtype.lanes > 1 or (not isinstance(node, If) and self._is_movable(node, loop, facts)):
                    continue
                if self._is_movable(test, loop, facts):
                    return test, [{test: TRUE}, {test: FALSE}]
                if is_innermost and isinstance(test, And | Or):
                    parts = [part for part in test.operands if self._is_movable(part, loop, facts)]
                    if parts and isinstance(test, And):
                        return all_of(parts), [dict.fromkeys(parts, TRUE), {test: FALSE}]
                    if parts:
                        return any_of(parts), [{test: TRUE}, dict.fromkeys(parts, FALSE)]
        return None

    def hoist_expressions(self, loop: For, facts: Facts) -> Stmt:
        """Outermost loops go first, so that each expression moves as far as it can in one step."""
        lets: list[tuple[IndexVar | Var, Index | Expr]] = []
        done: dict[Node, Any] = {}
        # Renaming part of a shape inside an index would keep it from cancelling against the strides.
        in_shapes = {part for node in walk(loop) if isinstance(node, Buffer) for part in walk(node)}

        def visit(node: Node) -> Any:
            if not node.depth or isinstance(node, Buffer | Assert):
                return node
            if (result := done.get(node)) is None:
                if isinstance(node, For):
                    result = node.over(node.stop, visit(node.body))
                elif node not in in_shapes and _is_worth_a_name(node) and self._is_movable(node, loop, facts):
                    result = name(node)
                else:
                    result = map_children(node, visit)
                done[node] = result
            return result

        def name(node: Any) -> Index | Expr:
            if isinstance(node, Choice | FloorDiv | Widen):
                index = IndexVar("index")
                lets.append((index, as_index(node)))
                return index.index
            value = Var("value", node.dtype)
            lets.append((value, node))
            return value

        result = loop.over(loop.stop, visit(loop.body))
        for var, value in lets:
            facts = facts.let(var, value) if isinstance(var, IndexVar) and isinstance(value, Index) else facts
        hoisted: Stmt = map_inner_nests(result, facts, self.hoist_expressions)
        for var, value in reversed(lets):
            hoisted = Let(var, value, hoisted)
        return hoisted


def _is_worth_a_name(node: Node) -> bool:
    """LLVM hoists sums and products itself, and naming a comparison of indices would hide it from proofs."""
    return isinstance(
        node, Choice | FloorDiv | Widen | Load | Cast | Reinterpret | Unary | Binary | Compare | Select
    )
