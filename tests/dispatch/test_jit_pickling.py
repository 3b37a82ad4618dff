"""Jitted functions travel to other processes."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jittir
from jittir.dispatch import dispatcher, pickling
from tests.support.jitted import assert_same, check, ramp

GAIN = 2


def plain(x):
    return np.pad(x, 1) * GAIN


@jittir.jit
def named(x):
    return plain(x)


class Model:
    gain = 3

    @jittir.jit
    def apply(self, x):
        return x * self.gain


def travelled(value):
    return pickle.loads(pickle.dumps(value))


def test_an_importable_function_goes_by_name():
    assert travelled(named) is copy.deepcopy(named) is named
    assert_same(travelled(Model().apply)(ramp(2)), ramp(2) * 3)


def test_traces_and_options_go_along(monkeypatch):
    f = jittir.jit(plain, vectorize=False)
    f(ramp(3)), f(ramp(4))
    twin = travelled(f)
    assert (twin.compilations, twin._dispatcher.settings) == (0, f._dispatcher.settings)
    monkeypatch.setattr(dispatcher, "specialize", None)
    check(twin, ramp(3))
    check(twin, ramp(9))


def test_traces_are_not_used_where_the_captures_differ(monkeypatch):
    f = jittir.jit(plain)
    f(ramp(3))
    stored = pickle.dumps(f)
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 5)
    check(pickle.loads(stored), ramp(3))


def test_without_cloudpickle(monkeypatch):
    monkeypatch.setattr(pickling, "find_spec", lambda name: None)
    check(travelled(jittir.jit(plain)), ramp(3))
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(jittir.jit(lambda x: x))


def test_a_recursive_closure_runs_in_a_new_process():
    pytest.importorskip("cloudpickle")
    weights = ramp(3)

    @jittir.jit
    def f(x):
        return x * weights if x.ndim == 1 else f(x[0])

    expected = f(ramp(2, 3))
    program = (
        "import pickle, sys; f, x = pickle.load(sys.stdin.buffer);"
        "import jittir.dispatch.dispatcher as d; d.specialize = None; pickle.dump(f(x), sys.stdout.buffer)"
    )
    root = str(Path(jittir.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps((f, ramp(2, 3))),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": root},
        check=True,
    )
    assert_same(pickle.loads(done.stdout), expected)


def test_a_later_format_is_refused():
    with pytest.raises(pickle.UnpicklingError, match="upgrade"):
        pickling.load_blank(pickling.FORMAT + 1)


def test_a_dask_token_does_not_change_with_use():
    tokenize = pytest.importorskip("dask.base").tokenize
    inner = jittir.jit(lambda x: x + 1)
    outer = jittir.jit(lambda x: inner(x) * 2)
    tokens = [tokenize(each, ensure_deterministic=True) for each in (inner, outer, named)]
    for each in inner, outer, named:
        each(ramp(2, 3))
    assert [tokenize(each) for each in (inner, outer, named)] == tokens
    assert len({*tokens, tokenize(jittir.jit(inner, fastmath=True))}) == 4
