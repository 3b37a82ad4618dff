"""Four convolutions in a channel-blocked layout, each written as if it stood alone.

Every layer packs its (C, H, W) input into (C / 8, H, W, 8), computes there, and unpacks. Called one after
another inside `jittir.jit`, they pack once and unpack once.
"""

import timeit

import numpy as np

import jittir
from jittir import tir as T


def blocked_layer(channels, height, width):
    """A 1x1 convolution within groups of 8 channels. The weights are (groups, in, out)."""
    blocks = -(-channels // 8)

    @T.prim_func
    def layer(
        x: T.Buffer((channels, height, width), "float32"),
        w: T.Buffer((blocks, 8, 8), "float32"),
        y: T.Buffer((channels, height, width), "float32"),
    ):
        x_blocked = T.alloc_buffer((blocks, height, width, 8), "float32")
        y_blocked = T.alloc_buffer((blocks, height, width, 8), "float32")
        for b, i, j, c in T.grid(blocks, height, width, 8):
            x_blocked[b, i, j, c] = T.if_then_else(b * 8 + c < channels, x[b * 8 + c, i, j], T.float32(0))
        for b, i, j in T.grid(blocks, height, width):
            for c in range(8):
                y_blocked[b, i, j, c] = T.float32(0)
            for k, c in T.grid(8, 8):
                y_blocked[b, i, j, c] += x_blocked[b, i, j, k] * w[b, k, c]
        for c, i, j in T.grid(channels, height, width):
            y[c, i, j] = y_blocked[c // 8, i, j, c % 8]

    return jittir.compile(layer, threads=1)


def four_times(layer):
    def network(x, a, b, c, d):
        return layer(layer(layer(layer(x, a), b), c), d)

    return network


def reference(x, weights):
    for w in weights:
        padded = np.pad(x, ((0, -len(x) % 8), (0, 0), (0, 0))).reshape(-1, 8, *x.shape[1:])
        x = np.einsum("bkij,bkc->bcij", padded, w).reshape(-1, *x.shape[1:])[: len(x)]
    return x


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30, 56, 56), np.float32)
    weights = list(rng.standard_normal((4, 4, 8, 8), np.float32))
    network = four_times(blocked_layer(*x.shape))
    hoisted, plain = (jittir.jit(network, hoist_layout=on, threads=1) for on in (True, False))
    np.testing.assert_array_equal(hoisted(x, *weights), plain(x, *weights))
    np.testing.assert_allclose(hoisted(x, *weights), reference(x, weights), rtol=1e-4, atol=1e-3)
    print(hoisted.kernel(x, *weights).explain())

    rivals = {"one layer at a time": network, "hoist_layout=False": plain, "hoist_layout=True": hoisted}
    rounds = [
        [timeit.timeit(lambda f=f: f(x, *weights), number=5) / 5 for f in rivals.values()] for _ in range(20)
    ]
    for name, seconds in zip(rivals, np.min(rounds, axis=0), strict=True):
        print(f"{name:>20}: {seconds * 1e6:6.0f} us")


if __name__ == "__main__":
    main()
