"""Finds stages that can share one loop, so that the rows which they all read are loaded once.

for j in range(m):                                 for j in range(m):
    XX[j] = GX[j] * GX[j]                              XX[j] = GX[j] * GX[j]
for j in range(m):                        ->           XY[j] = GX[j] * GY[j]
    XY[j] = GX[j] * GY[j]
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from jittir.analysis.nests import Nest, perfect_nest
from jittir.analysis.sequence import uses
from jittir.ir.stmt import Store
from jittir.ir.traverse import loads_of, substitute
from jittir.passes.compute_in_strips.schedule import Schedule


def grouped(plan: Schedule, most: int) -> list[list[Nest]]:
    """The nests of `plan` in an order that computes the same, in groups of up to `most`."""
    scratch = {nest for producer in plan.producers for nest in producer.nests}
    groups: list[list[Nest]] = []
    for nest in plan.nests:
        for group in _passable(groups, nest) if nest in scratch else ():
            if len(group) < most and group[0] in scratch and _can_share(group, nest, plan):
                group.append(nest)
                break
        else:
            groups.append([nest])
    return groups


def _passable(groups: list[list[Nest]], nest: Nest) -> Iterator[list[Nest]]:
    """The groups that `nest` may move up to, the nearest first."""
    stmt = nest.stmt
    for group in reversed(groups):
        if any(uses(other.stmt, name) for other in group for name in stmt.writes):
            return
        if any(stmt.free & other.stmt.writes for other in group):
            return
        yield group


def _can_share(group: list[Nest], nest: Nest, plan: Schedule) -> bool:
    """Whether `nest` runs over the same elements as the group, and repeats one of its vector loads."""
    first = group[0]
    if [loop.stop for loop in nest.loops] != [loop.stop for loop in first.loops]:
        return False
    for sweep in (cut.sweep for cut in plan.cuts):
        ours, theirs = sweep.rows[first], sweep.rows[nest]
        same_loop = first.loops.index(sweep.loops[first]) == nest.loops.index(sweep.loops[nest])
        if not same_loop or replace(theirs, live=ours.live, is_checked=ours.is_checked) != ours:
            return False
    loads, layouts = [], set()
    for member in (*group, nest):
        renamed = {old.var: new.var.index for old, new in zip(member.loops, first.loops, strict=True)}
        store = substitute(perfect_nest(member.stmt)[1], renamed)
        if not isinstance(store, Store) or store.writes & store.free:
            return False
        layouts.add((store.buffer.dtype.itemsize, store.indices))
        loads.append({load for load in loads_of(store) if first.loops[-1].var in load.free})
    return len(layouts) == 1 and any(loads[-1] & others for others in loads[:-1])
