"""The statements recorded so far in a trace, and the immutable arrays that they compute."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.ir.node import Name
from jittir.ir.stmt import (
    IN_BOUNDS,
    NO_ATTRIBUTES,
    Allocate,
    Assert,
    Axis,
    Block,
    Stmt,
    Store,
    loop_nest,
    seq,
)
from jittir.limits import MAX_TRACED_OPERATIONS
from jittir.trace.dtypes import NumpyType, ir_type, scalar_constant
from jittir.trace.guards import Guards
from jittir.trace.refusals import refusal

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
        self.guards = Guards()
        self.is_open = True
        self.write_count = 0
        """Writes to arrays so far. A view need not look at its parent while this is unchanged."""
        self._statements: list[Stmt] = []
        self._checks: set[Stmt] = set()
        self._temporaries: dict[Buffer, bytes | None] = {}

    def temporary(self, name: str, shape: Iterable[Index], dtype: NumpyType) -> ArrayValue:
        """A new buffer of zeros, for statements that are emitted later to fill."""
        if len(self._temporaries) >= MAX_TRACED_OPERATIONS:
            raise refusal(
                f"a jitted function may do at most {MAX_TRACED_OPERATIONS} array operations, "
                "and every slice in every turn of a Python loop counts",
                "work on a whole axis at once (reshape, sliding_window_view, sum), or jit the body of the "
                "loop and call it from Python",
            )
        buffer = new_buffer(name, ir_type(dtype), shape)
        self._temporaries[buffer] = None
        return ArrayValue(self, buffer.shape, dtype, buffer)

    def stage(self, name: str, shape: Iterable[Index], dtype: NumpyType, formula: Formula) -> ArrayValue:
        """A new array whose element at each point is `formula(point)`."""
        result = self.temporary(name, shape, dtype)
        self.emit(block(name, result.shape, lambda point: store(result, point, formula(point))))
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
        result = self.temporary("constant", shape, dtype)
        self._temporaries[result.buffer] = data
        return result

    def emit(self, stmt: Stmt, may_raise: bool = False) -> None:
        """Appends a statement. One that may raise is kept even if nothing reads what it writes."""
        self._statements.append(stmt)
        if may_raise:
            self._checks.add(stmt)

    def require(self, name: str, shape: Sequence[Index], check: Callable[[Point], Assert]) -> None:
        """Make a check at every point of `shape`, before any output is written."""
        self.emit(block(name, shape, check), may_raise=True)

    def live_statements(self, needed: Iterable[Name]) -> list[Stmt]:
        """The statements that may raise or that contribute to the storage in `needed`, in order."""
        live, kept = set(needed), []
        for stmt in reversed(self._statements):
            if stmt in self._checks or not live.isdisjoint(stmt.writes):
                kept.append(stmt)
                live |= stmt.free
        return kept[::-1]

    def inputs_of(self, value: ArrayValue) -> frozenset[Name]:
        """The parameters and sizes that `value` is computed from."""
        live = set(value.at([ZERO] * value.ndim).free)
        for stmt in reversed(self._statements):
            if not live.isdisjoint(stmt.writes):
                live |= stmt.free
        return frozenset(live - {buffer.storage for buffer in self._temporaries})

    def may_raise(self, stmt: Stmt) -> bool:
        return stmt in self._checks

    def is_computed(self, buffer: Buffer) -> bool:
        return self._temporaries.get(buffer, b"") is None

    def allocated(self, statements: list[Stmt]) -> Stmt:
        """`statements`, inside the allocations of the temporaries that they use."""
        body = seq(statements)
        for buffer, contents in reversed(self._temporaries.items()):
            if buffer.storage in body.free or buffer.storage in body.writes:
                body = Allocate(buffer, body, "zeros" if contents is None else contents)
        return body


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
