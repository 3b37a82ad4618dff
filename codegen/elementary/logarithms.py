"""log and its kin. Each takes the exponent out of its argument, which leaves a number near 1."""

from __future__ import annotations

import math
from collections.abc import Callable

from jittir.codegen.elementary.floats import LN2, LN10, economized, format_of, polynomial, split
from jittir.codegen.elementary.rare import or_libm, unless
from jittir.codegen.ssa import Value

SERIES_END = 0.02944
"""The largest square of `s = f / (f + 2)`, where `log(1 + f) = log((1 + s) / (1 - s))` is an odd series."""


def log(x: Value) -> Value:
    return _logarithm(x, _natural)


def log2(x: Value) -> Value:
    return _logarithm(x, lambda n, f: n + (f - _log1p_shortfall(f)) * float(1 / LN2))


def log10(x: Value) -> Value:
    high, low = split(LN2 / LN10, 15)
    return _logarithm(x, lambda n, f: n * high + ((f - _log1p_shortfall(f)) * float(1 / LN10) + n * low))


def log1p(x: Value) -> Value:
    is_rare = (x <= -1) | (x > _huge(x))
    return or_libm(is_rare, _log1p(x).intrinsic("copysign", x), "log1p", x)


def asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    result = _log1p(size + square / ((square + 1).intrinsic("sqrt") + 1))
    return or_libm(size > _huge(x), result.intrinsic("copysign", x), "asinh", x)


def acosh(x: Value) -> Value:
    excess = x - 1
    result = _log1p(excess + (excess * (x + 1)).intrinsic("sqrt"))
    return or_libm(x > _huge(x), (x < 1).select(math.nan, result), "acosh", x)


def atanh(x: Value) -> Value:
    size = abs(x)
    result = _log1p((size + size) / (1 - size)) * 0.5
    beyond = size.eq(1).select(x.like(math.inf), math.nan)
    return (size < 1).select(result, beyond).intrinsic("copysign", x)


def decomposed(x: Value) -> tuple[Value, Value]:
    """The n and f of a positive normal `x = 2**n * (1 + f)`, where `sqrt(1/2) <= 1 + f < sqrt(2)`."""
    mantissa_bits, bias = format_of(x)
    unit = 1 << mantissa_bits
    bits = _with_rounded_exponent(x)
    fraction = ((bits & unit - 1) + _root_half_bits(x)).as_float() - 1
    # An integer in the mantissa of `unit` needs no conversion, which most targets lack for 64 bits.
    exponent = (bits >> mantissa_bits | (bias + mantissa_bits) * unit).as_float()
    return exponent - (unit + bias), fraction


def log_term(n: int) -> float:
    """Of P in `log((1 + s) / (1 - s)) = 2 * s + s**3 * P(s**2)`."""
    return 2 / (2 * n + 3)


def _logarithm(x: Value, of_parts: Callable[[Value, Value], Value]) -> Value:
    mantissa_bits, bias = format_of(x)
    unit = 1 << mantissa_bits

    def unusual() -> Value:
        exponent, fraction = decomposed(x * unit)
        subnormal = of_parts(exponent - mantissa_bits, fraction)
        not_positive = x.eq(0).select(x.like(-math.inf), math.nan)
        return (x > 0).select(x.eq(math.inf).select(x, subnormal), not_positive)

    # One unsigned comparison finds all but the positive normal numbers.
    return unless(x.as_unsigned() - unit >= 2 * bias * unit, of_parts(*decomposed(x)), unusual)


def _natural(exponent: Value, fraction: Value) -> Value:
    high, low = split(LN2, 15)
    return exponent * high + (fraction - (_log1p_shortfall(fraction) - exponent * low))


def _log1p(x: Value) -> Value:
    """For a NaN, or an `x` above -1 that is far from overflowing."""
    mantissa_bits, bias = format_of(x)
    rounded = x + 1
    exponent, fraction = decomposed(rounded)
    # What the addition rounded off goes back into the fraction, scaled as that was.
    scale = (2 * bias - (_with_rounded_exponent(rounded) >> mantissa_bits) << mantissa_bits).as_float()
    return _natural(exponent, fraction + (x - (rounded - 1)) * scale)


def _log1p_shortfall(f: Value) -> Value:
    """`f - log(1 + f)`. It is small beside `f`, and so are its rounding errors."""
    s = f / (f + 2)
    square, half_square = s * s, f * f * 0.5
    series = economized(log_term, 0, SERIES_END, 2 if f.dtype.bits == 32 else 6)
    return half_square - s * (half_square + square * polynomial(square, series))


def _with_rounded_exponent(x: Value) -> Value:
    """The bits of `x`, plus an offset that carries into the exponent when the mantissa reaches sqrt(2)."""
    mantissa_bits, bias = format_of(x)
    return x.as_unsigned() + ((bias << mantissa_bits) - _root_half_bits(x))


def _root_half_bits(x: Value) -> int:
    mantissa_bits, bias = format_of(x)
    return (bias - 2 << mantissa_bits) + math.isqrt(2 << 2 * mantissa_bits)


def _huge(x: Value) -> float:
    """Up to this, a square is still far from overflowing."""
    return math.ldexp(1, format_of(x)[1] // 2 - 2)
