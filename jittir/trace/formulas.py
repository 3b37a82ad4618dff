"""Looks through the stages of a trace, for questions about values that Python must answer."""

from __future__ import annotations

from functools import cache

import numpy as np

from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.node import Name, Node, Trait
from jittir.ir.traverse import loads_of, rewrite
from jittir.trace.dtypes import converted
from jittir.trace.program import ArrayValue, Program


class _IsDataError(Exception):
    pass


def closed_form(program: Program, element: Expr) -> Expr | None:
    """`element` without loads, if all that it reads is given by formulas in sizes and scalars."""
    read: set[Name] = set()

    @cache
    def rule(node: Node) -> Expr | None:
        if not isinstance(node, Load):
            return None
        read.add(storage := node.buffer.storage)
        if (source := program.copies.get(storage)) is not None:
            formula = Load(source, node.indices) if isinstance(source, Buffer) else source
        elif (stage := program.stages.get(storage)) is not None:
            formula = stage.at(node.indices)
        else:
            raise _IsDataError
        return rewrite(formula, rule, Trait.LOAD)

    try:
        result = rewrite(element, rule, Trait.LOAD)
    except _IsDataError:
        return None
    program.require_constant(read)
    return result


def as_condition(value: ArrayValue) -> Expr:
    """Whether a scalar is true. If a branch around here tests the same, it is spelled as it is there."""
    program = value.program
    condition = converted(value.at(()), value.dtype, np.dtype(bool))
    for scope in program.scope.chain():
        for load in loads_of(scope.condition):
            if isinstance(condition, Load) and are_equal(program, load.buffer, condition.buffer):
                return load
    return condition


def are_equal(program: Program, first: Buffer, second: Buffer) -> bool:
    """Whether two stages are computed alike from the same arrays, as `x > 0` written twice is."""

    @cache
    def same(a: Buffer, b: Buffer) -> bool:
        stage, other = program.stages.get(a.storage), program.stages.get(b.storage)
        if a == b or stage is None or other is None or a.shape != b.shape:
            return a == b
        values = stage.value, other.at(stage.cell.indices)
        ours, theirs = ([load.buffer for load in loads_of(value)] for value in values)
        if len(ours) != len(theirs) or not all(map(same, ours, theirs)):
            return False
        twins: dict[Node, Node] = dict(zip(theirs, ours, strict=True))
        return rewrite(values[1], twins.get) == values[0]

    return same(first, second)
