"""Sums, products, minima and maxima over axes, as loops in the IR.

The rounding error of a running sum grows with its length. So a long float16 or float32 sum is kept in
float64, and a long float64 sum is compensated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from jittir.ir.buffer import new_buffer
from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import ONE, Index, IndexVar, as_index, ceil_div, product
from jittir.ir.logic import ge, le, lt, select
from jittir.ir.stmt import Allocate, Stmt, loop_nest, seq
from jittir.ir.values import binary, const, unary
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.movement import astype
from jittir.trace.program import ArrayValue, Point, block, store
from jittir.trace.views import Transpose

Reduction = Literal["add", "mul", "min", "max"]

FEW_TERMS = 128
"""A float sum of up to this many terms is accurate enough as a plain running sum in its own type."""
LONG_ROW = 64
"""From this length, a reduction along the last axis is split among `LANES` accumulators."""
LANES = 16
"""Independent accumulators, which fill vectors. The number is fixed, so results do not depend on the CPU."""
PLAIN_LANE = 16
"""Up to this many terms, a lane needs no compensation. numpy's lanes are as long."""
COMPENSATED_LANES = 8
"""The adds within a run overlap already, so one cache line of lanes is enough, and reads stay in order."""
RUN = 8
"""Terms that a compensated sum adds between two corrections, which makes the corrections cheap."""


def reduce(
    value: ArrayValue, op: Reduction, axes: Sequence[int], dtype: NumpyType, may_be_empty: bool = False
) -> ArrayValue:
    """The result has `dtype`, or a wider float type that the caller is to round from."""
    program, guards = value.program, value.program.guards
    value, axes = astype(value, dtype), sorted(axes)
    if not all(guards.holds(ge(value.shape[axis], 1)) for axis in axes):
        if op in ("min", "max") and not may_be_empty:
            raise ValueError(f"zero-size array to reduction operation {op}imum which has no identity")
        return program.uniform(_without(value.shape, axes), dtype, neutral(op, dtype))
    # A choice of method that changes the rounding is guarded, so that no result depends on earlier calls.
    rounds = dtype.kind == "f" and op in ("add", "mul")
    is_long = rounds and not guards.prefers(le(_count_terms(value, axes), FEW_TERMS))
    if rounds and dtype.itemsize < 8:
        value = astype(value, np.dtype("float64" if is_long else "float32"))
    compensates = is_long and op == "add" and dtype.itemsize == 8
    last = value.ndim - 1
    row = value.shape[last] if last in axes else ONE
    if guards.prefers(ge(row, LONG_ROW)) if rounds else guards.example(row) >= LONG_ROW:
        if compensates and not guards.prefers(le(_count_terms(value, axes), PLAIN_LANE * LANES)):
            return _combine_lanes(_compensated_sum(_split_into_lanes(value, op, COMPENSATED_LANES), axes), op)
        return _combine_lanes(_in_input_order(_split_into_lanes(value, op, LANES), op, axes), op)
    typical_terms = math.prod(value.shape[axis].value or FEW_TERMS for axis in axes)
    if last in axes or typical_terms <= FEW_TERMS // 4:
        kept = [axis for axis in range(value.ndim) if axis not in axes]
        if not compensates:
            return _one_result_at_a_time(Transpose((*kept, *axes)).of(value), op, range(len(kept), last + 1))
        # The rows are too short for vectors, so the last kept axis goes innermost.
        order = (*kept[:-1], *axes, *kept[-1:])
        return _compensated_sum(Transpose(order).of(value), [order.index(axis) for axis in axes])
    return _compensated_sum(value, axes) if compensates else _in_input_order(value, op, axes)


def _count_terms(value: ArrayValue, axes: Sequence[int]) -> Index:
    return product(value.shape[axis] for axis in axes)


def _without(items: Sequence[Index], axes: Sequence[int]) -> list[Index]:
    return [item for axis, item in enumerate(items) if axis not in axes]


def _one_result_at_a_time(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    """`axes` come last, so the accumulator stays in a register. This suits windows."""
    result = value.program.temporary(op, _without(value.shape, axes), value.dtype)

    def update(point: Point) -> Stmt:
        return _accumulate(result, point[: result.ndim], op, value.at(point))

    def init(point: Point) -> Stmt:
        return store(result, point[: result.ndim], neutral(op, value.dtype))

    value.program.emit(block(op, value.shape, update, axes, init))
    return result


def _in_input_order(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    """The input is read once, from first to last. This suits long reductions."""
    program = value.program
    result = program.stage(op, _without(value.shape, axes), value.dtype, lambda _: neutral(op, value.dtype))
    program.emit(
        block(op, value.shape, lambda p: _accumulate(result, _without(p, axes), op, value.at(p)), axes)
    )
    return result


def _compensated_sum(value: ArrayValue, axes: Sequence[int]) -> ArrayValue:
    """Kahan summation over short runs, so that the error does not grow with the number of terms.

    for each run along one of `axes`:
        partial = the pairwise sum of the run
        error += (total - (total + partial)) + partial
        total += partial
    result = total + error
    """
    program, shape, dtype = value.program, value.shape, value.dtype
    result = program.temporary("add", _without(shape, axes), dtype)
    # Each point of the axes before the first reduced one has its own scratch, so they can run in parallel.
    first, along = axes[0], _run_axis(value, axes)
    buffers = [new_buffer(name, ir_type(dtype), result.shape[first:]) for name in ("total", "error")]
    total, error = (ArrayValue(program, buffer.shape, dtype, buffer) for buffer in buffers)

    def add_run(outer: Point, start: Index, length: int) -> Stmt:
        def update(inner: Point) -> Stmt:
            partial = _pairwise("add", [value.at((*outer, start + k, *inner)) for k in range(length)])
            at = _without((*outer, start, *inner), axes)[first:]
            rounded = binary("add", total.at(at), partial)
            lost = binary("add", binary("sub", total.at(at), rounded), partial)
            return seq([_accumulate(error, at, "add", lost), store(total, at, rounded)])

        return _loops(shape[along + 1 :], update)

    def add_line(outer: Point) -> Stmt:
        # The last term is always left to the tail, since only it can hold the filling of a row of lanes.
        runs = (shape[along] - 1) // RUN
        done, left = runs * RUN, shape[along] - runs * RUN
        whole = _loops([runs], lambda p: add_run(outer, p[0] * RUN, RUN))
        if left.value:
            return seq([whole, add_run(outer, done, left.value)])
        return seq([whole, _loops([left], lambda p: add_run(outer, done + p[0], 1))])

    def corrected(at: Point) -> Expr:
        # Once the total is infinite, the error is NaN.
        return select(
            unary("isfinite", total.at(at)), binary("add", total.at(at), error.at(at)), total.at(at)
        )

    def add_all(outer: Point) -> Stmt:
        lines = _loops(shape[first:along], lambda p: add_line(outer + p))
        body = seq([lines, _loops(total.shape, lambda p: store(result, outer + p, corrected(p)))])
        return Allocate(total.buffer, Allocate(error.buffer, body, "zeros"), "zeros")

    program.emit(block("add", shape[:first], add_all))
    return result


def _run_axis(value: ArrayValue, axes: Sequence[int]) -> int:
    """The innermost axis with several runs, since the terms that are left over after them cost more."""
    long = (axis for axis in axes[::-1] if value.program.guards.prefers(ge(value.shape[axis], 4 * RUN)))
    return next(long, axes[-1]) if len(axes) > 1 else axes[0]


def _pairwise(op: Reduction, terms: Sequence[Expr]) -> Expr:
    return binary(op, _pairwise(op, terms[::2]), _pairwise(op, terms[1::2])) if len(terms) > 1 else terms[0]


def _loops(extents: Sequence[Index], body: Callable[[Point], Stmt]) -> Stmt:
    variables = [IndexVar(f"k{axis}") for axis in range(len(extents))]
    return loop_nest(variables, extents, body(tuple(var.index for var in variables)))


def _split_into_lanes(value: ArrayValue, op: Reduction, lanes: int) -> ArrayValue:
    """The last axis as rows of `lanes` elements, the last row filled up with the neutral element."""
    *leading, length = value.shape

    def formula(point: Point) -> Expr:
        position = point[-2] * lanes + point[-1]
        return select(lt(position, length), value.at((*point[:-2], position)), neutral(op, value.dtype))

    shape = (*leading, ceil_div(length, lanes), as_index(lanes))
    return value.program.stage("lanes", shape, value.dtype, formula)


def _combine_lanes(value: ArrayValue, op: Reduction) -> ArrayValue:
    """Reduces the last axis. Floats go in pairs, which rounds least; LLVM regroups the rest by itself."""
    if value.dtype.kind != "f":
        return _one_result_at_a_time(value, op, [value.ndim - 1])

    def formula(point: Point) -> Expr:
        return _pairwise(op, [value.at((*point, as_index(lane))) for lane in range(value.shape[-1].constant)])

    return value.program.stage(op, value.shape[:-1], value.dtype, formula)


def _accumulate(result: ArrayValue, point: Sequence[Index], op: Reduction, term: Expr) -> Stmt:
    on_bools: dict[Reduction, BinaryOp] = {"add": "or", "max": "or", "mul": "and", "min": "and"}
    combined = binary(on_bools[op] if result.dtype.kind == "b" else op, result.at(point), term)
    return store(result, point, combined)


def neutral(op: Reduction, dtype: NumpyType) -> Expr:
    kind = ir_type(dtype)
    least, most = (-math.inf, math.inf) if kind.kind == "float" else kind.limits
    return const(kind, {"add": 0, "mul": 1, "min": most, "max": least}[op])
