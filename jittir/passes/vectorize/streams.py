"""Decides whether interleaved stores are computed in their own order, or one stream at a time.

A stream is what one store writes as the moving variable advances, such as the red channel of an image.
"""

from __future__ import annotations

from collections import Counter

from jittir.analysis.nests import step_along
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.ir.expr import Select
from jittir.ir.index import IndexVar, Widen
from jittir.ir.node import Trait
from jittir.ir.stmt import Store
from jittir.ir.traverse import loads_of, walk
from jittir.passes.vectorize.tile import Cell, Point


def along_streams(store: Store, point: Point, moving: IndexVar) -> list[IndexVar]:
    """`moving`, and a short loop that steps through whole pixels within it, as after a split by 2."""
    steps = {var: step_along(store, var) or 0 for var in point if var is not moving}
    inner = max(steps, key=steps.__getitem__, default=None)
    is_chosen_by = any(
        isinstance(n, Select) and inner in n.condition.free for n in walk(store.value, Trait.TEST)
    )
    return [moving] if inner is None or steps[inner] < 2 or is_chosen_by else [moving, inner]


def is_cheaper_in_streams(wanted: list[list[Cell]], moving: IndexVar) -> bool:
    """Whether computing in the order of the stores would waste lanes, or shuffle data before narrowing it."""
    shares = Counter([store for cells in wanted for store, _ in cells])
    are_interleaved = any(len({point[moving] for _, point in cells}) < len(cells) for cells in wanted)
    if not are_interleaved or len({store.buffer.dtype for store in shares}) > 1:
        return False
    if any(_has_absent_streams(*cell, moving) for cell in dict(wanted[0]).items()):
        return True
    if any(_looks_up_a_row(store, point, moving) for store, point in dict(wanted[0]).items()):
        return True
    # In store order, each vector runs the arithmetic of every store and keeps only some lanes of each.
    costs = {store: cost_of(store.value, ARITHMETIC) for store in shares}
    in_store_order = sum(costs.values()) * shares.total()
    in_streams = sum(costs[store] * shares[store] for store in shares)
    if in_streams and in_store_order >= 2 * in_streams:
        return True
    streamed = [(store, load) for store in shares for load in loads_of(store.value) if moving in load.free]
    return bool(streamed) and all(
        step_along(load, moving) == 1 and load.dtype.bits > store.buffer.dtype.bits
        for store, load in streamed
    )


def _looks_up_a_row(store: Store, point: Point, moving: IndexVar) -> bool:
    """Whether each stream has its own column of a table with byte keys, as the colours of a palette have."""
    channels = point.keys() - {moving}
    return any(
        isinstance(atom, Widen)
        and moving in atom.free
        and atom.value.dtype.bits == 8
        and any(other is not atom and not channels.isdisjoint(other.free) for other in index.terms)
        for load in (loads_of(store.value) if store.traits & Trait.WIDEN else ())
        for index in load.indices
        for atom in index.terms
    )


def _has_absent_streams(store: Store, point: Point, moving: IndexVar) -> bool:
    """Whether sizes decide which streams are read. A vector of one stream can then be skipped as a whole."""
    guards = [
        n.condition for n in walk(store.value, Trait.TEST) if isinstance(n, Select) and n.traits & Trait.LOAD
    ]
    return any(
        moving not in test.free and not test.free.isdisjoint(point) and not test.free <= point.keys()
        for test in guards
    )
