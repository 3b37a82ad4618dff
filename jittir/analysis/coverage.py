"""Which part of a buffer a scope touches, and whether it writes all of that before reading it.

A buffer that is certain to be written in full needs no clearing first.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from jittir.analysis.boxes import is_overwritten_first
from jittir.analysis.canonical import normalized, without_blocks
from jittir.analysis.sequence import accesses_to, uses
from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope, in_bounds, map_in_scope, spare_lanes, walk_in_scope
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ONE, ZERO, Index, as_index
from jittir.ir.logic import all_of, conjuncts, ge, lt, untagged
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Allocate, Assume, For, If, Let, Seq, Stmt, Store
from jittir.ir.traverse import rewrite, substitute, walk_statements
from jittir.limits import MAX_LOCAL_EXTENT
from jittir.support.stack import deep_recursion


@deep_recursion()
def fully_written(func: PrimFunc) -> frozenset[Storage]:
    """The parameters of which every element is stored to whenever `func` returns normally."""
    body, facts = without_blocks(normalized(func.body)), Facts.at_entry(func)
    return frozenset(
        buffer.storage
        for buffer in func.buffers
        if any(_covers(store, path, facts) for store, path in _stores(buffer, body, ()))
        or is_overwritten_first(buffer, body, facts, unread=False)
    )


def is_written_before_read(buffer: Buffer, body: Stmt, facts: Facts) -> bool:
    """Whether the first statement to touch `buffer` fills it, storing to each element before it loads it."""
    while isinstance(body, Seq | Allocate | Let) and not body.traits & Trait.JUMP:
        users = [
            (child, known) for child, known in children_in_scope(body, facts) if uses(child, buffer.storage)
        ]
        if not users or not isinstance(users[0][0], Stmt):
            return False
        body, facts = users[0][0], users[0][1]
    first = next(_stores(buffer, body, ()), None)
    if first is None or not _covers(*first, facts):
        return False
    store = first[0]
    accesses = accesses_to(buffer.storage, body)
    return (
        accesses[0] == store
        and buffer.storage not in store.free
        and all(access.buffer == buffer and access.indices == store.indices for access in accesses)
    )


def _stores(
    buffer: Buffer, stmt: Stmt, path: tuple[For | Expr, ...]
) -> Iterator[tuple[Store, tuple[For | Expr, ...]]]:
    """Stores to `buffer`, each with the loops and guards that decide whether it runs."""
    if buffer.storage not in stmt.writes or stmt.traits & Trait.JUMP:
        return
    match stmt:
        case Store() if stmt.buffer == buffer:
            yield stmt, path
        case Seq(statements):
            for inner in statements:
                yield from _stores(buffer, inner, path)
        case For() if stmt.is_normal:
            yield from _stores(buffer, stmt.body, (*path, stmt))
        case If(condition, then, otherwise) if otherwise == PASS:
            yield from _stores(buffer, then, (*path, condition))
        case Let() | Allocate():
            yield from _stores(buffer, stmt.body, path)


def _covers(store: Store, path: tuple[For | Expr, ...], facts: Facts) -> bool:
    """Whether each index, like `8 * i + j`, takes every value of its axis, and no guard skips an element."""
    loops = {step.var: step for step in path if isinstance(step, For)}
    guards = [step for step in path if not isinstance(step, For)]
    variables = frozenset(loops)
    if any(not variables.isdisjoint(loop.stop.free) for loop in loops.values()):
        return False
    facts = facts.assume(all_of([ge(extent, 1) for extent in store.buffer.shape]))
    for index, extent in zip(store.indices, store.buffer.shape, strict=True):
        reach: Index = ONE
        for atom, k in sorted(index.terms.items(), key=lambda term: term[1]):
            loop = next((loops.pop(var) for var in list(loops) if var is atom), None)
            if loop is None or (reach.value != k and loop.stop.value != 1):
                return False
            reach = reach * loop.stop
        if index.constant or not facts.proves(ge(reach, extent)):
            return False
    # The loops that are left repeat the store, so it is enough that their first iteration makes it.
    first = dict.fromkeys(loops, ZERO)
    inside = [lt(index, extent) for index, extent in zip(store.indices, store.buffer.shape, strict=True)]
    tests = [untagged(test) for guard in guards for test in conjuncts(untagged(substitute(guard, first)))]
    return all(facts.is_positive(loop.stop) for loop in loops.values()) and all(
        test in inside or facts.proves(test) for test in tests
    )


class Span(NamedTuple):
    start: Index
    extent: Index


def is_filled_first(buffer: Buffer, scope: Stmt, facts: Facts) -> bool:
    """Whether `scope` writes each element of `buffer` before reading it, as a whole or a tile at a time."""
    if is_written_before_read(buffer, scope, facts):
        return True
    is_outermost = True
    while users := [scoped for scoped in children_in_scope(scope, facts) if uses(scoped[0], buffer.storage)]:
        inner, known = users[0]
        if not isinstance(scope, Seq | Allocate | Let | For) or not isinstance(inner, Stmt):
            return False
        if isinstance(scope, For):
            if is_outermost and buffer.storage not in fully_written(PrimFunc("", (buffer,), scope)):
                return False
            is_outermost = False
            spans = footprint(buffer, inner, known)
            if spans and rebased(buffer, inner, spans, known).contents == "unset":
                return True
        elif len(users) > 1 and not is_outermost:
            return False
        scope, facts = inner, known
    return False


def footprint(buffer: Buffer, scope: Stmt, facts: Facts) -> list[Span] | None:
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


def _span(axis: int, accesses: list[tuple[Load | Store, Facts]], scope: Stmt, facts: Facts) -> Span:
    first = accesses[0][0]
    whole = first.buffer.shape[axis]
    invariant = {
        atom: k
        for atom, k in first.indices[axis].terms.items()
        if atom.free <= scope.free and not atom.traits & Trait.MAY_FAIL
    }
    base = Index(0, invariant)
    offsets = [(known.bounds(node.indices[axis] - base), spare_lanes(node)[axis]) for node, known in accesses]
    low = min(bounds[0] for bounds, _ in offsets)
    extent = max(bounds[1] + spare for bounds, spare in offsets) - low + 1
    is_tile = bool(invariant) and whole.value is None and extent <= MAX_LOCAL_EXTENT
    if extent > 0 and (is_tile or facts.proves(lt(extent, whole))):
        return Span(base + low, as_index(extent))
    return Span(ZERO, whole)


def rebased(buffer: Buffer, scope: Stmt, spans: list[Span], facts: Facts) -> Allocate:
    """`scope` with a buffer of its own, as large as `spans`, in place of `buffer`."""
    small = replace(buffer, shape=tuple(span.extent for span in spans))

    def rule(node: Node) -> Node | None:
        if not isinstance(node, Load | Store) or node.buffer != buffer:
            return None
        indices = [index - span.start for index, span in zip(node.indices, spans, strict=True)]
        # The coverage test recognises the index of an axis with one element only as a literal 0.
        indices = [
            ZERO if span.extent.value == 1 and not index.traits & Trait.MAY_FAIL else index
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
