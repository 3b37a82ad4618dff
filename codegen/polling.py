"""Lets Ctrl-C stop a long call. Python runs signal handlers only when asked to, so long loops ask.

Each LLVM function counts down an estimate of the cycles that it has spent, and calls POLL_SYMBOL each
time that reaches zero. A loop is run in chunks and counted between them, so its own code does not
change. A kernel that is known to be short has no count.

The threads of a call share one word, `stop`, which the poll sets once a handler has raised.
"""

from __future__ import annotations

from collections.abc import Sequence

from jittir.arith.facts import Facts
from jittir.codegen.builder import Builder
from jittir.codegen.exits import Exits
from jittir.codegen.ssa import Value
from jittir.cost.estimate import Estimate
from jittir.cost.tuning import Tuning
from jittir.cost.work import WorkModel, is_known_in_advance
from jittir.ir.dtype import INT64
from jittir.ir.expr import Load
from jittir.ir.index import Index
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import For, Let, Stmt, Store, While
from jittir.ir.traverse import substatements, walk, walk_statements

POLL_SYMBOL = "jittir_poll"
"""`void POLL_SYMBOL(int64_t *stop)`, which `runtime/signals.py` provides."""

INTERRUPTED = "KeyboardInterrupt"
"""The error that a stopped kernel reports. It stands for whatever the signal handler raised."""


class PollPlan:
    """Which loops of a kernel count their work."""

    def __init__(self, body: Stmt, work: WorkModel, tuning: Tuning) -> None:
        self.work = work
        self.period = tuning.cycles_between_polls
        self._tuning = tuning
        self._estimate = Estimate(Facts())
        self._total = self._typical(body)
        self._loaded: set[Name] = set()
        self._unknown: set[Stmt] = set()
        """The statements that are, or hold, a loop whose length the estimate of work cannot know."""
        self._survey(body)

    def _survey(self, stmt: Stmt) -> bool:
        if not stmt.traits & Trait.LOOP:
            return False
        if isinstance(stmt, Let) and isinstance(stmt.value, Index) and not self._is_given(stmt.value):
            self._loaded.add(stmt.var)
        inside = [self._survey(inner) for inner in substatements(stmt)]
        is_open = isinstance(stmt, For) and not (self._is_given(stmt.stop - stmt.start) and stmt.step.value)
        if any(inside) or is_open or isinstance(stmt, While):
            self._unknown.add(stmt)
        return stmt in self._unknown

    def is_short(self, stmt: Stmt, periods: int = 1) -> bool:
        if not stmt.traits & Trait.LOOP:
            return True
        work = self.work.of(stmt)
        return stmt not in self._unknown and work.is_constant and self._typical(stmt) < periods * self.period

    def counts(self, loop: For, is_nested: bool) -> bool:
        """A single pass over a slice ends soon. The loop around it counts for it, unless it is a border."""
        if self.is_short(loop):
            return False
        if not is_nested and self._typical(loop) * self._tuning.minor_loop_ratio >= self._total:
            return True
        return not self._is_one_pass(loop)

    def _is_one_pass(self, loop: For) -> bool:
        """Whether each iteration of the nest does little, and does it to memory of its own."""
        if loop in self._unknown or max(self.work.of(loop).terms.values()) >= self._tuning.cycles_to_count:
            return False
        if self.is_short(loop.body):
            return _moves(loop, [node for node in walk(loop.body) if isinstance(node, Load | Store)])
        long = [each for each in walk_statements(loop) if isinstance(each, For) and not self.is_short(each)]
        return all(_moves(each, _overwrites(each)) for each in long)

    def _is_given(self, index: Index) -> bool:
        return is_known_in_advance(index) and index.free.isdisjoint(self._loaded)

    def _typical(self, stmt: Stmt) -> float:
        return self.work.of(stmt).cycles(self._estimate.of)


def _moves(loop: For, accesses: Sequence[Load | Store]) -> bool:
    moving: set[Name] = {loop.var}
    for stmt in walk_statements(loop):
        if isinstance(stmt, Let) and not moving.isdisjoint(stmt.value.free):
            moving.add(stmt.var)
    return any(not moving.isdisjoint(index.free) for access in accesses for index in access.indices)


def _overwrites(loop: For) -> list[Store]:
    stores = [stmt for stmt in walk_statements(loop) if isinstance(stmt, Store)]
    return [store for store in stores if store.buffer.storage not in store.value.free]


class Polls:
    """The countdown of one LLVM function."""

    def __init__(self, builder: Builder, exits: Exits, plan: PollPlan, stop: Value | None = None) -> None:
        """A task is given the `stop` of the kernel's body."""
        self._builder = builder
        self._exits = exits
        self.plan = plan
        self._left = self._variable("cycles", plan.period)
        self.stop = self._variable("stop", 0) if stop is None else stop
        builder.declarations[POLL_SYMBOL] = f"declare void @{POLL_SYMBOL}(ptr) nounwind cold"

    def whole(self, cycles: Value) -> Value:
        """A floating-point estimate as a count, from 1 to just over the period."""
        capped = (cycles < self.plan.period).select(cycles, self.plan.period)
        return capped.convert("fptosi", INT64) + 1

    def spend(self, cycles: Value) -> None:
        """Counts work that has been done, and polls if it is time."""
        builder = self._builder
        left = builder.define(INT64, f"load i64, {self._left}") - cycles
        builder.do(f"store {left}, {self._left}")
        poll, done = builder.block("poll"), builder.block("polled")
        builder.branch(left >= 0, done, poll, sure=True)
        builder.enter(poll)
        with builder.scope():
            builder.do(f"store i64 {self.plan.period}, {self._left}")
            builder.do(builder.call("void", POLL_SYMBOL, self.stop))
            self.fail_if_stopped()
        builder.jump(done)
        builder.enter(done)

    def fail_if_stopped(self) -> None:
        stopped = self._builder.define(INT64, f"load atomic i64, {self.stop} monotonic, align 8")
        self._exits.check(stopped.eq(0), INTERRUPTED)

    def _variable(self, name: str, first: int) -> Value:
        slot = self._builder.stack_slot(8, 8, name)
        self._builder.do(f"store i64 {first}, {slot}")
        return slot
