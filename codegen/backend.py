"""Runs LLVM on the text of a module: verifies it, optimises it and emits it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from jittir.codegen.llvm import binding
from jittir.codegen.module import Module
from jittir.codegen.target import Target, resolve_target
from jittir.errors import InternalError
from jittir.limits import MAX_OPTIMIZED_BLOCK
from jittir.options import Options

Form = Literal["object", "assembly", "llvm"]

_DEFINITION = re.compile(r"^(define .*) \{$", re.MULTILINE)


class TargetModule(NamedTuple):
    """LLVM IR to be linked with others, each of which may be for another CPU."""

    text: str
    target: Target
    optimize: bool = False


def object_code(module: Module, target: Target, options: Options) -> bytes:
    """An object for `runtime/linker.py`. It needs nothing but libc, libm and `runtime/services.py`."""
    if target.is_windows and target.runs_here:
        # LLVM's in-memory linkers abort on some relocations of COFF. This keeps Windows' calling convention.
        target = replace(target, triple=f"{target.triple}-elf")
    with _optimized(module, target, options) as (machine, parsed):
        return bytes(machine.emit_object(parsed))


def assembly(module: Module, target: Target, options: Options) -> str:
    with _optimized(module, target, options) as (machine, parsed):
        return str(machine.emit_assembly(parsed))


def optimized_ir(module: Module, target: Target, options: Options) -> str:
    with _optimized(module, target, options) as (_, parsed):
        return str(parsed)


def linked(parts: Sequence[TargetModule], public: Collection[str], target: Target, form: Form) -> bytes:
    """One module that exports only the symbols in `public`. `target` is the oldest CPU of the parts."""
    heading = f'source_filename = "jittir"\ntarget triple = "{target.triple}"'
    with (
        _binding_for(target) as llvm,
        llvm.create_context() as context,
        _target_machine(llvm, target, any(_has_a_huge_block(part.text) for part in parts)) as machine,
        _prepared(llvm, context, machine, heading, optimize=False) as whole,
    ):
        for part in parts:
            text = _DEFINITION.sub(rf'\1 "target-features"="{part.target.features}" {{', part.text)
            with (
                _target_machine(llvm, part.target) as own_machine,
                _prepared(llvm, context, own_machine, text, part.optimize) as parsed,
            ):
                whole.link_in(parsed)
        for value in (*whole.functions, *whole.global_variables):
            if not value.is_declaration and value.name not in public and value.linkage.name == "external":
                value.linkage = "internal"
        whole.verify()
        _drop_unused(llvm, machine, whole)
        if form == "object":
            return bytes(machine.emit_object(whole))
        return str(machine.emit_assembly(whole) if form == "assembly" else whole).encode()


@contextmanager
def _optimized(module: Module, target: Target, options: Options) -> Iterator[tuple[Any, Any]]:
    """A target machine and the module for it. Nothing is reused, since an LLVM context never frees memory."""
    is_huge = _has_a_huge_block(module.text)
    optimize = options.llvm_opt and module.worth_optimizing and not is_huge
    with (
        _binding_for(target) as llvm,
        llvm.create_context() as context,
        _target_machine(llvm, target, is_huge or module.is_glue) as machine,
        _prepared(llvm, context, machine, module.text, optimize) as parsed,
    ):
        yield machine, parsed


def _binding_for(target: Target) -> AbstractContextManager[Any]:
    return binding(all_targets=target.architecture != resolve_target().architecture)


def _has_a_huge_block(text: str) -> bool:
    return any(block.count("\n") > MAX_OPTIMIZED_BLOCK for block in text.split(":\n"))


def _target_machine(llvm: Any, target: Target, skip_optimizing: bool = False) -> Any:
    # The linker of the JIT on Windows may put code and constants more than 2 GB apart.
    is_far = target.triple.endswith("-elf")
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.baseline_cpu,
        features=target.features,
        opt=0 if skip_optimizing else 2,
        reloc="static" if is_far else "pic",
        codemodel="large" if is_far else "small",
        abiname="lp64d" if target.architecture == "riscv64" else "",
    )


@contextmanager
def _prepared(llvm: Any, context: Any, machine: Any, text: str, optimize: bool) -> Iterator[Any]:
    """The parsed module. LLVM aborts the process if a module is invalid or outlives its context."""
    with ExitStack() as owner:
        try:
            parsed = owner.enter_context(llvm.parse_assembly(text, context))
            parsed.verify()
        except RuntimeError as error:
            raise InternalError(f"invalid LLVM IR: {error}", text) from None
        with machine.target_data as layout:
            parsed.data_layout = str(layout)
        for function in list(parsed.functions) if optimize else ():
            # A single block is a wrapper, or too short to gain anything.
            if not function.is_declaration and len(list(function.blocks)) > 1:
                _optimize(llvm, machine, function)
        yield parsed


def _optimize(llvm: Any, machine: Any, function: Any) -> None:
    """The function pipeline of -O1: the least that llvmlite offers with loop-invariant code motion."""
    with _pass_builder(llvm, machine) as builder:
        _run_once(llvm, builder.getFunctionPassManager(), function, builder)


def _drop_unused(llvm: Any, machine: Any, module: Any) -> None:
    """Removes dead globals, and merges the constants that the versions of a kernel share."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_constant_merge_pass()
    with _pass_builder(llvm, machine) as builder:
        _run_once(llvm, passes, module, builder)


@contextmanager
def _pass_builder(llvm: Any, machine: Any) -> Iterator[Any]:
    with llvm.create_pipeline_tuning_options(speed_level=1) as tuning:
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_unrolling = tuning.loop_interleaving = False
        with llvm.create_pass_builder(machine, tuning) as builder:
            yield builder


def _run_once(llvm: Any, passes: Any, unit: Any, builder: Any) -> None:
    try:
        passes.run(unit, builder)
    finally:
        # The manager's `close` finds an empty `_dispose` first, and would leak every pass.
        if dispose := getattr(getattr(llvm, "NewPassManager", None), "_dispose", None):
            dispose(passes)
            passes.detach()
