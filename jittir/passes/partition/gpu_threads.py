"""Partitioning of loops that a TVM schedule has bound to GPU blocks and threads.

A grid is launched whole, so such a loop cannot be cut. A loop over blocks gets a branch for its interior
instead, and a loop over threads is left alone, so that all the threads of a block reach each barrier.
"""

from __future__ import annotations

from jittir.ir.expr import Expr
from jittir.ir.node import Trait
from jittir.ir.stmt import For, If, Stmt, Sync
from jittir.ir.traverse import map_substatements, walk, walk_statements


def is_over_blocks(loop: For) -> bool:
    return loop.thread.startswith("blockIdx")


def is_over_threads(loop: For) -> bool:
    return loop.thread.startswith("threadIdx")


def must_stay_whole(loop: For) -> bool:
    """Whether `loop` runs over the threads of a block, or holds a reduction across them."""
    syncs = [node.name for node in walk(loop, Trait.SYNC) if isinstance(node, Sync)]
    return is_over_threads(loop) or "tvm_thread_allreduce" in syncs


def with_interior_branch(stmt: Stmt, interior: Expr) -> Stmt:
    """Branches inside the innermost bound loop, to two equal sides. Simplifying then clears the first."""
    if isinstance(stmt, For) and stmt.thread:
        binds_more = any(isinstance(inner, For) and inner.thread for inner in walk_statements(stmt.body))
        if not binds_more:
            return stmt.over(stmt.stop, If(interior, stmt.body, stmt.body))
    return map_substatements(stmt, lambda inner: with_interior_branch(inner, interior))
