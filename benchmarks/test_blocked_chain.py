"""Four blocked convolutions: called one by one, as one function, and with the conversions cancelled."""

import numpy as np
import pytest

import jittir
from examples.blocked_chain import blocked_layer, four_times, reference


@pytest.mark.parametrize("how", ["one layer at a time", "hoist_layout=False", "hoist_layout=True"])
def test_four_blocked_layers(benchmark, how):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((30, 56, 56), np.float32), rng.standard_normal((4, 4, 8, 8), np.float32)
    network = four_times(blocked_layer(*x.shape))
    if how.startswith("hoist_layout"):
        network = jittir.jit(network, hoist_layout=how.endswith("True"), threads=1)
    np.testing.assert_allclose(network(x, *weights), reference(x, weights), rtol=1e-4, atol=1e-3)
    benchmark(network, x, *weights)
