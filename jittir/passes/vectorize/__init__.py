"""Makes vector statements, from tiles of neighbouring stores and from loops that move along memory.

    for i in range(20):                for i in range(2):
        B[i] = A[i] * 2           ->       B[i * 8:i * 8 + 8] = A[i * 8:i * 8 + 8] * T.Broadcast(2, 8)
                                       B[12:20] = A[12:20] * T.Broadcast(2, 8)

A loop around a reduction is vectorized across its outputs, which keeps the order of every sum.
"""

from __future__ import annotations

from contextlib import suppress

from jittir.analysis.dependence import INDEPENDENT
from jittir.analysis.nests import is_dense_along, step_along
from jittir.analysis.reductions import as_accumulation
from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope
from jittir.cost.estimate import Estimate, typical_trips
from jittir.cost.machine import CHUNK_BYTES
from jittir.cost.tuning import Tuning
from jittir.ir.expr import Load, Var
from jittir.ir.func import PrimFunc
from jittir.ir.logic import ge, lt
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Let, Stmt, Store
from jittir.ir.traverse import loads_of, substitute, walk, walk_statements
from jittir.limits import MAX_CELLS, MAX_VERSIONED_LOOPS
from jittir.options import Options
from jittir.passes.vectorize.checks import StepChecks, step_checks
from jittir.passes.vectorize.loops import pack_tile, unroll_factor, vector_loop
from jittir.passes.vectorize.pack import Packer
from jittir.passes.vectorize.private import with_private_lanes
from jittir.passes.vectorize.reductions import vector_reduction
from jittir.passes.vectorize.resampling import PlannedLoop, planned_loop
from jittir.passes.vectorize.tile import Addresses, NotVectorizable, cells_of
from jittir.support.bits import floor_power_of_two


def vectorize(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []
    outside: list[Facts] = []
    """What holds just outside each of the loops that are being visited."""
    plans: list[PlannedLoop] = []
    """Those whose loop of rows is still being visited."""
    fallbacks: set[For] = set()
    """Loops that run as written only where their plan fails, and so are not worth much code."""

    least_major = typical_trips(func.body, Facts.at_entry(func)) // options.tuning.compact_loop_ratio

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        if isinstance(stmt, Store) or not (stmt.writes or stmt.traits & Trait.LOOP):
            return stmt
        is_whole_nest = isinstance(stmt, For) and isinstance(stmt.body, Store) and not facts.loops
        stays_a_loop = options.overlapping or is_whole_nest or _adds_far_rows(stmt, facts, options)
        if not stays_a_loop and (cells := cells_of(stmt)):
            vector_bytes = _accumulator_bytes(stmt, options) or _tile_vector_bytes(options)
            if _computes_a_dense_row(stmt):
                vector_bytes = max(vector_bytes, options.machine.vector_bytes)
            with suppress(NotVectorizable):
                return pack_tile(cells, Packer(Addresses(None), {}, facts, vector_bytes, options))
        if not isinstance(stmt, For):
            return map_in_scope(stmt, facts, visit)
        may_plan = stmt.annotations.get(INDEPENDENT) and not (
            options.overlapping or stmt.traits & Trait.VECTOR
        )
        plan = planned_loop(stmt, facts, outside, options) if may_plan else None
        fallbacks.update([stmt] if plan else [])
        outside.append(facts)
        result = visit_loop(stmt, facts)
        outside.pop()
        while own := [each for each in plans if each.rows is stmt]:
            plans.remove(own[0])
            result = own[0].prepared(result)
        if plan is None:
            return result
        plans.append(plan)
        notes.append(f"loop {stmt.var.name} gathers by permutes, as planned before loop {plan.rows.var.name}")
        return plan.planned(result)

    def visit_loop(stmt: For, facts: Facts) -> Stmt:
        try:
            return vectorized(stmt, facts)
        except NotVectorizable as obstacle:
            result = map_in_scope(stmt, facts, visit)
            if not result.traits & Trait.VECTOR and stmt.kind == "vectorized":
                notes.append(f"T.vectorized on loop {stmt.var.name} is not applied: {obstacle}")
            return result

    def vectorized(loop: For, facts: Facts) -> Stmt:
        if options.overlapping:
            raise NotVectorizable("the arguments overlap")
        if not loop.annotations.get(INDEPENDENT):
            return vector_reduction(loop, facts, options)
        if loop.traits & Trait.VECTOR:
            raise NotVectorizable("it already holds vectors")
        if checks := step_checks(loop, facts.inside(loop)):
            with suppress(NotVectorizable):
                return along(loop, facts, checks)
        if cells_of(loop.body) is None and loop.body.traits & Trait.LOOP:
            if (_is_dense(loop) or _is_row_of_pixels(loop, options.tuning)) and Estimate(facts).trips(
                [loop]
            ) >= options.tuning.short_axis:
                # As in a filter: neighbouring outputs read neighbours, and no lanes are left to combine.
                with suppress(NotVectorizable):
                    return along(loop, facts)
            # The inner loops go first. Only if none becomes vectors is this one tried.
            inner = map_in_scope(loop, facts, visit)
            if not inner.traits & Trait.VECTOR:
                with suppress(NotVectorizable):
                    return along(loop, facts)
            return inner
        return along(loop, facts)

    def along(loop: For, facts: Facts, checks: StepChecks | None = None) -> Stmt:
        plain = loop.over(loop.stop, checks.unchecked) if checks else loop
        if plain.writes:
            vector_bytes = _loop_vector_bytes(plain, facts, options)
            factor = unroll_factor(plain, vector_bytes, options.tuning)
        elif checks and checks.keys:
            vector_bytes = options.tuning.accumulators * options.machine.vector_bytes
            factor = floor_power_of_two(vector_bytes // checks.keys[0].value.dtype.itemsize)
        else:
            raise NotVectorizable("it stores nothing")
        if factor == 1:
            raise NotVectorizable("its stores are not next to each other")
        is_minor = Estimate(facts).trips(facts.loops) * typical_trips(loop, facts) < least_major
        if loop in fallbacks:
            gathers = sum(step_along(load, loop.var) is None for load in loads_of(plain.body))
            cells = len(cells_of(plain.body) or [plain])
            factor = min(factor, floor_power_of_two(max(MAX_CELLS // max(gathers * cells, 1), 2)))
            is_minor = True
        return vector_loop(loop, factor, facts, vector_bytes, options, is_minor, checks)

    entry = Facts.at_entry(func)
    if _long_symbolic_rows(func.body, entry, options.tuning) > MAX_VERSIONED_LOOPS:
        entry.effort.run_low()
    return func.with_body(with_private_lanes(func.body, lambda stmt: visit(stmt, entry)), notes)


def _long_symbolic_rows(body: Stmt, facts: Facts, tuning: Tuning) -> int:
    typical = Estimate(facts)
    loops = [stmt for stmt in walk_statements(body) if isinstance(stmt, For) and stmt.stop.terms]
    return sum(
        not loop.body.traits & Trait.LOOP and typical.of(loop.stop) >= tuning.long_run for loop in loops
    )


def _tile_vector_bytes(options: Options) -> int:
    """For vectors that are assembled from shuffled chunks."""
    return min(options.machine.vector_bytes, options.tuning.max_joined_chunks * CHUNK_BYTES)


def _loop_vector_bytes(loop: For, facts: Facts, options: Options) -> int:
    """How many bytes to put in a vector, which is not always the width of a register."""
    native, tuning = options.machine.vector_bytes, options.tuning
    stores = [stmt for stmt in walk_statements(loop) if isinstance(stmt, Store)]
    permutes = options.machine.permutes_registers(min([store.buffer.dtype.itemsize for store in stores]))
    joins_chunks = _needs_shuffles(loop) and (
        not permutes or any(_stores_whole_chunks(s, loop) for s in stores)
    )
    if joins_chunks or _copies_a_short_row(loop, facts, tuning):
        return _tile_vector_bytes(options)
    if accumulator := _accumulator_bytes(loop, options):
        return accumulator
    # Weights that do not fit the registers are reloaded in each step, so a step covers several registers.
    wide = tuning.accumulators * native
    return wide if _spills_weights(loop, facts, 2 * wide, options) else native


def _accumulator_bytes(loop: Stmt, options: Options) -> int | None:
    """For a dense loop of reductions. Accumulators that are wider than the terms take two registers."""
    if not isinstance(loop, For) or not _is_dense(loop):
        return None
    updates = [update for stmt in walk_statements(loop.body) if (update := as_accumulation(stmt))]
    sizes = [
        (load.dtype.itemsize, update.cell.dtype.itemsize)
        for update in updates
        for load in loads_of(update.term)
        if loop.var in load.free
    ]
    return options.machine.vector_bytes * (1 + any(term < cell for term, cell in sizes)) if sizes else None


def _computes_a_dense_row(stmt: Stmt) -> bool:
    match stmt:
        case Let():
            return _computes_a_dense_row(stmt.body)
        case For(body=Store(value=value)):
            return not isinstance(value, Load) and _is_dense(stmt)
    return False


def _adds_far_rows(stmt: Stmt, facts: Facts, options: Options) -> bool:
    """Whether each turn of the loop around `stmt` adds a distant row of whole registers to another place.

    Unrolled, each load would only leap, and the hardware prefetches for loads that take steady steps.
    """
    match stmt:
        case Let(var, value, body):
            return _adds_far_rows(substitute(body, {var: value}), facts, options)
        case For(body=Store() as store) if facts.loops and as_accumulation(store) and _is_dense(stmt):
            turn, tuning = facts.loops[-1].var, options.tuning
            row_bytes = (stmt.stop.value or 0) * store.buffer.dtype.itemsize
            registers, rest = divmod(row_bytes, options.machine.vector_bytes)
            leap = max(abs(step_along(load, turn) or 0) * load.dtype.itemsize for load in loads_of(store))
            moves = any(turn in facts.expanded(index).free for index in store.indices)
            return moves and leap > tuning.long_row_bytes and registers >= tuning.accumulators and not rest
    return False


def _is_dense(loop: For) -> bool:
    stores = [stmt for stmt in walk_statements(loop.body) if isinstance(stmt, Store)]
    return all(step_along(store, loop.var) == 1 for store in stores) and all(
        is_dense_along(load, loop.var) for load in loads_of(loop.body)
    )


def _is_row_of_pixels(loop: For, tuning: Tuning) -> bool:
    """Whether `loop` is dense but for the order of a few channels inside it."""
    count = loop.body.stop.value if isinstance(loop.body, For) else None
    accesses = [node for node in walk(loop.body) if isinstance(node, Load | Store)]
    return 1 < (count or 0) <= tuning.channel_axis and all(
        abs(step_along(access, loop.var) or 0) == count for access in accesses if loop.var in access.free
    )


def _stores_whole_chunks(store: Store, loop: For) -> bool:
    """Whether an iteration fills chunks of its own, so that no data needs to cross from one to another."""
    step_bytes = abs(step_along(store, loop.var) or 0) * store.buffer.dtype.itemsize
    return step_bytes > CHUNK_BYTES and step_bytes.bit_count() == 1


def _needs_shuffles(loop: For) -> bool:
    return any(
        not is_dense_along(store, loop.var)
        or sum(not is_dense_along(load, loop.var) for load in loads_of(store)) > 1
        for store in walk_statements(loop.body)
        if isinstance(store, Store)
    )


def _copies_a_short_row(loop: For, facts: Facts, tuning: Tuning) -> bool:
    """Rows start anywhere in a cache line, and a short one does not repay aligning it."""
    match loop.body:
        case Store(buffer, _, Load() as load) if facts.loops and step_along(load, loop.var) == 1:
            return facts.proves(lt(loop.stop * buffer.dtype.itemsize, tuning.long_row_bytes))
        case _:
            return False


def _spills_weights(loop: For, facts: Facts, least_bytes: int, options: Options) -> bool:
    """Whether `loop` is a long dense row with more loop-invariant operands than there are registers for."""
    body = loop.body
    if (
        not isinstance(body, Store)
        or not loop.writes.isdisjoint(loop.free)
        or step_along(body, loop.var) != 1
    ):
        return False
    steps = [step_along(load, loop.var) for load in loads_of(body)]
    weights = steps.count(0) + sum(isinstance(name, Var) for name in body.free)
    return (
        weights > options.machine.vector_registers - options.tuning.accumulators
        and set(steps) <= {0, 1}
        and facts.proves(ge(loop.stop * body.buffer.dtype.itemsize, least_bytes))
    )
