"""Computes temporaries a few rows at a time, just before they are read, so that they stay in the cache.

    P = T.alloc_buffer((n + 2, m))               P = T.alloc_buffer((3, m))
    for i, j in T.grid(n + 2, m):                for i in range(n + 2):
        P[i, j] = f(X[i, j])                         for j in range(m):
    for i, j in T.grid(n, m):             ->             P[i % 3, j] = f(X[i, j])
        Y[i, j] = P[i, j] + P[i + 2, j]              if i >= 2:
                                                         for j in range(m):
                                                             Y[i - 2, j] = P[(i - 2) % 3, j] + P[i % 3, j]

The output is cut into strips, each with scratch of its own, so that they can run on threads. Within a strip,
long rows roll through a ring as above. Otherwise each stage computes its whole part of the strip in turn.
"""

from __future__ import annotations

from jittir.analysis.nests import Nest, nests_of
from jittir.analysis.sequence import map_scopes, unflatten
from jittir.analysis.stages import cleared
from jittir.arith.facts import Facts
from jittir.ir.func import PrimFunc
from jittir.ir.stmt import Allocate, Stmt
from jittir.options import Options
from jittir.passes.compute_in_strips.chains import Dataflow
from jittir.passes.compute_in_strips.emit import emit
from jittir.passes.compute_in_strips.schedule import Schedule, schedule


def compute_in_strips(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def interleave(
        _: Allocate, allocations: list[Allocate], statements: list[Stmt], facts: Facts
    ) -> Stmt | None:
        return _interleaved(allocations, statements, facts, options, notes)

    return func.with_body(map_scopes(func.body, Facts.at_entry(func), interleave), notes)


def _interleaved(
    allocations: list[Allocate], statements: list[Stmt], facts: Facts, options: Options, notes: list[str]
) -> Stmt | None:
    """The scope with each of its chains in strips, or None if none gains from that."""
    arrays = [a for a in allocations if a.buffer.shape and not isinstance(a.contents, bytes)]
    # Scratch is used over and over, so a temporary that starts as zeros needs a nest that says so.
    clearings = [cleared(a.buffer) for a in arrays if a.contents == "zeros"]
    nests = nests_of([*clearings, *statements], facts)
    dataflow = Dataflow(nests, [a.buffer for a in arrays])
    taken: set[Nest] = set()
    results: list[Stmt] = []
    for nest in reversed(nests[len(clearings) :]):
        if nest in taken:
            continue
        chain = dataflow.chain_ending_at(nest, taken)
        if plan := chain and schedule(chain, nest.facts, options):
            taken.update(plan.nests)
            notes.append(_describe(plan))
        results.append(emit(plan, nest.facts, options) if plan else nest.stmt)
    return unflatten(allocations, reversed(results)) if taken else None


def _describe(plan: Schedule) -> str:
    names = [buffer.name for producer in reversed(plan.producers) for buffer in producer.buffers]
    ways = []
    for cut in plan.cuts:
        way = "rolling rows" if cut.is_rolling else f"strips of {cut.size}"
        ways.append(f"{way} along loop {cut.sweep.position.name}")
    listed = ", ".join(dict.fromkeys(names))
    subject = f"{listed} is" if len(names) == 1 else f"{len(names)} temporaries ({listed}) are"
    return f"{subject} computed in {' and '.join(ways)}"
