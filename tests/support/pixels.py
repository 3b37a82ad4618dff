"""Random integer arithmetic on pixels, over the whole range of each type.

The other generators keep values small, which would hide a type that was narrowed too far.
"""

import random

import numpy as np

import jittir
from tests.support.fuzzing import assert_equal_arrays
from tests.support.memory import guarded
from tests.support.settings import random_setting, running_under

NARROW = ["u1"] * 4 + ["i1", "u2", "i2", "i2"]
CONSTANTS = [1, 2, 3, 16, 77, 127, 128, 255, 256, 298, 32767]


def operand(rng, wide):
    channel = f"x[:, {rng.randrange(3)}]"
    forms = [
        channel,
        channel,
        "y",
        "y[::-1]",
        "x[:, 0][::2].repeat(2)[: len(y)]",
        "t[y.astype('u1')]",
        "t[:40][k]",
    ]
    return f"{rng.choice(forms)}.astype({wide!r})"


def expression(rng, wide, depth):
    if depth == 0:
        return operand(rng, wide)
    a, b = expression(rng, wide, depth - 1), expression(rng, wide, rng.randrange(depth))
    k = rng.choice(CONSTANTS)
    forms = [f"({a} {op} {other})" for op in "+-+-*&^" for other in (b, k)]
    forms += [f"({a} >> {rng.choice([1, 2, 8, 15, 16])})", f"({a} << {rng.randint(1, 8)})"] * 2
    forms += [f"({a} // {k})", f"({a} % {k})", f"abs({a} - {b})", f"(({a} + {b} + 1) // 2)", f"(~{a})"]
    forms += [f"np.{op}({a}, {other})" for op in ("minimum", "maximum") for other in (b, k, 0)]
    forms += [f"np.where({a} > {k}, {a}, {b})", f"{a}.astype({rng.choice(NARROW)!r}).astype({wide!r})"]
    return rng.choice(forms)


def result(rng, dtype):
    wide, limits = rng.choice(["i2", "i4", "i4", "i8", "u4"]), np.iinfo(dtype)
    value = expression(rng, wide, rng.randint(1, 3))
    forms = [value, *[f"np.clip({value}, {limits.min}, {limits.max})"] * 2]
    forms += [f"np.clip({value} * np.float32(0.75), {limits.min}, {min(limits.max, 1 << 30)}).astype('f4')"]
    forms += [f"np.minimum(np.maximum({value} / 4, {limits.min}), {min(limits.max, 1 << 30)})"]
    return f"{rng.choice(forms)}.astype({dtype!r})"


def full_range(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    anywhere = rng.integers(limits.min, limits.max + 1, shape)
    edges = rng.choice([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], shape)
    return np.where(rng.random(shape) < 0.3, edges, anywhere).astype(dtype)


def check_pixels(seed, taken=None):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    source, target, length = rng.choice(NARROW), rng.choice(NARROW), rng.choice([64, 130, 515])
    channels = ", ".join(result(rng, target) for _ in range(rng.randint(1, 4)))
    text = f"lambda x, y, t, k: (np.stack([{channels}], -1), {result(rng, rng.choice([*NARROW, 'i4']))})"
    print(text, source, length)
    f = eval(text)
    shapes = [(source, length, 3), (source, length), (rng.choice(NARROW), 256)]
    arguments = [guarded(full_range(values, *shape), rng.choice(["start", "end"])) for shape in shapes]
    keys = np.where(values.random(length) < 0.01, -7, values.integers(0, 40, length))
    arguments.append(guarded(keys.astype(rng.choice(["i1", "i4", "i8"]))))
    with running_under(random_setting(seed), taken):
        assert_equal_arrays(jittir.jit(f, strict=True)(*arguments), f(*arguments))
