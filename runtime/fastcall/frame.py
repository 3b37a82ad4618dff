"""The function being generated: its arguments, the Python objects it refers to, and its fallback.

A *mismatch* is a call that the entry was not made for. It is handed to the fallback unchanged.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from jittir.codegen.builder import Builder
from jittir.codegen.ssa import POINTER, Value, llvm_type
from jittir.ir.dtype import INT64, DType
from jittir.runtime.fastcall.abi import FieldOffset


class EntryFrame:
    """Objects are read from the builtin's `self`, so the code holds no address and can be cached."""

    def __init__(self, fallback: object) -> None:
        self.builder = builder = Builder()
        self.null = Value(builder, POINTER, "null")
        self._self, self.arguments = builder.register(POINTER, "self"), builder.register(POINTER, "args")
        self.count, self.keywords = builder.register(INT64, "nargs"), builder.register(POINTER, "kwnames")
        self._self_items = builder.offset(self._self, self.integer(FieldOffset.TUPLE_ITEMS))
        self.objects: list[object] = [fallback]
        self.fetched: dict[object, Value] = {}
        """The object at each source that has been read, and at each source and type that was checked."""
        self._mismatch = builder.block("mismatch")
        self._exit = builder.block("exit", builder.register(POINTER, "result"))
        self._pending: Value | None = None
        self._held: list[Value] = []
        """The stack slots of the references to release on any way out. Each is null until it is reached."""

    def finish(self, symbol: str) -> str:
        """The text of the function and of its declarations."""
        passed = self.arguments, self.count, self.keywords
        builder = self.builder
        builder.enter(self._exit)
        self._release()
        builder.terminate(f"ret {self._exit.parameters[0]}")
        builder.enter(self._mismatch)
        self._release()
        fallback = builder.define(POINTER, f"load ptr, {self._self_items}")
        builder.terminate(f"ret {self.call(POINTER, 'PyObject_Vectorcall', fallback, *passed)}")
        if self._held:
            with builder.prologue() as start:
                for slot in self._held:
                    self.store(self.null, slot)
                builder.jump(start)
        header = f"define ptr @{symbol}({', '.join(map(str, (self._self, *passed)))}) nounwind {{"
        return "\n".join([header, self.builder.text(), "}", *self.builder.declarations.values(), ""])

    def hold(self, reference: Value) -> Value:
        """Takes over a new reference, or null, until the call ends. This must not be in a loop."""
        self._held.append(slot := self.builder.stack_slot(8, 8, "held"))
        self.store(reference, slot)
        return reference

    def _release(self) -> None:
        for slot in self._held:
            self.call_void("Py_DecRef", self.load(POINTER, slot))

    def leave(self, result: Value) -> None:
        """Returns a new reference, or null with an exception set."""
        self.builder.jump(self._exit, result)

    def leave_if_null(self, value: Value) -> None:
        with self.when(value.eq(self.null)):
            self.leave(value)

    def require(self, condition: Value) -> None:
        """A mismatch unless it holds. `settle` emits one branch for many, as blocks are slow to compile."""
        if not condition.literal:
            self._pending = condition if self._pending is None else self._pending & condition

    def settle(self) -> None:
        """Branch on the conditions required so far, so that the code that follows may rely on them."""
        if self._pending is not None:
            matched = self.builder.block("matched")
            self.builder.branch(self._pending, matched, self._mismatch, sure=True)
            self.builder.enter(matched)
            self._pending = None

    def decline(self) -> None:
        """A mismatch here and now."""
        self.builder.jump(self._mismatch)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self.builder.block("then"), self.builder.block("after")
        self.builder.branch(condition, then, after)
        self.builder.enter(then)
        with self.builder.scope():
            yield
        self.builder.jump(after)
        self.builder.enter(after)

    @contextmanager
    def unless_same(self, value: Value, expected: object) -> Iterator[None]:
        """For the requirements on an object that are met anyway if it is `expected` itself."""
        pending, self._pending = self._pending, None
        with self.when(value.ne(self.known(expected))):
            yield
            self.settle()
        self._pending = pending

    def known(self, value: object) -> Value:
        """A borrowed reference to an object that the entry keeps alive."""
        position = next((k for k, other in enumerate(self.objects) if other is value), len(self.objects))
        if position == len(self.objects):
            self.objects.append(value)
        return self.load(POINTER, self._self, FieldOffset.TUPLE_ITEMS + 8 * position)

    def integer(self, number: int, dtype: DType = INT64) -> Value:
        return self.builder.constant(dtype, number)

    def text(self, text: str) -> Value:
        return self.builder.constant_bytes(text.encode() + b"\0")

    def load(self, dtype: DType, pointer: Value, offset: int = 0) -> Value:
        address = self.builder.offset(pointer, self.integer(offset))
        return self.builder.define(dtype, f"load {llvm_type(dtype)}, {address}")

    def store(self, value: Value, pointer: Value, offset: int = 0) -> None:
        self.builder.do(f"store {value}, {self.builder.offset(pointer, self.integer(offset))}")

    def call(self, dtype: DType, name: str, *arguments: Value) -> Value:
        return self.builder.define(dtype, self.builder.call(llvm_type(dtype), name, *arguments))

    def call_void(self, name: str, *arguments: Value) -> None:
        self.builder.do(self.builder.call("void", name, *arguments))

    def call_variadic(self, name: str, fixed: int, *arguments: Value) -> Value:
        """Of a function that takes `fixed` pointers and then anything, and returns an object."""
        types = "ptr, " * fixed + "..."
        self.builder.declarations[name] = f"declare ptr @{name}({types}) nounwind"
        return self.builder.define(POINTER, f"call ptr ({types}) @{name}({', '.join(map(str, arguments))})")

    def new_reference(self, value: Value) -> Value:
        self.call_void("Py_IncRef", value)
        return value

    def require_type(self, value: Value, kind: type) -> None:
        self.require(self.load(POINTER, value, FieldOffset.TYPE).eq(self.known(kind)))
