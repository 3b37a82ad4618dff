"""Substitutes block variables by their bindings, after which blocks mean nothing and dissolve.

with T.block("add"):
    v = T.axis.spatial(n, i * 8 + j)          if i * 8 + j < n:
    T.where(i * 8 + j < n)              ->        B[i * 8 + j] = A[i * 8 + j]
    B[v] = A[v]
"""

from __future__ import annotations

from jittir.analysis.canonical import without_blocks
from jittir.ir.func import PrimFunc
from jittir.options import Options


def blocks_to_opaque(func: PrimFunc, options: Options) -> PrimFunc:
    return func.with_body(without_blocks(func.body))
