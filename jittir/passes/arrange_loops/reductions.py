"""Orders the loops of an exact reduction so that it reads along memory, as it may not for a Fortran array."""

from __future__ import annotations

from jittir.analysis.nests import inside_nest, perfect_nest, rebuild_nest
from jittir.analysis.reductions import as_accumulation
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.cost.tuning import Tuning
from jittir.ir.expr import Load
from jittir.ir.logic import conjuncts, le
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, For, If, Store, statements_of
from jittir.ir.traverse import loads_of


def in_memory_order(nest: For, facts: Facts, tuning: Tuning) -> For:
    """`nest` with its loops sorted by the strides of its terms, if that brings a reduced axis innermost."""
    loops, body = perfect_nest(nest)
    statements = list(statements_of(body))
    first = statements.pop(0) if statements and isinstance(statements[0], If) else None
    updates = [update for stmt in statements if (update := as_accumulation(stmt)) and update.is_exact]
    if len(loops) < 2 or not len(updates) == len(statements) == len(nest.writes) > 0:
        return nest
    may_reorder = all(loop.kind == "serial" and not loop.stop.traits & Trait.LOAD for loop in loops)
    if nest.traits & Trait.TRAP or not may_reorder:
        return nest
    cells = {update.cell for update in updates}
    kept = {index.atom for index in updates[0].cell.indices}
    reduced = [loop for loop in loops if loop.var not in kept]
    if (
        len({cell.buffer.storage for cell in cells}) < len(updates)
        or any(cell.indices != updates[0].cell.indices or cell.traits & Trait.WIDEN for cell in cells)
        or any(loop.var in updates[0].cell.free for loop in reduced)
        or any(update.term.free & nest.writes for update in updates)
        or (isinstance(first, If) and not _only_starts(first, cells, reduced))
    ):
        return nest
    typical = Estimate(inside_nest(loops, facts))
    for load in loads_of(updates[0].term):
        offset = load.buffer.byte_offset(load.indices)
        strides = {loop: abs(typical.stride(offset, loop.var)) for loop in loops}
        if all(strides.values()):
            order = sorted(loops, key=strides.__getitem__, reverse=True)
            is_dense = strides[order[-1]] == load.dtype.itemsize < strides[loops[-1]]
            is_window = len(set(strides.values())) < len(loops)
            if (
                is_dense
                and not is_window
                and order[-1] in reduced
                and typical.trips(order[-1:]) > tuning.short_axis
            ):
                result = rebuild_nest(order, body)
                assert isinstance(result, For)
                return result
            break
    return nest


def _only_starts(first: If, cells: set[Load], reduced: list[For]) -> bool:
    """Whether `first` sets the cells to constants before their first terms, which stay first in any order."""
    return (
        first.otherwise == PASS
        and set(conjuncts(first.condition)) == {le(loop.var, 0) for loop in reduced}
        and all(
            isinstance(stmt, Store) and Load(stmt.buffer, stmt.indices) in cells and not stmt.value.free
            for stmt in statements_of(first.then)
        )
    )
