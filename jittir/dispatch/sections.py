"""Turns the sections of a recording into parts: compiled guards, and kernels with their slots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from jittir.dispatch.formulas import tuple_of
from jittir.dispatch.leaves import Leaves
from jittir.dispatch.specialization import Check, Launch, Part, Step
from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.trace.parts import Cut

_FEW_CAPTURES = 8
"""Up to this many captured leaves are passed to the kernel even if it does not read them."""


class Section(NamedTuple):
    """A part whose kernel may yet change, since a later one can ask it to store more."""

    checks: list[tuple[Check, set[int]]]
    cut: Cut | None
    outputs: list[int]
    step: Step | None


class PartBuilder:
    def __init__(self, name: str, leaves: Leaves, sections: list[Section], captured: list[int]) -> None:
        """The recording goes on adding to `sections`, and to the slots in `captured`."""
        self._name, self._leaves, self._sections, self._captured = name, leaves, sections, captured

    def part(self, section: Section) -> Part:
        checks, formula = [check for check, _ in section.checks], self._leaves.writer.formula
        witnesses = tuple_of(f"None if {check.test} else {check.witness}" for check in checks)
        return Part(checks, formula(_all_of(checks)), formula(witnesses), self.launch(section), section.step)

    def launch(self, section: Section) -> Launch | None:
        if (cut := section.cut) is None:
            return None
        trace, writer = cut.trace(self._name), self._leaves.writer
        outputs_of = {each.cut: each.outputs for each in self._sections}
        received = [outputs_of[giver][position] for giver, position in cut.received.values()]
        count = len(trace.func.params) - len(received) - len(cut.values)
        slots = [*self._leaves.parameters[:count], *received]
        if section.step or len(self._sections) > 1:
            optional = set(slots)
        else:  # A function may capture a whole dict of arrays and use one.
            optional = set(self._captured) if len(self._captured) > _FEW_CAPTURES else set()
        func, inputs = _without_unused(trace.func, slots, optional)
        shapes = writer.formula(tuple_of(tuple_of(map(writer.source, value.shape)) for value in cut.values))
        written = tuple([slots[position] for position in trace.written])
        return Launch(trace, func, inputs, tuple(section.outputs), written, shapes, cut.raises_late)


def _all_of(checks: Sequence[Check]) -> str:
    return " and ".join(check.test for check in checks) or "True"


def _without_unused(
    func: PrimFunc, slots: Sequence[int], optional: set[int]
) -> tuple[PrimFunc, tuple[int, ...]]:
    """Drops the inputs among `optional` that the kernel neither uses nor takes a size from."""
    used = set(func.body.free | func.body.writes)
    kept = list(range(len(slots), len(func.params)))
    # A shape names only sizes of earlier parameters, or its own.
    for position in reversed(range(len(func.params))):
        param = func.params[position]
        names = {param.storage, *param.free} if isinstance(param, Buffer) else {param}
        if position >= len(slots) or slots[position] not in optional or not used.isdisjoint(names):
            used |= names
            if position < len(slots):
                kept.append(position)
    if len(kept) == len(func.params):
        return func, tuple(slots)
    kept.sort()
    params = tuple([func.params[k] for k in kept])
    sizes = tuple([size for size in func.sizes if size in used])
    return replace(func, params=params, sizes=sizes), tuple([slots[k] for k in kept if k < len(slots)])
