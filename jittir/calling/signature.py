"""Checks a call against a function's parameters. Kernels and the interpreter share it; it needs no LLVM."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jittir.analysis.boxes import is_overwritten_first
from jittir.arith.facts import Facts
from jittir.calling.arguments import Array, as_array, as_scalar, check_dtype, check_writable, numpy_dtype
from jittir.calling.sizes import Measured, SizeSolver
from jittir.ir.buffer import Buffer, Storage, dense_strides
from jittir.ir.expr import Var
from jittir.ir.func import Param, PrimFunc, declared_dtype
from jittir.ir.index import IndexVar, as_index
from jittir.ir.printer.messages import show, show_tuple
from jittir.ir.stmt import Block, Region, Stmt, Store
from jittir.ir.traverse import substatements, walk_statements
from jittir.support.tables import BoundedTable

Allocator: TypeAlias = Callable[[Buffer, tuple[int, ...], np.dtype[Any]], Array]
"""Makes a C-contiguous array for an output that was left out."""

Result: TypeAlias = Array | tuple[Array, ...] | None

LEFT_OUT = object()
"""Stands in the arguments for an output that the caller did not pass."""

_REMEMBERED_SHAPES = 256


class Call(NamedTuple):
    """Arguments that passed every check."""

    values: list[Any]
    """An array or a numpy scalar for each parameter."""
    sizes: tuple[int, ...]
    """A value for each of `func.sizes`."""
    result: Result
    """What the caller gets back: the outputs that were allocated for it."""


class _Solution(NamedTuple):
    sizes: tuple[int, ...]
    output_shapes: dict[int, tuple[int, ...]]


class Signature:
    """The calling convention of a function."""

    def __init__(self, func: PrimFunc) -> None:
        self._func = func
        self._positions = {param.name: position for position, param in enumerate(func.params)}
        buffers = {k: param for k, param in enumerate(func.params) if isinstance(param, Buffer)}
        self.written = frozenset(k for k, buffer in buffers.items() if buffer.storage in func.body.writes)
        """The positions of the buffers that the function writes."""
        self.optional = frozenset(k for k in self.written if _is_pure_output(func, buffers[k]))
        """The positions of the outputs that a call may leave out."""
        self.buffers = buffers
        """The buffer parameters, by position."""
        symbols = {name for buffer in buffers.values() for name in buffer.free}
        self._size_parameters = {
            k: param
            for k, param in enumerate(func.params)
            if isinstance(param, IndexVar | Var) and param in symbols
        }
        self._solutions: BoundedTable[tuple[object, ...], _Solution] = BoundedTable(_REMEMBERED_SHAPES)

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object], allocate: Allocator) -> Call:
        """Check a call and complete it. Raises TypeError or ValueError, and writes nothing."""
        supplied = self.in_order(args, kwargs)
        values = [self.convert(k, value) for k, value in enumerate(supplied)]
        sizes, output_shapes = self._solve(values)
        outputs = []
        for k, shape in output_shapes.items():
            values[k] = allocate(self.buffers[k], shape, self.output_dtype(self.buffers[k], values))
            outputs.append(values[k])
        return Call(values, sizes, outputs[0] if len(outputs) == 1 else tuple(outputs) or None)

    def __str__(self) -> str:
        return f"{self._func.name}({', '.join([_describe(param) for param in self._func.params])})"

    def in_order(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Sequence[Any]:
        """An argument for each parameter, with `LEFT_OUT` for an output that is not passed."""
        params = self._func.params
        if len(args) == len(params) and not kwargs:
            return args
        if len(args) > len(params):
            raise TypeError(f"{self} takes {len(params)} argument{'s' * (len(params) != 1)}, got {len(args)}")
        supplied = [*args, *[LEFT_OUT] * (len(params) - len(args))]
        for name, value in kwargs.items():
            if name not in self._positions:
                raise TypeError(f"{self} has no parameter {name}")
            if supplied[self._positions[name]] is not LEFT_OUT:
                raise TypeError(f"{self} got argument {name} twice")
            supplied[self._positions[name]] = value
        missing = [p.name for k, p in enumerate(params) if supplied[k] is LEFT_OUT and k not in self.optional]
        if missing:
            raise TypeError(f"{self} is missing argument{'s' * (len(missing) > 1)} {', '.join(missing)}")
        return supplied

    def convert(self, position: int, value: object) -> Any:
        """An item of `in_order` as an array or a numpy scalar, or None if it was left out."""
        if value is LEFT_OUT:
            return None
        param = self._func.params[position]
        if not isinstance(param, Buffer):
            return as_scalar(param.name, value, declared_dtype(param))
        array = as_array(param.name, value)
        check_dtype(param.name, array, param.dtype)
        if array.ndim != len(param.shape):
            raise ValueError(
                f"argument {param.name}: expected rank {len(param.shape)}, with shape "
                f"{show_tuple(param.shape)}, got rank {array.ndim}, with shape {array.shape}"
            )
        if position in self.written:
            check_writable(param.name, array)
        return array

    def _solve(self, values: list[Any]) -> _Solution:
        key: list[object] = [values[k] for k in self._size_parameters]
        for k, buffer in self.buffers.items():
            array = values[k]
            key.append(None if array is None else (array.shape, buffer.strides and array.strides))
        solution = self._solutions.get(tuple(key))
        if solution is None:
            solution = self._solutions.remember(tuple(key), self._solve_afresh(values))
        return solution

    def _solve_afresh(self, values: list[Any]) -> _Solution:
        solver = SizeSolver({var: values[k].item() for k, var in self._size_parameters.items()})
        given = {k: buffer for k, buffer in self.buffers.items() if values[k] is not None}
        solver.add([Measured(buffer, values[k].shape, values[k].strides) for k, buffer in given.items()])
        shapes = {k: solver.shape_of(buffer) for k, buffer in self.buffers.items() if k not in given}
        # The strides that an output declares must be those of the dense array that it gets.
        strided = [(self.buffers[k], shape) for k, shape in shapes.items() if self.buffers[k].strides]
        solver.add([_as_allocated(buffer, shape) for buffer, shape in strided])
        return _Solution(solver.finish(self._func.sizes), shapes)

    def output_dtype(self, output: Buffer, values: list[Any]) -> np.dtype[Any]:
        """An opaque output has only an item size, and takes the dtype of the first input of that size."""
        if output.dtype.kind == "opaque":
            for k, buffer in self.buffers.items():
                if buffer.dtype == output.dtype and values[k] is not None:
                    dtype: np.dtype[Any] = values[k].dtype
                    return dtype
        return numpy_dtype(output.dtype)


def _as_allocated(buffer: Buffer, shape: tuple[int, ...]) -> Measured:
    strides = dense_strides([*map(as_index, shape)], buffer.dtype.itemsize)
    return Measured(buffer, shape, tuple([stride.constant for stride in strides]))


def _is_pure_output(func: PrimFunc, buffer: Buffer) -> bool:
    """Whether the old contents are never read, so that a caller may leave this output out.

    That includes an output that a store initialises and that is then only updated, as in a sum or a scan.
    """
    body, storage = func.body, buffer.storage
    if not reads_input(body, storage) or is_overwritten_first(buffer, body, Facts.at_entry(func)):
        return True
    users = [
        stmt
        for stmt in walk_statements(body)
        if (isinstance(stmt, Store) and storage in stmt.writes) or _reads_directly(stmt, storage)
    ]
    return storage not in users[0].free and all(isinstance(s, Store) and storage in s.writes for s in users)


def _reads_directly(stmt: Stmt, storage: Storage) -> bool:
    """Whether the statement's own expressions read `storage`. Nested statements do not count."""
    return any(storage in child.free for child in stmt.children() if not isinstance(child, Stmt | Region))


def reads_input(body: Stmt, storage: Storage) -> bool:
    """Whether `storage` is read, other than by a reduction that first initialises it."""
    pending = [body]
    while pending:
        stmt = pending.pop()
        if storage not in stmt.free:
            continue
        if isinstance(stmt, Block) and stmt.init and storage in stmt.init.writes - stmt.init.free:
            continue
        if _reads_directly(stmt, storage):
            return True
        pending += substatements(stmt)
    return False


def _describe(param: Param) -> str:
    if isinstance(param, Buffer):
        return f"{param.name}: {param.dtype}[{', '.join(map(show, param.shape))}]"
    return f"{param.name}: {declared_dtype(param)}"
