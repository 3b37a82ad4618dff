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
