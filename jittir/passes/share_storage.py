"""Lets temporaries whose lifetimes do not overlap use the same memory, and frees each after its last use.

A = f(X); B = g(A); C = h(B); Y = k(C)      ->      A = f(X); B = g(A); A = h(B); Y = k(A)
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

from jittir.analysis.dependence import is_independent
from jittir.analysis.nests import INTERLEAVES
from jittir.analysis.sequence import flatten, is_used_whole, unflatten, uses
from jittir.analysis.stages import cleared
from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope
from jittir.cost.estimate import Estimate
from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.ir.stmt import Allocate, Assert, Assume, For, Stmt, seq
from jittir.ir.traverse import map_substatements, replace_nodes, walk_statements
from jittir.options import Options


@dataclass(slots=True)
class _Slot:
    """Memory that is in use from statement `first` to statement `last`, by its buffers in turn."""

    allocation: Allocate
    first: int
    last: int
    buffers: list[Buffer]


def share_storage(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def visit(scope: Stmt) -> Stmt:
        if sum(isinstance(stmt, Allocate) for stmt in walk_statements(scope)) < 2:
            return scope
        allocations, statements = flatten(scope)
        statements = [map_substatements(stmt, visit) for stmt in statements]
        slots = _slots(allocations, statements, options.tuning.min_shared_bytes)
        for slot in slots:
            if len(slot.buffers) > 1:
                names = ", ".join(dict.fromkeys(buffer.name for buffer in slot.buffers))
                notes.append(f"{len(slot.buffers)} temporaries share one storage: {names}")
                _redirect_to_slot(slot, statements)
        result = _scoped(slots, statements, 0, len(statements))
        return scope if result == scope else result

    return func.with_body(_reused_between_turns(visit(func.body), Facts.at_entry(func), options), notes)


def _reused_between_turns(stmt: Stmt, facts: Facts, options: Options) -> Stmt:
    """Allocates large temporaries before a serial loop. In it, each turn would fault their pages in again."""
    if not any(isinstance(inner, Allocate) for inner in walk_statements(stmt)):
        return stmt
    stmt = map_in_scope(stmt, facts, lambda inner, known: _reused_between_turns(inner, known, options))
    if not isinstance(stmt, For) or stmt.annotations.get(INTERLEAVES):
        return stmt
    typical = Estimate(facts)
    allocations, statements = flatten(stmt.body)
    large = [
        each
        for each in allocations
        if each.contents == "unset"
        and each.buffer.free <= stmt.free
        and typical.of(each.buffer.size) * each.buffer.dtype.itemsize > options.machine.l2_bytes
    ]
    if not large or is_independent(stmt, facts):
        return stmt
    body = unflatten([each for each in allocations if each not in large], statements)
    return unflatten(large, [replace(stmt, body=body)])


def _slots(allocations: list[Allocate], statements: list[Stmt], min_bytes: int) -> list[_Slot]:
    """A buffer that reuses a slot, and must start as zeros, gets a loop in `statements` that clears it."""
    lifetimes = [
        _Slot(allocation, users[0], users[-1], [allocation.buffer])
        for allocation in allocations
        if (users := [k for k, stmt in enumerate(statements) if uses(stmt, allocation.buffer.storage)])
    ]
    slots: list[_Slot] = []
    shareable: list[_Slot] = []
    for new in sorted(lifetimes, key=lambda slot: slot.first):
        buffer = new.allocation.buffer
        can_share = _is_worth_sharing(new.allocation, min_bytes) and is_used_whole(buffer, statements)
        free = [slot for slot in shareable if slot.last < new.first and _fits(buffer, slot.allocation.buffer)]
        if can_share and free:
            if new.allocation.contents == "zeros":
                statements[new.first] = seq([cleared(buffer), statements[new.first]])
            slot = min(free, key=lambda slot: abs(_bytes(slot.allocation.buffer) - _bytes(buffer)))
            slot.last = new.last
            slot.buffers.append(buffer)
            if _bytes(buffer) > _bytes(slot.allocation.buffer):
                slot.allocation = replace(slot.allocation, buffer=buffer)
        else:
            slots.append(new)
            shareable += [new] if can_share else []
    return slots


def _bytes(buffer: Buffer) -> int:
    """The size of `buffer`, or 0 if it is symbolic."""
    return prod(max(extent.value or 0, 0) for extent in buffer.shape) * buffer.dtype.itemsize


def _is_worth_sharing(allocation: Allocate, min_bytes: int) -> bool:
    is_large = allocation.buffer.free or _bytes(allocation.buffer) >= min_bytes
    return bool(is_large) and not isinstance(allocation.contents, bytes)


def _fits(buffer: Buffer, owner: Buffer) -> bool:
    return (buffer.shape, buffer.dtype) == (owner.shape, owner.dtype) or not (buffer.free or owner.free)


def _redirect_to_slot(slot: _Slot, statements: list[Stmt]) -> None:
    owner = slot.allocation.buffer
    views = {
        buffer: owner
        if (buffer.shape, buffer.dtype) == (owner.shape, owner.dtype)
        else replace(buffer, storage=owner.storage)
        for buffer in slot.buffers
    }
    for position in range(slot.first, slot.last + 1):
        statements[position] = replace_nodes(statements[position], views)


def _scoped(slots: list[_Slot], statements: list[Stmt], start: int, stop: int) -> Stmt:
    """`statements[start:stop]`, with each slot allocated around as few of them as nesting allows."""
    parts: list[Stmt] = []
    pending = sorted(slots, key=lambda slot: (slot.first, -slot.last))
    while pending:
        group = [pending.pop(0)]
        first, end = group[0].first, group[0].last + 1
        while True:
            # What an assertion establishes is known only within its own scope.
            if any(isinstance(stmt, Assert | Assume) for stmt in statements[first:end]):
                end = stop
            if not pending or pending[0].first >= end:
                break
            group.append(pending.pop(0))
            end = max(end, group[-1].last + 1)
        outer = _outermost(group, (first + end - 1) / 2)
        body = _scoped([slot for slot in group if slot is not outer], statements, first, end)
        parts += [*statements[start:first], replace(outer.allocation, body=body)]
        start = end
    return seq([*parts, *statements[start:stop]])


def _outermost(group: list[_Slot], middle: float) -> _Slot:
    """The longest-lived slot. A tie goes to the middle one, so that those on its two sides need not nest."""
    return min(group, key=lambda slot: (slot.first - slot.last, abs((slot.first + slot.last) / 2 - middle)))
