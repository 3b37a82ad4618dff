"""The tokenizer. A text may mix MLIR with log lines, so a cursor reads only a given span of it."""

from __future__ import annotations

import re
from typing import NamedTuple

from jittir.errors import ParseError
from jittir.limits import MAX_SOURCE_CHARACTERS
from jittir.script.source import plain_text

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//.*")
_TOKEN = re.compile(
    rf"""\s*+(
        [%^][\w$.-]+ | [@\#!]?[A-Za-z_][\w$.]* | @?{_STRING} | -> | [<>]=
        | -?(?:0x[0-9A-Fa-f]+ | \d+(?:\.\d*(?:[eE][-+]?\d+)?)?) | \S | \Z
    )""",
    re.VERBOSE | re.ASCII,
)
_INTEGER = re.compile(r"-?(0x[0-9A-Fa-f]{1,32}|[0-9]{1,32})")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class Token(NamedTuple):
    text: str
    """Empty at the end."""
    offset: int


class MlirSource:
    def __init__(self, text: str, file: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"expected MLIR text as a str, got {type(text).__name__}")
        if len(text) > MAX_SOURCE_CHARACTERS:
            raise ParseError(f"the text is longer than {MAX_SOURCE_CHARACTERS} characters", file)
        self.file = file
        self._text = plain_text(text)
        if "\0" in self._text:
            raise self.error(
                self._text.index("\0"), "the text holds a NUL character; was it saved as UTF-16?"
            )
        self.code = _STRING_OR_COMMENT.sub(_blank_comment, self._text).replace("\xa0", " ")
        """The text with spaces for its comments."""

    def line(self, offset: int) -> int:
        return self._text.count("\n", 0, offset) + 1

    def error(self, offset: int, message: str) -> ParseError:
        start = self._text.rfind("\n", 0, offset) + 1
        line = self._text[start:].partition("\n")[0]
        return ParseError(message, self.file, self.line(offset), offset - start + 1, line)


def _blank_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith('"') else " " * len(found[0])


class Cursor:
    """Makes tokens on demand, so that log lines after a function are never looked at."""

    def __init__(self, source: MlirSource, start: int, end: int) -> None:
        self.source = source
        self._end = end
        self._move_to(start)

    def _move_to(self, offset: int) -> None:
        found = _TOKEN.match(self.source.code, offset, self._end)
        assert found
        self.next = Token(found[1], found.start(1) if found[1] else offset)

    def take(self) -> Token:
        token = self.next
        self._move_to(token.offset + len(token.text))
        return token

    def take_match(self, pattern: re.Pattern[str]) -> str:
        """Consume text that token boundaries do not fit, such as `4x?x` in a shape. Empty if no match."""
        found = pattern.match(self.source.code, self.next.offset, self._end)
        if found:
            self._move_to(found.end())
        return found[0] if found else ""

    def accept(self, text: str) -> bool:
        return self.next.text == text and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.expected(f"'{text}'")

    def expected(self, what: str) -> ParseError:
        found = repr(self.next.text[:40]) if self.next.text else "the end of the function"
        return self.source.error(self.next.offset, f"expected {what}, got {found}")

    def name(self) -> Token:
        if not self.next.text.startswith("%") or self.next.text == "%":
            raise self.expected("a value such as %0")
        return self.take()

    def integer(self, what: str = "a 64-bit integer") -> int:
        value = as_integer(self.next.text)
        if value is None or not -(2**63) <= value < 2**63:
            raise self.expected(what)
        self.take()
        return value

    def skip_until(self, closer: str) -> None:
        """Skip up to and including `closer`, passing over nested brackets."""
        pending = [closer]
        while pending:
            if self.next.text in ("", ")", "]", "}", ">") and self.next.text != pending[-1]:
                raise self.expected(f"'{pending[-1]}'")
            text = self.take().text
            if text == pending[-1]:
                pending.pop()
            elif text in _CLOSERS:
                pending.append(_CLOSERS[text])

    def skip_attributes(self) -> None:
        if self.accept("{"):
            self.skip_until("}")

    def skip_location(self) -> None:
        if self.accept("loc"):
            self.expect("(")
            self.skip_until(")")


def as_integer(text: str) -> int | None:
    return int(text, 16 if "x" in text else 10) if _INTEGER.fullmatch(text) else None
