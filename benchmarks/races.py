"""A race is one row of a table: contenders that are checked, then timed against each other."""

import os
from collections.abc import Callable, Container, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from benchmarks.workloads import Case
from jittir.harness.estimates import MIN_ROUNDS
from jittir.harness.timing import interleave, memcpy

MEMCPY = "memcpy"


class Outcome(NamedTuple):
    samples: Sequence[float]
    """Seconds a call. Those with one index come from one round of the race."""
    facts: dict


class Race(NamedTuple):
    table: str
    row: str
    contenders: Sequence[str]
    run: Callable[[Sequence[str], bool], dict[str, Outcome | BaseException]]
    """Takes the contenders that were selected, and whether the run is a quick one."""
    in_quick: bool = True
    slow: Container[str] = ()
    """Contenders that a quick run leaves out."""
    one_core: bool = True


class Entry(NamedTuple):
    race: Race
    contender: str

    @property
    def in_quick(self):
        return self.race.in_quick and self.contender not in self.race.slow


def entries(races):
    """Test parameters: pytest-benchmark saves and compares each contender of each race."""
    return [
        pytest.param(Entry(race, name), id=f"{race.row}-{name}") for race in races for name in race.contenders
    ]


def race(table, row, workload, entrants, seconds=0.5, *, copy=True, **placement):
    """`entrants` maps a name to a function that makes a contender for a case."""
    names = [*entrants, MEMCPY] if copy else list(entrants)
    return Race(table, row, names, partial(_run, workload, entrants, seconds), **placement)


def free_race(table, row, make_case, entrants, seconds=0.5, **placement):
    """For what is no workload. An entrant takes the case, and gives a contender that it has checked."""

    def run(selected, quick):
        return _time(entrants, make_case(), seconds, selected, quick, {})

    return Race(table, row, list(entrants), run, **placement)


def _run(workload, entrants, seconds, selected, quick):
    case = Case(workload)
    checked = {name: partial(_checked, name, entrant) for name, entrant in entrants.items()}
    facts = {"bytes": case.traffic, "output_bytes": case.out.nbytes}
    return _time(checked | {MEMCPY: lambda case: memcpy(case.traffic)}, case, seconds, selected, quick, facts)


def _time(entrants, case, seconds, selected, quick, facts):
    contenders, failures = {}, {}
    for name in selected:
        try:
            contenders[name] = entrants[name](case)
        except (Exception, pytest.skip.Exception) as error:  # Raised by that contender's own test.
            failures[name] = error
    samples = interleave(contenders, seconds, MIN_ROUNDS if quick else None)
    return failures | {name: Outcome(times, facts) for name, times in samples.items()}


def _checked(name, entrant, case):
    contender = entrant(case)
    # Three times, since a call that repeats takes another path through jittir.
    for _ in range(3 if name.startswith("jittir") else 1):
        case.out[...] = 77
        returned = contender.function(*contender.args)
        check(
            case, np.asarray(returned) if hasattr(returned, "shape") else case.out, name.startswith("jittir")
        )
    return contender


def check(case, result, exact):
    tolerance = case.workload.tolerance + (0 if exact else case.workload.peer_tolerance)
    assert (result.shape, result.dtype) == (case.expected.shape, case.expected.dtype)
    if not np.array_equal(result, case.expected):
        np.testing.assert_allclose(result, case.expected, rtol=0, atol=tolerance)


@contextmanager
def pinned(one_core):
    """Threads that a peer starts meanwhile stay on that core too."""
    if not (one_core and hasattr(os, "sched_setaffinity")):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
