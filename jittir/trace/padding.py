"""`np.pad`, with numpy's rules for its widths and fills. `borders` has the modes that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index
from jittir.ir.logic import ge
from jittir.trace import borders, ranges, shaping
from jittir.trace.array import Traced
from jittir.trace.assembling import concatenate
from jittir.trace.dtypes import scalar_constant
from jittir.trace.operands import as_assigned
from jittir.trace.refusals import refusal
from jittir.trace.size import Size, as_extent, as_size

_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}


def pad(array: Traced, pad_width: Any, mode: Any = "constant", **keywords: Any) -> Traced:
    if callable(mode):
        raise refusal("np.pad with a function cannot be traced", "pad outside the jitted function")
    np.pad(np.zeros(0), 0, mode, **dict.fromkeys(keywords, 1))  # numpy checks the mode and the keywords.
    widths = pad_widths(array, pad_width)
    if mode in ("constant", "empty"):
        values = keywords.get("constant_values", np.zeros((), array.dtype) if mode == "empty" else 0)
        return Traced(borders.pad_with_constants(array.value, widths, _fills(array, values)))
    if mode in borders.INDEX_MODES and keywords.get("reflect_type") != "odd":
        return Traced(borders.pad_by_mode(array.value, widths, mode))
    if any(extent == 0 for extent in array.shape):
        return Traced(borders.pad_by_mode(array.value, widths, "edge"))
    settings = _settings(keywords.get("stat_length", keywords.get("end_values")), mode, array.ndim)
    # Each axis is padded from the result for the axes before it, which decides the corners.
    for axis, (pair, setting) in enumerate(zip(widths, settings, strict=True)):
        if pair != (ZERO, ZERO):
            lines = shaping.moveaxis(array, axis, 0)
            before, after = (as_size(array.program, width) for width in pair)
            if mode in borders.INDEX_MODES and lines.shape[0] > 1:
                array = shaping.moveaxis(_reflected_oddly(lines, before, after, mode == "reflect"), 0, axis)
                continue
            parts = (
                _margin(lines, before, mode, setting[0])[::-1],
                lines,
                _margin(lines[::-1], after, mode, setting[1]),
            )
            moved = [shaping.moveaxis(part, 0, axis) for part in parts]
            array = concatenate(moved, axis, dtype=array.dtype, casting="unsafe")
    return array.copy()  # type: ignore[no-any-return]


def _margin(lines: Any, width: Any, mode: str, setting: Any) -> Any:
    """What lies before the start of the first axis, from the edge outwards."""
    if mode == "linear_ramp":
        return ranges.linspace(setting, lines[0], width, endpoint=False, dtype=lines.dtype)[::-1]
    if mode in _STATISTICS:
        if setting is not None and setting <= 0:
            raise refusal("np.pad is traced for a positive stat_length", "pad outside the jitted function")
        level = _STATISTICS[mode](lines[:setting], 0, keepdims=True)
        level = np.rint(level) if lines.dtype.kind in "iu" and level.dtype.kind == "f" else level
    else:
        level = lines
    return shaping.broadcast_to(level, (width, *lines.shape[1:]))


def _reflected_oddly(lines: Any, before: Any, after: Any, skips_edge: bool) -> Any:
    """Along the first axis. As in numpy, a wide margin grows in steps, each a reflection of whole periods."""
    skipped = int(skips_edge)
    period = room = lines.shape[0] - skipped
    while True:
        left, right = (room if width > room else width for width in (before, after))
        start, end = (
            2 * side[:1] - side[skipped : skipped + n] for side, n in ((lines, left), (lines[::-1], right))
        )
        lines = concatenate([start[::-1], lines, end], dtype=lines.dtype, casting="unsafe")
        if (before := before - left) + (after := after - right) == 0:
            return lines
        room = (lines.shape[0] - skipped) // period * period


def _settings(given: Any, mode: str, ndim: int) -> list[Sequence[Any]]:
    """`stat_length` or `end_values`, as a pair for each axis."""
    if given is None:
        return _pairs(np.int64(0) if mode == "linear_ramp" else None, ndim)
    given = np.round(given).astype(np.intp) if mode in _STATISTICS else np.asarray(given)
    # numpy keeps one number or one pair as numpy scalars, and takes any others as Python's.
    return _pairs(given if given.size <= 2 and given.shape != (2, 1) else given.tolist(), ndim)


def pad_widths(array: Traced, pad_width: Any) -> list[tuple[Index, Index]]:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, array.ndim): width for axis, width in pad_width.items()}
        pad_width = [_pairs(by_axis.get(axis, 0), 1)[0] for axis in range(array.ndim)]
    leaves: list[Any] = []
    _positions(pad_width, leaves)
    kinds = [np.dtype(int) if type(leaf) is Size else getattr(leaf, "dtype", type(leaf)) for leaf in leaves]
    if not kinds or np.result_type(*kinds).kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    pairs = _pairs(pad_width, array.ndim)
    widths = [(as_extent(before), as_extent(after)) for before, after in pairs]
    if not all(array.program.guards.holds(ge(width, 0)) for pair in widths for width in pair):
        raise ValueError("index can't contain negative values")
    return widths


def _fills(array: Traced, values: Any) -> list[tuple[Expr, Expr]]:
    leaves: list[Any] = []
    _positions(values, leaves)
    if any(isinstance(leaf, Traced | Size) for leaf in leaves):
        pairs = _pairs(values, array.ndim)
        return [(_fill(array, before), _fill(array, after)) for before, after in pairs]
    # How numpy casts a fill depends on how it is spelled, so pad one real element and read the result.
    fills: list[tuple[Expr, Expr]] = []
    for axis in range(array.ndim if len(leaves) > 1 else min(array.ndim, 1)):
        widths = [(int(k == axis),) * 2 for k in range(array.ndim)]
        probe = np.pad(np.zeros((1,) * array.ndim, array.dtype), widths, constant_values=values).reshape(3)
        fills.append((scalar_constant(probe[:1]), scalar_constant(probe[2:])))
    return fills if len(leaves) > 1 else fills * array.ndim


def _fill(array: Traced, value: Any) -> Expr:
    return as_assigned(array.program, value, array.dtype).at(())


def _pairs(given: Any, ndim: int) -> list[Sequence[Any]]:
    """A scalar, a pair or a pair for each axis, as a pair for each axis."""
    leaves: list[Any] = []
    positions = np.array(_positions(given, leaves), np.intp)
    return [[leaves[k] for k in pair] for pair in np.broadcast_to(positions, (ndim, 2))]


def _positions(given: Any, leaves: list[Any]) -> Any:
    """`given` with each scalar replaced by its position in `leaves`, which numpy can then broadcast."""
    if isinstance(given, list | tuple | range) or (isinstance(given, np.ndarray) and given.ndim):
        return [_positions(item, leaves) for item in given]
    leaves.append(given[()] if isinstance(given, np.ndarray) else given)
    return len(leaves) - 1
