"""Recognises reductions, and tells which of them give the same result in any order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from jittir.analysis.nests import perfect_nest
from jittir.arith.facts import Facts
from jittir.ir.dtype import DType
from jittir.ir.expr import Binary, BinaryOp, Expr, Load
from jittir.ir.node import Trait
from jittir.ir.stmt import Stmt, Store, statements_of
from jittir.ir.traverse import loads_of
from jittir.ir.values import binary, const

IDEMPOTENT = ("min", "max", "and", "or")
"""A term may be taken twice."""
_ASSOCIATIVE = ("add", "mul", "xor", *IDEMPOTENT)


@dataclass(frozen=True, slots=True)
class Accumulation:
    """`cell = op(cell, term)`, where neither the term nor the cell's indices read what is written."""

    cell: Load
    op: BinaryOp
    term: Expr

    @property
    def is_exact(self) -> bool:
        """Whether the terms may be regrouped. Which of 0.0 and -0.0 is the extreme is left open."""
        return self.term.dtype.kind != "float" or self.op in IDEMPOTENT

    def of(self, term: Expr) -> Store:
        """The same statement with another term."""
        return Store(self.cell.buffer, self.cell.indices, binary(self.op, self.cell, term))


def as_accumulation(stmt: Stmt) -> Accumulation | None:
    match stmt:
        case Store(buffer, indices, Binary(op, left, right)) if op in _ASSOCIATIVE:
            cell = Load(buffer, indices)
            term = right if left == cell else left if right == cell else None
            if term and not stmt.traits & Trait.VECTOR:
                is_apart = all(buffer.storage not in part.free for part in (term, *indices))
                return Accumulation(cell, op, term) if is_apart else None
    return None


def is_repeatable(stmt: Stmt) -> bool:
    """Whether `stmt` may run twice for once: it sets its accumulators first, or they are idempotent."""
    statements = statements_of(perfect_nest(stmt)[1])
    updates = [update for each in statements if (update := as_accumulation(each))]
    if len(updates) == len(statements) == len(stmt.writes):
        return all(update.op in IDEMPOTENT and update.term.free.isdisjoint(stmt.writes) for update in updates)
    is_set: set[Load] = set()
    for each in statements:
        if not {load for load in loads_of(each) if load.buffer.storage in stmt.writes} <= is_set:
            return False
        if isinstance(each, Store) and all(index.free.isdisjoint(stmt.writes) for index in each.indices):
            is_set.add(Load(each.buffer, each.indices))
    return True


def neutral(op: BinaryOp, dtype: DType) -> Expr:
    least, most = (-math.inf, math.inf) if dtype.kind == "float" else dtype.scalar.limits
    return const(dtype, {"mul": 1, "and": -1, "min": most, "max": least}.get(op, 0))


def narrowest(op: BinaryOp, term: Expr, count: int, facts: Facts) -> tuple[DType, int | None]:
    """The type in which to reduce `count` terms. If it is narrower than theirs, also the greatest result."""
    if term.dtype.is_integer and op in ("add", "min", "max"):
        low, high = (end * (count if op == "add" else 1) for end in facts.value_bounds(term))
        for bits in 8, 16, 32:
            dtype = DType("int" if low < 0 else "uint", bits)
            if bits < term.dtype.bits and dtype.holds(low, high):
                return dtype, high
    return term.dtype, None


def pairwise(op: BinaryOp, terms: Sequence[Expr]) -> Expr:
    """A balanced tree, which rounds least and has the shortest chain of dependent operations."""
    return binary(op, pairwise(op, terms[::2]), pairwise(op, terms[1::2])) if len(terms) > 1 else terms[0]
