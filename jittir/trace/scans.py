"""Running sums, products, minima and maxima along an axis. Terms are taken in numpy's order."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jittir.ir.buffer import new_buffer
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.logic import choice, in_range, lt, minimum
from jittir.ir.stmt import Allocate, Assert, Let, Stmt, loop_nest, seq
from jittir.ir.values import const, widen
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.dtypes import ir_type
from jittir.trace.elementwise import delivered_whole, require_numbers
from jittir.trace.operands import all_traced
from jittir.trace.program import ArrayValue, Point, block, store
from jittir.trace.reductions import neutral
from jittir.trace.refusals import not_traced
from jittir.trace.statistics import REDUCTIONS
from jittir.trace.ufuncs import ELEMENTWISE


def scan(value: ArrayValue, ufunc: np.ufunc, axis: int) -> ArrayValue:
    """Carries the last result in scratch, so that the loop never reads what it stores.

    Along the last axis the carry is a register. Along another it is a row, and the loop over it vectorizes.
    """
    program, shape, dtype = value.program, value.shape, value.dtype
    result = program.temporary("scan", shape, dtype)
    carry = ArrayValue(
        program, shape[axis + 1 :], dtype, new_buffer("carry", ir_type(dtype), shape[axis + 1 :])
    )
    # Adding a term to 0.0 would turn -0.0 into 0.0.
    is_float_sum = ufunc is np.add and dtype.kind == "f"
    start = const(ir_type(dtype), -0.0) if is_float_sum else neutral(REDUCTIONS[ufunc], dtype)

    def line(outer: Point) -> Stmt:
        first, steps = ([IndexVar(f"k{k}") for k in range(axis, value.ndim)] for _ in range(2))
        clear = store(carry, [var.index for var in first[1:]], start)
        point = (*outer, *[var.index for var in steps])
        inner = point[axis + 1 :]
        update = store(carry, inner, ELEMENTWISE[ufunc.__name__](carry.at(inner), value.at(point)))
        advance = loop_nest(steps, shape[axis:], seq([update, store(result, point, carry.at(inner))]))
        return Allocate(carry.buffer, seq([loop_nest(first[1:], carry.shape, clear), advance]), "unset")

    program.emit(block("scan", shape[:axis], line))
    return result


def accumulate(ufunc: np.ufunc, array: Traced, axis: Any = 0, dtype: Any = None, out: Any = None) -> Traced:
    if ufunc not in REDUCTIONS:
        raise not_traced(f"np.{ufunc.__name__}.accumulate")
    require_numbers("a running total", [array.dtype])
    out = out[0] if isinstance(out, tuple) else out
    if dtype is None and out is not None:
        # The total is kept in a dtype that holds both the terms and the output.
        dtype = np.result_type(out.dtype, array.dtype)
        dtype = ufunc.resolve_dtypes((dtype, dtype, None))[-1]
    # numpy checks the axis, and chooses the dtype.
    dtype = ufunc.accumulate(np.zeros((1,) * array.ndim, array.dtype), axis, dtype).dtype
    require_numbers("a running total", [dtype])
    axis = normalize_axis_index(axis or 0, array.ndim)
    totals = scan(movement.astype(array.value, dtype), ufunc, axis)
    return delivered_whole(totals if out is None else movement.astype(totals, out.dtype), out)


def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    """A total that starts again at each of `indices`, and is kept where the next one starts."""
    array, starts = all_traced([array, indices])
    if ufunc not in REDUCTIONS or starts.ndim != 1 or not np.can_cast(starts.dtype, np.int64):
        raise not_traced(f"this np.{ufunc.__name__}.reduceat")
    require_numbers("a running total", [array.dtype])
    dtype = ufunc.reduceat(np.zeros((1,) * array.ndim, array.dtype), [0], axis, dtype).dtype
    require_numbers("a running total", [dtype])
    work = np.dtype(float) if ufunc is np.add and dtype.kind == "f" else dtype
    value = movement.astype(movement.astype(array.value, dtype), work)
    table, axis = starts.astype(np.int64).value, axis % array.ndim
    program, length, [count] = value.program, value.shape[axis], table.shape
    result = program.temporary("segments", movement.replaced(value.shape, axis, count), work)
    message = (f"an index is out of bounds in {ufunc.__name__}.reduceat",)

    def check(point: Point) -> Assert:
        return Assert(in_range(widen(table.at(point)), length), message, "IndexError")

    def segment(outer: Point) -> Stmt:
        start, stop, rest = IndexVar("start"), IndexVar("stop"), value.shape[axis + 1 :]

        def term(offset: Index, inner: Point) -> Expr:
            return value.at((*outer[:-1], start.index + offset, *inner))

        def update(point: Point) -> Stmt:
            at = *outer, *point[1:]
            return store(
                result, at, ELEMENTWISE[ufunc.__name__](result.at(at), term(point[0] + 1, point[1:]))
            )

        first = block("first", rest, lambda inner: store(result, outer + inner, term(ZERO, inner)))
        body = seq([first, block("others", (stop.index - start.index - 1, *rest), update)])
        following = widen(table.at([minimum(outer[-1] + 1, count - 1)]))
        end = choice(lt(outer[-1] + 1, count), following, length)
        return Let(start, widen(table.at(outer[-1:])), Let(stop, end, body))

    program.require("check_starts", table.shape, check)
    program.emit(block("segments", result.shape[: axis + 1], segment))
    return Traced(movement.astype(result, dtype))


def cumulative(ufunc: np.ufunc, a: Traced, axis: Any = None, dtype: Any = None, out: Any = None) -> Traced:
    """`np.cumsum` or `np.cumprod`."""
    return accumulate(ufunc, a.ravel() if axis is None or not a.ndim else a, axis or 0, dtype, out)


def nan_cumulative(ufunc: np.ufunc, a: Any, *args: Any, **keywords: Any) -> Traced:
    return cumulative(ufunc, np.where(np.isnan(a), a.dtype.type(ufunc.identity), a), *args, **keywords)


def standard_cumulative(
    ufunc: np.ufunc, x: Traced, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    """`np.cumulative_sum` or `np.cumulative_prod`."""
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    result: Any = cumulative(ufunc, x, axis, dtype)
    widths = [(int(k == (axis or 0) % result.ndim), 0) for k in range(result.ndim)]
    return np.pad(result, widths, constant_values=ufunc.identity) if include_initial else result
