"""`Unary`, `Binary` and `Compare`, for every type and any number of lanes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import assert_never

from jittir.codegen import integers
from jittir.codegen.casts import FLOAT16, cast
from jittir.codegen.elementary import FUNCTIONS
from jittir.codegen.elementary.remainders import fmod
from jittir.codegen.ssa import Value
from jittir.codegen.target import Target
from jittir.ir.dtype import BOOL, FLOAT32
from jittir.ir.expr import BinaryOp, CompareOp, UnaryOp

_FAST = "reassoc contract arcp nsz"
"""Without nnan and ninf, which would turn a NaN or an infinity into poison."""


@dataclass(frozen=True, slots=True)
class Operations:
    """A float16 is computed as a float32 and rounded after each operation, as in numpy."""

    target: Target
    fastmath: bool

    def unary(self, op: UnaryOp, x: Value) -> Value:
        if x.dtype.scalar != FLOAT16:
            return _unary(op, x)
        if op in ("neg", "abs"):
            bits = x.as_unsigned()
            return (bits ^ 0x8000 if op == "neg" else bits & 0x7FFF).as_float()
        result = _unary(op, self._widened_half(x))
        return result if result.dtype.kind == "bool" else cast(result, FLOAT16, self.target)

    def binary(self, op: BinaryOp, x: Value, y: Value) -> Value:
        """Except for the minima and maxima in `extrema.py`."""
        if x.dtype.scalar != FLOAT16:
            return self._binary(op, x, y)
        if op in ("min", "max"):
            # Of 0.0 and -0.0, numpy returns the first for float16.
            wins = self.compare("le" if op == "min" else "ge", x, y)
            return (wins | self._widened_half(x).is_nan()).select(x, y)
        if op == "copysign":
            return (x.as_unsigned() & 0x7FFF | y.as_unsigned() & 0x8000).as_float()
        return cast(self._binary(op, self._widened_half(x), self._widened_half(y)), FLOAT16, self.target)

    def compare(self, op: CompareOp, x: Value, y: Value) -> Value:
        return self._widened_half(x).compare(op, self._widened_half(y))

    def _widened_half(self, x: Value) -> Value:
        if x.dtype.scalar != FLOAT16:
            return x
        if x.literal is not None:
            return x.builder.constant(FLOAT32.with_lanes(x.dtype.lanes), x.literal)
        return cast(x, FLOAT32, self.target)

    def _binary(self, op: BinaryOp, x: Value, y: Value) -> Value:
        is_float = x.dtype.kind == "float"
        match op:
            case "add" | "sub" | "mul" | "div":
                return x.apply((f"f{op} {_FAST}" if self.fastmath else f"f{op}") if is_float else op, y)
            case "floordiv" | "floormod" | "truncdiv" | "truncmod":
                return _divide_floats(op, x, y) if is_float else integers.divide(op, x, y)
            case "min" | "max":
                return x.intrinsic(f"s{op}" if x.dtype.kind == "int" else f"u{op}", y)
            case "and" | "or" | "xor":
                return x.apply(op, y)
            case "shl":
                return integers.shift_left(x, y)
            case "shr":
                return integers.shift_right(x, y)
            case "pow":
                return FUNCTIONS[op](x, y) if is_float else integers.power(x, y)
            case "atan2" | "hypot":
                return FUNCTIONS[op](x, y)
            case "copysign":
                return x.intrinsic(op, y)
            case "mul_high":
                return integers.multiply_high(x, y, self.target)
            case "dot_halves":
                return integers.dot_halves(x, y, self.target)
            case _:
                assert_never(op)


def _unary(op: UnaryOp, x: Value) -> Value:
    match op:
        case "neg":
            return -x
        case "abs":
            return abs(x)
        case "invert":
            return ~x
        case "popcount":
            return x.intrinsic("ctpop")
        case "clz":
            return x.intrinsic("ctlz", x.builder.constant(BOOL, False))
        case "floor" | "ceil" | "trunc" | "round" | "rint" | "sqrt":
            return x.intrinsic(op)
        case "isnan":
            return x.is_nan()
        case "isinf":
            return abs(x).eq(math.inf)
        case "isfinite":
            return abs(x) < math.inf
        case "rsqrt":
            return 1 / x.intrinsic("sqrt")
        case _:
            return FUNCTIONS[op](x)


def _divide_floats(op: BinaryOp, x: Value, y: Value) -> Value:
    """Python's `divmod`, which numpy follows: the quotient is made to agree with the exact remainder."""
    if op == "truncdiv":
        return (x / y).intrinsic("trunc")
    remainder = fmod(x, y)
    if op == "truncmod":
        return remainder
    zero = x.like(0)
    rounded_up = remainder.ne(0) & ((y < 0) ^ (remainder < 0))
    if op == "floormod":
        floored = rounded_up.select(remainder + y, remainder)
        return remainder.eq(0).select(zero.intrinsic("copysign", y), floored)
    quotient = (x - remainder) / y
    quotient = rounded_up.select(quotient - 1, quotient)
    whole = quotient.intrinsic("floor")
    whole = (quotient - whole > 0.5).select(whole + 1, whole)
    return y.eq(0).select(x / y, quotient.eq(0).select(zero.intrinsic("copysign", x / y), whole))
