"""Models of `copy.copy` and `copy.deepcopy`, which would otherwise copy the insides of a stand-in."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import attributes, kinds, objects
from jittir.dispatch.evaluator.heap import Unread
from jittir.dispatch.evaluator.reads import ABSENT
from jittir.dispatch.values import token
from jittir.trace.refusals import refusal

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_PICKLING_METHODS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__getnewargs__")


def shallow(run: Evaluation, value: Any) -> Any:
    if method := objects.special(run, value, "__copy__"):
        return run.call(method, value)
    return copy.copy(value) if run.is_real else _copied(run, value, lambda part: part, {})


def deep(run: Evaluation, value: Any, memo: dict[int, Any] | None = None) -> Any:
    if run.is_real:
        return copy.deepcopy(value, memo)
    copies: dict[int, Any] = {}

    def part_copied(part: Any) -> Any:
        if memo is not None or objects.special(run, part, "__deepcopy__"):
            raise _not_copied(part)
        if id(part) not in copies:
            copies[id(part)] = _copied(run, part, part_copied, copies)
        return copies[id(part)]

    return part_copied(value)


def _copied(run: Evaluation, value: Any, part_copied: Callable[[Any], Any], copies: dict[int, Any]) -> Any:
    """A container enters `copies` before its items do, since those may lead back to it."""
    kind = type(value)
    run.use(value)
    if isinstance(value, np.ndarray) and attributes.type_of(run, value) is np.ndarray:
        return value.copy("K")
    if (
        token(value) is not None
        or kind is Unread
        or kinds.is_symbolic_number(value)
        or kinds.is_immutable(value)
    ):
        return value
    if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return tuple.__new__(kind, map(part_copied, value))
    if kind in (list, set, dict, OrderedDict):
        twin: Any = copies.setdefault(id(value), kind())
        if isinstance(twin, dict):
            twin.update({part_copied(key): part_copied(item) for key, item in run.heap.fill(value).items()})
        else:
            (twin.extend if kind is list else twin.update)(map(part_copied, run.heap.fill(value)))
        return twin
    is_custom = any(objects.special(run, value, name) for name in _PICKLING_METHODS)
    if (
        not kinds.is_user_object(value)
        or is_custom
        or run.heap.class_attribute(kind, "__slots__") not in (ABSENT, ())
    ):
        raise _not_copied(value)
    twin = copies[id(value)] = run.call(kind.__new__, kind)
    vars(twin).update(
        {name: part_copied(part) for name, part in run.heap.fill(run.heap.instance_dict(value)).items()}
    )
    return twin


def _not_copied(value: Any) -> Exception:
    return refusal(f"copying a {value.__class__.__name__} cannot be traced", "copy it outside")
