"""The errors that jittir raises about programs. Bad calls raise Python's own."""

from __future__ import annotations


class JittirError(Exception):
    """Base of every error about a program that jittir was given."""


class ParseError(JittirError):
    """Text that is not a program. `line` and `column` count from 1."""

    def __init__(
        self, message: str, file: str = "<string>", line: int = 1, column: int = 1, source_line: str = ""
    ) -> None:
        super().__init__(message, file, line, column, source_line)
        self.message = message
        self.file = file
        self.line = line
        self.column = column
        self.source_line = source_line

    def __str__(self) -> str:
        heading = f"{self.file}:{self.line}:{self.column}: {self.message}"
        if not self.source_line.strip():
            return heading
        indent = "".join(c if c == "\t" else " " for c in self.source_line[: self.column - 1])
        return f"{heading}\n    {self.source_line.rstrip()}\n    {indent}^"


class TraceError(JittirError):
    """numpy code that cannot be traced."""


class FallbackWarning(UserWarning):
    """A jitted function runs as plain Python. The result is right, but nothing is gained."""


class CompileError(JittirError):
    """A well-formed program that cannot be compiled."""


class InternalError(JittirError):
    """A bug in jittir. `ir` is the program that the failing step was given."""

    def __init__(self, message: str, ir: str = "") -> None:
        super().__init__(message, ir)
        self.message = message
        self.ir = ir

    def __str__(self) -> str:
        return f"{self.message}\nThis is a bug in jittir. The IR was:\n{self.ir}" if self.ir else self.message
