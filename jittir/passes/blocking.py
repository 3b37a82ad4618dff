"""Blocks a transpose for registers and for the cache."""

from __future__ import annotations

from jittir.ir.expr import Load
from jittir.ir.index import IndexVar, as_index, ceil_div
from jittir.ir.logic import lt, minimum
from jittir.ir.stmt import For, Stmt, branch
from jittir.ir.traverse import substitute
from jittir.options import Options
from jittir.passes.nests import rebuild_nest

BLOCK = 64


def block_transpose(
    across: For, along: For, short: list[For], body: Stmt, load: Load, options: Options
) -> Stmt:
    """The loops `across`, dense in the input, and `along`, dense in the output, around the `short` ones."""
    rows = max(16 // load.dtype.itemsize, 8)
    strip, row = IndexVar(f"{across.var.name}_0"), IndexVar(f"{across.var.name}_1")
    block, column = IndexVar(f"{along.var.name}_0"), IndexVar(f"{along.var.name}_1")
    i, j = strip.index * rows + row.index, block.index * BLOCK + column.index
    body = branch(lt(i, across.stop), substitute(body, {across.var: i, along.var: j}))
    tile = For(row, as_index(rows), rebuild_nest(short, body))
    width = minimum(BLOCK, along.stop - block.index * BLOCK)
    return For(
        block, ceil_div(along.stop, BLOCK), For(strip, ceil_div(across.stop, rows), For(column, width, tile))
    )
