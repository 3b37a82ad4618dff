"""The policy that says which sizes and values are variables in the next trace: those that have changed.

(480, 640, 3)     static
(720, 640, 3)     (h, 640, 3)
(720, 960, 3)     (h, w, 3), which answers every later size; the first still gets its static code
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jittir.cost.tuning import current_tuning
from jittir.dispatch.values import contents, is_size

PINNABLE_BYTES = 4096
"""An array up to this size may become a constant, at the price of comparing it in each call."""

VALUE = -1
Freedom: TypeAlias = tuple[Hashable, int]
"""A leaf's key, with an axis that is symbolic, or with VALUE if the leaf is passed and not compiled in.

Axis 0 of a number means that sizes and guards may depend on it without fixing it.
"""

_CAUTIOUS_WIDENINGS = 2
"""After this many traces for changed sizes, every size that is not short is made symbolic at once."""

_PATIENCE = 2
"""Traces to make for the values of a changing number, before calls that need its value become host steps."""


class Leaf(NamedTuple):
    key: Hashable
    """The same in every trace."""
    name: str
    origin: Literal["argument", "item", "capture", "step"]
    """An item is an integer in a tuple or list argument, such as a box, a colour or a list of axes."""
    value: Any

    @property
    def is_array(self) -> bool:
        return type(self.value) is np.ndarray

    @property
    def is_data(self) -> bool:
        """Whether it must be expected to differ in each call."""
        is_setting = self.origin == "capture" and self.is_array and self.value.nbytes <= PINNABLE_BYTES
        return self.origin == "step" or (self.is_array and not is_setting)


class History:
    """What the traces for one kind of call have seen."""

    def __init__(self, dynamic: bool | None, changed: Iterable[Freedom] = ()) -> None:
        self._dynamic = dynamic
        self._first: dict[Freedom, Hashable] = {}
        self._changed: set[Freedom] = set()
        self._loosened = set(changed)
        """What has not changed yet, but is likely to."""
        self._widenings = self._traces = 0
        self.reads_bounds = True
        """Whether a kernel may read slice bounds from arrays. If not, they come from a host step."""
        self.expects_fit = True
        """Whether a window such as `y : y + 32`, at a position from an array, is taken to lie inside."""
        self.spelled_out: frozenset[int] = frozenset()
        """The slots of small arrays that decide a shape, so that their elements are passed as numbers."""

    def next(self, leaves: Sequence[Leaf]) -> History:
        """For a trace of a call with these arguments. It replaces this one only if the trace succeeds."""
        later = copy(self)
        later._first, later._changed = dict(self._first), set(self._changed)
        later._loosened, later._traces = set(self._loosened), self._traces + 1
        new = [leaf for leaf in leaves if later._observe(leaf) and _counts_as_size(leaf)]
        if new and self._widenings:
            names = {leaf.name for leaf in new if leaf.origin == "item"}
            later._loosened |= {
                (leaf.key, 0) for leaf in leaves if leaf.origin == "item" and leaf.name in names
            }
        if new and self._widenings >= _CAUTIOUS_WIDENINGS:
            later._loosened |= {freedom for leaf in leaves for freedom in _long_axes(leaf)}
        later._widenings += bool(new)
        return later

    def freedoms(self, leaf: Leaf) -> set[Freedom]:
        self._observe(leaf)
        axes = {(leaf.key, axis) for axis in range(leaf.value.ndim if leaf.is_array else 1)}
        if not leaf.is_array and leaf.origin in ("capture", "step"):
            # A captured number is a leaf only once it has changed.
            self._changed |= axes
            symbolic = axes if leaf.origin == "step" or self._dynamic is not False else set()
        elif self._dynamic is False:
            symbolic = set()
        elif self._dynamic and leaf.origin in ("argument", "step") and _counts_as_size(leaf):
            symbolic = axes
        else:
            symbolic = axes & self.variables
        return symbolic | {(leaf.key, VALUE)} if symbolic or leaf.origin != "item" else set()

    @property
    def variables(self) -> set[Freedom]:
        return self._changed | self._loosened

    def keeps_changing(self, leaf: Leaf, axis: int) -> bool:
        """Whether compiling this value in once more would be a waste."""
        return self._traces > _PATIENCE and (leaf.key, axis) in self._changed

    def _observe(self, leaf: Leaf) -> bool:
        """Whether something about it has changed for the first time."""
        facts: dict[int, Hashable] = dict(enumerate(leaf.value.shape)) if leaf.is_array else {}
        if not leaf.is_data:
            facts[VALUE if leaf.is_array else 0] = contents(leaf.value)
        known = len(self._changed)
        for axis, fact in facts.items():
            if self._first.setdefault((leaf.key, axis), fact) != fact:
                self._changed.add((leaf.key, axis))
        return len(self._changed) > known


def _counts_as_size(leaf: Leaf) -> bool:
    return leaf.is_array or is_size(leaf.value)


def _long_axes(leaf: Leaf) -> list[Freedom]:
    shape = leaf.value.shape if leaf.is_array else ()
    return [(leaf.key, axis) for axis, extent in enumerate(shape) if not current_tuning().is_short(extent)]
