"""What is computed. Each function takes an array namespace, so that numpy, JAX and jittir run one source."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from math import prod

import numpy as np

GREY = 114
TO_UNIT = np.float32(1 / 255)
NINTH = np.float32(1 / 9)
MARGIN, BAR, PATCH, PANEL, TILE, HALO, CROP = 16, 8, 14, 6, 256, 16, 24


def pad(xp, x, border=3):
    return xp.pad(x, border)


def pad_planes(xp, x):
    return xp.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])


def reflect(xp, x):
    return xp.pad(x, [(MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)], "reflect")


def tile_pack(xp, x):
    """Rows of seven, each filled up to eight."""
    rows = xp.pad(x, (0, -x.shape[0] % 7)).reshape(-1, 7)
    return xp.pad(rows, [(0, 0), (0, 1)])


def tile_chain(xp, x):
    doubled = tile_pack(xp, x) * np.float32(2)
    return doubled[:, :7].reshape(-1)[: x.shape[0]]


def nchw8c(xp, x):
    n, c, h, w = x.shape
    whole = xp.pad(x, [(0, 0), (0, -c % 8), (0, 0), (0, 0)])
    return whole.reshape(n, -1, 8, h, w).transpose(0, 1, 3, 4, 2)


def transpose(xp, x):
    return x.T


def letterbox(xp, x):
    barred = xp.pad(x, [(BAR, BAR), (0, 0), (0, 0)], constant_values=GREY)
    return barred.transpose(2, 0, 1).astype(np.float32) * TO_UNIT


def patchify(xp, x):
    n, c, h, w = x.shape
    patches = x.reshape(n, c, h // PATCH, PATCH, w // PATCH, PATCH).transpose(0, 2, 4, 3, 5, 1)
    return patches.reshape(n, -1, PATCH * PATCH * c)


def gemm_pack(xp, x):
    rows, columns = x.shape
    return xp.pad(x, [(0, -rows % PANEL), (0, 0)]).reshape(-1, PANEL, columns).transpose(0, 2, 1)


def untile_crop(xp, x):
    down, across, h, w = x.shape
    return x.transpose(0, 2, 1, 3).reshape(down * h, across * w)[:-CROP, :-CROP]


def halo_tiles(xp, x):
    whole = xp.pad(x, [(HALO, HALO + -extent % TILE) for extent in x.shape], "reflect")
    side = TILE + 2 * HALO
    if xp is np:
        return np.lib.stride_tricks.sliding_window_view(whole, (side, side))[::TILE, ::TILE]
    tops, lefts = (range(0, extent, TILE) for extent in x.shape)
    return xp.stack([xp.stack([whole[i : i + side, j : j + side] for j in lefts]) for i in tops])


def blur(xp, x):
    h, w = x.shape
    whole = xp.pad(x, 1, "edge")
    first, *rest = (whole[i : i + h, j : j + w] for i, j in product(range(3), repeat=2))
    return sum(rest, first) * NINTH


def ragged_split(xp, x):
    return x * np.float32(2)


def convolve(xp, x, weights):
    h, w = x.shape
    whole = xp.pad(x, 2)
    return sum(whole[p : p + h, q : q + w] * weights[p, q] for p, q in product(range(5), repeat=2))


def flagged(xp, x, scale, shift, clip):
    x = x * np.float32(3) if scale else x
    x = x + np.float32(1) if shift else x
    return xp.maximum(x, np.float32(0)) if clip else x


def blocked_chain(xp, x, weights):
    """Depthwise 3x3 convolutions, one for each item of `weights`."""
    _, h, w = x.shape
    for layer in weights:
        whole = xp.pad(x, [(0, 0), (1, 1), (1, 1)])
        taps = product(range(3), repeat=2)
        x = sum(whole[:, p : p + h, q : q + w] * layer[:, p, q, None, None] for p, q in taps)
    return x


def aligned_array(shape, dtype):
    """On a cache line, which TVM needs and which no other peer loses by."""
    memory = np.zeros(prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def random_array(shape, dtype="float32", seed=0):
    array, random = aligned_array(shape, dtype), np.random.default_rng(seed)
    if array.dtype.kind == "f":
        random.random(dtype=dtype, out=array)
        array -= 0.5
    else:
        array[...] = random.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return array


@dataclass(frozen=True)
class Workload:
    function: Callable
    shape: tuple[int, ...]
    dtype: str = "float32"
    arguments: tuple = ()
    """Passed after the input, at run time."""
    constants: dict = field(default_factory=dict)
    """Known at compile time."""
    tolerance: float = 0
    """How far jittir's result may be from numpy's."""
    peer_tolerance: float = 1e-5
    """How much further a peer's may be, since it may contract or reorder its arithmetic."""

    @property
    def kind(self):
        return self.function.__name__

    def source(self, xp):
        return partial(self.function, xp, **self.constants)

    def sized(self, *shape):
        return replace(self, shape=shape)


class Case:
    """A workload's arrays. Every contender uses the same ones, so none is luckier with their addresses."""

    def __init__(self, workload):
        self.workload = workload
        self.x = random_array(workload.shape, workload.dtype)
        self.inputs = (self.x, *workload.arguments)
        self.expected = np.ascontiguousarray(workload.source(np)(*self.inputs))
        self.out = aligned_array(self.expected.shape, self.expected.dtype)
        self.traffic = self.x.nbytes + self.out.nbytes


LARGE = {
    "pad_const": Workload(pad, (1021, 1021)),
    "pad_planes": Workload(pad_planes, (8, 512, 14, 14)),
    "pad_reflect": Workload(reflect, (1080, 1920, 3), "uint8"),
    "tile_pack": Workload(tile_pack, (1_000_003,)),
    "tile_chain": Workload(tile_chain, (1_000_003,)),
    "nchw8c": Workload(nchw8c, (8, 61, 56, 56)),
    "transpose": Workload(transpose, (1024, 1024)),
    "letterbox": Workload(letterbox, (720, 1280, 3), "uint8"),
    "patchify": Workload(patchify, (8, 3, 224, 224)),
    "gemm_pack": Workload(gemm_pack, (1000, 1000)),
    "untile_crop": Workload(untile_crop, (16, 16, 64, 64)),
    "halo_tiles": Workload(halo_tiles, (2000, 2000), "uint16"),
    "blur": Workload(blur, (1080, 1920)),
    "pad_huge": Workload(pad, (6001, 6001)),
}
TINY = Workload(tile_chain, (25,))

# jittir gets these as the loops in programs.py. Their functions here are the oracle, and numpy's entry.
LOOPS = {
    "ragged_split": Workload(ragged_split, (100_003,)),
    "convolution": Workload(convolve, (500, 500), arguments=(random_array((5, 5), seed=1),)),
    "invariant_flags": Workload(flagged, (100_003,), arguments=(1, 0, 1)),
    "blocked_chain": Workload(blocked_chain, (30, 56, 56), arguments=(random_array((4, 30, 3, 3), seed=1),)),
}
