"""A function from the text in a file or on standard input."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

from jittir.errors import ParseError
from jittir.ir.func import PrimFunc
from jittir.limits import MAX_SOURCE_CHARACTERS
from jittir.script import parse
from jittir.script.source import plain_text

_MLIR = re.compile(r"^[ \t]*(\"?builtin\.module\b|module\b.*\{|%[\w.$#:]+.*=)", re.MULTILINE)
_MLIR_FUNCTION = re.compile(r"\bfunc\.func\b|\bfunc +(\w+ +)?@")
_NUMPY = re.compile(r"^(import|from) .*\bnumpy\b", re.MULTILINE)
_PYTHON = re.compile(r"^[ \t]*def \w", re.MULTILINE)


def read_function(source: str, name: str | None) -> PrimFunc:
    """`name` picks one of several functions. In MLIR they are picked by number."""
    file = "<stdin>" if source == "-" else source
    data = _contents(source)
    if data.startswith(b"ML\xefR"):
        raise ValueError("this is MLIR bytecode; print it as text with mlir-opt")
    text = _decoded(data, file)
    if Path(source).suffix.lower() != ".mlir" and not _is_mlir(plain_text(text)):
        if _NUMPY.search(text) and "prim_func" not in text:
            raise ValueError("this is numpy code; name a function and specs, as in file.py:name 'u8[h,w,3]'")
        return parse(text, file, name)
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
