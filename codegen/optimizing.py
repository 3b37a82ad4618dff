"""Whether a function is worth LLVM's optimiser, which adds about 40% to the time that LLVM takes.

The code generator alone strength-reduces addresses and hoists arithmetic, and that brings straight copy,
map and stencil loops to full speed. It does not keep memory in registers, move a load or a trap out of a
loop, or thread jumps. Where those apply, the optimiser's function pipeline measured 1.2 to 4.5 times faster.
"""

from __future__ import annotations

from jittir.ir.expr import Load
from jittir.ir.index import Product
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, For, If, Stmt, Store, While, statements_of
from jittir.ir.traverse import walk, walk_statements


def is_worth_optimizing(body: Stmt) -> bool:
    for stmt in walk_statements(body):
        if isinstance(stmt, Allocate | While):
            return True
        if isinstance(stmt, For) and not stmt.body.traits & Trait.LOOP and not _is_straight(stmt):
            return True
        if isinstance(stmt, For) and _branches_between_symbolic_rows(stmt):
            return True
    return False


def _branches_between_symbolic_rows(loop: For) -> bool:
    """The code generator then leaves address multiplications in the loop, which slows short rows."""
    branches = any(isinstance(stmt, If) and stmt.traits & Trait.LOOP for stmt in statements_of(loop.body))
    return branches and any(isinstance(node, Product) for node in walk(loop.body))


def _is_straight(loop: For) -> bool:
    """Whether the loop has no test or trap, and each of its accesses moves with it."""
    if loop.body.traits & (Trait.TEST | Trait.TRAP):
        return False
    accesses = [node for node in walk(loop.body) if isinstance(node, Load | Store)]
    return all(any(loop.var in index.free for index in access.indices) for access in accesses)
