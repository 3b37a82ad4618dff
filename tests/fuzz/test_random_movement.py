"""Random chains of moves at sizes that reach every path of the vectorizer, for each vector width."""

import random

import numpy as np
import pytest

import jittir
from jittir.trace import Graph
from tests.support.fuzzing import seeds
from tests.support.memory import guarded
from tests.support.settings import random_setting, running_under

SHORT, LONG = [1, 2, 3, 3, 4, 5, 6, 7, 8, 14, 16], [17, 33, 64, 67, 128, 130, 257, 512, 700, 2100]


def random_step(rng, shape):
    axis, ndim = rng.randrange(len(shape)), len(shape)
    along = lambda item: (slice(None),) * axis + (item,)  # noqa: E731
    order, count = rng.sample(range(ndim), ndim), rng.choice([2, 3, 4, 7, 8])
    widths = [(rng.choice([0, 0, 1, 3, 9]), rng.choice([0, 0, 1, 5])) for _ in shape]
    mode = rng.choice(["constant", "constant", "edge", "reflect", "symmetric", "wrap"])
    cut = slice(rng.choice([None, 1]) if shape[axis] > 2 else None, None, rng.choice([1, -1, -1, 2, 3]))
    dtype = rng.choice(["uint8", "int16", "float32", "float64"])

    def tiled(x):
        x = np.pad(x, [(0, -x.shape[k] % count if k == axis else 0) for k in range(ndim)])
        return x.reshape(*x.shape[:axis], -1, count, *x.shape[axis + 1 :])

    def stencil(x):
        wide = np.pad(x, [(0, 0)] * (ndim - 2) + [(1, 1)] * 2, mode)
        return sum(wide[..., a : a + x.shape[-2], b : b + x.shape[-1]] for a in range(3) for b in range(3))

    steps = [lambda x: x.transpose(order)] * 4 + [
        lambda x: np.pad(x, widths, mode),
        lambda x: x[along(cut)],
    ] * 2
    steps += [
        lambda x: (x % 100).astype(dtype),
        lambda x: x.repeat(2, axis),
        lambda x: np.roll(x, count, axis),
    ]
    steps += [lambda x: np.concatenate([x, x * 2], axis), lambda x: x + x[along(slice(1))]]
    steps += [tiled, lambda x: np.stack([x, x + 1, x * 3], -1)] * (ndim < 5)
    steps += [stencil, lambda x: x.reshape(*x.shape[:-2], -1), lambda x: x.max(axis)] * (ndim > 1)
    return rng.choice(steps)


@pytest.mark.parametrize("seed", seeds(24))
def test_a_chain_of_moves_equals_numpy(seed, taken):
    rng = random.Random(seed)
    shape = [rng.choice(LONG), rng.choice(LONG[:8] + SHORT), *rng.sample(SHORT[:6], rng.randint(0, 1))]
    rng.shuffle(shape)
    dtype = rng.choice(["uint8", "uint16", "float32", "int64"])
    x = np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)
    graph, is_dynamic = Graph(), rng.random() < 0.25
    extents = [graph.symbol("n", n) if is_dynamic and n > 16 else n for n in shape]
    traced, expected = graph.array("x", extents, dtype), x
    for _ in range(rng.randint(1, 4)):
        step = random_step(rng, expected.shape)
        traced, expected = step(traced), step(expected)

    with running_under(random_setting(seed), taken):
        kernel = jittir.compile(graph.finish("chain", [traced]).func)
        for side in ("start", "end"):
            poisoned = guarded(np.full(expected.shape, 113, expected.dtype), side)
            kernel(guarded(x, side), poisoned)
            np.testing.assert_array_equal(poisoned, expected)
