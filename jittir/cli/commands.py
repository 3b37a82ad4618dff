"""What each command does with its flags."""

from __future__ import annotations

import argparse
import difflib
import os
from collections.abc import Callable, Mapping
from itertools import pairwise
from types import MappingProxyType

from jittir.aot.names import check_name
from jittir.cli.examples import example_arguments
from jittir.cli.flags import chosen_options
from jittir.cli.programs import LoadedProgram, open_program
from jittir.cli.running import run_function, run_kernel
from jittir.cli.specs import is_spec, typical_sizes
from jittir.ir.func import PrimFunc
from jittir.kernel import Kernel
from jittir.options import Options
from jittir.passes.pipeline import PIPELINE
from jittir.runtime import cache

_STAGES = ("input", *[step.name for step in PIPELINE])


def _compile(flags: argparse.Namespace) -> None:
    from jittir.aot.library import export_library  # The other commands start faster without it.

    inputs: list[tuple[str, list[str]]] = [(flags.input, [])]
    for word in flags.words:
        if is_spec(word):
            inputs[-1][1].append(word)
        else:
            inputs.append((word, []))
    if len(flags.name) not in (0, len(inputs)):
        raise ValueError(f"give --name once for each input: {len(inputs)} inputs, {len(flags.name)} names")
    for name in flags.name:
        check_name(name)
    loaded = [_load(flags, source, specs) for source, specs in inputs]
    if len(inputs) > 1:
        flags.subject = "jittir"
    functions = dict(zip(flags.name or [func.name for func, _ in loaded], loaded, strict=True))
    if len(functions) < len(loaded):
        raise ValueError("two inputs have the same name; give each a --name of its own")
    export_library(flags.output, functions, flags.target, flags.threads or 1)


def _show(flags: argparse.Namespace) -> None:
    if flags.passes:
        print("\n".join(_STAGES))
        return
    if flags.diff and flags.input == "-" and os.path.isfile(flags.diff):
        flags.input, flags.diff = flags.diff, ""  # As in `show --diff FILE`.
    steps = [] if flags.diff is None else _steps(flags.diff)
    after = flags.after and _stage(flags.after)
    func, options = _load(flags, flags.input, flags.words)
    if after == "input":
        print(func.script(), end="")
        return
    kernel = Kernel(func, options)

    def lines(stage: str) -> list[str]:
        return (func.script() if stage == "input" else kernel.script(stage)).splitlines(keepends=True)

    if flags.diff is not None:
        changes = [line for a, b in steps for line in difflib.unified_diff(lines(a), lines(b), a, b)]
        text = "".join(changes) or "no change"
    elif flags.llvm or flags.asm:
        text = kernel.llvm_ir() if flags.llvm else kernel.asm()
    else:
        text = kernel.explain() if flags.explain else kernel.script(after)
    print(text.rstrip("\n"))


def _run(flags: argparse.Namespace) -> None:
    program = _open(flags, flags.input)
    if isinstance(program.source, PrimFunc):
        func, options = program.load([], chosen_options(flags))
        run_kernel(func, options, flags.words, flags.output)
    else:
        run_function(program.jitted(chosen_options(flags)), flags.words, flags.output)


def _bench(flags: argparse.Namespace) -> None:
    from jittir.harness.command import run

    func, options = _load(flags, flags.input, flags.words)
    args = example_arguments(func, [*flags.size, *flags.arg], typical_sizes(flags.words))
    run(func, options, args, flags)


def _cache(flags: argparse.Namespace) -> None:
    print(cache.info() if flags.action == "info" else f"entries removed: {cache.clear()}")


def _open(flags: argparse.Namespace, source: str) -> LoadedProgram:
    Options().updated(**chosen_options(flags))
    flags.subject = "<stdin>" if source == "-" else source
    program = open_program(source, flags.function, flags.script_format)
    for output in _outputs(flags):
        if program.file and os.path.exists(output) and os.path.samefile(output, program.file):
            raise ValueError(f"the output {output} would overwrite the input")
    return program


def _outputs(flags: argparse.Namespace) -> list[str]:
    match flags.command:
        case "compile":
            return [flags.output, os.path.splitext(flags.output)[0] + ".h"]
        case "run":
            return list(flags.output)
        case "bench":
            return [path for path in (flags.json, flags.csv, flags.plot) if path]
    return []


def _load(flags: argparse.Namespace, source: str, specs: list[str]) -> tuple[PrimFunc, Options]:
    return _open(flags, source).load(specs, chosen_options(flags))


def _steps(span: str) -> list[tuple[str, str]]:
    """The pairs of stages that --diff compares."""
    if not span:
        return list(pairwise(_STAGES))
    start, _, stop = span.rpartition(":")
    stop = _stage(stop)
    return [(_stage(start) if start else _STAGES[max(_STAGES.index(stop) - 1, 0)], stop)]


def _stage(name: str) -> str:
    if (stage := name.replace("-", "_")) not in _STAGES:
        raise ValueError(f"no pass is named {name!r}; the passes are {', '.join(_STAGES)}")
    return stage


COMMANDS: Mapping[str, Callable[[argparse.Namespace], None]] = MappingProxyType(
    {"compile": _compile, "show": _show, "run": _run, "bench": _bench, "cache": _cache}
)
