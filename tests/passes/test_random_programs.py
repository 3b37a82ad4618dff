"""Random programs mean the same after every pass, and as native code under any options."""

import os
import random

import numpy as np
import pytest

import jittir
from jittir.options import Machine, Options
from jittir.passes.pipeline import lower
from tests.support.programs import random_program

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
FIRST = int(os.environ.get("JITTIR_FUZZ_SEED", "0"))
SWITCHES = ["fuse", "partition", "hoist", "vectorize", "partition_const_loops", "llvm_opt"]


def outcome(run, arguments):
    try:
        run(*arguments)
    except (IndexError, ZeroDivisionError):
        return None
    return arguments[:5]


def assert_agrees(actual, expected, what):
    """An error may be lost with an access whose value never mattered, but none may appear."""
    if expected is not None:
        assert actual is not None, f"{what} raises"
        for got, want in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(got, want, err_msg=what)


def interpreted(func, arguments):
    return outcome(lambda *args: jittir.interpret(func, *args), arguments)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + 8 * ROUNDS))
def test_every_pass_keeps_the_meaning_and_round_trips(seed):
    program = random_program(seed)
    print(program.source)
    before = jittir.parse(program.source)
    expected = interpreted(before, program.arguments(0))
    options = Options(machine=Machine(vector_bytes=(16, 32, 64)[seed % 3]))
    for name, func in lower(before, options).items():
        if func.body is not before.body:
            assert jittir.parse(func.script()) == func, name
            assert_agrees(interpreted(func, program.arguments(0)), expected, name)
        before = func


@pytest.mark.parametrize("seed", range(FIRST, FIRST + 24 * ROUNDS))
def test_native_code_agrees_with_the_interpreter(seed):
    program, rng = random_program(seed + 10**6), random.Random(seed)
    options = {name: rng.random() < 0.85 for name in SWITCHES}
    print(program.source, options)
    func = jittir.parse(program.source)
    kernel = jittir.compile(func, **options)
    for variant in range(3):
        actual = outcome(kernel, program.arguments(variant))
        assert_agrees(actual, interpreted(func, program.arguments(variant)), f"arguments {variant}")
