"""Hard limits on programs, and the stack room that they entitle the compiler to."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jittir.forking import in_every_child

MAX_DEPTH = 2000
"""Nodes on the longest path from a function to a leaf."""

MAX_TRACED_OPERATIONS = 1500
"""Array operations in one jitted function. Each one's result is a level of `MAX_DEPTH`."""

MAX_LOADED_INDEX = 2**40
"""A 64-bit value of larger magnitude raises IndexError when it is used as an index or loop bound."""

MAX_SOURCE_CHARACTERS = 16 << 20
"""The length of a TVMScript text. Python itself allows 99 levels of indentation and 200 of brackets."""

MAX_STATEMENT_OPERATORS = 10_000
"""Operators and brackets in one statement. Python builds its syntax tree by recursing in C."""

MAX_RANK = 64
"""Axes of a buffer, as in numpy."""

MAX_ARGUMENTS = 1023
"""Parameters and symbolic sizes. ctypes passes 1024 arguments, and one is for the details of a failure."""

MAX_ARRAY_BYTES = 2**63 - 1

MAX_LANES = 4096

MAX_CONSTANT_BITS = 1024
"""An integer in a text. The largest float64, written out, just fits."""

MAX_PRODUCT_TERMS = 1024
"""Terms that multiplying two indices out may give, and factors in one of them."""

MAX_PARSE_WORK = 10_000_000
"""Terms, lanes and items that the parser computes: a short text can name a huge expression."""

PASS_WORK = 300_000
PASS_WORK_PER_NODE = 100
"""Nodes that one pass may build: so many, and so many more for each node that it is given."""

MAX_OPTIMIZED_BLOCK = 6000
"""Instructions without a branch. LLVM takes quadratic time to schedule them, so past this it does not."""


class _RecursionLimit:
    """Python's limit belongs to the process, so it is raised while any thread needs that, and only once."""

    EXTRA_FRAMES = 24 * MAX_DEPTH

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A finalizer or a signal handler may compile, too.
        self._users: list[int] = []
        self._usual = self._raised = 0

    def enter(self) -> None:
        with self._lock:
            self._users.append(threading.get_ident())
            if (limit := sys.getrecursionlimit()) != self._raised:
                self._usual, self._raised = limit, min(limit + self.EXTRA_FRAMES, 2**31 - 1)
                sys.setrecursionlimit(self._raised)

    def leave(self) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            self._restore_if_unused()

    def forget_other_threads(self) -> None:
        self._lock = threading.RLock()
        self._users = [user for user in self._users if user == threading.get_ident()]
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if not self._users:
            if sys.getrecursionlimit() == self._raised:  # Otherwise the program has set its own since.
                sys.setrecursionlimit(self._usual)
            self._raised = 0


_recursion_limit = _RecursionLimit()
in_every_child(_recursion_limit.forget_other_threads)


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Make room to recurse over the deepest legal IR. Also works as a decorator.

    Calls between Python functions use no C stack, so only the interpreter's counter is in the way.
    Traversals keep it so by recursing through loops and list comprehensions, not generators or `map`.
    """
    _recursion_limit.enter()
    try:
        yield
    finally:
        _recursion_limit.leave()
