"""Cancels chains of moves that end in the layout they started from.

A chain from Y to P is composed into one formula. If that reads Y only at the cell being written, P is
Y with some cells set to pad values. Those that Y is known to hold already need no work at all.
"""

from __future__ import annotations

from jittir.analysis.sequence import is_used_whole, uses
from jittir.analysis.stages import Stage, as_stage
from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load, Select, Undef
from jittir.ir.logic import all_of, eq, negate, select
from jittir.ir.stmt import PASS
from jittir.ir.traverse import replace_nodes
from jittir.limits import MAX_MOVE_CHAIN, MAX_MOVE_DEPTH
from jittir.options import Options
from jittir.passes.hoist_layout.contents import Contents
from jittir.passes.hoist_layout.in_place import embed, fits_in, refill
from jittir.passes.hoist_layout.program import (
    Move,
    StatementList,
    inlined,
    inside,
    is_assumption,
    leaves,
    looks_elementwise,
)


class Canceller:
    def __init__(self, program: StatementList, contents: Contents, options: Options) -> None:
        self._program = program
        self._contents = contents
        self._will_fuse = options.fuse
        self._has_assumptions = any(map(is_assumption, program.statements))
        self.notes: list[str] = []

    def run(self) -> int:
        """Returns how many stages are gone."""
        program = self._program
        positions = range(len(program.statements))
        moves = sum(program.move(position) is not None for position in positions)
        cancelled = [position for position in positions if self._cancel(position)]
        if not cancelled:
            return 0
        for position in reversed(positions):
            self._drop_if_dead(position)
        return moves - sum(program.move(position) is not None for position in positions)

    def _cancel(self, position: int) -> bool:
        if not (last := self._program.move(position)):
            return False
        chain, sources = self._chain(position, last)
        if self._is_left_to_fusion(position, last, sources):
            return False
        alike = [k for k, source in enumerate(sources) if _has_same_type(source, last.target)]
        stage = self._program.stage(position) if alike else None
        found = self._composed(stage, chain[: alike[-1]], position) if stage else None
        if stage and found and not self._program.may_trap(position):
            if self._can_reuse_source(stage.buffer, found.buffer, position, found.value == found.cell):
                self._reuse_source(stage.buffer, found, position)
                return True
            if found.value != stage.value:
                self._program.statements[position] = Stage(stage.buffer, stage.axes, found.value).as_loops()
                self._embed(position)
                return True
        return self._embed(position)

    def _is_left_to_fusion(self, position: int, last: Move, sources: list[Buffer]) -> bool:
        """Fusion removes a move between elementwise stages anyway, so skipping it saves compile time."""
        program = self._program
        writer = program.last_writer(sources[-1].storage, position)
        readers = program.readers(last.target.storage, position, MAX_MOVE_CHAIN)
        neighbours = [*readers, *([writer] if writer >= 0 else [])]
        if not self._will_fuse or not all(looks_elementwise(program.statements[k]) for k in neighbours):
            return False
        is_round_trip = writer >= 0 and len(sources) > 1
        return not is_round_trip and not self._has_assumptions

    def _chain(self, position: int, last: Move) -> tuple[list[int], list[Buffer]]:
        """The positions of the moves that lead to `last`, latest first, and the buffers that they all read.

        The chain ends at a move whose source has been overwritten since.
        """
        program = self._program
        chain: list[int] = []
        sources = [last.source]
        while (
            len(chain) < MAX_MOVE_CHAIN
            and (writer := program.last_writer(sources[-1].storage, position)) >= 0
        ):
            move = program.move(writer)
            if not move or move.target != sources[-1]:
                break
            if program.last_writer(move.source.storage, position) > writer:
                break
            chain.append(writer)
            sources.append(move.source)
        return chain, sources

    def _embed(self, position: int) -> bool:
        """Pads in place, if the chain starts at a computation that cannot be fused and ends at `position`."""
        program = self._program
        if not (last := program.move(position)):
            return False
        chain, sources = self._chain(position, last)
        writer = program.last_writer(sources[-1].storage, position)
        if writer < 0 or not fits_in(sources[-1], last.target) or self._is_fused(writer):
            return False
        readers = program.readers(last.target.storage, position)
        if program.is_temporary(last.target) and all(program.move(reader) for reader in readers):
            return False
        stage, producers = program.stage(position), [program.stage(earlier) for earlier in chain]
        if stage is None or program.may_trap(position):
            return False
        facts = inside(stage, program.facts[position])
        value = simplify(stage.value, facts)
        for producer in producers:
            if producer is None:
                return False
            if (value := simplify(inlined(producer, value), facts)).depth > MAX_MOVE_DEPTH:
                return False
        if not embed(program, position, Stage(stage.buffer, stage.axes, value)):
            return False
        self.notes.append(f"{sources[-1].name} is computed straight into {stage.buffer.name}")
        return True

    def _is_fused(self, writer: int) -> bool:
        """Whether fusion can inline the statement at `writer`. That includes small reductions."""
        return self._will_fuse and writer >= 0 and as_stage(self._program.statements[writer]) is not None

    def _composed(self, stage: Stage, chain: list[int], position: int) -> Stage | None:
        """`stage` as an update in place of the earliest buffer that equals it outside the padding."""
        facts = inside(stage, self._program.facts[position])
        value, best = stage.value, None
        for earlier in (*chain, None):
            value = simplify(value, facts)
            source = next((leaf.buffer for leaf in leaves(value) if isinstance(leaf, Load)), None)
            if source is not None and _has_same_type(source, stage.buffer):
                cell = Load(source, stage.cell.indices)
                if _reads_only(cell, value, facts):
                    value = self._without_known_padding(value, cell, facts, position)
                    best = Stage(source, stage.axes, value)
            if earlier is None or not (producer := self._program.stage(earlier)):
                break
            if (value := inlined(producer, value)).depth > MAX_MOVE_DEPTH:
                break
        return best

    def _without_known_padding(self, value: Expr, cell: Load, facts: Facts, position: int) -> Expr:
        """`value`, with `cell` in place of each pad value that is there already or does not matter."""
        if isinstance(value, Select):
            then = self._without_known_padding(value.then, cell, facts.assume(value.condition), position)
            otherwise = self._without_known_padding(
                value.otherwise, cell, facts.assume(negate(value.condition)), position
            )
            return select(value.condition, then, otherwise)
        is_there = isinstance(value, Load | Undef) or self._contents.values(cell, facts, position) == {value}
        return cell if is_there else value

    def _can_reuse_source(self, target: Buffer, source: Buffer, position: int, is_copy: bool) -> bool:
        """Whether the rest of the program may use `source` for `target`, and is no slower for it."""
        program = self._program
        before, after = program.statements[:position], program.statements[position + 1 :]
        if not program.is_temporary(target) or source.strides is not None:
            return False
        if any(uses(stmt, target.storage) for stmt in before) or not is_used_whole(target, after):
            return False
        if program.is_written_after(source.storage, position):
            return False
        readers = program.readers(target.storage, position)
        writer = program.last_writer(source.storage, position)
        # Fusion folds an elementwise producer into the move for free, which is the better place for it.
        is_free = self._is_fused(writer) and not program.move(writer)
        if is_free and not all(program.stage(reader) for reader in readers):
            return False
        if is_copy and not program.is_written_after(target.storage, position):
            return True
        if not is_copy and all(program.move(reader) for reader in readers):
            return False  # The chain goes on, and is composed again from its end.
        if self._is_fused(writer):
            return False
        return program.is_temporary(source) and not program.readers(source.storage, position)

    def _reuse_source(self, target: Buffer, update: Stage, position: int) -> None:
        program, source = self._program, update.buffer
        program.statements[position] = refill(update, program.facts[position])
        if program.statements[position] != PASS:
            program.refills[position] = update
            self.notes.append(f"only the padding of {source.name} is rewritten, in place")
        if position in program.refills or program.is_written_after(target.storage, position):
            program.forget(source.storage, position)
        for later in range(position + 1, len(program.statements)):
            stmt = program.statements[later]
            if uses(stmt, target.storage):
                program.statements[later] = replace_nodes(stmt, {target: source})

    def _drop_if_dead(self, position: int) -> None:
        program = self._program
        move = program.move(position)
        if not move or not program.is_temporary(move.target):
            return
        if not program.readers(move.target.storage, position) and not program.may_trap(position):
            program.statements[position] = PASS
            program.forget(move.target.storage, position)


def _has_same_type(source: Buffer, target: Buffer) -> bool:
    return (source.shape, source.dtype) == (target.shape, target.dtype)


def _reads_only(cell: Load, value: Expr, facts: Facts) -> bool:
    """Whether every load that `value` can choose is of `cell`."""
    match value:
        case Select(condition, then, otherwise):
            return _reads_only(cell, then, facts.assume(condition)) and _reads_only(
                cell, otherwise, facts.assume(negate(condition))
            )
        case Load(_, indices):
            return facts.proves(all_of([eq(*pair) for pair in zip(indices, cell.indices, strict=True)]))
        case _:
            return True
