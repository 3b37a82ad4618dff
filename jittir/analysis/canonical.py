"""Canonical forms of a statement, so that an analysis or a pass has fewer spellings to recognise."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from jittir.analysis.dependence import INDEPENDENT
from jittir.errors import CompileError
from jittir.ir.dtype import BOOL, INDEX
from jittir.ir.expr import Expr, Load
from jittir.ir.index import Index, IndexVar, ceil_div
from jittir.ir.logic import all_of, choice, eq, gt, ne
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, Assert, Assume, Block, For, Let, Stmt, branch, seq
from jittir.ir.traverse import map_substatements, substitute, walk


def normalized(root: Stmt, check_assumptions: bool = False) -> Stmt:
    """`root` with loops that count from 0 by 1, no `T.init`, and no let that only names an index."""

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
            case Assume() if check_assumptions:
                return _checked(stmt)
            case _:
                return stmt

    return visit(root)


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


def without_blocks(stmt: Stmt) -> Stmt:
    if not stmt.traits & Trait.BLOCK:
        return stmt
    if not isinstance(stmt, Block):
        return map_substatements(stmt, without_blocks)
    _check(stmt)
    # A binding that reads memory must be evaluated once, and on entry.
    loaded = [axis for axis in stmt.axes if axis.binding.traits & Trait.LOAD]
    bindings = {axis.var: axis.binding for axis in stmt.axes if axis not in loaded}
    body = substitute(without_blocks(stmt.body), bindings)
    for axis in reversed(loaded):
        body = Let(axis.var, axis.binding, body)
    return branch(stmt.predicate, body)


def _check(block: Block) -> None:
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
