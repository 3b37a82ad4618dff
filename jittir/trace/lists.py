"""Stand-ins for the lists that loops fill, whose length is a run-time number.

Each does what tiling code does with such a list. For anything else it asks for its loop to be unrolled.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NoReturn

from jittir.arith.monotonic import direction
from jittir.ir.index import ONE, ZERO, Index, IndexVar
from jittir.ir.logic import all_of, choice, ge, gt, le, lt, minimum
from jittir.ir.traverse import substitute
from jittir.trace import movement
from jittir.trace.array import Traced
from jittir.trace.graph import is_fortran_result
from jittir.trace.program import ArrayValue, Program, Shape
from jittir.trace.scopes import Scope
from jittir.trace.size import Size, as_size, index_of
from jittir.trace.strides import LazyStrides, dense_strides, long_axes
from jittir.trace.views import Reshape


class LoopList:
    def __init__(self, program: Program, loop: Scope, length: Index) -> None:
        self.program, self._loop, self._length, self._home = program, loop, length, loop.parent
        self.is_in_use = False
        """Whether an iterator relies on it staying as it is."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def __jittir_len__(self) -> Size | int:
        return as_size(self.program, self._length)

    def __len__(self) -> int:
        return int(self.__jittir_len__())

    def __bool__(self) -> bool:
        return bool(self.__jittir_len__())

    def __getitem__(self, position: Any) -> Any:
        if type(position) not in (int, Size):
            self._refuse()
        length = self.__jittir_len__()
        position = position + length if position < 0 else position
        if not 0 <= position < length:
            raise IndexError("list index out of range")
        return self.item(position)

    def __iter__(self) -> Iterator[Any]:
        self.is_in_use = True
        return map(self.item, range(len(self)))

    def item(self, position: Size | int) -> Any:
        """`position` must be in range."""
        raise NotImplementedError

    def append(self, item: Any) -> None:
        """Takes one more item like the others, such as the tile that is moved back from the edge."""
        if self.is_in_use or self.program.scope is not self._home:
            self._refuse()
        self._append(item)
        self._length += 1

    def _append(self, item: Any) -> None:
        raise NotImplementedError

    def __add__(self, items: Any) -> Any:
        self._refuse()

    def __setitem__(self, position: Any, item: Any) -> None:
        self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        raise self._loop.unroll("its list is used in a way that needs each item")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        return self._refuse()

    __radd__ = __mul__ = __rmul__ = __delitem__ = __contains__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __repr__ = _refuse
    __hash__ = None  # type: ignore[assignment]


class Collected(LoopList):
    """A list of arrays, or of such lists."""

    def __init__(self, stack: ArrayValue, loop: Scope, samples: list[Traced]) -> None:
        """`stack` has an axis for the turns, and one for the items of a turn."""
        super().__init__(stack.program, loop, stack.shape[0] * stack.shape[1])
        self.samples = samples
        """One array for each place in the code that makes some."""
        self._stack = stack
        self._more: list[ArrayValue] = []

    @staticmethod
    def of_rows(array: Traced, loop: Scope) -> Collected:
        """`list(array)`. Its items are copies where numpy's are views, which only a write could show."""
        array.base_array.memory.frozen_by = loop
        if array.shape[0] < 1 or array.program.scope.parent is not None:
            raise loop.unroll("its list is empty, or is made in a loop")
        return Collected(as_row(array.value), loop, [array[0]])

    def __add__(self, items: Any) -> Collected:
        """As when a list of images is filled up with blank ones."""
        joined = Collected(as_row(self.stacked), self._loop, self.samples)
        joined._home = self.program.scope
        if type(items) is Collected:
            joined._extend(items.stacked, items.samples)
            joined._length += items._length
        else:
            for item in items if type(items) is list else self._refuse():
                joined.append(item)
        return joined

    def __iadd__(self, items: Any) -> NoReturn:
        self._refuse()  # Python would fall back on `+`, which leaves the list's other names behind.

    @property
    def stacked(self) -> ArrayValue:
        """All the items along a first axis."""
        turns, items, *shape = self._stack.shape
        stack = Reshape((turns * items, *shape)).of(self._stack)
        return movement.concatenate([stack, *self._more], 0) if self._more else stack

    def nested(self) -> Collected:
        """`[self]`. Its length is part of the shape from now on, and so must not change or be 0."""
        self.is_in_use = True
        stack = as_row(as_row(self.stacked if self else self._refuse()))
        return Collected(stack, self._loop, self.samples)

    def item(self, position: Size | int) -> Any:
        stacked, sample, at = self.stacked, self.samples[0], index_of(position)
        if stacked.ndim != sample.ndim + 1:
            self._refuse()
        value = stacked.moved("item", stacked.shape[1:], lambda point: (at, *point))
        item = Traced(value, is_scalar=sample.is_scalar, strides=LazyStrides(self._refuse))
        item.memory.frozen_by = self._loop
        return item

    @property
    def depth(self) -> int:
        """How many levels of lists it has."""
        return self._stack.ndim - 1 - self.samples[0].ndim

    def as_result(self) -> Traced:
        """One array whose rows the caller can be given for the items."""
        for each in self.samples:
            if each.parameter is not None or is_fortran_result(each) or not (each.ndim or each.is_scalar):
                self._refuse()
        return Traced(self.stacked)

    def __jittir_array__(self) -> Traced:
        """What numpy's functions make of the list. That is in C order if the items are."""
        value = self.stacked if self else self._refuse()

        def strides() -> Shape:
            is_in_order = all(map(_is_in_c_order, self.samples))
            return dense_strides(value, range(value.ndim)) if is_in_order else self._refuse()

        return Traced(value, strides=LazyStrides(strides))

    def _append(self, item: Any) -> None:
        if type(item) is not Traced or item.is_scalar:
            self._refuse()
        self._extend(as_row(item.value), [item])
        item.base_array.memory.frozen_by = self._loop

    def _extend(self, rows: ArrayValue, samples: list[Traced]) -> None:
        shape, new = self._stack.shape[2:], rows.shape[1:]
        is_alike = kind_of(samples[0]) == kind_of(self.samples[0]) and len(shape) == len(new)
        if not (is_alike and all(map(self.program.guards.agree, new, shape))):
            self._refuse()
        self._more.append(rows)
        self.samples = [*self.samples, *samples]


class Positions(LoopList):
    """A list of integers, or of tuples and slices of them, such as the corners of tiles.

    It is one item in terms of a variable, so no kernel ever stores it.
    """

    def __init__(self, program: Program, loop: Scope, length: Index, var: IndexVar, template: Any) -> None:
        super().__init__(program, loop, length)
        self._var, self._template = var, template

    @staticmethod
    def of_turns(program: Program, loop: Scope, turns: Index, items: Sequence[Any]) -> Positions:
        """The list that gets `items` in each turn. The first may be the list of an inner loop."""
        first, *others = items
        inner = (
            first._copy() if type(first) is Positions else Positions(program, loop, ONE, IndexVar("k"), first)
        )
        inner._home, var, guards = program.scope, IndexVar("k"), program.guards
        for item in others:
            inner.append(item)
        if loop.var in inner._length.free or not guards.holds(ge(inner._length, 1)):
            inner._refuse()
        position = {loop.var: var.index // inner._length, inner._var: var.index % inner._length}

        def leaf(index: Index) -> Index:
            return inner._refuse() if guards.is_loaded(index) else substitute(index, position)

        return Positions(program, loop, turns * inner._length, var, inner._mapped(leaf, inner._template))

    def item(self, position: Size | int) -> Any:
        at = {self._var: index_of(position)}
        return self._mapped(lambda index: substitute(index, at), self._template)

    def ends(self) -> list[Any] | None:
        """The first and the last item, if these are integers that all the others lie between."""
        if type(self._template) not in (int, Size) or not self:
            return None
        index, guards = index_of(self._template), self.program.guards
        is_ordered = self._var not in index.free or direction(index, self._var, guards.facts)
        return [self[0], self[-1]] if is_ordered else None

    def _append(self, item: Any) -> None:
        guards, var, length = self.program.guards, self._var, self._length

        def extended(old: Index, new: Index) -> Index:
            last, following = (substitute(old, {var: at}) for at in (length - 1, length))
            if following == new:
                return old
            if length == ONE:
                return last + (new - last) * var.index
            # The last tile is often moved back to the edge. As a minimum, the prover sees that all tiles fit.
            if direction(old, var, guards.facts) > 0 and guards.decide(
                all_of([le(last, new), le(new, following)])
            ):
                return minimum(old, new)
            return choice(lt(var.index, length), old, new)

        self._template = self._mapped(extended, self._template, item)

    def __iadd__(self, items: Any) -> Positions:
        for item in items if type(items) is list else self._refuse():
            self.append(item)
        return self

    def extend(self, items: Any) -> None:
        self.__iadd__(items)

    def __add__(self, items: Any) -> Positions:
        return self._copy().__iadd__(items)

    def __setitem__(self, position: Any, item: Any) -> None:
        if type(position) is not int or position != -1 or not self:
            self._refuse()
        self._length -= 1
        self.append(item)

    def _copy(self) -> Positions:
        twin = Positions(self.program, self._loop, self._length, self._var, self._template)
        twin._home = self.program.scope
        return twin

    def _mapped(self, leaf: Callable[..., Index], *trees: Any) -> Any:
        """Applies `leaf` to the integers of items that have the same structure."""
        kinds = {int if type(tree) is Size else type(tree) for tree in trees}
        if kinds == {int}:
            return as_size(self.program, leaf(*map(index_of, trees)))
        if kinds == {slice}:
            return slice(*self._mapped(leaf, *[(each.start, each.stop, each.step) for each in trees]))
        if kinds == {tuple} and len(set(map(len, trees))) == 1:
            return tuple([self._mapped(leaf, *parts) for parts in zip(*trees, strict=True)])
        return None if kinds == {type(None)} else self._refuse()


def kind_of(array: Traced) -> tuple[object, ...]:
    return array.__class__, array.dtype, array.ndim


def as_row(value: ArrayValue) -> ArrayValue:
    return value.moved("row", (ONE, *value.shape), lambda point: point[1:])


def _is_in_c_order(array: Traced) -> bool:
    item = array.strided()
    strides = [ZERO, *[item.strides[axis] for axis in reversed(long_axes(item))]]
    return all(array.program.guards.holds(gt(outer, inner)) for inner, outer in pairwise(strides))
