"""Turns the entries of a trace into one statement, without the copies that recording needed.

While tracing, each read of a mutable array copies it, so that a later write cannot change what was read.
Nearly all such copies go again here: a reader takes the original wherever that has not been written since.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from jittir.analysis.boxes import write_all_of
from jittir.analysis.canonical import normalized, without_blocks
from jittir.analysis.sequence import uses
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Allocate, For, Let, Stmt, seq
from jittir.ir.traverse import rewrite
from jittir.limits import MAX_NESTED_TEMPORARIES
from jittir.trace.program import ArrayValue, Program, copy_entry, live_entries, reads_of, writes_of
from jittir.trace.refusals import host_values_needed, refusal
from jittir.trace.scopes import Entry

_RUN = 64
"""In a very long scope, so many steps share one nest of allocations."""


def lowered(
    program: Program, outputs: Sequence[tuple[Buffer, ArrayValue]], first: Sequence[Stmt] = ()
) -> Stmt:
    """Runs `first`, makes the trace's checks and its writes to arguments, and stores each output."""
    entries = list(program.scope.entries)
    for buffer, value in outputs:
        if program.guards.is_loaded(buffer):
            raise host_values_needed()
        entries.append(copy_entry(buffer, value))
        program.require_in_scope(entries[-1].stmt)
    needed = {buffer.storage for buffer, _ in outputs} | program.arguments
    entries = live_entries(_forwarded(entries, {}), set(needed))
    entries = live_entries(_without_overwritten_fills(entries, program), set(needed))
    for buffer, _ in outputs:
        entries = _computed_in_place(buffer, entries, program)
    return _assembled([*map(Entry, first), *_speculations_ahead(entries, program), *entries])


def _forwarded(entries: list[Entry], originals: dict[Name, Buffer]) -> list[Entry]:
    """`originals` has, for the storage of each copy, the buffer that still holds the same."""
    result = []
    for entry in entries:
        written = writes_of(entry)
        if not written.isdisjoint(originals) or any(each.storage in written for each in originals.values()):
            originals = {copy: each for copy, each in originals.items() if not {copy, each.storage} & written}
        if entry.body is not None:
            entry = replace(entry, body=_forwarded(entry.body, dict(originals)))
        elif renamed := {name: originals[name] for name in entry.stmt.free if name in originals}:
            entry = _renamed(entry, renamed)
        if entry.copies:
            originals[entry.copies[0].storage] = entry.copies[1]
        result.append(entry)
    return result


def _renamed(entry: Entry, buffers: Mapping[Name, Buffer]) -> Entry:
    """`entry` with other buffers, of the same shapes, in place of those that own some storage."""

    def rule(node: Node) -> Buffer | None:
        if not isinstance(node, Buffer) or (new := buffers.get(node.storage)) is None:
            return None
        is_owner = replace(node, name=new.name, storage=new.storage) == new
        return new if is_owner else replace(node, storage=new.storage)

    if entry.body is not None:
        return replace(entry, body=[_renamed(inner, buffers) for inner in entry.body])
    if not any(uses(entry.stmt, storage) for storage in buffers):
        return entry
    copies = entry.copies and (
        rule(entry.copies[0]) or entry.copies[0],
        rule(entry.copies[1]) or entry.copies[1],
    )
    return replace(entry, stmt=rewrite(entry.stmt, rule), copies=copies)


def _without_overwritten_fills(entries: list[Entry], program: Program) -> list[Entry]:
    """Drops the first contents of a mutable array if stores replace them all before any is read."""
    result = []
    for position, entry in enumerate(entries):
        if entry.body is not None:
            entry = replace(entry, body=_without_overwritten_fills(entry.body, program))
        elif entry.fills and _is_overwritten(entry.fills, entries[position + 1 :], program.guards.facts):
            continue
        result.append(entry)
    return result


def _is_overwritten(buffer: Buffer, entries: list[Entry], facts: Facts) -> bool:
    unread = takewhile(lambda entry: buffer.storage not in reads_of(entry), entries)
    stores = (_assembled([entry]) for entry in unread if buffer.storage in writes_of(entry))
    return write_all_of(buffer, map(without_blocks, map(normalized, stores)), facts)


def _computed_in_place(output: Buffer, entries: list[Entry], program: Program) -> list[Entry]:
    """Computes a result straight into `output`, unless a check could then leave that half written."""
    last = next(entry for entry in entries if output.storage in entry.stmt.writes)
    if not last.copies or not program.is_computed(source := last.copies[1]):
        return entries
    rest = [entry for entry in entries if entry is not last]
    writers = [entry for entry in rest if source.storage in writes_of(entry)]
    # An inlined kernel may raise half way, or rely on a temporary starting as zeros.
    if not writers or any(map(_may_raise, writers)):
        return entries
    start = rest.index(writers[0])
    others = [entry for entry in rest[start:] if source.storage not in writes_of(entry)]
    is_read = any(source.storage in reads_of(entry) for entry in others)
    if all(writes_of(entry) == {source.storage} for entry in writers) and not (
        is_read or _union(map(reads_of, writers)) & _union(map(writes_of, others))
    ):
        rest = [*rest[:start], *others, *writers]
    elif any(map(_may_raise, others)) or (is_read and source.storage not in program.mutable):
        return entries
    return [_renamed(entry, {source.storage: output}) for entry in rest]


def _union(sets: Iterable[frozenset[Name]]) -> frozenset[Name]:
    return frozenset().union(*sets)


def _may_raise(entry: Entry) -> bool:
    return entry.role != "stage" or any(map(_may_raise, entry.body or ()))


def _speculations_ahead(entries: list[Entry], program: Program) -> list[Entry]:
    """A kernel that gives up must not have written to an argument, so it may have to look ahead."""
    first_write = next((k for k, entry in enumerate(entries) if program.arguments & writes_of(entry)), None)
    if first_write is None or not speculates(entries[first_write:]):
        return []
    ahead = live_entries(entries, set(), ("speculation",))
    if any(program.arguments & writes_of(entry) for entry in ahead):
        raise host_values_needed()
    return [Entry(_assembled(ahead))]


def speculates(entries: list[Entry]) -> bool:
    return any(entry.role == "speculation" or speculates(entry.body or []) for entry in entries)


def _assembled(entries: list[Entry]) -> Stmt:
    statements: list[Stmt] = []
    allocations: list[Allocate] = []
    for entry in reversed(entries):
        match stmt := entry.stmt:
            case For() if entry.body is not None:
                statements.append(stmt.over(stmt.stop, _assembled(entry.body)))
            case Let() if entry.is_binding:
                rest = _allocated(allocations[::-1], statements[::-1])
                statements, allocations = [Let(stmt.var, stmt.value, seq([stmt.body, rest]))], []
            case Allocate() if entry.is_binding:
                allocations.append(stmt)
            case _:
                statements.append(stmt)
    return _allocated(allocations[::-1], statements[::-1])


def _allocated(allocations: list[Allocate], statements: list[Stmt]) -> Stmt:
    """`statements`, inside the allocations of the temporaries that they use."""
    users: dict[Name, list[int]] = {}
    for position, stmt in enumerate(statements):
        for name in stmt.free | stmt.writes:
            users.setdefault(name, []).append(position)
    allocations = [each for each in allocations if each.buffer.storage in users]
    if len(allocations) > MAX_NESTED_TEMPORARIES and len(statements) > _RUN:
        # Each allocation is a level of nesting, so put those that can around a short run of steps.
        local: dict[int | None, list[Allocate]] = {}
        for each in allocations:
            runs = {position // _RUN for position in users[each.buffer.storage]}
            local.setdefault(runs.pop() if len(runs) == 1 else None, []).append(each)
        starts = range(0, len(statements), _RUN)
        statements = [_allocated(local.get(k // _RUN, []), statements[k : k + _RUN]) for k in starts]
        allocations = local.get(None, [])
    if len(allocations) > MAX_NESTED_TEMPORARIES:
        raise refusal(
            f"a jitted function may keep at most {MAX_NESTED_TEMPORARIES} temporary arrays",
            "jit the body of the loop and call it from Python",
        )
    body = seq(statements)
    for each in reversed(allocations):
        body = Allocate(each.buffer, body, each.contents)
    return body
