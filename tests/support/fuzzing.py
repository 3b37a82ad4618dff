"""The checks for random programs. JITTIR_FUZZ_ROUNDS multiplies them, from JITTIR_FUZZ_SEED on."""

import os
import random
from dataclasses import replace

import numpy as np

import jittir
from jittir.cost.machine import Machine
from jittir.cost.tuning import Tuning
from jittir.options import Options
from jittir.passes.pipeline import lower
from tests.support.memory import LAYOUTS, Fenced, guarded
from tests.support.path_counts import PIPELINES
from tests.support.programs import random_program
from tests.support.settings import random_setting, running_under, shrunken
from tests.support.stages import CHAIN_KINDS, convert, join, move, random_pipeline, transpose

FIRST_SEED = int(os.environ.get("JITTIR_FUZZ_SEED", "0"))
ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
SWITCHES = ["fuse", "partition", "hoist", "vectorize", "partition_const_loops", "llvm_opt", "strips"]


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count * ROUNDS)


def outcome(run, arguments):
    """The arrays afterwards, or None after an error."""
    try:
        run(*arguments)
    except (IndexError, ZeroDivisionError):
        return None
    return [value for value in arguments if isinstance(value, np.ndarray)]


def interpreted(func, arguments):
    return outcome(lambda *args: jittir.interpret(func, *args), arguments)


def assert_agrees(actual, expected, what):
    """An error may be lost with an access whose value never mattered, but none may appear."""
    if expected is not None:
        assert actual is not None, f"{what} raises"
        for got, want in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(got, want, err_msg=what)


def check_passes(seed, round_trip=True):
    """The interpreter has one answer after every pass. Where it raises after the last, so does the source."""
    program = random_program(seed)
    print(program.source)
    before = jittir.parse(program.source)
    calls = [lambda: program.arguments(0), program.edge_arguments]
    expected = [interpreted(before, call()) for call in calls]
    machine = shrunken(Machine(vector_bytes=(16, 32, 64)[seed % 3]), seed)
    options = Options(machine=machine, tuning=shrunken(Tuning(), seed), threads=1 + seed % 2)
    for name, func in lower(before, options).items():
        if func.body is not before.body:
            assert not round_trip or jittir.parse(func.script()) == func, name
            for call, answer in zip(calls, expected, strict=True):
                assert_agrees(interpreted(func, call()), answer, name)
        before = func


def check_native(seed):
    """Native code agrees with the interpreter under random options, between guard pages or overlapping."""
    program, rng = random_program(seed + 10**6), random.Random(seed)
    options = {name: rng.random() < 0.85 for name in SWITCHES}
    print(program.source, options)
    func = jittir.parse(program.source)
    kernel = jittir.compile(func, **options)
    final = jittir.parse(kernel.script("check_bounds"))
    for variant, side in enumerate(["start", "end", "end"]):
        placed = [guarded(x, side) if isinstance(x, np.ndarray) else x for x in program.arguments(variant)]
        actual, expected = outcome(kernel, placed), interpreted(func, program.arguments(variant))
        assert_agrees(actual, expected, f"arguments {variant}")
        if expected is None:
            # Whatever access is still made must fail natively as it does in the interpreter.
            assert (actual is None) == (interpreted(final, program.arguments(variant)) is None)
    if seed % 4 == 0:
        expected = interpreted(func, _sharing_memory(program.arguments(3), seed))
        assert_agrees(outcome(kernel, _sharing_memory(program.arguments(3), seed)), expected, "overlapping")


def check_pipeline(seed, taken=None):
    """Equals numpy under a random setting, into fresh outputs and given ones, and by a native entry."""
    rng, setting = random.Random(f"calls {seed}"), random_setting(seed)
    dynamic, layout = rng.random() < 0.3, rng.choice([*LAYOUTS, *["flipped"] * 3, *[None] * 30])
    # Long symbolic pipelines take seconds to compile, so they are left to longer runs.
    pipeline = random_pipeline(seed, most_stages=2 if dynamic and seed < PIPELINES else 4)
    _check_against_numpy(pipeline, setting, dynamic, layout, rng, taken)


def check_chain(seed, taken=None, kinds=CHAIN_KINDS):
    """The same for chains whose stages are stored, under a cache so small that they go into strips."""
    rng, setting = random.Random(f"chain {seed}"), random_setting(seed)
    setting = replace(
        setting,
        machine=replace(setting.machine, l2_bytes=rng.choice([64, 2000, 8000])),
        tuning=replace(setting.tuning, cached_store_cost=0, strip_run_bytes=rng.choice([1, 16, 16, 64, 512])),
    )
    most_stages = min(3 if seed < PIPELINES else 5, len(kinds))
    pipeline = random_pipeline(seed, kinds, most_stages, least_stages=min(2, most_stages))
    _check_against_numpy(pipeline, setting, rng.random() < 0.25, None, rng, taken)


def check_transpose(seed, taken=None):
    """The same for a transpose and a stage beside it, in several bands and under a cache that it fills."""
    rng, setting = random.Random(f"transpose {seed}"), random_setting(seed)
    tuning = replace(
        setting.tuning,
        band_rows=rng.choice([16, 32, 32, 48]),
        min_streamed_run_bytes=rng.choice([1, 1, 64]),
        conflicting_stride=rng.choice([64, 1024, 1024]),
    )
    setting = replace(setting, machine=replace(setting.machine, cache_bytes=1000), tuning=tuning)
    pipeline = random_pipeline(
        seed, {transpose: 4, move: 1, convert: 1, join: 1}, 2 if seed < PIPELINES else 3
    )
    _check_against_numpy(pipeline, setting, rng.random() < 0.3, None, rng, taken)


def check_stage(seed, taken, kinds):
    """The same for one stage of these kinds."""
    rng = random.Random(f"stage {seed}")
    dynamic, layout = rng.random() < 0.3, rng.choice([*LAYOUTS, *[None] * 3 * len(LAYOUTS)])
    _check_against_numpy(random_pipeline(seed, kinds, 1), random_setting(seed), dynamic, layout, rng, taken)


def _check_against_numpy(pipeline, setting, dynamic, layout, rng, taken):
    print(f"{pipeline.source}\nx: {pipeline.dtype}{pipeline.shape}, {dynamic = }, {layout = }")
    function = pipeline.function()
    with running_under(setting, taken):
        jitted = jittir.jit(function, dynamic=dynamic)
        for shape in [pipeline.shape, pipeline.other_shape(rng)] if dynamic else [pipeline.shape]:
            arguments = [guarded(x, rng.choice(["start", "end"])) for x in pipeline.arguments(shape)]
            if layout:
                arguments[0] = Fenced(arguments[0], layout).array
            expected = function(*arguments)
            # The third call is the first that a native entry can take.
            for _ in range(3):
                assert_equal_arrays(jitted(*arguments), expected)
            out = tuple(guarded(np.full_like(x, 113), rng.choice(["start", "end"])) for x in expected)
            jitted(*arguments, out=out)
            assert_equal_arrays(out, expected)


def assert_equal_arrays(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        if got.dtype != want.dtype or not np.array_equal(got, want):
            np.testing.assert_array_equal(got, want, strict=True)


def _sharing_memory(arguments, seed):
    """A, X and Y become windows, a few elements apart, of one block."""
    block = np.resize(arguments[0], sum(arguments[k].size for k in (0, 3, 4)) + 16)
    for k, start in zip((0, 3, 4), random.Random(seed).choices(range(16), k=3), strict=True):
        arguments[k] = block[start : start + arguments[k].size].reshape(arguments[k].shape)
    return arguments
