"""Fixed costs: a call on next to nothing, a compile, and an import."""

import json
import subprocess
import sys
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import jittir
from benchmarks.peers import field, with_kernel
from benchmarks.races import Outcome, Race, entries, race
from benchmarks.workloads import LARGE, TINY
from jittir.harness.estimates import MIN_ROUNDS
from jittir.harness.timing import Contender


def through_python(entrant, case):
    """Passing `out=` takes jittir's contender a Python frame, so the others of this race get one too."""
    function, args, _ = entrant(case)
    if len(args) != 2:
        return Contender(function, args)
    x, out = args
    return Contender(lambda x: function(x, out), (x,))


TINY_FIELD = field(TINY) | {"jittir: Kernel": with_kernel}
EAGER_FIELD = {
    "jittir": lambda case: Contender(jittir.pad, (case.x, 3)),
    "numpy": lambda case: Contender(np.pad, (case.x, 3)),
}
CALLS = [
    race(
        "calls",
        "tiny_chain",
        TINY,
        {k: partial(through_python, v) for k, v in TINY_FIELD.items()},
        copy=False,
    ),
    race("calls", "eager pad 8x8", LARGE["pad_const"].sized(8, 8), EAGER_FIELD, 0.2, copy=False),
]


def fresh_python(*arguments):
    root = Path(__file__).parent.parent
    done = subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def sampled(selected, packages, measure):
    """`measure` takes the contenders that are installed, and gives the samples of each."""
    missing = [name for name in selected if not find_spec(packages[name])]
    present = tuple([name for name in selected if name not in missing])
    skips = {name: pytest.skip.Exception(f"{packages[name]} is not installed") for name in missing}
    return skips | {
        name: Outcome(samples, {}) for name, samples in (measure(present) if present else {}).items()
    }


@cache
def compile_rounds(compilers, quick):
    """A process for each round, so that no compiler has seen a workload before."""
    names = ",".join(["pad_const"] if quick else LARGE)
    orders = [compilers[:: -1 if k % 2 else 1] for k in range(1 if quick else MIN_ROUNDS)]
    return [fresh_python("-m", "benchmarks.cold_compile", ",".join(order), names) for order in orders]


def compile_times(name, selected, quick):
    def measure(compilers):
        rounds = compile_rounds(compilers, quick)
        return {compiler: [each[name][compiler] for each in rounds] for compiler in compilers}

    return sampled(selected, {"jittir": "jittir", "JAX": "jax"}, measure)


IMPORTS = {
    "jittir": ("jittir", "import jittir"),
    "jittir: with jit": ("jittir", "from jittir import jit"),
    "numba": ("numba", "import numba"),
    "JAX": ("jax", "import jax"),
}


def import_times(selected, quick):
    def once(name):
        timed = f"start = time.perf_counter(); {IMPORTS[name][1]}; print(time.perf_counter() - start)"
        return fresh_python("-c", f"import time, numpy; {timed}")

    def measure(names):
        rounds = [[once(name) for name in names] for _ in range(1 if quick else MIN_ROUNDS)]
        return dict(zip(names, zip(*rounds, strict=True), strict=True))

    return sampled(selected, {name: package for name, (package, _) in IMPORTS.items()}, measure)


COMPILES = [
    Race("compile", name, ["jittir", "JAX"], partial(compile_times, name), in_quick=name == "pad_const")
    for name in LARGE
]


@pytest.mark.parametrize("entry", entries(CALLS))
def test_call(record, entry):
    record(entry)


@pytest.mark.parametrize("entry", entries(COMPILES))
def test_cold_compile(record, entry):
    record(entry)


@pytest.mark.parametrize("entry", entries([Race("import", "after numpy", list(IMPORTS), import_times)]))
def test_import(record, entry):
    record(entry)
