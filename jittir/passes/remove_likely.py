"""Erases the hints that only earlier passes use: likely tags, assumptions and undefined values.

if T.likely(i < n):          if i < n:
    B[i] = T.undef()    ->       B[i] = 0
"""

from __future__ import annotations

from jittir.ir.expr import Likely, Undef
from jittir.ir.func import PrimFunc
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Assume, For
from jittir.ir.traverse import rewrite
from jittir.ir.values import const
from jittir.options import Options


def remove_likely(func: PrimFunc, options: Options) -> PrimFunc:
    return func.with_body(rewrite(func.body, _without_hint, Trait.HINT))


def _without_hint(node: Node) -> Node | None:
    match node:
        case Likely(condition):
            return condition
        case Undef(dtype):
            return const(dtype, 0)
        case Assume():
            return PASS
        case For() if node.body == PASS and not node.traits & Trait.MAY_FAIL:
            return PASS
        case _:
            return None
