"""Decides whether another compilation is likely to pay.

A trace costs as much as thousands of calls. While too many have been made and never used again, a new case
runs as plain Python, and is compiled only once it recurs.
"""

from __future__ import annotations

from collections.abc import Hashable

from jittir.support.tables import BoundedTable

_MAX_UNUSED = 7
"""Kernels that have served only the call that they were made for."""
_FREE_TRACES = 16
"""Past this many, a case must recur more and more often, or cases that each come twice would all compile."""
_TRACES_PER_DOUBLING = 4
_DISTRUST = 512
"""How much more often a case must recur, after one that had recurred was compiled in vain."""
_FIRST_RETRY = 2048
"""Plain calls after which one new case is compiled in any event, since a program may change its ways."""
_FREE_FAILURES = 6
"""Traces that may fail in a row before calls run plain without one."""

_OPERATIONS_PER_KERNEL = 40
_MAX_WEIGHT = 3
"""This leaves room for a first trace and two more, by when the sizes that change have become symbolic."""

_FEW_BRANCHES = 5
_BRANCH_COST = 0.25


def cost_of_branch(branches: int) -> float:
    """What a trace for the other side of a branch counts as. Where paths are few, each is likely to recur."""
    return _BRANCH_COST if branches <= _FEW_BRANCHES else 1.0


class Budget:
    """For the calls of one function with the same dtypes and ranks. A race only miscounts."""

    def __init__(self) -> None:
        self._unused = self._spent = 0.0
        self._last_cost = 1.0
        self._sightings: BoundedTable[int, int] = BoundedTable(4096)
        """By the hash of each case, which keeps none of its values alive."""
        self._declined, self._retry = 0, _FIRST_RETRY
        self.is_promising = False
        """Whether the case that was last declined is likely to be compiled soon."""

    @property
    def is_untold(self) -> bool:
        """Whether to word a warning for the case that was last declined. That is too slow to do for each."""
        return self._declined.bit_count() == 1

    def has_room(self) -> bool:
        return self._unused + self._last_cost <= _MAX_UNUSED and self._spent < _FREE_TRACES

    def allows(self, case: Hashable) -> bool:
        """Whether to compile a case although there is no room. Each such question counts as a sighting."""
        key = hash(case)
        sightings = self._sightings.remember(key, self._sightings.get(key, 0) + 1)
        needed = 2 << int(max(self._spent - _FREE_TRACES, 0) // _TRACES_PER_DOUBLING)
        if self._unused > _MAX_UNUSED:  # The last case that recurred was not used again either.
            needed *= _DISTRUST ** int(self._unused - _MAX_UNUSED)
        if sightings >= needed:
            self._sightings.pop(key, None)
            return True
        self._declined += 1
        self.is_promising = sightings > 1 and self._unused <= _MAX_UNUSED
        if self._declined >= self._retry:
            self._retry *= 4
            return True
        return False

    def weight(self, kernels: int, operations: int) -> float:
        """How many kernels a trace counts as. A long one, as of an unrolled loop, counts as several."""
        weight = max(kernels, operations / _OPERATIONS_PER_KERNEL, 1)
        return min(weight, _MAX_WEIGHT) if self._spent else 1

    def spend(self, cost: float) -> None:
        self._unused += cost
        self._spent += cost
        self._last_cost = cost or self._last_cost

    def refund(self, cost: float) -> None:
        """A trace has been used again."""
        self._unused -= cost


class Backoff:
    """Spaces out the traces of a function whose traces keep failing, since each costs milliseconds too."""

    def __init__(self) -> None:
        self._failures = self._wait = 0
        self._has_raised = False

    def allows_a_trace(self) -> bool:
        self._wait -= 1
        return self._wait < 0

    def fail(self) -> None:
        self._failures += 1
        self._wait = min(2**self._failures // 2**_FREE_FAILURES, _FIRST_RETRY)

    def succeed(self) -> None:
        self._failures = self._wait = 0

    def note_plain_run(self, has_raised: bool) -> None:
        """Failures that were the function's own say nothing about a call in which it does not raise."""
        if self._has_raised and not has_raised:
            self.succeed()
        self._has_raised = has_raised
