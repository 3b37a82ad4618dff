"""Substitutes block variables by their bindings, after which blocks mean nothing and dissolve.

with T.block("add"):
    v = T.axis.spatial(n, i * 8 + j)          if i * 8 + j < n:
    T.where(i * 8 + j < n)              ->        B[i * 8 + j] = A[i * 8 + j]
    B[v] = A[v]
"""

from __future__ import annotations

from jittir.errors import CompileError
from jittir.ir.func import PrimFunc
from jittir.ir.node import Trait
from jittir.ir.stmt import Block, Let, Stmt, branch
from jittir.ir.traverse import map_substatements, substitute
from jittir.options import Options


def blocks_to_opaque(func: PrimFunc, options: Options) -> PrimFunc:
    return func.with_body(without_blocks(func.body))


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
