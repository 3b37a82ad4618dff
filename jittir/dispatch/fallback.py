"""Runs a call as plain Python: warns once for each cause, and keeps the cost of having tried small."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from jittir.dispatch.causes import Cause
from jittir.dispatch.evaluator import replay
from jittir.dispatch.steps import Journal
from jittir.dispatch.storms import Backoff
from jittir.dispatch.traces import Refusal, Traces

_LONG_STREAK = 16
_SKIPS = 7
"""After a long streak of plain calls, so many skip the search of the traces for each that makes it."""
_SHORT_STREAK = 2
_ITEMS_PER_SKIP = 4
"""Taking long lists and dicts apart is slow too, so after a short streak of plain calls, some skip it."""
_REPLAY_SECONDS = 2e-3
"""About what it costs to search the traces in vain, and to finish the call without repeating its steps."""
_STEP_SECONDS = 20e-6
"""About what a host step adds to a call that has to search among many traces."""
_TIMED_SKIPS = 8
_LONG_REST = 1 << 16
"""So many plain calls hide the cost of compiling a few more paths afterwards."""


class Plain(NamedTuple):
    """The decision to run a call as plain Python."""

    cause: Callable[[], Cause] | None = None
    """None if the user has been told before."""
    refusal: Refusal | None = None
    """To remember, unless the plain function raises as well."""


class Fallback:
    """A race between threads only miscounts."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = function, name
        self._warned: set[tuple[str, int, str]] = set()
        self.backoff = Backoff()
        self.streak = 0
        """Plain calls in a row."""
        self.skips = 0
        """How many of the next calls run plain without being taken apart."""

    def run(
        self,
        plain: Plain,
        traces: Traces | None,
        journal: Journal,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        start = perf_counter()
        try:
            if journal.taken:
                result = replay(self._function, args, kwargs, journal.taken)
            else:
                result = self._function(*args, **kwargs)
        except Exception:
            self.backoff.note_plain_run(has_raised=True)
            raise
        # Only now is it clear that the fault was not the function's own.
        self.backoff.note_plain_run(has_raised=False)
        if plain.cause and (cause := plain.cause())[:3] not in self._warned:
            cause.warn(self._name)
            self._warned.add(cause[:3])
        if traces:
            if plain.refusal:
                traces.refuse(plain.refusal)
            traces.plain_calls += 1
            traces.replays += bool(journal.taken)
            if journal.taken and traces.replays > _LONG_STREAK:
                traces.skips = _skips_after_replay(perf_counter() - start)
            elif traces.plain_calls > _LONG_STREAK:
                traces.skips = _SKIPS
            if journal.has_looped and not plain.refusal:
                # Draws in a loop, as in rejection sampling, give paths without end. Only a slow call gains.
                traces.skips = max(traces.skips, _TIMED_SKIPS)
                traces.cheap_seconds = traces.skips * len(journal.taken) * _STEP_SECONDS
        return result

    def skip(self, traces: Traces, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Runs a call without a search. If such calls prove cheaper than their steps, many more follow."""
        if traces.cheap_seconds <= 0:
            return self._function(*args, **kwargs)
        start = perf_counter()
        result = self._function(*args, **kwargs)
        traces.cheap_seconds -= perf_counter() - start
        if traces.skips <= 0 < traces.cheap_seconds:
            traces.skips, traces.cheap_seconds = _LONG_REST, 0.0
        return result

    def note_items(self, count: int) -> None:
        """Of the arguments of a call that is about to run plain."""
        self.streak += 1
        if self.streak > _SHORT_STREAK and count > 2 * _ITEMS_PER_SKIP:
            self.skips = count // _ITEMS_PER_SKIP


def _skips_after_replay(seconds: float) -> int:
    """Enough for the cost of a replay to stay under a tenth and 20 µs for each plain call."""
    return int(_REPLAY_SECONDS / (20e-6 + max(seconds - _REPLAY_SECONDS, 0) / 10))
