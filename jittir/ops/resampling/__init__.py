"""`resize`: checks the arguments, and picks the arithmetic that `method` and `match` ask for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jittir.calling.arguments import as_array, as_output
from jittir.ir.index import ZERO, Index, as_index
from jittir.ir.logic import all_of, ge, le
from jittir.ops.fills import channel_axis, exact_fills, fill_formula
from jittir.ops.resampling import filters, opencv, pillow
from jittir.ops.resampling.arithmetic import double
from jittir.ops.resampling.boxes import Resampler, check_boxes, resize_boxes
from jittir.ops.resampling.separable import Span
from jittir.ops.running import NO_FILL, compiled, operand, run
from jittir.ops.sizes import by_axis, integer, one_of
from jittir.trace import Traced
from jittir.trace.borders import MODES
from jittir.trace.dtypes import NumpyType, is_number
from jittir.trace.movement import astype
from jittir.trace.operands import as_traced
from jittir.trace.program import ArrayValue
from jittir.trace.size import as_extent

METHODS = ("nearest", "linear", "cubic", "lanczos", "area")
_FILTERED_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "float32", "float64")
_MAX_EXTENT = 1 << 30
"""The tables hold int32 indices."""
_FEW_CHANNELS = 4
"""A last axis this short fills no vector by itself. As a constant, it is merged with the axis before it."""


class Resampling(NamedTuple):
    method: str
    axes: tuple[int, ...]
    match: str | None = None
    antialias: bool = True
    mode: str | None = None
    """None if there is no box."""
    pins_channels: bool = False
    grows: bool = False
    """Whether linear interpolation is arranged for rows that grow. Either way it serves every size."""


def resize(
    x: Any,
    shape: Any,
    method: str = "linear",
    *,
    axes: Any = None,
    antialias: bool = True,
    box: Any = None,
    mode: str = "edge",
    fill: Any = 0,
    match: str | None = None,
    out: Any = None,
) -> Any:
    """Resample `axes` to `shape`, by "nearest", "linear", "cubic", "lanczos" or "area".

    By default `axes` are the leading ones, and None in `shape` keeps an axis's size. `box` is the part to
    resize: the starts, then the stops. Past the edge it follows `mode` and `fill`. An array of boxes gives a
    leading axis. `match="opencv"` or `"pillow"` gives that library's bits for uint8.
    """
    x = operand(x)
    one_of("method", method, METHODS)
    one_of("mode", mode, MODES)
    if not isinstance(antialias, bool | np.bool_):
        raise TypeError(f"argument antialias: expected True or False, got {antialias!r}")
    sizes = _sizes(x, by_axis("shape", shape, axes, x.ndim), keeps_all=box is not None or match is not None)
    if match is not None:
        _check_match(one_of("match", match, ("opencv", "pillow")), method, x.dtype, len(sizes))
    if method != "nearest" and not (is_number(x.dtype) and x.dtype.name in _FILTERED_TYPES):
        raise TypeError(
            f"argument x: method {method!r} takes {', '.join(_FILTERED_TYPES)}, got {x.dtype}; "
            "convert it with astype, or use 'nearest'"
        )
    operands, is_eager = list(sizes.values()), not isinstance(x, Traced)
    if box is not None:
        operands.append(_boxes(x, box, len(sizes)))
    grows = method == "linear" and not antialias and match is None and _rows_grow(x, sizes)
    settings = Resampling(
        method, tuple(sizes), match, bool(antialias), None if box is None else mode, is_eager, grows
    )
    fill, channels = fill if settings.mode == "constant" else NO_FILL, channel_axis(x.ndim, sizes)
    if method == "nearest" or not is_eager:
        return run(resampled, x, settings, operands, fill, out, channels)
    # `run` would hand the kernel bare bytes, which cannot be averaged.
    if fill is not NO_FILL:
        operands.append(exact_fills(fill, x.dtype, channels))
    function = compiled(resampled, settings, x.ndim, x.itemsize)
    if out is None:
        return function(x, *operands)
    function(x, *operands, out=as_output(out, x.dtype))
    return out


def _sizes(x: Any, wanted: Mapping[int, Any], keeps_all: bool) -> dict[int, Any]:
    """The new size of each axis to be resized. With `keeps_all`, that includes those given as None."""
    sizes = {}
    for axis, size in wanted.items():
        if size is None and not keeps_all:
            continue
        if not _is_at_most(x, 1, x.shape[axis]):
            raise ValueError(f"argument x: axis {axis} of shape {x.shape} is empty, so it cannot be resized")
        sizes[axis] = x.shape[axis] if size is None else integer("shape", size, least=1)
        if not all(_is_at_most(x, side, _MAX_EXTENT) for side in (x.shape[axis], sizes[axis])):
            raise ValueError(
                f"axis {axis} cannot be resized from {x.shape[axis]} to {size}: the limit is 2**30"
            )
    return sizes


def _is_at_most(x: Any, size: Any, limit: Any) -> bool:
    """In a trace, a size may come from an array, as that of a slice can. The kernel then makes the test."""
    if isinstance(x, Traced):
        return x.program.guards.holds(le(as_extent(size), as_extent(limit)))
    return bool(size <= limit)


def _rows_grow(x: Any, sizes: Mapping[int, Any]) -> bool:
    """In a trace this is about the call at hand, and is not guarded."""
    gains = [sizes[axis] - x.shape[axis] for axis in sorted(sizes)[-2:-1]]
    if isinstance(x, Traced):
        gains = [x.program.guards.example(as_extent(gain)) for gain in gains]
    return any(gain > 0 for gain in gains)


def _check_match(match: str, method: str, dtype: NumpyType, count: int) -> None:
    if count != 2:
        raise ValueError(f"match={match!r} resizes two axes, the rows and the columns, got {count}")
    if match == "opencv" and method in ("cubic", "lanczos"):
        raise ValueError(f"match='opencv' has no {method!r}: OpenCV's bits for it differ between processors")
    if method != "nearest" and dtype != np.uint8:
        raise ValueError(f"match={match!r} with method {method!r} needs uint8, got {dtype}")


def _boxes(x: Any, box: Any, count: int) -> Any:
    """`box` in float64, so that one kernel serves boxes of any type."""
    if isinstance(x, Traced):
        box = as_traced(x.program, box)
    else:
        box = as_array("box", box) if hasattr(box, "__dlpack__") else np.asarray(box)
    if box.dtype.kind not in "iuf":
        raise TypeError(f"argument box: expected numbers, got dtype {box.dtype}")
    if box.ndim not in (1, 2) or box.shape[-1] != 2 * count or not count:
        raise ValueError(
            f"argument box: expected {2 * count} numbers, the starts and then the stops, "
            f"or a row of them for each box, got shape {box.shape}"
        )
    return box.astype(np.float64, order="C")


def resampled(value: ArrayValue, settings: Resampling, *operands: Any) -> ArrayValue:
    """`operands` are the size of each axis, then the box if there is one, then the fill if it is needed."""
    guards, dtype, count = value.program.guards, value.dtype, len(settings.axes)
    sizes = dict(zip(settings.axes, operands[:count], strict=True))
    # The caller has checked these. As guards they become facts for the passes.
    guards.holds(all_of([ge(n, 1) for axis, size in sizes.items() for n in (size, value.shape[axis])]))
    may_pin = settings.pins_channels and value.ndim and value.ndim - 1 not in sizes
    if may_pin and guards.holds(le(value.shape[-1], _FEW_CHANNELS)):
        guards.pin(value.shape[-1])
    if settings.method != "nearest":
        value = astype(value, dtype.newbyteorder("="))
    resampler = _resampler(value, settings, sizes)
    if settings.mode is None:
        return astype(resampler.apply(value, whole_spans(value, sizes)), dtype)
    box, *fills = operands[count:]
    rows = box.shape[0] if box.ndim == 2 else as_index(1)
    boxes = box.moved("boxes", (rows, as_index(guards.pin(box.shape[-1]))), lambda point: point[-box.ndim :])
    check_boxes(boxes, needs_whole_pixels=settings.match == "opencv")
    shape = tuple(sizes.get(axis, extent) for axis, extent in enumerate(value.shape))
    border = fill_formula(astype(fills[0], value.dtype), shape) if fills else settings.mode
    batch = astype(resize_boxes(value, sizes, boxes, resampler, border), dtype)
    return batch if box.ndim == 2 else batch.moved("box", shape, lambda point: (ZERO, *point))


def whole_spans(value: ArrayValue, sizes: Mapping[int, Index]) -> list[Span]:
    return [
        Span(axis, size, double(ZERO), double(value.shape[axis]), ZERO, value.shape[axis])
        for axis, size in sizes.items()
    ]


def _resampler(value: ArrayValue, settings: Resampling, sizes: Mapping[int, Index]) -> Resampler:
    method, has_box = settings.method, settings.mode is not None
    if settings.match == "opencv":
        # OpenCV picks its routine for these by the scale, which for a box is known only to the kernel.
        if has_box and method != "nearest" and (method == "area" or not opencv.halves_go_up(value, sizes)):
            raise ValueError(
                "match='opencv' takes a box for 'nearest', or for 'linear' with 1, 3 or 4 channels"
            )
        return Resampler(partial(opencv.resized, method=method))
    if settings.match == "pillow":
        return _as_pillow(value, method, sizes, has_box)
    if method == "nearest":
        return Resampler(filters.nearest)
    if method == "linear" and not settings.antialias:
        return Resampler(partial(filters.interpolated, shares_rows=settings.grows), lambda s: s.like(1))
    chosen = (
        filters.AREA if method == "area" else filters.stretched(*filters.KERNELS[method], settings.antialias)
    )
    apply = partial(filters.filtered, chosen=chosen, in_float64=filters.needs_float64(value, sizes))
    return Resampler(apply, chosen.reach)


def _as_pillow(value: ArrayValue, method: str, sizes: Mapping[int, Index], has_box: bool) -> Resampler:
    if method == "nearest":
        return Resampler(pillow.nearest, lambda scale: scale.like(1), pillow.bounds)
    source = [value.shape[axis] for axis in sizes]
    is_down_first = value.program.guards.holds(pillow.goes_down_first(source, list(sizes.values())))

    def apply(window: ArrayValue, spans: Sequence[Span]) -> ArrayValue:
        changed = [span for span in spans if has_box or span.size != span.extent]
        return pillow.filtered(window, changed if is_down_first else changed[::-1], pillow.FILTERS[method])

    return Resampler(apply, pillow.FILTERS[method].reach, pillow.bounds)
