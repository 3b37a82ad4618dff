"""OpenCV's arithmetic for `cv2.resize`, which has a routine for each kind of scale.

`zooms` are OpenCV's `fy` and `fx`: output pixels for each source pixel. They are the ratios of the sizes
unless the caller gave factors, from which the sizes were then rounded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from jittir.ir.dtype import FLOAT32, FLOAT64, INT32, DType
from jittir.ir.index import Index, as_index
from jittir.ir.logic import all_of, eq, le
from jittir.ir.values import const
from jittir.limits import MAX_UNROLLED_TERMS
from jittir.ops.resampling.arithmetic import Number, double
from jittir.ops.resampling.bands import in_bands
from jittir.ops.resampling.separable import (
    Span,
    Sum,
    Taps,
    element,
    picked,
    rounded,
    stage,
    summed,
    tap_windows,
    weighted_sum,
)
from jittir.trace.borders import Border
from jittir.trace.dtypes import ir_type
from jittir.trace.movement import replaced
from jittir.trace.program import ArrayValue, Point, Program

_INT16 = DType("int", 16)
_WEIGHT_ONE = 1 << 11
_LEAST_OVERLAP = 1e-3
"""OpenCV's area filter leaves out a pixel that it covers by no more than this."""


def resized(value: ArrayValue, spans: Sequence[Span], method: str) -> ArrayValue:
    """`cv2.resize` to a given size. `spans` are the rows and the columns."""
    guards, zooms = value.program.guards, [double(span.size) / double(span.extent) for span in spans]
    if method == "nearest":
        return nearest(value, spans, zooms)
    is_halved = all_of([eq(span.extent, 2 * span.size) for span in spans])
    # OpenCV halves an image by INTER_AREA. Where that rounds halves up, it gives the same bits as linear.
    if method == "linear" and (
        halves_go_up(value, [span.axis for span in spans]) or not guards.holds(is_halved)
    ):
        return linear(value, spans, zooms, is_area=False)
    if not guards.holds(all_of([le(span.size, span.extent) for span in spans])):
        return linear(value, spans, zooms, is_area=True)
    if guards.holds(all_of([eq(span.extent % span.size, 0) for span in spans])):
        return block_means(value, spans, [guards.pin(span.extent // span.size) for span in spans])
    return area(value, spans, zooms)


def halves_go_up(value: ArrayValue, axes: Iterable[int]) -> bool:
    """Whether OpenCV's vector code for 2x2 blocks takes this many channels. Its other code rounds to even."""
    has_channels = value.ndim > max(axes) + 1
    return not has_channels or value.program.guards.pin(value.shape[-1]) in (1, 3, 4)


def _position(span: Span, pixel: Number) -> Number:
    """OpenCV sees only the array at hand, so its pixels count from there."""
    return pixel.clamp(0, double(span.extent - 1)).to(INT32)


def nearest(value: ArrayValue, spans: Sequence[Span], zooms: Sequence[Number]) -> ArrayValue:
    def table(span: Span, zoom: Number) -> ArrayValue:
        return stage(
            value.program, "position", [span.size], INT32, lambda i: _position(span, double(i) * (1 / zoom))
        )

    return picked(value, {span.axis: table(span, zoom) for span, zoom in zip(spans, zooms, strict=True)})


def linear(value: ArrayValue, spans: Sequence[Span], zooms: Sequence[Number], is_area: bool) -> ArrayValue:
    """Rows are resized in width to 15-bit integers, and two of them are then blended.

    `is_area` gives INTER_AREA for an image that grows along an axis, which differs only in its weights.
    """
    (rows, columns), program = spans, value.program

    def table(
        name: str, span: Span, dtype: DType, formula: Callable[[Index], Number]
    ) -> Callable[[Point], Number]:
        stored = stage(program, name, [span.size], dtype, formula)
        return lambda point: element(stored, point[span.axis])

    def weights(span: Span, fraction: Callable[[Index], Number]) -> list[Callable[[Point], Number]]:
        shares = [lambda i: 1 - fraction(i), fraction]
        return [table("weight", span, _INT16, partial(_fixed_point, share)) for share in shares]

    row, column = (partial(_split, zoom, is_area) for zoom in zooms)

    def column_fraction(i: Index) -> Number:
        # Past the edge a column gets weight 0, whereas a row is read twice. The two round differently.
        before, fraction = column(i)
        return fraction.where(before >= 0, 0).where(before < double(columns.extent - 1), 0)

    left = table("left", columns, INT32, lambda i: _position(columns, column(i)[0]))
    right = table("right", columns, INT32, lambda i: _position(columns, column(i)[0] + 1))
    upper = table("upper", rows, INT32, lambda i: row(i)[0])
    column_weights, row_weights = weights(columns, column_fraction), weights(rows, lambda i: row(i)[1])

    def across(*point: Index) -> Number:
        first, second = (
            element(value, *replaced(point, columns.axis, side(point).index)).to(INT32)
            * weight(point).to(INT32)
            for side, weight in zip((left, right), column_weights, strict=True)
        )
        return (first + second) >> 4

    wide = stage(program, "across", replaced(value.shape, columns.axis, columns.size), _INT16, across)

    def down(*point: Index) -> Number:
        def part(k: int) -> Number:
            source = replaced(point, rows.axis, Border("edge", rows.extent).near(upper(point).index + k))
            return (element(wide, *source).to(INT32) * row_weights[k](point).to(INT32) >> 16).to(_INT16)

        return (part(0) + part(1) + 2) >> 2

    return stage(program, "down", replaced(wide.shape, rows.axis, rows.size), ir_type(value.dtype), down)


def _split(zoom: Number, is_area: bool, i: Index) -> tuple[Number, Number]:
    """The pixel before output `i`, and the float32 weight of the pixel after it."""
    if is_area:
        before = (double(i) * (1 / zoom)).floor()
        overhang = (double(i + 1) - (before + 1) * zoom).to(FLOAT32)
        return before, (overhang - overhang.floor()).where(overhang > 0, 0)
    centre = ((double(i) + 0.5) * (1 / zoom) - 0.5).to(FLOAT32)
    return centre.floor().to(FLOAT64), centre - centre.floor()


def _fixed_point(share: Callable[[Index], Number], i: Index) -> Number:
    return (share(i) * _WEIGHT_ONE).rint()


def block_means(value: ArrayValue, spans: Sequence[Span], block: Sequence[int]) -> ArrayValue:
    """INTER_AREA for whole scales."""
    (rows, columns), (height, width) = spans, block
    dtype, zero = ir_type(value.dtype), Number(const(INT32, 0))
    rounds_up = height == width == 2 and halves_go_up(value, [span.axis for span in spans])
    share = float(np.float32(1) / np.float32(height * width))

    def mean(total: Number, _: Point) -> Number:
        return (total + 2) >> 2 if rounds_up else rounded(total.to(FLOAT32) * share, dtype)

    def along(array: ArrayValue, span: Span, count: int, how: Sum) -> ArrayValue:
        def term(point: Point, k: Index) -> Number:
            return element(array, *replaced(point, span.axis, point[span.axis] * count + k)).to(INT32)

        shape, is_few = replaced(array.shape, span.axis, span.size), count <= MAX_UNROLLED_TERMS
        return summed(value.program, "block_sum", shape, as_index(count), how, term, is_few)

    return along(
        along(value, rows, height, Sum(zero, INT32)), columns, width, Sum(zero, dtype, finished=mean)
    )


def area(value: ArrayValue, spans: Sequence[Span], zooms: Sequence[Number]) -> ArrayValue:
    """INTER_AREA for an image that grows along neither axis: float32 sums, across and then down."""
    down, across = (
        _area_taps(value.program, span, 1 / zoom) for span, zoom in zip(spans, zooms, strict=True)
    )

    dtype, zero = ir_type(value.dtype), Number(const(FLOAT32, 0))
    wide = in_bands(
        value, across.axis, (down.axis, across.axis), lambda x: weighted_sum(x, across, Sum(zero, FLOAT32))
    )
    return weighted_sum(wide, down, Sum(zero, dtype, finished=lambda total, _: rounded(total, dtype)))


def _area_taps(program: Program, span: Span, scale: Number) -> Taps:
    first, count = tap_windows(
        program, span, scale + 1, lambda i: (double(i) * scale).floor() + double(span.origin)
    )

    def weight(k: Index, i: Index) -> Number:
        pixel, start = element(first, i).to(FLOAT64) + double(k), double(i) * scale
        stop, footprint = start + scale, scale.min(double(span.extent) - start)
        # The pixels from `whole` up to `last` are covered whole, and one on each side may be in part.
        last = stop.floor().min(double(span.extent - 1))
        whole = start.ceil().min(last)
        head = (whole - start).where(whole - start > _LEAST_OVERLAP, 0)
        tail = (stop - last).min(1).min(footprint).where(stop - last > _LEAST_OVERLAP, 0)
        before_last = scale.like(1).where(pixel >= whole, head.where(pixel.equals(whole - 1), 0))
        return before_last.where(pixel < last, tail.where(pixel.equals(last), 0)) / footprint

    return Taps(span.axis, first, stage(program, "weights", (count, span.size), FLOAT32, weight))
