"""The formula for one element of each ufunc. The operands already have the dtypes that numpy chose."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from types import MappingProxyType

from jittir.ir.dtype import BOOL, DType
from jittir.ir.expr import BinaryOp, CompareOp, Const, Expr, UnaryOp
from jittir.ir.logic import FALSE, TRUE, negate, select
from jittir.ir.values import binary, cast, compare, const, reinterpret, unary
from jittir.trace.refusals import refusal

COMPARISONS: MappingProxyType[str, CompareOp] = MappingProxyType(
    {
        "equal": "eq",
        "not_equal": "ne",
        "less": "lt",
        "less_equal": "le",
        "greater": "gt",
        "greater_equal": "ge",
    }
)

# fmt: off
_UNARY: dict[str, UnaryOp] = {
    "negative": "neg", "invert": "invert", "fabs": "abs", "sqrt": "sqrt", "exp": "exp", "exp2": "exp2",
    "expm1": "expm1", "log": "log", "log2": "log2", "log10": "log10", "log1p": "log1p", "sin": "sin",
    "cos": "cos", "tan": "tan", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "sinh": "sinh",
    "cosh": "cosh", "tanh": "tanh", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
}
_BINARY: dict[str, BinaryOp] = {
    "subtract": "sub", "divide": "div", "minimum": "min", "maximum": "max", "bitwise_and": "and",
    "bitwise_or": "or", "bitwise_xor": "xor", "left_shift": "shl", "right_shift": "shr",
    "arctan2": "atan2", "hypot": "hypot", "copysign": "copysign",
}
# fmt: on


def _is_float(x: Expr) -> bool:
    return x.dtype.kind == "float"


def _on_floats(op: UnaryOp, otherwise: Expr | None, x: Expr) -> Expr:
    return unary(op, x) if _is_float(x) else otherwise or x


def _multiply(a: Expr, b: Expr) -> Expr:
    return binary("and" if a.dtype == BOOL else "mul", a, b)


def _division(op: BinaryOp, a: Expr, b: Expr) -> Expr:
    """An integer division by zero gives 0."""
    zero = const(b.dtype, 0)
    if _is_float(a) or (isinstance(b, Const) and b.value):
        return binary(op, a, b)
    return zero if b == zero else select(compare("eq", b, zero), zero, binary(op, a, b))


def _compare(op: CompareOp, a: Expr, b: Expr) -> Expr:
    if a.dtype == b.dtype:
        return compare(op, a, b)
    # int64 against uint64, which numpy compares exactly.
    signed, unsigned = (a, b.dtype) if a.dtype.kind == "int" else (b, a.dtype)
    if_negative = op in (("ne", "lt", "le") if signed is a else ("ne", "gt", "ge"))
    is_negative = compare("lt", signed, const(signed.dtype, 0))
    return select(
        is_negative, TRUE if if_negative else FALSE, compare(op, cast(unsigned, a), cast(unsigned, b))
    )


def _power(base: Expr, exponent: Expr) -> Expr:
    known = exponent.value if isinstance(exponent, Const) else None
    if known in (0, 1, 2) or (known in (3, 4) and not _is_float(base)):
        return reduce(_multiply, [base] * int(known)) if known else const(base.dtype, 1)
    return binary("pow", base, exponent)


def power_by_scalar(base: Expr, exponent: Expr) -> Expr:
    """numpy's special cases for float exponents. They differ from pow in the last bit and at infinities."""
    special_cases = {0.5: unary("sqrt", base), -1: _reciprocal(base), 1: base, 2: _multiply(base, base)}
    result = _power(base, exponent)
    if isinstance(exponent, Const):
        return special_cases.get(exponent.value, result)
    for known, special_case in special_cases.items():
        result = select(compare("eq", exponent, const(base.dtype, known)), special_case, result)
    return result


def _reciprocal(x: Expr) -> Expr:
    if not _is_float(x):
        raise refusal("the reciprocal of an integer cannot be traced", "write 1 / x or 1 // x")
    return binary("div", const(x.dtype, 1), x)


def _scaled(numerator: float, denominator: float, x: Expr) -> Expr:
    """Converts an angle. Like numpy, it computes the factor in the type of `x`, but at least in float32."""
    kind = DType("float", max(x.dtype.bits, 32))
    factor = binary("div", const(kind, numerator), const(kind, denominator))
    return cast(x.dtype, binary("mul", cast(kind, x), factor))


def _sign(x: Expr) -> Expr:
    zero = const(x.dtype, 0)
    rest = select(compare("eq", x, zero), zero, x)
    rest = select(compare("lt", x, zero), const(x.dtype, -1), rest) if x.dtype.kind != "uint" else rest
    return select(compare("gt", x, zero), const(x.dtype, 1), rest)


def _signbit(x: Expr) -> Expr:
    bits = DType("int", x.dtype.bits)
    return compare("lt", reinterpret(bits, x), const(bits, 0))


def _ignoring_nan(op: BinaryOp, a: Expr, b: Expr) -> Expr:
    if not _is_float(a):
        return binary(op, a, b)
    return select(unary("isnan", a), b, select(unary("isnan", b), a, binary(op, a, b)))


def _logical(op: BinaryOp, a: Expr, b: Expr) -> Expr:
    return binary(op, cast(BOOL, a), cast(BOOL, b))


ELEMENTWISE: MappingProxyType[str, Callable[..., Expr]] = MappingProxyType(
    {
        **{name: partial(unary, op) for name, op in _UNARY.items()},
        **{name: partial(binary, op) for name, op in _BINARY.items()},
        **{name: partial(_compare, op) for name, op in COMPARISONS.items()},
        "add": lambda a, b: binary("or" if a.dtype == BOOL else "add", a, b),
        "multiply": _multiply,
        "square": lambda x: _multiply(x, x),
        "floor_divide": partial(_division, "floordiv"),
        "remainder": partial(_division, "floormod"),
        "fmod": partial(_division, "truncmod"),
        "power": _power,
        "reciprocal": _reciprocal,
        "positive": lambda x: x,
        "conjugate": lambda x: x,
        "absolute": lambda x: x if x.dtype.kind in ("bool", "uint") else unary("abs", x),
        **dict.fromkeys(("deg2rad", "radians"), partial(_scaled, math.pi, 180)),
        **dict.fromkeys(("rad2deg", "degrees"), partial(_scaled, 180, math.pi)),
        "sign": _sign,
        "signbit": _signbit,
        "floor": partial(_on_floats, "floor", None),
        "ceil": partial(_on_floats, "ceil", None),
        "trunc": partial(_on_floats, "trunc", None),
        "rint": partial(_on_floats, "rint", None),
        "isnan": partial(_on_floats, "isnan", FALSE),
        "isinf": partial(_on_floats, "isinf", FALSE),
        "isfinite": partial(_on_floats, "isfinite", TRUE),
        "fmin": partial(_ignoring_nan, "min"),
        "fmax": partial(_ignoring_nan, "max"),
        "logical_and": partial(_logical, "and"),
        "logical_or": partial(_logical, "or"),
        "logical_xor": partial(_logical, "xor"),
        "logical_not": lambda x: negate(cast(BOOL, x)),
    }
)
