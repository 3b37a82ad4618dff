"""What a loop can run over with a symbolic index: ranges, first axes, and Python's combinations of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jittir.ir.index import ONE, ZERO, Index, ceil_div
from jittir.ir.logic import eq, gt
from jittir.limits import MAX_LOADED_INDEX, MAX_UNROLLED_TURNS
from jittir.trace.array import Traced
from jittir.trace.forms import traced_form
from jittir.trace.graph import current_graph
from jittir.trace.lists import LoopList
from jittir.trace.program import Program
from jittir.trace.refusals import refusal
from jittir.trace.size import Size, as_extent, as_size


class Items(NamedTuple):
    length: Size | int
    item: Callable[[Any], Any]
    """Takes a position, which may be a `Size`."""


def sequence_of(iterable: Any) -> Items | None:
    """None for what can only be gone through item by item."""
    kind = type(iterable)
    if kind is range and max(abs(iterable.start), abs(iterable.stop)) <= MAX_LOADED_INDEX:
        return Items(len(iterable), lambda k: iterable.start + k * iterable.step)
    if kind is SymbolicRange:
        return Items(iterable.length, lambda k: iterable.start + k * iterable.step)
    if issubclass(kind, LoopList):
        iterable.is_in_use = True
        return Items(iterable.__jittir_len__(), iterable.item)
    if kind is LazyIterator and not (iterable.is_started or iterable.is_wrapped):
        return Items(iterable.items.length, iterable.take)
    return Items(iterable.shape[0], iterable.__getitem__) if kind is Traced and iterable.ndim else None


class SymbolicRange:
    """The stand-in for a range with a bound that is a `Size`."""

    def __init__(self, program: Program, start: Index, stop: Index, step: Index) -> None:
        guards = program.guards
        if guards.holds(eq(step, 0)):
            raise ValueError("range() arg 3 must not be zero")
        sign = 1 if guards.holds(gt(step, 0)) else -1
        length = guards.maximum(guards.for_shape(ceil_div((stop - start) * sign, step * sign)), ZERO)
        self.start, self.stop, self.step, self.length = (
            as_size(program, x) for x in (start, stop, step, length)
        )
        self.program = program

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return range

    def __jittir_len__(self) -> Size | int:
        return self.length

    def __len__(self) -> int:
        return int(self.length)

    def __bool__(self) -> bool:
        return bool(self.length)

    def __iter__(self) -> Iterator[Any]:
        return (self.start + k * self.step for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, int):
            return self._pinned()[key]
        if not -self.length <= key < self.length:
            raise IndexError("range object index out of range")
        return self.start + (key + self.length if key < 0 else key) * self.step

    def _pinned(self) -> range:
        return range(self.start, self.stop, self.step)

    def __getattr__(self, name: str) -> Any:
        if name not in ("count", "index"):
            raise AttributeError(f"'range' object has no attribute {name!r}")
        return getattr(self._pinned(), name)

    def __eq__(self, other: object) -> bool:
        return self._pinned() == other

    def __hash__(self) -> int:
        return hash(self._pinned())

    def __repr__(self) -> str:
        return repr(self._pinned())


class LazyIterator:
    """The stand-in for `enumerate`, `zip` and their kin. A loop may take it all with one symbolic index."""

    def __init__(self, items: Items) -> None:
        self.items, self.is_started = items, False
        self.is_wrapped = False
        """Whether another one takes its items by position, which does not keep track of what is left."""
        self._position: int | None = 0
        """None once a loop has taken all of it."""

    def take(self, position: Any) -> Any:
        self.is_started, self._position = True, None if type(position) is Size else position + 1
        return self.items.item(position)

    def __iter__(self) -> LazyIterator:
        return self

    def __next__(self) -> Any:
        if self.is_wrapped:
            raise refusal("an iterator inside zip or enumerate is also used by itself", "make a list of it")
        if self._position is None or self._position >= int(self.items.length):
            raise StopIteration
        return self.take(self._position)


def _program() -> Program:
    graph = current_graph()
    assert graph is not None
    return graph.program


def _lazy(length: Size | int, item: Callable[[Any], Any], *sources: Any) -> Any:
    if type(length) is int and length <= MAX_UNROLLED_TURNS:
        return NotImplemented
    for source in sources:
        if type(source) is LazyIterator:
            source.is_wrapped = True
    return LazyIterator(Items(length, item))


def _all_items(iterables: tuple[Any, ...]) -> list[Items]:
    """Empty unless each is a sequence, and no iterator comes twice."""
    found = [items for each in iterables if (items := sequence_of(each))]
    iterators = [id(each) for each in iterables if type(each) is LazyIterator]
    return found if len(found) == len(iterables) and len(set(iterators)) == len(iterators) else []


@traced_form(range)
def _range(*bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3 or not any(isinstance(bound, Size | Traced) for bound in bounds):
        return NotImplemented
    given = [as_extent(bound) for bound in bounds]
    start, stop, step = ([ZERO, *given] if len(given) == 1 else given)[:3] + [ONE] * (len(given) < 3)
    if start.terms or stop.terms or step.terms:
        return SymbolicRange(_program(), start, stop, step)
    return range(start.constant, stop.constant, step.constant)


@traced_form(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    items = sequence_of(iterable)
    if items is None or type(start) not in (int, Size):
        return NotImplemented
    return _lazy(items.length, lambda k: (start + k, items.item(k)), iterable)


@traced_form(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if not (parts := _all_items(iterables)):
        return NotImplemented
    program, (shortest, *others) = _program(), [as_extent(part.length) for part in parts]
    for length in others:
        if strict and not program.guards.agree(length, shortest):
            return NotImplemented
        shortest = program.guards.minimum(shortest, length)
    return _lazy(as_size(program, shortest), lambda k: tuple(part.item(k) for part in parts), *iterables)


@traced_form(reversed)
def _reversed(sequence: Any, /) -> Any:
    if type(sequence) is LazyIterator or (items := sequence_of(sequence)) is None:
        return NotImplemented
    return _lazy(items.length, lambda k: items.item(items.length - 1 - k))


@traced_form(itertools.product)
def _product(*iterables: Any, repeat: Any = 1) -> Any:
    # It reads all items at once, which is like reading them in turn only if they cannot change.
    if (
        type(repeat) is not int
        or repeat < 1
        or not all(isinstance(each, range | LoopList) for each in iterables)
    ):
        return NotImplemented
    parts = _all_items(iterables * repeat)

    def item(position: Any) -> tuple[Any, ...]:
        later = []
        for part in parts[:0:-1]:
            position, inner = divmod(position, part.length)
            later.append(part.item(inner))
        return parts[0].item(position), *later[::-1]

    return _lazy(math.prod(part.length for part in parts), item) if parts else NotImplemented


@traced_form(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    shape = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    if not all(type(extent) in (int, Size) and extent >= 0 for extent in shape):
        return NotImplemented
    ranges = [_range(extent) if type(extent) is Size else range(extent) for extent in shape]
    return itertools.product(*ranges) if (lazy := _product(*ranges)) is NotImplemented else lazy
