"""Moves each temporary into the loop in which its values live, and cuts it down to the part in use.

    S = T.alloc_buffer((n, 64))                 for i in range(n):
    for i in range(n):                              S = T.alloc_buffer((1, 64))
        for j in range(64):               ->        for j in range(64):
            S[i, j] = ...                               S[0, j] = ...
        ... S[i, k] ...                             ... S[0, k] ...

A temporary that may be accessed out of range stays as it is, so that the access can fail.
"""

from __future__ import annotations

from dataclasses import replace

from jittir.analysis.coverage import Span, footprint, is_filled_first, rebased
from jittir.analysis.sequence import uses
from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope, map_in_scope
from jittir.cost.tuning import Tuning
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import coefficient_of
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, For, Let, Stmt, Store, While, seq, statements_of
from jittir.ir.traverse import rewrite, walk_statements, with_children
from jittir.limits import MAX_LOCAL_EXTENT
from jittir.options import Options


def shrink_temporaries(func: PrimFunc, options: Options) -> PrimFunc:
    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        if not _allocates(stmt):
            return stmt
        stmt = map_in_scope(stmt, facts, visit)
        return (
            _shrunk(stmt, facts, options.tuning) if _is_array(stmt) and isinstance(stmt, Allocate) else stmt
        )

    if func.body.traits & Trait.SYNC or not _allocates(func.body):
        return func
    return func.with_body(visit(func.body, Facts.at_entry(func)))


def _is_array(stmt: Stmt) -> bool:
    return isinstance(stmt, Allocate) and bool(stmt.buffer.shape) and not isinstance(stmt.contents, bytes)


def _allocates(stmt: Stmt) -> bool:
    return any(map(_is_array, walk_statements(stmt)))


def _shrunk(allocation: Allocate, facts: Facts, tuning: Tuning) -> Stmt:
    buffer, body = allocation.buffer, allocation.body
    if sunk := _sunk(buffer, body, facts, tuning, is_fresh=True, has_shrunk=False):
        return sunk
    if allocation.contents == "unset" or is_filled_first(buffer, body, facts):
        return replace(allocation, contents="unset")
    spans = footprint(buffer, body, facts)
    return rebased(buffer, body, spans, facts) if spans else allocation


def _sunk(
    buffer: Buffer, stmt: Stmt, facts: Facts, tuning: Tuning, is_fresh: bool, has_shrunk: bool
) -> Stmt | None:
    """`stmt` with `buffer` allocated, smaller, in one of its loops. `is_fresh`: nothing has used it yet."""
    children = children_in_scope(stmt, facts)
    users = [k for k, (child, _) in enumerate(children) if uses(child, buffer.storage)]
    if len(users) != 1 or isinstance(stmt, While):
        return None
    inner, known = children[users[0]]
    if not isinstance(inner, Stmt):
        return None
    result = (
        _per_iteration(buffer, stmt, known, tuning, is_fresh, has_shrunk) if isinstance(stmt, For) else None
    )
    result = result or _sunk(buffer, inner, known, tuning, is_fresh and not isinstance(stmt, For), has_shrunk)
    if result is None:
        return None
    rebuilt: Stmt = with_children(stmt, [result if k in users else c for k, (c, _) in enumerate(children)])
    return rebuilt


def _per_iteration(
    buffer: Buffer, loop: For, facts: Facts, tuning: Tuning, is_fresh: bool, has_shrunk: bool
) -> Stmt | None:
    """The body of `loop` with a buffer of its own, if no value passes from one iteration to another."""
    if buffer.storage not in loop.body.free or not (spans := footprint(buffer, loop.body, facts)):
        return None
    local = rebased(buffer, loop.body, spans, facts)
    if local.contents != "unset" and not (
        is_fresh and any(_is_disjoint_across(span, loop) for span in spans)
    ):
        return None
    size = local.buffer.size.value
    if size == 1:
        return _as_let(local)
    if size is not None and size < tuning.min_loop_local_elements and has_shrunk:
        return None
    return _sunk(local.buffer, local.body, facts, tuning, is_fresh=True, has_shrunk=True) or local


def _is_disjoint_across(span: Span, loop: For) -> bool:
    """Whether no two iterations have an element of this axis in common."""
    step = coefficient_of(span.start, loop.var)
    return step is not None and abs(step.value or 0) >= (span.extent.value or MAX_LOCAL_EXTENT + 1)


def _as_let(scalar: Allocate) -> Stmt | None:
    """A single element that is stored once, ahead of all its reads, as a let: those can be vectorized."""
    buffer, statements = scalar.buffer, statements_of(scalar.body)
    position = next(k for k, stmt in enumerate(statements) if uses(stmt, buffer.storage))
    store, rest = statements[position], seq(statements[position + 1 :])
    if not isinstance(store, Store) or buffer.storage in store.free or buffer.storage in rest.writes:
        return None
    value = Var(buffer.name, buffer.dtype)
    rest = rewrite(rest, lambda node: value if isinstance(node, Load) and node.buffer == buffer else None)
    return seq([*statements[:position], Let(value, store.value, rest)])
