"""The objects that existed before the call. Each read of one leaves a guard, and each write is held back.

The function never gets such a list, dict or set. It gets a *shadow*: a container of the same type that starts
empty, with single items read and written through its `Shadow` record. Before anything else may look at a
shadow it is *filled*, which guards every item. From then on it is an ordinary container, and what has changed
in it is found at the end. Other objects stay themselves, and their `__dict__` is a dict like any other.
"""

from __future__ import annotations

import builtins
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from enum import Enum
from functools import partial
from logging import Logger
from operator import is_
from pathlib import PurePath
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from jittir.dispatch.evaluator import kinds, reads
from jittir.dispatch.evaluator.instructions import Retrace
from jittir.dispatch.evaluator.reads import ABSENT, Reads, Source, constant_key
from jittir.dispatch.evaluator.shadows import Shadow, Write, changes
from jittir.dispatch.values import RUN_TIME_INTEGERS, is_generator, is_number, token
from jittir.trace.host import allows_steps
from jittir.trace.refusals import refusal

_SHORT_SEQUENCE = 8
"""A longer tuple or list of constants has one guard, and its numbers never become run-time values."""

_MAX_COMPARED = 2048
"""Items of one container to compare in each call. The function itself may look at only one of them."""

_CHANGED, _LOOKED_AT = "changed", "looked at"
_LAZY_IMPORT = getattr(types, "LazyImportType", None)


class Outsider(NamedTuple):
    source: Source
    real: Any
    seen: Any
    """What the function has in its place: the object itself, a shadow or a stand-in."""


class Unread:
    """The stand-in for a changing string or path that the function only moves, as it may a sample's name.

    Any look at it asks for another trace, in which it is a constant.
    """

    def __init__(self, kind: type, on_look: Callable[[], None]) -> None:
        self._kind, self._on_look = kind, on_look

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def look(self, *_: object) -> Any:
        self._on_look()
        raise Retrace

    __getattr__ = __eq__ = __hash__ = __bool__ = __len__ = __iter__ = __repr__ = look


class Heap:
    def __init__(self, capture: Callable[[Source, str, Any], Any], history: dict[Source, Hashable]) -> None:
        self.reads = Reads()
        self.real: dict[Source, Any] = {}
        """What each place held when it was read."""
        self.foreign: dict[int, type] = {}
        """The real type behind each stand-in for an array that is not numpy's."""
        self._capture = capture
        self._history = history
        self._seen: dict[Source, Any] = {}
        self._by_real: dict[int, Outsider] = {}
        self._by_seen: dict[int, Outsider] = {}
        self._shadows: dict[int, Shadow] = {}
        self._fields: dict[tuple[int, str], Write] = {}
        self._pinned: set[int] = set()

    def outsider(self, value: object) -> Outsider | None:
        return self._by_seen.get(id(value))

    def read(self, source: Source, value: Any) -> Any:
        """Guards the place, which holds `value`, and gives what the function is to see there."""
        if source not in self._seen:
            self.real[source] = value
            self._seen[source] = self._admit(source, value)
        return self._seen[source]

    def guard_decimal_context(self) -> None:
        if (source := Source(None, "decimal context")) not in self._seen:
            self._seen[source] = self.real[source] = settings = reads.decimal_settings()
            self.reads.require(source, "equal", (constant_key(settings), settings))

    def assume(self, source: Source, real: Any, seen: Any) -> None:
        """Enters a part of an argument that the dispatcher guards itself."""
        self.real[source], self._seen[source] = real, seen
        if seen is not real:
            self.enter(source, real, seen)

    def _admit(self, source: Source, value: Any) -> Any:
        require, kind = partial(self.reads.require, source), type(value)
        if value is None or value is ABSENT or kind is bool:
            require("same", value)
            return value
        if is_number(value) and self._is_changing(source, value):
            require("type", kind)
            if kind is int:
                require("within", RUN_TIME_INTEGERS)
            return self._leaf(source, value)
        if (kind in (str, bytes) or issubclass(kind, PurePath)) and self._is_changing(source, value):
            require("type", kind)
            return self.enter(
                source, value, Unread(kind, partial(self._history.__setitem__, source, _LOOKED_AT))
            )
        is_short = kind is tuple and len(value) <= _SHORT_SEQUENCE
        if not is_short and not issubclass(kind, type) and (key := constant_key(value)) is not None:
            require("equal", (key, value))
            return value
        if kinds.is_immutable(value) or kinds.is_stand_in(value) or issubclass(kind, ModuleType | Logger):
            if kinds.is_symbolic(value):
                raise refusal("a traced array has outlived its trace", "return it instead of storing it")
            require("same", value)
            self._pinned.add(id(value))
            return value if id(value) in self._by_seen else self.enter(source, value, value)
        if kind in weakref.ProxyTypes or (kind is np.ndarray and value.dtype.hasobject):
            raise refusal(f"what {self.reads.name_of(source)} refers to cannot be guarded", "use the objects")
        if earlier := self._by_real.get(id(value)):
            require("alias", earlier.source)
            return earlier.seen
        require("type", kind)
        if kind is np.ndarray or kind is np.memmap:
            require("array", (value.dtype, value.ndim))
            return self._leaf(source, value)
        if is_generator(value):
            return self.enter(source, value, self._leaf(source, value))
        if kinds.is_container(value):
            return self.shadow(source, value)
        if (rebuilt := self._rebuilt(source, value)) is not NotImplemented:
            return rebuilt if rebuilt is value else self.enter(source, value, rebuilt)
        if issubclass(kind, tuple | frozenset | slice) and not _holds_constants(value):
            raise refusal(f"what is in {self.reads.name_of(source)} cannot be guarded", "use a plain tuple")
        self.enter(source, value, value)
        if not (issubclass(kind, kinds.READ_IN_PARTS) or kinds.is_python_object(value)):
            self.pin(value)
        return value

    def _rebuilt(self, source: Source, value: Any) -> Any:
        """An immutable object with parts, made again from what the function is to see of those."""
        kind = type(value)
        if (
            issubclass(kind, tuple)
            and kind.__getitem__ is tuple.__getitem__
            and not getattr(value, "__dict__", 0)
        ):
            self._constant(source.then("length", tuple), len(value))
            items = [self.read(source.then("element", k), item) for k, item in enumerate(value)]
            return value if all(map(is_, items, value)) else tuple.__new__(kind, items)
        if kind is MethodType:
            parts = [self.read(source.then("field", n), getattr(value, n)) for n in ("__func__", "__self__")]
            return MethodType(*parts)
        if kind in kinds.BOUND_BUILTINS and (
            kinds.is_container(value.__self__) or type(value.__self__) is np.ndarray
        ):
            name = self.read(source.then("field", "__name__"), value.__name__)
            return getattr(self.read(source.then("field", "__self__"), value.__self__), name)
        if kind in kinds.FROZEN_MAPPINGS:
            keys = self._constant(source.then("keys", kind), tuple(value))
            return kind({key: self.read(source.then("element", key), value[key]) for key in keys})
        return NotImplemented

    def _is_changing(self, source: Source, value: Any) -> bool:
        """A number or a string is a constant until a trace finds it changed."""
        now = token(value) or value
        if self._history.setdefault(source, now) not in (now, _LOOKED_AT):
            self._history[source] = _CHANGED
        return self._history[source] is _CHANGED

    def _leaf(self, source: Source, value: Any) -> Any:
        self.reads.keep(source)
        self.reads.captured.append(source)
        plain = np.asarray(value) if type(value) is np.memmap else value
        seen = self._capture(source, self.reads.name_of(source), plain)
        return self.enter(source, value, seen) if seen is not value or type(value) is np.ndarray else seen

    def _constant(self, source: Source, value: Any) -> Any:
        if source not in self._seen:
            if (key := constant_key(value)) is None:
                name = self.reads.name_of(source)
                raise refusal(f"{name} are objects, which cannot be guarded", "use strings or numbers")
            self._seen[source] = value
            self.reads.require(source, "equal", (key, value))
        return value

    def enter(self, source: Source, real: Any, seen: Any) -> Any:
        self.real[source] = real
        self._by_seen[id(seen)] = outsider = Outsider(source, real, seen)
        if token(real) is None:
            self._by_real.setdefault(id(real), outsider)
        return seen

    def adopt(self, value: Any) -> Any:
        """Enters a module or a logger that a pure call has found, whose state may change."""
        return value if self.outsider(value) else self.read(Source(None, "constant", value), value)

    def adopt_member(self, member: Enum) -> None:
        """A member of an enum is a constant, but its attributes and even its value need not be."""
        if not self.outsider(member):
            self.enter(Source(None, "constant", (type(member), member)).then("element", 1), member, member)

    def pin(self, value: Any) -> None:
        """Guards which object it is, for one that is about to be used in a way that cannot be followed."""
        if (outsider := self.outsider(value)) and id(value) not in self._pinned:
            self._pinned.add(id(value))
            try:
                self.reads.require(outsider.source, "weakly same", weakref.ref(outsider.real))
            except TypeError:
                self.reads.require(outsider.source, "same", outsider.real)

    def are_identical(self, left: Any, right: Any) -> bool:
        first, second = self.outsider(left), self.outsider(right)
        if left is right or not (first and second) or type(first.real) is not type(second.real):
            return left is right
        if not self._pinned.issuperset((id(left), id(right))):
            self.reads.require(first.source, "alias" if first.real is second.real else "apart", second.source)
        return first.real is second.real

    def builtins(self) -> Any:
        source = Source(None, "builtins")
        if source not in self._seen:
            known = self._by_real.get(id(vars(builtins)))
            self._seen[source] = known.seen if known else self.shadow(source, vars(builtins))
        return self._seen[source]

    def module(self, name: str) -> Any:
        return self.read(Source(None, "module", name), sys.modules.get(name, ABSENT))

    # Attributes

    def field(self, owner: Any, name: str) -> Any:
        """An attribute that is stored outside the object's dict, or what a cell holds."""
        if write := self._fields.get((id(owner), name)):
            return write.value
        outsider, is_cell = self.outsider(owner), type(owner) is CellType
        value = (
            reads.cell_value(owner) if is_cell else reads.field(outsider.real if outsider else owner, name)
        )
        if outsider is None:
            return value
        return self.read(
            outsider.source.then("cell") if is_cell else outsider.source.then("field", name), value
        )

    def attribute(self, owner: Any, *path: str) -> Any:
        """What C code keeps for an object from outside, and gives out without any effect."""
        source, value, _ = self._by_seen[id(owner)]
        for name in path:
            source, value = source.then("attribute", name), getattr(value, name, ABSENT)
        return self.read(source, value)

    def set_field(self, owner: Any, name: str, value: Any) -> None:
        source = self.source_of_class(owner) if isinstance(owner, type) else None
        if outsider := self.outsider(owner):
            source = outsider.source
        if source is None:
            self.apply_field(owner, name, value)
        else:
            self._fields[id(owner), name] = Write(source, "field", name, value)

    @staticmethod
    def apply_field(owner: Any, name: str, value: Any) -> None:
        base: Any = type if isinstance(owner, type) else object
        base.__delattr__(owner, name) if value is ABSENT else base.__setattr__(owner, name, value)

    def cell(self, function: FunctionType, position: int) -> CellType:
        """One of a function's closure, whose contents are not read yet."""
        cell = (function.__closure__ or ())[position]
        if outsider := self.outsider(function):
            source = outsider.source.then("field", "__closure__").then("element", position)
            self.reads.names[source] = function.__code__.co_freevars[position]
            if earlier := self._by_real.get(id(cell)):
                if earlier.source != source and source not in self._seen:
                    self.reads.require(source, "alias", earlier.source)
            else:
                self.enter(source, cell, cell)
            self._seen[source] = cell
        return cell

    def default(self, function: FunctionType, position: int) -> Any:
        """Of a positional parameter, counted from the end. The other defaults are not read."""
        defaults = function.__defaults__ or ()
        if (position := position + len(defaults)) < 0:
            return ABSENT
        if not (outsider := self.outsider(function)):
            return defaults[position]
        source = outsider.source.then("field", "__defaults__")
        if source.then("length", tuple) not in self._seen:
            self.reads.require(source, "type", tuple)
            self._constant(source.then("length", tuple), len(defaults))
        code, item = function.__code__, source.then("element", position)
        self.reads.names[item] = code.co_varnames[code.co_argcount - len(defaults) + position]
        return self.read(item, defaults[position])

    def instance_dict(self, owner: Any) -> Any:
        """The `__dict__` of an object that is no class, or None."""
        if not type(owner).__dictoffset__:
            return None
        outsider = self.outsider(owner)
        own = object.__getattribute__(outsider.real if outsider else owner, "__dict__")
        return self.read(outsider.source.then("dict"), own) if outsider else own

    def class_attribute(self, kind: type, name: str) -> Any:
        value = reads.class_attribute(kind, name)
        if kinds.is_builtin_class(kind):
            return value
        value = self.read(self.source_of_class(kind).then("lookup", name), value)
        if write := self._fields.get((id(kind), name)):
            return write.value
        if self._fields and any((id(base), name) in self._fields for base in kind.__mro__):
            # The guard says what the lookup finds, but not in which class.
            raise refusal(f"{name} is assigned on a base of {kind.__name__}", "read it from that base")
        return value

    def source_of_class(self, kind: type) -> Source:
        if id(kind) not in self._by_seen:
            self.enter(Source(None, "constant", kind), kind, kind)
        return self._by_seen[id(kind)].source

    # Containers

    def shadow(self, source: Source, real: Any) -> Any:
        base = kinds.container_base(real)
        if hasattr(real.__class__, "__del__"):
            raise refusal(f"a {type(real).__name__} has a finalizer", "pass its items instead")
        container = base.__new__(type(real))
        self._shadows[id(container)] = Shadow(source, real, container)
        self.enter(source, real, container)
        if base is deque:
            container.__init__((), self._constant(source.then("field", "maxlen"), real.maxlen))
        elif base is defaultdict:
            container.default_factory = self.field(container, "default_factory")
        return container

    def unfilled(self, container: object) -> Shadow | None:
        shadow = self._shadows.get(id(container))
        return shadow if shadow and shadow.original is None else None

    def item(self, mapping: Any, key: Any) -> Any:
        """`dict.get`, with ABSENT for a missing key."""
        if not (shadow := self.unfilled(mapping)):
            return dict.get(mapping, key, ABSENT)
        return shadow.stored[key] if key in shadow.stored else self._original_item(shadow, key)

    def _original_item(self, shadow: Shadow, key: Any) -> Any:
        value: Any = dict.get(shadow.real, key, ABSENT)
        if type(value) is _LAZY_IMPORT:
            # CPython too puts the module in the place of a lazy import when that is first used.
            value = shadow.real[key] = value.resolve()
        return self.read(shadow.source.then("item", key), value)

    def touch(self, container: object) -> None:
        if shadow := self._shadows.get(id(container)):
            shadow.is_touched = True

    def set_item(self, mapping: Any, key: Any, value: Any) -> None:
        self.touch(mapping)
        if shadow := self.unfilled(mapping):
            shadow.stored[key] = value
        else:
            kinds.container_base(mapping).__setitem__(mapping, key, value)

    def length(self, container: Any) -> int:
        base = kinds.container_base(container)
        if (shadow := self.unfilled(container)) and not shadow.stored:
            count: int = self._constant(shadow.source.then("length", base), base.__len__(shadow.real))
            return count + len(shadow.appended)
        return int(base.__len__(self.fill(container)))

    def element(self, shadow: Shadow, position: int) -> Any:
        """Of a list that is not filled. The position is in range."""
        if position >= len(shadow.real):
            return shadow.appended[position - len(shadow.real)]
        return self.read(shadow.source.then("element", position), shadow.real[position])

    def fill(self, container: Any) -> Any:
        if not (shadow := self.unfilled(container)):
            return container
        source, real, base = shadow.source, shadow.real, kinds.container_base(container)
        if base.__len__(real) > _MAX_COMPARED and allows_steps():
            what = f"every item of {self.reads.name_of(source)} would be compared in each call"
            raise refusal(what, "make it an array, a tuple or a frozenset")
        if base is set:
            shadow.original = list(self._constant(source.then("keys", set), tuple(real)))
            container.update(real)
        elif issubclass(base, dict):
            keys = self._constant(source.then("keys", base), tuple(base.__iter__(real)))
            shadow.original = {
                key: ABSENT if key in shadow.stored else self._original_item(shadow, key) for key in keys
            }
            for key, value in (shadow.original | shadow.stored).items():
                base.__setitem__(container, key, value)
        elif base is list and len(real) > _SHORT_SEQUENCE and constant_key(tuple(real)):
            shadow.original = list(self._constant(source.then("keys", list), tuple(real)))
            container.extend(shadow.original + shadow.appended)
        else:
            self._constant(source.then("length", base), len(real))
            shadow.original = [self.read(source.then("element", k), item) for k, item in enumerate(real)]
            container.extend(shadow.original + shadow.appended)
        return container

    def iterable(self, value: Any) -> Any:
        """`fill`, for iteration. A copy of a set need not have its order."""
        shadow = self._shadows.get(id(self.fill(value)))
        return shadow.original if shadow and type(value) is set and set(shadow.original) == value else value

    # Writes

    def writes(self) -> list[Write]:
        """What would bring the outside objects to the state that the function has given them so far."""
        return [*self._fields.values(), *[w for shadow in self._shadows.values() for w in changes(shadow)]]

    def has_written_to_libraries(self) -> bool:
        """Whether a global of an installed module has been assigned, which a host step would not see yet."""
        return any(
            kinds.is_installed(kinds.package_of(dict.get(shadow.real, "__name__")))
            for shadow in self._shadows.values()
            if shadow.stored and "__spec__" in shadow.real
        )

    def guard_written_apart(self, writes: list[Write]) -> None:
        """A write shows only under the name it was made by, so no other name may come to mean that object."""
        written = {write.source for write in writes}
        written |= {shadow.source for shadow in self._shadows.values() if shadow.is_touched}
        outsiders = list(self._by_real.values())
        for each in outsiders:
            if each.source in written:
                for other in outsiders:
                    if other is not each and type(other.real) is type(each.real):
                        self.are_identical(each.seen, other.seen)


def _holds_constants(value: Any) -> bool:
    if type(value) is slice:
        return False
    base: Any = tuple if isinstance(value, tuple) else frozenset
    return all(constant_key(item) or kinds.is_immutable(item) for item in base.__iter__(value))
