"""exp, log, tanh and their kin for float32 and float64, inline and without a branch.

LLVM would call libm once for each lane. These use no fused multiply-add and no table, so a scalar and a
vector of any width give the same bits on every target.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from jittir.codegen.ssa import Value

_LN2 = 0.6931471805599453
_LOG2_E = 1.4426950408889634
_LN2_HIGH = 0.693145751953125
"""The leading bits of log(2): few enough that its product with any exponent is exact."""
_LN2_LOW = 1.4286068203094173e-06
_TANH_SERIES_END = 0.625
_TAYLOR_TERMS = 26


def exp(x: Value) -> Value:
    limit = _exponent_limit(x) * _LN2
    remainder, exponent = _reduced(_clamped(x, -limit, limit))
    return _scaled(_exp_near_zero(remainder), exponent)


def exp2(x: Value) -> Value:
    limit = _exponent_limit(x)
    x = _clamped(x, -limit, limit)
    whole, exponent = _nearest_integer(x)
    return _scaled(_exp_near_zero((x - whole) * _LN2), exponent)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0).select(small, 1) / (small + 1)


def tanh(x: Value) -> Value:
    size = abs(x)
    square = size * size
    near_zero = size + size * (square * _polynomial(square, _tanh_polynomial(x.dtype.bits)))
    # From 20 on the result rounds to 1. Below that 2**n cannot overflow, so `_scaled` is not needed.
    remainder, exponent = _reduced((size > 20).select(40, size + size))
    mantissa_bits, bias = _format(x)
    grown = _exp_near_zero(remainder) * (exponent - bias << mantissa_bits).as_float()
    return (size >= _TANH_SERIES_END).select(1 - 2 / (grown + 1), near_zero).intrinsic("copysign", x)


def log(x: Value) -> Value:
    exponent, fraction = _decomposed(x)
    small_terms = _log1p_shortfall(fraction) - exponent * _LN2_LOW
    return _with_log_limits(x, exponent * _LN2_HIGH + (fraction - small_terms))


def log2(x: Value) -> Value:
    exponent, fraction = _decomposed(x)
    return _with_log_limits(x, exponent + (fraction - _log1p_shortfall(fraction)) * _LOG2_E)


def _format(x: Value) -> tuple[int, int]:
    """The bits in the mantissa, and the bias of the exponent."""
    return (23, 127) if x.dtype.bits == 32 else (52, 1023)


def _exponent_limit(x: Value) -> int:
    """Two to this power overflows, and its reciprocal rounds to zero."""
    mantissa_bits, bias = _format(x)
    return bias + mantissa_bits + 2


def _clamped(x: Value, low: float, high: float) -> Value:
    """A NaN passes through."""
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's scheme, whose chain of dependent operations is much shorter than Horner's."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        paired = [high * x + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = paired + terms[2 * len(paired) :]
        if len(terms) > 1:
            x = x * x
    return terms[0]


def _nearest_integer(x: Value) -> tuple[Value, Value]:
    """That integer as a float, and an integer whose low bits hold it plus twice the bias."""
    mantissa_bits, bias = _format(x)
    # Adding this pushes the fraction out of the mantissa.
    shifter = float((3 << mantissa_bits - 1) + 2 * bias)
    shifted = x + shifter
    return shifted - shifter, shifted.as_unsigned()


def _reduced(x: Value) -> tuple[Value, Value]:
    """The r and n of `x = r + n * log(2)`, with n in the form that `_nearest_integer` gives."""
    whole, exponent = _nearest_integer(x * _LOG2_E)
    return x - whole * _LN2_HIGH - whole * _LN2_LOW, exponent


def _exp_near_zero(r: Value) -> Value:
    return r * r * _polynomial(r, _exp_polynomial(r.dtype.bits)) + r + 1


def _scaled(x: Value, exponent: Value) -> Value:
    """`x * 2**n`, by two factors, so that overflow and gradual underflow come out of the multiplication."""
    mantissa_bits, _ = _format(x)
    half = exponent >> 1
    return x * (half << mantissa_bits).as_float() * (exponent - half << mantissa_bits).as_float()


def _decomposed(x: Value) -> tuple[Value, Value]:
    """The n and f of a positive `x = 2**n * (1 + f)`, where `sqrt(1/2) <= 1 + f < sqrt(2)`."""
    mantissa_bits, bias = _format(x)
    unit = 1 << mantissa_bits
    subnormal = x < math.ldexp(1, 1 - bias)
    normal = x * subnormal.select(x.like(float(unit)), 1)
    root_half = (bias - 2) * unit + math.isqrt(2 * unit * unit)
    # The offset carries into the exponent just when the mantissa limites sqrt(2).
    bits = normal.as_unsigned() + (bias * unit - root_half)
    fraction = ((bits & unit - 1) + root_half).as_float() - 1
    # An integer in the mantissa of `unit` needs no conversion, which most targets lack for 64 bits.
    exponent = (bits >> mantissa_bits | (bias + mantissa_bits) * unit).as_float()
    return exponent - subnormal.select(x.like(unit + bias + mantissa_bits), unit + bias), fraction


def _log1p_shortfall(f: Value) -> Value:
    """`f - log(1 + f)`. It is small beside `f`, and so are its rounding errors."""
    s = f / (f + 2)
    square, half_square = s * s, f * f * 0.5
    return half_square - s * (half_square + square * _polynomial(square, _log_polynomial(f.dtype.bits)))


def _with_log_limits(x: Value, ordinary: Value) -> Value:
    not_positive = x.eq(0).select(x.like(-math.inf), math.nan)
    return (x > 0).select(x.eq(math.inf).select(x, ordinary), not_positive)


# The coefficients come from Taylor series by + - * / alone, so they are the same on every machine.


@cache
def _exp_polynomial(bits: int) -> tuple[float, ...]:
    """P in `exp(r) = 1 + r + r**2 * P(r)`, for `|r| <= log(2) / 2`."""
    series = [1 / math.factorial(n + 2) for n in range(_TAYLOR_TERMS)]
    return _economized(series, -0.3467, 0.3467, degree=4 if bits == 32 else 10)


@cache
def _log_polynomial(bits: int) -> tuple[float, ...]:
    """P in `log((1 + s) / (1 - s)) = 2 * s + s**3 * P(s**2)`, for `|s| <= 3 - sqrt(8)`."""
    series = [2 / (2 * n + 3) for n in range(_TAYLOR_TERMS)]
    return _economized(series, 0, 0.02944, degree=2 if bits == 32 else 6)


@cache
def _tanh_polynomial(bits: int) -> tuple[float, ...]:
    """P in `tanh(x) = x + x**3 * P(x**2)`, for `|x| <= _TANH_SERIES_END`."""
    odd = [1.0]
    for n in range(1, _TAYLOR_TERMS + 1):
        # From tanh' = 1 - tanh**2. Not `sum`, whose rounding depends on the version of Python.
        square = 0.0
        for left, right in zip(odd, reversed(odd), strict=True):
            square += left * right
        odd.append(-square / (2 * n + 1))
    return _economized(odd[1:], 0, _TANH_SERIES_END * _TANH_SERIES_END, degree=4 if bits == 32 else 11)


def _economized(series: list[float], low: float, high: float, degree: int) -> tuple[float, ...]:
    """Chebyshev economization: drop the terms above `degree`, with the least error on [low, high]."""
    scale, shift = 2 / (high - low), (low + high) / (low - high)
    chebyshev = [[1.0], [shift, scale]]
    while len(chebyshev) < len(series):
        older, last = chebyshev[-2:]
        aligned = zip([0.0, *last], [*last, 0.0], [*older, 0.0, 0.0], strict=True)
        chebyshev.append([2 * (scale * raised + shift * same) - old for raised, same, old in aligned])
    while len(series) > degree + 1:
        polynomial = chebyshev[len(series) - 1]
        times = series[-1] / polynomial[-1]
        series = [term - times * part for term, part in zip(series[:-1], polynomial[:-1], strict=True)]
    return tuple(series)
