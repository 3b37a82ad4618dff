"""Turns moves that loop over their source into stages, which loop over their target.

    for t, r in T.grid(4, 8):
        P[t, r] = 1                    for t, r in T.grid(4, 8):
    for i in range(25):          ->        P[t, r] = T.if_then_else(t * 8 + r < 25, X[t * 8 + r], 1)
        P[i // 8, i % 8] = X[i]

The loops that fill the other cells, before or after, become part of the stage.
"""

from __future__ import annotations

from collections.abc import Iterator

from jittir.analysis.canonical import without_blocks
from jittir.analysis.nests import perfect_nest
from jittir.analysis.sequence import uses
from jittir.analysis.stages import Stage, as_one_store
from jittir.arith.inversion import invert
from jittir.arith.simplifier import simplify
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Const, Expr, Load, Undef, Var
from jittir.ir.index import IndexVar, new_axes
from jittir.ir.logic import all_of, any_of, in_range, negate, select, untagged
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, If, Store
from jittir.ir.traverse import substitute
from jittir.ir.values import const
from jittir.limits import MAX_MOVE_DEPTH
from jittir.passes.hoist_layout.contents import regions
from jittir.passes.hoist_layout.program import StatementList, inside, is_index_condition, leaves


def gather_scatters(program: StatementList, disjoint: bool) -> None:
    """This reorders stores, so a parameter is rewritten only if the arguments are `disjoint` in memory."""
    for position in range(len(program.statements)):
        move = program.move(position)
        if move and not program.stage(position) and (disjoint or program.is_temporary(move.target)):
            _gather(program, position, move.target)


def _gather(program: StatementList, position: int, buffer: Buffer) -> None:
    axes = new_axes(len(buffer.shape))
    value: Expr = Load(buffer, tuple(axis.index for axis in axes))
    facts = inside(Stage(buffer, axes, value), program.facts[position])
    if not (moved := _written(program, position, buffer, axes)):
        return
    before = list(_neighbouring_fills(program, range(position - 1, -1, -1), buffer, axes))[::-1]
    after = list(_neighbouring_fills(program, range(position + 1, len(program.statements)), buffer, axes))
    merged = [position, *[k for k, _ in before + after]]
    early, late = [fill for _, fill in before], [fill for _, fill in after]
    # Later layers win. The move goes last if it can, so that one condition tells data from padding.
    is_apart = not any(regions(all_of([moved[0], where]), facts) for where, _ in late)
    layers = [*early, *late, moved] if is_apart else [*early, moved, *late]
    is_new = program.last_writer(buffer.storage, min(merged)) < 0
    if len(layers) > 1 and not regions(negate(any_of(where for where, _ in layers)), facts):
        value = layers.pop(0)[1]
    elif is_new and program.is_temporary(buffer) and program.allocations[buffer.storage].contents == "zeros":
        value = const(buffer.dtype, 0)
    for where, stored in layers:
        value = select(where, stored, value)
    value = simplify(value, facts)
    if buffer.storage not in value.free and value.depth <= MAX_MOVE_DEPTH:
        for k in merged:
            program.statements[k] = Stage(buffer, axes, value).as_loops() if k == position else PASS


def _neighbouring_fills(
    program: StatementList, positions: range, buffer: Buffer, axes: tuple[IndexVar, ...]
) -> Iterator[tuple[int, tuple[Expr, Expr]]]:
    """The fills of `buffer` at `positions`, up to the first statement that they cannot be moved past."""
    for position in positions:
        stmt = program.statements[position]
        if uses(stmt, buffer.storage):
            if stmt.traits & Trait.LOAD or not (fill := _written(program, position, buffer, axes)):
                return
            yield position, fill
        elif stmt != PASS and not program.is_temporary(buffer):
            return


def _written(
    program: StatementList, position: int, buffer: Buffer, axes: tuple[IndexVar, ...]
) -> tuple[Expr, Expr] | None:
    """When the statement stores to `buffer[axes]`, and what. None if it might store to a cell twice."""
    loops, body = perfect_nest(without_blocks(program.statements[position]))
    guards = []
    while isinstance(body, If) and body.otherwise == PASS and is_index_condition(body.condition):
        guards.append(untagged(body.condition))
        body = body.then
    store = as_one_store(body)
    if not isinstance(store, Store) or store.buffer != buffer or store.traits & Trait.VECTOR:
        return None
    if any(index.traits & Trait.LOAD for index in (*store.indices, *[loop.stop for loop in loops])):
        return None
    if not all(isinstance(leaf, Load | Const | Undef | Var) for leaf in leaves(store.value)):
        return None
    extents = {loop.var: loop.stop for loop in loops}
    bijection = invert(store.indices, extents, buffer.shape, program.facts[position])
    if not bijection or program.may_trap(position):
        return None
    # What the inversion calls the source is the buffer, and its target is the space of the loops.
    offsets = [axis.index - start for axis, start in zip(axes, bijection.source.start, strict=True)]
    cell = dict(zip(bijection.axes, offsets, strict=True))
    iteration = {
        var: substitute(index, cell) + start
        for var, index, start in zip(extents, bijection.forward, bijection.target.start, strict=True)
    }
    where = [in_range(offset, size) for offset, size in zip(offsets, bijection.source.shape, strict=True)]
    where += [in_range(iteration[var], extent) for var, extent in extents.items()]
    where += [substitute(guard, iteration) for guard in guards]
    return all_of(where), substitute(store.value, iteration)
