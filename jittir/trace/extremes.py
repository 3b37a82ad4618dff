"""Finds where along a long row its first minimum or maximum is, in little more than one pass.

Finding the extreme and then its place would read the row twice. So the row is cut into blocks, the first
pass keeps the extreme of each, and only the first block that holds the row's extreme is read again.
"""

from __future__ import annotations

import numpy as np

from jittir.cost.tuning import current_tuning
from jittir.ir.dtype import INT32
from jittir.ir.expr import Expr
from jittir.ir.index import IndexVar, as_index, ceil_div
from jittir.ir.logic import lt, maximum, minimum, select
from jittir.ir.stmt import For, Let, Stmt, seq
from jittir.ir.values import binary, cast, compare, const, widen
from jittir.trace.program import ArrayValue, Point, block, store
from jittir.trace.reductions import Reduction, neutral, reduce


def block_length(rows: ArrayValue) -> int | None:
    """None if the rows are too short to gain from blocks. Any length gives the same result."""
    typical = rows.program.guards.example(rows.shape[-1]) * rows.dtype.itemsize
    small = current_tuning().extreme_block_bytes
    if typical < 2 * small:
        return None
    # Each block costs a reduction across lanes, so very long rows take larger ones.
    return max((small if typical < 64 * small else 8 * small) // rows.dtype.itemsize, 2)


def extremes_of_blocks(rows: ArrayValue, op: Reduction, length: int) -> ArrayValue:
    *leading, extent = rows.shape

    def element(point: Point) -> Expr:
        position = point[-2] * length + point[-1]
        return select(lt(position, extent), rows.at((*point[:-2], position)), neutral(op, rows.dtype))

    shape = (*leading, ceil_div(extent, length), as_index(length))
    return reduce(rows.program.stage("blocks", shape, rows.dtype, element), op, [rows.ndim], rows.dtype)


def place_in_block(rows: ArrayValue, extreme: ArrayValue, chosen: ArrayValue, length: int) -> ArrayValue:
    """For each row, the first element of its `chosen` block that equals its `extreme` or is NaN."""
    result = rows.program.temporary("place", chosen.shape, np.dtype(np.int32))
    start, offset, extent = IndexVar("start"), IndexVar("offset"), rows.shape[-1]

    def search(point: Point) -> Stmt:
        element, beyond = rows.at((*point, start.index + offset.index)), const(INT32, length)
        is_it = binary("or", compare("eq", element, extreme.at(point)), compare("ne", element, element))
        update = binary("min", result.at(point), select(is_it, cast(INT32, offset.index), beyond))
        loop = For(offset, minimum(extent - start.index, length), store(result, point, update))
        return seq(
            [store(result, point, beyond), Let(start, maximum(widen(chosen.at(point)), 0) * length, loop)]
        )

    rows.program.emit(block("place", chosen.shape, search))
    return result
