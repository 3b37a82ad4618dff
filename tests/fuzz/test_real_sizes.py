"""Arrays larger than the last-level cache, with no threshold changed. Only `make fuzz` runs these."""

import math
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

import jittir
from tests.support.fuzzing import FIRST_SEED, ROUNDS, assert_equal_arrays
from tests.support.machines import HOST
from tests.support.settings import real_setting, running_under
from tests.support.stages import gather, join, move, random_pipeline, stencil, transpose, window

pytestmark = pytest.mark.skipif(
    ROUNDS == 1, reason="takes a minute and gigabytes, so it is left to make fuzz"
)

LARGE_KINDS = {stencil: 3, window: 2, transpose: 2, move: 2, gather: 1, join: 1}
"""For a filter numpy may need a copy of the array for each tap, and a long float sum is not exact."""


def large_shape(small, dtype, rng):
    """With the rank and the channels of `small`."""
    cache_bytes = HOST.cache_bytes
    for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        cache_bytes = max(cache_bytes, int(size.read_text().strip("K\n")) << 10)
    # Some servers report hundreds of megabytes, of which one core gets only a part.
    pixels = min(cache_bytes, 128 << 20) * 9 // 8 // np.dtype(dtype).itemsize // math.prod(small[2:])
    columns = rng.choice([1920, 2100, 4096, 4099])
    return (pixels + 3,) if len(small) == 1 else (pixels // columns + 3, columns, *small[2:])


def check(function, arguments, setting, dynamic=False):
    expected = function(*arguments)
    with running_under(setting):
        jitted = jittir.jit(function, dynamic=dynamic)
        for _ in range(3):
            assert_equal_arrays(jitted(*arguments), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize(("rank", "taps"), [(2, (3,)), (2, (13,)), (1, (31,)), (2, (3, 3)), (2, (5, 5))])
def test_a_large_filter_equals_numpy(rank, taps, dtype):
    rng, axes = random.Random(f"{taps} {dtype} {FIRST_SEED}"), tuple(range(-len(taps), 0))
    shape = large_shape((1,) * rank, dtype, rng)
    x = np.random.default_rng(FIRST_SEED).integers(0, 16, shape, np.uint8).astype(dtype)
    weights = np.reshape([rng.randint(1, 3) for _ in range(math.prod(taps))], taps).astype(dtype)
    formula = "...i,i" if len(taps) == 1 else "...ij,ij"
    setting = replace(real_setting(rng.randrange(99)), machine=HOST)
    check(lambda x: (np.einsum(formula, windows(x, taps, axes), weights),), [x], setting)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 12))
def test_a_large_pipeline_equals_numpy(seed):
    pipeline, rng = random_pipeline(seed, kinds=LARGE_KINDS, most_stages=2), random.Random(seed)
    shape = large_shape(pipeline.shape, pipeline.dtype, rng)
    print(pipeline.source, pipeline.dtype, shape)
    check(pipeline.function(), pipeline.arguments(shape), real_setting(seed), dynamic=rng.random() < 0.3)
