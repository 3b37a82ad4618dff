"""`Tiling`, a grid of tiles over an image."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.calling.axes import integer
from jittir.ir.index import Index, as_index
from jittir.ops.fills import channel_axis, exact_fills, fill_formula, traced_fills
from jittir.ops.running import compiled, delivered
from jittir.ops.sizes import one_of
from jittir.tiling import merging
from jittir.tiling.accumulator import Accumulator
from jittir.tiling.axis import Spacing, unraveled
from jittir.tiling.blending import checked_weights
from jittir.tiling.cropping import cut
from jittir.tiling.geometry import Geometry, axes_for_tiles, make_geometry
from jittir.tiling.operands import any_array, output, outside_trace, program_among
from jittir.tiling.progress import Report, reporting
from jittir.tiling.regions import as_source
from jittir.tiling.windows import window_shape, windows
from jittir.trace import Traced
from jittir.trace.borders import MODES
from jittir.trace.operands import as_value
from jittir.trace.program import ArrayValue, Program
from jittir.trace.size import as_extent, as_extents


class Tiling:
    """A grid of tiles over an image of `shape`. It never changes, and works inside `jit` and outside.

    Along each of `axes`, by default the leading ones, a core of `size` starts every `step` and has `halo`
    more on both sides. Where the cores do not fit, `tail` is "pad", "shift", "drop" or "error". `mode` and
    `fill` say what lies beyond the edge of the whole image, as in `np.pad`.
    """

    __slots__ = ("_fill", "_geometry", "_mode")

    def __init__(
        self,
        shape: Any,
        size: Any,
        *,
        halo: Any = 0,
        step: Any = None,
        axes: Any = None,
        tail: str = "pad",
        mode: str = "constant",
        fill: Any = 0,
    ) -> None:
        self._geometry = make_geometry(shape, size, halo, step, axes, tail)
        self._mode = one_of("mode", mode, MODES)
        self._fill = fill.copy() if type(fill) in (np.ndarray, list) else fill

    @property
    def shape(self) -> tuple[int, ...]:
        return self._geometry.shape

    @property
    def axes(self) -> tuple[int, ...]:
        return self._geometry.axes

    @property
    def counts(self) -> tuple[int, ...]:
        """How many tiles lie along each of `axes`."""
        return self._geometry.counts

    @property
    def tile_shape(self) -> tuple[int, ...]:
        """The shape of one tile with its halo, for an image of `shape`."""
        return tuple([self._windows.get(axis, extent) for axis, extent in enumerate(self.shape)])

    @property
    def origins(self) -> Array:
        """For each tile, where its core starts along each of `axes`. The halo starts before that."""
        return self._origins(np.arange(len(self)))

    def __len__(self) -> int:
        return int(math.prod(self.counts))

    def __repr__(self) -> str:
        axes, size, halo, step, tails = zip(*self._geometry.spacings, strict=True)
        border = f"fill={self._fill!r}" if self._mode == "constant" else f"mode={self._mode!r}"
        return (
            f"<Tiling of {self.shape} into {' x '.join(map(str, self.counts))} tiles of {self.tile_shape}: "
            f"size={size}, halo={halo}, step={step}, axes={axes}, tail={tails[0]!r}, {border}>"
        )

    def split(self, image: Any, *, out: Any = None) -> Any:
        """The tiles with their halos, stacked along a new first axis in row-major order."""
        image = as_source("image", image)
        self._geometry.check_image(image.shape)
        if (program := program_among([image, self._fill, *self.shape])) is None:
            return self._cut(image, np.arange(len(self)), out)
        return delivered(Traced(self._traced_split(as_value(program, image))), out)

    def merge(
        self, tiles: Any, blend: Any = "crop", *, halo: Any = None, fill: Any = None, out: Any = None
    ) -> Any:
        """The image that `tiles` make, in their dtype. They may be scaled, be cores, or have other channels.

        `blend` is "crop", "mean", "max", "hann", "gaussian", or an array of weights for one tile. Pixels
        that lie in no core get `fill`, by default the grid's. `halo` is how much halo the tiles still
        have, in the grid's pixels. It is needed only where their shape does not tell.
        """
        tiles = any_array("tiles", tiles)
        self._geometry.check_count(tiles.shape)
        geometry = self._geometry.for_tiles(tiles.shape[1:], self._geometry.checked_halo(halo))
        blend = geometry.checked_blend(blend, tiles.dtype)
        if fill is None:
            fill = self._fill if geometry.may_leave_gaps else 0
        if (program := program_among([tiles, blend, fill, *self.shape])) is not None:
            return delivered(Traced(_traced_merge(program, geometry, tiles, blend, fill)), out)
        filler = exact_fills(fill, tiles.dtype, channel_axis(len(geometry.shape), geometry.axes))
        image = output(out, geometry.shape, tiles.dtype)
        if tiles.size:
            outside_trace(_plain_merge, geometry, tiles, blend, filler, image)
        else:
            image[...] = filler
        return image if out is None else out

    def batches(
        self, image: Any, n: int, *, progress: bool | Report = False
    ) -> Iterator[tuple[Array, Array]]:
        """Yields `(indices, tiles)`, up to `n` at a time, reading only what those tiles need.

        `progress` is True for a bar, or a function of how many tiles are done and how many there are.
        """
        image, n, count = as_source("image", image), integer("n", n), len(self)
        self._geometry.check_image(image.shape)
        if n < 1:
            raise ValueError(f"argument n: expected at least 1 tile in a batch, got {n}")
        if program_among([image]) is not None:
            raise TypeError("batches is for calls outside jit; inside, use split")

        def generate() -> Iterator[tuple[Array, Array]]:
            with reporting(progress) as report:
                for first in range(0, count, n):
                    report(first, count)
                    indices = np.arange(first, min(first + n, count))
                    yield indices, self._cut(image, indices, None)
                report(count, count)

        return generate()

    def accumulator(
        self,
        out: Any = None,
        blend: Any = "crop",
        *,
        halo: Any = None,
        fill: Any = None,
        scratch: str | os.PathLike[str] | None = None,
    ) -> Accumulator:
        """Does what `merge` does, a batch at a time: call `add(indices, tiles)`, and then `finish()`.

        Weighted blends keep sums in temporary files in the folder `scratch`. By default that is beside
        `out` if it is a memory map, and otherwise they stay in memory.
        """
        if fill is None:
            fill = self._fill if self._geometry.may_leave_gaps else 0
        return Accumulator(self._geometry, out, blend, halo, fill, scratch)

    @property
    def _windows(self) -> dict[int, int]:
        return {spacing.axis: spacing.window for spacing in self._geometry.spacings}

    def _origins(self, indices: Array) -> Array:
        origins = np.empty((len(indices), len(self.counts)), np.int64)
        if len(indices):
            places = np.unravel_index(indices, [int(count) for count in self.counts])
            for k, (axis, size, _, step, tail) in enumerate(self._geometry.spacings):
                regular = places[k] * step
                origins[:, k] = (
                    np.minimum(regular, int(self.shape[axis]) - size) if tail == "shift" else regular
                )
        return origins

    def _cut(self, image: Any, indices: Array, out: Any) -> Any:
        starts = self._origins(indices) - [spacing.halo for spacing in self._geometry.spacings]
        return cut(image, starts, self._windows, self._mode, self._fill, out)

    def _traced_split(self, image: ArrayValue) -> ArrayValue:
        axes, count = self._geometry.tiled_axes, math.prod(self.counts)
        sizes = {axis: as_index(window) for axis, window in self._windows.items()}
        fills = traced_fills(image.program, self._fill, image.dtype, channel_axis(image.ndim, sizes))
        shape = window_shape(image.shape, sizes)
        fill = fill_formula(fills, shape)
        if not all(self.counts):
            return image.program.stage("windows", (as_index(0), *shape), image.dtype, fill)

        def starts(tile: Index) -> list[Index]:
            places = zip(axes, unraveled(tile, axes), strict=True)
            return [axis.origin(place) - axis.spacing.halo for axis, place in places]

        return windows(image, as_extent(count), sizes, starts, self._mode, fill)


def _traced_merge(program: Program, geometry: Geometry, tiles: Any, blend: Any, fill: Any) -> ArrayValue:
    element = traced_fills(program, fill, tiles.dtype, channel_axis(len(geometry.shape), geometry.axes))
    if not all(geometry.counts):
        shape = tuple(as_extents(geometry.shape))
        return program.stage("merge", shape, tiles.dtype, fill_formula(element, shape))
    blend = blend if isinstance(blend, str) else checked_weights(as_value(program, blend), geometry.spacings)
    return merging.traced_merge(as_value(program, tiles), geometry.tiled_axes, blend, element)


def _plain_merge(geometry: Geometry, tiles: Array, blend: Any, fill: Array, image: Array) -> None:
    name, weights = (blend, []) if isinstance(blend, str) else (None, [blend])
    function = compiled(_merge, (geometry.spacings, name), tiles.ndim, tiles.itemsize)
    function(tiles, fill, *geometry.sizes, *weights, out=image)


def _merge(
    tiles: ArrayValue, settings: tuple[tuple[Spacing, ...], str | None], fill: ArrayValue, *rest: Any
) -> ArrayValue:
    """`rest` has the extents and the tile counts, and then any weights."""
    spacings, name = settings
    axes, blend = axes_for_tiles(tiles, spacings, rest), name or checked_weights(rest[-1], spacings)
    return merging.merged(tiles, axes, blend, fill)
