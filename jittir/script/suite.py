"""A suite, as Python calls an indented block. In the IR, a binding encloses the statements after it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from jittir.ir.expr import Expr, Var
from jittir.ir.index import Index, IndexVar
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, Allocate, For, Let, Stmt, seq
from jittir.script.operands import Exact, Operand, exact, to_value, type_of

Binder = Let | Allocate | For


class Suite:
    def __init__(self, last_line: int) -> None:
        self.last_line = last_line
        self.binders: list[Binder] = []
        """Lets, allocations and thread launches. The rest of the suite becomes the body of each."""
        self._runs: list[list[Stmt]] = [[]]

    def add(self, stmt: Stmt) -> None:
        self._runs[-1].append(stmt)

    def open(self, binder: Binder) -> None:
        self.binders.append(binder)
        self._runs.append([])

    def let(self, name: str, operand: Operand) -> Exact | Expr:
        """Evaluate `operand` here, and return what stands for the result."""
        if isinstance(operand, Exact) and len(operand.lanes) == 1:
            index = IndexVar(name)
            self.open(Let(index, operand.lanes[0], PASS))
            return exact(index, type_of(operand))
        if isinstance(operand, Exact):
            return Exact(self.snapshot(name, operand.lanes), operand.nominal)
        var = Var(name, type_of(operand))
        self.open(Let(var, to_value(operand), PASS))
        return var

    def snapshot(self, name: str, indices: Sequence[Index]) -> tuple[Index, ...]:
        """Evaluate here the indices that read memory, so that later stores cannot change them."""
        kept = list(indices)
        for position, index in enumerate(indices):
            if index.traits & Trait.LOAD:
                var = IndexVar(name)
                self.open(Let(var, index, PASS))
                kept[position] = var.index
        return tuple(kept)

    def finish(self, without: Sequence[Binder] = ()) -> Stmt:
        body = seq(self._runs[-1])
        for binder, run in zip(reversed(self.binders), reversed(self._runs[:-1]), strict=True):
            left_out = any(binder is other for other in without)
            body = seq([*run, body if left_out else replace(binder, body=body)])
        return body
