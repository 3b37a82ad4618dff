"""Whether a call may take long enough to be worth releasing the GIL.

Releasing it costs little by itself, but winning it back from a busy thread takes milliseconds.
"""

from __future__ import annotations

from functools import reduce
from operator import mul, or_

from jittir.codegen.formulas import FormulaEmitter
from jittir.codegen.ssa import Value
from jittir.cost.tuning import current_tuning
from jittir.ir.dtype import BOOL, FLOAT64
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, For, Stmt, While
from jittir.ir.traverse import substatements
from jittir.runtime.fastcall.frame import EntryFrame

_MAX_NESTS = 32


def may_be_long(frame: EntryFrame, formulas: FormulaEmitter, func: PrimFunc) -> Value:
    nests = _nests(func)
    if nests is None:
        return frame.builder.constant(BOOL, True)
    long, tests = current_tuning().release_gil_iterations, []
    for nest in nests:
        fixed = reduce(mul, [max(abs(extent.constant), 1) for extent in nest if not extent.terms], 1)
        if fixed >= long:
            return frame.builder.constant(BOOL, True)
        counts = [abs(formulas.value(extent)).intrinsic("umax", 1) for extent in nest if extent.terms]
        if counts:
            tests.append(reduce(mul, [count.convert("uitofp", FLOAT64) for count in counts]) >= long / fixed)
    return reduce(or_, tests) if tests else frame.builder.constant(BOOL, False)


def _nests(func: PrimFunc) -> list[tuple[Index, ...]] | None:
    """The extents of each loop nest and each array. None if any is not known from the arguments."""
    nests = [buffer.shape for buffer in func.buffers]
    pending: list[tuple[Stmt, tuple[Index, ...]]] = [(func.body, ())]
    while pending:
        stmt, outer = pending.pop()
        if isinstance(stmt, While):
            return None
        if isinstance(stmt, For):
            outer = (*outer, stmt.stop - stmt.start)
            if not stmt.body.traits & Trait.LOOP:
                nests.append(outer)
        elif isinstance(stmt, Allocate):
            nests.append(outer + stmt.buffer.shape)
        pending += [(inner, outer) for inner in substatements(stmt)]
    given = {var for var in (*func.params, *func.sizes) if isinstance(var, IndexVar)}
    nests = list(dict.fromkeys(nests))
    known = all(e.free <= given and not e.traits & Trait.WIDEN for nest in nests for e in nest)
    return nests if known and len(nests) <= _MAX_NESTS else None
