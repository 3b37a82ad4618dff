"""Turns "where each element comes from" into "where each element goes", if the two are one to one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.index import ONE, ZERO, FloorDiv, Index, IndexVar, as_index, ceil_div, linear_sum, product
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, For
from jittir.ir.traverse import substitute, walk


class Box(NamedTuple):
    start: tuple[Index, ...]
    shape: tuple[Index, ...]


class Bijection(NamedTuple):
    """Element `axes` of the box `source` is element `forward` of the box `target`, both counted from 0."""

    source: Box
    target: Box
    axes: tuple[IndexVar, ...]
    forward: tuple[Index, ...]


def over(extents: Mapping[IndexVar, Index], facts: Facts) -> Facts:
    for axis, extent in extents.items():
        facts = facts.inside(For(axis, extent, PASS))
    return facts


def invert(
    gather: Sequence[Index], extents: Mapping[IndexVar, Index], source_shape: tuple[Index, ...], facts: Facts
) -> Bijection | None:
    """`gather` has the source's indices for the target's axes. The target is rounded up to whole tiles."""
    names = "ijklpqrs" if len(gather) <= 8 else [f"i{k}" for k in range(len(gather))]
    axes = tuple(IndexVar(name) for name in names[: len(gather)])
    return _by_digits(gather, extents, axes, facts) or _as_reshape(gather, extents, source_shape, axes, facts)


def _by_digits(
    gather: Sequence[Index], extents: Mapping[IndexVar, Index], axes: tuple[IndexVar, ...], facts: Facts
) -> Bijection | None:
    """Splits, joins, transposes and flips: each digit of a target index is a digit of one source index."""
    divisions = [n for index in gather for n in walk(index, Trait.DIVISION) if isinstance(n, FloorDiv)]
    digits: dict[IndexVar, Index] = {}
    spelled: dict[IndexVar, Index] = {}
    shifts, rounded = [], []
    for axis, extent in extents.items():
        own = [d for d in divisions if d.dividend.terms == {axis: 1} and d.divisor.value]
        scales = sorted({1, *[d.divisor.constant for d in own]})
        if any(large % small for small, large in pairwise(scales)):
            return None
        shifts.append(as_index(max((d.dividend.constant for d in own), default=0)))
        tiles = ceil_div(extent + shifts[-1], scales[-1])
        counts = [*[as_index(large // small) for small, large in pairwise(scales)], tiles]
        places = {IndexVar("digit"): (scale, count) for scale, count in zip(scales, counts, strict=True)}
        places = {digit: place for digit, place in places.items() if place[1] != ONE}
        digits.update({digit: count for digit, (_, count) in places.items()})
        spelled[axis] = linear_sum(0, [(digit, scale) for digit, (scale, _) in places.items()])
        rounded.append(tiles * scales[-1])
    point = {axis: spelled[axis] - shift for axis, shift in zip(extents, shifts, strict=True)}
    known = over(digits, facts)
    solved: dict[IndexVar, Index] = {}
    starts, reaches = [], []
    for axis, index in zip(axes, gather, strict=True):
        index = simplify(substitute(index, point), known)
        used = sorted((d for d in digits if d in index.terms), key=lambda d: abs(index.terms[d]))
        start, reach = index - linear_sum(0, [(d, index.terms[d]) for d in used]), ONE
        for digit in used:
            step, count = index.terms[digit], digits[digit]
            if digit in solved or reach.value != abs(step):
                return None
            value = axis.index // reach if digit is used[-1] else axis.index // reach % count
            solved[digit] = value if step > 0 else count - 1 - value
            start += ZERO if step > 0 else (count - 1) * step
            reach *= count
        if not start.free.isdisjoint(digits):
            return None
        starts.append(start)
        reaches.append(reach)
    if len(solved) < len(digits):
        return None
    forward = tuple(substitute(index, solved) for index in spelled.values())
    target = Box(tuple(-shift for shift in shifts), tuple(rounded))
    return Bijection(Box(tuple(starts), tuple(reaches)), target, axes, forward)


def _as_reshape(
    gather: Sequence[Index],
    extents: Mapping[IndexVar, Index],
    source_shape: tuple[Index, ...],
    axes: tuple[IndexVar, ...],
    facts: Facts,
) -> Bijection | None:
    shape = tuple(extents.values())
    moved = _flat(gather, source_shape) - _flat([axis.index for axis in extents], shape)
    moved = substitute(moved, {axis: ZERO for axis, extent in extents.items() if extent == ONE})
    if product(shape) != product(source_shape) or simplify(moved, over(extents, facts)) != ZERO:
        return None
    flat = _flat([axis.index for axis in axes], source_shape)
    whole = [flat // product(shape[k + 1 :]) for k in range(len(shape))]
    forward = tuple(index % shape[k] if k else index for k, index in enumerate(whole))
    return Bijection(Box((ZERO,) * len(axes), source_shape), Box((ZERO,) * len(shape), shape), axes, forward)


def _flat(indices: Sequence[Index], shape: Sequence[Index]) -> Index:
    flat = ZERO
    for index, extent in zip(indices, shape, strict=True):
        flat = flat * extent + index
    return flat
