"""Merges a few stores to one array into stages, which the passes can then fuse with what reads it.

    A[i] = 0                          A0[i] = 0
    A[j + 2] = X[j]        ->         A[i] = X[i - 2] if 2 <= i < n + 2 else A0[i]

A canvas then costs one pass, and no memory at all if it is only an intermediate result.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations

from jittir.analysis.nests import perfect_nest
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ONE, ZERO, Index, IndexVar, coefficient_of
from jittir.ir.logic import all_of, ge, in_range, le, select
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import PASS, Allocate, Block, Store
from jittir.ir.traverse import substitute
from jittir.limits import MAX_MERGED_STORES
from jittir.trace.entries import Entry, renamed, writes_of
from jittir.trace.program import Point, block
from jittir.trace.scopes import ScopedGuards


@dataclass(frozen=True, slots=True)
class _Span:
    """The positions `start + step * var` along one axis. Without a variable, there is only `start`."""

    start: Index
    count: Index = ONE
    step: int = 1
    var: IndexVar | None = None

    @property
    def cuts(self) -> tuple[Index, Index]:
        end = self.start + self.count * self.step
        return (self.start, end) if self.step > 0 else (end + 1, self.start + 1)


@dataclass(frozen=True, slots=True)
class _BoxStore:
    spans: tuple[_Span, ...]
    value: Expr

    def over(self, old: Buffer, point: Point) -> Expr:
        """The element at `point` after this store to `old`."""
        inside: list[Expr] = []
        bindings: dict[IndexVar, Index] = {}
        for index, span in zip(point, self.spans, strict=True):
            distance = (index - span.start) * (1 if span.step > 0 else -1)
            position = distance // abs(span.step)
            inside += [in_range(position, span.count), le(distance % abs(span.step), 0)]
            bindings |= {span.var: position} if span.var else {}
        return select(all_of(inside), substitute(self.value, bindings), Load(old, point))


def with_stores_merged(entries: list[Entry], guards: ScopedGuards) -> list[Entry]:
    writers: dict[Name, list[Entry]] = {}
    for entry in entries:
        for name in writes_of(entry):
            writers.setdefault(name, []).append(entry)
    remaining: dict[Name, int] = {}
    """For each array that is being merged: how many of its stores are still to come."""
    arrays: dict[Name, Buffer] = {}
    versions: dict[Name, Buffer] = {}
    result = []

    def new_version(array: Buffer) -> Buffer:
        version = versions[array.storage] = new_buffer(array.name, array.dtype, array.shape)
        result.append(Entry(Allocate(version, PASS), is_binding=True))
        return version

    for entry in entries:
        storage = next((name for name in entry.stmt.writes if name in versions), None)
        if (array := entry.fills) and _should_merge(array, stores := writers[array.storage][1:], guards):
            arrays[array.storage], remaining[array.storage] = array, len(stores)
            new_version(array)
            entry = replace(renamed(entry, versions), fills=None)
        elif storage is not None:
            store = _as_box_store(renamed(entry, versions))
            assert store is not None
            old, array = versions.pop(storage), arrays[storage]
            remaining[storage] -= 1
            entry = _as_stage(store, old, new_version(array) if remaining[storage] else array)
        else:
            entry = renamed(entry, versions)
        result.append(entry.with_bodies(lambda body: with_stores_merged(body, guards)))
    return result


def _as_stage(store: _BoxStore, old: Buffer, new: Buffer) -> Entry:
    return Entry(block("assign", new.shape, lambda point: Store(new, point, store.over(old, point))))


def _should_merge(array: Buffer, entries: list[Entry], guards: ScopedGuards) -> bool:
    if not 0 < len(entries) <= MAX_MERGED_STORES or any(guards.is_loaded(entry.stmt) for entry in entries):
        return False
    stores = [store for entry in entries if (store := _as_box_store(entry))]
    return len(stores) == len(entries) and all(
        _can_partition({cut for store in stores for cut in store.spans[axis].cuts}, extent, guards.facts)
        for axis, extent in enumerate(array.shape)
    )


def _can_partition(cuts: set[Index], extent: Index, facts: Facts) -> bool:
    """A loop is cut cheaply around one interval, or at points whose order is known."""
    inner = [cut for cut in cuts if not facts.proves(le(cut, 0)) and not facts.proves(ge(cut, extent))]
    pairs = combinations(inner, 2)
    return len(inner) <= 2 or all(facts.proves(le(a, b)) or facts.proves(le(b, a)) for a, b in pairs)


def _as_box_store(entry: Entry) -> _BoxStore | None:
    """None unless each of its loops steps along an axis of its own."""
    nest = perfect_nest(entry.stmt)[1]
    if entry.bodies or not isinstance(nest, Block) or not isinstance(nest.body, Store):
        return None
    counts = {axis.var: axis.stop for axis in nest.axes if axis.stop != ONE}
    store = substitute(nest.body, {axis.var: ZERO for axis in nest.axes if axis.stop == ONE})
    assert isinstance(store, Store)
    spans = []
    for index in store.indices:
        variables = [var for var in counts if var in index.free]
        if index.traits & Trait.LOAD or len(variables) > 1:
            return None
        if not variables:
            spans.append(_Span(index))
            continue
        [var] = variables
        step = coefficient_of(index, var)
        if step is None or not step.value:
            return None
        spans.append(_Span(index - step * var.index, counts[var], step.value, var))
    is_one_to_one = sorted(id(span.var) for span in spans if span.var) == sorted(map(id, counts))
    return _BoxStore(tuple(spans), store.value) if is_one_to_one else None
