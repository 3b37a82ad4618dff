"""What all IR nodes share: structural equality, and a summary of the subtree made at construction."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Final

from jittir.errors import CompileError
from jittir.ir.meter import running_meter
from jittir.limits import MAX_DEPTH


class Trait:
    """Bits of `Node.traits`: what occurs somewhere in a subtree. Plain integers, for speed."""

    LOAD: Final = 1 << 0
    TRAP: Final = 1 << 1
    """May raise for another reason than an access out of range."""
    MAY_FAIL: Final = LOAD | TRAP
    """Not a bit of its own. A node with neither of these can be evaluated anywhere, or not at all."""
    JUMP: Final = 1 << 2
    """A break or continue that leaves the subtree."""
    SYNC: Final = 1 << 3
    BLOCK: Final = 1 << 4
    LOOP: Final = 1 << 5
    HINT: Final = 1 << 6
    """A likely tag, an assumption or an undefined value."""
    TEST: Final = 1 << 7
    """A comparison of indices."""
    DIVISION: Final = 1 << 8
    """A division of indices."""
    VECTOR: Final = 1 << 9
    WIDEN: Final = 1 << 10


NOTHING: Final[frozenset[Name]] = frozenset()
set_derived = object.__setattr__


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Node:
    """An immutable tree that may share subtrees. Nodes are equal when their fields are."""

    free: frozenset[Name] = field(init=False)
    """The variables used and the storage read, except those bound inside. Never rely on its order."""
    traits: int = field(init=False)
    depth: int = field(init=False)
    _hash: int = field(init=False)
    _equality_class: object = field(init=False)
    """A token shared by nodes that were found equal. Without it, comparing DAGs can be exponential."""

    OWN_TRAITS: ClassVar[int] = 0

    def __post_init__(self) -> None:
        self._summarize(self.OWN_TRAITS)

    def _summarize(self, traits: int) -> None:
        if (meter := running_meter.get()) is not None:
            meter.left -= 1
            if meter.left < 0:
                meter.run_out()
        free, depth = NOTHING, 0
        for child in self.children():
            traits |= child.traits
            if child.depth > depth:
                depth = child.depth
            if not free:
                free = child.free
            elif not child.free <= free:
                free = free | child.free
        if depth >= MAX_DEPTH:
            raise CompileError(f"the program nests more than {MAX_DEPTH} levels deep")
        set_derived(self, "free", free)
        set_derived(self, "traits", traits)
        set_derived(self, "depth", depth + 1)
        set_derived(self, "_hash", hash((type(self), self._key())))
        set_derived(self, "_equality_class", None)

    def children(self) -> Iterable[Node]:
        """The nodes directly below, in order of evaluation."""
        return ()

    def _fields(self) -> tuple[object, ...]:
        names: tuple[str, ...] = self.__match_args__
        return tuple([getattr(self, name) for name in names])

    def _key(self) -> Hashable:
        return self._fields()

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Node) or self._hash != other._hash or type(self) is not type(other):
            return False
        if self.depth > 32 and not _known_equal(self, other):
            for left, right in _pairs_from_the_leaves(self, other):
                left._same(right)
        return self._same(other)

    def _same(self, other: Node) -> bool:
        if _known_equal(self, other):
            return True
        if self._key() != other._key():
            return False
        token = self._equality_class or other._equality_class or object()
        set_derived(self, "_equality_class", token)
        set_derived(other, "_equality_class", token)
        return True

    def __reduce__(self) -> tuple[object, ...]:
        # The summary depends on object identities, so a copy must make its own.
        return type(self), self._fields()

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self._fields())) if self.depth < 12 else "..."
        return f"{type(self).__name__}({shown})"


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Name(Node):
    """A variable or a storage. It equals only itself; `name` is a suggestion to the printer."""

    name: str

    def __post_init__(self) -> None:
        set_derived(self, "free", frozenset((self,)))
        set_derived(self, "traits", 0)
        set_derived(self, "depth", 0)
        set_derived(self, "_hash", id(self))
        set_derived(self, "_equality_class", None)

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __repr__(self) -> str:
        return self.name


def _known_equal(left: Node, right: Node) -> bool:
    return left._equality_class is not None and left._equality_class is right._equality_class


def _pairs_from_the_leaves(left: Node, right: Node) -> list[tuple[Node, Node]]:
    """Corresponding descendants, shallowest subtree first, so that comparing them never recurses far."""
    pairs: dict[tuple[int, int], tuple[Node, Node]] = {}
    pending = [(left, right)]
    while pending:
        a, b = pending.pop()
        partners = {child._hash: child for child in b.children()}
        for child in a.children():
            partner = partners.get(child._hash, child)
            if partner is not child and type(partner) is type(child) and not _known_equal(child, partner):
                key = id(child), id(partner)
                if key not in pairs:
                    pairs[key] = child, partner
                    pending.append((child, partner))
    return sorted(pairs.values(), key=lambda pair: pair[0].depth)
