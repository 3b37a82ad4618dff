"""A cache of limited size, for the keys and lifetimes that `functools.lru_cache` cannot express."""

from __future__ import annotations

from contextlib import suppress
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedTable(dict[Key, Value]):
    """A dict that drops its oldest entry when `remember` takes it past `limit`. It needs no lock."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def remember(self, key: Key, value: Value) -> Value:
        self[key] = value
        if len(self) > self._limit:
            with suppress(RuntimeError, KeyError):  # Another thread is doing the same.
                del self[next(iter(self))]
        return value
