"""The record of a container that the function has a shadow of, and the writes that follow from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import is_
from typing import Any, NamedTuple

from jittir.dispatch.evaluator import kinds
from jittir.dispatch.evaluator.reads import Source


@dataclass(slots=True, eq=False)
class Shadow:
    source: Source
    real: Any
    container: Any
    original: Any = None
    """Once filled: a dict or a list of the items as they were read."""
    stored: dict[Any, Any] = field(default_factory=dict)
    """What was assigned to keys of a dict before it was filled."""
    appended: list[Any] = field(default_factory=list)
    """What was appended to a list before it was filled."""
    is_touched: bool = False
    """Whether it has been changed at some time, even if that was undone."""


class Write(NamedTuple):
    source: Source
    how: str
    key: Any
    value: Any


def changes(shadow: Shadow) -> Iterator[Write]:
    source, before, base = shadow.source, shadow.original, kinds.container_base(shadow.container)
    if before is None:
        yield from (Write(source, "set", key, value) for key, value in shadow.stored.items())
        if shadow.appended:
            yield Write(source, "extend", None, list(shadow.appended))
    elif issubclass(base, dict):
        after = dict(base.items(shadow.container))
        # Keys stay where they are for as long as the new order is the old one. The others are put in again.
        old_keys, staying = iter(before), set()
        for key in after:
            if key not in old_keys:
                break
            staying.add(key)
        yield from (Write(source, "delete", key, None) for key in before if key not in staying)
        for key, value in after.items():
            if key not in staying or before[key] is not value:
                yield Write(source, "set", key, value)
    else:
        items = list(shadow.container)
        is_same = len(items) == len(before) and all(map(is_, items, before))
        if not (set(before) == shadow.container if base is set else is_same):
            yield Write(source, "replace", None, items)
