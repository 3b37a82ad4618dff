"""sin, cos, tan and their inverses."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from jittir.codegen.elementary.exponentials import tanh_term
from jittir.codegen.elementary.floats import (
    PI,
    economized,
    format_of,
    nearest_integer,
    polynomial,
    sign_bit,
    split,
    with_flipped_sign,
)
from jittir.codegen.elementary.rare import or_libm, unless
from jittir.codegen.ssa import Value
from jittir.ir.dtype import FLOAT32, FLOAT64

_LARGEST_SQUARE = 0.62
"""Of a reduced angle, which is at most pi / 4 and a rounding error."""
_TAN_EIGHTH = 0.4142136
"""tan(pi / 8)."""


def sin(x: Value) -> Value:
    return _periodic("sin", x, lambda r, quadrant: with_flipped_sign(_sine(r, quadrant), sign_bit(x)))


def cos(x: Value) -> Value:
    return _periodic("cos", x, lambda r, quadrant: _sine(r, quadrant + 1))


def tan(x: Value) -> Value:
    def of_reduced(r: Value, quadrant: Value) -> Value:
        square = r * r
        # tan(x) is tanh(i * x) / i.
        series = economized(tanh_term, -_LARGEST_SQUARE, 0, 6 if r.dtype.bits == 32 else 14)
        tangent = r - r * square * polynomial(-square, series)
        return with_flipped_sign((quadrant & 1).eq(0).select(tangent, -1 / tangent), sign_bit(x))

    return _periodic("tan", x, of_reduced)


def asin(x: Value) -> Value:
    is_small, angle = _small_asin(x)
    return is_small.select(angle, _subtracted_from(PI / 2, angle + angle)).intrinsic("copysign", x)


def acos(x: Value) -> Value:
    is_small, angle = _small_asin(x)
    signed = angle.intrinsic("copysign", x)
    base = is_small.select(float(PI / 2), (x < 0).select(x.like(float(PI)), 0))
    return base + is_small.select(-signed, signed + signed)


def atan(x: Value) -> Value:
    return _first_quadrant_angle(abs(x), x.like(1)).intrinsic("copysign", x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    total = rise + run
    angle = _first_quadrant_angle(rise, total.eq(0).select(1, run))
    angle = (x.as_signed() < 0).select(_subtracted_from(PI, angle), angle)
    # Subnormal products have too few bits to tell which way to turn the vector.
    is_subnormal = (total < math.ldexp(1, 9 - format_of(x)[1])) & total.ne(0)
    return or_libm(total.eq(math.inf) | is_subnormal, angle.intrinsic("copysign", y), "atan2", y, x)


def _periodic(name: str, x: Value, result: Callable[[Value, Value], Value]) -> Value:
    """`result` gets the r and n of `|x| = r + n * pi / 2`, with n in the low bits of an integer."""

    def reduced_in_float64() -> Value:
        r, quadrant, is_too_large = _reduced(x.convert("fpext", FLOAT64))
        narrow = result(r.convert("fptrunc", FLOAT32), quadrant.resized(x.as_unsigned().dtype))
        return or_libm(is_too_large, narrow, name, x)

    r, quadrant, is_too_large = _reduced(x)
    if x.dtype.bits == 32:
        return unless(is_too_large, result(r, quadrant), reduced_in_float64)
    return or_libm(is_too_large, result(r, quadrant), name, x)


def _reduced(x: Value) -> tuple[Value, Value, Value]:
    """Cody and Waite's reduction: r, n, and whether n has too many bits for its products to be exact."""
    mantissa_bits, bias = format_of(x)
    count_bits = 10 if x.dtype.bits == 32 else 23
    size = abs(x)
    whole, quadrant = nearest_integer(size * float(2 / PI))
    first, second, third, last = split(PI / 2, mantissa_bits + 1 - count_bits, parts=4)
    r = size - whole * first - whole * second - whole * third - whole * last
    return r, quadrant - 2 * bias, size > 1.5 * 2**count_bits


def _sine(r: Value, quadrant: Value) -> Value:
    """`sin(r + quadrant * pi / 2)`."""
    square, is_single = r * r, r.dtype.bits == 32
    sine_series = economized(_sin_term, 0, _LARGEST_SQUARE, 2 if is_single else 6)
    cosine_series = economized(_cos_term, 0, _LARGEST_SQUARE, 2 if is_single else 5)
    sine = r + r * square * polynomial(square, sine_series)
    cosine = square * polynomial(square, (-0.5, *cosine_series)) + 1
    value = (quadrant & 1).eq(0).select(sine, cosine)
    return with_flipped_sign(value, sign_bit(quadrant << quadrant.dtype.bits - 2))


def _small_asin(x: Value) -> tuple[Value, Value]:
    """Whether `|x| <= 1/2`. If so, `asin(|x|)`, and otherwise `acos(|x|) / 2`, which is also small."""
    size = abs(x)
    is_small = size <= 0.5
    square = is_small.select(size * size, 0.5 - size * 0.5)
    sine = is_small.select(size, square.intrinsic("sqrt"))
    series = economized(_asin_term, 0, 0.25, 4 if x.dtype.bits == 32 else 12)
    return is_small, sine + sine * square * polynomial(square, series)


def _first_quadrant_angle(rise: Value, run: Value) -> Value:
    """Turns the vector back by 0, 45 or 90 degrees, so that its slope is small enough for a series."""
    is_flat, is_steep = rise <= run * _TAN_EIGHTH, run < rise * _TAN_EIGHTH
    above = is_flat.select(rise, is_steep.select(-run, rise - run))
    below = is_flat.select(run, is_steep.select(rise, rise + run))
    slope = above / below
    square = slope * slope
    series = economized(_atan_term, 0, 0.1716, 4 if rise.dtype.bits == 32 else 10)
    turned = is_flat.select(0, is_steep.select(rise.like(float(PI / 2)), float(PI / 4)))
    return turned + (slope + slope * square * polynomial(square, series))


def _subtracted_from(constant: Fraction, x: Value) -> Value:
    high, low = split(constant, format_of(x)[0] + 1)
    return high - (x - low)


# The terms of P in `x + x**3 * P(x**2)`, or for the cosine in `1 - x**2 / 2 + x**4 * P(x**2)`.


def _sin_term(n: int) -> float:
    return (1 if n % 2 else -1) / math.factorial(2 * n + 3)


def _cos_term(n: int) -> float:
    return (-1 if n % 2 else 1) / math.factorial(2 * n + 4)


def _asin_term(n: int) -> float:
    return math.comb(2 * n + 2, n + 1) / ((4 << 2 * n) * (2 * n + 3))


def _atan_term(n: int) -> float:
    return (1 if n % 2 else -1) / (2 * n + 3)
