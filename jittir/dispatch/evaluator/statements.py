"""The statements that take several operations on objects: import, unpacking, raise, with, match, def."""

from __future__ import annotations

import builtins
import inspect
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextvars import Context
from importlib.util import resolve_name
from itertools import islice
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import attributes, objects
from jittir.dispatch.evaluator.reads import ABSENT, field, raises_on_float_errors
from jittir.trace.forms import load_forms
from jittir.trace.refusals import refusal

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_SEQUENCE_FLAG, _MAPPING_FLAG, _MATCHES_ITSELF_FLAG = 1 << 5, 1 << 6, 1 << 22


def global_value(run: Evaluation, function: FunctionType, name: str) -> Any:
    value = run.heap.item(run.heap.field(function, "__globals__"), name)
    if value is ABSENT and field(function, "__builtins__") is vars(builtins):
        value = run.heap.item(run.heap.builtins(), name)
    if value is ABSENT:
        raise NameError(f"name {name!r} is not defined")
    return value


def import_name(run: Evaluation, function: FunctionType, name: str, names: Any, level: int) -> Any:
    if level:
        name = resolve_name("." * level + name, global_value(run, function, "__package__"))
    module = import_module(run, name, names)
    return module if names else run.heap.module(name.partition(".")[0])


def import_module(run: Evaluation, name: str, names: Any = ()) -> Any:
    """The import is real, since a second one has no effect. It runs outside the trace's context."""
    try:
        Context().run(__import__, name, {}, {}, names)
    except ImportError as error:
        run.heap.module(name)
        raise run.vouch(error) from None
    load_forms()
    return run.heap.module(name)


def unpack(run: Evaluation, value: Any, before: int, after: int | None) -> list[Any]:
    """`after` is the number of targets that follow a starred one, if there is one."""
    iterator = objects.iterate(run, value)
    items = list(islice(iterator, before + 1) if after is None else iterator)
    if len(items) < before + (after or 0):
        raise run.vouch(ValueError(f"not enough values to unpack (expected {before}, got {len(items)})"))
    if after is not None:
        return [*items[:before], items[before : len(items) - after], *items[len(items) - after :]]
    if len(items) > before:
        raise run.vouch(ValueError(f"too many values to unpack (expected {before})"))
    return items


def raised(run: Evaluation, error: Any = ABSENT, cause: Any = ABSENT) -> BaseException:
    if error is ABSENT:
        return run.handled or RuntimeError("No active exception to reraise")
    error, cause = (run.call(each) if isinstance(each, type) else each for each in (error, cause))
    if run.heap.outsider(error) or not isinstance(error, BaseException):
        raise refusal("what is raised here is not an exception made in this call", "raise a new one")
    if cause is not ABSENT:
        error.__cause__ = cause
    return run.vouch(error)


def context_method(run: Evaluation, manager: Any, name: str) -> Any:
    """`__enter__` or `__exit__`, bound to the manager."""
    if type(manager) in (np.errstate, warnings.catch_warnings) and not run.heap.outsider(manager):
        return _Setting(run, manager).enter if name == "__enter__" else _Setting(run, manager).leave
    if method := objects.special(run, manager, name):
        return MethodType(method, manager)
    if run.is_real:
        return getattr(manager, name)
    raise refusal(
        f"`with` on a {manager.__class__.__name__} cannot be traced", "move it outside the jitted function"
    )


class _Setting:
    """A context that only changes what is warned about. It is really entered, and left if the trace fails."""

    def __init__(self, run: Evaluation, manager: Any) -> None:
        self._run, self._manager = run, manager

    def enter(self) -> Any:
        log = self._manager.__enter__()
        self._run.settings.append(self._manager)
        if (log is not None or raises_on_float_errors()) and not self._run.is_real:
            raise refusal(
                "compiled code neither raises nor records floating-point errors and warnings",
                "test the result with np.isfinite",
            )
        return log

    def leave(self, *_: object) -> None:
        self._run.settings.remove(self._manager)
        self._manager.__exit__(*sys.exc_info())


def is_sequence(run: Evaluation, subject: Any) -> bool:
    return bool(attributes.type_of(run, subject).__flags__ & _SEQUENCE_FLAG)


def is_mapping(run: Evaluation, subject: Any) -> bool:
    return bool(attributes.type_of(run, subject).__flags__ & _MAPPING_FLAG)


def match_keys(run: Evaluation, subject: Any, keys: tuple[Any, ...]) -> tuple[Any, ...] | None:
    missing, values = object(), []
    for key in keys:
        values.append(run.call(attributes.get(run, subject, "get"), key, missing))
        if values[-1] is missing:
            return None
    return tuple(values)


def match_class(
    run: Evaluation, count: int, subject: Any, kind: type, names: tuple[str, ...]
) -> tuple[Any, ...] | None:
    if not run.call(isinstance, subject, kind):
        return None
    values = []
    positional = attributes.find(run, kind, "__match_args__") if count else ()
    if positional is ABSENT and count == 1 and kind.__flags__ & _MATCHES_ITSELF_FLAG:
        values.append(subject)
    elif positional is ABSENT or len(positional) < count:
        raise TypeError(f"{kind.__name__}() does not accept {count} positional sub-patterns")
    else:
        names = (*positional[:count], *names)
    for name in names:
        values.append(attributes.find(run, subject, name))
        if values[-1] is ABSENT:
            return None
    return tuple(values)


def bind(
    run: Evaluation, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    """The values of a function's parameters, in the order of its variables. Defaults are read if used."""
    code = function.__code__
    count, names = code.co_argcount, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    values, extra = [*args[:count], *[ABSENT] * (len(names) - min(count, len(args)))], {}
    is_valid = len(args) <= count or bool(code.co_flags & inspect.CO_VARARGS)
    for name, value in kwargs.items():
        if name in names[code.co_posonlyargcount :]:
            is_valid &= values[names.index(name)] is ABSENT
            values[names.index(name)] = value
        else:
            is_valid &= bool(code.co_flags & inspect.CO_VARKEYWORDS)
            extra[name] = value
    for position, name in enumerate(names):
        if values[position] is ABSENT and position < count:
            values[position] = run.heap.default(function, position - count)
        elif (
            values[position] is ABSENT
            and (defaults := run.heap.field(function, "__kwdefaults__")) is not None
        ):
            values[position] = run.heap.item(defaults, name)
    if not is_valid or any(value is ABSENT for value in values):
        inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        raise TypeError(f"{function.__name__}() got the wrong arguments")
    values += [tuple(args[count:])] if code.co_flags & inspect.CO_VARARGS else []
    return values + ([extra] if code.co_flags & inspect.CO_VARKEYWORDS else [])
