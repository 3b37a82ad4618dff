"""Loads an INPUT: TVMScript or MLIR from a file or standard input, or an object from a Python module.

An error in the user's Python is reported as one place in their file, without a traceback.
"""

from __future__ import annotations

import importlib
import json
import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from jittir.cli.specs import trace
from jittir.errors import InternalError, ParseError, TraceError
from jittir.ir.func import PrimFunc
from jittir.kernel import Kernel
from jittir.limits import MAX_SOURCE_CHARACTERS
from jittir.options import Options
from jittir.script import parse
from jittir.script.source import plain_text

_IN_MODULE = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<name>[^\W\d][\w.]*)")
_MLIR = re.compile(r"^[ \t]*(\"?builtin\.module\b|module\b.*\{|%[\w.$#:]+.*=)", re.MULTILINE)
_MLIR_FUNCTION = re.compile(r"\bfunc\.func\b|\bfunc +(\w+ +)?@")
_NUMPY = re.compile(r"^(import|from) .*\bnumpy\b", re.MULTILINE)
_PYTHON = re.compile(r"^[ \t]*def \w", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class LoadedProgram:
    source: PrimFunc | Callable[..., Any]
    options: Options
    """The options that it was defined with. Flags override them."""
    file: str | None

    def load(self, specs: Sequence[str], flags: Mapping[str, object]) -> tuple[PrimFunc, Options]:
        options = self.options.updated(**flags)
        if not isinstance(self.source, PrimFunc):
            with blaming_user_code():
                return trace(self.source, specs), options
        if specs:
            raise ValueError(f"unexpected {specs[0]!r}: only a Python function, as file.py:name, takes specs")
        return self.source, options

    def jitted(self, flags: Mapping[str, object]) -> Callable[..., Any]:
        from jittir.dispatch import Jitted
        from jittir.dispatch.dispatcher import Settings

        assert callable(self.source)
        return Jitted(self.source, Settings(self.options.updated(**flags), None, True, True))


def open_program(source: str, function: str | None, script_format: int | None) -> LoadedProgram:
    """`function` picks one of the functions in a text."""
    reference = None if os.path.exists(source) else _IN_MODULE.fullmatch(source)
    if not reference:
        func = _read_function(source, function, script_format)
        return LoadedProgram(func, Options(), None if source == "-" else source)
    found, file = _import_object(reference["module"], reference["name"])
    if isinstance(found, str):
        found = parse(found, source, function, format=script_format)
    return LoadedProgram(*_defined_by(found), file)


def _defined_by(found: object) -> tuple[PrimFunc | Callable[..., Any], Options]:
    if isinstance(found, Kernel):
        return found._func, found._chosen
    if isinstance(found, PrimFunc):
        return found, Options()
    if not callable(found):
        raise TypeError(f"expected a function, a PrimFunc, a kernel or text, got {type(found).__name__}")
    from jittir.dispatch import Jitted

    if isinstance(found, Jitted):
        return found.__wrapped__, found._dispatcher.settings.options
    return found, Options()


def _read_function(source: str, name: str | None, script_format: int | None) -> PrimFunc:
    """`name` picks one of several functions. In MLIR they are picked by number."""
    file = "<stdin>" if source == "-" else source
    data = _contents(source)
    if data.startswith(b"ML\xefR"):
        raise ValueError("this is MLIR bytecode; print it as text with mlir-opt")
    text = _decoded(data, file)
    if Path(source).suffix.lower() != ".mlir" and not _is_mlir(plain_text(text)):
        if _NUMPY.search(text) and "prim_func" not in text:
            raise ValueError("this is numpy code; name a function and specs, as in file.py:name 'u8[h,w,3]'")
        return parse(text, file, name, format=script_format)
    from jittir.mlir import read

    if name is not None and not name.isdecimal():
        raise ValueError(f"in MLIR, --function takes a position from 0, got {name!r}")
    return read(text, file, None if name is None else int(name))


def _is_mlir(text: str) -> bool:
    """A page or a test may hold Python around its MLIR, and TVMScript may mention MLIR."""
    if _PYTHON.search(text):
        return "prim_func" not in text and bool(_MLIR_FUNCTION.search(text))
    return bool(_MLIR_FUNCTION.search(text) or _MLIR.search(text))


def _contents(source: str) -> bytes:
    # Enough to pass the parser's limit in any encoding, so that it is the parser that refuses.
    limit = 4 * (MAX_SOURCE_CHARACTERS + 2)
    if source != "-":
        with open(source, "rb") as file:
            return file.read(limit)
    if sys.stdin is None or sys.stdin.isatty():
        raise ValueError("no input; name a file or a module:function, or pipe text in")
    return sys.stdin.buffer.read(limit)


def _decoded(data: bytes, file: str) -> str:
    encoding = json.detect_encoding(data)  # UTF-8, 16 or 32, with or without a byte order mark.
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace").split("\n")
        line = data.decode(encoding, "replace").split("\n")[len(before) - 1]
        shown = line if "".join(line.split()).isprintable() else ""
        message = f"the text is not {error.encoding.upper()} (byte {error.object[error.start]:#04x})"
        raise ParseError(
            f"{message}; save it as UTF-8", file, len(before), len(before[-1]) + 1, shown
        ) from None


def _import_object(module: str, name: str) -> tuple[object, str | None]:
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
