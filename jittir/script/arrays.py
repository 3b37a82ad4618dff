"""Buffers as the text sees them, and the loads and stores that their subscripts stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from jittir.ir import values
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.dtype import INT32, INT64, DType
from jittir.ir.expr import Expr, Load, Var
from jittir.ir.index import ONE, ZERO, Index, IndexVar, as_index
from jittir.ir.node import Trait
from jittir.ir.stmt import Let, Region, Stmt, Store, seq
from jittir.limits import MAX_LANES
from jittir.script.operands import Operand, convert, exact, split_lanes, to_index, to_indices


@dataclass(frozen=True, slots=True)
class Slice:
    start: Index | None
    stop: Index | None
    step: Index | None

    DESCRIPTION: ClassVar[str] = "a slice"


@dataclass(frozen=True, slots=True)
class Pointer:
    """`A.data`, which lies `offset` bytes from the first element of the storage's owner."""

    storage: Storage
    offset: Index = ZERO

    DESCRIPTION: ClassVar[str] = "a pointer"


@dataclass(frozen=True, slots=True)
class Array:
    """A buffer, or the window into one that `T.match_buffer` makes."""

    buffer: Buffer
    shape: tuple[Index, ...]
    origin: tuple[Index, ...]
    """Where the window starts. It spans the last axes of the buffer."""
    lanes: int = 1
    """An element of a vector type is one more axis of the buffer."""
    data_offset: Index = ZERO

    DESCRIPTION: ClassVar[str] = "a buffer"

    @staticmethod
    def whole(buffer: Buffer, lanes: int = 1, data_offset: Index = ZERO) -> Array:
        shape = buffer.shape[:-1] if lanes > 1 else buffer.shape
        return Array(buffer, shape, (ZERO,) * len(shape), lanes, data_offset)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype.with_lanes(self.lanes)

    @property
    def data(self) -> Pointer:
        return Pointer(self.buffer.storage, self.data_offset)

    @property
    def byte_offset(self) -> Index:
        """From `data` to the first element."""
        return self.buffer.byte_offset(self._locate([ZERO] * len(self.shape))) - self.data_offset

    @property
    def strides(self) -> tuple[Index, ...]:
        """In elements."""
        strides = self.buffer.byte_strides[len(self.origin) - len(self.shape) : len(self.origin)]
        return tuple([stride // (self.dtype.itemsize * self.lanes) for stride in strides])

    def attribute(self, name: str) -> object:
        match name:
            case "data":
                return self.data
            case "dtype":
                return str(self.dtype)
            case "shape" | "strides":
                extents = self.shape if name == "shape" else self.strides
                return tuple([exact(extent, INT64 if extent.terms else None) for extent in extents])
            case "elem_offset":
                return exact(self.byte_offset // (self.dtype.itemsize * self.lanes), INT32)
        raise TypeError(f"a buffer has no attribute {name!r}")

    def load(self, subscripts: Sequence[object]) -> Expr:
        elements = self._elements(subscripts)
        if self._are_contiguous(elements):
            return Load(self.buffer, elements[0], len(elements))
        return values.concatenate([Load(self.buffer, element) for element in elements])

    def store(self, subscripts: Sequence[object], operand: Operand, streaming: bool = False) -> Stmt:
        elements = self._elements(subscripts)
        value = convert(self.buffer.dtype.with_lanes(len(elements)), operand)
        if self._are_contiguous(elements):
            return Store(self.buffer, elements[0], value, streaming)
        # A vector store reads all that it needs before it writes its first lane.
        vector = Var("lanes", value.dtype)
        loaded = {i: IndexVar("at") for element in elements for i in element if i.traits & Trait.LOAD}
        body = seq(
            Store(self.buffer, tuple([as_index(loaded.get(i, i)) for i in element]), lane)
            for element, lane in zip(elements, split_lanes(vector), strict=True)
        )
        for index, var in reversed(loaded.items()):
            body = Let(var, index, body)
        return Let(vector, value, body)

    def bounds(self, subscripts: Sequence[object]) -> list[tuple[Index, Index]]:
        """The start and stop that the subscripts give to each axis of the window."""
        self._check_rank(subscripts)
        bounds = []
        for subscript, extent in zip(subscripts, self.shape, strict=True):
            if isinstance(subscript, Slice):
                bounds.append((subscript.start or ZERO, subscript.stop or extent))
            else:
                lanes = to_indices(subscript)
                bounds.append((lanes[0], lanes[-1] + 1))
        return bounds

    def region(self, bounds: Sequence[tuple[Index, Index]]) -> Region:
        starts = self._locate([start for start, _ in bounds])
        lasts = self._locate([stop - 1 for _, stop in bounds], lane=self.lanes - 1)
        return Region(self.buffer, tuple([(a, b + 1) for a, b in zip(starts, lasts, strict=True)]))

    def window(self, starts: Sequence[Index], shape: tuple[Index, ...]) -> Array:
        origin = self._locate(starts)[: len(self.origin)]
        return Array(self.buffer, shape, origin, self.lanes, self.data_offset)

    def _check_rank(self, subscripts: Sequence[object]) -> None:
        if len(subscripts) != len(self.shape):
            name, rank = self.buffer.name, len(self.shape)
            raise TypeError(f"{name} has rank {rank}, but is indexed on {len(subscripts)} axes")

    def _locate(self, indices: Sequence[Index], lane: int = 0) -> tuple[Index, ...]:
        fixed = len(self.origin) - len(indices)
        moved = [i if at is ZERO else at + i for at, i in zip(self.origin[fixed:], indices, strict=True)]
        return *self.origin[:fixed], *moved, *([as_index(lane)] if self.lanes > 1 else [])

    def _elements(self, subscripts: Sequence[object]) -> list[tuple[Index, ...]]:
        """The buffer's indices for each lane."""
        self._check_rank(subscripts)
        axes = [_lanes(subscript, extent) for subscript, extent in zip(subscripts, self.shape, strict=True)]
        count = max([len(axis) for axis in axes], default=1)
        if any(len(axis) not in (1, count) for axis in axes):
            raise TypeError("the subscripts have different numbers of lanes")
        check_lanes(count * self.lanes)
        points = [[axis[k % len(axis)] for axis in axes] for k in range(count)]
        return [self._locate(point, lane) for point in points for lane in range(self.lanes)]

    def _are_contiguous(self, elements: Sequence[tuple[Index, ...]]) -> bool:
        if len(elements) == 1:
            return True
        *outer, last = elements[0]
        dense = self.buffer.byte_strides[-1].value == self.buffer.dtype.itemsize
        return dense and all(element == (*outer, last + k) for k, element in enumerate(elements))


def check_lanes(count: int) -> int:
    if not 1 <= count <= MAX_LANES:
        raise TypeError(f"a vector must have from 1 to {MAX_LANES} lanes")
    return count


def _lanes(subscript: object, extent: Index) -> tuple[Index, ...]:
    if not isinstance(subscript, Slice):
        return to_indices(subscript)
    start, step = subscript.start or ZERO, (subscript.step or ONE).value
    length = ((subscript.stop or extent) - start).value
    if length is None or not step:
        raise TypeError("a slice needs a constant length and a constant step other than 0")
    return tuple([start + k * step for k in range(check_lanes(-(-length // step)))])


def to_slice(start: object, stop: object, step: object) -> Slice:
    return Slice(*[None if bound is None else to_index(bound) for bound in (start, stop, step)])
