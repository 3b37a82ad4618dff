"""Whether an update such as `X[i] = X[i] + 1` may read its operands from X while it overwrites X."""

from __future__ import annotations

from collections.abc import Iterable

from jittir.analysis.nests import perfect_nest
from jittir.ir.expr import Expr, Load
from jittir.ir.index import IndexVar, coefficient_of
from jittir.ir.stmt import Block, Stmt, Store
from jittir.ir.traverse import loads_of


def sees_old_contents(update: Stmt, values: Iterable[Expr]) -> bool:
    """Whether `values`, evaluated by the one store of `update`, would read nothing that it has stored."""
    loops, store = perfect_nest(update)
    variables = {loop.var for loop in loops if loop.stop.value != 1}
    if isinstance(store, Block):
        if [axis.binding.atom for axis in store.axes] != [loop.var for loop in loops]:
            return False
        # From here on only the block's variables are taken to move.
        if not variables.isdisjoint(store.body.free):
            return False
        variables = {axis.var for axis in store.axes if axis.binding.atom in variables}
        store = store.body
    if not isinstance(store, Store) or not all(_has_own_axis(store, var, variables) for var in variables):
        return False

    def is_unwritten(load: Load) -> bool:
        if load.buffer != store.buffer or load.lanes > 1:
            return False
        pairs = zip(load.indices, store.indices, strict=True)
        is_elsewhere = any((read - at).value and variables.isdisjoint(at.free) for read, at in pairs)
        return not variables or load.indices == store.indices or is_elsewhere

    loads = [load for value in values for load in loads_of(value) if load.buffer.storage in store.writes]
    is_address_fixed = all(store.buffer.storage not in index.free for index in store.indices)
    return is_address_fixed and store.value.dtype.lanes == 1 and all(map(is_unwritten, loads))


def _has_own_axis(store: Store, var: IndexVar, variables: set[IndexVar]) -> bool:
    """Whether `var` alone steps along some axis. If all do, no element is stored twice."""
    steps = [coefficient_of(index, var) for index in store.indices if index.free & variables == {var}]
    return any(step is not None and step.value for step in steps)
