"""Picks the loops that run on threads: the outermost that are independent, long enough and worth it.

    for c in range(3):                   for c in range(3):
        for i in range(4000):      ->        for i in T.parallel(4000):
            ...                                  ...

From here on `parallel` is a decision and no longer a hint. Where an extent is symbolic the decision
ends at run time: a parallel loop that turns out too short leaves the threads to those inside it.
"""

from __future__ import annotations

from dataclasses import replace

from jittir.analysis.dependence import INDEPENDENT
from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope
from jittir.cost.estimate import Estimate
from jittir.cost.work import WorkModel, spreads_evenly
from jittir.ir.func import PrimFunc
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt
from jittir.ir.traverse import map_substatements, walk_statements
from jittir.options import Options


def parallelize(func: PrimFunc, options: Options) -> PrimFunc:
    planner = _Planner(options)
    if options.overlapping:
        body = planner.serial(func.body, "the arguments overlap")
    elif planner.threads == 1:
        body = planner.serial(func.body, "the kernel has one thread")
    else:
        body = planner.plan(func.body, Facts.at_entry(func))
    # The pieces of a loop share its name, and it is enough that one of them runs on threads.
    applied = {
        stmt.var.name for stmt in walk_statements(body) if isinstance(stmt, For) and stmt.kind == "parallel"
    }
    refused = [(name, why) for name, why in planner.refused.items() if name not in applied]
    return func.with_body(body, [f"T.parallel on loop {name} is not applied: {why}" for name, why in refused])


class _Planner:
    def __init__(self, options: Options) -> None:
        self._tuning = options.tuning
        self.threads = options.threads or 1
        self.refused: dict[str, str] = {}
        """For each loop marked `T.parallel` that stays serial, by name, the reason."""
        self._work = WorkModel(options.machine)
        self._total = 0.0
        self._on_threads = 0.0
        """The typical cycles of the function, and of the loops made parallel so far."""

    def plan(self, body: Stmt, facts: Facts) -> Stmt:
        self._total = self._work.of(body).cycles(Estimate(facts).of)
        return self._within(body, facts)

    def _within(self, stmt: Stmt, facts: Facts) -> Stmt:
        """Visits the outermost loops, including those over strips, which `map_nests` passes by."""
        if isinstance(stmt, For):
            return self._visit(stmt, facts)
        return map_in_scope(stmt, facts, self._within) if stmt.traits & Trait.LOOP else stmt

    def _inward(self, loop: For, facts: Facts) -> For:
        return loop.over(loop.stop, self._within(loop.body, facts.inside(loop)))

    def serial(self, stmt: Stmt, why: str) -> Stmt:
        if not stmt.traits & Trait.LOOP:
            return stmt
        stmt = map_substatements(stmt, lambda inner: self.serial(inner, why))
        return self._refuse(stmt, why) if isinstance(stmt, For) else stmt

    def _visit(self, loop: For, facts: Facts) -> Stmt:
        work = self._work.of(loop)
        if work.cycles(lambda extent: facts.bounds(extent)[1]) < self._tuning.cycles_to_share:
            return self.serial(loop, "it has too little work")
        estimate = Estimate(facts)
        calls = estimate.trips(facts.loops)
        typical = calls * work.cycles(estimate.of)
        if not (loop.annotations.get(INDEPENDENT) and loop.is_normal):
            why = "an iteration may depend on an earlier one"
        elif facts.bounds(loop.stop)[1] < 2:
            why = "it runs only once"
        elif work.is_constant or loop.kind == "parallel" or self._may_pay(loop, typical, calls):
            return self._shared(loop, facts, typical, work.is_constant)
        else:
            why = "it has too little work"
        return self._refuse(self._inward(loop, facts), why)

    def _may_pay(self, loop: For, typical: float, calls: int) -> bool:
        """For a loop of unknown length, which costs a call each time even where it stays on one thread."""
        if calls > self._tuning.long_run and not loop.body.traits & Trait.LOOP:
            return False
        return typical * self._tuning.minor_loop_ratio >= self._total

    def _shared(self, loop: For, facts: Facts, typical: float, is_constant: bool) -> Stmt:
        """Puts `loop` on threads, or the loops inside it if it may have too few iterations to go round."""
        before = self._on_threads
        if not facts.proves(spreads_evenly(loop.stop, self.threads)):
            inward = self._inward(loop, facts)
            if self._on_threads - before >= typical / 2:
                return self._refuse(inward, "it is too short") if is_constant else _as_parallel(inward)
        self._on_threads = before + typical
        body = self.serial(loop.body, f"loop {loop.var.name} around it runs on threads")
        return _as_parallel(loop.over(loop.stop, body))

    def _refuse(self, loop: For, why: str) -> For:
        if loop.kind == "parallel":
            self.refused[loop.var.name] = why
            loop = replace(loop, kind="serial")
        return replace(loop, annotations=loop.annotations.without(INDEPENDENT)) if loop.annotations else loop


def _as_parallel(loop: For) -> For:
    return replace(loop, kind="parallel", thread="", annotations=loop.annotations.without(INDEPENDENT))
