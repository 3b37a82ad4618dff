"""Rewrites a reduction over a whole number of vectors to read one vector at a time.

    for j in range(64):                 for t, r in T.grid(8, 8):
        S[i] = S[i] + X[i, j]     ->        lanes[r] = lanes[r] + X[i, t * 8 + r]
                                        S[i] = S[i] + lanes[0] + ... + lanes[7]

That reorders the terms, so the operation must allow it. A float sum keeps its order: each statement
adds the terms of one vector, which the vectorizer loads for several rows and transposes.
"""

from __future__ import annotations

import math

from jittir.arith.facts import Facts
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import DType
from jittir.ir.expr import Binary, Expr, Load
from jittir.ir.index import ZERO, IndexVar, as_index
from jittir.ir.logic import ge, negate
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, Allocate, For, If, Stmt, Store, branch, loop_nest, seq, statements_of
from jittir.ir.traverse import loads_of, substitute
from jittir.ir.values import const
from jittir.options import Options


def identity(op: str, dtype: DType) -> Expr | None:
    """The right operand that leaves every left one as it is, bit for bit."""
    low, high = (-math.inf, math.inf) if dtype.kind == "float" else dtype.limits
    identities = {"add": -0.0, "sub": 0, "mul": 1, "min": high, "max": low, "or": 0, "xor": 0, "and": -1}
    return const(dtype, identities[op]) if op in identities else None


def by_vectors(loop: For, facts: Facts, options: Options) -> Stmt:
    """Leaves `loop` alone unless its body is one update, perhaps after an initialisation in iteration 0."""
    *before, update = statements_of(loop.body) or [PASS]
    if not isinstance(update, Store) or not isinstance(value := update.value, Binary) or len(before) > 1:
        return loop
    total = Load(update.buffer, update.indices)
    term = value.right if value.left == total else value.left
    width = options.machine.vector_bytes // total.dtype.itemsize
    if value.left != total and (value.right != total or value.op == "sub"):
        return loop
    if loop.var in total.free or update.buffer.storage in term.free or not _runs_along_rows(term, loop.var):
        return loop
    if loop.stop.value == width or (loop.stop % width).value != 0 or loop.traits & Trait.VECTOR:
        return loop
    later = facts.inside(loop).assume(ge(loop.var, 1))
    if not all(
        isinstance(s, If) and s.otherwise == PASS and later.proves(negate(s.condition)) for s in before
    ):
        return loop

    tile, lane = IndexVar(f"{loop.var.name}_tile"), IndexVar("lane")
    neutral = identity(value.op, total.dtype)
    if neutral is not None and _may_reorder(value, options):
        lanes = new_buffer("lanes", total.dtype, [width])
        partial = Load(lanes, (lane.index,))
        step = Binary(value.op, partial, substitute(term, {loop.var: tile.index * width + lane.index}))
        clear = For(lane, as_index(width), Store(lanes, partial.indices, neutral))
        gather = loop_nest([tile, lane], [loop.stop // width, width], Store(lanes, partial.indices, step))
        join = _folded(update, value, [Load(lanes, (as_index(k),)) for k in range(width)])
        rest: Stmt = Allocate(lanes, seq([clear, gather, join]))
    else:
        terms = [substitute(term, {loop.var: tile.index * width + k}) for k in range(width)]
        rest = For(tile, loop.stop // width, _folded(update, value, terms))
    body = seq([substitute(seq(before), {loop.var: ZERO}), rest])
    return body if facts.is_positive(loop.stop) else branch(ge(loop.stop, 1), body)


def _runs_along_rows(term: Expr, var: IndexVar) -> bool:
    loads = [load for load in loads_of(term) if var in load.free]
    return bool(loads) and all(
        not any(var in index.free for index in (*load.indices[:-1], load.indices[-1] - var.index))
        for load in loads
    )


def _may_reorder(step: Binary, options: Options) -> bool:
    return step.op != "sub" and (step.dtype.kind != "float" or options.fastmath)


def _folded(update: Store, step: Binary, terms: list[Expr]) -> Store:
    total = Load(update.buffer, update.indices)
    result: Expr = total
    for term in terms:
        result = Binary(step.op, result, term) if step.left == total else Binary(step.op, term, result)
    return Store(update.buffer, update.indices, result)
