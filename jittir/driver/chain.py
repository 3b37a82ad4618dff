"""Puts native entries in front of the Python path of a kernel or a jitted function, for calls that repeat.

An entry checks one form of call and runs it without Python. It hands any other call to the entry that was
made before it, and the oldest entry hands it to the Python path.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from jittir.driver.family import Family
from jittir.ir.reporting import reporting_bugs
from jittir.support.tables import BoundedTable

if TYPE_CHECKING:
    from jittir.runtime.fastcall.description import EntrySpec

_MAX_FORMS = 256
_NEVER = -1


class EntryChain:
    """The entries that `owner.__call__` leads through, at most `limit`. Nothing here keeps `owner` alive.

    If two threads add an entry at once, one may be lost. Its calls then stay on the Python path.
    """

    def __init__(self, owner: Any, limit: int) -> None:
        self._owner, self._limit = weakref.ref(owner), limit
        self._validity_checks: list[Callable[[], bool]] = []
        self._calls: BoundedTable[Hashable, int] = BoundedTable(_MAX_FORMS)
        self._threshold = 2
        """How many calls of one form it takes to get an entry, which costs milliseconds to make."""

    def might_take(self, form: Hashable) -> bool:
        return self._calls.get(form) != _NEVER

    def count(self, form: Hashable, route: Hashable) -> bool:
        """Count a call that no entry took, and tell whether it is time to `add` one for it."""
        key = form, route
        return self._calls.remember(key, self._calls.get(key, 0) + 1) == self._threshold

    def add(
        self,
        form: Hashable,
        family: Family,
        describe: Callable[[], EntrySpec | None],
        python_path: Callable[..., Any],
        is_valid: Callable[[], bool] = lambda: True,
    ) -> None:
        """A chain that is full, or that holds an entry whose `is_valid` has become false, starts again."""
        from jittir.runtime.fastcall import native_entry

        if (owner := self._owner()) is None:
            return
        is_stale = not all(check() for check in self._validity_checks)
        restarts = is_stale or len(self._validity_checks) >= self._limit
        fallback = python_path if restarts else owner.__call__
        with reporting_bugs("generating the native entry", family.func):
            spec = describe()
            entry = spec and native_entry(spec, fallback, cache=family.options.cache)
        if entry is None:
            self._calls.remember(form, _NEVER)
            return
        if restarts:
            self._validity_checks, self._calls = [], BoundedTable(_MAX_FORMS)
        self._validity_checks.append(is_valid)
        owner.__call__ = entry
        if is_stale or len(self._validity_checks) == self._limit:
            # Back off, or a program whose calls keep changing would spend its time making entries.
            self._threshold = min(self._threshold * 8, 1 << 16)
