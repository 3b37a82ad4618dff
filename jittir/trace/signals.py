"""numpy's functions on sampled signals and sorted tables: convolution, interpolation and searching."""

from __future__ import annotations

from typing import Any

import numpy as np

from jittir.ir.dtype import INT64
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.logic import all_of, any_of, ge, le, maximum, minimum, negate, select
from jittir.ir.stmt import Stmt, branch, loop_nest, seq
from jittir.ir.values import binary, cast, compare, const, widen
from jittir.trace import shaping
from jittir.trace.array import Traced
from jittir.trace.elementwise import require_numbers
from jittir.trace.operands import all_traced, as_type
from jittir.trace.program import ArrayValue, Point, block, store
from jittir.trace.refusals import refusal
from jittir.trace.ufuncs import ELEMENTWISE

_SHORT_TABLE = 16
"""Up to this length, comparing with every entry in vectors is faster than searching."""


def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    are_finite = [not isinstance(x, Traced) and np.isfinite(x).all() for x in (a, v)]
    a, v = all_traced([a, v])
    # numpy checks the ranks, the mode and that neither is empty.
    first, second = (np.ones([int(extent > 0) for extent in x.shape]) for x in (a, v))
    np.correlate(first, second, mode)
    if a.shape[0] < v.shape[0]:
        return _slid(v, a, mode, are_finite[0])[::-1].copy()
    return _slid(a, v, mode, are_finite[1])


def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = (np.atleast_1d(x) for x in (a, v))
    return correlate(v, a[::-1], mode) if v.shape[0] > a.shape[0] else correlate(a, v[::-1], mode)


def _slid(signal: Any, weights: Any, mode: Any, is_finite: bool) -> Any:
    taps = weights.shape[0]
    # The length of the result tells the mode, however that is spelled.
    probed = len(np.correlate([0, 0], [0, 0], mode))
    widths = {1: (0, 0), 2: (taps // 2, (taps - 1) // 2), 3: (taps - 1, taps - 1)}[probed]
    windows = shaping.sliding_window_view(np.pad(signal, widths), taps)  # type: ignore[arg-type]
    dtype = np.result_type(signal, weights)
    if is_finite or weights.dtype.kind != "f" or widths == (0, 0):
        return windows @ weights
    # A weight that is NaN or infinite must not reach the result through a zero of the padding.
    is_inside = shaping.sliding_window_view(np.pad(np.ones_like(signal, bool), widths), taps)  # type: ignore[arg-type]
    return np.where(is_inside, windows * weights, 0).sum(1, dtype)


def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if isinstance(a, Traced) or not np.array_equal(np.sort(a, None), np.ravel(a), equal_nan=True):
        raise refusal(
            "np.searchsorted is traced for a sorted constant table", "search outside the jitted function"
        )
    np.searchsorted(a, 0, side)
    table, keys = all_traced([a, v])
    require_numbers("np.searchsorted", [dtype := np.result_type(table.dtype, keys.dtype)])
    return _count_before(table.astype(dtype).value, keys.astype(dtype).value, side == "right")[()]


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return searchsorted(bins, x, "left" if right else "right")


def _count_before(table: ArrayValue, keys: ArrayValue, counts_equal: bool) -> Any:
    """For each key, how many entries of a sorted table come before it. NaN comes last."""
    program, [length] = table.program, table.shape

    def is_less(left: Expr, right: Expr) -> Expr:
        is_nan = ELEMENTWISE["isnan"]
        return binary("or", compare("lt", left, right), binary("and", is_nan(right), negate(is_nan(left))))

    def is_before(position: Index, point: Point) -> Expr:
        entry, key = table.at([position]), keys.at(point)
        return negate(is_less(key, entry)) if counts_equal else is_less(entry, key)

    def counted(point: Point) -> Expr:
        total = const(INT64, 0)
        for position in range(length.constant):
            total = binary("add", total, cast(INT64, is_before(ZERO + position, point)))
        return total

    if length.value is not None and length.value <= _SHORT_TABLE:
        return Traced(program.stage("count", keys.shape, np.dtype(np.int64), counted))
    result = program.temporary("search", keys.shape, np.dtype(np.int64))
    bits = next(bits for bits in (8, 16, 24, 32, 40) if program.guards.holds(le(length, (1 << bits) - 1)))
    first, last = (Traced(table)[end].astype(float) for end in (0, -1))
    scale = (Traced(table).shape[0] - 1) / (last - first)
    guesses = ((Traced(keys) - first) * scale + 1).astype(np.int32).value

    def search(point: Point) -> Stmt:
        """Tries the place that the key would have among evenly spaced entries, and else halves the range."""
        guess = minimum(maximum(widen(guesses.at(point)), 0), length)
        is_right = all_of(
            [
                any_of([le(guess, 0), is_before(maximum(guess - 1, 0), point)]),
                any_of([ge(guess, length), negate(is_before(minimum(guess, length - 1), point))]),
            ]
        )
        bit = IndexVar("bit")
        wider = binary(
            "add", result.at(point), binary("shl", const(INT64, 1), cast(INT64, bits - 1 - bit.index))
        )
        is_within = all_of([le(widen(wider), length), is_before(widen(wider) - 1, point)])
        halve = loop_nest([bit], [bits], store(result, point, select(is_within, wider, result.at(point))))
        return branch(
            is_right,
            store(result, point, cast(INT64, guess)),
            seq([store(result, point, const(INT64, 0)), halve]),
        )

    program.emit(block("search", keys.shape, search))
    return Traced(result)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if not isinstance(xp, Traced) and np.ndim(xp) == 1 and not (np.diff(np.asarray(xp, float)) >= 0).all():
        raise refusal("np.interp is traced for increasing points", "sort them first")
    arrays = all_traced([x, xp, fp])
    require_numbers("np.interp", [array.dtype for array in arrays])
    x, xp, fp = (array.astype(float) for array in arrays)
    if xp.ndim != 1 or fp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("fp and xp are not of the same length, or not one-dimensional")
    if xp.shape[0] < 2:
        raise refusal("np.interp is traced for two points or more", "use np.where")
    left, right = (
        fp[k] if end is None else Traced(as_type(x.program, end, x.dtype))
        for k, end in ((0, left), (-1, right))
    )
    segment = (
        np.clip(_count_before(xp.value, x.value, counts_equal=True) - 1, 0, xp.shape[0] - 2)
        .astype(np.int32)
        .value
    )

    def at_segment(table: Any, offset: int = 0) -> Any:
        value = table.value
        return Traced(value.moved("segment", segment.shape, lambda p: [widen(segment.at(p)) + offset]))

    x0, x1, y0, y1 = (at_segment(table, offset) for table in (xp, fp) for offset in (0, 1))
    slope = at_segment(np.diff(fp) / np.diff(xp))
    # Where one end is infinite, numpy goes from the other end, and then takes the value that both ends have.
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    between = np.where(np.isnan(forward), np.where(np.isnan(backward) & (y0 == y1), y0, backward), forward)
    cases = [x > xp[-1], x < xp[0], x == xp[-1], x == x0, np.isnan(x)]
    return np.select(cases, [right, left, fp[-1], y0, x], between)[()]
