"""Makes vector statements, from tiles of neighbouring stores and from loops that move along memory.

    for i in range(20):                for i in range(2):
        B[i] = A[i] * 2           ->       B[i * 8:i * 8 + 8] = A[i * 8:i * 8 + 8] * T.Broadcast(2, 8)
                                       B[12:20] = A[12:20] * T.Broadcast(2, 8)

A loop around a reduction is vectorized across its outputs, which keeps the order of every sum.
"""

from __future__ import annotations

from contextlib import suppress

from jittir.analysis.dependence import INDEPENDENT
from jittir.arith.facts import Facts
from jittir.arith.scope import map_in_scope
from jittir.ir.func import PrimFunc
from jittir.ir.node import Trait
from jittir.ir.stmt import For, Stmt, Store
from jittir.options import Options
from jittir.passes.vectorize.loops import pack_tile, unroll_factor, vector_loop
from jittir.passes.vectorize.tile import NotVectorizable, cells_of
from jittir.passes.vectorize.width import loop_vector_bytes, tile_vector_bytes


def vectorize(func: PrimFunc, options: Options) -> PrimFunc:
    notes: list[str] = []

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        if isinstance(stmt, Store) or not stmt.writes:
            return stmt
        is_whole_nest = isinstance(stmt, For) and isinstance(stmt.body, Store) and not facts.loops
        if not (options.overlapping or is_whole_nest) and (cells := cells_of(stmt)):
            with suppress(NotVectorizable):
                return pack_tile(cells, None, {}, facts, tile_vector_bytes(options))
        if not isinstance(stmt, For):
            return map_in_scope(stmt, facts, visit)
        try:
            return vectorized(stmt, facts)
        except NotVectorizable as obstacle:
            result = map_in_scope(stmt, facts, visit)
            if not result.traits & Trait.VECTOR and stmt.kind == "vectorized":
                notes.append(f"T.vectorized on loop {stmt.var.name} is not applied: {obstacle}")
            return result

    def vectorized(loop: For, facts: Facts) -> Stmt:
        if options.overlapping:
            raise NotVectorizable("the arguments overlap")
        if not loop.annotations.get(INDEPENDENT):
            raise NotVectorizable("an iteration may depend on an earlier one")
        if loop.traits & Trait.VECTOR:
            raise NotVectorizable("it already holds vectors")
        if cells_of(loop.body) is None and loop.body.traits & Trait.LOOP:
            inner = map_in_scope(loop, facts, visit)
            if not inner.traits & Trait.VECTOR:
                vector_bytes = loop_vector_bytes(loop, facts, options)
                factor = unroll_factor(loop, vector_bytes, options.tuning)
                with suppress(NotVectorizable):
                    return vector_loop(loop, factor, facts, vector_bytes, options)
            return inner
        vector_bytes = loop_vector_bytes(loop, facts, options)
        factor = unroll_factor(loop, vector_bytes, options.tuning)
        if factor == 1:
            raise NotVectorizable("its stores are not next to each other")
        return vector_loop(loop, factor, facts, vector_bytes, options)

    return func.with_body(visit(func.body, Facts.at_entry(func)), notes)
