"""Runs a function once, on symbolic stand-ins for its arguments and for what it captures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jittir.calling.arguments import as_output, one_for_each_result
from jittir.dispatch.captures import Captures
from jittir.dispatch.libraries import package_of
from jittir.dispatch.rebinding import Rebinding
from jittir.dispatch.specialization import CompiledTrace, Output, Place, Request, Unseen
from jittir.dispatch.trees import map_leaves
from jittir.dispatch.values import contents, is_size, token
from jittir.errors import TraceError
from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.trace import Graph, Size, Traced
from jittir.trace.graph import is_fortran_result
from jittir.trace.scalars import is_python_number

PINNABLE_BYTES = 4096
"""A captured array up to this size may become a constant, at the price of comparing it in each call."""

_FEW_CAPTURES = 8
"""Up to this many captured leaves are passed to the kernel even if it does not read them."""


class Generality(NamedTuple):
    """Which sizes and values are variables in a trace, and which are constants."""

    symbolic: frozenset[Place] = frozenset()
    """The sizes that stay variables. Any other integer becomes a constant once it is used as a size."""
    pinned: frozenset[int] = frozenset()
    """The leaves that the function gets as real values. The trace is valid only for those values."""


class _Running(NamedTuple):
    rebinding: Rebinding
    unseen: list[Unseen]


_running: ContextVar[_Running | None] = ContextVar("running", default=None)


def trace_once(request: Request, generality: Generality, names: Sequence[str]) -> CompiledTrace:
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
            return graph.array(names[leaf], shape, value.dtype, value.strides)
        if not is_size(value):
            return graph.scalar(names[leaf], value)
        declare = graph.integer if type(value) is int else graph.numpy_integer
        integer = declare(names[leaf], value, static_shapes=(leaf, 0) not in generality.symbolic)
        variables[integer.var] = leaf, 0
        return integer

    stand_ins = [stand_in(leaf, value) for leaf, value in enumerate(request.leaves)]
    count = len(request.arguments.leaves)
    rebound = Rebinding(request.captures, stand_ins[count:])
    running = _Running(rebound, [])
    outer = _running.set(running)
    try:
        with graph.tracing():
            # A parameter named `out` may be written. The function gets a copy, which becomes an output.
            own = [k for k in range(count) if request.names[k] == "out" and request.is_array(k)]
            before = {leaf: stand_ins[leaf].value for leaf in own}
            for leaf in own:
                stand_ins[leaf] = Traced(before[leaf], strides=stand_ins[leaf].lazy_strides)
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
    unseen, written = tuple(running.unseen), dict(enumerate(own))
    symbolic = generality.symbolic
    return CompiledTrace(
        trace, func, inputs, traced, symbolic, fixed, variables, pinned, unseen, result, written
    )


def inline(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], out: object
) -> Any:
    """Call a jitted function inside a trace. As outside one, each array it returns is fresh or its `out`."""
    _note_inlined(name, function)
    # All are copied before any is stored, since `out` may be what another is a view of.
    return deliver(map_leaves(function(*args, **kwargs), _fresh), out)


def deliver(result: Any, out: object) -> Any:
    if out is None:
        return result
    arrays: list[Any] = []
    map_leaves(result, lambda part: arrays.append(part) if _is_array(part) else None)
    given = one_for_each_result(out, len(arrays))
    for (label, target), array in zip(given.items(), arrays, strict=True):
        if target is not None:
            as_output(target, array.dtype, array.shape, label)
    targets = list(given.values())

    def store(part: Any) -> Any:
        if not _is_array(part) or (target := targets.pop(0)) is None:
            return part
        target[...] = part
        return target

    return map_leaves(result, store)


def _fresh(part: Any) -> Any:
    return part.copy("F" if is_fortran_result(part) else "C") if _is_array(part) else part


def _is_array(value: Any) -> bool:
    return issubclass(type(value), Traced | np.ndarray) and not is_python_number(value)


def _note_inlined(name: str, function: Callable[..., Any]) -> None:
    """Make the running trace depend on what `function` captures, unless that was found beforehand."""
    running = _running.get()
    is_ours = package_of(getattr(function, "__module__", None)) == "jittir"
    if running is not None and not is_ours and not running.rebinding.knows(function):
        captures = Captures([(name, function)])
        for leaf, label in zip(captures.leaves, captures.names, strict=True):
            if leaf.nbytes > PINNABLE_BYTES:
                raise TraceError(
                    f"{name} captures the array {label}, and is called in a way that hides it from jit; "
                    "call it by a global or enclosing name, or pass the array as an argument"
                )
        running.unseen.append(Unseen(captures, list(map(contents, captures.leaves))))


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
    """A function may capture a whole dict of arrays and use one. The rest need not be parameters."""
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
