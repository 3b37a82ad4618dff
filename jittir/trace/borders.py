"""What lies beyond the edge of an array. Pads, windows and reads of a region all get it from `Border`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index
from jittir.ir.logic import TRUE, all_of, choice, ge, in_range, le, lt, maximum, minimum, select
from jittir.trace.program import ArrayValue, Formula, Point

INDEX_MODES = ("edge", "reflect", "symmetric", "wrap")
"""The modes of `np.pad` that repeat elements of the array."""
MODES = ("constant", *INDEX_MODES)


class Border(NamedTuple):
    """Maps an index outside `range(extent)` to the one inside that `mode` repeats there."""

    mode: str
    extent: Index

    @property
    def period(self) -> Index:
        """How far past the edge a mirror turns round again, or a wrap starts again."""
        return self.extent - 1 if self.mode == "reflect" else self.extent

    def before(self, index: Index) -> Index:
        """For an index at most one period before the start."""
        if self.mode == "edge":
            return ZERO
        return index + self.extent if self.mode == "wrap" else self.extent - self.period - 1 - index

    def after(self, index: Index) -> Index:
        """For an index at most one period past the end."""
        if self.mode == "edge":
            return self.extent - 1
        return index - self.extent if self.mode == "wrap" else self.extent + self.period - 1 - index

    def near(self, index: Index, below: bool = True, above: bool = True) -> Index:
        """For an index inside, or within one period on the given sides. That needs no division."""
        if self.mode == "wrap":
            high = choice(lt(index, self.extent), index, self.after(index)) if above else index
            return choice(ge(index, 0), high, self.before(index)) if below else high
        index = maximum(index, self.before(index)) if below else index
        return minimum(index, self.after(index)) if above else index

    def far(self, index: Index, period: Index) -> Index:
        """For a mirror or wrap at any distance. `period` is this border's, in a form that is not 0."""
        if self.mode == "wrap":
            return index % period
        # Forward and backward runs are kept apart, because each vectorizes and a pair of them does not.
        return choice(le(index // period % 2, 0), index % period, self.extent - 1 - index % period)

    def anywhere(self, index: Index) -> Index:
        """Tests at run time whether a division is needed, so that one kernel serves every size."""
        if self.mode == "wrap":
            return choice(in_range(index, self.extent), index, index % self.extent)
        cycle = maximum(2 * self.period, 1)
        index = self.near(index, above=False)
        return self.near(choice(lt(index, cycle), index, index % cycle), below=False)


def pad_with_constants(
    value: ArrayValue, widths: Sequence[tuple[Index, Index]], fills: Sequence[tuple[Expr, Expr]] | Formula
) -> ArrayValue:
    """A negative width crops. `fills` is a formula, or a pair for each axis, the later winning corners."""

    def formula(point: Point) -> Expr:
        inside = [index - before for index, (before, _) in zip(point, widths, strict=True)]
        pairs = [(fills(point),) * 2] * value.ndim if callable(fills) else fills
        sides: list[tuple[Expr, Expr]] = []
        for index, extent, (before, after), (low, high) in zip(
            inside, value.shape, widths, pairs, strict=True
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
        (before, after), border = widths[axis], Border(mode, value.shape[axis])
        index, extent = index - before, border.extent
        has_later_pads = any(pair != (ZERO, ZERO) for pair in widths[axis + 1 :])
        if axis not in near and mode == "reflect" and extent.terms and has_later_pads:
            # An extent of 1 has period 0, and would need a trace of its own. The clamp helps the prover.
            return Border("edge", extent).near(border.far(index, maximum(border.period, 1)))
        if before == after == ZERO or not guards.holds(ge(extent, 1)):
            return index
        fits = all_of([le(before, border.period), le(after, border.period)])
        if mode == "edge" or (axis in near and guards.holds(fits)):
            return border.near(index, before != ZERO, after != ZERO)
        return border.far(index, border.period) if guards.holds(ge(border.period, 1)) else ZERO

    def origin(point: Point) -> list[Index]:
        return [position(axis, index) for axis, index in enumerate(point)]

    return value.moved("pad", _padded_shape(value, widths), origin)


def _near_axes(value: ArrayValue, widths: Sequence[tuple[Index, Index]], mode: str) -> set[int]:
    """The axes whose widths stay within one period, so that their indices need no division.

    Each guard can double the number of traces. So the innermost padded axis, where a division costs most,
    gets a guard of its own, and the other axes share one.
    """
    guards = value.program.guards
    tests = [
        all_of([le(width, Border(mode, extent).period) for width in pair if width != ZERO])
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
