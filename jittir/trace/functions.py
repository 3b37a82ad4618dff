"""Which numpy functions are traced, and by what. To add one, write it under numpy's signature and list it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from jittir.trace import (
    assembling,
    composites,
    elementwise,
    indexing,
    products,
    selections,
    shaping,
    statistics,
    summaries,
)
from jittir.trace.advice import not_traced
from jittir.trace.array import Traced
from jittir.trace.operands import as_traced, as_type, as_value, program_of
from jittir.trace.program import Program
from jittir.trace.refusals import refusal


def _at_least(ndim: int, *arrays: Any) -> Any:
    results = [shaping.at_least(as_traced(program_of(arrays), array), ndim) for array in arrays]
    return results[0] if len(results) == 1 else tuple(results)


def _array_like(like: Traced, /, object: Any, dtype: Any = None) -> Traced:
    program = like.program
    return Traced(as_value(program, object) if dtype is None else as_type(program, object, np.dtype(dtype)))


def _asarray_like(like: Traced, /, a: Any, dtype: Any = None) -> Traced:
    is_ready = isinstance(a, Traced) and not a.is_scalar and (dtype is None or a.dtype == dtype)
    return a if is_ready else _array_like(like, a, dtype)


# With Any for the keys, mypy would try to join numpy's overloads, and never finish.
FUNCTIONS: Mapping[object, Callable[..., Any]] = MappingProxyType(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
        np.result_type: composites.result_type,
        np.can_cast: lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting),
        np.iscomplexobj: lambda x: x.dtype.kind == "c",
        np.isrealobj: lambda x: x.dtype.kind != "c",
        np.real: lambda val: val.real,
        np.imag: lambda val: val.imag,
        np.rollaxis: composites.rollaxis,
        np.broadcast_arrays: composites.broadcast_arrays,
        np.column_stack: composites.column_stack,
        np.append: composites.append,
        np.diff: composites.diff,
        np.gradient: composites.gradient,
        np.fft.fftshift: partial(composites.centered, 1),
        np.fft.ifftshift: partial(composites.centered, -1),
        np.meshgrid: composites.meshgrid,
        np.isclose: composites.isclose,
        np.isposinf: lambda x: x == np.inf,
        np.isneginf: lambda x: x == -np.inf,
        np.average: summaries.average,
        np.linalg.norm: summaries.norm,
        np.nansum: summaries.nansum,
        np.nanmean: summaries.nanmean,
        np.nanmin: partial(summaries.nan_extreme_by, np.minimum),
        np.nanmax: partial(summaries.nan_extreme_by, np.maximum),
        np.copyto: composites.copyto,
        np.nan_to_num: composites.nan_to_num,
        np.ptp: summaries.ptp,
        np.count_nonzero: summaries.count_nonzero,
        np.fix: lambda x, out=None: np.trunc(x, out=out),
        np.copy: lambda a, order="K", subok=False: Traced(a.value),
        np.transpose: shaping.transpose,
        np.matrix_transpose: lambda x: x.mT,
        np.swapaxes: shaping.swapaxes,
        np.moveaxis: shaping.moveaxis,
        np.reshape: shaping.reshape,
        np.ravel: shaping.ravel,
        np.squeeze: shaping.squeeze,
        np.expand_dims: shaping.expand_dims,
        np.atleast_1d: partial(_at_least, 1),
        np.atleast_2d: partial(_at_least, 2),
        np.atleast_3d: partial(_at_least, 3),
        np.flip: shaping.flip,
        np.flipud: lambda m: shaping.flip(m, 0),
        np.fliplr: lambda m: shaping.flip(m, 1),
        np.rot90: shaping.rot90,
        np.roll: shaping.roll,
        np.broadcast_to: shaping.broadcast_to,
        np.tile: shaping.tile,
        np.repeat: shaping.repeat,
        np.lib.stride_tricks.sliding_window_view: shaping.sliding_window_view,
        np.split: shaping.split,
        np.array_split: shaping.array_split,
        np.vsplit: partial(shaping.split_along, 0, 2),
        np.hsplit: partial(shaping.split_along, 1, 1),
        np.dsplit: partial(shaping.split_along, 2, 3),
        getattr(np, "unstack", None): shaping.unstack,
        np.take: indexing.take,
        np.take_along_axis: selections.take_along_axis,
        np.delete: selections.delete,
        np.diagonal: selections.diagonal,
        np.tril: selections.tril,
        np.triu: selections.triu,
        np.select: selections.select,
        np.argmin: partial(selections.first_extreme_by, np.minimum),
        np.argmax: partial(selections.first_extreme_by, np.maximum),
        np.dot: products.dot,
        np.inner: products.inner,
        np.outer: products.outer,
        np.tensordot: products.tensordot,
        np.einsum: products.einsum,
        np.kron: products.kron,
        np.block: assembling.block,
        np.pad: assembling.pad,
        np.concatenate: assembling.concatenate,
        np.stack: assembling.stack,
        np.hstack: assembling.hstack,
        np.vstack: assembling.vstack,
        np.dstack: assembling.dstack,
        np.full_like: assembling.full_like,
        np.zeros_like: assembling.zeros_like,
        np.empty_like: assembling.zeros_like,
        np.ones_like: assembling.ones_like,
        np.astype: elementwise.astype,
        np.where: elementwise.where,
        np.clip: elementwise.clip,
        np.round: elementwise.rounded,
        np.around: elementwise.rounded,
        np.sum: partial(statistics.reduce_by, np.add),
        np.prod: partial(statistics.reduce_by, np.multiply),
        np.min: partial(statistics.extreme_by, np.minimum),
        np.amin: partial(statistics.extreme_by, np.minimum),
        np.max: partial(statistics.extreme_by, np.maximum),
        np.amax: partial(statistics.extreme_by, np.maximum),
        np.any: partial(statistics.extreme_by, np.logical_or),
        np.all: partial(statistics.extreme_by, np.logical_and),
        np.mean: statistics.mean,
        np.var: statistics.var,
        np.std: statistics.std,
    }
)

_MADE_LIKE: Mapping[Any, Callable[..., Any]] = MappingProxyType(
    {
        np.array: _array_like,
        np.asarray: _asarray_like,
        np.full: assembling.full,
        np.zeros: partial(assembling.filled_by, np.zeros),
        np.empty: partial(assembling.filled_by, np.zeros),
        np.ones: partial(assembling.filled_by, np.ones),
    }
)
"""These reach a traced array through `like=`, which numpy does not pass on."""

_OF_ONE_ARRAY = frozenset({np.tile, np.split, np.array_split, np.sum, np.mean, np.min, np.max, np.round})
"""numpy also asks the other arguments of these, so the array itself may be a plain one."""


def apply_function(array: Traced, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)
    if function in _MADE_LIKE:
        return call(name, _MADE_LIKE[function], (array, *args), keywords)
    if function not in FUNCTIONS:
        raise not_traced(name)
    if function in _OF_ONE_ARRAY and args:
        args = (as_traced(array.program, args[0]), *args[1:])
    return call(name, FUNCTIONS[function], args, keywords)


def apply_ufunc(
    program: Program, ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    name = f"np.{ufunc.__name__}"
    if ufunc is np.matmul and method == "__call__":
        return call(name, products.matmul, inputs, keywords)
    if method == "outer":
        return call(f"{name}.outer", products.outer_by, (ufunc, *inputs), keywords)
    if method == "__call__":
        return call(name, elementwise.call_ufunc, (program, ufunc, inputs), keywords)
    if method == "reduce":
        return call(f"{name}.reduce", statistics.reduce_by, (ufunc, *inputs), {"axis": 0, **keywords})
    raise not_traced(f"{name}.{method}")


def call(name: str, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """An argument that numpy takes and the traced version does not is a refusal, not a TypeError."""
    try:
        return function(*args, **keywords)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **keywords)
        except TypeError as mismatch:
            raise refusal(
                f"this call of {name} cannot be traced ({mismatch})", "leave that argument out"
            ) from None
        raise
