"""Compares jitted functions with the plain functions that they wrap."""

import math
from types import BuiltinFunctionType

import numpy as np


def ramp(*shape, dtype="float32"):
    return (np.arange(math.prod(shape)) % 101 + 1).astype(dtype).reshape(shape)


def assert_same(actual, expected):
    """Types, dtypes, shapes and bits, throughout a tree."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes(), f"{actual} != {expected}"
    else:
        assert actual == expected


def check(jitted, /, *args, **kwargs):
    """Three times, since the third call is the first that a native entry can take."""
    expected = jitted.__wrapped__(*args, **kwargs)
    for _ in range(3):
        assert_same(jitted(*args, **kwargs), expected)


def is_native(jitted):
    return isinstance(jitted.__call__, BuiltinFunctionType)
