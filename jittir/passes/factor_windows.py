"""Turns a reduction over sliding windows into stages that neighbouring windows share, where that is exact.

    for i, j, a, b in T.grid(n, m, 3, 5):              for i, j in T.grid(n, m + 4):
        Y[i, j] = T.max(Y[i, j],                ->         S[i, j] = T.max(X[i, j], X[i + 1, j], X[i + 2, j])
                        X[i + a, j + b])               for i, j in T.grid(n, m):
                                                           Y[i, j] = T.max(Y[i, j], S[i, j], ..., S[i, j + 4])

`analysis/windows.py` has the method. Later passes keep the new stages in the cache.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from math import prod

from jittir.analysis.nests import count_bodies
from jittir.analysis.reductions import Accumulation, as_accumulation, narrowest, neutral
from jittir.analysis.sequence import flatten, unflatten
from jittir.analysis.stages import Stage, as_stage, as_updates, is_marked_in_bounds, marked_in_bounds
from jittir.analysis.windows import Formula, Window, behind_views, looked_through, slides_of
from jittir.arith.facts import Facts
from jittir.arith.scope import in_sequence, map_in_scope, may_trap
from jittir.ir.buffer import new_buffer
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO, Index, IndexVar, new_axes
from jittir.ir.logic import all_of, eq, ge
from jittir.ir.node import Name
from jittir.ir.stmt import PASS, Allocate, For, If, Stmt, Store, loop_nest
from jittir.ir.traverse import substitute, walk_statements
from jittir.ir.values import binary, cast, const
from jittir.options import Options


def factor_windows(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        if not any(map(as_accumulation, walk_statements(stmt))):
            return stmt
        allocations, statements = flatten(stmt)
        writers = Counter(name for each in statements for name in each.writes)
        stages: dict[Name, Stage] = {}
        results: list[Stmt] = []
        read: set[Name] = set()
        for each, known in in_sequence(statements, facts):
            results.append(_factored(each, known, stages, options, notes) or map_in_scope(each, known, visit))
            if not read.isdisjoint(each.writes):
                # Formulas that read an array before and after it changes would look alike.
                stages = {name: old for name, old in stages.items() if old.value.free.isdisjoint(each.writes)}
            is_final = all(writers[name] == 1 and name not in read for name in each.writes)
            if is_final and count_bodies(each) == 1 and (stage := as_stage(each)):
                stages[stage.buffer.storage] = stage
            read |= each.free
        return stmt if results == statements else unflatten(allocations, results)

    return func.with_body(visit(func.body, Facts.at_entry(func)), notes)


def _factored(
    nest: Stmt, facts: Facts, stages: Mapping[Name, Stage], options: Options, notes: list[str]
) -> Stmt | None:
    loops, first, store = as_updates(nest) or ([], PASS, PASS)
    update = as_accumulation(store)
    if not (update and update.is_exact) or any(loop.thread for loop in loops):
        return None
    by_var: dict[object, For] = {loop.var: loop for loop in loops}
    kept = [by_var.pop(index.atom) for index in update.cell.indices if index.atom in by_var]
    lengths = {loop.var: loop.stop.value or 0 for loop in by_var.values()}
    if not lengths or min(lengths.values()) < 1 or not update.cell.free.isdisjoint(lengths):
        return None
    start = _first_value(first, update, list(lengths))
    slides = slides_of(behind_views(update.term, list(lengths), stages), [k.var for k in kept], list(lengths))
    if not (start and slides) or any(slide.stride > lengths[slide.offset] for slide in slides):
        return None
    axes = {loop.var: loop.stop for loop in kept}
    sizes = {slide: lengths[slide.offset] for slide in slides}
    window = Window(update.op, update.term, axes, sizes, options.tuning.cached_store_cost)
    if not window.is_worth_factoring or (not is_marked_in_bounds(nest) and may_trap(nest, facts)):
        return None

    parts = _Parts(update, prod(lengths.values()), stages, facts)
    total = parts.result(window.factored(parts.define)(tuple(var.index for var in axes)))
    value = total if start == neutral(update.op, total.dtype) else binary(update.op, start, total)
    last = loop_nest(axes, axes.values(), Store(update.cell.buffer, update.cell.indices, value))
    # With no windows at all, the stages would still read the start of their input.
    has_windows = all_of([ge(axes[slide.position], 1) for slide in slides])
    if not facts.proves(has_windows) and may_trap(parts.stages[0].as_loops(), facts):
        return None
    shown = "x".join(map(str, lengths.values()))
    notes.append(f"the {shown} windows of {update.cell.buffer.name} share their partial results")
    nests = [*[stage.as_loops() for stage in parts.stages], last]
    return unflatten([Allocate(stage.buffer, PASS) for stage in parts.stages], map(marked_in_bounds, nests))


def _first_value(first: Stmt, update: Accumulation, offsets: list[IndexVar]) -> Expr | None:
    """What each cell holds before its first term. `first` is what comes before the update in the loops."""
    match first:
        case If(condition, Store(buffer, indices, value), otherwise) if otherwise == PASS:
            is_first = condition == all_of([eq(offset, 0) for offset in offsets])
            if is_first and Load(buffer, indices) == update.cell and buffer.storage not in value.free:
                return substitute(value, dict.fromkeys(offsets, ZERO))
    return update.cell if first == PASS else None


class _Parts:
    """The stages of one reduction. Integers are kept in the narrowest type that holds a whole window."""

    def __init__(self, update: Accumulation, count: int, known: Mapping[Name, Stage], facts: Facts) -> None:
        self.stages: list[Stage] = []
        self._name = f"{update.op}_part"
        self._whole_dtype = update.term.dtype
        term = looked_through(update.term, known, lambda load: load.dtype.is_integer)
        self._dtype, self._most = narrowest(update.op, term, count, facts)

    def define(self, shape: tuple[Index, ...], formula: Formula) -> Formula:
        buffer = new_buffer(self._name, self._dtype, shape)
        axes = new_axes(len(shape))
        self.stages.append(Stage(buffer, axes, cast(self._dtype, formula(tuple(var.index for var in axes)))))
        return lambda point: Load(buffer, point)

    def result(self, total: Expr) -> Expr:
        if self._most is not None and self._most < self._dtype.limits[1]:
            # This changes no value. It shows the range, so that what reads the result can stay narrow too.
            total = binary("min", total, const(self._dtype, self._most))
        return cast(self._whole_dtype, total)
