"""Recognises stages: loop nests that define every element of one buffer by a formula."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from math import prod

from jittir.analysis.canonical import without_blocks
from jittir.analysis.nests import count_bodies, perfect_nest, rebuild_nest
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.index import ZERO, Index, IndexVar, as_index, new_axes
from jittir.ir.logic import FALSE, TRUE, all_of, eq, select
from jittir.ir.node import Trait
from jittir.ir.stmt import IN_BOUNDS, NO_ATTRIBUTES, PASS, Block, For, If, Seq, Stmt, Store, loop_nest
from jittir.ir.traverse import loads_of, replace_nodes, substitute
from jittir.ir.values import const
from jittir.limits import MAX_UNROLLED_TERMS


@dataclass(frozen=True, slots=True)
class Stage:
    """`buffer[axes] = value` over the whole buffer. The value does not read the buffer."""

    buffer: Buffer
    axes: tuple[IndexVar, ...]
    value: Expr
    unrolled: bool = False
    """The source was a small reduction, whose terms `value` writes out."""

    @property
    def cell(self) -> Load:
        """The element that `value` defines."""
        return Load(self.buffer, tuple(axis.index for axis in self.axes))

    def at(self, indices: tuple[Index, ...]) -> Expr:
        return substitute(self.value, dict(zip(self.axes, indices, strict=True)))

    def as_loops(self) -> Stmt:
        return loop_nest(self.axes, self.buffer.shape, Store(self.buffer, self.cell.indices, self.value))


def cleared(buffer: Buffer) -> Stmt:
    """A nest that fills `buffer` with zeros."""
    axes = new_axes(len(buffer.shape))
    return Stage(buffer, axes, const(buffer.dtype, 0)).as_loops()


def is_marked_in_bounds(stmt: Stmt) -> bool:
    """Whether a front end has promised that this loop nest cannot trap."""
    return is_marked(stmt, IN_BOUNDS)


def is_marked(stmt: Stmt, annotation: str) -> bool:
    body = perfect_nest(stmt)[1]
    return isinstance(body, Block) and body.annotations.get(annotation) is True


def marked_in_bounds(nest: Stmt) -> Stmt:
    loops, body = perfect_nest(nest)
    return rebuild_nest(loops, Block("stage", (), body, annotations=NO_ATTRIBUTES.set(IN_BOUNDS, True)))


def as_updates(stmt: Stmt) -> tuple[list[For], Stmt, Store] | None:
    """A perfect nest around one store: the loops, what comes before the store in them if anything, and it."""
    if len(stmt.writes) != 1 or count_bodies(stmt) > 2:
        return None
    loops, body = perfect_nest(without_blocks(stmt))
    if isinstance(body, Seq) and len(body.statements) == 2:
        # A reduction whose first value is stored before its loops, and not in their first iteration.
        init, (inner, update) = body.statements[0], perfect_nest(body.statements[1])
        is_run = all((loop.stop.value or 0) > 0 and loop.var not in init.free for loop in inner)
        if inner and isinstance(init, Store) and is_run:
            first = all_of([eq(loop.var, 0) for loop in inner])
            loops, body = loops + inner, Seq((If(first, init, PASS), update))
    match as_one_store(body):
        case Store() as store:
            return loops, PASS, store
        case Seq(((If() | Store()) as before, Store() as store)):
            return loops, before, store
    return None


def as_stage(stmt: Stmt) -> Stage | None:
    """`stmt` as a stage. It must be normalized, and may hold blocks."""
    if (updates := as_updates(stmt)) is None:
        return None
    loops, first, store = updates
    by_var = {loop.var: loop for loop in loops}
    axes = []
    for index, extent in zip(store.indices, store.buffer.shape, strict=True):
        var = index.atom
        if isinstance(var, IndexVar) and var in by_var and by_var[var].stop == extent:
            axes.append(by_var.pop(var).var)
        elif index == ZERO and extent.value == 1:
            axes.append(IndexVar("unit"))
        else:
            return None
    others = list(by_var.values())
    value: Expr | None = None
    if first != PASS:
        if all(loop.kind == "serial" for loop in loops):
            value = _unrolled(first, store, others)
    elif all(loop.stop.value == 1 for loop in others):
        value = substitute(store.value, dict.fromkeys(by_var, ZERO))
    if value is None or store.buffer.storage in value.free or value.traits & Trait.VECTOR:
        return None
    return Stage(store.buffer, tuple(axes), value, first != PASS)


def as_one_store(stmt: Stmt) -> Stmt:
    """An `If` whose sides store to the same element, as one store of a choice. Anything else as it is."""
    match stmt:
        case If(condition, Store(buffer, indices, value), Store() as other):
            if (buffer, indices, value.dtype) == (other.buffer, other.indices, other.value.dtype):
                return Store(buffer, indices, select(condition, value, other.value))
    return stmt


def _unrolled(first: Stmt, update: Store, reduce_loops: list[For]) -> Expr | None:
    """What a reduction with few terms computes, as one expression that keeps the order of operations."""
    guard, init = (first.condition, first.then) if isinstance(first, If) else (TRUE, first)
    if not isinstance(init, Store) or (init.buffer, init.indices) != (update.buffer, update.indices):
        return None
    if isinstance(first, If) and first.otherwise != PASS:
        return None
    terms = prod(max(loop.stop.value or 0, 0) for loop in reduce_loops)
    so_far = Load(update.buffer, update.indices)
    reads = {load for load in loads_of(update.value) if load.buffer.storage in update.writes}
    if not 0 < terms <= MAX_UNROLLED_TERMS or reads != {so_far}:
        return None
    value: Expr | None = None
    for point in product(*[range(loop.stop.constant) for loop in reduce_loops]):
        here = {loop.var: as_index(k) for loop, k in zip(reduce_loops, point, strict=True)}
        if substitute(guard, here) != (TRUE if value is None else FALSE):
            return None
        value = value or substitute(init.value, here)
        value = replace_nodes(substitute(update.value, here), {so_far: value}, Trait.LOAD)
    return value
