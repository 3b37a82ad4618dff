"""Finds the most general trace of a call: the one with the fewest sizes and values compiled in.

If tracing fails with all of them symbolic, it is tried with constants, which are then freed one at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jittir.dispatch.causes import pass_on_if_signalled
from jittir.dispatch.evaluator import Retrace
from jittir.dispatch.history import VALUE, Freedom
from jittir.dispatch.leaves import Generality
from jittir.dispatch.recording import Recording, Task
from jittir.dispatch.specialization import CompiledTrace
from jittir.ir.logic import eq
from jittir.trace.refusals import HostValuesNeeded

_SINGLE_TRIALS = 12
"""Freeing sizes or leaves one at a time costs a trace for each, so it is done for at most this many."""


class Attempt(NamedTuple):
    recording: Recording
    generality: Generality
    outcome: CompiledTrace | Exception


def specialize(task: Task, without: frozenset[Freedom]) -> Attempt:
    """If the function fails even with all sizes and numbers constant, the outcome is that error."""
    best = _most_general(task, without)
    # A size that Python took as an int can have one value only, and a constant gives better code.
    if isinstance(best.outcome, CompiledTrace) and (constants := _held_constant(best.recording)):
        return _most_general(task, best.generality.without | constants)
    return best


def _held_constant(recording: Recording) -> frozenset[Freedom]:
    leaves = recording.leaves
    guards = set(leaves.graph.program.guards.conditions)
    return frozenset(
        (leaves.by_slot[slot].key, axis)
        for variable in leaves.graph.symbols
        for slot, axis in [leaves.places[variable]]
        if eq(variable, leaves.values[slot].shape[axis]) in guards
    )


def _most_general(task: Task, without: frozenset[Freedom]) -> Attempt:
    first = best = _attempt(task, Generality(without))
    if isinstance(first.outcome, CompiledTrace):
        return first
    leaves, without = first.recording.leaves, first.generality.without
    wanted = leaves.wanted - without
    # Pad widths must be constants, while a lookup table must stay traced.
    tables = frozenset((leaf.key, VALUE) for leaf in leaves.by_slot.values() if leaf.is_array) & wanted
    for only in dict.fromkeys([tables, frozenset()]):
        if only != wanted and isinstance(best.outcome, Exception):
            best = _attempt(task, Generality(without, only))
    if isinstance(best.outcome, Exception):
        return best
    candidates = best.recording.leaves.wanted - without
    if first.recording.evaluation.has_long_while:  # A trial of any size or integer would be as slow.
        others = [leaf for slot, leaf in leaves.by_slot.items() if type(leaves.values[slot]) is not int]
        candidates &= {(leaf.key, VALUE) for leaf in others}
    for more in _widenings(candidates, task):
        assert best.generality.only is not None
        if not more <= best.generality.only and (only := best.generality.only | more) != wanted:
            trial = _attempt(task, best.generality._replace(only=only))
            best = trial if isinstance(trial.outcome, CompiledTrace) else best
    return best


def _widenings(wanted: set[Freedom], task: Task) -> Iterator[frozenset[Freedom]]:
    """Steps from constants back towards `wanted`: leaves to pass at run time, then sizes to make symbolic."""
    ordered = sorted(wanted, key=repr)
    values, sizes = (
        [each for each in ordered if each[1] == VALUE],
        [each for each in ordered if each[1] != VALUE],
    )
    for group in (values, sizes):
        yield frozenset(group)
        if 1 < len(group) <= _SINGLE_TRIALS:
            yield from (frozenset({freedom}) for freedom in group)


def _attempt(task: Task, generality: Generality) -> Attempt:
    while True:
        recording = Recording(task, generality)
        try:
            return Attempt(recording, generality, recording.run())
        except Retrace:
            pass
        except Exception as error:
            pass_on_if_signalled(error)
            if isinstance(error, HostValuesNeeded) and (slots := recording.arrays_to_spell_out()):
                task.history.spelled_out |= slots
            elif isinstance(error, HostValuesNeeded) and task.history.reads_bounds:
                task.history.reads_bounds = False
            elif recording.needed <= generality.without:
                return Attempt(recording, generality, error)
            generality = generality._replace(without=generality.without | recording.needed)
