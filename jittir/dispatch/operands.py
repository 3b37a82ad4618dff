"""Gives a host step real values for its operands, with no kernel where none is needed.

A leaf is passed as it is, a view is taken by numpy, and a size is computed by Python. Arrays are passed
read-only, since later kernels may read them again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.dispatch.evaluator.reads import constant_key
from jittir.dispatch.formulas import FormulaWriter, NotAFormulaError, tuple_of
from jittir.dispatch.leaves import Leaves, frozen
from jittir.dispatch.specialization import Values
from jittir.dispatch.trees import is_mapping, is_sequence
from jittir.trace import Size, Traced, View
from jittir.trace.graph import as_view
from jittir.trace.program import ArrayValue
from jittir.trace.scalars import NumpyInteger, PythonFloat


@dataclass(frozen=True, slots=True)
class HostView:
    """Takes a view of the array in a slot."""

    slot: int
    view: View
    writer: FormulaWriter
    may_copy: bool
    """Without this it gives None if the strides allow no view."""

    def __call__(self, values: Values) -> Array | None:
        array: Array | None = values[self.slot].view()
        for step in self.view.steps:
            if (whole := array) is not None:
                array = step.on(whole, lambda index: self.writer.evaluate(index, values))
                if array is None and self.may_copy:
                    array = step.on(whole.copy(), lambda index: self.writer.evaluate(index, values))
        return array


class Operands:
    """The source of the arguments of one step. It reads the outputs of a kernel from the next free slots."""

    def __init__(self, leaves: Leaves, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._leaves, self._writer = leaves, leaves.writer
        self.computed: list[ArrayValue] = []
        """What that kernel has to compute."""
        self.source = tuple_of([self._source(tuple(args)), self._source(dict(kwargs))])

    def _source(self, value: Any) -> str:
        kind, constant = type(value), self._writer.constant
        if kind is Size:
            return self._writer.source(value.index)
        if issubclass(kind, Traced):
            return self._number(value) if value.is_scalar else self._array(value)
        if kind is slice:
            return f"slice(*{self._source((value.start, value.stop, value.step))})"
        if is_mapping(kind):
            items = ", ".join(f"{constant(key)}: {self._source(item)}" for key, item in value.items())
            return f"{{{items}}}" if kind is dict else f"{constant(kind)}({{{items}}})"
        if is_sequence(kind) and constant_key(value) is None:
            items = tuple_of(map(self._source, value))
            return items if kind is tuple else f"{constant(getattr(kind, '_make', kind))}({items})"
        if (slot := self._leaves.generators.get(id(value))) is not None:
            return f"v[{slot}]"
        return constant(frozen(value) if kind is np.ndarray else value)

    def _number(self, number: Traced) -> str:
        is_float = isinstance(number, PythonFloat)
        for slot, stand_in in self._leaves.stand_ins.items():
            if stand_in is number:
                return f"v[{slot}]"
        with suppress(NotAFormulaError):
            if isinstance(number, PythonFloat):
                return self._writer.exact(number.element)
            if isinstance(number, NumpyInteger):
                return f"{self._writer.constant(number.dtype.type)}({self._writer.exact(number.index)})"
        return self._array(number) + (".item()" if is_float else "[()]")

    def _array(self, array: Traced) -> str:
        leaves, value = self._leaves, array.value
        view = as_view(array)
        if view and not view.steps and not leaves.graph.is_written(view.position):
            source = f"v[{leaves.parameters[view.position]}].view()"
        elif view and not leaves.graph.is_written(view.position):
            take = HostView(leaves.parameters[view.position], view, self._writer, may_copy=True)
            source = f"{self._writer.constant(take)}(v)"
        else:
            if value not in self.computed:
                self.computed.append(value)
            source = f"v[{len(leaves.values) + self.computed.index(value)}]"
        return f"{self._writer.constant(_read_only)}({source})"


def _read_only(array: Array) -> Array:
    array.setflags(write=False)
    return array


def is_stand_in(value: Any) -> bool:
    return issubclass(type(value), Traced | Size)
