"""Runs a function with and without `jit`, and demands the same values, types and errors."""

import os
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

import jittir
from jittir.dispatch.outputs import assemble, prepare

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
"""Above 1, the random tests run that many times as long, and the tables are compiled, not interpreted."""

DYNAMIC = (False, True) if ROUNDS > 1 else (True,)
"""A symbolic trace runs all the code that a static one does."""

NUMBERS = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split()]  # noqa: SIM905
_CHANGED_BY_NUMPY = ("np.pad(m, {", "np.power(x, 0.5)", "e[:, [7]]")
_ERRORS = (np.exceptions.AxisError, IndexError, OverflowError, ZeroDivisionError, TypeError, ValueError)


def function_of(parameters, source, **names):
    """From statements separated by semicolons, of which the last is the result."""
    *statements, result = source.split("; ")
    scope = {"np": np, "windows": np.lib.stride_tricks.sliding_window_view, **names}
    exec(f"def f({parameters}): {'; '.join([*statements, f'return {result}'])}", scope)
    return scope["f"]


def cases(text):
    """One on each line, or several separated by bars with two spaces on each side."""
    found = [case.strip() for line in text.strip().splitlines() for case in line.split("  |  ")]
    is_old = np.lib.NumpyVersion(np.__version__) < "2.4.0"
    return [case for case in found if not (is_old and case.startswith(_CHANGED_BY_NUMPY))]


def awkward(dtype):
    """The values of a type at which arithmetic tends to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = [0.0, -0.0, 1, -1, 0.5, -2.5, 3.5, 0.1, 100.7, np.inf, -np.inf, np.nan]
        return np.array([*values, info.max, info.smallest_subnormal], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    info = np.iinfo(dtype)
    small = [0, 1, 2, 7, info.bits - 1, info.bits, 101, *([-1, -7] if dtype.kind == "i" else [])]
    return np.array([*small, info.min, info.max], dtype)


def interpreted(jitted, *args):
    """The call with the interpreter in place of the kernel, which on a few elements is much quicker."""
    dispatcher = jitted._dispatcher
    dispatcher.kernel = lambda launch: None
    try:
        arguments, run = dispatcher.whole(args, {})
    finally:
        del dispatcher.kernel
    prepared = prepare(run, None)
    jittir.interpret(run.trace.launch.func, *prepared.arguments)
    return assemble(run, arguments, prepared.results, prepared.given)


@contextmanager
def _quietly():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", ".*bug in jittir")
        warnings.simplefilter("error", jittir.FallbackWarning)
        yield


def agree(function, *args, dynamic=False, compiled=ROUNDS > 1, **leeway):
    """`function` may be jitted already, so that one trace meets several arguments."""
    jitted = (
        function if hasattr(function, "compilations") else jittir.jit(function, dynamic=dynamic, strict=True)
    )

    def run():
        return jitted(*args) if compiled else interpreted(jitted, *args)

    with _quietly():
        try:
            expected = jitted.__wrapped__(*args)
        except _ERRORS as error:
            with pytest.raises(next(kind for kind in _ERRORS if isinstance(error, kind))):
                run()
        else:
            assert_equal(run(), expected, **leeway)


def assert_equal(actual, expected, ulps=0, any_zero=False, any_nan=True):
    assert type(actual) is type(expected), f"{actual!r} is not like {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            try:
                assert_equal(*pair, ulps, any_zero, any_nan)
            except AssertionError as error:
                raise AssertionError(f"result {position}: {error}") from None
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    kinds = [(array.dtype, array.shape) for array in (actual, expected)]
    assert kinds[0] == kinds[1], f"{kinds[0]} is not {kinds[1]}"
    if actual.tobytes() == expected.tobytes():
        return
    assert expected.dtype.kind == "f" and any_nan, f"{actual!r} != {expected!r}"
    same = (actual == expected) & (any_zero | (np.signbit(actual) == np.signbit(expected)))
    same |= np.isnan(actual) & np.isnan(expected)
    if ulps:
        same |= abs(actual - expected) <= ulps * np.spacing(abs(expected))
    assert same.all(), f"{actual[~same]!r} != {expected[~same]!r} at {np.argwhere(~same).tolist()[:5]}"
