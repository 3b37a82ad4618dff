"""Removes a loop variable from a condition by finding the iteration in which it comes closest to failing."""

from __future__ import annotations

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.expr import And, Expr, NonNegative, Or
from jittir.ir.index import ZERO, Atom, Choice, FloorDiv, Index, IndexVar, as_index, ceil_div, coefficient_of
from jittir.ir.logic import FALSE, all_of, any_of, extremum, ge, in_range, nonnegative
from jittir.ir.node import Trait
from jittir.ir.traverse import replace_nodes, substitute, walk


def for_every(condition: Expr, var: IndexVar, count: Index, facts: Facts) -> Expr:
    """A condition without `var` from which `condition` follows for every `var` in `range(count)`."""
    if var not in condition.free:
        return condition
    if isinstance(condition, And | Or):
        parts = [for_every(operand, var, count, facts) for operand in condition.operands]
        return all_of(parts) if isinstance(condition, And) else any_of(parts)
    if not isinstance(condition, NonNegative):
        return FALSE
    index = condition.index
    first, last = (substitute(condition, {var: end}) for end in (ZERO, count - 1))
    if sign := direction(index, var, facts):
        return first if sign > 0 else last
    if coefficient_of(index, var) is not None:
        return all_of([first, last])
    for atom, k in index.terms.items():
        if isinstance(atom, Choice) and var in atom.free:
            rest = index.plus(as_index(atom), -k)
            sides = [nonnegative(rest.plus(side, k)) for side in (atom.then, atom.otherwise)]
            is_either_enough = extremum(atom) == ("max" if k > 0 else "min")
            return for_every(any_of(sides) if is_either_enough else all_of(sides), var, count, facts)
    for node in walk(index, Trait.DIVISION):
        if isinstance(node, FloorDiv) and node.dividend == var.index and var not in node.divisor.free:
            return _for_every_row_and_column(condition, var, count, node.divisor, facts)
    return FALSE


def _for_every_row_and_column(
    condition: Expr, var: IndexVar, count: Index, width: Index, facts: Facts
) -> Expr:
    """For a condition on `divmod(var, width)`. It is then also asked of the rest of the last row."""
    if not facts.is_positive(width):
        return FALSE
    row, column, rows = IndexVar("row"), IndexVar("column"), simplify(ceil_div(count, width), facts)
    facts = facts.assume(all_of([in_range(row.index, rows), in_range(column.index, width)]))
    condition = replace_nodes(condition, {FloorDiv(var.index, width): row}, Trait.DIVISION)
    condition = simplify(substitute(condition, {var: row.index * width + column.index}), facts)
    return for_every(for_every(condition, column, width, facts), row, rows, facts)


def direction(index: Index, var: IndexVar, facts: Facts) -> int:
    """1 if `index` never falls as `var` grows, -1 if it never rises, and 0 if neither is known."""
    signs = {
        _direction_of(atom, var, facts) * (1 if k > 0 else -1)
        for atom, k in index.terms.items()
        if var in atom.free
    }
    return signs.pop() if len(signs) == 1 else 0


def _direction_of(atom: Atom, var: IndexVar, facts: Facts) -> int:
    if (slope := coefficient_of(as_index(atom), var)) is not None:
        return int(facts.proves(ge(slope, 0)))
    if isinstance(atom, FloorDiv) and var not in atom.divisor.free and facts.is_positive(atom.divisor):
        return direction(atom.dividend, var, facts)
    if isinstance(atom, Choice) and extremum(atom):
        signs = {direction(side, var, facts) for side in (atom.then, atom.otherwise) if var in side.free}
        return signs.pop() if len(signs) == 1 else 0
    return 0
