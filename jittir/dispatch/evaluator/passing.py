"""What has to be known about values before code that the evaluator cannot follow is given them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import kinds, objects
from jittir.dispatch.evaluator.heap import Unread
from jittir.dispatch.evaluator.reads import constant_key
from jittir.dispatch.values import Wrapper, token
from jittir.errors import TraceError
from jittir.trace import Size
from jittir.trace.host import name_of
from jittir.trace.refusals import refusal

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


@dataclass(slots=True)
class Survey:
    """What some arguments hold, at any depth."""

    stand_ins: bool = False
    arrays: bool = False
    """Real ones, which are constants of the trace."""
    code: bool = False
    """Functions, classes or modules that are not known to be pure."""
    shared: bool = False
    """Containers that a host step would get a copy of, where a change to them has to be seen."""
    opaque: Any = None
    """An object from outside whose state only C code can see."""
    instance: Any = None
    """An object whose class is written in Python."""
    made: Any = None
    """An object made in this call whose state only C code can see."""

    @property
    def is_data(self) -> bool:
        return not self.code and self.instance is None and self.opaque is None and self.made is None

    def refusal(self, callee: Any) -> TraceError:
        culprit = next((each for each in (self.instance, self.opaque, self.made) if each is not None), None)
        what = "a function" if culprit is None else f"a {type(culprit).__name__}"
        return refusal(
            f"what {name_of(callee)} does with {what} cannot be followed", "pass it arrays and numbers"
        )


def survey(run: Evaluation, values: Iterable[Any]) -> Survey:
    """Also fills every shadow in the values, since C code is about to look at them."""
    found, pending, seen = Survey(), list(values), set()
    for value in pending:
        kind = type(value)
        if id(value) in seen or token(value) is not None:
            continue
        seen.add(id(value))
        run.use(value)
        if kind is Unread:
            value.look()
        elif kind is np.ndarray and not run.is_opaque(value):
            found.arrays = True
        elif kind is Callback or kind is Items:
            found.code = True
        elif kinds.is_stand_in(value):
            found.stand_ins |= (
                kinds.is_symbolic(value) or value.__class__ is not kind or hasattr(value, "program")
            )
        elif issubclass(kind, _VIEWS) and run.is_opaque(value):
            found.opaque = value
        elif kind is slice:
            pending += [value.start, value.stop, value.step]
        elif kinds.is_container(value) or issubclass(
            kind, (tuple, frozenset, *_VIEWS, *kinds.FROZEN_MAPPINGS)
        ):
            if any(objects.special(run, value, f"__{name}__") for name in ("getitem", "iter", "len", "eq")):
                found.instance = value
            elif isinstance(run.heap.fill(value), Mapping):
                pending += [*value, *value.values()]
            else:
                pending += value
            found.shared |= kinds.is_container(value) and (
                kind not in (list, dict) or bool(run.heap.outsider(value))
            )
        elif kind is MethodType:
            found.code |= not kinds.is_pure(value)
            pending.append(value.__self__)
        elif kinds.is_user_object(value):
            found.instance = value
        elif run.is_opaque(value) and not issubclass(kind, (ModuleType, FunctionType, partial, Wrapper)):
            found.opaque = value
        elif callable(value) or kind is ModuleType:
            run.heap.pin(value)
            found.code |= not kinds.is_pure(value)
        elif kinds.has_hidden_state(value):
            found.made = value
    return found


class Callback:
    """A function of the user's in the hands of C code or of jittir. Calling it evaluates it."""

    def __init__(self, run: Evaluation, function: Any) -> None:
        self._run, self.__wrapped__ = run, function
        self.__name__ = getattr(function, "__name__", "function")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._run.call(self.__wrapped__, *args, **kwargs)
        found = survey(self._run, [result])
        if (found.instance is not None or found.opaque is not None) and not self._run.is_real:
            raise refusal(f"{self.__name__} gives an object to code that cannot be followed", "use a loop")
        return result


class Items:
    """An iterator in the hands of C code, which must not find an object of the user's in it."""

    def __init__(self, run: Evaluation, iterator: Iterator[Any]) -> None:
        self._next = Callback(run, partial(next, iterator))

    def __iter__(self) -> Items:
        return self

    def __next__(self) -> Any:
        return self._next()


def concrete(run: Evaluation, value: Any) -> Any:
    """`value` with real numbers for the stand-ins of numbers in it. The trace then holds only for those."""
    kind = type(value)
    if kind is Size:
        return int(value)
    if kinds.is_symbolic_number(value):
        return run.value_of(value)
    if kind is slice:
        return slice(*concrete(run, (value.start, value.stop, value.step)))
    if kind in (tuple, list, dict) and constant_key(value) is None and survey(run, [value]).stand_ins:
        items = [concrete(run, item) for item in (value.values() if kind is dict else value)]
        return dict(zip(value, items, strict=True)) if kind is dict else kind(items)
    return value
