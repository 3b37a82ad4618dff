"""Cuts loops so that the conditions tagged `T.likely` are constant in each piece.

    for i in range(n + 2):                         B[0] = 0
        B[i] = T.if_then_else(              ->     for i in range(n):
            T.likely(1 <= i <= n),                     B[i + 1] = A[i]
            A[i - 1], 0)                           B[n + 1] = 0

Every piece starts at a maximum and stops at a minimum of cuts and loop ends. So the pieces tile the
range exactly whatever the cuts turn out to be at run time, and what each piece implies is a plain
conjunction, which the prover takes in without splitting cases.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from jittir.analysis.nests import count_bodies, map_inner_nests, map_nests, step_along
from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.cost.estimate import Estimate
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO, Index
from jittir.ir.logic import all_of, ge, le, lt, maximum, minimum
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt, Store, seq
from jittir.ir.traverse import loads_of, substitute
from jittir.limits import MAX_CUTS_AT_ONCE
from jittir.options import Options
from jittir.passes.partition import gpu_threads
from jittir.passes.partition.cut_points import cut_points_of, plan_cuts
from jittir.passes.simplify import simplified


@dataclass(frozen=True, slots=True)
class _Piece:
    start: Index
    stop: Index
    is_final: bool = False
    """Its conditions overlap in an order that is not known, so cutting it again would gain little."""


def partition(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def nest(loop: For, facts: Facts) -> Stmt:
        if not loop.traits & Trait.HINT:
            return loop
        return _Partitioner(loop, facts, options, notes).visit(loop, facts)

    return func.with_body(map_nests(func.body, Facts.at_entry(func), nest), notes)


class _Partitioner:
    def __init__(self, nest: For, facts: Facts, options: Options, notes: list[str]) -> None:
        self._variables, self._bodies_left = plan_cuts(nest, facts, options)
        self._options = options
        self._notes = notes

    def visit(self, loop: For, facts: Facts, tried: frozenset[Index] = frozenset()) -> Stmt:
        if not loop.body.traits & Trait.HINT:
            return loop
        cuts = [cut for cut in self._cuts(loop, facts) if cut not in tried]
        if not cuts:
            return map_inner_nests(loop, facts, self.visit)
        if gpu_threads.is_over_blocks(loop):
            return self._branch(loop, cuts, facts)
        cuts = _first_round_of(loop, cuts, facts)
        pieces = _ordered_pieces(loop, cuts, facts) or _pieces_around_the_middle(loop, cuts, facts)
        made = [(piece, simplified(_restricted(loop, piece), facts)) for piece in pieces]
        self._bodies_left -= sum(count_bodies(stmt) for _, stmt in made) - count_bodies(loop)
        self._notes.append(_describe(loop, [piece for piece, stmt in made if stmt.writes]))
        results = {}
        # The widest piece goes first, so that it is cut further before the budget runs out.
        for piece, stmt in sorted(
            made, key=lambda entry: -Estimate(facts).of(entry[0].stop - entry[0].start)
        ):
            if not isinstance(stmt, For) or stmt.var is not loop.var:
                results[piece] = map_nests(stmt, facts, self.visit)
            elif piece.is_final:
                results[piece] = map_inner_nests(stmt, facts, self.visit)
            else:
                results[piece] = self.visit(
                    stmt, facts, frozenset(cut - piece.start for cut in (*tried, *cuts))
                )
        return seq([results[piece] for piece in pieces])

    def _cuts(self, loop: For, facts: Facts) -> list[Index]:
        if loop.var not in self._variables or self._bodies_left <= 0 or facts.effort.is_low:
            return []
        if loop.stop.value is not None and not self._options.partition_const_loops:
            return []
        if loop.body.traits & Trait.JUMP or gpu_threads.must_stay_whole(loop):
            return []
        # Threads of one block must agree on where a loop is cut.
        cuts = cut_points_of(
            loop, facts, [outer for outer in facts.loops if gpu_threads.is_over_threads(outer)]
        )
        is_short = 1 < (loop.stop.value or 0) <= self._options.tuning.max_interleaved_rows
        return [] if self._options.vectorize and is_short and _interleaves_rows(loop, cuts, facts) else cuts

    def _branch(self, loop: For, cuts: list[Index], facts: Facts) -> Stmt:
        """A grid cannot be launched in pieces, so its interior gets a branch of its own."""
        middle = _pieces_around_the_middle(loop, cuts, facts)[1]
        interior = all_of([ge(loop.var, middle.start), lt(loop.var, middle.stop)])
        self._bodies_left -= count_bodies(loop)
        self._notes.append(f"loop {loop.var.name} is bound to {loop.thread}, so its interior is a branch")
        branched = simplified(gpu_threads.with_interior_branch(loop, interior), facts)
        return map_inner_nests(branched, facts, self.visit) if isinstance(branched, For) else branched


def _interleaves_rows(loop: For, cuts: list[Index], facts: Facts) -> bool:
    """Whether `loop` interleaves a few input rows, some of which may be absent, as in a last channel block.

    Cutting it would take away the constant extent that shuffles need. Left whole, it costs only one test
    for each vector of a row.
    """
    store = loop.body
    if not (facts.loops and isinstance(store, Store)):
        return False
    along = facts.loops[-1].var
    if not store.writes.isdisjoint(store.free) or not all(
        cut.terms and along not in cut.free for cut in cuts
    ):
        return False
    loads = [load for load in loads_of(store) if loop.var in load.free]
    return (
        bool(loads)
        and all(step_along(load, along) == 1 for load in loads)
        and step_along(store, loop.var) == 1
    )


def _widest_gap(loop: For, cuts: list[Index], facts: Facts) -> int:
    """How many of the cuts come before the stretch that is typically the longest."""
    typical = Estimate(facts)
    end = typical.of(loop.stop)
    marks = [0, *[min(max(typical.of(cut), 0), end) for cut in cuts], end]
    return max(range(len(cuts) + 1), key=lambda gap: marks[gap + 1] - marks[gap])


def _first_round_of(loop: For, cuts: list[Index], facts: Facts) -> list[Index]:
    """Each piece starts as a copy of the whole body, so many cuts are made a few at a time."""
    every = -(-len(cuts) // MAX_CUTS_AT_ONCE)
    widest = _widest_gap(loop, cuts, facts) if every > 1 else 0
    return [cut for k, cut in enumerate(cuts) if (k + 1) % every == 0 or k in (widest - 1, widest)]


def _ordered_pieces(loop: For, cuts: list[Index], facts: Facts) -> list[_Piece] | None:
    """A piece between each two cuts, or None if their order cannot be proved."""
    if not all(facts.proves(le(earlier, later)) for earlier, later in pairwise(cuts)):
        return None
    starts = [ZERO, *[_fold(maximum, [cut, ZERO], facts) for cut in cuts]]
    stops = [*[_fold(minimum, [cut, loop.stop], facts) for cut in cuts], loop.stop]
    return [_Piece(start, stop) for start, stop in dict.fromkeys(zip(starts, stops, strict=True))]


def _pieces_around_the_middle(loop: For, cuts: list[Index], facts: Facts) -> list[_Piece]:
    """The stretch that is typically the widest, clear of every cut, and what comes before and after it."""
    widest = _widest_gap(loop, cuts, facts)
    start = _fold(maximum, [*cuts[:widest], ZERO], facts)
    stop = _fold(minimum, [*cuts[widest:], loop.stop], facts)
    # A loop that stops below 0 is empty anyway, and a maximum with 0 would hide the cut from the prover.
    first_stop = _fold(minimum, [_fold(maximum, cuts[:widest] or [ZERO], facts), loop.stop], facts)
    return [
        _Piece(ZERO, first_stop, is_final=True),
        _Piece(start, stop),
        _Piece(_fold(maximum, [stop, start], facts), loop.stop, is_final=True),
    ]


def _fold(pick: Callable[[Index, Index], Index], values: list[Index], facts: Facts) -> Index:
    return reduce(lambda left, right: simplify(pick(left, right), facts), values)


def _restricted(loop: For, piece: _Piece) -> For:
    if piece.start == ZERO:
        return loop.over(piece.stop, loop.body)
    shifted = substitute(loop.body, {loop.var: loop.var.index + piece.start})
    return loop.over(piece.stop - piece.start, shifted)


def _describe(loop: For, pieces: list[_Piece]) -> str:
    extents = [(piece.stop - piece.start).value for piece in pieces]
    shown = " + ".join("(set at run time)" if extent is None else str(extent) for extent in extents)
    if len(pieces) < 2:
        return f"loop {loop.var.name} is cut down to {shown or 0} iterations"
    return f"loop {loop.var.name} is cut into {len(pieces)} pieces: {shown} iterations"
