"""Polynomials for the elementary functions, derived from their Taylor series.

Only + - * / are used, so the coefficients are the same on every machine.
"""

from __future__ import annotations

from functools import cache
from math import factorial

TANH_SERIES_END = 0.625
_TERMS = 26


@cache
def exp_polynomial(bits: int) -> tuple[float, ...]:
    """P in `exp(r) = 1 + r + r**2 * P(r)`, for `|r| <= log(2) / 2`."""
    series = [1 / factorial(n + 2) for n in range(_TERMS)]
    return _economized(series, -0.3467, 0.3467, degree=4 if bits == 32 else 10)


@cache
def log_polynomial(bits: int) -> tuple[float, ...]:
    """P in `log((1 + s) / (1 - s)) = 2 * s + s**3 * P(s**2)`, for `|s| <= 3 - sqrt(8)`."""
    series = [2 / (2 * n + 3) for n in range(_TERMS)]
    return _economized(series, 0, 0.02944, degree=2 if bits == 32 else 6)


@cache
def tanh_polynomial(bits: int) -> tuple[float, ...]:
    """P in `tanh(x) = x + x**3 * P(x**2)`, for `|x| <= TANH_SERIES_END`."""
    odd = [1.0]
    for n in range(1, _TERMS + 1):
        # From tanh' = 1 - tanh**2. Not `sum`, whose rounding depends on the version of Python.
        square = 0.0
        for left, right in zip(odd, reversed(odd), strict=True):
            square += left * right
        odd.append(-square / (2 * n + 1))
    return _economized(odd[1:], 0, TANH_SERIES_END * TANH_SERIES_END, degree=4 if bits == 32 else 11)


def _economized(series: list[float], low: float, high: float, degree: int) -> tuple[float, ...]:
    """Cancels each term above `degree` with the multiple of a Chebyshev polynomial, which errs least."""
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
