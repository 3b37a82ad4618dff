"""Puts tiles back together: each is added to the part of a canvas that it overlaps, and the sums are divided.

For batches in any order, the canvas is the whole image. For a whole stack it is one row, which stays in the
cache: the last tiled axis and those after it. Loops go through the tiles, so any overlap takes the same code.
In a trace, a few of them are written out instead, as a stage that fuses with its neighbours.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple, TypeAlias

from jittir.cost.tuning import current_tuning
from jittir.ir.buffer import new_buffer
from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import ONE, ZERO, Index, as_index, ceil_div, product
from jittir.ir.logic import FALSE, all_of, maximum, minimum, select
from jittir.ir.stmt import Allocate, Stmt, seq
from jittir.ir.values import binary, const
from jittir.limits import MAX_BLEND_TERMS
from jittir.ops.fills import fill_formula
from jittir.tiling import blending
from jittir.tiling.axis import Lets, Spot, TiledAxis, most_overlapping, raveled, uncut, unraveled
from jittir.tiling.blending import DOUBLE, Blend
from jittir.tiling.windows import window_shape
from jittir.trace.dtypes import NumpyType, converted, ir_type
from jittir.trace.movement import replaced
from jittir.trace.program import ArrayValue, Point, Program, Shape, block, store

Axes: TypeAlias = tuple[TiledAxis, ...]
Place: TypeAlias = Mapping[int, Index]
"""A tile's position in the grid, for each tiled axis."""
Visit: TypeAlias = Callable[[Index, Place], Stmt]
"""Takes a tile's position in the stack, and its place."""
Weight: TypeAlias = Callable[[Place, Point], Expr]
"""Gives the weight of a point in the tile at a place."""


class Canvas(NamedTuple):
    """The partial result for a box of the image."""

    image: ArrayValue
    sums: ArrayValue
    """Of the weighted elements, or else their maxima. It has the axes after `row`."""
    totals: ArrayValue | None = None
    """Of the weights, unless those are normalised. Axes that are not tiled have extent 1."""
    row: Point = ()
    """Where the box lies along the leading axes."""
    start: Index = ZERO
    """Where it starts along the next one."""


def traced_merge(tiles: ArrayValue, axes: Axes, blend: Blend, fill: ArrayValue) -> ArrayValue:
    """One formula makes a single pass over memory, but grows with the tiles that lie over a pixel."""
    is_shallow = most_overlapping([axis.spacing for axis in axes]) <= MAX_BLEND_TERMS
    return (_unrolled if blend == "crop" or is_shallow else merged)(tiles, axes, blend, fill)


def merged(tiles: ArrayValue, axes: Axes, blend: Blend, fill: ArrayValue) -> ArrayValue:
    """The image from a whole stack of tiles."""
    program = tiles.program
    image = program.temporary("merge", _image_shape(tiles, axes), tiles.dtype)
    if blending.needs_owners(blend, image.dtype):
        program.emit(_copy_owned(image, tiles, axes, partial(_over_batch, tiles.shape[0], as_index, axes)))
    if blend != "crop":
        program.emit(_by_rows(image, tiles, axes, blend))
    program.emit(fill_gaps(image, axes, fill))
    return image


def add_batch(
    canvas: Canvas, tiles: ArrayValue, number: Callable[[Index], Index], axes: Axes, blend: Blend
) -> Stmt:
    """`number` tells which tile of the grid each of `tiles` is."""
    over_tiles = partial(_over_batch, tiles.shape[0], number, axes)
    steps = []
    if blending.needs_owners(blend, tiles.dtype):
        steps.append(_copy_owned(canvas.image, tiles, axes, over_tiles))
    if blend != "crop":
        steps.append(over_tiles(partial(_add, canvas, tiles, axes, _weights(tiles.program, axes, blend))))
    return seq(steps)


def divide(canvas: Canvas, axes: Axes) -> Stmt:
    """Stores the means in the image, once every tile is in."""
    image, sums, totals, row, _ = canvas
    tiled = {axis.spacing.axis for axis in axes}

    def element(inner: Point) -> Stmt:
        total = blending.share_total(image.dtype, sums.dtype)
        if totals:
            total = totals.at([index if k in tiled else ZERO for k, index in enumerate(inner, len(row))])
        mean, point = blending.finite_mean(sums.at(inner), total, sums.dtype, image.dtype), _at(canvas, inner)
        return store(image, point, blending.rounded(mean, sums.dtype, image.dtype, image.at(point)))

    return block("divide", sums.shape, element)


def fill_gaps(image: ArrayValue, axes: Axes, fill: ArrayValue) -> Stmt:
    """Stores `fill` in the pixels that lie in no core."""

    def gap(axis: TiledAxis, outer: Point) -> Stmt:
        start, stop = map(uncut, axis.gap_after(outer[-1]))
        extents = stop - start, *image.shape[len(outer) :]

        def element(inner: Point) -> Stmt:
            point = *outer[:-1], start + inner[0], *inner[1:]
            return store(image, point, fill_formula(fill, image.shape)(point))

        return block("gap", extents, element)

    return seq(
        [
            block("gaps", (*image.shape[: axis.spacing.axis], axis.count), partial(gap, axis))
            for axis in axes
            if axis.spacing.may_leave_gaps
        ]
    )


def _unrolled(tiles: ArrayValue, axes: Axes, blend: Blend, fill: ArrayValue) -> ArrayValue:
    """`merged` as a stage, with a term for each tile that may lie over a pixel."""
    dtype, (work, weight, neutral) = tiles.dtype, _arithmetic(tiles, axes, blend)

    def locate(point: Point, spots: Sequence[Spot]) -> tuple[Place, Point]:
        for axis, spot in zip(axes, spots, strict=True):
            point = replaced(point, axis.spacing.axis, spot.offset)
        return {axis.spacing.axis: spot.tile for axis, spot in zip(axes, spots, strict=True)}, point

    def element(place: Place, point: Point) -> Expr:
        return tiles.at((raveled(list(place.values()), axes), *point))

    def weighted(place: Place, point: Point) -> Expr:
        value = converted(element(place, point), dtype, work)
        return binary("mul", weight(place, point), value) if weight else value

    def total(term: Weight, point: Point, *spots: Spot) -> Expr:
        if len(spots) == len(axes):
            return term(*locate(point, spots))
        over = axes[len(spots)].spots(point[axes[len(spots)].spacing.axis])
        terms = [select(spot.exists, total(term, point, *spots, spot), neutral) for spot in over]
        return reduce(partial(binary, "add" if weight else "max"), terms)

    def formula(point: Point) -> Expr:
        owners = [axis.owner(point[axis.spacing.axis]) for axis in axes]
        value = element(*locate(point, owners))
        if weight:
            divisor = blending.share_total(dtype, work) if isinstance(blend, str) else total(weight, point)
            mean = blending.finite_mean(total(weighted, point), divisor, work, dtype)
            value = blending.rounded(mean, work, dtype, value)
        elif blend == "max":
            value = converted(total(weighted, point), work, dtype)
        return select(
            all_of([owner.exists for owner in owners]),
            value,
            fill_formula(fill, _image_shape(tiles, axes))(point),
        )

    return tiles.program.stage("merge", _image_shape(tiles, axes), dtype, formula)


def _arithmetic(tiles: ArrayValue, axes: Axes, blend: Blend) -> tuple[NumpyType, Weight | None, Expr]:
    """For a whole stack: the dtype to work in, the weights of a mean, and what a pixel starts from."""
    if blend == "crop":
        return tiles.dtype, None, FALSE
    work = blending.working_type(tiles.dtype, blend, [axis.spacing for axis in axes])
    if blend == "max":
        return work, None, blending.lowest(work)
    weight = (
        _shares(tiles, axes, blend, work) if isinstance(blend, str) else _weights(tiles.program, axes, blend)
    )
    return work, weight, const(ir_type(work), -0.0)  # Adding 0.0 would turn -0.0 into 0.0.


def _by_rows(image: ArrayValue, tiles: ArrayValue, axes: Axes, blend: Blend) -> Stmt:
    (work, weight, neutral), has_totals = _arithmetic(tiles, axes, blend), isinstance(blend, ArrayValue)
    cut = max(axis.spacing.axis for axis in axes)
    extent, *rest = image.shape[cut:]

    def one_box(row: Point, start: Index, length: Index, room: Index) -> Stmt:
        scratch = [
            ArrayValue(
                image.program, (length, *shape), work, new_buffer("row", ir_type(work), (room, *shape))
            )
            for shape in [rest, [ONE] * len(rest)][: 1 + has_totals]
        ]
        canvas = Canvas(image, scratch[0], scratch[1] if has_totals else None, row, start)

        def copy(inner: Point) -> Stmt:
            return store(image, _at(canvas, inner), converted(canvas.sums.at(inner), work, image.dtype))

        stmt = seq(
            [
                *[block("clear", each.shape, partial(store, each, element=neutral)) for each in scratch],
                _over_box(canvas, axes, {}, partial(_add, canvas, tiles, axes, weight)),
                divide(canvas, axes) if weight else block("copy", canvas.sums.shape, copy),
            ]
        )
        return reduce(lambda body, each: Allocate(each.buffer, body, "unset"), scratch, stmt)

    if len(axes) > 1:
        return block("rows", image.shape[:cut], lambda row: one_box(row, ZERO, extent, extent))
    # The row of a signal may be all of it, so it is taken in pieces.
    outer = Lets()
    room = outer.name(
        "piece", ceil_div(as_index(current_tuning().blended_elements), maximum(product(rest), 1))
    )

    def one_piece(point: Point) -> Stmt:
        lets = Lets()
        start = lets.name("from", point[-1] * room)
        length = lets.name("length", minimum(room, extent - start))
        return lets.around(one_box(point[:-1], start, length, room))

    return outer.around(block("rows", (*image.shape[:cut], ceil_div(extent, room)), one_piece))


def _add(
    canvas: Canvas, tiles: ArrayValue, axes: Axes, weight: Weight | None, tile: Index, place: Place
) -> Stmt:
    """Adds one tile to the canvas. Without `weight`, it keeps the maxima."""

    def update(target: ArrayValue, op: BinaryOp, term: Callable[[Point], Expr]) -> Stmt:
        def body(source: Point, point: Point) -> Stmt:
            combined = binary(op, converted(target.at(point), target.dtype, work), term(source))
            return store(target, point, converted(combined, work, target.dtype))

        return _over_tile(canvas._replace(sums=target), axes, place, body)

    def element(source: Point) -> Expr:
        value = converted(tiles.at((tile, *source)), tiles.dtype, work)
        return binary("mul", weight(place, source), value) if weight else value

    work = canvas.sums.dtype.newbyteorder("=")
    sums = update(canvas.sums, "add" if weight else "max", element)
    return (
        seq([sums, update(canvas.totals, "add", partial(weight, place))])
        if weight and canvas.totals
        else sums
    )


def _copy_owned(
    image: ArrayValue, tiles: ArrayValue, axes: Axes, over_tiles: Callable[[Visit], Stmt]
) -> Stmt:
    def one_tile(tile: Index, place: Place) -> Stmt:
        def copy(source: Point, point: Point) -> Stmt:
            return store(image, point, tiles.at((tile, *source)))

        return _over_tile(Canvas(image, image), axes, place, copy, only_owned=True)

    return over_tiles(one_tile)


def _weights(program: Program, axes: Axes, blend: Blend) -> Weight | None:
    tiled = sorted(axis.spacing.axis for axis in axes)
    if isinstance(blend, ArrayValue):
        return lambda _, point: blend.at([point[k] for k in tiled])
    if blend == "max":
        return None
    profiles = {axis.spacing.axis: blending.profile(program, blend, axis.spacing) for axis in axes}
    return lambda _, point: reduce(partial(binary, "mul"), [profiles[k].at([point[k]]) for k in tiled])


def _shares(tiles: ArrayValue, axes: Axes, blend: str, dtype: NumpyType) -> Weight:
    """Weights that are normalised along each axis, so that no pixel needs a sum of them or a division."""
    program, wanted = tiles.program, blending.axis_share_totals(tiles.dtype, dtype, len(axes))
    if len(axes) == 1:  # A row of shares for every tile would be as large as the tiles.
        [axis], k = axes, axes[0].spacing.axis
        table = _share_table(program, axis.shortened(), blend, wanted[0], dtype)
        return lambda place, point: table.at((uncut(axis.alike(place[k])), point[k]))
    tables = {
        axis.spacing.axis: _share_table(program, axis, blend, total, dtype)
        for axis, total in zip(axes, wanted, strict=True)
    }
    return lambda place, point: reduce(
        partial(binary, "mul"), [tables[k].at((place[k], point[k])) for k in sorted(tables)]
    )


def _share_table(program: Program, axis: TiledAxis, blend: str, total: float, dtype: NumpyType) -> ArrayValue:
    """For each tile and offset, its weight scaled so that those over a position add up to `total`."""
    axis = replace(axis, spacing=axis.spacing._replace(axis=0))
    weights = blending.profile(program, blend, axis.spacing)
    totals = program.temporary("totals", [axis.extent], DOUBLE)
    shares = program.temporary("shares", [axis.count, as_index(axis.spacing.window)], dtype)

    def add_up(tile: Index, source: Point, point: Point) -> Stmt:
        return store(totals, point, binary("add", totals.at(point), weights.at(source)))

    def normalise(tile: Index, source: Point, point: Point) -> Stmt:
        share = binary("div", weights.at(source), totals.at(point))
        share = binary("mul", share, const(share.dtype, total))
        return store(shares, (tile, *source), converted(share, DOUBLE, dtype))

    def over_tile(step: Callable[[Index, Point, Point], Stmt], tile: Index, place: Place) -> Stmt:
        return _over_tile(Canvas(totals, totals), (axis,), place, partial(step, tile))

    for step in add_up, normalise:
        program.emit(_over_batch(axis.count, as_index, (axis,), partial(over_tile, step)))
    return shares


def _over_batch(count: Index, number: Callable[[Index], Index], axes: Axes, visit: Visit) -> Stmt:
    def one_tile(outer: Point) -> Stmt:
        lets = Lets()
        position = zip(axes, unraveled(lets.name("tile", number(outer[0])), axes), strict=True)
        place = {axis.spacing.axis: lets.name("place", tile) for axis, tile in position}
        return lets.around(visit(outer[0], place))

    return block("tiles", [count], one_tile)


def _over_box(canvas: Canvas, axes: Axes, place: Place, visit: Visit) -> Stmt:
    """Visits the tiles that overlap the canvas. `place` is known along the first of the tiled axes."""
    if len(place) == len(axes):
        return visit(raveled([place[axis.spacing.axis] for axis in axes], axes), place)
    axis = sorted(axes, key=lambda each: each.spacing)[len(place)]
    if (k := axis.spacing.axis) < len(canvas.row):
        low, high = axis.tiles_over(canvas.row[k], canvas.row[k])
    elif (length := canvas.sums.shape[0]) != axis.extent:
        low, high = axis.tiles_over(canvas.start, canvas.start + length - 1)
    else:
        low, high = ZERO, axis.count
    low, high = uncut(low), uncut(high)
    return block("tiles", [high - low], lambda p: _over_box(canvas, axes, {**place, k: low + p[0]}, visit))


def _over_tile(
    canvas: Canvas, axes: Axes, place: Place, body: Callable[[Point, Point], Stmt], only_owned: bool = False
) -> Stmt:
    """Runs `body` on each point of a tile that lies in the canvas, and the point of `sums` that it is."""
    lets, fixed = Lets(), len(canvas.row)
    corner = _at(canvas, (ZERO,) * canvas.sums.ndim)
    source, target, extents = list(corner), [ZERO] * canvas.sums.ndim, list(canvas.sums.shape)
    for axis in axes:
        k = axis.spacing.axis
        first = lets.name("first", uncut(axis.origin(place[k])) - axis.spacing.halo)
        if k < fixed:
            source[k] -= first
            continue
        start = maximum(first, corner[k])
        stop = minimum(first + axis.spacing.window, corner[k] + extents[k - fixed])
        if only_owned:
            low, high = axis.owned(place[k])
            start, stop = maximum(start, lets.name("low", low)), minimum(stop, lets.name("high", high))
        start = lets.name("start", uncut(start))
        source[k], target[k - fixed], extents[k - fixed] = (
            start - first,
            start - corner[k],
            uncut(stop) - start,
        )

    def element(point: Point) -> Stmt:
        return body((*source[:fixed], *map(add, source[fixed:], point)), tuple(map(add, target, point)))

    return lets.around(block("tile", extents, element))


def _at(canvas: Canvas, inner: Point) -> Point:
    """The point of the image for one of `sums`."""
    return (*canvas.row, canvas.start + inner[0], *inner[1:])


def _image_shape(tiles: ArrayValue, axes: Sequence[TiledAxis]) -> Shape:
    return window_shape(tiles.shape[1:], {axis.spacing.axis: axis.extent for axis in axes})
