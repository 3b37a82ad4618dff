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
from jittir.ir.logic import ge, le, lt, minimum, select
from jittir.ir.stmt import Allocate, Stmt, loop_nest, seq
from jittir.ir.values import binary, const, unary
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.movement import astype, replaced
from jittir.trace.program import ArrayValue, Point, block, store
from jittir.trace.views import Transpose

Reduction = Literal["add", "mul", "min", "max"]

FEW_TERMS = 128
"""A float sum of up to this many terms is accurate enough as a plain running sum in its own type."""
LONG_ROW = 64
"""From this length, a reduction along the last axis is split among `LANES` accumulators."""
LANES = 16
"""Independent accumulators, which fill vectors. The number is fixed, so results do not depend on the CPU."""
RUN = 16
"""Terms that a compensated sum adds plainly between two corrections. numpy's runs are as long."""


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
        value = _split_into_lanes(value, op)
        if compensates and not guards.prefers(le(_count_terms(value, axes), RUN)):
            return _combine_lanes(_compensated_sum(value, axes), op)
        return _combine_lanes(_in_input_order(value, op, axes), op)
    typical_terms = math.prod(value.shape[axis].value or FEW_TERMS for axis in axes)
    if last in axes or typical_terms <= FEW_TERMS // 4:
        value = Transpose((*[axis for axis in range(value.ndim) if axis not in axes], *axes)).of(value)
        axes = range(value.ndim - len(axes), value.ndim)
        return _compensated_sum(value, axes) if compensates else _one_result_at_a_time(value, op, axes)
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
    program.emit(block(op, value.shape, lambda p: _accumulate(result, _without(p, axes), op, value.at(p)), axes))
    return result


def _compensated_sum(value: ArrayValue, axes: Sequence[int]) -> ArrayValue:
    """Kahan summation over short runs, so that the error does not grow with the number of terms.

    for each run:
        partial = the plain sum of the run
        error += (total - (total + partial)) + partial
        total += partial
    result = total + error
    """
    program, shape = value.program, value.shape
    result = program.temporary("add", _without(shape, axes), value.dtype)
    split, run = _run_axis(value, axes)
    # The kept axes before the first reduced one are outermost, and each of their points has its own scratch.
    outer, zero = axes[0], neutral("add", value.dtype)
    partial, total, error = scratch = [
        ArrayValue(program, buffer.shape, value.dtype, buffer)
        for buffer in [new_buffer(name, zero.dtype, result.shape[outer:]) for name in ("run", "total", "error")]
    ]

    def add_term(point: Point) -> Stmt:
        return _accumulate(partial, _without(point, axes)[outer:], "add", value.at(point))

    def correct(at: Point) -> Stmt:
        rounded = binary("add", total.at(at), partial.at(at))
        lost = binary("add", binary("sub", total.at(at), rounded), partial.at(at))
        return seq([_accumulate(error, at, "add", lost), store(total, at, rounded), store(partial, at, zero)])

    def add_run(point: Point) -> Stmt:
        start = point[split] * run
        extents = minimum(shape[split] - start, run), *shape[split + 1 :]
        terms = _loops(extents, lambda p: add_term(replaced(point[:split] + p, split, start + p[0])))
        kept = tuple(_without(point, axes)[outer:])
        return seq([terms, _loops(partial.shape[len(kept) :], lambda p: correct(kept + p))])

    def corrected(at: Point) -> Expr:
        # Once the total is infinite, the error is NaN.
        return select(unary("isfinite", total.at(at)), binary("add", total.at(at), error.at(at)), total.at(at))

    def add_all(point: Point) -> Stmt:
        runs = _loops((*shape[outer:split], ceil_div(shape[split], run)), lambda p: add_run(point + p))
        body = seq([runs, _loops(total.shape, lambda p: store(result, point + p, corrected(p)))])
        for array in scratch:
            body = Allocate(array.buffer, body, "zeros")
        return body

    program.emit(block("add", shape[:outer], add_all))
    return result


def _run_axis(value: ArrayValue, axes: Sequence[int]) -> tuple[int, int]:
    """The axis to cut into runs, and the steps along it in a run. Short inner axes go into a run whole."""
    steps = RUN
    for axis in axes[:0:-1]:
        extent = value.shape[axis]
        longest = extent.value or RUN // 2
        if longest > steps or not value.program.guards.prefers(le(extent, longest)):
            return axis, steps
        steps //= longest
    return axes[0], steps


def _loops(extents: Sequence[Index], body: Callable[[Point], Stmt]) -> Stmt:
    variables = [IndexVar(f"k{axis}") for axis in range(len(extents))]
    return loop_nest(variables, extents, body(tuple(var.index for var in variables)))


def _split_into_lanes(value: ArrayValue, op: Reduction) -> ArrayValue:
    """The last axis as rows of `LANES` elements, the last row filled up with the neutral element."""
    *leading, length = value.shape

    def formula(point: Point) -> Expr:
        position = point[-2] * LANES + point[-1]
        return select(lt(position, length), value.at((*point[:-2], position)), neutral(op, value.dtype))

    shape = (*leading, ceil_div(length, LANES), as_index(LANES))
    return value.program.stage("lanes", shape, value.dtype, formula)


def _combine_lanes(value: ArrayValue, op: Reduction) -> ArrayValue:
    """Reduces the last axis. Floats go in pairs, which rounds least; LLVM regroups the rest by itself."""
    if value.dtype.kind != "f":
        return _one_result_at_a_time(value, op, [value.ndim - 1])

    def formula(point: Point) -> Expr:
        terms = [value.at((*point, as_index(lane))) for lane in range(LANES)]
        while half := len(terms) // 2:
            terms = [binary(op, *pair) for pair in zip(terms[:half], terms[half:], strict=True)]
        return terms[0]

    return value.program.stage(op, value.shape[:-1], value.dtype, formula)


def _accumulate(result: ArrayValue, point: Sequence[Index], op: Reduction, term: Expr) -> Stmt:
    on_bools: dict[Reduction, BinaryOp] = {"add": "or", "max": "or", "mul": "and", "min": "and"}
    combined = binary(on_bools[op] if result.dtype.kind == "b" else op, result.at(point), term)
    return store(result, point, combined)


def neutral(op: Reduction, dtype: NumpyType) -> Expr:
    kind = ir_type(dtype)
    least, most = (-math.inf, math.inf) if kind.kind == "float" else kind.limits
    return const(kind, {"add": 0, "mul": 1, "min": most, "max": least}[op])
