"""Times contenders in rounds. Each round takes one sample of each, in a fresh order."""

from __future__ import annotations

import gc
import math
import random
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jittir.harness.estimates import MIN_ROUNDS
from jittir.runtime.allocation import new_array

MAX_ROUNDS = 200

_ROBUST_ROUNDS = 15
"""With this many rounds, the confidence interval leaves out the two best and the two worst."""
_OVERTIME = 3
"""Timing may take this many times its budget in order to reach `_ROBUST_ROUNDS`."""

_SAMPLE_SECONDS = 5e-4
"""The length of a sample: much longer than reading the clock, and shorter than a scheduler time slice."""

_NO_WARM_UP_SECONDS = 0.02
"""A call that takes longer gains nothing from warm caches, so it is timed without warming up."""

_WARM_UP_CALLS = 2

Key = TypeVar("Key", bound=Hashable)
Clock = Callable[[], float]


class Contender(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    reset: Callable[[], None] | None = None
    """Runs before every call, off the clock."""


def memcpy(traffic: int) -> Contender:
    """A copy that reads and writes `traffic` bytes in all."""
    source, target = (new_array((traffic // 2,), np.dtype(np.uint8), zeroed=False) for _ in range(2))
    source[:] = 1  # Untouched memory is one page of zeros, which is always in the cache.
    return Contender(target.data.__setitem__, (slice(None), source.data))


def interleave(
    contenders: Mapping[Key, Contender],
    seconds: float,
    rounds: int | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
    clock: Clock = time.perf_counter,
) -> dict[Key, list[float]]:
    """Seconds per call in each round: `rounds` of them, or as many as fit in `seconds`, within limits."""
    least, most = (rounds, rounds) if rounds else (MIN_ROUNDS, MAX_ROUNDS)
    samples: dict[Key, list[float]] = {key: [] for key in contenders}
    order, shuffler = list(contenders), random.Random(0)
    with _collector_paused():
        plans = {key: _calibrate(contender, clock) for key, contender in contenders.items()}
        start = clock()
        for done in range(1, most + 1):
            shuffler.shuffle(order)
            for key in order:
                warm_up, calls = plans[key]
                _run(contenders[key], warm_up, clock)
                samples[key].append(max(_run(contenders[key], calls, clock), 1e-9) / calls)
            spent = (clock() - start) / seconds
            enough = max(min(spent, done / _ROBUST_ROUNDS), spent / _OVERTIME, done / most)
            share = min(done / least, enough)
            on_progress(min(share, 1))
            if share >= 1:
                break
    return samples


def _calibrate(contender: Contender, clock: Clock) -> tuple[int, int]:
    """How many calls warm the caches before each sample, and how many calls the sample has."""
    # The first calls touch pages, and may compile.
    once = min(_run(contender, 1, clock) for _ in range(3))
    if once > _NO_WARM_UP_SECONDS:
        return 0, 1
    calls, start = 1, clock()
    _run(contender, calls, clock)
    while (elapsed := clock() - start) < _SAMPLE_SECONDS / 4:
        calls, start = calls * 4, clock()
        _run(contender, calls, clock)
    return _WARM_UP_CALLS, math.ceil(calls * _SAMPLE_SECONDS / elapsed)


def _run(contender: Contender, calls: int, clock: Clock) -> float:
    function, args, reset = contender
    if reset is None:
        start = clock()
        for _ in repeat(None, calls):
            function(*args)
        return clock() - start
    total = 0.0
    for _ in range(calls):
        reset()
        start = clock()
        function(*args)
        total += clock() - start
    return total


@contextmanager
def _collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
