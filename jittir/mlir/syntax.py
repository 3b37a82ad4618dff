"""Finds the functions in a text, and reads one of them as a list of ops."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from jittir.errors import ParseError
from jittir.mlir.formats import ARITHMETIC_FORMATS, FORMATS
from jittir.mlir.tokens import Cursor, MlirSource, Token
from jittir.mlir.types import INDEX, Type, read_type

MAX_OPS = 1000
"""The most ops that a function may have. It also limits arguments, results and the items of a list."""

_Item = TypeVar("_Item")

_FUNCTION = re.compile(r'(?:^|[{}])[ \t]*+((?:\w++\.)?func\s++(\w++\s++)?@|"func\.func"\()', re.MULTILINE)
_TYPE_ALIAS = re.compile(r"^[ \t]*+(![\w$.]++)[ \t]*=(?:[ \t]*type\b)?(.*)", re.MULTILINE)
_MAP_ALIAS = re.compile(r"^[ \t]*+(#[\w$.]++)[ \t]*=", re.MULTILINE)
_MINUS = re.compile("-")
_PRODUCT_OPERATORS = ("*", "floordiv", "ceildiv", "mod")
_MAX_NESTING = 64


class AffineMap(NamedTuple):
    variables: list[str]
    """The dimensions, then the symbols."""
    postfix: list[str | int]
    """Variables, constants and operators. Evaluating them on a stack leaves the results there, in order."""


@dataclass(slots=True)
class Op:
    """One op as written. Its operands, lists and types are keyed by their names in the op's format."""

    name: Token
    result: Token | None
    operands: dict[str, Token] = field(default_factory=dict)
    lists: dict[str, list[Token | int]] = field(default_factory=dict)
    types: dict[str, Type] = field(default_factory=dict)
    groups: list[list[int]] = field(default_factory=list)
    region: list[Op] = field(default_factory=list)
    literal: Token | None = None
    map: AffineMap | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    source: MlirSource
    name: Token
    parameters: list[tuple[Token, Type]]
    body: list[Op]
    returned: list[tuple[Token, Type]]

    def symbolic_parameters(self) -> set[str]:
        """The indices, and the other integers that arithmetic uses. Sizes may depend on these."""
        ops = [inner for op in self.body for inner in (op, *op.region)]
        used = {x.text for op in ops if op.name.text in ARITHMETIC_FORMATS for x in op.operands.values()}
        return {
            x.text for x, type_ in self.parameters if type_ == INDEX or (type_.is_integer and x.text in used)
        }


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
    """The aliases in force at `end`. Each stage of a dump defines its own, so the latest one counts."""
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
        found = _MAP_ALIAS.finditer(cursor.source.code, 0, cursor.next.offset)
        self._map_offsets = {alias[1]: alias.end() for alias in found}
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
        results = self._separated(self._result_group) if cursor.next.text.startswith("%") else []
        count = sum(size for _, size in results)
        if results:
            cursor.expect("=")
        if not re.match(r'"?[A-Za-z_]', cursor.next.text):
            raise cursor.expected("an op, or " + ("tensor.yield" if in_region else "return"))
        name = cursor.take()
        if name.text not in FORMATS:
            raise self._unsupported(name)
        is_yield = name.text == "tensor.yield"
        is_scalar = name.text.endswith(("constant", "dim")) or name.text in ARITHMETIC_FORMATS
        if not is_scalar and in_region != is_yield:
            raise self._error(name.offset, f"{name.text} is not supported here")
        if results and count != 1:
            raise self._error(name.offset, f"{name.text} does not have {count} results")
        self._op_count += 1
        if self._op_count > MAX_OPS:
            raise self._error(name.offset, f"the function has more than {MAX_OPS} ops")
        op = Op(name, results[0][0] if results else None)
        for clause in FORMATS[name.text].split("|"):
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
        elif part.startswith("(#"):
            op.lists[part[2:-1]] = self._list("(", self._name_or_integer, ")")
        elif part.startswith("!"):
            op.types[part[1:]] = self._type()
        elif part.startswith("?#"):
            op.lists[part[2:]] = (
                self._list("[", self._name_or_integer, "]") if cursor.next.text == "[" else []
            )
        elif part == "SOURCES":
            names = self._separated(cursor.name)
            cursor.skip_attributes()
            cursor.expect(":")
            types = self._list("(", self._type, ")")
            if len(types) != len(names):
                raise self._error(op.name.offset, f"expected {len(names)} operand types, got {len(types)}")
            for position, (name, type_) in enumerate(zip(names, types, strict=True)):
                op.operands[f"source {position}"], op.types[f"source {position}"] = name, type_
        elif part in ("MAP", "BARE_MAP"):
            op.map = self._map_attribute() if part == "MAP" else self._map()
        elif part == "GROUPS":
            op.groups = self._list("[", lambda: self._list("[", cursor.integer, "]"), "]")
        elif part == "FLAGS":
            cursor.expect("<")
            cursor.skip_until(">")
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

    def _result_group(self) -> tuple[Token, int]:
        """`%0`, or `%0:3` for three results."""
        return self._cursor.name(), self._cursor.integer() if self._cursor.accept(":") else 1

    def _map_attribute(self) -> AffineMap:
        """`affine_map<...>`, or an alias of one that is defined before the function."""
        cursor = self._cursor
        if cursor.next.text in self._map_offsets:
            self._cursor = Cursor(
                cursor.source, self._map_offsets[cursor.take().text], len(cursor.source.code)
            )
        self._cursor.expect("affine_map")
        self._cursor.expect("<")
        result = self._map()
        self._cursor.expect(">")
        self._cursor = cursor
        return result

    def _map(self) -> AffineMap:
        cursor = self._cursor
        names = self._list("(", cursor.take, ")")
        names += self._list("[", cursor.take, "]") if cursor.next.text == "[" else []
        result = AffineMap([name.text for name in names], [])
        for position, name in enumerate(result.variables):
            if not name.isidentifier() or name in (*_PRODUCT_OPERATORS, *result.variables[:position]):
                raise self._error(names[position].offset, f"expected a new variable, got {name[:40]!r}")
        cursor.expect("->")
        self._list("(", lambda: self._sum(result, depth=0), ")")
        return result

    def _sum(self, into: AffineMap, depth: int) -> None:
        self._product(into, depth)
        # The minus of `d0 -1` is an operator, although it would begin a token.
        while sign := "+" if self._cursor.accept("+") else self._cursor.take_match(_MINUS):
            self._product(into, depth)
            into.postfix.append(sign)

    def _product(self, into: AffineMap, depth: int) -> None:
        self._factor(into, depth)
        while self._cursor.next.text in _PRODUCT_OPERATORS:
            operator = self._cursor.take().text
            self._factor(into, depth)
            into.postfix.append(operator)

    def _factor(self, into: AffineMap, depth: int) -> None:
        cursor = self._cursor
        if depth > _MAX_NESTING or len(into.postfix) > MAX_OPS:
            raise self._error(cursor.next.offset, "this affine map is too long or too deeply nested")
        if cursor.accept("("):
            self._sum(into, depth + 1)
            cursor.expect(")")
        elif cursor.accept("-"):
            self._factor(into, depth + 1)
            into.postfix.extend([-1, "*"])
        elif cursor.next.text in into.variables:
            into.postfix.append(cursor.take().text)
        else:
            into.postfix.append(cursor.integer("a variable of the map or a 64-bit integer"))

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
        if bare != name.text and (bare in FORMATS or bare.startswith("func.")):
            return self._error(name.offset, f"{bare} is in generic form; print it in its custom form")
        return self._error(
            name.offset, f"the op {bare} is not supported: only data movement and index arithmetic are"
        )
