"""numpy's reductions, under numpy's signatures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jittir.ir.index import product
from jittir.ir.logic import select
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.dtypes import is_number
from jittir.trace.elementwise import as_mask, delivered_whole, mapped
from jittir.trace.operands import as_type
from jittir.trace.program import ArrayValue
from jittir.trace.reductions import Reduction, neutral, reduce
from jittir.trace.refusals import refusal
from jittir.trace.shaping import as_axes, expand_dims, reduced_axes
from jittir.trace.size import as_size

_REDUCTIONS: Mapping[np.ufunc, Reduction] = {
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
    if ufunc not in _REDUCTIONS:
        raise refusal(f"np.{ufunc.__name__}.reduce cannot be traced", "use sum, prod, min, max, any or all")
    dtype = _number(ufunc.reduce(np.zeros(1, _number(a.dtype)), dtype=dtype).dtype)
    program, value, axes, op = a.program, a.value, reduced_axes(axis, a.ndim), _REDUCTIONS[ufunc]
    if where is not True:
        if ufunc.identity is None and initial is None:
            raise ValueError(f"{ufunc.__name__} has no identity, so a where mask needs 'initial'")
        mask = movement.broadcast_to(as_mask(program, where), value.shape)
        others = program.uniform((), dtype, neutral(op, dtype))
        value = mapped("where", [mask, movement.astype(value, dtype), others], dtype, select)
    result = reduce(value, op, axes, dtype, may_be_empty=initial is not None)
    if initial is not None:
        result = ufunc(Traced(as_type(program, initial, dtype)), Traced(result)).value
    return _finished(result, dtype, axes, keepdims, out)


def extreme_by(ufunc: np.ufunc, a: Traced, axis: Any = None, *options: Any, **keywords: Any) -> Any:
    return reduce_by(ufunc, a, axis, None, *options, **keywords)


def mean(a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    axes = as_axes(axis, a.ndim)
    dtype = _number(np.mean(np.zeros(1, _number(a.dtype)), dtype=dtype).dtype)
    total = Traced(reduce(a.value, "add", axes, dtype))
    count = as_size(a.program, product(a.value.shape[axis] for axis in axes))
    return _finished(_divided(total, count), dtype, axes, keepdims, out)


def var(
    a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: bool = False
) -> Any:
    deviation = a - mean(a, axis, dtype, keepdims=True)
    total = reduce_by(np.add, deviation * deviation, axis, dtype, keepdims=keepdims)
    count = as_size(a.program, product(a.value.shape[k] for k in as_axes(axis, a.ndim)))
    return delivered_whole(movement.astype(_divided(total, max(count - ddof, 0)), total.dtype), out)


def std(
    a: Traced, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(var(a, axis, dtype, None, ddof, keepdims), out=out)


def _divided(total: Traced, count: Any) -> ArrayValue:
    """A float16 cannot hold most counts."""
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
