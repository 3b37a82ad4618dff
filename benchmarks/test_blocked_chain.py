"""Four blocked convolutions: with the conversions cancelled, as one plain function, and called one by one."""

from functools import partial

import numpy as np
import pytest

import jittir
from benchmarks.races import entries, free_race
from examples.blocked_chain import blocked_layer, four_times, reference
from jittir.harness.timing import Contender


def arrays():
    rng = np.random.default_rng(0)
    return rng.standard_normal((30, 56, 56), np.float32), rng.standard_normal((4, 4, 8, 8), np.float32)


def network(wrap, case):
    x, weights = case
    function = wrap(four_times(blocked_layer(*x.shape)))
    np.testing.assert_allclose(function(x, *weights), reference(x, weights), rtol=1e-4, atol=1e-3)
    return Contender(function, (x, *weights))


WAYS = {
    "jittir": jittir.jit,
    "hoist_layout=False": partial(jittir.jit, hoist_layout=False),
    "one layer at a time": lambda layers: layers,
}
CHAIN = free_race("layouts", "four layers", arrays, {k: partial(network, wrap) for k, wrap in WAYS.items()})


@pytest.mark.parametrize("entry", entries([CHAIN]))
def test_blocked_chain(record, entry):
    record(entry)
