"""Makes loops start at 0 and step by 1, and turns `T.init` into a guarded store.

    for i in range(3, 12, 2):         for i in range(5):
        B[i] = A[i]              ->       B[2 * i + 3] = A[2 * i + 3]

Afterwards no loop bound reads memory or can trap: one that did is bound by a let first. Lets that
merely name an index or a condition are gone, so that every pass sees what they stand for.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from jittir.ir.dtype import BOOL, INDEX
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar, ceil_div
from jittir.ir.logic import all_of, choice, eq, gt, ne
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, Assert, Assume, Block, For, Let, Stmt, branch, seq
from jittir.ir.traverse import map_substatements, substitute, walk
from jittir.options import Options
from jittir.passes.dependence import INDEPENDENT


def normalize(func: PrimFunc, options: Options) -> PrimFunc:
    def visit(stmt: Stmt) -> Stmt:
        match stmt := map_substatements(_without_names(stmt), visit):
            case For():
                return _normal_loop(stmt)
            case Block(init=init) if init is not None:
                first = all_of([eq(axis.var, axis.start) for axis in stmt.axes if axis.kind == "reduce"])
                return replace(stmt, init=None, body=seq([branch(first, init), stmt.body]))
            case Allocate(buffer, body, "unset"):
                # What the input claims about itself is worked out again, not trusted.
                return Allocate(buffer, body)
            case Assume() if options.check_assumptions:
                return _checked(stmt)
            case _:
                return stmt

    return func.with_body(visit(func.body))


def _without_names(stmt: Stmt) -> Stmt:
    """A run of lets is substituted at once, since one at a time would take quadratic time."""
    meanings: dict[Any, Any] = {}
    while isinstance(stmt, Let) and _is_only_a_name(stmt.value):
        meanings[stmt.var] = substitute(stmt.value, meanings)  # type: ignore[type-var]
        stmt = stmt.body
    return _without_names(substitute(stmt, meanings)) if meanings else stmt


def _is_only_a_name(value: Index | Expr) -> bool:
    return value.dtype in (INDEX, BOOL) and not value.traits & (Trait.LOAD | Trait.TRAP)


def _normal_loop(loop: For) -> Stmt:
    lets: list[tuple[IndexVar, Index]] = []

    def once(bound: Index, role: str) -> Index:
        if not bound.traits & (Trait.LOAD | Trait.TRAP):
            return bound
        lets.append((IndexVar(f"{loop.var.name}_{role}"), bound))
        return lets[-1][0].index

    start, stop, step = once(loop.start, "start"), once(loop.stop, "stop"), once(loop.step, "step")
    annotations = loop.annotations.without(INDEPENDENT)
    if loop.is_normal and not lets and annotations == loop.annotations:
        return loop
    extent = choice(gt(step, 0), ceil_div(stop - start, step), ceil_div(start - stop, -step))
    body = substitute(loop.body, {loop.var: start + loop.var.index * step})
    count = IndexVar(f"{loop.var.name}_count")
    result: Stmt = For(
        loop.var,
        extent if step.value else count.index,
        body,
        kind=loop.kind,
        thread=loop.thread,
        annotations=annotations,
    )
    if not step.value:
        nonzero = Assert(ne(step, 0), (f"loop {loop.var.name} has a step of 0",), "ValueError")
        result = seq([nonzero, Let(count, extent, result)])
    for var, value in reversed(lets):
        result = Let(var, value, result)
    return result


def _checked(assumption: Assume) -> Assert:
    """The message names the first element that the assumption reads, or else its variables."""
    message: list[str | Index] = []
    for node in walk(assumption.condition, Trait.LOAD):
        if isinstance(node, Load) and not any(
            index.traits & (Trait.LOAD | Trait.TRAP) for index in node.indices
        ):
            separated = [part for index in node.indices for part in (", ", index)]
            message = [f" at {node.buffer.name}[", *separated[1:], "]"]
            break
    else:
        for var in [node for node in walk(assumption.condition) if isinstance(node, IndexVar)]:
            message += [f"{', ' if message else ' for '}{var.name} = ", var.index]
    return Assert(assumption.condition, ("an assumption is false", *message))
