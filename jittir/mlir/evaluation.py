"""Runs a function on traced arguments: those of one call, or symbols that stand for every call."""

from __future__ import annotations

import keyword
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jittir.errors import CompileError
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import as_index
from jittir.ir.logic import in_range
from jittir.ir.stmt import Allocate, Stmt, Store, seq
from jittir.mlir.ops import run
from jittir.mlir.scope import GeneralScope, Operand, Scope
from jittir.mlir.syntax import Function
from jittir.mlir.tokens import Token
from jittir.mlir.types import BOOL, INDEX, Type
from jittir.mlir.views import ShapedValue
from jittir.trace import Graph, Size, Traced
from jittir.trace.dtypes import ir_type, is_number
from jittir.trace.operands import as_traced, as_type
from jittir.trace.program import block


class Outcome(NamedTuple):
    results: list[Any]
    written: dict[int, Traced]
    """What the memref arguments that were written to hold in the end, by position."""

    @property
    def outputs(self) -> list[Any]:
        return [*self.results, *self.written.values()]


def evaluate(function: Function, scope: Scope, arguments: Sequence[Any]) -> Outcome:
    inputs: dict[int, tuple[ShapedValue, Traced]] = {}
    symbolic = function.symbolic_parameters()
    for position, ((name, type_), argument) in enumerate(zip(function.parameters, arguments, strict=True)):
        scope.subject = name
        value: Operand
        if name.text in symbolic:
            value = argument.index if type(argument) is Size else as_index(argument)
            if type_.bits < 64:
                low, high = ir_type(type_.dtype).limits
                scope.require(in_range(value - low, high - low + 1), f"expected {low} to {high}, got ", value)
                value = -value if type_ == BOOL else value
        elif type_.kind == "scalar":
            value = as_type(scope.program, argument, type_.dtype)
        else:
            array = _checked_array(name, as_traced(scope.program, argument), type_)
            inputs[position] = ShapedValue(array), array
            value = scope.conformed("the array", inputs[position][0], type_)
        scope.define(name, value, type_)
    for op in function.body:
        run(scope, op)
    scope.subject = Token("return", function.name.offset)
    results = [_as_result(scope, name, type_) for name, type_ in function.returned]
    written = {k: memory.read() for k, (memory, before) in inputs.items() if memory.read() is not before}
    return Outcome(results, written)


def _checked_array(name: Token, array: Traced, type_: Type) -> Traced:
    if array.dtype != type_.dtype:
        raise TypeError(f"argument {name.text}: expected dtype {type_.dtype} for {type_}, got {array.dtype}")
    if array.ndim != len(type_.shape):
        raise ValueError(f"argument {name.text}: expected rank {len(type_.shape)}, got rank {array.ndim}")
    return array


def _as_result(scope: Scope, name: Token, type_: Type) -> Traced | Size:
    value = scope.lookup(name, type_)[0]
    if isinstance(value, ShapedValue):
        return value.read()
    if type_ == INDEX:
        return Size(scope.program, scope.index(name))
    return Traced(scope.scalar(name, type_), is_scalar=True)


def for_every_size(function: Function) -> tuple[PrimFunc, tuple[int, ...]]:
    """One PrimFunc for all calls, and the positions of the arguments it writes. Raises the text's errors."""
    graph = Graph()
    scope = GeneralScope(function.source, graph.program)
    scope.subject = function.name
    try:
        with graph.tracing():
            named = zip(parameter_names(function), function.parameters, strict=True)
            symbolic = function.symbolic_parameters()
            arguments = [
                graph.integer(name, example=0)
                if token.text in symbolic
                else _placeholder(graph, scope, name, token, type_)
                for name, (token, type_) in named
            ]
            outcome = evaluate(function, scope, arguments)
            func = graph.finish(function_name(function), outcome.outputs).func
            func = _in_place(func, list(outcome.written))
            return func.with_body(seq([*scope.assertions.values(), func.body])), tuple(outcome.written)
    except CompileError as error:  # One of the IR's limits.
        raise scope.error(str(error)) from None


def _placeholder(graph: Graph, scope: Scope, name: str, token: Token, type_: Type) -> Traced:
    """A traced argument. No op branches on the example values of its sizes, so any will do."""
    if type_.kind != "scalar":
        shape = [graph.symbol(f"{name}_size{k}", 0) if n is None else n for k, n in enumerate(type_.shape)]
        return graph.array(name, shape, type_.dtype)
    if not is_number(type_.dtype):
        raise scope.error(f"a scalar argument of type {type_} is not supported", token)
    return graph.scalar(name, type_.dtype.type(0))


def _in_place(func: PrimFunc, written: list[int]) -> PrimFunc:
    """The last outputs become temporaries, which are copied into the parameters at `written`."""
    count = len(func.params) - len(written)
    body = func.body
    for position, temporary in zip(written, func.params[count:], strict=True):
        target = func.params[position]
        assert isinstance(target, Buffer) and isinstance(temporary, Buffer)
        body = Allocate(temporary, seq([body, _copy(temporary, target)]), "zeros")
    return replace(func, params=func.params[:count], body=body)


def _copy(source: Buffer, target: Buffer) -> Stmt:
    return block("copy", target.shape, lambda point: Store(target, point, Load(source, point)))


def function_name(function: Function) -> str:
    name = function.name.text[1:].strip('"')
    return name if _is_plain(name) else "function"


def parameter_names(function: Function) -> list[str]:
    """The names in the text, if all are Python identifiers. `out` is renamed, since jit reserves it."""
    names = [name.text[1:] + "_" * (name.text == "%out") for name, _ in function.parameters]
    if all(map(_is_plain, names)) and len(set(names)) == len(names):
        return names
    return [f"arg{position}" for position in range(len(names))]


def _is_plain(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)
