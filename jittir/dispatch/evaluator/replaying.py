"""Runs a call as plain Python after some of its host steps have had their effects, without repeating those.

The evaluator retraces the way to the last such step, on real values and with every write made at once, and
answers each of the steps from the record. All that follows is left to CPython.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from jittir.dispatch.evaluator import calls
from jittir.dispatch.evaluator.evaluation import Evaluation, Hooks, Memory
from jittir.dispatch.evaluator.heap import Heap
from jittir.dispatch.evaluator.reads import Source
from jittir.dispatch.steps import Taken
from jittir.errors import TraceError

_NEED_THE_FRAME = (super, globals)


def replay(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], taken: Iterable[Taken]) -> Any:
    return _Replay(function, taken).call(function, *args, **kwargs)


class _RealHeap(Heap):
    """To it nothing is from outside, so all is read and written directly."""

    def read(self, source: Source, value: Any) -> Any:
        return value

    def enter(self, source: Source, real: Any, seen: Any) -> Any:
        return seen

    def shadow(self, source: Source, real: Any) -> Any:
        return real

    def source_of_class(self, kind: type) -> Source:
        return Source(None, "constant", kind)

    def set_field(self, owner: Any, name: str, value: Any) -> None:
        self.apply_field(owner, name, value)


class _Replay(Evaluation):
    is_real = True

    def __init__(self, function: Any, taken: Iterable[Taken]) -> None:
        super().__init__(function, (), {}, cast(Hooks, None), Memory())
        self.heap = _RealHeap(lambda source, name, value: value, {})
        self._taken = list(taken)

    def call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        moment = self.moment() if self._taken else None
        for position, step in enumerate(self._taken):
            if step.moment == moment and _is_same(step.callee, callee):
                # The steps that are passed over only read an attribute or an item, which is no call here.
                del self._taken[: position + 1]
                if step.error is not None:
                    raise step.error
                return step.result
        if self._taken or any(callee is each for each in _NEED_THE_FRAME):
            return calls.call(self, callee, args, kwargs)
        return callee(*args, **kwargs)

    def host_step(
        self,
        callee: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        is_pure: bool,
        reason: TraceError | None = None,
        varies: bool = False,
    ) -> Any:
        return callee(*args, **kwargs)


def _is_same(expected: Any, callee: Any) -> bool:
    """A bound method is a new object each time that it is looked up."""
    return callee is expected or (hasattr(expected, "__self__") and expected == callee)
