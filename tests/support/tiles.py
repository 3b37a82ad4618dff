"""What a tiling means, in plain numpy loops."""

import itertools

import numpy as np


def origins_along(length, size, step, tail):
    origins = []
    for origin in range(0, length, step):
        if origin + size > length and tail == "drop":
            break
        origins.append(min(origin, length - size) if tail == "shift" else origin)
        if origin + size >= length:
            break
    return origins


def origins_of(shape, size, step, axes, tail):
    rows = zip(axes, size, step, strict=True)
    return list(itertools.product(*[origins_along(shape[axis], *rest, tail) for axis, *rest in rows]))


def window(x, axes, starts, sizes, mode="constant", fill=0):
    widths, key = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
    for axis, start, size in zip(axes, map(int, starts), sizes, strict=True):
        widths[axis] = max(-start, 0), max(start + size - x.shape[axis], 0)
        key[axis] = slice(max(start, 0), max(start, 0) + size)
    return np.pad(x, widths, mode, **({"constant_values": fill} if mode == "constant" else {}))[tuple(key)]


def weights_of(blend, windows):
    if not isinstance(blend, str):
        return blend
    weights = np.ones(())
    for length in windows:
        offsets = np.arange(length) - (length - 1) / 2
        profile = {
            "hann": 0.5 + 0.5 * np.cos(2 * np.pi * offsets / length),
            "gaussian": np.exp(-(offsets**2) / (2 * (length / 8) ** 2)),
        }.get(blend, np.ones(length))
        weights = np.multiply.outer(weights, profile)
    return weights


def merged(tiles, shape, origins, size, halo, axes, blend, fill):
    """In float64. Not for "crop"."""
    reach = max(tiles.shape[1:])
    padded = [n + 2 * reach if axis in axes else n for axis, n in enumerate(shape)]
    sums, totals, covered = np.zeros(padded), np.zeros(padded), np.zeros(padded, bool)
    largest = np.full(padded, -np.inf)
    weights = weights_of(blend, [tiles.shape[1 + axis] for axis in sorted(axes)])
    weights = np.expand_dims(weights, [axis for axis in range(len(shape)) if axis not in axes])

    def key(starts, lengths):
        slices = {a: slice(reach + s, reach + s + n) for a, s, n in zip(axes, starts, lengths, strict=True)}
        return tuple(slices.get(axis, slice(None)) for axis in range(len(shape)))

    for origin, tile in zip(origins, tiles, strict=True):
        where = key(np.subtract(origin, halo), [tile.shape[axis] for axis in axes])
        sums[where] += weights * tile
        totals[where] += weights
        largest[where] = np.maximum(largest[where], tile)
        covered[key(origin, size)] = True
    result = largest if isinstance(blend, str) and blend == "max" else sums / np.where(totals, totals, 1)
    return np.where(covered, result, fill)[key([0] * len(axes), [shape[axis] for axis in axes])]
