"""Puts a whole stack of tiles back together, inside a trace.

Each pixel is read from the few tiles that can hold it. That is a plain stage, so it fuses with its
neighbours, and partition leaves one term where tiles do not overlap. It takes longer to compile than `rows`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import Index
from jittir.ir.logic import select
from jittir.ir.values import binary, const
from jittir.limits import MAX_BLEND_TERMS
from jittir.tiling.axis import Place, TiledAxis, covered, most_overlapping, raveled
from jittir.tiling.blending import (
    DOUBLE,
    axis_share_totals,
    finite_mean,
    lowest,
    profile,
    rounded,
    share_total,
    weight_at,
    working_type,
)
from jittir.tiling.rows import write_merged
from jittir.tiling.windows import window_shape
from jittir.trace.dtypes import NumpyType, converted, ir_type
from jittir.trace.movement import replaced
from jittir.trace.program import ArrayValue, Point, Program

Element: TypeAlias = Callable[[Sequence[Index], Point], Expr]
"""Gives a value from a tile's position in the grid and a point in that tile."""


def merge(tiles: ArrayValue, axes: tuple[TiledAxis, ...], blend: str | ArrayValue, fill: Expr) -> ArrayValue:
    program, dtype = tiles.program, tiles.dtype
    extents = {axis.spacing.axis: axis.extent for axis in axes}
    shape = window_shape(tiles.shape[1:], extents)
    terms = most_overlapping([axis.spacing for axis in axes])
    if blend != "crop" and terms > MAX_BLEND_TERMS:
        image = program.temporary("merge", shape, dtype)
        for stmt in write_merged(image, tiles, axes, blend, fill):
            program.emit(stmt)
        return image
    work = dtype if blend == "crop" else working_type(dtype, blend, terms)

    def element(tile: Sequence[Index], point: Point) -> Expr:
        return converted(tiles.at((raveled(tile, axes), *point)), dtype, work)

    def cropped(point: Point) -> Expr:
        owners = [axis.owner(point[axis.spacing.axis]) for axis in axes]
        for axis, owner in zip(axes, owners, strict=True):
            point = replaced(point, axis.spacing.axis, owner.offset)
        return tiles.at((raveled([owner.tile for owner in owners], axes), *point))

    def blended(point: Point) -> Expr:
        if blend == "crop":
            return cropped(point)
        if blend == "max":
            return converted(_combined(axes, point, element, "max", lowest(dtype)), work, dtype)
        zero = const(ir_type(work), -0.0)  # Adding 0.0 would turn -0.0 into 0.0.
        if isinstance(blend, str):
            parts = zip(axes, axis_share_totals(dtype, work, len(axes)), strict=True)
            shares = [_shares(program, axis, blend, part, work) for axis, part in parts]
            weighted, total = _combined(axes, point, element, "add", zero, shares), share_total(dtype, work)
        else:

            def weight(tile: Sequence[Index], inner: Point) -> Expr:
                return weight_at(blend, [axis.spacing for axis in axes], inner)

            weighted = _combined(
                axes, point, lambda *at: binary("mul", weight(*at), element(*at)), "add", zero
            )
            total = _combined(axes, point, weight, "add", zero)
        return rounded(finite_mean(weighted, total, work, dtype), work, dtype, cropped(point))

    def formula(point: Point) -> Expr:
        return select(covered(axes, point), blended(point), fill)

    return program.stage("merge", shape, dtype, formula)


def _combined(
    axes: Sequence[TiledAxis],
    point: Point,
    element: Element,
    op: BinaryOp,
    neutral: Expr,
    shares: Sequence[Sequence[ArrayValue]] = (),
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


def _shares(
    program: Program, axis: TiledAxis, blend: str, total: float, dtype: NumpyType
) -> list[ArrayValue]:
    """For each tile over a position, its weight normalised to add up to `total`. No pixel is then divided."""
    weights = profile(program, blend, axis.spacing)

    def weight(place: Place) -> Expr:
        return select(place.exists, weights.at([place.offset]), const(ir_type(DOUBLE), 0))

    def share(slot: int, point: Point) -> Expr:
        terms = [weight(place) for place in axis.places(point[0])]
        part = binary("div", terms[slot], reduce(partial(binary, "add"), terms))
        return converted(binary("mul", part, const(part.dtype, total)), DOUBLE, dtype)

    return [
        program.stage("share", [axis.extent], dtype, partial(share, k)) for k in range(axis.spacing.depth)
    ]
