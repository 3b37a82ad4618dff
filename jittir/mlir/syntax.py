"""Finds the functions in a text, and reads one of them as a list of ops."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TypeVar

from jittir.errors import ParseError
from jittir.mlir.tokens import Cursor, MlirSource, Token
from jittir.mlir.types import Type, read_type

MAX_OPS = 1000
"""In one function. Also the most arguments, results and items of a list."""

_Item = TypeVar("_Item")

_FUNCTION = re.compile(r'(?:^|[{}])[ \t]*+((?:\w++\.)?func\s++(\w++\s++)?@|"func\.func"\()', re.MULTILINE)
_TYPE_ALIAS = re.compile(r"^[ \t]*+(![\w$.]++)[ \t]*=(?:[ \t]*type\b)?(.*)", re.MULTILINE)

_SLICE = "#offsets #sizes #strides"
_TILES = (
    "?outer_dims_perm = #order | inner_dims_pos = #axes inner_tiles = #tiles into %dest : !source -> !dest"
)
_FORMATS = MappingProxyType(
    {
        f"{dialect}.{name}": format_
        for dialects, name, format_ in [
            ("tensor", "extract_slice", f"%source {_SLICE} : !source to !result"),
            ("memref", "subview", f"%source {_SLICE} : !source to !result"),
            ("tensor", "insert_slice", f"%source into %dest {_SLICE} : !source into !dest"),
            ("tensor memref", "cast", "%source : !source to !result"),
            ("tensor memref", "collapse_shape", "%source GROUPS : !source into !result"),
            (
                "tensor memref",
                "expand_shape",
                "%source GROUPS | ?output_shape #sizes | : !source into !result",
            ),
            ("tensor memref", "dim", "%source , %axis : !source"),
            ("tensor", "pad", "%source | ?nofold | low #low high #high REGION : !source to !result"),
            ("tensor", "yield", "%fill : !fill"),
            ("tensor", "empty", "SIZES : !result"),
            ("memref", "alloc", "SIZES | ?[ SYMBOLS | ?alignment = LITERAL | : !result"),
            ("memref", "copy", "%source , %dest : !source to !dest"),
            ("tensor linalg", "pack", f"%source | ?padding_value ( %fill : !fill ) | {_TILES}"),
            ("tensor linalg", "unpack", f"%source | {_TILES}"),
            ("linalg", "transpose", "ins ( %source : !source ) outs ( %dest : !dest ) permutation = #order"),
            ("bufferization", "to_tensor", "%source | ?restrict | ?writable | : !source | ?to !result"),
            ("bufferization", "to_memref", "%source | ?read_only | : !result | ?to !result"),
            ("bufferization", "to_buffer", "%source | ?read_only | : !source to !result"),
            ("arith index", "constant", "LITERAL | ?: !result"),
        ]
        for dialect in dialects.split()
    }
)
"""How each op is written: `%operand`, `#list`, `!type`, a SPECIAL part, or a word that stands for itself.

A clause between bars that starts with `?` is optional. Attributes may come before any part.
"""


@dataclass(slots=True)
class Op:
    name: Token
    result: Token | None
    operands: dict[str, Token] = field(default_factory=dict)
    lists: dict[str, list[Token | int]] = field(default_factory=dict)
    types: dict[str, Type] = field(default_factory=dict)
    groups: list[list[int]] = field(default_factory=list)
    region: list[Op] = field(default_factory=list)
    literal: Token | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    source: MlirSource
    name: Token
    parameters: list[tuple[Token, Type]]
    body: list[Op]
    returned: list[tuple[Token, Type]]


def parse_function(source: MlirSource, index: int | None) -> Function:
    """The function at `index` among those that have a body, or the last. The others may hold any op."""
    if index is not None and (isinstance(index, bool) or not hasattr(index, "__index__")):
        raise TypeError(f"index must be an integer or None, got {index!r}")
    starts = list(_FUNCTION.finditer(source.code))
    ends = [*[start.start(1) for start in starts[1:]], len(source.code)]
    spans = [
        (start.start(1), end)
        for start, end in zip(starts, ends, strict=False)
        if not (start[2] and _is_declaration(Cursor(source, start.end(), end)))
    ]
    if not starts and (buried := re.search(r"\bfunc\s++(\w++\s++)?@", source.code)):
        raise source.error(buried.start(), "a function must start its line; remove what comes before it")
    if not spans:
        raise source.error(0, "the text has no function with a body; expected func.func @name(...) { ... }")
    if index is not None and not -len(spans) <= index < len(spans):
        raise source.error(spans[-1][0], f"there is no function at index {index}: the text has {len(spans)}")
    start, end = spans[-1 if index is None else index]
    return _Parser(Cursor(source, start, end), _type_aliases(source, start)).function()


def _is_declaration(cursor: Cursor) -> bool:
    """A definition names its parameters, or has none and a body that returns."""
    while cursor.next.text not in ("", "return", "func.return") and not cursor.next.text.startswith("%"):
        cursor.take()
    return not cursor.next.text


def _type_aliases(source: MlirSource, end: int) -> dict[str, Type]:
    """Each stage of a dump defines its own, so the latest counts."""
    aliases: dict[str, Type] = {}
    for found in list(_TYPE_ALIAS.finditer(source.code, 0, end))[-MAX_OPS:]:
        aliases.pop(found[1], None)
        with suppress(ParseError):  # It is an error only where it is used.
            aliases[found[1]] = read_type(Cursor(source, *found.span(2)), aliases)
    return aliases


class _Parser:
    def __init__(self, cursor: Cursor, aliases: dict[str, Type]) -> None:
        self._cursor = cursor
        self._aliases = aliases
        self._error = cursor.source.error
        self._op_count = 0

    def function(self) -> Function:
        cursor = self._cursor
        if cursor.next.text not in ("func", "func.func", "builtin.func"):
            raise self._unsupported(cursor.next)
        cursor.take()
        if cursor.next.text in ("public", "private", "nested"):
            cursor.take()
        if not cursor.next.text.startswith("@"):
            raise cursor.expected("a name such as @main")
        name = cursor.take()
        parameters = self._list("(", self._parameter, ")")
        results = []
        if cursor.accept("->"):
            results = (
                self._list("(", self._annotated_type, ")") if cursor.next.text == "(" else [self._type()]
            )
        if cursor.accept("attributes"):
            cursor.skip_attributes()
        cursor.expect("{")
        body = []
        while cursor.next.text not in ("return", "func.return"):
            body.append(self._op(in_region=False))
        end = cursor.take()
        cursor.skip_attributes()
        names, types = [], []
        if cursor.next.text.startswith("%"):
            names = self._separated(cursor.name)
            cursor.expect(":")
            types = self._separated(self._type)
        if types != results or len(names) != len(types):
            raise self._error(end.offset, f"the function has to return ({', '.join(map(str, results))})")
        cursor.skip_location()
        cursor.expect("}")
        return Function(cursor.source, name, parameters, body, list(zip(names, types, strict=True)))

    def _op(self, in_region: bool) -> Op:
        cursor = self._cursor
        results = self._separated(cursor.name) if cursor.next.text.startswith("%") else []
        count = cursor.integer() if results and cursor.accept(":") else len(results)
        if results:
            cursor.expect("=")
        if not re.match(r'"?[A-Za-z_]', cursor.next.text):
            raise cursor.expected("an op, or " + ("tensor.yield" if in_region else "return"))
        name = cursor.take()
        if name.text not in _FORMATS:
            raise self._unsupported(name)
        is_yield = name.text == "tensor.yield"
        if not (is_yield or name.text.endswith(("constant", "dim"))) if in_region else is_yield:
            raise self._error(name.offset, f"{name.text} is not supported here")
        if count > 1:
            raise self._error(name.offset, f"{name.text} does not have {count} results")
        self._op_count += 1
        if self._op_count > MAX_OPS:
            raise self._error(name.offset, f"the function has more than {MAX_OPS} ops")
        op = Op(name, results[0] if results else None)
        for clause in _FORMATS[name.text].split("|"):
            parts = clause.split()
            if not parts[0].startswith("?") or cursor.accept(parts.pop(0)[1:]):
                for part in parts:
                    self._part(op, part)
        cursor.skip_attributes()
        cursor.skip_location()
        return op

    def _part(self, op: Op, part: str) -> None:
        cursor = self._cursor
        if part == "REGION":
            op.region = self._region()
            return
        cursor.skip_attributes()
        if part.startswith("%"):
            op.operands[part[1:]] = cursor.name()
        elif part.startswith("#"):
            op.lists[part[1:]] = self._list("[", self._name_or_integer, "]")
        elif part.startswith("!"):
            op.types[part[1:]] = self._type()
        elif part == "SIZES":
            op.lists["sizes"] = self._list("(", self._name_or_integer, ")")
        elif part == "GROUPS":
            op.groups = self._list("[", lambda: self._list("[", cursor.integer, "]"), "]")
        elif part == "SYMBOLS":
            cursor.skip_until("]")
        elif part == "LITERAL":
            if cursor.next.text in ("dense", "dense_resource", "sparse", "["):
                raise self._error(op.name.offset, f"{op.name.text} is supported for one real number only")
            op.literal = cursor.take()
        else:
            cursor.expect(part)

    def _region(self) -> list[Op]:
        cursor = self._cursor
        cursor.expect("{")
        if cursor.next.text.startswith("^"):
            cursor.take()
            if cursor.next.text == "(":
                self._list("(", self._parameter, ")")
            cursor.expect(":")
        ops = [self._op(in_region=True)]
        while ops[-1].name.text != "tensor.yield":
            ops.append(self._op(in_region=True))
        cursor.expect("}")
        return ops

    def _parameter(self) -> tuple[Token, Type]:
        name = self._cursor.name()
        self._cursor.expect(":")
        return name, self._annotated_type()

    def _type(self) -> Type:
        return read_type(self._cursor, self._aliases)

    def _annotated_type(self) -> Type:
        result = self._type()
        self._cursor.skip_attributes()
        self._cursor.skip_location()
        return result

    def _name_or_integer(self) -> Token | int:
        return self._cursor.name() if self._cursor.next.text.startswith("%") else self._cursor.integer()

    def _list(self, opener: str, item: Callable[[], _Item], closer: str) -> list[_Item]:
        self._cursor.expect(opener)
        items = [] if self._cursor.next.text == closer else self._separated(item)
        self._cursor.expect(closer)
        return items

    def _separated(self, item: Callable[[], _Item]) -> list[_Item]:
        items = [item()]
        while self._cursor.accept(","):
            if len(items) == MAX_OPS:
                raise self._error(self._cursor.next.offset, f"a list has more than {MAX_OPS} items")
            items.append(item())
        return items

    def _unsupported(self, name: Token) -> ParseError:
        bare = name.text.strip('"')[:80]
        if bare != name.text and (bare in _FORMATS or bare.startswith("func.")):
            return self._error(name.offset, f"{bare} is in generic form; print it in its custom form")
        return self._error(name.offset, f"the op {bare} is not supported: only data movement is")
