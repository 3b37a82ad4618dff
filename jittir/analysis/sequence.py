"""One scope seen as a list: the temporaries that it allocates, and the statements that it runs in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from jittir.arith.facts import Facts
from jittir.arith.scope import in_sequence, map_in_scope
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.logic import TRUE
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import Allocate, Block, Seq, Stmt, Store, seq
from jittir.ir.traverse import walk
from jittir.limits import MAX_NESTED_TEMPORARIES

_RUN = 64
"""Statements that share a set of allocations, in a scope with too many to put them all around the whole."""


def flatten(scope: Stmt) -> tuple[list[Allocate], list[Stmt]]:
    """The allocations, whose bodies are to be ignored, and the statements under them in order."""
    allocations: dict[Name, Allocate] = {}
    statements: list[Stmt] = []
    pending = [scope]
    while pending:
        match stmt := pending.pop():
            case Seq(parts):
                pending += reversed(parts)
            case Allocate(buffer, body) if buffer.storage not in allocations:
                allocations[buffer.storage] = stmt
                pending.append(body)
            case Block(_, (), body, predicate, None) if predicate == TRUE and not stmt.annotations:
                pending.append(body)
            case _:
                statements.append(stmt)
    return list(allocations.values()), statements


def unflatten(allocations: Sequence[Allocate], statements: Iterable[Stmt]) -> Stmt:
    """The inverse of `flatten`, less the temporaries that nothing uses."""
    statements = list(statements)
    if len(allocations) > MAX_NESTED_TEMPORARIES and len(statements) > _RUN:
        allocations, statements = _in_runs(allocations, statements)
    body = seq(statements)
    for allocation in reversed(allocations):
        if uses(body, allocation.buffer.storage):
            body = Allocate(allocation.buffer, body, allocation.contents)
    return body


def _in_runs(allocations: Sequence[Allocate], statements: list[Stmt]) -> tuple[list[Allocate], list[Stmt]]:
    """Each allocation is a level of nesting, so those that can go around a short run of statements do."""
    runs: dict[Name, int | None] = {}
    """The one run that uses each name, or None if several do."""
    for position, stmt in enumerate(statements):
        run = position // _RUN
        for name in stmt.free | stmt.writes:
            runs[name] = run if runs.get(name, run) == run else None
    local: dict[int | None, list[Allocate]] = {}
    for allocation in allocations:
        local.setdefault(runs.get(allocation.buffer.storage, -1), []).append(allocation)
    starts = range(0, len(statements), _RUN)
    scopes = [unflatten(local.get(k // _RUN, []), statements[k : k + _RUN]) for k in starts]
    return local.get(None, []), scopes


def map_scopes(
    stmt: Stmt, facts: Facts, change: Callable[[Allocate, list[Allocate], list[Stmt], Facts], Stmt | None]
) -> Stmt:
    """Applies `change` to each scope that has temporaries and loops, innermost first. None keeps a scope.

    `change` gets the original scope, its allocations, and its statements with their own scopes changed.
    """
    if not stmt.traits & Trait.LOOP:
        return stmt
    if not isinstance(stmt, Allocate):
        return map_in_scope(stmt, facts, lambda inner, known: map_scopes(inner, known, change))
    allocations, statements = flatten(stmt)
    inner = [map_scopes(part, known, change) for part, known in in_sequence(statements, facts)]
    if (changed := change(stmt, allocations, inner, facts)) is not None:
        return changed
    return stmt if inner == statements else unflatten(allocations, inner)


def uses(node: Node, storage: Name) -> bool:
    return storage in node.free or (isinstance(node, Stmt) and storage in node.writes)


def is_used_whole(buffer: Buffer, statements: Iterable[Stmt]) -> bool:
    """Whether nothing reaches the storage of `buffer` through another view."""
    users = [stmt for stmt in statements if uses(stmt, buffer.storage)]
    return all(access.buffer == buffer for stmt in users for access in accesses_to(buffer.storage, stmt))


def accesses_to(storage: Name, stmt: Stmt) -> list[Load | Store]:
    return [node for node in walk(stmt) if isinstance(node, Load | Store) and node.buffer.storage is storage]
