"""The filters, and jittir's own resize, which applies them in floating point."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from jittir.ir.dtype import FLOAT32, FLOAT64, INT32, DType
from jittir.ir.index import ZERO, Index
from jittir.ir.logic import all_of, le
from jittir.ir.values import binary, const
from jittir.ops.resampling.arithmetic import Number, double
from jittir.ops.resampling.bands import in_bands
from jittir.ops.resampling.separable import (
    Span,
    Sum,
    Taps,
    clamped,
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

_MAX_FLOAT32_SHRINK = 1024
"""Shrinking by more than this sums so many taps that float32 would lose the last bit of a uint8."""
_LEAST_AREA = 2.0**-20
"""A narrower footprint, in source pixels, could round to no overlap with any of them."""


class Filter(NamedTuple):
    """Both functions take the scale, and measure in source pixels from the centre of an output."""

    reach: Callable[[Number], Number]
    """The distance beyond which every weight is 0."""
    weight: Callable[[Number, Number], Number]
    """The weight at a signed distance within that reach, before it is normalised."""
    spare_taps: int = 0
    """A filter that is not 0 at its reach needs one, for when rounding takes in a pixel at each end."""
    is_fixed: bool = False
    """Whether its reach is the same at every scale."""


def stretched(kernel: Callable[[Number], Number], radius: float, antialias: bool = True) -> Filter:
    """An interpolation kernel as a filter. With `antialias`, shrinking widens it by the scale."""

    def stretch(scale: Number) -> Number:
        return scale.max(1) if antialias else scale.like(1)

    return Filter(
        lambda scale: stretch(scale) * radius,
        lambda x, scale: kernel(x * (1 / stretch(scale))),
        is_fixed=not antialias,
    )


def _triangle(x: Number) -> Number:
    return (1 - abs(x)).max(0)


def _catmull_rom(x: Number) -> Number:
    """Keys' cubic with a = -0.5."""
    x = abs(x)
    inner = (x * 1.5 - 2.5) * x * x + 1
    outer = (((x - 5) * x + 8) * x - 4) * -0.5
    return inner.where(x < 1, outer.where(x < 2, 0))


def sinc(x: Number) -> Number:
    angle = x * math.pi
    return (angle.sin() / angle).where(x.differs_from(0), 1)


def _lanczos(x: Number) -> Number:
    # sin(pi * k) is not quite 0, which would let a NaN spread when nothing is resized.
    at_whole_numbers = x.like(1).where(x.equals(0), 0)
    return (sinc(x) * sinc(x / 3)).where(abs(x) < 3, 0).where(x.differs_from(x.rint()), at_whole_numbers)


def _half_footprint(scale: Number) -> Number:
    return scale.max(_LEAST_AREA) * 0.5


def _overlap(x: Number, scale: Number) -> Number:
    """How much of the pixel at `x` lies under the output."""
    return (_half_footprint(scale) + 0.5 - abs(x)).clamp(0, scale.clamp(_LEAST_AREA, 1))


KERNELS = {"linear": (_triangle, 1), "cubic": (_catmull_rom, 2), "lanczos": (_lanczos, 3)}
"""Each with its radius."""
AREA = Filter(lambda scale: _half_footprint(scale) + 0.5, _overlap)


def normalised_taps(
    program: Program, span: Span, chosen: Filter, dtype: DType, quantised: Callable[[Number], Number]
) -> Taps:
    """The weights of the pixels that exist, divided by their sum in float64 and then `quantised`."""
    reach = chosen.reach(span.scale)

    def lowest(i: Index) -> Number:
        return (span.centre(i) - reach + 0.5).floor()

    first, count = tap_windows(program, span, reach * 2 + chosen.spare_taps, lowest, chosen.is_fixed)

    def raw_weight(k: Index, i: Index) -> Number:
        pixel = element(first, i).to(FLOAT64) + double(span.origin) + double(k)
        stop = (span.centre(i) + reach + 0.5).floor().min(double(span.origin + span.extent))
        is_reached = all_of([pixel >= lowest(i).max(double(span.origin)), pixel < stop])
        return chosen.weight(pixel - span.centre(i) + 0.5, span.scale).where(is_reached, 0)

    raw = stage(program, "filter", (count, span.size), FLOAT64, raw_weight)
    total = summed(
        program,
        "filter_sum",
        [span.size],
        count,
        Sum(double(ZERO), FLOAT64),
        lambda i, k: element(raw, k, *i),
        chosen.is_fixed,
    )

    def weight(k: Index, i: Index) -> Number:
        return quantised(element(raw, k, i) / element(total, i).where(element(total, i).differs_from(0), 1))

    return Taps(span.axis, first, stage(program, "weights", raw.shape, dtype, weight), chosen.is_fixed)


def nearest(value: ArrayValue, spans: Sequence[Span]) -> ArrayValue:
    return picked(value, {span.axis: _under_centres(value.program, span) for span in spans})


def _under_centres(program: Program, span: Span) -> ArrayValue:
    """`(2 * i + 1) * n // (2 * m)`. The division is correctly rounded, so whole numbers come out exact."""

    def position(i: Index) -> Number:
        return span.position((span.start + double(2 * i + 1) * span.length / double(2 * span.size)).floor())

    return stage(program, "centre", [span.size], INT32, position)


def interpolated(
    value: ArrayValue, spans: Sequence[Span], shares_rows: bool, minds_nans: bool = True
) -> ArrayValue:
    """Linear interpolation between two pixels, whose weights need no normalising.

    Inner axes go first, so that only the rows that are read are computed. If several rows of the result
    are expected to share them, they are stored. The bits are the same either way.
    """
    program, dtype = value.program, ir_type(value.dtype)
    work, shape = FLOAT64 if dtype.itemsize == 8 else FLOAT32, value.shape
    source: Callable[..., Number] = partial(element, value)
    for k, span in enumerate(sorted(spans, key=lambda span: span.axis, reverse=True)):
        if k > (0 if shares_rows else 1):
            source = partial(element, stage(program, "blend", shape, work, source))
        source = _between_two(program, source, span, work, k == 0, minds_nans and dtype.kind == "float")
        shape = replaced(shape, span.axis, span.size)
    return stage(program, "blend", shape, dtype, lambda *point: rounded(source(*point).to(work), dtype))


def _between_two(
    program: Program, source: Callable[..., Number], span: Span, work: DType, is_inner: bool, minds_nans: bool
) -> Callable[..., Number]:
    def table(name: str, dtype: DType, of: Callable[[Number], Number]) -> ArrayValue:
        return stage(program, name, [span.size], dtype, lambda i: of(span.centre(i) - 0.5))

    before = table("before", INT32, lambda position: position.floor() - double(span.origin))
    fraction = table("fraction", work, lambda position: position - position.floor())
    rest = table("rest", work, lambda position: 1 - (position - position.floor()))

    sides = [table("side", INT32, lambda position: span.position(position.floor()))]
    sides += [table("side", INT32, lambda position: span.position(position.floor() + 1))]

    def tap(i: Index, k: int) -> Index:
        """A clamp costs too much for each pixel. For each row, it shows that the two are neighbours."""
        if is_inner:
            return element(sides[k], i).index
        return Border("edge", span.extent).near(element(before, i).index + k)

    def blend(*point: Index) -> Number:
        i = point[span.axis]
        first, second = (source(*replaced(point, span.axis, tap(i, k))).to(work) for k in (0, 1))
        weight = element(fraction, i)
        if not minds_nans:
            return first + (second - first) * weight
        # A difference would make NaN of an infinity, and a weight of 0 would spread one.
        is_mixed = binary("and", weight.differs_from(0), first.differs_from(second))
        return (first * element(rest, i) + second * weight).kept(is_mixed, first)

    return blend


def needs_float64(value: ArrayValue, sizes: Mapping[int, Index]) -> bool:
    """Whether the sums of a resize to `sizes` are to be kept in float64."""
    is_moderate = all_of([le(value.shape[axis], size * _MAX_FLOAT32_SHRINK) for axis, size in sizes.items()])
    return value.dtype.itemsize == 8 or not value.program.guards.prefers(is_moderate)


def filtered(value: ArrayValue, spans: Sequence[Span], chosen: Filter, in_float64: bool) -> ArrayValue:
    """A pass for each axis.

    Outer axes go first, since they read whole vectors and leave less to transpose. A fixed filter gathers
    along the innermost axis, and does that first where the pixels are narrower than the sums.
    """
    dtype, zero = ir_type(value.dtype), Number(const(FLOAT64 if in_float64 else FLOAT32, 0))
    spans = sorted(spans, key=lambda span: span.axis, reverse=chosen.is_fixed and dtype.itemsize <= 2)
    axes, program = [span.axis for span in spans], value.program
    tables = [normalised_taps(program, span, chosen, zero.expr.dtype, lambda w: w) for span in spans]
    centres = [_under_centres(program, span) for span in spans]

    def one_pass(k: int, source: ArrayValue) -> ArrayValue:
        target = dtype if k == len(spans) - 1 else zero.expr.dtype
        how = Sum(zero, target, finished=lambda total, _: rounded(total, target))
        if dtype.itemsize > 1:
            how = _in_differences(how, source, tables[k], centres[k], may_be_nan=dtype.kind == "float")
        return weighted_sum(source, tables[k], how)

    for k, axis in enumerate(axes):
        value = one_pass(k, value) if chosen.is_fixed else in_bands(value, axis, axes, partial(one_pass, k))
    return value


def _in_differences(plain: Sum, value: ArrayValue, taps: Taps, centres: ArrayValue, may_be_nan: bool) -> Sum:
    """A sum that weighs each pixel's difference from one in the middle.

    Rounded weights do not add up to exactly 1, so a plain sum would not keep a constant image constant.
    """
    dtype = plain.initial.expr.dtype

    def base(point: Point) -> Number:
        if taps.is_fixed:
            pixel = taps.pixel(value, point, taps.weights.shape[0] // 2 - 1).to(dtype)
        else:
            centre = clamped(element(centres, point[taps.axis]).index, value.shape[taps.axis])
            pixel = element(value, *replaced(point, taps.axis, centre)).to(dtype)
        return pixel.kept(abs(pixel) < math.inf, 0) if may_be_nan else pixel

    def product(pixel: Number, weight: Number, point: Point) -> Number:
        term = (pixel - base(point)) * weight
        # 0 times NaN is NaN, which would spread to outputs whose filter does not reach it.
        return term.kept(weight.differs_from(0), 0) if may_be_nan else term

    return plain._replace(product=product, finished=lambda total, at: plain.finished(base(at) + total, at))
