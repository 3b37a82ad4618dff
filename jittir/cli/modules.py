"""Runs the user's Python, and turns its tracebacks into one place in the user's file."""

from __future__ import annotations

import importlib
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import FrameType, ModuleType

from jittir.errors import InternalError, ParseError, TraceError


def import_object(module: str, name: str) -> tuple[object, str | None]:
    """The object and its file. `module` is a .py path, or a name looked up in the working folder first."""
    is_file = module.endswith(".py")
    sys.path.insert(0, os.path.dirname(os.path.abspath(module)) if is_file else os.getcwd())
    with blaming_user_code():
        found: object = _run_file(Path(module)) if is_file else importlib.import_module(module)
    file = getattr(found, "__file__", None)
    for part in name.split("."):
        if not hasattr(found, part):
            raise ValueError(f"{module} defines no {name}")
        found = getattr(found, part)
    return found, file


def _run_file(path: Path) -> ModuleType:
    # The file may have the same name as a module that is already imported.
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_{len(sys.modules)}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def blaming_user_code() -> Iterator[None]:
    """Report errors at the user's line, and send what the code prints to stderr, so stdout can be piped."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (ParseError, InternalError, BrokenPipeError):
        raise
    except SyntaxError as error:
        place = error.filename or "<input>", error.lineno or 1, max(error.offset or 1, 1), error.text or ""
        raise ParseError(error.msg, *place) from None
    except (Exception, SystemExit) as error:
        steps = zip(
            traceback.walk_tb(error.__traceback__), traceback.extract_tb(error.__traceback__), strict=False
        )
        frames = [summary for (frame, _), summary in steps if _is_users(frame)]
        if frames:
            raise _located(error, frames[-1]) from None
        if isinstance(error, OSError):
            raise
        raise ValueError(str(error) or type(error).__name__) from None


def _is_users(frame: FrameType) -> bool:
    package, file = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename
    if package == "jittir" or not os.path.isfile(file):
        return False
    return not any(
        Path(file).is_relative_to(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")
    )


def _located(error: BaseException, frame: traceback.FrameSummary) -> ParseError:
    number = frame.lineno or 1
    line = linecache.getline(frame.filename, number)
    # Python counts columns in UTF-8 bytes.
    column = len(line.encode()[: frame.colno or 0].decode(errors="ignore")) + 1
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    message = f"{type(error).__name__}: {str(error).rstrip()}{notes}"
    if isinstance(error, TraceError):
        # Its message already has the place and the line, which must not appear twice.
        said = [part for part in str(error).splitlines() if part.strip(" ^") not in ("", line.strip())]
        message = "\n".join(said).removeprefix(f"{frame.filename}:{number}: ")
    return ParseError(message, frame.filename, number, column, line)
