"""Minima and maxima of floats, which propagate NaN.

x86's instructions return their second operand if either is NaN, so each would need a test and a blend.
But a whole network of them is NaN just when one of its inputs is. So the network runs on the plain
instructions, its inputs are tested two at a time, and one blend at the end makes up for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from operator import or_

from jittir.codegen.ssa import Value
from jittir.codegen.target import Target
from jittir.ir.dtype import BOOL
from jittir.ir.expr import Binary, Expr


def is_float_extremum(expr: Expr) -> bool:
    """A float16 is held as its bits, so it does not count."""
    is_float = expr.dtype.kind == "float" and expr.dtype.bits > 16
    return is_float and isinstance(expr, Binary) and expr.op in ("min", "max")


def float_extremum(root: Binary, value: Callable[[Expr], Value], target: Target) -> Value:
    if target.architecture == "aarch64":
        return value(root.left).intrinsic(f"{root.op}imum", value(root.right))
    inputs: list[Value] = []
    done: dict[Expr, tuple[Value, Value]] = {}

    def plain(expr: Expr) -> tuple[Value, Value]:
        """The result where no input is NaN, and the one input whose NaN gets through anyway."""
        if expr not in done:
            if isinstance(expr, Binary) and is_float_extremum(expr):
                first, second = plain(expr.left), plain(expr.right)
                # Of 0.0 and -0.0, numpy returns the second. Any other number can change places.
                if second[0].literal and not math.isnan(second[0].literal):
                    first, second = second, first
                x, y = first[0], second[0]
                done[expr] = (x < y if expr.op == "min" else x > y).select(x, y), second[1]
            else:
                inputs.append(value(expr))
                done[expr] = inputs[-1], inputs[-1]
        return done[expr]

    result, covered = plain(root)
    suspects = [x for x in inputs if x is not covered and (x.literal is None or math.isnan(x.literal))]
    if not suspects:
        return result
    pairs = zip(suspects[::2], [*suspects[1::2], suspects[-1]], strict=False)
    mask = BOOL.with_lanes(result.dtype.lanes)
    has_nan = reduce(or_, [x.builder.pure(mask, f"fcmp uno {x}, {y.ref}") for x, y in pairs])
    # All ones is a NaN. A select would let LLVM make a slow masked store of `x = max(x, y)`.
    bits = result.as_unsigned()
    return (bits | has_nan.convert("sext", bits.dtype)).as_float()
