"""LLVM's part: verifying, optimising and emitting a module."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from jittir.codegen.llvm import binding
from jittir.codegen.module import Module
from jittir.codegen.target import Target, resolve_target
from jittir.errors import InternalError
from jittir.options import Options


def object_code(module: Module, target: Target, options: Options) -> bytes:
    """A position-independent object that needs nothing but libc and libm."""
    with _optimized(module, target, options) as (machine, parsed):
        return bytes(machine.emit_object(parsed))


def assembly(module: Module, target: Target, options: Options) -> str:
    with _optimized(module, target, options) as (machine, parsed):
        return str(machine.emit_assembly(parsed))


def optimized_ir(module: Module, target: Target, options: Options) -> str:
    with _optimized(module, target, options) as (_, parsed):
        return str(parsed)


@contextmanager
def _optimized(module: Module, target: Target, options: Options) -> Iterator[tuple[Any, Any]]:
    """A target machine and the module for it. All is fresh, since LLVM's objects only ever grow."""
    foreign = target.architecture != resolve_target().architecture
    with (
        binding(all_targets=foreign) as llvm,
        llvm.create_context() as context,
        _target_machine(llvm, target) as machine,
        _verified(llvm, module, context) as parsed,
    ):
        with machine.target_data as layout:
            parsed.data_layout = str(layout)
        if options.llvm_opt and module.worth_optimizing:
            _optimize(llvm, machine, parsed, module)
        yield machine, parsed


def _target_machine(llvm: Any, target: Target) -> Any:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.baseline_cpu,
        features=target.features,
        opt=2,
        reloc="pic",
        codemodel="small",
        abiname="lp64d" if target.architecture == "riscv64" else "",
    )


@contextmanager
def _verified(llvm: Any, module: Module, context: Any) -> Iterator[Any]:
    """LLVM ends the process on invalid IR, and on a module that outlives its context."""
    with ExitStack() as owner:
        try:
            parsed = owner.enter_context(llvm.parse_assembly(module.text, context))
            parsed.verify()
        except RuntimeError as error:
            raise InternalError(f"invalid LLVM IR: {error}", module.text) from None
        yield parsed


def _optimize(llvm: Any, machine: Any, parsed: Any, module: Module) -> None:
    """The function pipeline of -O1: the least that llvmlite offers with loop-invariant code motion."""
    with llvm.create_pipeline_tuning_options(speed_level=1) as tuning:
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_unrolling = tuning.loop_interleaving = False
        with llvm.create_pass_builder(machine, tuning) as builder:
            passes = builder.getFunctionPassManager()
            try:
                passes.run(parsed.get_function(f"{module.symbol}_detail"), builder)
            finally:
                # The manager's `close` finds an empty `_dispose` first, and would leak every pass.
                llvm.NewPassManager._dispose(passes)
                passes.detach()
