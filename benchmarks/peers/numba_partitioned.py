"""Loops cut by hand, so that their interiors are straight.

Each function takes the input's shape and returns the loop, to which numba then sees the sizes as constants.
Interiors index slices from 0, which spares them numba's wrapping of negative indices.
"""

from functools import cache

import numba
import numpy as np

from benchmarks.peers.numba_obvious import convolved_at, mirrored
from benchmarks.workloads import BAR, CROP, GREY, HALO, MARGIN, NINTH, PANEL, PATCH, TILE, TO_UNIT
from jittir.harness.timing import Contender


def contender(case):
    workload = case.workload
    return Contender(
        _compiled(workload.kind, *workload.shape, **workload.constants), (*case.inputs, case.out)
    )


@cache
def _compiled(kind, *shape, **constants):
    return numba.njit(globals()[kind](*shape, **constants))


@numba.njit(inline="always")
def _copy(source, target, count):
    """Faster than numba's assignment to a slice."""
    for k in range(count):
        target[k] = source[k]


def pad(h, w, border=3):
    def loop(x, y):
        y[:border] = 0
        for i in range(h):
            row = y[border + i]
            for j in range(border):
                row[j] = 0
            _copy(x[i], row[border:], w)
            for j in range(border):
                row[border + w + j] = 0
        y[border + h :] = 0

    return loop


def pad_planes(batch, channels, h, w):
    def loop(x, y):
        for n in range(batch):
            for c in range(channels):
                for j in range(w + 2):
                    y[n, c, 0, j] = y[n, c, h + 1, j] = 0
                for i in range(h):
                    y[n, c, i + 1, 0] = y[n, c, i + 1, w + 1] = 0
                    for j in range(w):
                        y[n, c, i + 1, j + 1] = x[n, c, i, j]

    return loop


def reflect(h, w, channels):
    def loop(x, y):
        for i in range(h + 2 * MARGIN):
            row = mirrored(i - MARGIN, h)
            _copy(x[row].reshape(-1), y[i].reshape(-1)[MARGIN * channels :], w * channels)
            for j in range(MARGIN):
                for c in range(channels):
                    y[i, j, c] = x[row, MARGIN - j, c]
                    y[i, MARGIN + w + j, c] = x[row, w - 2 - j, c]

    return loop


def tile_pack(n):
    whole, left = divmod(n, 7)

    def loop(x, y):
        for row in range(whole):
            for j in range(7):
                y[row, j] = x[7 * row + j]
            y[row, 7] = 0
        if left:
            y[whole] = 0
            _copy(x[7 * whole :], y[whole], left)

    return loop


def _double(x, y):
    for i in range(len(x)):
        y[i] = x[i] * np.float32(2)


def tile_chain(n):
    return _double


ragged_split = tile_chain


def nchw8c(batch, channels, h, w):
    groups = -(-channels // 8)

    def loop(x, y):
        for n in range(batch):
            for group in range(groups):
                for i in range(h):
                    if 8 * group + 8 <= channels:
                        for j in range(w):
                            for lane in range(8):
                                y[n, group, i, j, lane] = x[n, 8 * group + lane, i, j]
                    else:
                        for j in range(w):
                            for lane in range(8):
                                is_real = lane < channels % 8
                                y[n, group, i, j, lane] = x[n, 8 * group + lane, i, j] if is_real else 0

    return loop


def transpose(h, w):
    assert h % 8 == w % 8 == 0

    def loop(x, y):
        for top in range(0, w, 8):
            for left in range(0, h, 8):
                for i in range(8):
                    for j in range(8):
                        y[top + i, left + j] = x[left + j, top + i]

    return loop


def letterbox(h, w, channels):
    def loop(x, y):
        y[:, :BAR] = y[:, BAR + h :] = np.float32(GREY) * TO_UNIT
        for i in range(h):
            pixels = x[i].reshape(-1)
            for c in range(channels):
                row = y[c, BAR + i]
                for j in range(w):
                    row[j] = np.float32(pixels[j * channels + c]) * TO_UNIT

    return loop


def patchify(batch, channels, h, w):
    def loop(x, y):
        for n in range(batch):
            for top in range(h // PATCH):
                for left in range(w // PATCH):
                    patch = y[n, top * (w // PATCH) + left]
                    for i in range(PATCH):
                        for j in range(PATCH):
                            for c in range(channels):
                                patch[(i * PATCH + j) * channels + c] = x[
                                    n, c, top * PATCH + i, left * PATCH + j
                                ]

    return loop


def gemm_pack(rows, columns):
    whole, left = divmod(rows, PANEL)

    def loop(x, y):
        for panel in range(whole):
            packed = y[panel].reshape(-1)
            for k in range(columns):
                for i in range(PANEL):
                    packed[k * PANEL + i] = x[panel * PANEL + i, k]
        for k in range(columns if left else 0):
            for i in range(PANEL):
                y[whole, k, i] = x[whole * PANEL + i, k] if i < left else 0

    return loop


def untile_crop(down, across, h, w):
    def loop(x, y):
        for i in range(down * h - CROP):
            for tile in range(across):
                _copy(x[i // h, tile, i % h], y[i, tile * w :], min(w, (across - tile) * w - CROP))

    return loop


def halo_tiles(h, w):
    side = TILE + 2 * HALO

    def loop(x, y):
        for down in range(-(-h // TILE)):
            for across in range(-(-w // TILE)):
                left = across * TILE - HALO
                start, stop = max(-left, 0), min(w - left, side)
                for i in range(side):
                    source, row = x[mirrored(down * TILE + i - HALO, h)], y[down, across, i]
                    if stop - start == side:
                        _copy(source[left:], row, side)
                        continue
                    for j in range(start):
                        row[j] = source[-left - j]
                    _copy(source[left + start :], row[start:], stop - start)
                    for j in range(stop, side):
                        row[j] = source[2 * w - 2 - left - j]

    return loop


@numba.njit(inline="always")
def _box(a, b, c, i, j, k):
    return (a[i] + a[j] + a[k] + b[i] + b[j] + b[k] + c[i] + c[j] + c[k]) * NINTH


def blur(h, w):
    def loop(x, y):
        for i in range(h):
            above, level, below, row = x[max(i - 1, 0)], x[i], x[min(i + 1, h - 1)], y[i]
            row[0] = _box(above, level, below, 0, 0, 1)
            for j in range(w - 2):
                row[j + 1] = _box(above, level, below, j, j + 1, j + 2)
            row[w - 1] = _box(above, level, below, w - 2, w - 1, w - 1)

    return loop


def convolve(h, w):
    def loop(x, weights, y):
        for i in range(h - 4):
            for j in range(w - 4):
                total = np.float32(0)
                for p in range(5):
                    for q in range(5):
                        total += x[i + p, j + q] * weights[p, q]
                y[i + 2, j + 2] = total
            for j in (0, 1, w - 2, w - 1):
                y[i + 2, j] = convolved_at(x, weights, i + 2, j)
        for i in (0, 1, h - 2, h - 1):
            for j in range(w):
                y[i, j] = convolved_at(x, weights, i, j)

    return loop


def flagged(n):
    """The flags become operands that change nothing when they are off."""

    def loop(x, scale, shift, clip, y):
        factor, offset = np.float32(3 if scale else 1), np.float32(1 if shift else 0)
        floor = np.float32(0 if clip else -np.inf)
        for i in range(n):
            y[i] = max(x[i] * factor + offset, floor)

    return loop
