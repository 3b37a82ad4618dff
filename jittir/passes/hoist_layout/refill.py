"""Loops that visit only the padding of a buffer."""

from __future__ import annotations

from collections.abc import Iterator

from jittir.analysis.stages import Stage
from jittir.arith.facts import Facts
from jittir.ir.expr import Expr, Load, Select
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.ir.logic import TRUE, all_of, ge, maximum, negate
from jittir.ir.stmt import For, Stmt, Store, branch, seq
from jittir.ir.traverse import substitute
from jittir.passes.hoist_layout.contents import regions
from jittir.passes.hoist_layout.program import inside
from jittir.passes.simplify import simplified


def pad_values(value: Expr, where: Expr = TRUE) -> Iterator[tuple[Expr, Expr]]:
    """Each pad value of a move, with the condition under which it is chosen."""
    if isinstance(value, Select):
        yield from pad_values(value.then, all_of([where, value.condition]))
        yield from pad_values(value.otherwise, all_of([where, negate(value.condition)]))
    elif not isinstance(value, Load):
        yield value, where


def refill(stage: Stage, facts: Facts) -> Stmt:
    """Store the pad values of `stage`, and leave its other cells alone."""
    known = inside(stage, facts)
    cell = tuple(axis.index for axis in stage.axes)
    return seq(
        simplified(_over(region, stage, Store(stage.buffer, cell, value), known.assume(region)), facts)
        for value, where in pad_values(stage.value)
        for region in regions(where, known)
    )


def _over(region: Expr, stage: Stage, store: Store, known: Facts) -> Stmt:
    """`store` for each cell of `region`, in loops over little more than that."""
    body = branch(region, store)
    for axis, extent in reversed(list(zip(stage.axes, stage.buffer.shape, strict=True))):
        start, stop = _span(axis, extent, known)
        body = For(axis, stop - start, substitute(body, {axis: axis.index + start}))
    return body


def _span(axis: IndexVar, extent: Index, known: Facts) -> tuple[Index, Index]:
    """Partitioning narrows what this leaves too wide."""
    if extent.value is not None:
        low, high = known.bounds(axis.index)
        return as_index(max(low, 0)), as_index(min(high + 1, extent.value))
    is_last_tile = known.proves(ge(axis, extent - 1))
    return maximum(extent - 1, 0) if is_last_tile else ZERO, extent
