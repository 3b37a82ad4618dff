"""The one table of what operations cost, in multiples of the time that a vector addition occupies a core."""

from __future__ import annotations

from collections import defaultdict

from jittir.cost.machine import Machine
from jittir.ir.buffer import Storage
from jittir.ir.expr import INTEGER_DIVISIONS, Binary, Cast, Compare, Load, Select, Shuffle, Unary
from jittir.ir.index import FloorDiv
from jittir.ir.node import Node
from jittir.ir.stmt import Stmt, Store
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


def straight_line_cycles(stmt: Stmt, machine: Machine) -> float:
    """A roofline estimate: the time for the memory traffic or for the operations, whichever is longer."""
    stored = 0
    loaded: defaultdict[Storage, int] = defaultdict(int)
    for node in walk(stmt):
        match node:
            case Store(_, _, value):
                stored += value.dtype.itemsize * value.dtype.lanes
            case Load(buffer):
                loaded[buffer.storage] += node.dtype.itemsize * node.dtype.lanes
    # Loads far beyond what is stored are mostly a stencil's, which find their data in the nearest cache.
    moved = stored + sum(min(size, 4 * stored) for size in loaded.values())
    return max(1, moved / machine.cache_bytes_per_cycle, cost_of(stmt) / machine.operations_per_cycle)
