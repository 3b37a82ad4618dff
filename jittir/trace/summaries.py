"""numpy's reductions that are a few of the plain ones put together."""

from __future__ import annotations

from typing import Any

import numpy as np

from jittir.ir.stmt import Assert
from jittir.trace import shaping
from jittir.trace.operands import all_traced
from jittir.trace.refusals import refusal


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims), out)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.astype(bool).sum(axis, np.intp, keepdims=keepdims)


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    a, weights = all_traced([a, weights])
    axes = shaping.as_axes(axis, a.ndim)
    dtype = np.result_type(a.dtype, weights.dtype, *[float] * (a.dtype.kind in "biu"))
    if a.shape != weights.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights.shape != tuple(a.shape[k] for k in axes):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = shaping.moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)
    total = weights.sum(axes, dtype, keepdims=keepdims)
    is_usable, message = (total != 0).value, ("Weights sum to zero, can't be normalized",)
    a.program.require(
        "check_weights", is_usable.shape, lambda p: Assert(is_usable.at(p), message, "ZeroDivisionError")
    )
    return np.multiply(a, weights, dtype=dtype).sum(axes, keepdims=keepdims) / total


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    count = len(axes := shaping.as_axes(axis, x.ndim))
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


def nan_extreme_by(ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return ufunc.reduce(a, axis, keepdims=keepdims)
    numbers = np.where(np.isnan(a), np.inf if ufunc is np.minimum else -np.inf, a)
    extreme = ufunc.reduce(numbers, axis, keepdims=keepdims)
    return np.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, extreme)[()]
