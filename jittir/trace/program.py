"""The statements recorded so far in a trace, and the immutable arrays that they compute."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from jittir.analysis.nests import perfect_nest
from jittir.analysis.stages import Stage
from jittir.ir.buffer import Buffer, Storage, new_buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.ir.node import Name, Node
from jittir.ir.stmt import (
    IN_BOUNDS,
    NO_ATTRIBUTES,
    PASS,
    Allocate,
    Assert,
    Axis,
    Block,
    For,
    Let,
    Stmt,
    Store,
    loop_nest,
)
from jittir.ir.traverse import substitute
from jittir.limits import MAX_TRACED_OPERATIONS
from jittir.trace.dtypes import NumpyType, ir_type, scalar_constant
from jittir.trace.entries import Entry, live_entries
from jittir.trace.refusals import refusal
from jittir.trace.scopes import Scope, ScopedGuards

Shape: TypeAlias = tuple[Index, ...]
Point: TypeAlias = tuple[Index, ...]
Formula: TypeAlias = Callable[[Point], Expr]

_MARKED_IN_BOUNDS = NO_ATTRIBUTES.set(IN_BOUNDS, True)
"""Tells the passes to add no checks: each op ensures that its indices are in range and no divisor is 0."""


@dataclass(frozen=True, slots=True, eq=False)
class ArrayValue:
    """An immutable array. Its source is a buffer, or one scalar expression that every element equals."""

    program: Program
    shape: Shape
    dtype: NumpyType
    source: Buffer | Expr

    def at(self, point: Sequence[Index]) -> Expr:
        return Load(self.source, tuple(point)) if isinstance(self.source, Buffer) else self.source

    def moved(
        self, name: str, shape: Iterable[Index], origin: Callable[[Point], Sequence[Index]]
    ) -> ArrayValue:
        """An array whose element at each point is this one's at `origin(point)`."""
        if not isinstance(self.source, Buffer):
            return ArrayValue(self.program, tuple(shape), self.dtype, self.source)
        return self.program.stage(name, shape, self.dtype, lambda point: self.at(origin(point)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.source, Buffer)
        return self.source


class Program:
    def __init__(self) -> None:
        self.guards = ScopedGuards()
        self.is_open = True
        self.epoch = 0
        """Counts writes and changes of scope. A view need not look at its parent while this is unchanged."""
        self.mutable: set[Name] = set()
        """The storage that statements update in place."""
        self.arguments: set[Name] = set()
        """The storage of the parameters that have been written."""
        self.stages: dict[Name, Stage] = {}
        """The formula of each stage that nothing has updated since."""
        self.copies: dict[Name, Buffer | Expr] = {}
        """The source of each copy that nothing has updated since."""
        self.reductions: dict[Hashable, ArrayValue] = {}
        """Those made so far, so that none is computed twice."""
        self._temporaries: dict[Buffer, bytes | None] = {}
        self._homes: dict[Name, Scope] = {}
        """The loop in which a temporary or a variable lives, if it lives in one."""

    @property
    def scope(self) -> Scope:
        return self.guards.scope

    @property
    def operations(self) -> int:
        return len(self._temporaries)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        """Goes to another scope. In one around the current scope, what is emitted precedes that."""
        current, self.guards.scope, count = self.scope, scope, len(scope.entries)
        self.epoch += 1
        try:
            yield
        finally:
            self.guards.scope = current
            self.epoch += 1
        if placed := next((each.entry for each in current.chain() if each.parent is scope), None):
            new, scope.entries[count:] = scope.entries[count:], []
            scope.entries[(at := scope.entries.index(placed)) : at] = new

    def open_loop(self, count: Index, key: Hashable) -> Scope:
        self.require_in_scope(count)
        self.scope.holds_scopes = True
        scope = self.guards.open(count, key)
        self._homes[scope.var] = scope
        self.epoch += 1
        return scope

    def close_loop(self) -> None:
        scope = self.scope
        assert scope.parent is not None
        scope.is_open, self.guards.scope = False, scope.parent
        self.epoch += 1
        scope.parent.entries.append(Entry(For(scope.var, scope.count, PASS), bodies=(scope.entries,)))

    def let(self, name: str, value: Index, typical: Index, known: Callable[[Index], Expr]) -> Index:
        """A variable for an integer that depends on data. `known` must be true of it whatever the data."""
        value = substitute(value, self.guards.loaded)
        for scope in self.scope.chain():
            if value in scope.lets:
                return scope.lets[value]
        var = IndexVar(name)
        self.require_in_scope(value)
        self.scope.entries.append(Entry(Let(var, value, PASS), is_binding=True))
        self.scope.lets[value], self.guards.loaded[var], self._homes[var] = var.index, value, self.scope
        self.guards.declare_local(var, typical, known(var.index))
        return var.index

    def temporary(
        self, name: str, shape: Iterable[Index], dtype: NumpyType, contents: bytes | None = None
    ) -> ArrayValue:
        """A new buffer of zeros, for statements that are emitted later to fill, or else a constant."""
        if self.operations >= MAX_TRACED_OPERATIONS:
            raise refusal(
                f"a jitted function may do at most {MAX_TRACED_OPERATIONS} array operations, "
                "and every slice in every turn of an unrolled loop counts",
                "work on a whole axis at once (reshape, sliding_window_view, sum), or jit the body of the "
                "loop and call it from Python",
            )
        buffer = new_buffer(name, ir_type(dtype), shape)
        self._temporaries[buffer] = contents
        home = self.scope if contents is None else list(self.scope.chain())[-1]
        if home.parent is not None:
            self._homes[buffer.storage] = home
        home.entries.append(Entry(Allocate(buffer, PASS, contents or "zeros"), is_binding=True))
        return ArrayValue(self, buffer.shape, dtype, buffer)

    def copy(self, name: str, value: ArrayValue, is_mutable: bool = False) -> ArrayValue:
        """A buffer of its own for what `value` holds now. It costs nothing unless either is written later."""
        result = self.temporary(name, value.shape, value.dtype)
        self.add(replace(copy_entry(result.buffer, value), fills=result.buffer if is_mutable else None))
        self.copies[result.buffer.storage] = value.source
        if is_mutable:
            self.mutable.add(result.buffer.storage)
        return result

    def stage(self, name: str, shape: Iterable[Index], dtype: NumpyType, formula: Formula) -> ArrayValue:
        """A new array whose element at each point is `formula(point)`."""
        result = self.temporary(name, shape, dtype)
        self.emit(nest := block(name, result.shape, lambda point: store(result, point, formula(point))))
        inner = perfect_nest(nest)[1]
        assert isinstance(inner, Block) and isinstance(inner.body, Store)
        axes = tuple(axis.var for axis in inner.axes)
        self.stages[result.buffer.storage] = Stage(result.buffer, axes, inner.body.value)
        return result

    def uniform(self, shape: Iterable[Index], dtype: NumpyType, element: Expr) -> ArrayValue:
        return ArrayValue(self, tuple(shape), dtype, element)

    def constant(self, array: np.ndarray[Any, Any]) -> ArrayValue:
        shape, dtype = tuple(map(as_index, array.shape)), array.dtype
        ir_type(dtype)
        data = array.tobytes()
        first = data[: dtype.itemsize] or bytes(dtype.itemsize)
        if data == first * array.size:
            return self.uniform(shape, dtype, scalar_constant(np.frombuffer(first, dtype)))
        return self.temporary("constant", shape, dtype, data)

    def emit(self, stmt: Stmt, may_raise: bool = False) -> None:
        """Appends a statement. One that may raise is kept even if nothing reads what it writes."""
        self.add(Entry(stmt, "check" if may_raise else "stage"))

    def add(self, entry: Entry) -> None:
        self.require_in_scope(entry.stmt)
        self.scope.entries.append(entry)
        for storage in entry.stmt.writes:
            self.stages.pop(storage, None)
            self.copies.pop(storage, None)

    def is_in_scope(self, node: Node) -> bool:
        return not any(map(self.has_ended, node.free))

    def require_in_scope(self, node: Node) -> None:
        for name in node.free if self._homes else ():
            if (home := self._homes.get(name)) and not home.is_open:
                raise home.unroll("a value from its body is used after it")

    def require(self, name: str, shape: Sequence[Index], check: Callable[[Point], Assert]) -> None:
        """Make a check at every point of `shape`, before any output is written."""
        self.emit(block(name, shape, check), may_raise=True)

    def statements_for(self, needed: Iterable[Name]) -> list[Stmt] | None:
        """The statements that compute the storage in `needed`, or None if a loop or a let takes part."""
        entries = live_entries(self._entries(), live := set(needed), ())
        stages = [entry for entry in entries if not (entry.is_binding and isinstance(entry.stmt, Allocate))]
        if any(entry.bodies or entry.is_binding for entry in stages):
            return None
        self.require_constant(live)
        return [entry.stmt for entry in stages]

    def require_constant(self, storage: set[Name]) -> None:
        """Python has been told what this storage holds, so no open loop may go on to write it."""
        for scope in self.scope.chain():
            scope.constants |= storage

    def inputs_of(self, value: ArrayValue) -> frozenset[Name]:
        """The parameters and sizes that `value` is computed from."""
        live_entries(self._entries(), live := set(value.at([ZERO] * value.ndim).free), ())
        return frozenset(live - {buffer.storage for buffer in self._temporaries})

    def is_data(self, value: ArrayValue) -> bool:
        """Whether only the kernel can compute it, even with all sizes and scalar arguments fixed."""
        entries = live_entries(self._entries(), live := set(value.at([ZERO] * value.ndim).free), ())
        inputs = live - {buffer.storage for buffer in self._temporaries}
        is_unknown = any(isinstance(name, Storage) or name in self._homes for name in inputs)
        return is_unknown or any(entry.bodies for entry in entries)

    def has_ended(self, name: Name) -> bool:
        """Whether it belongs to a loop or a branch that is over."""
        return name in self._homes and not self._homes[name].is_open

    def contents(self, buffer: Buffer) -> bytes | None:
        """The bytes of a constant."""
        return self._temporaries.get(buffer)

    def is_computed(self, buffer: Buffer) -> bool:
        return self._temporaries.get(buffer, b"") is None

    def _entries(self) -> list[Entry]:
        return [entry for scope in reversed(list(self.scope.chain())) for entry in scope.entries]


def copy_entry(target: Buffer, value: ArrayValue) -> Entry:
    stmt = block("copy", value.shape, lambda point: Store(target, point, value.at(point)))
    is_whole = isinstance(value.source, Buffer) and value.source.shape == target.shape
    return Entry(stmt, copies=(target, value.buffer) if is_whole else None)


def store(target: ArrayValue, point: Sequence[Index], element: Expr) -> Store:
    return Store(target.buffer, tuple(point), element)


def block(
    name: str,
    extents: Sequence[Index],
    body: Callable[[Point], Stmt],
    reduced: Iterable[int] = (),
    init: Callable[[Point], Stmt] | None = None,
) -> Stmt:
    """A loop nest around one block. `reduced` are the positions of its reduce axes."""
    loops, reduced = [IndexVar(f"i{k}") for k in range(len(extents))], set(reduced)
    axes = tuple(
        Axis(IndexVar(f"v{k}"), "reduce" if k in reduced else "spatial", ZERO, extent, loop.index)
        for k, (loop, extent) in enumerate(zip(loops, extents, strict=True))
    )
    point = tuple(axis.var.index for axis in axes)
    inner = Block(name, axes, body(point), init=init(point) if init else None, annotations=_MARKED_IN_BOUNDS)
    return loop_nest(loops, extents, inner)
