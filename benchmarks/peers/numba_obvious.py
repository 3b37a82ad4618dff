"""The loop that one writes first: over the output, with a test or a division where the border needs one."""

from functools import cache

import numba
import numpy as np

from benchmarks.workloads import BAR, GREY, HALO, MARGIN, NINTH, PANEL, PATCH, TILE, TO_UNIT
from jittir.harness.timing import Contender


def contender(case):
    return Contender(_compiled(case.workload.kind), (*case.inputs, case.out))


@cache
def _compiled(kind):
    return numba.njit(globals()[kind])


@numba.njit(inline="always")
def mirrored(i, n):
    return min(abs(i), 2 * n - 2 - abs(i))


def pad(x, y):
    h, w = x.shape
    border = (len(y) - h) // 2
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = (
                x[i - border, j - border] if border <= i < h + border and border <= j < w + border else 0
            )


def pad_planes(x, y):
    h, w = x.shape[2:]
    for n in range(y.shape[0]):
        for c in range(y.shape[1]):
            for i in range(h + 2):
                for j in range(w + 2):
                    y[n, c, i, j] = x[n, c, i - 1, j - 1] if 0 < i <= h and 0 < j <= w else 0


def reflect(x, y):
    h, w, channels = x.shape
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            for c in range(channels):
                y[i, j, c] = x[mirrored(i - MARGIN, h), mirrored(j - MARGIN, w), c]


def tile_pack(x, y):
    for row in range(len(y)):
        for j in range(8):
            y[row, j] = x[7 * row + j] if j < 7 and 7 * row + j < len(x) else 0


def tile_chain(x, y):
    for row in range((len(x) + 6) // 7):
        for j in range(8):
            if j < 7 and 7 * row + j < len(x):
                y[7 * row + j] = x[7 * row + j] * np.float32(2)


def nchw8c(x, y):
    batch, channels, h, w = x.shape
    for n in range(batch):
        for group in range(y.shape[1]):
            for i in range(h):
                for j in range(w):
                    for lane in range(8):
                        c = 8 * group + lane
                        y[n, group, i, j, lane] = x[n, c, i, j] if c < channels else 0


def transpose(x, y):
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = x[j, i]


def letterbox(x, y):
    h, w, channels = x.shape
    for c in range(channels):
        for i in range(h + 2 * BAR):
            for j in range(w):
                y[c, i, j] = np.float32(x[i - BAR, j, c] if BAR <= i < h + BAR else GREY) * TO_UNIT


def patchify(x, y):
    batch, channels, _, w = x.shape
    for n in range(batch):
        for patch in range(y.shape[1]):
            top, left = divmod(patch, w // PATCH)
            for i in range(PATCH):
                for j in range(PATCH):
                    for c in range(channels):
                        y[n, patch, (i * PATCH + j) * channels + c] = x[
                            n, c, top * PATCH + i, left * PATCH + j
                        ]


def gemm_pack(x, y):
    for panel in range(len(y)):
        for k in range(x.shape[1]):
            for i in range(PANEL):
                y[panel, k, i] = x[panel * PANEL + i, k] if panel * PANEL + i < len(x) else 0


def untile_crop(x, y):
    h, w = x.shape[2:]
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = x[i // h, j // w, i % h, j % w]


def halo_tiles(x, y):
    h, w = x.shape
    for down in range(y.shape[0]):
        for across in range(y.shape[1]):
            for i in range(y.shape[2]):
                for j in range(y.shape[3]):
                    row, column = mirrored(down * TILE + i - HALO, h), mirrored(across * TILE + j - HALO, w)
                    y[down, across, i, j] = x[row, column]


def blur(x, y):
    h, w = x.shape
    for i in range(h):
        for j in range(w):
            total = np.float32(0)
            for p in range(-1, 2):
                for q in range(-1, 2):
                    total += x[min(max(i + p, 0), h - 1), min(max(j + q, 0), w - 1)]
            y[i, j] = total * NINTH


def ragged_split(x, y):
    for outer in range((len(x) + 31) // 32):
        for inner in range(32):
            if outer * 32 + inner < len(x):
                y[outer * 32 + inner] = x[outer * 32 + inner] * np.float32(2)


@numba.njit(inline="always")
def convolved_at(x, weights, i, j):
    h, w = x.shape
    reach, total = len(weights) // 2, np.float32(0)
    for p in range(len(weights)):
        for q in range(len(weights)):
            if reach <= i + p < h + reach and reach <= j + q < w + reach:
                total += x[i + p - reach, j + q - reach] * weights[p, q]
    return total


def convolve(x, weights, y):
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = convolved_at(x, weights, i, j)


def flagged(x, scale, shift, clip, y):
    for i in range(len(x)):
        value = x[i] * np.float32(3) if scale else x[i]
        value = value + np.float32(1) if shift else value
        y[i] = max(value, np.float32(0)) if clip else value


def blocked_chain(x, weights, y):
    for c in range(len(x)):
        before = x[c]
        for layer in range(len(weights)):
            after, taps = y[c] if layer == len(weights) - 1 else np.empty_like(before), weights[layer, c]
            for i in range(after.shape[0]):
                for j in range(after.shape[1]):
                    after[i, j] = convolved_at(before, taps, i, j)
            before = after
