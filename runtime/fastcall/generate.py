"""The entry from top to bottom: match the call, solve its sizes, allocate, run, and build the result.

Until outputs are allocated nothing is changed, so a mismatch can hand the call on untouched.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from operator import mul, or_

import numpy as np

from jittir.calling.arguments import Array
from jittir.calling.memory_maps import files_by_map_id
from jittir.calling.overlap import may_overlap_in_a_file
from jittir.calling.plan import SizePlan, overlap_checks
from jittir.codegen.failure import MAX_DETAILS
from jittir.codegen.formulas import FormulaEmitter
from jittir.codegen.polling import INTERRUPTED
from jittir.codegen.ssa import POINTER, Value
from jittir.codegen.target import resolve_target
from jittir.cost.tuning import current_tuning
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64
from jittir.ir.expr import Expr, Var
from jittir.ir.func import Param, declared_dtype
from jittir.ir.index import Index, IndexVar, product
from jittir.limits import MAX_ARRAY_BYTES
from jittir.runtime.allocation import ALIGNMENT
from jittir.runtime.fastcall.abi import FieldOffset
from jittir.runtime.fastcall.arrays import (
    allocate,
    find_owner,
    has_foreign_memory,
    read_geometry,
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
from jittir.runtime.fastcall.objects import fetch, require_guards, require_keywords, unbox
from jittir.runtime.strides import with_chain

KERNEL = "kernel"
"""The name under which the entry imports the code that it calls."""


def emit_entry(frame: EntryFrame, spec: EntrySpec, fail: Callable[[int, int], object]) -> None:
    """`fail` is called with the kernel's error code and the address of its details, and raises."""
    _Generator(frame, spec).emit(fail)


class _Generator:
    def __init__(self, frame: EntryFrame, spec: EntrySpec) -> None:
        self._frame, self._spec, self._func = frame, spec, spec.func
        self._formulas = FormulaEmitter(frame.builder, resolve_target())
        self._scalars: dict[IndexVar | Var, Index | Expr] = {}
        self._symbols = list(self._func.sizes)
        self._objects: dict[int | Source, Value] = {}
        """The Python objects: parameters by their position, and other parts of the result by source."""
        self._passed: dict[int, Value] = {}
        """What the kernel gets for each parameter."""

    def emit(self, fail: Callable[[int, int], object]) -> None:
        frame = self._frame
        self._match_form()
        apart = self._match_arrays(self._match_objects())
        for condition in self._spec.conditions:
            self._require(condition)
        if not self._spec.writes_foreign_memory:
            for k in {k: None for pair in apart for k in pair if self._writes(self._func.params[k])}:
                frame.require(~has_foreign_memory(frame, self._objects[k]))
        outputs = self._plan_outputs()
        symbols = [self._formulas.value(symbol) for symbol in self._symbols]
        long = may_be_long(frame, self._formulas, self._func)
        frame.require(self._formulas.holds())
        frame.settle()

        self._hold_borrowed()
        if apart and self._spec.writes_foreign_memory:
            self._decline_maps_of_one_file(apart)
        for k, (shape, size, output) in outputs.items():
            self._objects[k] = array = allocate(frame, shape, size, output)
            frame.leave_if_null(array)
            frame.hold(array)
            self._passed[k] = frame.load(POINTER, array, FieldOffset.DATA)
        self._run([self._passed[k] for k in range(len(self._func.params))] + symbols, long, fail)
        frame.leave(self._result(self._spec.result))

    def _match_form(self) -> None:
        frame, spec = self._frame, self._spec
        frame.require(frame.count.eq(spec.positional))
        frame.require(frame.keywords.compare("ne" if spec.keywords else "eq", frame.null))
        frame.settle()
        if spec.keywords:
            require_keywords(frame, spec.keywords)
        require_guards(frame, spec.guards)

    def _match_objects(self) -> dict[int, Buffer]:
        """Check types and array headers, and unbox scalars. Gives the passed buffers, with their strides."""
        frame, parameters = self._frame, self._spec.parameters
        for k, given in enumerate(parameters):
            if not isinstance(given, NewArray):
                self._objects[k] = fetch(frame, given.source)
                frame.require_type(
                    self._objects[k], np.ndarray if isinstance(given, GivenArray) else given.kind
                )
        for source in _sources(self._spec.result):
            self._objects[source] = fetch(frame, source)
        frame.settle()
        buffers = {}
        for k, (param, given) in enumerate(zip(self._func.params, parameters, strict=True)):
            if isinstance(given, GivenScalar) == isinstance(param, Buffer):
                raise UnsupportedError("arrays and scalars are not converted to each other natively")
            if isinstance(given, GivenScalar) and not isinstance(param, Buffer):
                dtype = declared_dtype(param)
                self._passed[k] = unbox(frame, self._objects[k], given.kind, dtype)
                self._scalars[param] = self._formulas.bind(param, self._passed[k])
            elif isinstance(given, GivenArray) and isinstance(param, Buffer):
                assert given.dtype.itemsize == param.dtype.itemsize and not given.dtype.hasobject
                buffers[k], symbols = (param, []) if given.chain is None else with_chain(param, given.chain)
                self._symbols += symbols
                if given.flipped:  # numpy's flag for contiguity knows nothing of the flip.
                    buffers[k] = replace(buffers[k], strides=buffers[k].byte_strides)
                require_header(frame, self._objects[k], buffers[k], given.dtype, written=self._writes(param))
        frame.settle()
        return buffers

    def _writes(self, param: Param) -> bool:
        return isinstance(param, Buffer) and param.storage in self._func.body.writes

    def _require(self, condition: Expr) -> None:
        self._frame.require(self._formulas.holds(condition))

    def _match_arrays(self, buffers: dict[int, Buffer]) -> list[tuple[int, int]]:
        """Emit the plan for the call. Gives the positions of the pairs of arrays that must not overlap."""
        given = {k: p for k, p in enumerate(self._spec.parameters) if isinstance(p, GivenArray)}
        arrays = []
        for k, buffer in buffers.items():
            self._passed[k], shape, strides = read_geometry(
                self._frame, self._objects[k], buffer, given[k].flipped
            )
            arrays.append(
                self._formulas.geometry(buffer, shape, strides, self._passed[k].convert("ptrtoint", INT64))
            )
        plan = SizePlan(self._scalars)
        plan.add(arrays)
        plan.finish()
        self._formulas.define(plan.formulas)
        for condition in plan.conditions:
            self._require(condition)
        for _, condition in overlap_checks(arrays, self._func.body.writes):
            self._frame.require(self._formulas.unchecked(condition))
        for k, buffer in buffers.items():
            if (chain := given[k].chain) is not None:
                self._require_no_denser(buffer, chain)
        return [pair for pair in combinations(buffers, 2) if any(self._writes(buffers[k]) for k in pair)]

    def _decline_maps_of_one_file(self, pairs: list[tuple[int, int]]) -> None:
        """Addresses do not show that overlap. Python can tell, but is slow, so it is asked last."""
        frame = self._frame
        arrays = {k: self._objects[k] for pair in pairs for k in pair}
        foreign = {k: has_foreign_memory(frame, array) for k, array in arrays.items()}
        with frame.when(reduce(or_, [foreign[j] & foreign[k] for j, k in pairs])):
            owners, mapped = {}, {}
            for k, array in arrays.items():
                owners[k], is_map = find_owner(frame, array)
                mapped[k] = foreign[k] & is_map
            doubts = [(mapped[j] | mapped[k]) & owners[j].ne(owners[k]) for j, k in pairs]
            with frame.when(reduce(or_, doubts)):
                files = {k: self._known_file(owner) for k, owner in owners.items()}
                for n, (j, k) in enumerate(pairs):
                    doubts[n] &= files[j].eq(files[k]) | files[j].eq(frame.null) | files[k].eq(frame.null)
                with frame.when(reduce(or_, doubts)):
                    self._decline_if(partial(_any_overlap_in_a_file, pairs, list(arrays)), arrays.values())

    def _known_file(self, owner: Value) -> Value:
        """Null unless `owner` is a map whose file Python has looked up before."""
        frame = self._frame
        key = frame.call(POINTER, "PyLong_FromVoidPtr", owner)
        frame.leave_if_null(key)
        file = frame.call(POINTER, "PyDict_GetItem", frame.known(files_by_map_id), key)
        frame.call_void("Py_DecRef", key)
        return file

    def _decline_if(self, test: Callable[..., bool], arguments: Iterable[Value]) -> None:
        frame = self._frame
        answer = frame.call_variadic(
            "PyObject_CallFunctionObjArgs", 1, frame.known(test), *arguments, frame.null
        )
        frame.leave_if_null(answer)
        frame.call_void("Py_DecRef", answer)
        with frame.when(answer.eq(frame.known(True))):
            frame.decline()

    def _require_no_denser(self, buffer: Buffer, chain: tuple[int, ...]) -> None:
        """Decline an array with more dense axes than `chain`: it fits, but a faster variant exists."""
        value = self._formulas.value
        dense = product([buffer.dtype.itemsize, *[buffer.shape[axis] for axis in chain]])
        for axis, (extent, stride) in enumerate(zip(buffer.shape, buffer.byte_strides, strict=True)):
            if axis not in chain:
                step = value(stride)
                if self._spec.flips:
                    step = (step >= -current_tuning().flipped_step_bytes).select(abs(step), step)
                self._frame.require(step.ne(value(dense)) | (value(extent) <= 1))

    def _plan_outputs(self) -> dict[int, tuple[list[Value], Value, NewArray]]:
        """The shape and the size in bytes of each array to allocate."""
        plans = {}
        for k, (param, output) in enumerate(zip(self._func.params, self._spec.parameters, strict=True)):
            if isinstance(output, NewArray) and isinstance(param, Buffer):
                assert output.dtype.itemsize == param.dtype.itemsize and not output.dtype.hasobject
                if param.strides:
                    raise UnsupportedError("an output with declared strides is not allocated natively")
                shape = [self._formulas.value(extent) for extent in param.shape]
                self._require(self._formulas.geometry(param, shape).is_addressable)
                size = reduce(mul, shape, self._frame.integer(param.dtype.itemsize))
                self._frame.require(size <= MAX_ARRAY_BYTES - ALIGNMENT)
                plans[k] = shape, size, output
        return plans

    def _hold_borrowed(self) -> None:
        """Take references to what came from a dict, a cell or a list, which another thread may empty."""
        for key, value in self._objects.items():
            given = self._spec.parameters[key] if isinstance(key, int) else key
            source = given.source if isinstance(given, GivenArray) else given
            if not isinstance(source, Argument | Constant | GivenScalar):
                self._frame.hold(self._frame.new_reference(value))

    def _run(self, arguments: list[Value], long: Value, fail: Callable[[int, int], object]) -> None:
        frame = self._frame
        details = frame.builder.stack_slot(8 * MAX_DETAILS, 8, "details")
        if long.literal is None:
            saved = frame.builder.stack_slot(8, 8, "thread")
            with frame.when(long):
                frame.store(frame.call(POINTER, "PyEval_SaveThread"), saved)
            code = frame.call(INT32, KERNEL, *arguments, details)
            with frame.when(long):
                frame.call_void("PyEval_RestoreThread", frame.load(POINTER, saved))
        else:
            thread = frame.call(POINTER, "PyEval_SaveThread") if long.literal else None
            code = frame.call(INT32, KERNEL, *arguments, details)
            if thread is not None:
                frame.call_void("PyEval_RestoreThread", thread)
        with frame.when(code.ne(0)):
            self._fail(code, details, fail)

    def _fail(self, code: Value, details: Value, fail: Callable[[int, int], object]) -> None:
        frame, errors = self._frame, self._spec.declined_errors
        if errors is None:
            errors = tuple([each.error for each in self._spec.entry.failures if each.error != INTERRUPTED])
        if tests := [
            code.eq(k) for k, each in enumerate(self._spec.entry.failures, 1) if each.error in errors
        ]:
            with frame.when(reduce(or_, tests)):
                frame.decline()
        report = frame.known(fail), frame.text("LL"), code.resized(INT64), details.convert("ptrtoint", INT64)
        frame.leave(frame.call_variadic("PyObject_CallFunction", 2, *report))

    def _result(self, result: Result) -> Value:
        """A new reference, or null with an exception set."""
        frame = self._frame
        if isinstance(result, tuple | list):
            parts = [self._result(part) for part in result]
            layout = ("({})" if isinstance(result, tuple) else "[{}]").format("N" * len(parts))
            return frame.call_variadic("Py_BuildValue", 1, frame.text(layout), *parts)
        if isinstance(result, dict):
            parts = [each for key, part in result.items() for each in (frame.known(key), self._result(part))]
            return frame.call_variadic("Py_BuildValue", 1, frame.text(f"{{{'ON' * len(result)}}}"), *parts)
        if isinstance(result, AsScalar):
            return frame.call(POINTER, "PyArray_Return", self._result(result.position))
        return frame.new_reference(frame.known(None) if result is None else self._objects[result])


def _any_overlap_in_a_file(pairs: list[tuple[int, int]], positions: list[int], *given: Array) -> bool:
    arrays = dict(zip(positions, given, strict=True))
    return any(may_overlap_in_a_file(arrays[j], arrays[k]) for j, k in pairs)


def _sources(result: Result) -> Iterable[Source]:
    if isinstance(result, dict):
        return _sources(list(result.values()))
    if isinstance(result, tuple | list):
        return [source for part in result for source in _sources(part)]
    return [] if result is None or isinstance(result, int | AsScalar) else [result]
