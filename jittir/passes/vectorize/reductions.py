"""Vectorizes a reduction along its own loop, where the order of its terms does not matter.

    for i in range(n):                    lanes = T.Broadcast(-inf, 8)
        M[0] = T.max(M[0], A[i])    ->    for i in range(n // 8):
                                              lanes = T.max(lanes, A[i * 8:i * 8 + 8])
                                          ...the last terms, and then the maximum of the lanes

A long loop joins several vectors of terms before they meet the accumulator, so that it seldom waits for it.
"""

from __future__ import annotations

from jittir.analysis.dependence import INDEPENDENT
from jittir.analysis.nests import is_dense_along, step_along
from jittir.analysis.reductions import IDEMPOTENT, Accumulation, as_accumulation, narrowest, neutral, pairwise
from jittir.arith.facts import Facts
from jittir.cost.machine import CHUNK_BYTES
from jittir.ir.buffer import new_buffer
from jittir.ir.expr import Expr, Load, Select
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.ir.logic import all_of, ge, lt, negate
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, Allocate, For, Jump, Stmt, Store, branch, seq, statements_of
from jittir.ir.traverse import loads_of, substitute
from jittir.ir.values import across_lanes, binary, cast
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
    if _has_a_vector_of_channels(loop, lanes):
        raise NotVectorizable("the loop inside it fills a vector without shuffles")
    result: Stmt = loop
    # A row that turns out shorter than a wide vector may still fill a narrow one.
    for width in (lanes // 4, lanes) if lanes * itemsize > 2 * CHUNK_BYTES else (lanes,):
        if width == lanes or not facts.proves(ge(loop.stop, lanes)):
            is_filled = ge(loop.stop, width)
            known = facts.assume(is_filled if width == lanes else all_of([is_filled, lt(loop.stop, lanes)]))
            vectors = _Reduction(loop, updates, width, known, options).in_vectors()
            result = vectors if facts.proves(is_filled) else branch(is_filled, vectors, result)
    return result


def _has_a_vector_of_channels(loop: For, lanes: int) -> bool:
    inner = loop.body
    if not isinstance(inner, For) or not inner.annotations.get(INDEPENDENT):
        return False
    is_dense = all(is_dense_along(load, inner.var) for load in loads_of(inner.body))
    return is_dense and (inner.stop.value or 0) >= lanes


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


class _Reduction:
    def __init__(
        self, loop: For, updates: list[Accumulation], lanes: int, facts: Facts, options: Options
    ) -> None:
        self._loop, self._updates, self._lanes, self._options = loop, updates, lanes, options
        self._facts = facts.inside(loop)
        self._terms = [self._widened(update.term) for update in updates]
        self._partials = [
            Load(new_buffer("partial", u.term.dtype, (lanes,)), (ZERO,), lanes) for u in updates
        ]

    def in_vectors(self) -> Stmt:
        """For a loop that fills at least one vector."""
        extent, lanes, count = self._loop.stop, self._lanes, self._options.tuning.accumulators
        pairs = list(zip(self._updates, self._partials, strict=True))
        parts: list[Stmt] = [Store(p.buffer, p.indices, neutral(u.op, p.dtype)) for u, p in pairs]
        done, most = ZERO, self._facts.bounds(extent)[1]
        if self._can_stop_early() and most >= (span := self._options.tuning.long_run * count * lanes):
            parts.append(self._until_decided(extent // span, count))
            done = extent // span * span
        for vectors in (count, 1) if most >= count * lanes > lanes else (1,):
            times = extent // (vectors * lanes) - done // (vectors * lanes)
            parts.append(self._steps(done, times, vectors))
            done += times * (vectors * lanes)
        if done != extent:
            # The last vector goes back over terms that are already taken.
            parts.append(self._step(extent - lanes, 1, self._widened(ge(self._loop.var, done))))
        body = seq([*parts, *[update.of(across_lanes(update.op, partial)) for update, partial in pairs]])
        for partial in self._partials:
            body = Allocate(partial.buffer, body, "unset")
        return body

    def _can_stop_early(self) -> bool:
        are_tests = all(u.term.dtype.kind == "bool" and u.op in ("and", "or") for u in self._updates)
        return are_tests and not self._loop.traits & Trait.TRAP

    def _until_decided(self, chunks: Index, count: int) -> Stmt:
        """`any` is decided by its first true term, and `all` by its first false one."""
        chunk, times = IndexVar("chunk"), self._options.tuning.long_run
        results = [
            across_lanes(u.op, partial) for u, partial in zip(self._updates, self._partials, strict=True)
        ]
        decided = [r if u.op == "or" else negate(r) for u, r in zip(self._updates, results, strict=True)]
        steps = self._steps(chunk.index * (times * count * self._lanes), as_index(times), count)
        return For(chunk, chunks, seq([steps, branch(all_of(decided), Jump("break"))]))

    def _steps(self, start: Index, times: Index, count: int) -> Stmt:
        if times.value in (0, 1):
            return self._step(start, count) if times.value else PASS
        var = self._loop.var
        return For(var, times, self._step(start + var.index * (count * self._lanes), count))

    def _step(self, start: Index, count: int, is_new: Expr | None = None) -> Stmt:
        """Takes `count` vectors of terms, or only those lanes of one that `is_new` picks."""
        stores = []
        for update, term, partial in zip(self._updates, self._terms, self._partials, strict=True):
            if is_new and update.op not in IDEMPOTENT:
                term = Select(is_new, term, neutral(update.op, term.dtype))
            parts = [substitute(term, {self._loop.var: start + k * self._lanes}) for k in range(count)]
            if count > 1:
                narrow = narrowest(update.op, update.term, count, self._facts)[0].with_lanes(self._lanes)
                parts = [cast(term.dtype, pairwise(update.op, [cast(narrow, part) for part in parts]))]
            stores.append(Store(partial.buffer, partial.indices, binary(update.op, parts[0], partial)))
        return seq(stores)

    def _widened(self, value: Expr) -> Expr:
        var, options = self._loop.var, self._options
        packer = Packer(Addresses(var), {}, self._facts, options.machine.vector_bytes, options)
        return packer.value(value, [{var: k} for k in range(self._lanes)])
