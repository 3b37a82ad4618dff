"""The specializations for one kind of call, and the search for the one that a call needs."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from jittir.dispatch.history import History
from jittir.dispatch.specialization import CompiledTrace, Miss, Request, Run

MAX_SPECIALIZATIONS = 64
_MAX_DOUBTS = 3
"""Calls to trace in vain before all that read the same things are taken to be refused too."""


class Refusal(NamedTuple):
    """A trace that failed, for a call that then ran as plain Python."""

    cause: Any
    reads: Any
    """What it had read by then."""
    shapes: object
    """Those of its leaves, or None if the results of steps may have led to the failure."""


class Traces:
    """`find` is safe on any thread. What changes the traces needs the function's lock."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.specializations: tuple[CompiledTrace, ...] = ()
        """In the order to try them: the static ones, then the others, each newest first."""
        self.refusals: tuple[Refusal, ...] = ()
        self.plain_calls = 0
        """In a row."""
        self.skips = 0
        """How many of the next calls run plain without a search, which would likely be in vain."""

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

    def refusal_for(self, request: Request) -> Refusal | None:
        """An earlier failure that tracing this call would only repeat."""
        if not self.refusals:
            return None
        arguments = request.arguments
        alike = [
            each
            for each in self.refusals
            if each.reads.check(request.function, arguments.args, arguments.kwargs) is not None
        ]
        if len(alike) >= _MAX_DOUBTS:
            return alike[-1]
        shapes = arguments.shapes() if alike else None
        return next((each for each in alike if each.shapes == shapes), None)

    def refuse(self, refusal: Refusal) -> None:
        self.refusals = (*self.refusals[-4 * _MAX_DOUBTS :], refusal)

    def add(self, specialization: CompiledTrace) -> None:
        kept = self.specializations
        if len(kept) >= MAX_SPECIALIZATIONS:
            # Drop the oldest static trace if most are static, and otherwise the oldest symbolic one.
            static = sum(not each.is_symbolic for each in kept)
            oldest = kept[static - 1 if 2 * static > len(kept) else -1]
            kept = self.remove(oldest)
        self.specializations = tuple(sorted([specialization, *kept], key=lambda each: each.is_symbolic))

    def remove(self, trace: CompiledTrace) -> tuple[CompiledTrace, ...]:
        kept = self.specializations = tuple([each for each in self.specializations if each is not trace])
        for part in [part for each in kept for part in each.parts if part.exit is trace]:
            part.exit = None
        return kept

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
