"""Arguments and results are trees of tuples, lists and dicts. These take them apart and rebuild them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from types import FunctionType
from typing import Any, Final

import numpy as np

from jittir.calling.arguments import as_array
from jittir.dispatch.values import Identity, is_array, is_number, token
from jittir.trace import Size, Traced
from jittir.trace.images import Holder, image_key, image_like, is_image, pixels_of


class Role:
    """The first item of an argument's key. The key of a value that is compiled in starts with its type."""

    LEAF: Final = "leaf"
    OBJECT: Final = "object"
    IMAGE: Final = "image"
    """A Pillow image, whose pixels are a leaf."""
    BRANCH: Final = "branch"
    """Followed by the container's type and the keys of its items."""


_SHORT_SEQUENCE = 8
"""A longer sequence is taken to be the contents of an array, so its numbers are compiled in."""
_LARGE_CONTAINER = 256
"""A larger one is not taken apart in each call. As for any object, only what is read of it is guarded."""
_BYTES_PER_ITEM = 2048
"""Copying so many pixels out of an image takes as long as looking at one item of a list."""


class Arguments:
    """The arguments of one call. Calls with equal keys differ only in their leaves and objects.

    With `is_lazy`, a large container counts as an object.
    """

    __slots__ = (
        *("_is_lazy", "args", "count", "has_objects", "items", "key", "keys"),
        *("kwargs", "leaves", "names", "sources", "traced"),
    )

    def __init__(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], parameters: Sequence[str], is_lazy: bool = False
    ) -> None:
        self.args, self.kwargs, self._is_lazy = args, kwargs, is_lazy
        self.leaves: list[Any] = []
        """The plain arrays and the numbers, which a kernel takes at run time."""
        self.sources: list[Any] = []
        """Each leaf as the caller passed it."""
        self.names: list[str] = []
        """The parameter that each leaf came in."""
        self.items: set[int] = set()
        """The positions of the leaves that are integers in a tuple or list."""
        self.has_objects = False
        """Whether there are functions, instances and the like. A trace guards what it reads of them."""
        self.count = 0
        """Of the items in containers, which is what taking the arguments apart costs."""
        self.traced = False
        """Whether any argument belongs to a trace."""
        self.keys = list(map(self._flatten, args, chain(parameters, repeat("args"))))
        """One for each argument."""
        if kwargs:
            self.keys += map(self._flatten, kwargs.values(), kwargs)
        self.key: Hashable = (*self.keys, *kwargs)

    def shapes(self) -> list[tuple[int, ...]]:
        return [leaf.shape for leaf in self.leaves if type(leaf) is np.ndarray]

    def replaced(self, leaves: Iterable[Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """The positional and keyword arguments, with these leaves."""
        remaining = iter(leaves)
        given = zip(self.keys, [*self.args, *self.kwargs.values()], strict=True)
        values = [_rebuild(key, value, remaining) for key, value in given]
        return values[: len(self.args)], dict(zip(self.kwargs, values[len(self.args) :], strict=True))

    def _flatten(self, value: Any, name: str, container: Sequence[Any] = ()) -> Any:
        kind: Any = type(value)
        leaf = value
        if kind is np.ndarray:
            key: Hashable = Role.LEAF, value.dtype, value.ndim
        elif len(container) <= _SHORT_SEQUENCE and is_number(value):
            key = Role.LEAF, kind
            if container and (kind is int or kind is np.int64):
                self.items.add(len(self.leaves))
        elif kind is not bytes and (constant := token(value)) is not None:
            return constant
        elif self._is_lazy and kind in (list, tuple, dict) and len(value) > _LARGE_CONTAINER:
            self.has_objects = True
            return Role.OBJECT, kind.__name__
        elif is_mapping(kind):
            self.count += len(value)
            items = tuple([self._dict_item(item, name) for item in value.values()])
            return Role.BRANCH, kind, items, tuple([token(label) or Identity(label) for label in value])
        elif is_sequence(kind):
            self.count += len(value)
            return Role.BRANCH, kind, tuple([self._flatten(item, name, value) for item in value])
        elif issubclass(kind, Traced | Size | Holder):
            self.traced = True
            return None
        elif is_image(value):
            leaf, key = pixels_of(value), (Role.IMAGE, image_key(value))
            self.count += leaf.nbytes // _BYTES_PER_ITEM
        elif is_array(value):
            leaf = as_array(name, value)
            key = Role.LEAF, leaf.dtype, leaf.ndim, kind
        else:
            self.has_objects = True
            # The name only keeps unrelated traces apart. It holds no object alive.
            return Role.OBJECT, (value if kind is FunctionType else kind).__qualname__
        self.leaves.append(leaf)
        self.sources.append(value)
        self.names.append(name)
        return key

    def _dict_item(self, value: Any, name: str) -> Any:
        """A string in a dict is often only carried along, as a file name is. It is guarded if it is read."""
        if type(value) is not str:
            return self._flatten(value, name)
        self.has_objects = True
        return Role.OBJECT, "str"


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A new tree, with `change` applied to everything that is no container."""
    if is_mapping(type(tree)):
        return _like(tree, [map_leaves(item, change) for item in tree.values()])
    if is_sequence(type(tree)):
        return _like(tree, [map_leaves(item, change) for item in tree])
    return change(tree)


def parts_of(tree: Any, is_wanted: Callable[[Any], bool]) -> Iterator[Any]:
    """Those of its containers and their items that are wanted."""
    kind = type(tree)
    if is_wanted(tree):
        yield tree
    if kind is slice or is_mapping(kind) or is_sequence(kind):
        items = (tree.start, tree.stop, tree.step) if kind is slice else tree
        for item in tree.values() if is_mapping(kind) else items:
            yield from parts_of(item, is_wanted)


def has_part(tree: Any, is_wanted: Callable[[Any], bool]) -> bool:
    return any(True for _ in parts_of(tree, is_wanted))


def _rebuild(key: Any, value: Any, leaves: Iterator[Any]) -> Any:
    if key[0] is Role.LEAF:
        return next(leaves)
    if key[0] is Role.IMAGE:
        return image_like(value, next(leaves))
    if key[0] is not Role.BRANCH:
        return value
    items = value.values() if is_mapping(type(value)) else value
    return _like(value, [_rebuild(*pair, leaves) for pair in zip(key[2], items, strict=True)])


def is_mapping(kind: type) -> bool:
    return kind is dict or kind is OrderedDict


def is_sequence(kind: type) -> bool:
    return kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def _like(container: Any, items: list[Any]) -> Any:
    kind = type(container)
    if is_mapping(kind):
        return kind(zip(container, items, strict=True))
    return getattr(kind, "_make", kind)(items)
