"""Unrolls a loop that updates large arrays over and over, so that a few of its steps form one chain.

    for t in range(n):                         for t in range(n // 2):
        P[...] = f(U)                              P[...] = f(U)
        U[1:-1] = P[...]              ->           V[...] = P if inside else U
                                                   Q[...] = f(V)
                                                   U[1:-1] = Q[...]

Each step would otherwise go through memory. Here every state but the last is a temporary with one formula,
which `fuse` and `compute_in_strips` keep in the cache. This is known as temporal blocking.
"""

from __future__ import annotations

from dataclasses import dataclass

from jittir.analysis.canonical import without_blocks
from jittir.analysis.nests import perfect_nest
from jittir.analysis.sequence import flatten, is_used_whole, unflatten
from jittir.analysis.stages import Stage, as_stage, is_marked_in_bounds
from jittir.arith.facts import Facts
from jittir.arith.scope import in_sequence, map_in_scope, may_trap
from jittir.cost.estimate import Estimate, typical_trips
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO, Index, IndexVar, new_axes
from jittir.ir.logic import TRUE, all_of, any_of, eq, ge, in_range, select
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import PASS, Allocate, For, Stmt, Store, branch, loop_nest, seq
from jittir.ir.traverse import loads_of, replace_nodes, substitute, walk_statements
from jittir.limits import MAX_JOINED_STAGES
from jittir.options import Options


def join_time_steps(func: PrimFunc, options: Options) -> PrimFunc:
    # Without fusion, every version of the state would be stored whole.
    if not (options.fuse and _may_hold_steps(func.body)):
        return func
    notes: list[str] = []

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        if not _may_hold_steps(stmt):
            return stmt
        allocations, statements = flatten(stmt)
        results: list[Stmt] = []
        for part, known in in_sequence(statements, facts):
            if isinstance(part, For) and (step := as_step(part, known, options)):
                results.append(_joined(part, step, results, known, options))
                notes.append(f"several steps of loop {part.var.name} are taken in each pass over memory")
            else:
                results.append(map_in_scope(part, known, visit))
        return stmt if results == statements else unflatten(allocations, results)

    return func.with_body(visit(func.body, Facts.at_entry(func)), notes)


def _may_hold_steps(stmt: Stmt) -> bool:
    """Whether some loop runs several statements, among them a loop."""
    bodies = [inner.body for inner in walk_statements(stmt) if isinstance(inner, For)]
    return any(body.traits & Trait.LOOP and len(flatten(body)[1]) > 1 for body in bodies)


@dataclass(frozen=True, slots=True)
class _Write:
    """A statement of a step, which stores `stage.value` to those elements of its buffer that are `within`."""

    stmt: Stmt
    stage: Stage
    within: Expr = TRUE


@dataclass(frozen=True, slots=True)
class _Step:
    """The body of a time loop: statements that each write one buffer, its own or one of the state."""

    var: IndexVar
    writes: list[_Write]
    state: list[Buffer]

    def repeated(self, first: Index, count: int, initial: list[_Write]) -> Stmt:
        """`initial`, and then `count` steps. The state is stored at the end, and only where a step did."""
        turns = [(write, ZERO) for write in initial]
        turns += [(write, first + k) for k in range(count) for write in self.writes]
        allocations, statements = [], []
        latest: dict[Buffer, Buffer] = {}
        for write, turn in turns:
            buffer, axes, value = write.stage.buffer, write.stage.axes, write.stage.value
            version = new_buffer(buffer.name, buffer.dtype, buffer.shape)
            if buffer.storage in value.free or write.within != TRUE:
                stmt = Stage(version, axes, replace_nodes(value, latest)).as_loops()
            else:
                stmt = replace_nodes(write.stmt, {**latest, buffer: version})
            latest[buffer] = version
            allocations.append(Allocate(version, PASS, "unset"))
            statements.append(substitute(stmt, {self.var: turn}))
        for buffer in self.state:
            axes = new_axes(len(buffer.shape))
            cell = tuple(axis.index for axis in axes)
            boxes = [
                substitute(write.within, {self.var: turn, **dict(zip(write.stage.axes, cell, strict=True))})
                for write, turn in turns
                if write.stage.buffer == buffer
            ]
            store = Store(buffer, cell, Load(latest[buffer], cell))
            statements.append(loop_nest(axes, buffer.shape, branch(any_of(boxes), store)))
        return unflatten(allocations, statements)


def _joined(loop: For, step: _Step, before: list[Stmt], facts: Facts, options: Options) -> Stmt:
    """`loop` with its steps joined. It takes from `before` the statements that set the state up."""
    most = MAX_JOINED_STAGES // len(step.writes)
    count = min(options.tuning.joined_steps, most)
    if (steps := loop.stop.value) is None:
        done = loop.stop // count * count
        rest = loop.over(loop.stop - done, substitute(loop.body, {loop.var: loop.var.index + done}))
        joined = loop.over(loop.stop // count, step.repeated(loop.var.index * count, count, []))
        return branch(ge(loop.stop, 0), seq([joined, rest]))
    # The odd steps go first, where they can read the initial state from its source rather than from a copy.
    leading = steps if steps <= min(2 * count, most) else steps % count
    initial: list[_Write] = []
    while leading and before and (stage := as_stage(before[-1])) and stage.buffer in step.state:
        if not all(is_used_whole(buffer, before[-1:]) for buffer in step.state):
            break
        initial.insert(0, _Write(before.pop(), stage))
    parts = [step.repeated(ZERO, leading, initial)] if leading else []
    if leading < steps:
        parts.append(
            loop.over(loop.stop // count, step.repeated(loop.var.index * count + leading, count, []))
        )
    return seq(parts)


def as_step(loop: For, facts: Facts, options: Options) -> _Step | None:
    """The body of `loop`, if it makes a new state from the old one, and that is too large for the cache."""
    temporaries, statements = flatten(loop.body)
    if not (loop.is_normal and loop.kind == "serial" and 2 <= len(statements) <= MAX_JOINED_STAGES // 2):
        return None
    if loop.stop.traits & Trait.MAY_FAIL or facts.bounds(loop.stop)[1] < 2:
        return None
    inside = facts.inside(loop)
    typical, own = Estimate(inside), {each.buffer.storage for each in temporaries}
    defined: set[Name] = set()
    writes: list[_Write] = []
    written: dict[Buffer, int] = {}
    for stmt in statements:
        if (write := _as_write(stmt, inside)) is None:
            return None
        stage = write.stage
        if loop.var in stage.buffer.free or (stage.value.free & own) - defined:
            return None
        defined.add(stage.buffer.storage)
        writes.append(write)
        written[stage.buffer] = max(written.get(stage.buffer, 0), typical_trips(stmt, inside))
    state = [buffer for buffer in written if buffer.storage not in own]
    is_carried = any(buffer.storage in loop.body.free for buffer in state)
    if not is_carried or not all(is_used_whole(buffer, statements) for buffer in written):
        return None
    # Each version of a buffer is computed whole, so a step must rewrite most of it anyway.
    if any(2 * elements < typical.of(buffer.size) for buffer, elements in written.items()):
        return None
    if sum(written[buffer] * buffer.dtype.itemsize for buffer in state) <= options.machine.l2_bytes // 2:
        return None
    return _Step(loop.var, writes, state)


def _as_write(stmt: Stmt, facts: Facts) -> _Write | None:
    """A store to a box becomes a formula for the whole buffer, in terms of its old contents."""
    if stage := as_stage(stmt):
        return _Write(stmt, stage)
    loops, store = perfect_nest(without_blocks(stmt))
    if not isinstance(store, Store) or store.traits & Trait.VECTOR:
        return None
    own_reads = {load for load in loads_of(store) if load.buffer.storage in store.writes}
    if not own_reads <= {Load(store.buffer, store.indices)}:
        return None
    if any(part.traits & Trait.MAY_FAIL for part in (*store.indices, *[loop.stop for loop in loops])):
        return None
    axes = new_axes(len(store.indices))
    variables = {loop.var for loop in loops}
    unused, bindings, inside = {loop.var: loop for loop in loops}, {}, []
    for axis, index in zip(axes, store.indices, strict=True):
        var = next((var for var in unused if index.terms.get(var) == 1), None)
        start = index - var.index if var else index
        if not variables.isdisjoint(start.free):
            return None
        if var:
            bindings[var] = axis.index - start
            inside.append(in_range(bindings[var], unused.pop(var).stop))
        else:
            inside.append(eq(axis, start))
    if unused or (not is_marked_in_bounds(stmt) and may_trap(stmt, facts)):
        return None
    old = Load(store.buffer, tuple(axis.index for axis in axes))
    stage = Stage(store.buffer, axes, select(all_of(inside), substitute(store.value, bindings), old))
    return _Write(stmt, stage, all_of(inside))
