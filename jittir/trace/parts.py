"""Cuts a trace into kernels at its host steps.

Each kernel computes what its step needs from the parameters, so a stage that two kernels use is computed
twice and fused into both. Only a costly one is stored by the first and passed to the second.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import dropwhile

from jittir.calling.arguments import numpy_dtype
from jittir.cost.operations import ARITHMETIC, cost_of
from jittir.cost.tuning import current_tuning
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.func import PrimFunc
from jittir.ir.node import Name
from jittir.ir.stmt import Allocate, seq
from jittir.trace.entries import Entry, live_entries, may_raise, reads_of, writes_of
from jittir.trace.graph import Graph, Trace
from jittir.trace.program import ArrayValue, copy_entry

_MAX_GROWTH = 4
"""A stage with this many times the elements of any parameter is a window or a broadcast: not to store."""


class Cut:
    """The trace as it stands at one moment, and the values that are needed then."""

    def __init__(self, graph: Graph, values: Sequence[ArrayValue], is_last: bool) -> None:
        self.values = list(values)
        self.received: dict[Buffer, tuple[Cut, int]] = {}
        """For each stage that an earlier kernel stores: its cut, and the position among the values there."""
        self._graph, self._is_last = _snapshot(graph), is_last
        self._entries = self._graph.program.scope.entries

    @property
    def may_raise(self) -> bool:
        return bool(live_entries(self._entries, set()))

    @property
    def raises_late(self) -> bool:
        """Whether its kernel may raise once it has written to an argument."""
        written = self._graph.program.arguments if self._is_last else set()
        late = dropwhile(lambda entry: written.isdisjoint(writes_of(entry)), self._entries)
        return any(map(may_raise, late))

    def trace(self, name: str) -> Trace:
        """Its kernel takes the parameters so far, then what it receives, then an output for each value."""
        graph = _snapshot(self._graph)
        program, received = graph.program, {buffer.storage for buffer in self.received}
        program.scope.entries = [entry for entry in self._entries if received.isdisjoint(_makes(entry))]
        graph.params += self.received
        if self._is_last:
            return graph.finish(name, self.values)
        # A later guard may yet fail, so only the last kernel writes to arguments. This one works on copies.
        program.arguments = set()
        trace = graph.finish(name, self.values)
        return replace(trace, func=_on_private_copies(trace.func, len(graph.params), graph))

    def receive_from(self, earlier: Sequence[Cut]) -> None:
        """Has the `earlier` kernels store the costly stages that this one would compute again."""
        computed = [(cut, cut._computed()) for cut in earlier]
        buffers: dict[Name, Buffer] = {
            e.stmt.buffer.storage: e.stmt.buffer for e in self._entries if isinstance(e.stmt, Allocate)
        }
        for entry in reversed(self._entries):
            buffer = next((buffers[name] for name in writes_of(entry) if name in buffers), None)
            cut = next((cut for cut, names in computed if buffer and buffer.storage in names), None)
            if not (buffer and cut) or buffer in self.received:
                continue
            if self._is_worth_storing(buffer, cut, set(buffers)) and buffer.storage in self._computed():
                sources = [value.source for value in cut.values]
                if buffer not in sources:
                    dtype = numpy_dtype(buffer.dtype)
                    cut.values.append(ArrayValue(self._graph.program, buffer.shape, dtype, buffer))
                self.received[buffer] = cut, [*sources, buffer].index(buffer)

    def _computed(self) -> set[Name]:
        """The storage that its kernel writes."""
        received = {buffer.storage for buffer in self.received}
        needed = {name for value in self.values for name in value.at(value.shape).free}
        needed |= self._graph.program.arguments if self._is_last else set()
        entries = [entry for entry in self._entries if received.isdisjoint(_makes(entry))]
        return {name for entry in live_entries(entries, needed) for name in writes_of(entry)}

    def _is_worth_storing(self, buffer: Buffer, cut: Cut, temporaries: set[Name]) -> bool:
        program, storage = self._graph.program, buffer.storage
        writers = [entry for entry in self._entries if storage in writes_of(entry)]
        if program.guards.is_loaded(buffer) or writers[-1] not in cut._entries:
            return False
        if any(writes_of(entry) & (temporaries | program.arguments) != {storage} for entry in writers):
            return False
        arrays = [param for param in cut._graph.params if isinstance(param, Buffer)]
        largest = max([program.guards.example(array.size) for array in arrays], default=0)
        if program.guards.example(buffer.size) > _MAX_GROWTH * largest:
            return False
        stages = [entry for entry in live_entries(self._entries, {storage}, ()) if not entry.is_binding]
        if any(reads_of(entry) & writes_of(entry) for entry in stages):  # A reduction or a loop.
            return True
        return sum(cost_of(entry.stmt, ARITHMETIC) for entry in stages) > current_tuning().max_recompute_cost


def checks_of(graph: Graph) -> list[Entry]:
    """The statements so far that may raise in a kernel, such as the test of an index."""
    return list(filter(may_raise, graph.program.scope.entries))


def _makes(entry: Entry) -> Iterator[Name]:
    yield from writes_of(entry)
    if entry.is_binding and isinstance(entry.stmt, Allocate):
        yield entry.stmt.buffer.storage


def _snapshot(graph: Graph) -> Graph:
    twin = copy(graph)
    twin.params, twin.symbols = list(graph.params), list(graph.symbols)
    twin.program = program = copy(graph.program)
    program.arguments = set(program.arguments)
    program.guards = guards = copy(program.guards)
    guards.conditions, guards.preferences = list(guards.conditions), list(guards.preferences)
    guards.scope = replace(guards.scope, entries=list(guards.scope.entries), known=list(guards.scope.known))
    return twin


def _on_private_copies(func: PrimFunc, inputs: int, graph: Graph) -> PrimFunc:
    params, body = list(func.params), func.body
    for position, param in enumerate(params[:inputs]):
        if isinstance(param, Buffer) and param.storage in body.writes:
            params[position] = original = new_buffer(param.name, param.dtype, param.shape)
            value = ArrayValue(graph.program, param.shape, numpy_dtype(param.dtype), original)
            body = Allocate(param, seq([copy_entry(param, value).stmt, body]), "zeros")
    return replace(func, params=tuple(params), body=body)
