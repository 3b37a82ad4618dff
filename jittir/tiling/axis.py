"""Where the tiles lie along one axis. The extent may be symbolic, and nothing here asks for its value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jittir.arith.inversion import ravel_index
from jittir.ir.expr import Expr, NonNegative
from jittir.ir.index import ZERO, Index, IndexVar, ceil_div
from jittir.ir.logic import TRUE, all_of, any_of, choice, ge, in_range, le, likely, lt, maximum, minimum
from jittir.ir.node import Trait
from jittir.ir.stmt import Let, Stmt
from jittir.ir.traverse import rewrite


class Spacing(NamedTuple):
    """The compile-time constants of a tiled axis. A tile's window is its core of `size` plus both halos."""

    axis: int
    size: int
    halo: int
    step: int
    tail: str

    @property
    def window(self) -> int:
        return self.size + 2 * self.halo

    @property
    def depth(self) -> int:
        """The most windows that can lie over one position."""
        return -(-self.window // self.step) + (self.tail == "shift")

    @property
    def may_leave_gaps(self) -> bool:
        return self.tail == "drop" or self.step > self.size

    def tiles_along(self, extent: Index) -> Index:
        """The number of tiles, for an extent that has at least one."""
        if self.tail == "drop":
            return (extent - self.size) // self.step + 1
        if self.step >= self.size:
            return ceil_div(extent, self.step)
        return maximum(ceil_div(extent - self.size, self.step), 0) + 1


class Spot(NamedTuple):
    """A position of the image, as an offset into the window of a tile. Valid only where `exists` holds."""

    tile: Index
    offset: Index
    exists: Expr


@dataclass(frozen=True, slots=True)
class TiledAxis:
    spacing: Spacing
    extent: Index
    count: Index

    def origin(self, tile: Index) -> Index:
        """Where the core starts."""
        regular = tile * self.spacing.step
        return minimum(regular, self.extent - self.spacing.size) if self.spacing.tail == "shift" else regular

    def spots(self, position: Index) -> list[Spot]:
        """In every window that may hold `position`."""
        _, _, halo, step, tail = self.spacing
        window, shifted = self.spacing.window, tail == "shift"
        latest, spots = (position + halo) // step, []
        for back in range(self.spacing.depth - shifted):
            tile = latest - back
            offset = position + halo - tile * step
            spots.append(
                Spot(tile, offset, all_of([lt(offset, window), in_range(tile, self.count - shifted)]))
            )
        if shifted:
            offset = position + halo - self._last
            spots.append(Spot(self.count - 1, offset, in_range(offset, window)))
        return spots

    def tiles_over(self, first: Index, last: Index) -> tuple[Index, Index]:
        """The start and stop of the tiles whose windows hold any position from `first` to `last`."""
        _, _, halo, step, tail = self.spacing
        start = maximum(ceil_div(first + halo - self.spacing.window + 1, step), 0)
        stop = minimum((last + halo) // step + 1, self.count)
        return start, choice(ge(last + halo, self._last), self.count, stop) if tail == "shift" else stop

    def shortened(self) -> TiledAxis:
        """With one tile for all those that are too far from the ends to notice them."""
        count = uncut(minimum(self.count, 2 * self.spacing.depth + 1))
        return TiledAxis(self.spacing, self.extent - (self.count - count) * self.spacing.step, count)

    def alike(self, tile: Index) -> Index:
        """The tile of the shortened axis that has the same neighbours."""
        depth = self.spacing.depth
        return minimum(tile, maximum(tile - self.count + 2 * depth + 1, depth))

    def owner(self, position: Index) -> Spot:
        """Where `position` lies in the one tile that the "crop" blend copies it from."""
        _, size, halo, step, tail = self.spacing
        tile = (position - self._margin) // step
        if step < size:
            tile = minimum(maximum(tile, 0), self.count - 1)
        elif step > size and tail == "shift":
            tile = choice(ge(position, self._last), self.count - 1, tile)
        return Spot(tile, position - self.origin(tile) + halo, self.covers(position))

    def covers(self, position: Index) -> Expr:
        """Whether any core holds `position`."""
        _, size, _, step, tail = self.spacing
        in_core = lt(position % step, size) if step > size else TRUE
        if tail == "drop":
            return all_of([in_core, lt(position, (self.count - 1) * step + size)])
        return any_of([in_core, in_range(position - self._last, size)]) if tail == "shift" else in_core

    def owned(self, tile: Index) -> tuple[Index, Index]:
        """The start and stop of the positions whose owner is `tile`."""
        _, size, _, step, tail = self.spacing
        is_last, origin = ge(tile, self.count - 1), self.origin(tile)
        if step > size:
            stop = minimum(origin + size, self.extent)
            return origin, choice(is_last, stop, minimum(stop, self._last)) if tail == "shift" else stop
        start = choice(le(tile, 0), ZERO, tile * step + self._margin)
        return start, choice(is_last, origin + size, (tile + 1) * step + self._margin)

    def gap_after(self, tile: Index) -> tuple[Index, Index]:
        """The start and stop of the positions between this core and the next, or the end."""
        stop = choice(ge(tile, self.count - 1), self.extent, self.origin(tile + 1))
        return self.origin(tile) + self.spacing.size, stop

    @property
    def _last(self) -> Index:
        """The origin of the last tile, for "shift". With gaps between cores, it may not have moved."""
        _, size, _, step, _ = self.spacing
        return self.origin(self.count - 1) if step > size else self.extent - size

    @property
    def _margin(self) -> int:
        """How much of a core's start belongs to the tile before: cores that overlap meet half way."""
        return max(self.spacing.size - self.spacing.step, 0) // 2


def tiled_axes(spacings: Sequence[Spacing], sizes: Sequence[Index]) -> tuple[TiledAxis, ...]:
    """`sizes` starts with an extent for each axis, and then a tile count for each."""
    return tuple(map(TiledAxis, spacings, sizes, sizes[len(spacings) :]))


def most_overlapping(spacings: Sequence[Spacing]) -> int:
    """The most tiles that can meet in a pixel."""
    return math.prod(spacing.depth for spacing in spacings)


def raveled(place: Sequence[Index], axes: Sequence[TiledAxis]) -> Index:
    """The row-major number of the tile at this position in the grid."""
    return ravel_index(place, [axis.count for axis in axes])


def unraveled(tile: Index, axes: tuple[TiledAxis, ...]) -> list[Index]:
    """The position in the grid of the tile with this row-major number."""
    position = []
    for axis in axes[:0:-1]:
        position.append(tile % axis.count)
        tile //= axis.count
    return [tile, *position[::-1]]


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
        if not value.terms:
            return value
        self._values[var := IndexVar(name)] = value
        return var.index

    def around(self, body: Stmt) -> Stmt:
        for var, value in reversed(self._values.items()):
            body = Let(var, value, body)
        return body
