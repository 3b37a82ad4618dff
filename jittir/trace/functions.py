"""The table of traced numpy functions. To add one, write it with numpy's signature and list it here."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from jittir.trace import (
    assembling,
    builtins,  # noqa: F401 (it registers forms)
    composites,
    elementwise,
    indexing,
    masks,
    ordering,
    padding,
    products,
    ranges,
    ranks,
    scans,
    selections,
    shaping,
    signals,
    statistics,
)
from jittir.trace.array import Traced
from jittir.trace.forms import traced_form
from jittir.trace.operands import as_traced, holds_traced, program_of, stand_in_among
from jittir.trace.program import Program
from jittir.trace.refusals import not_traced, refusal
from jittir.trace.ufuncs import ELEMENTWISE


def _at_least(ndim: int, *arrays: Any) -> Any:
    results = [shaping.at_least(as_traced(program_of(arrays), array), ndim) for array in arrays]
    return results[0] if len(results) == 1 else tuple(results)


# With Any for the keys, mypy would try to join numpy's overloads, and never finish.
FUNCTIONS: Mapping[object, Callable[..., Any]] = MappingProxyType(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: composites.size,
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
        np.ix_: ranges.ix_,
        np.linspace: ranges.linspace,
        np.meshgrid: composites.meshgrid,
        np.isclose: composites.isclose,
        np.isposinf: lambda x: x == np.inf,
        np.isneginf: lambda x: x == -np.inf,
        np.average: statistics.average,
        np.linalg.norm: statistics.norm,
        np.nansum: statistics.nansum,
        np.nanmean: statistics.nanmean,
        np.nanmin: partial(statistics.nan_extreme_by, np.minimum),
        np.nanmax: partial(statistics.nan_extreme_by, np.maximum),
        np.copyto: composites.copyto,
        np.nan_to_num: composites.nan_to_num,
        np.ptp: statistics.ptp,
        np.count_nonzero: statistics.count_nonzero,
        vars(np).get("fix"): lambda x, out=None: np.trunc(x, out=out),
        np.copy: ordering.copy,
        np.transpose: shaping.transpose,
        np.matrix_transpose: lambda x: x.mT,
        np.swapaxes: shaping.swapaxes,
        np.moveaxis: shaping.moveaxis,
        np.reshape: ordering.reshape,
        np.ravel: ordering.ravel,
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
        np.unstack: shaping.unstack,
        np.take: indexing.take,
        np.putmask: masks.putmask,
        np.put_along_axis: selections.put_along_axis,
        np.fill_diagonal: selections.fill_diagonal,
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
        np.pad: padding.pad,
        np.concatenate: assembling.concatenate,
        np.stack: assembling.stack,
        np.hstack: assembling.hstack,
        np.vstack: assembling.vstack,
        np.dstack: assembling.dstack,
        np.full_like: assembling.full_like,
        np.zeros_like: assembling.zeros_like,
        np.empty_like: assembling.zeros_like,
        np.ones_like: assembling.ones_like,
        np.astype: ordering.astype,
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
        np.nanvar: statistics.nanvar,
        np.nanstd: lambda *args, **keywords: np.sqrt(np.nanvar(*args, **keywords)),
        np.cumsum: partial(scans.cumulative, np.add),
        np.cumprod: partial(scans.cumulative, np.multiply),
        np.nancumsum: partial(scans.nan_cumulative, np.add),
        np.nancumprod: partial(scans.nan_cumulative, np.multiply),
        np.cumulative_sum: partial(scans.standard_cumulative, np.add),
        np.cumulative_prod: partial(scans.standard_cumulative, np.multiply),
        np.sort: ranks.sort,
        np.median: ranks.median,
        np.quantile: partial(ranks.quantile_by, np.quantile, 1),
        np.percentile: partial(ranks.quantile_by, np.percentile, 100),
        np.convolve: signals.convolve,
        np.correlate: signals.correlate,
        np.interp: signals.interp,
        np.searchsorted: signals.searchsorted,
        np.digitize: signals.digitize,
        np.diag: selections.diag,
        np.trace: selections.trace,
        np.insert: selections.insert,
        np.isin: selections.isin,
        np.resize: composites.resize,
        np.polyval: composites.polyval,
        np.array_equal: composites.array_equal,
        np.allclose: lambda *args, **keywords: bool(np.isclose(*args, **keywords).all()),
    }
)

_MADE_LIKE: Mapping[Any, Callable[..., Any]] = MappingProxyType(
    {
        np.array: ordering.array,
        np.asarray: ordering.asarray,
        np.asanyarray: ordering.asarray,
        np.ascontiguousarray: partial(ordering.as_contiguous, "C"),
        np.asfortranarray: partial(ordering.as_contiguous, "F"),
        np.full: assembling.full,
        np.zeros: partial(assembling.filled_by, np.zeros),
        np.empty: partial(assembling.filled_by, np.zeros),
        np.ones: partial(assembling.filled_by, np.ones),
    }
)
"""Functions that are dispatched on `like=`. numpy drops that keyword, so they get its array first."""

_FROM_NUMBERS: Mapping[object, Callable[..., Any]] = MappingProxyType(
    {
        np.arange: ranges.arange,
        np.indices: ranges.indices,
        np.eye: ranges.eye,
        np.tri: ranges.tri,
        type(np.mgrid).__getitem__: ranges.grid_item,
        type(np.r_).__getitem__: ranges.joined_item,
    }
)
"""Functions that numpy never dispatches."""

_TAKE_MORE_THAN_AN_ARRAY = frozenset(
    getattr(np, name)
    for name in "block clip column_stack concatenate can_cast convolve correlate dstack einsum "  # noqa: SIM905
    "hstack isclose ix_ linspace result_type searchsorted select stack vstack where".split()
)
"""Their first argument is a sequence of arrays, a text, or a Python scalar that adapts to the others."""

_JOIN = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack)
_TAKE_A_RANGE = (np.array, np.asarray, np.ix_, np.meshgrid, np.take)

_MAY_GET_A_PLAIN_ARRAY = frozenset(
    {np.tile, np.split, np.array_split, np.sum, np.mean, np.min, np.max, np.round}
)
"""numpy dispatches these on their other arguments too, so the first may not be traced."""


def apply_function(array: Traced, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)
    if function in _MADE_LIKE:
        result = _call(name, _MADE_LIKE[function], (array, *args), keywords)
    elif function in _MAY_GET_A_PLAIN_ARRAY and args:
        result = _call(name, FUNCTIONS[function], (as_traced(array.program, args[0]), *args[1:]), keywords)
    elif function in FUNCTIONS:
        result = _call(name, FUNCTIONS[function], args, keywords)
    else:
        raise not_traced(name)
    # np.average would reject weights of zero. Its last op has set the strides already.
    return result if function is np.average else ordering.with_numpy_strides(result, function, args, keywords)


def apply_ufunc(
    program: Program, ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    name = f"np.{ufunc.__name__}"
    if ufunc is np.matmul and method == "__call__":
        result = _call(name, products.matmul, inputs, keywords)
    elif method == "__call__":
        result = _call(name, elementwise.call_ufunc, (program, ufunc, inputs), keywords)
    elif method == "outer":
        result = _call(f"{name}.outer", products.outer_by, (ufunc, *inputs), keywords)
    elif method == "accumulate":
        result = _call(f"{name}.accumulate", scans.accumulate, (ufunc, *inputs), keywords)
    elif method == "reduceat":
        result = _call(f"{name}.reduceat", scans.reduceat, (ufunc, *inputs), keywords)
    elif method == "reduce":
        result = _call(f"{name}.reduce", statistics.reduce_by, (ufunc, *inputs), {"axis": 0, **keywords})
    elif method == "at":
        return _call(f"{name}.at", indexing.update_at, (ufunc, *inputs), keywords)
    else:
        raise not_traced(f"{name}.{method}")
    result = ordering.with_numpy_strides(result, getattr(ufunc, method), inputs, keywords)
    if method == "__call__" and len(inputs) == 2 and not keywords:
        ordering.guard_against_elision(result, inputs)
    return result


def _call(name: str, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """If numpy takes an argument that `function` does not, raises TraceError in place of the TypeError."""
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


def _form(function: Any, traced: Callable[[Any, Sequence[Any], Mapping[str, Any]], Any]) -> None:
    """Calls `traced` with a stand-in, the arguments and the keywords, if there is a stand-in among those."""

    @traced_form(function)
    def form(*args: Any, **keywords: Any) -> Any:
        given = args
        args = tuple([x.__jittir_array__() if hasattr(type(x), "__jittir_array__") else x for x in args])
        if function in _TAKE_A_RANGE:
            args = tuple([ranges.from_range(x) if x.__class__ is range else x for x in args])
        found = stand_in_among([*args, *keywords.values()])
        if found is None:
            return NotImplemented
        keywords.pop("like", None)
        result = traced(
            found if isinstance(found, Traced) else as_traced(found.program, found), args, keywords
        )
        is_converted = any(map(operator.is_not, given, args))
        return function(*args, **keywords) if result is NotImplemented and is_converted else result


def _with_traced_operand(
    function: Any, like: Traced, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """numpy does not look inside a list, as in `np.prod(x.shape)`, nor at options, such as a pad width."""
    if isinstance(function, np.ufunc):
        if not any(isinstance(x, list | tuple) and holds_traced(x) for x in args):
            return NotImplemented
        args = [as_traced(like.program, x) if isinstance(x, list | tuple) else x for x in args]
        return function(*args, **keywords)
    # numpy's own dispatch would go through an array that is to be joined row by row.
    if not args or (isinstance(args[0], Traced) and function not in _JOIN):
        return NotImplemented
    first = args[0] if function in _TAKE_MORE_THAN_AN_ARRAY else as_traced(like.program, args[0])
    return apply_function(like, function, (first, *args[1:]), keywords)


def _register_forms() -> None:
    for function in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray):
        _form(function, lambda like, args, keywords, f=function: apply_function(like, f, args, keywords))  # type: ignore[misc]
    for kind in {np.dtype(code).type for code in "?bBhHiIlLqQefd"}:
        _form(kind, lambda like, args, keywords, k=kind: ordering.as_number_type(k, like, *args, **keywords))  # type: ignore[misc]
    for maker, traced in _FROM_NUMBERS.items():
        _form(maker, lambda _, args, keywords, f=traced: _call(f"np.{f.__name__}", f, args, keywords))  # type: ignore[misc]
    others: set[Any] = {*FUNCTIONS, *[getattr(np, name) for name in ELEMENTWISE]}
    for other in others - {None, np.copyto, np.putmask, np.put_along_axis, np.fill_diagonal}:
        _form(other, partial(_with_traced_operand, other))


_register_forms()
