"""Value numbering: which expressions have a value already, at the point where code is being written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from jittir.codegen.builder import Builder
from jittir.codegen.ssa import Value
from jittir.ir.buffer import Storage
from jittir.ir.expr import And, Binary, Load, Or, Select
from jittir.ir.index import Checked, Choice, FloorDiv, Widen
from jittir.ir.node import Name, Node, Trait


class Numbering:
    """Maps expressions and variables to their SSA values, and each storage to its address."""

    def __init__(self, builder: Builder, may_alias: frozenset[Name]) -> None:
        self._builder = builder
        self._may_alias = may_alias
        self._values: dict[Node, Value] = {}
        self._trail: list[Node] = []
        self._readers: defaultdict[Name, list[Node]] = defaultdict(list)
        self._positions: dict[Node, int] = {}

    def get(self, node: Node) -> Value | None:
        return self._values.get(node)

    def remember(self, node: Node, value: Value) -> None:
        self._values[node] = value
        self._trail.append(node)
        if node.traits & Trait.LOAD:
            for name in node.free:
                if isinstance(name, Storage):
                    self._readers[name].append(node)

    def bind(self, name: Node, value: Value) -> None:
        """Remember a value that cannot be recomputed, such as a variable's, so that tasks capture it."""
        self._positions[name] = len(self._trail)
        self.remember(name, value)

    def bindings(self, names: frozenset[Name]) -> dict[Node, Value]:
        """The values given to `bind` that depend only on `names`, outermost first."""
        return {n: self._values[n] for n in self._trail if n in self._positions and n.free <= names}

    def position(self, node: Node) -> int:
        """Greater for a node that depends on a variable bound further in."""
        return max([self._positions[name] for name in node.free], default=0)

    def forget_reads(self, written: frozenset[Name]) -> None:
        if not written.isdisjoint(self._may_alias):
            written |= self._may_alias
        for storage in written:
            for node in self._readers.pop(storage, ()):
                self._values.pop(node, None)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget the values made inside. For code that may not run, or that binds a variable."""
        outer = len(self._trail)
        with self._builder.scope():
            yield
        while len(self._trail) > outer:
            self._values.pop(self._trail.pop(), None)

    def is_speculable(self, root: Node) -> bool:
        """Whether `root` may be computed unconditionally: what is left of it neither loads nor traps."""
        return not any(_reads_or_traps_itself(node) for node in self._missing(root, certain=False))

    def needed_by_both(self, left: Node, right: Node) -> list[Node]:
        """The parts not yet computed that load or trap, and that both sides are certain to evaluate."""
        on_the_right = set(self._missing(right, certain=True))
        return [node for node in self._missing(left, certain=True) if node in on_the_right]

    def _missing(self, root: Node, certain: bool) -> Iterator[Node]:
        seen: set[Node] = set()
        pending = [root]
        while pending:
            node = pending.pop()
            if node.traits & Trait.MAY_FAIL and node not in self._values and node not in seen:
                seen.add(node)
                yield node
                children = list(node.children())
                lazy = certain and isinstance(node, Select | Choice | And | Or)
                pending += children[:1] if lazy else reversed(children)


def _reads_or_traps_itself(node: Node) -> bool:
    match node:
        case FloorDiv(_, divisor):
            return not divisor.value
        case Widen(value):
            return value.dtype.bits == 64
        case Binary():
            return node.may_divide_by_zero
        case _:
            return isinstance(node, Load | Checked)
