"""Splitting, blending and ragged batches, beside a memcpy, numpy loops and tiler, on one core."""

import numpy as np
import pytest

import jittir
from benchmarks.races import pinned

SIDE, SIZE, HALO = 4000, 256, 16
WINDOW = SIZE + 2 * HALO
COUNT = -(-SIDE // SIZE)
PADDED = COUNT * SIZE + 2 * HALO


@pytest.fixture(autouse=True)
def one_core():
    with pinned(True):
        yield


@pytest.fixture(scope="module")
def image():
    return np.random.default_rng(0).uniform(1, 2, (SIDE, SIDE)).astype(np.float32)


@pytest.fixture(scope="module")
def tiles(image):
    return numpy_split(image)


@pytest.fixture(scope="module")
def grid():
    return jittir.Tiling((SIDE, SIDE), (SIZE, SIZE), halo=HALO, mode="reflect")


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


@pytest.mark.benchmark(group="split")
@pytest.mark.parametrize("how", ["jittir", "memcpy", "numpy", "tiler"])
def test_split(benchmark, grid, image, tiles, how):
    split = {
        "jittir": grid.split,
        "memcpy": lambda _: tiles.copy(),
        "numpy": numpy_split,
        "tiler": tiler_split,
    }
    np.testing.assert_array_equal(split[how](image), tiles)
    benchmark(split[how], image)


@pytest.mark.benchmark(group="split into an array")
@pytest.mark.parametrize("how", ["jittir", "memcpy"])
def test_split_into_an_array(benchmark, grid, image, tiles, how):
    out = np.ones_like(tiles)
    split = (lambda: grid.split(image, out=out)) if how == "jittir" else (lambda: np.copyto(out, tiles))
    split()
    np.testing.assert_array_equal(out, tiles)
    benchmark(split)


@pytest.mark.benchmark(group="hann merge")
@pytest.mark.parametrize("how", ["jittir", "jittir in jit", "numpy", "tiler"])
def test_hann_merge(benchmark, grid, image, tiles, how):
    def ours(tiles):
        return grid.merge(tiles, "hann")

    merge = {"jittir": ours, "jittir in jit": jittir.jit(ours), "numpy": numpy_merge, "tiler": tiler_merge}[
        how
    ]
    np.testing.assert_allclose(merge(tiles), image, rtol=1e-5)
    benchmark(merge, tiles)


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


@pytest.mark.parametrize("how", ["jittir", "numpy"])
@pytest.mark.parametrize("batch", RAGGED)
def test_pad_stack(benchmark, batch, how):
    count, longest, channels, dtype = RAGGED[batch]
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(1, 999, (n, *channels)).astype(dtype) for n in rng.integers(1, longest, count)]
    for ours, theirs in zip(jittir.pad_stack(arrays), numpy_pad_stack(arrays), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    benchmark.group = f"pad_stack of {batch}"
    benchmark(jittir.pad_stack if how == "jittir" else numpy_pad_stack, arrays)
