"""The memory behind a traced array, which statements update in order.

An array gets storage once a part of it is assigned, or a loop uses it. From then on an assignment stores only
its region, and a read takes a copy, which `lowering` drops again unless a later store would spoil it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from jittir.ir.expr import Expr
from jittir.ir.index import Index, IndexVar
from jittir.ir.stmt import Stmt
from jittir.ir.traverse import substitute
from jittir.trace.program import ArrayValue, Point, block, store
from jittir.trace.scopes import Scope

Combine = Callable[[Expr, Expr], Expr]
"""Gives what to store from the element that is there and the new one."""


@dataclass(frozen=True, slots=True, eq=False)
class Region(ArrayValue):
    """A part of an array, as a map into it. Taking a view composes the maps, and emits nothing."""

    axes: tuple[IndexVar, ...]
    indices: Point
    """Where in the array the element at `axes` lies."""

    @staticmethod
    def all_of(value: ArrayValue) -> Region:
        axes = tuple(IndexVar(f"a{k}") for k in range(value.ndim))
        return Region(
            value.program, value.shape, value.dtype, value.source, axes, tuple(a.index for a in axes)
        )

    def origin(self, point: Sequence[Index]) -> Point:
        bindings = dict(zip(self.axes, point, strict=True))
        return tuple(substitute(index, bindings) for index in self.indices)

    def moved(self, name: str, shape: Iterable[Index], origin: Callable[[Point], Sequence[Index]]) -> Region:
        part = Region.all_of(replace(self, shape=tuple(shape)))
        return replace(part, indices=self.origin(origin(part.indices)))

    def through(self, view: Callable[[ArrayValue], ArrayValue]) -> Region:
        part = view(self)
        assert isinstance(part, Region)
        return part

    def of(self, whole: ArrayValue) -> ArrayValue:
        return whole.moved("slice", self.shape, self.origin)


class Memory:
    def __init__(self, value: ArrayValue, is_constant: bool = False, is_argument: bool = False) -> None:
        self.program = value.program
        self.home = value.program.scope
        self.is_argument = is_argument
        self.storage: ArrayValue | None = value if is_argument else None
        self.writes = self.last_written = 0
        """How often it has been written, and the epoch of the last time."""
        self.read_in: set[Scope] = set()
        self.written_in: set[Scope] = set()
        self.frozen_by: Scope | None = None
        """A loop that has copied this array where numpy would share its memory. A write would show that."""
        self.taken_by: Scope | None = None
        """A loop that has written to a copy of this array where numpy would write to the array itself."""
        self._constant = value if is_constant else None
        self._copies = {} if is_argument else {self.home: value}
        """What it holds now, for each scope that has asked."""

    def read(self) -> ArrayValue:
        self._require_usable()
        if self._constant:
            return self._constant
        if (scope := self.program.scope) not in self._copies:
            self._copies[scope] = self.program.copy("read", self._stored())
            self.read_in.update(scope.chain())
        return self._copies[scope]

    def replace(self, value: ArrayValue) -> None:
        """Assigns to every element."""
        if self.is_argument or self.program.scope is not self.home:
            self._store(Region.all_of(value), value)
        else:
            self._note_write()
            self.storage, self._copies = None, {self.home: value}

    def update(self, region: Region, part: ArrayValue, combine: Combine | None = None) -> None:
        """Stores `part` in `region`."""
        self.program.scope.stores_parts |= self.program.scope is not self.home
        self._store(region, part, combine)

    def _store(self, region: Region, part: ArrayValue, combine: Combine | None = None) -> None:
        storage = self._stored()

        def assign(point: Point) -> Stmt:
            at, new = region.origin(point), part.at(point)
            return store(storage, at, combine(storage.at(at), new) if combine else new)

        self._note_write()
        self.program.emit(block("store", region.shape, assign))
        self._copies = {}

    def for_update(self) -> ArrayValue:
        """The storage of an argument, for statements that the caller emits at once."""
        assert self.is_argument
        self._note_write()
        self._copies = {}
        return self._stored()

    def _stored(self) -> ArrayValue:
        self._require_usable()
        if self.storage is None:
            with self.program.inside(self.home):
                self.storage = self.program.copy("array", self._copies[self.home], is_mutable=True)
        return self.storage

    def _note_write(self) -> None:
        self._require_usable()
        if self.frozen_by:
            raise self.frozen_by.unroll("an array that it hands on is written later")
        for scope in self.program.scope.chain():
            self.written_in.add(scope)
            if scope is self.home:
                break
            assert self.storage
            scope.updated.add(self.storage.buffer.storage)
        if self.is_argument and self.storage:
            self.program.arguments.add(self.storage.buffer.storage)
        self.writes += 1
        self.last_written = self.program.epoch = self.program.epoch + 1

    def _require_usable(self) -> None:
        if self.taken_by:
            raise self.taken_by.unroll("an array that it writes under another name is used again")
        if not self.home.is_open:
            raise self.home.unroll("an array from its body is used after it")
