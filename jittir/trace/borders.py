"""What lies beyond the edge of an array: padding, and windows that cross the edge."""

from __future__ import annotations

from collections.abc import Sequence

from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index
from jittir.ir.logic import TRUE, all_of, choice, ge, le, lt, maximum, minimum, select
from jittir.trace.guards import Guards
from jittir.trace.program import ArrayValue, Point

INDEX_MODES = ("edge", "reflect", "symmetric", "wrap")


def pad_with_constants(
    value: ArrayValue, widths: Sequence[tuple[Index, Index]], fills: Sequence[tuple[Expr, Expr]]
) -> ArrayValue:
    """A negative width crops. In a corner, the later axis wins."""

    def formula(point: Point) -> Expr:
        inside = [index - before for index, (before, _) in zip(point, widths, strict=True)]
        sides: list[tuple[Expr, Expr]] = []
        for index, extent, (before, after), (low, high) in zip(
            inside, value.shape, widths, fills, strict=True
        ):
            sides += [(ge(index, 0), low)] * (before != ZERO) + [(lt(index, extent), high)] * (after != ZERO)
        element = value.at(inside)
        if len({fill for _, fill in sides}) == 1:
            return select(all_of([test for test, _ in sides]), element, sides[0][1])
        for test, fill in sides:
            element = select(test, element, fill)
        return element

    return value.program.stage("pad", _padded_shape(value, widths), value.dtype, formula)


def pad_by_mode(value: ArrayValue, widths: Sequence[tuple[Index, Index]], mode: str) -> ArrayValue:
    """A negative width crops."""
    guards = value.program.guards
    for axis, (extent, pair) in enumerate(zip(value.shape, widths, strict=True)):
        if (
            pair != (ZERO, ZERO)
            and not guards.holds(ge(extent, 1))
            and guards.holds(ge(pair[0] + pair[1], 1))
        ):
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")

    near = _near_axes(value, widths, mode)

    def position(axis: int, index: Index) -> Index:
        index, extent = index - widths[axis][0], value.shape[axis]
        if axis in near:
            return folded(index, extent, mode, guards, widths[axis])
        if mode == "reflect" and extent.terms and any(pair != (ZERO, ZERO) for pair in widths[axis + 1 :]):
            # This spares an axis of one element its own trace. The clamp is only for the prover.
            return minimum(maximum(_mirrored(index, extent, maximum(extent - 1, 1)), 0), extent - 1)
        return folded(index, extent, mode, guards)

    def origin(point: Point) -> list[Index]:
        return [position(axis, index) for axis, index in enumerate(point)]

    return value.moved("pad", _padded_shape(value, widths), origin)


def _near_axes(value: ArrayValue, widths: Sequence[tuple[Index, Index]], mode: str) -> set[int]:
    """The axes whose widths stay within one period, with a few guards in all and not a few for each axis.

    Only on the innermost axis does a division cost enough to be worth a trace of its own.
    """
    guards = value.program.guards
    tests = [
        all_of([le(width, _period(extent, mode)) for width in pair if width != ZERO])
        for extent, pair in zip(value.shape, widths, strict=True)
    ]
    if mode == "edge" or not guards.holds(all_of([ge(extent, 1) for extent in value.shape])):
        return set(range(value.ndim))
    near = {axis for axis, test in enumerate(tests) if test == TRUE}
    moved = [axis for axis, pair in enumerate(widths) if pair != (ZERO, ZERO)]
    for group in moved[-1:], moved[:-1]:
        if not guards.holds(all_of([tests[axis] for axis in group])):
            break
        near.update(group)
    return near


def _padded_shape(value: ArrayValue, widths: Sequence[tuple[Index, Index]]) -> list[Index]:
    pairs = zip(value.shape, widths, strict=True)
    return [value.program.guards.for_shape(before + extent + after) for extent, (before, after) in pairs]


def folded(
    index: Index, extent: Index, mode: str, guards: Guards, reach: tuple[Index, Index] | None = None
) -> Index:
    """The position in `range(extent)` that stands in for `index`.

    `reach` is how far `index` can lie before and after that range, where that is known. Within one
    period no division is needed.
    """
    if reach == (ZERO, ZERO) or not guards.holds(ge(extent, 1)):
        return index
    below, above = (width != ZERO for width in reach) if reach else (True, True)
    if mode == "edge":
        index = maximum(index, 0) if below else index
        return minimum(index, extent - 1) if above else index
    limit = _period(extent, mode)
    is_near = reach is not None and guards.holds(all_of([le(width, limit) for width in reach]))
    if mode == "wrap":
        if not is_near:
            return index % extent
        high = choice(lt(index, extent), index, index - extent) if above else index
        return choice(ge(index, 0), high, index + extent) if below else high
    if not is_near:
        return _mirrored(index, extent, limit) if guards.holds(ge(limit, 1)) else ZERO
    mirror = 0 if mode == "reflect" else -1
    index = maximum(index, mirror - index) if below else index
    return minimum(index, 2 * limit + mirror - index) if above else index


def _period(extent: Index, mode: str) -> Index:
    """How far beyond the edge the next turn or seam lies."""
    return extent - 1 if mode == "reflect" else extent


def _mirrored(index: Index, extent: Index, run: Index) -> Index:
    """Runs that go forwards and backwards in turn. Each of them vectorizes, unlike a pair of them."""
    return choice(le(index // run % 2, 0), index % run, extent - 1 - index % run)
