"""Where numpy's dispatch does not reach: methods that are not traced, and real arrays that meet stand-ins."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import kinds, passing
from jittir.dispatch.evaluator.instructions import Retrace
from jittir.errors import TraceError
from jittir.trace import Traced, current_graph
from jittir.trace.host import name_of
from jittir.trace.operands import as_traced, stand_in_among
from jittir.trace.refusals import not_traced

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_READING_METHODS = ("clip", "dot", "repeat", "take")
_WRITING_METHODS = ("fill",)
_RESHAPING_METHODS = ("resize", "setflags", "__setstate__")
"""These change the array object itself, and a host step is given another one."""


def made(run: Evaluation, result: Any) -> Any:
    """Notes where a real array comes from. It is a stand-in instead if an earlier trace needed that."""
    is_array = type(result) is np.ndarray and result.flags.writeable
    if not is_array or id(_owner(result)) in run.origins or run.heap.outsider(result):
        return result
    if run.site() in run.memory.traced_arrays and (graph := current_graph()):
        return as_traced(graph.program, result)
    run.origins[id(_owner(result))] = result, run.site()
    return result


def _owner(array: np.ndarray[Any, Any]) -> Any:
    return array if array.base is None else array.base


def before_write(run: Evaluation, array: Any, *operands: Any) -> None:
    """Asks for another trace if a real array is about to be written with what only a kernel knows."""
    if type(array) is np.ndarray and _has_stand_ins(run, operands):
        _require_traced(run, array)


def _require_traced(run: Evaluation, array: np.ndarray[Any, Any]) -> None:
    if (origin := run.origins.get(id(_owner(array)))) and origin[1] not in run.memory.traced_arrays:
        run.memory.traced_arrays.add(origin[1])
        raise Retrace


def _has_stand_ins(run: Evaluation, operands: Sequence[Any]) -> bool:
    return passing.survey(run, operands).stand_ins and stand_in_among(operands) is not None


def traced_for(run: Evaluation, array: Any, *operands: Any) -> Any:
    """A stand-in for a real array if the operands hold one, which numpy would not look for there."""
    if type(array) is not np.ndarray or not _has_stand_ins(run, operands):
        return array
    found = stand_in_among(operands)
    assert found is not None
    return as_traced(found.program, array)


def after_read(run: Evaluation, array: Any, result: Any) -> None:
    """A traced view of a real array would not see later writes to that, nor pass its own on."""
    if type(array) is np.ndarray and issubclass(type(result), Traced) and result.parent is not None:
        _require_traced(run, array)


def method_for(run: Evaluation, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The stand-in's method in place of a real array's, if the call needs that. Otherwise None."""
    array, name, operands = method.__self__, method.__name__, [*args, *kwargs.values()]
    if name in _WRITING_METHODS:
        before_write(run, array, *operands)
    traced = traced_for(run, array, *operands) if name in _READING_METHODS else array
    return None if traced is array else Method(traced, name)


class Method:
    """A method of a stand-in. If a call of it cannot be traced, the real object's method is a host step."""

    def __init__(self, owner: Any, name: str) -> None:
        self.__self__, self.__name__ = owner, name

    def call(self, run: Evaluation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        owner, name = self.__self__, self.__name__
        found = passing.survey(run, [*args, *kwargs.values()])
        real = getattr(owner.__class__, name)
        if not found.is_data:
            raise found.refusal(real)
        if hasattr(object, name) and name not in vars(operator):  # The stand-in would describe itself.
            raise not_traced(name_of(real))
        try:
            return run.traced(lambda: getattr(owner, name)(*args, **kwargs))
        except TraceError as error:
            if name in _RESHAPING_METHODS:
                raise
            is_pure, reason = kinds.is_pure_method(real), run.unless_final(error)
            return run.host_step(real, (owner, *args), kwargs, is_pure=is_pure, reason=reason)
