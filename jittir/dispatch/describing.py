"""Specifies a native entry for the calls that are like one that has just run: their guards and results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from jittir.dispatch.outputs import Finished
from jittir.dispatch.specialization import CompiledTrace, Output
from jittir.dispatch.trees import Role
from jittir.dispatch.values import RUN_TIME_INTEGERS
from jittir.dispatch.watches import ABSENT, Watches
from jittir.ir.expr import Expr
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.ir.logic import all_of, eq, gt, lt, negate
from jittir.ir.traverse import substitute
from jittir.runtime.fastcall.description import (
    Argument,
    AsScalar,
    Cell,
    Constant,
    Element,
    EntrySpec,
    Equal,
    Guard,
    Item,
    Missing,
    Result,
    Same,
    Source,
    UnsupportedError,
)

_MAX_GUARDS = 128

_Given: TypeAlias = dict[int, tuple[Source, object]]
"""By position among the kernel's parameters: where an argument is found, and what it was."""


def describe(call: Finished) -> EntrySpec | None:
    """None if calls like this one need Python."""
    try:
        return _Describer(call).description()
    except UnsupportedError:
        return None


class _Describer:
    def __init__(self, call: Finished) -> None:
        self._call = call
        self._specialization = call.plan.specialization
        self._guards: list[Guard] = []
        self._sources: list[Source] = []
        """Where the entry finds each leaf."""

    def description(self) -> EntrySpec | None:
        call, specialization = self._call, self._specialization
        arguments, captures = call.request.arguments, call.request.captures
        if specialization.unseen or specialization.written or specialization.inputs != specialization.traced:
            raise UnsupportedError("the call has arrays that are not simply the kernel's")
        positional = len(arguments.args)
        places = {name: Argument(positional + k) for k, name in enumerate(call.keywords)}
        sources = [*map(Argument, range(positional)), *[places[name] for name in arguments.kwargs]]
        values = [*arguments.args, *arguments.kwargs.values()]
        for source, key, value in zip(sources, arguments.keys, values, strict=True):
            self._match(source, key, value)
        self._sources += map(Constant, captures.leaves)
        for leaf in specialization.pinned:
            if call.request.is_array(leaf):
                raise UnsupportedError("the contents of an array are a guard")
            self._guards.append(Equal(self._sources[leaf], call.request.leaves[leaf]))
        given = {**self._inputs(), **self._outputs(None if "out" in arguments.kwargs else places.get("out"))}
        trace, first_output = specialization.trace, len(specialization.inputs)
        if any(asked and k not in given for k, asked in enumerate(trace.are_fortran, first_output)):
            raise UnsupportedError("a new result is in Fortran order")
        arrays = [value for _, value in given.values() if isinstance(value, np.ndarray)]
        if trace.stride_guards and not all(array.flags.c_contiguous for array in arrays):
            raise UnsupportedError("the strides of an array are a guard")
        self._guards += _capture_guards(captures.watches)
        if len(self._guards) > _MAX_GUARDS:
            raise UnsupportedError("there is too much to check")
        # The kernel may have been built for an equal trace, which has variables of its own.
        pairs = zip(_variables(specialization.func), _variables(call.kernel._func), strict=True)
        renaming = {own: shared.index for own, shared in pairs}
        return call.kernel._family.describe(
            call.route,
            call.bound,
            given,
            positional=positional,
            keywords=tuple(call.keywords),
            result=self._result(specialization.result, given),
            guards=tuple(self._guards),
            conditions=[substitute(each, renaming) for each in _conditions(specialization, call)],
        )

    def _match(self, source: Source, key: Any, value: Any) -> None:
        role = key[0]
        if role is Role.LEAF:
            self._sources.append(source)
        elif role is Role.OBJECT:
            self._guards.append(Same(source, value))
        elif role is Role.BRANCH and isinstance(value, dict):
            raise UnsupportedError("an argument is a dict")
        elif role is Role.BRANCH and value:
            for position, (part, item) in enumerate(zip(key[2], value, strict=True)):
                self._match(Element(source, position, len(value), type(value)), part, item)
        else:
            self._guards.append(Equal(source, value))

    def _inputs(self) -> _Given:
        request = self._call.request
        values = request.arguments.sources + request.captures.leaves
        return {k: (self._sources[leaf], values[leaf]) for k, leaf in enumerate(self._specialization.inputs)}

    def _outputs(self, place: Source | None) -> _Given:
        if place is None:
            return {}
        out = self._call.keywords["out"]
        outs: list[tuple[Source, object]] = [(place, out)]
        if isinstance(out, tuple) and out:
            outs = [(Element(place, k, len(out), type(out)), each) for k, each in enumerate(out)]
        self._guards += [Same(source, None) for source, value in outs if value is None]
        first = len(self._specialization.inputs)
        return {first + k: each for k, each in enumerate(outs) if each[1] is not None}

    def _result(self, template: Any, given: _Given) -> Result:
        if type(template) is Output:
            position = len(self._specialization.inputs) + template.position
            if template.form == "array" or position in given:
                return position
            if template.form == "numpy scalar":
                return AsScalar(position)
            raise UnsupportedError("a result is a Python number")
        if type(template) is tuple or type(template) is list:
            parts = [self._result(part, given) for part in template]
            return parts if type(template) is list else tuple(parts)
        if isinstance(template, tuple | dict):
            raise UnsupportedError("a result is a dict or a named tuple")
        return Constant(template)


def _variables(func: PrimFunc) -> list[IndexVar]:
    return [*[param for param in func.params if isinstance(param, IndexVar)], *func.sizes]


def _capture_guards(watches: Watches) -> Iterator[Guard]:
    if watches.others:
        raise UnsupportedError("a captured value takes Python to check")
    places: list[tuple[Item | Cell, Any]] = [
        (Cell(Constant(cell)), value) for cell, value in watches.cells.values()
    ]
    places += [(Item(holder, key), value) for holder, key, value in watches.entries.values()]
    for place, value in places:
        yield Missing(place) if value is ABSENT else Same(place, value)
    for holder, items in watches.lists.values():
        if not items:
            yield Equal(Constant(holder), [])
        for position, item in enumerate(items):
            yield Same(Element(Constant(holder), position, len(items), list), item)


def _conditions(specialization: CompiledTrace, call: Finished) -> Iterator[Expr]:
    yield from specialization.trace.guards
    yield from specialization.trace.stride_guards_if_contiguous()
    variables = specialization.variables
    for variable, (leaf, _) in variables.items():
        if type(call.request.leaves[leaf]) is int:
            yield all_of([gt(variable, -RUN_TIME_INTEGERS), lt(variable, RUN_TIME_INTEGERS)])
    if not specialization.symbolic:
        return
    # Decline the sizes that have a trace of their own, whose code is faster.
    for other in call.siblings:
        if other.symbolic or other.pinned != specialization.pinned or other.unseen:
            continue
        if all(other.fixed.get(place) == size for place, size in specialization.fixed.items()):
            own = {place: variable.index for variable, place in variables.items()}
            renaming = {variable: own[place] for variable, place in other.variables.items()}
            sizes = [eq(own[place], size) for place, size in other.fixed.items() if place in own]
            yield negate(all_of([*sizes, *[substitute(guard, renaming) for guard in other.trace.guards]]))
