"""The one op behind every pad and crop: move the edges of an array outwards or inwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from jittir.ir.index import ZERO
from jittir.ir.logic import all_of, ge
from jittir.trace.borders import pad_by_mode, pad_with_constants
from jittir.trace.program import ArrayValue


class PadSettings(NamedTuple):
    mode: str
    axes: range
    """The axes whose widths are run-time values. The others are not padded, so their loops can merge."""
    may_crop: bool = False


def pad_arguments(
    mode: str, widths: Sequence[Sequence[Any]], may_crop: bool = False
) -> tuple[PadSettings, list[Any]]:
    """The settings and operands of `bordered`.

    Each set of axes needs its own kernel, so the padded ones are widened to a run of at least two.
    """
    moved = [axis for axis, pair in enumerate(widths) if any(type(w) is not int or w for w in pair)]
    axes = range(max(min(moved[0], moved[-1] - 1), 0), moved[-1] + 1) if moved else range(0)
    return PadSettings(mode, axes, may_crop), [width for axis in axes for width in widths[axis]]


def bordered(value: ArrayValue, borders: PadSettings, *operands: Any) -> ArrayValue:
    """`operands` are two widths for each axis, then the fills: none, one for all, or two for each axis."""
    guards, count = value.program.guards, 2 * len(borders.axes)
    given, fills = operands[:count], [fill.at(()) for fill in operands[count:]]
    widths = [(ZERO, ZERO)] * value.ndim
    for axis, before, after in zip(borders.axes, given[::2], given[1::2], strict=True):
        widths[axis] = before, after
    # The caller has checked these. As guards they become facts for the passes.
    extents = [before + extent + after for extent, (before, after) in zip(value.shape, widths, strict=True)]
    guards.holds(all_of([ge(size, 0) for size in (extents if borders.may_crop else given)]))
    if borders.mode != "constant":
        return pad_by_mode(value, widths, borders.mode)
    sides = fills * count if len(fills) == 1 else fills
    pairs = dict(zip(borders.axes, zip(sides[::2], sides[1::2], strict=True), strict=True))
    unused = value.at([ZERO] * value.ndim)
    return pad_with_constants(value, widths, [pairs.get(k, (unused, unused)) for k in range(value.ndim)])
