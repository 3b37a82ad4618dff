"""A compiled kernel that is called on traced arrays becomes part of the function being traced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jittir.calling.arguments import numpy_dtype
from jittir.calling.plan import Geometry, SizePlan
from jittir.calling.signature import LEFT_OUT, Signature
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.expr import Expr, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar
from jittir.ir.logic import TRUE
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Block
from jittir.ir.traverse import rewrite, substitute
from jittir.support.stack import deep_recursion
from jittir.trace.array import Traced
from jittir.trace.dtypes import ir_type
from jittir.trace.movement import require_nonnegative
from jittir.trace.operands import as_traced, as_type
from jittir.trace.program import ArrayValue, Program
from jittir.trace.refusals import refusal
from jittir.trace.size import as_extent


@deep_recursion()
def call(program: Program, func: PrimFunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Emit the body of `func` into `program`. Returns the outputs that were left out, as a kernel does."""
    scalars: dict[IndexVar | Var, Index | Expr] = {}
    arrays: dict[Buffer, Traced] = {}
    for param, given in zip(func.params, Signature(func).in_order(args, kwargs), strict=True):
        if given is LEFT_OUT:
            continue
        if isinstance(param, IndexVar):
            scalars[param] = as_extent(given)
        elif isinstance(param, Var):
            scalars[param] = as_type(program, given, numpy_dtype(param.dtype)).at(())
        else:
            arrays[param] = _checked(param, as_traced(program, given), isinstance(given, Traced), func)
    bindings = _solved_sizes(program, func, arrays, scalars)
    written = [_root(array) for param, array in arrays.items() if param.storage in func.body.writes]
    if any(sum(_root(array) is root for array in arrays.values()) > 1 for root in written):
        raise refusal(f"{func.name} is given arrays that share memory", "pass it a copy")

    values = {
        param: _storage_for(program, substitute(param, bindings), arrays.get(param), func)
        for param in func.buffers
    }
    body = substitute(func.body, bindings)
    while isinstance(body, Block) and not (body.axes or body.init) and body.predicate == TRUE:
        body = body.body
    owners = {substitute(param, bindings): value.source for param, value in values.items()}
    storages: dict[Name, Storage] = {
        p.storage: own.storage for p, own in owners.items() if isinstance(own, Buffer)
    }

    def with_own_storage(node: Node) -> Node | None:
        """Parameters move into the memory of the caller, and each call gets temporaries of its own."""
        if not isinstance(node, Buffer):
            return None
        storage = storages.setdefault(node.storage, Storage(node.storage.name, node.storage.scope))
        return owners.get(node) or replace(node, storage=storage)

    program.emit(rewrite(body, with_own_storage), may_raise=True)
    for param, array in arrays.items():
        if param.storage in func.body.writes:
            array.write(values[param])
    results = [Traced(value) for param, value in values.items() if param not in arrays]
    return results[0] if len(results) == 1 else tuple(results) or None


def _checked(param: Buffer, array: Traced, is_traced: bool, func: PrimFunc) -> Traced:
    if param.strides is not None:
        raise refusal(
            f"{param.name} of {func.name} declares strides", "call the kernel outside the jitted function"
        )
    if param.storage in func.body.writes and not is_traced:
        raise refusal(
            f"{func.name} would write into a plain array as {param.name}", "leave that argument out"
        )
    if ir_type(array.dtype) != param.dtype:
        raise TypeError(f"argument {param.name}: expected dtype {param.dtype}, got {array.dtype}")
    if array.ndim != len(param.shape):
        raise ValueError(f"argument {param.name}: expected rank {len(param.shape)}, got rank {array.ndim}")
    return array


def _solved_sizes(
    program: Program,
    func: PrimFunc,
    arrays: dict[Buffer, Traced],
    scalars: dict[IndexVar | Var, Index | Expr],
) -> dict[IndexVar | Var, Index | Expr]:
    """The callee's scalars and sizes in terms of the caller's. The plan's checks become guards."""
    guards, plan = program.guards, SizePlan(scalars)
    plan.add([Geometry(param, array.value.shape) for param, array in arrays.items()])
    plan.finish()
    if missing := [size.name for size in func.sizes if size not in plan.formulas]:
        raise ValueError(f"the arguments of {func.name} do not determine {', '.join(missing)}")
    for check in plan.checks:
        if not guards.holds(check.condition):
            param, shape, *_ = check.equation.array
            expected, got = guards.show(substitute(param, plan.formulas).shape), guards.show(tuple(shape))
            why = f": no size {check.solves.name} gives that" if check.solves else ""
            raise ValueError(f"argument {param.name}: expected shape {expected}, got {got}{why}")
    if not guards.holds(plan.is_unique):
        raise ValueError(f"the arguments of {func.name} do not determine its sizes, since one of them is 0")
    return scalars | {size: guards.for_shape(substitute(size.index, plan.formulas)) for size in func.sizes}


def _root(array: Traced) -> Traced:
    return array if array.parent is None else _root(array.parent)


def _storage_for(program: Program, param: Buffer, array: Traced | None, func: PrimFunc) -> ArrayValue:
    """The memory that stands for a parameter: the argument's own where the callee only reads it."""
    if array is None:
        require_nonnegative(program, param.shape)
        return program.temporary(param.name, param.shape, numpy_dtype(param.dtype))
    value = array.value
    if isinstance(value.source, Buffer) and param.storage not in func.body.writes:
        return value
    return program.stage(param.name, param.shape, value.dtype, value.at)
