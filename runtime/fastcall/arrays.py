"""Code that reads an array's header, tests it for overlap, and allocates outputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import or_

import numpy as np

from jittir.codegen.ssa import POINTER, Value
from jittir.cost.tuning import current_tuning
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64
from jittir.runtime.allocation import ALIGNMENT
from jittir.runtime.fastcall.abi import C_CONTIGUOUS, OWNS_DATA, WARNS_ON_WRITE, WRITEABLE, FieldOffset
from jittir.runtime.fastcall.description import NewArray
from jittir.runtime.fastcall.frame import EntryFrame
from jittir.runtime.fastcall.objects import is_dtype
from jittir.runtime.fastcall.sizes import Equation, Sizes


def require_header(frame: EntryFrame, array: Value, buffer: Buffer, dtype: object, *, written: bool) -> None:
    """Rank, dtype and flags, of an object that is known to be an array."""
    frame.require(frame.load(INT32, array, FieldOffset.RANK).eq(len(buffer.shape)))
    frame.require(is_dtype(frame, frame.load(POINTER, array, FieldOffset.DTYPE), dtype))
    if wanted := (C_CONTIGUOUS if buffer.strides is None else 0) | (WRITEABLE if written else 0):
        tested = wanted | (WARNS_ON_WRITE if written else 0)
        frame.require((frame.load(INT32, array, FieldOffset.FLAGS) & tested).eq(wanted))


def has_foreign_memory(frame: EntryFrame, array: Value) -> Value:
    """Whether numpy allocated neither this array nor the one it views, so that it may be a memory map."""
    base = frame.load(POINTER, array, FieldOffset.BASE)
    base = base.eq(frame.null).select(array, base)
    owner = frame.load(POINTER, base, FieldOffset.TYPE).eq(frame.known(np.ndarray)).select(base, array)
    return (frame.load(INT32, owner, FieldOffset.FLAGS) & OWNS_DATA).eq(0)


class ArrayGeometry:
    """Where the elements of an array lie, once its header has passed."""

    def __init__(
        self, frame: EntryFrame, sizes: Sizes, array: Value, buffer: Buffer, flipped: Sequence[int]
    ) -> None:
        self._frame, self._sizes, self._buffer = frame, sizes, buffer
        self._itemsize = frame.integer(buffer.dtype.itemsize)
        self.data = frame.load(POINTER, array, FieldOffset.DATA)
        self._shape = self._axes(array, FieldOffset.SHAPE)
        self._strides = self._axes(array, FieldOffset.STRIDES) if buffer.strides else []
        for axis in flipped:
            self.data = frame.builder.offset(self.data, (self._shape[axis] - 1) * self._strides[axis])
            self._strides[axis] = -self._strides[axis]

    def _axes(self, array: Value, field: int) -> list[Value]:
        start = self._frame.load(POINTER, array, field)
        return [self._frame.load(INT64, start, 8 * axis) for axis in range(len(self._buffer.shape))]

    def equations(self) -> list[Equation]:
        found = [Equation(*pair) for pair in zip(self._buffer.shape, self._shape, strict=True)]
        if self._buffer.strides:
            empty = reduce(or_, [extent.eq(0) for extent in self._shape])
            axes = zip(self._buffer.strides, self._strides, self._shape, strict=True)
            found += [Equation(declared, actual, extent.eq(1) | empty) for declared, actual, extent in axes]
        return found

    @cached_property
    def _reaches(self) -> list[Value]:
        """Bytes from the first element to the last, along each axis."""
        axes = zip(self._shape, self._strides, strict=True)
        reaches = [self._sizes.checked("mul", extent - 1, stride) for extent, stride in axes]
        for reach in reaches:
            # So that no sum of them overflows.
            self._frame.require(abs(reach).as_unsigned() < 1 << 56)
        return reaches

    @cached_property
    def _bounds(self) -> tuple[Value, Value]:
        low = self.data.convert("ptrtoint", INT64).as_unsigned()
        if not self._strides:
            # numpy refuses an array whose size overflows.
            return low, low + reduce(Value.__mul__, self._shape, self._itemsize)
        high = low + self._itemsize
        for reach in self._reaches:
            low, high = low + reach.intrinsic("smin", 0), high + reach.intrinsic("smax", 0)
        return low, high

    def require_apart_from(self, other: ArrayGeometry) -> None:
        """By their bounds alone. Views that interleave are left to the Python path."""
        (low, high), (other_low, other_high) = self._bounds, other._bounds
        self._frame.require((high <= other_low) | (other_high <= low))

    def require_distinct_elements(self) -> None:
        """The test of `overlap.may_overlap_itself`, pair by pair so that nothing is sorted."""
        steps = [abs(stride) for stride in self._strides]
        for axis, step in enumerate(steps):
            covered = self._itemsize
            for other, reach in enumerate(self._reaches):
                if other != axis:
                    covered += (steps[other] <= step).select(abs(reach), 0)
            self._frame.require((step >= covered) | (self._shape[axis] <= 1))


def allocation_size(frame: EntryFrame, sizes: Sizes, shape: Sequence[Value], output: NewArray) -> Value:
    """In bytes, after requiring that the shape is one that an array can have."""
    for extent in shape:
        frame.require(extent >= 0)
    size = sizes.product([frame.integer(output.dtype.itemsize), *shape])
    frame.require(size < 1 << 62)
    return size


def allocate(frame: EntryFrame, shape: Sequence[Value], size: Value, output: NewArray) -> Value:
    """What `allocation.new_array` gives: a new reference, or null with an exception set."""
    builder, zero = frame.builder, frame.integer(0, INT32)
    extents = builder.stack_slot(8 * len(shape) + 8, 8, "extents")
    for k, extent in enumerate([*shape, size + (ALIGNMENT - 1)]):
        frame.store(extent, extents, 8 * k)
    rank = frame.integer(len(shape), INT32)
    dtype = frame.known(output.dtype)

    # numpy takes over the references to dtypes and bases that it is given, even when it fails.
    large = size >= current_tuning().aligned_array_bytes
    first = frame.call(
        POINTER,
        "PyArray_Zeros" if output.zeroed else "PyArray_Empty",
        large.select(1, rank),
        large.select(builder.offset(extents, frame.integer(8 * len(shape))), extents),
        frame.new_reference(large.select(frame.known(np.dtype(np.uint8)), dtype)),
        zero,
    )
    result = builder.register(POINTER, "output")
    done = builder.block("allocated", result)
    with frame.when(~large | first.eq(frame.null)):
        builder.jump(done, first)
    with builder.scope():
        start = frame.load(POINTER, first, FieldOffset.DATA)
        data = builder.offset(start, -start.convert("ptrtoint", INT64) & ALIGNMENT - 1)
        header = frame.known(np.ndarray), frame.new_reference(dtype), rank, extents, frame.null
        view = frame.call(POINTER, "PyArray_NewFromDescr", *header, data, zero.like(WRITEABLE), frame.null)
        with frame.when(view.eq(frame.null)):
            frame.call_void("Py_DecRef", first)
            builder.jump(done, view)
        # This fails only for a view that has a base already, or is its own.
        frame.call(INT32, "PyArray_SetBaseObject", view, first)
        builder.jump(done, view)
    builder.enter(done)
    return result
