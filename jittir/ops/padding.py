"""`pad`, a drop-in for `np.pad`.

Modes that compute values are left to numpy. So is every bad call, which then gets numpy's own error.
Parsing the arguments costs more than a small pad, so the result is cached under their exact bytes.
"""

from __future__ import annotations

import marshal
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jittir.calling.arguments import Array, as_array
from jittir.dispatch import Jitted
from jittir.ops.resizing import PadSettings, bordered, pad_arguments
from jittir.ops.running import compiled, delivered, is_plain_bytes, launch, raw_scalar, raw_type
from jittir.support.tables import BoundedTable
from jittir.trace import Traced, current_graph
from jittir.trace.dtypes import NumpyType

_KEYWORDS = {
    "constant": {"constant_values"},
    "empty": set(),
    "edge": set(),
    "wrap": set(),
    "reflect": {"reflect_type"},
    "symmetric": {"reflect_type"},
}
_MARSHAL_VERSION = 2
"""The last format of `marshal` that gives equal values equal bytes, whatever their reference counts."""


class _Plan(NamedTuple):
    function: Jitted
    """The kernel for an array in C order."""
    raw: NumpyType
    operands: tuple[Any, ...]
    borders: PadSettings


_plans: BoundedTable[Hashable, _Plan] = BoundedTable(1024)
"""A memo of `_new_plan`, which `lru_cache` would key wrongly: 1 equals 1.0, 0.0 equals -0.0, lists fail."""


def pad(array: Any, pad_width: Any, mode: Any = "constant", *, out: Any = None, **kwargs: Any) -> Any:
    """`np.pad`, with the same arguments, result and errors. It also takes `out=`."""
    if type(array) is not np.ndarray or current_graph() is not None:
        if current_graph() is not None or _overrides_numpy(array):
            return delivered(np.pad(array, pad_width, mode, **kwargs), out)
        is_shared = isinstance(array, np.ndarray) or hasattr(array, "__dlpack__")
        array = as_array("array", array) if is_shared else np.asarray(array)
    dtype = array.dtype
    if type(pad_width) is np.ndarray and pad_width.dtype.kind == "i" and pad_width.size:
        pad_width = pad_width.tolist()
    try:
        spelling = marshal.dumps((pad_width, mode, kwargs), _MARSHAL_VERSION)
        key: Any = spelling, dtype, array.ndim, type(kwargs.get("constant_values"))
    except ValueError:
        key = None
    plan = _plans.get(key) or _find_plan(key, array, pad_width, mode, kwargs)
    if plan is None or not array.size:
        return delivered(np.pad(array, pad_width, mode, **kwargs), out)
    function, raw, operands, borders = plan
    if out is None:
        if array.flags.c_contiguous:
            return function(array.view(raw), *operands).view(dtype)
        if array.flags.f_contiguous:
            backwards = tuple(range(array.ndim))[::-1]
            function = compiled(bordered, borders, array.ndim, dtype.itemsize, backwards, backwards)
            return function(array.T.view(raw), *operands).view(dtype).T
    return launch(bordered, array, borders, operands, out)


def _overrides_numpy(array: Any) -> bool:
    own = getattr(type(array), "__array_function__", np.ndarray.__array_function__)
    return isinstance(array, Traced) or own is not np.ndarray.__array_function__


def _find_plan(
    key: Hashable, array: Array, pad_width: Any, mode: Any, kwargs: dict[str, Any]
) -> _Plan | None:
    """The slow lookup. marshal drops the dtype and shape of numpy objects, so those need a fuller key."""
    try:
        widths = _exact_key(pad_width)
        if plan := _plans.get((key, widths)):
            return plan
        if key is None or type(mode) is not str or not all(map(_has_quick_key, kwargs.values())):
            key = (
                widths,
                _exact_key(mode),
                *kwargs,
                *map(_exact_key, kwargs.values()),
                array.dtype,
                array.ndim,
            )
        elif not _is_plain(pad_width):
            key = key, widths
        plan = _plans.get(key) or _new_plan(array.dtype, array.ndim, pad_width, mode, kwargs)
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return None
    return plan and _plans.remember(key, plan)


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is dict:
        return _is_plain(list(value.items()))
    return all(map(_is_plain, value)) if kind is tuple or kind is list else kind in (int, float, bool, str)


def _has_quick_key(value: Any) -> bool:
    """Whether the quick key identifies this fill. It includes the fill's type, so numpy scalars qualify."""
    return _is_plain(value) or (isinstance(value, np.generic) and value.dtype.kind in "biufc")


def _exact_key(value: Any) -> Hashable:
    """A key that is equal only for arguments of the same dtype, shape and bytes."""
    if isinstance(value, dict):
        return dict, *[(_exact_key(k), type(v), _exact_key(v), _is_plain(v)) for k, v in value.items()]
    array = np.asarray(value)
    if array.dtype.hasobject:
        raise TypeError("the bytes of an object are its address")
    return array.dtype, array.shape, array.tobytes()


def _new_plan(dtype: NumpyType, ndim: int, pad_width: Any, mode: Any, kwargs: dict[str, Any]) -> _Plan | None:
    is_move = kwargs.keys() <= _KEYWORDS[mode] and kwargs.get("reflect_type", "even") == "even"
    if not (is_move and ndim and is_plain_bytes(dtype)):
        return None
    borders, operands = pad_arguments("constant" if mode == "empty" else str(mode), _widths(pad_width, ndim))
    if borders.mode == "constant":
        default = np.zeros((), dtype) if mode == "empty" else 0
        cells = _fills(kwargs.get("constant_values", default), dtype, ndim)
        sides = [cell for axis in borders.axes for cell in cells[axis]]
        operands += map(raw_scalar, sides[:1] if len({cell.tobytes() for cell in sides}) == 1 else sides)
    function = compiled(bordered, borders, ndim, dtype.itemsize, None)
    return _Plan(function, raw_type(dtype.itemsize), tuple(operands), borders)


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        # Which dicts are accepted, if any, depends on numpy's version.
        np.pad(np.empty((0,) * ndim, "V0"), pad_width, "empty")
        by_axis = {axis % ndim: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    given = np.asarray(pad_width)
    if given.dtype.kind != "i":
        raise TypeError("widths are integers")
    pairs = [[int(width) for width in pair] for pair in _pairs(given, ndim)]
    if min(map(min, pairs)) < 0:
        raise ValueError("widths are not negative")
    return pairs


def _fills(values: Any, dtype: NumpyType, ndim: int) -> list[list[Array]]:
    """Cast as numpy casts them. A cast that would warn raises, so that numpy gets to warn in each call."""
    given = np.array(values)
    if (given.dtype.kind in "OV" and given.dtype != dtype) or (given.dtype.kind == "c" and dtype.kind != "c"):
        raise TypeError("the cast may warn")
    pairs = _pairs(given, ndim)
    cells = np.zeros((ndim, 2, 1), dtype)
    with np.errstate(all="raise"):
        for axis, (before, after) in enumerate(pairs):
            cells[axis, 0, :], cells[axis, 1, :] = before, after
    return [[cells[axis, side, 0, ...] for side in (0, 1)] for axis in range(ndim)]


def _pairs(given: Array, ndim: int) -> Any:
    """A pair for each axis. As in numpy, a single value or pair stays numpy scalars, for their casting."""
    if given.ndim < 3 and given.size in (1, 2) and given.shape != (2, 1):
        return [(given.flat[0], given.flat[-1])] * ndim
    return (given if given.shape == (ndim, 2) else np.broadcast_to(given, (ndim, 2))).tolist()
