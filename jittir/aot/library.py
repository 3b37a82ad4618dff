"""Exporting: each kernel is lowered once for each CPU level, wrapped in its C entries, and all are linked."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jittir.analysis.coverage import fully_written
from jittir.aot.description import Description
from jittir.aot.entries import Entries
from jittir.aot.files import replacing
from jittir.aot.header import header
from jittir.aot.names import check_name, symbols_of, why_not_a_c_name
from jittir.aot.requirements import size_checks
from jittir.aot.tools import archiver, linker, run_on_object
from jittir.calling.signature import Signature
from jittir.codegen.backend import Form, TargetModule, linked
from jittir.codegen.failure import MAX_DETAILS, Failure
from jittir.codegen.handwritten.cpu_level import CPU_LEVEL_IR
from jittir.codegen.handwritten.pool import MAX_THREADS, pool_ir
from jittir.codegen.module import Module, generate
from jittir.codegen.target import Target, export_targets
from jittir.ir.func import PrimFunc
from jittir.ir.reporting import reporting_bugs
from jittir.ir.stmt import PASS, seq
from jittir.limits import MAX_ARRAY_BYTES
from jittir.options import Options
from jittir.passes.pipeline import lower
from jittir.support.stack import deep_recursion, on_large_stack

_STATIC = (".a",)
_SHARED = (".so", ".dylib")
_SUFFIXES = (".o", ".obj", *_STATIC, *_SHARED, ".ll", ".s")


@on_large_stack
@deep_recursion()
def export_library(
    path: str | os.PathLike[str],
    functions: Mapping[str, tuple[PrimFunc, Options]],
    target: str | None,
    threads: int,
) -> None:
    """Write the functions, under their keys as C names, to one file and a header beside it."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"cannot tell what to write to {str(path)!r}: end it in {', '.join(_SUFFIXES)}")
    threads = min(Options().updated(target=target, threads=threads).threads or 1, MAX_THREADS)
    functions = _named(functions, path)
    targets = export_targets(_common_target(functions) if target is None else target)
    baseline, first = targets[0], next(iter(functions))
    tool = (
        archiver(baseline) if suffix in _STATIC else linker(baseline, threads) if suffix in _SHARED else None
    )

    parts = [TargetModule(text, baseline) for text in _shared_helpers(targets, threads)]
    for name, (func, options) in functions.items():
        for buffer in func.buffers:
            if (buffer.size.value or 0) * buffer.dtype.itemsize > MAX_ARRAY_BYTES:
                raise ValueError(f"the size of argument {buffer.name} in bytes overflows 64 bits")
        with reporting_bugs("exporting", func):
            parts += _kernel_parts(name, func, replace(options, threads=threads), targets)
    form: Form = "llvm" if suffix == ".ll" else "assembly" if suffix == ".s" else "object"
    code = linked(parts, {symbol for name in functions for symbol in symbols_of(name)}, baseline, form)
    if tool:
        code = run_on_object(tool, first, code, ["-lm"] * (suffix in _SHARED))
    text = header({name: func for name, (func, _) in functions.items()}, targets, threads)
    with replacing([path, path.with_suffix(".h")]) as (code_file, header_file):
        code_file.write_bytes(code)
        header_file.write_bytes(text.encode())


def _named(
    functions: Mapping[str, tuple[PrimFunc, Options]], path: Path
) -> Mapping[str, tuple[PrimFunc, Options]]:
    """Check the C names. A single function with a forbidden name, such as `main`, takes the file's."""
    if not functions:
        raise ValueError("there are no kernels to export")
    (name, first), *others = functions.items()
    stem = re.sub(r"[-. ]", "_", path.stem)
    if not others and name == first[0].name and why_not_a_c_name(name) and not why_not_a_c_name(stem):
        return {stem: first}
    for name in functions:
        check_name(name)
    [(symbol, count)] = Counter(symbol for name in functions for symbol in symbols_of(name)).most_common(1)
    if count > 1:
        raise ValueError(f"two kernels would define {symbol}; rename the one of that name")
    return functions


def _common_target(functions: Mapping[str, tuple[PrimFunc, Options]]) -> str | None:
    """The target that the kernels were compiled for, unless that is just this machine."""
    named = {options.target for _, options in functions.values()} - {"native", "host"}
    if len(named) > 1:
        raise ValueError("the kernels were compiled for different targets; give the one to export for")
    return next(iter(named), None)


def _shared_helpers(targets: Sequence[Target], threads: int) -> Iterator[str]:
    """The hand-written LLVM that the kernels of one object share. Linking drops what none of them calls."""
    if len(targets) > 1:
        yield CPU_LEVEL_IR
    if threads > 1:
        yield pool_ir(targets[0])


def _kernel_parts(
    name: str, func: PrimFunc, options: Options, targets: Sequence[Target]
) -> Iterator[TargetModule]:
    versions = [_version(name, func, options, target) for target in targets]
    for version, target in zip(versions, targets, strict=True):
        yield TargetModule(version.text, target, options.llvm_opt and version.worth_optimizing)

    baseline, entries = targets[0], Entries(name, func)
    yield TargetModule(entries.detailed(versions), baseline)
    described = _describe(name, func, entries.failures).encode()
    yield TargetModule(entries.plain(), baseline)
    yield TargetModule(entries.tensors(baseline), baseline)
    yield TargetModule(entries.error(), baseline)
    spelled = "\\" + described.hex("\\")
    yield TargetModule(
        f'@{symbols_of(name).description} = constant [{len(described)} x i8] c"{spelled}"', baseline
    )


def _version(name: str, func: PrimFunc, options: Options, target: Target) -> Module:
    options = replace(options, machine=target.machine)
    *_, lowered = lower(func, options).values()
    # The checks are added after the passes, which assume that they hold and would delete them.
    lowered = lowered.with_body(seq([*size_checks(lowered), lowered.body]))
    return generate(lowered, target, options, f"{name}_jittir_{re.sub(r'[^A-Za-z0-9]', '_', target.cpu)}")


def _describe(name: str, func: PrimFunc, failures: Sequence[Failure]) -> Description:
    signature = Signature(func)
    overwritten = fully_written(func) - func.body.free
    return Description(
        name=name,
        entry=symbols_of(name).detailed,
        details=MAX_DETAILS,
        signature=PrimFunc(name, func.params, PASS, func.sizes).script(),
        written=sorted(signature.written),
        optional=sorted(signature.optional),
        overwritten=[k for k, buffer in signature.buffers.items() if buffer.storage in overwritten],
        failures=[(failure.error, failure.message) for failure in failures],
    )
