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
from typing import NamedTuple

from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope, in_bounds, map_in_scope, spare_lanes, walk_in_scope
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO, Index, as_index, coefficient_of
from jittir.ir.logic import lt
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Allocate, Assume, For, If, Let, Stmt, Store, While, seq, statements_of
from jittir.ir.traverse import rewrite, walk_statements, with_children
from jittir.options import Options
from jittir.passes.coverage import is_written_before_read
from jittir.passes.sequence import uses

MAX_TILE = 1 << 16
"""The longest constant extent that may stand in for a symbolic one."""
MIN_WORTHWHILE = 8
"""Elements. A loop that allocates is not vectorized, and one with less than this inside should be."""


class _Span(NamedTuple):
    start: Index
    extent: Index


def shrink_temporaries(func: PrimFunc, options: Options) -> PrimFunc:
    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        if not _allocates(stmt):
            return stmt
        stmt = map_in_scope(stmt, facts, visit)
        return _shrunk(stmt, facts) if _is_array(stmt) and isinstance(stmt, Allocate) else stmt

    if func.body.traits & Trait.SYNC or not _allocates(func.body):
        return func
    return func.with_body(visit(func.body, Facts.at_entry(func)))


def _is_array(stmt: Stmt) -> bool:
    return isinstance(stmt, Allocate) and bool(stmt.buffer.shape) and not isinstance(stmt.contents, bytes)


def _allocates(stmt: Stmt) -> bool:
    return any(map(_is_array, walk_statements(stmt)))


def _shrunk(allocation: Allocate, facts: Facts) -> Stmt:
    buffer, body = allocation.buffer, allocation.body
    if sunk := _sunk(buffer, body, facts, is_fresh=True, has_shrunk=False):
        return sunk
    spans = _spans(buffer, body, facts) if allocation.contents == "zeros" else None
    return _rebased(buffer, body, spans, facts) if spans else allocation


def _sunk(buffer: Buffer, stmt: Stmt, facts: Facts, is_fresh: bool, has_shrunk: bool) -> Stmt | None:
    """`stmt` with `buffer` allocated, smaller, in one of its loops. `is_fresh`: nothing has used it yet."""
    children = children_in_scope(stmt, facts)
    users = [k for k, (child, _) in enumerate(children) if _uses(child, buffer)]
    if len(users) != 1 or isinstance(stmt, While):
        return None
    inner, known = children[users[0]]
    if not isinstance(inner, Stmt):
        return None
    result = _per_iteration(buffer, stmt, known, is_fresh, has_shrunk) if isinstance(stmt, For) else None
    result = result or _sunk(buffer, inner, known, is_fresh and not isinstance(stmt, For), has_shrunk)
    if result is None:
        return None
    rebuilt: Stmt = with_children(stmt, [result if k in users else c for k, (c, _) in enumerate(children)])
    return rebuilt


def _uses(node: Node, buffer: Buffer) -> bool:
    return uses(node, buffer.storage) if isinstance(node, Stmt) else buffer.storage in node.free


def _per_iteration(buffer: Buffer, loop: For, facts: Facts, is_fresh: bool, has_shrunk: bool) -> Stmt | None:
    """The body of `loop` with a buffer of its own, if no value passes from one iteration to another."""
    if buffer.storage not in loop.body.free or not (spans := _spans(buffer, loop.body, facts)):
        return None
    local = _rebased(buffer, loop.body, spans, facts)
    if local.contents != "unset" and not (is_fresh and any(_steps_clear(span, loop) for span in spans)):
        return None
    size = local.buffer.size.value
    if size == 1:
        return _as_let(local)
    if size is not None and size < MIN_WORTHWHILE and has_shrunk:
        return None
    return _sunk(local.buffer, local.body, facts, is_fresh=True, has_shrunk=True) or local


def _steps_clear(span: _Span, loop: For) -> bool:
    """Whether no two iterations have an element of this axis in common."""
    step = coefficient_of(span.start, loop.var)
    return step is not None and abs(step.value or 0) >= (span.extent.value or MAX_TILE + 1)


def _spans(buffer: Buffer, scope: Stmt, facts: Facts) -> list[_Span] | None:
    """A box around all that one run of `scope` touches, if one smaller than the buffer can be found."""
    accesses = [
        (node, known)
        for node, known in walk_in_scope(scope, facts, Trait.LOAD)
        if isinstance(node, Load | Store) and node.buffer.storage is buffer.storage
    ]
    if not accesses or any(node.buffer != buffer for node, _ in accesses):
        return None
    if any(buffer.storage in stmt.free for stmt in walk_statements(scope) if isinstance(stmt, Assume)):
        return None
    spans = [_span(axis, accesses, scope, facts) for axis in range(len(buffer.shape))]
    if tuple(span.extent for span in spans) == buffer.shape:
        return None
    return spans if all(known.proves(in_bounds(node)) for node, known in accesses) else None


def _span(axis: int, accesses: list[tuple[Load | Store, Facts]], scope: Stmt, facts: Facts) -> _Span:
    first = accesses[0][0]
    whole = first.buffer.shape[axis]
    steady = {
        atom: k
        for atom, k in first.indices[axis].terms.items()
        if atom.free <= scope.free and not atom.traits & (Trait.LOAD | Trait.TRAP)
    }
    base = Index(0, steady)
    offsets = [(known.bounds(node.indices[axis] - base), spare_lanes(node)[axis]) for node, known in accesses]
    low = min(bounds[0] for bounds, _ in offsets)
    extent = max(bounds[1] + spare for bounds, spare in offsets) - low + 1
    is_tile = bool(steady) and whole.value is None and extent <= MAX_TILE
    if extent > 0 and (is_tile or facts.proves(lt(extent, whole))):
        return _Span(base + low, as_index(extent))
    return _Span(ZERO, whole)


def _rebased(buffer: Buffer, scope: Stmt, spans: list[_Span], facts: Facts) -> Allocate:
    small = replace(buffer, shape=tuple(span.extent for span in spans))

    def rule(node: Node) -> Node | None:
        if not isinstance(node, Load | Store) or node.buffer != buffer:
            return None
        indices = [index - span.start for index, span in zip(node.indices, spans, strict=True)]
        # Written out, so that an axis with one element is seen to be covered.
        indices = [
            ZERO if span.extent.value == 1 and not index.traits & (Trait.LOAD | Trait.TRAP) else index
            for index, span in zip(indices, spans, strict=True)
        ]
        return replace(node, buffer=small, indices=tuple(indices))

    is_filled = is_written_before_read(small, rewrite(_unclipped(buffer, scope, facts), rule), facts)
    return Allocate(small, rewrite(scope, rule), "unset" if is_filled else "zeros")


def _unclipped(buffer: Buffer, stmt: Stmt, facts: Facts) -> Stmt:
    """`stmt` without the guards that only keep a store within `buffer`: what they skip is never read."""
    if buffer.storage not in stmt.writes:
        return stmt
    if isinstance(stmt, If) and stmt.otherwise == PASS:
        stores = [s for s in walk_statements(stmt) if isinstance(s, Store) and s.buffer == buffer]
        if all(facts.assume(in_bounds(store)).proves(stmt.condition) for store in stores):
            return _unclipped(buffer, stmt.then, facts)
    return map_in_scope(stmt, facts, lambda inner, known: _unclipped(buffer, inner, known))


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
