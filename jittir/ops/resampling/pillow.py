"""Pillow's arithmetic for `Image.resize`: 22-bit weights, and a uint8 image between the two passes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from jittir.ir.dtype import FLOAT32, FLOAT64, INT32, DType
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.ir.logic import all_of, gt, lt
from jittir.ir.stmt import For
from jittir.ir.values import const
from jittir.ops.resampling.arithmetic import Number
from jittir.ops.resampling.bands import in_bands
from jittir.ops.resampling.filters import KERNELS, Filter, normalised_taps, sinc, stretched
from jittir.ops.resampling.separable import Span, Sum, Taps, element, picked, stage, stored, weighted_sum
from jittir.trace.dtypes import ir_type
from jittir.trace.program import ArrayValue, Point, Program, store

_WEIGHT_BITS = 22
_UINT16 = DType("uint", 16)
_ALPHA = as_index(3)


def _box(x: Number) -> Number:
    return x.like(1).where(all_of([x > -0.5, x <= 0.5]), 0)


def _hamming(x: Number) -> Number:
    # Pillow's two coefficients are float32 constants.
    window = (x * math.pi).cos() * float(np.float32(0.46)) + float(np.float32(0.54))
    return (sinc(x) * window).where(abs(x) < 1, 0).where(x.differs_from(0), 1)


FILTERS = {
    **{name: stretched(*kernel) for name, kernel in KERNELS.items()},
    "area": stretched(_box, 0.5)._replace(spare_taps=1),
    "hamming": stretched(_hamming, 1),
}


def bounds(start: Number, stop: Number) -> tuple[Number, Number]:
    """The start and length of a box, which Pillow holds in float32."""
    start, stop = start.to(FLOAT32), stop.to(FLOAT32)
    return start.to(FLOAT64), (stop - start).to(FLOAT64)


def goes_down_first(source: Sequence[Index], target: Sequence[Index]) -> Expr:
    """Whether Pillow 13 makes the vertical pass first: the height loses over twice what the width does."""
    rows_lost, columns_lost = source[0] - target[0], source[1] - target[1]
    return all_of([gt(rows_lost, 0), gt(rows_lost, 2 * columns_lost)])


def filtered(value: ArrayValue, spans: Sequence[Span], chosen: Filter) -> ArrayValue:
    """A pass for each of `spans`, in their order."""
    axes = [span.axis for span in spans]
    for taps in [normalised_taps(value.program, span, chosen, INT32, _quantised) for span in spans]:
        value = in_bands(value, taps.axis, axes, partial(_fixed_point_pass, taps))
    return value


def _quantised(weight: Number) -> Number:
    return weight * (1 << _WEIGHT_BITS) + weight.like(-0.5).where(weight < 0, 0.5)


def _fixed_point_pass(taps: Taps, value: ArrayValue) -> ArrayValue:
    half = Number(const(INT32, 1 << (_WEIGHT_BITS - 1)))
    how = Sum(half, ir_type(value.dtype), finished=lambda total, _: (total >> _WEIGHT_BITS).clamp(0, 255))
    return weighted_sum(value, taps, how)


def premultiplied(value: ArrayValue) -> ArrayValue:
    """RGBA with the colours multiplied by alpha, so that those of transparent pixels do not bleed."""

    def formula(point: Point) -> Expr:
        pixel, alpha = (element(value, *point[:-1], k).to(_UINT16) for k in (point[-1], _ALPHA))
        product = pixel * alpha.where(lt(point[-1], _ALPHA), 255) + 128
        return ((product + (product >> 8)) >> 8).to(ir_type(value.dtype)).expr

    return stored(value.program, "premultiplied", value.shape, value.dtype, formula)


def unpremultiplied(value: ArrayValue) -> ArrayValue:
    def formula(*point: Index) -> Number:
        pixel, alpha = (element(value, *point[:-1], k) for k in (point[-1], _ALPHA))
        divisor = alpha.where(alpha.differs_from(0), 255).where(lt(point[-1], _ALPHA), 255)
        # Both numbers are small, so the float32 quotient never rounds up to a whole number.
        return (pixel.to(FLOAT32) * 255 / divisor.to(FLOAT32)).to(INT32).min(255)

    return stage(value.program, "unpremultiplied", value.shape, ir_type(value.dtype), formula)


def nearest(value: ArrayValue, spans: Sequence[Span]) -> ArrayValue:
    return picked(value, {span.axis: _stepped_positions(value.program, span) for span in spans})


def _stepped_positions(program: Program, span: Span) -> ArrayValue:
    """Pillow adds the scale once for each pixel, and the rounding of that sum decides ties."""
    centres = stage(program, "centre", [span.size], FLOAT64, lambda _: span.centre(ZERO))
    i = IndexVar("i")
    program.emit(
        For(i, span.size - 1, store(centres, [i.index + 1], (element(centres, i.index) + span.scale).expr))
    )
    return stage(
        program, "position", [span.size], INT32, lambda i: span.position(element(centres, i).floor())
    )
