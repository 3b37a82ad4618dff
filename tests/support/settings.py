"""Random machines with tiny caches and thresholds, on which small arrays take the paths of huge ones."""

import math
import os
import random
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from unittest.mock import patch

from jittir.cost.machine import Machine
from jittir.cost.tuning import Tuning
from jittir.runtime.cache import cached
from tests.support.instruments import poisoning_fresh_memory, recording_paths, replacing
from tests.support.machines import HOST, VECTOR_WIDTHS, compiling_for

FIXED_BY_THE_TARGET = ("vector_bytes", "features")


@dataclass(frozen=True)
class Setting:
    machine: Machine
    tuning: Tuning
    threads: int
    poison: int

    def __str__(self):
        changes = [
            f"{field.name}={getattr(record, field.name)}"
            for record in (self.machine, self.tuning)
            for field in fields(record)
            if field.name != "features" and getattr(record, field.name) != field.default
        ]
        return ", ".join([f"threads={self.threads}", *changes])


def real_setting(seed):
    """This machine's own caches and the usual thresholds. Consecutive seeds go round the vector widths."""
    rng = random.Random(f"setting {seed}")
    machine = replace(HOST, vector_bytes=VECTOR_WIDTHS[seed % len(VECTOR_WIDTHS)])
    # As floats these bytes are a NaN and a huge number. Neither a sum nor a minimum hides both.
    return Setting(machine, Tuning(), rng.choice([1, 2, 3]), rng.choice([0xFF, 0x7B]))


def random_setting(seed):
    real = real_setting(seed)
    # From the defaults, so that a seed means the same on every host.
    machine = shrunken(Machine(vector_bytes=real.machine.vector_bytes), seed)
    return replace(real, machine=machine, tuning=shrunken(real.tuning, seed))


def shrunken(record, seed):
    """A `Machine` or a `Tuning` with every field drawn anew. A new field changes no other's draw."""
    names = [field.name for field in fields(record) if field.name not in FIXED_BY_THE_TARGET]
    drawn = {name: _drawn(name, getattr(record, name), random.Random(f"{name} {seed}")) for name in names}
    return replace(record, **drawn)


def _drawn(name, usual, rng):
    if name == "line_bytes":
        return rng.choice([16, 32, 64, 64, 64, 128])
    if type(usual) is bool:
        return rng.random() < 0.5
    if type(usual) is not int:
        raise TypeError(f"say here how to draw {name}, which is neither an integer nor a bool")
    # A size keeps small arrays off its path unless it shrinks far. A small count mostly stays, since paths
    # that need several counts near their usual values would otherwise be rare.
    if usual >= 64:
        return round(2 ** rng.uniform(0, 0.7 * math.log2(usual))) if rng.random() < 0.75 else usual
    return rng.randint(1, usual + 2) if rng.random() < 0.25 else usual


@contextmanager
def running_under(setting, taken=None):
    """Every kernel made inside is for `setting`, poisons fresh memory, and counts its paths in `taken`."""
    print(setting)
    with (
        compiling_for(setting.machine, setting.tuning),
        patch.dict(os.environ, JITTIR_NUM_THREADS=str(setting.threads)),
        # The disk cache cannot tell instrumented code from ordinary code.
        replacing(cached, lambda build, *inputs: build()),
        poisoning_fresh_memory(setting.poison),
        recording_paths({} if taken is None else taken),
    ):
        yield
