"""Compiles a kernel's variants, checks that they agree, and times them against each other."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real

import numpy as np

from jittir.calling.signature import Signature
from jittir.driver.caller import Executable
from jittir.errors import InternalError
from jittir.harness.building import Build
from jittir.harness.estimates import MIN_ROUNDS, median_interval, speedup
from jittir.harness.machine import describe_machine
from jittir.harness.results import BenchResult, Row
from jittir.harness.timing import Contender, interleave, memcpy
from jittir.harness.trials import CONTROL, FULL, TRIALS, Trial, label
from jittir.harness.workspace import Difference, Workspace
from jittir.ir.func import Param, PrimFunc
from jittir.ir.stmt import Assume
from jittir.ir.traverse import walk_statements
from jittir.options import Options

DEFAULT_SECONDS = 2.0

Progress = Callable[[str, float], None]
"""Called with the current task, and the fraction of it that is finished."""

_MEMCPY = "memcpy"


def bench_kernel(
    func: PrimFunc,
    options: Options,
    args: Sequence[object],
    /,
    *,
    seconds: float | None = None,
    rounds: int | None = None,
    quiet: bool = False,
) -> BenchResult:
    """Time `func` with each pass on and off, for about `seconds` or for so many `rounds`.

    Unless `quiet`, it shows its progress on a terminal and prints a table. The arguments are not changed.
    """
    seconds = DEFAULT_SECONDS if seconds is None else seconds
    if quiet:
        return measure(func, options, args, seconds, rounds, lambda task, share: None)
    from jittir.harness.tables import progress_bar, show

    with progress_bar() as progress:
        result = measure(func, options, args, seconds, rounds, progress)
    show(result)
    return result


def measure(
    func: PrimFunc,
    options: Options,
    args: Sequence[object],
    seconds: float,
    rounds: int | None,
    progress: Progress,
) -> BenchResult:
    if not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
        raise ValueError(f"seconds must be a positive number, got {seconds!r}")
    if rounds is not None and (not isinstance(rounds, Integral) or int(rounds) < MIN_ROUNDS):
        raise ValueError(
            f"rounds must be an integer of at least {MIN_ROUNDS}, which an interval needs; got {rounds!r}"
        )
    signature = Signature(func)
    workspace = Workspace(signature, args)
    builds = _agreeing_builds(func, options, workspace, progress)
    traffic = builds[FULL].traffic()
    elements = sum(workspace.values[k].size for k in signature.written)

    twins = _first_with_same_code(builds)
    reset = workspace.restore_state if workspace.has_state else None
    contenders = {}
    for twin in dict.fromkeys(twins.values()):
        workspace.restore_state()
        builds[twin].kernel(*workspace.values)  # The second call gives a kernel its native entry.
        contenders[twin] = Contender(builds[twin].kernel.__call__, tuple(workspace.values), reset)
    contenders[_MEMCPY] = memcpy(traffic)
    samples = interleave(contenders, seconds, rounds, lambda share: progress("timing", share))

    def row(trial: Trial) -> Row:
        build, twin = builds[trial.label], twins[trial.label]
        own, conditions = samples[twin], build.conditions() if elements else None
        time = median_interval(own)
        baseline = trial.baseline and samples[twins[label(trial.baseline, trial.llvm_opt)]]
        return Row(
            name=trial.name,
            passes=trial.passes,
            llvm_opt=trial.llvm_opt,
            llvm_ran=build.llvm_ran,
            seconds=time,
            baseline=trial.baseline,
            speedup=speedup(own, baseline) if isinstance(baseline, list) else None,
            gb_per_second=traffic / time.median / 1e9,
            memcpy_share=speedup(own, samples[_MEMCPY]).median,
            compile_seconds=build.compile_seconds,
            code_bytes=build.code_bytes(),
            loop_bodies=build.bodies(),
            conditions_per_element=conditions.total / elements if conditions else None,
            conditions_exact=bool(conditions and conditions.is_exact),
            same_code_as=None if twin == trial.label else twin,
            samples=tuple(own),
        )

    return BenchResult(
        kernel=func.name,
        arguments=tuple(map(_shown, func.params, workspace.values)),
        threads=builds[FULL].threads,
        traffic_bytes=traffic,
        output_elements=elements,
        machine=describe_machine(options.target),
        memcpy_samples=tuple(samples[_MEMCPY]),
        rows=tuple(map(row, TRIALS)),
    )


def _agreeing_builds(
    func: PrimFunc, options: Options, workspace: Workspace, progress: Progress
) -> dict[str, Build]:
    progress("compiling", 0)
    # Loads LLVM and the passes, which would otherwise count as the first row's compile time.
    Executable(func, TRIALS[0].applied_to(options))
    builds: dict[str, Build] = {}
    for trial in TRIALS:
        builds[trial.label] = Build(func, trial.applied_to(options), workspace)
        if trial is TRIALS[0]:
            expected = workspace.results()
        elif difference := workspace.difference(expected, exact=not options.fastmath):
            raise _disagreement(func, options, workspace, trial, difference)
        progress("compiling", len(builds) / len(TRIALS))
    return builds


def _disagreement(
    func: PrimFunc, options: Options, workspace: Workspace, trial: Trial, difference: Difference
) -> Exception:
    element = f"{func.params[difference.position].name}[{', '.join(map(str, difference.where)) or '()'}]"
    message = (
        f"the variants disagree: {element} is {difference.found} for '{trial.label}' "
        f"and {difference.expected} for '{TRIALS[0].label}'"
    )
    if any(isinstance(stmt, Assume) for stmt in walk_statements(func.body)):
        workspace.reset()
        try:
            Executable(func, replace(options, check_assumptions=True))(*workspace.values)
        except AssertionError as error:
            return ValueError(f"{message}, because the arguments break a T.assume: {error}")
    if options.fastmath:
        return ValueError(f"{message}, which fastmath allows; turn it off to compare them")
    return InternalError(message, func.script())


def _first_with_same_code(builds: Mapping[str, Build]) -> dict[str, str]:
    """For each build, the first with the same machine code. The control is always timed by itself."""
    first: dict[bytes, str] = {}
    return {name: name if name == CONTROL else first.setdefault(b.code, name) for name, b in builds.items()}


def _shown(param: Param, value: object) -> str:
    if isinstance(value, np.ndarray):
        layout = "" if value.flags.c_contiguous else " strided"
        value = f"{value.dtype}[{', '.join(map(str, value.shape))}]{layout}"
    return f"{param.name}: {value!s}"
