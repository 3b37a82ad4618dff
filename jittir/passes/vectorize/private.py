"""Scalar expansion: gives each lane its own copy of a variable that a loop's body allocates.

    for i in range(n):                         for i in range(n):
        s = T.alloc_buffer(())                     s = T.alloc_buffer((n,))
        ... s[()] ...                  ->          ... s[i] ...

The accesses are then vectorized like any others, and afterwards each allocation is cut down to the lanes that
it holds. So a sum stays in registers until it has been rounded and stored.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from jittir.analysis.sequence import accesses_to
from jittir.arith.scope import spare_lanes
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.index import ONE, ZERO, Index, as_index
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import Allocate, For, Stmt, Store
from jittir.ir.traverse import map_substatements, rewrite


def with_private_lanes(root: Stmt, vectorize: Callable[[Stmt], Stmt]) -> Stmt:
    originals: dict[Name, Buffer] = {}

    def expanded(stmt: Stmt, loops: tuple[For, ...]) -> Stmt:
        if not stmt.traits & Trait.LOOP:
            return stmt
        inner = (*loops, stmt) if isinstance(stmt, For) else loops
        stmt = map_substatements(stmt, lambda child: expanded(child, inner))
        if not (isinstance(stmt, Allocate) and loops and not stmt.buffer.shape and stmt.contents == "unset"):
            return stmt
        accesses = accesses_to(stmt.buffer.storage, stmt.body)
        if any(access.buffer != stmt.buffer for access in accesses):
            return stmt
        originals[stmt.buffer.storage] = stmt.buffer
        position, count = _place_in(loops)
        return _moved(stmt, replace(stmt.buffer, shape=(count,)), lambda _: (position,))

    def contracted(stmt: Stmt) -> Stmt:
        stmt = map_substatements(stmt, contracted)
        if not (isinstance(stmt, Allocate) and (original := originals.get(stmt.buffer.storage))):
            return stmt
        if stmt.buffer == original:  # A copy of the loop's body that was left as it was.
            return stmt
        accesses = accesses_to(original.storage, stmt.body)
        start = min([access.indices[0] for access in accesses], key=lambda index: index.constant)
        count = 1 + max((access.indices[0] - start).constant + spare_lanes(access)[0] for access in accesses)
        if count == 1:
            return _moved(stmt, original, lambda _: ())
        return _moved(stmt, replace(original, shape=(as_index(count),)), lambda at: (at[0] - start,))

    result = vectorize(expanded(root, ()))
    return contracted(result) if originals else result


def _place_in(loops: tuple[For, ...]) -> tuple[Index, Index]:
    """The number of an iteration, and how many there are, over the loops that one vector could span."""
    position, count = ZERO, ONE
    for loop in reversed(loops):
        position, count = position + loop.var.index * count, count * loop.stop
        if count.terms:
            break
    return position, count


def _moved(
    allocation: Allocate, buffer: Buffer, indices: Callable[[tuple[Index, ...]], tuple[Index, ...]]
) -> Allocate:
    def rule(node: Node) -> Node | None:
        if isinstance(node, Load | Store) and node.buffer.storage is buffer.storage:
            return replace(node, buffer=buffer, indices=indices(node.indices))
        return None

    return Allocate(buffer, rewrite(allocation.body, rule), "unset")
