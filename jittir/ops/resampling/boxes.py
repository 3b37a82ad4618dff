"""Resizes each of an array of boxes, in a loop whose sizes come from the box.

    for each box:
        window = the pixels that the filter reaches from it, made up by `mode` where they lie past the edge
        result[box] = the window, resized

So the work and the scratch follow the size of the box, and not that of the image.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jittir.ir.dtype import INT32
from jittir.ir.expr import Expr
from jittir.ir.index import ONE, ZERO, Index, as_index
from jittir.ir.logic import TRUE, all_of, in_range, maximum, select
from jittir.ir.stmt import Assert
from jittir.ops.resampling.arithmetic import Number, double
from jittir.ops.resampling.separable import Span, element
from jittir.trace.borders import Border
from jittir.trace.program import ArrayValue, Formula, Point, block, store

_MAX_COORDINATE = 1 << 28
"""The tables hold int32 indices, which must reach past both ends of a box by the filter's width."""


class Resampler(NamedTuple):
    """One way to resize."""

    apply: Callable[[ArrayValue, Sequence[Span]], ArrayValue]
    reach: Callable[[Number], Number] = lambda scale: scale.like(0)
    """How far outside a box it reads, given the scale."""
    bounds: Callable[[Number, Number], tuple[Number, Number]] = lambda start, stop: (start, stop - start)
    """The start and length that it takes a box to have, given its start and stop."""


def check_boxes(boxes: ArrayValue, needs_whole_pixels: bool) -> None:
    """Every box is checked before any is resized, so that a bad one leaves the output as it was."""
    count, axes = boxes.shape[0], boxes.shape[1].constant // 2

    def require(expected: str, test: Callable[[Number, Number], list[Expr]]) -> None:
        def check(point: Point) -> Assert:
            ends = [element(boxes, point[0], as_index(k)) for k in range(2 * axes)]
            holds = all_of([each for k in range(axes) for each in test(ends[k], ends[axes + k])])
            return Assert(
                holds, (f"argument box: expected {expected}, but box ", point[0], " has not"), "ValueError"
            )

        boxes.program.require("check_boxes", [count], check)

    require(
        "finite coordinates, none NaN or beyond 2**28",
        lambda *ends: [abs(end) <= _MAX_COORDINATE for end in ends],
    )
    require("each stop after its start", lambda start, stop: [start < stop])
    if needs_whole_pixels:
        require("whole pixels, for match='opencv'", lambda *ends: [end.equals(end.floor()) for end in ends])


def resize_boxes(
    value: ArrayValue,
    sizes: Mapping[int, Index],
    boxes: ArrayValue,
    resampler: Resampler,
    border: str | Formula,
) -> ArrayValue:
    """`boxes` has a row of starts and stops for each result. `border` is a mode, or a formula for fills."""
    program = value.program
    shape = [sizes.get(axis, extent) for axis, extent in enumerate(value.shape)]
    result = program.temporary("boxes", (boxes.shape[0], *shape), value.dtype)
    which, spans = program.open_loop(boxes.shape[0], key=result).var.index, []
    for k, (axis, size) in enumerate(sizes.items()):
        start, stop = (element(boxes, which, as_index(end)) for end in (k, len(sizes) + k))
        span = Span(axis, size, *resampler.bounds(start, stop), ZERO, value.shape[axis])
        low, high = _window(span, resampler.reach(span.scale), double(span.extent))
        origin = program.let("origin", low.to(INT32).index, ZERO, lambda _: TRUE)
        extent = program.let("extent", (high - low).to(INT32).index, span.extent, lambda _: TRUE)
        spans.append(span._replace(origin=origin, extent=maximum(extent, ONE)))
    resized = resampler.apply(_cut(value, spans, border), spans)
    program.emit(block("boxes", shape, lambda point: store(result, (which, *point), resized.at(point))))
    program.close_loop()
    return result


def _window(span: Span, reach: Number, extent: Number) -> tuple[Number, Number]:
    """The pixels to read. They stop at an edge of the image, unless the box itself crosses that edge."""
    stop = span.start + span.length
    low, high = (span.start - reach).floor(), (stop + reach).ceil()
    return low.max(0).where(span.start >= 0, low), high.min(extent).where(stop <= extent, high)


def _cut(value: ArrayValue, spans: Sequence[Span], border: str | Formula) -> ArrayValue:
    shape = list(value.shape)
    for span in spans:
        shape[span.axis] = span.extent

    def formula(point: Point) -> Expr:
        source = list(point)
        for axis, _, _, _, origin, _ in spans:
            source[axis] += origin
            if isinstance(border, str):
                edge = Border(border, value.shape[axis])
                source[axis] = edge.near(source[axis]) if border == "edge" else edge.anywhere(source[axis])
        if isinstance(border, str):
            return value.at(source)
        is_inside = all_of([in_range(source[span.axis], value.shape[span.axis]) for span in spans])
        return select(is_inside, value.at(source), border(point))

    return value.program.stage("window", shape, value.dtype, formula)
