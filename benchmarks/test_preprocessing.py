"""Whole preprocessing jobs under `jit`, against the same code without it, and against its resize alone."""

from functools import partial

import numpy as np
import pytest

import jittir
from benchmarks.peers import require
from benchmarks.races import entries, free_race
from jittir.harness.timing import Contender

cv2 = require("cv2")
require("PIL")
JOBS = pytest.importorskip("benchmarks.preprocessing").JOBS
EARLIER_CALLS = 5


def on_one_thread(job):
    cv2.setNumThreads(1)
    return job


def with_jittir(job):
    """It has met other sizes first, so the kernel that is timed is the general one."""
    jitted = jittir.jit(job.function, threads=1)
    for earlier in reversed(range(EARLIER_CALLS + 1)):
        arguments = job.arguments(earlier)
        np.testing.assert_array_equal(out := jitted(*arguments), job.function(*arguments), strict=True)
    return Contender(partial(jitted, out=out), arguments)


def as_written(job):
    return Contender(lambda *arguments: np.ascontiguousarray(job.function(*arguments)), job.arguments(0))


def resize_alone(job):
    return Contender(job.resize, job.resize_arguments(*job.arguments(0)))


WAYS = {"jittir": with_jittir, "as written": as_written, "its resize alone": resize_alone}
RACES = [
    free_race("preprocessing", name, partial(on_one_thread, job), WAYS, 1.0, in_quick=name == "training crop")
    for name, job in JOBS.items()
]


@pytest.mark.parametrize("entry", entries(RACES))
def test_preprocessing(record, entry):
    record(entry)
