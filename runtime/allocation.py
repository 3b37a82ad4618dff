"""Arrays that jittir hands out."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.cost.tuning import current_tuning
from jittir.limits import MAX_ARRAY_BYTES

ALIGNMENT = 128
"""Two cache lines, which is what prefetchers fetch together."""


def new_array(shape: tuple[int, ...], dtype: np.dtype[Any], *, zeroed: bool) -> Array:
    """A fresh C-contiguous array."""
    make = np.zeros if zeroed else np.empty
    size = math.prod(shape) * dtype.itemsize
    if size < current_tuning().aligned_array_bytes:
        return make(shape, dtype)
    if size > MAX_ARRAY_BYTES - ALIGNMENT:
        raise ValueError(
            f"a {dtype} array of shape {shape} would take {size} bytes, which no address reaches"
        )
    block = make(size + ALIGNMENT - 1, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % ALIGNMENT)


@cache
def keep_freed_memory() -> None:
    """Without this, glibc returns large temporaries to the system, and each call faults them in again.

    It raises its thresholds for that to the largest block yet freed, up to 32 MB. No page is touched.
    """
    with suppress(MemoryError):
        np.empty(30 << 20, np.uint8)


def as_raw(array: Array) -> Array:
    """A view that copies bit for bit, which a dtype with fields and padding would not."""
    return array.view(f"V{array.itemsize}")


def dense_copy(array: Array) -> Array:
    raw = as_raw(array)
    copy = new_array(raw.shape, raw.dtype, zeroed=False)
    copy[...] = raw
    return copy
