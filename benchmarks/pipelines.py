"""Pads with work around them, in plain numpy: chains of stencils, windows, gathers and reductions."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.workloads import Workload, random_array

FULL_HD, RGB = (1080, 1920), (1080, 1920, 3)
HARRIS_K = 0.04
PALETTE = random_array((256,), "uint8", seed=2)


def bell(taps):
    weights = np.exp(-(np.linspace(-3, 3, taps) ** 2) / 2)
    return (weights / weights.sum()).astype(np.float32)


def _framed(x, width, mode="reflect"):
    return np.pad(x, [(width, width)] * 2 + [(0, 0)] * (x.ndim - 2), mode)


def _separable(x, down, across):
    """For short filters with whole-number weights, as sums of shifted slices."""
    (h, w), whole = x.shape[:2], _framed(x, len(down) // 2)
    rows = sum(whole[i : i + h] * weight for i, weight in enumerate(down) if weight)
    return sum(rows[:, j : j + w] * weight for j, weight in enumerate(across) if weight)


def _squares(x, side, mode):
    return sliding_window_view(_framed(x, side // 2, mode), (side, side))


def binomial(xp, x, step=1):
    weights = (1, 4, 6, 4, 1)
    total = _separable(x.astype(np.uint16), weights, weights)[::step, ::step]
    return ((total + 128) // 256).astype(np.uint8)


def gaussian(xp, x, weights):
    x = _framed(x, len(weights) // 2)
    for axis in (0, 1):
        x = sliding_window_view(x, len(weights), axis) @ weights
    return x


def harris(xp, x):
    smooth, slope, flat = (1, 2, 1), (-1, 0, 1), (1, 1, 1)
    dx, dy = _separable(x, smooth, slope) / 12, _separable(x, slope, smooth) / 12
    xx, xy, yy = (_separable(product, flat, flat) for product in (dx * dx, dx * dy, dy * dy))
    return xx * yy - xy * xy - HARRIS_K * (xx + yy) ** 2


def diffusion(xp, x, steps):
    for _ in range(steps):
        whole = _framed(x, 1, "edge")
        x = (whole[1:-1, :-2] + whole[1:-1, 2:] + whole[:-2, 1:-1] + whole[2:, 1:-1]) * 0.25
    return x


def box_mean(xp, x, side):
    totals = _squares(x, side, "reflect").sum((-2, -1), dtype=np.int32)
    return ((totals + side**2 // 2) // side**2).astype(np.uint8)


def dilation(xp, x, side):
    return _squares(x, side, "edge").max((-2, -1))


def median(xp, x, side):
    return np.median(_squares(x, side, "edge"), (-2, -1)).astype(np.uint8)


def nv12_to_rgb(xp, frame):
    """BT.601 with video levels, in 20-bit fixed point."""
    height = len(frame) // 3 * 2
    chroma = frame[height:].astype(np.int32).repeat(2, 0) - 128
    blue, red = chroma[:, 0::2].repeat(2, 1), chroma[:, 1::2].repeat(2, 1)
    luma = (frame[:height].astype(np.int32) - 16).clip(0)
    fixed = [
        luma * round(1.164 * 2**20) + blue * round(from_blue * 2**20) + red * round(from_red * 2**20)
        for from_blue, from_red in ((0, 1.596), (-0.391, -0.813), (2.018, 0))
    ]
    return ((np.stack(fixed, -1) + 2**19) >> 20).clip(0, 255).astype(np.uint8)


def lookup(xp, x):
    return PALETTE[x]


def bilinear(xp, x, size):
    x = x.astype(np.float32)
    for axis, count in enumerate(size):
        last = x.shape[axis] - 1
        centres = ((np.arange(count) + 0.5) * (x.shape[axis] / count) - 0.5).clip(0, last)
        before = centres.astype(np.intp)
        share = (centres - before).astype(np.float32).reshape(-1, *[1] * (x.ndim - 1 - axis))
        x = x.take(before, axis) * (1 - share) + x.take(np.minimum(before + 1, last), axis) * share
    return np.rint(x).astype(np.uint8)


def unit_range(xp, x):
    least = x.min()
    return (x - least) / (x.max() - least)


def softmax(xp, x):
    powers = np.exp(x - x.max(0))
    return powers / powers.sum(0)


def decibels(xp, x):
    return np.log10(np.maximum(x, 1e-10)) * 10


def quarter_turn(xp, x):
    return np.rot90(x)


def permuted(xp, x, order):
    return x.transpose(order)


# Sums and elementary functions may round otherwise than numpy's, and OpenCV's integers may be off by one.
_floats = partial(Workload, tolerance=2e-5)
_bytes = partial(Workload, dtype="uint8", peer_tolerance=1)

CHAINS = {
    "binomial 5x5": _bytes(binomial, RGB),
    "pyramid level": _bytes(binomial, RGB, constants={"step": 2}),
    "gaussian 11": _floats(gaussian, FULL_HD, constants={"weights": bell(11)}),
    "harris": _floats(harris, FULL_HD),
    "diffusion 8": _floats(diffusion, (2000, 2000), constants={"steps": 8}),
    "softmax": _floats(softmax, (19, 512, 512)),
}
PIPELINES = CHAINS | {
    "gaussian 65": _floats(gaussian, (1024, 1024), constants={"weights": bell(65)}),
    "box 15x15": _bytes(box_mean, FULL_HD, constants={"side": 15}),
    "dilation 5x5, float": Workload(dilation, FULL_HD, constants={"side": 5}),
    "dilation 15x15": _bytes(dilation, FULL_HD, constants={"side": 15}),
    "median 3x3": _bytes(median, FULL_HD, constants={"side": 3}),
    "NV12 to RGB": _bytes(nv12_to_rgb, (1620, 1920)),
    "lookup table": _bytes(lookup, RGB),
    "bilinear": _bytes(bilinear, (1000, 1500, 3), constants={"size": (384, 640)}),
    "unit range": _floats(unit_range, FULL_HD),
    "decibels": _floats(decibels, (128, 3000)),
    "quarter turn": _bytes(quarter_turn, RGB),
    "transpose, uint16": Workload(permuted, (1500, 1111), "uint16", constants={"order": (1, 0)}),
    "transpose, 100 MB": Workload(permuted, (5000, 5000), constants={"order": (1, 0)}),
    "to channels last": Workload(permuted, (8, 64, 56, 56), constants={"order": (0, 2, 3, 1)}),
}
