"""Seeded random grids, against numpy loops. JITTIR_FUZZ_ROUNDS multiplies them."""

import numpy as np
import pytest

import jittir
from tests.support import tiles as oracle
from tests.support.fuzzing import seeds
from tests.support.settings import random_setting, running_under

BLENDS = ("crop", "mean", "max", "hann", "gaussian", "weights")
TAILS = ("pad", "shift", "drop", "error")
MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
DTYPES = ("float32", "uint8", "int64", "float64", "int16", ">u2", "float16")
WAYS = ("eager", "accumulator", "jit", "eager", "dynamic jit")
FILL = 7
CASES = 12


def draw(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([1, 2, 3], p=[0.5, 0.4, 0.1])
    rank = count + rng.integers(2)
    if seed < CASES and WAYS[seed % 5] == "dynamic jit":
        count = rank = 1  # More take seconds to compile, so they are left to longer runs.
    axes = tuple(rng.permutation(rank)[:count].tolist())
    size = tuple(rng.integers(1, 7, count).tolist())
    halo = tuple((rng.integers(0, 4, count) * rng.integers(2)).tolist())
    step = size if rng.integers(2) else tuple(int(rng.integers(1, n + 3)) for n in size)
    tail = TAILS[(seed + seed // 12) % 4]
    shapes = []
    # One axis is sometimes long enough for vectors.
    longest = [int(rng.choice([14, 14, 150])) if axis == max(axes) else 14 for axis in range(rank)]
    for _ in range(3):
        shape = [2] * rank
        for axis, n, stride in zip(axes, size, step, strict=True):
            least = n if tail in ("shift", "drop") else 1
            shape[axis] = int(
                n + stride * rng.integers(4) if tail == "error" else least + rng.integers(longest[axis])
            )
        shapes.append(tuple(shape))
    blend = BLENDS[seed % 6]
    if blend == "weights":
        windows = [n + 2 * extra for _, n, extra in sorted(zip(axes, size, halo, strict=True))]
        blend = rng.uniform(0.1, 3, windows)
    grid = {"size": size, "halo": halo, "step": step, "axes": axes, "tail": tail}
    return rng, shapes, grid, str(rng.choice(MODES)), blend


def operations(way, options, blend, rng):
    def split(x):
        return jittir.Tiling(x.shape, **options).split(x)

    def merge(x, tiles):
        return jittir.Tiling(x.shape, **options).merge(tiles, blend)

    def in_batches(x):
        grid = jittir.Tiling(x.shape, **options)
        return np.concatenate([t for _, t in grid.batches(x, 3)], dtype=x.dtype) if len(grid) else split(x)

    def accumulate(x, tiles):
        accumulator = jittir.Tiling(x.shape, **options).accumulator(np.zeros_like(x), blend)
        for indices in np.array_split(rng.permutation(len(tiles)), 3):
            accumulator.add(indices, tiles[indices])
        return accumulator.finish()

    if way.endswith("jit"):
        return [jittir.jit(function, dynamic=way != "jit") for function in (split, merge)]
    return (split, merge) if way == "eager" else (in_batches, accumulate)


@pytest.mark.parametrize("seed", seeds(CASES))
def test_split_and_merge(seed, taken):
    # Blends and targets both go round with the seed, and must not stay in step.
    with running_under(random_setting(seed + seed // 6), taken):
        check_grid(seed)


def check_grid(seed):
    rng, shapes, grid, mode, blend = draw(seed)
    dtype, way = np.dtype(DTYPES[seed % 7]), WAYS[seed % 5]
    size, halo, axes = grid["size"], grid["halo"], grid["axes"]
    split, merge = operations(way, {**grid, "mode": mode, "fill": FILL}, blend, rng)
    is_crop = isinstance(blend, str) and blend == "crop"
    tolerance = {"rtol": 8 * np.finfo(dtype).eps} if dtype.kind == "f" and not is_crop else {"rtol": 0}
    for shape in shapes[: 1 if way.endswith("jit") else None]:
        x = rng.uniform(10, 255, shape).astype(dtype)
        origins = oracle.origins_of(shape, size, grid["step"], axes, grid["tail"])
        assert jittir.Tiling(shape, **grid).origins.tolist() == list(map(list, origins))
        tiles = split(x)
        assert tiles.dtype == dtype
        for origin, tile in zip(origins, tiles, strict=True):
            expected = oracle.window(
                x, axes, np.subtract(origin, halo), np.add(size, halo) + halo, mode, FILL
            )
            np.testing.assert_array_equal(tile, expected)

        covered = oracle.merged(np.ones(tiles.shape), shape, origins, size, halo, axes, "max", 0) == 1
        back = merge(x, tiles)
        assert (back.dtype, back.shape) == (dtype, shape)
        np.testing.assert_allclose(back, np.where(covered, x, FILL), **tolerance)

        if not is_crop:
            noise = rng.uniform(10, 255, tiles.shape).astype(dtype)
            expected = oracle.merged(noise, shape, origins, size, halo, axes, blend, FILL)
            np.testing.assert_allclose(
                merge(x, noise), expected, atol=0.501 * (dtype.kind != "f"), **tolerance
            )
