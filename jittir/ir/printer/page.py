"""The lines printed so far, and the names that are in scope after them."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from jittir.ir.printer.doc import Doc, render, text

_RESERVED = frozenset(("T", "tir", "tirx", "tvm", "range", "float", "__debug__", *keyword.kwlist))


def identifier(suggestion: str) -> str:
    """The nearest name that Python reads back unchanged."""
    name = "".join([c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", suggestion)])
    if not name.isidentifier():
        name = f"v{name}"
    if unicodedata.normalize("NFKC", name) != name:
        name = "v"
    return f"{name}_" if name in _RESERVED else name


class Page:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._indent = 0
        self._names: dict[Hashable, tuple[str, int]] = {}
        self._taken: set[str] = set()
        self._declared: list[tuple[Hashable, str, tuple[str, int] | None]] = []
        self._suffixes: dict[str, int] = {}
        self._unbound: dict[Hashable, str] = {}

    def declare(self, thing: Hashable, suggestion: str) -> str:
        """Name `thing` until the current scope ends."""
        name = self._fresh(suggestion)
        self._declared.append((thing, name, self._names.get(thing)))
        self._names[thing] = name, len(self._declared)
        return name

    def alias(self, thing: Hashable, other: Hashable) -> None:
        """Let `thing` share the name of `other`, as a storage shares its owner's."""
        self._declared.append((thing, "", self._names.get(thing)))
        self._names[thing] = self._names[other]

    def _fresh(self, suggestion: str) -> str:
        name = stem = identifier(suggestion)
        while name in self._taken:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name

    def knows(self, thing: Hashable) -> bool:
        return thing in self._names

    def name(self, thing: Hashable, suggestion: str) -> str:
        """An unbound variable gets a unique name, so that invalid IR can be printed in an error."""
        if thing in self._names:
            return self._names[thing][0]
        if thing not in self._unbound:
            self._unbound[thing] = self._fresh(f"unbound_{suggestion}")
        return self._unbound[thing]

    def position(self, thing: Hashable) -> int:
        """The order of declaration, which is greater in inner scopes."""
        return self._names[thing][1] if thing in self._names else 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark, suffixes = len(self._declared), dict(self._suffixes)
        yield
        while len(self._declared) > mark:
            thing, name, shadowed = self._declared.pop()
            self._taken.discard(name)
            if shadowed:
                self._names[thing] = shadowed
            else:
                del self._names[thing]
        self._suffixes = suffixes

    @contextmanager
    def indented(self, filler: str = "pass") -> Iterator[None]:
        count = len(self.lines)
        self._indent += 1
        with self.scope():
            yield
        if len(self.lines) == count:
            self.write(filler)
        self._indent -= 1

    def render(self, *parts: str | Doc) -> str:
        """The text of a line. Subexpressions that need a name are defined now, on lines of their own."""
        return next(render([text(*parts)], self._define))

    def write(self, *parts: str | Doc) -> None:
        self.write_lines([text(*parts)])

    def write_lines(self, lines: Sequence[Doc]) -> None:
        """Write the lines, naming each long subexpression that they share only once."""
        for line in render(lines, self._define):
            self.lines.append("    " * self._indent + line)

    def _define(self, expression: str) -> str:
        name = self.declare(object(), "e")
        self.write(f"{name} = T.meta_var({expression})")
        return name
