"""What an exported function requires of its sizes and integer parameters."""

from __future__ import annotations

from collections.abc import Iterator

from jittir.arith.facts import Facts
from jittir.ir.expr import Expr
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, as_index
from jittir.ir.logic import TRUE, all_of, conjuncts, ge
from jittir.ir.stmt import Allocate, Assert, Seq, Stmt
from jittir.ir.traverse import substatements


def requirements(func: PrimFunc) -> list[Expr]:
    """The assertions about sizes that every call passes through, such as the guards of a trace.

    Those that a later one implies, or that hold for any size, are left out.
    """
    integers = {param for param in (*func.params, *func.sizes) if isinstance(param, IndexVar)}
    extents = [extent for buffer in func.buffers for extent in buffer.shape]
    natural = [ge(size.index, 0) for size in func.sizes if size.index in extents]
    facts, found = Facts().assume(all_of(natural)), []
    for condition in reversed(list(_asserted(func.body))):
        if condition.free and condition.free <= integers and not facts.proves(condition):
            found.append(all_of(part for part in conjuncts(condition) if not facts.proves(part)))
            facts = facts.assume(condition)
    return found[::-1]


def size_checks(func: PrimFunc) -> list[Stmt]:
    """Asserts that no size or extent is negative. The passes assume so, but a C caller may pass anything."""
    in_strides = {name for buffer in func.buffers for stride in buffer.strides or () for name in stride.free}
    sizes = [size.index for size in func.sizes if size not in in_strides]
    extents = [extent for buffer in func.buffers for extent in buffer.shape]
    # A sum of sizes needs no check of its own.
    doubtful = [
        extent
        for extent in extents
        if extent.constant < 0
        or any(k < 0 or as_index(atom) not in sizes for atom, k in extent.terms.items())
    ]
    holds = all_of([ge(index, 0) for index in sizes + doubtful])
    return [] if holds == TRUE else [Assert(holds, ("a size or an extent is negative",), "ValueError")]


def _asserted(stmt: Stmt) -> Iterator[Expr]:
    if isinstance(stmt, Assert):
        yield stmt.condition
    elif isinstance(stmt, Seq | Allocate):
        for inner in substatements(stmt):
            yield from _asserted(inner)
