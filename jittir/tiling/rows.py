"""Blends a whole stack of tiles into an image, a row at a time.

A row is the last tiled axis and those after it. It is summed in a temporary that stays in the cache, by
loops over the tiles that hold it, so the code is the same size however many tiles overlap.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce

from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import Index, as_index
from jittir.ir.logic import in_range, select
from jittir.ir.stmt import Allocate, Stmt, branch, seq
from jittir.ir.values import binary, const
from jittir.tiling.axis import TiledAxis, covered, raveled
from jittir.tiling.blending import DOUBLE, lowest, outgrows_double, profile, rounded, weight_at, working_type
from jittir.tiling.scattering import Canvas, Lets, fill_gaps, scatter
from jittir.trace.dtypes import NumpyType, converted, ir_type
from jittir.trace.program import Point, Program, Shape, Value, block, store

Term = Callable[[Mapping[int, Index], Point], Expr]
"""Of a tile's position along each tiled axis, and a point in that tile."""


def write_merged(
    image: Value, tiles: Value, axes: tuple[TiledAxis, ...], blend: str | Value, fill: Expr
) -> list[Stmt]:
    crop = scatter(Canvas(image), tiles, as_index, axes, "crop")
    if blend == "crop":
        return [*crop, fill_gaps(image, axes, fill)]
    program, dtype = image.program, image.dtype
    work = working_type(dtype, blend, math.prod(axis.spacing.depth for axis in axes))
    last = max(axis.spacing.axis for axis in axes)
    zero = const(ir_type(work), -0.0) if blend != "max" else lowest(dtype)

    def element(place: Mapping[int, Index], point: Point) -> Expr:
        number = raveled([place[axis.spacing.axis] for axis in axes], axes)
        return converted(tiles.at((number, *point)), dtype, work)

    shares = {}
    if isinstance(blend, str) and blend != "max":
        shares = {axis.spacing.axis: _shares(program, axis, blend, work) for axis in axes}

    def weight(place: Mapping[int, Index], point: Point) -> Expr:
        if isinstance(blend, Value):
            return weight_at(blend, [axis.spacing for axis in axes], point)
        return reduce(partial(binary, "mul"), [shares[k].at((place[k], point[k])) for k in sorted(shares)])

    def row(outer: Point) -> Stmt:
        def summed(shape: Shape, op: BinaryOp, term: Term) -> tuple[Value, list[Stmt]]:
            result = Value(program, shape, work, new_buffer("row", ir_type(work), shape))
            start = block("clear", shape, lambda point: store(result, point, zero))
            return result, [
                start,
                _over_tiles(result, outer, sorted(axes, key=lambda a: a.spacing), op, term, {}),
            ]

        shape = image.shape[last:]
        if blend == "max":
            parts = [summed(shape, "max", element)]
        else:
            parts = [summed(shape, "add", lambda *at: binary("mul", weight(*at), element(*at)))]
        if isinstance(blend, Value):
            parts.append(summed(shape[:1], "add", weight))

        def write(inner: Point) -> Stmt:
            point, value = outer + inner, parts[0][0].at(inner)
            if isinstance(blend, Value):
                value = binary("div", value, parts[1][0].at(inner[:1]))
            value = (
                converted(value, work, dtype)
                if blend == "max"
                else rounded(value, work, dtype, image.at(point))
            )
            return store(image, point, select(covered(axes, point), value, fill))

        stmt = seq([*[each for _, statements in parts for each in statements], block("row", shape, write)])
        for temporary, _ in parts:
            assert isinstance(temporary.source, Buffer)
            stmt = Allocate(temporary.source, stmt, "unset")
        return stmt

    return [
        *(crop if outgrows_double(dtype) and blend != "max" else []),
        block("rows", image.shape[:last], row),
    ]


def _over_tiles(
    row: Value, point: Point, axes: list[TiledAxis], op: BinaryOp, term: Term, place: Mapping[int, Index]
) -> Stmt:
    """`point` has the axes before the row: in the tile for those in `place`, and otherwise in the image."""
    axis, *inner_axes = axes
    k, lets = axis.spacing.axis, Lets()
    if not inner_axes:

        def update(tile: Index, offset: Index, position: Index, rest: Point) -> Stmt:
            value = term({**place, k: tile}, (*point, offset, *rest))
            return store(row, (position, *rest), binary(op, row.at((position, *rest)), value))

        return _along(axis, row.shape[1:], update)
    low, high = axis.tiles_over(point[k])
    low = lets.name("low", low)

    def one_tile(counter: Point) -> Stmt:
        inner = Lets()
        tile = inner.name("tile", low + counter[0])
        offset = inner.name("offset", point[k] + axis.spacing.halo - axis.origin(tile))
        moved = (*point[:k], offset, *point[k + 1 :])
        body = _over_tiles(row, moved, inner_axes, op, term, {**place, k: tile})
        return inner.around(branch(in_range(offset, axis.spacing.window), body))

    return lets.around(block("tiles", [high - low], one_tile))


def _along(axis: TiledAxis, rest: Shape, body: Callable[[Index, Index, Index, Point], Stmt]) -> Stmt:
    """Runs `body` on each tile, each offset in it that lies in the image, that position, and `rest`."""

    def one_tile(outer: Point) -> Stmt:
        lets = Lets()
        first, start, stop = lets.span(axis, outer[0])
        return lets.around(
            block(
                "tile",
                (stop - start, *rest),
                lambda p: body(outer[0], p[0] + start - first, p[0] + start, p[1:]),
            )
        )

    return block("tiles", [axis.count], one_tile)


def _shares(program: Program, axis: TiledAxis, blend: str, dtype: NumpyType) -> Value:
    """For each tile and offset, its weight over that of all which meet there, so no pixel is divided."""
    weights = profile(program, blend, axis.spacing)
    totals = program.temporary("totals", [axis.extent], DOUBLE)
    shares = program.temporary("shares", [axis.count, as_index(axis.spacing.window)], dtype)

    def add(tile: Index, offset: Index, position: Index, rest: Point) -> Stmt:
        return store(totals, [position], binary("add", totals.at([position]), weights.at([offset])))

    def divide(tile: Index, offset: Index, position: Index, rest: Point) -> Stmt:
        share = binary("div", weights.at([offset]), totals.at([position]))
        return store(shares, [tile, offset], converted(share, DOUBLE, dtype))

    program.emit(_along(axis, (), add))
    program.emit(_along(axis, (), divide))
    return shares
