"""The command line: `flags` reads it, and `main` runs a command and reports what goes wrong."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from jittir.cli.flags import read_flags
from jittir.errors import InternalError, JittirError, ParseError

__all__ = ["main"]

_USER_ERRORS = (
    JittirError,
    OSError,
    ImportError,
    # What a bad call raises, and what a running kernel does.
    TypeError,
    ValueError,
    IndexError,
    ArithmeticError,
    AssertionError,
    MemoryError,
)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 for bad input, 2 for bad usage and 70 for a bug in jittir."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        flags = read_flags(sys.argv[1:] if argv is None else argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    from jittir.cli.commands import COMMANDS  # --help and --version need no numpy.

    try:
        COMMANDS[flags.command](flags)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough. Python would complain when it flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except _USER_ERRORS as error:
        print(_report(error, flags.subject), file=sys.stderr)
        return 70 if isinstance(error, InternalError) else 1
    return 0


def _report(error: Exception, subject: str) -> str:
    if isinstance(error, ParseError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or subject}: {error.strerror}"
    return f"{subject}: {str(error) or type(error).__name__}"
