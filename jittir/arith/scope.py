"""Traversals that carry facts down: loop ranges, guards, lets and assertions already passed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jittir.arith.facts import Facts
from jittir.ir.expr import And, Binary, Expr, Load, Or, Select
from jittir.ir.index import Checked, Choice, FloorDiv, Index, IndexVar, Widen
from jittir.ir.logic import all_of, in_range, ne, negate
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Allocate, Assert, Assume, Block, For, If, Let, Region, Seq, Stmt, Store, Sync
from jittir.ir.traverse import with_children
from jittir.limits import MAX_LOADED_INDEX


def children_in_scope(node: Node, facts: Facts) -> list[tuple[Node, Facts]]:
    """Each child, with the facts that hold where it is evaluated. `Assume` statements add no facts."""
    match node:
        case Select(test, then, otherwise) | If(test, then, otherwise):
            return [(test, facts), (then, facts.assume(test)), (otherwise, facts.assume(negate(test)))]
        case Choice(test, then, otherwise) if (then.traits | otherwise.traits) & Trait.LOAD:
            # Only choices with loads refine the facts. Nested ones would otherwise be visited once per path.
            return [(test, facts), (then, facts.assume(test)), (otherwise, facts.assume(negate(test)))]
        case And(operands) | Or(operands):
            scoped: list[tuple[Node, Facts]] = []
            for operand in operands:
                scoped.append((operand, facts))
                facts = facts.assume(operand if isinstance(node, And) else negate(operand))
            return scoped
        case Seq(statements):
            return [*in_sequence(statements, facts)]
        case For():
            bounds = (node.start, node.stop, node.step)
            return [*[(bound, facts) for bound in bounds], (node.body, facts.inside(node))]
        case Let(IndexVar() as var, Index() as value, body):
            return [(value, facts), (body, facts.let(var, value))]
        case Allocate(buffer, body):
            return [(buffer, facts), (body, facts.allocated(node))]
        case Block():
            inner = facts.assume(node.predicate)
            for axis in node.axes:
                # An axis that is bound to itself is an error, which blocks_to_opaque reports.
                inner = inner if axis.var in axis.binding.free else inner.let(axis.var, axis.binding)
            return [(child, inner if isinstance(child, Stmt) else facts) for child in node.children()]
        case _:
            return [(child, facts) for child in node.children()]


def in_sequence(statements: Iterable[Stmt], facts: Facts) -> list[tuple[Stmt, Facts]]:
    """Each of the statements, which run in turn, with the facts that hold before it."""
    scoped = []
    for stmt in statements:
        scoped.append((stmt, facts))
        facts = facts.assume(stmt.condition) if isinstance(stmt, Assert) else facts
    return scoped


def map_in_scope(stmt: Stmt, facts: Facts, visit: Callable[[Stmt, Facts], Stmt]) -> Stmt:
    """`stmt` with `visit` applied to the statements directly inside it."""
    if isinstance(stmt, Store):
        return stmt
    new: list[Any] = [
        visit(child, known) if isinstance(child, Stmt) else child
        for child, known in children_in_scope(stmt, facts)
    ]
    result: Stmt = with_children(stmt, new)
    return result


def walk_in_scope(root: Node, facts: Facts, having: int) -> Iterator[tuple[Node, Facts]]:
    """Every store, and every evaluated node with one of the traits `having`, once for each set of facts."""
    seen: set[tuple[Node, Facts]] = set()
    pending = [(root, facts)]
    while pending:
        node, known = entry = pending.pop()
        wanted = node.traits & having or (isinstance(node, Stmt) and node.writes)
        if wanted and entry not in seen and not isinstance(node, Assume | Region):
            seen.add(entry)
            yield entry
            pending.extend(reversed(children_in_scope(node, known)))


def in_bounds(access: Load | Store) -> Expr:
    """The condition for an access to lie within the shape of its buffer."""
    axes = zip(access.indices, access.buffer.shape, spare_lanes(access), strict=True)
    return all_of([in_range(index, extent - spare) for index, extent, spare in axes])


def spare_lanes(access: Load | Store) -> list[int]:
    """For each axis, how many elements past its index a vector access reaches."""
    lanes = access.lanes if isinstance(access, Load) else access.value.dtype.lanes
    return [0] * (len(access.indices) - 1) + [lanes - 1] if access.indices else []


def may_trap(root: Node, facts: Facts) -> bool:
    """False only if evaluating `root` under `facts` cannot raise."""
    for node, known in walk_in_scope(root, facts, Trait.LOAD | Trait.TRAP):
        match node:
            case Load() | Store():
                traps = not known.proves(in_bounds(node))
            case FloorDiv(_, divisor):
                traps = not (known.is_positive(divisor) or known.proves(ne(divisor, 0)))
            case Widen(value):
                traps = max(map(abs, known.value_bounds(value))) > MAX_LOADED_INDEX
            case Binary():
                traps = node.may_divide_by_zero
            case For():
                traps = not node.step.value
            case _:
                traps = isinstance(node, Checked | Assert | Sync)
        if traps:
            return True
    return False
