"""How long a statement takes, and whether that pays for threads. No result may depend on the guess."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import prod

from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.cost.machine import Machine
from jittir.cost.operations import straight_line_cycles
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, IndexVar, ToAlignment, as_index
from jittir.ir.logic import any_of, eq, ge
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import For, If, Let, Stmt, While
from jittir.ir.traverse import replace_nodes, substatements, substitute, walk

_UNKNOWN_TRIPS = as_index(16)
"""Of a loop whose length depends on data."""
_NEGLIGIBLE = 1 / 32
"""The share of the work that an estimate made at run time may leave out, to be quick."""


@dataclass(frozen=True, slots=True)
class Work:
    """Cycles, as a sum: each weight times a product of loop extents, where an extent counts as at least 1.

    The extents can be computed before the statement, without reading memory or trapping.
    """

    terms: Mapping[tuple[Index, ...], float]

    @staticmethod
    def total(terms: Iterable[tuple[Iterable[Index], float]]) -> Work:
        merged: defaultdict[tuple[Index, ...], float] = defaultdict(float)
        for extents, weight in terms:
            known = [extent if is_known_in_advance(extent) else _UNKNOWN_TRIPS for extent in extents]
            fixed = prod(_as_trips(extent.constant) for extent in known if not extent.terms)
            merged[tuple([extent for extent in known if extent.terms])] += weight * fixed
        return Work(merged)

    @property
    def is_constant(self) -> bool:
        return not any(self.terms)

    def cycles(self, value_of: Callable[[Index], float]) -> float:
        return sum(
            weight * prod(_as_trips(value_of(extent)) for extent in extents)
            for extents, weight in self.terms.items()
        )

    def leading(self) -> Work:
        """Without the terms that are small at typical sizes."""
        estimate = Estimate(Facts())
        least = self.cycles(estimate.of) * _NEGLIGIBLE / len(self.terms)
        return Work({k: w for k, w in self.terms.items() if Work({k: w}).cycles(estimate.of) >= least})

    def repeated(self, trips: Index) -> Work:
        return Work.total(((trips, *extents), weight) for extents, weight in self.terms.items())

    def outside(self, var: Name, typical: Callable[[], Index | Expr]) -> Work:
        """For use outside the scope of `var`, which is replaced by its typical value."""
        if all(var not in extent.free for extents in self.terms for extent in extents):
            return self
        value = typical()

        def closed(extent: Index) -> Index:
            if isinstance(var, IndexVar) and isinstance(value, Index):
                return substitute(extent, {var: value})
            return _UNKNOWN_TRIPS if var in extent.free else extent

        return Work.total((map(closed, extents), weight) for extents, weight in self.terms.items())


class WorkModel:
    """Remembers its answers, so that asking about each loop of a nest costs no more than asking once."""

    def __init__(self, machine: Machine | None = None) -> None:
        self._machine = machine or Machine()
        self._answers: dict[Stmt, Work] = {}

    def of(self, stmt: Stmt) -> Work:
        if (work := self._answers.get(stmt)) is None:
            work = self._answers[stmt] = self._measure(stmt)
        return work

    def of_iteration(self, loop: For) -> Work:
        """Of the one in the middle."""
        span = _as_if_aligned(loop.stop - loop.start)
        return self.of(loop.body).outside(loop.var, lambda: _as_if_aligned(loop.start) + span // 2)

    def _measure(self, stmt: Stmt) -> Work:
        if not stmt.traits & Trait.LOOP:
            return Work({(): straight_line_cycles(stmt, self._machine)})
        match stmt:
            case For():
                span = _as_if_aligned(stmt.stop - stmt.start)
                trips = span if stmt.is_normal else span // (stmt.step.value or 1)
                return self.of_iteration(stmt).repeated(trips)
            case While():
                return self.of(stmt.body).repeated(_UNKNOWN_TRIPS)
            case Let(var, Index() as value, inner):
                return self.of(inner).outside(var, lambda: _as_if_aligned(value))
            case Let(var, other, inner):
                return self.of(inner).outside(var, lambda: other)
            case If(_, then, otherwise):
                # A scalar side beside a vector side handles only short rows, so it is not the typical one.
                sides = [s for s in (then, otherwise) if s.traits & Trait.VECTOR] or [then, otherwise]
                return max(map(self.of, sides), key=lambda work: work.cycles(Estimate(Facts()).of))
            case _:
                return Work.total(
                    term for part in substatements(stmt) for term in self.of(part).terms.items()
                )


def spreads_evenly(trips: Index, threads: int) -> Expr:
    """Whether so many equal iterations keep every thread busy until about the end."""
    return any_of([ge(trips, 4 * threads), eq(trips % threads, 0)])


def is_known_in_advance(extent: Index) -> bool:
    return not extent.traits & (Trait.MAY_FAIL | Trait.WIDEN)


def _as_trips(extent: float) -> float:
    return float(min(max(extent, 1), 1 << 40))


def _as_if_aligned(index: Index) -> Index:
    """Takes distances to a cache line as 0, since the storage may not exist yet where work is estimated."""
    return replace_nodes(index, {node: ZERO for node in walk(index) if isinstance(node, ToAlignment)})
