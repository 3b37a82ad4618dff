"""Facts about a call that are worth compiling in, since the vectorizer shuffles only short constant axes.

    A[i, j, k] on image[:, :, ::-1]          ->  A[i, j, c - 1 - k] on the dense image
    for k in range(c), on a large RGB image  ->  for k in range(3)

The specialized function has the same C entry as the original.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from jittir.cost.tuning import current_tuning
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, as_index
from jittir.ir.logic import any_of, eq, gt, lt
from jittir.ir.node import Node
from jittir.ir.stmt import Store
from jittir.ir.traverse import rewrite, substitute
from jittir.support.stack import deep_recursion


class ShortExtent(NamedTuple):
    """A symbolic extent of the array at `position`, compiled in when it is short and the array large."""

    position: int
    axis: int
    size: IndexVar
    longest: int
    least_elements: int


class Specialization(NamedTuple):
    flipped: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """The position of an array, and the axes along which it is passed reversed."""
    pinned: tuple[tuple[IndexVar, int], ...] = ()


@deep_recursion()
def specialized(func: PrimFunc, specialization: Specialization) -> PrimFunc:
    if flips := {func.params[k]: axes for k, axes in specialization.flipped}:

        def reversed_access(node: Node) -> Node | None:
            if not isinstance(node, Load | Store) or not (axes := flips.get(node.buffer)):
                return None
            pairs = enumerate(zip(node.indices, node.buffer.shape, strict=True))
            return replace(node, indices=tuple([n - 1 - i if axis in axes else i for axis, (i, n) in pairs]))

        func = func.with_body(rewrite(func.body, reversed_access))
    if values := {size: as_index(value) for size, value in specialization.pinned}:
        params = [substitute(p, values) if isinstance(p, Buffer) else p for p in func.params]
        func = replace(func, params=tuple(params), body=substitute(func.body, values))
    return func


def short_extents(func: PrimFunc) -> list[ShortExtent]:
    return [
        ShortExtent(position, axis, size, *limits)
        for position, param in enumerate(func.params)
        if isinstance(param, Buffer) and len(param.shape) > 1
        for axis, extent in enumerate(param.shape)
        if isinstance(size := extent.atom, IndexVar) and size in func.sizes
        for limits in current_tuning().short_axis_variants(axis, len(param.shape))
    ]


def pinned_sizes(
    candidates: Sequence[ShortExtent], shapes: Mapping[int, Sequence[int]]
) -> tuple[tuple[IndexVar, int], ...]:
    """`shapes` are those of the arrays, by position."""
    pinned = {}
    for candidate in candidates:
        shape = shapes[candidate.position]
        if shape[candidate.axis] <= candidate.longest and prod(shape) >= candidate.least_elements:
            pinned[candidate.size] = shape[candidate.axis]
    return tuple(pinned.items())


def pinning_conditions(func: PrimFunc, specialization: Specialization) -> list[Expr]:
    """True where the pinned sizes have their values, and `pinned_sizes` would pin no others."""
    pinned = dict(specialization.pinned)
    conditions = [eq(size, value) for size, value in pinned.items()]
    for position, _, size, longest, least_elements in short_extents(func):
        buffer = func.params[position]
        if size not in pinned and isinstance(buffer, Buffer):
            conditions.append(any_of([gt(size, longest), lt(buffer.size, least_elements)]))
    return conditions
