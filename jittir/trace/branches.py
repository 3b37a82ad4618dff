"""An `if` inside a loop of the kernel, where the turns may take different sides.

Each side is traced in a scope of its own. Stores need nothing more. A value that differs between the sides is
*merged* into a choice, and only once it is used, since most of them never are.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import takewhile
from operator import is_not
from typing import Any, NamedTuple, NoReturn

import numpy as np

from jittir.ir.dtype import INT32
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index
from jittir.ir.logic import FALSE, TRUE, all_of, choice, eq, gt, in_range, negate, select
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, If
from jittir.ir.values import cast, widen
from jittir.trace.array import Traced
from jittir.trace.entries import Entry
from jittir.trace.operands import as_value
from jittir.trace.program import ArrayValue, Program, copy_entry
from jittir.trace.scalars import PythonFloat
from jittir.trace.scopes import Scope
from jittir.trace.size import Size, as_size, index_of
from jittir.trace.strides import LazyStrides

_BOOL = np.dtype(bool)


class Case(NamedTuple):
    condition: Expr
    value: Any


class Either:
    """A value whose type depends on the path, as `total` does after `total = 0; if ...: total += x[i]`.

    No one stand-in could follow the rules of both types, so whoever uses it must branch on its cases.
    """

    def __init__(self, cases: list[Case], scope: Scope) -> None:
        self.cases, self._scope = cases, scope
        """They exclude each other, and one of them holds."""

    def without_first(self) -> Any:
        return self.cases[1].value if len(self.cases) == 2 else Either(self.cases[1:], self._scope)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self._scope.unroll("the type of a value depends on a branch")

    __eq__ = __ne__ = __bool__ = __repr__ = __format__ = __array__ = __hash__ = _refuse


class Branch:
    def __init__(self, program: Program, condition: Expr) -> None:
        self.program, self._condition, self._outer = program, condition, program.scope
        program.require_in_scope(condition)
        self._outer.holds_scopes = True
        self._sides = [
            Scope(self._outer, self._outer.key, condition=each, known=[each])
            for each in (condition, negate(condition))
        ]
        self._closed_at = 0

    @contextmanager
    def side(self, position: int) -> Iterator[None]:
        """0 is the side on which the condition holds."""
        scope = self._sides[position]
        scope.is_open = True
        try:
            with self.program.inside(scope):
                yield
        finally:
            scope.is_open = False

    def give_up(self) -> None:
        """Ends a side that raises an exception. The plain function will raise it."""
        self.program.guards.speculate(FALSE)

    def close(self) -> None:
        then, otherwise = self._sides
        then.entry = otherwise.entry = Entry(
            If(self._condition, PASS, PASS), bodies=(then.entries, otherwise.entries)
        )
        self._outer.entries.append(then.entry)
        self._closed_at = self.program.epoch

    def merged(self, getters: dict[int, Callable[[], Any]]) -> Any:
        """After `close`: one stand-in for the values of the sides. A side that gives up has none."""
        if not self._outer.is_open:
            self._refuse("a value from a branch in its body is used after it")
        values = {}
        for position, get in getters.items():
            with self.side(position):
                values[position] = get()
        with self.program.inside(self._outer):
            return self._merged(values)

    def _merged(self, values: dict[int, Any]) -> Any:
        if len(values) == 2 and values[0] is values[1]:
            return values[0]
        by_kind: dict[Hashable, dict[int, Case]] = {}
        for position, value in values.items():
            for case in value.cases if type(value) is Either else [Case(TRUE, value)]:
                by_kind.setdefault(_kind(case.value), {})[position] = case
        if len(by_kind) == 1:
            return self._of_one_kind(values)
        cases = [
            Case(self._any_of(found), self._of_one_kind({k: case.value for k, case in found.items()}))
            for found in by_kind.values()
        ]
        return Either(cases, self._outer)

    def _any_of(self, cases: dict[int, Case]) -> Expr:
        flags = {
            k: self._exported(k, self.program.uniform((), _BOOL, cases[k].condition)).at(()) for k in cases
        }
        if len(flags) == 2:
            return select(self._condition, flags[0], flags[1])
        [(position, flag)] = flags.items()
        return all_of([self._sides[position].condition, flag])

    def _of_one_kind(self, values: dict[int, Any]) -> Any:
        first, last = values[min(values)], values[max(values)]
        if type(first) in (int, Size):
            return as_size(self.program, self._index(index_of(first), index_of(last)))
        if type(first) is tuple:
            items = [self._merged({k: each[at] for k, each in values.items()}) for at in range(len(first))]
            return self._refuse() if any(type(item) is Either for item in items) else tuple(items)
        if not isinstance(first, Traced | float | np.number | np.bool_) or (
            first is last and type(first) is float
        ):
            return first
        parts = {}
        for position, value in values.items():
            is_own = isinstance(value, Traced) and value.base_array.memory.home is self._sides[position]
            with self.side(position) if is_own else nullcontext():
                parts[position] = as_value(self.program, value)
        result = self._choice({k: self._exported(k, part) for k, part in parts.items()})
        if first.__class__ is float:
            return PythonFloat(self.program, result.at(()))
        if not isinstance(first, np.ndarray):
            return Traced(result, is_scalar=True)
        merged = Traced(result, strides=LazyStrides(self._refuse))
        # The result is a copy where numpy has one of the arrays itself. Only a write could show that.
        for memory in [array.base_array.memory for array in (merged, *values.values())]:
            loops = takewhile(partial(is_not, memory.home), self._outer.chain())
            if memory.last_written > self._closed_at or (
                memory.home.is_open and not memory.written_in.isdisjoint(loops)
            ):
                self._refuse("an array that a branch picks is written")
            memory.frozen_by = self._outer
        return merged

    def _exported(self, position: int, value: ArrayValue) -> ArrayValue:
        """`value`, in a form that can be read after its side."""
        program = self.program
        if program.is_in_scope(value.at([ZERO] * value.ndim)):
            return value
        for extent in value.shape:
            program.require_in_scope(extent)
        with self.side(position):
            with program.inside(self._outer):
                result = program.temporary("merged", value.shape, value.dtype)
            program.emit(copy_entry(result.buffer, value).stmt)
        return result

    def _choice(self, parts: dict[int, ArrayValue]) -> ArrayValue:
        if len(parts) == 1:
            return parts[min(parts)]
        then, otherwise = parts[0], parts[1]
        shape = [self._index(*extents) for extents in zip(then.shape, otherwise.shape, strict=True)]
        return self.program.stage(
            "merged",
            shape,
            then.dtype,
            lambda point: select(self._condition, then.at(point), otherwise.at(point)),
        )

    def _index(self, then: Index, otherwise: Index) -> Index:
        program, condition = self.program, self._condition
        program.require_in_scope(then)
        program.require_in_scope(otherwise)
        for position, other in enumerate((otherwise, then)):
            with self.side(position):
                if program.guards.facts.proves(eq(then, otherwise)):
                    return other
        if condition.traits & Trait.LOAD or not program.guards.knows(condition):
            flag = program.let("taken", widen(cast(INT32, condition)), ZERO, lambda var: in_range(var, 2))
            condition = gt(flag, 0)
        return choice(condition, then, otherwise)

    def _refuse(self, reason: str = "its branches give values that cannot be merged") -> NoReturn:
        raise self._outer.unroll(reason)


def _kind(value: Any) -> Hashable:
    """Equal for values that one stand-in can stand for."""
    if value.__class__ in (int, float):
        return value.__class__.__name__
    if isinstance(value, Traced | np.number | np.bool_):
        return value.__class__, value.dtype, value.ndim
    return (tuple, len(value)) if type(value) is tuple else id(value)
