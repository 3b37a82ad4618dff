"""Filters, windows, gathers and reductions in plain numpy, against OpenCV, Halide and torch, on one core."""

from functools import partial

import pytest

from benchmarks.peers import field, with_jittir
from benchmarks.pipelines import PIPELINES
from benchmarks.races import entries, race

IN_QUICK = ("harris", "dilation 5x5, float", "lookup table")


def against_all(name, workload):
    entrants = field(workload) | {"jittir: symbolic": partial(with_jittir, dynamic=True)}
    return race("pipelines", name, workload, entrants, 1.5, in_quick=name in IN_QUICK, slow=["Halide"])


@pytest.mark.parametrize("entry", entries([against_all(*row) for row in PIPELINES.items()]))
def test_pipelines(record, entry):
    record(entry)
