"""TVM's operators, as it prints them, give the results of its own build."""

import random

import pytest

pytest.importorskip("tvm")

from tests.tvm_oracle.comparison import ROUNDS, check_both_ways
from tests.tvm_oracle.operators import OPERATORS, prim_func, variants


def cases():
    for position, name in enumerate(OPERATORS):
        choices = variants(name)
        for variant in random.Random(name).sample(choices, min(ROUNDS, len(choices))):
            yield pytest.param(name, variant, position % 3 == 0, id=f"{name}-{variant}")


@pytest.mark.parametrize(("name", "variant", "thorough"), list(cases()))
def test_operator(name, variant, thorough):
    check_both_ways(prim_func(OPERATORS[name], variant), thorough)
