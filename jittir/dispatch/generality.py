"""Finds a trace that fixes as few of a call's sizes and values as the function can do with."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from jittir.dispatch.randomness import random_states
from jittir.dispatch.rebinding import out_of_reach
from jittir.dispatch.request import Place, Request
from jittir.dispatch.specialization import CompiledTrace
from jittir.dispatch.tracing import PINNABLE_BYTES, Generality, trace_once
from jittir.errors import TraceError
from jittir.ir.logic import eq
from jittir.trace import ValueNeeded

_SINGLE_TRIALS = 12
"""Up to this many sizes or leaves are tried one by one for whether they are what a trace trips over."""


def specialize(request: Request, symbolic: frozenset[Place]) -> CompiledTrace:
    """Raises what the function raises when only its arrays are traced."""
    generators = random_states(request.captures)
    specialization = _most_general(request, symbolic)
    # A size that Python took as an int can have one value only, and a constant gives better code.
    if constants := _held_constant(specialization, request):
        specialization = _most_general(request, specialization.symbolic - constants)
    for name, state in random_states(request.captures).items():
        if state != generators[name]:
            raise _refusal(
                request,
                f"the function draws from {name}, and every call would get the same numbers; "
                "draw them outside, and pass them as an argument",
            )
    return specialization


def _held_constant(specialization: CompiledTrace, request: Request) -> frozenset[Place]:
    guards, sizes = set(specialization.trace.guards), request.sizes
    return frozenset(
        (leaf, axis)
        for variable, (leaf, axis) in specialization.variables.items()
        if request.is_array(leaf) and eq(variable, sizes[leaf][axis]) in guards
    )


def _most_general(request: Request, symbolic: frozenset[Place]) -> CompiledTrace:
    numbers = frozenset(leaf for leaf in range(len(request.leaves)) if not request.is_array(leaf))
    spelled = request.captures.spelled
    # A stand-in passes `isinstance(k, int)`, but not `type(k) is int`, and it has an array's attributes.
    tests_types = "hasattr" in spelled or ("type" in spelled and not spelled.isdisjoint(("int", "float")))
    wanted = Generality(symbolic, _numbers_out_of_reach(request) | (numbers if tests_types else frozenset()))
    outcome = _attempt(request, wanted)
    if isinstance(outcome, CompiledTrace):
        return outcome
    settled = Generality(frozenset(), numbers)
    if settled != wanted:
        outcome = _attempt(request, settled)
    if isinstance(outcome, Exception):
        settled, outcome = _with_constant_arrays(request, settled, outcome)
    for wider in _widenings(wanted, settled):
        candidate = Generality(settled.symbolic | wider.symbolic, settled.pinned - wider.pinned)
        if candidate != wanted and isinstance(trial := _attempt(request, candidate), CompiledTrace):
            settled, outcome = candidate, trial
    return outcome


def _numbers_out_of_reach(request: Request) -> frozenset[int]:
    """Those can be pinned. An array cannot: comparing it in every call would be a slow path in disguise."""
    captures = request.captures
    hidden = out_of_reach(captures)
    for leaf, owner in hidden.items():
        if type(captures.leaves[leaf]) is np.ndarray:
            raise _refusal(
                request,
                f"the array {captures.names[leaf]} is reached through an attribute of {owner}, where changes "
                "to it cannot be followed; pass it as an argument, or bind it to a global or enclosing name",
            )
    return frozenset(len(request.arguments.leaves) + leaf for leaf in hidden)


def _refusal(request: Request, message: str) -> TraceError:
    code = getattr(request.function, "__code__", None)
    return TraceError(f"{code.co_filename}:{code.co_firstlineno}: {message}" if code else message)


def _with_constant_arrays(
    request: Request, settled: Generality, error: Exception
) -> tuple[Generality, CompiledTrace]:
    """Widths and shapes may be captured as arrays, while a table that is indexed has to stay traced."""
    small = [
        leaf
        for leaf, value in enumerate(request.leaves)
        if request.is_captured(leaf) and request.is_array(leaf) and value.nbytes <= PINNABLE_BYTES
    ]
    few = small[:_SINGLE_TRIALS]
    groups = [small, *[[leaf] for leaf in few], *[[k for k in small if k != leaf] for leaf in few]]
    for group in dict.fromkeys(frozenset(group) for group in groups if group):
        candidate = settled._replace(pinned=settled.pinned | group)
        if isinstance(outcome := _attempt(request, candidate), CompiledTrace):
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


def _attempt(request: Request, generality: Generality) -> CompiledTrace | Exception:
    names = _parameter_names(request.names)
    while True:
        try:
            return trace_once(request, generality, names)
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
