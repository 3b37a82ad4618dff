"""Random functions with canvases, views, loops and branches give numpy's results and leave its arguments."""

import copy
import warnings

import numpy as np
import pytest

import jittir
from tests.support.fuzzing import ROUNDS, seeds
from tests.support.storing import arguments, program
from tests.trace.numpy_oracle import interpreted


def outcome(function, args):
    args = copy.deepcopy(args)
    with np.errstate(over="ignore"):
        results = function(*args)
    return [np.asarray(array).tolist() for array in (*results, *args)]


@pytest.mark.parametrize("seed", seeds(40))
def test_the_trace_does_what_numpy_does(seed):
    source, function = program(seed)
    print(source)
    jitted, args = jittir.jit(function, dynamic=seed % 3 > 0), arguments(seed)
    try:
        actual = outcome(lambda *given: interpreted(jitted, *given), args)
    except jittir.TraceError:
        assert "1] > 4" in source  # In a loop that has to be unrolled, a test on data is a host step.
        actual = outcome(jitted, args)
    assert actual == outcome(function, args)


@pytest.mark.parametrize("seed", seeds(6 if ROUNDS == 1 else 20))
def test_the_kernel_does_what_numpy_does(seed):
    source, function = program(seed + 10**6)
    print(source)
    jitted = jittir.jit(function, dynamic=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if "1] > 4" in source:  # Each turn of an unrolled loop that tests data needs a kernel of its own.
            warnings.filterwarnings("ignore", ".*a call may have at most", jittir.FallbackWarning)
        for call in range(2):
            args = arguments(seed + call)
            assert outcome(jitted, args) == outcome(function, args)
    assert jitted.compilations
