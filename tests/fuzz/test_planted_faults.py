"""The random programs can fail: each of these faults, planted in a pass, is caught."""

from importlib import import_module

import pytest

from jittir.ir.index import ZERO
from tests.support.fuzzing import check_passes


def unclamped_cut(monkeypatch):
    partition = import_module("jittir.passes.partition")
    monkeypatch.setattr(partition, "_fold", lambda pick, values, facts: values[0])


def off_by_one_tail(monkeypatch):
    steps = import_module("jittir.passes.vectorize.steps").Steps
    right = steps.scalar
    monkeypatch.setattr(
        steps, "scalar", lambda self, start, count: right(self, start, count - 1 if count != ZERO else count)
    )


def load_hoisted_over_its_guard(monkeypatch):
    monkeypatch.setattr(import_module("jittir.passes.hoist"), "may_trap", lambda node, facts: False)


# The search starts near a program that notices, only to save time.
@pytest.mark.parametrize(
    ("plant", "start"), [(unclamped_cut, 1), (off_by_one_tail, 2), (load_hoisted_over_its_guard, 19)]
)
def test_a_planted_fault_is_caught(monkeypatch, plant, start):
    for seed in range(start, start + 100):
        with monkeypatch.context() as patches:
            plant(patches)
            try:
                check_passes(seed, round_trip=False)
            except AssertionError:
                break
    else:
        pytest.fail("no program noticed")
    check_passes(seed, round_trip=False)
