"""Tags the conditions that partition can act on: comparisons of indices that use a loop variable.

B[i] = A[T.min(i + 1, 63)]    ->    B[i] = A[T.if_then_else(T.likely(i < 63), i + 1, 63)]
"""

from __future__ import annotations

from typing import Any

from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Likely, NonNegative
from jittir.ir.func import PrimFunc
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Assert, Assume, Block, For
from jittir.ir.traverse import map_children, walk_statements
from jittir.options import Options


def mark_likely(func: PrimFunc, options: Options) -> PrimFunc:
    statements = list(walk_statements(func.body))
    loop_vars = {stmt.var for stmt in statements if isinstance(stmt, For)}
    loop_vars |= {axis.var for stmt in statements if isinstance(stmt, Block) for axis in stmt.axes}
    done: dict[Node, Node] = {}

    def visit(node: Node) -> Any:
        if not node.traits & Trait.TEST or isinstance(node, Likely | Buffer | Assert | Assume):
            return node
        if (result := done.get(node)) is None:
            if isinstance(node, For) and not _is_short_and_innermost(node, options.tuning.long_run):
                # Only a short loop gains from a constant extent, so the bound of this one is not tagged.
                return node.over(node.stop, visit(node.body))
            result = map_children(node, visit)
            varies = not loop_vars.isdisjoint(node.free) and not node.traits & Trait.LOAD
            result = done[node] = Likely(result) if isinstance(result, NonNegative) and varies else result
        return result

    return func.with_body(visit(func.body))


def _is_short_and_innermost(loop: For, long_run: int) -> bool:
    return not loop.body.traits & Trait.LOOP and Facts().bounds(loop.stop)[1] < long_run
