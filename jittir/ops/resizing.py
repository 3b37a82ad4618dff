"""`pad_to` and `crop`, and the one op behind them and `pad`: move the edges of an array out or in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jittir.calling.axes import is_several
from jittir.ir.index import ZERO
from jittir.ir.logic import all_of, ge
from jittir.ops.fills import channel_axis, fill_formula
from jittir.ops.running import NO_FILL, operand, run
from jittir.ops.sizes import by_axis, integer, one_each, one_of
from jittir.trace.borders import MODES, pad_by_mode, pad_with_constants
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
    given, fills = operands[:count], operands[count:]
    widths = [(ZERO, ZERO)] * value.ndim
    for axis, before, after in zip(borders.axes, given[::2], given[1::2], strict=True):
        widths[axis] = before, after
    # The caller has checked these. As guards they become facts for the passes.
    extents = [before + extent + after for extent, (before, after) in zip(value.shape, widths, strict=True)]
    guards.holds(all_of([ge(size, 0) for size in (extents if borders.may_crop else given)]))
    if borders.mode != "constant":
        return pad_by_mode(value, widths, borders.mode)
    if len(fills) == 1:
        return pad_with_constants(value, widths, fill_formula(fills[0], tuple(extents)))
    sides = [fill.at(()) for fill in fills]
    pairs = dict(zip(borders.axes, zip(sides[::2], sides[1::2], strict=True), strict=True))
    unused = value.at([ZERO] * value.ndim)
    return pad_with_constants(value, widths, [pairs.get(k, (unused, unused)) for k in range(value.ndim)])


def pad_to(
    x: Any,
    shape: Any = None,
    *,
    multiple: Any = None,
    axes: Any = None,
    align: Any = "start",
    mode: str = "constant",
    fill: Any = 0,
    out: Any = None,
) -> Any:
    """Pad `axes` up to `shape`, or to the next `multiple`. None in either leaves that axis alone.

    `align` puts the data at the "start", "center" or "end". By default `axes` are the leading ones.
    """
    if (shape is None) == (multiple is None):
        raise TypeError("pad_to takes either shape or multiple")
    x = operand(x)
    name, given = ("multiple", multiple) if shape is None else ("shape", shape)
    wanted = by_axis(name, given, axes, x.ndim)
    widths = {}
    for (axis, size), side in zip(wanted.items(), one_each("align", align, list(wanted)), strict=True):
        if side not in ("start", "center", "end"):
            raise ValueError(f"argument align: expected 'start', 'center' or 'end', got {side!r}")
        if size is None:
            continue
        extent = x.shape[axis]
        extra = -extent % integer(name, size, least=1) if shape is None else integer(name, size) - extent
        if shape is not None and extra < 0:
            raise ValueError(f"argument shape: axis {axis} has size {extent}, which is more than {size}")
        before = 0 if side == "start" else extra // 2 if side == "center" else extra
        widths[axis] = before, extra - before
    return _with_widths(x, widths, mode, fill, out, may_crop=False)


def crop(
    x: Any, start: Any, size: Any, mode: str = "constant", fill: Any = 0, *, axes: Any = None, out: Any = None
) -> Any:
    """The box of `size` at `start`, with whatever lies beyond the edge made up as `mode` says.

    A negative start lies before the edge. By default `axes` are the leading ones.
    """
    x = operand(x)
    if is_several(start):
        starts = by_axis("start", start, axes, x.ndim)
        sizes = dict(zip(starts, one_each("size", size, list(starts)), strict=True))
    else:
        sizes = by_axis("size", size, axes, x.ndim)
        starts = dict.fromkeys(sizes, start)
    widths = {}
    for axis, given in starts.items():
        first, count = integer("start", given), integer("size", sizes[axis], least=0)
        widths[axis] = -first, first + count - x.shape[axis]
    return _with_widths(x, widths, mode, fill, out, may_crop=True)


def _with_widths(x: Any, widths: Mapping[int, Any], mode: str, fill: Any, out: Any, may_crop: bool) -> Any:
    one_of("mode", mode, MODES)
    borders, operands = pad_arguments(mode, [widths.get(axis, (0, 0)) for axis in range(x.ndim)], may_crop)
    return run(
        bordered,
        x,
        borders,
        operands,
        fill if mode == "constant" else NO_FILL,
        out,
        channel_axis(x.ndim, widths),
    )
