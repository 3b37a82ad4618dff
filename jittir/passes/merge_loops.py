"""Flattens accesses, and joins loops that walk memory as one.

    for i, j in T.grid(n, 3):          for i_j in range(n * 3):
        B[i + 1, j] = A[i, j]     ->       B_flat[i_j + 3] = A_flat[i_j]

An index times a stride is not linear, so this comes after everything that needs proofs about indices.
First it marks each loop whose iterations are independent, since later passes could no longer prove that.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise, takewhile

from jittir.analysis.dependence import INDEPENDENT, is_independent
from jittir.analysis.nests import map_inner_nests, map_nests
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer
from jittir.ir.expr import And, Load, NonNegative
from jittir.ir.func import PrimFunc
from jittir.ir.index import ONE, ZERO, Index, IndexVar, linear_sum
from jittir.ir.logic import eq, ge
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Assert, For, Let, Stmt, Store, seq, statements_of
from jittir.ir.traverse import rewrite, substitute
from jittir.limits import MAX_SUMMED_SIZES
from jittir.options import Options


def merge_loops(func: PrimFunc, options: Options) -> PrimFunc:
    facts = Facts.at_entry(func)
    body = func.body if options.overlapping else map_nests(func.body, facts, _marked)
    layouts: dict[Buffer, _FlatLayout] = {}
    sums = _LongSums(func)

    def flattened(node: Node) -> Node | None:
        if (
            isinstance(node, Let)
            and node.var not in node.body.free
            and not node.value.traits & Trait.MAY_FAIL
        ):
            return node.body  # It named a quotient that cancels in the flat address.
        if not isinstance(node, Load | Store):
            return None
        if (indices := tuple(map(sums.shortened, node.indices))) != node.indices:
            node = replace(node, indices=indices)
        if len(indices) < 2:
            return node
        layout = layouts.get(node.buffer) or layouts.setdefault(node.buffer, _FlatLayout(node.buffer, sums))
        if layout.view is node.buffer or (node.traits & Trait.VECTOR and node.buffer.strides is not None):
            return node
        return replace(node, buffer=layout.view, indices=layout.indices(node.indices))

    body = sums.bound_around(rewrite(_with_one_name_per_size(body), flattened))
    return func.with_body(map_nests(body, facts, _merged))


def _with_one_name_per_size(body: Stmt) -> Stmt:
    """Where the function first asserts that two sizes are equal, the rest uses one. Rows then line up."""
    statements = statements_of(body)
    checks = [*takewhile(lambda stmt: isinstance(stmt, Assert), statements)]
    names: dict[IndexVar, Index] = {}
    for condition in [check.condition for check in checks if isinstance(check, Assert)]:
        if isinstance(condition, And) and isinstance(test := condition.operands[0], NonNegative):
            match [*test.index.terms]:
                case [IndexVar() as left, IndexVar() as right] if condition == eq(left, right):
                    if left not in names and not any(left in name.free for name in names.values()):
                        names[left] = names.get(right, right.index)
    return seq([*checks, substitute(seq(statements[len(checks) :]), names)]) if names else body


class _LongSums:
    """Names long sums of sizes, like the offsets of a concatenation, and computes each from the one before.

    Written out in every access, they would make the code grow with the square of their number.
    """

    def __init__(self, func: PrimFunc) -> None:
        self._sizes = frozenset(func.sizes)
        self._names: dict[Index, IndexVar] = {}

    def shortened(self, index: Index) -> Index:
        fixed = {atom: k for atom, k in index.terms.items() if atom in self._sizes}
        if len(fixed) <= MAX_SUMMED_SIZES:
            return index
        total = Index(0, fixed)
        return index - total + self._names.setdefault(total, IndexVar("offset")).index

    def bound_around(self, body: Stmt) -> Stmt:
        names = self._names
        for before, total in reversed([*pairwise([ZERO, *names])]):
            is_near = len((total - before).terms) < len(total.terms)
            body = Let(names[total], total - before + names[before].index if is_near else total, body)
        return body


def _marked(loop: For, facts: Facts) -> Stmt:
    independent = is_independent(loop, facts)
    loop = map_inner_nests(loop, facts, _marked)
    return replace(loop, annotations=loop.annotations.set(INDEPENDENT, True)) if independent else loop


class _FlatLayout:
    """A view of a buffer in which the axes that are dense together have become one, the last."""

    def __init__(self, buffer: Buffer, sums: _LongSums) -> None:
        strides, itemsize = buffer.byte_strides, buffer.dtype.itemsize
        self._steps: dict[int, Index] = {}
        self._others = list(range(len(strides)))
        size = ONE
        while dense := [axis for axis in self._others if strides[axis] == size * itemsize]:
            axis = next((axis for axis in dense if buffer.shape[axis] == ONE), dense[-1])
            self._others.remove(axis)
            self._steps[axis] = sums.shortened(size)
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
