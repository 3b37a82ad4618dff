"""Tables that cannot grow without end."""

from __future__ import annotations

from contextlib import suppress
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def remember(table: dict[Key, Value], key: Key, value: Value, limit: int) -> Value:
    """Store `value`, and drop the oldest entry if there are then more than `limit`."""
    table[key] = value
    if len(table) > limit:
        with suppress(RuntimeError, KeyError):  # Another thread is doing the same.
            del table[next(iter(table))]
    return value
