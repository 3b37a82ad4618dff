"""Lays out expressions as text.

Expressions share subtrees, so writing one out in full can take exponential space. A part that is long and
repeated, or nested too deeply for Python's parser, is given a name on a line of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum

# A part is named if it has more characters than this: when it recurs on another line, when it recurs on
# its own line, and when it occurs once.
_LONGEST_ACROSS_LINES = 40
_LONGEST_REPEAT = 80
_LONGEST_PART = 2000

_DEEPEST = 40
_SORT_KEY_LENGTH = 60


class Level(IntEnum):
    """Python's precedence, loosest first."""

    OR = 1
    AND = 2
    NOT = 3
    COMPARE = 4
    BIT_OR = 5
    BIT_XOR = 6
    BIT_AND = 7
    SHIFT = 8
    SUM = 9
    PRODUCT = 10
    SIGN = 11
    ATOM = 12


class Doc:
    """An expression: text, and subexpressions with the level that each needs to go without brackets."""

    __slots__ = ("level", "parts", "sort_key")

    def __init__(self, level: Level, *parts: str | tuple[Doc, Level]) -> None:
        self.level = level
        self.parts = parts
        start = "".join([part if isinstance(part, str) else part[0].sort_key for part in parts])
        self.sort_key: str = start[:_SORT_KEY_LENGTH]
        """The start of the text, to sort by."""


def text(*parts: str | Doc) -> Doc:
    """Parts that need no brackets, such as those between the commas of a call."""
    return Doc(Level.ATOM, *[part if isinstance(part, str) else (part, Level.OR) for part in parts])


def commas(items: Iterable[str | Doc | list[str | Doc]]) -> list[str | Doc]:
    parts: list[str | Doc] = []
    for item in items:
        parts += [", ", *item] if isinstance(item, list) else [", ", item]
    return parts[1:]


def call(function: str, *args: str | Doc | list[str | Doc]) -> Doc:
    return text(function, "(", *commas(args), ")")


def tuple_of(items: list[Doc]) -> list[str | Doc]:
    return ["(", *commas(items), ",)" if len(items) == 1 else ")"]


def infix(left: Doc, symbol: str, right: Doc, level: Level) -> Doc:
    # Comparisons chain instead of associating.
    tighter = Level(level + 1)
    return Doc(level, (left, tighter if level == Level.COMPARE else level), f" {symbol} ", (right, tighter))


def chain(symbol: str, operands: list[Doc], level: Level) -> Doc:
    if len(operands) == 1:
        return operands[0]
    parts = [part for operand in operands for part in (f" {symbol} ", (operand, Level(level + 1)))]
    return Doc(level, *parts[1:])


def render(lines: Sequence[Doc], define: Callable[[str], str]) -> Iterator[str]:
    """The text of each line in turn. `define` names a part that is long and repeated, or too deep."""
    limits = _length_limits(lines)
    done: dict[Doc, tuple[str, Level, int]] = {}

    def visit(doc: Doc) -> tuple[str, Level, int]:
        pieces, depth = [], 0
        for part in doc.parts:
            if isinstance(part, str):
                pieces.append(part)
            else:
                inner, level, inner_depth = done.get(part[0]) or visit(part[0])
                pieces.append(inner if level >= part[1] else f"({inner})")
                depth = max(depth, inner_depth + 1)
        whole = "".join(pieces)
        named = doc in limits and depth > 0 and (len(whole) > limits[doc] or depth > _DEEPEST)
        done[doc] = (define(whole), Level.ATOM, 0) if named else (whole, doc.level, depth)
        return done[doc]

    return (visit(line)[0] for line in lines)


def _length_limits(lines: Sequence[Doc]) -> dict[Doc, int]:
    """How long each part may be without a name."""
    limits: dict[Doc, int] = {}
    first_line: dict[Doc, Doc] = {}
    for line in lines:
        pending = [line]
        while pending:
            for doc in [part[0] for part in pending.pop().parts if not isinstance(part, str)]:
                if doc in first_line:
                    limits[doc] = _LONGEST_REPEAT if first_line[doc] is line else _LONGEST_ACROSS_LINES
                else:
                    limits[doc], first_line[doc] = _LONGEST_PART, line
                    pending.append(doc)
    return limits
