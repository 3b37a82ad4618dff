"""The exact remainder of floats."""

from __future__ import annotations

import math

from jittir.codegen.elementary.floats import leading, nearest_integer
from jittir.codegen.elementary.rare import or_libm
from jittir.codegen.ssa import Value
from jittir.ir.dtype import FLOAT32, FLOAT64


def fmod(x: Value, y: Value) -> Value:
    """A quotient of 26 bits has exact products with the two halves of a float64 divisor."""
    is_single = x.dtype.bits == 32
    size, divisor = (abs(v).convert("fpext", FLOAT64) if is_single else abs(v) for v in (x, y))
    quotient = nearest_integer(size / divisor)[0]
    high = divisor if is_single else leading(divisor, 26)
    rest = size - quotient * high
    if not is_single:
        rest -= quotient * (divisor - high)
    rest = (rest < 0).select(rest + divisor, rest)
    is_exact = (quotient < 2**26) & (abs(rest) < math.inf)
    rest = rest.convert("fptrunc", FLOAT32) if is_single else rest
    return or_libm(~is_exact, rest.intrinsic("copysign", x), "fmod", x, y)
