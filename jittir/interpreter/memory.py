"""The interpreter's storage: a numpy array, reached by element for its owner and by byte for views."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from jittir.calling.arguments import Array, numpy_dtype
from jittir.interpreter.scalars import Scalar, from_bytes
from jittir.ir.buffer import Buffer
from jittir.support.forking import lazy

JUNK = b"\xa5"
"""Fills unset memory and don't-care lanes, so that a program that depends on them gives a wrong result."""


class Memory:
    """One storage. It is the caller's own array, so overlapping arguments see each other's writes."""

    def __init__(self, owner: Buffer, array: Array) -> None:
        self.owner = owner
        self.array = array.view(numpy_dtype(owner.dtype))

    @property
    def address(self) -> int:
        return self.array.ctypes.data

    def read(self, view: Buffer, position: int) -> Scalar:
        """The element of `view` that starts `position` bytes after the owner's first."""
        return from_bytes(view.dtype, self._bytes.flat[self._locate(view, position)].tobytes())

    def write(self, view: Buffer, position: int, value: Scalar) -> None:
        self._bytes.flat[self._locate(view, position)] = np.frombuffer(value.tobytes(), np.uint8)

    def _locate(self, view: Buffer, position: int) -> slice:
        start = self._origin + position
        if not 0 <= start <= self._bytes.size - view.dtype.itemsize:
            raise IndexError(f"an element of {view.name} lies outside {self.owner.name}, at byte {position}")
        return slice(start, start + view.dtype.itemsize)

    @lazy
    def _origin(self) -> int:
        """Where in `_bytes` the owner's first element is."""
        if self.owner.strides is None:
            return 0
        return -sum(min(span, 0) for span in self._axis_spans())

    @lazy
    def _bytes(self) -> Array:
        """The bytes that views address. If the owner is declared dense, they are in C order for any array."""
        by_element = self.array[..., np.newaxis].view(np.uint8)
        if self.owner.strides is None or not self.array.size:
            return by_element
        backward = tuple(axis for axis, span in enumerate(self._axis_spans()) if span < 0)
        span = sum(map(abs, self._axis_spans())) + self.array.itemsize
        return as_strided(np.flip(by_element, backward), (span,), (1,))

    def _axis_spans(self) -> list[int]:
        """For each axis, the bytes from its first element to its last."""
        return [
            (extent - 1) * step for extent, step in zip(self.array.shape, self.array.strides, strict=True)
        ]


def allocate(buffer: Buffer, shape: Sequence[int], contents: bytes | str) -> Memory:
    array = np.zeros([max(extent, 0) for extent in shape], numpy_dtype(buffer.dtype))
    if contents != "zeros":
        array.reshape(-1).view(np.uint8)[:] = np.frombuffer(
            JUNK if isinstance(contents, str) else contents, "B"
        )
    return Memory(buffer, array)


def check_bounds(buffer: Buffer, indices: Sequence[int], shape: Sequence[int]) -> None:
    for axis, index in enumerate(indices):
        if not 0 <= index < shape[axis]:
            raise out_of_range(index, shape[axis], f"axis {axis} of {buffer.name}")


def out_of_range(index: int, size: int, label: str) -> IndexError:
    return IndexError(f"index {index} is out of bounds for {label} with size {size}")
