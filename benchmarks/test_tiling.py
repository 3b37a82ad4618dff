"""Splitting, blending and ragged batches, beside a memcpy, numpy loops and tiler, on one core."""

from functools import partial

import numpy as np
import pytest

import jittir
from benchmarks.races import entries, free_race
from jittir.harness.timing import Contender

SIDE, SIZE, HALO = 4000, 256, 16
WINDOW = SIZE + 2 * HALO
COUNT = -(-SIDE // SIZE)
PADDED = COUNT * SIZE + 2 * HALO
GRID = jittir.Tiling((SIDE, SIDE), (SIZE, SIZE), halo=HALO, mode="reflect")


def image_and_tiles():
    image = np.random.default_rng(0).uniform(1, 2, (SIDE, SIDE)).astype(np.float32)
    return image, numpy_split(image)


def padded(image):
    return np.pad(image, (HALO, PADDED - SIDE - HALO), "reflect")


def numpy_split(image):
    windows = np.lib.stride_tricks.sliding_window_view(padded(image), (WINDOW, WINDOW))
    return windows[::SIZE, ::SIZE].reshape(-1, WINDOW, WINDOW)


def hann():
    return np.sin(np.pi * (np.arange(WINDOW) + 0.5) / WINDOW).astype(np.float32) ** 2


def numpy_merge(tiles):
    """No temporary for each tile, and all in float32."""
    weights = np.outer(hann(), hann())
    sums, totals = np.zeros((PADDED, PADDED), np.float32), np.zeros((PADDED, PADDED), np.float32)
    weighted = np.empty_like(weights)
    for tile, (row, column) in zip(tiles, np.ndindex(COUNT, COUNT), strict=True):
        where = np.s_[row * SIZE : row * SIZE + WINDOW, column * SIZE : column * SIZE + WINDOW]
        sums[where] += np.multiply(tile, weights, out=weighted)
        totals[where] += weights
    inside = np.s_[HALO : HALO + SIDE, HALO : HALO + SIDE]
    return np.divide(sums[inside], totals[inside], out=sums[inside])


def tiler_grid():
    tiler = pytest.importorskip("tiler")
    return tiler, tiler.Tiler((PADDED, PADDED), (WINDOW, WINDOW), overlap=2 * HALO)


def tiler_split(image):
    """Padded first, since tiler would reflect the last tile and not the image."""
    return tiler_grid()[1].get_all_tiles(padded(image))


def tiler_merge(tiles):
    tiler, grid = tiler_grid()
    merger = tiler.Merger(grid, window="hann")
    for number, tile in enumerate(tiles):
        merger.add(number, tile)
    return merger.merge()[HALO : HALO + SIDE, HALO : HALO + SIDE]


def splitting(split, case):
    image, tiles = case
    np.testing.assert_array_equal(split(image), tiles)
    return Contender(split, (image,))


def splitting_into_an_array(case):
    return splitting(partial(GRID.split, out=np.ones_like(case[1])), case)


def merging(merge, case):
    image, tiles = case
    np.testing.assert_allclose(merge(tiles), image, rtol=1e-5)
    return Contender(merge, (tiles,))


SPLITS = {"jittir": GRID.split, "numpy": numpy_split, "tiler": tiler_split}
MERGES = {
    "jittir": partial(GRID.merge, blend="hann"),
    "jittir: in jit": jittir.jit(lambda tiles: GRID.merge(tiles, "hann")),
    "numpy": numpy_merge,
    "tiler": tiler_merge,
}
IMAGE_FIELDS = {
    "split": {k: partial(splitting, split) for k, split in SPLITS.items()}
    | {"memcpy": lambda case: Contender(case[1].copy)},
    "split with out=": {
        "jittir": splitting_into_an_array,
        "memcpy": lambda case: Contender(np.copyto, (np.ones_like(case[1]), case[1])),
    },
    "Hann merge": {k: partial(merging, merge) for k, merge in MERGES.items()},
}


def numpy_pad_stack(arrays):
    lengths = [len(array) for array in arrays]
    batch = np.zeros((len(arrays), max(lengths), *arrays[0].shape[1:]), arrays[0].dtype)
    for k, array in enumerate(arrays):
        batch[k, : len(array)] = array
    return batch, np.array(lengths)


RAGGED = {
    "32 sentences": (32, 128, (), "int64"),
    "1024 sentences": (1024, 128, (), "int64"),
    "256 documents": (256, 2048, (), "int32"),
    "64 spectrograms": (64, 1000, (80,), "float32"),
}


def ragged(count, longest, channels, dtype):
    rng = np.random.default_rng(0)
    return [rng.uniform(1, 999, (n, *channels)).astype(dtype) for n in rng.integers(1, longest, count)]


def stacking(stack, arrays):
    for actual, expected in zip(stack(arrays), numpy_pad_stack(arrays), strict=True):
        np.testing.assert_array_equal(actual, expected)
    return Contender(stack, (arrays,))


STACKS = {"jittir": partial(stacking, jittir.pad_stack), "numpy": partial(stacking, numpy_pad_stack)}
RACES = [
    *[
        free_race("tiling", row, image_and_tiles, field, 3, slow=("tiler", "jittir: in jit"))
        for row, field in IMAGE_FIELDS.items()
    ],
    *[
        free_race("tiling", f"pad_stack of {row}", partial(ragged, *form), STACKS)
        for row, form in RAGGED.items()
    ],
]


@pytest.mark.parametrize("entry", entries(RACES))
def test_tiling(record, entry):
    record(entry)
