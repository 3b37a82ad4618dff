"""The checks for random programs. JITTIR_FUZZ_ROUNDS multiplies them, from JITTIR_FUZZ_SEED on."""

import os
import random

import numpy as np

import jittir
from jittir.options import Machine, Options
from jittir.passes.pipeline import lower
from tests.support.memory import guarded
from tests.support.programs import random_program

SWITCHES = ["fuse", "partition", "hoist", "vectorize", "partition_const_loops", "llvm_opt"]


def seeds(count):
    first = int(os.environ.get("JITTIR_FUZZ_SEED", "0"))
    return range(first, first + count * int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1")))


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
    options = Options(machine=Machine(vector_bytes=(16, 32, 64)[seed % 3]))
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
    kernel = jittir.compile(func, cache=False, threads=rng.choice([1, 2]), **options)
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


def _sharing_memory(arguments, seed):
    """A, X and Y become windows, a few elements apart, of one block."""
    block = np.resize(arguments[0], sum(arguments[k].size for k in (0, 3, 4)) + 16)
    for k, start in zip((0, 3, 4), random.Random(seed).choices(range(16), k=3), strict=True):
        arguments[k] = block[start : start + arguments[k].size].reshape(arguments[k].shape)
    return arguments
