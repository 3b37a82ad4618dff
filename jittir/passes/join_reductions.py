"""Runs reductions of the same array in one loop nest, so that the array is read once.

    for i in range(n):                        for i in range(n):
        L[0] = T.min(L[0], A[i])        ->        L[0] = T.min(L[0], A[i])
    for i in range(n):                            H[0] = T.max(H[0], A[i])
        H[0] = T.max(H[0], A[i])

Each keeps the order of its own terms.
"""

from __future__ import annotations

from jittir.analysis.nests import loop_shape, zipped
from jittir.analysis.reductions import as_accumulation
from jittir.analysis.sequence import flatten, unflatten, uses
from jittir.ir.func import PrimFunc
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import PASS, For, Stmt, statements_of
from jittir.ir.traverse import loads_of, map_substatements, walk_statements
from jittir.options import Options


def join_reductions(func: PrimFunc, options: Options) -> PrimFunc:
    def visit(stmt: Stmt) -> Stmt:
        if not stmt.traits & Trait.LOOP:
            return stmt
        allocations, statements = flatten(stmt)
        inner = [map_substatements(each, visit) for each in statements]
        result = _joined(inner, options.tuning.max_joined_reductions)
        return stmt if result == statements else unflatten(allocations, result)

    return func.with_body(visit(func.body))


def _streams(stmt: Stmt) -> set[Name]:
    """The arrays that `stmt` reduces, if it may be moved: those with more axes than its result."""
    if not isinstance(stmt, For) or stmt.traits & (Trait.TRAP | Trait.JUMP):
        return set()
    updates = filter(None, map(as_accumulation, walk_statements(stmt)))
    loops = {inner.var for inner in walk_statements(stmt) if isinstance(inner, For)}
    return {
        load.buffer.storage
        for update in updates
        for load in loads_of(update.term)
        if load.free & loops > update.cell.free & loops and load.buffer.storage not in stmt.writes
    }


def _commute(a: Stmt, b: Stmt) -> bool:
    is_apart = not any(uses(other, name) for one, other in ((a, b), (b, a)) for name in one.writes)
    return is_apart and not (a.traits | b.traits) & (Trait.TRAP | Trait.JUMP)


def _joined(statements: list[Stmt], most: int) -> list[Stmt]:
    """A reduction moves up to an earlier one, and takes along the statements that set its first values."""
    done: list[Stmt] = []
    for stmt in statements:
        moved = [stmt]
        passed: list[Stmt] = []
        for position in reversed(range(len(done)) if (streams := _streams(stmt)) else ()):
            earlier = done[position]
            if earlier.writes and earlier.writes <= stmt.writes and not earlier.traits & Trait.LOAD:
                moved.insert(0, earlier)
                continue
            if not all(_commute(earlier, each) for each in moved):
                break
            has_room = len(earlier.writes | stmt.writes) <= most
            if has_room and streams & _streams(earlier) and loop_shape(earlier) == loop_shape(stmt):
                done[position:] = [*moved[:-1], zipped(earlier, stmt), *passed]
                stmt = PASS
                break
            passed.insert(0, earlier)
        done += statements_of(stmt)
    return done
