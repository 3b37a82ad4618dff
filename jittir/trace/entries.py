"""The steps that a trace records, and what each reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from jittir.ir.buffer import Buffer
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Allocate, For, Let, Stmt
from jittir.ir.traverse import rewrite


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    stmt: Stmt
    role: Literal["stage", "check", "speculation"] = "stage"
    """A stage is dropped if nothing reads what it writes. The other two may raise, and always stay."""
    copies: tuple[Buffer, Buffer] | None = None
    """The target and the source, if all that it does is copy a whole buffer."""
    bodies: tuple[list[Entry], ...] = ()
    """One for a loop of the user's, and two for a branch. Their `stmt` is only the header."""
    fills: Buffer | None = None
    """The mutable array that gets its first contents here."""
    is_binding: bool = False
    """Whether it is a let or an allocation that covers all that follows it in the scope."""

    def with_bodies(self, change: Callable[[list[Entry]], list[Entry]]) -> Entry:
        return replace(self, bodies=tuple(map(change, self.bodies))) if self.bodies else self

    @property
    def inner(self) -> list[Entry]:
        return [entry for body in self.bodies for entry in body]


def reads_of(entry: Entry) -> frozenset[Name]:
    return entry.stmt.free.union(*map(reads_of, entry.inner)) if entry.bodies else entry.stmt.free


def writes_of(entry: Entry) -> frozenset[Name]:
    return entry.stmt.writes.union(*map(writes_of, entry.inner)) if entry.bodies else entry.stmt.writes


def may_raise(entry: Entry) -> bool:
    return entry.role != "stage" or any(map(may_raise, entry.inner))


def speculates(entries: list[Entry]) -> bool:
    return any(entry.role == "speculation" or speculates(entry.inner) for entry in entries)


def live_entries(
    entries: list[Entry], live: set[Name], roles: Collection[str] = ("check", "speculation")
) -> list[Entry]:
    """Those that have one of `roles` or contribute to what is in `live`, which gains all that they read."""
    kept = []
    for original in reversed(entries):
        entry, stmt = original, original.stmt
        if entry.bodies:
            known = -1
            # A turn reads what the one before it wrote, so go round until nothing more is live.
            while known < 0 or (isinstance(stmt, For) and known != len(live)):
                known, entry = len(live), original.with_bodies(lambda body: live_entries(body, live, roles))
            is_live = any(entry.bodies)
        elif entry.is_binding:
            assert isinstance(stmt, Let | Allocate)
            is_live = (stmt.var if isinstance(stmt, Let) else stmt.buffer.storage) in live
        else:
            is_live = entry.role in roles or not live.isdisjoint(stmt.writes)
        if is_live:
            kept.append(entry)
            live.update(stmt.free, stmt.writes)
    return kept[::-1]


def renamed(entry: Entry, buffers: Mapping[Name, Buffer]) -> Entry:
    """`entry` with other buffers, of the same shapes, in place of those that own some storage."""

    def rule(node: Node) -> Buffer | None:
        if not isinstance(node, Buffer) or (new := buffers.get(node.storage)) is None:
            return None
        is_owner = replace(node, name=new.name, storage=new.storage) == new
        return new if is_owner else replace(node, storage=new.storage)

    entry = entry.with_bodies(lambda body: [renamed(inner, buffers) for inner in body])
    if not any(name in buffers for name in entry.stmt.free | entry.stmt.writes):
        return entry
    target, source = entry.copies or (None, None)
    copies = (rule(target) or target, rule(source) or source) if target and source else None
    return replace(entry, stmt=rewrite(entry.stmt, rule), copies=copies)
