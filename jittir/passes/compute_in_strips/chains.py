"""Finds chains: loop nests that hand temporaries to one another, and may therefore be interleaved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jittir.analysis.nests import Nest
from jittir.analysis.sequence import is_used_whole
from jittir.ir.buffer import Buffer
from jittir.ir.index import Index
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import Assert
from jittir.ir.traverse import loads_of, walk_statements


@dataclass(frozen=True, eq=False)
class Producer:
    """Temporaries of one shape and all the nests that write them, such as a sum's init and its update."""

    buffers: tuple[Buffer, ...]
    nests: tuple[Nest, ...]
    readers: tuple[Nest, ...]
    """The other nests that read the buffers. They all come later."""

    @property
    def shape(self) -> tuple[Index, ...]:
        return self.buffers[0].shape


@dataclass(frozen=True)
class Chain:
    """Nests that may all be moved to the place of the last one."""

    sinks: list[Nest]
    """Those whose results are kept whole, the last first. Their loops have the same extents."""
    producers: list[Producer]
    """What they read, directly or not, and nothing else does. Each comes before those that it reads."""


class Dataflow:
    """Which nests of one scope write and read which storage."""

    def __init__(self, nests: Sequence[Nest], temporaries: Iterable[Buffer]) -> None:
        self._nests = nests
        self._writers: defaultdict[Name, list[Nest]] = defaultdict(list)
        self._readers: defaultdict[Name, list[Nest]] = defaultdict(list)
        for nest in nests:
            for name in nest.stmt.writes:
                self._writers[name].append(nest)
            for name in nest.stmt.free - nest.stmt.writes:
                self._readers[name].append(nest)
        self._temporaries: dict[Name, Buffer] = {buffer.storage: buffer for buffer in temporaries}
        for table in self._index_tables():
            self._temporaries.pop(table, None)
        self._producers: dict[Name, Producer] = {}
        for storage in self._temporaries:
            if storage not in self._producers and (producer := self._producer_of(storage)):
                self._producers.update({buffer.storage: producer for buffer in producer.buffers})
        self._upstream: dict[Nest, frozenset[Producer]] = {}
        for nest in nests:
            direct = {
                self._producers[name] for name in nest.stmt.free - nest.stmt.writes if name in self._producers
            }
            earlier = [self._upstream[writer] for producer in direct for writer in producer.nests]
            self._upstream[nest] = frozenset(direct).union(*earlier)

    def chain_ending_at(self, last: Nest, taken: set[Nest]) -> Chain | None:
        """The largest chain that uses none of the nests in `taken`."""
        if not (last.loops and last.stmt.writes and self._upstream[last]):
            return None
        sinks, upstream = [last], self._upstream[last]
        extents = [loop.stop for loop in last.loops]
        for nest in reversed(self._nests[: last.position]):
            if upstream.isdisjoint(self._upstream[nest]) or nest in taken or not nest.stmt.writes:
                continue
            if [loop.stop for loop in nest.loops] == extents and self._can_finish_at(nest, last):
                sinks.append(nest)
                upstream |= self._upstream[nest]
        inside, producers = set(sinks), []
        for producer in sorted(upstream, key=lambda producer: -producer.nests[-1].position):
            if inside.issuperset(producer.readers) and all(
                self._keeps_its_inputs(nest, last) for nest in producer.nests
            ):
                inside.update(producer.nests)
                producers.append(producer)
        return Chain(sinks, producers) if producers else None

    def _keeps_its_inputs(self, nest: Nest, until: Nest) -> bool:
        """Whether what `nest` reads from others is unchanged up to the end of `until`."""
        return not self._any_between(self._writers, nest.stmt.free - nest.stmt.writes, nest, until)

    def _can_finish_at(self, nest: Nest, later: Nest) -> bool:
        is_needed = any(
            self._any_between(users, nest.stmt.writes, nest, later)
            for users in (self._readers, self._writers)
        )
        skipped = self._nests[nest.position + 1 : later.position]
        return (
            not is_needed
            and self._keeps_its_inputs(nest, later)
            and not any(other.stmt.traits & Trait.JUMP for other in skipped)
        )

    @staticmethod
    def _any_between(users: dict[Name, list[Nest]], names: frozenset[Name], first: Nest, last: Nest) -> bool:
        return any(first.position < user.position <= last.position for name in names for user in users[name])

    def _index_tables(self) -> set[Name]:
        """What indices into temporaries are loaded from. Windows depend on it, so it stays whole."""
        return {
            name
            for nest in self._nests
            for load in loads_of(nest.stmt)
            if load.buffer.storage in self._temporaries
            for index in load.indices
            for name in index.free
        }

    def _producer_of(self, storage: Name) -> Producer | None:
        storages, nests = {storage}, set(self._writers[storage])
        while more := {name for nest in nests for name in nest.stmt.writes} - storages:
            storages |= more
            nests.update(nest for name in more for nest in self._writers[name])
        buffers = tuple(buffer for name, buffer in self._temporaries.items() if name in storages)
        readers = {nest for name in storages for nest in self._readers[name]} - nests
        if not nests or len(buffers) < len(storages) or len({buffer.shape for buffer in buffers}) > 1:
            return None
        ordered = sorted(nests, key=lambda nest: nest.position)
        if any(reader.position < ordered[-1].position for reader in readers):
            return None
        # Rows that nothing reads are skipped, and an assertion in them must not be.
        if any(isinstance(stmt, Assert) for nest in nests for stmt in walk_statements(nest.stmt)):
            return None
        users = [*ordered, *sorted(readers, key=lambda nest: nest.position)]
        # A nest that reads one buffer here and writes another is not tied to the same rows of both.
        if any((nest.stmt.free - nest.stmt.writes) & storages for nest in nests):
            return None
        if not all(is_used_whole(buffer, [nest.stmt for nest in users]) for buffer in buffers):
            return None
        return Producer(buffers, tuple(ordered), tuple(users[len(ordered) :]))
