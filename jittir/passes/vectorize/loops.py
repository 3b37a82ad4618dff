"""Turns one loop into a loop over vectors, with a tail that is right for every extent."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import gcd

from jittir.analysis.dependence import INDEPENDENT
from jittir.analysis.nests import is_dense_along, step_along
from jittir.analysis.reductions import is_repeatable
from jittir.analysis.sequence import accesses_to
from jittir.arith.facts import Facts
from jittir.cost.machine import CHUNK_BYTES
from jittir.cost.tuning import Tuning
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Var
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.logic import ge, negate
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Allocate, Assert, For, If, Let, Seq, Stmt, Store, branch, seq
from jittir.ir.traverse import loads_of, map_substatements, substitute, walk_statements
from jittir.limits import MAX_STEP_CELLS
from jittir.options import Options
from jittir.passes.vectorize.checks import StepChecks
from jittir.passes.vectorize.gathers import GatherPlan
from jittir.passes.vectorize.pack import Packer
from jittir.passes.vectorize.steps import Steps, aligned_if_long, streamed_if_large
from jittir.passes.vectorize.tile import Addresses, Cell, NotVectorizable, Point, cells_of, runs_of
from jittir.support.bits import floor_power_of_two


def pack_tile(cells: list[Cell], packer: Packer) -> Stmt:
    addresses, vectors = packer.addresses, packer.vectors
    stores = dict(cells)
    if not all(addresses.is_regular(store, frozenset((*point, *vectors))) for store, point in stores.items()):
        raise NotVectorizable("it scatters to indices that are not linear")
    runs = runs_of(cells, addresses)
    for storage in {run.row.buffer.storage for run in runs}:
        rows = {run.row for run in runs if run.row.buffer.storage is storage}
        if (
            len(rows) > 1
            and len({(store, tuple(point)) for store, point in cells if storage in store.writes}) > 1
        ):
            raise NotVectorizable("its stores may overlap")
    if 2 * len(runs) > len(cells):
        raise NotVectorizable("its stores are not next to each other")
    may_overlap = all(store.writes.isdisjoint(store.free) for store in stores)
    return packer.stores(runs, may_overlap)


def unroll_factor(loop: For, vector_bytes: int, tuning: Tuning) -> int:
    """How many iterations it takes for the accesses that move along `loop` to fill their vectors."""
    cells = cells_of(loop.body)
    if cells is None:
        stores = [stmt for stmt in walk_statements(loop.body) if isinstance(stmt, Store)]
        updates = [store for store in stores if store.writes <= store.free and loop.body.traits & Trait.LOOP]
        lanes = max(vector_bytes // store.buffer.dtype.itemsize for store in updates or stores)
        is_dense = all(is_dense_along(load, loop.var) for load in loads_of(loop.body))
        return lanes * tuning.accumulators if loop.body.traits & Trait.LOOP and is_dense else lanes
    addresses = Addresses(None)
    factor, stored_bytes = 1, 0
    for run in runs_of(cells, addresses):
        length, itemsize = len(run.cells), run.row.buffer.dtype.itemsize
        lanes = vector_bytes // itemsize
        stored_bytes += length * itemsize
        if length < lanes and step_along(run.cells[0][0], loop.var) in (length, -length):
            factor = max(factor, lanes // gcd(lanes, length))
    for store, example in dict(cells).items():
        points = [point for other, point in cells if other == store and point.keys() == example.keys()]
        for load in loads_of(store):
            step, itemsize = abs(step_along(load, loop.var) or 0), load.dtype.itemsize
            # Several short streams, as in an interleave: each should be loaded a vector at a time.
            if 0 < step * itemsize < CHUNK_BYTES and len(set(addresses.of(load, points))) > step:
                factor = max(factor, vector_bytes // itemsize)
    room = min(MAX_STEP_CELLS // len(cells), tuning.max_tile_vectors * vector_bytes // stored_bytes)
    return min(factor, floor_power_of_two(room))


def vector_loop(
    loop: For,
    factor: int,
    facts: Facts,
    vector_bytes: int,
    options: Options,
    is_minor: bool = False,
    checks: StepChecks | None = None,
) -> Stmt:
    """`loop`, `factor` iterations at a time. Its iterations must be independent.

    A loop that `is_minor`, as one that fills a table is, gets the least code.
    """
    most = facts.bounds(loop.stop)[1]
    if most < factor:
        # A reduction takes a few whole vectors in one step, so that they share its loop and its weights.
        is_whole = loop.stop.value and most * widest_itemsize(loop.body) % options.machine.vector_bytes == 0
        factor = most if is_whole and loop.body.traits & Trait.LOOP else floor_power_of_two(most)
    if factor < 2:
        raise NotVectorizable("it is too short")
    inside = facts.inside(loop)

    def steps_of(count: int) -> Steps:
        widener = Widener(loop.var, count, inside, vector_bytes, options)
        if checks is None:
            return Steps(loop, widener.of(loop.body), count, options)
        tile = widener.of(checks.unchecked)
        return Steps(loop, checks.guarded(tile, count, widener.vector_of), count, options)

    steps = steps_of(factor)
    if loop.writes.isdisjoint(loop.free):
        if is_minor and not steps.is_light:
            return steps.compact(facts)
        if facts.effort.is_low:
            return steps.overlapping(facts)
        # A row may be shorter than a vector of 16 or more lanes, yet too long for scalar code.
        has_short_rows = factor >= 16 and steps.is_light and not facts.proves(ge(loop.stop, factor))
        narrower_steps: list[Steps] = []
        with suppress(NotVectorizable):
            narrower_steps = [steps_of(factor // 2), steps_of(factor // 4)] if has_short_rows else []
            if loop.body.traits & Trait.LOOP and factor >= 32 and not facts.proves(ge(loop.stop, factor)):
                narrower_steps = [steps_of(max(factor // 8, 8))]
        ordinary = steps.overlapping(facts, narrower_steps)
        aligned = aligned_if_long(steps, ordinary, facts)
        is_one_vector = (
            isinstance(steps.tile, Store) and factor * steps.tile.buffer.dtype.itemsize == vector_bytes
        )
        return streamed_if_large(steps, aligned, facts) if is_one_vector else aligned
    done = loop.stop // factor * factor
    if is_repeatable(loop.body) and (loop.stop.terms or loop.body.traits & Trait.LOOP):
        # The last step goes back over finished results. It stays out of the loop, which threads may share.
        last = branch(ge(loop.stop - done, 1), steps.at(loop.stop - factor))
        whole, is_long_enough = seq([steps.repeated(ZERO, loop.stop // factor), last]), ge(loop.stop, factor)
        if facts.proves(is_long_enough):
            return whole
        short: Stmt = steps.scalar(ZERO, loop.stop)
        if isinstance(short, For) and factor >= 32:
            with suppress(NotVectorizable):
                short = vector_loop(short, 8, facts.assume(negate(is_long_enough)), vector_bytes, options)
        return branch(is_long_enough, whole, short)
    tail: Stmt = steps.scalar(done, loop.stop - done)
    # A constant tail gets narrower and narrower vectors. A symbolic one repays them only in a reduction.
    narrower = factor // options.tuning.accumulators if loop.stop.terms else factor
    if isinstance(tail, For) and (not loop.stop.terms or (loop.body.traits & Trait.LOOP and narrower >= 4)):
        with suppress(NotVectorizable):
            tail = vector_loop(tail, narrower, facts, vector_bytes, options)
    whole = seq([steps.repeated(ZERO, loop.stop // factor), tail])
    return whole if facts.proves(ge(loop.stop, 0)) else branch(ge(loop.stop, 0), whole)


def widest_itemsize(stmt: Stmt) -> int:
    """Of the values that `stmt` computes and stores. Those within indices do not count."""
    widest, seen = 1, set()
    pending: list[Node] = [inner.value for inner in walk_statements(stmt) if isinstance(inner, Store | Let)]
    while pending:
        if isinstance(node := pending.pop(), Expr) and node not in seen:
            seen.add(node)
            widest = max(widest, node.dtype.itemsize)
            pending += node.children()
    return widest


@dataclass(frozen=True, slots=True)
class Widener:
    """Makes what a statement does for `var`, `var + 1`, and so on, `factor` times."""

    var: IndexVar
    factor: int
    facts: Facts
    vector_bytes: int
    options: Options
    plan: GatherPlan | None = None
    vectors: Mapping[Var, Var] = field(default_factory=dict)
    """For each let-bound scalar that varies, the vector of its values."""
    channels: tuple[Point, ...] = ({},)
    """The values of the short loops around the statement that are unrolled into the lanes."""

    def of(self, stmt: Stmt) -> Stmt:
        var, factor = self.var, self.factor
        if cells := cells_of(stmt):
            steps = [{**channel, var: k} for k in range(factor) for channel in self.channels]
            try:
                return pack_tile(
                    [(store, {**point, **step}) for step in steps for store, point in cells], self._packer()
                )
            except NotVectorizable:
                if not isinstance(stmt, Seq):
                    raise
        match stmt:
            case Seq():
                return map_substatements(stmt, self.of)
            case For() if self._holds_channels(stmt):
                values = range(stmt.stop.constant)
                channels = tuple({**channel, stmt.var: k} for channel in self.channels for k in values)
                return replace(self, channels=channels).of(stmt.body)
            case For(_, bound) | If(bound) | Let(_, bound) if not self._varies(bound):
                return map_substatements(stmt, self.of)
            case Allocate(buffer, body, "unset") if self._has_own_lanes(buffer, body):
                return map_substatements(stmt, self.of)
            case Assert() if not self._varies(stmt):
                return stmt
            case Let(name, value, body) if len(self.channels) > 1 or isinstance(value, Index):
                if value.traits & Trait.TRAP or not value.free.isdisjoint(body.writes):
                    raise NotVectorizable("its iterations do not run in step")
                return self.of(substitute(body, {name: value}))
            case Let(Var() as scalar, value, body) if isinstance(value, Expr):
                vector = Var(scalar.name, scalar.dtype.with_lanes(factor))
                body = replace(self, vectors={**self.vectors, scalar: vector}).of(body)
                return Let(vector, self.vector_of(value), body)
            case If():
                raise NotVectorizable("a condition that differs between lanes guards a statement")
            case Assert():
                raise NotVectorizable("each iteration has a check of its own")
            case Store():
                raise NotVectorizable(f"there are no vectors of {stmt.buffer.name}")
            case _:
                raise NotVectorizable("its iterations do not run in step")

    def vector_of(self, value: Expr) -> Expr:
        return self._packer().value(value, [{self.var: k} for k in range(self.factor)])

    def _packer(self) -> Packer:
        return Packer(
            Addresses(self.var), self.vectors, self.facts, self.vector_bytes, self.options, self.plan
        )

    def _varies(self, node: Node) -> bool:
        return not node.free.isdisjoint((self.var, *self.vectors, *self.channels[0]))

    def _has_own_lanes(self, buffer: Buffer, body: Stmt) -> bool:
        """Whether `buffer` is a variable that `with_private_lanes` has expanded along the vectorized loop."""
        places = {access.indices for access in accesses_to(buffer.storage, body)}
        return len(places) == 1 and [self.var in index.terms for index in places.pop()] == [True]

    def _holds_channels(self, loop: For) -> bool:
        """Whether `loop` is short, and fills the gaps that the vectorized loop leaves between its stores."""
        stores = [stmt for stmt in walk_statements(loop.body) if isinstance(stmt, Store)]
        count = (loop.stop.value or 0) * len(self.channels)
        return (
            bool(loop.annotations.get(INDEPENDENT))
            and 1 < count <= self.options.tuning.short_axis
            and any(step_along(store, self.var) in (count, -count) for store in stores)
        )
