"""Medians and ratios with confidence intervals. Times are skewed and drift, so no distribution is assumed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import median
from typing import Literal, NamedTuple

CONFIDENCE = 0.99
"""High, because one table makes many comparisons."""

MIN_ROUNDS = math.ceil(1 - math.log2(1 - CONFIDENCE))
"""With fewer samples, not even their whole range contains the true median with that confidence."""

RESOLUTION = 0.02
"""Where code lands in memory moves its time by about this much, and more rounds do not average that out."""

Verdict = Literal["faster", "slower", "no difference"]


class Interval(NamedTuple):
    median: float
    low: float
    high: float


class Speedup(NamedTuple):
    """The baseline's time over the contender's."""

    median: float
    low: float
    high: float
    verdict: Verdict


def median_interval(samples: Sequence[float]) -> Interval:
    """From order statistics: the number of samples below the true median is binomial."""
    ordered, n = sorted(samples), len(samples)
    chances = (
        math.exp(math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) - n * math.log(2))
        for k in range(n // 2)
    )
    dropped = max(sum(tail <= (1 - CONFIDENCE) / 2 for tail in accumulate(chances)) - 1, 0)
    return Interval(median(ordered), ordered[dropped], ordered[-1 - dropped])


def speedup(samples: Sequence[float], baseline: Sequence[float]) -> Speedup:
    """Pairs the samples of each round, so that a drift which slows both cancels."""
    ratio = median_interval([theirs / ours for ours, theirs in zip(samples, baseline, strict=True)])
    if len(samples) >= MIN_ROUNDS and ratio.low > 1 + RESOLUTION:
        return Speedup(*ratio, "faster")
    if len(samples) >= MIN_ROUNDS and ratio.high < 1 / (1 + RESOLUTION):
        return Speedup(*ratio, "slower")
    return Speedup(*ratio, "no difference")
