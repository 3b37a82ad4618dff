"""The code of one call from numba to a kernel:

    solve the sizes and check the arguments, by the plan for the call
    if a size or a scalar is wrong:   ask Python for the error, or else for the shapes of the outputs
    allocate the outputs
    if the arrays lie as declared and are disjoint:   enter the kernel's machine code, without the GIL
    else:                                             make the call in Python

numba compiles only this glue, never the kernel.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from numba.core import cgutils, types
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import from_dtype

from jittir.calling.arguments import numpy_dtype
from jittir.cost.tuning import current_tuning
from jittir.driver.family import Family
from jittir.interop.numba_bridge import DETAILS, ENTRY_VARIABLE, RESULT, Bridge, PendingError
from jittir.interop.numba_plan import WORD, emit_plan
from jittir.interop.numba_prange import call_python, propagate_errors_of
from jittir.ir.buffer import Buffer
from jittir.ir.func import declared_dtype
from jittir.runtime.allocation import ALIGNMENT


class CallEmitter:
    def __init__(self, context: Any, builder: Any, family: Family, bridge: Bridge, typed: list[Any]) -> None:
        self._context = context
        self._builder = builder
        self._family = family
        self._func = family.func
        self._buffers = family.signature.buffers
        self._bridge = bridge
        self._types = typed
        """numba's type for each parameter."""
        self._frame = cgutils.alloca_once(builder, WORD, bridge.offsets[-1])
        self._values: dict[int, Any] = {}
        self._allocated: list[int] = []
        self._conditions: list[Any] = []
        """Unless all hold, Python has to check the arguments."""

    def emit(self, given: dict[int, Any]) -> list[Any]:
        """Call with these arguments, by position. Returns the outputs that were left out."""
        builder = self._builder
        self._values.update(given)
        scalars = {k: self._scalar(k) for k in given if k not in self._buffers}
        arrays = {k: (self._array(k), self._types[k]) for k in sorted(given) if k in self._buffers}
        is_valid, is_direct, sizes, shapes = emit_plan(self._context, builder, self._func, scalars, arrays)
        is_valid = reduce(builder.and_, self._conditions, is_valid)
        if shapes:
            self._allocate(shapes, is_valid)
        propagate_errors_of(self._context.active_code_library)
        with builder.if_else(builder.and_(is_valid, is_direct), likely=True) as (directly, in_python):
            with directly:
                passed = [scalars[k] if k in scalars else self._array(k).data for k in sorted(self._values)]
                self._enter([*passed, *sizes])
            with in_python:
                self._describe_arguments()
                self._ask("run")
        return [self._values[k] for k in shapes]

    def _scalar(self, position: int) -> Any:
        """The argument as the C entry takes it."""
        builder, dtype = self._builder, declared_dtype(self._func.params[position])
        value, source = self._values[position], self._types[position]
        if dtype.kind == "float" and dtype.bits == 16:  # numba has no such type.
            self._conditions.append(cgutils.false_bit)
            return cgutils.ir.IntType(16)(0)
        target = types.uint8 if dtype.kind == "bool" else from_dtype(numpy_dtype(dtype))
        result = self._context.cast(builder, value, source, target)
        if dtype.kind == "float":
            # An infinity may be a finite value that overflowed in the cast. Python can tell.
            infinities = [result.type(float("inf")), result.type(float("-inf"))]
            self._conditions += [builder.fcmp_unordered("!=", result, each) for each in infinities]
        elif source != types.boolean:
            low, high = dtype.limits
            compare = builder.icmp_signed if source.signed else builder.icmp_unsigned
            self._conditions.append(compare(">=", value, value.type(max(low, source.minval))))
            self._conditions.append(compare("<=", value, value.type(min(high, source.maxval))))
        return result

    def _allocate(self, shapes: dict[int, list[Any]], is_valid: Any) -> None:
        builder = self._builder
        for k, shape in shapes.items():
            self._store(self._bridge.offsets[k] + 1, shape)
        with cgutils.if_unlikely(builder, builder.not_(is_valid)):
            self._describe_arguments()
            self._ask("measure")
        for k, shape in shapes.items():
            start = self._bridge.offsets[k] + 1
            extents = [builder.load(self._word(start + axis)) for axis in range(len(shape))]
            self._values[k] = self._new_array(self._buffers[k], self._types[k], extents)
            self._allocated.append(k)

    def _new_array(self, buffer: Buffer, typed: Any, extents: list[Any]) -> Any:
        context, builder, itemsize = self._context, self._builder, buffer.dtype.itemsize
        strides: list[Any] = []
        size = WORD(itemsize)
        for extent in reversed(extents):
            strides.insert(0, size)
            size = builder.mul(size, extent)
        large = WORD(current_tuning().aligned_array_bytes)
        alignment = builder.select(
            builder.icmp_signed("<", size, large), cgutils.int32_t(16), cgutils.int32_t(ALIGNMENT)
        )
        memory = context.nrt.meminfo_alloc_aligned_unchecked(builder, size, alignment)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
            self._release_outputs()
            context.call_conv.return_user_exc(builder, MemoryError, (f"cannot allocate {buffer.name}",))
        data = context.nrt.meminfo_data(builder, memory)
        if self._family.needs_zeroing(buffer):
            cgutils.memset(builder, data, size, 0)
        array = context.make_array(typed)(context, builder)
        data = builder.bitcast(data, array.data.type)
        populate_array(array, data, extents, strides, itemsize, memory)
        return array._getvalue()

    def _enter(self, arguments: list[Any]) -> None:
        """Call the machine code. Python gives its address once in each process, and a global keeps it."""
        builder, module = self._builder, self._builder.module
        known = cgutils.add_global_variable(module, WORD, module.get_unique_name(ENTRY_VARIABLE))
        known.linkage, known.initializer = "internal", WORD(0)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load_atomic(known, "acquire", 8))):
            self._ask("load")
            builder.store_atomic(builder.load(self._word(RESULT)), known, "release", 8)
        arguments = [*arguments, self._word(DETAILS)]
        entry_type = cgutils.ir.FunctionType(cgutils.int32_t, [argument.type for argument in arguments])
        entry = builder.inttoptr(builder.load_atomic(known, "acquire", 8), entry_type.as_pointer())
        code = builder.call(entry, arguments)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, code)):
            self._store(RESULT, [builder.sext(code, WORD)])
            self._ask("explain")

    def _ask(self, step: str) -> None:
        """Run this method of the bridge, holding the GIL, and raise what it reports."""
        context, builder = self._context, self._builder
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        name = python.string_from_string(context.insert_const_string(builder.module, step))
        address = python.long_from_ssize_t(builder.ptrtoint(self._frame, WORD))
        answer = call_python(python, self._bridge, [name, address])
        broke = cgutils.is_null(builder, answer)
        failed = builder.icmp_unsigned("!=", answer, python.borrow_none())
        python.decref(answer)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, broke):
            self._release_outputs()
            context.call_conv.return_exc(builder)
        with cgutils.if_unlikely(builder, failed):
            self._release_outputs()
            context.call_conv.return_user_exc(builder, PendingError, ())

    def _describe_arguments(self) -> None:
        """Write the arguments into the frame, where the bridge reads them."""
        builder = self._builder
        for k, value in self._values.items():
            start = self._bridge.offsets[k]
            if k in self._buffers:
                array = self._array(k)
                shape, strides = (
                    cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides)
                )
                self._store(start, [builder.ptrtoint(array.data, WORD), *shape, *strides])
            else:
                stored = self._context.get_value_as_data(builder, self._types[k], value)
                builder.store(stored, builder.bitcast(self._word(start), stored.type.as_pointer()))

    def _release_outputs(self) -> None:
        for k in self._allocated:
            self._context.nrt.decref(self._builder, self._types[k], self._values[k])

    def _array(self, position: int) -> Any:
        make = self._context.make_array(self._types[position])
        return make(self._context, self._builder, self._values[position])

    def _word(self, offset: int) -> Any:
        return self._builder.gep(self._frame, [WORD(offset)])

    def _store(self, offset: int, words: list[Any]) -> None:
        for k, word in enumerate(words):
            self._builder.store(word, self._word(offset + k))
