"""The filters of `scipy.ndimage`, as a pad and a formula over a window.

SciPy computes in float64 and converts to the output's dtype after each axis. For integer outputs the forms
make the same float64 operations in the same order, or exact integer ones. Float32 is computed in float32.
"""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.ir.expr import Expr
from jittir.ir.index import as_index
from jittir.ir.values import binary, const
from jittir.libraries.matching import installed
from jittir.libraries.probing import noise, require_agreement
from jittir.limits import MAX_SORTED_ELEMENTS
from jittir.trace import Size, Traced, ranks
from jittir.trace.dtypes import is_number
from jittir.trace.forms import traced_form
from jittir.trace.host import setting_of
from jittir.trace.program import Point
from jittir.trace.refusals import refusal
from jittir.trace.ufuncs import ELEMENTWISE

_PAD_MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
_SAME_MODES = {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}
_MAX_TAPS = 257
"""The terms of one filter. They are written out, so that they are added in SciPy's order."""
_EPSILON = np.finfo(float).eps
"""SciPy takes weights that differ by no more than this as equal, and a weight within it of zero as zero."""

_add, _subtract = partial(binary, "add"), partial(binary, "sub")


def _unmatched(what: str) -> Exception:
    return refusal(f"a SciPy filter {what} cannot be traced", "call it outside the jitted function")


def _for_each(setting: Any, axes: Sequence[int]) -> list[Any]:
    return list(setting) if np.iterable(setting) and not isinstance(setting, str) else [setting] * len(axes)


def _padded(x: Any, shape: Sequence[int], origins: Sequence[int], mode: Any, cval: float) -> Any:
    """With a window of `shape` for each element of `x`."""
    if not isinstance(mode, str) or mode not in _PAD_MODES:
        raise _unmatched(f"with mode {mode!r}")
    widths = [(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in zip(shape, origins, strict=True)]
    if mode != "constant":
        return np.pad(x, widths, _PAD_MODES[mode])  # type: ignore[call-overload]
    if x.dtype.kind != "f" and not _holds(x.dtype, cval):
        raise _unmatched(f"of {x.dtype} with cval={cval}")
    return np.pad(x, widths, constant_values=cval)


def _holds(dtype: np.dtype[Any], number: float) -> bool:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return number % 1 == 0 and low <= number <= high


def _over_windows(padded: Any, shape: Sequence[int], formula: Callable[[list[Expr]], Expr]) -> Any:
    """`formula` gets the elements of a window, in C order."""
    if math.prod(shape) > _MAX_TAPS:
        raise _unmatched(f"of more than {_MAX_TAPS} elements")
    value = padded.value

    def element(point: Point) -> Expr:
        return formula([value.at(list(map(operator.add, point, k))) for k in np.ndindex(*shape)])

    extents = [extent - as_index(n - 1) for extent, n in zip(value.shape, shape, strict=True)]
    return Traced(value.program.stage("filter", extents, value.dtype, element))


def _along(x: Any, axis: int, setting: int, others: int) -> list[int]:
    return [setting if k == axis % x.ndim else others for k in range(x.ndim)]


def _working_type(x: Any, weights: Array, dtype: np.dtype[Any], mode: str, cval: float) -> np.dtype[Any]:
    if x.dtype.kind != "f" and x.itemsize <= 2 and not (weights % 1).any():
        bound = abs(weights).sum() * 2 * 256**x.itemsize
        if bound < 2**31 and (mode != "constant" or _holds(x.dtype, cval)):
            return np.dtype(np.int16 if bound < 2**15 else np.int32)
    is_single = dtype == np.float32 and np.can_cast(x.dtype, dtype)
    return np.dtype(np.float32 if is_single else np.float64)


def _weighted(
    x: Any, weights: Array, origins: Sequence[int], dtype: Any, mode: str, cval: float, terms: Any
) -> Any:
    """`terms` makes pairs of a weight and a value from the elements of a window. They are added in order."""
    if dtype.kind == "b":
        raise _unmatched("that adds up to bools")
    working = _working_type(x, weights, dtype, mode, cval)

    def total(items: list[Expr]) -> Expr:
        kind = items[0].dtype
        products = [v if w == 1 else binary("mul", v, const(kind, w)) for w, v in terms(items)]
        return reduce(_add, products) if products else const(kind, 0)

    padded = _padded(x.astype(working), weights.shape, origins, mode, cval)
    return _over_windows(padded, weights.shape, total).astype(dtype)


def _correlate1d(x: Any, dtype: Any, weights: Any, axis: int, mode: str, cval: float, origin: int = 0) -> Any:
    weights = np.asarray(weights, float)
    half, is_odd = divmod(len(weights), 2)
    before, after = weights[:half], weights[::-1][:half]
    is_even_function, is_odd_function = (
        is_odd and (abs(before - s * after) <= _EPSILON).all() for s in (1, -1)
    )

    def terms(items: list[Expr]) -> list[tuple[float, Expr]]:
        if not (is_even_function or is_odd_function):
            return [(weights[k].item(), items[k]) for k in range(-1, len(items) - 1)]
        combine = _add if is_even_function else _subtract
        pairs = [(weights[k].item(), combine(items[k], items[-1 - k])) for k in range(half)]
        return [(weights[half].item(), items[half]), *pairs]

    line = weights.reshape(_along(x, axis, -1, 1))
    return _weighted(x, line, _along(x, axis, origin, 0), dtype, mode, cval, terms)


def _mirrored_origin(length: int, origin: int) -> int:
    """For a window that is flipped. One of even length has no middle element, and so moves by one more."""
    return length % 2 - 1 - origin


def _convolve1d(x: Any, dtype: Any, weights: Any, axis: int, mode: str, cval: float, origin: int) -> Any:
    return _correlate1d(x, dtype, weights[::-1], axis, mode, cval, _mirrored_origin(len(weights), origin))


def _on_every_axis(x: Any, window: Array, origin: Any, axes: Sequence[int]) -> tuple[Array, list[int]]:
    """A window over `axes` as one over all axes, with its origins."""
    if list(axes) != sorted(axes):
        raise _unmatched("with axes out of order")
    origins = dict(zip(axes, _for_each(origin, axes), strict=True))
    window = np.expand_dims(window, [axis for axis in range(x.ndim) if axis not in axes])
    if any(n > 1 and extent < n for extent, n in zip(x.shape, window.shape, strict=True)):
        raise _unmatched("that is larger than its input")  # SciPy's borders are irregular there.
    return window, [origins.get(axis, 0) for axis in range(x.ndim)]


def _correlate(
    x: Any, dtype: Any, weights: Any, mode: str, cval: float, origin: Any, axes: Any, flips: bool = False
) -> Any:
    weights, origins = _on_every_axis(x, np.asarray(weights, float), origin, axes)
    if flips:
        weights = np.flip(weights)
        origins = [_mirrored_origin(n, k) for n, k in zip(weights.shape, origins, strict=True)]

    def terms(items: list[Expr]) -> list[tuple[float, Expr]]:
        return [pair for pair in zip(weights.ravel().tolist(), items, strict=True) if abs(pair[0]) > _EPSILON]

    return _weighted(x, weights, origins, dtype, mode, cval, terms)


def _gaussian1d(
    x: Any,
    dtype: Any,
    sigma: float,
    axis: int,
    order: int,
    mode: str,
    cval: float,
    truncate: float,
    radius: Any,
) -> Any:
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    # The response to an impulse has the installed version's weights to the last bit.
    impulse = np.pad([1.0], radius)
    response = _real("gaussian_filter1d")(impulse, sigma, order=order, mode="constant", radius=radius)
    return _correlate1d(x, dtype, response[::-1], axis, mode, cval)


def _gaussian(
    x: Any,
    dtype: Any,
    sigma: Any,
    order: Any,
    mode: Any,
    cval: float,
    truncate: float,
    radius: Any,
    axes: Any,
) -> Any:
    settings = [_for_each(each, axes) for each in (sigma, order, mode, radius)]
    for axis, own_sigma, own_order, own_mode, own_radius in zip(axes, *settings, strict=True):
        if own_sigma > 1e-15:
            x = _gaussian1d(x, dtype, own_sigma, axis, own_order, own_mode, cval, truncate, own_radius)
    return x.astype(dtype)


def _derivative(smoothing: list[int], x: Any, dtype: Any, axis: int, mode: Any, cval: float) -> Any:
    modes = _for_each(mode, range(x.ndim))
    x = _correlate1d(x, dtype, [-1, 0, 1], axis, modes[axis], cval)
    for other in range(x.ndim):
        x = x if other == axis % x.ndim else _correlate1d(x, dtype, smoothing, other, modes[other], cval)
    return x


def _laplace(x: Any, dtype: Any, mode: Any, cval: float, axes: Any) -> Any:
    pairs = zip(axes, _for_each(mode, axes), strict=True)
    return reduce(np.add, [_correlate1d(x, dtype, [1, -2, 1], axis, own, cval) for axis, own in pairs])


def _uniform1d(x: Any, dtype: Any, size: int, axis: int, mode: str, cval: float, origin: int) -> Any:
    if dtype.kind == "b":
        raise _unmatched("that adds up to bools")
    shape, origins = _along(x, axis, size, 1), _along(x, axis, origin, 0)
    if x.dtype.kind in "iu" and x.itemsize <= 2 and size <= _MAX_TAPS and _holds(x.dtype, cval):
        padded = _padded(x, shape, origins, mode, cval).astype(np.int32)
        total = np.lib.stride_tricks.sliding_window_view(padded, size, axis).sum(-1, np.int32)
        return (total // size if x.dtype.kind == dtype.kind == "u" else total / size).astype(dtype)
    # SciPy keeps a running sum, so a NaN or an infinity spoils the rest of its line.
    lines = np.moveaxis(_padded(x.astype(float), shape, origins, mode, cval), axis, 0)
    changes = np.moveaxis(np.concatenate([lines[:size], lines[size:] - lines[:-size]]), 0, axis)
    totals = np.moveaxis(changes.cumsum(axis), axis, 0)[size - 1 :]
    return (np.moveaxis(totals, 0, axis) / size).astype(dtype)


def _extreme1d(
    ufunc: np.ufunc, x: Any, dtype: Any, size: int, axis: int, mode: str, cval: float, origin: int
) -> Any:
    _require_exact(x, dtype)
    padded = _padded(x, _along(x, axis, size, 1), _along(x, axis, origin, 0), mode, cval)
    return ufunc.reduce(np.lib.stride_tricks.sliding_window_view(padded, size, axis), -1)


def _require_exact(x: Any, dtype: Any) -> None:
    if dtype != x.dtype or (x.dtype.kind != "f" and x.itemsize == 8):
        raise _unmatched(f"that takes {x.dtype} through float64 to {dtype}")


def _separable(
    along: Any, x: Any, dtype: Any, size: Any, mode: Any, cval: float, origin: Any, axes: Any
) -> Any:
    for axis, length, own, shift in zip(
        axes, *[_for_each(each, axes) for each in (size, mode, origin)], strict=True
    ):
        x = along(x, dtype, int(length), axis, own, cval, shift) if length > 1 else x
    return x.astype(dtype)


def _extreme(ufunc: np.ufunc, x: Any, dtype: Any, size: Any, footprint: Any, **border: Any) -> Any:
    if footprint is None or np.all(footprint):
        size = size if footprint is None else np.shape(footprint)
        return _separable(partial(_extreme1d, ufunc), x, dtype, size, **border)
    pick = ELEMENTWISE[ufunc.__name__]
    return _picked(lambda rows: reduce(pick, rows[0]), x, dtype, footprint, **border)


def _grey(
    ufunc: np.ufunc, x: Any, dtype: Any, size: Any, footprint: Any, structure: Any, **border: Any
) -> Any:
    """A flat erosion is a minimum, and a flat dilation a maximum under the mirrored footprint."""
    if structure is not None:
        raise _unmatched("with a structure")
    if ufunc is np.maximum:
        extents = _for_each(size, border["axes"]) if footprint is None else np.shape(footprint)
        origins = zip(extents, _for_each(border["origin"], border["axes"]), strict=True)
        border["origin"] = [_mirrored_origin(n, k) for n, k in origins]
        footprint = None if footprint is None else np.flip(footprint)
    return _extreme(ufunc, x, dtype, size, footprint, **border)


def _ranked(
    x: Any, dtype: Any, size: Any, footprint: Any, rank: Any = None, percentile: Any = 50, **border: Any
) -> Any:
    footprint = np.ones(_for_each(size, border["axes"])) if footprint is None else footprint
    count = int(np.count_nonzero(footprint))
    if count > MAX_SORTED_ELEMENTS or (x.ndim == 1 and not np.all(footprint)):
        raise _unmatched("with this footprint")
    if rank is None:
        rank = min(int(count * (percentile + 100.0 * (percentile < 0)) / 100), count - 1)
    return _picked(lambda rows: ranks.ranked(rows, rank % count), x, dtype, footprint, **border)


def _picked(
    pick: Any, x: Any, dtype: Any, footprint: Any, mode: Any, cval: float, origin: Any, axes: Any
) -> Any:
    """`pick` gets the elements under the footprint: in rows if it is a full box, and else as one row."""
    _require_exact(x, dtype)
    footprint, origins = _on_every_axis(x, np.asarray(footprint, bool), origin, axes)
    width = [1, *[n for n in footprint.shape if n > 1]][-1] if footprint.all() else footprint.size

    def formula(items: list[Expr]) -> Any:
        items = [item for item, is_used in zip(items, footprint.flat, strict=True) if is_used]
        return pick([items[start : start + width] for start in range(0, len(items), width)])

    return _over_windows(_padded(x, footprint.shape, origins, mode, cval), footprint.shape, formula)


_FILTERS: dict[str, Callable[..., Any]] = {
    "correlate1d": _correlate1d,
    "convolve1d": _convolve1d,
    "correlate": _correlate,
    "convolve": partial(_correlate, flips=True),
    "gaussian_filter1d": _gaussian1d,
    "gaussian_filter": _gaussian,
    "sobel": partial(_derivative, [1, 2, 1]),
    "prewitt": partial(_derivative, [1, 1, 1]),
    "laplace": _laplace,
    "uniform_filter1d": _uniform1d,
    "uniform_filter": partial(_separable, _uniform1d),
    "minimum_filter1d": partial(_extreme1d, np.minimum),
    "maximum_filter1d": partial(_extreme1d, np.maximum),
    "minimum_filter": partial(_extreme, np.minimum),
    "maximum_filter": partial(_extreme, np.maximum),
    "grey_erosion": partial(_grey, np.minimum),
    "grey_dilation": partial(_grey, np.maximum),
    "median_filter": _ranked,
    "rank_filter": _ranked,
    "percentile_filter": _ranked,
}
"""Each takes the input, the output's dtype, and SciPy's other arguments by name."""


def _real(name: str) -> Any:
    return installed("scipy.ndimage", name)


def _plain(setting: Any) -> Any:
    """With real values for its stand-ins, which the trace is then valid for."""
    if isinstance(setting, list | tuple):
        return [_plain(item) for item in setting]
    if isinstance(setting, str):
        return _SAME_MODES.get(setting, setting)
    return setting_of(setting) if isinstance(setting, Traced | Size) else setting


def _filtered(name: str, *args: Any, **keywords: Any) -> Any:
    x, output, settings = _arguments(name, args, keywords)
    if not isinstance(x, Traced):
        return NotImplemented
    is_array = isinstance(output, np.ndarray)
    if is_array and not (isinstance(output, Traced) and output.shape == x.shape):
        raise _unmatched("into this output")
    dtype = x.dtype if output is None else output.dtype if is_array else np.dtype(output)
    settings = {key: _plain(setting) for key, setting in settings.items()}
    are_numbers = all(is_number(each) and each.isnative for each in (x.dtype, dtype))
    if (
        not are_numbers
        or np.iscomplexobj(settings.get("weights", 0))
        or np.size(settings.get("axes", 0)) == 0
    ):
        raise _unmatched("with these arguments")
    if not x.ndim or any(extent == 0 for extent in x.shape):
        raise _unmatched("of an empty array")
    if _FILTERS[name] is _ranked:
        _require_exact(x, dtype)  # First, since SciPy overruns a 1-D output of a narrower dtype.
    _real(name)(np.zeros((1,) * x.ndim, x.dtype), output=dtype, **settings)  # SciPy checks the arguments.
    result = _applied(name, settings, dtype, x)
    if dtype.kind != "f":
        _probe(name)
    if not is_array:
        return result.copy()
    output[...] = result
    return output


def _arguments(name: str, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    bound = inspect.signature(_real(name)).bind(*args, **keywords)
    bound.apply_defaults()
    return bound.arguments.pop("input"), bound.arguments.pop("output"), bound.arguments


def _applied(name: str, settings: dict[str, Any], dtype: np.dtype[Any], x: Any) -> Any:
    if not (name.endswith("1d") or "axis" in settings):
        axes = range(x.ndim) if settings.get("axes") is None else np.ravel(settings["axes"]).tolist()
        settings = {**settings, "axes": [axis % x.ndim for axis in axes]}
    return _FILTERS[name](x, dtype, **settings)


def _probe(name: str) -> None:
    """Integer outputs show the order of the float64 operations, most of all where the image is flat."""
    real, weights = _real(name), np.array([[0.1, -0.2, 0.3], [0.4, 0.1, 0.3]])
    examples = {"weights": weights.ravel() if name.endswith("1d") else weights, "sigma": 0.7, "size": 3}
    examples |= {"rank": 2, "percentile": 30}
    given = {key: value for key, value in examples.items() if key in inspect.signature(real).parameters}
    form = partial(_applied, name, _arguments(name, [None], given)[2], np.dtype(np.uint8))
    image = noise(12, 12).repeat([1, 7] * 6, 0).repeat([1, 7] * 6, 1)
    require_agreement(f"scipy.ndimage.{name}", partial(real, **given), form, lambda: [[image]])


for _name in _FILTERS:
    traced_form(f"scipy.ndimage:{_name}")(partial(_filtered, _name))
