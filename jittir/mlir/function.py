"""The entry points: `from_mlir` makes a callable from MLIR text, and `read` makes a PrimFunc.

Both run the function on traced arguments: those of one call, or symbols that stand for every call.
"""

from __future__ import annotations

import keyword
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jittir.calling.arguments import as_array, check_writable, one_for_each_result
from jittir.dispatch import jit
from jittir.errors import CompileError
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import as_index
from jittir.ir.logic import in_range
from jittir.ir.stmt import Allocate, Stmt, Store, seq
from jittir.kernel import Kernel
from jittir.mlir.ops import run
from jittir.mlir.scope import GeneralScope, Operand, Scope
from jittir.mlir.syntax import Function, parse_function
from jittir.mlir.tokens import MlirSource, Token
from jittir.mlir.types import BOOL, INDEX, Type
from jittir.mlir.views import ShapedValue
from jittir.trace import Graph, Size, Traced, current_graph
from jittir.trace.dtypes import ir_type, is_number
from jittir.trace.operands import as_traced, as_type
from jittir.trace.program import block


def read(text: str, file: str = "<string>", index: int | None = None) -> PrimFunc:
    """One function for every size. It takes the arguments, then a buffer for each result."""
    return _for_every_size(parse_function(MlirSource(text, file), index))[0]


def from_mlir(text: str, index: int | None = None, **options: Any) -> MlirFunction:
    """Make a callable on numpy arrays and numbers from an MLIR function of data-movement ops.

    Of several functions, as in an IR dump, it takes the last or the one at `index`. The options are those
    of `jit`, with `copy=None` and `dynamic=True` unless given.
    """
    return MlirFunction(text, index, options)


class MlirFunction:
    """Returns None, the one result, or a tuple. A memref argument that the text writes to is changed."""

    def __init__(self, text: str, index: int | None, options: dict[str, Any]) -> None:
        self._recipe = text, index, options
        function = parse_function(MlirSource(text, "<string>"), index)
        self.__name__ = _function_name(function)
        self._written = _for_every_size(function)[1]
        self._parameters = [(name.text, type_) for name, type_ in function.parameters]
        symbolic = function.symbolic_parameters()
        self._converters = [_converter(name, type_, name in symbolic) for name, type_ in self._parameters]
        self._result_count = len(function.returned)
        self._jitted = jit(_traceable(function), **{"copy": None, "dynamic": True, "strict": True, **options})

    def __call__(self, /, *args: Any, out: Any = None) -> Any:
        arguments = self._converted(args)
        if out is None and not self._written:
            outputs = self._jitted(*arguments)
        else:
            outputs = self._jitted(*arguments, out=self._destinations(arguments, out))
        return outputs[0] if self._result_count == 1 else outputs[: self._result_count] or None

    def kernel(self, /, *args: Any) -> Kernel:
        """The kernel for these arguments. It takes them, then the results, then the written memrefs again."""
        return self._jitted.kernel(*self._converted(args))

    def bench(
        self, /, *args: Any, seconds: float | None = None, rounds: int | None = None, quiet: bool = False
    ) -> Any:
        """Time this call with each pass on and off, as `Kernel.bench` does. It copies, even for a view."""
        return self._jitted.bench(*self._converted(args), seconds=seconds, rounds=rounds, quiet=quiet)

    @property
    def compilations(self) -> int:
        """How many kernels this function has built or loaded."""
        return self._jitted.compilations

    def __reduce__(self) -> tuple[object, ...]:
        return MlirFunction, self._recipe

    def __repr__(self) -> str:
        return f"<jittir.from_mlir {self.__name__}({', '.join([str(t) for _, t in self._parameters])})>"

    def _converted(self, args: Sequence[Any]) -> list[Any]:
        if len(args) != len(self._converters):
            raise TypeError(f"{self.__name__} takes {len(self._converters)} arguments, got {len(args)}")
        return list(map(operator.call, self._converters, args))

    def _destinations(self, arguments: list[Any], out: Any) -> tuple[Any, ...]:
        count = self._result_count
        given = [None] * count if out is None else list(one_for_each_result(out, count).values())
        for position in self._written:
            if type(array := arguments[position]) is np.ndarray:
                check_writable(self._parameters[position][0], array)
        return *given, *[arguments[position] for position in self._written]


def _traceable(function: Function) -> Callable[..., tuple[Any, ...]]:
    def traced(*arguments: Any) -> tuple[Any, ...]:
        graph = current_graph()
        assert graph is not None
        return tuple(_evaluate(function, Scope(function.source, graph.program), arguments).outputs)

    parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in _parameter_names(function)]
    traced.__name__ = _function_name(function)
    traced.__dict__["__signature__"] = Signature(parameters)
    return traced


def _converter(name: str, type_: Type, is_symbolic: bool) -> Callable[[Any], Any]:
    """Converts an argument to the type that jit passes at run time, so no value causes a new trace."""
    if type_.kind != "scalar":
        return partial(_array, name)
    if type_.dtype.kind in "biu":
        return partial(_integer, name, type_, is_symbolic)
    return partial(_float, name, type_)


def _array(name: str, value: Any) -> Any:
    return value if type(value) is np.ndarray or isinstance(value, Traced) else as_array(name, value)


def _integer(name: str, type_: Type, is_symbolic: bool, value: Any) -> Any:
    if type(value) is Size or (isinstance(value, Traced) and not is_symbolic and not value.ndim):
        return value
    try:
        integer = int(value) if isinstance(value, np.bool_) else operator.index(value)
    except TypeError:
        raise TypeError(f"argument {name}: expected an integer, got {type(value).__name__}") from None
    if type_.element == "index" and -(2**63) <= integer < 2**63:
        return integer
    dtype = type_.dtype
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= integer <= high:
        raise ValueError(f"argument {name}: expected an integer from {low} to {high}, got {integer}")
    return integer if is_symbolic else dtype.type(integer)


def _float(name: str, type_: Type, value: Any) -> Any:
    if isinstance(value, Traced | Size) and not getattr(value, "ndim", 0):
        return value
    if not isinstance(value, Real):
        raise TypeError(f"argument {name}: expected a real number, got {type(value).__name__}")
    return type_.dtype.type(value)


class _Outcome(NamedTuple):
    results: list[Any]
    written: dict[int, Traced]
    """What the memref arguments that were written to hold in the end, by position."""

    @property
    def outputs(self) -> list[Any]:
        return [*self.results, *self.written.values()]


def _evaluate(function: Function, scope: Scope, arguments: Sequence[Any]) -> _Outcome:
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
    return _Outcome(results, written)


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


def _for_every_size(function: Function) -> tuple[PrimFunc, tuple[int, ...]]:
    """One PrimFunc for all calls, and the positions of the arguments it writes. Raises the text's errors."""
    graph = Graph()
    scope = GeneralScope(function.source, graph.program)
    scope.subject = function.name
    try:
        with graph.tracing():
            named = zip(_parameter_names(function), function.parameters, strict=True)
            symbolic = function.symbolic_parameters()
            arguments = [
                graph.integer(name, example=0)
                if token.text in symbolic
                else _placeholder(graph, scope, name, token, type_)
                for name, (token, type_) in named
            ]
            outcome = _evaluate(function, scope, arguments)
            func = graph.finish(_function_name(function), outcome.outputs).func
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


def _function_name(function: Function) -> str:
    name = function.name.text[1:].strip('"')
    return name if _is_plain(name) else "function"


def _parameter_names(function: Function) -> list[str]:
    """The names in the text, if all are Python identifiers. `out` is renamed, since jit reserves it."""
    names = [name.text[1:] + "_" * (name.text == "%out") for name, _ in function.parameters]
    if all(map(_is_plain, names)) and len(set(names)) == len(names):
        return names
    return [f"arg{position}" for position in range(len(names))]


def _is_plain(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)
