"""numpy's reductions, with numpy's signatures. `reductions` emits their loops."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jittir.ir.index import product
from jittir.ir.logic import select
from jittir.ir.stmt import Assert
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.dtypes import is_number
from jittir.trace.elementwise import as_mask, delivered_whole, mapped
from jittir.trace.operands import all_traced, as_type
from jittir.trace.program import ArrayValue
from jittir.trace.reductions import Reduction, neutral, reduce
from jittir.trace.refusals import refusal
from jittir.trace.shaping import as_axes, expand_dims, moveaxis, reduced_axes
from jittir.trace.size import as_size

REDUCTIONS: Mapping[np.ufunc, Reduction] = {
    np.add: "add",
    np.multiply: "mul",
    np.minimum: "min",
    np.maximum: "max",
    np.logical_or: "add",
    np.logical_and: "mul",
}


def reduce_by(
    ufunc: np.ufunc,
    a: Traced,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if ufunc not in REDUCTIONS:
        raise refusal(f"np.{ufunc.__name__}.reduce cannot be traced", "use sum, prod, min, max, any or all")
    dtype = _number(ufunc.reduce(np.zeros(1, _number(a.dtype)), dtype=dtype).dtype)
    program, value, axes, op = a.program, a.value, reduced_axes(axis, a.ndim), REDUCTIONS[ufunc]
    if where is not True and ufunc.identity is None and initial is None:
        raise ValueError(f"{ufunc.__name__} has no identity, so a where mask needs 'initial'")
    result = reduce(_masked(value, where, op, dtype), op, axes, dtype, may_be_empty=initial is not None)
    if initial is not None:
        result = ufunc(Traced(as_type(program, initial, dtype)), Traced(result)).value
    return _finished(result, dtype, axes, keepdims, out)


def extreme_by(ufunc: np.ufunc, a: Traced, axis: Any = None, *options: Any, **keywords: Any) -> Any:
    return reduce_by(ufunc, a, axis, None, *options, **keywords)


def mean(
    a: Traced,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    axes = as_axes(axis, a.ndim)
    dtype = _number(np.mean(np.zeros(1, _number(a.dtype)), dtype=dtype).dtype)
    total = Traced(reduce(_masked(a.value, where, "add", dtype), "add", axes, dtype))
    return _finished(_divided(total, _count(a, axes, where)), dtype, axes, keepdims, out)


def var(
    a: Traced,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: int = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    deviation = a - mean(a, axis, dtype, keepdims=True, where=where)
    total = reduce_by(np.add, deviation * deviation, axis, dtype, keepdims=keepdims, where=where)
    count = _count(a, as_axes(axis, a.ndim), where, keepdims) - ddof
    count = max(count, 0) if where is True else np.maximum(count, 0)
    return delivered_whole(movement.astype(_divided(total, count), total.dtype), out)


def std(
    a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, *options: Any, **keywords: Any
) -> Any:
    return np.sqrt(var(a, axis, dtype, None, *options, **keywords), out=out)


def _masked(value: ArrayValue, where: Any, op: Reduction, dtype: np.dtype[Any]) -> ArrayValue:
    """With the neutral element wherever `where` is false."""
    if where is True:
        return value
    mask = movement.broadcast_to(as_mask(value.program, where), value.shape)
    others = value.program.uniform((), dtype, neutral(op, dtype))
    return mapped("where", [mask, movement.astype(value, dtype), others], dtype, select)


def _count(a: Traced, axes: tuple[int, ...], where: Any, keepdims: bool = False) -> Any:
    if where is True:
        return as_size(a.program, product(a.value.shape[axis] for axis in axes))
    return Traced(movement.broadcast_to(as_mask(a.program, where), a.value.shape)).sum(
        axes, keepdims=keepdims
    )


def _divided(total: Traced, count: Any) -> ArrayValue:
    """Divides in at least float32, since a float16 cannot hold most counts."""
    quotient: Traced = (total.astype(np.float32) if total.dtype == np.float16 else total) / count
    return quotient.value


def _number(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not is_number(dtype):
        raise refusal(
            f"a reduction cannot be traced for {dtype}, which is only moved",
            "reduce outside the jitted function",
        )
    return dtype


def _finished(
    value: ArrayValue, dtype: np.dtype[Any], axes: tuple[int, ...], keepdims: bool, out: Any
) -> Traced:
    result = Traced(movement.astype(value, dtype))
    return delivered_whole((expand_dims(result, axes) if keepdims else result).value, out)


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims), out)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.astype(bool).sum(axis, np.intp, keepdims=keepdims)


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    a, weights = all_traced([a, weights])
    axes = as_axes(axis, a.ndim)
    dtype = np.result_type(a.dtype, weights.dtype, *[float] * (a.dtype.kind in "biu"))
    if a.shape != weights.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights.shape != tuple(a.shape[k] for k in axes):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)
    total = weights.sum(axes, dtype, keepdims=keepdims)
    is_usable, message = (total != 0).value, ("Weights sum to zero, can't be normalized",)
    a.program.require(
        "check_weights", is_usable.shape, lambda p: Assert(is_usable.at(p), message, "ZeroDivisionError")
    )
    return np.multiply(a, weights, dtype=dtype).sum(axes, keepdims=keepdims) / total


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    count = len(axes := as_axes(axis, x.ndim))
    if not (count in (1, 2) or (ord is None and axis is None)):
        raise ValueError("Improper number of dimensions to norm.")
    x = x if x.dtype.kind not in "biu" else x.astype(float)
    if ord is None or ord == (2 if count == 1 else "fro"):
        return np.sqrt((x * x).sum(axes, keepdims=keepdims))
    if count == 1 and ord == 1:
        return abs(x).sum(axes, keepdims=keepdims)
    raise refusal(f"np.linalg.norm with ord={ord!r} cannot be traced", "write it with abs, sum and max")


def nansum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.where(np.isnan(a), np.zeros((), a.dtype), a).sum(axis, dtype, out, keepdims=keepdims)


def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return a.mean(axis, keepdims=keepdims)
    total = nansum(a, axis, keepdims=keepdims)
    return (total / count_nonzero(a == a, axis, keepdims=keepdims)).astype(total.dtype)


def nanvar(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return var(a, axis, keepdims=keepdims, where=a == a)


def nan_extreme_by(ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return ufunc.reduce(a, axis, keepdims=keepdims)
    numbers = np.where(np.isnan(a), np.inf if ufunc is np.minimum else -np.inf, a)
    extreme = ufunc.reduce(numbers, axis, keepdims=keepdims)
    return np.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, extreme)[()]
