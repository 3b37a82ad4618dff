"""Sums, products, minima and maxima over axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import ONE, Index, as_index, ceil_div, product
from jittir.ir.logic import ge, le, lt, select
from jittir.ir.stmt import Stmt
from jittir.ir.values import binary, const
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.movement import astype
from jittir.trace.program import ArrayValue, Point, block, store

Reduction = Literal["add", "mul", "min", "max"]

FEW_TERMS = 128
"""Up to this many, a float32 sum is accurate enough in float32."""
LONG_ROW = 64
PARTIAL_RESULTS = 16
"""Kept side by side along a long row. The number is fixed, so that results do not depend on the target."""


def reduce(
    value: ArrayValue, op: Reduction, axes: Sequence[int], dtype: NumpyType, may_be_empty: bool = False
) -> ArrayValue:
    """The result has `dtype`, or a wider float type that the caller is to round from."""
    program, guards = value.program, value.program.guards
    value = astype(value, dtype)
    kept = [extent for axis, extent in enumerate(value.shape) if axis not in axes]
    if not all(guards.holds(ge(value.shape[axis], 1)) for axis in axes):
        if op in ("min", "max") and not may_be_empty:
            raise ValueError(f"zero-size array to reduction operation {op}imum which has no identity")
        return program.uniform(kept, dtype, neutral(op, dtype))
    # Where the method decides the rounding it is guarded, so that no result depends on earlier calls.
    rounds = dtype.kind == "f" and op in ("add", "mul")
    if rounds and dtype.itemsize < 8:
        are_few = guards.prefers(le(product(value.shape[axis] for axis in axes), FEW_TERMS))
        value = astype(value, np.dtype("float32" if are_few else "float64"))
    last = value.ndim - 1
    row = value.shape[last] if last in axes else ONE
    terms = math.prod(value.shape[axis].value or FEW_TERMS for axis in axes)
    if guards.prefers(ge(row, LONG_ROW)) if rounds else guards.example(row) >= LONG_ROW:
        partial = _streamed(_in_columns(value, op), op, [*[axis for axis in axes if axis != last], last])
        return _in_registers(partial, op, [len(kept)])
    if last in axes or terms <= FEW_TERMS // 4:
        return _in_registers(value, op, axes)
    return _streamed(value, op, axes)


def _in_registers(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    """Each result is finished before the next begins, which suits windows."""
    order = [*[axis for axis in range(value.ndim) if axis not in axes], *sorted(axes)]
    rank = value.ndim - len(axes)
    extents = [value.shape[axis] for axis in order]
    result = value.program.temporary(op, extents[:rank], value.dtype)

    def update(point: Point) -> Stmt:
        term = value.at([point[order.index(axis)] for axis in range(value.ndim)])
        return _accumulate(result, point[:rank], op, term)

    def init(point: Point) -> Stmt:
        return store(result, point[:rank], neutral(op, value.dtype))

    value.program.emit(block(op, extents, update, range(rank, value.ndim), init))
    return result


def _streamed(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    """The input is read once, in order, which suits long reductions."""

    def without(items: Sequence[Index]) -> list[Index]:
        return [item for axis, item in enumerate(items) if axis not in axes]

    result = value.program.stage(op, without(value.shape), value.dtype, lambda _: neutral(op, value.dtype))
    value.program.emit(
        block(op, value.shape, lambda p: _accumulate(result, without(p), op, value.at(p)), axes)
    )
    return result


def _in_columns(value: ArrayValue, op: Reduction) -> ArrayValue:
    """The last axis as rows of `PARTIAL_RESULTS`, the last one filled up with the neutral element."""
    *leading, length = value.shape

    def formula(point: Point) -> Expr:
        position = point[-2] * PARTIAL_RESULTS + point[-1]
        return select(lt(position, length), value.at((*point[:-2], position)), neutral(op, value.dtype))

    shape = (*leading, ceil_div(length, PARTIAL_RESULTS), as_index(PARTIAL_RESULTS))
    return value.program.stage("columns", shape, value.dtype, formula)


def _accumulate(result: ArrayValue, point: Sequence[Index], op: Reduction, term: Expr) -> Stmt:
    on_bools: dict[Reduction, BinaryOp] = {"add": "or", "max": "or", "mul": "and", "min": "and"}
    return store(
        result, point, binary(on_bools[op] if result.dtype.kind == "b" else op, result.at(point), term)
    )


def neutral(op: Reduction, dtype: NumpyType) -> Expr:
    kind = ir_type(dtype)
    least, most = (-math.inf, math.inf) if kind.kind == "float" else kind.limits
    return const(kind, {"add": 0, "mul": 1, "min": most, "max": least}[op])
