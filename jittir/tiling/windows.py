"""Cuts windows out of an array, on a grid or at origins that are data. They may cross the edge."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from jittir.ir.dtype import INT64
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, as_index
from jittir.ir.logic import all_of, choice, in_range, maximum, minimum, select
from jittir.ir.stmt import Stmt, seq
from jittir.ir.values import binary, cast, compare, const, widen
from jittir.tiling.scattering import Lets
from jittir.trace.borders import folded
from jittir.trace.guards import Guards
from jittir.trace.program import ArrayValue, Point, Shape, block, store


def windows(
    image: ArrayValue,
    count: Index,
    sizes: Mapping[int, Index],
    starts: Callable[[Index], Sequence[Index]],
    mode: str,
    fill: Expr,
) -> ArrayValue:
    """A stack of `count` windows, as a stage. The axes that are not in `sizes` are taken whole."""

    def formula(point: Point) -> Expr:
        return _element(image, dict(zip(sizes, starts(point[0]), strict=True)), point[1:], mode, fill)

    return image.program.stage("windows", (count, *window_shape(image.shape, sizes)), image.dtype, formula)


def write_windows(
    target: ArrayValue, image: ArrayValue, origins: ArrayValue, axes: Sequence[int], mode: str, fill: Expr
) -> Stmt:
    """Unlike a stage, this reads each origin before its window's loops, which can then be cut at the edge."""
    last = max(axes)

    def one_window(outer: Point) -> Stmt:
        lets = Lets()
        loaded = zip(axes, loaded_starts(origins, len(axes), outer[0]), strict=True)
        starts = {axis: lets.name(f"start{axis}", start) for axis, start in loaded}

        if mode in ("constant", "edge"):

            def element(point: Point) -> Stmt:
                return store(target, (*outer, *point), _element(image, starts, point, mode, fill))

            return lets.around(block("window", target.shape[1:], element))
        start = starts.pop(last)
        runs = _runs(lets, start, target.shape[1 + last], image.shape[last], mode)

        def row(before: Point) -> Stmt:
            inner, source = Lets(), list(before)
            for k, first in starts.items():
                source[k] = inner.name("row", _repeated(first + before[k], image.shape[k], mode))

            def copy(run: _Run, point: Point) -> Stmt:
                offset, after = run.start + point[0], point[1:]
                value = image.at((*source, run.source(start + offset), *after))
                return store(target, (*outer, *before, offset, *after), value)

            rest = target.shape[last + 2 :]
            return inner.around(
                seq([block("run", (run.stop - run.start, *rest), partial(copy, run)) for run in runs])
            )

        return lets.around(block("window", target.shape[1 : last + 1], row))

    return block("windows", target.shape[:1], one_window)


class _Run(NamedTuple):
    """Offsets in a window, and where in the image the element at a position comes from."""

    start: Index
    stop: Index
    source: Callable[[Index], Index]


def _runs(lets: Lets, start: Index, size: Index, extent: Index, mode: str) -> list[_Run]:
    """A padded tail may be nearly a tile wide, so the first repeat past the end is a plain run too."""
    repeat = extent - (mode == "reflect")
    inside, past, far = (
        lets.name("cut", minimum(maximum(edge - start, 0), size)) for edge in (ZERO, extent, extent + repeat)
    )
    anywhere = partial(_repeated, extent=extent, mode=mode)
    return [
        _Run(ZERO, inside, anywhere),
        _Run(inside, past, lambda index: index),
        _Run(past, far, lambda index: index - extent if mode == "wrap" else extent + repeat - 1 - index),
        _Run(far, size, anywhere),
    ]


def loaded_starts(origins: ArrayValue, columns: int, row: Index) -> list[Index]:
    return [widen(origins.at((row, as_index(k)))) for k in range(columns)]


def window_shape(shape: Shape, sizes: Mapping[int, Index]) -> Shape:
    return tuple(sizes.get(axis, extent) for axis, extent in enumerate(shape))


def _element(image: ArrayValue, starts: Mapping[int, Index], point: Point, mode: str, fill: Expr) -> Expr:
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
    return choice(in_range(index, extent), index, _repeated(index, extent, mode))


def _repeated(index: Index, extent: Index, mode: str) -> Index:
    """Worked out in values, which are opaque, so that loops are not cut at every repeat."""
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
    return widen(outside)
