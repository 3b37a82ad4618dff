"""Finds everything that a function reads besides its arguments, so that none of it can go stale.

The search follows names, containers, helper functions and attributes. It yields watches, which notice a
change; a key, which is equal whenever a trace would be; and the arrays, which become inputs of the kernel.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, partial
from types import FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from jittir.calling.arguments import as_array
from jittir.dispatch.bytecode import Path, Step, Variable, reads_of
from jittir.dispatch.libraries import Libraries
from jittir.dispatch.values import Identity, Wrapper, is_array, is_number, token
from jittir.dispatch.watches import ABSENT, Watches
from jittir.errors import TraceError
from jittir.trace import Size, Traced

_WRITING_METHODS = ("append", "extend", "add")
_READING_ANY_ATTRIBUTE = frozenset({"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"})
_AS_ARRAY = ("__array__", "__array_interface__", "__array_struct__")
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_BOOKKEEPING = ("__repr__", "__str__", "__hash__", "__setattr__", "__delattr__", "__getstate__", "__del__")


class Slot(NamedTuple):
    """Where in its parent a value sits. Only an "attribute" cannot be replaced in a copy of the parent."""

    kind: Literal["global", "cell", "item", "part", "attribute"]
    key: Any


class Captures:
    """What `roots` (a function, then objects among its arguments, each with a name) read just now.

    A number that has changed since `earlier` is a leaf from then on, so it stops costing compilations.
    """

    def __init__(self, roots: Iterable[tuple[str, Any]], earlier: Captures | None = None) -> None:
        self.watches = Watches()
        self.identity = object()
        """Stands for this search, without keeping what it found alive."""
        self.leaves: list[Any] = []
        """Arrays and changing numbers, which a kernel takes at run time."""
        self.names: list[str] = []
        """How the code spells each leaf."""
        self.children: dict[int, dict[Slot, Any]] = {}
        """What was reached through each object, by its id."""
        self.leaf_places: dict[tuple[int, Slot], int] = {}
        """The position in `leaves` of what a slot of an object holds."""
        self.found: dict[int, tuple[int, str, Any]] = {}
        """The number in order of discovery, the name and the object, by id."""
        self._numbers: dict[tuple[int, Slot], Hashable] = {}
        self._changing: set[tuple[int, Slot]] = set(earlier._changing) if earlier else set()
        self._earlier_numbers = earlier._numbers if earlier else {}
        self._facts: set[Hashable] = set()
        self._arrays: dict[int, int] = {}
        self._visited: set[tuple[int, Path]] = set()
        self._pending: deque[tuple[Any, Path]] = deque()
        self._loose: list[Any] = []
        self._attributes: set[str] = set()
        self.spelled: set[str] = set()
        """Every name and attribute in the code that was searched."""
        self._assigned: set[str] = set()
        self._search(list(roots))
        self.key = frozenset(self._facts)

    def _search(self, roots: list[tuple[str, Any]]) -> None:
        self._libraries = Libraries(getattr(roots[0][1], "__module__", None))
        for position, (name, root) in enumerate(roots):
            self._facts.add((position, self._reach(root, name, ())))
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            # An object that is passed around may be asked for any attribute that the code names anywhere.
            for value in self._loose:
                for name in self._attributes_read(value):
                    self._enqueue(value, (Step(True, name),))

    def _reach(self, value: Any, name: str, path: Path) -> int:
        if id(value) not in self.found:
            self.found[id(value)] = len(self.found), name, value
            self._facts.add((len(self.found) - 1, _fingerprint(value)))
        self._enqueue(value, path)
        return self.found[id(value)][0]

    def _enqueue(self, value: Any, path: Path) -> None:
        if (id(value), path) not in self._visited:
            self._visited.add((id(value), path))
            self._pending.append((value, path))

    def _link(self, parent: Any, slot: Slot, value: Any, path: Path = ()) -> None:
        number, name, _ = self.found[id(parent)]
        name = _spelling(name, slot)
        if slot.kind == "part" and type(value) is dict and not path:
            # Keyword defaults and the keywords of a partial gain no keys, so their entries are enough.
            for key in value:
                self._link(parent, slot, value, (Step(False, key),))
            return
        self.children.setdefault(id(parent), {})[slot] = value
        fact: Any = token(value)
        if fact is not None and is_number(value) and self._is_changing((number, slot), fact):
            if (id(parent), slot) not in self.leaf_places:
                self.leaf_places[id(parent), slot] = self._add_leaf(name, value)
            fact = type(value)
        elif fact is None and not issubclass(type(value), Traced | Size) and is_array(value):
            if id(value) not in self._arrays:
                self._arrays[id(value)] = self._add_leaf(name, self._captured_array(name, value))
            self.leaf_places[id(parent), slot] = self._arrays[id(value)]
            fact = "array", self._arrays[id(value)]
        elif fact is None:
            fact = self._reach(value, name, path)
        self._facts.add((number, slot, fact))

    def _add_leaf(self, name: str, value: Any) -> int:
        self.leaves.append(value)
        self.names.append(name)
        return len(self.leaves) - 1

    def _captured_array(self, name: str, value: Any) -> Any:
        if type(value) is np.ndarray:
            return value
        if isinstance(value, bytearray) or not (isinstance(value, np.ndarray) or hasattr(value, "shape")):
            # A view that is kept would stop its owner from ever resizing it.
            raise TraceError(
                f"the function captures {name}, a {type(value).__name__}, whose changes cannot be followed; "
                "capture np.asarray of it, or pass it as an argument"
            )
        return as_array(name, value)

    def _is_changing(self, place: tuple[int, Slot], fact: Hashable) -> bool:
        slot = place[1]
        if slot.kind not in ("global", "cell") or slot.key in self._assigned:
            return False
        self._numbers[place] = fact
        if self._earlier_numbers.get(place, fact) != fact:
            self._changing.add(place)
        return place in self._changing

    def _visit(self, value: Any, path: Path) -> None:
        kind = type(value)
        if kind is FunctionType:
            if path and path[0].is_attribute:
                self._visit_attribute(value, path[0].key, path[1:])
            self._enqueue(value, ()) if path else self._visit_function(value)
        elif parts := _parts_of(value):
            for part in parts:
                self._link(value, Slot("part", part), getattr(value, part))
        elif issubclass(kind, tuple | list | dict | deque | set | frozenset | MappingProxyType):
            self._visit_container(value, path)
        elif issubclass(kind, Traced | Size) or self._libraries.hide(value):
            pass
        elif kind.__module__ in self._libraries and any(hasattr(kind, name) for name in _AS_ARRAY):
            # Its contents would become constants, and go stale.
            name = self.found[id(value)][1]
            raise TraceError(
                f"{name} has the type {kind.__name__}, which does not share its memory with jittir; "
                "convert it with np.asarray outside the jitted function"
            )
        elif path and path[0].is_attribute and path[0].key != "__dict__":
            self._visit_attribute(value, path[0].key, path[1:])
        else:
            self._loose.append(value)

    def _visit_function(self, function: FunctionType) -> None:
        reads = reads_of(function.__code__)
        is_library = function.__globals__.get("__name__") in self._libraries
        if not is_library:
            self._attributes |= reads.attributes
            self.spelled |= reads.names
        self._assigned.update(variable.name for variable in reads.assigned)
        for variable, path in reads.paths:
            if variable.scope == "cell" or not is_library:
                value = self._read(function, variable)
                if value is not ABSENT:
                    self._link(function, Slot(*variable), value, self._resolved(function, path))
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part) and not is_library:
                self._link(function, Slot("part", part), getattr(function, part))

    def _read(self, function: FunctionType, variable: Variable) -> Any:
        if variable.scope == "cell":
            position = function.__code__.co_freevars.index(variable.name)
            return self.watches.cell((function.__closure__ or ())[position])
        if variable.name not in function.__globals__:
            return ABSENT  # A built-in.
        return self.watches.entry(function.__globals__, variable.name)

    def _resolved(self, function: FunctionType, path: Path) -> Path:
        """`path` with values for its variables, as far as those are plain keys."""
        steps = []
        for is_attribute, key in path:
            if isinstance(key, Variable):
                assigned = key.name in self._assigned
                key = self._read(function, key)
                if assigned or type(key) not in (int, str):
                    break
                self._facts.add((self.found[id(function)][0], "subscript", key))
            steps.append(Step(is_attribute, key))
        return tuple(steps)

    def _visit_container(self, container: Any, path: Path) -> None:
        kind = type(container)
        if path and path[0].is_attribute and path[0].key in _WRITING_METHODS:
            return
        if path and not path[0].is_attribute:
            key = path[0].key
            if kind is dict and key in container:
                self._link(container, Slot("item", key), self.watches.entry(container, key), path[1:])
                return
            if kind is tuple and type(key) is int and -len(container) <= key < len(container):
                self._link(container, Slot("item", key % len(container)), container[key], path[1:])
                return
        if path:
            self._enqueue(container, ())
            return
        if isinstance(container, tuple | frozenset):
            items = tuple(container)
        elif isinstance(container, Mapping):
            items = self.watches.items((id(container), "values"), container.values)
        else:
            items = self.watches.elements(container)
        keys: Iterable[Any] = range(len(items))
        if isinstance(container, Mapping):
            keys = self.watches.items((id(container), "keys"), container.keys)
            labels = tuple([token(key) or Identity(key) for key in keys])
            self._facts.add((self.found[id(container)][0], "keys", labels))
        can_copy = isinstance(container, list | dict | deque) or kind is tuple or hasattr(kind, "_make")
        for key, item in zip(keys, items, strict=True):
            self._link(container, Slot("item" if can_copy else "attribute", key), item)
        if kind.__module__ not in self._libraries:
            self._loose.append(container)
            self._link(container, Slot("attribute", "__class__"), kind)

    def _visit_attribute(self, owner: Any, name: str, path: Path) -> None:
        """Reads as `getattr` would, but runs no code: a method or a property is searched like a helper."""
        is_class = isinstance(owner, type)
        if not is_class and type(own := getattr(owner, "__dict__", None)) is dict:
            value = self.watches.entry(own, name)
            if value is not ABSENT:
                slot = Slot("item" if type(owner) is ModuleType else "attribute", name)
                self._link(owner, slot, value, path)
                if type(owner) is ModuleType or not hasattr(type(owner), name):
                    return
        for base in owner.__mro__ if is_class else type(owner).__mro__:
            if name not in vars(base) or base.__module__ in self._libraries:
                continue
            value = self.watches.reading((id(base), name), partial(vars(base).get, name, ABSENT))
            if type(value) is MemberDescriptorType and not is_class:
                value = self.watches.reading((id(owner), name), partial(getattr, owner, name, ABSENT))
            elif hasattr(type(value), "__get__"):
                self._enqueue(owner, ())  # It gets the owner as `self`.
                # What it overrides is within reach of super().
                self._link(owner, Slot("attribute", f"{base.__name__}.{name}"), value)
                continue
            if value is not ABSENT:
                self._link(owner, Slot("attribute", f"{base.__name__}.{name}"), value, path)
        if not is_class and type(owner) is not ModuleType and hasattr(type(owner), "__getattr__"):
            self._enqueue(owner, ())

    def _attributes_read(self, value: Any) -> list[str]:
        is_class = isinstance(value, type)
        bases = [
            b for b in (value if is_class else type(value)).__mro__ if b.__module__ not in self._libraries
        ]
        own = getattr(value, "__dict__", {})
        reads_any = bool(self.spelled & _READING_ANY_ATTRIBUTE)
        names = []
        for holder in [own, *map(vars, bases)]:
            for name in list(holder):
                if name.startswith("__") and name.endswith("__"):
                    is_method = type(holder[name]) is FunctionType and type(value) is not ModuleType
                    wanted = (
                        is_method and name not in _BOOKKEEPING and (is_class or name not in _CONSTRUCTORS)
                    )
                else:
                    wanted = name in self._attributes or (reads_any and not callable(holder[name]))
                if wanted:
                    names.append(name)
        return names


def _parts_of(value: Any) -> tuple[str, ...]:
    """The attributes that make up a callable which wraps others."""
    kind = type(value)
    if kind is partial:
        return ("func", "args", "keywords")
    if kind is MethodType:
        return ("__func__", "__self__")
    if kind is staticmethod or kind is classmethod:
        return ("__func__",)
    if kind is property:
        return ("fget",)
    if kind is cached_property:
        return ("func",)
    return ("__wrapped__",) if issubclass(kind, Wrapper) else ()


def _fingerprint(value: Any) -> Hashable:
    """What tells `value` from another whose children are the same."""
    kind: Any = type(value)
    if kind is FunctionType:
        return Identity(value.__code__), Identity(value.__globals__)
    return kind if kind in (tuple, list, dict) or _parts_of(value) else Identity(value)


def _spelling(parent: str, slot: Slot) -> str:
    if slot.kind in ("global", "cell"):
        return str(slot.key)
    if slot.kind == "item":
        return f"{parent}[{slot.key!r}]"
    return f"{parent}.{str(slot.key).rpartition('.')[2]}"
