"""Rewrites arithmetic that TVM leaves undefined, or defines otherwise, in terms of what both agree on."""

from __future__ import annotations

from jittir.ir import values
from jittir.ir.dtype import FLOAT64, INT32, INT64, DType
from jittir.ir.expr import Binary, Cast, Compare, Const, Expr, Select, Shuffle, Unary

_FLOAT16 = DType("float", 16)
_NATIVE_IN_FLOAT16 = ("add", "sub", "mul", "div", "neg", "abs", "floor", "ceil", "trunc", "rint", "sqrt")
"""TVM calls the C library for most other functions, and that has none for float16."""


def defined_in_tvm(node: Unary | Binary | Compare | Cast) -> Expr:
    dtype = node.dtype
    match node:
        case Unary("round", x):
            # TVM rounds halves to even. Adding its fraction to a half moves it away from zero.
            fraction = Binary("sub", x, Unary("trunc", x))
            is_half = Compare("eq", Unary("abs", fraction), values.const(dtype, 0.5))
            return Select(is_half, Binary("add", x, fraction), Unary("rint", x))
        case Binary("min" | "max" as op, a, b) if dtype.kind == "bool":
            return Binary("and" if op == "min" else "or", a, b)
        case Compare(test, a, b) if a.dtype.kind == "bool":
            return Compare(test, *[Cast(INT32.with_lanes(dtype.lanes), side) for side in (a, b)])
        case Binary("min" | "max", a, b) if dtype.kind == "float":
            return Select(Unary("isnan", a), a, Select(Unary("isnan", b), b, node))
        case Binary("shl" | "shr" as op, x, count) if not _is_constant_in(count, 0, dtype.bits - 1):
            last = values.const(dtype, dtype.bits - 1)
            is_filled_with_sign = op == "shr" and dtype.kind == "int"
            shifted_out = Binary(op, x, last) if is_filled_with_sign else values.const(dtype, 0)
            low_bits = Binary("and", count, last)
            return Select(Compare("eq", count, low_bits), Binary(op, x, low_bits), shifted_out)
        case Binary("floordiv" | "truncdiv" | "floormod" | "truncmod" as op, x, divisor) if (
            dtype.kind == "int" and not _is_constant_in(divisor, 1, dtype.limits[1])
        ):
            # The processor traps on the least value divided by -1.
            is_minus_one = Compare("eq", divisor, values.const(dtype, -1))
            result = Binary(op, x, Select(is_minus_one, values.const(dtype, 1), divisor))
            return Select(is_minus_one, defined_in_tvm(Unary("neg", result)), result)
        case Unary("neg", x) if dtype.is_integer:
            signed = dtype._replace(kind="int")
            negated = Binary("sub", values.const(signed, 0), values.cast(signed, x))
            return values.cast(dtype, defined_in_tvm(negated))
        case Binary("add" | "sub" | "mul" as op, a, b) if dtype.is_integer and dtype.bits == 32:
            # TVM assumes that integers of 32 bits or more never overflow, so compute where these cannot.
            wide = DType(dtype.kind if op == "mul" else "int", 64, dtype.lanes)
            return Cast(dtype, Binary(op, values.cast(wide, a), values.cast(wide, b)))
        case Unary("abs", x) if dtype.kind == "int":
            return Select(Compare("lt", x, values.const(dtype, 0)), defined_in_tvm(Unary("neg", x)), x)
        case Unary(function, x) if dtype.scalar == _FLOAT16 and function not in _NATIVE_IN_FLOAT16:
            return Cast(dtype, Unary(function, Cast(dtype._replace(bits=32), x)))
        case Binary(op, a, b) if dtype.scalar == _FLOAT16 and op not in _NATIVE_IN_FLOAT16:
            return Cast(dtype, Binary(op, Cast(dtype._replace(bits=32), a), Cast(dtype._replace(bits=32), b)))
        case Unary("clz", x):
            # TVM counts only in int32 and int64, and not for 0.
            wide = DType("int", max(dtype.bits, 32), dtype.lanes)
            bits = values.cast(wide, values.cast(dtype._replace(kind="uint"), x))
            count = Binary("sub", Unary("clz", bits), values.const(wide, wide.bits - dtype.bits))
            is_zero = Compare("eq", bits, values.const(wide, 0))
            return values.cast(dtype, Select(is_zero, values.const(wide, dtype.bits), count))
        case Cast(_, x) if dtype.is_integer and isinstance(x, Expr) and x.dtype.kind == "float":
            return _saturated(dtype, values.cast(FLOAT64.with_lanes(dtype.lanes), x))
    return node


def _is_constant_in(node: Expr, low: int, high: int) -> bool:
    parts = node.parts if isinstance(node, Shuffle) else (node,)
    return all(isinstance(part, Const) and low <= part.value <= high for part in parts)


def _saturated(dtype: DType, x: Expr) -> Expr:
    """The float64 `x` as an integer, by the rule of `Cast`. In TVM one out of range is undefined."""

    def clamped(through: DType) -> Expr:
        (low, high), through = through.limits, through.with_lanes(dtype.lanes)
        inside = Select(Unary("isnan", x), values.const(through, 0), Cast(through, x))
        below = Select(Compare("le", x, values.const(x.dtype, low)), values.const(through, low), inside)
        above = Compare("ge", x, values.const(x.dtype, high))
        return values.cast(dtype, Select(above, values.const(through, high), below))

    if dtype.kind == "uint" and dtype.bits == 64:
        return Select(Compare("lt", x, values.const(x.dtype, 0)), clamped(INT64), clamped(dtype.scalar))
    return clamped(INT32 if dtype.limits[1] <= INT32.limits[1] else INT64)
