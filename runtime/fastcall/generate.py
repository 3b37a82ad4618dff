"""The entry from top to bottom: match the call, solve its sizes, allocate, run, and build the result.

Until outputs are allocated nothing is changed, so a mismatch can hand the call on untouched.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from operator import or_

import numpy as np

from jittir.calling.arguments import Array
from jittir.calling.overlap import may_overlap_in_a_file
from jittir.codegen.failure import MAX_DETAILS
from jittir.codegen.ssa import POINTER, Value
from jittir.cost.tuning import current_tuning
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64
from jittir.ir.index import IndexVar, product
from jittir.runtime.fastcall.abi import FieldOffset
from jittir.runtime.fastcall.arrays import (
    ArrayGeometry,
    allocate,
    allocation_size,
    has_foreign_memory,
    require_header,
)
from jittir.runtime.fastcall.description import (
    Argument,
    AsScalar,
    Constant,
    EntrySpec,
    GivenArray,
    GivenScalar,
    NewArray,
    Result,
    Source,
    UnsupportedError,
)
from jittir.runtime.fastcall.duration import may_be_long
from jittir.runtime.fastcall.frame import EntryFrame
from jittir.runtime.fastcall.objects import fetch, require_equal, require_guard, unbox
from jittir.runtime.fastcall.sizes import Sizes
from jittir.runtime.strides import with_chain

KERNEL = "kernel"
"""The name under which the entry imports the code that it calls."""


def emit_entry(frame: EntryFrame, description: EntrySpec, fail: Callable[[int, int], object]) -> None:
    """`fail` is called with the kernel's error code and the address of its details, and raises."""
    _Generator(frame, description).emit(fail)


class _Generator:
    def __init__(self, frame: EntryFrame, description: EntrySpec) -> None:
        self._frame, self._description, self._func = frame, description, description.func
        self._sizes = Sizes(frame)
        self._symbols = list(self._func.sizes)
        self._objects: dict[int | Source, Value] = {}
        """By position among the kernel's parameters, and for what else is returned, by source."""
        self._passed: dict[int, Value] = {}
        self._owned: list[Value] = []

    def emit(self, fail: Callable[[int, int], object]) -> None:
        frame = self._frame
        self._match_form()
        apart = self._match_arrays(self._match_objects())
        for condition in self._description.conditions:
            frame.require(self._sizes.value(condition))
        outputs = self._plan_outputs()
        symbols = [self._sizes.value(symbol) for symbol in self._symbols]
        long = may_be_long(frame, self._sizes, self._func)
        frame.settle()

        self._hold_borrowed()
        if apart:
            self._decline_maps_of_one_file(apart)
        for k, (shape, size, output) in outputs.items():
            self._objects[k] = array = allocate(frame, shape, size, output)
            with frame.when(array.eq(frame.null)):
                self._return(array)
            self._owned.append(array)
            self._passed[k] = frame.load(POINTER, array, FieldOffset.DATA)
        self._run([self._passed[k] for k in range(len(self._func.params))] + symbols, long, fail)
        self._return(self._result(self._description.result))

    def _match_form(self) -> None:
        frame, description = self._frame, self._description
        frame.require(frame.count.eq(description.positional))
        frame.require(frame.keywords.compare("ne" if description.keywords else "eq", frame.null))
        frame.settle()
        if description.keywords:
            require_equal(frame, frame.keywords, description.keywords)
            frame.settle()
        for guard in description.guards:
            require_guard(frame, guard)

    def _match_objects(self) -> dict[int, Buffer]:
        """Types, headers and scalars. Gives the buffers of the arrays that are passed, with their strides."""
        frame, parameters = self._frame, self._description.parameters
        for k, given in enumerate(parameters):
            if not isinstance(given, NewArray):
                self._objects[k] = fetch(frame, given.source)
                frame.require_type(
                    self._objects[k], np.ndarray if isinstance(given, GivenArray) else given.kind
                )
        for source in _sources(self._description.result):
            self._objects[source] = fetch(frame, source)
        frame.settle()
        buffers = {}
        for k, (param, given) in enumerate(zip(self._func.params, parameters, strict=True)):
            if isinstance(given, GivenScalar) == isinstance(param, Buffer):
                raise UnsupportedError("arrays and scalars are not converted to each other natively")
            if isinstance(given, GivenScalar) and not isinstance(param, Buffer):
                dtype = param.declared if isinstance(param, IndexVar) else param.dtype
                self._passed[k] = unbox(frame, self._objects[k], given.kind, dtype)
                self._sizes.bind(param, self._passed[k])
            elif isinstance(given, GivenArray) and isinstance(param, Buffer):
                assert given.dtype.itemsize == param.dtype.itemsize and not given.dtype.hasobject
                buffers[k], symbols = (param, []) if given.chain is None else with_chain(param, given.chain)
                self._symbols += symbols
                if given.flipped:  # numpy's flag for contiguity knows nothing of the flip.
                    buffers[k] = replace(buffers[k], strides=buffers[k].byte_strides)
                require_header(frame, self._objects[k], buffers[k], given.dtype, written=self._writes(param))
        frame.settle()
        return buffers

    def _writes(self, buffer: Buffer) -> bool:
        return buffer.storage in self._func.body.writes

    def _match_arrays(self, buffers: dict[int, Buffer]) -> list[tuple[int, int]]:
        """Gives the pairs of arrays that must not overlap."""
        given = {k: p for k, p in enumerate(self._description.parameters) if isinstance(p, GivenArray)}
        arrays = {
            k: ArrayGeometry(self._frame, self._sizes, self._objects[k], buffers[k], given[k].flipped)
            for k in given
        }
        self._sizes.solve([equation for array in arrays.values() for equation in array.equations()])
        for k, array in arrays.items():
            self._passed[k] = array.data
            if self._writes(buffers[k]):
                array.require_distinct_elements()
            if (chain := given[k].chain) is not None:
                self._require_no_denser(buffers[k], chain)
        written = {k for k in arrays if self._writes(buffers[k])}
        apart = [(j, k) for j, k in combinations(arrays, 2) if j in written or k in written]
        for j, k in apart:
            arrays[j].require_apart_from(arrays[k])
        return apart

    def _decline_maps_of_one_file(self, pairs: list[tuple[int, int]]) -> None:
        """Addresses do not show that overlap, so Python is asked where both arrays of a pair may be maps."""
        frame = self._frame
        arrays = {k: self._objects[k] for pair in pairs for k in pair}
        foreign = {k: has_foreign_memory(frame, array) for k, array in arrays.items()}
        with frame.when(reduce(or_, [foreign[j] & foreign[k] for j, k in pairs])):
            test = frame.known(partial(_any_overlap_in_a_file, pairs, list(arrays)))
            answer = frame.call_variadic(
                "PyObject_CallFunctionObjArgs", 1, test, *arrays.values(), frame.null
            )
            with frame.when(answer.eq(frame.null)):
                self._return(answer)
            frame.call_void("Py_DecRef", answer)
            with frame.when(answer.eq(frame.known(True))):
                for value in self._owned:
                    frame.call_void("Py_DecRef", value)
                frame.decline()

    def _require_no_denser(self, buffer: Buffer, chain: tuple[int, ...]) -> None:
        """Free strides would also fit an array for which there is a faster variant."""
        value = self._sizes.value
        dense = product([buffer.dtype.itemsize, *[buffer.shape[axis] for axis in chain]])
        for axis, (extent, stride) in enumerate(zip(buffer.shape, buffer.byte_strides, strict=True)):
            if axis not in chain:
                step = value(stride)
                if self._description.flips:
                    step = (step >= -current_tuning().flipped_step_bytes).select(abs(step), step)
                self._frame.require(step.ne(value(dense)) | (value(extent) <= 1))

    def _plan_outputs(self) -> dict[int, tuple[list[Value], Value, NewArray]]:
        plans = {}
        for k, (param, output) in enumerate(
            zip(self._func.params, self._description.parameters, strict=True)
        ):
            if isinstance(output, NewArray) and isinstance(param, Buffer):
                assert output.dtype.itemsize == param.dtype.itemsize and not output.dtype.hasobject
                if param.strides:
                    raise UnsupportedError("an output with declared strides is not allocated natively")
                shape = [self._sizes.value(extent) for extent in param.shape]
                plans[k] = shape, allocation_size(self._frame, self._sizes, shape, output), output
        return plans

    def _hold_borrowed(self) -> None:
        """The caller holds its arguments, but another thread may empty a dict, a cell or a list."""
        for key, value in self._objects.items():
            given = self._description.parameters[key] if isinstance(key, int) else key
            source = given.source if isinstance(given, GivenArray) else given
            if not isinstance(source, Argument | Constant | GivenScalar):
                self._owned.append(self._frame.new_reference(value))

    def _run(self, arguments: list[Value], long: Value, fail: Callable[[int, int], object]) -> None:
        frame = self._frame
        details = frame.builder.stack_slot(8 * MAX_DETAILS, 8, "details")
        thread = frame.builder.stack_slot(8, 8, "thread")
        with frame.when(long):
            frame.store(frame.call(POINTER, "PyEval_SaveThread"), thread)
        code = frame.call(INT32, KERNEL, *arguments, details)
        with frame.when(long):
            frame.call_void("PyEval_RestoreThread", frame.load(POINTER, thread))
        with frame.when(code.ne(0)):
            report = (
                frame.known(fail),
                frame.text("LL"),
                code.resized(INT64),
                details.convert("ptrtoint", INT64),
            )
            self._return(frame.call_variadic("PyObject_CallFunction", 2, *report))

    def _result(self, result: Result) -> Value:
        """A new reference, or null with an exception set."""
        frame = self._frame
        if isinstance(result, tuple | list):
            parts = [self._result(part) for part in result]
            layout = ("({})" if isinstance(result, tuple) else "[{}]").format("N" * len(parts))
            return frame.call_variadic("Py_BuildValue", 1, frame.text(layout), *parts)
        if isinstance(result, AsScalar):
            return frame.call(POINTER, "PyArray_Return", self._result(result.position))
        return frame.new_reference(frame.known(None) if result is None else self._objects[result])

    def _return(self, result: Value) -> None:
        for value in self._owned:
            self._frame.call_void("Py_DecRef", value)
        self._frame.builder.terminate(f"ret {result}")


def _any_overlap_in_a_file(pairs: list[tuple[int, int]], positions: list[int], *given: Array) -> bool:
    arrays = dict(zip(positions, given, strict=True))
    return any(may_overlap_in_a_file(arrays[j], arrays[k]) for j, k in pairs)


def _sources(result: Result) -> Iterable[Source]:
    if isinstance(result, tuple | list):
        return [source for part in result for source in _sources(part)]
    return [] if result is None or isinstance(result, int | AsScalar) else [result]
