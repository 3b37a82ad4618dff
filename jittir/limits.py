"""Hard limits on programs, and the stack room that they entitle the compiler to."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_DEPTH = 2000
"""Nodes on the longest path from a function to a leaf."""

MAX_LOADED_INDEX = 2**40
"""A 64-bit value of larger magnitude raises IndexError when it is used as an index or loop bound."""

_EXTRA_FRAMES = 12 * MAX_DEPTH
_lock = threading.Lock()


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Make room to recurse over the deepest legal IR. Also works as a decorator.

    Calls between Python functions use no C stack, so only the interpreter's counter is in the way.
    Traversals keep it so by recursing through loops and list comprehensions, not generators or `map`.
    """
    _raise_limit(_EXTRA_FRAMES)
    try:
        yield
    finally:
        _raise_limit(-_EXTRA_FRAMES)


def _raise_limit(frames: int) -> None:
    with _lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + frames)


MAX_SOURCE_CHARACTERS = 16 << 20
"""The length of a TVMScript text. Python itself allows 99 levels of indentation and 200 of brackets."""

MAX_STATEMENT_OPERATORS = 10_000
"""Operators and brackets in one statement. Python builds its syntax tree by recursing in C."""

MAX_RANK = 64
"""Axes of a buffer, as in numpy."""

MAX_LANES = 4096

MAX_CONSTANT_BITS = 1024
"""An integer in a text. The largest float64, written out, just fits."""

MAX_PRODUCT_TERMS = 1024
"""Terms that multiplying two indices out may give, and factors in one of them."""

MAX_PARSE_WORK = 10_000_000
"""Terms, lanes and items that the parser computes: a short text can name a huge expression."""
