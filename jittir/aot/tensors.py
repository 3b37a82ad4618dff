"""Emits the code that reads a DLPack `DLTensor` and checks it against a buffer."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import or_

from jittir.calling.arguments import DLPACK_HOST_DEVICES
from jittir.calling.plan import Geometry
from jittir.codegen.formulas import FormulaEmitter
from jittir.codegen.ssa import POINTER, Value, llvm_type
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64, DType
from jittir.ir.index import product
from jittir.ir.logic import all_of, any_of, ge, lt, maximum
from jittir.ir.printer.messages import show_tuple

# The byte offsets of the fields of a DLTensor.
_DATA, _DEVICE_TYPE, _RANK, _DTYPE, _SHAPE, _STRIDES, _BYTE_OFFSET = 0, 8, 16, 20, 24, 32, 40

_TYPE_CODES = ("int", "uint", "float", "opaque", "bfloat", "complex", "bool")
"""In the order of DLPack's `DLDataTypeCode`."""
_MAX_BYTES = 1 << 62


def read_tensor(
    formulas: FormulaEmitter, tensor: Value, buffer: Buffer, require: Callable[[Value, str, str], None]
) -> Geometry:
    """`require` emits a return unless its condition holds. It takes the exception's name and the message."""
    builder, dtype, rank = tensor.builder, buffer.dtype, len(buffer.shape)
    null = Value(builder, POINTER, "null")

    def load(kind: DType, pointer: Value, offset: int) -> Value:
        address = builder.offset(pointer, builder.constant(INT64, offset))
        return builder.define(kind, f"load {llvm_type(kind)}, {address}")

    def expect(holds: Value, what: str, error: str = "ValueError") -> None:
        require(holds, error, f"argument {buffer.name}: expected {what}")

    not_null = "a tensor, got a null pointer"
    expect(tensor.ne(null), not_null)
    expect(reduce(or_, map(load(INT32, tensor, _DEVICE_TYPE).eq, DLPACK_HOST_DEVICES)), "CPU memory")
    # A DLDataType is a byte for the type code, a byte for the bits, and two for the lanes.
    actual = load(INT32, tensor, _DTYPE).as_unsigned()
    if dtype.kind == "opaque":
        bits = (actual >> 8 & 255) * (actual >> 16)
        expect(bits.eq(8 * dtype.itemsize), f"a dtype of {dtype.itemsize} bytes", "TypeError")
    else:
        expect(
            actual.eq(_TYPE_CODES.index(dtype.kind) | dtype.bits << 8 | 1 << 16),
            f"dtype {dtype}",
            "TypeError",
        )
    expect(load(INT32, tensor, _RANK).eq(rank), f"rank {rank}, with shape {show_tuple(buffer.shape)}")
    extents, given = load(POINTER, tensor, _SHAPE), load(POINTER, tensor, _STRIDES)
    if rank:
        expect(extents.ne(null), not_null)
    shape = [load(INT64, extents, 8 * axis) for axis in range(rank)]

    # DLPack's strides count elements, and a null pointer for them means C-contiguous.
    is_dense, count = given.eq(null), builder.constant(INT64, 1)
    steps: list[Value] = []
    for axis in reversed(range(rank)):
        steps.insert(0, is_dense.select(count, load(INT64, is_dense.select(extents, given), 8 * axis)))
        count *= shape[axis]
    counted = formulas.geometry(buffer, shape, steps)
    reaches = [step * (extent - 1) for step, extent in zip(counted.strides, counted.shape, strict=True)]
    elements = sum([maximum(reach, -reach) for reach in reaches], product(counted.shape))
    fits = any_of([counted.is_empty, lt(elements, _MAX_BYTES // dtype.itemsize)])
    is_valid = all_of([*[ge(extent, 0) for extent in counted.shape], fits])
    expect(formulas.holds(is_valid), "a shape that is not negative and fits in memory")

    data = load(INT64, tensor, _DATA)
    expect(data.ne(0) | formulas.value(counted.is_empty), not_null)
    strides = [step * dtype.itemsize for step in steps]
    array = formulas.geometry(buffer, shape, strides, data + load(INT64, tensor, _BYTE_OFFSET))
    if buffer.strides:
        return array
    expect(formulas.unchecked(array.is_contiguous), "C-contiguous strides")
    return array._replace(strides=())
