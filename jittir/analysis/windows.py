"""Finds reductions over sliding windows, and the cheapest way to share work between neighbouring windows.

A sum over `X[i + a, j + b]` is a sum along j of sums along i. Along one axis, a window of 15 is five
spans of 3, each of which serves five windows. Spans are made of shorter spans in turn, so the work for
each element grows with the logarithm of the window.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import TypeAlias

from jittir.analysis.nests import count_bodies
from jittir.analysis.reductions import IDEMPOTENT, pairwise
from jittir.analysis.stages import Stage, as_updates
from jittir.ir.expr import BinaryOp, Expr, Load
from jittir.ir.index import Index, IndexVar
from jittir.ir.logic import minimum
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import Stmt
from jittir.ir.traverse import loads_of, replace_nodes, substitute, walk
from jittir.limits import MAX_SPAN_TERMS, MAX_WINDOW_LOADS

Formula: TypeAlias = Callable[[tuple[Index, ...]], Expr]
Define: TypeAlias = Callable[[tuple[Index, ...], Formula], Formula]
"""Makes a stage from its shape and its formula. The result reads it."""


@dataclass(frozen=True, slots=True)
class Slide:
    """The terms depend on `position` and `offset` only through `stride * position + offset`."""

    position: IndexVar
    offset: IndexVar
    stride: int


def looked_through(term: Expr, stages: Mapping[Name, Stage], wanted: Callable[[Load], bool]) -> Expr:
    """`term` with the formulas of the stages that it reads in place of the `wanted` loads, and so on.

    It tells what the term depends on. The `stages` must all have read their inputs in the same state.
    """
    budget = MAX_WINDOW_LOADS
    while True:
        known = {load: stage for load in loads_of(term) if (stage := stages.get(load.buffer.storage))}
        formulas = {
            load: stage.at(load.indices)
            for load, stage in known.items()
            if load.buffer == stage.buffer and load.lanes == 1 and wanted(load)
            if not stage.value.traits & Trait.WIDEN
        }
        if not formulas or (budget := budget - len(formulas)) < 0:
            return term
        term = replace_nodes(term, formulas, Trait.LOAD)


def behind_views(term: Expr, offsets: Sequence[IndexVar], stages: Mapping[Name, Stage]) -> Expr:
    """`term` as far back as it reads arrays that have an axis of their own for one of the `offsets`."""

    def has_own_axis(load: Load) -> bool:
        return any(index.terms and index.free <= set(offsets) for index in load.indices)

    return looked_through(term, stages, has_own_axis)


def windows_in(
    load: Load, positions: Collection[IndexVar], offsets: Collection[IndexVar]
) -> dict[IndexVar, int]:
    """The `offsets` that `load` adds to a multiple of one of the `positions`, each with that stride."""
    sums = [node.terms for node in walk(load) if isinstance(node, Index)]
    return {
        o: abs(terms[p]) for terms in sums for o in offsets for p in positions if o in terms and p in terms
    }


def longest_window(stmt: Stmt, stages: Mapping[Name, Stage]) -> int:
    """If `stmt` reduces windows, with or without weights, their longest side with a stride of 1. Else 0."""
    if count_bodies(stmt) != 2 or not (updates := as_updates(stmt)):
        return 0
    loops, _, store = updates
    positions = [loop.var for loop in loops if any(loop.var in index.free for index in store.indices)]
    lengths = {loop.var: loop.stop.value or 0 for loop in loops if loop.var not in positions}
    loads = loads_of(behind_views(store.value, list(lengths), stages))
    strides = [item for load in loads for item in windows_in(load, positions, lengths).items()]
    return max([lengths[offset] for offset, stride in strides if stride == 1], default=0)


def slides_of(term: Expr, positions: Sequence[IndexVar], offsets: Sequence[IndexVar]) -> list[Slide] | None:
    """A slide for each of the `offsets`, in the order of `positions`, if `term` has them all."""
    found: dict[IndexVar, Slide] = {}
    sums = [node for node in walk(term) if isinstance(node, Index)]
    for position in positions:
        pairs = [(each, var) for each in sums for var in offsets if {position, var} <= each.terms.keys()]
        for index, offset in pairs[:1]:
            stride = index.terms[position] // index.terms[offset]
            shifted = substitute(term, {position: position.index + 1, offset: offset.index - stride})
            if stride > 0 and shifted == term:
                found[offset] = Slide(position, offset, stride)
    return list(found.values()) if len(found) == len(offsets) else None


@dataclass(frozen=True)
class Window:
    """The reduction by `op` of `term` over the offsets of `slides`, at each point of the axes."""

    op: BinaryOp
    term: Expr
    axes: Mapping[IndexVar, Index]
    """Each with its extent, which must be positive for the position of a slide."""
    slides: Mapping[Slide, int]
    """Each with the length of the window."""
    store_cost: int
    """Of keeping an element for later, where taking a term costs 1."""

    @property
    def is_worth_factoring(self) -> bool:
        cost = -self.store_cost
        for slide, length in self.slides.items():
            cost = (cost + self.store_cost) * slide.stride + self._plan(slide, length)[0]
        return cost < prod(self.slides.values())

    def factored(self, define: Define) -> Formula:
        """The formula of the result, which reads stages that `define` makes."""
        shape = list(self.axes.values())
        for slide, length in self.slides.items():
            shape[self._axis(slide)] = (self.axes[slide.position] - 1) * slide.stride + length
        formula: Formula = self._source
        for slide, length in self.slides.items():
            axis, spans, shorter = self._axis(slide), {1: define(tuple(shape), formula)}, 1
            for span in self._plan(slide, length)[1]:
                extents = (*shape[:axis], shape[axis] - span + 1, *shape[axis + 1 :])
                joined = partial(self._joined, {shorter: spans[shorter]}, axis, 1, span)
                spans[span], shorter = define(extents, joined), span
            formula = partial(self._joined, spans, axis, slide.stride, length)
            shape[axis] = self.axes[slide.position]
        return formula

    def _axis(self, slide: Slide) -> int:
        return list(self.axes).index(slide.position)

    def _source(self, point: tuple[Index, ...]) -> Expr:
        """The term that all windows have at `point`, as the last window to hold it has it."""
        values = dict(zip(self.axes, point, strict=True))
        for slide in self.slides:
            at = values[slide.position]
            values[slide.position] = last = minimum(at // slide.stride, self.axes[slide.position] - 1)
            values[slide.offset] = at - last * slide.stride
        return substitute(self.term, values)

    def _joined(
        self, spans: Mapping[int, Formula], axis: int, stride: int, length: int, point: tuple[Index, ...]
    ) -> Expr:
        parts = [
            spans[span]((*point[:axis], point[axis] * stride + start, *point[axis + 1 :]))
            for start, span in _cover(length, tuple(spans), self.op in IDEMPOTENT)
        ]
        return pairwise(self.op, parts)

    def _plan(self, slide: Slide, length: int) -> tuple[int, tuple[int, ...]]:
        return _cheapest_spans(length, slide.stride, self.op in IDEMPOTENT, self.store_cost)


@cache
def _cheapest_spans(
    length: int, stride: int, may_overlap: bool, store_cost: int
) -> tuple[int, tuple[int, ...]]:
    """The cost of one window, and the spans to store on the way to it, which are powers of one radix."""
    plans: list[tuple[int, tuple[int, ...]]] = [(length, ())] if length <= MAX_SPAN_TERMS else []
    for radix in range(2, MAX_SPAN_TERMS + 1):
        spans: tuple[int, ...] = ()
        while radix ** (len(spans) + 1) < length:
            spans += (radix ** (len(spans) + 1),)
            if length // spans[-1] <= MAX_SPAN_TERMS:
                parts = len(_cover(length, (1, *spans), may_overlap))
                plans.append((len(spans) * (radix + store_cost) * stride + parts, spans))
    return min(plans)


def _cover(length: int, spans: tuple[int, ...], may_overlap: bool) -> list[tuple[int, int]]:
    """The start and span of each part of a window. `spans` ascend."""
    if may_overlap:
        return [(min(start, length - spans[-1]), spans[-1]) for start in range(0, length, spans[-1])]
    parts, start = [], 0
    for span in reversed(spans):
        while start + span <= length:
            parts.append((start, span))
            start += span
    return parts
