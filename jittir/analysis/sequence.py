"""One scope seen as a list: the temporaries that it allocates, and the statements that it runs in turn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.logic import TRUE
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Allocate, Block, Seq, Stmt, Store, seq
from jittir.ir.traverse import walk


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
    body = seq(statements)
    for allocation in reversed(allocations):
        if uses(body, allocation.buffer.storage):
            body = Allocate(allocation.buffer, body, allocation.contents)
    return body


def uses(node: Node, storage: Name) -> bool:
    return storage in node.free or (isinstance(node, Stmt) and storage in node.writes)


def is_used_whole(buffer: Buffer, statements: Iterable[Stmt]) -> bool:
    """Whether nothing reaches the storage of `buffer` through another view."""
    users = [stmt for stmt in statements if uses(stmt, buffer.storage)]
    return all(access.buffer == buffer for stmt in users for access in accesses_to(buffer.storage, stmt))


def accesses_to(storage: Name, stmt: Stmt) -> list[Load | Store]:
    return [node for node in walk(stmt) if isinstance(node, Load | Store) and node.buffer.storage is storage]
