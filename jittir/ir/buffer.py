"""Memory: storage, and typed, shaped views of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jittir.ir.dtype import DType
from jittir.ir.index import ZERO, Index, IndexLike, as_index, linear_sum, product
from jittir.ir.node import Name, Node


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Storage(Name):
    """A block of memory. It is owned by one buffer, a parameter or an allocation; others may view it."""

    scope: str = "global"


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Buffer(Node):
    """An array of scalars in `storage`. A view needs no declaration: an access just names it.

    Shapes, strides and offsets read no memory and cannot trap where the buffer is used.
    """

    name: str
    dtype: DType
    shape: tuple[Index, ...]
    storage: Storage
    strides: tuple[Index, ...] | None = None
    """In bytes, of any sign. None is dense and row-major."""
    offset: Index = ZERO
    """Bytes from the first element of the storage's owner, whose own offset is 0."""

    def children(self) -> Iterable[Node]:
        # The storage is left out so that it is free only where it is read.
        return *self.shape, *(self.strides or ()), self.offset

    @property
    def size(self) -> Index:
        return product(self.shape)

    @property
    def byte_strides(self) -> tuple[Index, ...]:
        return dense_strides(self.shape, self.dtype.itemsize) if self.strides is None else self.strides

    def byte_offset(self, indices: Sequence[Index]) -> Index:
        """Bytes from the first element of the storage's owner to this element."""
        steps = [(index * stride, 1) for index, stride in zip(indices, self.byte_strides, strict=True)]
        return linear_sum(0, [(self.offset, 1), *steps])

    def __repr__(self) -> str:
        return self.name


def new_buffer(name: str, dtype: DType, shape: Iterable[IndexLike], scope: str = "global") -> Buffer:
    """A dense buffer that owns fresh storage."""
    return Buffer(name, dtype, tuple(map(as_index, shape)), Storage(name, scope))


def dense_strides(shape: Sequence[Index], itemsize: int) -> tuple[Index, ...]:
    strides = [as_index(itemsize)]
    for extent in shape[:0:-1]:
        strides.append(strides[-1] * extent)
    return tuple(strides[::-1]) if shape else ()
