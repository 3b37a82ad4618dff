"""The generated tests can fail: each of these faults, planted in a pass, is caught."""

from dataclasses import replace
from importlib import import_module
from unittest.mock import patch

import pytest

from jittir.ir.index import ZERO
from jittir.ir.stmt import PASS, Store
from tests.support.fuzzing import check_passes, check_pipeline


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


def streamed_body_dropped(monkeypatch):
    """Steps wider than a cache line are streamed too, and their main loop comes out empty."""
    loops = import_module("jittir.passes.vectorize.loops")
    right, repeated = loops.streamed_if_large, loops.Steps.repeated

    def empty_if_streamed(self, *arguments):
        return PASS if self.tile.streaming else repeated(self, *arguments)

    def wrong(steps, *arguments):
        tile, options = steps.tile, steps.options
        step_bytes = steps.factor * tile.buffer.dtype.itemsize if isinstance(tile, Store) else 0
        if step_bytes <= max(options.machine.line_bytes, options.machine.vector_bytes):
            return right(steps, *arguments)
        options = replace(options, machine=replace(options.machine, line_bytes=step_bytes))
        with patch.object(loops.Steps, "repeated", empty_if_streamed):
            return right(replace(steps, options=options), *arguments)

    monkeypatch.setattr(loops, "streamed_if_large", wrong)


def check_program(seed):
    check_passes(seed, round_trip=False)


# The search starts near a case that notices, only to save time.
@pytest.mark.parametrize(
    ("plant", "check", "start"),
    [
        (unclamped_cut, check_program, 1),
        (off_by_one_tail, check_program, 2),
        (load_hoisted_over_its_guard, check_program, 19),
        (streamed_body_dropped, check_pipeline, 550),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, plant, check, start):
    for seed in range(start, start + 100):
        with monkeypatch.context() as patches:
            plant(patches)
            try:
                check(seed)
            except AssertionError:
                break
    else:
        pytest.fail("no case noticed")
    print(f"seed {seed} noticed")
    check(seed)
