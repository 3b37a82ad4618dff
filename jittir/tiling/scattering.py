"""Adds tiles to an image in place, one after another. This takes any order and any overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from jittir.ir.expr import BinaryOp, Expr, NonNegative
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.logic import likely, maximum, minimum
from jittir.ir.node import Trait
from jittir.ir.stmt import Let, Stmt, seq
from jittir.ir.traverse import rewrite
from jittir.ir.values import binary
from jittir.tiling.axis import TiledAxis, unraveled
from jittir.tiling.blending import DOUBLE, finite_mean, is_wider_than_double, profile, rounded, weight_at
from jittir.trace.dtypes import converted
from jittir.trace.program import ArrayValue, Point, Shape, block, store


class Canvas(NamedTuple):
    """The partial result. Only weighted blends have `sums` and `totals`, which start as zeros."""

    image: ArrayValue
    sums: ArrayValue | None = None
    totals: ArrayValue | None = None
    """The sum of the weights at each pixel. Axes that are not tiled have extent 1."""


def uncut(index: Index) -> Index:
    """`index` with a "do not cut here" hint on each condition, where cuts would only multiply the code."""
    return rewrite(
        index, lambda node: likely(node, cut=False) if isinstance(node, NonNegative) else None, Trait.TEST
    )


class Lets:
    """Indices that are worked out once, before the loops that use them."""

    def __init__(self) -> None:
        self._values: dict[IndexVar, Index] = {}

    def name(self, name: str, value: Index) -> Index:
        self._values[var := IndexVar(name)] = value
        return var.index

    def span(self, axis: TiledAxis, tile: Index, only_owned: bool = False) -> tuple[Index, Index, Index]:
        """Where a tile's window starts, and the start and stop of its part in the image."""
        first = self.name("first", uncut(axis.origin(tile)) - axis.spacing.halo)
        start, stop = maximum(first, 0), minimum(first + axis.spacing.window, axis.extent)
        if only_owned:
            low, high = axis.owned(tile)
            start, stop = maximum(start, self.name("low", low)), minimum(stop, self.name("high", high))
        return first, self.name("start", uncut(start)), uncut(stop)

    def around(self, body: Stmt) -> Stmt:
        for var, value in reversed(self._values.items()):
            body = Let(var, value, body)
        return body


def scatter(
    canvas: Canvas,
    tiles: ArrayValue,
    number: Callable[[Index], Index],
    axes: tuple[TiledAxis, ...],
    blend: str | ArrayValue,
) -> list[Stmt]:
    """`number` tells which tile of the grid each of `tiles` is. For "max" the image starts at its lowest."""
    image, sums, totals = canvas
    over = partial(_over_tiles, tiles.shape[0], number, axes)

    def update(target: ArrayValue, op: BinaryOp, term: Callable[[Point], Expr]) -> Stmt:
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
        *[copy] * is_wider_than_double(image.dtype),
    ]


def finish(canvas: Canvas, axes: tuple[TiledAxis, ...], fill: Expr) -> Stmt:
    """Completes the image, once every tile is in."""
    image, sums, totals = canvas
    if sums is None or totals is None:
        return fill_gaps(image, axes, fill)
    tiled = {axis.spacing.axis for axis in axes}

    def write(point: Point) -> Stmt:
        total = totals.at([index if k in tiled else ZERO for k, index in enumerate(point)])
        mean = finite_mean(sums.at(point), total, DOUBLE, image.dtype)
        return store(image, point, rounded(mean, DOUBLE, image.dtype, image.at(point)))

    return seq([block("finish", image.shape, write), fill_gaps(image, axes, fill)])


def fill_gaps(image: ArrayValue, axes: tuple[TiledAxis, ...], fill: Expr) -> Stmt:
    """Stores `fill` in the pixels that lie in no core."""

    def gap(axis: TiledAxis, outer: Point) -> Stmt:
        start, stop = map(uncut, axis.gap_after(outer[-1]))
        extents = stop - start, *image.shape[len(outer) :]
        return block("gap", extents, lambda p: store(image, (*outer[:-1], start + p[0], *p[1:]), fill))

    return seq(
        [
            block("gaps", (*image.shape[: axis.spacing.axis], axis.count), partial(gap, axis))
            for axis in axes
            if axis.spacing.may_leave_gaps
        ]
    )


def _weight(tiles: ArrayValue, axes: Sequence[TiledAxis], blend: str | ArrayValue) -> Callable[[Point], Expr]:
    spacings = [axis.spacing for axis in axes]
    if isinstance(blend, ArrayValue):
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
        lets = Lets()
        extents, starts, skips = list(shape), [ZERO] * len(shape), [ZERO] * len(shape)
        for axis, tile in zip(axes, unraveled(lets.name("tile", number(outer[0])), axes), strict=True):
            k = axis.spacing.axis
            first, starts[k], stop = lets.span(axis, lets.name("place", tile), only_owned)
            extents[k], skips[k] = stop - starts[k], starts[k] - first

        def element(point: Point) -> Stmt:
            source = [index + skip for index, skip in zip(point, skips, strict=True)]
            return body((*outer, *source), tuple(i + start for i, start in zip(point, starts, strict=True)))

        return lets.around(block("scatter", extents, element))

    return block("tiles", [count], one_tile)
