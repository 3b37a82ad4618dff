"""Copies a function, and whatever lies between it and its captured arrays, with stand-ins for those.

The originals are never changed, so other threads can go on using them while a trace runs.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from jittir.dispatch.bytecode import reads_of
from jittir.dispatch.captures import Captures, Slot, Wrapper
from jittir.errors import TraceError


class Rebinding:
    """Call it on any object that the search found. What leads to no replaced leaf is returned as it is."""

    def __init__(self, captures: Captures, leaves: Sequence[Any]) -> None:
        self._captures = captures
        self._leaves = leaves
        self._copies: dict[int, Any] = {}
        self._places = {
            place: leaf
            for place, leaf in captures.leaf_places.items()
            if leaves[leaf] is not captures.leaves[leaf]
        }
        self._leading = _leading_to({parent for parent, _ in self._places}, captures)

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._leading:
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = self._copy(value)
        return self._copies[id(value)]

    def knows(self, value: object) -> bool:
        """Whether the search found `value`, or what it is a copy of."""
        return id(value) in self._captures.found or any(value is twin for twin in self._copies.values())

    def _copy(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._copy_function(value)
        if isinstance(value, ModuleType | list | dict) or hasattr(value, "__setitem__"):
            # The copy is known before its items are, since those may lead back to it.
            twin: Any = ModuleType(value.__name__) if isinstance(value, ModuleType) else copy.copy(value)
            self._copies[id(value)] = twin
            if isinstance(value, ModuleType):
                vars(twin).update(vars(value))
            for slot, item in self._changes(value).items():
                (vars(twin) if isinstance(value, ModuleType) else twin)[slot.key] = item
            return twin
        changes = {slot.key: item for slot, item in self._changes(value).items()}
        if isinstance(value, tuple):
            items = [changes.get(position, item) for position, item in enumerate(value)]
            return getattr(type(value), "_make", tuple)(items)
        parts = {slot.key: part for slot, part in self._captures.children[id(value)].items()} | changes
        if isinstance(value, Wrapper):
            return value._around(parts["__wrapped__"])
        if isinstance(value, MethodType):
            return MethodType(parts["__func__"], parts["__self__"])
        if isinstance(value, partial):
            return partial(parts["func"], *parts["args"], **parts.get("keywords", {}))
        return type(value)(*parts.values())

    def _copy_function(self, function: FunctionType) -> FunctionType:
        code, children = function.__code__, self._captures.children[id(function)]
        changed = [slot for slot, child in children.items() if self._is_changed(function, slot, child)]
        has_globals = any(slot.kind == "global" for slot in changed)
        for variable in reads_of(code).assigned:
            if has_globals if variable.scope == "global" else Slot(*variable) in changed:
                raise TraceError(
                    f"{code.co_filename}:{code.co_firstlineno}: {code.co_name} reads captured arrays and "
                    f"assigns to the outer name {variable.name}, which compiled code cannot do; return the "
                    "value instead"
                )
        namespace = dict(function.__globals__) if has_globals else function.__globals__
        cells = {
            name: CellType() if Slot("cell", name) in changed else cell
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        }
        twin = FunctionType(code, namespace, function.__name__, function.__defaults__, tuple(cells.values()))
        twin.__kwdefaults__ = function.__kwdefaults__
        vars(twin).update(vars(function))
        self._copies[id(function)] = twin
        for slot, value in self._changes(function).items():
            if slot.kind == "global":
                namespace[slot.key] = value
            elif slot.kind == "cell":
                cells[slot.key].cell_contents = value
            else:
                setattr(twin, slot.key, value)
        return twin

    def _changes(self, parent: Any) -> dict[Slot, Any]:
        changes = {}
        for slot, child in self._captures.children[id(parent)].items():
            if self._is_changed(parent, slot, child):
                leaf = self._places.get((id(parent), slot))
                changes[slot] = self(child) if leaf is None else self._leaves[leaf]
        return changes

    def _is_changed(self, parent: Any, slot: Slot, child: Any) -> bool:
        return (id(parent), slot) in self._places or id(child) in self._leading


def out_of_reach(captures: Captures) -> dict[int, str]:
    """The leaves that lie behind an attribute, where no copy can replace them, with its owner's name."""
    pending = [
        (parent, slot, captures.found[parent][1])
        for parent, children in captures.children.items()
        for slot in children
        if slot.kind == "attribute"
    ]
    leaves: dict[int, str] = {}
    seen = set()
    for parent, slot, owner in pending:
        if (leaf := captures.leaf_places.get((parent, slot))) is not None:
            leaves.setdefault(leaf, owner)
        elif (child := id(captures.children[parent][slot])) not in seen:
            seen.add(child)
            pending += [(child, inner, owner) for inner in captures.children.get(child, ())]
    return leaves


def _leading_to(targets: set[int], captures: Captures) -> set[int]:
    """The ids of the objects from which one of `targets` can be reached, themselves included."""
    parents: dict[int, list[int]] = {}
    for parent, children in captures.children.items():
        for child in children.values():
            parents.setdefault(id(child), []).append(parent)
    leading, pending = set(targets), list(targets)
    while pending:
        new = set(parents.get(pending.pop(), ())) - leading
        leading |= new
        pending += new
    return leading
