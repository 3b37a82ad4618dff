"""The C functions around the compiled versions of one kernel, as LLVM IR.

k_dl ── the plan's checks ──┬─► k_jittir_call ─► the version for this CPU
k ──────────────────────────┘
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from itertools import accumulate

from jittir.aot.names import c_dtype, symbols_of
from jittir.calling.plan import Geometry, SizePlan, overlap_checks
from jittir.codegen.builder import Builder
from jittir.codegen.failure import MAX_DETAILS, Failure
from jittir.codegen.formulas import FormulaEmitter
from jittir.codegen.handwritten.cpu_level import CPU_LEVEL
from jittir.codegen.handwritten.dltensor import READ_TENSOR, Problem, dlpack_dtype
from jittir.codegen.module import Module
from jittir.codegen.ssa import POINTER, Value
from jittir.codegen.target import Target
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64
from jittir.ir.expr import Expr
from jittir.ir.func import Param, PrimFunc
from jittir.ir.index import Index, IndexVar
from jittir.ir.logic import TRUE
from jittir.ir.printer.messages import show_tuple


def sizes_from_caller(func: PrimFunc) -> list[IndexVar]:
    """The sizes that no shape or stride determines. The DLPack entry takes them as its last arguments."""

    def unknowns(count: int) -> list[Index]:
        return [IndexVar("measured").index for _ in range(count)]

    arrays = [Geometry(b, unknowns(len(b.shape)), unknowns(len(b.strides or ()))) for b in func.buffers]
    return _planned(func, arrays)[1]


def _planned(func: PrimFunc, arrays: Sequence[Geometry]) -> tuple[SizePlan, list[IndexVar]]:
    plan = SizePlan(
        {p: p.index if isinstance(p, IndexVar) else p for p in func.params if not isinstance(p, Buffer)}
    )
    plan.add(arrays)
    plan.finish()
    given = []
    for size in func.sizes:
        if size not in plan.formulas:
            given.append(size)
            plan.take_from_caller(size)
    return plan, given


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

    def tensors(self, target: Target) -> str:
        """Reads a `DLTensor` for each buffer, solves the sizes and checks everything before the call."""
        builder, func = Builder(), self._func
        parameters = (*func.params, *sizes_from_caller(func))
        arguments = _registers(builder, parameters)
        formulas = FormulaEmitter(builder, target)

        def require(condition: Expr, complaint: str) -> None:
            if not (holds := formulas.holds(condition)).literal:
                self._return_failure((~holds).resized(INT32), [Failure("ValueError", (complaint,))])

        arrays, passed = [], []
        for param, argument in zip(parameters, arguments, strict=True):
            if not isinstance(param, Buffer):
                formulas.bind(param, argument)
                passed.append(argument)
                continue
            address, *axes = self._read_tensor(param, argument)
            array = formulas.geometry(param, axes[::2], axes[1::2], address)
            if not param.strides:
                require(array.is_contiguous, f"argument {param.name}: expected C-contiguous strides")
                array = array._replace(strides=())
            arrays.append(array)
            passed.append(address.convert("inttoptr", POINTER))

        plan, _ = _planned(func, arrays)
        for condition, equation, *_ in plan.checks:
            buffer = equation.array.buffer
            what, declared = (
                ("byte strides", buffer.byte_strides) if equation.is_stride else ("shape", buffer.shape)
            )
            require(condition, f"argument {buffer.name}: expected {what} {show_tuple(declared)}")
        formulas.define(plan.formulas)
        require(TRUE, "a size overflows 64 bits")
        for buffers, condition in overlap_checks(arrays, func.body.writes):
            names = " and ".join([buffer.name for buffer in buffers])
            in_itself = f"argument {names}: is written, and its elements may overlap each other"
            require(condition, f"arguments {names} overlap" if len(buffers) > 1 else in_itself)

        values = [*passed[: len(func.params)], *map(formulas.value, func.sizes)]
        details = builder.stack_slot(8 * MAX_DETAILS, 8, "details")
        builder.terminate(f"ret {_call(builder, self._symbols.detailed, [*values, details])}")
        return _function(self._symbols.tensors, arguments, builder)

    def error(self) -> str:
        """Gives the message for a code. All lie in one string, since each pointer would need a relocation."""
        said = ["no error", *[str(failure.exception()) for failure in self.failures], "unknown error code"]
        texts = [text.encode(errors="backslashreplace") + b"\0" for text in said]
        builder = Builder()
        code = builder.register(INT32, "code")
        starts = accumulate(map(len, texts[:-1]), initial=0)
        start = _looked_up(code.intrinsic("umin", len(texts) - 1), list(starts)).resized(INT64)
        builder.terminate(f"ret {builder.offset(builder.constant_bytes(b''.join(texts)), start)}")
        return _function(self._symbols.error, [code], builder, "ptr")

    def _read_tensor(self, buffer: Buffer, tensor: Value) -> list[Value]:
        """The address of the data, then an extent and a byte stride for each axis."""
        builder, rank = tensor.builder, len(buffer.shape)
        fields = builder.stack_slot(8 * (1 + 2 * rank), 8, "fields")
        expected = [
            builder.constant(INT32, dlpack_dtype(buffer.dtype)),
            builder.constant(INT64, buffer.dtype.itemsize),
            builder.constant(INT32, rank),
        ]
        failures = [_tensor_failure(buffer, problem) for problem in Problem]
        self._return_failure(_call(builder, READ_TENSOR, [tensor, *expected, fields]), failures)
        addresses = [builder.offset(fields, builder.constant(INT64, 8 * k)) for k in range(1 + 2 * rank)]
        return [builder.define(INT64, f"load i64, {address}") for address in addresses]

    def _return_failure(self, code: Value, failures: Sequence[Failure]) -> None:
        builder = code.builder
        passed, failed = builder.block("ok"), builder.block("fail")
        builder.branch(code.eq(0), passed, failed, sure=True)
        builder.enter(failed)
        with builder.scope():
            builder.terminate(f"ret {self._renumbered(code, failures, is_failure=True)}")
        builder.enter(passed)

    def _renumbered(self, code: Value, failures: Sequence[Failure], is_failure: bool = False) -> Value:
        """Turn a position in `failures`, from 1, into the kernel's code. `is_failure` rules out 0."""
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
    }[problem]
    error = "TypeError" if problem == Problem.DTYPE else "ValueError"
    return Failure(error, (f"argument {buffer.name}: expected {expected}",))


def _registers(builder: Builder, params: Iterable[Param]) -> list[Value]:
    return [builder.register(POINTER if isinstance(p, Buffer) else c_dtype(p), p.name) for p in params]


def _call(builder: Builder, name: str, arguments: Sequence[Value]) -> Value:
    return builder.define(INT32, builder.call("i32", name, *arguments))


def _looked_up(position: Value, table: Sequence[int]) -> Value:
    builder = position.builder
    start = builder.constant_bytes(struct.pack(f"<{len(table)}i", *table))
    return builder.define(INT32, f"load i32, {builder.offset(start, position.resized(INT64) * 4)}")


def _function(name: str, arguments: Sequence[Value], builder: Builder, result: str = "signext i32") -> str:
    """The text of an exported function. RISC-V's calling convention needs the `signext`."""
    heading = f"define dso_local {result} @{name}({', '.join(map(str, arguments))}) nounwind {{"
    return "\n".join([heading, builder.text(), "}", *builder.declarations.values(), ""])
