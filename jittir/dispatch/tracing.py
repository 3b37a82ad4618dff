"""Runs a function on stand-ins, fixing as few of its sizes and values as it can do with."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jittir.dispatch.captures import Captures
from jittir.dispatch.rebinding import Rebinding, out_of_reach
from jittir.dispatch.request import Place, Request
from jittir.dispatch.specialization import Output, Specialization, Unseen
from jittir.dispatch.trees import map_leaves
from jittir.dispatch.values import contents, token
from jittir.errors import TraceError
from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.trace import Graph, Size, Traced, ValueNeeded
from jittir.trace.scalars import is_python_number

_PINNABLE_BYTES = 4096
"""A captured array up to this size may become a constant, at the price of comparing it in each call."""

_FEW_CAPTURES = 8

_SINGLE_TRIALS = 12
"""Up to this many sizes or leaves are tried one by one for whether they are what a trace trips over."""


class Generality(NamedTuple):
    """What a trace leaves open."""

    symbolic: frozenset[Place] = frozenset()
    """The sizes that stay variables. A Python int that is not here is fixed only if used as a size."""
    pinned: frozenset[int] = frozenset()
    """The leaves that the function gets as they are, whose values then become guards."""


class _Running(NamedTuple):
    captures: Captures
    unseen: list[Unseen]


_running: ContextVar[_Running | None] = ContextVar("running", default=None)


def specialize(request: Request, symbolic: frozenset[Place]) -> Specialization:
    """Raises what the function raises when only its arrays are traced."""
    _refuse_out_of_reach(request)
    numbers = frozenset(leaf for leaf in range(len(request.leaves)) if not request.is_array(leaf))
    wanted = Generality(symbolic, numbers if request.captures.tests_number_types else frozenset())
    outcome = _attempt(request, wanted)
    if isinstance(outcome, Specialization):
        return outcome
    settled = Generality(frozenset(), numbers)
    if settled != wanted:
        outcome = _attempt(request, settled)
    if isinstance(outcome, Exception):
        settled, outcome = _with_constant_arrays(request, settled, outcome)
    for wider in _widenings(wanted, settled):
        candidate = Generality(settled.symbolic | wider.symbolic, settled.pinned - wider.pinned)
        if candidate != wanted and isinstance(trial := _attempt(request, candidate), Specialization):
            settled, outcome = candidate, trial
    return outcome


def note_inlined(name: str, function: Callable[..., Any]) -> None:
    """Make the running trace depend on what `function` captures, if the search has not seen to that."""
    running = _running.get()
    if running is not None and id(function) not in running.captures.found:
        captures = Captures([(name, function)])
        for leaf, label in zip(captures.leaves, captures.names, strict=True):
            if leaf.nbytes > _PINNABLE_BYTES:
                raise TraceError(
                    f"{name} captures the array {label}, and is called in a way that hides it from jit; "
                    "call it by a global or enclosing name, or pass the array as an argument"
                )
        running.unseen.append(Unseen(captures, list(map(contents, captures.leaves))))


def _refuse_out_of_reach(request: Request) -> None:
    for owner, leaf in out_of_reach(request.captures):
        name = request.captures.names[leaf]
        code = getattr(request.function, "__code__", None)
        where = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
        if type(request.captures.leaves[leaf]) is np.ndarray:
            raise TraceError(
                f"{where}the array {name} is reached through an attribute of {owner}, where changes to it "
                "cannot be followed; pass it as an argument, or bind it to a global or enclosing name"
            )


def _with_constant_arrays(
    request: Request, settled: Generality, error: Exception
) -> tuple[Generality, Specialization]:
    """Widths and shapes may be captured as arrays, while a table that is indexed has to stay traced."""
    small = [
        leaf
        for leaf, value in enumerate(request.leaves)
        if request.is_captured(leaf) and request.is_array(leaf) and value.nbytes <= _PINNABLE_BYTES
    ]
    few = small[:_SINGLE_TRIALS]
    groups = [small, *[[leaf] for leaf in few], *[[k for k in small if k != leaf] for leaf in few]]
    for group in dict.fromkeys(frozenset(group) for group in groups if group):
        candidate = settled._replace(pinned=settled.pinned | group)
        if isinstance(outcome := _attempt(request, candidate), Specialization):
            return candidate, outcome
    raise error


def _widenings(wanted: Generality, settled: Generality) -> Iterator[Generality]:
    """Steps from `settled` back towards `wanted`: sizes to make symbolic, and leaves to unpin."""
    if len(pinned := settled.pinned - wanted.pinned) <= _SINGLE_TRIALS:
        yield from (Generality(pinned=frozenset({leaf})) for leaf in sorted(pinned))
    if wanted.symbolic:
        yield Generality(wanted.symbolic)
    if 1 < len(wanted.symbolic) <= _SINGLE_TRIALS:
        yield from (Generality(frozenset({place})) for place in sorted(wanted.symbolic))


def _attempt(request: Request, generality: Generality) -> Specialization | Exception:
    names = _parameter_names(request.names)
    while True:
        try:
            return _trace(request, generality, names)
        except ValueNeeded as error:
            needed = {names.index(name) for name in error.names if name in names}
            if needed <= generality.pinned:
                return error
            generality = generality._replace(pinned=generality.pinned | needed)
        except Exception as error:
            return error


def _parameter_names(spellings: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for spelling in spellings:
        name = stem = re.sub(r"\W+", "_", spelling).rstrip("_") or "array"
        while name in names:
            name = f"{stem}_{len(names)}" if name == stem else f"{name}_"
        names[name] = None
    return list(names)


def _trace(request: Request, generality: Generality, names: Sequence[str]) -> Specialization:
    graph = Graph()
    variables: dict[IndexVar, Place] = {}
    fixed: dict[Place, int] = {}

    def size(place: Place, extent: int) -> Any:
        if place not in generality.symbolic:
            fixed[place] = extent
            return extent
        symbol = graph.symbol(f"{names[place[0]]}_size{place[1]}", example=extent)
        variables[symbol.var] = place
        return symbol

    def stand_in(leaf: int, value: Any) -> Any:
        if leaf in generality.pinned:
            return _frozen(value)
        if type(value) is np.ndarray:
            shape = tuple([size((leaf, axis), extent) for axis, extent in enumerate(value.shape)])
            return graph.array(names[leaf], shape, value.dtype)
        if type(value) is not int:
            return graph.scalar(names[leaf], value)
        integer = graph.integer(names[leaf], value, static_shapes=(leaf, 0) not in generality.symbolic)
        variables[integer.var] = leaf, 0
        return integer

    stand_ins = [stand_in(leaf, value) for leaf, value in enumerate(request.leaves)]
    count = len(request.arguments.leaves)
    rebound = Rebinding(request.captures, stand_ins[count:])
    running = _Running(request.captures, [])
    outer = _running.set(running)
    try:
        with graph.tracing():
            # The function's own `out` is a temporary that starts as the array, and ends up in it.
            own = [k for k in range(count) if request.names[k] == "out" and request.is_array(k)]
            before = {leaf: stand_ins[leaf].value for leaf in own}
            for leaf in own:
                stand_ins[leaf] = stand_ins[leaf].copy()
            args, kwargs = request.arguments.replaced(stand_ins[:count], rebound)
            returned = rebound(request.function)(*args, **kwargs)
    finally:
        _running.reset(outer)
    own = [leaf for leaf in own if stand_ins[leaf].value is not before[leaf]]
    outputs = [stand_ins[leaf] for leaf in own]
    result = _template(returned, outputs)
    name = getattr(request.function, "__name__", "")
    trace = graph.finish(name if name.isidentifier() else "function", outputs)
    traced = tuple([leaf for leaf in range(len(stand_ins)) if leaf not in generality.pinned])
    func, inputs = _without_unused_captures(trace.func, traced, count)
    pinned = {leaf: contents(request.leaves[leaf]) for leaf in generality.pinned}
    written: Mapping[int, int] = dict(enumerate(own))
    return Specialization(
        trace,
        func,
        inputs,
        traced,
        generality.symbolic,
        fixed,
        variables,
        pinned,
        tuple(running.unseen),
        result,
        written,
    )


def _frozen(value: Any) -> Any:
    if type(value) is np.ndarray:
        value = value.copy()
        value.flags.writeable = False
    return value


def _template(returned: Any, outputs: list[Any]) -> Any:
    """`returned` with an `Output` for each array and size, which are added to `outputs`."""
    own = {id(value): position for position, value in enumerate(outputs)}

    def placeholder(value: Any) -> Any:
        kind = type(value)
        if id(value) in own:
            return Output(own[id(value)], "array")
        if not issubclass(kind, Traced | Size | np.ndarray):
            if token(value) is None and not isinstance(value, type):
                raise TraceError(
                    "a jitted function returns arrays and numbers, alone or in tuples, lists and dicts; "
                    f"got a {kind.__name__}"
                )
            return value
        outputs.append(value)
        if is_python_number(value):
            return Output(len(outputs) - 1, "python scalar")
        is_scalar = issubclass(kind, Traced) and value.is_scalar
        return Output(len(outputs) - 1, "numpy scalar" if is_scalar else "array")

    return map_leaves(returned, placeholder)


def _without_unused_captures(
    func: PrimFunc, leaves: tuple[int, ...], first_captured: int
) -> tuple[PrimFunc, tuple[int, ...]]:
    """The search finds whole tables of arrays, of which a call may use one."""
    if sum(leaf >= first_captured for leaf in leaves) <= _FEW_CAPTURES:
        return func, leaves
    unused = {
        position
        for position, (leaf, param) in enumerate(zip(leaves, func.params, strict=False))
        if leaf >= first_captured
        and isinstance(param, Buffer)
        and param.storage not in func.body.free
        and not any(extent.free for extent in param.shape)
    }
    params = tuple([param for position, param in enumerate(func.params) if position not in unused])
    kept = tuple([leaf for position, leaf in enumerate(leaves) if position not in unused])
    return replace(func, params=params) if unused else func, kept
