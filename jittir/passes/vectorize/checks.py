"""Tests the checks of a loop once for each vector step, so that its body needs none.

    for i in range(n):                   for i in steps:
        assert K[i] < 21          ->         if max(K[i:i + 64]) < 21:
        B[i] = P[K[i]]                           B[i:i + 64] = P[K[i:i + 64]]
                                             else: the 64 iterations as they were

The test may be stricter than the checks. A step that fails it, as one with a negative index does, runs the
original code, which also raises the original error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from jittir.arith.facts import Facts
from jittir.arith.scope import may_trap
from jittir.arith.simplifier import simplify
from jittir.ir.dtype import INT32, DType
from jittir.ir.expr import And, Expr, NonNegative, Or, Select
from jittir.ir.index import Checked, Choice, FloorDiv, Index, IndexVar, Widen, as_index, coefficient_of
from jittir.ir.logic import all_of, conjuncts, ge, in_range, le
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Assert, For, If, Let, Stmt, branch
from jittir.ir.traverse import map_substatements, replace_nodes, substitute, walk, walk_statements
from jittir.ir.values import across_lanes, binary, cast, compare, const, widen
from jittir.limits import MAX_CELL_DEPTH
from jittir.passes.simplify import simplified
from jittir.passes.vectorize.tile import cells_of


@dataclass(frozen=True, slots=True)
class _Key:
    """A loaded index, which passes its checks from 0 up to `cap` and to each of `limits`."""

    value: Expr
    cap: int
    limits: list[Index]

    @property
    def narrowed(self) -> Index:
        """Equal to the key where it passes, in a form whose range shows."""
        dtype = DType("uint", 8 if self.cap < 1 << 8 else 16)
        if self.cap > dtype.limits[1]:
            return widen(cast(INT32, self.value))
        return widen(binary("min", cast(dtype, self.value), const(dtype, self.cap)))

    def passes(self, vector: Expr) -> Expr:
        greatest = across_lanes("max", cast(vector.dtype._replace(kind="uint"), vector))
        within = [le(widen(cast(INT32, greatest)), limit) for limit in self.limits]
        return all_of([compare("le", greatest, const(greatest.dtype, self.cap)), *within])


@dataclass(frozen=True, slots=True)
class StepChecks:
    loop: For
    unchecked: Stmt
    """The body, for the steps that pass."""
    monotonic: list[Expr]
    """Conditions that hold throughout a step if they hold at both its ends."""
    keys: list[_Key]

    def guarded(self, tile: Stmt, count: int, vector_of: Callable[[Expr], Expr]) -> Stmt:
        var, lane = self.loop.var, IndexVar("lane")
        ends = [substitute(test, {var: var.index + k}) for test in self.monotonic for k in (0, count - 1)]
        original = For(lane, as_index(count), substitute(self.loop.body, {var: var.index + lane.index}))
        # The keys may be loaded only once the other conditions are known to hold.
        return branch(
            all_of([*ends, *[key.passes(vector_of(key.value)) for key in self.keys]]), tile, original
        )


def step_checks(loop: For, inside: Facts) -> StepChecks | None:
    """None unless the body has checks, and all of them can be tested ahead."""
    body = loop.body
    if body.depth > MAX_CELL_DEPTH or not loop.writes.isdisjoint(loop.free) or not body.traits & Trait.TRAP:
        return None
    if any(isinstance(stmt, For) and not stmt.stop.value for stmt in walk_statements(body)):
        return None
    known = loop.free | loop.var.free
    body = without_lets(body)
    loaded = {
        node: IndexVar("key")
        for node in _always_evaluated(body, Trait.WIDEN, set())
        if isinstance(node, Widen) and loop.var in node.free <= known
        if not node.value.traits & (Trait.WIDEN | Trait.TRAP)
    }
    body = replace_nodes(body, {node: var.index for node, var in loaded.items()})
    facts = inside.assume(all_of([ge(var, 0) for var in loaded.values()]))
    checks = [
        node.condition if isinstance(node, Assert) else in_range(node.index, node.size)
        for node in walk(body, Trait.TRAP)
        if isinstance(node, Assert | Checked)
    ]
    tests = [
        test
        for check in checks
        for test in conjuncts(simplify(check, facts))
        if isinstance(test, NonNegative)
    ]
    tests = [test for test in tests if not test.traits & Trait.LOAD and not may_trap(test, inside)]

    keys = {}
    for node, var in loaded.items():
        limits = [test.index + var.index for test in tests if test.index.terms.get(var) == -1]
        limits = [limit for limit in limits if limit.free <= loop.free]
        cap = min(node.value.dtype.limits[1], INT32.limits[1], *[k.constant for k in limits if not k.terms])
        if cap < 0:
            return None
        keys[var] = _Key(node.value, cap, [limit for limit in limits if limit.terms])
        facts = facts.assume(all_of([le(var, limit) for limit in (as_index(cap), *limits)]))
    monotonic = [test for test in tests if test.free <= known and _is_monotonic(test.index, loop.var)]
    body = simplified(body, facts.assume(all_of(monotonic)))
    unchecked = substitute(body, {var: key.narrowed for var, key in keys.items()})
    is_tile = unchecked == PASS or (cells_of(unchecked) and not unchecked.traits & Trait.TRAP)
    return StepChecks(loop, unchecked, [*monotonic], list(keys.values())) if is_tile else None


def without_lets(stmt: Stmt, is_wanted: Callable[[Let], bool] = lambda _: True) -> Stmt:
    """Puts values where they are used. One that may trap also stays, unless a use is always evaluated."""
    kept: list[Let] = []
    while isinstance(stmt, Let) and stmt.value.free.isdisjoint(stmt.body.writes) and is_wanted(stmt):
        let, stmt = stmt, substitute(stmt.body, {stmt.var: stmt.value})
        traps = {node for node in walk(let.value, Trait.TRAP) if not isinstance(node, Index)}
        if traps and not traps.issubset(_always_evaluated(stmt, Trait.TRAP, set())):
            kept.append(let)
    stmt = map_substatements(stmt, lambda inner: without_lets(inner, is_wanted))
    for let in reversed(kept):
        stmt = Let(let.var, let.value, stmt)
    return stmt


def _always_evaluated(node: Node, trait: int, seen: set[Node]) -> Iterator[Node]:
    if node in seen or not node.traits & trait:
        return
    seen.add(node)
    yield node
    match node:
        case Select(condition) | Choice(condition) | If(condition) | Assert(condition):
            children: list[Node] = [condition]
        case And(operands) | Or(operands):
            children = [operands[0]]
        case For() if (node.stop.value or 0) < 1:
            children = []
        case _:
            children = list(node.children())
    for child in children:
        yield from _always_evaluated(child, trait, seen)


def _is_monotonic(index: Index, var: IndexVar) -> bool:
    match [atom for atom in index.terms if var in atom.free]:
        case [FloorDiv(dividend, divisor)]:
            return var not in divisor.free and coefficient_of(dividend, var) is not None
        case _:
            return coefficient_of(index, var) is not None
