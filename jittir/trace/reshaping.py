"""Stores straight into the reshaped form of an array that loops fill.

    A[i, j, k] = ...
    B[r, k] = A[r // n, r % n, k]        ->        B[i * n + j, k] = ...

The passes can inline a stage into its reader, but not a reader into a sequence of stores.
"""

from __future__ import annotations

from dataclasses import replace

from jittir.analysis.nests import perfect_nest
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.index import ONE, ZERO, Index
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Allocate, Block, Store
from jittir.ir.traverse import rewrite
from jittir.trace.entries import Entry, reads_of, writes_of
from jittir.trace.program import Point, Program, Shape


def without_reshapes(entries: list[Entry], program: Program) -> list[Entry]:
    written: set[Name] = set()
    filled: set[Name] = set()
    """The arrays that a loop or several statements write."""
    position = 0
    while position < len(entries):
        entry, position = entries[position], position + 1
        if entry.bodies or not written.isdisjoint(entry.stmt.writes):
            filled |= writes_of(entry)
        written |= entry.stmt.writes & program.mutable
        if entry.bodies or filled.isdisjoint(entry.stmt.free) or not (move := _as_reshape(entry)):
            continue
        (target, source), later = move, entries[position:]
        is_final = not any(source.storage in writes_of(each) for each in later)
        if is_final and program.is_computed(source) and target.storage in program.stages:
            earlier, later = (_relabelled(part, source, target) for part in (entries[: position - 1], later))
            # An inlined kernel may have a view of its own, which has to keep the source.
            if not any(source.storage in reads_of(each) for each in earlier + later):
                entries, position = earlier + later, len(earlier)
                program.mutable.add(target.storage)
                filled.add(target.storage)
    return entries


def _as_reshape(entry: Entry) -> tuple[Buffer, Buffer] | None:
    """The target and the source of a stage that only joins neighbouring axes, if any."""
    nest = perfect_nest(entry.stmt)[1]
    store = nest.body if isinstance(nest, Block) else None
    if not isinstance(store, Store) or not isinstance(load := store.value, Load):
        return None
    target, source = store.buffer, load.buffer
    is_in_order = _offset(store.indices, target.shape) == _offset(load.indices, source.shape)
    return (target, source) if is_in_order and _joined(load.indices, source, target) is not None else None


def _offset(point: Point, shape: Shape) -> Index:
    offset = ZERO
    for index, extent in zip(point, shape, strict=True):
        offset = offset if extent == ONE else offset * extent + index
    return offset


def _joined(point: Point, source: Buffer, target: Buffer) -> Point | None:
    """Where the element of `source` at `point` lies in `target`. None if that would take a division."""
    pending = [(index, extent) for index, extent in zip(point, source.shape, strict=True) if extent != ONE]
    joined = []
    for wanted in target.shape:
        offset, count = ZERO, ONE
        while count != wanted:
            if not pending:
                return None
            index, extent = pending.pop(0)
            offset, count = offset * extent + index, count * extent
        joined.append(offset)
    return None if pending else tuple(joined)


def _relabelled(entries: list[Entry], source: Buffer, target: Buffer) -> list[Entry]:
    def rule(node: Node) -> Node | None:
        if isinstance(node, Load | Store) and node.buffer == source:
            return replace(node, buffer=target, indices=_joined(node.indices, source, target) or ())
        return None

    result = []
    for entry in entries:
        if entry.is_binding and isinstance(stmt := entry.stmt, Allocate):
            moved = replace(entry, stmt=replace(stmt, buffer=target)) if stmt.buffer == source else entry
            result += [moved] if stmt.buffer != target else []
        elif source.storage in reads_of(entry) | writes_of(entry):
            inner = entry.with_bodies(lambda body: _relabelled(body, source, target))
            result.append(replace(inner, stmt=rewrite(entry.stmt, rule), copies=None, fills=None))
        else:
            result.append(entry)
    return result
