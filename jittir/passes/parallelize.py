"""Picks the loops that run on threads: the outermost that are independent, long enough and worth it.

    for c in range(3):                   for c in range(3):
        for i in range(4000):      ->        for i in T.parallel(4000):
            ...                                  ...

From here on `parallel` is a decision and no longer a hint. Where an extent is symbolic the decision
ends at run time: a parallel loop that turns out too short leaves the threads to those inside it.
"""

from __future__ import annotations

from dataclasses import replace

from jittir.arith.estimate import Estimate
from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope
from jittir.arith.work import CYCLES_TO_SHARE, spreads_evenly, work_of
from jittir.ir.func import PrimFunc
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt
from jittir.ir.traverse import map_substatements, substatements, walk_statements
from jittir.options import Options
from jittir.passes.dependence import INDEPENDENT
from jittir.passes.nests import LONG_RUN

_LEAST_SHARE = 1 / 16
"""Of a function's typical work. A loop with less, such as a border, is not worth the code for threads."""


def parallelize(func: PrimFunc, options: Options) -> PrimFunc:
    planner = _Planner(options.threads or 1)
    if options.overlapping:
        body = planner.serial(func.body, "the arguments overlap")
    elif planner.threads == 1:
        body = planner.serial(func.body, "the kernel has one thread")
    else:
        body = planner.plan(func.body, Facts.at_entry(func))
    # The pieces of a loop share its name, and it is enough that one of them runs on threads.
    applied = {
        stmt.var.name for stmt in walk_statements(body) if _is_parallel(stmt) and isinstance(stmt, For)
    }
    refused = [(name, why) for name, why in planner.refused.items() if name not in applied]
    return func.with_body(body, [f"T.parallel on loop {name} is not applied: {why}" for name, why in refused])


class _Planner:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.refused: dict[str, str] = {}
        """Why, for the name of each loop that the user marked in vain."""
        self._total = 0.0

    def plan(self, body: Stmt, facts: Facts) -> Stmt:
        work = work_of(body, facts)
        self._total = work.cycles(Estimate(facts).of)
        return self._visit(body, facts)

    def serial(self, stmt: Stmt, why: str) -> Stmt:
        if not stmt.traits & Trait.LOOP:
            return stmt
        stmt = map_substatements(stmt, lambda inner: self.serial(inner, why))
        return self._refuse(stmt, why) if isinstance(stmt, For) else stmt

    def _visit(self, stmt: Stmt, facts: Facts) -> Stmt:
        if not stmt.traits & Trait.LOOP:
            return stmt
        if not isinstance(stmt, For):
            return map_in_scope(stmt, facts, self._visit)
        work = work_of(stmt, facts)
        if work.cycles(lambda extent: facts.bounds(extent)[1]) < CYCLES_TO_SHARE:
            return self.serial(stmt, "it has too little work")
        typical = work.cycles(Estimate(facts).of)
        if not (stmt.annotations.get(INDEPENDENT) and stmt.is_normal):
            why = "an iteration may depend on an earlier one"
        elif facts.bounds(stmt.stop)[1] < 2:
            why = "it runs only once"
        elif work.is_constant or stmt.kind == "parallel" or self._may_pay(stmt, typical, facts):
            return self._shared(stmt, facts, typical, work.is_constant)
        else:
            why = "it has too little work"
        return self._refuse(map_in_scope(stmt, facts, self._visit), why)

    def _may_pay(self, loop: For, typical: float, facts: Facts) -> bool:
        """For a loop of unknown length, which costs a call each time even where it stays on one thread."""
        calls = Estimate(facts).trips(facts.loops)
        if calls > LONG_RUN and not loop.body.traits & Trait.LOOP:
            return False
        return typical * calls >= self._total * _LEAST_SHARE

    def _shared(self, loop: For, facts: Facts, typical: float, is_constant: bool) -> Stmt:
        if not facts.proves(spreads_evenly(loop.stop, self.threads)):
            inward = map_in_scope(loop, facts, self._visit)
            assert isinstance(inward, For)
            if 2 * _shared_cycles(inward.body, facts.inside(loop)) * Estimate(facts).trips([loop]) >= typical:
                return self._refuse(inward, "it is too short") if is_constant else _as_parallel(inward)
        body = self.serial(loop.body, f"loop {loop.var.name} around it runs on threads")
        return _as_parallel(loop.over(loop.stop, body))

    def _refuse(self, loop: Stmt, why: str) -> For:
        assert isinstance(loop, For)
        if loop.kind == "parallel":
            self.refused[loop.var.name] = why
            loop = replace(loop, kind="serial")
        return replace(loop, annotations=loop.annotations.without(INDEPENDENT)) if loop.annotations else loop


def _as_parallel(loop: For) -> For:
    return replace(loop, kind="parallel", thread="", annotations=loop.annotations.without(INDEPENDENT))


def _is_parallel(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind == "parallel"


def _shared_cycles(stmt: Stmt, facts: Facts) -> float:
    """The typical work of the parallel loops within `stmt`."""
    if _is_parallel(stmt):
        return work_of(stmt, facts).cycles(Estimate(facts).of)
    if not stmt.traits & Trait.LOOP:
        return 0.0
    if isinstance(stmt, For):
        return Estimate(facts).trips([stmt]) * _shared_cycles(stmt.body, facts.inside(stmt))
    return sum(_shared_cycles(inner, facts) for inner in substatements(stmt))
