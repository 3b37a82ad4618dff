"""The C functions around the compiled versions of one kernel, as LLVM IR.

k_dl ── the plan's checks ──┬─► k_jittir_call ─► the version for this CPU
k ──────────────────────────┘
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from itertools import accumulate

from jittir.aot.names import symbols_of
from jittir.aot.tensors import read_tensor
from jittir.calling.arguments import c_dtype
from jittir.calling.plan import Geometry, SizePlan, overlap_checks
from jittir.codegen.builder import Builder
from jittir.codegen.failure import MAX_DETAILS, Failure
from jittir.codegen.formulas import FormulaEmitter
from jittir.codegen.handwritten.cpu_level import CPU_LEVEL
from jittir.codegen.module import Module
from jittir.codegen.ssa import POINTER, Value
from jittir.codegen.target import Target
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64
from jittir.ir.func import Param, PrimFunc
from jittir.ir.index import Index, IndexVar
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

        def require(holds: Value, error: str, message: str) -> None:
            if not holds.literal:
                passed, failed = builder.block("ok"), builder.block("fail")
                builder.branch(holds, passed, failed, sure=True)
                builder.enter(failed)
                builder.terminate(f"ret i32 {self._code_of(Failure(error, (message,)))}")
                builder.enter(passed)

        arrays, values = [], []
        for param, argument in zip(parameters, arguments, strict=True):
            if isinstance(param, Buffer):
                arrays.append(read_tensor(formulas, argument, param, require))
                values.append(formulas.value(arrays[-1].address).convert("inttoptr", POINTER))
            else:
                formulas.bind(param, argument)
                values.append(argument)

        plan, _ = _planned(func, arrays)
        for condition, equation, *_ in plan.checks:
            buffer = equation.array.buffer
            what, declared = (
                ("byte strides", buffer.byte_strides) if equation.is_stride else ("shape", buffer.shape)
            )
            message = f"argument {buffer.name}: expected {what} {show_tuple(declared)}"
            require(formulas.holds(condition), "ValueError", message)
        formulas.define(plan.formulas)
        require(formulas.holds(), "ValueError", "a size overflows 64 bits")
        for buffers, condition in overlap_checks(arrays, func.body.writes):
            names = " and ".join([buffer.name for buffer in buffers])
            in_itself = f"argument {names}: is written, and its elements may overlap each other"
            message = f"arguments {names} overlap" if len(buffers) > 1 else in_itself
            require(formulas.unchecked(condition), "ValueError", message)

        values[len(func.params) :] = map(formulas.value, func.sizes)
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

    def _code_of(self, failure: Failure) -> int:
        if failure not in self.failures:
            self.failures.append(failure)
        return self.failures.index(failure) + 1

    def _renumbered(self, code: Value, failures: Sequence[Failure]) -> Value:
        """From the code of one version, which counts its own `failures`, to the code of the kernel."""
        codes = [0, *map(self._code_of, failures)]
        return code if codes == list(range(len(codes))) else _looked_up(code, codes)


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
