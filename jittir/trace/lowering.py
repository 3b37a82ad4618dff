"""Turns the entries of a trace into one statement, without the copies that recording needed.

While tracing, each read of a mutable array copies it, so that a later write cannot change what was read.
Nearly all such copies go again here: a reader takes the original wherever that has not been written since.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile

from jittir.analysis.boxes import write_all_of
from jittir.analysis.canonical import normalized, without_blocks
from jittir.analysis.sequence import unflatten
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Allocate, Assert, For, If, Let, Stmt, branch, seq
from jittir.ir.traverse import rewrite, walk_statements
from jittir.trace.entries import Entry, live_entries, may_raise, reads_of, renamed, speculates, writes_of
from jittir.trace.merging import with_stores_merged
from jittir.trace.program import ArrayValue, Program, copy_entry
from jittir.trace.refusals import host_values_needed
from jittir.trace.reshaping import without_reshapes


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
    entries = with_stores_merged(_with_lets_first(entries, program.arguments), program.guards)
    entries = live_entries(_without_overwritten_fills(entries, program), set(needed))
    entries = without_reshapes(entries, program)
    for buffer, _ in outputs:
        entries = _computed_in_place(buffer, entries, program)
    ahead = _checks_ahead(entries, {buffer.storage for buffer, _ in outputs}, program)
    return _assembled([*map(Entry, first), *ahead, *entries])


def _forwarded(entries: list[Entry], outer: Mapping[Name, Buffer]) -> list[Entry]:
    """`outer` has, for the storage of each copy so far, the buffer that still holds the same."""
    originals: dict[Name, Buffer] = {}
    spoiled_by: dict[Name, list[Name]] = {}

    def note(copy: Name, original: Buffer) -> None:
        originals[copy] = original
        spoiled_by.setdefault(original.storage, []).append(copy)

    for pair in outer.items():
        note(*pair)
    result = []
    for entry in entries:
        for storage in writes_of(entry):
            for copy in (storage, *spoiled_by.pop(storage, ())):
                originals.pop(copy, None)
        header = renamed(replace(entry, bodies=()), originals)
        result.append(replace(header, bodies=tuple([_forwarded(body, originals) for body in entry.bodies])))
        if header.copies:
            note(header.copies[0].storage, header.copies[1])
    return result


def _with_lets_first(entries: list[Entry], arguments: set[Name]) -> list[Entry]:
    """Stages on either side of a let cannot be fused, so those that it does not wait for go after it."""
    early: list[Entry] = []
    late: list[Entry] = []
    read: set[Name] = set()
    written: set[Name] = set()
    for original in reversed(entries):
        entry = original.with_bodies(lambda body: _with_lets_first(body, arguments))
        stmt, reads, writes = entry.stmt, reads_of(entry), writes_of(entry)
        if entry.is_binding:
            is_early = not isinstance(stmt, Allocate) or stmt.buffer.storage in read
        else:
            is_in_order = may_raise(entry) or not writes.isdisjoint(arguments)
            is_early = bool(early) and (
                is_in_order or not (writes.isdisjoint(read) and reads.isdisjoint(written))
            )
        (early if is_early else late).append(entry)
        if is_early:
            read.update(reads, writes)
            written.update(writes)
    return [*early[::-1], *late[::-1]]


def _without_overwritten_fills(entries: list[Entry], program: Program) -> list[Entry]:
    """Drops the first contents of a mutable array if stores replace them all before any is read."""
    result = []
    for position, entry in enumerate(entries):
        if not (entry.fills and _is_overwritten(entry.fills, entries[position + 1 :], program.guards.facts)):
            result.append(entry.with_bodies(lambda body: _without_overwritten_fills(body, program)))
    return result


def _is_overwritten(buffer: Buffer, entries: list[Entry], facts: Facts) -> bool:
    unread = takewhile(lambda entry: buffer.storage not in reads_of(entry), entries)
    stores = (_assembled([entry]) for entry in unread if buffer.storage in writes_of(entry))
    return write_all_of(buffer, map(without_blocks, map(normalized, stores)), facts)


def _computed_in_place(output: Buffer, entries: list[Entry], program: Program) -> list[Entry]:
    """Computes a result straight into `output`. Its checks can then be made in a dry run."""
    last = next(entry for entry in entries if output.storage in entry.stmt.writes)
    if not last.copies or not program.is_computed(source := last.copies[1]):
        return entries
    rest = [entry for entry in entries if entry is not last]
    writers = [entry for entry in rest if source.storage in writes_of(entry)]
    if not writers:
        return entries
    start = rest.index(writers[0])
    others = [entry for entry in rest[start:] if source.storage not in writes_of(entry)]
    is_read = any(source.storage in reads_of(entry) for entry in others)
    is_canvas = source.storage in program.mutable
    if all(writes_of(entry) == {source.storage} for entry in writers) and not (
        is_read or _union(map(reads_of, writers)) & _union(map(writes_of, others))
    ):
        if not any(map(may_raise, writers)):
            rest, start = [*rest[:start], *others, *writers], start + len(others)
    elif is_read and not is_canvas:
        return entries
    if any(map(may_raise, rest[start:])):
        # An inlined kernel is its own check, and may rely on its result starting as zeros.
        is_checked = any(source.storage in writes_of(entry) for entry in live_entries(rest, set()))
        if is_checked or not is_canvas:
            return entries
    return [renamed(entry, {source.storage: output}) for entry in rest]


def _union(sets: Iterable[frozenset[Name]]) -> frozenset[Name]:
    return frozenset().union(*sets)


def _checks_ahead(entries: list[Entry], outputs: set[Name], program: Program) -> list[Entry]:
    """A dry run, if a check might otherwise fail once the caller's memory has been written.

    Arguments are written in numpy's order, also before an error. But a kernel that gives up must not have
    touched them. The outputs of such a kernel are fresh, while those of any other may be the user's `out`.
    """
    guarded = program.arguments or outputs
    late = list(dropwhile(lambda entry: guarded.isdisjoint(writes_of(entry)), entries))
    if not (speculates(late) if program.arguments else any(map(may_raise, late))):
        return []
    checks = live_entries(entries, set())
    if any(guarded & writes_of(entry) for entry in checks):
        raise host_values_needed()

    body = _assembled(checks)
    temporaries = [stmt.buffer.storage for stmt in walk_statements(body) if isinstance(stmt, Allocate)]
    own = {storage: Storage(storage.name, storage.scope) for storage in temporaries}

    def rule(node: Node) -> Node | None:
        if isinstance(node, Buffer) and node.storage in own:
            return replace(node, storage=own[node.storage])
        return (
            replace(node, error="AssertionError") if isinstance(node, Assert) and program.arguments else None
        )

    return [Entry(rewrite(body, rule))]


def _assembled(entries: list[Entry]) -> Stmt:
    statements: list[Stmt] = []
    allocations: list[Allocate] = []
    for entry in reversed(entries):
        match stmt := entry.stmt:
            case For() if entry.bodies:
                statements.append(stmt.over(stmt.stop, _assembled(entry.inner)))
            case If() if entry.bodies:
                statements.append(branch(stmt.condition, *map(_assembled, entry.bodies)))
            case Let() if entry.is_binding:
                rest = unflatten(allocations[::-1], statements[::-1])
                statements, allocations = [Let(stmt.var, stmt.value, seq([stmt.body, rest]))], []
            case Allocate() if entry.is_binding:
                allocations.append(stmt)
            case _:
                statements.append(stmt)
    return unflatten(allocations[::-1], statements[::-1])
