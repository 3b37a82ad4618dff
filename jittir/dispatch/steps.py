"""What one call has done so far, so that it can change to another trace without doing anything twice."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from random import Random, SystemRandom
from typing import Any, NamedTuple

import numpy as np

from jittir.dispatch.trees import has_part
from jittir.errors import TraceError
from jittir.trace.host import name_of

_GENERATORS = (Random, np.random.Generator, np.random.RandomState)
_READ_ONLY = re.compile("read-?only|read-write|write?able", re.IGNORECASE)


class Taken(NamedTuple):
    """A step with an effect, and what it returned or raised."""

    callee: Callable[..., Any]
    result: Any
    error: Exception | None
    moment: Hashable
    """When the function makes it, in the terms of the evaluator."""


class Journal:
    """Each attempt at the call starts with `rewind`, and is then answered from here as far as possible."""

    __slots__ = ("_earlier", "_position", "_pure", "taken")

    def __init__(self) -> None:
        self.taken: list[Taken] = []
        self._position = 0
        self._pure: list[tuple[object, Any, Any]] = []
        """The callee, operands and result of each kernel and pure step of this attempt."""
        self._earlier: list[tuple[object, Any, Any]] = []
        """Those of earlier attempts that this one has not used."""

    @property
    def has_looped(self) -> bool:
        """Whether one instruction has made several of the steps."""
        moments: list[Any] = [each.moment for each in self.taken]
        return len({tuple([position for position, _ in moment]) for moment in moments}) < len(moments)

    def rewind(self) -> None:
        self._position = 0
        if self._pure:
            self._earlier += self._pure
            self._pure = []

    def pure(self, callee: object, operands: Any, compute: Callable[..., Any], *args: Any) -> Any:
        """`compute(*args)`, unless an earlier attempt has applied `callee` to the same operands."""
        for position, entry in enumerate(self._earlier):
            if entry[0] is callee and _are_same(entry[1], operands):
                del self._earlier[position]
                break
        else:
            entry = callee, operands, compute(*args)
        self._pure.append(entry)
        return entry[2]

    def step(
        self, callee: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], moment: Hashable
    ) -> Any:
        """Makes a call that has an effect. Every attempt makes these in the same order."""
        self._position += 1
        if self._position > len(self.taken):
            try:
                self.taken.append(Taken(callee, result := callee(*args, **kwargs), None, moment))
                return result
            except Exception as error:
                # The plain function passes writable arrays, so its own call may well succeed.
                if has_part([*args, *kwargs.values()], lambda part: type(part) is np.ndarray):
                    raise
                self.taken.append(Taken(callee, None, error, moment))
        taken = self.taken[self._position - 1]
        if taken.callee is not callee and taken.callee != callee:
            raise TraceError(
                f"{name_of(callee)} is called where an earlier trace called {name_of(taken.callee)}"
            )
        if taken.error:
            raise taken.error
        return taken.result


class Rehearsal(Journal):
    """For a call that is only explained. It draws from copies of generators, and has no other effect."""

    def __init__(self) -> None:
        super().__init__()
        self.stopped_at: Callable[..., Any] | None = None

    def step(
        self, callee: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], moment: Hashable
    ) -> Any:
        if not is_draw(callee):
            self.stopped_at = callee
            raise TraceError(f"{name_of(callee)} has an effect")
        generator = callee.__self__  # type: ignore[attr-defined]
        twin = generator if isinstance(generator, SystemRandom) else deepcopy(generator)
        return getattr(twin, callee.__name__)(*args, **kwargs)


def is_draw(callee: object) -> bool:
    """Whether it is a method of a random generator that leaves its arguments alone."""
    is_method = isinstance(getattr(callee, "__self__", None), _GENERATORS)
    return is_method and getattr(callee, "__name__", "shuffle") != "shuffle"


def is_about_writing(error: Exception) -> bool:
    """Whether a step may have failed only because it gets its arrays read-only."""
    return _READ_ONLY.search(str(error)) is not None


def _are_same(left: Any, right: Any) -> bool:
    kind = type(left)
    if left is right or kind is not type(right):
        return left is right
    if kind is tuple or kind is list:
        return len(left) == len(right) and all(map(_are_same, left, right))
    if kind is dict:
        return _are_same(list(left.items()), list(right.items()))
    if kind is np.ndarray:  # Both are alive, so equal addresses mean the same memory.
        return bool(left.__array_interface__ == right.__array_interface__)
    return kind in (int, str) and left == right
