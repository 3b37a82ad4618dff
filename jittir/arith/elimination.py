"""Fourier-Motzkin elimination over the integers, which may give up but is never wrong."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd
from typing import TypeAlias

Row: TypeAlias = tuple[dict[int, int], int]
"""Coefficients by unknown, and a constant: `sum(coefficient * unknown) + constant >= 0`."""

_System: TypeAlias = dict[frozenset[tuple[int, int]], Row]

MAX_ROWS = 160
"""Each step can square the number of rows, so elimination gives up beyond this many."""


class Effort:
    """The work that one pass may spend on proofs, counted in rows so that it is the same in every run.

    Past half of it, the prover stops splitting cases and passes stop growing the code. Past all of it, only
    constant bounds are used. Real kernels need a small part; the limit keeps huge ones from hanging.
    """

    def __init__(self, nodes: int = 1) -> None:
        self._allowed = 150_000 + 100 * nodes
        self.used = 0

    def run_low(self) -> None:
        """For a function so large that it should not grow from the start."""
        self._allowed *= 2
        self.used += self._allowed // 2 + 1

    @property
    def is_low(self) -> bool:
        return 2 * self.used > self._allowed

    @property
    def is_spent(self) -> bool:
        return self.used > self._allowed


def is_infeasible(rows: Iterable[Row], effort: Effort) -> bool:
    """True only if no integers satisfy every row."""
    system: _System = {}
    if not all(_add(system, *row) for row in rows):
        return True
    while (unknown := _drop_unbounded_and_pick(system)) is not None:
        lower = [row for row in system.values() if row[0].get(unknown, 0) > 0]
        upper = [row for row in system.values() if row[0].get(unknown, 0) < 0]
        effort.used += len(system) + len(lower) * len(upper)
        if len(system) + len(lower) * len(upper) > MAX_ROWS:
            return False
        system = {key: row for key, row in system.items() if unknown not in row[0]}
        for below, below_constant in lower:
            for above, above_constant in upper:
                a, b = -above[unknown], below[unknown]
                terms = {x: a * k for x, k in below.items()}
                for x, k in above.items():
                    if total := terms.get(x, 0) + b * k:
                        terms[x] = total
                    else:
                        del terms[x]
                if not _add(system, terms, a * below_constant + b * above_constant):
                    return True
    return False


def _add(system: _System, terms: dict[int, int], constant: int) -> bool:
    """Add a row, tightened by its gcd, unless a stronger one is there. False if it cannot hold."""
    if not terms:
        return constant >= 0
    common = gcd(*terms.values())
    if common > 1:
        terms = {x: k // common for x, k in terms.items()}
        constant //= common
    key = frozenset(terms.items())
    if key not in system or constant < system[key][1]:
        system[key] = terms, constant
    return True


def _drop_unbounded_and_pick(system: _System) -> int | None:
    """Remove the rows of unknowns bounded on one side only, which always hold; then choose the next."""
    while system:
        counts: dict[int, list[int]] = {}
        for terms, _ in system.values():
            for x, k in terms.items():
                count = counts.get(x) or counts.setdefault(x, [0, 0, 0, 0])
                count[k < 0] += 1
                if k > 1 or k < -1:
                    count[2 + (k < 0)] = 1
        unbounded = {x for x, count in counts.items() if not (count[0] and count[1])}
        if not unbounded:
            # Eliminating an unknown with unit coefficients on one side loses no integer information.
            return min(counts, key=lambda x: (counts[x][2] & counts[x][3], counts[x][0] * counts[x][1]))
        for key in [key for key, (terms, _) in system.items() if not unbounded.isdisjoint(terms)]:
            del system[key]
    return None
