"""numpy's functions whose result depends on memory order: copies, casts and reshapes.

Each numpy function has its own rule for the memory order of a new array, and few are documented. So when
that order is needed, `with_numpy_strides` calls the real function on zeros and looks at its result.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from jittir.ir.index import as_index, product
from jittir.ir.logic import eq, ge
from jittir.ir.stmt import Assert
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.operands import as_type, as_value
from jittir.trace.program import ArrayValue, Shape
from jittir.trace.refusals import OrderUnknown, refusal
from jittir.trace.scalars import NumpyInteger, PythonFloat
from jittir.trace.size import Size, as_extents
from jittir.trace.strides import LazyStrides, axis_order, dense_strides, long_axes
from jittir.trace.views import Transpose, reshape_to

_ELIDED_BYTES = 256 << 10


def as_order(order: Any, default: str) -> str:
    """One of "C", "F", "A" and "K"."""
    np.empty(0).ravel(order)  # numpy checks the spelling.
    return default if order is None else str(order.decode() if isinstance(order, bytes) else order).upper()


def in_order(value: ArrayValue, order: Any, prototype: Traced, is_scalar: bool = False) -> Traced:
    """A new array that holds `value`. The orders "A" and "K" follow `prototype`."""
    order = as_order(order, "K")
    if order in "CF":
        axes = range(value.ndim)[:: 1 if order == "C" else -1]
        strides = LazyStrides(lambda: dense_strides(value, axes), asks_fortran=order == "F")
    else:

        def allocate() -> Any:
            return np.empty_like(_real(prototype), bool, order, shape=value.program.guards.show(value.shape))

        strides = _strides_from(value, allocate, [prototype])
    return Traced(value, is_scalar=is_scalar, strides=strides)


def with_numpy_strides(result: Any, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """`result`, which stands for `function(*args, **keywords)`, with numpy's strides on its new arrays."""
    operands = _arrays_in((args, keywords))
    is_fortran = as_order(keywords.get("order"), "K") == "F"

    def restrided(part: Any, pick: Callable[[Any], Any]) -> Any:
        if not isinstance(part, Traced) or part.is_scalar or (part.parent is not None and part.step is None):
            return part
        if any(part.base_array is operand.base_array for operand in operands):
            return part
        strides = _strides_from(part.value, lambda: pick(function(*_real(args), **_real(keywords))), operands)
        strides.asks_fortran |= is_fortran or part.lazy_strides.asks_fortran
        return Traced(part.value, strides=strides)

    if type(result) is tuple and any(isinstance(part, Traced) for part in result):
        return tuple(restrided(part, itemgetter(k)) for k, part in enumerate(result))
    return restrided(result, lambda whole: whole)


def guard_against_elision(result: Any, operands: Sequence[Any]) -> None:
    """Refuses questions about the strides of `a + b` where numpy has two answers.

    numpy may compute an operator in the memory of a large operand that nothing else refers to. The result
    then keeps that operand's order. A trace does not know reference counts.
    """
    if not all(isinstance(each, Traced) and each.ndim == result.ndim > 1 for each in (result, *operands)):
        return
    value, usual, holds = result.value, result.lazy_strides, result.program.guards.holds
    owners = [each for each in operands if each.parent is None and each.dtype == value.dtype]

    def compute() -> Shape:
        strides: Shape = usual.get()
        pairs = zip(*[each.strided().shape for each in operands], strict=True)
        if (
            any(not holds(eq(x.strided().strides[k], strides[k])) for x in owners for k in long_axes(value))
            and all(holds(eq(*pair)) for pair in pairs)
            and holds(ge(product(value.shape) * value.dtype.itemsize, _ELIDED_BYTES))
        ):
            raise refusal(
                "the memory order of this array depends on whether numpy reuses a temporary",
                "copy it, or give both operands of the operator the same order",
                OrderUnknown,
            )
        return strides

    result.lazy_strides = LazyStrides(compute, [usual, *[each.lazy_strides for each in operands]])


def guard_against_reordering(results: Any, arguments: Any) -> None:
    """Refuses questions about the strides of a host step's results, if numpy's operands lie otherwise.

    A kernel hands its arrays to a step in C order, and many functions keep the order that they are given.
    """
    operands = [each for each in _arrays_in(arguments) if each.ndim > 1]

    def checked(usual: LazyStrides) -> Shape:
        for each in operands:
            if each.parameter is None or each.memory.writes:
                long = long_axes(array := each.strided())
                if [axis for axis in axis_order(array.specimen()) if axis in long] != long:
                    raise refusal(
                        "the memory order of this array depends on that of a host step's operand",
                        "copy it, or give the step an array in C order",
                        OrderUnknown,
                    )
        return usual.get()

    sources = [each.lazy_strides for each in operands]
    for result in _arrays_in(results):
        if result.ndim > 1:
            result.lazy_strides = LazyStrides(partial(checked, result.lazy_strides), sources)
            result.lazy_strides.asks_fortran = False


def _arrays_in(tree: Any) -> list[Traced]:
    found: list[Traced] = []
    _mapped(tree, lambda leaf: found.append(leaf) if isinstance(leaf, Traced) else None)
    return found


def _strides_from(value: ArrayValue, run: Callable[[], Any], operands: Sequence[Traced]) -> LazyStrides:
    """Dense strides for `value`, in the memory order of the real array that `run` makes from `operands`."""

    def compute() -> Shape:
        if len(long_axes(value)) < 2:
            return dense_strides(value, range(value.ndim))
        with np.errstate(all="ignore"):
            return dense_strides(value, axis_order(run()))

    if value.ndim < 2:
        return LazyStrides(lambda: dense_strides(value, range(value.ndim)))
    return LazyStrides(compute, [operand.lazy_strides for operand in operands])


def _real(argument: Any) -> Any:
    """`argument` with a real array or number for each stand-in. Zeros are valid as indices too."""

    def real(leaf: Any) -> Any:
        if type(leaf) is Size:
            return leaf.program.guards.example(leaf.index)
        if isinstance(leaf, NumpyInteger):
            return leaf.dtype.type(leaf.program.guards.example(leaf.index))
        if isinstance(leaf, PythonFloat):
            return 1.0
        if isinstance(leaf, Traced):
            return np.zeros((), leaf.dtype)[()] if leaf.is_scalar else leaf.strided().specimen()
        return leaf

    return _mapped(argument, real)


def _mapped(argument: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(argument, list | tuple):
        items = [_mapped(item, function) for item in argument]
        return items if isinstance(argument, list) else tuple(items)
    if isinstance(argument, dict):
        return {key: _mapped(item, function) for key, item in argument.items()}
    if isinstance(argument, slice):
        return slice(*_mapped([argument.start, argument.stop, argument.step], function))
    return function(argument)


def copy(a: Traced, order: Any = "K", subok: bool = False) -> Traced:
    return in_order(a.value, order, a)


def astype(
    x: Traced,
    dtype: Any,
    /,
    order: Any = "K",
    *,
    copy: bool = True,
    casting: Any = "unsafe",
    device: Any = None,
) -> Traced:
    dtype, order = np.dtype(dtype), as_order(order, "K")
    if casting == "same_value":
        _require_same_values(x, dtype)
    elif not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {dtype!r} according to the rule {casting!r}"
        )
    fresh = in_order(movement.astype(x.value, dtype), order, x, x.is_scalar)
    if copy or dtype != x.dtype:
        return fresh
    if order == "K" or x.is_scalar:
        return x

    def is_in_order() -> bool:
        return any(map(x.strided().is_contiguous, "CF" if order == "A" else order))

    return x.view_by(Transpose(tuple(range(x.ndim))), is_in_order, fresh.lazy_strides)


def _require_same_values(x: Any, dtype: np.dtype[Any]) -> None:
    np.zeros(1, x.dtype).astype(dtype, casting="same_value")  # Older versions of numpy raise here.
    if "b" in (x.dtype.kind, dtype.kind) or x.dtype == dtype:
        return
    if x.dtype == np.float16 and dtype.kind != "f":  # numpy rejects -0.0 here, and nowhere else.
        raise refusal(
            'casting="same_value" cannot be traced from float16 to an integer', "cast to float32 first"
        )
    y = x.astype(dtype)
    if (x.dtype.kind == "f") == (dtype.kind == "f"):
        is_same = (y == x) | (x != x)
    else:
        # A cast to an integer saturates, so a value just beyond the range would survive the way back.
        real, limits = (x, np.iinfo(dtype)) if x.dtype.kind == "f" else (y, np.iinfo(x.dtype))
        real = real.astype(float)
        is_same = (y.astype(x.dtype) == x) & (real >= limits.min) & (real < float(limits.max + 1))
    value, message = is_same.value, (f"could not cast 'same_value' {x.dtype} to {dtype}",)
    x.program.require("same_value", value.shape, lambda point: Assert(value.at(point), message, "ValueError"))


def array(
    like: Traced,
    /,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    """`like` is any stand-in of the trace."""
    program, order = like.program, as_order(order, "K")
    if isinstance(copy, np._CopyMode):  # SciPy passes these.
        copy = None if copy is np._CopyMode.IF_NEEDED else bool(copy)
    if not isinstance(object, Traced) or object.is_scalar:
        value = as_value(program, object) if dtype is None else as_type(program, object, np.dtype(dtype))
        result = in_order(value, "F" if order == "F" else "C", like)
        is_copied = not isinstance(object, np.ndarray) or object.dtype != value.dtype
    else:
        # Unlike `astype`, this does not take "A" as a reason to copy.
        wanted = "K" if order == "A" and not copy else order
        result = astype(object, object.dtype if dtype is None else dtype, wanted, copy=bool(copy))
        is_copied = copy is False and result is not object and not (result.is_view and result.is_view())
    if copy is False and is_copied:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return result[(*[None] * (ndmin - result.ndim), ...)] if ndmin > result.ndim else result


def asarray(
    like: Traced,
    /,
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    copy: bool | None = None,
    device: Any = None,
) -> Any:
    np.asarray(0, device=device)  # numpy checks the device.
    return array(like, a, dtype, copy=copy, order=order)


def as_contiguous(order: str, like: Traced, /, a: Any, dtype: Any = None) -> Any:
    """`np.ascontiguousarray` or `np.asfortranarray`."""
    result = asarray(like, a, dtype, order)
    return result if result.ndim else result[None]


def as_number_type(kind: type, like: Traced, /, value: Any) -> Any:
    """`np.uint8(value)` and its kin."""
    result = asarray(like, value, kind)
    return result if result.ndim else result[()]


def reshape(
    a: Traced, /, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: bool | None = None
) -> Traced:
    extents, order = as_extents(newshape if shape is None else shape), as_order(order, "C")
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if order == "F" or (order == "A" and _is_fortran(a)):
        result: Traced = _reshaped(a.T, extents[::-1], copy).T
        result.lazy_strides.asks_fortran |= order == "F"
        return result
    return _reshaped(a, extents, copy)


def _reshaped(a: Traced, extents: Shape, copy: bool | None) -> Traced:
    value = a.value
    step = reshape_to(value, extents)
    if copy:
        return Traced(step.of(value), is_scalar=a.is_scalar and not extents)

    def is_view() -> bool:
        return not step.joins_axes(value) or a.strided().reshaped_strides(step.shape) is not None

    def strides() -> Shape:
        return a.strided().reshaped_strides(step.shape) or dense_strides(result, range(len(extents)))

    if copy is False and not is_view():
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    result = replace(value, shape=step.shape)
    return a.view_by(step, is_view, LazyStrides(strides, [a.lazy_strides]))


def ravel(a: Traced, order: Any = "C") -> Traced:
    """Unlike `reshape(-1)`, this is a view only if the elements lie in that order without gaps."""
    order = as_order(order, "C")
    if order == "K" and a.ndim > 1:
        # numpy visits the axes as its iterator does.
        iterator = np.nditer([_real(a), None], ["zerosize_ok"])
        a = a.transpose(axis_order(iterator.operands[1]))
    elif order == "F" or (order == "A" and _is_fortran(a)):
        a = a.T
    step = reshape_to(a.value, as_extents(a.size))
    strides = LazyStrides(lambda: (as_index(a.itemsize),))
    return a.view_by(step, lambda: a.strided().is_contiguous("C"), strides)


def _is_fortran(a: Traced) -> bool:
    return a.ndim > 1 and a.strided().is_contiguous("F") and not a.strided().is_contiguous("C")
