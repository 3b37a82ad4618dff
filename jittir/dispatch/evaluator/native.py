"""Translates the guards of a trace into those of a native entry, which checks them without running Python."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from jittir.dispatch.evaluator.reads import ABSENT, FLOAT_SETTINGS, Guard, Reads, Source
from jittir.runtime.fastcall import description as native
from jittir.runtime.fastcall.description import UnsupportedError

_READ_ONLY = ("__globals__", "__closure__", "__func__", "__self__")


def translate(
    reads: Reads, function: object, source_of_argument: Callable[[int | str], native.Source]
) -> tuple[list[native.Guard], list[native.Source]]:
    """The guards for a native entry, and where it finds each leaf. Raises UnsupportedError."""
    translator = _Translator(function, source_of_argument)
    guards = [each for guard in reads.guards for each in translator.guard(guard)]
    return guards, [translator.source(source) for source in reads.captured]


class _Translator:
    """A place whose object is known, by an earlier guard or because it cannot change, becomes a constant."""

    def __init__(self, function: object, source_of_argument: Callable[[int | str], native.Source]) -> None:
        self._source_of_argument = source_of_argument
        self._sources: dict[Source, native.Source] = {Source(None, "function"): native.Constant(function)}
        self._types: dict[Source, type] = {}
        self._lengths: dict[Source, int] = {}

    def guard(self, guard: Guard) -> list[native.Guard]:
        source, test, expected = guard
        parent, step, _ = source
        if test == "type":
            self._types[source] = expected
        if step == "errstate":
            return [_errstate_guard()]
        if parent and step == "length":
            self._lengths[parent] = expected[1]
            return self._length_guard(parent, expected[1])
        if parent and step == "keys" and self._types.get(parent, dict) is dict:
            return [native.HasKeys(self.source(parent), expected[1])]
        if parent and step == "keys" and self._types.get(parent) is list:
            return [native.Equal(self.source(parent), list(expected[1]))]
        if test in ("array", "within"):
            return []  # The entry checks each leaf as a parameter of the kernel.
        place = self.source(source)
        if isinstance(place, native.Constant) and test not in ("alias", "apart"):
            return []
        if test == "same" and expected is ABSENT:
            return [native.Missing(place)]
        if test == "same":
            self._sources[source] = native.Constant(expected)
            return [native.Same(place, expected)]
        if test == "equal":
            return [native.Equal(place, expected[1])]
        if test == "type":
            return [native.HasType(place, expected)]
        if test in ("alias", "apart"):
            other = self.source(expected)
            if isinstance(place, native.Constant) and isinstance(other, native.Constant):
                return []
            return [native.Identical(place, other, test == "alias")]
        raise UnsupportedError("the entry would keep an object alive")

    def _length_guard(self, sequence: Source, length: int) -> list[native.Guard]:
        place, kind = self.source(sequence), self._types[sequence]
        if isinstance(place, native.Constant) and issubclass(kind, tuple):
            return []
        return [native.HasLength(place, length, kind)]

    def source(self, source: Source) -> native.Source:
        if source not in self._sources:
            self._sources[source] = self._translated(source)
        return self._sources[source]

    def _translated(self, source: Source) -> native.Source:
        parent, step, key = source
        if step == "argument":
            return self._source_of_argument(key)
        if step == "module":
            return native.Item(sys.modules, key)
        if step == "decimal context":
            raise UnsupportedError("the decimal context is not read natively")
        if parent is None:
            return native.Constant(vars(builtins) if step == "builtins" else key)
        owner = self.source(parent)
        known: Any = owner.value if isinstance(owner, native.Constant) else ABSENT
        kind = self._types.get(parent, type(known))
        if step == "item":
            return native.Item(owner if known is ABSENT else known, key)
        if step == "element" and type(known) is tuple:
            return native.Constant(known[key])
        if step == "element" and parent.key == "__closure__":
            return native.Field(owner, tuple, key)
        if step == "element" and parent in self._lengths:
            return native.Element(owner, key, self._lengths[parent], kind)
        if step == "dict":
            return (
                native.Constant(vars(known))
                if type(known) is ModuleType
                else native.InstanceDict(owner, kind)
            )
        if step == "cell":
            return native.Cell(owner)
        if step == "lookup":
            return native.ClassAttribute(owner, sys.intern(key))
        if step == "field" and known is not ABSENT and key in _READ_ONLY:
            return native.Constant(getattr(known, key))
        if step == "field":
            return native.Field(owner, kind, key)
        raise UnsupportedError(f"the {step} of an object is not read natively")


def _errstate_guard() -> native.Guard:
    """numpy keeps its settings in one immutable object, so they are the same for as long as that is."""
    return native.Same(native.ContextValue(FLOAT_SETTINGS), FLOAT_SETTINGS.get())
