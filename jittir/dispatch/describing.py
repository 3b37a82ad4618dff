"""Specifies a native entry for the calls that are like one that has just run: their guards and results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jittir.calling.signature import Call
from jittir.dispatch.evaluator.native import translate
from jittir.dispatch.specialization import CompiledTrace, Existing, Output, Request, Run
from jittir.dispatch.trees import Role
from jittir.dispatch.values import RUN_TIME_INTEGERS
from jittir.driver.family import Route
from jittir.ir.expr import Expr, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.ir.logic import all_of, eq, gt, lt, negate
from jittir.ir.traverse import substitute
from jittir.runtime.fastcall.description import (
    Argument,
    AsScalar,
    Constant,
    Element,
    EntrySpec,
    Equal,
    Guard,
    HasKeys,
    Item,
    Result,
    Same,
    Source,
    UnsupportedError,
)

_MAX_GUARDS = 256

_Given: TypeAlias = dict[int, tuple[Source, object]]
"""By position among the kernel's parameters: where an argument is found, and what it was."""


class Finished(NamedTuple):
    """A whole call that has run without copies or views, so that a native entry could do the same."""

    request: Request
    run: Run
    keywords: Mapping[str, Any]
    """As the caller wrote them, `out` included."""
    bound: Call
    route: Route
    siblings: Sequence[CompiledTrace]
    is_strict: bool


def describe(call: Finished) -> EntrySpec | None:
    """None if calls like this one need Python."""
    try:
        return _Describer(call).description()
    except UnsupportedError:
        return None


class _Describer:
    def __init__(self, call: Finished) -> None:
        assert call.run.trace.launch is not None
        self._call, self._trace, self._launch = call, call.run.trace, call.run.trace.launch
        self._guards: list[Guard] = []
        self._sources: list[Source] = []
        """Where the entry finds each leaf."""

    def description(self) -> EntrySpec | None:
        call, trace, launch = self._call, self._trace, self._launch
        arguments, values = call.request.arguments, call.run.values
        positional = len(arguments.args)
        places: dict[Any, Source] = {
            key: Argument(k) for k, key in enumerate([*range(positional), *call.keywords])
        }
        out = None if "out" in arguments.kwargs else places.get("out")
        if not trace.outcome.is_plain or (out and not trace.takes_out):
            raise UnsupportedError("the call has effects or results that are not simply the kernel's")
        if trace.elements:
            raise UnsupportedError("the elements of an array decide a shape")
        named = [*enumerate(arguments.args), *arguments.kwargs.items()]
        for (name, value), key in zip(named, arguments.keys, strict=True):
            self._match(places[name], key, value)
        guards, sources = translate(trace.reads, call.request.function, places.__getitem__)
        self._guards += guards
        self._sources += sources
        for slot in trace.pinned:
            if slot in trace.arrays:
                raise UnsupportedError("the contents of an array are a guard")
            self._guards.append(Equal(self._sources[slot], values[slot]))
        passed = [*arguments.sources, *values[len(arguments.sources) :]]
        given = {
            k: (self._sources[slot], passed[slot]) for k, slot in enumerate(launch.inputs)
        } | self._outputs(out)
        if any(
            asked and k not in given for k, asked in enumerate(launch.trace.are_fortran, len(launch.inputs))
        ):
            raise UnsupportedError("a new result is in Fortran order")
        arrays = [value for _, value in given.values() if isinstance(value, np.ndarray)]
        if launch.trace.stride_guards and not all(array.flags.c_contiguous for array in arrays):
            raise UnsupportedError("the strides of an array are a guard")
        if len(self._guards) > _MAX_GUARDS or launch.func is not launch.trace.func:
            raise UnsupportedError("there is too much to check")
        # The kernel may have been built for an equal trace, which has variables of its own.
        assert launch.kernel is not None
        pairs = zip(_variables(launch.func), _variables(launch.kernel._func), strict=True)
        renaming: Any = {
            own: shared.index if isinstance(shared, IndexVar) else shared for own, shared in pairs
        }
        gives_up = ("AssertionError",) if launch.trace.speculates else ()
        return launch.kernel._family.describe(
            call.route,
            call.bound,
            given,
            positional=positional,
            keywords=tuple(call.keywords),
            result=self._result(trace.outcome.tree, given),
            guards=tuple(self._guards),
            conditions=[substitute(each, renaming) for each in self._conditions()],
            declined_errors=gives_up if call.is_strict or launch.raises_late else None,
        )

    def _match(self, source: Source, key: Any, value: Any) -> None:
        role = key[0]
        if role is Role.LEAF:
            self._sources.append(source)
        elif role is Role.IMAGE:
            raise UnsupportedError("an argument is an image")
        elif role is Role.BRANCH and isinstance(value, dict):
            if type(value) is not dict or not all(type(label) in (str, int) for label in value):
                raise UnsupportedError("looking up a key could run Python code")
            self._guards.append(HasKeys(source, tuple(value)))
            for part, (label, item) in zip(key[2], value.items(), strict=True):
                self._match(Item(source, label), part, item)
        elif role is Role.BRANCH and value:
            for position, (part, item) in enumerate(zip(key[2], value, strict=True)):
                self._match(Element(source, position, len(value), type(value)), part, item)
        elif role is not Role.OBJECT:
            self._guards.append(Equal(source, value))

    def _outputs(self, place: Source | None) -> _Given:
        if place is None:
            return {}
        out = self._call.keywords["out"]
        outs: list[tuple[Source, object]] = [(place, out)]
        if isinstance(out, tuple) and out:
            outs = [(Element(place, k, len(out), type(out)), each) for k, each in enumerate(out)]
        self._guards += [Same(source, None) for source, value in outs if value is None]
        first = len(self._launch.inputs)
        return {first + k: each for k, each in enumerate(outs) if each[1] is not None}

    def _result(self, template: Any, given: _Given) -> Result:
        kind = type(template)
        if kind is Existing:
            return self._launch.inputs.index(template.slot)
        if kind is Output:
            position: int = len(self._launch.inputs) + template.position
            if template.form == "array" or position in given:
                return position
            if template.form == "numpy scalar":
                return AsScalar(position)
            raise UnsupportedError("a result is a Python number")
        if kind is tuple or kind is list:
            parts = [self._result(part, given) for part in template]
            return parts if kind is list else tuple(parts)
        if kind is dict:
            return {key: self._result(part, given) for key, part in template.items()}
        if isinstance(template, tuple | dict):
            raise UnsupportedError("a result is a named tuple or an ordered dict")
        return Constant(template)

    def _conditions(self) -> Iterator[Expr]:
        trace, values = self._trace, self._call.run.values
        yield from self._launch.trace.guards
        yield from self._launch.trace.stride_guards_if_contiguous()
        own = {place: name.index for name, place in trace.variables.items() if isinstance(name, IndexVar)}
        for (slot, _), index in own.items():
            if type(values[slot]) is int:
                yield all_of([gt(index, -RUN_TIME_INTEGERS), lt(index, RUN_TIME_INTEGERS)])
        # Decline the sizes that have a trace of their own, whose code is faster.
        for other in self._call.siblings if trace.is_symbolic else ():
            if other.is_symbolic or len(other.parts) > 1 or other.is_stale or other.pinned != trace.pinned:
                continue
            places = {name: place for name, place in other.variables.items() if isinstance(name, IndexVar)}
            is_alike = len(other.captured) == len(trace.captured) and own.keys() >= set(places.values())
            if is_alike and other.launch and trace.fixed.items() <= other.fixed.items():
                renaming = {name: own[place] for name, place in places.items()}
                sizes = [eq(own[place], size) for place, size in other.fixed.items() if place in own]
                guards = [substitute(guard, renaming) for guard in other.launch.trace.guards]
                yield negate(all_of([*sizes, *guards]))


def _variables(func: PrimFunc) -> list[IndexVar | Var]:
    return [*[param for param in func.params if isinstance(param, IndexVar | Var)], *func.sizes]
