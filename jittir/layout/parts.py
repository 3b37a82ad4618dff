"""Cuts a function into statements, and builds smaller functions from some of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from jittir.analysis.sequence import flatten, unflatten
from jittir.analysis.stages import Stage
from jittir.arith.facts import Facts
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.expr import Load, Var
from jittir.ir.func import PrimFunc, sizes_by_appearance
from jittir.ir.index import IndexVar, factors_of, new_axes
from jittir.ir.node import Name
from jittir.ir.stmt import Allocate, Stmt
from jittir.options import Options
from jittir.passes.hoist_layout.program import StatementList
from jittir.passes.hoist_layout.scatters import gather_scatters
from jittir.passes.normalize import normalize


def split_statements(func: PrimFunc, disjoint: bool) -> tuple[StatementList, list[Stmt]]:
    """The statements of `func` twice: normalized for analysis, and as written. Scatters become stages."""
    allocations, written = flatten(func.body)
    normalized = [normalize(func.with_body(stmt), Options()).body for stmt in written]
    program = StatementList(allocations, list(normalized), Facts.at_entry(func))
    gather_scatters(program, disjoint)
    versions = zip(written, normalized, program.statements, strict=True)
    return program, [stmt if now is before else now for stmt, before, now in versions]


def is_sole_definition(program: StatementList, position: int, storage: Name) -> bool:
    """Whether nothing else writes the storage."""
    return program.last_writer(storage, position) < 0 and not program.is_written_after(storage, position)


def copy_of(buffer: Buffer, taken: Iterable[Buffer]) -> tuple[Buffer, Stmt]:
    """A new buffer whose name is not taken, and the loops that fill it from `buffer`."""
    names, name = {other.name for other in taken}, f"{buffer.name}_copy"
    while name in names:
        name += "_"
    twin = new_buffer(name, buffer.dtype, buffer.shape)
    axes = new_axes(len(buffer.shape))
    return twin, Stage(twin, axes, Load(buffer, tuple(axis.index for axis in axes))).as_loops()


def part_of(
    func: PrimFunc,
    role: str,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    allocations: Iterable[Allocate],
    statements: Iterable[Stmt],
) -> PrimFunc:
    """A function of `inputs`, the scalars that it uses, the sizes that no shape determines, and `outputs`."""
    buffers = [*inputs, *outputs]
    passed = {buffer.storage for buffer in buffers}
    body = unflatten([a for a in allocations if a.buffer.storage not in passed], statements)
    needed = body.free.union(*[buffer.free for buffer in buffers])
    scalars = [param for param in func.params if isinstance(param, IndexVar | Var) and param in needed]
    solvable = _solvable_from(buffers, set(scalars))
    scalars += [size for size in func.sizes if size in needed and size not in solvable]
    sizes = sizes_by_appearance(buffers, [size for size in func.sizes if size in solvable])
    params = (*inputs, *scalars, *outputs)
    return replace(func, name=f"{func.name}_{role}", params=params, body=body, sizes=sizes, notes=())


def _solvable_from(buffers: Sequence[Buffer], known: set[Name]) -> set[Name]:
    """`known`, and the symbols that a call can solve for from the shapes and strides of `buffers`."""
    extents = [extent for buffer in buffers for extent in (*buffer.shape, *(buffer.strides or ()))]
    for _ in extents:
        for extent in extents:
            unknown = [atom for atom in extent.terms if not atom.free <= known]
            if len(unknown) == 1 and sum(f not in known for f in factors_of(unknown[0])) == 1:
                known = known | {factor for factor in factors_of(unknown[0]) if isinstance(factor, IndexVar)}
    return known
