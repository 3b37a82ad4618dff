"""The specializations for one kind of call, and the policy that says which sizes are symbolic.

(480, 640, 3)     static
(720, 640, 3)     (h, 640, 3)
(720, 960, 3)     (h, w, 3), which answers every later size; the first still gets its static code
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from jittir.cost.tuning import current_tuning
from jittir.dispatch.specialization import CompiledTrace, Place, Plan, Request, Sizes
from jittir.support.tables import BoundedTable

MAX_SPECIALIZATIONS = 64
_MAX_PLANS = 1024

_CAUTIOUS_WIDENINGS = 2
"""After this many traces for changed sizes, every size that is not short is made symbolic at once."""


class Traces:
    """`find` is safe on any thread. The other methods need the function's lock."""

    def __init__(self, dynamic: bool | None) -> None:
        self._dynamic = dynamic
        self._first: Sizes | None = None
        self._symbolic: frozenset[Place] = frozenset()
        self._widenings = 0
        self.specializations: tuple[CompiledTrace, ...] = ()
        """In the order to try them: the static ones, then the others, each newest first."""
        self._plans: BoundedTable[Sizes, Plan] = BoundedTable(_MAX_PLANS)

    def find(self, request: Request) -> Plan | None:
        sizes = request.sizes
        plan = self._plans.get(sizes)
        if plan is not None and plan.specialization.has_values_of(request.leaves):
            return plan
        for specialization in self.specializations:
            if specialization.has_values_of(request.leaves) and (plan := specialization.plan(sizes)):
                return self._plans.remember(sizes, plan)
        return None

    def without_code(self) -> Traces:
        """A copy that another process can use."""
        twin = copy(self)
        portable = [each for each in self.specializations if not each.unseen]
        twin.specializations = tuple([replace(each, kernel=None) for each in portable])
        twin._plans = BoundedTable(_MAX_PLANS)
        return twin

    def symbolic_for(self, request: Request) -> frozenset[Place]:
        """The sizes to make symbolic in a trace for `request`."""
        sizes = request.sizes
        places = [(leaf, axis) for leaf, shape in enumerate(sizes) for axis in range(len(shape))]
        if self._dynamic is False:
            return frozenset()
        first = self._first or sizes
        symbolic = self._symbolic.union([(k, axis) for k, axis in places if sizes[k][axis] != first[k][axis]])
        # A captured array is a table or a vector of weights, whose shape belongs to the code.
        passed = [(leaf, axis) for leaf, axis in places if not request.is_captured(leaf)]
        if self._dynamic:
            return symbolic.union(passed)
        if symbolic != self._symbolic and self._widenings >= _CAUTIOUS_WIDENINGS:
            is_short = current_tuning().is_short
            return symbolic.union(
                [(k, a) for k, a in passed if request.is_array(k) and not is_short(sizes[k][a])]
            )
        return symbolic

    def add(self, specialization: CompiledTrace, sizes: Sizes, symbolic: frozenset[Place]) -> None:
        """`symbolic` is what `symbolic_for` said. It is stored only now, so a failed trace has no effect."""
        self._first = self._first or sizes
        self._widenings += symbolic != self._symbolic
        self._symbolic = symbolic
        kept = self.specializations
        if len(kept) >= MAX_SPECIALIZATIONS:
            # Drop the oldest static trace if most are static, and otherwise the oldest symbolic one.
            static = sum(not each.symbolic for each in kept)
            oldest = kept[static - 1 if 2 * static > len(kept) else -1]
            kept = tuple([each for each in kept if each is not oldest])
            self._plans = BoundedTable(_MAX_PLANS)
        self.specializations = tuple(sorted([specialization, *kept], key=lambda each: bool(each.symbolic)))
