"""Whether several stores together write every element of a buffer, as tiles and borders do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from jittir.analysis.canonical import normalized, without_blocks
from jittir.analysis.sequence import uses
from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope
from jittir.ir.buffer import Buffer
from jittir.ir.index import ONE, ZERO, Index, IndexVar, coefficient_of
from jittir.ir.logic import all_of, ge, le
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, For, Let, Seq, Stmt, Store
from jittir.limits import MAX_UNWRITTEN_BOXES

Box: TypeAlias = tuple[tuple[Index, Index], ...]
"""A start and a stop for each axis."""


def write_all_of(buffer: Buffer, statements: Iterable[Stmt], facts: Facts) -> bool:
    """The statements must be normalized, and free of blocks."""
    facts = facts.assume(all_of([ge(extent, 1) for extent in buffer.shape]))
    unwritten = [tuple((ZERO, extent) for extent in buffer.shape)]
    for stmt in statements:
        for written in _written_boxes(buffer, stmt, (), facts):
            unwritten = [rest for box in unwritten for rest in _without(box, written, facts)]
            if not unwritten or len(unwritten) > MAX_UNWRITTEN_BOXES:
                return not unwritten
    return False


def is_overwritten_first(buffer: Buffer, body: Stmt, facts: Facts, unread: bool = True) -> bool:
    """Whether `body` writes all of `buffer`. With `unread`, it must do so before it reads any."""
    stores: list[Stmt] = []
    pending = [(body, facts)]
    while pending:
        stmt, known = pending.pop()
        if isinstance(stmt, Seq | Allocate | Let) and uses(stmt, buffer.storage):
            inner = [(child, at) for child, at in children_in_scope(stmt, known) if isinstance(child, Stmt)]
            if not (isinstance(stmt, Let) and buffer.storage in stmt.value.free):
                pending += inner[::-1]
                continue
        if stmt.traits & Trait.JUMP or (unread and buffer.storage in stmt.free):
            break
        if buffer.storage in stmt.writes:
            if not stores:
                facts = known
            stores.append(stmt)
    return write_all_of(buffer, (without_blocks(normalized(stmt)) for stmt in stores), facts)


def _written_boxes(buffer: Buffer, stmt: Stmt, loops: tuple[For, ...], facts: Facts) -> Iterator[Box]:
    if buffer.storage not in stmt.writes or stmt.traits & Trait.JUMP:
        return
    match stmt:
        case Store() if stmt.buffer == buffer and (box := _box_of(stmt, loops, facts)) is not None:
            yield box
        case Seq(statements):
            for inner in statements:
                yield from _written_boxes(buffer, inner, loops, facts)
        case For() if stmt.is_normal and not any(outer.var in stmt.stop.free for outer in loops):
            yield from _written_boxes(buffer, stmt.body, (*loops, stmt), facts)
        case Allocate() | Let() if isinstance(stmt, Allocate) or stmt.var not in stmt.body.free:
            yield from _written_boxes(buffer, stmt.body, loops, facts)


def _box_of(store: Store, loops: tuple[For, ...], facts: Facts) -> Box | None:
    """All that `store` writes, if along each axis its loops leave no gap, as those of `8 * i + j` do not."""
    counts = {loop.var: loop.stop for loop in loops}
    variables, box = frozenset(counts), []
    # A loop that alone steps along an axis may be empty, since the box then is too.
    alone = {atom for index in store.indices for atom in _lone_variable(index, variables)}
    if not all(facts.proves(ge(count, int(var not in alone))) for var, count in counts.items()):
        return None
    for index in store.indices:
        steps: dict[IndexVar, Index] = {}
        for var in [var for var in counts if var in index.free]:
            if (step := coefficient_of(index, var)) is None or step.free & variables:
                return None
            steps[var], index = step, index - step * var.index
        if index.free & variables or index.traits & Trait.LOAD:
            return None
        reach = ONE
        while steps:
            fitting = [
                var for var, step in steps.items() if facts.proves(all_of([ge(step, 0), le(step, reach)]))
            ]
            if not fitting:
                return None
            reach += steps.pop(fitting[0]) * (counts.pop(fitting[0]) - 1)
        box.append((index, index + reach))
    return tuple(box)


def _lone_variable(index: Index, variables: frozenset[IndexVar]) -> list[IndexVar]:
    used = [var for var in variables if var in index.free]
    return used if len(used) == 1 and index.terms.get(used[0]) == 1 else []


def _without(box: Box, written: Box, facts: Facts) -> list[Box]:
    """Boxes that hold all of `box` that lies outside `written`, and perhaps more."""

    def precedes(left: Index, right: Index) -> bool:
        return facts.proves(le(left, right))

    pairs = list(zip(box, written, strict=True))
    if any(precedes(stop, low) or precedes(high, start) for (start, stop), (low, high) in pairs):
        return [box]
    pieces, rest = [], list(box)
    for axis, ((start, stop), (low, high)) in enumerate(pairs):
        if not precedes(low, start):
            pieces.append((*rest[:axis], (start, low), *rest[axis + 1 :]))
            start = low
        if not precedes(stop, high):
            pieces.append((*rest[:axis], (high, stop), *rest[axis + 1 :]))
            stop = high
        rest[axis] = start, stop
    return pieces
