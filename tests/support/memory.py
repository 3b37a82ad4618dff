"""Arrays that give away any access outside them, and the same values in every layout that numpy has."""

import ctypes
import mmap
import sys

import numpy as np
from numpy.lib.array_utils import byte_bounds

SENTINEL = 0xCD
_PROT_NONE, _PAGE_NOACCESS = 0, 1


def _forbid(address, size):
    if sys.platform == "win32":
        former = ctypes.c_uint32()
        assert ctypes.windll.kernel32.VirtualProtect(address, size, _PAGE_NOACCESS, ctypes.byref(former))
    else:
        assert ctypes.CDLL(None).mprotect(address, size, _PROT_NONE) == 0


def guarded(values, side="end"):
    """A contiguous copy whose "start" or "end" touches a page that ends the process if read or written."""
    values = np.asarray(values)
    page = mmap.PAGESIZE
    inside = -(-values.nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, page + inside + page), np.uint8)
    for guard in (0, page + inside):
        _forbid(ctypes.c_void_p(block.ctypes.data + guard), ctypes.c_size_t(page))
    offset = {"start": page, "end": page + inside - values.nbytes}[side]
    array = np.ndarray(values.shape, values.dtype, block, offset)
    array[...] = values
    return array


class Fenced:
    """`array` is a copy of `values` in one of `LAYOUTS`, with sentinel bytes around it and in its gaps."""

    def __init__(self, values, layout="contiguous", margin=256):
        values = np.asarray(values)
        strides = LAYOUTS[layout](values.shape, values.itemsize)
        reaches = [max(extent - 1, 0) * stride for extent, stride in zip(values.shape, strides, strict=True)]
        below, above = -sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        first = margin + below + (layout == "unaligned")
        self._block = np.full(first + above + values.itemsize + margin, SENTINEL, np.uint8)
        self.array = np.ndarray(values.shape, values.dtype, self._block, first, strides)
        self.array[...] = values
        self._outside = np.ones(len(self._block), bool)
        np.ndarray((*values.shape, values.itemsize), bool, self._outside, first, (*strides, 1))[...] = False

    def assert_intact(self):
        """Nothing but the array's own elements has been written."""
        damaged = np.flatnonzero(self._outside & (self._block != SENTINEL))
        start = byte_bounds(self.array)[0] - self._block.ctypes.data
        assert not len(damaged), f"stray writes at bytes {damaged[:16] - start} from the array's lowest"


def _dense(shape, step, gap=0):
    strides = []
    for extent in reversed(shape):
        strides.append(step)
        step *= max(extent, 1) + gap
    return tuple(reversed(strides))


def _rotated(shape, itemsize):
    """The first axis is the innermost, as when HWC is seen as CHW."""
    strides = _dense((*shape[1:], *shape[:1]), itemsize)
    return *strides[-1:], *strides[:-1]


LAYOUTS = {
    "contiguous": _dense,
    "unaligned": _dense,
    "fortran": lambda shape, itemsize: _dense(shape[::-1], itemsize)[::-1],
    "rotated": _rotated,
    "cropped": lambda shape, itemsize: _dense(shape, itemsize, gap=3),
    "stepped": lambda shape, itemsize: _dense(shape, 2 * itemsize),
    "flipped": lambda shape, itemsize: tuple(-stride for stride in _dense(shape, itemsize)),
    "field": lambda shape, itemsize: _dense(shape, itemsize + 1),
}
"""Byte strides, from a shape and an item size."""
