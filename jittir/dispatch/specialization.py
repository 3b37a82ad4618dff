"""A call of a jitted function taken apart, and a specialization: one trace, with the calls it is valid for.

A *leaf* is an array or a number among the arguments or the captured values, and is known by its position.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jittir.dispatch.captures import Captures
from jittir.dispatch.trees import Arguments
from jittir.dispatch.values import contents, is_size
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.kernel import Kernel
from jittir.trace import Trace

Sizes: TypeAlias = tuple[tuple[int, ...], ...]
"""For each leaf: the shape of an array, `(value,)` for an integer, and `()` for any other number."""

Place: TypeAlias = tuple[int, int]
"""A leaf and an axis: a position in `Sizes`."""


class Request(NamedTuple):
    function: Callable[..., Any]
    arguments: Arguments
    captures: Captures
    leaves: list[Any]
    """Those of the arguments, then the captured ones."""

    @property
    def names(self) -> list[str]:
        return self.arguments.names + self.captures.names

    @property
    def sizes(self) -> Sizes:
        return tuple(
            [x.shape if type(x) is np.ndarray else (int(x),) if is_size(x) else () for x in self.leaves]
        )

    def is_captured(self, leaf: int) -> bool:
        return leaf >= len(self.arguments.leaves)

    def is_array(self, leaf: int) -> bool:
        return type(self.leaves[leaf]) is np.ndarray


@dataclass(frozen=True, slots=True)
class Output:
    """The placeholder for one of the kernel's outputs in what the function returned."""

    position: int
    form: Literal["array", "numpy scalar", "python scalar"]


class Unseen(NamedTuple):
    """What an inlined function captures, if that came to light only while tracing. It is compiled in."""

    captures: Captures
    contents: list[Hashable]

    def holds(self) -> bool:
        return self.captures.watches.hold() and list(map(contents, self.captures.leaves)) == self.contents


@dataclass(eq=False, slots=True)
class CompiledTrace:
    trace: Trace
    func: PrimFunc
    """The traced function, without the captured arrays that it never reads."""
    inputs: tuple[int, ...]
    """The leaf for each parameter before the outputs."""
    traced: tuple[int, ...]
    """The leaf for each input of `trace.func`."""
    symbolic: frozenset[Place]
    fixed: Mapping[Place, int]
    variables: Mapping[IndexVar, Place]
    pinned: Mapping[int, Hashable]
    """The values of the leaves that are compiled in, because the function needed them in Python."""
    unseen: tuple[Unseen, ...]
    result: Any
    """What the function returned, with an `Output` in place of each value that the kernel computes."""
    written: Mapping[int, int]
    """From an output to its leaf, for the arrays that the function writes through its own `out`."""
    kernel: Kernel | None = None
    """Built when first needed, since a result that is a view needs no kernel."""

    def plan(self, sizes: Sizes) -> Plan | None:
        """None if the trace is not valid for these sizes."""
        if any(sizes[leaf][axis] != size for (leaf, axis), size in self.fixed.items()):
            return None
        values = {variable: sizes[leaf][axis] for variable, (leaf, axis) in self.variables.items()}
        if not self.trace.holds(values):
            return None
        return Plan(self, values, tuple(map(tuple, self.trace.shapes(values))))

    def has_values_of(self, leaves: Sequence[Any]) -> bool:
        if self.trace.stride_guards and not self._suits_strides_of(leaves):
            return False
        if not self.pinned and not self.unseen:
            return True
        same = all(contents(leaves[leaf]) == expected for leaf, expected in self.pinned.items())
        return same and all(each.holds() for each in self.unseen)

    def _suits_strides_of(self, leaves: Sequence[Any]) -> bool:
        values = {
            variable: int(leaves[leaf]) if is_size(leaves[leaf]) else leaves[leaf].shape[axis]
            for variable, (leaf, axis) in self.variables.items()
        }
        return self.trace.holds_for_strides(values, [leaves[leaf] for leaf in self.traced])


class Plan(NamedTuple):
    """A specialization, applied to some sizes."""

    specialization: CompiledTrace
    values: Mapping[IndexVar, int]
    shapes: tuple[tuple[int, ...], ...]
    """Of the outputs."""
