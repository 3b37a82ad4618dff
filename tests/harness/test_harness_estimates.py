"""The statistics and the interleaving, on a simulated clock."""

import math

import numpy as np
import pytest

from jittir.harness.estimates import CONFIDENCE, MIN_ROUNDS, median_interval, speedup
from jittir.harness.timing import MAX_ROUNDS, Contender, interleave, memcpy


class Machine:
    """A clock that only calls advance. It slows down threefold over time, jitters, and is interrupted."""

    def __init__(self, seed):
        self.now, self.log, self.random = 0.0, [], np.random.default_rng(seed)

    def contender(self, name, cost):
        def call():
            self.log.append(name)
            drift = 2 + math.sin(self.now * 5)
            self.now += cost * drift * self.random.lognormal(0, 0.03) + 0.01 * (self.random.random() < 0.03)

        return Contender(call)

    def race(self, costs, seconds=0.5, rounds=None):
        contenders = {name: self.contender(name, cost) for name, cost in costs.items()}
        return interleave(contenders, seconds, rounds, clock=lambda: self.now)


@pytest.mark.parametrize("n", [MIN_ROUNDS, 11, 12, 15, 50, 200, 2000])
def test_the_interval_is_the_narrowest_that_holds_the_median_often_enough(n):
    def coverage(dropped):
        return 1 - 2 * sum(math.comb(n, k) for k in range(dropped + 1)) / 2**n

    middle, low, high = median_interval(range(n)[::-1])
    assert (middle, high) == ((n - 1) / 2, n - 1 - low)
    assert coverage(low) >= CONFIDENCE > coverage(low + 1)


def test_too_few_rounds_show_no_difference():
    assert speedup([1] * MIN_ROUNDS, [9] * MIN_ROUNDS).verdict == "faster"
    assert speedup([1] * (MIN_ROUNDS - 1), [9] * (MIN_ROUNDS - 1)).verdict == "no difference"


def test_a_steady_but_tiny_change_is_no_difference():
    assert speedup([1.0] * 99, [1.01] * 99).verdict == "no difference"


@pytest.mark.parametrize("seed", range(20))
def test_drift_neither_makes_nor_hides_a_difference(seed):
    samples = Machine(seed).race({"base": 1e-3, "same": 1e-3, "fast": 0.8e-3, "slow": 1.25e-3}, rounds=40)
    found = {name: speedup(times, samples["base"]) for name, times in samples.items()}
    assert [found[name].verdict for name in ("same", "fast", "slow")] == ["no difference", "faster", "slower"]
    assert found["fast"].median == pytest.approx(1.25, rel=0.06)


def test_each_round_has_every_contender_in_a_changing_order():
    machine = Machine(0)
    machine.race(dict.fromkeys("abc", 0.1), rounds=10)
    rounds = np.reshape(machine.log[-30:], (10, 3)).tolist()
    assert all(sorted(each) == ["a", "b", "c"] for each in rounds)
    assert {each[0] for each in rounds} == {"a", "b", "c"}


def test_rounds_follow_the_budget_within_limits():
    def rounds(cost, seconds):
        return len(Machine(0).race({"a": cost}, seconds)["a"])

    assert rounds(10, 1) == MIN_ROUNDS < rounds(1e-3, 0.3) < rounds(1e-3, 100) == MAX_ROUNDS


def test_a_reset_precedes_every_call_and_is_not_timed():
    machine = Machine(0)
    call, reset = machine.contender("call", 1e-5).function, machine.contender("reset", 1).function
    samples = interleave({"a": Contender(call, (), reset)}, 1, 20, clock=lambda: machine.now)
    assert machine.log == ["reset", "call"] * (len(machine.log) // 2)
    assert np.median(samples["a"]) < 1e-4


def test_memcpy_moves_half_the_traffic_each_way():
    function, args, _ = memcpy(10_000)
    function(*args)
    assert bytes(function.__self__) == b"\1" * 5000
