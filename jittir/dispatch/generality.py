"""Finds the most general trace of a call: the one with the fewest sizes and values compiled in.

If tracing fails with all of them symbolic, it is tried with constants, which are then freed one at a time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from jittir.dispatch.randomness import random_states
from jittir.dispatch.rebinding import out_of_reach
from jittir.dispatch.specialization import CompiledTrace, Place, Request
from jittir.dispatch.tracing import PINNABLE_BYTES, Generality, trace_once
from jittir.errors import TraceError
from jittir.ir.logic import eq
from jittir.trace import ValueNeeded

_SINGLE_TRIALS = 12
"""Freeing sizes or leaves one at a time costs a trace for each, so it is done for at most this many."""


def specialize(request: Request, symbolic: frozenset[Place]) -> CompiledTrace:
    """If the function fails even with all sizes and numbers constant, its error is raised."""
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
    # `type(k) is int` and `hasattr` can tell a stand-in from a number, so such code gets real numbers.
    tests_types = "hasattr" in spelled or ("type" in spelled and not spelled.isdisjoint(("int", "float")))
    wanted = Generality(symbolic, _numbers_out_of_reach(request) | (numbers if tests_types else frozenset()))
    outcome = _attempt(request, wanted)
    if isinstance(outcome, CompiledTrace):
        return outcome
    working = Generality(frozenset(), numbers)
    if working != wanted:
        outcome = _attempt(request, working)
    if isinstance(outcome, Exception):
        working, outcome = _with_constant_arrays(request, working, outcome)
    for wider in _widenings(wanted, working):
        candidate = Generality(working.symbolic | wider.symbolic, working.pinned - wider.pinned)
        if candidate != wanted and isinstance(trial := _attempt(request, candidate), CompiledTrace):
            working, outcome = candidate, trial
    return outcome


def _numbers_out_of_reach(request: Request) -> frozenset[int]:
    """Captured numbers that no stand-in can replace. Such an array is refused, being too slow to compare."""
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
    request: Request, working: Generality, error: Exception
) -> tuple[Generality, CompiledTrace]:
    """Tries small captured arrays as constants. Pad widths must be; a lookup table must stay traced."""
    small = [
        leaf
        for leaf, value in enumerate(request.leaves)
        if request.is_captured(leaf) and request.is_array(leaf) and value.nbytes <= PINNABLE_BYTES
    ]
    few = small[:_SINGLE_TRIALS]
    groups = [small, *[[leaf] for leaf in few], *[[k for k in small if k != leaf] for leaf in few]]
    for group in dict.fromkeys(frozenset(group) for group in groups if group):
        candidate = working._replace(pinned=working.pinned | group)
        if isinstance(outcome := _attempt(request, candidate), CompiledTrace):
            return candidate, outcome
    raise error


def _widenings(wanted: Generality, working: Generality) -> Iterator[Generality]:
    """Steps from `working` back towards `wanted`: sizes to make symbolic, and leaves to unpin."""
    if len(pinned := working.pinned - wanted.pinned) <= _SINGLE_TRIALS:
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
