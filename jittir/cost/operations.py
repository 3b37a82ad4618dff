"""The one table of what operations cost, in multiples of the time that a vector addition occupies a core."""

from __future__ import annotations

from jittir.ir.expr import INTEGER_DIVISIONS, Binary, Cast, Compare, Load, Select, Shuffle, Unary
from jittir.ir.index import FloorDiv
from jittir.ir.node import Node
from jittir.ir.stmt import Store
from jittir.ir.traverse import walk

_DIVISIONS = ("div", "sqrt", "rsqrt", *INTEGER_DIVISIONS)
_POLYNOMIALS = (
    *("exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "sigmoid", "erf", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_COSTS = {**dict.fromkeys(_DIVISIONS, 8), **dict.fromkeys(_POLYNOMIALS, 20), "pow": 40, "atan2": 40}
"""Any other operation is one instruction."""

ARITHMETIC = (Unary, Binary, Cast, Compare)
MOVES = (Load, Select, Shuffle)
"""These fetch, choose or rearrange values, and compute no new ones."""
EVERYTHING = (*ARITHMETIC, *MOVES, Store, FloorDiv)


def cost_of(root: Node, kinds: tuple[type[Node], ...] = EVERYTHING) -> int:
    """Of evaluating each node of these kinds once. A subexpression that is shared counts once."""
    return sum(
        _COSTS.get(node.op, 1) if isinstance(node, Unary | Binary) else 1
        for node in walk(root)
        if isinstance(node, kinds)
    )
