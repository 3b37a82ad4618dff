"""numpy's reductions, under numpy's signatures."""

from __future__ import annotations

from typing import Any

import numpy as np

from jittir.ir.index import product
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.dtypes import is_number
from jittir.trace.elementwise import delivered
from jittir.trace.program import Value
from jittir.trace.reductions import Reduction, reduce
from jittir.trace.refusals import refusal
from jittir.trace.shaping import as_axes, expand_dims
from jittir.trace.size import as_size

_REDUCTIONS: dict[np.ufunc, Reduction] = {
    np.add: "add",
    np.multiply: "mul",
    np.minimum: "min",
    np.maximum: "max",
    np.logical_or: "add",
    np.logical_and: "mul",
}


def reduce_by(
    ufunc: np.ufunc, a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    if ufunc not in _REDUCTIONS:
        raise refusal(f"np.{ufunc.__name__}.reduce cannot be traced", "use sum, prod, min, max, any or all")
    dtype = _number(ufunc.reduce(np.zeros(1, _number(a.dtype)), dtype=dtype).dtype)
    axes, op = as_axes(axis, a.ndim), _REDUCTIONS[ufunc]
    return _finished(reduce(a.value, op, axes, dtype), dtype, axes, keepdims, out)


def extreme_by(ufunc: np.ufunc, a: Traced, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return reduce_by(ufunc, a, axis, None, out, keepdims)


def mean(a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    axes = as_axes(axis, a.ndim)
    dtype = _number(np.mean(np.zeros(1, _number(a.dtype)), dtype=dtype).dtype)
    total = Traced(reduce(a.value, "add", axes, dtype))
    count = as_size(a.program, product(a.value.shape[axis] for axis in axes))
    return _finished((total / count).value, dtype, axes, keepdims, out)


def var(
    a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: bool = False
) -> Any:
    deviation = a - mean(a, axis, dtype, keepdims=True)
    total = reduce_by(np.add, deviation * deviation, axis, dtype, keepdims=keepdims)
    count = as_size(a.program, product(a.value.shape[k] for k in as_axes(axis, a.ndim)))
    return delivered(movement.astype((total / max(count - ddof, 0)).value, total.dtype), out)


def std(
    a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(var(a, axis, dtype, None, ddof, keepdims), out=out)


def _number(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not is_number(dtype):
        raise refusal(
            f"a reduction cannot be traced for {dtype}, which is only moved",
            "reduce outside the jitted function",
        )
    return dtype


def _finished(value: Value, dtype: np.dtype[Any], axes: tuple[int, ...], keepdims: bool, out: Any) -> Traced:
    result = Traced(movement.astype(value, dtype))
    return delivered((expand_dims(result, axes) if keepdims else result).value, out)
