"""Arguments and results are trees of tuples, lists and dicts. These take them apart and rebuild them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, Final

import numpy as np

from jittir.calling.arguments import as_array
from jittir.dispatch.values import Identity, is_array, is_number, token
from jittir.trace import Size, Traced


class Role:
    """The first item of an argument's key. The key of a value that is compiled in starts with its type."""

    LEAF: Final = "leaf"
    OBJECT: Final = "object"
    BRANCH: Final = "branch"
    """Followed by the container's type and the keys of its items."""


_SHORT_SEQUENCE = 8
"""A longer sequence is taken to be the contents of an array, so its floats are compiled in."""


class Arguments:
    """The arguments of one call. Calls with equal keys differ only in their leaves and objects."""

    __slots__ = ("args", "key", "keys", "kwargs", "leaves", "names", "objects", "sources", "traced")

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any], parameters: Sequence[str]) -> None:
        self.args, self.kwargs = args, kwargs
        self.leaves: list[Any] = []
        """The plain arrays and the numbers, which a kernel takes at run time."""
        self.sources: list[Any] = []
        """Each leaf as the caller passed it."""
        self.names: list[str] = []
        """The parameter that each leaf came in."""
        self.objects: dict[int, tuple[str, Any]] = {}
        """Functions, instances and the like, by id, with their parameter. They are searched for captures."""
        self.traced = False
        """Whether any argument belongs to a trace."""
        self.keys = list(map(self._flatten, args, chain(parameters, repeat("args"))))
        """One for each argument."""
        if kwargs:
            self.keys += map(self._flatten, kwargs.values(), kwargs)
        self.key: Hashable = (*self.keys, *kwargs)

    def replaced(
        self, leaves: Iterable[Any], swap: Callable[[Any], Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """The positional and keyword arguments, with these leaves, and `swap` applied to the objects."""
        remaining = iter(leaves)
        given = zip(self.keys, [*self.args, *self.kwargs.values()], strict=True)
        values = [_rebuild(key, value, remaining, swap) for key, value in given]
        return values[: len(self.args)], dict(zip(self.kwargs, values[len(self.args) :], strict=True))

    def _flatten(self, value: Any, name: str, static: tuple[type, ...] = ()) -> Any:
        kind: Any = type(value)
        leaf = value
        if kind is np.ndarray:
            key: Hashable = Role.LEAF, value.dtype, value.ndim
        elif kind not in static and is_number(value):
            key = Role.LEAF, kind
        elif kind is not bytes and (constant := token(value)) is not None:
            return constant
        elif _is_mapping(kind):
            items = tuple([self._flatten(item, name) for item in value.values()])
            return Role.BRANCH, kind, items, tuple([token(label) or Identity(label) for label in value])
        elif _is_sequence(kind):
            if kind is not tuple and kind is not list:  # A named tuple may have methods.
                self.objects[id(kind)] = name, kind
            static = (int, np.int64) if len(value) <= _SHORT_SEQUENCE else tuple(set(map(type, value)))
            return Role.BRANCH, kind, tuple([self._flatten(item, name, static) for item in value])
        elif issubclass(kind, Traced | Size):
            self.traced = True
            return None
        elif is_array(value):
            leaf = as_array(name, value)
            key = Role.LEAF, leaf.dtype, leaf.ndim
        else:
            self.objects[id(value)] = name, value
            return Role.OBJECT, list(self.objects).index(id(value))
        self.leaves.append(leaf)
        self.sources.append(value)
        self.names.append(name)
        return key


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A new tree, with `change` applied to everything that is no container."""
    if _is_mapping(type(tree)):
        return _like(tree, [map_leaves(item, change) for item in tree.values()])
    if _is_sequence(type(tree)):
        return _like(tree, [map_leaves(item, change) for item in tree])
    return change(tree)


def _rebuild(key: Any, value: Any, leaves: Iterator[Any], swap: Callable[[Any], Any]) -> Any:
    if key[0] is Role.LEAF:
        return next(leaves)
    if key[0] is Role.OBJECT:
        return swap(value)
    if key[0] is not Role.BRANCH:
        return value
    items = value.values() if _is_mapping(type(value)) else value
    return _like(value, [_rebuild(*pair, leaves, swap) for pair in zip(key[2], items, strict=True)])


def _is_mapping(kind: type) -> bool:
    return kind is dict or kind is OrderedDict


def _is_sequence(kind: type) -> bool:
    return kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def _like(container: Any, items: list[Any]) -> Any:
    kind = type(container)
    if _is_mapping(kind):
        return kind(zip(container, items, strict=True))
    return getattr(kind, "_make", kind)(items)
