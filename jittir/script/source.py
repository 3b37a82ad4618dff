"""From text as people paste it to a syntax tree, and from a node back to its place in the text."""

from __future__ import annotations

import ast
import re

from jittir.errors import ParseError
from jittir.limits import MAX_SOURCE_CHARACTERS, MAX_STATEMENT_OPERATORS
from jittir.support.stack import on_large_stack

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FENCE = re.compile(r"\s*(```|~~~)")
_DEFINITION = re.compile(r"([ \t]*)(def \w+ *[(\[]|class \w+ *[:(])")
_PREAMBLE = re.compile(r"\s*(@[\w.]+|import [\w.]+( as \w+)?$|from [\w.]+ import \w|\w+ *= *\S)")
_PROSE = re.compile(r"(?!(for|if|elif|with|while|assert|def|class|import|from)\b)[^\W\d]\w*[,:]? +\w|#+ ")
_TOKEN = re.compile(
    r"""(?P<skip>\#[^\n]*|,\ *-?|\\\n|'''.*?(?:'''|\Z)|\"\"\".*?(?:\"\"\"|\Z)"""
    r"""|(?<![fF])(?:"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?)|\d\.\d+(?:e[-+]\d+)?)"""
    r"""|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<newline>\n)|[-+*/%&|^<>@.]""",
    re.DOTALL,
)


def plain_text(text: str) -> str:
    """Remove what editors and terminals add: a byte order mark, carriage returns and colours."""
    return _COLOUR.sub("", text).lstrip("\ufeff\u200b").replace("\r\n", "\n").replace("\r", "\n")


@on_large_stack
def syntax_tree(text: str) -> ast.Module:
    return ast.parse(text)


def dotted_name(node: ast.AST | None) -> str:
    """`a.b.c` as a string, and anything else as an empty one."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


class Source:
    """A text and its syntax tree. `first_line` is the number of the text's first line in `file`."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.file = file
        self._first_line = first_line
        self._added_lines = 0
        if len(text) > MAX_SOURCE_CHARACTERS:
            raise ParseError(f"the text is longer than {MAX_SOURCE_CHARACTERS} characters", file)
        self.text = text = plain_text(text)
        self._lines = text.split("\n")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + first_line
            raise ParseError("the text holds a NUL character; was it saved as UTF-16?", file, line)
        self.tree = self._parse(_inside_fences(self._lines))

    def error(self, node: ast.AST, message: str) -> ParseError:
        line = getattr(node, "lineno", 1 + self._added_lines) - self._added_lines
        # The tree counts columns in UTF-8 bytes.
        before = self._line(line).encode(errors="replace")[: getattr(node, "col_offset", 0)]
        return self._error_at(line, len(before.decode(errors="ignore")) + 1, message)

    def _line(self, number: int) -> str:
        return self._lines[number - 1] if 0 < number <= len(self._lines) else ""

    def _error_at(self, line: int, column: int, message: str) -> ParseError:
        line = min(max(line, 1), len(self._lines))
        return ParseError(message, self.file, line + self._first_line - 1, max(column, 1), self._line(line))

    def _parse(self, lines: list[str]) -> ast.Module:
        try:
            return self._parse_exactly("\n".join(lines))
        except ParseError:
            pasted = _without_prose(lines)
            if pasted is None:
                raise
        code, indent = pasted
        if indent:
            # Unlike removing the indentation, this keeps columns and multi-line strings as they are.
            code = ["if True:", *code]
            self._added_lines = 1
        return self._parse_exactly("\n".join(code))

    def _parse_exactly(self, text: str) -> ast.Module:
        if (line := overlong_statement(text)) is not None:
            message = f"a statement has more than {MAX_STATEMENT_OPERATORS} operators"
            raise self._error_at(line - self._added_lines, 1, message)
        try:
            return syntax_tree(text + "\n")
        except SyntaxError as error:
            line = (error.lineno or 1) - self._added_lines
            message = re.sub(r"(?<=line )\d+", lambda found: self._renumbered(found[0]), error.msg)
            raise self._error_at(line, error.offset or 1, message) from None
        except (RecursionError, MemoryError):
            raise self._error_at(1, 1, "the text nests too deeply") from None
        except ValueError as error:
            raise self._error_at(1, 1, f"the text is not valid Unicode: {error}") from None

    def _renumbered(self, line: str) -> str:
        return str(int(line) - self._added_lines + self._first_line - 1)


def overlong_statement(text: str) -> int | None:
    """The line of the first statement that could overflow the stack of Python's parser."""
    if len(text) <= MAX_STATEMENT_OPERATORS:
        return None
    brackets = operators = 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "newline":
            operators = operators if brackets > 0 else 0
        elif token.lastgroup == "close":
            brackets -= 1
        elif token.lastgroup != "skip":
            brackets += token.lastgroup == "open"
            operators += 1
            if operators > MAX_STATEMENT_OPERATORS:
                return text.count("\n", 0, token.start()) + 1
    return None


def _inside_fences(lines: list[str]) -> list[str]:
    """Blank all but the Markdown code blocks that define something, if there are any."""
    kept = [""] * len(lines)
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    found = False
    for start, stop in zip(fences[::2], [*fences[1::2], len(lines)], strict=False):
        if any(_DEFINITION.match(line) for line in lines[start:stop]):
            kept[start + 1 : stop] = lines[start + 1 : stop]
            found = True
    if found:
        return kept
    return ["" if _FENCE.match(line) else line for line in lines] if len(fences) == 1 else lines


def _without_prose(lines: list[str]) -> tuple[list[str], str] | None:
    """Blank the sentences around pasted code. Also returns the indentation of that code."""
    definitions = ((number, _DEFINITION.match(line)) for number, line in enumerate(lines))
    first, definition = next(((n, match) for n, match in definitions if match), (0, None))
    if definition is None:
        return None
    indent = definition[1]
    # Selecting text often loses the indentation of its first line, so the preamble is aligned anew.
    code = [indent + line.lstrip() if _PREAMBLE.match(line) else "" for line in lines[:first]]
    in_prose = False
    for previous, line in zip(["", *lines[first:]], lines[first:], strict=False):
        at_margin = bool(line) and not line[0].isspace()
        in_prose = at_margin and (in_prose or (not previous.strip() and bool(_PROSE.match(line))))
        code.append("" if in_prose else line)
    return code, indent
