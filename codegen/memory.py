"""Reading, writing and allocating memory. No address is assumed to be aligned."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from jittir.codegen.builder import Builder
from jittir.codegen.exits import Exits
from jittir.codegen.ssa import POINTER, Value, llvm_type
from jittir.codegen.target import Target
from jittir.ir.dtype import BOOL, INT32, INT64, DType
from jittir.ir.stmt import Allocate
from jittir.support.bits import ceil_power_of_two

_ALIGNMENT = 64
_TOO_LARGE = 1 << 62
"""Sizes saturate here, where no allocator can succeed."""
_BYTE = DType("uint", 8)


def load(address: Value, dtype: DType) -> Value:
    if dtype.kind == "bool":
        return load(address, _BYTE.with_lanes(dtype.lanes)).ne(0)
    return address.builder.define(dtype, f"load {llvm_type(dtype)}, {address}, align 1")


def store(address: Value, value: Value) -> None:
    address.builder.do(f"store {_as_stored(value)}, {address}, align 1")


def prefetch(address: Value) -> None:
    """For reading, and into the second cache, where the line evicts nothing that is still in use."""
    builder = address.builder
    for_writing, locality, is_data = (builder.constant(INT32, k) for k in (0, 2, 1))
    builder.do(builder.call("void", "llvm.prefetch.p0", address, for_writing, locality, is_data))


def move(destination: Value, source: Value, size: int) -> None:
    builder = destination.builder
    arguments = destination, source, builder.constant(INT64, size), builder.constant(BOOL, False)
    builder.do(builder.call("void", "llvm.memmove.p0.p0.i64", *arguments))


def bytes_to_boundary(address: Value, boundary: int) -> Value:
    return -address.convert("ptrtoint", INT64) & boundary - 1


def _as_stored(value: Value) -> Value:
    return value.resized(_BYTE) if value.dtype.kind == "bool" else value


class MemoryEmitter:
    """What a function remembers about its memory: the stack that it has used, and whether it streams."""

    def __init__(self, builder: Builder, exits: Exits, target: Target, stack_budget: int) -> None:
        self._stack_budget = stack_budget
        self._builder = builder
        self._exits = exits
        self._target = target
        self._idle_slots: defaultdict[tuple[DType, int], list[Value]] = defaultdict(list)
        self._streams = False
        self._callee_bytes = 0
        self.stack_bytes = 0
        """The stack used by this function and its callers."""

    @contextmanager
    def calling(self, callee: MemoryEmitter) -> Iterator[None]:
        """Emit a callee inside this block. It shares this function's stack budget and its final fence."""
        callee.stack_bytes = self.stack_bytes
        yield
        self._callee_bytes = max(
            self._callee_bytes, callee.stack_bytes + callee._callee_bytes - self.stack_bytes
        )
        self._streams |= callee._streams

    def stream(self, address: Value, value: Value) -> None:
        """A non-temporal store if the address is aligned, and an ordinary store otherwise."""
        builder, size = self._builder, value.dtype.itemsize * value.dtype.lanes
        if size < 16 or size.bit_count() > 1:
            store(address, value)
            return
        self._streams = True
        value, alignment = _as_stored(value), min(size, self._target.machine.vector_bytes)
        aligned, unaligned, done = builder.block("stream"), builder.block("cached"), builder.block("stored")
        misalignment = address.convert("ptrtoint", INT64) & alignment - 1
        builder.branch(misalignment.eq(0), aligned, unaligned, sure=True)
        builder.enter(aligned)
        # Volatile, or LLVM merges the two stores into an ordinary one.
        builder.do(f"store volatile {value}, {address}, align {alignment}, !nontemporal !{{i32 1}}")
        builder.jump(done)
        builder.enter(unaligned)
        store(address, value)
        builder.jump(done)
        builder.enter(done)

    def fence(self) -> None:
        """Orders streamed stores before whatever tells another thread that they are done."""
        if self._streams:
            on_x86 = self._target.architecture == "x86_64"
            self._builder.do(self._builder.call("void", "llvm.x86.sse.sfence") if on_x86 else "fence release")

    @contextmanager
    def allocate(self, allocation: Allocate, extents: Sequence[Value]) -> Iterator[Value]:
        """The address of storage that lasts as long as the context."""
        buffer, contents = allocation.buffer, allocation.contents
        if isinstance(contents, bytes):
            yield self._builder.constant_bytes(contents)
            return
        size = self._size(buffer.dtype.itemsize, extents)
        if size.literal is not None:
            idle = self._idle_slots[buffer.dtype, int(size.literal)]
            slot = idle.pop() if idle else self._new_slot(int(size.literal), buffer.name)
            if slot is not None:
                if contents == "zeros":
                    self._clear(slot, size)
                yield slot
                idle.append(slot)
                return
        memory = self._from_heap(size, buffer.name, zeroed=contents == "zeros")
        with self._exits.owning(memory):
            yield self._builder.offset(memory, bytes_to_boundary(memory, _ALIGNMENT))

    def _size(self, itemsize: int, extents: Sequence[Value]) -> Value:
        builder = self._builder
        fixed = prod(max(int(extent.literal), 0) for extent in extents if extent.literal is not None)
        size = builder.constant(INT64, min(itemsize * fixed, _TOO_LARGE))
        for extent in extents:
            if extent.literal is None:
                wide = DType("int", 128)
                exact = size.resized(wide) * extent.intrinsic("smax", 0).resized(wide)
                size = exact.intrinsic("umin", _TOO_LARGE).resized(INT64)
        return size

    def _new_slot(self, size: int, name: str) -> Value | None:
        alignment = min(_ALIGNMENT, ceil_power_of_two(size))
        if self.stack_bytes + self._callee_bytes + size + alignment > self._stack_budget:
            return None
        self.stack_bytes += size + alignment
        return self._builder.stack_slot(size, alignment, name)

    def _clear(self, address: Value, size: Value) -> None:
        builder = self._builder
        arguments = address, builder.constant(_BYTE, 0), size, builder.constant(BOOL, False)
        builder.do(builder.call("void", "llvm.memset.p0.i64", *arguments))

    def _from_heap(self, size: Value, name: str, zeroed: bool) -> Value:
        # Aligned by hand: there is no aligned calloc, and no aligned malloc that every libc has.
        builder, padded = self._builder, size + _ALIGNMENT
        callee, arguments = ("calloc", [padded, size.like(1)]) if zeroed else ("malloc", [padded])
        memory = builder.define(POINTER, builder.call("noalias ptr", callee, *arguments))
        allocated = memory.ne(Value(builder, POINTER, "null"))
        self._exits.check(allocated, "MemoryError", "cannot allocate at least ", size, f" bytes for {name}")
        return memory
