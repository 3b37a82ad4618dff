"""The C functions around the compiled versions of one kernel, as LLVM IR.

k_dl ── checks ──┬─► k_jittir_call ── by CPU ─► a version
k ───────────────┘
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from itertools import accumulate, combinations

from jittir.aot.names import c_dtype, symbols_of
from jittir.aot.solving import Solver
from jittir.calling.sizes import show_tuple
from jittir.codegen.builder import Builder
from jittir.codegen.failure import MAX_DETAILS, Failure
from jittir.codegen.handwritten.cpu_level import CPU_LEVEL
from jittir.codegen.handwritten.dltensor import READ_TENSOR, Field, Problem, dlpack_dtype
from jittir.codegen.module import Module
from jittir.codegen.ssa import POINTER, Value
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import BOOL, INT32, INT64
from jittir.ir.func import Param, PrimFunc


class Entries:
    """Each method gives the text of a module. They share one numbering of failures, so `error` goes last."""

    def __init__(self, name: str, func: PrimFunc) -> None:
        self._symbols = symbols_of(name)
        self._func = func
        self.failures: list[Failure] = []
        """The meaning of each code, from 1."""

    def detailed(self, versions: Sequence[Module]) -> str:
        """`versions` is one module, or one for each CPU level."""
        builder = Builder()
        arguments = _registers(builder, (*self._func.params, *self._func.sizes))
        arguments.append(builder.register(POINTER, "details"))
        for level, version in enumerate(versions):
            later = builder.block("later")
            if level < len(versions) - 1:
                chosen = builder.block("chosen")
                found = builder.pure(INT32, builder.call("i32", CPU_LEVEL))
                builder.branch(found.eq(level), chosen, later)
                builder.enter(chosen)
            with builder.scope():
                code = _call(builder, f"{version.symbol}_detail", arguments)
                builder.terminate(f"ret {self._renumbered(code, version.failures)}")
            builder.enter(later)
        return _function(self._symbols.detailed, arguments, builder)

    def plain(self) -> str:
        builder = Builder()
        arguments = _registers(builder, (*self._func.params, *self._func.sizes))
        details = builder.stack_slot(8 * MAX_DETAILS, 8, "details")
        builder.terminate(f"ret {_call(builder, self._symbols.detailed, [*arguments, details])}")
        return _function(self._symbols.plain, arguments, builder)

    def tensors(self, solver: Solver, solve: Module) -> str:
        builder, func = Builder(), self._func
        parameters = (*func.params, *solver.given)
        arguments = _registers(builder, parameters)
        passed = dict(zip(map(id, parameters), arguments, strict=True))
        fields = [self._read_tensor(buffer, passed[id(buffer)]) for buffer in func.buffers]

        details = builder.stack_slot(8 * MAX_DETAILS, 8, "details")
        solved = builder.stack_slot(8 * len(func.sizes), 8, "sizes")
        known = [passed[id(param)] for param in (*solver.scalars, *solver.given)]
        for buffer, own in zip(func.buffers, fields, strict=True):
            known += [_word(own, Field.AXES + 2 * axis) for axis in range(len(buffer.shape))]
            known += [_word(own, Field.AXES + 2 * axis + 1) for axis in range(len(buffer.strides or ()))]
        self._return_failure(
            _call(builder, f"{solve.symbol}_detail", [solved, *known, details]), solve.failures
        )

        for (left, one), (right, other) in combinations(zip(func.buffers, fields, strict=True), 2):
            if left.storage in func.body.writes or right.storage in func.body.writes:
                overlap = Failure("ValueError", (f"arguments {left.name} and {right.name} overlap",))
                self._return_failure(_overlaps(one, other).resized(INT32), [overlap])

        for buffer, own in zip(func.buffers, fields, strict=True):
            passed[id(buffer)] = _word(own, Field.DATA).convert("inttoptr", POINTER)
        values = [passed[id(param)] for param in func.params]
        values += [_word(solved, k) for k in range(len(func.sizes))]
        builder.terminate(f"ret {_call(builder, self._symbols.detailed, [*values, details])}")
        return _function(self._symbols.tensors, arguments, builder)

    def error(self) -> str:
        """Offsets into one string, since a table of pointers would cost a relocation each."""
        said = ["no error", *[str(failure.exception()) for failure in self.failures], "unknown error code"]
        texts = [text.encode(errors="backslashreplace") + b"\0" for text in said]
        builder = Builder()
        code = builder.register(INT32, "code")
        starts = accumulate(map(len, texts[:-1]), initial=0)
        start = _looked_up(code.intrinsic("umin", len(texts) - 1), list(starts)).resized(INT64)
        builder.terminate(f"ret {builder.offset(builder.constant_bytes(b''.join(texts)), start)}")
        return _function(self._symbols.error, [code], builder, "ptr")

    def _read_tensor(self, buffer: Buffer, tensor: Value) -> Value:
        builder, rank = tensor.builder, len(buffer.shape)
        fields = builder.stack_slot(8 * (Field.AXES + 2 * rank), 8, "fields")
        expected = [
            builder.constant(INT32, dlpack_dtype(buffer.dtype)),
            builder.constant(INT64, buffer.dtype.itemsize),
            builder.constant(INT32, rank),
            builder.constant(BOOL, not buffer.strides),
        ]
        failures = [_tensor_failure(buffer, problem) for problem in Problem]
        self._return_failure(_call(builder, READ_TENSOR, [tensor, *expected, fields]), failures)
        return fields

    def _return_failure(self, code: Value, failures: Sequence[Failure]) -> None:
        builder = code.builder
        passed, failed = builder.block("ok"), builder.block("fail")
        builder.branch(code.eq(0), passed, failed, sure=True)
        builder.enter(failed)
        with builder.scope():
            builder.terminate(f"ret {self._renumbered(code, failures, is_failure=True)}")
        builder.enter(passed)

    def _renumbered(self, code: Value, failures: Sequence[Failure], is_failure: bool = False) -> Value:
        """From a code that counts `failures` to one that counts all of the kernel's."""
        self.failures += [failure for failure in failures if failure not in self.failures]
        codes = [self.failures.index(failure) + 1 for failure in failures]
        shift = codes[0] - 1 if codes and is_failure else 0
        if codes == list(range(shift + 1, shift + 1 + len(codes))):
            return code + shift if shift else code
        return _looked_up(code, [0, *codes])


def _tensor_failure(buffer: Buffer, problem: Problem) -> Failure:
    dtype = buffer.dtype
    expected = {
        Problem.NULL: "a tensor, got a null pointer",
        Problem.DEVICE: "CPU memory",
        Problem.DTYPE: f"a dtype of {dtype.itemsize} bytes" if dtype.kind == "opaque" else f"dtype {dtype}",
        Problem.RANK: f"rank {len(buffer.shape)}, with shape {show_tuple(buffer.shape)}",
        Problem.EXTENTS: "a shape that is not negative and fits in memory",
        Problem.STRIDES: "C-contiguous strides",
    }[problem]
    error = "TypeError" if problem == Problem.DTYPE else "ValueError"
    return Failure(error, (f"argument {buffer.name}: expected {expected}",))


def _registers(builder: Builder, params: Iterable[Param]) -> list[Value]:
    return [builder.register(POINTER if isinstance(p, Buffer) else c_dtype(p), p.name) for p in params]


def _call(builder: Builder, name: str, arguments: Sequence[Value]) -> Value:
    return builder.define(INT32, builder.call("i32", name, *arguments))


def _word(array: Value, position: int) -> Value:
    builder = array.builder
    return builder.define(INT64, f"load i64, {builder.offset(array, builder.constant(INT64, 8 * position))}")


def _looked_up(position: Value, table: Sequence[int]) -> Value:
    builder = position.builder
    start = builder.constant_bytes(struct.pack(f"<{len(table)}i", *table))
    return builder.define(INT32, f"load i32, {builder.offset(start, position.resized(INT64) * 4)}")


def _overlaps(one: Value, other: Value) -> Value:
    def starts_before_end(first: Value, second: Value) -> Value:
        return _word(first, Field.START).as_unsigned() < _word(second, Field.STOP)

    return starts_before_end(one, other) & starts_before_end(other, one)


def _function(name: str, arguments: Sequence[Value], builder: Builder, result: str = "signext i32") -> str:
    """RISC-V's callers count on an `int` that comes back sign-extended."""
    heading = f"define dso_local {result} @{name}({', '.join(map(str, arguments))}) nounwind {{"
    return "\n".join([heading, builder.text(), "}", *builder.declarations.values(), ""])
