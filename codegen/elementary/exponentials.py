"""exp and its kin. Each takes a multiple of log(2) out of its argument, and puts it into the exponent."""

from __future__ import annotations

import math
from functools import cache

from jittir.codegen.elementary.floats import (
    LN2,
    clamped,
    economized,
    format_of,
    nearest_integer,
    polynomial,
    power_of_two,
    split,
)
from jittir.codegen.elementary.rare import or_libm
from jittir.codegen.ssa import Value

_TANH_SERIES_END = 0.625


def exp(x: Value) -> Value:
    limit = _exponent_limit(x) * float(LN2)
    remainder, exponent = _reduced(clamped(x, -limit, limit))
    return _scaled(_expm1_near_zero(remainder) + 1, exponent)


def exp2(x: Value) -> Value:
    limit = _exponent_limit(x)
    x = clamped(x, -limit, limit)
    whole, exponent = nearest_integer(x)
    return _scaled(_expm1_near_zero((x - whole) * float(LN2)) + 1, exponent)


def expm1(x: Value) -> Value:
    # Below -40 the result rounds to -1. Halving keeps the scale finite up to where the result overflows.
    remainder, exponent = _reduced(clamped(x, -40, (format_of(x)[1] + 1.25) * float(LN2)))
    half_scale = power_of_two(exponent, less=1)
    half = half_scale * _expm1_near_zero(remainder) + (half_scale - 0.5)
    # Halving would lose the last bit of a subnormal, and the sum the sign of a zero.
    return (abs(x) < 2**-60).select(x, half + half)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0).select(small, 1) / (small + 1)


def sinh(x: Value) -> Value:
    remainder, exponent = _reduced(abs(x))
    scale = power_of_two(exponent)
    grown = scale * _expm1_near_zero(remainder) + (scale - 1)
    size = (grown + grown / (grown + 1)) * 0.5
    return or_libm(_is_near_overflow(x), size.intrinsic("copysign", x), "sinh", x)


def cosh(x: Value) -> Value:
    grown = _exp_in_range(abs(x))
    return or_libm(_is_near_overflow(x), grown * 0.5 + 0.5 / grown, "cosh", x)


def tanh(x: Value) -> Value:
    size = abs(x)
    square = size * size
    series = economized(tanh_term, 0, _TANH_SERIES_END**2, 4 if x.dtype.bits == 32 else 11)
    near_zero = size + size * (square * polynomial(square, series))
    # From 20 on the result rounds to 1.
    grown = _exp_in_range((size > 20).select(40, size + size))
    return (size >= _TANH_SERIES_END).select(1 - 2 / (grown + 1), near_zero).intrinsic("copysign", x)


def exp_curvature(r: Value, bits: int) -> Value:
    """`exp(r) - 1 - r` for `|r| <= log(2) / 2`, accurate enough for a result of so many bits."""
    return r * r * polynomial(r, economized(_exp_term, -0.3467, 0.3467, 4 if bits == 32 else 10))


def _expm1_near_zero(r: Value) -> Value:
    return exp_curvature(r, r.dtype.bits) + r


def _exp_in_range(x: Value) -> Value:
    """For an argument whose result neither overflows nor underflows."""
    remainder, exponent = _reduced(x)
    return (_expm1_near_zero(remainder) + 1) * power_of_two(exponent)


def _is_near_overflow(x: Value) -> Value:
    return abs(x) > format_of(x)[1] * float(LN2)


def _exponent_limit(x: Value) -> int:
    """Two to this power overflows, and its reciprocal rounds to zero."""
    mantissa_bits, bias = format_of(x)
    return bias + mantissa_bits + 2


def _reduced(x: Value) -> tuple[Value, Value]:
    """The r and n of `x = r + n * log(2)`, with n in the form that `nearest_integer` gives."""
    whole, exponent = nearest_integer(x * float(1 / LN2))
    high, low = split(LN2, 15)
    return x - whole * high - whole * low, exponent


def _scaled(x: Value, exponent: Value) -> Value:
    """`x * 2**n`, by two factors, so that overflow and gradual underflow come out of the multiplication."""
    mantissa_bits, _ = format_of(x)
    half = exponent >> 1
    return x * (half << mantissa_bits).as_float() * (exponent - half << mantissa_bits).as_float()


def _exp_term(n: int) -> float:
    """Of P in `exp(r) = 1 + r + r**2 * P(r)`."""
    return 1 / math.factorial(n + 2)


@cache
def tanh_term(n: int) -> float:
    """Of P in `tanh(x) = x + x**3 * P(x**2)`, from `tanh' = 1 - tanh**2`."""
    if n < 0:
        return 1.0
    return -math.fsum(tanh_term(k - 1) * tanh_term(n - k - 1) for k in range(n + 1)) / (2 * n + 3)
