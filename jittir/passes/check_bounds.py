"""Verifies every access, trusting no earlier pass, and adds a check wherever it finds no proof.

                                        if 0 < n: assert n - 1 < 64    # else IndexError
    for i in range(n):             ->   for i in range(n):
        B[i] = A[Where[i]]                  B[i] = A[T.checked(Where[i], 16)]

An index that is linear in a loop variable is checked once, before the loop, at its extreme. An index
or a guard that depends on data is checked where it runs.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope, spare_lanes
from jittir.arith.simplifier import simplify
from jittir.errors import CompileError
from jittir.ir.buffer import Buffer
from jittir.ir.expr import And, Expr, Load, NonNegative, Or, Select
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO, Checked, Choice, Index, IndexVar, as_index, coefficient_of
from jittir.ir.logic import TRUE, all_of, any_of, ge, le, maximum, minimum, negate, nonnegative
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import Allocate, Assert, For, If, Let, Seq, Stmt, Store, While, seq
from jittir.ir.traverse import expressions_of, loads_of, substitute, with_children
from jittir.options import Options


@dataclass(frozen=True, slots=True)
class _Need:
    """A check that is still to be placed: where `guard` holds, `margin < 0` means `index` is out of range."""

    guard: Expr
    margin: Index
    index: Index
    size: Index
    label: str

    def under(self, condition: Expr) -> _Need:
        return _Need(all_of([condition, self.guard]), self.margin, self.index, self.size, self.label)

    def at(self, var: IndexVar, value: Index) -> _Need:
        margin, index, size = (
            substitute(part, {var: value}) for part in (self.margin, self.index, self.size)
        )
        return _Need(substitute(self.guard, {var: value}), margin, index, size, self.label)

    @property
    def free(self) -> frozenset[Name]:
        return self.guard.free | self.margin.free | self.index.free | self.size.free


def check_bounds(func: PrimFunc, options: Options) -> PrimFunc:
    facts = Facts.at_entry(func)
    verifier = _Verifier({buffer.storage: buffer for buffer in func.buffers})
    return func.with_body(_after_checks(*verifier.statement(func.body, facts), facts))


class _Verifier:
    def __init__(self, owners: dict[Name, Buffer]) -> None:
        self._owners = owners
        self._done: dict[tuple[Node, Facts, bool], tuple[Any, list[_Need]]] = {}

    def statement(self, stmt: Stmt, facts: Facts) -> tuple[Stmt, list[_Need]]:
        """`stmt` with some checks in it, and the rest, which may be made anywhere before it."""
        if isinstance(stmt, Seq):
            return self._sequence(stmt, facts)
        if isinstance(stmt, Allocate):
            self._owners[stmt.buffer.storage] = stmt.buffer
        new: list[Any] = []
        needs: list[_Need] = []
        for position, (child, known) in enumerate(children_in_scope(stmt, facts)):
            if isinstance(child, Stmt):
                inner, inner_needs = self.statement(child, known)
                lifted = {need: _lifted(need, stmt, position, facts) for need in inner_needs}
                new.append(
                    _after_checks(inner, [need for need, outer in lifted.items() if outer is None], known)
                )
                needs += [need for outer in lifted.values() for need in outer or ()]
            else:
                # These cannot be checked ahead: a while condition is re-evaluated, a message only on failure.
                in_place = isinstance(stmt, While) or (isinstance(stmt, Assert) and position > 0)
                checked, more = self._expression(child, known, in_place)
                new.append(checked)
                needs += more
        result = with_children(stmt, new)
        if isinstance(result, Store):
            indices, more = self._access(result, facts, in_place=False)
            result, needs = Store(result.buffer, indices, result.value, result.streaming), needs + more
        return seq([*self._view_checks(stmt, facts), result]), list(dict.fromkeys(needs))

    def _sequence(self, sequence: Seq, facts: Facts) -> tuple[Stmt, list[_Need]]:
        statements: list[Stmt] = []
        needs: list[_Need] = []
        is_sure_to_run = True
        for stmt, known in children_in_scope(sequence, facts):
            assert isinstance(stmt, Stmt)
            checked, more = self.statement(stmt, known)
            statements.append(checked if is_sure_to_run else _after_checks(checked, more, known))
            needs += more if is_sure_to_run else []
            is_sure_to_run &= not (isinstance(stmt, Assert) or stmt.traits & Trait.JUMP)
        return seq(statements), needs

    def _expression(self, node: Node, facts: Facts, in_place: bool) -> tuple[Any, list[_Need]]:
        if not node.traits & Trait.LOAD:
            return node, []
        if (known := self._done.get((node, facts, in_place))) is not None:
            return known
        new: list[Any] = []
        needs: list[_Need] = []
        for (child, inner), guard in zip(children_in_scope(node, facts), _guards(node), strict=True):
            checked, more = self._expression(child, inner, in_place or not _tests_only_indices(guard))
            new.append(checked)
            needs += [need.under(guard) for need in more]
        result = with_children(node, new)
        if isinstance(result, Load):
            indices, more = self._access(result, facts, in_place)
            result = result if indices == result.indices else Load(result.buffer, indices, result.lanes)
            needs += more
        outcome = self._done[node, facts, in_place] = result, list(dict.fromkeys(needs))
        return outcome

    def _access(
        self, access: Load | Store, facts: Facts, in_place: bool
    ) -> tuple[tuple[Index, ...], list[_Need]]:
        indices, needs = [], []
        axes = zip(access.indices, access.buffer.shape, spare_lanes(access), strict=True)
        for axis, (index, extent, spare) in enumerate(axes):
            label = f"axis {axis} of {access.buffer.name}"
            ends = (index, index), (extent - 1 - spare - index, index + spare)
            unproved = [(margin, end) for margin, end in ends if not facts.proves(nonnegative(margin))]
            if unproved and (in_place or index.traits & Trait.LOAD):
                index = as_index(Checked(index, extent - spare, label))
            else:
                needs += [_Need(TRUE, margin, end, extent, label) for margin, end in unproved]
            indices.append(index)
        return tuple(indices), needs

    def _view_checks(self, stmt: Stmt, facts: Facts) -> list[Stmt]:
        """A buffer that views another's storage must lie within it."""
        used = [stmt.buffer] if isinstance(stmt, Store) else []
        used += [load.buffer for child in expressions_of(stmt) for load in loads_of(child)]
        checks: list[Stmt] = []
        for view in dict.fromkeys(used):
            owner = self._owners[view.storage]
            if view != owner and not facts.proves(fits := _fits(view, owner, facts)):
                checks.append(
                    Assert(fits, (f"{view.name} reaches outside {owner.name}, which it views",), "IndexError")
                )
        return checks


def _guards(node: Node) -> list[Expr]:
    """For each child of an expression, the condition under which it is evaluated."""
    match node:
        case Select(test) | Choice(test) if test.dtype.lanes == 1:
            return [TRUE, test, negate(test)]
        case And(operands):
            return [all_of(operands[:k]) for k in range(len(operands))]
        case Or(operands):
            return [negate(any_of(operands[:k])) for k in range(len(operands))]
        case _:
            return [TRUE for _ in node.children()]


def _tests_only_indices(condition: Expr) -> bool:
    if isinstance(condition, And | Or):
        return all(_tests_only_indices(operand) for operand in condition.operands)
    return condition == TRUE or (isinstance(condition, NonNegative) and not condition.traits & Trait.LOAD)


def _lifted(need: _Need, stmt: Stmt, position: int, facts: Facts) -> list[_Need] | None:
    """A check for child `position` of `stmt`, restated to run before `stmt`. None if it cannot be."""
    match stmt:
        case Allocate():
            return [need]
        case If(condition) if _tests_only_indices(condition):
            return [need.under(condition if position == 1 else negate(condition))]
        case Let(var) if var not in need.free:
            return [need]
        case Let(IndexVar() as var, Index() as value) if not value.traits & Trait.LOAD:
            return [need.at(var, value)]
        case For(var, stop, body) if stmt.is_normal and not (
            body.traits & Trait.JUMP or stop.traits & Trait.LOAD
        ):
            slope = coefficient_of(need.margin, var)
            if slope is None or var in need.guard.free:
                return None
            ends = {True: [ZERO], False: [stop - 1], None: [ZERO, stop - 1]}[facts.decide(ge(slope, 0))]
            return [need.at(var, end).under(ge(stop, 1)) for end in ends]
        case _:
            return None


def _after_checks(stmt: Stmt, needs: list[_Need], facts: Facts) -> Stmt:
    checks: list[Stmt] = []
    for need in dict.fromkeys(needs):
        condition = simplify(any_of([negate(need.guard), nonnegative(need.margin)]), facts)
        if not facts.proves(condition):
            message = ("index ", need.index, f" is out of bounds for {need.label} with size ", need.size)
            checks.append(Assert(condition, message, "IndexError"))
            facts = facts.assume(condition)
    return seq([*checks, stmt])


def _fits(view: Buffer, owner: Buffer, facts: Facts) -> Expr:
    if owner.strides is not None:
        raise CompileError(f"{view.name} views {owner.name}, which has strides and so may have gaps")
    first = last = view.offset
    if view.strides is None:
        last += (view.size - 1) * view.dtype.itemsize
    else:
        for extent, stride in zip(view.shape, view.strides, strict=True):
            first += minimum((extent - 1) * stride, 0)
            last += maximum((extent - 1) * stride, 0)
    inside = [ge(first, 0), le(last + view.dtype.itemsize, owner.size * owner.dtype.itemsize)]
    empty = [le(extent, 0) for extent in view.shape]
    return simplify(any_of([*empty, all_of([*map(nonnegative, owner.shape), *inside])]), facts)
