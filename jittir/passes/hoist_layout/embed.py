"""Has a computation write its result straight into the larger buffer that it would be padded into.

Y[i] = first(X)                                                   P[i + 1] = first(X)
P[i] = T.if_then_else(1 <= i < 9, Y[i - 1], 0)          ->        P[0] = 0; P[9] = 0
"""

from __future__ import annotations

from dataclasses import replace

from jittir.analysis.canonical import without_blocks
from jittir.analysis.footprint import is_filled_first
from jittir.analysis.sequence import is_used_whole, uses
from jittir.analysis.stages import Stage
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.index import ZERO, Index
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Store, seq
from jittir.ir.traverse import replace_nodes, rewrite
from jittir.passes.hoist_layout.program import StatementList, is_assumption, leaves
from jittir.passes.hoist_layout.refill import refill


def fits_in(source: Buffer, target: Buffer) -> bool:
    if source.dtype != target.dtype or len(source.shape) != len(target.shape):
        return False
    margins = [(room - size).value for size, room in zip(source.shape, target.shape, strict=True)]
    return all(margin is not None and margin >= 0 for margin in margins)


def embed(program: StatementList, position: int, stage: Stage) -> bool:
    """Do away with the buffer that `stage` reads, if all that it does is to shift it and to add padding."""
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
    # An access beyond the source has to fail, and an error has to leave a parameter as it was.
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
    cell = Load(target, tuple(axis.index for axis in stage.axes))
    update = Stage(target, stage.axes, replace_nodes(stage.value, {load: cell}, Trait.LOAD))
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
