"""Statements: control flow, scopes and stores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import assert_never

from jittir.codegen import memory
from jittir.codegen.builder import BasicBlock
from jittir.codegen.ssa import Value
from jittir.codegen.tasks import Frame, Tasks, estimated_cycles
from jittir.errors import CompileError, InternalError
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import INT64
from jittir.ir.expr import Const, Expr, Load, Select, Undef
from jittir.ir.index import Index, IndexVar
from jittir.ir.node import Trait
from jittir.ir.stmt import (
    PASS,
    Allocate,
    Assert,
    Assume,
    Block,
    For,
    If,
    Jump,
    Let,
    Prefetch,
    Seq,
    Stmt,
    Store,
    Sync,
    While,
    seq,
)
from jittir.ir.traverse import substitute

_LARGEST_IN_REGISTERS = 64
"""Bytes. A larger element is moved from memory to memory: LLVM is very slow on huge integers."""


@dataclass(frozen=True, slots=True)
class _Loop:
    """The targets of `continue` and `break`, and how many heap allocations were made outside the loop."""

    again: BasicBlock
    done: BasicBlock
    owned_count: int


class Statements:
    def __init__(self, frame: Frame, tasks: Tasks) -> None:
        self._frame = frame
        self._tasks = tasks
        self._builder = frame.builder
        self._known = frame.known
        self._exits = frame.exits
        self._overflow = frame.overflow
        self._memory = frame.memory
        self._values = frame.values
        self._indices = frame.values.indices
        self._loops: list[_Loop] = []

    def emit(self, stmt: Stmt) -> None:
        if not self._builder.reachable:
            return
        match stmt:
            case Store():
                self._store(stmt)
            case Seq(statements):
                for inner in statements:
                    self.emit(inner)
            case For():
                self._for(stmt)
            case If():
                self._if(stmt)
            case Let():
                self._let(stmt)
            case While():
                self._while(stmt)
            case Jump(kind):
                loop = self._loops[-1]
                self._exits.free_down_to(loop.owned_count)
                self._builder.jump(loop.done if kind == "break" else loop.again)
            case Allocate(buffer, body):
                extents = [self._indices.exact(extent) for extent in buffer.shape]
                with self._known.scope(), self._memory.allocate(stmt, extents) as address:
                    self._known.bind(buffer.storage, address)
                    self.emit(body)
            case Assert(condition, message, error):
                with self._exits.unless(self._values.value(condition)), self._known.scope():
                    parts = [
                        part if isinstance(part, str) else self._indices.wrapped(part) for part in message
                    ]
                    self._exits.fail(error, *parts)
            case Prefetch(buffer, indices):
                if not stmt.traits & (Trait.LOAD | Trait.MAY_FAIL):
                    memory.prefetch(self._indices.address(buffer, indices))
            case Sync(name):
                what = "barrier" if name == "tvm_storage_sync" else "cross-thread reduction"
                raise CompileError(f"the {what} T.{name} cannot run on a CPU, where threads run one by one")
            case Block() | Assume():
                raise InternalError(f"{type(stmt).__name__} reached code generation")
            case _:
                assert_never(stmt)

    def _store(self, store: Store) -> None:
        if _is_large_element(store.value):
            source = self._location(store.value)
            memory.move(
                self._indices.address(store.buffer, store.indices), source, store.value.dtype.itemsize
            )
        else:
            value = self._values.value(store.value)
            write = self._memory.stream if store.streaming else memory.store
            write(self._indices.address(store.buffer, store.indices), value)
        self._known.forget_reads(store.writes)

    def _location(self, expr: Expr) -> Value:
        """The address of a large element."""
        match expr:
            case Load(buffer, indices):
                return self._indices.address(buffer, indices)
            case Select(condition, then, otherwise):
                return self._values.choose(condition, then, otherwise, self._location)
            case _:
                number = int(expr.value) if isinstance(expr, Const) else 0
                return self._builder.constant_bytes(number.to_bytes(expr.dtype.itemsize, "little"))

    def _let(self, let: Let) -> None:
        var, value = let.var, let.value
        if not isinstance(value, Index) and _is_large_element(value):
            copy = new_buffer(var.name, value.dtype, ())
            body = substitute(let.body, {var: Load(copy, ())})
            self.emit(Allocate(copy, seq([Store(copy, (), value), body]), "unset"))
            return
        with self._known.scope():
            if isinstance(value, Index):
                assert isinstance(var, IndexVar)
                self._indices.bind(var, value)
            else:
                self._known.bind(var, self._values.value(value))
            self.emit(let.body)

    def _if(self, stmt: If) -> None:
        builder = self._builder
        test = self._values.value(stmt.condition)
        then, done = builder.block("then"), builder.block("endif")
        otherwise = done if stmt.otherwise == PASS else builder.block("else")
        builder.branch(test, then, otherwise)
        for block, side in (then, stmt.then), (otherwise, stmt.otherwise):
            if block is not done:
                builder.enter(block)
                with self._known.scope():
                    self.emit(side)
                builder.jump(done)
        builder.enter(done)

    def _while(self, loop: While) -> None:
        builder = self._builder
        test, body, done = builder.block("while"), builder.block("body"), builder.block("done")
        self._known.forget_reads(loop.writes)
        builder.jump(test)
        builder.enter(test)
        with self._known.scope():
            if polls := self._frame.polls:
                typical = polls.plan.work.of(loop.body).cycles(lambda extent: polls.plan.period)
                polls.spend(builder.constant(INT64, int(min(typical, polls.plan.period)) + 1))
            builder.branch(self._values.value(loop.condition), body, done)
            builder.enter(body)
            self._loop_body(loop.body, test, done)
            builder.jump(test)
        builder.enter(done)

    def _for(self, loop: For) -> None:
        start, stop, step = [self._indices.exact(bound) for bound in (loop.start, loop.stop, loop.step)]
        if not step.literal:
            self._exits.check(step.ne(0), "ValueError", f"the step of loop {loop.var.name} must not be zero")
        self._overflow.bind_loop(loop.var, loop.start, loop.stop, loop.step)
        if not self._tasks.takes(loop):
            self._polled_loop(loop, start, stop, step)
            return

        def emit_range(task: Frame, first: Value, last: Value) -> None:
            Statements(task, self._tasks)._polled_loop(loop, first, last, first.like(1))

        self._tasks.emit(loop, stop, self._frame, emit_range)

    def _polled_loop(self, loop: For, start: Value, stop: Value, step: Value) -> None:
        builder, polls = self._builder, self._frame.polls
        if polls is None or not polls.plan.counts(loop, is_nested=bool(self._loops)):
            self._counted_loop(loop, start, stop, step)
            return
        cycles = polls.whole(estimated_cycles(polls.plan.work.of_iteration(loop).leading(), self._frame))
        if loop.body.traits & Trait.JUMP or not 0 < (step.literal or 0) < 1 << 32:
            self._counted_loop(loop, start, stop, step, cycles)
            return
        longest = (cycles.like(polls.plan.period).apply("udiv", cycles) + 1) * step
        first = builder.register(INT64, "first")
        chunk, done = builder.block("chunk", first), builder.block("chunks")
        builder.branch(start < stop, chunk, done, start)
        builder.enter(chunk)
        with self._known.scope():
            length = (stop - first).intrinsic("umin", longest)
            last = first + length
            self._counted_loop(loop, first, last, step)
            if builder.reachable:
                polls.spend(length.apply("udiv", step) * cycles)
                builder.branch(last.ne(stop), chunk, done, last)
        builder.enter(done)

    def _counted_loop(
        self, loop: For, start: Value, stop: Value, step: Value, cycles: Value | None = None
    ) -> None:
        """The body of `loop` over any range. The test comes last, and a guard skips an empty range.

        Each iteration counts `cycles` towards the next poll.
        """
        builder = self._builder
        counter = builder.register(INT64, loop.var.name)
        body, again, done = builder.block("loop", counter), builder.block("again"), builder.block("done")
        if start.literal is not None and stop.literal is not None and step.literal:
            counted = range(int(start.literal), int(stop.literal), int(step.literal))
            if not counted:
                return
            end = start.like(counted[-1] + counted.step)
            builder.jump(body, start)
        else:
            runs, end = _loop_end(start, stop, step)
            builder.branch(runs, body, done, start)
        self._known.forget_reads(loop.writes)
        builder.enter(body)
        with self._known.scope():
            self._known.bind(loop.var, counter)
            self._loop_body(loop.body, again, done)
        if again.incoming:
            builder.jump(again)
            builder.enter(again)
        if builder.reachable:
            with builder.scope():
                if cycles is not None and self._frame.polls:
                    self._frame.polls.spend(cycles)
                following = counter.apply("add nsw" if step.literal in (1, -1) else "add", step)
                builder.branch(following.ne(end), body, done, following)
        builder.enter(done)

    def _loop_body(self, body: Stmt, again: BasicBlock, done: BasicBlock) -> None:
        self._loops.append(_Loop(again, done, self._exits.owned_count))
        self.emit(body)
        self._loops.pop()


def _loop_end(start: Value, stop: Value, step: Value) -> tuple[Value, Value]:
    """Whether a range has any values, and the value that follows its last, modulo 2**64.

    Stopping on equality cannot overflow, and lets LLVM drop the counter in favour of a pointer.
    """
    if step.literal:
        runs = start < stop if step.literal > 0 else start > stop
        if abs(step.literal) == 1:
            return runs, stop
        distance, stride = stop - start if step.literal > 0 else start - stop, step.like(abs(step.literal))
    else:
        runs = (step > 0).select(start < stop, start > stop)
        distance, stride = (step > 0).select(stop - start, start - stop), abs(step)
    return runs, start + ((distance - 1).apply("udiv", stride) + 1) * step


def _is_large_element(expr: Expr) -> bool:
    """Whether `expr` is a large element that lies in memory somewhere."""
    if expr.dtype.itemsize <= _LARGEST_IN_REGISTERS or expr.dtype.lanes > 1:
        return False
    if isinstance(expr, Select):
        return _is_large_element(expr.then) and _is_large_element(expr.otherwise)
    return isinstance(expr, Load | Const | Undef)
