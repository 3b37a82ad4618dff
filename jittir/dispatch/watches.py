"""Cheap checks that what a function reads is still what it was."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from operator import is_
from types import CellType
from typing import Any

from jittir.dispatch.values import token

ABSENT = object()
"""What an empty cell, a missing key or an unset attribute holds."""


def cell_value(cell: CellType) -> Any:
    with suppress(ValueError):
        return cell.cell_contents
    return ABSENT


class Watches:
    """Each method reads a place, returns what it holds, and from then on expects that very object there."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, tuple[dict[Any, Any], Any, Any]] = {}
        self.cells: dict[int, tuple[CellType, Any]] = {}
        self.lists: dict[int, tuple[list[Any], tuple[Any, ...]]] = {}
        self.others: dict[Hashable, Callable[[], bool]] = {}
        """What only Python can check."""

    def hold(self) -> bool:
        for holder, key, value in self.entries.values():
            if holder.get(key, ABSENT) is not value:
                return False
        for cell, value in self.cells.values():
            if cell_value(cell) is not value:
                return False
        for holder_list, items in self.lists.values():
            if not _identical(holder_list, items):
                return False
        return not self.others or all(check() for check in self.others.values())

    def entry(self, holder: Any, key: Hashable) -> Any:
        value = holder.get(key, ABSENT)
        if type(holder) is not dict:
            return self.reading((id(holder), key), lambda: holder.get(key, ABSENT))
        self.entries[id(holder), key] = holder, key, value
        return value

    def cell(self, cell: CellType) -> Any:
        value = cell_value(cell)
        self.cells[id(cell)] = cell, value
        return value

    def reading(self, place: Hashable, read: Callable[[], Any]) -> Any:
        value = read()
        # A field of a C struct is a new object each time that it is read.
        key = token(value)
        self.others[place] = lambda: (now := read()) is value or (key is not None and token(now) == key)
        return value

    def items(self, place: Hashable, read: Callable[[], Iterable[Any]]) -> tuple[Any, ...]:
        items = tuple(read())
        self.others[place] = lambda: _identical(tuple(read()), items)
        return items

    def elements(self, holder: Iterable[Any]) -> tuple[Any, ...]:
        if type(holder) is not list:
            return self.items(id(holder), holder.__iter__)
        items = tuple(holder)
        self.lists[id(holder)] = holder, items
        return items


def _identical(left: Sequence[Any], right: Sequence[Any]) -> bool:
    return len(left) == len(right) and all(map(is_, left, right))
