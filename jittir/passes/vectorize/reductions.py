"""Vectorizes a reduction along its own loop, where the order of its terms does not matter.

    for i in range(n):                    lanes = T.Broadcast(-inf, 8)
        M[0] = T.max(M[0], A[i])    ->    for i in range(n // 8):
                                              lanes = T.max(lanes, A[i * 8:i * 8 + 8])
                                          ...the last terms, and then the maximum of the lanes

A long loop joins several vectors of terms before they meet the accumulator, so that it seldom waits for it.
"""

from __future__ import annotations

from dataclasses import dataclass

from jittir.analysis.nests import step_along
from jittir.analysis.reductions import IDEMPOTENT, Accumulation, as_accumulation, narrowest, neutral, pairwise
from jittir.arith.facts import Facts
from jittir.cost.machine import CHUNK_BYTES
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.expr import Expr, Load, Select
from jittir.ir.index import ZERO, Index, as_index
from jittir.ir.logic import ge, negate
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, Allocate, For, Stmt, Store, branch, seq, statements_of
from jittir.ir.traverse import loads_of, substitute
from jittir.ir.values import binary, cast, shuffle
from jittir.options import Options
from jittir.passes.vectorize.pack import Packer
from jittir.passes.vectorize.tile import Addresses, NotVectorizable
from jittir.support.bits import floor_power_of_two


def vector_reduction(loop: For, facts: Facts, options: Options) -> Stmt:
    updates = _accumulations(loop, options)
    loads = [load for update in updates for load in loads_of(update.term) if loop.var in load.free]
    steps = [step_along(load, loop.var) for load in loads]
    if not loads or any(step is None or abs(step) > 2 * options.tuning.channel_axis for step in steps):
        raise NotVectorizable("its terms are not next to each other")
    itemsize = min(load.dtype.itemsize for load in loads)
    lanes = min(options.machine.vector_bytes // itemsize, floor_power_of_two(facts.bounds(loop.stop)[1]))
    if lanes < 4 and lanes * itemsize < CHUNK_BYTES:
        raise NotVectorizable("it is too short")
    return _Reduction(loop, updates, lanes, options).whole(facts, lanes * itemsize > 2 * CHUNK_BYTES)


def _accumulations(loop: For, options: Options) -> list[Accumulation]:
    statements = list(statements_of(inner := loop.body))
    if isinstance(inner, For) and 0 < (inner.stop.value or 0) <= 2 * options.tuning.channel_axis:
        channels = [substitute(inner.body, {inner.var: as_index(k)}) for k in range(inner.stop.constant)]
        statements = list(statements_of(seq(channels)))
    updates = [update for stmt in statements if (update := as_accumulation(stmt))]
    # Two cells of one buffer may turn out to be the same, so they must be updated in the same way.
    ways = {(update.cell.buffer, update.op) for update in updates}
    if (
        len(updates) < len(statements)
        or len(ways) > len(loop.writes)
        or any(loop.var in update.cell.free or update.term.free & loop.writes for update in updates)
        or any(index.traits & Trait.MAY_FAIL for update in updates for index in update.cell.indices)
    ):
        raise NotVectorizable("an iteration may depend on an earlier one")
    if not all(update.is_exact for update in updates):
        raise NotVectorizable("its floats would be rounded in another order")
    return updates


@dataclass(frozen=True, slots=True)
class _Reduction:
    loop: For
    updates: list[Accumulation]
    lanes: int
    options: Options

    def whole(self, facts: Facts, tries_narrower: bool = False) -> Stmt:
        fills_a_vector = ge(self.loop.stop, self.lanes)
        vectors = self._in_vectors(facts.assume(fills_a_vector))
        if facts.proves(fills_a_vector):
            return vectors
        short: Stmt = self.loop
        if tries_narrower:
            narrower = _Reduction(self.loop, self.updates, self.lanes // 4, self.options)
            short = narrower.whole(facts.assume(negate(fills_a_vector)))
        return branch(fills_a_vector, vectors, short)

    def _in_vectors(self, facts: Facts) -> Stmt:
        var, extent, lanes = self.loop.var, self.loop.stop, self.lanes
        inside = facts.inside(self.loop)
        partials = [new_buffer("partial", update.term.dtype, (lanes,)) for update in self.updates]

        def widened(value: Expr) -> Expr:
            packer = Packer(Addresses(var), {}, inside, self.options.machine.vector_bytes, self.options)
            return packer.value(value, [{var: k} for k in range(lanes)])

        terms = [widened(update.term) for update in self.updates]

        def step(start: Index, count: int = 1, is_new: Expr | None = None) -> Stmt:
            stores = []
            for update, term, partial in zip(self.updates, terms, partials, strict=True):
                dtype = narrowest(update.op, update.term, count, inside)[0].with_lanes(lanes)
                if is_new and update.op not in IDEMPOTENT:
                    term = Select(is_new, term, neutral(update.op, term.dtype))
                parts = [cast(dtype, substitute(term, {var: start + k * lanes})) for k in range(count)]
                joined = (
                    cast(term.dtype, pairwise(update.op, parts))
                    if count > 1
                    else substitute(term, {var: start})
                )
                stores.append(
                    Store(partial, (ZERO,), binary(update.op, joined, Load(partial, (ZERO,), lanes)))
                )
            return seq(stores)

        def steps(start: Index, times: Index, count: int) -> Stmt:
            if times.value in (0, 1):
                return step(start, count) if times.value else PASS
            return For(var, times, step(start + var.index * (count * lanes), count))

        count = self.options.tuning.accumulators
        is_long = facts.bounds(extent)[1] >= count * lanes
        joined = extent // (count * lanes) if is_long else ZERO
        left = extent % lanes
        # The last vector goes back over terms that are already taken.
        last = step(extent - lanes, 1, widened(ge(var, extent - left))) if left != ZERO else PASS
        body = seq(
            [
                *[
                    Store(p, (ZERO,), neutral(u.op, p.dtype.with_lanes(lanes)))
                    for u, p in zip(self.updates, partials, strict=True)
                ],
                steps(ZERO, joined, count),
                steps(joined * (count * lanes), extent // lanes - joined * count, 1),
                last,
                *map(self._folded, self.updates, partials),
            ]
        )
        for partial in partials:
            body = Allocate(partial, body, "unset")
        return body

    def _folded(self, update: Accumulation, partial: Buffer) -> Stmt:
        value: Expr = Load(partial, (ZERO,), self.lanes)
        while (half := value.dtype.lanes // 2) > 0:
            value = binary(update.op, shuffle([value], range(half)), shuffle([value], range(half, 2 * half)))
        return update.of(value)
