"""Flattens accesses, and joins loops that walk memory as one.

    for i, j in T.grid(n, 3):          for i_j in range(n * 3):
        B[i + 1, j] = A[i, j]     ->       B_flat[i_j + 3] = A_flat[i_j]

An index times a stride is not linear, so this comes after everything that needs proofs about indices.
First it marks each loop whose iterations are independent, since later passes could no longer prove that.
"""

from __future__ import annotations

from dataclasses import replace

from jittir.analysis.dependence import INDEPENDENT, is_independent
from jittir.analysis.nests import map_inner_nests, map_nests
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ONE, ZERO, Index, IndexVar, linear_sum
from jittir.ir.logic import ge
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import For, Let, Stmt, Store
from jittir.ir.traverse import rewrite, substitute
from jittir.options import Options


def merge_loops(func: PrimFunc, options: Options) -> PrimFunc:
    facts = Facts.at_entry(func)
    body = func.body if options.overlapping else map_nests(func.body, facts, _marked)
    layouts: dict[Buffer, _FlatLayout] = {}

    def flattened(node: Node) -> Node | None:
        if (
            isinstance(node, Let)
            and node.var not in node.body.free
            and not node.value.traits & Trait.MAY_FAIL
        ):
            return node.body  # It named a quotient that cancels in the flat address.
        if not isinstance(node, Load | Store) or len(node.indices) < 2:
            return None
        layout = layouts.get(node.buffer) or layouts.setdefault(node.buffer, _FlatLayout(node.buffer))
        if layout.view is node.buffer or (node.traits & Trait.VECTOR and node.buffer.strides is not None):
            return None
        return replace(node, buffer=layout.view, indices=layout.indices(node.indices))

    return func.with_body(map_nests(rewrite(body, flattened), facts, _merged))


def _marked(loop: For, facts: Facts) -> Stmt:
    independent = is_independent(loop, facts)
    loop = map_inner_nests(loop, facts, _marked)
    return replace(loop, annotations=loop.annotations.set(INDEPENDENT, True)) if independent else loop


class _FlatLayout:
    """A view of a buffer in which the axes that are dense together have become one, the last."""

    def __init__(self, buffer: Buffer) -> None:
        strides, itemsize = buffer.byte_strides, buffer.dtype.itemsize
        self._steps: dict[int, Index] = {}
        self._others = list(range(len(strides)))
        size = ONE
        while dense := [axis for axis in self._others if strides[axis] == size * itemsize]:
            axis = next((axis for axis in dense if buffer.shape[axis] == ONE), dense[-1])
            self._others.remove(axis)
            self._steps[axis] = size
            size = size * buffer.shape[axis]
        shape = (*[buffer.shape[axis] for axis in self._others], size)
        kept = (*[strides[axis] for axis in self._others], ONE * itemsize) if self._others else None
        unchanged = not self._steps or list(self._steps) == [len(strides) - 1]
        self.view = (
            buffer if unchanged else replace(buffer, name=f"{buffer.name}_flat", shape=shape, strides=kept)
        )

    def indices(self, indices: tuple[Index, ...]) -> tuple[Index, ...]:
        position = linear_sum(0, [(indices[axis] * step, 1) for axis, step in reversed(self._steps.items())])
        return *[indices[axis] for axis in self._others], position


def _merged(loop: For, facts: Facts) -> Stmt:
    outer = map_inner_nests(loop, facts, _merged)
    inner = outer.body
    if not isinstance(inner, For) or outer.var in inner.stop.free or inner.body.traits & Trait.JUMP:
        return outer
    if outer.thread or inner.thread or outer.annotations != inner.annotations:
        return outer
    # Two negative extents would multiply to a loop that runs.
    if (
        not (facts.proves(ge(outer.stop, 0)) or facts.proves(ge(inner.stop, 0)))
        or inner.stop.traits & Trait.TRAP
    ):
        return outer
    var = IndexVar(f"{outer.var.name}_{inner.var.name}")
    body = substitute(inner.body, {outer.var: ZERO, inner.var: var.index})
    if substitute(body, {var: outer.var.index * inner.stop + inner.var.index}) != inner.body:
        return outer
    kind = outer.kind if outer.kind != "serial" else inner.kind
    return For(var, outer.stop * inner.stop, body, kind=kind, annotations=outer.annotations)
