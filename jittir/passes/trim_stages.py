"""Computes only the part of a stored stage that later statements read.

    P = T.alloc_buffer((n,))                P = T.alloc_buffer((8,))
    for i in range(n):                      for i in range(8):
        P[i] = f(X[i])               ->         P[i] = f(X[i + 5])
    for i in range(7):                      for i in range(7):
        Y[i] = P[i + 5] + P[i + 6]              Y[i] = P[i] + P[i + 1]

Stages are trimmed last to first, so a crop at the end of a chain reaches its start. Where a read goes through
a part of an index table, the kernel first scans that part for the least and the greatest index.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeGuard

from jittir.analysis.coverage import Span
from jittir.analysis.nests import Nest, nests_of
from jittir.analysis.sequence import is_used_whole, map_scopes, unflatten, uses
from jittir.arith.facts import Facts
from jittir.arith.monotonic import direction
from jittir.arith.scope import may_trap
from jittir.arith.simplifier import simplify
from jittir.cost.tuning import Tuning
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.dtype import INT64
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.logic import all_of, ge, in_range, le, maximum, minimum
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import PASS, Allocate, Assert, For, Let, Stmt, Store, seq
from jittir.ir.traverse import loads_of, replace_nodes, rewrite, substitute
from jittir.ir.values import binary, cast, const, widen
from jittir.options import Options


def trim_stages(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def trim(
        whole: Allocate, allocations: list[Allocate], statements: list[Stmt], facts: Facts
    ) -> Stmt | None:
        scope = _Scope(allocations, statements, whole.free, facts, options.tuning)
        trimmed = [buffer.name for buffer in scope.latest_first() if scope.trim(buffer)]
        notes.extend(f"{name} is computed only where it is read" for name in trimmed)
        return scope.assembled() if trimmed else None

    return func.with_body(map_scopes(func.body, Facts.at_entry(func), trim), notes)


@dataclass(frozen=True, slots=True)
class _Read:
    index: Index
    facts: Facts
    low: Index
    high: Index
    """With `low`, the ends of the index over all the loops in which it is monotonic."""


class _Scope:
    """Among the statements, a let with an empty body covers all those after it."""

    def __init__(
        self,
        allocations: list[Allocate],
        statements: list[Stmt],
        outer: frozenset[Name],
        facts: Facts,
        tuning: Tuning,
    ) -> None:
        self._allocations: dict[Name, Allocate] = {each.buffer.storage: each for each in allocations}
        self.statements = list(statements)
        self._outer, self._facts, self._tuning = outer, facts, tuning

    def latest_first(self) -> list[Buffer]:
        written = dict.fromkeys(name for stmt in reversed(self.statements) for name in stmt.writes)
        found = filter(None, map(self._allocations.get, written))
        return [each.buffer for each in found if not isinstance(each.contents, bytes)]

    def trim(self, original: Buffer) -> bool:
        if not is_used_whole(original, self.statements):
            return False
        buffer = original
        self._traps: bool | None = None
        self._whole = next(nest for nest in self._nests() if original.storage in nest.stmt.writes)
        for axis, extent in enumerate(original.shape):
            if extent.terms or not self._tuning.is_short(extent.constant):
                buffer = self._trimmed(buffer, axis)
        return buffer is not original

    def _trimmed(self, buffer: Buffer, axis: int) -> Buffer:
        writer, *readers = [nest for nest in self._nests() if uses(nest.stmt, buffer.storage)]
        if writer.stmt.writes != {buffer.storage} or not (loop := writer.loop_over(axis)):
            return buffer
        if any(buffer.storage in each.stmt.writes or each.stmt.traits & Trait.VECTOR for each in readers):
            return buffer
        loads = [found for reader in readers for found in reader.loads.get(buffer.storage, ())]
        if not loads or any(load.indices[axis].traits & Trait.TRAP for load, _ in loads):
            return buffer
        reads = [self._read(load.indices[axis], known) for load, known in loads]
        is_gathered = any(read.index.traits & Trait.LOAD for read in reads)
        span = (self._scanned if is_gathered else self._bounded)(reads, loop.stop, writer)
        return self._rebased(buffer, axis, loop, span) if span else buffer

    def _may_raise(self) -> bool:
        """Whether to skip a part of the stage that is being trimmed could skip an error."""
        if self._traps is None:
            self._traps = may_trap(self._whole.stmt, self._whole.facts)
        return self._traps

    def _nests(self) -> list[Nest]:
        return nests_of(self.statements, self._facts)

    def _read(self, index: Index, facts: Facts) -> _Read:
        low = high = index
        for loop in reversed(facts.loops[len(self._facts.loops) :]):
            sign = direction(low, loop.var, facts)
            if loop.is_normal and sign and sign == direction(high, loop.var, facts):
                first, last = (ZERO, loop.stop - 1)[::sign]
                low, high = substitute(low, {loop.var: first}), substitute(high, {loop.var: last})
        return _Read(index, facts, low, high)

    def _known_before(self, position: int) -> frozenset[Name]:
        lets = [stmt.var for stmt in self.statements[:position] if _covers_the_rest(stmt)]
        return self._outer.union(self._allocations, lets)

    def _bounded(self, reads: list[_Read], extent: Index, writer: Nest) -> Span | None:
        facts, known = writer.facts, self._known_before(writer.position)
        lows, highs = dict.fromkeys(read.low for read in reads), dict.fromkeys(read.high for read in reads)
        if (ZERO in lows and extent - 1 in highs) or not all(end.free <= known for end in (*lows, *highs)):
            return None
        low = reduce(lambda a, b: simplify(minimum(a, b), facts), lows)
        high = reduce(lambda a, b: simplify(maximum(a, b), facts), highs)
        unread = extent - (high - low + 1)
        is_little = le((unread - self._tuning.max_unread_rows) * self._tuning.minor_loop_ratio, extent)
        if facts.proves(is_little) or self._may_raise():
            return None
        start = simplify(maximum(low, 0), facts)
        count = simplify(maximum(minimum(high + 1, extent) - start, 0), facts)
        # A read that is not proved to lie within the span would get a check that it did not need before.
        is_covered = (start, count) == (low, high - low + 1) or all(
            read.facts.proves(in_range(read.index - start, count)) for read in reads
        )
        return Span(start, count) if is_covered and not (start + count).traits & Trait.MAY_FAIL else None

    def _scanned(self, reads: list[_Read], extent: Index, writer: Nest) -> Span | None:
        """Adds a loop that finds the span at run time, as soon as the tables are complete."""
        loops = {
            tuple(loop for loop in read.facts.loops[len(self._facts.loops) :] if loop.var in read.low.free)
            for read in reads
        }
        if [len(each) for each in loops] != [1] or not (loop := loops.pop()[0]).is_normal:
            return None
        # A table that is read from end to end has not been cropped, so it is taken to need all there is.
        tables = [load for read in reads for load in loads_of(read.index)]
        if any((load.indices, load.buffer.shape) == ((loop.var.index,), (loop.stop,)) for load in tables):
            return None
        least, greatest = (Load(new_buffer(name, INT64, ()), ()) for name in ("least", "greatest"))
        updates = [Store(least.buffer, (), binary("min", least, cast(INT64, read.low))) for read in reads]
        updates += [Store(greatest.buffer, (), binary("max", greatest, cast(INT64, r.high))) for r in reads]
        scan = For(loop.var, loop.stop, seq(dict.fromkeys(updates)))
        inputs = scan.free - scan.writes
        changes = [k + 1 for k, stmt in enumerate(self.statements) if not inputs.isdisjoint(stmt.writes)]
        places = range(max(changes, default=writer.position), writer.position + 1)
        place = next((k for k in places if inputs <= self._known_before(k)), None)
        if place is None or may_trap(scan, self._nests()[place].facts) or self._may_raise():
            return None
        if not all(read.facts.proves(in_range(read.index, extent)) for read in reads):
            return None
        start, count = IndexVar("start"), IndexVar("count")
        rows = simplify(maximum(extent, 0), self._nests()[place].facts)
        is_inside = all_of([ge(start, 0), ge(count, 0), le(start.index + count.index, rows)])
        # The scan also sees indices that a guard keeps from use, and those may be too large to widen.
        first = widen(binary("max", least, const(INT64, 0)))
        last = widen(binary("min", greatest, cast(INT64, rows)))
        self._allocations |= {end.buffer.storage: Allocate(end.buffer, PASS) for end in (least, greatest)}
        self.statements[place:place] = [
            Store(least.buffer, (), cast(INT64, extent)),
            Store(greatest.buffer, (), const(INT64, -1)),
            scan,
            Let(start, first, PASS),
            Let(count, maximum(minimum(last + 1, extent) - start.index, 0), PASS),
            # This cannot fail. It tells the prover what the lets do not, since they read memory.
            Assert(is_inside, ("a table leads outside its array",), "IndexError"),
        ]
        return Span(start.index, count.index)

    def _rebased(self, buffer: Buffer, axis: int, loop: For, span: Span) -> Buffer:
        small = replace(buffer, shape=(*buffer.shape[:axis], span.extent, *buffer.shape[axis + 1 :]))

        def moved(node: Node) -> Node | None:
            if not isinstance(node, Load | Store) or node.buffer != buffer:
                return None
            indices = [index - span.start if k == axis else index for k, index in enumerate(node.indices)]
            return replace(node, buffer=small, indices=tuple(indices))

        shorter = loop.over(span.extent, substitute(loop.body, {loop.var: loop.var.index + span.start}))
        for position, stmt in enumerate(self.statements):
            if uses(stmt, buffer.storage):
                stmt = replace_nodes(stmt, {loop: shorter}) if buffer.storage in stmt.writes else stmt
                self.statements[position] = rewrite(stmt, moved)
        self._allocations[buffer.storage] = replace(self._allocations[buffer.storage], buffer=small)
        return small

    def assembled(self) -> Stmt:
        """Each temporary is allocated under the last let that precedes all its uses."""
        outside, rest = list(self._allocations.values()), list[Stmt]()
        for position, stmt in reversed(list(enumerate(self.statements))):
            if _covers_the_rest(stmt):
                so_far = seq(self.statements[: position + 1])
                inside = [each for each in outside if not uses(so_far, each.buffer.storage)]
                outside = [each for each in outside if uses(so_far, each.buffer.storage)]
                stmt, rest = Let(stmt.var, stmt.value, unflatten(inside, rest)), []
            rest.insert(0, stmt)
        return unflatten(outside, rest)


def _covers_the_rest(stmt: Stmt) -> TypeGuard[Let]:
    return isinstance(stmt, Let) and stmt.body == PASS
