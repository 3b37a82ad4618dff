"""Random Python programs give the same results, state and random stream with jit as without."""

from functools import partial

import pytest

from tests.support.fuzzing import seeds
from tests.support.python_programs import random_program, random_source
from tests.support.twins import compare


@pytest.mark.parametrize("group", seeds(2))
def test_random_programs_do_what_the_plain_ones_do(group):
    compiled = 0
    for seed in range(8 * group, 8 * group + 8):
        try:
            jitted, causes = compare(partial(random_program, seed))
        except AssertionError as error:
            error.add_note(f"seed {seed}:{random_source(seed).partition('nonlocal cell')[2]}")
            raise
        compiled += bool(jitted.compilations) and not causes
    assert compiled >= 2, "a program that runs plain agrees for no merit of ours"
