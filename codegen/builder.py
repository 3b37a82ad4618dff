"""Writes the text of one LLVM function. Blocks take arguments, which become phis when they are printed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from jittir.codegen.ssa import POINTER, Value, llvm_type, spell
from jittir.ir.dtype import DType


@dataclass(slots=True, eq=False)
class BasicBlock:
    label: str
    parameters: list[Value]
    incoming: list[tuple[str, tuple[Value, ...]]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def text(self) -> str:
        phis = [
            f"{parameter.ref} = phi {llvm_type(parameter.dtype)} "
            + ", ".join([f"[{arguments[k].ref}, %{source}]" for source, arguments in self.incoming])
            for k, parameter in enumerate(self.parameters)
        ]
        return "\n  ".join([f"{self.label}:", *phis, *self.lines])


class Builder:
    """Reuses pure instructions within a scope. Code that branches must open a scope for each side."""

    def __init__(self, beside: Builder | None = None) -> None:
        """`beside` is the builder of another function in the same module. They share its declarations."""
        self._serials = count()
        self._entry = BasicBlock("entry", [])
        self._blocks = [self._entry]
        self._current: BasicBlock | None = self._entry
        self._emitted: dict[str, Value] = {}
        self._constants: dict[bytes, str] = beside._constants if beside else {}
        self._slots: list[str] = []
        self.declarations: dict[str, str] = beside.declarations if beside else {}
        """By name, what the function needs at the top level of its module."""

    def text(self) -> str:
        entry = BasicBlock("entry", [], lines=self._slots + self._entry.lines)
        return "\n".join([block.text() for block in (entry, *self._blocks[1:])])

    def register(self, dtype: DType, hint: str = "v") -> Value:
        """A fresh name. The hint may come from a user, so only its plainest characters are kept."""
        if hint != "v":
            hint = "".join([c for c in hint[:32] if c.isascii() and (c.isalnum() or c == "_")])
            hint = f"{hint}." if hint[:1].isalpha() else f"v{hint}."
        return Value(self, dtype, f"%{hint}{next(self._serials)}")

    def constant(self, dtype: DType, number: int | float) -> Value:
        text = spell(dtype.scalar, number)
        if dtype.lanes > 1:
            text = f"splat ({llvm_type(dtype.scalar)} {text})"
        return Value(self, dtype, text, number)

    def constant_bytes(self, data: bytes) -> Value:
        """The address of read-only memory."""
        if data not in self._constants:
            name = f"constant.{len(self._constants)}"
            escaped = "\\" + data.hex("\\") if data else ""
            definition = f'@{name} = private unnamed_addr constant [{len(data)} x i8] c"{escaped}", align 64'
            self.declarations[name] = definition
            self._constants[data] = f"@{name}"
        return Value(self, POINTER, self._constants[data])

    def stack_slot(self, size: int, alignment: int, hint: str) -> Value:
        """Memory that is reserved once, at entry, wherever it is asked for."""
        slot = self.register(POINTER, hint)
        self._slots.append(f"{slot.ref} = alloca [{size} x i8], align {alignment}")
        return slot

    # Instructions

    def do(self, instruction: str) -> None:
        assert self._current is not None, "nothing can follow a jump"
        self._current.lines.append(instruction)

    def define(self, dtype: DType, instruction: str) -> Value:
        value = self.register(dtype)
        self.do(f"{value.ref} = {instruction}")
        return value

    def pure(self, dtype: DType, instruction: str) -> Value:
        """An instruction whose result depends on its operands alone."""
        if (value := self._emitted.get(instruction)) is None:
            value = self._emitted[instruction] = self.define(dtype, instruction)
        return value if value.dtype == dtype else Value(self, dtype, value.ref)

    def call(self, result: str, name: str, *arguments: Value, attributes: str = "nounwind") -> str:
        """The text of a call, after declaring the callee."""
        if name not in self.declarations:
            types = ", ".join([llvm_type(argument.dtype) for argument in arguments])
            self.declarations[name] = f"declare {result} @{name}({types}) {attributes}"
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def call_pure(self, dtype: DType, name: str, *arguments: Value) -> Value:
        attributes = "nounwind willreturn memory(none)"
        return self.pure(dtype, self.call(llvm_type(dtype), name, *arguments, attributes=attributes))

    def offset(self, pointer: Value, distance: Value) -> Value:
        """`pointer` plus `distance` bytes. Not `inbounds`: a partial sum of an address may lie anywhere."""
        if distance.literal == 0:
            return pointer
        return self.pure(POINTER, f"getelementptr i8, {pointer}, {distance}")

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that does not dominate what follows it."""
        outer = len(self._emitted)
        yield
        while len(self._emitted) > outer:
            self._emitted.popitem()

    # Control flow

    @property
    def reachable(self) -> bool:
        return self._current is not None

    def block(self, purpose: str, *parameters: Value) -> BasicBlock:
        return BasicBlock(f"{purpose}{next(self._serials)}", list(parameters))

    def enter(self, block: BasicBlock) -> None:
        """Continue emitting in `block`, unless it is unreachable."""
        assert self._current is None, "the previous block has no end"
        if block.incoming:
            self._blocks.append(block)
            self._current = block

    def jump(self, target: BasicBlock, *arguments: Value) -> None:
        if self._current is not None:
            target.incoming.append((self._current.label, arguments))
            self.terminate(f"br label %{target.label}")

    def branch(
        self, condition: Value, then: BasicBlock, otherwise: BasicBlock, *arguments: Value, sure: bool = False
    ) -> None:
        """The arguments go to whichever side has parameters. `sure` says that `otherwise` is rare."""
        assert self._current is not None, "nothing can follow a jump"
        then.incoming.append((self._current.label, arguments))
        otherwise.incoming.append((self._current.label, arguments))
        weights = ', !prof !{!"branch_weights", i32 2000, i32 1}' if sure else ""
        self.terminate(f"br {condition}, label %{then.label}, label %{otherwise.label}{weights}")

    def terminate(self, instruction: str) -> None:
        self.do(instruction)
        self._current = None

    @contextmanager
    def prologue(self) -> Iterator[BasicBlock]:
        """Put code before all that there is. It ends by going to the block given, the old entry."""
        assert self._current is None, "the previous block has no end"
        old_entry, later = self._entry, self._blocks
        old_entry.label = "start"
        for block in later:
            block.incoming = [("start" if s == "entry" else s, arguments) for s, arguments in block.incoming]
        self._entry = self._current = BasicBlock("entry", [])
        self._blocks, self._emitted = [self._entry], {}
        yield old_entry
        self._blocks += later
