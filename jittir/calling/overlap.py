"""Whether a write through one array can show through another, or elsewhere in the same one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.calling.memory_maps import as_mapped_with

_MAX_WORK: Any = 1000  # numpy's annotations admit only its two special values.
"""The exact question is NP-hard. Views made by slicing take a few steps; past this many, assume the worst."""


def overlapping(arrays: Mapping[int, Array], written: Collection[int]) -> set[int]:
    """The keys of the arrays that may share memory with a written one. Inputs may overlap freely."""
    found = set()
    for writer in written:
        array = arrays[writer]
        if may_overlap_itself(array):
            found.add(writer)
        for key, other in arrays.items():
            if key != writer and may_overlap(array, other):
                found.update((writer, key))
    return found


def may_overlap(left: Array, right: Array) -> bool:
    if _share_addresses(left, right):
        return True
    return left.base is not None and right.base is not None and may_overlap_in_a_file(left, right)


def may_overlap_in_a_file(left: Array, right: Array) -> bool:
    """Whether the two reach the same bytes of a file through different memory maps."""
    for base in (left.base, right.base):
        if type(base) is np.ndarray and base.base is None:  # A view of an ordinary array.
            return False
    try:
        moved = as_mapped_with(left, right)
    except OSError:
        return True
    return moved is not None and _share_addresses(moved, right)


def _share_addresses(left: Array, right: Array) -> bool:
    try:
        return np.shares_memory(left, right, _MAX_WORK)
    except (np.exceptions.TooHardError, OverflowError):
        return True


def may_overlap_itself(array: Array) -> bool:
    """False if each axis steps over everything that the axes with smaller strides reach."""
    if array.flags.forc:
        return False
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1:
            if stride < reach:
                return True
            reach += stride * (extent - 1)
    return False
