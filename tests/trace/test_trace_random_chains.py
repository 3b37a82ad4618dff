"""Random chains of ops, compiled, against numpy. JITTIR_FUZZ_ROUNDS=50 runs fifty times as many."""

from random import Random

import numpy as np
import pytest

import jittir
from tests.support.fuzzing import seeds
from tests.support.memory import LAYOUTS, Fenced, guarded
from tests.support.settings import random_setting, running_under
from tests.trace.numpy_oracle import NUMBERS, agree, function_of

MAX_ELEMENTS = 20_000
EXTENTS = (3, 5, 2, 8, 1, 4, 7, 17, 6, 33, 70, 1, 0)
DTYPES = [*NUMBERS, *map(np.dtype, (">i2", ">f4", "c8", "c16", "S3", "M8[s]"))]
MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def movement(random, x):
    pick, number = random.choice, random.randint
    axis = number(-x.ndim, x.ndim - 1)
    lead, size = ":, " * (axis % x.ndim), f"x.shape[{axis}]"
    widths = [(pick([0, 0, 1, 2, 9]), pick([0, 0, 1, 3, 8])) for _ in x.shape]
    order = random.sample(range(x.ndim), x.ndim)
    tile = pick([2, 3, 4, 7, 8])

    def part():
        ends = [pick(["", "", number(-4, 4), f"{size} // 2"]) for _ in range(2)]
        return f"x[{lead}{ends[0]}:{ends[1]}:{pick([1, 1, 1, -1, 2, -2, 3])}]"

    return pick(
        [
            f"x = np.pad(x, {widths}, {pick(MODES)!r})",
            f"x = np.pad(x, {widths}, {pick(MODES)!r})",
            f"x = np.pad(x, {widths}, constant_values=({number(0, 9)}, 1))",
            f"x = np.moveaxis(x, {axis}, 0); "
            f"x = np.pad(x, [(0, -x.shape[0] % {tile})] + [(0, 0)] * (x.ndim - 1), {pick(MODES)!r}); "
            f"x = x.reshape(x.shape[0] // {tile}, {tile}, *x.shape[1:])",
            f"x = {part()}",
            f"x = {part()}",
            f"x = x[{lead}{pick([0, -1, 1, None])}, ...]",
            f"x = x.transpose({order})",
            f"x = x.transpose({order})",
            f"x = x.reshape({pick(['-1', 'x.shape[::-1]', 'x.shape[0], -1', '-1, x.shape[-1]'])})",
            f"x = np.roll(x, {number(-9, 9)}, {pick([axis, axis, None])})",
            f"x = np.tile(x, {[number(1, 3), number(1, 2)][: x.ndim]})",
            f"x = np.repeat(x, {number(1, 3)}, {axis})",
            f"x = np.concatenate([{part()}, x, {part()}][{number(0, 1)}:], {axis})",
            f"x = np.stack([x, np.flip(x, {axis})], {number(0, x.ndim)})",
            f"x = windows(x, {number(1, 4)}, {axis})[{lead}::{number(1, 3)}]",
            "x = np.broadcast_to(x, (2, *x.shape))",
            f"x = np.take(x, {[number(-3, 2) for _ in range(3)]}, {axis}, mode={pick(['raise', 'wrap'])!r})",
            f"x = x.copy(); {(target := part())} = np.flip({target})",
        ]
    )


def arithmetic(random, x):
    """Only what numpy defines to the bit: no float sums, and no casts of floats that may not fit."""
    pick, axis = random.choice, random.randrange(x.ndim)
    other = pick(["3", "k", "s", "np.float32(0.3)", "np.int16(-5)", "np.flip(x)", f"np.roll(x, 1, {axis})"])
    floats = x.dtype.kind == "f"
    return pick(
        [
            f"x = x {pick(['+', '-', '*', '/', '//', '%'])} {other}",
            f"x = x {pick(['+', '-', '*'] if floats else ['&', '^', '<<', '>>'])} {other}",
            f"x = x.astype({pick(['f2', 'f4', 'f8', '>f8'] if floats else [t.str for t in NUMBERS])!r})",
            f"x = np.where(x {pick(['<', '>=', '=='])} {other}, x, {pick(['1', 'k', 'np.flip(x)'])})",
            f"x = np.{pick(['maximum', 'minimum'])}(x, {other}) + 0",
            "x = np.clip(abs(x), 2, 50)",
            f"x = x.{pick(['max', 'min'] if floats else ['sum', 'max', 'any', 'prod'])}"
            f"({pick([axis, (0, -1), None])}, keepdims={pick([True, False])}) + 0",
            f"x = x.copy(); x[{':, ' * axis}1::2] += x[{':, ' * axis}:1]",
        ]
    )


def sample(random, shape, dtype):
    values = np.random.default_rng(random.randrange(100)).integers(-99, 100, shape)
    return (values / 4 if dtype.kind in "fc" else values > 0 if dtype.kind == "b" else values).astype(dtype)


def chain(random, x):
    """Each step is tried on the real array, and dropped if numpy rejects it."""
    steps = []
    for _ in range(random.randint(2, 8)):
        if not 1 <= x.ndim <= 5:
            break
        step = (arithmetic if x.dtype.kind in "biuf" and random.random() < 0.35 else movement)(random, x)
        try:
            with np.errstate(all="ignore"):
                result = function_of("x, k, s", f"{step}; x")(x, 2, 1.5)
        except (ValueError, TypeError, IndexError, OverflowError):
            continue
        if result.size <= MAX_ELEMENTS:
            steps, x = [*steps, step], result
    return "; ".join([*steps, "x"])


def check_chain(random, dynamic):
    dtype, shape = random.choice(DTYPES), [random.choice(EXTENTS) for _ in range(random.randint(1, 3))]
    x, layout = sample(random, shape, dtype), random.choice([*LAYOUTS, *["guarded"] * 8])
    source = chain(random, x)
    print(f"{dtype.str} {shape} {layout}: {source}")
    jitted = jittir.jit(function_of("x, k, s", source), dynamic=dynamic)
    for k, s in [(2, 1.5), (7, -0.25), (1, 3.0)][: 3 if dynamic else 1]:
        side = random.choice(["start", "end"])
        agree(
            jitted, guarded(x, side) if layout == "guarded" else Fenced(x, layout).array, k, s, compiled=True
        )
        shape = [max(extent + random.choice([0, 0, 1, 2, -1, 8]), 0) for extent in shape]
        x = sample(random, shape, dtype)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("seed", seeds(4))
def test_random_chains_equal_numpy(seed, dynamic, taken):
    with running_under(random_setting(seed + dynamic), taken):
        check_chain(Random(2 * seed + dynamic), dynamic)
