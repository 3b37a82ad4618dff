"""What a kernel's non-zero return code means. Plain data, so that it can be cached and exported."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from dataclasses import dataclass

MAX_DETAILS = 8
"""The most integers that a failing kernel stores for its message."""


@dataclass(frozen=True, slots=True)
class Failure:
    error: str
    """The name of a builtin exception."""
    message: tuple[str | None, ...]
    """Parts to be joined. Each None stands for the next detail."""

    def exception(self, details: Iterable[int] = ()) -> BaseException:
        """The error to raise. A detail that is missing shows as a question mark."""
        remaining = iter(details)
        text = "".join([str(next(remaining, "?")) if part is None else part for part in self.message])
        error: BaseException = getattr(builtins, self.error)(text)
        return error
