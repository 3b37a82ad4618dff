"""Emits the code that reads the header of a numpy array, and that allocates outputs."""

from __future__ import annotations

from collections.abc import Sequence
from mmap import mmap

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

_OWNER_DEPTH = 3
"""Enough links to get from a slice to its array, then to a memoryview or memmap, and on to the owner."""


def require_header(frame: EntryFrame, array: Value, buffer: Buffer, dtype: object, *, written: bool) -> None:
    """Check the rank, dtype and flags of an object that is known to be an array."""
    frame.require(frame.load(INT32, array, FieldOffset.RANK).eq(len(buffer.shape)))
    with frame.unless_same(actual := frame.load(POINTER, array, FieldOffset.DTYPE), dtype):
        frame.require(is_dtype(frame, actual, dtype))
    if wanted := (C_CONTIGUOUS if buffer.strides is None else 0) | (WRITEABLE if written else 0):
        tested = wanted | (WARNS_ON_WRITE if written else 0)
        frame.require((frame.load(INT32, array, FieldOffset.FLAGS) & tested).eq(wanted))


def has_foreign_memory(frame: EntryFrame, array: Value) -> Value:
    """Does what `memory_maps.has_foreign_memory` does."""
    base = frame.load(POINTER, array, FieldOffset.BASE)
    base = base.eq(frame.null).select(array, base)
    owner = frame.load(POINTER, base, FieldOffset.TYPE).eq(frame.known(np.ndarray)).select(base, array)
    return (frame.load(INT32, owner, FieldOffset.FLAGS) & OWNS_DATA).eq(0)


def find_owner(frame: EntryFrame, array: Value) -> tuple[Value, Value]:
    """Follows arrays and memoryviews towards the object that keeps the memory alive.

    Gives the object reached, and whether it is an `mmap` or may lead on to one.
    """
    owner = array
    for _ in range(_OWNER_DEPTH):
        kind = frame.load(POINTER, owner, FieldOffset.TYPE)
        is_array = kind.eq(frame.known(np.ndarray)) | kind.eq(frame.known(np.memmap))
        is_view = kind.eq(frame.known(memoryview))
        # Other objects may be too small for either field, so their type is loaded instead, and ignored.
        field = is_view.select(frame.integer(FieldOffset.EXPORTER), FieldOffset.TYPE)
        link = frame.load(POINTER, frame.builder.offset(owner, is_array.select(FieldOffset.BASE, field)))
        owner = ((is_array | is_view) & link.ne(frame.null)).select(link, owner)
    kind = frame.load(POINTER, owner, FieldOffset.TYPE)
    is_map = frame.call(INT32, "PyType_IsSubtype", kind, frame.known(mmap)).ne(0)
    has_base = frame.call(INT32, "PyObject_HasAttr", owner, frame.known("base")).ne(0)
    return owner, is_map | has_base | kind.eq(frame.known(memoryview))


def read_geometry(
    frame: EntryFrame, array: Value, buffer: Buffer, flipped: Sequence[int]
) -> tuple[Value, list[Value], list[Value]]:
    """The data pointer, the shape and, if `buffer` declares any, the strides. The rank has been checked."""

    def per_axis(field: int) -> list[Value]:
        start = frame.load(POINTER, array, field)
        return [frame.load(INT64, start, 8 * axis) for axis in range(len(buffer.shape))]

    data, shape = frame.load(POINTER, array, FieldOffset.DATA), per_axis(FieldOffset.SHAPE)
    strides = per_axis(FieldOffset.STRIDES) if buffer.strides else []
    for axis in flipped:
        data = frame.builder.offset(data, (shape[axis] - 1) * strides[axis])
        strides[axis] = -strides[axis]
    return data, shape, strides


def allocate(frame: EntryFrame, shape: Sequence[Value], size: Value, output: NewArray) -> Value:
    """Does what `allocation.new_array` does. Gives a new reference, or null with an exception set.

    A large array is an aligned view of a slightly larger block of bytes.
    """
    builder, zero = frame.builder, frame.integer(0, INT32)
    extents = builder.stack_slot(8 * len(shape) + 8, 8, "extents")
    for k, extent in enumerate([*shape, size + (ALIGNMENT - 1)]):
        frame.store(extent, extents, 8 * k)
    rank = frame.integer(len(shape), INT32)
    dtype = frame.known(output.dtype)

    # numpy takes over the references to dtypes and bases that it is given, even when it fails.
    large = size >= current_tuning().aligned_array_bytes
    allocated = frame.call(
        POINTER,
        "PyArray_Zeros" if output.zeroed else "PyArray_Empty",
        large.select(1, rank),
        large.select(builder.offset(extents, frame.integer(8 * len(shape))), extents),
        frame.new_reference(large.select(frame.known(np.dtype(np.uint8)), dtype)),
        zero,
    )
    result = builder.register(POINTER, "output")
    done = builder.block("allocated", result)
    with frame.when(~large | allocated.eq(frame.null)):
        builder.jump(done, allocated)
    with builder.scope():
        start = frame.load(POINTER, allocated, FieldOffset.DATA)
        data = builder.offset(start, -start.convert("ptrtoint", INT64) & ALIGNMENT - 1)
        header = frame.known(np.ndarray), frame.new_reference(dtype), rank, extents, frame.null
        view = frame.call(POINTER, "PyArray_NewFromDescr", *header, data, zero.like(WRITEABLE), frame.null)
        with frame.when(view.eq(frame.null)):
            frame.call_void("Py_DecRef", allocated)
            builder.jump(done, view)
        # This fails only for a view that has a base already, or is its own.
        frame.call(INT32, "PyArray_SetBaseObject", view, allocated)
        builder.jump(done, view)
    builder.enter(done)
    return result
