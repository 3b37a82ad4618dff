"""Blends a whole stack of tiles into an image, a row at a time.

A row is the last tiled axis and those after it. It is summed in a temporary that stays in the cache, by
loops over the tiles that hold it, so the code is the same size however many tiles overlap.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import TypeAlias

from jittir.ir.buffer import new_buffer
from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import Index, as_index
from jittir.ir.stmt import Allocate, Stmt, seq
from jittir.ir.values import binary, const
from jittir.tiling.axis import TiledAxis, most_overlapping, raveled
from jittir.tiling.blending import (
    DOUBLE,
    axis_share_totals,
    finite_mean,
    is_wider_than_double,
    lowest,
    profile,
    rounded,
    share_total,
    weight_at,
    working_type,
)
from jittir.tiling.scattering import Canvas, Lets, fill_gaps, scatter, uncut
from jittir.trace.dtypes import NumpyType, converted, ir_type
from jittir.trace.program import ArrayValue, Point, Program, Shape, block, store

GridPosition: TypeAlias = Mapping[int, Index]
"""A tile's position along each tiled axis."""
Term: TypeAlias = Callable[[GridPosition, Point], Expr]
"""Gives a value from a tile's position in the grid and a point in that tile."""


def write_merged(
    image: ArrayValue, tiles: ArrayValue, axes: tuple[TiledAxis, ...], blend: str | ArrayValue, fill: Expr
) -> list[Stmt]:
    statements = []
    if blend == "crop" or (is_wider_than_double(image.dtype) and blend != "max"):
        statements += scatter(Canvas(image), tiles, as_index, axes, "crop")
    if blend != "crop":
        statements.append(_Rows(image, tiles, axes, blend).all_rows())
    return [*statements, fill_gaps(image, axes, fill)]


class _Rows:
    def __init__(
        self, image: ArrayValue, tiles: ArrayValue, axes: tuple[TiledAxis, ...], blend: str | ArrayValue
    ) -> None:
        self._image, self._tiles, self._axes, self._blend = image, tiles, axes, blend
        *self._outer, self._last = sorted(axes, key=lambda axis: axis.spacing)
        self._work = working_type(image.dtype, blend, most_overlapping([axis.spacing for axis in axes]))
        self._shares = {}
        if isinstance(blend, str) and blend != "max":
            for axis, total in zip(axes, axis_share_totals(image.dtype, self._work, len(axes)), strict=True):
                self._shares[axis.spacing.axis] = _shares(image.program, axis, blend, total, self._work)

    def all_rows(self) -> Stmt:
        return block("rows", self._image.shape[: self._last.spacing.axis], self._row)

    def _row(self, outer: Point) -> Stmt:
        image, blend, work = self._image, self._blend, self._work
        shape = image.shape[len(outer) :]
        terms: list[tuple[Shape, Term]] = [(shape, self._element if blend == "max" else self._weighted)]
        if isinstance(blend, ArrayValue):
            terms.append((shape[:1], self._weight))
        buffers = [new_buffer("row", ir_type(work), extents) for extents, _ in terms]
        rows = [ArrayValue(image.program, buffer.shape, work, buffer) for buffer in buffers]

        def write(inner: Point) -> Stmt:
            point, value = outer + inner, rows[0].at(inner)
            if blend == "max":
                return store(image, point, converted(value, work, image.dtype))
            total = rows[1].at(inner[:1]) if isinstance(blend, ArrayValue) else share_total(image.dtype, work)
            mean = finite_mean(value, total, work, image.dtype)
            return store(image, point, rounded(mean, work, image.dtype, image.at(point)))

        sums = [self._summed(row, outer, term) for row, (_, term) in zip(rows, terms, strict=True)]
        stmt = seq([*sums, block("row", shape, write)])
        for buffer in buffers:
            stmt = Allocate(buffer, stmt, "unset")
        return stmt

    def _summed(self, row: ArrayValue, outer: Point, term: Term) -> Stmt:
        op: BinaryOp = "max" if self._blend == "max" else "add"
        neutral = lowest(row.dtype) if op == "max" else const(ir_type(row.dtype), -0.0)

        def along(place: GridPosition, point: Point) -> Stmt:
            def update(tile: Index, offset: Index, position: Index, rest: Point) -> Stmt:
                value = term({**place, self._last.spacing.axis: tile}, (*point, offset, *rest))
                return store(row, (position, *rest), binary(op, row.at((position, *rest)), value))

            return _along(self._last, row.shape[1:], update)

        clear = block("clear", row.shape, lambda point: store(row, point, neutral))
        return seq([clear, _over_tiles(self._outer, outer, {}, along)])

    def _element(self, place: GridPosition, point: Point) -> Expr:
        number = raveled([place[axis.spacing.axis] for axis in self._axes], self._axes)
        return converted(self._tiles.at((number, *point)), self._tiles.dtype, self._work)

    def _weight(self, place: GridPosition, point: Point) -> Expr:
        if isinstance(self._blend, ArrayValue):
            return weight_at(self._blend, [axis.spacing for axis in self._axes], point)
        shares = [self._shares[k].at((place[k], point[k])) for k in sorted(self._shares)]
        return reduce(partial(binary, "mul"), shares)

    def _weighted(self, place: GridPosition, point: Point) -> Expr:
        return binary("mul", self._weight(place, point), self._element(place, point))


def _over_tiles(
    axes: Sequence[TiledAxis], point: Point, place: GridPosition, body: Callable[[GridPosition, Point], Stmt]
) -> Stmt:
    """Runs `body` on each tile that holds `point` along `axes`, and that point in the tile."""
    if not axes:
        return body(place, point)
    axis, k = axes[0], axes[0].spacing.axis
    low, high = map(uncut, axis.tiles_over(point[k]))

    def one_tile(counter: Point) -> Stmt:
        tile = low + counter[0]
        offset = point[k] + axis.spacing.halo - uncut(axis.origin(tile))
        return _over_tiles(axes[1:], (*point[:k], offset, *point[k + 1 :]), {**place, k: tile}, body)

    return block("tiles", [high - low], one_tile)


def _along(axis: TiledAxis, rest: Shape, body: Callable[[Index, Index, Index, Point], Stmt]) -> Stmt:
    """Runs `body` on each tile, each offset in it that lies in the image, that position, and `rest`."""

    def one_tile(outer: Point) -> Stmt:
        lets, tile = Lets(), outer[0]
        first, start, stop = lets.span(axis, tile)

        def element(point: Point) -> Stmt:
            return body(tile, point[0] + start - first, point[0] + start, point[1:])

        return lets.around(block("tile", (stop - start, *rest), element))

    return block("tiles", [axis.count], one_tile)


def _shares(program: Program, axis: TiledAxis, blend: str, total: float, dtype: NumpyType) -> ArrayValue:
    """For each tile and offset, its weight normalised to add up to `total`. No pixel is then divided."""
    weights = profile(program, blend, axis.spacing)
    totals = program.temporary("totals", [axis.extent], DOUBLE)
    shares = program.temporary("shares", [axis.count, as_index(axis.spacing.window)], dtype)

    def add(tile: Index, offset: Index, position: Index, rest: Point) -> Stmt:
        return store(totals, [position], binary("add", totals.at([position]), weights.at([offset])))

    def divide(tile: Index, offset: Index, position: Index, rest: Point) -> Stmt:
        share = binary("div", weights.at([offset]), totals.at([position]))
        share = binary("mul", share, const(share.dtype, total))
        return store(shares, [tile, offset], converted(share, DOUBLE, dtype))

    for step in add, divide:
        program.emit(_along(axis, (), step))
    return shares
