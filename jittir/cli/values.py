"""Arguments as the command line spells them: numbers, Python literals and .npy files."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from jittir.calling.arguments import Array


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
    except OSError:
        raise
    except Exception as error:  # A damaged header fails in many ways.
        raise ValueError(f"cannot map {path} as a .npy file: {error}") from None


def leaves(result: Any) -> Iterator[Any]:
    """The arrays and numbers in what a function returned."""
    if isinstance(result, tuple | list | dict):
        for part in result.values() if isinstance(result, dict) else result:
            yield from leaves(part)
    elif result is not None:
        yield result
