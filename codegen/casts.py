"""Conversions between types, as `Cast` defines them.

Two kinds are written out by hand. LLVM's float16 conversions can call routines that are not in libc, and it
splits saturating float-to-integer conversions of vectors into scalars.
"""

from __future__ import annotations

from jittir.codegen.shuffles import by_registers, lanes_of, shuffle
from jittir.codegen.ssa import Value, llvm_type, mangled
from jittir.codegen.target import Target
from jittir.ir.dtype import FLOAT32, FLOAT64, INT32, INT64, DType
from jittir.support.bits import ceil_power_of_two

FLOAT16 = DType("float", 16)
_UINT32 = DType("uint", 32)
_UINT64 = DType("uint", 64)
_REBIAS = (127 - 15) << 23
"""The difference between the exponent fields of a float32 and a float16 that are equal."""
_INFINITY = 0x7F800000


def cast(value: Value, dtype: DType, target: Target) -> Value:
    """Each lane of `value` as the scalar type of `dtype`."""
    source, dtype = value.dtype.scalar, dtype.scalar
    if source == dtype:
        return value
    if (lanes := value.dtype.lanes).bit_count() > 1:
        # LLVM's back end for AArch64 ends the process on some conversions of an odd number of lanes.
        return lanes_of(cast(lanes_of(value, 0, ceil_power_of_two(lanes)), dtype, target), 0, lanes)
    if source == FLOAT16:
        return cast(_from_half(value, target), dtype, target)
    if dtype == FLOAT16:
        # An integer that float32 rounds is far beyond the range of float16.
        return _to_half(_rounded_to_odd(value) if source == FLOAT64 else cast(value, FLOAT32, target), target)
    if dtype.kind == "bool":
        return value.ne(0)
    if source.kind != "float":
        if dtype.kind != "float":
            return _resized(value, dtype, target)
        return value.convert("sitofp" if source.kind == "int" else "uitofp", dtype)
    if dtype.kind == "float":
        return value.convert("fpext" if dtype.bits > source.bits else "fptrunc", dtype)
    if dtype == _UINT64:
        large = (value >= 2.0**64).select(-1, value.convert("fptoui", dtype))
        return (value >= 2.0**63).select(large, _saturated(value, INT64).as_unsigned())
    whole = INT64 if dtype in (_UINT32, INT64) else INT32
    if target.has("neon") and source.bits == whole.bits:
        name = f"llvm.fptosi.sat.{mangled(whole.with_lanes(lanes))}.{mangled(value.dtype)}"
        return value.builder.call_pure(whole.with_lanes(lanes), name, value).resized(dtype)
    if target.has("sse2") and (source, whole) == (FLOAT32, INT32) and lanes >= 4:
        # The instruction gives the least int32 for whatever does not fit. Its low bits are right for a NaN.
        truncated = by_registers(_truncated_on_x86, [value.frozen()], target.machine.vector_bytes)
        clamped = (value >= 2.0**31).select(INT32.limits[1], truncated)
        return value.is_nan().select(0, clamped) if dtype == INT32 else _resized(clamped, dtype, target)
    return _resized(_saturated(value, whole), dtype, target)


def _truncated_on_x86(value: Value) -> Value:
    builder, dtype = value.builder, INT32.with_lanes(value.dtype.lanes)
    if dtype.lanes < 16:
        name = "sse2.cvttps2dq" if dtype.lanes == 4 else "avx.cvtt.ps2dq.256"
        return builder.call_pure(dtype, f"llvm.x86.{name}", value)
    unmasked = builder.constant(dtype, 0), builder.constant(DType("int", 16), -1), builder.constant(INT32, 4)
    return builder.call_pure(dtype, "llvm.x86.avx512.mask.cvttps2dq.512", value, *unmasked)


def _resized(value: Value, dtype: DType, target: Target) -> Value:
    """One permute truncates two registers, where LLVM would truncate each and then join them."""
    source, machine = value.dtype, target.machine
    per_register = machine.vector_bytes // source.itemsize
    is_truncation = source.bits > dtype.bits and source.kind != "bool"
    if not (is_truncation and source.lanes > per_register and machine.permutes_registers(dtype.itemsize)):
        return value.resized(dtype)
    if source.bits > 2 * dtype.bits and machine.permutes_registers(dtype.itemsize * 2):
        return _resized(_resized(value, dtype._replace(bits=2 * dtype.bits), target), dtype, target)
    ratio, half = source.bits // dtype.bits, source.lanes // 2
    halves = [lanes_of(value.frozen(), at, half).view(dtype.with_lanes(half * ratio)) for at in (0, half)]
    return shuffle(halves, range(0, source.lanes * ratio, ratio))


def _saturated(value: Value, dtype: DType) -> Value:
    least, greatest = dtype.limits
    raised = (value > float(least)).select(value, float(least))
    # Beyond the range the conversion is poison, which a select that does not pick it discards.
    clamped = (value >= -float(least)).select(greatest, raised.convert("fptosi", dtype))
    return value.is_nan().select(0, clamped)


def _rounded_to_odd(value: Value) -> Value:
    """A float64 as a float32 whose last bit tells if it is inexact, so that a second rounding is right."""
    nearest = value.convert("fptrunc", FLOAT32)
    magnitude, wanted = abs(nearest.convert("fpext", FLOAT64)), abs(value)
    truncated = nearest.as_unsigned() - (magnitude > wanted).resized(_UINT32)
    return (truncated | magnitude.ne(wanted).resized(_UINT32)).as_float()


def _native_half(lanes: int) -> str:
    return "half" if lanes == 1 else f"<{lanes} x half>"


def _from_half(value: Value, target: Target) -> Value:
    builder, lanes = value.builder, value.dtype.lanes
    if target.converts_float16:
        half, single = _native_half(lanes), FLOAT32.with_lanes(lanes)
        native = builder.pure(value.dtype, f"bitcast {value} to {half}")
        return builder.pure(single, f"fpext {half} {native.ref} to {llvm_type(single)}")
    bits = value.as_unsigned().resized(INT32)
    magnitude = bits & 0x7FFF
    subnormal = (magnitude.convert("sitofp", FLOAT32) * 2.0**-24).as_signed()
    finite = (magnitude < 0x0400).select(subnormal, (magnitude << 13) + _REBIAS)
    widened = (magnitude < 0x7C00).select(finite, magnitude << 13 | _INFINITY)
    return (widened | (bits & 0x8000) << 16).as_float()


def _to_half(value: Value, target: Target) -> Value:
    builder, dtype = value.builder, FLOAT16.with_lanes(value.dtype.lanes)
    if target.converts_float16:
        half = _native_half(dtype.lanes)
        native = builder.pure(dtype, f"fptrunc {value} to {half}")
        return builder.pure(dtype, f"bitcast {half} {native.ref} to {llvm_type(dtype)}")
    size = abs(value)
    bits = size.as_signed()
    # The last place of 0.5 is that of a subnormal float16, so this addition does the rounding.
    subnormal = (size + 0.5).as_signed() & 0x07FF
    normal = (bits - (_REBIAS - 0x0FFF) + (bits >> 13 & 1)) >> 13
    finite = (size < 2.0**-14).select(subnormal, normal)
    beyond = size.is_nan().select(bits >> 13 & 0x03FF | 0x7E00, 0x7C00)
    narrowed = (size < 2.0**16).select(finite, beyond) | value.as_signed() >> 16 & 0x8000
    return narrowed.resized(DType("uint", 16)).view(dtype)
