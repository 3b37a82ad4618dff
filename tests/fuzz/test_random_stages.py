"""Random chains of filters, windows, reductions and gathers equal numpy, on the paths of large arrays."""

import pytest

from tests.support.fuzzing import check_chain, check_pipeline, check_stage, check_transpose, seeds
from tests.support.path_counts import PIPELINES
from tests.support.pixels import check_pixels
from tests.support.resizes import check_resize
from tests.support.stages import REDUCTION_KINDS, time_steps


@pytest.mark.parametrize("seed", seeds(PIPELINES))
def test_a_pipeline_equals_numpy(seed, taken):
    check_pipeline(seed, taken)


@pytest.mark.parametrize("seed", seeds(12))
def test_a_chain_in_strips_equals_numpy(seed, taken):
    check_chain(seed, taken)


@pytest.mark.parametrize("seed", seeds(2))
def test_a_time_loop_equals_numpy(seed, taken):
    check_chain(seed, taken, {time_steps: 1})


@pytest.mark.parametrize("seed", seeds(6))
def test_a_large_transpose_equals_numpy(seed, taken):
    check_transpose(seed, taken)


@pytest.mark.parametrize("seed", seeds(9))
def test_narrowed_arithmetic_equals_numpy(seed, taken):
    check_pixels(seed, taken)


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("kind", REDUCTION_KINDS)
def test_a_window_or_statistic_equals_numpy(kind, seed, taken):
    check_stage(seed, taken, {kind: 1})


@pytest.mark.parametrize("seed", seeds(4))
def test_a_resize_equals_its_library_or_its_definition(seed, taken):
    check_resize(seed, taken)
