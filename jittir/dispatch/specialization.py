"""One trace of a function: which calls it answers, and how."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jittir.dispatch.captures import Captures
from jittir.dispatch.request import Place, Sizes
from jittir.dispatch.values import contents
from jittir.driver.kernel import Kernel
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.trace import Trace


@dataclass(frozen=True, slots=True)
class Output:
    """Stands in a result for one of the kernel's outputs."""

    position: int
    form: Literal["array", "numpy scalar", "python scalar"]


class Unseen(NamedTuple):
    """The captures of an inlined function that the search did not reach. Its arrays became constants."""

    captures: Captures
    contents: list[Hashable]

    def holds(self) -> bool:
        return self.captures.watches.hold() and list(map(contents, self.captures.leaves)) == self.contents


@dataclass(eq=False, slots=True)
class CompiledTrace:
    trace: Trace
    func: PrimFunc
    """The traced function, less the captured arrays that it never looks at."""
    inputs: tuple[int, ...]
    """The leaf for each parameter before the outputs."""
    traced: tuple[int, ...]
    """The leaf for each input of `trace.func`."""
    symbolic: frozenset[Place]
    fixed: Mapping[Place, int]
    variables: Mapping[IndexVar, Place]
    pinned: Mapping[int, Hashable]
    """The contents of the leaves whose values Python needed."""
    unseen: tuple[Unseen, ...]
    result: Any
    """What the function returned, with an `Output` for all that is not static."""
    written: Mapping[int, int]
    """For the outputs that go into the function's own `out` parameter, the leaf."""
    kernel: Kernel | None = None
    """Built on first need: a result that is a view takes none."""

    def plan(self, sizes: Sizes) -> Plan | None:
        """None if the trace is not valid for these sizes."""
        if any(sizes[leaf][axis] != size for (leaf, axis), size in self.fixed.items()):
            return None
        values = {variable: sizes[leaf][axis] for variable, (leaf, axis) in self.variables.items()}
        if not self.trace.holds(values):
            return None
        return Plan(self, values, tuple(map(tuple, self.trace.shapes(values))))

    def has_values_of(self, leaves: Sequence[Any]) -> bool:
        if not self.pinned and not self.unseen:
            return True
        same = all(contents(leaves[leaf]) == expected for leaf, expected in self.pinned.items())
        return same and all(each.holds() for each in self.unseen)


class Plan(NamedTuple):
    """A specialization, applied to some sizes."""

    specialization: CompiledTrace
    values: Mapping[IndexVar, int]
    shapes: tuple[tuple[int, ...], ...]
    """Of the outputs."""
