"""What a function asserts about its sizes and integer parameters, whatever its arrays hold."""

from __future__ import annotations

from collections.abc import Iterator

from jittir.arith.facts import Facts
from jittir.ir.expr import Expr
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.ir.logic import all_of, conjuncts, ge
from jittir.ir.stmt import Allocate, Assert, Seq, Stmt
from jittir.ir.traverse import substatements, substitute


def requirements(func: PrimFunc) -> list[Expr]:
    """Those on every path, such as the guards of a trace, less what later ones imply or any size meets."""
    integers = {param for param in (*func.params, *func.sizes) if isinstance(param, IndexVar)}
    extents = [extent for buffer in func.buffers for extent in buffer.shape]
    natural = [ge(size.index, 0) for size in func.sizes if size.index in extents]
    facts, found = Facts().assume(all_of(natural)), []
    for condition in reversed(list(_asserted(func.body))):
        if condition.free and condition.free <= integers and not facts.proves(condition):
            found.append(all_of(part for part in conjuncts(condition) if not facts.proves(part)))
            facts = facts.assume(condition)
    return found[::-1]


def as_text(condition: Expr, names: dict[IndexVar, str]) -> str:
    """On one line. `names` has every variable of the condition."""
    renamed = {var: IndexVar(name) for var, name in names.items()}
    check = Assert(substitute(condition, {var: twin.index for var, twin in renamed.items()}))
    return " ".join(
        PrimFunc("f", (), check, tuple(renamed.values())).script().partition("assert ")[2].split()
    )


def _asserted(stmt: Stmt) -> Iterator[Expr]:
    if isinstance(stmt, Assert):
        yield stmt.condition
    elif isinstance(stmt, Seq | Allocate):
        for inner in substatements(stmt):
            yield from _asserted(inner)
