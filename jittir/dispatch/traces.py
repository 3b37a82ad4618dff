"""The specializations for one kind of call, and the search for the one that a call needs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from jittir.dispatch.history import History
from jittir.dispatch.specialization import CompiledTrace, Miss, Request, Run

MAX_SPECIALIZATIONS = 64
_MAX_DOUBTS = 3
"""Calls to trace in vain before all that read the same things are taken to be refused too."""
_MAX_GIVE_UPS = 3
"""Calls that a whole kernel may leave to numpy, before host steps take the place of its speculation."""


class Refusal(NamedTuple):
    """A trace that failed, for a call that then ran as plain Python."""

    reads: Any
    """What it had read by then."""
    shapes: object
    """Those of its leaves, or None if the results of steps may have led to the failure."""
    fork: Hashable
    weight: int
    """One, and one more for each kernel that was built on the way."""


def fork_of(misses: Sequence[Miss]) -> Hashable:
    """Names the place where a call left the tree of traces. A failure there says nothing of the others."""
    last = max(misses, key=lambda miss: miss.position, default=None)
    return (id(last.trace), last.position) if last and last.position else None


class Traces:
    """`find` is safe on any thread. What changes the traces needs the function's lock."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.specializations: tuple[CompiledTrace, ...] = ()
        """In the order to try them: the static ones, then the others, each newest first."""
        self.refusals: tuple[Refusal, ...] = ()
        self._give_ups = 0
        self.plain_calls = 0
        """In a row."""
        self.replays = 0
        """Calls that were finished as plain Python after some of their steps."""
        self.skips = 0
        """How many of the next calls run plain without a search, which would likely be in vain."""
        self.cheap_seconds = 0.0
        """If the next skipped calls take less than this in all, the traces cannot win back their steps."""

    def find(self, request: Request, misses: list[Miss]) -> Run | None:
        """Follows traces until one holds to its end. `misses` gets those that do not."""
        tried: set[CompiledTrace] = set()
        for first in self.specializations:
            trace: CompiledTrace | None = first
            while trace is not None and trace not in tried:
                run = trace.follow(request)
                if type(run) is Run:
                    for miss in misses:
                        if miss.position > 0:
                            miss.trace.parts[miss.position].exit = trace
                    return run
                assert type(run) is Miss
                tried.add(trace)
                misses.append(run)
                trace = trace.parts[run.position].exit if run.position > 0 else None
        return None

    def is_refused(self, request: Request, fork: Hashable) -> bool:
        """Whether tracing this call would only repeat an earlier failure."""
        arguments = request.arguments
        alike = [
            each
            for each in self.refusals
            if each.fork == fork
            and each.reads.check(request.function, arguments.args, arguments.kwargs) is not None
        ]
        if sum([each.weight for each in alike]) >= _MAX_DOUBTS:
            return True
        return any(each.shapes == arguments.shapes() for each in alike)

    def refuse(self, refusal: Refusal) -> None:
        self.refusals = (*self.refusals[-4 * _MAX_DOUBTS :], refusal)

    def speculate_less(self, trace: CompiledTrace, is_strict: bool) -> bool:
        """A kernel of `trace` has given up. Tells whether a trace that assumes less is to take its place."""
        if trace not in self.specializations:  # Another thread has seen to that.
            return True
        self._give_ups += 1
        if any(part.launch and part.launch.trace.assumes_fit for part in trace.parts):
            self.history.expects_fit = False  # One window has reached over the edge, so more will.
        elif not is_strict and (len(trace.parts) > 1 or self._give_ups > _MAX_GIVE_UPS):
            self.history.reads_bounds = False
        else:
            return False
        self._drop(trace)
        return True

    def _drop(self, trace: CompiledTrace) -> None:
        self.specializations = tuple([each for each in self.specializations if each is not trace])
        for part in [part for each in self.specializations for part in each.parts if part.exit is trace]:
            part.exit = None

    def add(self, specialization: CompiledTrace) -> None:
        kept = self.specializations
        if len(kept) >= MAX_SPECIALIZATIONS:
            # Drop the oldest static trace if most are static, and otherwise the oldest symbolic one.
            static = sum(not each.is_symbolic for each in kept)
            self._drop(kept[static - 1 if 2 * static > len(kept) else -1])
        newest_first = [specialization, *self.specializations]
        self.specializations = tuple(sorted(newest_first, key=lambda each: each.is_symbolic))

    def without_code(self) -> Traces:
        """A copy that another process can use. A step is left behind, since it may draw from a generator."""
        twin = copy(self)
        twin.refusals, twin.plain_calls, twin.skips = (), 0, 0
        twin.specializations = tuple(
            replace(each, parts=(replace(each.parts[0], launch=replace(each.launch, kernel=None)),), debt=0)
            for each in self.specializations
            if len(each.parts) == 1 and each.launch
        )
        return twin
