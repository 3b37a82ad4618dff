"""Evaluates one operation on constants, where native code is certain to give the same bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from jittir.interpreter import scalars
from jittir.ir.expr import Binary, Cast, Compare, Const, Expr, Unary
from jittir.ir.values import const

# fmt: off
_EXACT = (
    "neg", "abs", "invert", "popcount", "clz", "floor", "ceil", "trunc", "round", "rint",
    "isnan", "isinf", "isfinite", "sqrt", "add", "sub", "mul", "div", "min", "max", "copysign",
)
EXACT_AT_ZERO = ("exp", "exp2", "expm1", "log1p", "sigmoid", "erf", "sin", "cos", "tan", "tanh")
# fmt: on


def fold(node: Unary | Binary | Compare | Cast, operands: Sequence[Const]) -> Expr | None:
    """`node` applied to `operands`. None if that is a NaN, an error, or only approximately defined."""
    dtype = operands[0].dtype
    match node:
        case Cast(target):
            function = scalars.cast(dtype, target)
        case Compare(comparison):
            return _evaluate(node, scalars.compare(comparison), operands)
        case Binary(op):
            between_zeros = op in ("min", "max") and not any(operand.value for operand in operands)
            if dtype.kind == "float" and (op not in _EXACT or (between_zeros and len(set(operands)) > 1)):
                return None
            return _evaluate(node, scalars.binary(op, dtype), operands)
        case Unary(unary):
            if unary not in _EXACT and not (unary in EXACT_AT_ZERO and operands[0] == const(dtype, 0)):
                return None
            function = scalars.unary(unary, dtype)
    return _evaluate(node, function, operands)


def _evaluate(node: Expr, function: Callable[..., scalars.Scalar], operands: Sequence[Const]) -> Expr | None:
    if any(math.isnan(operand.value) for operand in operands) and node.dtype.kind != "bool":
        return None
    try:
        with np.errstate(all="ignore"):
            value = function(*[scalars.constant(operand) for operand in operands]).item()
    except ZeroDivisionError:
        return None
    return None if math.isnan(value) else const(node.dtype, value)
