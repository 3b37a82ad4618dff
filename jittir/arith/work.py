"""How long a statement takes, and whether that pays for threads. No result may depend on the guess."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod

from jittir.arith.estimate import Estimate
from jittir.arith.facts import Facts
from jittir.ir.buffer import Storage
from jittir.ir.expr import INTEGER_DIVISIONS, Binary, Cast, Compare, Expr, Load, Select, Shuffle, Unary
from jittir.ir.index import ZERO, FloorDiv, Index, IndexVar, ToAlignment
from jittir.ir.logic import any_of, eq, ge
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import For, If, Let, Stmt, Store, While
from jittir.ir.traverse import rewrite, substatements, substitute, walk

CYCLES_PER_THREAD = 150_000
"""The least that is worth waking a thread for."""

CYCLES_TO_SHARE = 2 * CYCLES_PER_THREAD

_BYTES_PER_CYCLE = 16
"""From the last-level cache. Work that fits a nearer one is too small for threads anyway."""
_OPERATIONS_PER_CYCLE = 3
_SLOW = frozenset({"div", "sqrt", "rsqrt", *INTEGER_DIVISIONS})
_ELEMENTARY = frozenset(
    {"exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "sigmoid", "erf", "pow", "hypot"}
    | {
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "atan2",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
    }
)
_UNKNOWN_TRIPS = 16
"""Of a loop whose length depends on data."""


@dataclass(frozen=True, slots=True)
class Work:
    """Cycles, as a sum: each weight times a product of loop extents, where an extent counts as at least 1.

    The extents can be computed before the statement, without reading memory or trapping.
    """

    terms: Mapping[tuple[Index, ...], float]

    @property
    def is_constant(self) -> bool:
        return not any(self.terms)

    def cycles(self, value_of: Callable[[Index], float]) -> float:
        return sum(
            weight * prod(_as_trips(value_of(extent)) for extent in extents)
            for extents, weight in self.terms.items()
        )


def spreads_evenly(trips: Index, threads: int) -> Expr:
    """Whether so many equal iterations keep every thread busy until about the end."""
    return any_of([ge(trips, 4 * threads), eq(trips % threads, 0)])


def work_of(root: Stmt, facts: Facts) -> Work:
    terms: defaultdict[tuple[Index, ...], float] = defaultdict(float)

    def add(
        stmt: Stmt, facts: Facts, inner: dict[IndexVar, Index], around: tuple[Index, ...], times: float
    ) -> None:
        """`inner` has a typical value for each variable that is bound within `root`."""
        if not stmt.traits & Trait.LOOP:
            terms[around] += times * _straight_cycles(stmt)
            return
        parts = substatements(stmt)
        match stmt:
            case For():
                extent = rewrite(substitute(stmt.stop - stmt.start, inner), _as_if_aligned)
                if extent.traits & (Trait.LOAD | Trait.TRAP | Trait.WIDEN) or not extent.free <= root.free:
                    extent = ZERO + _UNKNOWN_TRIPS
                extent //= stmt.step.value or 1
                facts, inner = facts.inside(stmt), {**inner, stmt.var: extent // 2}
                around, times = (
                    ((*around, extent), times)
                    if extent.terms
                    else (around, times * _as_trips(extent.constant))
                )
            case While():
                times *= _UNKNOWN_TRIPS
            case Let(IndexVar() as var, Index() as value):
                facts, inner = facts.let(var, value), {**inner, var: substitute(value, inner)}
            case If(condition, then, otherwise) if then.writes and otherwise.writes:
                parts = (then if Estimate(facts).holds(condition) else otherwise,)
        for part in parts:
            add(part, facts, inner, around, times)

    add(root, facts, {}, (), 1.0)
    return Work(terms)


def _as_trips(extent: float) -> float:
    return float(min(max(extent, 1), 1 << 40))


def _as_if_aligned(node: Node) -> Node | None:
    return ZERO if isinstance(node, ToAlignment) else None


def _straight_cycles(stmt: Stmt) -> float:
    """Memory or arithmetic, whichever takes longer."""
    operations, stored = 0, 0
    loaded: defaultdict[Storage, int] = defaultdict(int)
    for node in walk(stmt):
        match node:
            case Store(_, _, value):
                stored += value.dtype.itemsize * value.dtype.lanes
            case Load(buffer):
                loaded[buffer.storage] += node.dtype.itemsize * node.dtype.lanes
        operations += _operations(node)
    # Loads far beyond what is stored are mostly a stencil's, which find their data in the nearest cache.
    moved = stored + sum(min(size, 4 * stored) for size in loaded.values())
    return max(moved / _BYTES_PER_CYCLE, operations / _OPERATIONS_PER_CYCLE)


def _operations(node: Node) -> int:
    match node:
        case Unary(op) | Binary(op):
            return 30 if op in _ELEMENTARY else 10 if op in _SLOW else 1
        case _:
            return int(isinstance(node, Load | Store | Cast | Compare | Select | Shuffle | FloorDiv))
