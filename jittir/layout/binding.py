"""`Kernel.bind`: constant arguments become part of the function, already in the layout that it reads."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jittir.analysis.sequence import is_used_whole, unflatten, uses
from jittir.analysis.stages import Stage
from jittir.calling.arguments import Array, as_array, as_scalar, check_dtype, numpy_dtype
from jittir.calling.signature import Signature
from jittir.calling.sizes import Measured, SizeSolver
from jittir.driver.caller import Executable
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Const, Expr, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import TRUE, all_of, eq
from jittir.ir.node import Name
from jittir.ir.printer.messages import show_tuple
from jittir.ir.stmt import Allocate, Assert, Stmt, seq
from jittir.ir.traverse import replace_nodes, substitute
from jittir.layout.parts import is_sole_definition, split_statements
from jittir.options import Options
from jittir.passes.hoist_layout.program import StatementList, is_assumption
from jittir.runtime.allocation import as_raw
from jittir.support.stack import deep_recursion


@deep_recursion()
def bind_constants(func: PrimFunc, options: Options, constants: Mapping[str, object]) -> PrimFunc:
    return _precomputed(*_specialised(func, *_checked(func, constants)), options)


def _checked(
    func: PrimFunc, constants: Mapping[str, object]
) -> tuple[dict[Buffer, Array], dict[IndexVar | Var, Index | Expr]]:
    params = {param.name: param for param in func.params}
    arrays: dict[Buffer, Array] = {}
    scalars: dict[IndexVar | Var, Index | Expr] = {}
    for name, given in constants.items():
        match param := params.get(name):
            case Buffer():
                if param.storage in func.body.writes:
                    raise ValueError(f"argument {name} cannot be bound: {func.name} writes it")
                array = arrays[param] = as_array(name, given)
                check_dtype(name, array, param.dtype)
                if array.ndim != len(param.shape):
                    raise ValueError(
                        f"argument {name}: expected shape {show_tuple(param.shape)}, got {array.shape}"
                    )
                if param.strides is not None and not is_used_whole(param, [func.body]):
                    raise ValueError(f"argument {name} cannot be bound: it declares strides, and has views")
            case IndexVar():
                scalars[param] = as_index(int(as_scalar(name, given, param.declared).item()))
            case Var(_, dtype):
                value = as_scalar(name, given, dtype)
                is_opaque = dtype.kind == "opaque"
                scalars[param] = Const(
                    dtype, int.from_bytes(value.tobytes(), "little") if is_opaque else value.item()
                )
            case _:
                raise TypeError(f"{Signature(func)} has no parameter {name}")
    return arrays, scalars


def _specialised(
    func: PrimFunc, arrays: dict[Buffer, Array], scalars: dict[IndexVar | Var, Index | Expr]
) -> tuple[PrimFunc, dict[Buffer, Array]]:
    """`func` for these scalars, and for the sizes that these arrays settle. Their buffers become static."""
    solver = SizeSolver({var: value.constant for var, value in scalars.items() if isinstance(value, Index)})
    solver.add([Measured(buffer, array.shape, array.strides) for buffer, array in arrays.items()])
    known = dict(scalars)
    for symbol in (*func.sizes, *[param for param in func.params if isinstance(param, IndexVar)]):
        with suppress(ValueError):
            known[symbol] = as_index(solver.finish([symbol])[0])
    # A scalar parameter that is settled but not bound is still passed, and has to agree.
    checks: list[Stmt] = [
        Assert(
            eq(param, value), (f"argument {param.name}: expected {value}, got ", param.index), "ValueError"
        )
        for param in func.params
        if isinstance(param, IndexVar)
        and param not in scalars
        and isinstance(value := known.get(param), Index)
    ]
    static = {}
    for buffer, array in arrays.items():
        general = substitute(buffer, known)
        static[general] = replace(buffer, shape=tuple(map(as_index, array.shape)), strides=None)
        agrees = all_of(eq(*pair) for pair in zip(general.shape, array.shape, strict=True))
        if agrees != TRUE:
            message = f"the arguments do not fit {buffer.name}, which was bound with shape {array.shape}"
            checks.append(Assert(agrees, (message,), "ValueError"))
    params = [substitute(p, known) if isinstance(p, Buffer) else p for p in func.params if p not in scalars]
    result = replace(
        func,
        params=tuple(param for param in params if param not in static),
        body=seq([*checks, replace_nodes(substitute(func.body, known), static)]),
        sizes=tuple(size for size in func.sizes if size not in known),
    )
    return result, dict(zip(static.values(), arrays.values(), strict=True))


def _precomputed(func: PrimFunc, arrays: dict[Buffer, Array], options: Options) -> PrimFunc:
    """Runs the stages that depend only on `arrays`, and embeds their results in the rest as constants."""
    program, written = split_statements(func, disjoint=False)
    early = _constant_statements(program, {buffer.storage for buffer in arrays})
    first, rest = [written[k] for k in early], [stmt for k, stmt in enumerate(written) if k not in early]
    allocations = list(program.allocations.values())
    made = [a.buffer for a in allocations if a.buffer.storage in seq(first).writes]
    needed = [buffer for buffer in made if buffer.storage in seq(rest).free]
    values = dict(arrays)
    if needed or (first and options.check_assumptions):
        body = unflatten([a for a in allocations if a.buffer not in needed], first)
        packing = Executable(
            PrimFunc(f"{func.name}_constants", (*arrays, *needed), body), replace(options, target=None)
        )
        for buffer in needed:
            values[buffer] = np.zeros([max(e.constant, 0) for e in buffer.shape], numpy_dtype(buffer.dtype))
        packing(*values.values())
    body = unflatten([a for a in allocations if a.buffer not in made], rest)
    for buffer, array in values.items():
        if uses(body, buffer.storage):
            body = Allocate(buffer, body, as_raw(array).tobytes())
    notes = [f"{buffer.name} was computed when the kernel was bound" for buffer in needed]
    return func.with_body(body, notes)


def _constant_statements(program: StatementList, constant: set[Name]) -> list[int]:
    """The stages that depend on nothing but `constant`, and the assumptions about them."""
    constant = constant | {name for name, a in program.allocations.items() if isinstance(a.contents, bytes)}
    found = []
    for position, stmt in enumerate(program.statements):
        if not stmt.free <= constant:
            continue
        stage = program.stage(position)
        if is_assumption(stmt):
            found.append(position)
        elif stage and program.is_temporary(stage.buffer) and not _is_broadcast(stage):
            storage = stage.buffer.storage
            is_new = not any(uses(earlier, storage) for earlier in program.statements[:position])
            if is_new and is_sole_definition(program, position, storage) and not program.may_trap(position):
                found.append(position)
                constant.add(storage)
    return found


def _is_broadcast(stage: Stage) -> bool:
    """A broadcast is not precomputed, since reading its small source is faster than reading its result."""
    extents = zip(stage.axes, stage.buffer.shape, strict=True)
    return any(axis not in stage.value.free and extent.value != 1 for axis, extent in extents)
