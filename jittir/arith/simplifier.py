"""Simplifies expressions under facts: decides comparisons, and divisions whose quotient is known."""

from __future__ import annotations

from collections import Counter
from typing import Any, TypeVar

from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer
from jittir.ir.expr import And, Cast, Const, Expr, NonNegative, Or, Select
from jittir.ir.index import (
    Atom,
    Checked,
    Choice,
    FloorDiv,
    Index,
    Widen,
    as_index,
    factors_of,
    linear_sum,
    product,
)
from jittir.ir.logic import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    choice,
    conjuncts,
    extremum,
    ge,
    in_range,
    le,
    negate,
    select,
)
from jittir.ir.node import Node, Trait
from jittir.ir.traverse import map_children
from jittir.ir.values import widen

_Term = TypeVar("_Term", Index, Expr)

SIMPLIFIABLE = Trait.TEST | Trait.DIVISION | Trait.WIDEN | Trait.TRAP
_ROWS_FOR_A_NODE = 8
"""The effort charged for simplifying one node: it takes about as long as eliminating this many rows."""


def simplify(term: _Term, facts: Facts) -> _Term:
    """An equal expression where `facts` hold. A needless part may be dropped, even if it could trap."""
    result: _Term = simplify_node(term, facts)
    return result


def simplify_node(node: Node, facts: Facts) -> Any:
    if not node.traits & SIMPLIFIABLE or isinstance(node, Buffer):
        return node
    if (result := facts.simplified.get(node)) is None:
        facts.effort.used += _ROWS_FOR_A_NODE
        result = facts.simplified[node] = _simplified(node, facts)
    return node if result == node else result


def _simplified(node: Node, facts: Facts) -> Node:
    match node:
        case NonNegative(index):
            test = ge(simplify(index, facts), 0)
            verdict = facts.decide(test)
            return test if verdict is None else TRUE if verdict else FALSE
        case And() | Or():
            return _connective(node, facts)
        case Select():
            return _select(node, facts)
        case Choice():
            return _choice(node, facts)
        case FloorDiv(dividend, divisor):
            return _quotient(simplify(dividend, facts), simplify(divisor, facts), facts)
        case Widen(Cast(dtype, Index() as source)):
            source = simplify(source, facts)
            low, high = dtype.limits
            fits = facts.proves(all_of([ge(source, low), le(source, high)]))
            return source if fits else widen(Cast(dtype, source))
        case Checked(index, size) if facts.proves(in_range(index, size)):
            return simplify(index, facts)
        case _:
            result: Node = map_children(node, lambda child: simplify_node(child, facts))
            return result


def _connective(node: And | Or, facts: Facts) -> Expr:
    every = isinstance(node, And)
    operands: list[Expr] = []
    for operand in node.operands:
        if operands:
            facts = facts.assume(operands[-1] if every else negate(operands[-1]))
        operands.append(simplify(operand, facts))
        if operands[-1] == (FALSE if every else TRUE):
            break
    return all_of(operands) if every else any_of(operands)


def _select(node: Select, facts: Facts) -> Expr:
    condition = simplify(node.condition, facts)
    if isinstance(condition, Const):
        return simplify(node.then if condition.value else node.otherwise, facts)
    then = _under(condition, node.then, facts)
    otherwise = _under(negate(condition), node.otherwise, facts)
    if isinstance(then, Select) and then.otherwise == otherwise and not node.traits & Trait.VECTOR:
        return select(_merged(condition, then.condition), then.then, otherwise)
    return select(condition, then, otherwise)


def _merged(outer: Expr, inner: Expr) -> Expr:
    """Both conditions. Nested pads bound the same sums again and again, and only the tightest bound stays."""
    kept: dict[object, Expr] = {}
    for test in (*conjuncts(outer), *conjuncts(inner)):
        key = frozenset(test.index.terms.items()) if isinstance(test, NonNegative) else test
        old = kept.setdefault(key, test)
        if isinstance(test, NonNegative) and isinstance(old, NonNegative):
            kept[key] = min(old, test, key=lambda bound: bound.index.constant)
    return all_of(list(kept.values()))


def _under(condition: Expr, side: Expr, facts: Facts) -> Expr:
    return simplify(side, facts.assume(condition)) if side.traits & SIMPLIFIABLE else side


def _choice(node: Choice, facts: Facts) -> Index:
    condition = simplify(node.condition, facts)
    if isinstance(condition, Const):
        return simplify(node.then if condition.value else node.otherwise, facts)
    # Both sides keep the same facts, so that stacked choices are simplified once each.
    then, otherwise = simplify(node.then, facts), simplify(node.otherwise, facts)
    kind = extremum(node)
    if kind and facts.proves(ge(otherwise, then) if kind == "max" else le(otherwise, then)):
        return otherwise
    return choice(condition, then, otherwise)


def _quotient(dividend: Index, divisor: Index, facts: Facts) -> Index:
    if divisor.terms:
        if not facts.is_positive(divisor):
            return dividend // divisor
        whole = polynomial_quotient(dividend, divisor)
        rest = dividend - whole * divisor
        for guess in (0, -1, 1):
            if facts.proves(in_range(rest - divisor * guess, divisor)):
                return whole + guess
        return whole + rest // divisor
    quotient = dividend // divisor
    parts = [(_constant_quotient(atom, facts), k) for atom, k in quotient.terms.items()]
    return linear_sum(quotient.constant, parts)


def _constant_quotient(atom: Atom, facts: Facts) -> Index | Atom:
    if not isinstance(atom, FloorDiv) or not (divisor := atom.divisor.value):
        return atom
    low, high = facts.bounds(atom.dividend)
    if low // divisor == high // divisor:
        return as_index(low // divisor)
    facts.effort.used += _ROWS_FOR_A_NODE * len(atom.dividend.terms)
    if len(atom.dividend.terms) > 1 and not facts.effort.is_spent:
        # (g * a + b) // (g * c) is a // c where 0 <= b < g.
        scales = {abs(k) for k in atom.dividend.terms.values() if abs(k) > 1 and divisor % k == 0}
        for scale in sorted(scales, reverse=True):
            coarse = atom.dividend // scale
            settled = linear_sum(
                coarse.constant, [(_constant_quotient(a, facts), k) for a, k in coarse.terms.items()]
            )
            if settled != coarse:
                return _quotient(settled, as_index(divisor // scale), facts)
    return as_index(0) if facts.proves(in_range(atom.dividend, divisor)) else atom


def polynomial_quotient(dividend: Index, divisor: Index) -> Index:
    """The multiple of a symbolic `divisor` that accounts for every multiple of its leading term."""
    lead = max(divisor.terms, key=lambda atom: len(factors_of(atom)))
    needed, scale = Counter(factors_of(lead)), divisor.terms[lead]
    parts = [
        (product((factors - needed).elements()), k // scale)
        for atom, k in dividend.terms.items()
        if k % scale == 0 and needed <= (factors := Counter(factors_of(atom)))
    ]
    return linear_sum(0, parts)
