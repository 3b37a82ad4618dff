"""Random programs mean the same after every pass, and as native code under any options."""

import pytest

from tests.support.fuzzing import check_native, check_passes, seeds
from tests.support.settings import random_setting, running_under


@pytest.mark.parametrize("seed", seeds(4))
def test_every_pass_keeps_the_meaning_and_round_trips(seed):
    check_passes(seed)


@pytest.mark.parametrize("seed", seeds(12))
def test_native_code_agrees_with_the_interpreter(seed, taken):
    with running_under(random_setting(seed), taken):
        check_native(seed)
