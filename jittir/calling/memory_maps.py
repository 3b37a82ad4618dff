"""Finds the file behind an array. Two maps of one file share memory although their addresses differ."""

from __future__ import annotations

import sys
from mmap import mmap
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, finalize

import numpy as np

from jittir.calling.arguments import Array

_MAPPINGS = "/proc/self/maps"
"""Linux lists a process's mappings here. An `mmap` object does not know its file, and paths can change."""

_NEVER_MAPPED = (np.ndarray, bytes, bytearray)


class _FilePosition(NamedTuple):
    file: str
    """The device and the inode, which are the same through every link to a file."""
    offset: int


_starts: WeakKeyDictionary[mmap, _FilePosition | None] = WeakKeyDictionary()
"""Where each map begins, since reading the list of mappings takes about a millisecond."""

files_by_map_id: dict[int, object] = {}
"""An object that stands for the file of each map in `_starts`. Native entries compare these by identity."""


def has_foreign_memory(array: Array) -> bool:
    """Whether numpy allocated neither this array nor the one it views, so that it may be a memory map."""
    return not (array.base if type(array.base) is np.ndarray else array).flags.owndata


def as_mapped_with(array: Array, other: Array) -> Array | None:
    """Where `array` would lie if the map behind `other` held it. None unless they are two maps of one file.

    The result is for comparing addresses, and must not be read. Raises OSError if the system cannot tell.
    """
    owner, other_owner = _owner(array), _owner(other)
    is_map, is_other_map = isinstance(owner, mmap), isinstance(other_owner, mmap)
    if not (is_map or is_other_map) or owner is other_owner:
        return None
    if isinstance(owner, _NEVER_MAPPED) or isinstance(other_owner, _NEVER_MAPPED):
        return None
    # Another library's owner, such as a tensor, may hide a map. Its array is looked up by its own address.
    anchor, other_anchor = owner if is_map else array, other_owner if is_other_map else other
    start, other_start = _start(anchor), _start(other_anchor)
    if start is None or other_start is None or start.file != other_start.file:
        return None
    offset_in_file = start.offset + _address(array) - _address(anchor)
    address = _address(other_anchor) + offset_in_file - other_start.offset
    interface = {**array.__array_interface__, "data": (address, True)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _owner(array: Array) -> Any:
    """The object at the end of the chain of views, which keeps the memory alive."""
    owner: Any = array
    while True:
        # The helper object of `as_strided` has a `base` too.
        base = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        if base is None:
            return owner
        owner = base


def _start(memory: mmap | Array) -> _FilePosition | None:
    if not isinstance(memory, mmap):
        return _position_of(_address(memory))
    if memory not in _starts:
        start = _starts[memory] = _position_of(_address(memory))
        finalize(memory, files_by_map_id.pop, id(memory), None)
        files_by_map_id[id(memory)] = sys.intern(start.file) if start else object()
    return _starts[memory]


def _address(memory: mmap | Array) -> int:
    return (np.frombuffer(memory, np.uint8) if isinstance(memory, mmap) else memory).ctypes.data


def _position_of(address: int) -> _FilePosition | None:
    with open(_MAPPINGS, "rb") as lines:
        for line in lines:
            span, _, offset, device, inode, *_ = line.split()
            low, high = (int(bound, 16) for bound in span.split(b"-"))
            if low <= address < high:
                file = f"{device.decode()} {inode.decode()}"
                return _FilePosition(file, int(offset, 16) + address - low) if inode != b"0" else None
    return None
