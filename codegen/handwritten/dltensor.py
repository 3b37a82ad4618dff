"""Reads and checks one DLPack `DLTensor`:

    int jittir_read_tensor(const DLTensor *, uint32_t dtype, int64_t itemsize, int rank, int64_t *fields);

It returns 0 or a `Problem`. The fields are the address of the data, then an extent and a byte stride for
each axis. Shapes, contiguity and overlap are left to the plan for the call (`calling/plan.py`).
"""

from __future__ import annotations

from enum import IntEnum

from jittir.ir.dtype import DType

READ_TENSOR = "jittir_read_tensor"


class Problem(IntEnum):
    NULL = 1
    DEVICE = 2
    DTYPE = 3
    RANK = 4
    EXTENTS = 5


def dlpack_dtype(dtype: DType) -> int:
    """A `DLDataType` as one little-endian word, or 0 for any type of the right size."""
    if dtype.kind == "opaque":
        return 0
    return {"int": 0, "uint": 1, "float": 2, "bool": 6}[dtype.kind] | dtype.bits << 8 | 1 << 16


READ_TENSOR_IR = f"""\
define dso_local i32 @{READ_TENSOR}(
    ptr %tensor, i32 %dtype, i64 %itemsize, i32 %rank, ptr %fields) nounwind optsize {{
entry:
  %is_null = icmp eq ptr %tensor, null
  br i1 %is_null, label %done, label %device
device:
  %device.at = getelementptr i8, ptr %tensor, i64 8
  %device_type = load i32, ptr %device.at
  ; Ordinary memory, and the pinned host memory of CUDA and ROCm.
  switch i32 %device_type, label %done [i32 1, label %type  i32 3, label %type  i32 11, label %type]
type:
  %type.at = getelementptr i8, ptr %tensor, i64 20
  %actual = load i32, ptr %type.at
  %lanes = lshr i32 %actual, 16
  %upper = lshr i32 %actual, 8
  %bits = and i32 %upper, 255
  %item_bits = mul i32 %bits, %lanes
  %item_bits.64 = zext i32 %item_bits to i64
  %wanted_bits = shl i64 %itemsize, 3
  %same_size = icmp eq i64 %item_bits.64, %wanted_bits
  %same_type = icmp eq i32 %actual, %dtype
  %is_opaque = icmp eq i32 %dtype, 0
  %type.ok = select i1 %is_opaque, i1 %same_size, i1 %same_type
  br i1 %type.ok, label %ndim, label %done
ndim:
  %ndim.at = getelementptr i8, ptr %tensor, i64 16
  %actual_rank = load i32, ptr %ndim.at
  %rank.ok = icmp eq i32 %actual_rank, %rank
  br i1 %rank.ok, label %arrays, label %done
arrays:
  %shape.at = getelementptr i8, ptr %tensor, i64 24
  %shape = load ptr, ptr %shape.at
  %strides.at = getelementptr i8, ptr %tensor, i64 32
  %strides = load ptr, ptr %strides.at
  %axes = zext i32 %rank to i64
  %has_shape = icmp ne ptr %shape, null
  %is_scalar = icmp eq i32 %rank, 0
  %shape.ok = or i1 %has_shape, %is_scalar
  br i1 %shape.ok, label %loop, label %done

; From the last axis to the first. %volume counts the elements and %span the distance between the farthest
; two. Both are floats, so that they cannot wrap.
loop:
  %left = phi i64 [%axes, %arrays], [%axis, %measure]
  %count = phi i64 [1, %arrays], [%count.next, %measure]
  %volume = phi double [1.0, %arrays], [%volume.next, %measure]
  %span = phi double [0.0, %arrays], [%span.next, %measure]
  %more = icmp ne i64 %left, 0
  br i1 %more, label %read_extent, label %whole
read_extent:
  %axis = sub i64 %left, 1
  %extent.at = getelementptr i64, ptr %shape, i64 %axis
  %extent = load i64, ptr %extent.at
  %extent.ok = icmp sge i64 %extent, 0
  br i1 %extent.ok, label %find_step, label %done
find_step:
  %has_strides = icmp ne ptr %strides, null
  br i1 %has_strides, label %read_step, label %measure
read_step:
  %step.at = getelementptr i64, ptr %strides, i64 %axis
  %given = load i64, ptr %step.at
  br label %measure
measure:
  %step = phi i64 [%count, %find_step], [%given, %read_step]
  %stride = mul i64 %step, %itemsize
  %extent.to = getelementptr [2 x i64], ptr %fields, i64 %axis, i64 1
  store i64 %extent, ptr %extent.to
  %stride.to = getelementptr i64, ptr %extent.to, i64 1
  store i64 %stride, ptr %stride.to
  %last = sub i64 %extent, 1
  %count.next = mul i64 %count, %extent
  %extent.f = sitofp i64 %extent to double
  %volume.next = fmul double %volume, %extent.f
  %step.f = sitofp i64 %step to double
  %last.f = sitofp i64 %last to double
  %reach.f = fmul double %step.f, %last.f
  %distance = call double @llvm.fabs.f64(double %reach.f)
  %span.next = fadd double %span, %distance
  br label %loop

whole:
  %base = load i64, ptr %tensor
  %offset.at = getelementptr i8, ptr %tensor, i64 40
  %offset = load i64, ptr %offset.at
  %data = add i64 %base, %offset
  store i64 %data, ptr %fields
  %is_empty = fcmp ueq double %volume, 0.0
  %items = fadd double %volume, %span
  %itemsize.f = sitofp i64 %itemsize to double
  %bytes = fmul double %items, %itemsize.f
  %is_huge = fcmp uge double %bytes, {2.0**62:.1f}
  %no_data = icmp eq i64 %base, 0
  %if_data = select i1 %is_huge, i32 {Problem.EXTENTS}, i32 0
  %if_items = select i1 %no_data, i32 {Problem.NULL}, i32 %if_data
  %verdict = select i1 %is_empty, i32 0, i32 %if_items
  br label %done
done:
  %problem = phi i32 [{Problem.NULL}, %entry], [{Problem.DEVICE}, %device], [{Problem.DTYPE}, %type],
      [{Problem.RANK}, %ndim], [{Problem.NULL}, %arrays], [{Problem.EXTENTS}, %read_extent],
      [%verdict, %whole]
  ret i32 %problem
}}

declare double @llvm.fabs.f64(double)
"""
