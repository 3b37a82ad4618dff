"""numpy functions that are written in terms of other traced functions."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.trace import assembling, elementwise, movement, shaping
from jittir.trace.array import Traced
from jittir.trace.operands import (
    all_traced,
    as_traced,
    as_type,
    as_value,
    common_type,
    program_of,
    stretched,
    type_of,
)
from jittir.trace.refusals import refusal
from jittir.trace.scalars import is_python_number
from jittir.trace.size import as_extents, as_size


def size(a: Traced, axis: Any = None) -> Any:
    np.size(np.empty((0,) * a.ndim), axis)  # numpy checks the axes. Older versions take only one.
    return a.size if axis is None else math.prod([a.shape[k] for k in np.ravel(axis).tolist()])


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


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n and not (prepend is None and append is None):
        parts = all_traced([a, *[end for end in (prepend, append) if end is not None]])
        a, axis = parts.pop(0), normalize_axis_index(axis, np.ndim(a))
        slab = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [part if part.ndim else shaping.broadcast_to(part, slab) for part in parts]
        parts.insert(prepend is not None, a)
        a = assembling.concatenate(parts, axis)
    subtract = operator.ne if a.dtype == bool else operator.sub
    for _ in range(n):
        if not a.ndim:
            raise ValueError("diff requires input that is at least one dimensional")
        leading = (slice(None),) * normalize_axis_index(axis, a.ndim)
        a = subtract(a[(*leading, slice(1, None))], a[(*leading, slice(-1))])
    return a


def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if edge_order != 1 or any(map(np.ndim, spacings)):
        raise refusal("np.gradient is traced for edge_order=1 and even spacing", "subtract slices")
    f = as_traced(program_of([f, *spacings]), f)
    f, axes = f.astype(float) if f.dtype.kind in "iu" else f, shaping.as_axes(axis, f.ndim)
    spacings = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    slopes = []
    for k, spacing in zip(axes, spacings, strict=True):
        if f.shape[k] < 2:
            raise ValueError("a gradient needs at least 2 elements along each axis")
        leading = (slice(None),) * k
        parts = [
            (f[(*leading, later)] - f[(*leading, earlier)]) / distance
            for later, earlier, distance in [
                (slice(1, 2), slice(1), spacing),
                (slice(2, None), slice(-2), 2.0 * spacing),
                (slice(-1, None), slice(-2, -1), spacing),
            ]
        ]
        slopes.append(assembling.concatenate(parts, k, dtype=f.dtype))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def centered(direction: int, x: Traced, axes: Any = None) -> Traced:
    """`np.fft.fftshift`, or with a direction of -1 its inverse."""
    axes = shaping.as_axes(axes, x.ndim, allow_duplicate=True)
    return shaping.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    axes[:2] = axes[:2] if indexing == "ij" else axes[:2][::-1]
    lines = [
        x.ravel()[tuple(slice(None) if k == axis else None for k in range(len(xi)))]
        for x, axis in zip(all_traced(xi), axes, strict=True)
    ]
    return tuple(grid.copy() if copy else grid for grid in (lines if sparse else broadcast_arrays(*lines)))


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    program = program_of([a, b, rtol, atol])
    a, b, rtol, atol = (x if is_python_number(x) else as_traced(program, x) for x in (a, b, rtol, atol))
    b = b * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Traced):
        raise refusal(
            "a traced value cannot be copied into a plain array",
            "assign to array[...]",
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
    result = x.copy("K")[...] if copy else x[...]
    if x.dtype.kind not in "biu":
        tests = [np.isnan(x), x == np.inf, x == -np.inf]
        limits = np.finfo(x.dtype)
        fills = [nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf]
        for test, fill in zip(tests, fills, strict=True):
            copyto(result, fill, where=test)
    return result[()]


def result_type(*operands: Any) -> np.dtype[Any]:
    program = program_of(operands)
    are_values = [isinstance(x, np.ndarray | np.generic | int | float | complex) for x in operands]
    pairs = zip(operands, are_values, strict=True)
    return common_type(program, [x if is_value else np.empty((), x) for x, is_value in pairs])


def resize(a: Any, new_shape: Any) -> Any:
    movement.require_nonnegative(a.program, extents := as_extents(new_shape))
    shape = [as_size(a.program, extent) for extent in extents]
    if a.size == 0:
        return np.zeros_like(a, shape=shape)
    count = math.prod(shape)
    return np.tile(a.ravel(), -(-count // a.size))[:count].reshape(shape)


def array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = all_traced([a1, a2])
    return a1.shape == a2.shape and bool((a1 == a2).all())


def polyval(p: Any, x: Any) -> Any:
    p, x = all_traced([p, x])
    return reduce(lambda total, coefficient: total * x + coefficient, p, np.zeros_like(x))
