"""What the elementary functions are built from: the bits of a float, long constants, and polynomials."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

from jittir.codegen.ssa import Value

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603")

_TAYLOR_TERMS = 26


def format_of(x: Value) -> tuple[int, int]:
    """The bits in the mantissa, and the bias of the exponent."""
    return (23, 127) if x.dtype.bits == 32 else (52, 1023)


def sign_bit(x: Value) -> Value:
    return x.as_unsigned() & 1 << x.dtype.bits - 1


def with_flipped_sign(x: Value, bit: Value) -> Value:
    """`x`, negated where `bit`, which is a sign bit or zero, is set."""
    return (x.as_unsigned() ^ bit).as_float()


def leading(x: Value, bits: int) -> Value:
    """A float64 cut off after so many significant bits."""
    return (x.as_unsigned() & -1 << 53 - bits).as_float()


def clamped(x: Value, low: float, high: float) -> Value:
    """A NaN passes through."""
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def nearest_integer(x: Value) -> tuple[Value, Value]:
    """That integer as a float, and an integer whose low bits hold it plus twice the bias."""
    mantissa_bits, bias = format_of(x)
    # Adding this pushes the fraction out of the mantissa.
    shifter = float((3 << mantissa_bits - 1) + 2 * bias)
    shifted = x + shifter
    return shifted - shifter, shifted.as_unsigned()


def power_of_two(exponent: Value, less: int = 0) -> Value:
    """`2**(n - less)`, for n in the form that `nearest_integer` gives. The result must be normal."""
    mantissa_bits, bias = format_of(exponent)
    return (exponent - (bias + less) << mantissa_bits).as_float()


@cache
def split(constant: Fraction, bits: int, parts: int = 2) -> tuple[float, ...]:
    """Floats that add up to `constant`. All but the last have so few `bits` that their products are exact."""
    if parts == 1:
        return (float(constant),)
    unit = Fraction(2) ** (math.frexp(constant)[1] - bits)
    leading = constant // unit * unit
    return float(leading), *split(constant - leading, bits, parts - 1)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's scheme, whose chain of dependent operations is much shorter than Horner's."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        paired = [high * x + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = paired + terms[2 * len(paired) :]
        if len(terms) > 1:
            x = x * x
    return terms[0]


@cache
def economized(taylor: Callable[[int], float], low: float, high: float, degree: int) -> tuple[float, ...]:
    """Chebyshev economization: a Taylor series cut down to `degree`, with the least error on [low, high].

    It uses + - * / alone, so the coefficients are the same on every machine.
    """
    series = [taylor(n) for n in range(_TAYLOR_TERMS)]
    scale, shift = 2 / (high - low), (low + high) / (low - high)
    chebyshev = [[1.0], [shift, scale]]
    while len(chebyshev) < len(series):
        older, last = chebyshev[-2:]
        aligned = zip([0.0, *last], [*last, 0.0], [*older, 0.0, 0.0], strict=True)
        chebyshev.append([2 * (scale * raised + shift * same) - old for raised, same, old in aligned])
    while len(series) > degree + 1:
        highest = chebyshev[len(series) - 1]
        times = series[-1] / highest[-1]
        series = [term - times * part for term, part in zip(series[:-1], highest[:-1], strict=True)]
    return tuple(series)
