"""One trace: declares the parameters, and turns what was recorded into a PrimFunc."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.dtype import FLOAT64, INT32, INT64
from jittir.ir.expr import Expr, Var
from jittir.ir.func import Param, PrimFunc
from jittir.ir.index import IndexVar, as_index
from jittir.ir.logic import TRUE
from jittir.ir.stmt import Assert
from jittir.ir.traverse import substitute
from jittir.ir.values import as_bindings, cast
from jittir.support.stack import deep_recursion
from jittir.trace.array import Traced
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.entries import speculates
from jittir.trace.guards import strongest
from jittir.trace.lowering import lowered
from jittir.trace.operands import as_value
from jittir.trace.program import ArrayValue, Program, Shape
from jittir.trace.refusals import refusals_are_final
from jittir.trace.scalars import NumpyInteger, PythonFloat
from jittir.trace.size import Size
from jittir.trace.strides import LazyStrides
from jittir.trace.views import Array, Reshape, Subscript, ViewStep

_current: ContextVar[Graph | None] = ContextVar("graph", default=None)


def current_graph() -> Graph | None:
    return _current.get()


@contextmanager
def suspended() -> Iterator[None]:
    """Leaves the trace for a while, so that a jitted function that is called now really runs."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


@dataclass(frozen=True, slots=True)
class View:
    """An output that is only slices, transposes and reshapes of the parameter at `position`."""

    position: int
    steps: tuple[ViewStep, ...]

    def apply(
        self, arrays: Sequence[Any] | Mapping[int, Any], values: Mapping[IndexVar, int]
    ) -> Array | None:
        """The output as a view, or None if these strides do not allow one."""
        bindings = as_bindings(values)
        array: Array | None = arrays[self.position].view()
        for step in self.steps:
            if array is not None:
                array = step.on(array, lambda index: substitute(index, bindings).constant)
        return array


@dataclass(frozen=True, slots=True)
class Trace:
    func: PrimFunc
    """Takes the parameters in the order they were made, then the outputs. It asserts the guards it needs."""
    dtypes: tuple[NumpyType, ...]
    guards: tuple[Expr, ...]
    """To be tested in order, since an earlier guard may rule out a division by zero in a later one."""
    are_fortran: tuple[bool, ...]
    """For each output, whether an explicit `order="F"` has made it Fortran-contiguous."""
    stride_guards: tuple[Expr, ...]
    """Conditions on sizes and on `strides`. Most traces have none."""
    strides: Mapping[IndexVar, tuple[int, int]]
    """The position of the parameter, and the axis, for each variable that is a stride in bytes."""
    written: tuple[int, ...] = ()
    """The positions of the parameters that the kernel updates in place."""
    speculates: bool = False
    """Whether the kernel may give up with an AssertionError. It has then written to no argument."""
    assumes_fit: bool = False
    """Whether it may do so for a window that is clipped, which another trace could handle."""
    sizes: Mapping[IndexVar, int] | None = None
    """The symbolic sizes in the traced call."""

    def holds(self, values: Mapping[IndexVar, int]) -> bool:
        bindings = as_bindings(values)
        return all(substitute(guard, bindings) == TRUE for guard in self.guards)

    def stride_guards_if_contiguous(self) -> list[Expr]:
        """What `stride_guards` require of the sizes if the inputs are C-contiguous."""
        params: Sequence[Any] = self.func.params
        dense = {var: params[position].byte_strides[axis] for var, (position, axis) in self.strides.items()}
        return [substitute(guard, dense) for guard in self.stride_guards]


class Graph:
    def __init__(self) -> None:
        self.program = Program()
        self.params: list[Param] = []
        self.symbols: list[IndexVar] = []
        self.strides: dict[IndexVar, tuple[int, int]] = {}

    def symbol(self, name: str, example: int) -> Size:
        """A size, to use in the shapes of arrays."""
        self.symbols.append(var := IndexVar(name))
        self.program.guards.declare(var, example, least=0)
        return Size(self.program, var.index)

    def integer(self, name: str, example: int, static_shapes: bool = False) -> Size:
        """An int64 parameter. With `static_shapes`, using it as an extent, width or subscript pins it."""
        self.params.append(var := IndexVar(name))
        self.program.guards.declare(var, example, INT64.limits[0], static_shapes)
        return Size(self.program, var.index)

    def numpy_integer(self, name: str, example: np.integer[Any], static_shapes: bool = False) -> NumpyInteger:
        """Like `integer`, for one of `SIZE_TYPES`."""
        self.params.append(var := IndexVar(name, dtype := ir_type(example.dtype)))
        self.program.guards.declare(var, int(example), dtype.limits[0], static_shapes)
        return NumpyInteger(self.program, example.dtype, var.index)

    def array(
        self,
        name: str,
        shape: Sequence[Size | int],
        dtype: Any,
        strides: Sequence[int] | None = None,
        writable: bool = False,
    ) -> Traced:
        """An array parameter. `strides` are those of the example; without them it is C-contiguous."""
        extents = [extent.index if type(extent) is Size else as_index(int(extent)) for extent in shape]
        self.params.append(buffer := new_buffer(name, ir_type(dtype := np.dtype(dtype)), extents))
        position = len(self.params) - 1

        def symbolic_strides() -> Shape:
            variables = [IndexVar(f"{name}_stride{axis}") for axis in range(len(extents))]
            for axis, (var, example) in enumerate(zip(variables, strides or (), strict=True)):
                self.program.guards.declare_stride(var, example)
                self.strides[var] = position, axis
            return tuple(var.index for var in variables)

        value = ArrayValue(self.program, buffer.shape, dtype, buffer)
        return Traced(
            value, position, strides=LazyStrides(symbolic_strides) if strides else None, is_writable=writable
        )

    def scalar(self, name: str, example: float | np.generic) -> Traced:
        """A parameter of the type of `example`: a Python float, or a numpy scalar."""
        if not isinstance(example, np.generic):
            self.params.append(var := Var(name, FLOAT64))
            return PythonFloat(self.program, var)
        dtype = ir_type(example.dtype)
        param = IndexVar(name, dtype) if dtype in (INT32, INT64) else Var(name, dtype)
        self.params.append(param)
        element = cast(dtype, param.index) if isinstance(param, IndexVar) else param
        return Traced(self.program.uniform((), example.dtype, element), is_scalar=True)

    def is_written(self, position: int) -> bool:
        param = self.params[position]
        return isinstance(param, Buffer) and param.storage in self.program.arguments

    @contextmanager
    def tracing(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with refusals_are_final():
                yield
        except BaseException:
            self.program.is_open = False
            raise
        finally:
            _current.reset(token)

    @deep_recursion()
    def finish(self, name: str, outputs: Sequence[Any]) -> Trace:
        program = self.program
        values = [each if type(each) is ArrayValue else as_value(program, each) for each in outputs]
        are_fortran = tuple(map(is_fortran_result, outputs))
        names = _unused_names([param.name for param in self.params], len(values))
        buffers = [new_buffer(name, ir_type(v.dtype), v.shape) for name, v in zip(names, values, strict=True)]
        guards = (*program.guards.conditions, *dict.fromkeys(program.guards.preferences))
        message = (f"{name} was traced for other sizes than these",)
        checks = [Assert(guard, message, "ValueError") for guard in strongest(program.guards.conditions)]
        body = lowered(program, list(zip(buffers, values, strict=True)), checks)
        func = PrimFunc(name, (*self.params, *buffers), body, tuple(self.symbols))
        written = tuple(filter(self.is_written, range(len(self.params))))
        program.is_open = False
        dtypes, stride_guards = tuple(value.dtype for value in values), tuple(program.guards.on_strides)
        return Trace(
            func,
            dtypes,
            guards,
            are_fortran,
            stride_guards,
            self.strides,
            written,
            speculates(program.scope.entries),
            program.guards.has_assumed_fit,
            {size: program.guards.example(size.index) for size in func.sizes},
        )


def is_fortran_result(output: Any) -> bool:
    """Whether an explicit `order="F"` makes a result Fortran-contiguous. Any other is C-contiguous."""
    if isinstance(output, Traced):
        is_asked_for = output.ndim > 1 and output.lazy_strides.asks_fortran
        return is_asked_for and output.strided().is_contiguous("F")
    return isinstance(output, np.ndarray) and output.flags.fnc


def _unused_names(taken: list[str], count: int) -> list[str]:
    stem = "out"
    while any(name.rstrip("0123456789") == stem for name in taken):
        stem += "_"
    return [stem] if count == 1 else [f"{stem}{k}" for k in range(count)]


def as_view(output: Any) -> View | None:
    steps: list[ViewStep] = []
    if isinstance(output, Traced) and not output.program.is_in_scope(output.value.at(output.value.shape)):
        return None  # A turn of a loop has chosen it.
    while isinstance(output, Traced) and output.step is not None:
        if isinstance(output.step, Subscript) and output.step.depends_on_data:
            return None
        if output.is_view and not isinstance(output.step, Reshape):
            return None  # It asks for a memory order that the input may not have.
        steps.insert(0, output.step)
        output = output.parent
    is_input = isinstance(output, Traced) and output.parameter is not None
    return View(output.parameter, tuple(steps)) if is_input else None
