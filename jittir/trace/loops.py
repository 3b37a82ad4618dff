"""A Python loop as one loop of the kernel: its body is traced once, with a symbolic index.

Arrays that the body updates in place need nothing here. A variable that it binds anew is *carried* in storage
from turn to turn, and what it appends to a list is *collected* along a new first axis. Both are copies, where
Python would hold references. Wherever a write could show the difference, the loop asks to be unrolled.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from jittir.ir.index import ZERO, Index, as_index
from jittir.ir.logic import ge
from jittir.ir.stmt import Stmt
from jittir.ir.traverse import substitute
from jittir.limits import MAX_FUSED_STAGES, MAX_FUSED_TURNS, MAX_UNROLLED_TURNS
from jittir.trace.array import Traced
from jittir.trace.entries import live_entries
from jittir.trace.lists import Collected, LoopList, Positions, as_row, kind_of
from jittir.trace.operands import as_value
from jittir.trace.program import ArrayValue, Point, Program, block, store
from jittir.trace.scalars import PythonFloat, is_python_number
from jittir.trace.size import Size, as_size
from jittir.trace.stores import Memory
from jittir.trace.strides import LazyStrides


def open_loop(program: Program, count: Size | int, key: Hashable, may_nest: bool = False) -> Loop | None:
    """Opens a scope for `count` turns. None if there are no turns, or so few that unrolling is better.

    With `may_nest` the body may hold another loop, which should not be traced again for each turn.
    """
    guards = program.guards
    turns = guards.for_shape(count.index if type(count) is Size else as_index(int(count)))
    if not turns.terms and turns.constant <= (1 if may_nest else MAX_UNROLLED_TURNS):
        return None
    has_turns = guards.decide(ge(turns, 1))
    return None if has_turns is False else Loop(program, turns, key, bool(has_turns))


def turns(program: Program, count: Size | int) -> Iterator[Size | int]:
    """`range(count)` for jittir's own code, where a body only updates arrays in place."""
    if (loop := open_loop(program, count, None)) is None:
        yield from range(count) if count > 0 else ()
    else:
        yield loop.index
        loop.close()


@dataclass(slots=True, eq=False)
class _Carried:
    initial: Traced
    storage: ArrayValue
    inside: Traced
    new: Traced | None = None
    result: Traced | None = None


class Loop:
    def __init__(self, program: Program, count: Index, key: Hashable, has_turns: bool) -> None:
        self._program, self.has_turns = program, has_turns
        self.turns = count if has_turns else program.guards.maximum(count, ZERO)
        self._outer, self._scope = program.scope, program.open_loop(count, key)
        self._carried: list[_Carried] = []
        self._collected: list[Memory] = []
        self.index = Size(program, self._scope.var.index)

    def carry(self, initial: Any) -> Traced:
        """Before the body: what a variable that the body binds anew holds as a turn begins."""
        program = self._program
        with program.inside(self._outer):
            if type(initial) is float:
                initial = PythonFloat(program, as_value(program, initial).at(()))
            elif isinstance(initial, np.generic) and not isinstance(initial, Traced):
                initial = Traced(as_value(program, initial), is_scalar=True)
            elif not isinstance(initial, Traced):
                raise self._scope.unroll(f"it hands a {initial.__class__.__name__} from turn to turn")
            storage = program.copy("carried", initial.value, is_mutable=True)
        inside = _like(initial, program.copy("read", storage))
        if not inside.is_scalar:
            inside.lazy_strides = LazyStrides(initial.lazy_strides.get, [initial.lazy_strides])
        self._carried.append(_Carried(initial, storage, inside))
        return inside

    def carry_out(self, inside: Traced, new: Any) -> None:
        """After the body: what the variable holds as a turn ends."""
        carried, guards = self._find(inside), self._program.guards
        if not isinstance(new, Traced) or kind_of(new) != kind_of(inside):
            raise self._scope.unroll("a variable changes its type")
        value, storage = new.value, carried.storage
        if not all(map(guards.agree, value.shape, storage.shape)):
            raise self._scope.unroll("a variable changes its shape")
        self._program.emit(
            block("carry", storage.shape, lambda point: store(storage, point, value.at(point)))
        )
        self._scope.updated.add(storage.buffer.storage)
        carried.new = new

    def result(self, inside: Traced) -> Traced:
        """After `close`: what the variable holds when the loop is over."""
        result = self._find(inside).result
        assert result is not None
        return result

    def last(self, integer: Size | int) -> Size | int:
        """After `close`: an integer of the body, as it is in the last turn."""
        if type(integer) is not Size or not self.has_turns:
            return integer
        return as_size(self._program, substitute(integer.index, {self._scope.var: self._scope.count - 1}))

    def collect(self, items: Sequence[Any]) -> LoopList:
        """After the body: the list that gets `items` in each turn. An inner list adds all of its own."""
        program, scope, guards = self._program, self._scope, self._program.guards
        scope.stores_parts = True
        if type(items[0]) in (int, Size, tuple, slice, Positions):
            return Positions.of_turns(program, scope, self.turns, items)
        samples = [each for item in items for each in (item.samples if type(item) is Collected else [item])]
        if not all(isinstance(each, Traced) and not is_python_number(each) for each in samples):
            raise scope.unroll("it makes a list of other things than arrays and integers")
        parts = [item.stacked if type(item) is Collected else as_row(item.value) for item in items]
        first = parts[0]
        if (
            len(set(map(kind_of, samples))) > 1
            or len({part.ndim for part in parts}) > 1
            or not all(all(map(guards.agree, part.shape[1:], first.shape[1:])) for part in parts)
        ):
            raise scope.unroll("the arrays in its list differ in type or shape")
        starts = [ZERO, *accumulate(part.shape[0] for part in parts)]
        extents = starts[-1], *first.shape[1:]
        shape = [substitute(extent, {scope.var: ZERO}) for extent in extents]
        for extent, at_first in zip(extents, shape, strict=True):
            if guards.is_loaded(extent) or not guards.agree(extent, at_first):
                raise guards.unknown(extent, "the arrays in its list differ in shape")
        self._collected += [
            item.base_array.memory for item in items if type(item) is Traced and not item.is_scalar
        ]
        with program.inside(self._outer):
            stack = program.temporary("stack", (self.turns, *shape), first.dtype)

        def put(part: ArrayValue, start: Index, point: Point) -> Stmt:
            return store(stack, (scope.var.index, start + point[0], *point[1:]), part.at(point))

        for part, start in zip(parts, starts, strict=False):
            program.emit(block("stack", part.shape, partial(put, part, start)))
        return Collected(stack, scope, samples)

    def close(self) -> None:
        scope = self._scope
        assert self._program.scope is scope
        if scope.constants & scope.updated:
            raise scope.unroll("Python needs the values in an array that it writes")
        self._unroll_if_turns_fuse()
        arrays = [each for each in self._carried if not each.inside.is_scalar]
        for each in arrays:
            assert each.new is not None
            if (
                each.inside.lazy_strides.is_known
                and each.new.strided().strides != each.inside.strided().strides
            ):
                raise scope.unroll("a variable changes its memory order")
        owns_memory = self._check_aliases(arrays)
        self._program.close_loop()
        for each in self._carried:
            assert each.new is not None
            each.result = _like(each.new, self._program.copy("read", each.storage))
            if not each.result.is_scalar:
                each.result.lazy_strides = each.new.lazy_strides
                each.result.memory.frozen_by = None if owns_memory else scope

    def _unroll_if_turns_fuse(self) -> None:
        """A few turns over whole arrays, such as a filter's taps, make one pass once they are unrolled."""
        scope, count = self._scope, self._scope.count.value
        if count is None or scope.key is None or scope.holds_scopes:
            return
        if count > (MAX_UNROLLED_TURNS if scope.stores_parts else MAX_FUSED_TURNS):
            return
        stages = [entry for entry in live_entries(scope.entries, set(scope.updated)) if not entry.is_binding]
        if count * len(stages) <= MAX_FUSED_STAGES:
            error = scope.unroll("its turns can be fused")
            error.turns = count
            raise error

    def _check_aliases(self, arrays: list[_Carried]) -> bool:
        """Makes sure that no write can tell a copy from a reference. Whether the results may be written."""
        scope = self._scope
        initials = [each.initial.base_array.memory for each in arrays]
        insides = [each.inside.memory for each in arrays]
        news = [each.new.base_array.memory for each in arrays if each.new is not None]
        outer = [memory for memory in news + self._collected if memory.home is not scope]
        are_apart = len(set(news)) == len(news) and not set(news) & {*outer, *self._collected}
        are_apart &= all(each.new is not None and each.new.parent is None for each in arrays)
        is_picked = any(memory.frozen_by for memory in (*news, *insides))
        are_apart &= not is_picked
        if any(scope in memory.written_in for memory in initials):
            raise scope.unroll("it writes to an array that also goes by another name")
        if any(scope in memory.written_in for memory in insides):
            # The first turn writes to the initial arrays, so those must not be looked at again.
            is_seen = any(m.is_argument or m.frozen_by or scope in m.read_in for m in initials)
            is_own = all(each.initial.parent is None and each.initial.parameter is None for each in arrays)
            is_own &= len(set(initials)) == len(initials) and all(m.home is self._outer for m in initials)
            if (
                is_seen
                or not (is_own and are_apart and self.has_turns)
                or set(insides) & set(self._collected)
            ):
                raise scope.unroll("it writes to an array that also goes by another name")
            for memory in initials:
                memory.taken_by = scope
        elif not self.has_turns or is_picked or set(insides) & {*news, *self._collected}:
            outer, are_apart = outer + initials, False
        for memory in outer:
            if any(each in memory.written_in and each is not memory.home for each in scope.chain()):
                raise scope.unroll("it keeps a view of an array that is written in a loop")
            memory.frozen_by = scope
        return are_apart

    def _find(self, inside: Traced) -> _Carried:
        return next(each for each in self._carried if each.inside is inside)


def _like(prototype: Traced, value: ArrayValue) -> Traced:
    if isinstance(prototype, PythonFloat):
        return PythonFloat(value.program, value.at(()))
    return Traced(value, is_scalar=prototype.is_scalar)
