"""Makes the stand-in for each leaf of a trace, and the checks that a later leaf is like it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from jittir.dispatch.formulas import FormulaWriter, tuple_of
from jittir.dispatch.history import VALUE, Freedom, History, Leaf
from jittir.dispatch.specialization import Check, Line, Place, Values
from jittir.dispatch.values import contents, is_size
from jittir.ir.buffer import Buffer
from jittir.ir.expr import And, Expr, Var
from jittir.ir.node import Name
from jittir.trace import Graph, Traced
from jittir.trace.operands import as_type
from jittir.trace.refusals import user_line

_MAX_SPELLED_OUT = 32


class Generality(NamedTuple):
    """Which of the freedoms that the history suggests a trace may have."""

    without: frozenset[Freedom] = frozenset()
    only: frozenset[Freedom] | None = None
    """If given, large arrays are passed as ever, and nothing else is free but these."""

    def allows(self, freedom: Freedom) -> bool:
        return freedom not in self.without and (self.only is None or freedom in self.only)


class _Located(list[Expr]):
    """Guards, and the line of the user's that each was recorded for."""

    def __init__(self, lines: dict[Hashable, Line | None]) -> None:
        self._lines = lines

    def append(self, guard: Expr, /) -> None:
        self._lines[guard] = user_line()
        super().append(guard)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (list(self),)


class Leaves:
    def __init__(
        self, history: History, generality: Generality, lines: dict[Hashable, Line | None], is_whole: bool
    ) -> None:
        self.graph, self.writer = Graph(), FormulaWriter()
        self.values: Values = []
        """Those of the traced call."""
        self.by_slot: dict[int, Leaf] = {}
        self.stand_ins: dict[int, Any] = {}
        """By slot."""
        self.generators: dict[int, int] = {}
        """The slot of each random generator, by its id."""
        self.parameters: list[int] = []
        """The slot for each parameter of the graph."""
        self.places: dict[Name, Place] = {}
        """For the storage of each array, and for each variable."""
        self.fixed: dict[Place, int] = {}
        self.pinned: dict[int, Hashable] = {}
        self.elements: list[tuple[int, int, int]] = []
        self.wanted: set[Freedom] = set()
        self.granted: set[Freedom] = set()
        self._history, self._generality, self._lines = history, generality, lines
        self._is_whole = is_whole
        self._names: set[str] = set()
        self._checks: list[tuple[Check, set[int]]] = []
        self._checked: set[Expr] = set()
        self.graph.program.guards.conditions = _Located(lines)

    def add(self, leaf: Leaf) -> Any:
        """Gives what the function is to see in its place."""
        slot, value = len(self.values), leaf.value
        self.values.append(value)
        self.by_slot[slot] = leaf
        wanted = self._history.freedoms(leaf)
        granted = set(filter(self._generality.allows, wanted))
        if leaf.is_array and leaf.is_data:
            wanted, granted = wanted - {(leaf.key, VALUE)}, granted | {(leaf.key, VALUE)}
        self.wanted |= wanted
        if (leaf.key, VALUE) not in granted:
            return self._pin(slot, leaf)
        self.granted |= granted
        self.parameters.append(slot)
        declare = self._array if leaf.is_array else self._number
        self.stand_ins[slot] = declare(slot, leaf, self._parameter_name(leaf.name), granted)
        return self.stand_ins[slot]

    @property
    def arrays(self) -> tuple[int, ...]:
        return tuple([slot for slot, leaf in self.by_slot.items() if leaf.is_array])

    def spell_out(self, slot: int) -> Any:
        """The stand-in for a small array, made of a number for each element, which shapes can use."""
        leaf, array = self.by_slot[slot], self.stand_ins[slot]
        if not can_spell_out(leaf):
            return array
        shape = tuple(map(int, array.shape))
        self.elements.append((slot, len(self.values), leaf.value.size))
        numbers = [
            self.add(Leaf((leaf.key, k), f"{leaf.name}[{k}]", "capture", number))
            for k, number in enumerate(leaf.value.ravel().tolist())
        ]
        value = Traced(as_type(array.program, numbers, array.dtype)).reshape(shape).value
        return Traced(value, array.parameter, strides=array.lazy_strides)

    def keeps_changing(self, name: Name) -> bool:
        slot, axis = self.places[name]
        return self._history.keeps_changing(self.by_slot[slot], axis)

    def new_checks(self) -> list[tuple[Check, set[int]]]:
        """Those that have come up since the last time, each with the slots that it reads."""
        guards = self.graph.program.guards
        for variable, (position, axis) in self.graph.strides.items():
            self._define(variable, self.parameters[position], VALUE, f".strides[{axis}]")
        for guard in (*guards.conditions, *guards.preferences, *guards.on_strides):
            if guard not in self._checked:
                self._checked.add(guard)
                self._checks.append(self._check_of(guard))
        checks, self._checks = self._checks, []
        return checks

    def _pin(self, slot: int, leaf: Leaf) -> Any:
        self.pinned[slot] = expected = contents(leaf.value)
        source = f"v[{slot}]" if type(leaf.value) is int else f"contents(v[{slot}])"
        test = f"{source} == {self.writer.constant(leaf.value if type(leaf.value) is int else expected)}"
        witness = source if leaf.is_array else f"v[{slot}]"
        self._checks.append((Check(test, witness, leaf.name, self._lines.get(leaf.key)), {slot}))
        return frozen(leaf.value) if leaf.is_array else leaf.value

    def _array(self, slot: int, leaf: Leaf, name: str, granted: set[Freedom]) -> Any:
        shape = list(leaf.value.shape)
        static = [axis for axis in range(len(shape)) if (leaf.key, axis) not in granted]
        if static:
            self.fixed |= {(slot, axis): shape[axis] for axis in static}
            test = " and ".join(f"v[{slot}].shape[{axis}] == {shape[axis]}" for axis in static)
            witness = tuple_of(f"v[{slot}].shape[{axis}]" for axis in static)
            self._checks.append((Check(test, witness, f"the shape of {leaf.name}"), {slot}))
        for axis, extent in enumerate(shape):
            if axis not in static:
                shape[axis] = self.graph.symbol(f"{name}_size{axis}", example=extent)
                self._define(shape[axis].var, slot, axis, f".shape[{axis}]")
        stand_in = self.graph.array(name, shape, leaf.value.dtype, leaf.value.strides, writable=True)
        buffer = self.graph.params[-1]
        assert isinstance(buffer, Buffer)
        self.places[buffer.storage] = slot, VALUE
        return stand_in

    def _number(self, slot: int, leaf: Leaf, name: str, granted: set[Freedom]) -> Any:
        graph, value, is_symbolic = self.graph, leaf.value, (leaf.key, 0) in granted
        if is_size(value):
            declare = graph.integer if type(value) is int else graph.numpy_integer
            stand_in: Any = declare(name, value, static_shapes=not is_symbolic)
        else:
            stand_in = graph.scalar(name, value)
        variable = graph.params[-1]
        assert not isinstance(variable, Buffer)
        if is_symbolic and isinstance(value, float) and isinstance(variable, Var):
            is_restless = leaf.origin == "step" or self._history.keeps_changing(leaf, 0)
            graph.program.guards.declare_float(variable, value, may_pin=self._is_whole or not is_restless)
        self._define(variable, slot, 0, ".item()" if isinstance(value, np.generic) else "")
        return stand_in

    def _define(self, variable: Name, slot: int, axis: int, accessor: str) -> None:
        self.places[variable] = slot, axis
        self.writer.variables[variable] = f"v[{slot}]{accessor}"

    def _check_of(self, guard: Expr) -> tuple[Check, set[int]]:
        variables = sorted(guard.free, key=lambda variable: self.places[variable])
        slots = {self.places[variable][0] for variable in variables}
        # A pin is an equality, which is a conjunction. One inequality has only one other side.
        is_branch = not isinstance(guard, And) and any(self.by_slot[slot].origin == "step" for slot in slots)
        witness = "()" if is_branch else tuple_of(self.writer.variables[variable] for variable in variables)
        subject = " and ".join(map(self._subject, variables))
        return Check(self.writer.source(guard), witness, subject, self._lines.get(guard), is_branch), slots

    def _subject(self, variable: Name) -> str:
        slot, axis = self.places[variable]
        leaf = self.by_slot[slot]
        if not leaf.is_array:
            return leaf.name
        return f"the strides of {leaf.name}" if axis == VALUE else f"{leaf.name}.shape[{axis}]"

    def _parameter_name(self, spelling: str) -> str:
        words = "".join(c if c.isalnum() or c == "_" else " " for c in spelling).split()
        name = stem = "_".join(words).rstrip("_") or "array"
        while name in self._names:
            name = f"{stem}_{len(self._names)}" if name == stem else f"{name}_"
        self._names.add(name)
        return name

    def leaves_of(self, names: Iterable[Name]) -> list[Leaf]:
        return [self.by_slot[self.places[name][0]] for name in names if name in self.places]


def can_spell_out(leaf: Leaf) -> bool:
    is_argument = leaf.origin == "argument" and leaf.is_array and leaf.value.dtype.isnative
    return is_argument and 0 < leaf.value.size <= _MAX_SPELLED_OUT and leaf.value.dtype.char in "bBhHiIlqfd"


def frozen(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    array = array.copy("K")
    array.flags.writeable = False
    return array
