"""Constant folding of the operations that give the same bits in Python and in generated code.

A size such as `int(w * 0.9)` is float arithmetic inside an index. Guards and output shapes are evaluated by
substituting constants for variables, so that arithmetic has to fold as the integer arithmetic around it does.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from jittir.ir.dtype import BOOL, FLOAT64, INT32, INT64
from jittir.ir.expr import Binary, Cast, Compare, Const, Expr, Unary
from jittir.ir.node import Node
from jittir.ir.values import const


def _whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def _divide(x: float, y: float) -> float:
    return x / y if y else x * math.copysign(math.inf, y)


def _propagating_nan(pick: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: y if y != y else pick(x, y)


# A float32 result is computed in float64 and then rounded, which for these gives the same as rounding once.
OPERATIONS: Mapping[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("neg", "abs", "add", "sub", "mul", "xor")},
    **{op: getattr(operator, op) for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{op: getattr(math, op) for op in ("isnan", "isinf", "isfinite")},
    "and": operator.and_,
    "or": operator.or_,
    "invert": operator.invert,
    "div": _divide,
    "floordiv": lambda x, y: x // y if y else _divide(x, y),
    "floormod": lambda x, y: x % y if y else math.nan,
    "min": _propagating_nan(min),
    "max": _propagating_nan(max),
    "sqrt": lambda x: math.nan if x < 0 else math.sqrt(x),
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "rint": _whole(round),
}


def is_foldable(node: Cast | Unary | Binary | Compare) -> bool:
    """Whether `fold` gives a constant once the operands are constants."""
    if isinstance(node, Cast):
        return node.value.dtype.kind != "float" or not node.dtype.is_integer or node.dtype in (INT32, INT64)
    if isinstance(node, Binary) and node.op in ("floordiv", "floormod"):
        return node.dtype == FLOAT64 or (node.dtype.is_integer and not node.may_divide_by_zero)
    return node.op in OPERATIONS


def fold(node: Node) -> Expr | None:
    """The value of an operation on constants. This is a rule for `rewrite`."""
    if not (isinstance(node, Cast | Unary | Binary | Compare) and is_foldable(node)):
        return None
    operands = [child.value for child in node.children() if isinstance(child, Const)]
    if len(operands) < len(list(node.children())):
        return None
    if not isinstance(node, Cast):
        return const(node.dtype, OPERATIONS[node.op](*operands))
    # Any other cast of a constant is folded as it is built, so this one is from a float.
    [number], (low, high) = operands, node.dtype.limits
    if node.dtype == BOOL:
        return const(BOOL, number)
    return const(node.dtype, 0 if math.isnan(number) else min(max(number, low), high))
