"""Adds tiles to an image in place, one after another. This takes any order and any overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.logic import maximum, minimum, select
from jittir.ir.stmt import Let, Stmt
from jittir.ir.values import binary
from jittir.tiling.axis import TiledAxis, covered, unraveled
from jittir.tiling.blending import DOUBLE, outgrows_double, profile, rounded, weight_at
from jittir.trace.dtypes import converted
from jittir.trace.program import Point, Shape, Value, block, store


class Canvas(NamedTuple):
    """What has been gathered so far. Only weighted blends have the last two, which start as zeros."""

    image: Value
    sums: Value | None = None
    totals: Value | None = None
    """Of the weights. The axes that are not tiled have one element."""


def scatter(
    canvas: Canvas,
    tiles: Value,
    number: Callable[[Index], Index],
    axes: tuple[TiledAxis, ...],
    blend: str | Value,
) -> list[Stmt]:
    """`number` tells which tile of the grid each of `tiles` is. For "max" the image starts at its lowest."""
    image, sums, totals = canvas
    over = partial(_over_tiles, tiles.shape[0], number, axes)

    def update(target: Value, op: BinaryOp, term: Callable[[Point], Expr]) -> Stmt:
        def body(source: Point, point: Point) -> Stmt:
            native = target.dtype.newbyteorder("=")
            combined = binary(op, converted(target.at(point), target.dtype, native), term(source))
            return store(target, point, converted(combined, native, target.dtype))

        return over(target.shape, False, body)

    copy = over(image.shape, True, lambda source, point: store(image, point, tiles.at(source)))
    if blend == "crop":
        return [copy]
    if blend == "max":
        return [
            update(image, "max", lambda p: converted(tiles.at(p), tiles.dtype, tiles.dtype.newbyteorder("=")))
        ]
    assert sums is not None and totals is not None
    weight = _weight(tiles, axes, blend)
    return [
        update(sums, "add", lambda p: binary("mul", weight(p), converted(tiles.at(p), tiles.dtype, DOUBLE))),
        update(totals, "add", weight),
        *[copy] * outgrows_double(image.dtype),
    ]


def finished(canvas: Canvas, axes: tuple[TiledAxis, ...], fill: Expr, point: Point) -> Expr:
    """An element of the result, once every tile is in."""
    image, sums, totals = canvas
    element = image.at(point)
    if sums is not None and totals is not None:
        tiled = {axis.spacing.axis for axis in axes}
        total = totals.at([index if k in tiled else ZERO for k, index in enumerate(point)])
        element = rounded(binary("div", sums.at(point), total), DOUBLE, image.dtype, element)
    return select(covered(axes, point), element, fill)


def _weight(tiles: Value, axes: Sequence[TiledAxis], blend: str | Value) -> Callable[[Point], Expr]:
    spacings = [axis.spacing for axis in axes]
    if isinstance(blend, Value):
        return lambda point: weight_at(blend, spacings, point[1:])
    profiles = {spacing.axis: profile(tiles.program, blend, spacing) for spacing in sorted(spacings)}
    return lambda point: reduce(
        partial(binary, "mul"), [weights.at([point[1 + axis]]) for axis, weights in profiles.items()]
    )


def _over_tiles(
    count: Index,
    number: Callable[[Index], Index],
    axes: tuple[TiledAxis, ...],
    shape: Shape,
    only_owned: bool,
    body: Callable[[Point, Point], Stmt],
) -> Stmt:
    """Runs `body` on each point of a tile that lies in the image, and the point of the image that it is."""

    def one_tile(outer: Point) -> Stmt:
        lets: list[tuple[IndexVar, Index]] = []

        def named(name: str, value: Index) -> Index:
            lets.append((IndexVar(name), value))
            return lets[-1][0].index

        extents, starts, skips = list(shape), [ZERO] * len(shape), [ZERO] * len(shape)
        for axis, tile in zip(axes, unraveled(named("tile", number(outer[0])), axes), strict=True):
            k, tile = axis.spacing.axis, named("place", tile)
            first = named("first", axis.origin(tile) - axis.spacing.halo)
            start, stop = maximum(first, 0), minimum(first + axis.spacing.window, axis.extent)
            if only_owned:
                low, high = axis.owned(tile)
                start, stop = maximum(start, named("low", low)), minimum(stop, named("high", high))
            starts[k] = named("start", start)
            extents[k], skips[k] = stop - starts[k], starts[k] - first

        def element(point: Point) -> Stmt:
            source = [index + skip for index, skip in zip(point, skips, strict=True)]
            return body((*outer, *source), tuple(i + start for i, start in zip(point, starts, strict=True)))

        stmt = block("scatter", extents, element)
        for var, value in reversed(lets):
            stmt = Let(var, value, stmt)
        return stmt

    return block("tiles", [count], one_tile)
