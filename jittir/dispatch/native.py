"""Puts native entries in front of the dispatcher, for the forms of call that repeat.

An entry checks the arguments and the captures itself, and hands any call that differs on down the chain.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from jittir.dispatch.outputs import Finished
from jittir.dispatch.request import Request
from jittir.dispatch.specialization import Plan
from jittir.dispatch.watches import Watches
from jittir.ir.reporting import reporting_bugs
from jittir.support.tables import BoundedTable

MAX_ENTRIES = 16
_MAX_FORMS = 256
_NEVER = -1


def form_of(plan: Plan, request: Request, keywords: Mapping[str, Any]) -> Hashable:
    """Equal for calls that one entry could take, if their arrays lie alike. It keeps nothing alive."""
    out = keywords.get("out")
    return (
        id(plan.specialization),
        request.captures.identity,
        tuple(keywords),
        tuple(map(type, out)) if type(out) is tuple else type(out),
        *map(type, request.arguments.sources),
    )


class Chain:
    """The entries that `owner.__call__` leads through. Nothing here keeps `owner` alive.

    If two threads add an entry at once, one may be lost. Its calls then stay on the Python path.
    """

    def __init__(self, owner: Any) -> None:
        self._owner = weakref.ref(owner)
        self._watches: list[Watches] = []
        """Those of each entry."""
        self._calls: BoundedTable[Hashable, int] = BoundedTable(_MAX_FORMS)
        self._threshold = 2
        """Calls of one form that earn it an entry, which takes milliseconds to make."""

    def might_take(self, form: Hashable) -> bool:
        return self._calls.get(form) != _NEVER

    def note(self, form: Hashable, call: Finished, python_path: Callable[..., Any]) -> None:
        """Count a call that no entry took."""
        count = self._calls.get((form, call.route), 0) + 1
        if self._calls.remember((form, call.route), count) == self._threshold:
            with reporting_bugs("generating the native entry", call.plan.specialization.func):
                if not self._add(call, python_path):
                    self._calls.remember(form, _NEVER)

    def _add(self, call: Finished, python_path: Callable[..., Any]) -> bool:
        from jittir.dispatch.describing import describe
        from jittir.runtime.fastcall import native_entry

        owner, description = self._owner(), describe(call)
        if owner is None or description is None:
            return False
        # Starting afresh drops the entries that are no longer used. Each time it takes more calls.
        afresh = len(self._watches) >= MAX_ENTRIES or not all(each.hold() for each in self._watches)
        fallback = python_path if afresh else owner.__call__
        entry = native_entry(description, fallback, cache=call.kernel._options.cache)
        if entry is None:
            return False
        if afresh:
            self._watches, self._calls = [], BoundedTable(_MAX_FORMS)
            self._threshold = min(self._threshold * 8, 1 << 16)
        self._watches.append(call.request.captures.watches)
        owner.__call__ = entry
        return True
