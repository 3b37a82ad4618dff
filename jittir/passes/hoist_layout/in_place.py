"""Pads in place, so that the data is not copied.

`refill` makes loops over only the padding of a buffer. `embed` first has the producer write its result
straight into the larger buffer:

    Y[i] = first(X)                                           P[i + 1] = first(X)
    P[i] = T.if_then_else(1 <= i < 9, Y[i - 1], 0)     ->     P[0] = 0; P[9] = 0
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from jittir.analysis.canonical import without_blocks
from jittir.analysis.coverage import is_filled_first
from jittir.analysis.sequence import is_used_whole, uses
from jittir.analysis.stages import Stage
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load, Select
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.ir.logic import TRUE, all_of, ge, maximum, negate
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import For, Stmt, Store, branch, seq
from jittir.ir.traverse import replace_nodes, rewrite, substitute
from jittir.passes.hoist_layout.contents import regions
from jittir.passes.hoist_layout.program import StatementList, inside, is_assumption, leaves
from jittir.passes.simplify import simplified


def pad_values(value: Expr, where: Expr = TRUE) -> Iterator[tuple[Expr, Expr]]:
    """Each pad value of a move, with the condition under which it is chosen."""
    if isinstance(value, Select):
        yield from pad_values(value.then, all_of([where, value.condition]))
        yield from pad_values(value.otherwise, all_of([where, negate(value.condition)]))
    elif not isinstance(value, Load):
        yield value, where


def refill(stage: Stage, facts: Facts) -> Stmt:
    """Store the pad values of `stage`, and leave its other cells alone."""
    known = inside(stage, facts)
    cell = stage.cell.indices
    return seq(
        simplified(_over(region, stage, Store(stage.buffer, cell, value), known.assume(region)), facts)
        for value, where in pad_values(stage.value)
        for region in regions(where, known)
    )


def _over(region: Expr, stage: Stage, store: Store, known: Facts) -> Stmt:
    """`store` for each cell of `region`, in loops over little more than that."""
    body = branch(region, store)
    for axis, extent in reversed(list(zip(stage.axes, stage.buffer.shape, strict=True))):
        start, stop = _span(axis, extent, known)
        body = For(axis, stop - start, substitute(body, {axis: axis.index + start}))
    return body


def _span(axis: IndexVar, extent: Index, known: Facts) -> tuple[Index, Index]:
    """A range of `axis` that covers the region. It may be too wide, and partitioning then trims it."""
    if extent.value is not None:
        low, high = known.bounds(axis.index)
        return as_index(max(low, 0)), as_index(min(high + 1, extent.value))
    is_last_tile = known.proves(ge(axis, extent - 1))
    return maximum(extent - 1, 0) if is_last_tile else ZERO, extent


def fits_in(source: Buffer, target: Buffer) -> bool:
    if source.dtype != target.dtype or len(source.shape) != len(target.shape):
        return False
    margins = [(room - size).value for size, room in zip(source.shape, target.shape, strict=True)]
    return all(margin is not None and margin >= 0 for margin in margins)


def embed(program: StatementList, position: int, stage: Stage) -> bool:
    """Removes the buffer that `stage` reads, if the stage only shifts and pads it. Returns whether it did."""
    target = stage.buffer
    loads = {leaf for leaf in leaves(stage.value) if isinstance(leaf, Load)}
    if len(loads) != 1 or (shift := _shift(stage, load := loads.pop())) is None:
        return False
    source, is_own = load.buffer, program.is_temporary(target)
    others = {k: stmt for k, stmt in enumerate(program.statements) if k != position}
    users = [k for k, stmt in others.items() if uses(stmt, source.storage) and not is_assumption(stmt)]
    if not users or users[-1] > position or not program.is_temporary(source) or target.strides is not None:
        return False
    if any(uses(stmt, target.storage) or stmt.traits & Trait.JUMP for stmt in program.statements[:position]):
        return False
    # An access out of bounds must still raise in the larger buffer, and must leave a parameter unchanged.
    if any(program.may_trap(k) for k in (users if is_own else range(users[0], position))):
        return False
    producers = without_blocks(seq(others[k] for k in users))
    is_filled = is_filled_first(source, producers, program.facts[users[0]])
    if not is_used_whole(source, [producers]) or not (is_own or is_filled):
        return False

    def shifted(node: Node) -> Node | None:
        if not isinstance(node, Load | Store) or node.buffer != source:
            return None
        return replace(node, buffer=target, indices=tuple(map(Index.__add__, node.indices, shift)))

    program.forget(source.storage, -1)
    for k in users:
        program.statements[k] = rewrite(without_blocks(program.statements[k]), shifted)
    update = Stage(target, stage.axes, replace_nodes(stage.value, {load: stage.cell}, Trait.LOAD))
    program.refills[position] = update
    program.statements[position] = refill(update, program.facts[position])
    if is_own and is_filled:
        program.allocations[target.storage] = replace(program.allocations[target.storage], contents="unset")
    return True


def _shift(stage: Stage, load: Load) -> list[Index] | None:
    """Where the first element of the source goes, if all of it fits from there."""
    shift = []
    for axis, index, size, room in zip(
        stage.axes, load.indices, load.buffer.shape, stage.buffer.shape, strict=True
    ):
        start = ZERO if room.value == 1 else axis.index - index
        if start.value is None or not 0 <= start.value <= (room - size).constant:
            return None
        shift.append(start)
    return shift
