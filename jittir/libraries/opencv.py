"""Traced forms of OpenCV's calls. Each has OpenCV's own names for its parameters.

The flags are written as numbers, which OpenCV keeps the same in every version.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jittir import ops
from jittir.ir.dtype import FLOAT64
from jittir.ir.logic import all_of, eq, le
from jittir.ir.values import cast
from jittir.libraries.matching import (
    array,
    constant,
    expect,
    has_sides,
    installed,
    integer,
    library_form,
    numbers,
)
from jittir.libraries.probing import noise, require_agreement
from jittir.ops.resampling import filters, opencv, whole_spans
from jittir.ops.resampling.arithmetic import Number
from jittir.trace import Traced
from jittir.trace.operands import as_value
from jittir.trace.size import as_extent

_DTYPES = tuple(map(np.dtype, ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")))
_MAX_CHANNELS = 128
_MAX_SIDE = 1 << 24
_FLOAT_TOLERANCE = 2.0**-20

_METHODS = {0: "nearest", 1: "linear", 3: "area"}
_BORDERS = {0: "constant", 1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}
_BORDER_ISOLATED = 16
"""A flag that changes nothing for a numpy array."""

_ALPHA = 3
_CHANNEL_ORDERS = {
    0: (0, 1, 2, _ALPHA),  # BGR2BGRA
    1: (0, 1, 2),  # BGRA2BGR
    2: (2, 1, 0, _ALPHA),  # BGR2RGBA
    3: (2, 1, 0),  # RGBA2BGR
    4: (2, 1, 0),  # BGR2RGB
    5: (2, 1, 0, _ALPHA),  # BGRA2RGBA
}
_FROM_GRAY = {8: (0, 0, 0), 9: (0, 0, 0, _ALPHA)}
_BLUE_FOR_GRAY = {6: 0, 7: 2, 10: 0, 11: 2}
"""The channel that is blue, for BGR2GRAY, RGB2GRAY, BGRA2GRAY and RGBA2GRAY."""
_GRAY_WEIGHTS, _GRAY_FIXED_WEIGHTS, _GRAY_BITS = (0.114, 0.587, 0.299), (3735, 19235, 9798), 15
"""Of blue, green and red."""


def _image(src: Any, dst: Any = None) -> Traced:
    """As OpenCV sees it, without a channel axis of length 1. The number of channels becomes a constant."""
    x = array(src)
    expect(dst is None, "dst=")
    expect(x.dtype in _DTYPES, f"dtype {x.dtype}")
    expect(x.ndim in (2, 3), f"{x.ndim} dimensions")
    expect(has_sides(x) and 1 <= _channels(x) <= _MAX_CHANNELS, "this shape")
    return x[..., 0] if x.ndim == 3 and _channels(x) == 1 else x


def _channels(x: Traced) -> int:
    return int(x.shape[2]) if x.ndim == 3 else 1


@library_form("cv2:resize")
def resize(src: Any, dsize: Any, dst: Any = None, fx: Any = 0, fy: Any = 0, interpolation: Any = 1) -> Any:
    x, flag = _image(src, dst), constant(interpolation)
    expect(flag in _METHODS, f"interpolation={flag}")
    method = _METHODS[flag]
    is_float = x.dtype == np.float32 and method == "linear"
    expect(method == "nearest" or x.dtype == np.uint8 or is_float, f"{x.dtype} with interpolation={flag}")
    width, height = map(integer, numbers((0, 0) if dsize is None else dsize, 2))
    if width < 1 or height < 1:
        expect(not is_float, "float32 with fx and fy")
        return _resize_by_factors(x, method, flag, *numbers((fy, fx), 2))
    if is_float:
        expect(width <= _MAX_SIDE and height <= _MAX_SIDE, "such a size")
        # OpenCV leaves the others to a routine with less accurate positions.
        expect(_channels(x) in (1, 3, 4) and has_sides(x, 2), "float32 of this shape")
    _probe_resize(method, flag, x.dtype if is_float else np.dtype(np.uint8))
    return _resize_to(x, method, height, width)


def _resize_to(x: Traced, method: str, height: Any, width: Any) -> Any:
    if x.dtype.kind == "f" and method == "linear":
        sizes = {0: as_extent(height), 1: as_extent(width)}
        if x.program.guards.holds(all_of([eq(x.value.shape[axis], size) for axis, size in sizes.items()])):
            return Traced(x.value)
        grows = not x.program.guards.prefers(le(sizes[0], x.value.shape[0]))
        # As in OpenCV, a NaN spoils even the outputs that give it no weight.
        return Traced(filters.interpolated(x.value, whole_spans(x.value, sizes), grows, minds_nans=False))
    return ops.resize(x, (height, width), method, match="opencv")


def _resize_by_factors(x: Traced, method: str, flag: int, *factors: Any) -> Traced:
    """The sizes are rounded, but the positions follow the factors as they were given."""
    factors = tuple(factor if isinstance(factor, float) else float(factor) for factor in factors)
    expect(all(0 < factor < _MAX_SIDE for factor in factors), "factors that are not positive")
    sizes = [round(extent * factor) for extent, factor in zip(x.shape, factors, strict=False)]
    expect(all(1 <= size <= _MAX_SIDE for size in sizes), "factors that give such a size")
    _probe_resize(method, flag, np.dtype(np.uint8))
    if sizes[0] == x.shape[0] and sizes[1] == x.shape[1]:
        return Traced(x.value)
    spans = whole_spans(x.value, dict(enumerate(map(as_extent, sizes))))
    zooms = [Number(cast(FLOAT64, as_value(x.program, factor).at(()))) for factor in factors]
    if method == "nearest":
        return Traced(opencv.nearest(x.value, spans, zooms))
    is_area = method == "area" or (factors[0] == 0.5 and factors[1] == 0.5)
    if not is_area or factors[0] > 1 or factors[1] > 1:
        return Traced(opencv.linear(x.value, spans, zooms, is_area))
    scales = [1 / float(factor) for factor in factors]
    if any(abs(scale - round(scale)) >= np.finfo(float).eps for scale in scales):
        return Traced(opencv.area(x.value, spans, zooms))
    block = [round(scale) for scale in scales]
    expect(all(sizes[k] * block[k] <= x.shape[k] for k in (0, 1)), "blocks that overhang the image")
    return Traced(opencv.block_means(x.value, spans, block))


def _probe_resize(method: str, flag: int, dtype: np.dtype[Any]) -> None:
    def cases() -> Iterator[tuple[Any, ...]]:
        # Wide enough for errors in the positions to show, and with scales that give many exact halves.
        image = noise(30, 1260, 3, dtype=dtype)
        for size in (17, 911), (20, 504), (47, 1373), (7, 1300), (15, 630), (10, 315):
            yield image, *size

    def real(x: Any, height: int, width: int) -> Any:
        return installed("cv2", "resize")(x, (width, height), interpolation=flag)

    def form(x: Traced, height: Any, width: Any) -> Any:
        return _resize_to(_image(x), method, height, width)

    require_agreement(f"cv2.resize ({method}, {dtype})", real, form, cases, _tolerance(dtype))


def _tolerance(dtype: np.dtype[Any]) -> float:
    return _FLOAT_TOLERANCE if dtype.kind == "f" else 0


@library_form("cv2:copyMakeBorder")
def copy_make_border(
    src: Any,
    top: Any,
    bottom: Any,
    left: Any,
    right: Any,
    borderType: Any,
    dst: Any = None,
    value: Any = None,
) -> Any:
    x, flag = _image(src, dst), constant(borderType) & ~_BORDER_ISOLATED
    top, bottom, left, right = widths = [integer(width) for width in (top, bottom, left, right)]
    expect(flag in _BORDERS, f"borderType={flag}")
    expect(all(width >= 0 for width in widths), "a negative width")
    size = top + x.shape[0] + bottom, left + x.shape[1] + right
    return ops.crop(x, (-top, -left), size, _BORDERS[flag], _border_colour(x, value, flag == 0))


def _border_colour(x: Traced, value: Any, is_used: bool) -> Any:
    """OpenCV's Scalar has four numbers. Those that are not given are 0, so a single one fills only blue."""
    given = () if value is None else value if isinstance(value, tuple | list) else (value,)
    expect(len(given) <= 4 and (_channels(x) <= 4 or not is_used), "more than 4 channels")
    colour = [*map(float, numbers(given, len(given))), 0.0, 0.0, 0.0, 0.0][: _channels(x)]
    expect(
        all(abs(each) < 1 << 31 or (x.dtype.kind == "f" and not math.isfinite(each)) for each in colour),
        "this value",
    )
    if x.dtype.kind != "f":
        colour = np.rint(colour).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).tolist()
    return colour if x.ndim == 3 else colour[0]


@library_form("cv2:flip")
def flip(src: Any, flipCode: Any, dst: Any = None) -> Any:
    x, code = _image(src, dst), integer(flipCode)
    return x[:: -1 if code <= 0 else 1, :: -1 if code != 0 else 1].copy()


@library_form("cv2:transpose")
def transpose(src: Any, dst: Any = None) -> Any:
    x = _image(src, dst)
    expect(_channels(x) <= 4, "more than 4 channels")
    return x.swapaxes(0, 1).copy()


@library_form("cv2:rotate")
def rotate(src: Any, rotateCode: Any, dst: Any = None) -> Any:
    x, code = _image(src, dst), constant(rotateCode)
    expect(code in (0, 1, 2), f"rotateCode={code}")
    expect(_channels(x) <= 4, "more than 4 channels")
    return np.rot90(x, 3 - code).copy()


@library_form("cv2:split")
def split(m: Any, mv: Any = None) -> tuple[Any, ...]:
    return tuple(plane.copy() for plane in _planes(_image(m, mv)))


def _planes(x: Traced) -> list[Any]:
    return [x[..., k] for k in range(_channels(x))] if x.ndim == 3 else [x]


@library_form("cv2:merge")
def merge(mv: Any, dst: Any = None) -> Any:
    expect(isinstance(mv, tuple | list) and mv, "anything but a list of images")
    first, *others = planes = [plane for each in mv for plane in _planes(_image(each, dst))]
    are_alike = all(plane.dtype == first.dtype and plane.shape == first.shape for plane in others)
    expect(are_alike and len(planes) <= _MAX_CHANNELS, "images that do not go together")
    return np.stack(planes, axis=-1).copy() if others else first.copy()


@library_form("cv2:LUT")
def look_up(src: Any, lut: Any, dst: Any = None) -> Any:
    x, table = _image(src, dst), array(lut)
    expect(x.dtype == np.uint8 and table.dtype in _DTYPES, f"{x.dtype} and a table of {table.dtype}")
    shape = tuple(map(int, table.shape))
    expect(
        shape[:2] in ((256,), (1, 256), (256, 1)) and shape[2:] in ((), (1,), (_channels(x),)), "this table"
    )
    if table.size == 256:
        return table.reshape(256)[x].copy()
    columns = table.reshape(256, -1)
    return np.stack([columns[:, k][plane] for k, plane in enumerate(_planes(x))], axis=-1).copy()


@library_form("cv2:cvtColor")
def convert_colour(src: Any, code: Any, dst: Any = None, dstCn: Any = 0) -> Any:
    x, code = _image(src, dst), constant(code)
    expect(x.dtype in (np.uint8, np.uint16, np.float32), f"dtype {x.dtype}")
    expect(constant(dstCn) == 0, "dstCn=")
    expect(code in (*_CHANNEL_ORDERS, *_FROM_GRAY, *_BLUE_FOR_GRAY), f"code {code}")
    expect(_channels(x) in ((1,) if code in _FROM_GRAY else (3, 4)), "this number of channels")
    if code in _BLUE_FOR_GRAY:
        _probe_gray(x.dtype)
        return _gray(x, _BLUE_FOR_GRAY[code])
    order = (_CHANNEL_ORDERS | _FROM_GRAY)[code]
    if order == (2, 1, 0):
        return x[..., 2::-1].copy()
    planes = _planes(x)
    opaque = np.full_like(planes[0], 1 if x.dtype.kind == "f" else np.iinfo(x.dtype).max)
    return np.stack([planes[k] if k < len(planes) else opaque for k in order], axis=-1).copy()


def _gray(x: Traced, blue_channel: int) -> Any:
    blue, green, red = (x[..., k] for k in (blue_channel, 1, 2 - blue_channel))

    def weighted(weights: tuple[Any, ...], widened: Callable[[Any], Any]) -> Any:
        return widened(blue) * weights[0] + widened(green) * weights[1] + widened(red) * weights[2]

    if x.dtype.kind == "f":
        return weighted(_GRAY_WEIGHTS, lambda plane: plane).copy()
    total = weighted(_GRAY_FIXED_WEIGHTS, lambda plane: plane.astype(np.int32))
    return ((total + (1 << (_GRAY_BITS - 1))) >> _GRAY_BITS).astype(x.dtype, order="C")


def _probe_gray(dtype: np.dtype[Any]) -> None:
    require_agreement(
        f"cv2.cvtColor (to gray, {dtype})",
        lambda x: installed("cv2", "cvtColor")(x, 6),
        lambda x: _gray(_image(x), 0),
        lambda: [[noise(100, 203, 3, dtype=dtype) * (255 if dtype.itemsize == 2 else 1)]],
        _tolerance(dtype),
    )
