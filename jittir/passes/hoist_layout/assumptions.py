"""Reads assumptions about memory as "these cells hold that value", and writes them."""

from __future__ import annotations

from dataclasses import dataclass

from jittir.analysis.canonical import without_blocks
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Compare, Const, Expr, Load, Or, Select, Var
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.logic import all_of, any_of, conjuncts, eq, in_range, negate, untagged
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, Assume, For, If, Stmt, loop_nest
from jittir.ir.traverse import substitute
from jittir.passes.hoist_layout.program import is_index_condition


@dataclass(frozen=True, slots=True)
class Claim:
    """In each iteration of `loops` in which `where` holds, so does `test`, which reads memory."""

    loops: tuple[For, ...]
    where: Expr
    test: Expr


@dataclass(frozen=True, slots=True)
class Padding:
    """`buffer[axes]` holds `value` wherever `where` is true."""

    buffer: Buffer
    axes: tuple[IndexVar, ...]
    where: Expr
    value: Expr

    def covers(self, indices: tuple[Index, ...]) -> Expr:
        return substitute(self.where, dict(zip(self.axes, indices, strict=True)))

    def as_assumption(self) -> Stmt:
        cell = Load(self.buffer, tuple(axis.index for axis in self.axes))
        promise = any_of([negate(self.where), Compare("eq", cell, self.value)])
        return loop_nest(self.axes, self.buffer.shape, Assume(promise))


def claims(assumption: Stmt) -> list[Claim]:
    """The claims of a normalized statement for which `is_assumption` holds."""
    stmt, guards = without_blocks(assumption), []
    loops: list[For] = []
    while isinstance(stmt, For) or (isinstance(stmt, If) and stmt.otherwise == PASS):
        if isinstance(stmt, For):
            loops.append(stmt)
            stmt = stmt.body
        else:
            guards.append(stmt.condition)
            stmt = stmt.then
    if not isinstance(stmt, Assume) or not all(map(is_index_condition, guards)):
        return []
    return [Claim(tuple(loops), *part) for part in _split(stmt.condition, all_of(guards))]


def _split(condition: Expr, where: Expr) -> list[tuple[Expr, Expr]]:
    parts: list[tuple[Expr, Expr]] = []
    for test in map(untagged, conjuncts(condition)):
        match test:
            case _ if is_index_condition(test):
                pass
            case Or(operands) if exemptions := [
                operand for operand in operands if is_index_condition(operand)
            ]:
                rest = any_of([operand for operand in operands if operand not in exemptions])
                parts += _split(rest, all_of([where, *map(negate, exemptions)]))
            case Select(choice, then, otherwise) if is_index_condition(choice):
                parts += _split(then, all_of([where, choice]))
                parts += _split(otherwise, all_of([where, negate(choice)]))
            case _:
                parts.append((where, test))
    return parts


def as_padding(claim: Claim) -> Padding | None:
    """`claim` over the buffer's axes, if it is `cell == value` and each index is a loop plus an offset."""
    match claim.test:
        case Compare("eq", Load() as cell, Const() | Var() as value):
            pass
        case Compare("eq", Const() | Var() as value, Load() as cell):
            pass
        case _:
            return None
    loops = {loop.var: loop for loop in claim.loops}
    axes = tuple(IndexVar(f"i{k}") for k in range(len(cell.indices)))
    solved: dict[IndexVar, Index] = {}
    conditions = [claim.where, *[in_range(var.index, loop.stop) for var, loop in loops.items()]]
    for axis, index in zip(axes, cell.indices, strict=True):
        index = substitute(index, solved)
        unknowns = [var for var in loops if var in index.free]
        if not unknowns:
            conditions.append(eq(axis, index))
        elif len(unknowns) > 1 or unknowns[0] in (offset := index - unknowns[0].index).free:
            return None
        else:
            solved[unknowns[0]] = axis.index - offset
    # A loop that no index uses repeats the claim, so its first iteration is enough.
    where = substitute(all_of(conditions), {**dict.fromkeys(loops, ZERO), **solved})
    return None if where.traits & Trait.LOAD else Padding(cell.buffer, axes, where, value)
