"""numpy's functions that are a few of the others put together."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.trace import assembling, elementwise, movement, shaping
from jittir.trace.array import Traced
from jittir.trace.operands import as_traced, as_type, as_value, common_type, program_of, stretched, type_of
from jittir.trace.refusals import refusal


def rollaxis(a: Traced, axis: int, start: int = 0) -> Traced:
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim)
    return shaping.moveaxis(a, axis, start - (axis < start))


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Traced, ...]:
    arrays = [as_traced(program_of(args), array) for array in args]
    shape = movement.broadcast_shape([array.value for array in arrays])
    return tuple(array.view_by(lambda value: movement.broadcast_to(value, shape)) for array in arrays)


def column_stack(tup: Any) -> Traced:
    arrays = [as_traced(program_of(tup), array) for array in tup]
    return assembling.concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in arrays], 1)


def append(arr: Any, values: Any, axis: Any = None) -> Traced:
    return assembling.concatenate([as_traced(program_of([arr, values]), x) for x in (arr, values)], axis)


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    subtract = operator.ne if a.dtype == bool else operator.sub
    for _ in range(n):
        if not a.ndim:
            raise ValueError("diff requires input that is at least one dimensional")
        leading = (slice(None),) * normalize_axis_index(axis, a.ndim)
        a = subtract(a[(*leading, slice(1, None))], a[(*leading, slice(-1))])
    return a


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Traced):
        raise refusal(
            "a traced value cannot be written into a plain array, as np.copyto and np.full do",
            "start from np.zeros_like(x, shape=...), or use np.full(shape, value, like=x)",
        )
    program = dst.program
    if isinstance(kind := type_of(program, src), type):
        # Whether a Python scalar may be stored depends on its type and the rule.
        np.copyto(np.empty((), dst.dtype), kind(), casting)
        value = as_type(program, src, dst.dtype)
    else:
        value = as_value(program, src)
    elementwise.delivered(stretched(value, dst.value.shape), dst, casting, where)


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    result = x.copy()[...] if copy else x[...]
    if x.dtype.kind not in "biu":
        tests = [np.isnan(x), x == np.inf, x == -np.inf]
        limits = np.finfo(x.dtype)
        fills = [nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf]
        for test, fill in zip(tests, fills, strict=True):
            copyto(result, fill, where=test)
    return result[()]


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims), out)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.astype(bool).sum(axis, np.intp, keepdims=keepdims)


def result_type(*operands: Any) -> np.dtype[Any]:
    program = program_of(operands)
    are_values = [isinstance(x, np.ndarray | np.generic | int | float | complex) for x in operands]
    pairs = zip(operands, are_values, strict=True)
    return common_type(program, [x if is_value else np.empty((), x) for x, is_value in pairs])
