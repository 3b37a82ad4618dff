"""The state of the Python objects that a running function can reach, to see later if it has changed."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from operator import is_
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import kinds
from jittir.dispatch.evaluator.instructions import Deferred
from jittir.dispatch.values import token

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation


class Snapshot:
    """The contents of the cells in `ignored` may change."""

    def __init__(self, run: Evaluation, ignored: Iterable[CellType] = ()) -> None:
        self._run, self._ignored = run, set(map(id, ignored))
        self._writes = self._written()
        self._parts: dict[int, tuple[Any, list[Any]]] = {}
        self._contents: dict[int, tuple[np.ndarray[Any, Any], bytes]] = {}
        self._has_used_hidden_state = False
        frames = [*run.frames, *[frame for frame in run.generators if not frame.is_finished]]
        pending = [*self._writes, *[each for frame in frames for each in (*frame.variables, *frame.stack)]]
        for value in pending:
            if id(value) not in self._parts and token(value) is None:
                self._parts[id(value)] = value, (parts := self._parts_of(value))
                pending += parts

    def has(self, value: Any) -> bool:
        """Whether the object existed when the snapshot was taken."""
        return id(value) in self._parts or self._run.heap.outsider(value) is not None

    def use(self, value: Any) -> None:
        """To be called before C code gets the object, whose state the snapshot may not have seen."""
        if type(value) is np.ndarray:
            if id(value) in self._parts and id(value) not in self._contents and value.flags.writeable:
                self._contents[id(value)] = value, value.tobytes()
        elif id(value) in self._parts:
            self._has_used_hidden_state |= isinstance(value, Iterator) or kinds.has_hidden_state(value)

    def has_changed(self) -> bool:
        watched = [each for key, each in self._parts.items() if key not in self._ignored]
        return (
            self._has_used_hidden_state
            or not _are_same(self._writes, self._written())
            or not all(_are_same(parts, self._parts_of(value)) for value, parts in watched)
            or any(array.tobytes() != contents for array, contents in self._contents.values())
        )

    def _written(self) -> list[Any]:
        """The writes to objects from outside, which the heap holds back."""
        parts = []
        for _, how, key, value in self._run.heap.writes():
            parts += [how, key, *value] if how in ("extend", "replace") else [how, key, value]
        return parts

    def _parts_of(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is Deferred:
            return [value.holds]
        if self._run.heap.outsider(value) or kinds.is_stand_in(value) or kinds.is_immutable(value):
            return []
        if kind is FunctionType:
            return [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__, value.__dict__]
        if kinds.is_python_object(value) or kinds.is_container(value):
            # Asking for the dict makes CPython create it, which must not look like a change later.
            getattr(value, "__dict__", None)
        keys = list(kinds.container_base(value).__iter__(value)) if issubclass(kind, dict) else []
        return keys + gc.get_referents(value)


def _are_same(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(map(is_, before, after))
