"""Canonical constructors for conditions, and for the indices that are defined by one."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd
from typing import Literal

from jittir.ir.dtype import BOOL
from jittir.ir.expr import And, Const, Expr, Likely, NonNegative, Or, Select, Unary
from jittir.ir.index import Choice, Index, IndexLike, as_index
from jittir.ir.node import Trait

TRUE = Const(BOOL, True)
FALSE = Const(BOOL, False)


def nonnegative(index: Index) -> Expr:
    if not index.terms:
        return TRUE if index.constant >= 0 else FALSE
    common = gcd(*index.terms.values())
    if common > 1:
        index = Index(index.constant // common, {atom: k // common for atom, k in index.terms.items()})
    return NonNegative(index)


def ge(left: IndexLike, right: IndexLike) -> Expr:
    return nonnegative(as_index(left) - as_index(right))


def le(left: IndexLike, right: IndexLike) -> Expr:
    return ge(right, left)


def gt(left: IndexLike, right: IndexLike) -> Expr:
    return nonnegative(as_index(left) - as_index(right) - 1)


def lt(left: IndexLike, right: IndexLike) -> Expr:
    return gt(right, left)


def eq(left: IndexLike, right: IndexLike) -> Expr:
    return all_of([ge(left, right), le(left, right)])


def ne(left: IndexLike, right: IndexLike) -> Expr:
    return negate(eq(left, right))


def in_range(index: Index, size: IndexLike) -> Expr:
    return all_of([nonnegative(index), lt(index, size)])


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _connect(And, conditions, TRUE, FALSE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return _connect(Or, conditions, FALSE, TRUE)


def _connect(kind: type[And] | type[Or], conditions: Iterable[Expr], neutral: Const, decisive: Const) -> Expr:
    operands: dict[Expr, None] = {}
    for condition in conditions:
        if isinstance(condition, Const):
            if condition.value == decisive.value:
                return decisive
        elif isinstance(condition, And | Or) and isinstance(condition, kind):
            operands.update(dict.fromkeys(condition.operands))
        else:
            operands[condition] = None
    return kind(tuple(operands)) if len(operands) > 1 else next(iter(operands), neutral)


def negate(condition: Expr) -> Expr:
    match condition:
        case NonNegative(index):
            return NonNegative(-1 - index)
        case Const(_, value):
            return FALSE if value else TRUE
        case And(operands):
            return any_of([negate(operand) for operand in operands])
        case Or(operands):
            return all_of([negate(operand) for operand in operands])
        case Likely(inner, cut):
            return likely(negate(inner), cut)
        case Unary("invert", inner):
            return inner
        case _:
            return Unary("invert", condition)


def likely(condition: Expr, cut: bool = True) -> Expr:
    """A "do not cut" hint replaces a likely tag, and is dropped where no index is compared."""
    if cut:
        return condition if isinstance(condition, Const | Likely) else Likely(condition)
    compares_indices = condition.traits & Trait.TEST and condition.dtype.lanes == 1
    return Likely(untagged(condition), cut=False) if compares_indices else condition


def forbids_cuts(node: object) -> bool:
    return isinstance(node, Likely) and not node.cut


def untagged(condition: Expr) -> Expr:
    return condition.condition if isinstance(condition, Likely) else condition


def conjuncts(condition: Expr) -> tuple[Expr, ...]:
    return condition.operands if isinstance(condition, And) else (condition,)


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return then if then == otherwise else Select(condition, then, otherwise)


def choice(condition: Expr, then: IndexLike, otherwise: IndexLike) -> Index:
    then, otherwise = as_index(then), as_index(otherwise)
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return then if then == otherwise else as_index(Choice(condition, then, otherwise))


def minimum(left: IndexLike, right: IndexLike) -> Index:
    return choice(le(left, right), left, right)


def maximum(left: IndexLike, right: IndexLike) -> Index:
    return choice(ge(left, right), left, right)


def extremum(atom: Choice) -> Literal["min", "max"] | None:
    """Whether a choice is what `minimum` or `maximum` makes of its two sides, tagged or not."""
    condition = untagged(atom.condition)
    if not isinstance(condition, NonNegative):
        return None
    difference = atom.then - atom.otherwise
    if condition == nonnegative(difference):
        return "max"
    return "min" if condition == nonnegative(-difference) else None


def trunc_div(dividend: Index, divisor: Index) -> Index:
    """Division that rounds toward zero."""
    down, up = dividend // divisor, -(-dividend // divisor)
    return choice(nonnegative(divisor), choice(ge(dividend, 0), down, up), choice(le(dividend, 0), down, up))
