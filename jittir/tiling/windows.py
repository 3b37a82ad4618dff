"""Cuts windows out of an array, on a grid or at origins that are data. They may cross the edge."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Checked, Index, as_index
from jittir.ir.logic import all_of, choice, in_range, maximum, minimum, select
from jittir.ir.stmt import Stmt, seq
from jittir.ir.values import widen
from jittir.tiling.axis import Lets, uncut
from jittir.trace.borders import Border
from jittir.trace.program import ArrayValue, Formula, Point, Shape, block, store


def windows(
    image: ArrayValue,
    count: Index,
    sizes: Mapping[int, Index],
    starts: Callable[[Index], Sequence[Index]],
    mode: str,
    fill: Formula,
) -> ArrayValue:
    """A stack of `count` windows, as a stage. The axes that are not in `sizes` are taken whole."""

    def formula(point: Point) -> Expr:
        return _element(image, dict(zip(sizes, starts(point[0]), strict=True)), point[1:], mode, fill)

    return image.program.stage("windows", (count, *window_shape(image.shape, sizes)), image.dtype, formula)


def write_windows(
    target: ArrayValue, image: ArrayValue, origins: ArrayValue, axes: Sequence[int], mode: str, fill: Formula
) -> Stmt:
    """`windows` as loops. Each origin is read before its window's loops, so they can be cut at the edge."""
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
        runs = _runs(lets, start, target.shape[1 + last], Border(mode, image.shape[last]))

        def row(before: Point) -> Stmt:
            inner, source = Lets(), list(before)
            for k, first in starts.items():
                source[k] = inner.name("row", _anywhere(Border(mode, image.shape[k]), first + before[k]))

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


def _runs(lets: Lets, start: Index, size: Index, border: Border) -> list[_Run]:
    """A row of a window, in the parts before the image, in it, within one period after it, and beyond.

    A padded tail can be nearly as wide as a tile, so the first period after the image is a plain copy too.
    """
    edges = ZERO, border.extent, border.extent + border.period
    cuts = [ZERO, *[lets.name("cut", minimum(maximum(edge - start, 0), size)) for edge in edges], size]
    anywhere = partial(_anywhere, border)
    sources: list[Callable[[Index], Index]] = [anywhere, as_index, border.after, anywhere]
    return list(map(_Run, cuts, cuts[1:], sources))


def _anywhere(border: Border, index: Index) -> Index:
    """Checked once where it is computed, which costs less than a proof or a check at each of its uses."""
    return as_index(Checked(uncut(border.anywhere(index)), border.extent, "a padded axis"))


def loaded_starts(origins: ArrayValue, columns: int, row: Index) -> list[Index]:
    return [widen(origins.at((row, as_index(k)))) for k in range(columns)]


def window_shape(shape: Shape, sizes: Mapping[int, Index]) -> Shape:
    return tuple(sizes.get(axis, extent) for axis, extent in enumerate(shape))


def _element(image: ArrayValue, starts: Mapping[int, Index], point: Point, mode: str, fill: Formula) -> Expr:
    source = [index + starts.get(axis, 0) for axis, index in enumerate(point)]
    if mode == "constant":
        return select(
            all_of([in_range(source[k], image.shape[k]) for k in starts]), image.at(source), fill(point)
        )
    for axis in starts:
        index, border = source[axis], Border(mode, image.shape[axis])
        if mode == "edge":
            source[axis] = border.near(index)
        else:
            source[axis] = choice(in_range(index, border.extent), index, uncut(border.anywhere(index)))
    return image.at(source)
