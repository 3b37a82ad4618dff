"""Cuts windows out of an array, on a grid or at origins that are data. They may cross the edge."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from jittir.ir.dtype import INT64
from jittir.ir.expr import Expr
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import all_of, choice, in_range, select
from jittir.ir.stmt import Let, Stmt
from jittir.ir.values import binary, cast, compare, const, widen
from jittir.trace.borders import folded
from jittir.trace.guards import Guards
from jittir.trace.program import Point, Shape, Value, block, store


def windows(
    image: Value,
    count: Index,
    sizes: Mapping[int, Index],
    starts: Callable[[Index], Sequence[Index]],
    mode: str,
    fill: Expr,
) -> Value:
    """A stack of `count` windows, as a stage. The axes that are not in `sizes` are taken whole."""

    def formula(point: Point) -> Expr:
        return _element(image, dict(zip(sizes, starts(point[0]), strict=True)), point[1:], mode, fill)

    return image.program.stage("windows", (count, *window_shape(image.shape, sizes)), image.dtype, formula)


def write_windows(
    target: Value, image: Value, origins: Value, axes: Sequence[int], mode: str, fill: Expr
) -> Stmt:
    """Unlike a stage, this reads each origin before its window's loops, which can then be cut at the edge."""

    def one_window(outer: Point) -> Stmt:
        names = [IndexVar(f"start{axis}") for axis in axes]
        starts = {axis: name.index for axis, name in zip(axes, names, strict=True)}
        stmt = block(
            "window",
            target.shape[1:],
            lambda point: store(target, (*outer, *point), _element(image, starts, point, mode, fill)),
        )
        for name, start in zip(names, loaded_starts(origins, len(axes), outer[0]), strict=True):
            stmt = Let(name, start, stmt)
        return stmt

    return block("windows", target.shape[:1], one_window)


def loaded_starts(origins: Value, columns: int, row: Index) -> list[Index]:
    return [widen(origins.at((row, as_index(k)))) for k in range(columns)]


def window_shape(shape: Shape, sizes: Mapping[int, Index]) -> Shape:
    return tuple(sizes.get(axis, extent) for axis, extent in enumerate(shape))


def _element(image: Value, starts: Mapping[int, Index], point: Point, mode: str, fill: Expr) -> Expr:
    source = [index + starts.get(axis, 0) for axis, index in enumerate(point)]
    if mode == "constant":
        return select(all_of([in_range(source[k], image.shape[k]) for k in starts]), image.at(source), fill)
    for axis in starts:
        source[axis] = _inside(source[axis], image.shape[axis], mode, image.program.guards)
    return image.at(source)


def _inside(index: Index, extent: Index, mode: str, guards: Guards) -> Index:
    """Like `folded`, but the kernel finds out how far `index` strays, so one serves images of every size."""
    if mode == "edge":
        return folded(index, extent, mode, guards)
    # The border is worked out in values, which are opaque: loops are cut at the two edges and nowhere else.
    outside = cast(INT64, index)
    if mode == "wrap":
        outside = binary("floormod", outside, cast(INT64, extent))
    else:
        mirror = 0 if mode == "reflect" else -1
        period = 2 * (extent - 1 - mirror)
        divisor = binary("max", cast(INT64, period), const(INT64, 1))
        outside = binary("max", outside, cast(INT64, mirror - index))
        outside = select(compare("lt", outside, divisor), outside, binary("floormod", outside, divisor))
        outside = binary("min", outside, binary("sub", cast(INT64, period + mirror), outside))
    return choice(in_range(index, extent), index, widen(outside))
