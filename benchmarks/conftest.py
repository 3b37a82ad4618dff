"""Joins races to pytest-benchmark.

It would time each test alone, and a machine drifts between tests by more than the ratios we are after. So the
first test of a race times all its selected contenders interleaved, and each test hands in its own samples.
"""

import os
import tempfile
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import pytest

from benchmarks.races import pinned
from benchmarks.report.runs import VERSION
from jittir.harness.machine import describe_machine

_cache = tempfile.TemporaryDirectory(prefix="jittir-benchmarks-")
os.environ.update(JITTIR_CACHE_DIR=_cache.name, JAX_PLATFORMS="cpu")
os.environ.update(JITTIR_NUM_THREADS="1", TVM_NUM_THREADS="1", HL_NUM_THREADS="1")

_PACKAGES = (
    "llvmlite",
    "numba",
    "apache-tvm",
    "halide",
    "jax",
    "opencv-python-headless",
    "opencv-python",
    "pillow",
    "torch",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="fewer races and rounds: results, not times")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick", False):
        slow = [item for item in items if (entry := _entry_of(item)) and not entry.in_quick]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["jittir"] = facts = describe_machine()
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            facts[package] = version(package)


@pytest.fixture(scope="session")
def outcomes():
    return {}


@pytest.fixture
def record(request, benchmark, outcomes):
    """Hands in one contender's samples, or raises what kept it out of its race."""
    quick = request.config.getoption("--quick", False) or benchmark.disabled

    def record(entry):
        race, key = entry.race, (entry.race.table, entry.race.row)
        if key not in outcomes:
            selected = [e.contender for e in map(_entry_of, request.session.items) if e and e.race is race]
            try:
                with pinned(race.one_core):
                    outcomes[key] = race.run(selected, quick)
            except (Exception, pytest.skip.Exception) as error:
                outcomes[key] = dict.fromkeys(selected, error)
        # The fixture cannot be given samples, so it takes one of nothing, which ours replace.
        benchmark.pedantic(lambda: None)
        outcome = outcomes[key][entry.contender]
        if isinstance(outcome, BaseException):
            benchmark.has_error = True  # Keeps it out of the tables and the saved run.
            raise outcome
        benchmark.group = f"{race.table}: {race.row}"
        # The samples are kept here too, since --benchmark-save drops its own.
        benchmark.extra_info["race"] = {
            "version": VERSION,
            "quick": quick,
            "table": race.table,
            "row": race.row,
            "contender": entry.contender,
            "samples": list(outcome.samples),
            "facts": outcome.facts,
        }
        if benchmark.enabled:
            benchmark.stats.stats.data[:] = outcome.samples

    return record


def _entry_of(item):
    return item.callspec.params.get("entry") if "record" in item.fixturenames else None
