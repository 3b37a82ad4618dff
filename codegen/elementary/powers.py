"""pow and hypot.

`x**y` is `2**(y * log2(x))`, where an error in the logarithm grows with the size of the product. So a float32
is worked out in float64, and a float64 in pairs of floats: a short leading part, whose products are exact,
and the rest. That also makes the result exact wherever the type can hold it, as for `10.0**3`.
"""

from __future__ import annotations

import math

from jittir.codegen.elementary.exponentials import exp_curvature
from jittir.codegen.elementary.floats import (
    LN2,
    clamped,
    economized,
    format_of,
    leading,
    nearest_integer,
    polynomial,
    power_of_two,
    split,
    with_flipped_sign,
)
from jittir.codegen.elementary.logarithms import SERIES_END, decomposed, log_term
from jittir.codegen.elementary.rare import or_libm, unless
from jittir.codegen.ssa import Value
from jittir.ir.dtype import FLOAT32, FLOAT64


def power(x: Value, y: Value) -> Value:
    size = abs(x)
    # Up to this `y`, `nearest_integer` tells whether it is whole, and whether it is odd.
    is_covered = (size < math.inf) & (abs(y) < 2**21)
    if x.dtype.bits == 32:
        result = _power_in_float64(size.convert("fpext", FLOAT64), y.convert("fpext", FLOAT64))
    else:
        result, is_normal = _power_in_pairs(size, y)
        is_covered &= is_normal | size.eq(0)
    result = size.eq(0).select((y > 0).select(0, y.eq(0).select(y.like(1), math.inf)), result)

    def of_any_base() -> Value:
        whole, parity = nearest_integer(y)
        sign = x.as_unsigned() & whole.eq(y).select(parity << x.dtype.bits - 1, 0)
        signed = ((x < 0) & whole.ne(y)).select(math.nan, with_flipped_sign(result, sign))
        return or_libm(~is_covered, signed, "pow", x, y)

    return unless(~is_covered | (x.as_signed() < 0), result, of_any_base)


def exp10(x: Value) -> Value:
    return power(x.like(10), x)


def hypot(x: Value, y: Value) -> Value:
    square = x * x + y * y
    mantissa_bits, bias = format_of(x)
    may_have_underflowed = (square < math.ldexp(1, mantissa_bits + 2 - bias)) & (x.ne(0) | y.ne(0))
    return or_libm(may_have_underflowed | ~(square < math.inf), square.intrinsic("sqrt"), "hypot", x, y)


def _power_in_float64(x: Value, y: Value) -> Value:
    exponent, f = decomposed(x)
    s = f / (f + 2)
    series = [term / float(LN2) for term in (2, *economized(log_term, 0, SERIES_END, 3))]
    # Two to the power of 200 overflows a float32, and its reciprocal rounds to zero.
    product = clamped(y * (exponent + s * polynomial(s * s, series)), -200, 200)
    whole, scale = nearest_integer(product)
    r = (product - whole) * float(LN2)
    return ((exp_curvature(r, 32) + (r + 1)) * power_of_two(scale)).convert("fptrunc", FLOAT32)


def _power_in_pairs(x: Value, y: Value) -> tuple[Value, Value]:
    """The power, and whether both it and `x` are normal numbers. If not, it is wrong."""
    log_high, log_low = _log2_in_pairs(x)
    y_high = leading(y, 26)
    high, low = y_high * log_high, (y - y_high) * log_high + y * log_low
    whole, scale = nearest_integer(high)
    rest = high - whole
    rest_high = leading(rest, 26)
    ln2_high, ln2_low = split(LN2, 26)
    r_high, r_low = rest_high * ln2_high, (rest - rest_high + low) * float(LN2) + rest_high * ln2_low
    total = r_high + 1
    small_terms = r_high - (total - 1) + r_low + exp_curvature(r_high + r_low, 64)
    return (total + small_terms) * power_of_two(scale), (abs(high) < 1020) & (x >= 2.0**-1022)


def _log2_in_pairs(x: Value) -> tuple[Value, Value]:
    """26 leading bits, and a rest that brings the sum to about 63."""
    exponent, f = decomposed(x)
    reciprocal = 1 / (f + 2)
    s = f * reciprocal
    s_high, f_high = leading(s, 17), leading(f, 36)
    s_low = (f - (s_high + s_high) - s_high * f_high - s_high * (f - f_high)) * reciprocal
    # 1.5 * log(1 + f) = 3 * s + s**3 + s**5 * P(s**2), whose first two terms are exact for `s_high`.
    square, high_square = s * s, s_high * s_high
    linear, cubic = s_high * 3, s_high * high_square
    total = linear + cubic
    tail = square * square * s * polynomial(square, economized(_log_tail_term, 0, SERIES_END, 6))
    small_terms = cubic - (total - linear) + s_low * (square + s * s_high + high_square + 3) + tail
    high = leading(total + small_terms, 26)
    factor = 2 / (3 * LN2)
    factor_high, factor_low = split(factor, 26)
    scaled_high = high * factor_high
    scaled_low = (total - high + small_terms) * float(factor) + high * factor_low
    first = leading(exponent + scaled_high, 26)
    return first, exponent - first + scaled_high + scaled_low


def _log_tail_term(n: int) -> float:
    return 1.5 * log_term(n + 1)
