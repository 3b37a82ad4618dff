"""`T.assume`, whose free index names range over the axes that they index."""

from __future__ import annotations

import ast
from collections.abc import Collection

from jittir.ir import logic
from jittir.ir.dtype import INT32
from jittir.ir.expr import Load
from jittir.ir.index import Index, IndexVar
from jittir.ir.stmt import Assume, Stmt, loop_nest
from jittir.ir.traverse import walk
from jittir.script.context import UNDEFINED, Context
from jittir.script.expressions import read
from jittir.script.operands import exact, to_condition


def assumption(context: Context, node: ast.expr, local_names: Collection[str]) -> Stmt:
    """As in Python, a name that the function binds anywhere never means an enclosing constant."""
    free: dict[str, IndexVar] = {}

    def invent(name: str) -> object:
        if name not in local_names and context.enclosing(name) is not UNDEFINED:
            return UNDEFINED
        return exact(free.setdefault(name, IndexVar(name)), INT32)

    with context.inventing(invent):
        condition = read(context, node, to_condition)
    extents: dict[IndexVar, Index] = {}
    for load in walk(condition):
        if isinstance(load, Load):
            for index, extent in zip(load.indices, load.buffer.shape, strict=True):
                if isinstance(var := index.atom, IndexVar) and free.get(var.name) is var:
                    extents[var] = logic.minimum(extents.get(var, extent), extent)
    for name, var in free.items():
        if var in condition.free and var not in extents:
            use = next(n for n in ast.walk(node) if isinstance(n, ast.Name) and n.id == name)
            raise context.source.error(use, f"name {name!r} is not defined, and is not an axis's whole index")
    return loop_nest(extents, extents.values(), Assume(condition))
