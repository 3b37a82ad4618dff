"""Elementwise ops on whole arrays: numpy picks the types, and the elements come from `ufuncs`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jittir.ir.expr import Expr
from jittir.ir.logic import select
from jittir.ir.values import binary, compare, unary
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, is_number
from jittir.trace.operands import as_traced, as_type, as_value, common_type, fits, program_of, type_of
from jittir.trace.program import Point, Program, Value
from jittir.trace.refusals import refusal
from jittir.trace.scalars import PythonFloat
from jittir.trace.size import Size
from jittir.trace.ufuncs import COMPARISONS, ELEMENTWISE

_ABSENT: Any = object()


def mapped(name: str, values: Sequence[Value], dtype: NumpyType, element: Callable[..., Expr]) -> Value:
    shape = movement.broadcast_shape(values)

    def formula(point: Point) -> Expr:
        return element(*[value.at(movement.broadcast_point(value, shape, point)) for value in values])

    return values[0].program.stage(name, shape, dtype, formula)


def delivered(result: Value, out: Any = None, casting: Any = "same_kind") -> Traced:
    """`result` as numpy hands it back: written into `out`, or else new, and a scalar if it has no axes."""
    out = out[0] if isinstance(out, tuple) else out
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
    out.write(movement.broadcast_to(movement.astype(result, out.dtype), out.value.shape))
    return out


def call_ufunc(
    program: Program,
    ufunc: np.ufunc,
    inputs: Sequence[Any],
    /,
    *,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    name = ufunc.__name__
    if ufunc is np.divmod and out is None:
        return tuple(
            call_ufunc(program, part, inputs, dtype=dtype) for part in (np.floor_divide, np.remainder)
        )
    if name not in ELEMENTWISE or getattr(np, name) is not ufunc:
        raise refusal(f"np.{name} cannot be traced", "compute it outside the jitted function")
    if name in COMPARISONS and (settled := _compared_out_of_range(program, ufunc, inputs)):
        return delivered(settled, out, casting)
    if ufunc is np.power:
        # The exponent decides which short cuts numpy takes, and whether it raises.
        inputs = [inputs[0], _known(inputs[1])]
    types = [type_of(program, operand) for operand in inputs]
    if name in COMPARISONS or name.startswith("logical_"):
        types = [common_type(program, inputs) if isinstance(kind, type) else kind for kind in types]
    signature: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * ufunc.nin, np.dtype(dtype))}
    *loop, result = ufunc.resolve_dtypes((*types, None), casting=casting, **signature)
    if name.startswith("logical_"):
        loop = [result] * len(loop)
    _require_numbers(f"np.{name}", [*loop, result])
    values = [as_type(program, operand, kind) for operand, kind in zip(inputs, loop, strict=True)]
    return delivered(mapped(name, values, result, ELEMENTWISE[name]), out, casting)


def _known(operand: Any) -> Any:
    if type(operand) is Size:
        return int(operand)
    return float(operand) if isinstance(operand, PythonFloat) else operand


def _require_numbers(what: str, dtypes: Sequence[NumpyType]) -> None:
    for dtype in dtypes:
        if not is_number(dtype):
            raise refusal(
                f"{what} cannot be traced for {dtype}, which is only moved",
                "compute it outside the jitted function",
            )


def _compared_out_of_range(program: Program, ufunc: np.ufunc, inputs: Sequence[Any]) -> Value | None:
    """A Python integer that an integer array cannot hold compares the same with all of it."""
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
    """`**` has short cuts of its own, which can give another type than np.power."""
    exponent = _known(exponent)
    result = call_ufunc(base.program, np.power, [base, exponent])
    if type(exponent) in (int, float) and not base.is_scalar:
        return astype(result, (np.ones(1, base.dtype) ** exponent).dtype, copy=False)
    return result


def astype(x: Traced, dtype: Any, /, *, copy: bool = True, casting: Any = "unsafe") -> Traced:
    dtype = np.dtype(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {dtype!r} according to the rule {casting!r}"
        )
    return (
        x if dtype == x.dtype and not copy else Traced(movement.astype(x.value, dtype), is_scalar=x.is_scalar)
    )


def where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /) -> Traced:
    if x is _ABSENT or y is _ABSENT:
        raise refusal("the shape of np.where(condition) depends on the data", "give it both branches")
    program = program_of([condition, x, y])
    dtype = common_type(program, [x, y])

    def side(operand: Any) -> Value:
        if type_of(program, operand) is int and dtype.kind in "iu" and not fits(operand, dtype):
            # Versions of numpy differ on whether this wraps or raises.
            return as_value(program, np.where(True, int(operand), np.zeros((), dtype)))
        return as_type(program, operand, dtype)

    return Traced(
        mapped("where", [as_type(program, condition, np.dtype(bool)), side(x), side(y)], dtype, select)
    )


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    program = program_of([a, low, high])
    a = as_traced(program, a)
    if a.dtype.kind in "iu":
        # A Python integer beyond the range of the array is no bound at all.
        low = None if type(low) in (int, Size) and not fits(low, a.dtype) and low < 0 else low
        high = None if type(high) in (int, Size) and not fits(high, a.dtype) and high > 0 else high
    if low is None or high is None:
        ufunc, bounds = (np.minimum, [high]) if low is None else (np.maximum, [low])
        return (
            call_ufunc(program, ufunc, [a, *bounds], out=out)
            if bounds[0] is not None
            else delivered(a.value, out)
        )
    dtype = common_type(program, [a, low, high])
    _require_numbers("np.clip", [dtype])
    values = [as_type(program, operand, dtype) for operand in (a, low, high)]

    def between(x: Expr, least: Expr, most: Expr) -> Expr:
        if dtype.kind != "f" or values[1].ndim or values[2].ndim:
            return binary("min", binary("max", x, least), most)
        # With scalar bounds numpy keeps the sign of a zero that equals one.
        x = select(binary("or", compare("lt", x, least), unary("isnan", least)), least, x)
        return select(binary("or", compare("gt", x, most), unary("isnan", most)), most, x)

    return delivered(mapped("clip", values, dtype, between), out)


def rounded(a: Traced, decimals: int = 0, out: Any = None) -> Any:
    decimals = int(decimals)
    if a.dtype.kind in "iu" and decimals >= 0:
        return delivered(a.value, out)
    if decimals == 0:
        return call_ufunc(a.program, np.rint, [a], out=out)
    number: Any = a
    scale = 10.0 ** abs(decimals)
    result = np.rint(number * scale) / scale if decimals > 0 else np.rint(number / scale) * scale
    return delivered(movement.astype(result.value, a.dtype), out)
