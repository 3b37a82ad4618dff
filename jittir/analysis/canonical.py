"""Canonical forms of a statement, so that an analysis or a pass has fewer spellings to recognise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jittir.analysis.dependence import INDEPENDENT
from jittir.errors import CompileError
from jittir.ir.dtype import BOOL, INDEX
from jittir.ir.expr import Expr
from jittir.ir.index import Index, IndexVar, ceil_div
from jittir.ir.logic import all_of, choice, eq, gt, ne
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, Assert, Assume, Block, For, Let, Stmt, branch, seq
from jittir.ir.traverse import map_substatements, substitute


def normalized(root: Stmt, on_assume: Callable[[Assume], Stmt] | None = None) -> Stmt:
    """`root` with loops that count from 0 by 1, no `T.init`, and no let that only names an index."""

    def visit(stmt: Stmt) -> Stmt:
        match stmt := map_substatements(_without_index_lets(stmt), visit):
            case For():
                return _normal_loop(stmt)
            case Block(init=init) if init is not None:
                first = all_of([eq(axis.var, axis.start) for axis in stmt.axes if axis.kind == "reduce"])
                return replace(stmt, init=None, body=seq([branch(first, init), stmt.body]))
            case Allocate(buffer, body, "unset"):
                # A claim that the buffer needs no clearing is not trusted. `simplify` proves it anew.
                return Allocate(buffer, body)
            case Assume() if on_assume:
                return on_assume(stmt)
            case _:
                return stmt

    return visit(root)


def _without_index_lets(stmt: Stmt) -> Stmt:
    """Substitutes the leading lets of indices and conditions, all at once to avoid quadratic time."""
    meanings: dict[Any, Any] = {}
    while isinstance(stmt, Let) and _is_only_a_name(stmt.value):
        meanings[stmt.var] = substitute(stmt.value, meanings)  # type: ignore[type-var]
        stmt = stmt.body
    return _without_index_lets(substitute(stmt, meanings)) if meanings else stmt


def _is_only_a_name(value: Index | Expr) -> bool:
    return value.dtype in (INDEX, BOOL) and not value.traits & Trait.MAY_FAIL


def _normal_loop(loop: For) -> Stmt:
    lets: list[tuple[IndexVar, Index]] = []

    def once(bound: Index, role: str) -> Index:
        if not bound.traits & Trait.MAY_FAIL:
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


def without_blocks(stmt: Stmt) -> Stmt:
    if not stmt.traits & Trait.BLOCK:
        return stmt
    if not isinstance(stmt, Block):
        return map_substatements(stmt, without_blocks)
    _require_dissolvable(stmt)
    # A binding that reads memory must be evaluated once, and on entry.
    loaded = [axis for axis in stmt.axes if axis.binding.traits & Trait.LOAD]
    bindings = {axis.var: axis.binding for axis in stmt.axes if axis not in loaded}
    body = substitute(without_blocks(stmt.body), bindings)
    for axis in reversed(loaded):
        body = Let(axis.var, axis.binding, body)
    return branch(stmt.predicate, body)


def _require_dissolvable(block: Block) -> None:
    if block.init is not None:
        raise CompileError(
            f"block {block.name!r} still has a T.init, which an opaque block cannot: run normalize first"
        )
    used_on_entry = block.predicate.free.union(*[axis.binding.free for axis in block.axes])
    for axis in block.axes:
        if axis.var in used_on_entry:
            raise CompileError(
                f"block variable {axis.var.name} is used in the bindings or predicate of its own block "
                f"{block.name!r}, but it has a value only in the block's body"
            )
