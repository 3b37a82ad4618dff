"""Random numpy functions of several stages: stencils, windows, reductions, gathers and moves.

Any earlier stage may feed a later one, and several may be returned. Values are small whole numbers, so float
sums are exact in any order and every result has one right answer.

To generate another kind of stage, write a function like `stencil` and put it into `KINDS`.
"""

import math
import random
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

DTYPES = ["f4"] * 6 + ["f8", "u1", "i2"] * 2 + ["f2", "i1", "u2", "i4", "u4", "i8", "u8"]
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
TAPS = [*range(1, 34), 3, 3, 5, 5, 7, 13, 15, 17, 21, 31, 40, 63]
LENGTHS = [64, 67, 96, 128, 130, 200, 256, 257, 515, 700]
LARGEST_INPUT, LARGEST_WEIGHT, WEIGHTS = 15, 3, 64
MAX_GROWTH = 9
"""How much longer an axis may be in a later call than in the first."""


class Stage(NamedTuple):
    name: str
    example: np.ndarray
    bound: float
    """No element is larger in magnitude, whatever the input."""


@dataclass
class Pipeline:
    lines: list
    shape: tuple
    dtype: str
    seed: int

    @property
    def source(self):
        return "\n    ".join(["def f(x, w, i):", *self.lines])

    def function(self):
        scope = _scope()
        exec(self.source, scope)
        return scope["f"]

    def other_shape(self, rng):
        """For a second call. Long rows may now be shorter than a vector, if the windows still fit."""
        shorter = tuple(rng.randint(1, min(n, 40)) if n > 4 and rng.random() < 0.5 else n for n in self.shape)
        with suppress(ValueError, IndexError, FloatingPointError), np.errstate(divide="raise"):
            if shorter != self.shape and self.function()(*self.arguments(shorter)):
                return shorter
        return tuple(n + rng.randint(0, MAX_GROWTH) * (n > 4) for n in self.shape)

    def arguments(self, shape=None):
        """The input, a row of weights, and indices."""
        rng = np.random.default_rng(self.seed)
        x = rng.integers(0, LARGEST_INPUT + 1, shape or self.shape, np.uint8).astype(self.dtype)
        w = rng.integers(1, LARGEST_WEIGHT + 1, WEIGHTS).astype(self.dtype)
        return x, w, rng.integers(0, 1000, 83).astype(["i4", "i8"][self.seed % 2])


def _scope():
    return {"np": np, "windows": np.lib.stride_tricks.sliding_window_view}


def _along(axis, item):
    return f"[{':, ' * axis}{item}]"


def _long_axis(rng, v):
    return rng.choice([axis for axis, n in enumerate(v.example.shape) if n > 8] or [0])


def _padded(rng, v, taps):
    """`v`, or `v` with the border that keeps its shape under a window. `taps` maps axes to lengths."""
    if rng.random() < 0.5:
        return v.name
    widths = [(taps.get(axis, 1) // 2, (taps.get(axis, 1) - 1) // 2) for axis in range(v.example.ndim)]
    return f"np.pad({v.name}, {widths}, {rng.choice(MODES)!r})"


def _weights(rng, v, *shape):
    count = math.prod(shape)
    literal = [rng.randint(1, LARGEST_WEIGHT) for _ in range(count)]
    row = rng.choice([f"w[:{count}]", f"w[:{count}]", f"np.array({literal})"])
    return f"{row}.astype({v.name}.dtype).reshape{shape}"


# Each kind gives an expression and its bound. Statements that come first end in semicolons.


def filter_1d(rng, v, stages):
    axis, taps = _long_axis(rng, v), rng.choice(TAPS)
    view, weights = f"windows({_padded(rng, v, {axis: taps})}, {taps}, {axis})", _weights(rng, v, taps)
    forms = [f"{view} @ {weights}"] * 2 + [f"({view} * {weights}).sum(-1, {v.name}.dtype)"]
    return rng.choice(forms), v.bound * taps * LARGEST_WEIGHT


def filter_2d(rng, v, stages):
    taps = rng.choice([(2, 2), (3, 3), (3, 3), (4, 4), (5, 5), (3, 5), (7, 2), (7, 7)])
    view = f"windows({_padded(rng, v, dict(enumerate(taps)))}, {taps}, (0, 1))"
    weights = _weights(rng, v, *taps)
    forms = [f"np.einsum('...ij,ij', {view}, {weights})", f"({view} * {weights}).sum((-2, -1))"]
    return rng.choice(forms), v.bound * math.prod(taps) * LARGEST_WEIGHT


def window(rng, v, stages):
    """A box sum, a dilation, an erosion or a pooling."""
    if rng.random() < 0.6:
        taps = {_long_axis(rng, v): rng.choice(TAPS)}
    else:
        taps = {0: rng.randint(2, 7), 1: rng.randint(2, 7)}
    step = rng.choice([1, 1, 1, 2, 3])
    key = ", ".join(f"::{step}" if axis in taps else ":" for axis in range(v.example.ndim))
    view = f"windows({_padded(rng, v, taps)}, {(*taps.values(),)}, {(*taps,)})[{key}]"
    inner = tuple(range(-len(taps), 0))
    if rng.random() < 0.5:
        return f"{view}.{rng.choice(['max', 'min'])}({inner})", v.bound
    return f"{view}.sum({inner}, {rng.choice([None, f'{v.name}.dtype'])})", v.bound * math.prod(taps.values())


def stencil(rng, v, stages):
    """Shifted slices, written out."""
    rows, columns = rng.choice([(3, 3), (3, 3), (3, 3), (3, 2), (4, 3), (5, 1), (7, 1), (1, 5), (5, 3)])
    cells = [(a, b) for a in range(rows) for b in range(columns) if a == b or rng.random() < 0.9]
    terms = [
        f"p[{a}:{a + 1 - rows or ''}, {b}:{b + 1 - columns or ''}]{rng.choice(['', '', ' * 2', ' * 3'])}"
        for a, b in cells
    ]
    total = terms[0] + "".join(rng.choice([" + ", " + ", " - "]) + term for term in terms[1:])
    return f"p = {_padded(rng, v, {0: rows, 1: columns})}; {total}", v.bound * 3 * len(terms)


def reduction(rng, v, stages):
    ndim = v.example.ndim
    axes = tuple(sorted(rng.sample(range(ndim), rng.choice([1, 1, 1, ndim]))))
    op = rng.choice(["sum", "sum", "sum", "max", "min", "argmax"])
    terms = math.prod(v.example.shape[axis] + 4 * MAX_GROWTH for axis in axes)
    bound = {"sum": v.bound * terms, "argmax": terms}.get(op, v.bound)
    over = axes[0] if op == "argmax" else axes
    if len(axes) < ndim and rng.random() < 0.5:
        return f"{v.name}.{op}({over})", bound
    return f"{v.name} - {v.name}.{op}({over}, keepdims=True)", v.bound + bound


def gather(rng, v, stages):
    axis, name = _long_axis(rng, v), v.name
    length, count = v.example.shape[axis], rng.choice(LENGTHS[:6])
    forms = [
        f"np.take({name}, i, {axis}, mode={rng.choice(['clip', 'wrap'])!r})",
        f"{name}{_along(axis, f'i % {name}.shape[{axis}]')}",
        f"{name}{_along(axis, f'np.arange({count}) * {length} // {count}')}",
        f"np.take_along_axis({name}, {name}.astype('i8') % {name}.shape[{axis}], {axis})",
        f"w[{name}.astype('i8') % {WEIGHTS}]",
    ]
    return rng.choice(forms), v.bound


def transpose(rng, v, stages):
    order = rng.sample(range(v.example.ndim), v.example.ndim)
    return f"{v.name}.transpose({order})" if order != sorted(order) else f"{v.name}.swapaxes(0, 1)", v.bound


def move(rng, v, stages):
    axis, name = rng.randrange(v.example.ndim), v.name
    forms = [
        f"{name}{_along(axis, rng.choice(['::-1', '::2', '1:', '1::3']))}",
        f"{name}.repeat(2, {axis})",
        f"np.roll({name}, {rng.randint(-9, 9)}, {axis})",
        f"np.concatenate([{name}, {name}{_along(axis, ':5')}], {axis})",
    ]
    return rng.choice(forms), v.bound


def convert(rng, v, stages):
    dtype = rng.choice(DTYPES)
    if v.example.dtype.kind != "f" and rng.random() < 0.5:
        may_wrap = v.example.dtype.kind == "i" and dtype.startswith("u")
        return f"{v.name}.astype({dtype!r})", math.inf if may_wrap else v.bound
    return f"({v.name} % {LARGEST_INPUT + 1}).astype({dtype!r})", LARGEST_INPUT


def join(rng, v, stages):
    """With another stage, over the part that both have."""
    other = rng.choice([stage for stage in stages if stage.example.ndim == v.example.ndim])
    key = ", ".join(f":min({v.name}.shape[{k}], {other.name}.shape[{k}])" for k in range(v.example.ndim))
    a, b = f"{v.name}[{key}]", f"{other.name}[{key}]"
    forms = [f"{a} + {b}", f"abs({a} - {b})", f"np.maximum({a}, {b})", f"np.where({a} > 9, {a}, {b})"]
    return rng.choice(forms), v.bound + other.bound


KINDS = {
    filter_1d: 5,
    filter_2d: 3,
    window: 4,
    stencil: 4,
    reduction: 2,
    gather: 2,
    transpose: 3,
    move: 2,
    convert: 2,
    join: 3,
}
"""With how often each is drawn."""


def resample(rng, v, stages):
    """Each row is made from a run of rows that starts where a table says. The table goes either way."""
    name, taps = v.name, rng.randint(2, 4)
    table = rng.choice(["i", "np.arange(70) * 2 // 3", "np.arange(70)[::-1] * 3 // 2"])
    runs = f"windows({name} * 2, {taps}, 0)"
    return f"r = {runs}; np.take(r, {table}, 0, mode='clip').max(-1)", v.bound * 2


def periodic(rng, v, stages):
    name, axis = v.name, rng.choice([0, 0, _long_axis(rng, v)])
    return f"np.roll({name}, {rng.randint(1, 3)}, {axis}) + np.roll({name}, -1, {axis}) * 2", v.bound * 3


def time_steps(rng, v, stages):
    """A loop that makes each state from the last, as a new array or in place."""
    a, b, c = rng.sample([f"p[{k}:{k - 2 or ''}, {j}:{j - 2 or ''}]" for k in range(3) for j in range(3)], 3)
    value, padded = (
        f"np.where({a} > {b}, {a} - {b}, {c})",
        "p = np.pad(u, ((1, 1), (1, 1)) + ((0, 0),) * (u.ndim - 2)",
    )
    bodies = [
        f"{padded}, {rng.choice(MODES)!r});u = {value}",
        f"p = u;u[1:-1, 1:-1] = {value}",
        f"p = u;u[1:-1, 1:-1] = {value};u[0] = u[2] // 2;u[:, -1] = w[t]",
        f"{padded});u, old = np.where(old > 7, {value}, old + 1), u",
    ]
    turns = rng.choice([20, 20, 17, 22, "x.shape[0] % 7 + 17"])
    # This kind is also drawn alone, so it must suit every input.
    grid = f"{v.name}[:130]" if v.example.ndim > 1 else f"{v.name}[:480].reshape(12, 40)"
    start = f"u = {grid} % {LARGEST_INPUT + 1}; old = u[::-1].copy()"
    return f"{start}; for t in range({turns}): {rng.choice(bodies)}; u", LARGEST_INPUT


CHAIN_KINDS = {
    stencil: 5,
    window: 3,
    filter_1d: 2,
    resample: 3,
    periodic: 3,
    reduction: 2,
    move: 1,
    join: 2,
}
"""Those through which rows can be followed."""


def wide_window(rng, v, stages):
    """Long enough to be built from spans, along any of the axes."""
    axes = rng.sample(range(v.example.ndim), rng.randint(1, min(v.example.ndim, 2)))
    taps = {
        axis: rng.randint(2, min(max(v.example.shape[axis], 2), 40 if len(axes) > 1 else 201))
        for axis in axes
    }
    key = ", ".join(
        f"::{rng.choice([1, 1, 1, 2, 3]) if axis in taps else 1}" for axis in range(v.example.ndim)
    )
    view = f"windows({_padded(rng, v, taps)}, {(*taps.values(),)}, {(*taps,)})[{key}]"
    inner, count = tuple(range(-len(taps), 0)), math.prod(taps.values())
    if v.example.size * count > 1 << 24:
        return window(rng, v, stages)
    forms = [f"{view}.max", f"{view}.min", f"({view} > 14).any", f"({view} > 0).all", *[f"{view}.sum"] * 3]
    form = rng.choice(forms)
    result = f"{form}({inner})" + f".astype({v.name}.dtype)" * form.endswith(("any", "all"))
    return result, v.bound * (count if form.endswith("sum") else 1)


def statistics(rng, v, stages):
    """Several reductions of one array, which may be transposed."""
    name, ndim = rng.choice([v.name, v.name, f"{v.name}.T"]), v.example.ndim
    axis = rng.choice([None, -1, rng.randrange(ndim)])
    terms = math.prod(n + 4 * MAX_GROWTH for n in v.example.shape)
    a, b, c = (f"{name}.{op}({axis}, keepdims=True)" for op in rng.sample(["min", "max", "max", "sum"], 3))
    return f"{a} + {b} + {c}", v.bound * (terms + 2)


def place_of_extreme(rng, v, stages):
    """Few elements hold the extreme, so that it is seldom in the first block."""
    spread = f"{v.name} * 16 + np.roll({v.name}, 1, -1)"
    return f"({spread}).{rng.choice(['argmax', 'argmin'])}({rng.choice([None, -1])}, keepdims=True)", math.inf


REDUCTION_KINDS = [wide_window, statistics, place_of_extreme]


def random_shape(rng):
    rows, columns = rng.choice([5, 33, *LENGTHS[:5]]), rng.choice(LENGTHS)
    channels = rng.choice([2, 3, 3, 4])
    return rng.choice([(rows, columns)] * 4 + [(rows, columns, channels), (columns * 8 + rng.randint(0, 9),)])


def random_pipeline(seed, kinds=KINDS, most_stages=4, least_stages=1):
    rng = random.Random(seed)
    pipeline = Pipeline([], random_shape(rng), rng.choice(DTYPES), seed)
    x, w, i = pipeline.arguments()
    scope, stages = {**_scope(), "x": x, "w": w, "i": i}, [Stage("x", x, LARGEST_INPUT)]
    count, unread, failures = rng.randint(least_stages, most_stages), [], 0
    while len(stages) <= count:
        [kind], name = rng.choices([*kinds], kinds.values()), f"v{len(stages)}"
        source = stages[-1] if rng.random() < 0.7 else rng.choice(stages)
        # None of the kinds may suit the input, as no long sum suits float16.
        text, bound = (kind if failures < 100 else move)(rng, source, stages)
        *before, expression = text.split("; ")
        lines = [*before, f"{name} = {expression}"]
        if stage := _tried(lines, name, bound, scope):
            pipeline.lines += lines
            stages.append(stage)
            unread = [*[other for other in unread if other != source.name], name]
        else:
            failures += 1
    also_returned = [stage.name for stage in stages[1:] if stage.name not in unread and rng.random() < 0.1]
    pipeline.lines.append(f"return {', '.join(unread + also_returned)},")
    return pipeline


def _tried(lines, name, bound, scope):
    """None if numpy rejects the stage, if it is empty or huge, or if its floats might be rounded."""
    try:
        with np.errstate(all="ignore"):
            exec("\n".join(lines), scope)
    except (ValueError, IndexError):
        return None
    value = scope[name]
    if not 0 < value.size <= 1 << 19:
        return None
    if value.dtype.kind == "f":
        return Stage(name, value, bound) if bound <= 2 ** np.finfo(value.dtype).nmant else None
    # A difference of unsigned numbers wraps to the top of their range.
    top = 2 ** np.iinfo(value.dtype).bits
    return Stage(name, value, top if value.dtype.kind == "u" and "-" in lines[-1] else min(bound, top))
