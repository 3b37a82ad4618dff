"""Parallel loops. Each becomes a task, a function over a range of its iterations, for the thread pool.

The task is the loop's only code. It goes to the pool when the work pays for that, and is called directly
when not, so the result cannot depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add, mul

from jittir.codegen import memory
from jittir.codegen.builder import Builder
from jittir.codegen.exits import Exits
from jittir.codegen.expressions import Expressions
from jittir.codegen.handwritten.pool import MAX_THREADS, POOL_SYMBOL, TASK_POINTERS
from jittir.codegen.memory import MemoryEmitter
from jittir.codegen.numbering import Numbering
from jittir.codegen.operations import Operations
from jittir.codegen.overflow import OverflowCheck
from jittir.codegen.polling import POLL_SYMBOL, Polls
from jittir.codegen.ssa import POINTER, Value
from jittir.codegen.target import Target
from jittir.cost.work import Work, WorkModel, spreads_evenly
from jittir.ir.buffer import Storage
from jittir.ir.dtype import FLOAT64, INT32, INT64
from jittir.ir.index import Index, IndexVar, ToAlignment
from jittir.ir.node import NOTHING, Node
from jittir.ir.stmt import For
from jittir.ir.traverse import walk, walk_statements
from jittir.options import Options

_STOP = IndexVar("stop")
"""The name under which a task gets `Polls.stop`."""


class Frame:
    """The emitters' state for one LLVM function: the kernel's body, or a task that it calls."""

    def __init__(
        self,
        builder: Builder,
        known: Numbering,
        exits: Exits,
        overflow: OverflowCheck,
        target: Target,
        options: Options,
    ) -> None:
        self.builder = builder
        self.known = known
        self.exits = exits
        self.overflow = overflow
        self.memory = MemoryEmitter(builder, exits, target, options.tuning.stack_bytes)
        self.values = Expressions(builder, known, exits, overflow, Operations(target, options.fastmath))
        self.polls: Polls | None = None


EmitRange = Callable[[Frame, Value, Value], None]
"""Writes the loop in the frame given, from one value of its variable up to another."""


class Tasks:
    """Outlines the parallel loops of one module, and emits the calls to them."""

    def __init__(self, symbol: str, target: Target, options: Options) -> None:
        self._symbol = symbol
        self._target = target
        self._options = options
        self._threads = 1 if options.overlapping else min(options.threads or 1, MAX_THREADS)
        self.work = WorkModel(options.machine)
        self.names: list[str] = []

    def takes(self, loop: For) -> bool:
        return loop.kind == "parallel" and loop.is_normal and self._threads > 1

    def emit(self, loop: For, trips: Value, caller: Frame, emit_range: EmitRange) -> None:
        builder = caller.builder
        context = _Context(loop, caller.known, caller.polls)
        task = Value(builder, POINTER, f"@{self._outline(context, caller, emit_range)}")
        address, details = context.store(builder), caller.exits.details
        pays, threads = self._sharing(loop, trips, caller)

        shared, alone = builder.block("shared"), builder.block("alone")
        done = builder.block("joined", builder.register(INT32, "code"))
        builder.branch(pays, shared, alone)
        builder.enter(shared)
        null = Value(builder, POINTER, "null")
        poll = (
            (Value(builder, POINTER, f"@{POLL_SYMBOL}"), caller.polls.stop) if caller.polls else (null, null)
        )
        call = builder.call("i32", POOL_SYMBOL, task, address, trips, threads, details, *poll)
        builder.jump(done, builder.define(INT32, call))
        builder.enter(alone)
        unused = [Value(builder, POINTER, "poison")] * (TASK_POINTERS - len(context.pointers))
        arguments = [trips.like(0), trips, details, address, *context.pointers.values(), *unused]
        builder.jump(done, builder.define(INT32, builder.call("i32", task.ref[1:], *arguments)))
        builder.enter(done)
        caller.exits.pass_on(done.parameters[0])
        caller.known.forget_reads(loop.writes)
        if caller.polls:
            caller.polls.fail_if_stopped()  # The workers may have finished before they saw the signal.

    def _outline(self, context: _Context, caller: Frame, emit_range: EmitRange) -> str:
        name = f"{self._symbol}.task{len(self.names)}"
        self.names.append(name)
        builder = Builder(beside=caller.builder)
        first, last = builder.register(INT64, "first"), builder.register(INT64, "last")
        details, address = builder.register(POINTER, "details"), builder.register(POINTER, "context")
        pointers = [builder.register(POINTER, "array") for _ in range(TASK_POINTERS)]
        known, exits = Numbering(builder, may_alias=NOTHING), caller.exits.for_callee(builder, details)
        context.load(known, address, pointers)
        frame = Frame(builder, known, exits, caller.overflow, self._target, self._options)
        if caller.polls:
            frame.polls = Polls(builder, exits, caller.polls.plan, known.get(_STOP))
        with caller.memory.calling(frame.memory):
            emit_range(frame, first, last)
        builder.terminate(f"ret {exits.gather()}")
        parameters = [str(first), str(last), *[f"ptr noalias {p.ref}" for p in (details, address, *pointers)]]
        header = f"define internal i32 @{name}({', '.join(parameters)}) noinline #0"
        builder.declarations[name] = f"{header} {{\n{builder.text()}\n}}"
        return name

    def _sharing(self, loop: For, trips: Value, caller: Frame) -> tuple[Value, Value]:
        """Whether to use the pool, and how many of its threads."""
        work, tuning = self.work.of(loop), self._options.tuning
        if work.is_constant:
            # The pass `parallelize` has already found that this much work pays for threads.
            useful = int(work.cycles(lambda extent: 1) // tuning.cycles_per_thread)
            return trips > 1, trips.like(max(2, min(useful, self._threads)))
        cycles = estimated_cycles(work.leading(), caller)
        pays = (trips > 1) & (cycles >= tuning.cycles_to_share)
        if any(isinstance(inner, For) and self.takes(inner) for inner in walk_statements(loop.body)):
            inner_too_small = cycles < trips.convert("sitofp", FLOAT64) * (2 * tuning.cycles_to_share)
            pays &= caller.values.value(spreads_evenly(loop.stop, self._threads)) | inner_too_small
        useful_count = cycles * (1 / tuning.cycles_per_thread)
        threads = (useful_count < self._threads).select(useful_count, self._threads)
        return pays, threads.convert("fptosi", INT64)


def estimated_cycles(work: Work, frame: Frame) -> Value:
    def trips(extent: Index) -> Value:
        return frame.values.indices.wrapped(extent).intrinsic("smax", 1).convert("sitofp", FLOAT64)

    terms = [
        reduce(mul, map(trips, extents), frame.builder.constant(FLOAT64, weight))
        for extents, weight in work.terms.items()
    ]
    return reduce(add, terms)


class _Context:
    """The values that a loop takes from outside, as a block of memory that starts with its first arrays."""

    def __init__(self, loop: For, known: Numbering, polls: Polls | None) -> None:
        aligned = [node.buffer.storage for node in walk(loop.body) if isinstance(node, ToAlignment)]
        # To poll, the task estimates the work of the middle iteration, which the loop's extent locates.
        extent = loop.stop.free if polls else NOTHING
        self._values = known.bindings(loop.body.free.union(loop.writes, aligned, extent))
        if polls:
            self._values[_STOP] = polls.stop
        passed = {name: value for name, value in self._values.items() if not _is_constant(value)}
        storages = [name for name in passed if isinstance(name, Storage)]
        self.pointers: dict[Node, Value] = {name: passed[name] for name in storages[:TASK_POINTERS]}
        self._offsets: dict[Node, int] = {name: 8 * k for k, name in enumerate(self.pointers)}
        self._size = 8 * TASK_POINTERS
        for name, value in passed.items():
            if name not in self._offsets:
                self._offsets[name] = self._size
                self._size += max(8, value.dtype.itemsize * value.dtype.lanes)

    def store(self, builder: Builder) -> Value:
        address = builder.stack_slot(self._size, 8, "context")
        for name, offset in self._offsets.items():
            memory.store(builder.offset(address, builder.constant(INT64, offset)), self._values[name])
        return address

    def load(self, known: Numbering, address: Value, pointers: list[Value]) -> None:
        """Binds the names in the task, in the order in which they were bound outside it."""
        builder = address.builder
        for name, value in self._values.items():
            if name in self.pointers:
                known.bind(name, pointers[self._offsets[name] // 8])
            elif name in self._offsets:
                field = builder.offset(address, builder.constant(INT64, self._offsets[name]))
                known.bind(name, memory.load(field, value.dtype))
            else:
                known.bind(name, Value(builder, value.dtype, value.ref, value.literal))


def _is_constant(value: Value) -> bool:
    return not value.ref.startswith("%")
