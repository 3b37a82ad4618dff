"""Makes loops start at 0 and step by 1, and turns `T.init` into a guarded store.

    for i in range(3, 12, 2):         for i in range(5):
        B[i] = A[i]              ->       B[2 * i + 3] = A[2 * i + 3]

Afterwards no loop bound reads memory or can trap: one that did is bound by a let first. Lets that
merely name an index or a condition are gone, so that every pass sees what they stand for.
"""

from __future__ import annotations

from jittir.analysis.canonical import normalized
from jittir.ir.func import PrimFunc
from jittir.options import Options


def normalize(func: PrimFunc, options: Options) -> PrimFunc:
    return func.with_body(normalized(func.body, options.check_assumptions))
