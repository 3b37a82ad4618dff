"""A compiled kernel that is called on traced arrays becomes part of the function being traced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jittir.calling.arguments import numpy_dtype
from jittir.calling.signature import Signature
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.expr import Expr, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index, IndexVar, coefficient_of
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
    supplied = _by_position(func, args, kwargs)
    bindings: dict[IndexVar | Var, Index | Expr] = {}
    arrays: dict[Buffer, Traced] = {}
    for position, given in supplied.items():
        param = func.params[position]
        if isinstance(param, IndexVar):
            bindings[param] = as_extent(given)
        elif isinstance(param, Var):
            bindings[param] = as_type(program, given, numpy_dtype(param.dtype)).at(())
        else:
            arrays[param] = _checked(param, as_traced(program, given), isinstance(given, Traced), func)
    _solve_sizes(program, func, arrays, bindings)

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

    def rehoused(node: Node) -> Node | None:
        if not isinstance(node, Buffer):
            return None
        storage = storages.setdefault(node.storage, Storage(node.storage.name, node.storage.scope))
        return owners.get(node) or replace(node, storage=storage)

    program.emit(rewrite(body, rehoused), may_raise=True)
    for param, array in arrays.items():
        if param.storage in func.body.writes:
            array.write(values[param])
    results = [Traced(value) for param, value in values.items() if param not in arrays]
    return results[0] if len(results) == 1 else tuple(results) or None


def _by_position(func: PrimFunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[int, Any]:
    names = [param.name for param in func.params]
    supplied = dict(enumerate(args))
    supplied.update({names.index(name): value for name, value in kwargs.items() if name in names})
    left_out = [param for position, param in enumerate(func.params) if position not in supplied]
    are_outputs = all(isinstance(param, Buffer) and param.storage in func.body.writes for param in left_out)
    if len(args) > len(names) or len(supplied) != len(args) + len(kwargs) or not are_outputs:
        raise TypeError(
            f"{Signature(func)} cannot take {len(args)} arguments and the keywords {list(kwargs)}"
        )
    return supplied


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


def _solve_sizes(
    program: Program,
    func: PrimFunc,
    arrays: dict[Buffer, Traced],
    bindings: dict[IndexVar | Var, Index | Expr],
) -> None:
    guards = program.guards
    equations = [
        (param, *pair)
        for param, array in arrays.items()
        for pair in zip(param.shape, array.value.shape, strict=True)
    ]
    for _ in func.sizes:
        for _, declared, actual in equations:
            declared = substitute(declared, bindings)
            unknown = [size for size in func.sizes if size in declared.free and size not in bindings]
            if (
                len(unknown) == 1
                and (scale := coefficient_of(declared, unknown[0]))
                and guards.example(scale) > 0
            ):
                rest = declared - scale * unknown[0].index
                bindings[unknown[0]] = guards.for_shape((actual - rest) // guards.pin(scale))
    if missing := [size.name for size in func.sizes if size not in bindings]:
        raise ValueError(f"the arguments of {func.name} do not determine {', '.join(missing)}")
    for param, declared, actual in equations:
        if not guards.agree(substitute(declared, bindings), actual):
            expected, got = (
                guards.show(substitute(param, bindings).shape),
                guards.show(arrays[param].value.shape),
            )
            raise ValueError(f"argument {param.name}: expected shape {expected}, got {got}")
    written = [_root(array) for param, array in arrays.items() if param.storage in func.body.writes]
    if any(sum(_root(array) is root for array in arrays.values()) > 1 for root in written):
        raise refusal(f"{func.name} is given arrays that share memory", "pass it a copy")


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
