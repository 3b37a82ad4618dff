"""The one op behind every pad and crop: move the edges of an array outwards or inwards."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import starmap
from typing import Any, NamedTuple

from jittir.ir.index import ZERO, Index
from jittir.ir.logic import all_of, choice, ge, le, maximum, minimum
from jittir.trace.borders import INDEX_MODES, folded, pad_by_mode, pad_with_constants
from jittir.trace.program import Value

MODES = ("constant", *INDEX_MODES)


class Borders(NamedTuple):
    mode: str
    axes: range
    """Those that have widths. The others are known to stay whole, so their loops can merge."""
    may_crop: bool = False


def check_mode(mode: Any) -> None:
    if not isinstance(mode, str) or mode not in MODES:
        raise ValueError(f"argument mode: expected one of {', '.join(map(repr, MODES))}, got {mode!r}")


def spanning(mode: str, widths: Sequence[Sequence[Any]], may_crop: bool = False) -> tuple[Borders, list[Any]]:
    """The settings and operands of `bordered`. Taking a run of axes, at least two, keeps the kernels few."""
    moved = [axis for axis, pair in enumerate(widths) if any(type(w) is not int or w for w in pair)]
    axes = range(max(min(moved[0], moved[-1] - 1), 0), moved[-1] + 1) if moved else range(0)
    return Borders(mode, axes, may_crop), [width for axis in axes for width in widths[axis]]


def bordered(value: Value, borders: Borders, *operands: Any) -> Value:
    """Takes two widths for each of the axes; then no fill, one, or two for each of the axes."""
    guards, count = value.program.guards, 2 * len(borders.axes)
    given, fills = operands[:count], [fill.at(()) for fill in operands[count:]]
    widths = [(ZERO, ZERO)] * value.ndim
    for axis, before, after in zip(borders.axes, given[::2], given[1::2], strict=True):
        widths[axis] = before, after
    # The caller has checked these. As guards they become facts for the passes.
    extents = [before + extent + after for extent, (before, after) in zip(value.shape, widths, strict=True)]
    guards.holds(all_of([ge(size, 0) for size in (extents if borders.may_crop else given)]))
    if borders.mode != "constant":
        return extended(value, widths, borders.mode)
    sides = fills * count if len(fills) == 1 else fills
    pairs = dict(zip(borders.axes, zip(sides[::2], sides[1::2], strict=True), strict=True))
    unused = value.at([ZERO] * value.ndim)
    return pad_with_constants(value, widths, [pairs.get(k, (unused, unused)) for k in range(value.ndim)])


def extended(value: Value, widths: Sequence[tuple[Index, Index]], mode: str) -> Value:
    """`pad_by_mode`, with a few traces in all and not a few for each axis.

    Only on the innermost axis does a division cost enough to be worth a trace of its own.
    """
    guards = value.program.guards
    moved = [axis for axis, pair in enumerate(widths) if pair != (ZERO, ZERO)]

    def are_near(axes: Sequence[int]) -> bool:
        limits = [extent - int(mode == "reflect") for extent in value.shape]
        return guards.holds(all_of([le(width, limits[axis]) for axis in axes for width in widths[axis]]))

    is_empty = not guards.holds(all_of([ge(value.shape[axis], 1) for axis in moved]))
    if is_empty or mode == "edge" or (are_near(moved[-1:]) and are_near(moved[:-1])):
        return pad_by_mode(value, widths, mode)

    def position(axis: int, index: Index) -> Index:
        index, extent = index - widths[axis][0], value.shape[axis]
        if axis not in moved or (axis == moved[-1] and are_near([axis])):
            return folded(index, extent, mode, guards, widths[axis])
        if mode == "wrap":
            return index % extent
        run = extent - 1 if mode == "reflect" else extent
        if axis == moved[-1] or mode == "symmetric":
            return _mirrored(index, extent, run) if guards.holds(ge(run, 1)) else ZERO
        # The clamp changes nothing, but shows the prover that the read is in bounds.
        return minimum(maximum(_mirrored(index, extent, maximum(run, 1)), 0), extent - 1)

    shape = [before + extent + after for extent, (before, after) in zip(value.shape, widths, strict=True)]
    return value.moved("pad", map(guards.for_shape, shape), lambda p: list(starmap(position, enumerate(p))))


def _mirrored(index: Index, extent: Index, run: Index) -> Index:
    """Runs that go forwards and backwards in turn. Each of them vectorizes, unlike a whole period."""
    return choice(le(index // run % 2, 0), index % run, extent - 1 - index % run)
