"""Error returns from a kernel, and the freeing of its heap memory on every path."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from jittir.codegen.builder import BasicBlock, Builder
from jittir.codegen.failure import MAX_DETAILS, Failure
from jittir.codegen.ssa import Value
from jittir.ir.dtype import INT32, INT64


@dataclass(frozen=True, slots=True)
class _HeapBlock:
    memory: Value
    unwind: BasicBlock
    """Takes a return code, frees `memory`, and jumps to the unwind block of the enclosing allocation."""


class Exits:
    def __init__(self, builder: Builder, details: Value) -> None:
        self._builder = builder
        self.details = details
        self._codes: dict[Failure, int] = {}
        self._owned: list[_HeapBlock] = []
        self._exit = builder.block("exit", builder.register(INT32, "code"))

    @property
    def failures(self) -> tuple[Failure, ...]:
        return tuple(self._codes)

    def for_callee(self, builder: Builder, details: Value) -> Exits:
        """The exits of another function, whose codes mean the same."""
        exits = Exits(builder, details)
        exits._codes = self._codes
        return exits

    def pass_on(self, code: Value) -> None:
        """Fails if a callee did."""
        with self.unless(code.eq(0)):
            self._builder.jump(self._unwind_target(), code)

    def code(self, failure: Failure) -> Value:
        return self._builder.constant(INT32, self._codes.setdefault(failure, len(self._codes) + 1))

    def check(self, condition: Value, error: str, *message: str | Value) -> None:
        with self.unless(condition):
            self.fail(error, *message)

    @contextmanager
    def unless(self, condition: Value) -> Iterator[None]:
        """Emit the code for when `condition` is false. It is marked as unlikely, and must end in `fail`."""
        builder = self._builder
        passed, failed = builder.block("ok"), builder.block("fail")
        builder.branch(condition, passed, failed, sure=True)
        builder.enter(failed)
        with builder.scope():
            yield
        builder.enter(passed)

    def fail(self, error: str, *message: str | Value) -> None:
        builder, stored = self._builder, 0
        parts: list[str | None] = []
        for part in message:
            if isinstance(part, str):
                parts.append(part)
            elif part.literal is not None:
                parts.append(str(part.literal))
            elif stored == MAX_DETAILS:
                parts.append("?")
            else:
                slot = builder.offset(self.details, builder.constant(INT64, 8 * stored))
                builder.do(f"store {part}, {slot}")
                parts.append(None)
                stored += 1
        builder.jump(self._unwind_target(), self.code(Failure(error, tuple(parts))))

    @contextmanager
    def owning(self, memory: Value) -> Iterator[None]:
        """Frees `memory` when the code inside ends or fails. A jump out of it calls `free_down_to`."""
        builder = self._builder
        code = builder.register(INT32, "code")
        unwind = builder.block("unwind", code)
        self._owned.append(_HeapBlock(memory, unwind))
        yield
        self._owned.pop()
        if builder.reachable:
            self._free(memory)
        if unwind.incoming:
            after = builder.block("freed")
            builder.jump(after)
            builder.enter(unwind)
            self._free(memory)
            builder.jump(self._unwind_target(), code)
            builder.enter(after)

    @property
    def owned_count(self) -> int:
        return len(self._owned)

    def free_down_to(self, count: int) -> None:
        for owned in self._owned[count:]:
            self._free(owned.memory)

    def gather(self) -> Value:
        """Ends the body, and continues in the exit block that all paths reach. Returns the return code."""
        self._builder.jump(self._exit, self._builder.constant(INT32, 0))
        self._builder.enter(self._exit)
        return self._exit.parameters[0]

    def _unwind_target(self) -> BasicBlock:
        return self._owned[-1].unwind if self._owned else self._exit

    def _free(self, memory: Value) -> None:
        self._builder.do(self._builder.call("void", "free", memory))
