"""`hoist_layout`: one function as three, with the computation alone in the middle."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jittir.analysis.coverage import fully_written
from jittir.analysis.sequence import uses
from jittir.arith.simplifier import simplify
from jittir.calling.signature import Signature, reads_input
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Const, Expr, Var
from jittir.ir.func import PrimFunc
from jittir.ir.node import Name
from jittir.ir.stmt import PASS, Stmt, seq
from jittir.layout.listing import Crop, LayoutStage
from jittir.layout.parts import copy_of, is_sole_definition, part_of, split_statements
from jittir.layout.recognition import recognise
from jittir.passes.hoist_layout.contents import Contents, Padding
from jittir.passes.hoist_layout.in_place import pad_values
from jittir.passes.hoist_layout.program import Move, inlined, inside, is_assumption
from jittir.source import as_func
from jittir.support.stack import deep_recursion


@dataclass(frozen=True, slots=True)
class HoistedLayout:
    """Each part returns the arrays that the next one takes, in order."""

    pre: PrimFunc
    compute: PrimFunc
    post: PrimFunc
    pre_stages: tuple[LayoutStage, ...]
    post_stages: tuple[LayoutStage, ...]

    @property
    def stages(self) -> tuple[LayoutStage, ...]:
        return self.pre_stages + self.post_stages

    def __str__(self) -> str:
        return "\n".join(map(str, [*self.pre_stages, Signature(self.compute), *self.post_stages]))


@deep_recursion()
def hoist_layout(func: PrimFunc | str, /) -> HoistedLayout:
    """Split off the pads, layout transforms and crops at either end of a function, or of TVMScript text."""
    return _Hoisting(as_func(func)).result()


class _Hoisting:
    def __init__(self, func: PrimFunc) -> None:
        self._func = func
        self._program, self._written = split_statements(func, disjoint=True)
        program = self._program
        contents = Contents(program)
        contents.drop_false_assumptions()
        self._owners = {
            b.storage: b for b in (*func.buffers, *[a.buffer for a in program.allocations.values()])
        }
        self._listed: dict[int, list[LayoutStage]] = {}
        self._moves: dict[int, Move] = {}
        for position in range(len(program.statements)):
            move = program.move(position)
            if not (
                move and self._is_whole(move) and is_sole_definition(program, position, move.target.storage)
            ):
                continue
            if (steps := recognise(program, contents, position)) is not None:
                self._listed[position], self._moves[position] = steps, move
        self._assumptions = [k for k, stmt in enumerate(program.statements) if is_assumption(stmt)]
        trailing = self._trailing()
        self._pre = self._leading(trailing)
        self._post = [k for k in trailing if k not in self._pre]
        elsewhere = {*self._pre, *self._post, *self._assumptions}
        self._compute = [
            k for k, stmt in enumerate(program.statements) if k not in elsewhere and stmt != PASS
        ]

    def _is_whole(self, move: Move) -> bool:
        return all(self._owners.get(buffer.storage) == buffer for buffer in (move.source, move.target))

    def _trailing(self) -> list[int]:
        """The moves that can wait until everything else has run."""
        program = self._program
        found: list[int] = []
        for position, (target, source, _) in reversed(self._moves.items()):
            readers = program.readers(target.storage, position)
            if all(k in found for k in readers) and not program.is_written_after(source.storage, position):
                found.append(position)
        return found[::-1]

    def _leading(self, trailing: list[int]) -> list[int]:
        """The moves that can run first. A crop that could also run last is left for `post`."""
        program = self._program
        found: list[int] = []
        for position, (target, source, _) in self._moves.items():
            writer = program.last_writer(source.storage, position)
            is_ready = writer in found or (writer < 0 and source in self._func.buffers)
            is_new = not any(uses(stmt, target.storage) for stmt in program.statements[:position])
            is_late = position in trailing and any(isinstance(step, Crop) for step in self._listed[position])
            if is_ready and is_new and program.is_temporary(target) and not is_late:
                found.append(position)
        return found

    def result(self) -> HoistedLayout:
        pre, compute, post = map(self._body, (self._pre, self._compute, self._post))
        params, late = list(self._func.buffers), post.free - post.writes
        changed = _used(params, compute.writes)
        results = self._allocatable(changed, compute)
        # A part returns only arrays that it allocates. The caller passes any other to each part that uses it.
        direct = [b for b in params if b not in results and (b in changed or b.strides is not None)]
        intact = [b for b in params if b not in (*changed, *direct)]
        pure_outputs = _used(intact, post.writes - compute.free)
        inputs = [b for b in params if b.storage in pre.free or (b in intact and b not in pure_outputs)]

        made = [k for k in self._pre if self._moves[k].target.storage in compute.free | late]
        packed = []
        for buffer in inputs:
            packed += _used([buffer] if buffer in intact else [], compute.free | late)
            packed += [self._moves[k].target for k in made if self._root(k) == buffer]
        temporaries = [buffer for buffer in self._owners.values() if self._program.is_temporary(buffer)]
        computed = sorted([*results, *_used([*intact, *temporaries], late)], key=self._first_result)
        outputs = [b for b in params if b in results or b.storage in post.writes]

        guarantees = [stmt for k in made for stmt in self._guarantees(k)]
        operands = [*packed, *_used(direct, compute.free | compute.writes)]
        return HoistedLayout(
            self._part("pre", inputs, packed, self._pre),
            self._part("compute", operands, computed, self._compute, guarantees),
            self._part("post", [*computed, *_used(direct, late)], outputs, self._post),
            tuple(step for k in self._pre for step in self._listed[k]),
            tuple(step for k in self._post for step in self._listed[k]),
        )

    def _body(self, positions: list[int]) -> Stmt:
        return seq(self._written[k] for k in positions)

    def _root(self, position: int) -> Buffer:
        source = self._moves[position].source
        writer = self._program.last_writer(source.storage, position)
        return source if writer < 0 else self._root(writer)

    def _first_result(self, buffer: Buffer) -> int:
        """The position of the first result that `buffer` ends up in."""
        reached = {buffer}
        for move in (self._moves[k] for k in self._post):
            reached |= {move.target} if move.source in reached else set()
        results = _used(list(self._func.buffers), self._func.body.writes)
        return next((k for k, param in enumerate(results) if param in reached), len(results))

    def _allocatable(self, buffers: list[Buffer], body: Stmt) -> list[Buffer]:
        """Those of `buffers` that `body` writes in full, whatever they held."""
        trial = replace(self._func, params=tuple(dict.fromkeys((*self._func.params, *buffers))), body=body)
        filled = fully_written(trial)
        return [
            b
            for b in buffers
            if b.storage in filled and b.strides is None and not reads_input(body, b.storage)
        ]

    def _part(
        self,
        role: str,
        inputs: list[Buffer],
        outputs: list[Buffer],
        positions: list[int],
        prologue: Sequence[Stmt] = (),
    ) -> PrimFunc:
        body = self._body(positions)
        own = self._allocatable(outputs, body) if role == "compute" else _used(outputs, body.writes)
        returned: list[Buffer] = []
        copies = []
        for buffer in outputs:
            if buffer not in own:
                buffer, copy = copy_of(buffer, [*self._owners.values(), *returned])
                copies.append(copy)
            returned.append(buffer)
        given: set[Name] = {buffer.storage for buffer in inputs}
        kept = [k for k in self._assumptions if self._keeps_assumption(k, positions, given, role)]
        # An assumption about an output would count as reading it. The next part has it.
        kept = [k for k in kept if not _used(returned, self._written[k].free)]
        statements = [*prologue, *[self._written[k] for k in sorted([*positions, *kept])], *copies]
        inputs = [buffer for buffer in inputs if buffer not in returned]
        return part_of(self._func, role, inputs, returned, self._program.allocations.values(), statements)

    def _keeps_assumption(self, assumption: int, positions: list[int], given: set[Name], role: str) -> bool:
        """Whether the memory that the assumption reads holds the same in this part as in the whole."""
        program = self._program
        for storage in program.statements[assumption].free.intersection(self._owners):
            writers = [k for k, stmt in enumerate(program.statements) if storage in stmt.writes]
            elsewhere = [k for k in writers if k not in positions]
            if storage not in given and not any(k in positions for k in writers):
                return False
            earlier = {"pre": [], "compute": self._pre, "post": self._pre + self._compute}[role]
            if any((k in earlier) != (k < assumption) for k in elsewhere):
                return False
        return True

    def _guarantees(self, position: int) -> list[Stmt]:
        """Assumptions that state the padding of what a leading move makes."""
        program = self._program
        stage = program.stage(position)
        assert stage is not None
        facts, value = inside(stage, program.facts[position]), stage.value
        for earlier in reversed(self._pre):
            if earlier < position and (producer := program.stage(earlier)):
                value = simplify(inlined(producer, value), facts)
        return [
            Padding(stage.buffer, stage.axes, where, filler).as_assumption()
            for filler, where in pad_values(value)
            if _equals_itself(filler)
        ]


def _equals_itself(value: Expr) -> bool:
    """A float parameter may be a NaN, and opaque values cannot be compared."""
    if value.dtype.kind == "float":
        return isinstance(value, Const) and not math.isnan(value.value)
    return isinstance(value, Const | Var) and value.dtype.kind != "opaque"


def _used(buffers: list[Buffer], storages: frozenset[Name]) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.storage in storages]
