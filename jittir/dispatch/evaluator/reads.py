"""What a trace read from outside its call, as guards that are checked before each later call.

A guard names a place by the path that leads to it from the function or an argument, and not by the objects
on the way. So no argument is kept alive, a fresh object of the same class passes, and guards can be pickled.
"""

from __future__ import annotations

import builtins
import decimal
import marshal
import pickle
import sys
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from enum import Enum
from functools import lru_cache
from operator import is_
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jittir.dispatch.values import token


class _Absent(Enum):
    ABSENT = 0


ABSENT: Any = _Absent.ABSENT
"""What an empty cell, a missing key or an unset attribute holds."""

FLOAT_SETTINGS: ContextVar[object] = sys.modules["numpy._core._multiarray_umath"]._extobj_contextvar

_STEPS = {
    "function": "function",
    "argument": "(args if type({key}) is int else kwargs)[{key}]",
    "module": "modules.get({key}, ABSENT)",
    "builtins": "builtins",
    "constant": "{key}",
    "errstate": "raises_on_float_errors()",
    "decimal context": "decimal_settings()",
    "item": "get({parent}, {key}, ABSENT)",
    "element": "{parent}[{key}]",
    "length": "{key}.__len__({parent})",
    "keys": "tuple({key}.__iter__({parent}))",
    "dict": "raw({parent}, '__dict__')",
    "field": "field({parent}, {key})",
    "attribute": "getattr({parent}, {key}, ABSENT)",
    "cell": "cell_value({parent})",
    "lookup": "class_attribute({parent}, {key})",
    "context": "{parent}.get(ABSENT)",
    "cached": "{parent}(*{key}[0], **dict({key}[1]))",
}
"""How each step of a path is taken. Only a miss in an `lru_cache` can run code of the user's."""

_FAILS = {
    "same": "{value} is not {expected}",
    "weakly same": "{value} is not {expected}() or {value} is None",
    "named": "portable_name({value}) != {expected}",
    "equal": "not is_unchanged({value}, {expected}[1]) and constant_key({value}) != {expected}[0]",
    "type": "type({value}) is not {expected}",
    "named type": "portable_name(type({value})) != {expected}",
    "array": "{value}.ndim != {expected}[1] or {value}.dtype != {expected}[0]",
    "within": "not -{expected} < {value} < {expected}",
    "alias": "{value} is not {expected}",
    "apart": "{value} is {expected}",
}
"""When each test fails. The named ones stand for "same" and "type" in guards that came from a pickle."""

Found: TypeAlias = Sequence[Any]
"""The objects that one call has at the places that a trace keeps."""


class Source(NamedTuple):
    """A place: one of `_STEPS`, taken from the object at another place."""

    parent: Source | None
    step: str
    key: Any = None

    def then(self, step: str, key: Any = None) -> Source:
        return Source(self, step, key)


class Guard(NamedTuple):
    source: Source
    test: str
    expected: Any
    """For "alias" and "apart", another source. For "equal", the value's key and the value."""


class Reads:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        """In order of reading, so the type of an object is checked before anything in it is."""
        self.names: dict[Source, str] = {}
        self.kept: dict[Source, int] = {}
        """The places whose objects a call needs, with their positions in `Found`."""
        self.captured: list[Source] = []
        self._check: Callable[..., Found] | None = None
        self._is_by_name = False

    def require(self, source: Source, test: str, expected: Any) -> None:
        self.guards.append(Guard(source, test, expected))
        self._check = None

    def keep(self, source: Source) -> int:
        self._check = None
        return self.kept.setdefault(source, len(self.kept))

    def check(self, function: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Found | None:
        """None unless the call would read what the trace did."""
        found = (self._check or self._compile())(function, args, kwargs)
        if isinstance(found, list):
            return None
        if self._is_by_name:
            self._bind_names(function, args, kwargs)
        return found

    def leaves(self, found: Found) -> list[Any]:
        """The captured arrays, changing numbers and random generators, in the order of their reading."""
        values = [found[self.kept[source]] for source in self.captured]
        return [np.asarray(value) if type(value) is np.memmap else value for value in values]

    def why_not(
        self, function: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[str, Any] | None:
        """What differs from the traced call, if anything: its name, and its value now."""
        failure = (self._check or self._compile())(function, args, kwargs)
        if not isinstance(failure, list):
            return None
        (source, test, _), value = self.guards[failure[0]], failure[1]
        name = self.name_of(source)
        return (f"the type of {name}", type(value)) if "type" in test else (name, value)

    def name_of(self, source: Source) -> str:
        """As the code spells it."""
        parent, step, key = source
        if source in self.names or parent is None:
            return self.names.get(source) or (step if key is None else str(getattr(key, "__name__", key)))
        if step == "item" and (parent.step == "builtins" or parent.key == "__globals__"):
            return str(key)
        owner = self.name_of(parent)
        if step in ("field", "attribute", "lookup") or (step == "item" and parent.step == "dict"):
            return f"{owner}.{key}"
        if step in ("item", "element"):
            return f"{owner}[{key!r}]"
        return f"the {step} of {owner}" if step in ("length", "keys") else owner

    def __getstate__(self) -> dict[str, Any]:
        guards = [_by_name(guard) for guard in self.guards]
        return {**vars(self), "guards": guards, "_check": None, "_is_by_name": True}

    def _bind_names(self, *call: Any) -> None:
        """Names are slow to compare, so the objects that have matched them take their place."""
        named = [guard.source for guard in self.guards if guard.test.startswith("named")]
        objects = dict(zip(named, _generated([], named)(*call), strict=True))
        bound = {"named": ("same", lambda value: value), "named type": ("type", type)}
        self.guards = [
            Guard(source, bound[test][0], bound[test][1](objects[source])) if test in bound else guard
            for guard in self.guards
            for source, test, _ in [guard]
        ]
        self._check, self._is_by_name = None, False

    def _compile(self) -> Callable[..., Found]:
        check = self._check = _generated(self.guards, list(self.kept))
        return check


def _generated(guards: Sequence[Guard], kept: Sequence[Source]) -> Callable[..., Any]:
    """A function that gives the objects at `kept`, or a list: the first guard that fails, and what it found.

    It is straight-line Python, which is several times as fast as a loop over the guards. Keys and expected
    values are passed as variables, so none of the user's text becomes code.
    """
    namespace, lines, variables = dict(_HELPERS), [], dict[Source, str]()

    def constant(value: object) -> str:
        namespace[name := f"c{len(namespace)}"] = value
        return name

    def fetch(source: Source) -> str:
        if source not in variables:
            parent = source.parent and fetch(source.parent)
            variables[source] = f"v{len(variables)}"
            value = _STEPS[source.step].format(parent=parent, key=constant(source.key))
            lines.append(f"{variables[source]} = {value}")
        return variables[source]

    for position, (source, test, expected) in enumerate(guards):
        value, fails = fetch(source), _FAILS[test]
        if test == "equal" and type(expected[1]) in (int, str):
            fails = "type({value}) is not {expected}[0][0] or {value} != {expected}[1]"
        other = fetch(expected) if test in ("alias", "apart") else constant(expected)
        lines.append(f"if {fails.format(value=value, expected=other)}: return [{position}, {value}]")
    results = "".join(f"{fetch(source)}, " for source in kept)
    exec("\n ".join(["def check(function, args, kwargs):", *lines, f"return ({results})"]), namespace)
    check: Callable[..., Any] = namespace["check"]
    return check


def constant_key(value: Any) -> Hashable | None:
    """`token`, extended to classes and to tuples and frozen sets of constants."""
    kind = type(value)
    if kind is tuple or kind is frozenset:
        key: Any = kind, tuple(map(constant_key, value))
        return None if None in key[1] else key
    return (type, value) if issubclass(kind, type) else token(value)


def is_unchanged(value: Any, constant: Any) -> bool:
    """A quick test that spares making the key of a long tuple."""
    if value is constant or not (type(value) is type(constant) is tuple):
        return value is constant
    return len(value) == len(constant) and all(map(is_, value, constant))


def cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def field(owner: object, name: str) -> Any:
    """An attribute that the object stores outside its dict, such as a slot or a function's code."""
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return ABSENT


def class_attribute(kind: type, name: str) -> Any:
    """What the class or its first base holds under `name`, before any descriptor has run."""
    for base in kind.__mro__:
        if name in (namespace := base.__dict__):
            return namespace[name]
    return ABSENT


def raises_on_float_errors() -> bool:
    return _raises(FLOAT_SETTINGS.get())


@lru_cache(maxsize=8)
def _raises(settings: object) -> bool:
    """`np.geterr` is too slow for every call. numpy makes a new object whenever a setting changes."""
    return not {"ignore", "warn", "print"}.issuperset(np.geterr().values())


def decimal_settings() -> str:
    """What arithmetic on a `Decimal` depends on. It is text, so that it is guarded as one value."""
    context = decimal.getcontext()
    return f"{context.prec} digits, {context.rounding}, exponents {context.Emin} to {context.Emax}"


def portable_name(value: Any) -> Hashable | None:
    """What another process would know `value` by, or None."""
    if type(value) is CodeType:
        return marshal.dumps(_without_file(value), 2)  # Later versions depend on reference counts.
    if isinstance(value, ModuleType):
        return value.__name__
    module = getattr(value, "__module__", None) or type(value).__module__
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    has_no_state = isinstance(value, type | FunctionType | np.ufunc) or not hasattr(value, "__dict__")
    is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | type | None)
    return (module, name) if name and not is_bound and (has_no_state or module.startswith("numpy")) else None


def _without_file(code: CodeType) -> CodeType:
    constants = [_without_file(each) if type(each) is CodeType else each for each in code.co_consts]
    return code.replace(co_filename="", co_consts=tuple(constants))


def _by_name(guard: Guard) -> Guard:
    source, test, expected = guard
    if test not in ("same", "weakly same", "type") or token(expected) is not None:
        return guard
    name = portable_name(expected() if type(expected) is weakref.ref else expected)
    if name is None:
        raise pickle.PicklingError("the trace depends on an object that has no name")
    return Guard(source, "named type" if test == "type" else "named", name)


_HELPERS: dict[str, Any] = {
    "ABSENT": ABSENT,
    "modules": sys.modules,
    "builtins": vars(builtins),
    "get": dict.get,
    "raw": object.__getattribute__,
    **{each.__name__: each for each in (field, cell_value, class_attribute, raises_on_float_errors)},
    "decimal_settings": decimal_settings,
    **{each.__name__: each for each in (constant_key, is_unchanged, portable_name)},
}
