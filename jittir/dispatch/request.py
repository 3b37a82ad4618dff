"""One call of a jitted function, taken apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jittir.dispatch.captures import Captures
from jittir.dispatch.trees import Arguments
from jittir.dispatch.values import is_size

Sizes: TypeAlias = tuple[tuple[int, ...], ...]
"""For each leaf: the shape of an array, `(value,)` for an integer, and `()` for any other number."""

Place: TypeAlias = tuple[int, int]
"""A leaf and an axis: a position in `Sizes`."""


class Request(NamedTuple):
    function: Callable[..., Any]
    arguments: Arguments
    captures: Captures
    leaves: list[Any]
    """Those of the arguments, then the captured ones."""

    @property
    def names(self) -> list[str]:
        return self.arguments.names + self.captures.names

    @property
    def sizes(self) -> Sizes:
        return tuple(
            [
                leaf.shape if type(leaf) is np.ndarray else (int(leaf),) if is_size(leaf) else ()
                for leaf in self.leaves
            ]
        )

    def is_captured(self, leaf: int) -> bool:
        return leaf >= len(self.arguments.leaves)

    def is_array(self, leaf: int) -> bool:
        return type(self.leaves[leaf]) is np.ndarray
