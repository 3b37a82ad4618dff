"""`pad_to` and `crop`, which work out widths from a wanted shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jittir.calling.axes import is_several
from jittir.ops.borders import bordered, pad_arguments
from jittir.ops.running import NO_FILL, operand, run
from jittir.ops.sizes import by_axis, integer, one_each, one_of
from jittir.trace.borders import MODES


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
    return _resized(x, widths, mode, fill, out, may_crop=False)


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
    return _resized(x, widths, mode, fill, out, may_crop=True)


def _resized(x: Any, widths: Mapping[int, Any], mode: str, fill: Any, out: Any, may_crop: bool) -> Any:
    one_of("mode", mode, MODES)
    borders, operands = pad_arguments(mode, [widths.get(axis, (0, 0)) for axis in range(x.ndim)], may_crop)
    return run(bordered, x, borders, operands, fill if mode == "constant" else NO_FILL, out)
