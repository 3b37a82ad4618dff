"""All that generated entries assume about CPython's and numpy's binary interfaces, and the test of it."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from types import CellType, FunctionType, MemberDescriptorType
from typing import Any, Final

import numpy as np

_HEADER = object.__basicsize__

IS_FREE_THREADED = _HEADER == 32 and hasattr(sys, "_is_gil_enabled")
"""If so, another thread may free what a dict, a list, a cell or a slot holds while an entry reads it."""


class FieldOffset:
    """Byte offsets into objects."""

    TYPE: Final = _HEADER - 8
    LENGTH: Final = _HEADER
    VALUE: Final = _HEADER
    """Of a float, a numpy scalar or a cell. A slice has three in a row."""
    TUPLE_ITEMS: Final = tuple.__basicsize__
    LIST_ITEMS: Final = _HEADER + 8
    DICT_VERSION: Final = _HEADER + 8
    EXPORTER: Final = _HEADER + 48
    """The `obj` of a memoryview."""
    DATA: Final = _HEADER
    RANK: Final = _HEADER + 8
    SHAPE: Final = _HEADER + 16
    STRIDES: Final = _HEADER + 24
    BASE: Final = _HEADER + 32
    DTYPE: Final = _HEADER + 40
    FLAGS: Final = _HEADER + 48


C_CONTIGUOUS = 0x1
OWNS_DATA = 0x4
WRITEABLE = 0x400
WARNS_ON_WRITE = 1 << 31

_NUMPY_ABI = 0x02000000
_NUMPY_SLOTS = (
    ("PyArray_Return", 76),
    ("PyArray_NewFromDescr", 94),
    ("PyArray_EquivTypes", 182),
    ("PyArray_Zeros", 183),
    ("PyArray_Empty", 184),
    ("PyArray_SetBaseObject", 282),
)
_METH_FASTCALL_KEYWORDS = 0x80 | 0x2
_MEMBER_DEFINITION = _HEADER + 24
"""The offset of the PyMemberDef in the descriptor of a slot."""
_OBJECT_MEMBERS = (6, 16)
"""T_OBJECT and T_OBJECT_EX."""


@cache
def is_as_assumed() -> bool:
    """Whether sample objects have their fields where `FieldOffset` says. If not, there are no entries."""
    is_known = sys.implementation.name == "cpython" and (_HEADER == 16 or IS_FREE_THREADED)
    if not is_known or sys.byteorder != "little":
        return False
    try:
        if ctypes.CFUNCTYPE(ctypes.c_uint)(_numpy_function(0))() != _NUMPY_ABI:
            return False
    except (ImportError, AttributeError):
        return False
    return _arrays_are_as_assumed() and _values_are_as_assumed()


def _read(address: int, layout: str = "P") -> Any:
    fields = struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))
    return fields[0] if len(fields) == 1 else fields


def _arrays_are_as_assumed() -> bool:
    array = np.zeros((2, 3, 5), np.int16)
    start, view = id(array), array[1:]
    return bool(
        _read(start + FieldOffset.TYPE) == id(np.ndarray)
        and _read(start + FieldOffset.DATA) == array.ctypes.data
        and _read(start + FieldOffset.RANK, "i") == array.ndim
        and _read(id(view) + FieldOffset.BASE) == start
        and _read(start + FieldOffset.DTYPE) == id(array.dtype)
        and _read(start + FieldOffset.FLAGS, "i") == array.flags.num
        and ~array.flags.num & (C_CONTIGUOUS | OWNS_DATA | WRITEABLE) == 0
        # numpy keeps the two in one block.
        and _read(start + FieldOffset.STRIDES) - _read(start + FieldOffset.SHAPE) == 8 * array.ndim
        and _read(_read(start + FieldOffset.SHAPE), "6q") == array.shape + array.strides
    )


def _values_are_as_assumed() -> bool:
    marker = object()
    number, scalar, cell, span = 1.5, np.int16(-1234), CellType(marker), slice(None, marker, True)
    pair, items = (None, marker), [marker, None, None]
    view = memoryview(b"viewed")
    return bool(
        _read(id(number) + FieldOffset.VALUE, "d") == number
        and _read(id(scalar) + FieldOffset.VALUE, "h") == scalar
        and _read(id(cell) + FieldOffset.VALUE) == id(marker)
        and _read(id(span) + FieldOffset.VALUE, "3P") == (id(None), id(marker), id(True))
        and _read(id(pair) + FieldOffset.LENGTH) == len(pair)
        and _read(id(pair) + FieldOffset.TUPLE_ITEMS, "2P") == (id(None), id(marker))
        and _read(id(items) + FieldOffset.LENGTH) == len(items)
        # A list has only its length, this pointer and its capacity. Nothing is followed until that is seen.
        and list.__basicsize__ == FieldOffset.LENGTH + 24 == FieldOffset.LIST_ITEMS + 16
        and len(items) <= _read(id(items) + FieldOffset.LIST_ITEMS + 8) < 64
        and _read(_read(id(items) + FieldOffset.LIST_ITEMS)) == id(marker)
        and _read(id(view) + FieldOffset.EXPORTER) == id(view.obj)
    )


@cache
def dicts_have_versions() -> bool:
    """Whether each change to a dict gives it a new version. From 3.13 on, some stores do not."""
    sample, versions = {"key": 0}, set()
    for value in range(3):
        sample["key"] = value
        versions.add(_read(id(sample) + FieldOffset.DICT_VERSION))
    return sys.version_info < (3, 13) and len(versions) == 3


def field_offset(kind: type, key: str | int) -> int | None:
    """Where objects of a type keep the reference for an attribute, or a tuple that for an item."""
    if isinstance(key, int):
        return FieldOffset.TUPLE_ITEMS + 8 * key
    if kind is FunctionType and key in ("__code__", "__defaults__", "__kwdefaults__"):
        return _function_offset(key)
    descriptor = next((vars(base)[key] for base in kind.__mro__ if key in vars(base)), None)
    if type(descriptor) is not MemberDescriptorType or not issubclass(kind, descriptor.__objclass__):
        return None
    if MemberDescriptorType.__basicsize__ != _MEMBER_DEFINITION + 8:
        return None
    _, member_type, offset = _read(_read(id(descriptor) + _MEMBER_DEFINITION), "Pin")
    return offset if member_type in _OBJECT_MEMBERS and _HEADER <= offset < kind.__basicsize__ else None


def _function_offset(name: str) -> int | None:
    """These fields move between versions, so they are found in a sample."""

    def sample(first: int = 0, *, second: int = 0) -> None: ...

    offsets, wanted = range(0, FunctionType.__basicsize__, 8), id(getattr(sample, name))
    return next((offset for offset in offsets if _read(id(sample) + offset) == wanted), None)


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    """A prototype of our own, since those on `ctypes.pythonapi` are shared with every other library."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _numpy_function(slot: int) -> int:
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    unwrap = _python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(_read(unwrap(capsule, None) + 8 * slot))


def address_of(function: Any) -> int:
    """The address of a ctypes function. `ctypes.cast` would put the function in a reference cycle."""
    return int(_read(ctypes.addressof(function)))


def api_addresses(names: Iterable[str]) -> dict[str, int]:
    """The addresses of those of `names` that are functions of CPython or numpy."""
    slots = dict(_NUMPY_SLOTS)
    return {
        name: _numpy_function(slots[name]) if name in slots else address_of(getattr(ctypes.pythonapi, name))
        for name in names
        if name.startswith(("Py", "_Py"))
    }


def new_builtin(name: str, code: int, objects: Iterable[object], owners: object) -> Callable[..., Any]:
    """A builtin whose `self` is a tuple that starts with `objects`. `owners` must not refer back to it."""
    # The PyMethodDef is bytes, since the garbage collector may clear a ctypes structure that is still in use.
    label = name.encode(errors="replace").replace(b"\0", b"")
    definition = struct.pack("PPiP", address_of(ctypes.c_char_p(label)), code, _METH_FASTCALL_KEYWORDS, 0)
    # The collector cannot see into an array, so the code stays loaded for any finalizer that still calls it.
    hidden = np.empty((), object)
    hidden[()] = owners
    create = _python_function(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
    )
    builtin: Callable[..., Any] = create(definition, (*objects, hidden, label, definition), None)
    return builtin
