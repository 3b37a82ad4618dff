"""Orders loops by the strides of their accesses, and blocks transposes.

    for j, i in T.grid(m, n):          for i, j in T.grid(n, m):
        B[i, j] = A[i, j]         ->       B[i, j] = A[i, j]

Loops are ordered so that stores walk memory forwards. A short axis along which the input is dense moves
innermost, where the vectorizer unrolls it. A long one makes the nest a transpose, which is blocked.
"""

from __future__ import annotations

from math import prod

from jittir.analysis.dependence import is_independent
from jittir.analysis.nests import inside_nest, map_inner_nests, map_nests, perfect_nest, rebuild_nest
from jittir.arith.facts import Facts
from jittir.cost.estimate import Estimate
from jittir.cost.machine import CHUNK_BYTES
from jittir.cost.tuning import Tuning
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO
from jittir.ir.logic import all_of, conjuncts, ge, le
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, For, If, Stmt, Store, branch, seq, statements_of
from jittir.ir.traverse import loads_of, substitute, walk_statements
from jittir.limits import MAX_CELLS
from jittir.options import Options
from jittir.passes.arrange_loops.blocking import TransposingNest
from jittir.passes.arrange_loops.jamming import jammed, without_cuts_at_taps
from jittir.passes.arrange_loops.reductions import in_memory_order
from jittir.passes.simplify import simplified


def arrange_loops(func: PrimFunc, options: Options) -> PrimFunc:
    facts = Facts.at_entry(func)

    def arranged(loop: For, facts: Facts) -> Stmt:
        band = _independent_band(loop, facts)
        if len(band) < 2 or (band[-1].body.traits & Trait.LOOP and not _is_one_reduction(band[-1].body)):
            if loop.body.traits & Trait.LOOP and _is_one_reduction(loop.body):
                loop = loop.over(loop.stop, without_cuts_at_taps(loop.body, [loop], facts.inside(loop)))
            return map_inner_nests(loop, facts, arranged)
        return _arranged(band, facts, options)

    body = func.body
    if not options.overlapping:
        body = map_nests(body, facts, lambda nest, known: in_memory_order(nest, known, options.tuning))
    body = map_nests(body, facts, _without_first_iteration_test)
    return func.with_body(body if options.overlapping else map_nests(body, facts, arranged))


def _without_first_iteration_test(loop: For, facts: Facts) -> Stmt:
    """Move what only the first iteration starts with, such as a reduction's init, before the loop."""
    loop = map_inner_nests(loop, facts, _without_first_iteration_test)
    if loop.stop.value == 1 and not (loop.thread or loop.body.traits & Trait.JUMP):
        return substitute(loop.body, {loop.var: ZERO})
    match statements_of(loop.body):
        case [If(condition, init, otherwise), *rest] if otherwise == PASS and not loop.thread:
            is_first = le(loop.var, 0) in conjuncts(condition) and not condition.traits & Trait.MAY_FAIL
            if is_first and rest and not init.traits & Trait.JUMP:
                first = branch(all_of([ge(loop.stop, 1), condition]), init)
                peeled = simplified(substitute(first, {loop.var: ZERO}), facts)
                return seq([peeled, loop.over(loop.stop, seq(rest))])
    return loop


def _is_one_reduction(body: Stmt) -> bool:
    """Whether all the loops in `body` accumulate into one element."""
    targets = {(stmt.buffer, stmt.indices) for stmt in walk_statements(body) if isinstance(stmt, Store)}
    return len(targets) == 1 and all(index.free <= body.free for _, indices in targets for index in indices)


def _independent_band(loop: For, facts: Facts) -> list[For]:
    """The outermost loops that may be put in any order. A nest that the user scheduled keeps its own."""
    loops = perfect_nest(loop)[0]
    band: list[For] = []
    if len(loops) > 1 and all(loop.kind == "serial" and not loop.stop.traits & Trait.TRAP for loop in loops):
        for loop in loops:
            if not is_independent(loop, facts):
                break
            band.append(loop)
            facts = facts.inside(loop)
    return band


def _arranged(band: list[For], facts: Facts, options: Options) -> Stmt:
    tuning = options.tuning
    body, inside = band[-1].body, inside_nest(band, facts)
    typical = Estimate(inside)

    def strides(access: Load | Store) -> dict[For, int]:
        offset = access.buffer.byte_offset(access.indices)
        return {loop: abs(typical.stride(offset, loop.var)) for loop in band}

    store = next((stmt for stmt in walk_statements(body) if isinstance(stmt, Store)), None)
    if store is None:
        return band[0]
    order = sorted(band, key=strides(store).__getitem__, reverse=True)
    short: list[For] = []
    while len(order) > 1 and _is_short([order[-1], *short], tuning.short_axis):
        short.insert(0, order.pop())
    if is_reduction := body.traits & Trait.LOOP:
        body = without_cuts_at_taps(body, [order[-1], *short], inside)
    for load in () if is_reduction else loads_of(body):
        if all((steps := strides(load)).values()):
            moved, across = _dense_axes(load, steps, order[-1], short, tuning)
            order = [loop for loop in order if loop not in moved]
            short = short + moved
            if across is not None:
                outer = [loop for loop in order[:-1] if loop is not across]
                blocked = TransposingNest(across, order[-1], short, body, load, inside, options).blocked()
                return simplified(rebuild_nest(outer, blocked), facts)
            if moved:
                break
            if len(order) > 2 and _reads_better_swapped(
                order[-3:], short, steps, strides(store), typical, tuning
            ):
                order[-3], order[-2] = order[-2], order[-3]
                break
    outside = inside_nest(order[:-2], facts)
    if len(order) > 1 and (rows := jammed(order[-2], [order[-1], *short], body, outside, options)):
        return simplified(rebuild_nest(order[:-2], rows), facts)
    return band[0] if order + short == band and body is band[-1].body else rebuild_nest(order + short, body)


def _dense_axes(
    load: Load, strides: dict[For, int], along: For, short: list[For], tuning: Tuning
) -> tuple[list[For], For | None]:
    """The loops besides `along` in which `load` is dense: the short ones, and the first long one, if any."""
    moved: list[For] = []
    run = load.dtype.itemsize
    # The few rows of a tile stay in the cache, so there it is enough to fill a register.
    enough = CHUNK_BYTES if _is_short([along], MAX_CELLS) else tuning.dense_run_bytes
    for loop in sorted(strides, key=strides.__getitem__):
        if loop is along or run >= enough or strides[loop] >= tuning.dense_run_bytes:
            break
        if loop not in short:
            if run > load.dtype.itemsize and _is_short([along, *moved, *short], MAX_CELLS):
                break
            fits_a_tile = _is_short([loop, *moved, *short], MAX_CELLS)
            if not (fits_a_tile and _is_short([loop, *moved], tuning.short_axis)):
                return moved, loop
            moved.insert(0, loop)
        run = strides[loop] * loop.stop.constant
    return moved, None


def _reads_better_swapped(
    loops: list[For],
    short: list[For],
    strides: dict[For, int],
    stored: dict[For, int],
    typical: Estimate,
    tuning: Tuning,
) -> bool:
    """Whether tiles lie side by side in the input, so that it is better read row by row.

    The prefetcher follows a few output streams, but not an input that jumps after every short row.
    Tiles that join several planes jump so often that any number of output streams is better, unless those
    fall into the same cache sets.
    """
    outer, middle, inner = loops
    row = strides[inner] * typical.of(inner.stop)
    is_few = typical.of(outer.stop) <= tuning.prefetched_streams < typical.of(middle.stop)
    joins_planes = any(strides[loop] > strides[middle] for loop in short)
    is_spread = stored[outer] % tuning.conflicting_stride != 0
    return (is_few or (joins_planes and is_spread)) and strides[outer] <= row < strides[middle]


def _is_short(loops: list[For], limit: int) -> bool:
    """Whether the extents are constants that multiply to at most `limit`."""
    return prod(loop.stop.value or limit + 1 for loop in loops) <= limit
