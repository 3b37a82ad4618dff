"""The entry points: `from_mlir` makes a callable from MLIR text, and `read` makes a PrimFunc."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter, Signature
from numbers import Real
from typing import Any

import numpy as np

from jittir.calling.arguments import as_array, check_writable
from jittir.calling.outputs import one_for_each_result
from jittir.dispatch import jit
from jittir.ir.func import PrimFunc
from jittir.kernel import Kernel
from jittir.mlir.evaluation import evaluate, for_every_size, function_name, parameter_names
from jittir.mlir.scope import Scope
from jittir.mlir.syntax import Function, parse_function
from jittir.mlir.tokens import MlirSource
from jittir.mlir.types import Type
from jittir.trace import Size, Traced, current_graph


def read(text: str, file: str = "<string>", index: int | None = None) -> PrimFunc:
    """One function for every size. It takes the arguments, then a buffer for each result."""
    return for_every_size(parse_function(MlirSource(text, file), index))[0]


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
        self.__name__ = function_name(function)
        self._written = for_every_size(function)[1]
        self._parameters = [(name.text, type_) for name, type_ in function.parameters]
        symbolic = function.symbolic_parameters()
        self._converters = [_converter(name, type_, name in symbolic) for name, type_ in self._parameters]
        self._result_count = len(function.returned)
        self._jitted = jit(_traceable(function), **{"copy": None, "dynamic": True, **options})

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
        return tuple(evaluate(function, Scope(function.source, graph.program), arguments).outputs)

    parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in parameter_names(function)]
    traced.__name__ = function_name(function)
    traced.__dict__["__signature__"] = Signature(parameters)
    return traced


def _converter(name: str, type_: Type, is_symbolic: bool) -> Callable[[Any], Any]:
    """Converts an argument to the type that jit passes at run time, so no value causes a new trace."""
    if type_.kind != "scalar":
        return partial(_array, name)
    return (
        partial(_integer, name, type_, is_symbolic)
        if type_.dtype.kind in "biu"
        else partial(_float, name, type_)
    )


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
