"""Chooses the width of vectors, where another than the machine's does better."""

from __future__ import annotations

from dataclasses import replace

from jittir.arith.facts import Facts
from jittir.ir.expr import Load, Var
from jittir.ir.logic import ge, lt
from jittir.ir.stmt import For, Store
from jittir.ir.traverse import loads_of, walk_statements
from jittir.options import Machine
from jittir.passes.vectorize.loops import ACCUMULATORS
from jittir.passes.vectorize.streaming import SHORTEST_ROW_BYTES
from jittir.passes.vectorize.tile import is_dense_along, step_along

WIDEST_TILE_BYTES = 32
WEIGHTS_IN_REGISTERS = 12


def for_tile(machine: Machine) -> Machine:
    """A tile is pieced together from chunks, and joining over two costs more than it saves in stores."""
    return replace(machine, vector_bytes=min(machine.vector_bytes, WIDEST_TILE_BYTES))


def for_loop(loop: For, facts: Facts, machine: Machine) -> Machine:
    if _is_pieced_together(loop) or _copies_a_short_row(loop, facts):
        return for_tile(machine)
    # Weights that do not fit the registers are reloaded for each vector, so vectors had better be few.
    wide = ACCUMULATORS * machine.vector_bytes
    return replace(machine, vector_bytes=wide) if _has_many_weights(loop, facts, 2 * wide) else machine


def _is_pieced_together(loop: For) -> bool:
    return any(
        not is_dense_along(store, loop.var)
        or sum(not is_dense_along(load, loop.var) for load in loads_of(store)) > 1
        for store in walk_statements(loop.body)
        if isinstance(store, Store)
    )


def _copies_a_short_row(loop: For, facts: Facts) -> bool:
    """Rows start anywhere in a cache line, and a short one does not repay aligning it."""
    match loop.body:
        case Store(buffer, _, Load() as load) if facts.loops and step_along(load, loop.var) == 1:
            return facts.proves(lt(loop.stop * buffer.dtype.itemsize, SHORTEST_ROW_BYTES))
        case _:
            return False


def _has_many_weights(loop: For, facts: Facts, least_bytes: int) -> bool:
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
        weights > WEIGHTS_IN_REGISTERS
        and set(steps) <= {0, 1}
        and facts.proves(ge(loop.stop * body.buffer.dtype.itemsize, least_bytes))
    )
