"""What a traced call leaves behind: writes to outside objects, and a result. Each later call makes both anew.

They are recorded as templates. A template has a hole for each value that a kernel computes, the place of each
object that came from outside, and the class and contents of each object that the function made.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import MemberDescriptorType, MethodType
from typing import Any, NamedTuple

import numpy as np

from jittir.dispatch.evaluator import kinds, reads
from jittir.dispatch.evaluator.heap import Heap
from jittir.dispatch.evaluator.reads import ABSENT, Found
from jittir.dispatch.values import token
from jittir.trace import Traced
from jittir.trace.images import Holder
from jittir.trace.lists import Collected
from jittir.trace.refusals import refusal

Placeholder = Callable[[Any, bool], Any]
"""Gives what fills the hole for an array or a number, which is stored if the flag says so."""


class _Hole(NamedTuple):
    placeholder: Any
    is_shared: bool
    """Whether it is stored somewhere, in which case every use of it must be the same object."""


class _Held(NamedTuple):
    array: Any
    make: Callable[[Any], Any]


class _Outside(NamedTuple):
    position: int


@dataclass(slots=True, eq=False)
class _Made:
    kind: Any
    items: list[Any] = field(default_factory=list)
    """For a mapping, its keys and values in turn."""
    attributes: dict[str, Any] = field(default_factory=dict)
    options: tuple[Any, ...] = ()
    """For the constructor of a deque or a defaultdict."""


class Outcome:
    def __init__(self, heap: Heap, returned: Any, placeholder: Placeholder) -> None:
        recorder, writes = _Recorder(heap, placeholder), heap.writes()
        heap.guard_written_apart(writes)
        if any(kinds.is_user_object(write.key) and not heap.outsider(write.key) for write in writes):
            raise refusal("an object made in the call becomes a key", "use a string or a tuple")
        self._writes = [
            (heap.reads.keep(source), how, key, recorder.template(value, is_stored=True))
            for source, how, key, value in writes
        ]
        self._result = recorder.template(returned, is_stored=False)
        self.has_writes = bool(writes)
        self.is_plain = not writes and recorder.is_tree
        """Whether nothing is written, and the result is a tree of new tuples, lists and dicts."""
        self.tree = self.finish((), lambda placeholder: placeholder) if self.is_plain else None
        """Such a result, with the placeholders in it."""

    def finish(self, found: Found, fill: Callable[[Any], Any]) -> Any:
        """Makes the writes, and gives the result. `fill` gives the real value for a placeholder."""
        made: dict[int, Any] = {}
        for position, how, key, template in self._writes:
            target, value = found[position], _build(template, found, fill, made)
            if how == "field":
                Heap.apply_field(target, key, value)
            elif how in ("set", "delete"):
                base = OrderedDict if isinstance(target, OrderedDict) else dict
                base.__setitem__(target, key, value) if how == "set" else base.__delitem__(target, key)
            else:
                if how == "replace":
                    target.clear()
                target.update(value) if type(target) is set else target.extend(value)
        return _build(self._result, found, fill, made)


class _Recorder:
    def __init__(self, heap: Heap, placeholder: Placeholder) -> None:
        self._heap, self._placeholder = heap, placeholder
        self._templates: dict[int, tuple[Any, Any]] = {}
        self._stored_as_view: dict[int, bool] = {}
        self.is_tree = True

    def template(self, value: Any, is_stored: bool) -> Any:
        kind, outsider = type(value), self._heap.outsider(value)
        is_computed = kinds.is_symbolic(value) or kind is np.ndarray
        is_unique = kind is object and not outsider  # Each call has to make its own.
        if token(value) is not None or (kinds.is_immutable(value) and not is_computed and not is_unique):
            return value
        # An input that is stored stays that very array. One that is returned is copied, like any result.
        if outsider and (is_stored or not is_computed or id(value) in self._heap.foreign):
            self.is_tree = False
            return _Outside(self._heap.reads.keep(outsider.source))
        if id(value) in self._templates:
            self.is_tree &= kind is tuple
            return self._templates[id(value)][1]
        if issubclass(kind, Holder):
            self.is_tree = False
            array, make = value.contents()
            self._templates[id(value)] = value, _Held(self.template(array, is_stored=False), make)
            return self._templates[id(value)][1]
        if kind is Collected and not is_stored:
            self.is_tree = False
            stack = _Hole(self._placeholder(value, is_stored), is_shared=False)
            self._templates[id(value)] = value, _Held(stack, partial(_rows, value.depth))
            return self._templates[id(value)][1]
        if is_computed:
            if is_stored and isinstance(value, np.ndarray):
                self._require_no_view_of_state(value)
            hole = _Hole(self._placeholder(value, is_stored), is_stored)
            if is_stored:
                self._templates[id(value)] = value, hole
            return hole
        made = _Made(kind)
        self._templates[id(value)] = value, made
        self.is_tree &= kind in (tuple, list, dict, OrderedDict) or hasattr(kind, "_make")
        items, attributes, options = _parts(value)
        made.items = [self.template(item, is_stored) for item in items]
        made.attributes = {name: self.template(part, is_stored) for name, part in attributes.items()}
        made.options = tuple([self.template(option, is_stored) for option in options])
        return made

    def _require_no_view_of_state(self, array: Any) -> None:
        """What is stored is a fresh array, so a later write to it would not reach the array that it views."""
        owner = array.base_array if issubclass(type(array), Traced) else array.base
        owner = array if owner is None else owner
        is_view = owner is not array
        if self._stored_as_view.setdefault(id(owner), is_view) != is_view:
            raise refusal(
                "an array and a view of it are kept, and would no longer share memory", "store a copy"
            )
        if is_view and type(owner) is np.ndarray and (base := self._heap.outsider(owner)):
            name = self._heap.reads.name_of(base.source)
            raise refusal(f"a view of {name} is kept, and compiled code would keep a copy", "store a copy")


def _rows(depth: int, stack: Any) -> list[Any]:
    """The list that a loop has filled, from the one array that its kernel gives."""
    return list(stack) if depth == 1 else [_rows(depth - 1, each) for each in stack]


def _parts(value: Any) -> tuple[list[Any], dict[str, Any], tuple[Any, ...]]:
    kind = type(value)
    if kind is slice:
        return [value.start, value.stop, value.step], {}, ()
    if kind is MethodType:
        return [value.__func__, value.__self__], {}, ()
    attributes = dict(getattr(value, "__dict__", {}))
    if issubclass(kind, dict):
        items = [part for pair in kinds.container_base(value).items(value) for part in pair]
        return items, attributes, (value.default_factory,) if issubclass(kind, defaultdict) else ()
    if kind in (list, set, frozenset, deque) or issubclass(kind, tuple):
        return list(value), attributes, ((), value.maxlen) if isinstance(value, deque) else ()
    if kinds.is_stand_in(value) or not kinds.is_python_object(value):
        raise refusal(
            "a jitted function returns and stores arrays and numbers, alone or in tuples, lists, dicts and "
            f"simple objects; got a {value.__class__.__name__}",
            "make it outside the jitted function",
        )
    slots = [
        n for base in kind.__mro__ for n, each in vars(base).items() if type(each) is MemberDescriptorType
    ]
    fields = {name: reads.field(value, name) for name in slots if name != "__dict__"}
    return [], attributes | {name: part for name, part in fields.items() if part is not ABSENT}, ()


def _build(template: Any, found: Found, fill: Callable[[Any], Any], made: dict[int, Any]) -> Any:
    form = type(template)
    if form is _Outside:
        return found[template.position]
    if form not in (_Hole, _Made, _Held):
        return template
    if id(template) in made:
        return made[id(template)]
    if form is _Hole:
        return made.setdefault(id(template), fill(template.placeholder))
    if form is _Held:
        return made.setdefault(id(template), template.make(_build(template.array, found, fill, made)))
    kind = template.kind
    if issubclass(kind, tuple | frozenset | slice | MethodType):
        items = [_build(item, found, fill, made) for item in template.items]
        if issubclass(kind, tuple):
            return made.setdefault(id(template), tuple.__new__(kind, items))
        return kind(items) if kind is frozenset else kind(*items)
    # The object is known before its contents are, since those may lead back to it.
    base = next(base for base in kind.__mro__ if kinds.is_builtin_class(base))
    value = made[id(template)] = base.__new__(kind)
    if template.options:
        base.__init__(value, *[_build(option, found, fill, made) for option in template.options])
    items = [_build(item, found, fill, made) for item in template.items]
    if issubclass(kind, dict):
        for key, item in zip(items[::2], items[1::2], strict=True):
            base.__setitem__(value, key, item)
    elif items:
        value.update(items) if kind is set else value.extend(items)
    for name, part in template.attributes.items():
        if type(reads.class_attribute(kind, name)) is MemberDescriptorType:
            object.__setattr__(value, name, _build(part, found, fill, made))
        else:
            vars(value)[name] = _build(part, found, fill, made)
    return value
