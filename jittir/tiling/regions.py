"""Reads what a window needs from a source that only slices, such as a zarr array or an HDF5 dataset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.dispatch.values import is_array
from jittir.ir.index import as_index
from jittir.tiling.operands import any_array, require_plain_bytes
from jittir.trace import Traced
from jittir.trace.borders import Border


def as_source(name: str, value: Any) -> Any:
    """An array, plain or traced, or else something that has to be read in regions."""
    needed = "shape", "dtype", "__getitem__"
    if isinstance(value, Traced) or is_array(value) or not all(hasattr(value, each) for each in needed):
        return any_array(name, value)
    require_plain_bytes(name, np.dtype(value.dtype))
    return value


def read_region(
    source: Any, starts: Mapping[int, int], sizes: Mapping[int, int], mode: str
) -> tuple[Array, list[int]]:
    """Reads enough around a window that padding the region gives what padding the source would.

    Returns the region, and where the window starts in it.
    """
    pieces, origin = [[slice(0, extent)] for extent in source.shape], []
    for axis, start in starts.items():
        pieces[axis], shifted = _pieces(start, start + sizes[axis], source.shape[axis], mode)
        origin.append(shifted)

    def joined(key: tuple[slice, ...]) -> Array:
        if len(key) == len(pieces):
            return np.asarray(source[key], source.dtype)
        parts = [joined((*key, piece)) for piece in pieces[len(key)]]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, len(key), dtype=source.dtype)

    return joined(()), origin


def _pieces(start: int, stop: int, extent: int, mode: str) -> tuple[list[slice], int]:
    """The slices of one axis to read and join, and where `start` lies in the result."""
    if mode == "wrap":
        if stop - start >= extent:
            return [slice(0, extent)], start
        low = start % extent
        high = low + stop - start
        return [slice(low, high)] if high <= extent else [slice(low, extent), slice(0, high - extent)], 0
    low, high = start, stop
    if mode in ("reflect", "symmetric"):
        border = Border(mode, as_index(extent))
        low = min(start, border.after(as_index(stop - 1)).constant)
        high = max(stop, border.before(as_index(start)).constant + 1)
    low = max(min(low, extent - 1), 0)
    return [slice(low, min(max(high, low + 1), extent))], start - low
