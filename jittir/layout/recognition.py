"""Reads one move as up to five simple steps: crop, pad, transform, crop, pad."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from jittir.arith.facts import Facts
from jittir.arith.inversion import Box, in_ranges, invert
from jittir.arith.simplifier import simplify
from jittir.ir.expr import Expr, Likely, Load, NonNegative
from jittir.ir.index import ONE, ZERO, Index, IndexVar
from jittir.ir.logic import TRUE, all_of, any_of, conjuncts, ge, in_range, le, maximum, minimum, negate
from jittir.ir.node import Trait
from jittir.ir.traverse import rewrite, substitute
from jittir.layout.listing import Crop, IndexMap, LayoutStage, Pad, TransformLayout, as_sizes, as_value
from jittir.passes.hoist_layout.contents import Contents
from jittir.passes.hoist_layout.in_place import pad_values
from jittir.passes.hoist_layout.program import StatementList, inside, leaves

_Step = Callable[[str, str], LayoutStage]
"""Takes the names of its result and its source."""


def recognise(program: StatementList, contents: Contents, position: int) -> list[LayoutStage] | None:
    """The steps of the move at `position`: none for a plain copy, and None for a broadcast or reflection."""
    stage, facts = program.stage(position), program.facts[position]
    if stage is None or program.may_trap(position):
        return None
    units = {axis: ZERO for axis, extent in zip(stage.axes, stage.buffer.shape, strict=True) if extent == ONE}
    value = simplify(substitute(_without_tags(stage.value), units), inside(stage, facts))
    loads = {leaf for leaf in leaves(value) if isinstance(leaf, Load)}
    fillers = set(leaves(value)) - loads
    if len(loads) != 1 or len(fillers) > 1:
        return None
    [load], filler = loads, next(iter(fillers), None)
    is_real = simplify(negate(any_of(where for _, where in pad_values(value))), inside(stage, facts))
    tests = [] if is_real == TRUE else list(conjuncts(is_real))

    whole = _origin(stage.buffer.shape)
    filled = _narrowed(whole, [axis.index for axis in stage.axes], tests, stage.axes, facts)
    moved = {axis: axis.index + start for axis, start in zip(stage.axes, filled.start, strict=True)}
    extents = dict(zip(stage.axes, filled.shape, strict=True))
    units = {axis: ZERO for axis, extent in extents.items() if extent == ONE}
    gather = [substitute(substitute(index, moved), units) for index in load.indices]
    if not (bijection := invert(gather, extents, load.buffer.shape, facts)):
        return None
    tests = [substitute(substitute(test, moved), units) for test in tests]
    read = _narrowed(bijection.source, gather, tests, stage.axes, facts)
    available, kept = _origin(load.buffer.shape), _origin(filled.shape)
    if tests or not facts.proves(all_of([_contains(available, read), _contains(whole, filled)])):
        return None

    def cropped(outer: Box, inner: Box, axes: Sequence[IndexVar], indices: Sequence[Index]) -> Expr | None:
        """The one value of the source's cells at `indices`, for `axes` in `outer` but not in `inner`."""
        known = in_ranges(dict(zip(axes, outer.shape, strict=True)), facts)
        point = {axis: axis.index + start for axis, start in zip(axes, outer.start, strict=True)}
        within = all_of(
            in_range(p - start, size) for p, start, size in zip(point.values(), *inner, strict=True)
        )
        cell = Load(load.buffer, tuple(substitute(index, point) for index in indices))
        values = contents.values(cell, known.assume(negate(within)), position)
        return next(iter(values)) if len(values) == 1 else None

    steps: list[_Step] = []
    if read != available:
        own = [axis.index for axis in bijection.axes]
        steps.append(_crop(available, read, cropped(available, read, bijection.axes, own)))
    if read != bijection.source:
        steps.append(_pad(bijection.source, read, filler))
    own = [ZERO if n == ONE else a.index for a, n in zip(bijection.axes, bijection.source.shape, strict=True)]
    if list(bijection.forward) != own:
        index_map = IndexMap(bijection.axes, bijection.forward)
        steps.append(partial(TransformLayout, shape=as_sizes(bijection.target.shape), index_map=index_map))
    if bijection.target != kept:
        is_plain = read == bijection.source
        lost = cropped(bijection.target, kept, stage.axes, gather) if is_plain else None
        steps.append(_crop(bijection.target, kept, lost))
    if filled != whole:
        steps.append(_pad(whole, filled, filler))
    name = stage.buffer.name
    names = [load.buffer.name, *[f"{name}_step_{k}" for k in range(len(steps) - 1)], name]
    return [step(names[k + 1], names[k]) for k, step in enumerate(steps)]


def _origin(shape: tuple[Index, ...]) -> Box:
    return Box((ZERO,) * len(shape), shape)


def _contains(outer: Box, inner: Box) -> Expr:
    return all_of(
        all_of([ge(start, low), le(start + size, low + room)])
        for low, room, start, size in zip(*outer, *inner, strict=True)
    )


def _narrowed(
    box: Box, indices: Sequence[Index], tests: list[Expr], axes: Collection[IndexVar], facts: Facts
) -> Box:
    """Shrinks `box` by each test that bounds one of `indices`, and removes that test from `tests`."""
    starts, shape = [], []
    for index, start, size in zip(indices, *box, strict=True):
        stop = start + size
        for test in list(tests):
            if not isinstance(test, NonNegative) or index.free.isdisjoint(axes):
                continue
            if (low := index - test.index).free.isdisjoint(axes):
                start = simplify(maximum(low, start), facts)
            elif (high := index + test.index).free.isdisjoint(axes):
                stop = simplify(minimum(high + 1, stop), facts)
            else:
                continue
            tests.remove(test)
        starts.append(start)
        shape.append(stop - start)
    return Box(tuple(starts), tuple(shape))


def _crop(outer: Box, inner: Box, value: Expr | None) -> _Step:
    starts = as_sizes(start - low for low, start in zip(outer.start, inner.start, strict=True))
    sizes = as_sizes(inner.shape)
    return partial(Crop, shape=sizes, start_indices=starts, slice_sizes=sizes, cropped_value=as_value(value))


def _pad(outer: Box, inner: Box, value: Expr | None) -> _Step:
    before = [start - low for low, start in zip(outer.start, inner.start, strict=True)]
    after = [room - size - gap for room, size, gap in zip(outer.shape, inner.shape, before, strict=True)]
    paddings = tuple(zip(as_sizes(before), as_sizes(after), strict=True))
    return partial(Pad, shape=as_sizes(outer.shape), paddings=paddings, pad_value=as_value(value))


def _without_tags(value: Expr) -> Expr:
    return rewrite(value, lambda node: node.condition if isinstance(node, Likely) else None, Trait.HINT)
