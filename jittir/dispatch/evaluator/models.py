"""Models of the built-ins that could tell a stand-in or a shadow from the real thing, or that call back.

A model takes the evaluation and the arguments. It returns NotImplemented to leave the call to `calls`.
"""

from __future__ import annotations

import collections
import copy
import importlib
import itertools
import logging
import operator
import re
import sys
import typing
import warnings
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from random import Random
from types import FunctionType, MethodType, SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import (
    attributes,
    calls,
    containers,
    copying,
    kinds,
    loops,
    objects,
    passing,
    statements,
)
from jittir.dispatch.evaluator.heap import Unread
from jittir.dispatch.evaluator.instructions import Deferred
from jittir.dispatch.evaluator.reads import ABSENT, Source
from jittir.dispatch.trees import has_part
from jittir.trace import Size
from jittir.trace.forms import form_of
from jittir.trace.refusals import refusal
from jittir.trace.sequences import SymbolicRange

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_SINGLE_DISPATCH = "singledispatch.<locals>.dispatch"
_LOGGING = ("debug", "info", "warning", "error", "critical", "exception", "log")


def call(run: Evaluation, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if model := _MODELS.get(id(callee)):
        return model(run, *args, **kwargs)
    if callee is getattr(sys.modules.get("numpy.random"), "default_rng", ABSENT):
        return _default_rng(run, *args, **kwargs)
    if type(callee) is FunctionType and callee.__code__.co_qualname == _SINGLE_DISPATCH and not run.is_real:
        run.heap.pin(callee)
        return _asked_in_each_call(run, callee, *args)
    if type(callee) is MethodType and callee.__func__ is Random.choice and len(args) == 1:
        return _choice(run, callee.__self__, *args)
    if type(callee) in kinds.BOUND_BUILTINS:
        return _builtin_method(run, callee, args, kwargs)
    if type(callee) in (FunctionType, MethodType) and kinds.module_of(callee) == "logging":
        if callee.__name__ == "isEnabledFor" and not run.is_real:
            return _asked_in_each_call(run, callee, *args)
        return _log(run, callee, *args, **kwargs) if callee.__name__ in _LOGGING else NotImplemented
    return NotImplemented


def _asked_in_each_call(run: Evaluation, query: Any, *args: Any) -> Any:
    """The answer to a query without effects is a place like any other."""
    return run.heap.read(Source(None, "constant", query).then("cached", (args, ())), query(*args))


def _choice(run: Evaluation, generator: Any, items: Any) -> Any:
    """Draws a position, which takes the same bits, so that the function gets the very object."""
    if type(generator) is not Random or type(items) not in (list, tuple):
        return NotImplemented
    if not has_part(tuple(run.heap.fill(items)), _has_identity):
        return NotImplemented  # One kernel serves every number.
    return objects.subscript(run, "getitem", items, run.call(generator.randrange, len(items)))


def _has_identity(value: Any) -> bool:
    return not isinstance(value, tuple | str | bytes | int | float | np.generic | None)


def _cached_property(run: Evaluation, descriptor: Any, owner: Any, kind: type | None = None) -> Any:
    """Python 3.11's own takes a lock."""
    if owner is None:
        return descriptor
    value = run.call(attributes.get(run, descriptor, "func"), owner)
    run.heap.set_item(run.heap.instance_dict(owner), attributes.get(run, descriptor, "attrname"), value)
    return value


def _builtin_method(run: Evaluation, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    owner, name = method.__self__, method.__name__
    if name == "__new__" and (
        owner in (object, dict, tuple, SimpleNamespace) or issubclass(owner, BaseException)
    ):
        return method(*args[:1], *[run.call(tuple, each) if owner is tuple else each for each in args[1:]])
    if type(owner) is ContextVar and name == "get" and (outsider := run.heap.outsider(owner)):
        value = run.heap.read(outsider.source.then("context"), owner.get(ABSENT))
        return run.vouched(method, *args) if value is ABSENT else value
    if getattr(method, "__objclass__", None) in (object, SimpleNamespace, dict, BaseException):
        if name == "__getattribute__":
            return attributes.generic_get(run, owner, *args)
        if name in ("__setattr__", "__delattr__"):
            return attributes.generic_assign(run, owner, args[0], args[1] if args[1:] else ABSENT)
        if name == "__init__" and method.__objclass__ is object:
            return method(*args, **kwargs)
    if owner is itertools.chain and name == "from_iterable":
        return method(objects.iterate(run, each) for each in objects.iterate(run, args[0]))
    if isinstance(owner, type) and owner in (dict, int, float, bytes):
        return calls.call_pure(run, method, args, kwargs, may_step=False)
    return NotImplemented


def _isinstance(run: Evaluation, value: Any, expected: Any) -> bool:
    if type(expected) is tuple or type(expected) is UnionType or typing.get_origin(expected) is typing.Union:
        options = expected if type(expected) is tuple else typing.get_args(expected)
        return any(_isinstance(run, value, option) for option in options)
    kind = attributes.type_of(run, value)
    if getattr(expected, "_is_runtime_protocol", False) and getattr(expected, "_is_protocol", False):
        members = vars(typing)["_get_protocol_attrs"](expected)
        return all(_hasattr(run, value, name) for name in sorted(members))
    check = objects.special(run, expected, "__instancecheck__") if isinstance(expected, type) else None
    if check and check is not vars(ABCMeta)["__instancecheck__"]:
        return objects.truth(run, run.call(check, expected, value))
    return bool(run.vouched(issubclass, kind, expected))


def _type(run: Evaluation, value: Any, *more: Any) -> Any:
    return NotImplemented if more else attributes.type_of(run, value)


def _callable(run: Evaluation, value: Any) -> bool:
    return run.heap.class_attribute(attributes.type_of(run, value), "__call__") is not ABSENT


def _getattr(run: Evaluation, owner: Any, name: str, *default: Any) -> Any:
    value = (attributes.find if default else attributes.get)(run, owner, name)
    return default[0] if value is ABSENT else value


def _hasattr(run: Evaluation, owner: Any, name: str) -> bool:
    if kinds.is_symbolic(owner) or type(owner) is SymbolicRange:
        return hasattr(attributes.type_of(run, owner), name)
    return attributes.find(run, owner, name) is not ABSENT


def _vars(run: Evaluation, *owner: Any) -> Any:
    return attributes.get(run, owner[0], "__dict__") if owner else NotImplemented


def _super(run: Evaluation, *args: Any) -> Any:
    if not args:
        frame = run.frames[-1]
        cell = frame.variables[frame.code.co_freevars.index("__class__") - len(frame.code.co_freevars)]
        first = frame.variables[0]
        if frame.code.co_varnames[0] in frame.code.co_cellvars:
            first = first.cell_contents
        args = run.heap.field(cell, "cell_contents"), first.load() if type(first) is Deferred else first
    return super(*args)


def _len(run: Evaluation, value: Any) -> Any:
    if method := objects.special(run, value, "__len__"):
        return run.call(method, value)
    if kinds.is_container(value):
        return containers.length(run, value)
    if not hasattr(value.__class__, "__len__"):
        raise run.vouch(TypeError(f"object of type {value.__class__.__name__!r} has no len()"))
    return len(value) if issubclass(type(value), tuple) else NotImplemented


def _next(run: Evaluation, iterator: Any, *default: Any) -> Any:
    run.use(iterator)
    method = objects.special(run, iterator, "__next__")
    if not method and run.is_opaque(iterator):
        return NotImplemented
    try:
        return run.call(method, iterator) if method else next(iterator)
    except StopIteration as stop:
        if not default:
            raise run.vouch(stop) from None
        return default[0]


def _converting(function: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """For `float(x)` and its kin, which call a special method of an object of the user's."""

    def model(run: Evaluation, *args: Any, **kwargs: Any) -> Any:
        for name in names if args and kinds.is_user_object(args[0]) else ():
            if method := objects.special(run, args[0], name):
                if name == "__format__":
                    return run.call(method, args[0], *(args[1:] or [""]))
                return run.call(method, *(args[:1] if function is format else args), **kwargs)
        return NotImplemented

    return model


def _iterating(function: Callable[..., Any]) -> Callable[..., Any]:
    def iterable(run: Evaluation, value: Any) -> Any:
        if function is reversed and (method := objects.special(run, value, "__reversed__")):
            return list(objects.iterate(run, run.call(method, value)))[::-1]
        is_special = objects.special(run, value, "__iter__") or objects.special(run, value, "__getitem__")
        if is_special or run.is_opaque(value) or id(value) in run.foreign:
            iterator = objects.iterate(run, value)
            return list(iterator) if function is reversed else iterator
        run.use(value)
        return run.heap.iterable(value)

    def model(run: Evaluation, *args: Any, **kwargs: Any) -> Any:
        args = tuple([iterable(run, each) for each in args])
        kwargs = {name: iterable(run, each) for name, each in kwargs.items()}
        if function is list and len(args) == 1 and (made := loops.listed(run, args[0])) is not NotImplemented:
            return made
        form = None if run.is_real else form_of(function)
        if form and (result := run.traced(form, *args, **kwargs)) is not NotImplemented:
            return result
        if function is itertools.islice:
            args = (args[0], *passing.concrete(run, args[1:]))
        return run.traced(function, *args, **kwargs)

    return model


def _map(run: Evaluation, function: Any, *iterables: Any) -> Iterator[Any]:
    return map(partial(run.call, function), *[objects.iterate(run, each) for each in iterables])


def _filter(run: Evaluation, function: Any, iterable: Any) -> Iterator[Any]:
    def keeps(item: Any) -> bool:
        return objects.truth(run, item if function is None else run.call(function, item))

    return filter(keeps, objects.iterate(run, iterable))


def _sum(run: Evaluation, iterable: Any, start: Any = 0) -> Any:
    items = list(objects.iterate(run, iterable))
    if all(type(item) in (int, float, bool) for item in (start, *items)):
        return sum(items, start)  # From 3.12 on this is more exact than adding one at a time.
    for item in items:
        start = objects.binary(run, "+", start, item)
    return start


def _import_module(run: Evaluation, name: str, package: str | None = None) -> Any:
    return statements.import_module(run, importlib.util.resolve_name(name, package))


def _shown(run: Evaluation, value: Any) -> Any:
    """What to print for a value. It leaves no guard, and holds no stand-in that a log record could keep."""
    kind = type(value)
    if kind is Size:
        return value.program.guards.show((value.index,))[0]
    if kinds.is_symbolic(value):
        return _Text(f"<traced {value.dtype}{list(_shown(run, value.shape))}>")
    if (kind is Unread or run.heap.unfilled(value)) and (outsider := run.heap.outsider(value)):
        return outsider.real
    if kind is dict:
        return {key: _shown(run, item) for key, item in value.items()}
    return kind([_shown(run, item) for item in value]) if kind in (tuple, list) else value


class _Text(str):
    __slots__ = ()
    __repr__ = str.__str__


def _print(run: Evaluation, *args: Any, file: Any = None, **kwargs: Any) -> None:
    if not (run.is_real or file is None or file is sys.stdout or file is sys.stderr):
        raise refusal("printing to a file is an effect that cannot be compiled", "print outside")
    print(*_shown(run, args), file=file, **kwargs)


def _log(run: Evaluation, method: Any, *args: Any, **kwargs: Any) -> Any:
    shown = list(_shown(run, args))
    if any(type(each) is _Text for each in shown):
        shown = [
            re.sub(r"%[-+ #0-9.]*[dieEfgG]", "%s", each) if type(each) is str else each for each in shown
        ]
    return method(*shown, **_shown(run, kwargs))


def _warn(run: Evaluation, message: Any, category: Any = None, stacklevel: int = 1, **_: Any) -> None:
    frame = run.frames[-min(max(stacklevel, 1), len(run.frames))]
    warnings.warn_explicit(message, category or UserWarning, frame.code.co_filename, frame.line)


def _filtering(function: Callable[..., Any]) -> Callable[..., Any]:
    def model(run: Evaluation, action: str, *args: Any, **kwargs: Any) -> Any:
        is_undone = any(type(each) is warnings.catch_warnings for each in run.settings)
        if not run.is_real and (action == "error" or not is_undone):
            raise refusal("this change to the warning filters cannot be compiled", "make it outside")
        return function(action, *args, **kwargs)

    return model


def _directly(function: Any) -> Callable[..., Any]:
    return lambda run, *args, **kwargs: run.vouched(function, *args, **kwargs)


def _default_rng(run: Evaluation, seed: Any = None) -> Any:
    return seed if isinstance(seed, np.random.Generator) else NotImplemented


def _apply_along_axis(run: Evaluation, *args: Any, **kwargs: Any) -> Any:
    if (
        run.is_real
        or len(args) < 3
        or not kinds.is_symbolic(args[2])
        or not np.ndim(args[2])
        or not args[2].size
    ):
        return NotImplemented
    return run.evaluate(typing.cast(FunctionType, _for_each_row), args, kwargs)


def _for_each_row(function: Any, axis: int, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`np.apply_along_axis` as a loop that can stay one. It is evaluated like code of the user's."""
    rows, results = np.moveaxis(array, axis, -1), []
    for index in np.ndindex(rows.shape[:-1]):
        result = np.array(function(rows[(*index, ...)], *args, **kwargs))
        results.append(result)
    stacked = np.asarray(results, results[0].dtype, "C")
    outer, inner, axis = rows.ndim - 1, stacked.ndim - 1, axis % array.ndim
    order = (*range(axis), *range(outer, outer + inner), *range(axis, outer))
    return stacked.reshape(rows.shape[:-1] + stacked.shape[1:]).transpose(order)


def _operator(symbol: str) -> Callable[..., Any]:
    return lambda run, left, right: objects.binary(run, symbol, left, right)


_BY_CALLEE: dict[Any, Callable[..., Any]] = {
    isinstance: _isinstance,
    type: _type,
    callable: _callable,
    getattr: _getattr,
    hasattr: _hasattr,
    setattr: attributes.assign,
    delattr: lambda run, owner, name: attributes.assign(run, owner, name, ABSENT),
    vars: _vars,
    globals: lambda run: run.frames[-1].globals,
    super: _super,
    len: _len,
    bool: lambda run, value=False: objects.truth(run, value),
    iter: lambda run, value, *more: NotImplemented if more else objects.iterate(run, value),
    next: _next,
    dict: containers.new_dict,
    map: _map,
    filter: _filter,
    sum: _sum,
    any: lambda run, items: any(objects.truth(run, each) for each in objects.iterate(run, items)),
    all: lambda run, items: all(objects.truth(run, each) for each in objects.iterate(run, items)),
    cached_property.__get__: _cached_property,
    vars(collections)["_count_elements"]: containers.count_elements,
    print: _print,
    warnings.warn: _warn,
    importlib.import_module: _import_module,
    typing.cast: lambda run, kind, value: value,
    operator.getitem: lambda run, owner, key: objects.subscript(run, "getitem", owner, key),
    operator.add: _operator("+"),
    operator.mul: _operator("*"),
    operator.is_: objects.are_identical,
    np.apply_along_axis: _apply_along_axis,
    np.iterable: lambda run, y: y.ndim > 0 if isinstance(y, np.ndarray) else NotImplemented,
    str: _converting(str, "__str__", "__repr__"),
    format: _converting(format, "__format__", "__str__", "__repr__"),
    int: _converting(int, "__int__", "__index__"),
    **{each: _converting(each, f"__{each.__name__}__") for each in (repr, float, abs, round, hash)},
    **{each: _iterating(each) for each in kinds.ITERATING},
    **{each: _directly(each) for each in (*kinds.STORING, issubclass, warnings.catch_warnings)},
    **{each: _filtering(each) for each in (warnings.simplefilter, warnings.filterwarnings)},
    logging.getLogger: lambda run, *name: run.heap.adopt(logging.getLogger(*name)),
    copy.copy: copying.shallow,
    copy.deepcopy: copying.deep,
}
_MODELS = {id(callee): model for callee, model in _BY_CALLEE.items()}
"""By id, since a callee need not be hashable."""
