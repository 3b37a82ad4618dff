"""Sample points, for finding counterexamples before the prover is asked.

Most claims put to the prover are false, and failing to prove one is slow. A single point at which the facts
hold and the claim does not settles it at once. A wrong sample can lose a proof, but never makes a false one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jittir.arith.evaluation import ArrayEvaluator
from jittir.arith.interval import Intervals
from jittir.ir.expr import Const, Expr
from jittir.ir.index import Atom, Checked, Index, IndexVar
from jittir.ir.node import Node

POINTS = 512
_SIZES = np.array(
    [0, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 23, 32, 37, 64, 101, 300, 1025, -1, -3.0]
)
"""The values that a free variable takes."""
_LOOP_FRACTIONS = np.array([0, 0, 0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1, 1, 1])
"""How far through its range a loop variable is."""


class Witnesses(ArrayEvaluator):
    """Values for every atom at `POINTS` points. They are the same in every run, and so are the proofs.

    They are whole numbers held as floats, which do not wrap and need not be exact here.
    """

    _intervals: Intervals
    """The bounds that go with the question being asked."""

    def __init__(self, parent: Witnesses | None = None) -> None:
        self._samples: dict[Node, NDArray[np.float64]] = parent._samples if parent else {}
        self._loop_variables: dict[Node, Any] = dict(parent._loop_variables) if parent else {}
        super().__init__(dict(self._loop_variables))

    def inside_loop(self, var: IndexVar, first: Index, last: Index, intervals: Intervals) -> Witnesses:
        """These points, with `var` somewhere from `first` to `last`, and often at one of the two."""
        self._intervals = intervals
        low, high, inner = self(first), self(last), Witnesses(self)
        fractions = _scattered(_LOOP_FRACTIONS, 2 * len(self._loop_variables))
        inner._known[var] = inner._loop_variables[var] = low + np.rint((high - low) * fractions)
        return inner

    def where(self, condition: Expr, intervals: Intervals) -> Any:
        """Which points satisfy `condition`."""
        self._intervals = intervals
        return self(condition)

    def leaf(self, node: Node) -> Any:
        if isinstance(node, Const):
            return np.bool_(node.value)
        if isinstance(node, Checked):
            return np.clip(self(node.index), 0, self(node.size) - 1)
        if node not in self._samples:
            self._samples[node] = _scattered(_SIZES, 2 * len(self._samples) + 1)
        if not isinstance(node, Atom):
            return self._samples[node] > 7  # A condition on data, which is true at about half the points.
        return np.clip(self._samples[node], *map(self.number, self._intervals.of_atom(node)))

    def number(self, value: int) -> Any:
        return float(max(-(2**62), min(value, 2**62)))

    def divide(self, dividend: Any, divisor: Any) -> Any:
        return np.floor(dividend / np.where(divisor == 0, 1, divisor))


def _scattered(choices: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """One of `choices` for each point, picked by a hash."""
    mixed = (np.arange(POINTS, dtype=np.uint32) + seed * POINTS) * 2654435761
    mixed = (mixed ^ mixed >> 15) * 2246822519
    values: NDArray[np.float64] = choices[(mixed ^ mixed >> 13) % len(choices)]
    return values
