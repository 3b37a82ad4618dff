"""The shape checks of the DLPack entry, as a function in our own IR: `sizes.SizeSolver` done at run time.

    A[n, 3], B[n + 4, 3]   ->   assert A_1 == 3; assert B_0 == A_0 + 4 and B_1 == 3; solved[0] = A_0

Every extent and stride is checked against the sizes found, so a poor guess can only refuse a call.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jittir.calling.sizes import show_tuple
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.dtype import INT64
from jittir.ir.expr import Expr
from jittir.ir.func import Param, PrimFunc
from jittir.ir.index import Index, IndexVar, as_index, coefficient_of
from jittir.ir.logic import TRUE, all_of, any_of, choice, eq, ge, gt, le, maximum, ne, negate
from jittir.ir.stmt import Assert, Stmt, Store, seq
from jittir.ir.traverse import substitute
from jittir.ir.values import cast


class Solver(NamedTuple):
    func: PrimFunc
    """Takes an array for the sizes, `scalars`, `given`, and the `measures` of each buffer."""
    scalars: tuple[Param, ...]
    given: tuple[IndexVar, ...]
    """The sizes that no shape determines, which the caller has to pass."""


class _Equation(NamedTuple):
    declared: Index
    actual: Index
    matters: Expr
    complaint: str


def solver_for(func: PrimFunc) -> Solver:
    measured: list[IndexVar] = []
    equations: list[_Equation] = []
    layouts: list[Stmt] = []
    for buffer in func.buffers:
        extents = [IndexVar("extent") for _ in buffer.shape]
        strides = [IndexVar("stride") for _ in buffer.strides or ()]
        measured += extents + strides
        shape, steps = [var.index for var in extents], [var.index for var in strides]
        equations += _equations(buffer, shape, steps)
        if steps and buffer.storage in func.body.writes:
            complaint = f"argument {buffer.name}: is written, and its elements may overlap each other"
            layouts.append(Assert(_is_spread_out(buffer, shape, steps), (complaint,), "ValueError"))
    known, given = _solve(func.sizes, equations)
    solved = new_buffer("solved", INT64, [len(func.sizes)])
    checks = [
        Assert(holds, (equation.complaint,), "ValueError")
        for equation in equations
        if (holds := _holds(equation, known)) != TRUE
    ]
    results = [Store(solved, (as_index(k),), cast(INT64, known[size])) for k, size in enumerate(func.sizes)]
    scalars = tuple(param for param in func.params if any(param in buffer.free for buffer in func.buffers))
    body = seq([*checks, *layouts, *results])
    return Solver(PrimFunc("solve", (solved, *scalars), body, (*given, *measured)), scalars, given)


def size_checks(func: PrimFunc) -> list[Stmt]:
    """What the passes take for granted about sizes, and a C caller may get wrong."""
    in_strides = {name for buffer in func.buffers for stride in buffer.strides or () for name in stride.free}
    sizes = [size.index for size in func.sizes if size not in in_strides]
    extents = [extent for buffer in func.buffers for extent in buffer.shape]
    # A sum of sizes needs no check of its own.
    doubtful = [
        extent
        for extent in extents
        if extent.constant < 0
        or any(k < 0 or as_index(atom) not in sizes for atom, k in extent.terms.items())
    ]
    holds = all_of([ge(index, 0) for index in sizes + doubtful])
    return [] if holds == TRUE else [Assert(holds, ("a size or an extent is negative",), "ValueError")]


def _equations(buffer: Buffer, shape: list[Index], strides: list[Index]) -> Iterator[_Equation]:
    complaint = f"argument {buffer.name}: expected shape {show_tuple(buffer.shape)}"
    for declared, actual in zip(buffer.shape, shape, strict=True):
        yield _Equation(declared, actual, TRUE, complaint)
    complaint = f"argument {buffer.name}: expected byte strides {show_tuple(buffer.byte_strides)}"
    for declared, actual, extent in zip(buffer.strides or (), strides, shape, strict=False):
        # A stride that is never stepped along cannot be wrong.
        yield _Equation(declared, actual, all_of([gt(extent, 1), *[gt(e, 0) for e in shape]]), complaint)


def _holds(equation: _Equation, known: dict[IndexVar, Index]) -> Expr:
    return any_of([negate(equation.matters), eq(substitute(equation.declared, known), equation.actual)])


def _solve(
    sizes: tuple[IndexVar, ...], equations: list[_Equation]
) -> tuple[dict[IndexVar, Index], tuple[IndexVar, ...]]:
    known: dict[IndexVar, Index] = {}
    given: list[IndexVar] = []
    while unknown := [size for size in sizes if size not in known]:
        clues = {size: list(_clues(size, unknown, equations, known)) for size in unknown}
        # First a size that one equation settles whatever the others are, then one that some may settle.
        size = max(unknown, key=lambda s: (any(when == TRUE for when, _ in clues[s]), bool(clues[s])))
        if not clues[size]:
            given.append(size)
        value = clues[size][0][1] if clues[size] else size.index
        # The earliest clue that holds wins, and an unconditional one before all.
        for when, candidate in sorted(clues[size], key=lambda clue: clue[0] != TRUE)[::-1]:
            value = choice(when, candidate, value)
        known[size] = value
    return known, tuple(given)


def _clues(
    size: IndexVar, unknown: list[IndexVar], equations: list[_Equation], known: dict[IndexVar, Index]
) -> Iterator[tuple[Expr, Index]]:
    """Values for `size`, each with the condition under which it is the only one."""
    for declared, actual, matters, _ in equations:
        if declared.free.intersection(unknown) == {size} and (times := coefficient_of(declared, size)):
            rest, times = substitute(declared - times * size.index, known), substitute(times, known)
            yield all_of([matters, ne(times, 0)]), (actual - rest) // choice(ne(times, 0), times, 1)


def _is_spread_out(buffer: Buffer, shape: list[Index], strides: list[Index]) -> Expr:
    """Each axis steps over all that the axes with smaller strides reach, or there are no elements."""
    steps = [maximum(stride, -stride) for stride in strides]
    conditions = []
    for axis, step in enumerate(steps):
        reach = as_index(buffer.dtype.itemsize)
        for other, (extent, inner) in enumerate(zip(shape, steps, strict=True)):
            if other != axis:
                reach += choice(le(inner, step), inner * (extent - 1), 0)
        conditions.append(any_of([le(shape[axis], 1), ge(step, reach)]))
    return any_of([*[le(extent, 0) for extent in shape], all_of(conditions)])
