"""Chooses how many bytes to put in a vector, which is not always the width of the machine's registers."""

from __future__ import annotations

from jittir.arith.facts import Facts
from jittir.cost.machine import CHUNK_BYTES
from jittir.cost.tuning import Tuning
from jittir.ir.expr import Load, Var
from jittir.ir.logic import ge, lt
from jittir.ir.stmt import For, Store
from jittir.ir.traverse import loads_of, walk_statements
from jittir.options import Options
from jittir.passes.vectorize.tile import is_dense_along, step_along


def tile_vector_bytes(options: Options) -> int:
    """For vectors that are assembled from shuffled chunks."""
    return min(options.machine.vector_bytes, options.tuning.max_joined_chunks * CHUNK_BYTES)


def loop_vector_bytes(loop: For, facts: Facts, options: Options) -> int:
    native, tuning = options.machine.vector_bytes, options.tuning
    if _needs_shuffles(loop) or _copies_a_short_row(loop, facts, tuning):
        return tile_vector_bytes(options)
    # Weights that do not fit the registers are reloaded in each step, so a step covers several registers.
    wide = tuning.accumulators * native
    return wide if _has_many_weights(loop, facts, 2 * wide, tuning) else native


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


def _has_many_weights(loop: For, facts: Facts, least_bytes: int, tuning: Tuning) -> bool:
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
        weights > tuning.weights_in_registers
        and set(steps) <= {0, 1}
        and facts.proves(ge(loop.stop * body.buffer.dtype.itemsize, least_bytes))
    )
