"""Stitches an image from batches of tiles, which may come in any order."""

from __future__ import annotations

import math
import os
import tempfile
import threading
from typing import Any

import numpy as np

from jittir.calling.arguments import Array, as_array, as_output
from jittir.calling.overlap import may_overlap
from jittir.ir.index import Index
from jittir.ir.stmt import Stmt, seq
from jittir.ir.values import widen
from jittir.ops.fills import channel_axis, exact_fills
from jittir.ops.running import compiled_in_place
from jittir.runtime.allocation import dense_copy
from jittir.tiling.axis import Spacing, tiled_axes
from jittir.tiling.blending import BAD_WEIGHTS, DOUBLE, checked_weights
from jittir.tiling.geometry import Geometry, as_blend, axes_for_tiles
from jittir.tiling.merging import Canvas, add_batch, divide, fill_gaps
from jittir.tiling.operands import fix_sizes, output, outside_trace, plain_array
from jittir.trace.dtypes import NumpyType
from jittir.trace.program import ArrayValue


class Accumulator:
    """Make one with `Tiling.accumulator`. Several threads may add to it."""

    def __init__(self, grid: Geometry, out: Any, blend: Any, halo: Any, fill: Any, scratch: Any) -> None:
        # Arguments are checked here, so that a mistake shows before the model has run.
        if out is not None:
            exact_fills(fill, as_output(out).dtype)
        if scratch is not None and not os.path.isdir(scratch):
            raise NotADirectoryError(f"argument scratch: there is no folder {os.fspath(scratch)!r}")
        if not isinstance(blend := as_blend(blend), str):
            blend = plain_array("blend", blend).copy()
            if not (np.isfinite(blend) & (blend >= 0)).all():
                raise ValueError(BAD_WEIGHTS)
        self._grid, self._out, self._blend, self._fill, self._scratch = grid, out, blend, fill, scratch
        self._halo = grid.checked_halo(halo)
        self._is_added = np.zeros(grid.counts, bool)
        self._lock = threading.Lock()
        self._geometry = grid
        """The grid of the result. The first batch decides it, since a model may scale or trim the tiles."""
        self._tile: tuple[NumpyType, tuple[int, ...]] | None = None
        self._canvas: list[Array] = []
        self._is_finished = False
        self._is_torn = False
        """Whether the sums hold a part of a batch, which would count twice if that were added again."""

    def add(self, indices: Any, tiles: Any) -> None:
        """Take `tiles[k]` as the grid's tile number `indices[k]`. Each is added once."""
        numbers, tiles = plain_array("indices", indices), plain_array("tiles", tiles)
        with self._lock:
            self._check_intact()
            numbers = self._checked(numbers, tiles)
            if not numbers.size:
                return
            if self._out is not None and may_overlap(tiles, as_output(self._out)):
                tiles = dense_copy(tiles).view(tiles.dtype)  # First, since `_start` may fill `out`.
            if self._tile is None:
                self._start(tiles.dtype, tiles.shape[1:])
            elif (tiles.dtype, tiles.shape[1:]) != self._tile:
                raise ValueError(
                    f"argument tiles: expected {self._tile[0]} tiles of shape {self._tile[1]} as at first, "
                    f"got {tiles.dtype} tiles of shape {tiles.shape[1:]}"
                )
            self._is_torn = len(self._canvas) > 1  # A blend without sums can take a batch again.
            if tiles.size:
                self._add_batch(numbers, tiles)
            self._is_added.flat[numbers] = True
            self._is_torn = False

    def finish(self) -> Any:
        """The image, once every tile has been added. A memory map is flushed."""
        with self._lock:
            self._check_intact()
            if not self._is_finished:
                self._complete()
                self._is_finished = True
            return self._canvas[0] if self._out is None else self._out

    def _check_intact(self) -> None:
        if self._is_torn:
            raise RuntimeError("a batch was interrupted while it was being added; start a new accumulator")

    def _checked(self, numbers: Array, tiles: Array) -> Array:
        count = self._is_added.size
        if numbers.size and numbers.dtype.kind not in "iu":
            raise TypeError(f"argument indices: expected integers, got dtype {numbers.dtype}")
        if numbers.ndim != 1 or tiles.shape[:1] != numbers.shape:
            raise ValueError(f"expected an index for each tile, got shapes {numbers.shape} and {tiles.shape}")
        if (stray := numbers[(numbers < 0) | (numbers >= count)]).size:
            raise IndexError(f"argument indices: there is no tile {stray[0]} in a grid of {count}")
        numbers = numbers.astype(np.int64)
        distinct, times = np.unique(numbers, return_counts=True)
        if (twice := distinct[times + self._is_added.flat[distinct] > 1]).size:
            raise ValueError(f"argument indices: tile {twice[0]} is added twice")
        return numbers

    def _start(self, dtype: NumpyType, tile_shape: tuple[int, ...]) -> None:
        geometry = self._grid.for_tiles(tile_shape, self._halo)
        blend = geometry.checked_blend(self._blend, dtype)
        filler = exact_fills(self._fill, dtype, channel_axis(len(geometry.shape), geometry.axes))
        image = output(self._out, geometry.shape, dtype)
        canvas, name = [image], blend if isinstance(blend, str) else None
        if name == "max":
            image[...] = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min if dtype.kind != "b" else False
        elif name != "crop":
            plane = tuple([n if k in geometry.axes else 1 for k, n in enumerate(geometry.shape)])
            canvas += [self._zeros(geometry.shape), self._zeros(plane)]
        self._geometry, self._blend, self._fill, self._canvas = geometry, blend, filler, canvas
        self._tile = dtype, tile_shape

    def _zeros(self, shape: tuple[int, ...]) -> Array:
        folder = self._scratch
        if folder is None and isinstance(self._out, np.memmap) and self._out.filename:
            # Not the system's temporary folder, which may be held in memory.
            folder = os.path.dirname(self._out.filename)
        if folder is None or not math.prod(shape):
            return np.zeros(shape, DOUBLE)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(math.prod(shape) * DOUBLE.itemsize)
            if hasattr(os, "posix_fallocate"):  # So a full disk is an OSError now, not a SIGBUS later.
                os.posix_fallocate(file.fileno(), 0, math.prod(shape) * DOUBLE.itemsize)
            return as_array("scratch", np.memmap(file, DOUBLE, "r+", shape=shape))

    def _add_batch(self, numbers: Array, tiles: Array) -> None:
        name, weights = (self._blend, []) if isinstance(self._blend, str) else (None, [self._blend])
        self._update(_add, (self._geometry.spacings, name), numbers, tiles, *self._geometry.sizes, *weights)

    def _update(self, op: Any, settings: Any, *operands: Any) -> None:
        outside_trace(compiled_in_place(op, settings, len(self._canvas)), *self._canvas, *operands)

    def _complete(self) -> None:
        if (missing := np.flatnonzero(~self._is_added)).size:
            raise ValueError(
                f"{missing.size} of {self._is_added.size} tiles have not been added; "
                f"the first is tile {missing[0]}"
            )
        if self._tile is None:  # The grid has no tiles.
            like = np.empty(0) if self._out is None else as_array("out", self._out)
            image = output(self._out, self._grid.shape if self._out is None else like.shape, like.dtype)
            image[...] = exact_fills(self._fill, like.dtype, channel_axis(image.ndim, self._grid.axes))
            self._canvas = [image]
        elif self._canvas[0].size and (len(self._canvas) > 1 or self._geometry.may_leave_gaps):
            self._update(_finish, self._geometry.spacings, self._fill, *self._geometry.sizes)
        del self._canvas[1:]
        if isinstance(self._out, np.memmap):
            self._out.flush()


def _add(
    settings: tuple[tuple[Spacing, ...], str | None],
    arrays: list[ArrayValue],
    numbers: ArrayValue,
    tiles: ArrayValue,
    *rest: Any,
) -> Stmt:
    """`rest` has the extents and the tile counts, and then any weights."""
    spacings, name = settings

    def number(row: Index) -> Index:
        return widen(numbers.at([row]))

    axes, blend = axes_for_tiles(tiles, spacings, rest), name or checked_weights(rest[-1], spacings)
    return add_batch(_canvas(arrays, spacings), tiles, number, axes, blend)


def _finish(spacings: tuple[Spacing, ...], arrays: list[ArrayValue], fill: ArrayValue, *sizes: Index) -> Stmt:
    canvas, axes = _canvas(arrays, spacings), tiled_axes(spacings, sizes)
    means = [divide(canvas, axes)] if len(arrays) > 1 else []
    return seq([*means, fill_gaps(canvas.image, axes, fill)])


def _canvas(arrays: list[ArrayValue], spacings: tuple[Spacing, ...]) -> Canvas:
    """Without sums of its own, a blend works in the image."""
    tiled = [spacing.axis for spacing in spacings]
    for array in arrays:
        fix_sizes(array, tiled)
    return Canvas(arrays[0], arrays[1], arrays[2]) if arrays[1:] else Canvas(arrays[0], arrays[0])
