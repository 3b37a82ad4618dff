"""Cancels a crop against the pad that follows it, so that computations meet in the layout they share.

    Y = first(X)                                          Y = first(X)
    T.assume(j < 7 or Y[i, j] == 0)
    C[i, j] = Y[i, j]                               ->
    P[i, j] = T.if_then_else(j < 7, C[i, j], 0)
    Z = second(P)                                         Z = second(Y)

Where Y holds something else, only its padding is rewritten. Known padding also removes guards from
reductions. The computations can be any loops: only the moves between them are looked into.
"""

from __future__ import annotations

from jittir.analysis.sequence import flatten
from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope
from jittir.ir.func import PrimFunc
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, Assume, Stmt
from jittir.ir.traverse import walk_statements
from jittir.options import Options
from jittir.passes.hoist_layout.cancel import Canceller
from jittir.passes.hoist_layout.contents import Contents
from jittir.passes.hoist_layout.program import StatementList, is_assumption
from jittir.passes.hoist_layout.reductions import remove_guards
from jittir.passes.hoist_layout.report import conversions_left, counted
from jittir.passes.hoist_layout.scatters import gather_scatters


def hoist_layout(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def visit(scope: Stmt, facts: Facts) -> Stmt:
        if not _has_temporaries_or_assumptions(scope):
            return scope
        program = StatementList(*flatten(scope), facts)
        original = list(program.statements)
        for position, stmt in enumerate(original):
            if stmt.writes and _has_temporaries_or_assumptions(stmt):
                program.statements[position] = map_in_scope(stmt, program.facts[position], visit)
        if len(original) > 1:
            notes.extend(_improve(program, options))
        return scope if program.statements == original else program.to_statement()

    if not _has_temporaries_or_assumptions(func.body):
        return func
    return func.with_body(visit(func.body, Facts.at_entry(func)), notes)


def _has_temporaries_or_assumptions(scope: Stmt) -> bool:
    return any(
        (isinstance(stmt, Allocate) and bool(stmt.buffer.shape))
        or (isinstance(stmt, Assume) and bool(stmt.traits & Trait.LOAD))
        for stmt in walk_statements(scope)
    )


def _improve(program: StatementList, options: Options) -> list[str]:
    gather_scatters(program, disjoint=True)
    contents = Contents(program)
    notes = contents.drop_false_assumptions()
    canceller = Canceller(program, contents, options)
    if gone := canceller.run():
        notes += [
            f"layout: {counted(gone, 'stage')} cancelled, {conversions_left(program)}",
            *canceller.notes,
        ]
    if program.refills or not options.fuse or any(map(is_assumption, program.statements)):
        notes += remove_guards(program, contents, options)
    return notes
