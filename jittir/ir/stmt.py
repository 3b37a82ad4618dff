"""Statements. A function means what they mean when run one after another.

Each carries its effects: `free` has the storage it reads, `writes` the storage it writes, and `traits`
says whether it may trap or jump. Passes decide what is legal from those, not from the kind of statement.
A variable may be bound in several places, but never inside its own scope.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from jittir.ir.buffer import Buffer
from jittir.ir.expr import Const, Expr, Var
from jittir.ir.index import ONE, ZERO, Index, IndexLike, IndexVar, as_index
from jittir.ir.logic import TRUE, negate
from jittir.ir.node import NOTHING, Name, Node, Trait, set_derived

Attribute: TypeAlias = "bool | int | float | str | tuple[Attribute, ...] | Attributes | None"


class Attributes(NamedTuple):
    """Annotations: a frozen dictionary of plain data, in the order given."""

    entries: tuple[tuple[str, Attribute], ...] = ()

    def get(self, key: str) -> Attribute:
        return next((value for name, value in self.entries if name == key), None)

    def set(self, key: str, value: Attribute) -> Attributes:
        return Attributes((*self.without(key).entries, (key, value)))

    def without(self, key: str) -> Attributes:
        return Attributes(tuple(entry for entry in self.entries if entry[0] != key))

    def __bool__(self) -> bool:
        return bool(self.entries)


NO_ATTRIBUTES = Attributes()

STORED = "stored"
"""A block annotation: the stage exists for its order in memory, so it is not to be inlined."""

IN_BOUNDS = "in_bounds"
"""A block annotation: the front end promises that the block cannot trap, so fusion may skip parts of it.

It removes no bounds check: what is left after fusion is verified like any other code.
"""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _Statement(Node):
    writes: frozenset[Name] = field(init=False)

    def __post_init__(self) -> None:
        self._summarize(self.OWN_TRAITS)
        writes = NOTHING
        for child in self.children():
            if isinstance(child, _Statement) and not child.writes <= writes:
                writes = writes | child.writes
        set_derived(self, "writes", writes)
        self._adjust_summary()

    def _adjust_summary(self) -> None:
        """Add what this statement does itself, and hide what it binds."""

    def _hide(self, names: Iterable[Name]) -> None:
        set_derived(self, "free", self.free.difference(names))

    def _catch_jumps(self) -> None:
        set_derived(self, "traits", self.traits & ~Trait.JUMP)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Store(_Statement):
    """Writes one element, or a vector to neighbours along the last axis, as `Load` reads them."""

    buffer: Buffer
    indices: tuple[Index, ...]
    value: Expr
    streaming: bool = False
    """A hint to bypass the cache, taken where the address turns out to be aligned to the vector."""

    def children(self) -> Iterable[Node]:
        return self.value, self.buffer, *self.indices

    def _adjust_summary(self) -> None:
        set_derived(self, "writes", self.buffer.storage.free)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Prefetch(_Statement):
    """A hint to bring an element into the cache. It has no effect, even if the element is out of bounds."""

    buffer: Buffer
    indices: tuple[Index, ...]

    def children(self) -> Iterable[Node]:
        return self.buffer, *self.indices

    def _adjust_summary(self) -> None:
        set_derived(self, "free", self.free | self.buffer.storage.free)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Seq(_Statement):
    """No statements, or two or more, none of them a `Seq`. Build it with `seq`."""

    statements: tuple[Stmt, ...]

    def children(self) -> Iterable[Node]:
        return self.statements


LoopKind = Literal["serial", "parallel", "vectorized", "unroll", "thread_binding"]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class For(_Statement):
    """Python's `for var in range(start, stop, step)`, whatever the kind. A step of 0 raises ValueError."""

    var: IndexVar
    stop: Index
    body: Stmt
    start: Index = ZERO
    step: Index = ONE
    kind: LoopKind = "serial"
    thread: str = ""
    """For a thread binding, its tag, such as "blockIdx.x"."""
    annotations: Attributes = NO_ATTRIBUTES

    OWN_TRAITS: ClassVar[int] = Trait.LOOP

    def children(self) -> Iterable[Node]:
        return self.start, self.stop, self.step, self.body

    def _adjust_summary(self) -> None:
        self._hide((self.var,))
        self._catch_jumps()
        if not self.step.value:
            set_derived(self, "traits", self.traits | Trait.TRAP)

    @property
    def is_normal(self) -> bool:
        return self.start.value == 0 and self.step.value == 1

    def over(self, stop: Index, body: Stmt) -> For:
        """The same kind of loop, with another end and body."""
        return For(self.var, stop, body, self.start, self.step, self.kind, self.thread, self.annotations)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class While(_Statement):
    condition: Expr
    body: Stmt

    OWN_TRAITS: ClassVar[int] = Trait.LOOP

    def children(self) -> Iterable[Node]:
        return self.condition, self.body

    def _adjust_summary(self) -> None:
        self._catch_jumps()


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Jump(_Statement):
    kind: Literal["break", "continue"]

    OWN_TRAITS: ClassVar[int] = Trait.JUMP


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class If(_Statement):
    condition: Expr
    then: Stmt
    otherwise: Stmt

    def children(self) -> Iterable[Node]:
        return self.condition, self.then, self.otherwise


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Let(_Statement):
    """Evaluates `value` once. An `IndexVar` binds an index and a `Var` a value.

    A local that is assigned again is not a let but an allocation of rank 0.
    """

    var: IndexVar | Var
    value: Index | Expr
    body: Stmt

    def children(self) -> Iterable[Node]:
        return self.value, self.body

    def _adjust_summary(self) -> None:
        self._hide((self.var,))


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Allocate(_Statement):
    """Dense storage that lives as long as `body` runs. A negative extent counts as 0."""

    buffer: Buffer
    body: Stmt
    contents: bytes | Literal["zeros", "unset"] = "zeros"
    """Bytes make it a constant, never written. "unset" is for storage that is written before it is read."""

    def children(self) -> Iterable[Node]:
        return self.buffer, self.body

    def _adjust_summary(self) -> None:
        self._hide((self.buffer.storage,))
        set_derived(self, "writes", self.writes - self.buffer.storage.free)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Axis(Node):
    """A block variable. Its domain is never trusted; only the `start` of a reduce axis has any effect."""

    var: IndexVar
    kind: Literal["spatial", "reduce", "scan", "opaque"]
    start: Index
    stop: Index
    binding: Index

    def children(self) -> Iterable[Node]:
        return self.start, self.stop, self.binding


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Region(Node):
    """What a block says it touches, as (start, stop) for each axis. Never evaluated and never trusted."""

    buffer: Buffer
    ranges: tuple[tuple[Index, Index], ...]

    def children(self) -> Iterable[Node]:
        return self.buffer, *[bound for bounds in self.ranges for bound in bounds]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Block(_Statement):
    """If `predicate` holds: binds the axes, runs `init` if every reduce axis is at its start, runs `body`."""

    name: str
    axes: tuple[Axis, ...]
    body: Stmt
    predicate: Expr = TRUE
    init: Stmt | None = None
    regions_read: tuple[Region, ...] | None = None
    regions_written: tuple[Region, ...] | None = None
    annotations: Attributes = NO_ATTRIBUTES

    OWN_TRAITS: ClassVar[int] = Trait.BLOCK

    def children(self) -> Iterable[Node]:
        regions = (*(self.regions_read or ()), *(self.regions_written or ()))
        return self.predicate, *self.axes, *regions, *([self.init] if self.init else []), self.body

    def _adjust_summary(self) -> None:
        self._hide([axis.var for axis in self.axes])


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Assume(_Statement):
    """A promise, not evaluated. It may change the values computed, but never removes a bounds check."""

    condition: Expr

    OWN_TRAITS: ClassVar[int] = Trait.HINT

    def children(self) -> Iterable[Node]:
        return (self.condition,)


ErrorName = Literal["AssertionError", "IndexError", "ValueError", "ZeroDivisionError", "OverflowError"]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Assert(_Statement):
    """Raises unless `condition` holds. The message is its parts joined, with indices as their values."""

    condition: Expr
    message: tuple[str | Index, ...] = ()
    error: ErrorName = "AssertionError"

    OWN_TRAITS: ClassVar[int] = Trait.TRAP

    def children(self) -> Iterable[Node]:
        return self.condition, *[part for part in self.message if isinstance(part, Index)]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Sync(_Statement):
    """A GPU barrier or cross-thread reduction. It parses, prints and passes through, but cannot run."""

    name: Literal["tvm_storage_sync", "tvm_thread_allreduce"]
    arguments: tuple[str | Index | Expr, ...]

    OWN_TRAITS: ClassVar[int] = Trait.SYNC | Trait.TRAP

    def children(self) -> Iterable[Node]:
        return [argument for argument in self.arguments if not isinstance(argument, str)]


Stmt: TypeAlias = (
    Store | Prefetch | Seq | For | While | Jump | If | Let | Allocate | Block | Assume | Assert | Sync
)

PASS = Seq(())


def statements_of(stmt: Stmt) -> tuple[Stmt, ...]:
    return stmt.statements if isinstance(stmt, Seq) else (stmt,)


def seq(statements: Iterable[Stmt]) -> Stmt:
    flat = [inner for stmt in statements for inner in statements_of(stmt)]
    if len(flat) == 1:
        return flat[0]
    return Seq(tuple(flat)) if flat else PASS


def branch(condition: Expr, then: Stmt, otherwise: Stmt = PASS) -> Stmt:
    """An `If`, or just one side of it where that does the same."""
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    if then == otherwise and not condition.traits & (Trait.LOAD | Trait.TRAP):
        return then
    if then == PASS and otherwise != PASS:
        return If(negate(condition), otherwise, PASS)
    return If(condition, then, otherwise)


def loop_nest(variables: Iterable[IndexVar], extents: Iterable[IndexLike], body: Stmt) -> Stmt:
    for var, extent in reversed(list(zip(variables, extents, strict=True))):
        body = For(var, as_index(extent), body)
    return body
