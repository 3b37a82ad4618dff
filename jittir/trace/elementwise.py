"""Elementwise ops on whole arrays: numpy resolves the dtypes, and `ufuncs` has the formulas."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jittir.ir.expr import Const, Expr
from jittir.ir.logic import TRUE, select
from jittir.ir.stmt import Assert
from jittir.ir.values import binary, compare, const, unary
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, is_number
from jittir.trace.operands import as_traced, as_type, as_value, common_type, fits, program_of, type_of
from jittir.trace.ordering import astype
from jittir.trace.program import ArrayValue, Point, Program
from jittir.trace.refusals import not_traced, refusal
from jittir.trace.size import Size
from jittir.trace.ufuncs import COMPARISONS, ELEMENTWISE, power_by_scalar

_ABSENT: Any = object()
_BEYOND_FLOAT64 = 309
"""The least power of ten that overflows a float64."""


def mapped(
    name: str, values: Sequence[ArrayValue], dtype: NumpyType, element: Callable[..., Expr]
) -> ArrayValue:
    """Broadcasts `values` together, and applies `element` at each point."""
    shape = movement.broadcast_shape(values)

    def formula(point: Point) -> Expr:
        return element(*[value.at(movement.broadcast_point(value, shape, point)) for value in values])

    return values[0].program.stage(name, shape, dtype, formula)


def delivered(result: ArrayValue, out: Any = None, casting: Any = "same_kind", mask: Any = True) -> Traced:
    """`result` as numpy hands it back: written into `out`, or else new, and a scalar if it has no axes."""
    out = out[0] if isinstance(out, tuple) else out
    if out is None and mask is not True:
        raise refusal("where= without out= leaves elements undefined", "give out=, or use np.where")
    if out is None or (isinstance(out, Traced) and out.is_scalar):
        return Traced(result, is_scalar=not result.ndim)
    if not isinstance(out, Traced):
        raise refusal(
            "a traced result cannot be written into a plain array", "start from np.zeros_like(x, shape=...)"
        )
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast output from {result.dtype!r} to {out.dtype!r} with casting rule {casting!r}"
        )
    result = movement.astype(result, out.dtype)
    if mask is not True:
        result = mapped("where", [as_mask(out.program, mask), result, out.value], out.dtype, select)
    out.write(movement.broadcast_to(result, out.value.shape))
    return out


def delivered_whole(result: ArrayValue, out: Any) -> Traced:
    """`delivered`, for the functions whose `out` must have exactly the result's shape and dtype."""
    target = out[0] if isinstance(out, tuple) else out
    if isinstance(target, Traced):
        if target.shape != Traced(result).shape:
            raise ValueError(f"the result is {Traced(result)}, which does not fit the output {target}")
        if target.dtype != result.dtype:
            raise refusal(f"out= of another dtype than {result.dtype} cannot be traced", "assign the result")
    return delivered(result, out)


def as_mask(program: Program, mask: Any) -> ArrayValue:
    if isinstance(mask, np.ndarray) and mask.dtype != bool:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool') by the rule 'safe'")
    return as_type(program, mask, np.dtype(bool))


def call_ufunc(
    program: Program,
    ufunc: np.ufunc,
    inputs: Sequence[Any],
    /,
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    name = ufunc.__name__
    if ufunc is np.divmod and out is None and where is True:
        return tuple(
            call_ufunc(program, part, inputs, dtype=dtype) for part in (np.floor_divide, np.remainder)
        )
    if name not in ELEMENTWISE or getattr(np, name) is not ufunc:
        raise not_traced(f"np.{name}" if getattr(np, name, None) is ufunc else name)
    if name in COMPARISONS and (settled := _compared_out_of_range(program, ufunc, inputs)):
        return delivered(settled, out, casting, where)
    types = [type_of(program, operand) for operand in inputs]
    if name in COMPARISONS or name.startswith("logical_"):
        types = [common_type(program, inputs) if isinstance(kind, type) else kind for kind in types]
    signature: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * ufunc.nin, np.dtype(dtype))}
    *loop, result = ufunc.resolve_dtypes((*types, None), casting=casting, **signature)
    if name.startswith("logical_"):
        loop = [result] * len(loop)
        # numpy takes a Python integer through int64 on its way to a bool.
        inputs = [np.int64(x) if type(x) is int else x for x in inputs]
    require_numbers(f"np.{name}", [*loop, result])
    values = [as_type(program, operand, kind) for operand, kind in zip(inputs, loop, strict=True)]
    element = ELEMENTWISE[name]
    if ufunc is np.power and result.kind == "i":
        _require_no_negative_exponent(values, where)
    elif ufunc is np.power and result.char in "fd" and not values[1].ndim:
        element = power_by_scalar
    return delivered(mapped(name, values, result, element), out, casting, where)


def _require_no_negative_exponent(values: Sequence[ArrayValue], mask: Any) -> None:
    program, exponents = values[1].program, values[1]
    if isinstance(exponents.source, Const) and exponents.source.value >= 0:
        return
    allowed = mapped(
        "allowed",
        [*values, as_mask(program, mask)],
        np.dtype(bool),
        lambda _, exponent, is_used: select(is_used, compare("ge", exponent, const(exponent.dtype, 0)), TRUE),
    )
    message = ("Integers to negative integer powers are not allowed.",)
    program.require("check_exponents", allowed.shape, lambda p: Assert(allowed.at(p), message, "ValueError"))


def require_numbers(what: str, dtypes: Sequence[NumpyType]) -> None:
    for dtype in dtypes:
        if not is_number(dtype):
            raise refusal(
                f"{what} cannot be traced for {dtype}, which is only moved",
                "compute it outside the jitted function",
            )


def _compared_out_of_range(program: Program, ufunc: np.ufunc, inputs: Sequence[Any]) -> ArrayValue | None:
    """The constant result of comparing an integer array with a Python integer outside its range."""
    for number, other in (inputs, inputs[::-1]):
        dtype = type_of(program, other)
        if (
            type_of(program, number) is int
            and isinstance(dtype, np.dtype)
            and dtype.kind in "iu"
            and not fits(number, dtype)
        ):
            side = 1 if number > 0 else -1
            answer = ufunc(side, 0) if number is inputs[0] else ufunc(0, side)
            return movement.broadcast_to(as_value(program, answer), as_value(program, other).shape)
    return None


def power_operator(base: Traced, exponent: Any) -> Any:
    """`**`. Unlike np.power, it has special cases for a Python exponent, and none between scalars."""
    program, is_python = base.program, type_of(base.program, exponent) in (int, float)
    is_python &= not isinstance(exponent, np.ndarray | np.generic | list | tuple)
    if base.dtype.kind == "b" and is_python and not base.is_scalar:
        exponent = int(exponent) if isinstance(exponent, int) else float(exponent)
        dtype = (np.ones(1, bool) ** exponent).dtype
        return astype(call_ufunc(program, np.power, [base, exponent]), dtype)
    dtype = common_type(program, [base, exponent])
    between_scalars = base.is_scalar and (is_python or isinstance(exponent, np.generic))
    if not (dtype.kind == "f" and is_number(dtype) and (between_scalars or is_python)):
        return call_ufunc(program, np.power, [base, exponent])
    values = [as_type(program, operand, dtype) for operand in (base, exponent)]
    return delivered(
        mapped("power", values, dtype, ELEMENTWISE["power"] if between_scalars else power_by_scalar)
    )


def where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /) -> Traced:
    if (x is _ABSENT) != (y is _ABSENT):
        raise ValueError("either both or neither of x and y should be given")
    if x is _ABSENT:
        raise refusal("the shape of np.where(condition) depends on the data", "give it both branches")
    program = program_of([condition, x, y])
    dtype = common_type(program, [x, y])

    def side(operand: Any) -> ArrayValue:
        if type_of(program, operand) is int and dtype.kind in "iu" and not fits(operand, dtype):
            # Versions of numpy differ on whether this wraps or raises.
            return as_value(program, np.where(True, int(operand), np.zeros((), dtype)))
        return as_type(program, operand, dtype)

    return Traced(
        mapped("where", [as_type(program, condition, np.dtype(bool)), side(x), side(y)], dtype, select)
    )


def clip(
    a: Any,
    a_min: Any = _ABSENT,
    a_max: Any = _ABSENT,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
    order: Any = "K",
) -> Any:
    if (a_min is _ABSENT) != (a_max is _ABSENT):
        raise TypeError("clip() needs both a_min and a_max, or neither")
    if a_min is not _ABSENT and not (min is None and max is None):
        raise ValueError("clip() takes a_min and a_max, or min and max, but not both")
    low, high = (min, max) if a_min is _ABSENT else (a_min, a_max)
    program = program_of([a, low, high])
    a = as_traced(program, a)
    if a.dtype.kind in "iu":
        # A Python integer beyond the range of the array is no bound at all.
        low = None if type(low) in (int, Size) and not fits(low, a.dtype) and low < 0 else low
        high = None if type(high) in (int, Size) and not fits(high, a.dtype) and high > 0 else high
    if low is None or high is None:
        bounds = [bound for bound in (low, high) if bound is not None]
        ufunc = np.positive if not bounds else np.minimum if low is None else np.maximum
        return call_ufunc(program, ufunc, [a, *bounds], out=out, dtype=dtype)
    common = common_type(program, [a, low, high])
    dtype = common if dtype is None else np.dtype(dtype)
    if not np.can_cast(common, dtype, "same_kind"):
        raise TypeError(f"Cannot cast the input of clip from {common!r} to {dtype!r} by the rule 'same_kind'")
    require_numbers("np.clip", [dtype])
    values = [as_type(program, operand, dtype) for operand in (a, low, high)]

    def between(x: Expr, least: Expr, most: Expr) -> Expr:
        if dtype.kind != "f" or values[1].ndim or values[2].ndim:
            return binary("min", binary("max", x, least), most)
        # With scalar bounds numpy keeps the sign of a zero that equals one.
        x = select(binary("or", compare("lt", x, least), unary("isnan", least)), least, x)
        return select(binary("or", compare("gt", x, most), unary("isnan", most)), most, x)

    return delivered(mapped("clip", values, dtype, between), out)


def rounded(a: Traced, decimals: int = 0, out: Any = None) -> Any:
    decimals = operator.index(decimals)
    require_numbers("np.round", [a.dtype])
    if a.dtype.kind in "iu" and decimals >= 0:
        return delivered(a.value, out)
    if decimals == 0:
        return call_ufunc(a.program, np.rint, [a], out=out)
    if a.dtype.kind == "b":
        raise TypeError("bools cannot be rounded to decimals")
    number: Any = a
    # numpy multiplies repeatedly, which beyond 1e22 differs from `10.0 ** decimals`.
    scale = math.prod([10.0] * min(abs(decimals), _BEYOND_FLOAT64))
    result = np.rint(number * scale) / scale if decimals > 0 else np.rint(number / scale) * scale
    return delivered(movement.astype(result.value, a.dtype), out)
