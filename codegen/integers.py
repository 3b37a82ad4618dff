"""Integer operations as numpy has them: defined for every operand, where LLVM's are not."""

from __future__ import annotations

from jittir.codegen.shuffles import by_registers
from jittir.codegen.ssa import Value
from jittir.codegen.target import Target
from jittir.ir.dtype import DType


def divide(op: str, dividend: Value, divisor: Value) -> Value:
    """One of `INTEGER_DIVISIONS`. The caller has ruled out a zero divisor."""
    wants_quotient = op.endswith("div")
    if dividend.dtype.kind == "uint":
        return dividend.apply("udiv" if wants_quotient else "urem", divisor)
    constant = int(divisor.literal or 0)
    if constant > 0 and op.startswith("floor"):
        if constant.bit_count() == 1:
            return dividend >> (constant.bit_length() - 1) if wants_quotient else dividend & (constant - 1)
        # For a negative x, x // c is ~(~x // c).
        sign = dividend >> dividend.dtype.bits - 1
        quotient = (dividend ^ sign).apply("udiv", divisor) ^ sign
        return quotient if wants_quotient else dividend - quotient * divisor

    # INT_MIN / -1 traps in hardware. Negating both operands gives the wrapped result instead.
    dividend, flips = dividend.frozen(), divisor.eq(-1)
    top, bottom = flips.select(-dividend, dividend), flips.select(1, divisor)
    if op.startswith("trunc"):
        return top.apply("sdiv" if wants_quotient else "srem", bottom)
    remainder = top.apply("srem", bottom)
    rounded_up = remainder.ne(0) & (remainder ^ divisor < 0)
    if wants_quotient:
        return top.apply("sdiv", bottom) - rounded_up.resized(top.dtype)
    return rounded_up.select(remainder + divisor, remainder)


def shift_left(value: Value, count: Value) -> Value:
    return _within_width(count).select(value << count, 0)


def shift_right(value: Value, count: Value) -> Value:
    if value.dtype.kind == "int":
        return value >> _within_width(count).select(count, value.dtype.bits - 1)
    return _within_width(count).select(value >> count, 0)


def _within_width(count: Value) -> Value:
    return count.as_unsigned() < count.dtype.bits


def multiply_high(x: Value, y: Value, target: Target) -> Value:
    if _has_x86_vectors(x, target):
        return _on_x86("pmulh.w" if x.dtype.kind == "int" else "pmulhu.w", x, y, target)
    wide = x.dtype._replace(bits=32)
    return (x.resized(wide) * y.resized(wide) >> 16).resized(x.dtype)


def dot_halves(x: Value, y: Value, target: Target) -> Value:
    if _has_x86_vectors(x, target):
        return _on_x86("pmadd.wd", x, y, target)
    return (x << 16 >> 16) * (y << 16 >> 16) + (x >> 16) * (y >> 16)


def _has_x86_vectors(x: Value, target: Target) -> bool:
    size = x.dtype.itemsize * x.dtype.lanes
    return target.has("sse2") and size >= 16 and size.bit_count() == 1


def _on_x86(name: str, x: Value, y: Value, target: Target) -> Value:
    """An instruction on 16-bit lanes. LLVM finds it by itself only where it sees the operands extended."""
    wide_name = name.replace("pmadd.wd", "pmaddw.d")
    names = {16: f"sse2.{name}", 32: f"avx2.{name}", 64: f"avx512.{wide_name}.512"}

    def apply(*operands: Value) -> Value:
        dtype = operands[0].dtype
        size = dtype.itemsize * dtype.lanes
        halves = [operand.view(DType("int", 16, size // 2)) for operand in operands]
        return x.builder.call_pure(dtype, f"llvm.x86.{names[size]}", *halves)

    return by_registers(apply, [x.frozen(), y.frozen()], target.machine.vector_bytes)


def power(base: Value, exponent: Value) -> Value:
    if exponent.literal is not None and exponent.literal >= 0:
        result = base.like(1)
        for bit in f"{int(exponent.literal):b}":
            result = result * result * base if bit == "1" else result * result
        return result
    exponent = exponent.frozen()
    if base.dtype.kind == "uint":
        return _power_by_squaring(base, exponent)
    negative = exponent < 0
    # Only 1 and -1 have a reciprocal that does not truncate to 0, and each is its own.
    result = _power_by_squaring(base, negative.select(exponent & 1, exponent).as_unsigned())
    return (negative & abs(base).ne(1)).select(0, result)


def _power_by_squaring(base: Value, exponent: Value) -> Value:
    builder = base.builder
    product, square, bits = (builder.register(value.dtype) for value in (base, base, exponent))
    loop, done = builder.block("power", product, square, bits), builder.block("powered")
    builder.jump(loop, base.like(1), base, exponent)
    builder.enter(loop)
    result, remaining = (bits & 1).ne(0).select(product * square, product), bits >> 1
    builder.branch(remaining.ne(0).any(), loop, done, result, square * square, remaining)
    builder.enter(done)
    return result
