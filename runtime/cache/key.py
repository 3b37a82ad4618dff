"""Keys for the disk cache: a digest of everything that object code depends on."""

from __future__ import annotations

import os
import struct
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache

import numpy as np

from jittir.codegen.llvm import binding
from jittir.ir.node import Name, Node
from jittir.support.stack import deep_recursion
from jittir.version import __version__

try:
    from _blake2 import blake2b  # hashlib takes milliseconds to load OpenSSL, and then hands out this.
except ImportError:
    from hashlib import blake2b

DIGEST_BYTES = 32


def digest(data: bytes, key: bytes = b"") -> bytes:
    return blake2b(data, digest_size=DIGEST_BYTES, key=key).digest()


def cache_key(*inputs: object) -> bytes:
    """The same in every process for the same inputs and compiler, and otherwise different.

    The inputs are IR, plain data, and dataclasses of these. Names count, since they reach error messages.
    """
    transcript = _Transcript()
    with deep_recursion():
        summary = transcript.describe(inputs)
    return digest("\n".join([*transcript.rows, summary]).encode(), _compiler())


class _Transcript:
    """Writes one row for each distinct node, so a shared expression costs no more than its size."""

    def __init__(self) -> None:
        self.rows: dict[str, str] = {}
        self._references: dict[int, str] = {}

    def describe(self, value: object) -> str:
        if value is None or isinstance(value, bool | str):
            return ascii(value)
        if isinstance(value, int):
            return hex(value)  # An opaque constant can have more digits than Python prints in decimal.
        if isinstance(value, Node):
            return self._references.get(id(value)) or self._add(value)
        if isinstance(value, tuple | list):
            return f"({','.join([self.describe(item) for item in value])})"
        if isinstance(value, float):
            return f"f{struct.pack('<d', value).hex()}"  # Tells NaNs apart.
        if isinstance(value, bytes):
            return f"b{digest(value).hex()}"
        if isinstance(value, Mapping):
            return f"map{self.describe(list(value.items()))}"
        if isinstance(value, np.generic):
            return f"{value.dtype.str}{self.describe(value.tobytes())}"
        if is_dataclass(value):
            return type(value).__name__ + self.describe([getattr(value, f.name) for f in fields(value)])
        raise TypeError(f"a {type(value).__name__} cannot be part of a cache key")

    def _add(self, node: Node) -> str:
        row = type(node).__name__ + self.describe(node._fields())
        if isinstance(node, Name):
            row += f"@{len(self.rows)}"  # Two variables may have one name.
        reference = self._references[id(node)] = self.rows.setdefault(row, f"#{len(self.rows)}")
        return reference


@cache
def _compiler() -> bytes:
    with binding() as llvm:
        versions = llvm.llvm_version_info, sys.modules["llvmlite"].__version__
    return digest(ascii((__version__, versions, sys.version, np.__version__)).encode(), _SOURCES)


def source_fingerprint(*roots: str) -> bytes:
    """Changes whenever a Python file under one of `roots` does."""
    return digest(ascii([(root, sorted(_source_files(root))) for root in roots]).encode())


def source_folders() -> list[str]:
    """An editable install without symbolic links has codegen/ and runtime/ outside the package's folder."""
    top, *others = [sys.modules[name].__path__[0] for name in ("jittir", "jittir.codegen", "jittir.runtime")]
    return [top, *[folder for folder in others if os.path.dirname(folder) != top]]


def _source_files(folder: str) -> Iterator[tuple[str, int, int]]:
    try:
        with os.scandir(folder) as entries:
            listed = list(entries)
    except OSError:
        return  # In a zip file or a frozen program, only the version identifies the source.
    for entry in listed:
        try:
            if entry.name.endswith(".py"):
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _source_files(entry.path)
        except OSError:
            continue  # An editor's lock file, or one that was just removed.


# Taken at import: later it could describe files that are newer than the code that this process runs.
_SOURCES = source_fingerprint(*source_folders())
