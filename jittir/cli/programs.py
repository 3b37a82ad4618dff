"""Loads an INPUT: TVMScript or MLIR from a file or standard input, or an object from a Python module."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from jittir.cli.modules import blaming_user_code, import_object
from jittir.cli.specs import trace
from jittir.errors import ParseError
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
        return partial(_call, Jitted(self.source, Settings(self.options.updated(**flags), None, True)))


def open_program(source: str, function: str | None, script_format: int | None) -> LoadedProgram:
    """`function` picks one of the functions in a text."""
    reference = None if os.path.exists(source) else _IN_MODULE.fullmatch(source)
    if not reference:
        func = _read_function(source, function, script_format)
        return LoadedProgram(func, Options(), None if source == "-" else source)
    found, file = import_object(reference["module"], reference["name"])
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


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with blaming_user_code():
        return function(*args, **kwargs)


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
