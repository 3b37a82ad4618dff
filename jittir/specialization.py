"""Facts about a call that are worth compiling in, since the vectorizer shuffles only short constant axes.

    A[i, j, k] on image[:, :, ::-1]          ->  A[i, j, c - 1 - k] on the dense image
    for k in range(c), on a large RGB image  ->  for k in range(3)

The specialized function has the same C entry as the original.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, as_index
from jittir.ir.logic import any_of, eq, gt, lt
from jittir.ir.node import Node
from jittir.ir.stmt import Store
from jittir.ir.traverse import rewrite, substitute
from jittir.limits import deep_recursion
from jittir.signature import Call

SHORT_EXTENT = 4
LARGE_ELEMENTS = 1 << 14
"""Below this, a call does not gain enough to pay for another variant."""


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


def channel_counts(func: PrimFunc) -> dict[int, IndexVar]:
    """By position, the symbols that are the last of several extents."""
    lasts = {k: p.shape[-1].atom for k, p in enumerate(func.params) if isinstance(p, Buffer) and p.shape[1:]}
    return {k: last for k, last in lasts.items() if isinstance(last, IndexVar) and last in func.sizes}


def pinned_sizes(counts: Mapping[int, IndexVar], call: Call) -> tuple[tuple[IndexVar, int], ...]:
    pinned = {}
    for k, size in counts.items():
        array = call.values[k]
        if array.shape[-1] <= SHORT_EXTENT and array.size >= LARGE_ELEMENTS:
            pinned[size] = array.shape[-1]
    return tuple(pinned.items())


def pinning_conditions(func: PrimFunc, specialization: Specialization) -> list[Expr]:
    """True where the pinned sizes have their values, and `pinned_sizes` would pin no others."""
    pinned, conditions = dict(specialization.pinned), []
    for k, size in channel_counts(func).items():
        buffer = func.params[k]
        assert isinstance(buffer, Buffer)
        if size in pinned:
            conditions.append(eq(size, pinned[size]))
        else:
            conditions.append(any_of([gt(size, SHORT_EXTENT), lt(buffer.size, LARGE_ELEMENTS)]))
    return conditions
