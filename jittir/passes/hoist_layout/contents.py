"""Finds the constants that cells of a buffer hold, from assumptions and from the stages that wrote them.

An assumption about memory is read as "these cells hold that value". The search works backwards from one
cell and folds constants. It gives up at an input or a reduction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import TypeAlias

import numpy as np

from jittir.analysis.canonical import without_blocks
from jittir.analysis.nests import inside_nest
from jittir.arith.facts import Facts
from jittir.interpreter import scalars
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.dtype import BOOL
from jittir.ir.expr import And, Binary, Cast, Compare, Const, Expr, Load, Or, Select, Unary, Var
from jittir.ir.index import ZERO, Index, IndexVar, new_axes
from jittir.ir.logic import FALSE, TRUE, all_of, any_of, conjuncts, eq, in_range, negate, untagged
from jittir.ir.node import Name, Trait
from jittir.ir.stmt import PASS, Assume, For, If, Stmt, loop_nest
from jittir.ir.traverse import substitute
from jittir.ir.values import const
from jittir.limits import MAX_PADDING_REGIONS, MAX_PADDING_STEPS, MAX_PADDING_VALUES
from jittir.passes.hoist_layout.program import StatementList, is_assumption, is_index_condition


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
    axes = new_axes(len(cell.indices))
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


Values: TypeAlias = frozenset[Expr | None]
"""Every value that an expression may have: constants, scalar parameters, and None for any other."""

UNKNOWN: Values = frozenset([None])

# fmt: off
# Operations that give the same bits here as in native code: everywhere, or at zero only.
_EXACT = (
    "neg", "abs", "invert", "popcount", "clz", "floor", "ceil", "trunc", "round", "rint",
    "isnan", "isinf", "isfinite", "sqrt", "add", "sub", "mul", "div", "min", "max", "copysign",
)
EXACT_AT_ZERO = ("exp", "exp2", "expm1", "log1p", "sigmoid", "erf", "sin", "cos", "tan", "tanh")
# fmt: on


class Contents:
    def __init__(self, program: StatementList) -> None:
        self._program = program
        self._paddings: dict[Stmt, list[Padding]] = {}
        self._answers: dict[tuple[Expr, Facts, int], Values] = {}

    def values(self, expression: Expr, facts: Facts, position: int) -> Values:
        """What `expression` can be wherever `facts` hold, just before the statement at `position`."""
        self._answers = {}
        return self._values(expression, facts, position)

    def assumed(self, storage: Name, position: int) -> list[Padding]:
        """The padding that assumptions state for `storage` since it was last written."""
        found = []
        for stmt in self._program.statements[self._program.last_writer(storage, position) + 1 : position]:
            if storage in stmt.free and is_assumption(stmt):
                if stmt not in self._paddings:
                    self._paddings[stmt] = [padding for c in claims(stmt) if (padding := as_padding(c))]
                found += [padding for padding in self._paddings[stmt] if padding.buffer.storage is storage]
        return found

    def drop_false_assumptions(self) -> list[str]:
        """Remove those that the program contradicts, and return a note for each."""
        notes = []
        for position, stmt in enumerate(self._program.statements):
            if not is_assumption(stmt):
                continue
            reasons = [self._contradiction(claim, position) for claim in claims(stmt)]
            if reason := next(filter(None, reasons), None):
                subject = ", ".join(sorted(name.name for name in stmt.free if isinstance(name, Storage)))
                notes.append(f"an assumption about {subject} {reason}, and is dropped")
                self._program.statements[position] = PASS
        return notes

    def _contradiction(self, claim: Claim, position: int) -> str | None:
        facts = inside_nest(claim.loops, self._program.facts[position])
        reason = None
        for region in regions(claim.where, facts):
            there = facts.assume(region)
            if FALSE in self.values(claim.test, there, position):
                return "is provably false"
            match claim.test:
                case Compare("eq", left, right):
                    sides = self.values(left, there, position) | self.values(right, there, position)
                    if sum(isinstance(value, Const) for value in sides) > 1:
                        reason = "has the wrong sign of zero"
        return reason

    def _values(self, node: Expr, facts: Facts, position: int) -> Values:
        if isinstance(node, Const | Var):
            return frozenset([node])
        key = node, facts, position
        if key not in self._answers:
            self._answers[key] = UNKNOWN
            if len(self._answers) < MAX_PADDING_STEPS and not node.traits & Trait.VECTOR:
                found = self._evaluated(node, facts, position)
                self._answers[key] = found if len(found) <= MAX_PADDING_VALUES else UNKNOWN
        return self._answers[key]

    def _evaluated(self, node: Expr, facts: Facts, position: int) -> Values:
        match node:
            case Load():
                return self._loaded(node, facts, position)
            case Select(condition, then, otherwise) if is_index_condition(condition):
                sides = (condition, then), (negate(condition), otherwise)
                possible = [
                    (facts.assume(test), side) for test, side in sides if not facts.proves(negate(test))
                ]
                return frozenset().union(*[self._values(side, known, position) for known, side in possible])
            case Select(condition, then, otherwise):
                taken = {TRUE: then, FALSE: otherwise}
                picked = [taken.get(verdict) for verdict in self._values(condition, facts, position)]  # type: ignore[arg-type]
                return frozenset().union(
                    *[self._values(s, facts, position) if s else UNKNOWN for s in picked]
                )
            case And(operands) | Or(operands) if not is_index_condition(node):
                first, rest = operands[0], type(node)(operands[1:]) if len(operands) > 2 else operands[1]
                sides_ = (rest, FALSE) if isinstance(node, And) else (TRUE, rest)
                return self._values(Select(first, *sides_), facts, position)
            case Cast(_, Index()):
                return UNKNOWN
            case Unary() | Binary() | Compare() | Cast():
                return self._folded(node, facts, position)
            case _ if node.dtype == BOOL and node.traits & Trait.TEST and is_index_condition(node):
                return self._values(Select(node, TRUE, FALSE), facts, position)
            case _:
                return UNKNOWN

    def _folded(self, node: Unary | Binary | Compare | Cast, facts: Facts, position: int) -> Values:
        operands = []
        for child in node.children():
            assert isinstance(child, Expr)
            operands.append(self._values(child, facts, position))
            if operands[-1] == UNKNOWN:
                return UNKNOWN
        if sum(len(values) > 1 for values in operands) > 1 and len(set(node.children())) > 1:
            # The two sides may be correlated, so pairing all their values could invent a result.
            return UNKNOWN
        choices = product(*operands) if len(set(node.children())) > 1 else zip(*operands, strict=True)
        results: set[Expr | None] = set()
        for choice in choices:
            constants = [value for value in choice if isinstance(value, Const)]
            results.add(fold(node, constants) if len(constants) == len(choice) else None)
        return frozenset(results)

    def _loaded(self, cell: Load, facts: Facts, position: int) -> Values:
        found: set[Expr | None] = set()
        for padding in self.assumed(cell.buffer.storage, position):
            covered = padding.covers(cell.indices)
            if (
                padding.buffer == cell.buffer
                and is_index_condition(covered)
                and not facts.proves(negate(covered))
            ):
                found.add(padding.value)
                if facts.proves(covered):
                    return frozenset(found)
                facts = facts.assume(negate(covered))
        writer = self._program.last_writer(cell.buffer.storage, position)
        stage = self._program.refills.get(writer) or self._program.stage(writer) if writer >= 0 else None
        if not stage or stage.buffer != cell.buffer or any(i.traits & Trait.LOAD for i in cell.indices):
            return UNKNOWN | found
        return self._values(stage.at(cell.indices), facts, writer) | found


def regions(condition: Expr, facts: Facts) -> list[Expr]:
    """`condition` cut into disjoint conjunctions, less those that are provably empty."""
    pieces = list(islice(_conjunctions(condition), MAX_PADDING_REGIONS + 1))
    pieces = pieces if len(pieces) <= MAX_PADDING_REGIONS else [condition]
    return [piece for piece in pieces if not facts.proves(negate(piece))]


def _conjunctions(condition: Expr) -> Iterator[Expr]:
    match condition := untagged(condition):
        case Or((first, *rest)):
            yield from _conjunctions(first)
            yield from _conjunctions(all_of([negate(first), any_of(rest)]))
        case And((first, *rest)):
            for head in _conjunctions(first):
                yield from (all_of([head, tail]) for tail in _conjunctions(all_of(rest)))
        case _:
            yield condition


def fold(node: Unary | Binary | Compare | Cast, operands: Sequence[Const]) -> Expr | None:
    """`node` applied to `operands`. None if that is a NaN, an error, or only approximately defined."""
    dtype = operands[0].dtype
    function: Callable[..., scalars.Scalar]
    match node:
        case Cast(target):
            function = scalars.cast(dtype, target)
        case Compare(comparison):
            function = scalars.compare(comparison)
        case Binary(op):
            between_zeros = op in ("min", "max") and not any(operand.value for operand in operands)
            if dtype.kind == "float" and (op not in _EXACT or (between_zeros and len(set(operands)) > 1)):
                return None
            function = scalars.binary(op, dtype)
        case Unary(unary):
            if unary not in _EXACT and not (unary in EXACT_AT_ZERO and operands[0] == const(dtype, 0)):
                return None
            function = scalars.unary(unary, dtype)
    if any(math.isnan(operand.value) for operand in operands) and node.dtype.kind != "bool":
        return None
    try:
        with np.errstate(all="ignore"):
            value = function(*[scalars.constant(operand) for operand in operands]).item()
    except ZeroDivisionError:
        return None
    return None if math.isnan(value) else const(node.dtype, value)
