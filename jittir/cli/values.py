"""Arguments as the command line spells them: numbers, Python literals and .npy files."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from jittir.calling.arguments import Array, numpy_dtype
from jittir.ir.buffer import Buffer

_MAP_PAST_THE_END = 8
"""Windows reports it as ERROR_NOT_ENOUGH_MEMORY."""


def named(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The plain words, and those of the form NAME=VALUE. A file with such a name is spelled ./a=b.npy."""
    plain, by_name = [], {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (equals and name.isidentifier()):
            plain.append(word)
        elif name in by_name:
            raise ValueError(f"{name} is given twice")
        else:
            by_name[name] = value
    return plain, by_name


def literal(word: str) -> Any:
    """Raises ValueError unless the word is a Python literal, nan, inf, true or false."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(word.title() if word in ("true", "false") else word.strip())
    for number in (int, float):
        with suppress(ValueError):
            return number(word)
    raise ValueError(f"expected a number, got {word!r}")


def mapped(path: str) -> Array:
    """A .npy file, read-only, without reading it into memory."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        if getattr(error, "winerror", None) == _MAP_PAST_THE_END:
            raise ValueError(f"cannot map {path}: {_why_unreadable(path, 'mmap length')}") from None
        raise
    except Exception as error:  # A damaged header fails in many ways.
        raise ValueError(f"cannot map {path}: {_why_unreadable(path, str(error))}") from None


def _why_unreadable(path: str, numpy_message: str) -> str:
    with open(path, "rb") as file:
        start = file.read(len(np.lib.format.MAGIC_PREFIX))
    if not start:
        return "the file is empty"
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return "it is an .npz or other zip archive, not a .npy file; unzip it, and name one of its arrays"
    if not np.lib.format.MAGIC_PREFIX.startswith(start):
        return "it is not a .npy file; write the array with np.save"
    if "Python objects" in numpy_message:
        return "it holds pickled Python objects, which are never loaded; save an array of numbers"
    if numpy_message.startswith(("EOF", "mmap length", "mmap offset")):
        return "the file is truncated, so part of the array is missing"
    return f"its header is damaged ({' '.join(numpy_message.split())[:200]})"


def is_byte_swapped(array: Array, buffer: Buffer) -> bool:
    """Whether `array` has the element type of `buffer`, but not in this machine's byte order."""
    return not array.dtype.isnative and array.dtype.newbyteorder() == numpy_dtype(buffer.dtype)


def mapped_for(buffer: Buffer, path: str) -> Array:
    """Kernels take only the native byte order, so a file in the other one is converted in memory."""
    array = mapped(path)
    return array.astype(array.dtype.newbyteorder()) if is_byte_swapped(array, buffer) else array


def leaves(result: Any) -> Iterator[Any]:
    """The arrays and numbers in what a function returned."""
    if isinstance(result, tuple | list | dict):
        for part in result.values() if isinstance(result, dict) else result:
            yield from leaves(part)
    elif result is not None:
        yield result
