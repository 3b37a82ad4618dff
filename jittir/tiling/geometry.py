"""The shape of an image and where its tiles lie. Inside a trace, the sizes may be symbolic."""

from __future__ import annotations

import math
from collections.abc import Sequence, Sized
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from jittir.calling.axes import integer, is_several
from jittir.ir.index import Index
from jittir.limits import MAX_RANK
from jittir.ops.sizes import one_of
from jittir.tiling.axis import Spacing, TiledAxis, tiled_axes
from jittir.tiling.blending import BLENDS
from jittir.tiling.operands import any_array, fix_sizes, per_axis, some_axes
from jittir.trace import Size
from jittir.trace.dtypes import NumpyType, is_number
from jittir.trace.program import ArrayValue
from jittir.trace.size import as_extent, as_extents, as_size

TAILS = ("pad", "shift", "drop", "error")

Halo: TypeAlias = tuple[int, ...] | None


class Geometry(NamedTuple):
    """Pickled grids name this class and `Spacing`, so their modules and fields must stay."""

    shape: tuple[int, ...]
    spacings: tuple[Spacing, ...]
    counts: tuple[int, ...]

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple([spacing.axis for spacing in self.spacings])

    @property
    def tiled_axes(self) -> tuple[TiledAxis, ...]:
        return tiled_axes(self.spacings, as_extents(self.sizes))

    @property
    def sizes(self) -> tuple[int, ...]:
        """What a kernel for every image size is told: the extents of the tiled axes, then the tile counts."""
        return (*[self.shape[spacing.axis] for spacing in self.spacings], *self.counts)

    @property
    def may_leave_gaps(self) -> bool:
        return any(spacing.may_leave_gaps for spacing in self.spacings)

    def check_image(self, shape: Sequence[int]) -> None:
        """Only the tiled axes count, so one grid serves an image and its mask."""
        for axis in self.axes:
            if axis >= len(shape) or shape[axis] != self.shape[axis]:
                raise ValueError(
                    f"axis {axis}: the grid was made for a length of {self.shape[axis]}, "
                    f"but the image has shape {tuple(shape)}"
                )

    def check_count(self, shape: Sequence[int]) -> None:
        if not shape or shape[0] != math.prod(self.counts):
            raise ValueError(
                f"argument tiles: expected {math.prod(self.counts)} tiles, got shape {tuple(shape)}"
            )

    def checked_halo(self, halo: Any) -> Halo:
        return None if halo is None else per_axis("halo", halo, self.axes, 0)

    def for_tiles(self, tile_shape: Sequence[int], halo: Halo) -> Geometry:
        """The grid of the image that a model's tiles make. They may be scaled, or have other channels.

        `halo` is what the tiles still have. If it is None, they have the grid's or are unscaled cores.
        """
        if halo is not None:
            return self._with_halo(halo)._scaled_to(tile_shape)
        try:
            scaled = self._scaled_to(tile_shape)
        except ValueError:
            if cores := self._as_cores(tile_shape):
                return cores
            raise
        is_unscaled = all(a.size == b.size for a, b in zip(scaled.spacings, self.spacings, strict=True))
        if is_unscaled or not (cores := self._as_cores(tile_shape)):
            return scaled
        raise ValueError(
            f"argument tiles: a tile of shape {tuple(tile_shape)} may have lost its halo or been scaled; "
            f"pass halo={cores._halo_text} if it lost its halo, or halo={self._halo_text} if it was scaled"
        )

    @property
    def _halo_text(self) -> str:
        halos = tuple([spacing.halo for spacing in self.spacings])
        return str(halos if len(set(halos)) > 1 else halos[0])

    def _with_halo(self, halo: Sequence[int]) -> Geometry:
        pairs = zip(self.spacings, halo, strict=True)
        return self._replace(spacings=tuple([spacing._replace(halo=width) for spacing, width in pairs]))

    def _as_cores(self, tile_shape: Sequence[int]) -> Geometry | None:
        """The grid for tiles that lost their halo along some axes and are not scaled, if that fits."""
        fits = []
        for axes in self._placements(tile_shape):
            pairs = [(tile_shape[axis], spacing) for axis, spacing in zip(axes, self.spacings, strict=True)]
            if all(length in (spacing.size, spacing.window) for length, spacing in pairs):
                halo = [0 if length == spacing.size else spacing.halo for length, spacing in pairs]
                fits.append((sum(halo), self._with_halo(halo)._scaled_to(tile_shape, axes)))
        return min(fits, key=lambda fit: fit[0])[1] if fits else None

    def _scaled_to(self, tile_shape: Sequence[int], axes: Sequence[int] = ()) -> Geometry:
        shape, spacings = list(tile_shape), []
        for axis, spacing in zip(axes or self._likeliest_axes(tile_shape), self.spacings, strict=True):
            scaled, shape[axis] = _scaled(spacing, self.shape[spacing.axis], int(tile_shape[axis]))
            spacings.append(scaled._replace(axis=axis))
        return Geometry(tuple(shape), tuple(spacings), self.counts)

    def _placements(self, tile_shape: Sequence[int]) -> list[tuple[int, ...]]:
        """Where the tiled axes may be, after a model has added or dropped axes before or after them."""
        axes, added = self.axes, len(tile_shape) - len(self.shape)
        if len(tile_shape) == len(axes):
            return [tuple([sorted(axes).index(axis) for axis in axes])]
        moved = [tuple([axis + shift for axis in axes]) for shift in dict.fromkeys([0, added])]
        return [each for each in moved if min(each) >= 0 and max(each) < len(tile_shape)]

    def _likeliest_axes(self, tile_shape: Sequence[int]) -> tuple[int, ...]:
        def misfit(axes: tuple[int, ...]) -> tuple[bool, bool, Fraction]:
            """Prefers whole factors, then one factor for all axes, then the factor nearest to 1."""
            pairs = zip(axes, self.spacings, strict=True)
            scales = {Fraction(int(tile_shape[axis]), spacing.window) for axis, spacing in pairs}
            factors = [max(scale, 1 / scale) if scale else Fraction(1, 2) for scale in scales]
            return any(factor.denominator > 1 for factor in factors), len(scales) > 1, max(factors)

        if not (choices := self._placements(tile_shape)):
            raise ValueError(
                f"argument tiles: a tile of shape {tuple(tile_shape)} has no axis {max(self.axes)}"
            )
        return min(choices, key=misfit) if len(choices) > 1 else choices[0]

    def checked_blend(self, blend: Any, dtype: NumpyType) -> Any:
        """The name of a blend, or weights reshaped to have only the tiled axes."""
        blend = as_blend(blend)
        if not is_number(dtype) and not (isinstance(blend, str) and blend == "crop"):
            raise TypeError(f'argument tiles: only blend="crop" takes dtype {dtype}, which is no real number')
        if isinstance(blend, str):
            return blend
        windows = {spacing.axis: spacing.window for spacing in sorted(self.spacings)}
        expected = tuple(windows.values())
        if blend.shape not in (expected, tuple([windows.get(k, 1) for k in range(len(self.shape))])):
            raise ValueError(f"argument blend: expected weights of shape {expected}, got {blend.shape}")
        return blend.reshape(expected)


def axes_for_tiles(
    tiles: ArrayValue, spacings: Sequence[Spacing], sizes: Sequence[Index]
) -> tuple[TiledAxis, ...]:
    """In a kernel for every image size, which has the shape of a tile compiled in."""
    tiled = [1 + spacing.axis for spacing in spacings]
    fix_sizes(tiles, tiled, [tiles.shape[axis] for axis in tiled])
    return tiled_axes(spacings, sizes)


def as_blend(blend: Any) -> Any:
    """A name, or an array of real weights."""
    if isinstance(blend, str) or not is_several(blend):
        return one_of("blend", blend, BLENDS)
    weights = any_array("blend", blend)
    if not is_number(weights.dtype):
        raise TypeError(f"argument blend: expected real weights, got dtype {weights.dtype}")
    return weights


def make_geometry(shape: Any, size: Any, halo: Any, step: Any, axes: Any, tail: Any) -> Geometry:
    if getattr(shape, "ndim", 0) > 1 or (isinstance(shape, Sized) and len(shape) > MAX_RANK):
        raise TypeError("argument shape: expected the shape of an image, as in Tiling(image.shape, size)")
    given = shape if is_several(shape) else [shape]
    extents: tuple[Any, ...] = tuple([n if type(n) is Size else integer("shape", n) for n in given])
    for axis, extent in enumerate(extents):
        if extent < 0:
            raise ValueError(f"axis {axis}: the length must be at least 0, got {extent}")
    rank = next((len(each) for each in (size, halo, step) if is_several(each)), len(extents))
    chosen = some_axes(axes, len(extents), "size", rank)
    sizes, halos = per_axis("size", size, chosen, 1), per_axis("halo", halo, chosen, 0)
    steps = sizes if step is None else per_axis("step", step, chosen, 1)
    one_of("tail", tail, TAILS)
    spacings = tuple([Spacing(*row, tail) for row in zip(chosen, sizes, halos, steps, strict=True)])
    return Geometry(extents, spacings, tuple([_count(each, extents[each.axis]) for each in spacings]))


def _count(spacing: Spacing, extent: Any) -> Any:
    axis, size, _, step, tail = spacing
    if tail in ("shift", "error") and extent < size:
        raise ValueError(
            f'axis {axis}: length {extent} is less than the tile size {size}; tail="{tail}" needs room for '
            'one tile, and tail="pad" does not'
        )
    if tail == "error" and (over := (extent - size) % step) > max(step - size, 0):
        raise ValueError(
            f"axis {axis}: tiles of size {size} and step {step} do not fit length {extent} "
            f'({over} left over); use tail="pad", "shift" or "drop"'
        )
    if extent < (size if tail == "drop" else 1):
        return 0
    count = spacing.tiles_along(as_extent(extent))
    return as_size(extent.program, extent.program.guards.for_shape(count)) if count.terms else count.constant


def _scaled(spacing: Spacing, extent: int, window: int) -> tuple[Spacing, int]:
    """The spacing and the image's extent, after a model has scaled each tile to the length `window`."""
    axis, size, halo, step, tail = spacing
    if window == spacing.window:
        return spacing, extent
    if window and window % spacing.window == 0:
        up = window // spacing.window
        return Spacing(axis, size * up, halo * up, step * up, tail), extent * up
    problem = f"axis {axis}: the tiles have length {window}, and the grid's have {spacing.window}"
    if not window or spacing.window % window:
        advice = "; if the model trims the tiles, pass the halo that is left as halo=" * (halo > 0)
        raise ValueError(f"{problem}; one must be a whole multiple of the other{advice}")
    down = spacing.window // window
    lengths = {"size": size, "halo": halo, "step": step} | ({"length": extent} if tail == "shift" else {})
    for name, length in lengths.items():
        if length % down:
            raise ValueError(f"{problem}, but the factor {down} does not divide the {name} {length}")
    return Spacing(axis, size // down, halo // down, step // down, tail), (extent + down - 1) // down
