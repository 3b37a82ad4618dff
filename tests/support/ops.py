"""Inputs for the eager ops, and a view of what they compile."""

import math
from contextlib import contextmanager, suppress
from unittest import mock

import numpy as np

from jittir.ops import padding, running


def dtypes():
    found = ["?", "i1", "f2", ">i2", "f4", "f8", "c8", "c16", "M8[ns]", "m8[s]", "S3", "U2", "u1,f4", "g"]
    with suppress(ImportError):
        import ml_dtypes

        found.append(ml_dtypes.bfloat16)
    return [np.dtype(each) for each in found]


def noise(shape, dtype):
    """Any bit patterns, signalling NaNs among them."""
    data = np.random.default_rng(0).integers(
        0, 2 if dtype.kind == "b" else 256, math.prod(shape) * dtype.itemsize
    )
    return data.astype(np.uint8).view(dtype).reshape(shape)


@contextmanager
def spy():
    """Starts the ops afresh, and collects the jitted functions that they make."""
    functions, jit = [], running.jit

    def recording(*args, **kwargs):
        functions.append(jit(*args, **kwargs))
        return functions[-1]

    running.compiled.cache_clear()
    padding._plans.clear()
    with mock.patch.object(running, "jit", recording):
        yield functions


def compilations(functions):
    return sum(function.compilations for function in functions)
