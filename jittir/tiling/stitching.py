"""Puts a whole stack of tiles back together.

Each pixel is read from the few tiles that can hold it. That is a plain stage, so it fuses with its
neighbours and needs no full-size accumulator, and partition leaves one term where tiles do not overlap.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import ONE, ZERO, Index, as_index
from jittir.ir.logic import select
from jittir.ir.values import binary, const
from jittir.tiling.axis import Place, Spacing, TiledAxis, covered
from jittir.tiling.blending import DOUBLE, lowest, profile, rounded, weight_at, working_type
from jittir.tiling.scattering import Canvas, finished, scatter
from jittir.trace.dtypes import NumpyType, converted, ir_type
from jittir.trace.movement import replaced
from jittir.trace.program import Point, Program, Shape, Value

MAX_TERMS = 16
"""Where more tiles can meet in a pixel, they are added up in a loop."""

Element: TypeAlias = Callable[[Sequence[Index], Point], Expr]
"""Of a position in the grid, and a point in that tile."""


def gathers(spacings: Sequence[Spacing]) -> bool:
    return math.prod(spacing.depth for spacing in spacings) <= MAX_TERMS


def merge(tiles: Value, axes: tuple[TiledAxis, ...], blend: str | Value, fill: Expr) -> Value:
    """`tiles` has one axis for the whole grid."""
    shape = image_shape(tiles.shape[1:], axes)
    if blend != "crop" and not gathers([axis.spacing for axis in axes]):
        return _accumulated(tiles, axes, shape, blend, fill)

    def origin(point: Point) -> Point:
        number = ZERO
        for axis, tile in zip(axes, point, strict=False):
            number = number * axis.count + tile
        return number, *point[len(axes) :]

    grid = tiles.moved("grid", (*[axis.count for axis in axes], *tiles.shape[1:]), origin)
    return gather(grid, axes, blend, fill)


def gather(tiles: Value, axes: tuple[TiledAxis, ...], blend: str | Value, fill: Expr) -> Value:
    """`tiles` starts with the axes of the grid."""
    program, dtype = tiles.program, tiles.dtype
    work = (
        dtype.newbyteorder("=")
        if blend == "max"
        else working_type(dtype)
        if isinstance(blend, str)
        else DOUBLE
    )

    def element(tile: Sequence[Index], point: Point) -> Expr:
        return converted(tiles.at((*tile, *point)), dtype, work)

    def cropped(point: Point) -> Expr:
        owners = [axis.owner(point[axis.spacing.axis]) for axis in axes]
        for axis, owner in zip(axes, owners, strict=True):
            point = replaced(point, axis.spacing.axis, owner.offset)
        return tiles.at((*[owner.tile for owner in owners], *point))

    def blended(point: Point) -> Expr:
        if blend == "crop":
            return cropped(point)
        if blend == "max":
            return converted(_combined(axes, point, element, "max", lowest(dtype)), work, dtype)
        zero = const(ir_type(work), -0.0)  # The one that adding leaves every value alone.
        if isinstance(blend, str):
            shares = [_shares(program, axis, blend, work) for axis in axes]
            return rounded(_combined(axes, point, element, "add", zero, shares), work, dtype, cropped(point))

        def weight(tile: Sequence[Index], inner: Point) -> Expr:
            return weight_at(blend, [axis.spacing for axis in axes], inner)

        weighted = _combined(axes, point, lambda *at: binary("mul", weight(*at), element(*at)), "add", zero)
        mean = binary("div", weighted, _combined(axes, point, weight, "add", zero))
        return rounded(mean, work, dtype, cropped(point))

    def formula(point: Point) -> Expr:
        return select(covered(axes, point), blended(point), fill)

    return program.stage("merge", image_shape(tiles.shape[len(axes) :], axes), dtype, formula)


def image_shape(tile_shape: Shape, axes: Sequence[TiledAxis]) -> Shape:
    extents = {axis.spacing.axis: axis.extent for axis in axes}
    return tuple(extents.get(k, extent) for k, extent in enumerate(tile_shape))


def _combined(
    axes: Sequence[TiledAxis],
    point: Point,
    element: Element,
    op: BinaryOp,
    neutral: Expr,
    shares: Sequence[Sequence[Value]] = (),
    tile: Point = (),
) -> Expr:
    """`op` over the tiles that hold `point`, an axis at a time."""
    if len(tile) == len(axes):
        return element(tile, point)
    axis, terms = axes[len(tile)], []
    position = point[axis.spacing.axis]
    for slot, place in enumerate(axis.places(position)):
        inner = replaced(point, axis.spacing.axis, place.offset)
        term = _combined(axes, inner, element, op, neutral, shares, (*tile, place.tile))
        term = binary("mul", shares[len(tile)][slot].at([position]), term) if shares else term
        terms.append(select(place.exists, term, neutral))
    return reduce(partial(binary, op), terms)


def _shares(program: Program, axis: TiledAxis, blend: str, dtype: NumpyType) -> list[Value]:
    """For each of a position's places, its weight over that of them all. No pixel then needs a division."""
    weights = profile(program, blend, axis.spacing)

    def weight(place: Place) -> Expr:
        return select(place.exists, weights.at([place.offset]), const(ir_type(DOUBLE), 0))

    def share(slot: int, point: Point) -> Expr:
        terms = [weight(place) for place in axis.places(point[0])]
        return converted(binary("div", terms[slot], reduce(partial(binary, "add"), terms)), DOUBLE, dtype)

    return [
        program.stage("share", [axis.extent], dtype, partial(share, k)) for k in range(axis.spacing.depth)
    ]


def _accumulated(
    tiles: Value, axes: tuple[TiledAxis, ...], shape: Shape, blend: str | Value, fill: Expr
) -> Value:
    program, dtype = tiles.program, tiles.dtype
    if blend == "max":
        least = converted(lowest(dtype), dtype.newbyteorder("="), dtype)
        canvas = Canvas(program.stage("largest", shape, dtype, lambda _: least))
    else:
        canvas = Canvas(
            program.temporary("cropped", shape, dtype),
            program.temporary("sums", shape, DOUBLE),
            program.temporary("totals", image_shape((ONE,) * len(shape), axes), DOUBLE),
        )
    for stmt in scatter(canvas, tiles, as_index, axes, blend):
        program.emit(stmt)
    return program.stage("merge", shape, dtype, partial(finished, canvas, axes, fill))
