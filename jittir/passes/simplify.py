"""Folds conditions and divisions under loop ranges, guards and assumptions, and drops what is left empty.

for i, j in T.grid(4, 7):                          for i, j in T.grid(4, 7):
    if j < 7:                                 ->       B[i, j] = A[i]
        B[i, j] = A[(i * 7 + j) // 7]
"""

from __future__ import annotations

from jittir.analysis.coverage import is_written_before_read
from jittir.analysis.sequence import uses
from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope, may_trap
from jittir.arith.simplifier import simplify as simplify_term
from jittir.arith.simplifier import simplify_node
from jittir.ir.expr import Const
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar
from jittir.ir.logic import FALSE, TRUE, ge, le, negate
from jittir.ir.node import Trait
from jittir.ir.stmt import (
    PASS,
    Allocate,
    Assert,
    Assume,
    Block,
    For,
    If,
    Let,
    Seq,
    Stmt,
    While,
    branch,
    seq,
    statements_of,
)
from jittir.ir.traverse import map_children, substitute
from jittir.options import Options


def simplify(func: PrimFunc, options: Options) -> PrimFunc:
    simplifier = _Simplifier()
    body = simplifier.visit(func.body, Facts.at_entry(func))
    return func.with_body(body, simplifier.notes)


def simplified(stmt: Stmt, facts: Facts) -> Stmt:
    return _Simplifier().visit(stmt, facts)


class _Simplifier:
    def __init__(self) -> None:
        self.notes: list[str] = []

    def visit(self, stmt: Stmt, facts: Facts) -> Stmt:
        match stmt:
            case Seq():
                return self._sequence(stmt, facts)
            case For():
                return self._loop(stmt, facts)
            case If(condition, then, otherwise):
                condition = simplify_term(condition, facts)
                if isinstance(condition, Const):
                    return self.visit(then if condition.value else otherwise, facts)
                if otherwise != PASS:
                    otherwise = self.visit(otherwise, facts.assume(negate(condition)))
                return branch(condition, self.visit(then, facts.assume(condition)), otherwise)
            case Let():
                return self._let(stmt, facts)
            case Allocate(buffer, body, contents):
                body = self.visit(body, facts.allocated(stmt))
                if not uses(body, buffer.storage):
                    return body
                if contents == "zeros" and is_written_before_read(buffer, body, facts):
                    contents = "unset"
                return Allocate(buffer, body, contents)
            case While(condition, body):
                condition = simplify_term(condition, facts)
                return PASS if condition == FALSE else While(condition, self.visit(body, facts))
            case Assert(condition, message, error):
                condition = simplify_term(condition, facts)
                return PASS if condition == TRUE else Assert(condition, message, error)
            case Assume(condition):
                condition = simplify_term(condition, facts)
                if condition == FALSE:
                    self.notes.append("an assumption is provably false, and is dropped")
                return PASS if isinstance(condition, Const) else Assume(condition)
            case Block():
                return map_in_scope(stmt, facts, self.visit)
            case _:
                result: Stmt = map_children(stmt, lambda child: simplify_node(child, facts))
                return result

    def _sequence(self, sequence: Seq, facts: Facts) -> Stmt:
        statements: list[Stmt] = []
        for stmt in sequence.statements:
            for done in statements_of(self.visit(stmt, facts)):
                statements.append(done)
                if isinstance(done, Assert | Assume):
                    facts = facts.assume(done.condition)
        return seq(statements)

    def _loop(self, loop: For, facts: Facts) -> Stmt:
        if not loop.is_normal or loop.stop.traits & Trait.LOAD:
            return map_in_scope(loop, facts, self.visit)
        stop = simplify_term(loop.stop, facts)
        if facts.proves(le(stop, 0)):
            return PASS
        if not loop.body.traits & Trait.JUMP and not loop.thread and facts.proves(le(stop, 1)):
            return self.visit(branch(ge(stop, 1), substitute(loop.body, {loop.var: loop.start})), facts)
        if stop != loop.stop:
            loop = loop.over(stop, loop.body)
        body = self.visit(loop.body, facts.inside(loop))
        if body == PASS:
            return PASS
        return loop if body is loop.body else loop.over(stop, body)

    def _let(self, let: Let, facts: Facts) -> Stmt:
        var, value = let.var, simplify_node(let.value, facts)
        inner = facts
        if isinstance(var, IndexVar) and isinstance(value, Index):
            if not value.traits & Trait.MAY_FAIL:
                return self.visit(substitute(let.body, {var: value}), facts)
            inner = facts.let(var, value)
        body = self.visit(let.body, inner)
        return Let(var, value, body) if var in body.free or may_trap(value, facts) else body
