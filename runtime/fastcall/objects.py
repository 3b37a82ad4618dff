"""Emits the code that fetches Python objects, guards them and unboxes scalars. It runs no Python code."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import filterfalse
from types import FunctionType
from typing import Any, assert_never

import numpy as np

from jittir.codegen.ssa import POINTER, Value
from jittir.ir.dtype import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, parse_dtype
from jittir.runtime.fastcall.abi import IS_FREE_THREADED, FieldOffset, dicts_have_versions, field_offset
from jittir.runtime.fastcall.description import (
    Argument,
    Cell,
    ClassAttribute,
    Constant,
    ContextValue,
    Element,
    Equal,
    Field,
    Guard,
    HasKeys,
    HasLength,
    HasType,
    Identical,
    InstanceDict,
    Item,
    Missing,
    Same,
    Source,
    UnsupportedError,
)
from jittir.runtime.fastcall.frame import EntryFrame

_UINT8 = DType("uint", 8)
_MAX_COMPARED = 128
"""The most objects to compare for one guard, since each costs compile time."""
_NEVER = (1 << 64) - 1
"""A version that no dict has."""
_SHARED_INTEGERS = range(-5, 257)
"""CPython has one object for each of these. Another would only be a mismatch."""


def fetch(frame: EntryFrame, source: Source) -> Value:
    """A reference that need not be released. Each source is read once, however many guards use it."""
    if source not in frame.fetched:
        frame.fetched[source] = _fetch(frame, source)
    return frame.fetched[source]


def _fetch(frame: EntryFrame, source: Source) -> Value:
    match source:
        case Argument(position):
            return frame.load(POINTER, frame.arguments, 8 * position)
        case Constant(value):
            return frame.known(value)
        case Element(sequence, position, length, kind):
            assert 0 <= position < length
            return frame.load(POINTER, _items(frame, fetch(frame, sequence), kind, length), 8 * position)
        case InstanceDict(owner, kind):
            if not kind.__dictoffset__ or issubclass(kind, type):
                raise UnsupportedError(f"a {kind.__name__} has no dict of its own")
            instance = _of_type(frame, owner, kind)
            found = frame.call(POINTER, "PyObject_GenericGetDict", instance, frame.null)
            frame.leave_if_null(found)
            if IS_FREE_THREADED:
                return frame.hold(found)
            frame.call_void("Py_DecRef", found)  # The instance keeps it alive.
            return found
    found = _look_up(frame, source)
    frame.require(found.ne(frame.null))
    frame.settle()
    return found


def _look_up(frame: EntryFrame, source: Source) -> Value:
    """Like `fetch`, but null if the source holds nothing."""
    match source:
        case Item(mapping, key):
            if isinstance(mapping, dict) and type(mapping) is not dict:
                raise UnsupportedError("only a plain dict is read natively")
            table = frame.known(mapping) if isinstance(mapping, dict) else _of_type(frame, mapping, dict)
            if IS_FREE_THREADED:
                return frame.hold(_new_reference(frame, "PyDict_GetItemRef", table, frame.known(key)))
            # Looking up a string raises nothing, so it can skip saving and restoring the error state.
            get = "PyDict_GetItemWithError" if type(key) is str else "PyDict_GetItem"
            return frame.call(POINTER, get, table, frame.known(key))
        case Cell(cell) if IS_FREE_THREADED:
            return frame.hold(frame.call(POINTER, "PyCell_Get", _checked(frame, cell)))
        case Cell(cell):
            return frame.load(POINTER, _checked(frame, cell), FieldOffset.VALUE)
        case Field(owner, kind, key):
            return _field(frame, _checked(frame, owner), kind, key)
        case ClassAttribute(owner, name):
            operands = _checked(frame, owner), frame.known(name)
            if IS_FREE_THREADED:
                return frame.hold(frame.call(POINTER, "_PyType_LookupRef", *operands))
            return frame.call(POINTER, "_PyType_Lookup", *operands)
        case ContextValue(variable):
            found = _new_reference(frame, "PyContextVar_Get", frame.known(variable), frame.null)
            frame.call_void("Py_DecRef", found)  # The thread's own context keeps it alive.
            return found
    return fetch(frame, source)


def _new_reference(frame: EntryFrame, function: str, *arguments: Value) -> Value:
    """From a function that stores it, or null, through its last argument."""
    slot = frame.builder.stack_slot(8, 8, "found")
    frame.call(INT32, function, *arguments, slot)
    return frame.load(POINTER, slot)


def _field(frame: EntryFrame, owner: Value, kind: type, key: str | int) -> Value:
    if (offset := field_offset(kind, key)) is None:
        raise UnsupportedError(f"{kind.__name__}.{key} is not read natively")
    if IS_FREE_THREADED and kind is not tuple:
        found = frame.hold(frame.call(POINTER, "PyObject_GenericGetAttr", owner, frame.known(key)))
        with frame.when(found.eq(frame.null)):
            frame.call_void("PyErr_Clear")
        return found
    found = frame.load(POINTER, owner, offset)
    may_be_unset = kind is FunctionType and key != "__code__"
    return found.eq(frame.null).select(frame.known(None), found) if may_be_unset else found


def _checked(frame: EntryFrame, source: Source) -> Value:
    """An object that may be looked into, since the guards so far have passed."""
    value = fetch(frame, source)
    if not isinstance(source, Constant):
        frame.settle()
    return value


def _of_type(frame: EntryFrame, source: Source, kind: type) -> Value:
    if (source, kind) not in frame.fetched:
        frame.require_type(value := fetch(frame, source), kind)
        frame.settle()
        frame.fetched[source, kind] = value
    return frame.fetched[source, kind]


def _require_keys(frame: EntryFrame, mapping: Value, keys: tuple[object, ...]) -> None:
    if IS_FREE_THREADED:
        frame.leave_if_null(snapshot := frame.hold(frame.call(POINTER, "PyDict_Keys", mapping)))
        require_equal(frame, snapshot, list(keys))
        return
    frame.require(frame.call(INT64, "PyDict_Size", mapping).eq(len(keys)))
    frame.settle()
    position, key = (frame.builder.stack_slot(8, 8, name) for name in ("position", "key"))
    frame.store(frame.integer(0), position)
    for expected in keys:
        frame.call(INT32, "PyDict_Next", mapping, position, key, frame.null)
        require_equal(frame, frame.load(POINTER, key), expected)


def _items(frame: EntryFrame, sequence: Value, kind: type, length: int) -> Value:
    if not issubclass(kind, tuple | list):
        raise UnsupportedError(f"a {kind.__name__} is not read natively")
    frame.require_type(sequence, kind)
    frame.settle()
    if IS_FREE_THREADED and issubclass(kind, list):
        sequence, kind = frame.hold(frame.call(POINTER, "PyList_AsTuple", sequence)), tuple
        frame.leave_if_null(sequence)
    frame.require(frame.load(INT64, sequence, FieldOffset.LENGTH).eq(length))
    frame.settle()
    if issubclass(kind, list):
        return frame.load(POINTER, sequence, FieldOffset.LIST_ITEMS)
    return frame.builder.offset(sequence, frame.integer(FieldOffset.TUPLE_ITEMS))


def require_guards(frame: EntryFrame, guards: Sequence[Guard]) -> None:
    """Most guards are on globals and on the attributes of modules. One loop checks a table of those."""
    if named := [guard for guard in guards if _is_on_a_name(guard)]:
        _require_names(frame, named)
    for guard in filterfalse(_is_on_a_name, guards):
        _require_guard(frame, guard)


def _is_on_a_name(guard: Guard) -> bool:
    source = guard.source if isinstance(guard, Same | Missing) else None
    return isinstance(source, Item) and type(source.mapping) is dict and type(source.key) is str


def _require_names(frame: EntryFrame, guards: Sequence[Any]) -> None:
    """A row has a dict, a key, the expected value or null, and the version at which the dict last passed."""
    rows = [(g.source.mapping, g.source.key, g.expected if isinstance(g, Same) else None) for g in guards]
    table = np.array([[*map(id, row), _NEVER] for row in rows], np.uint64)
    table[[isinstance(guard, Missing) for guard in guards], 2] = 0
    frame.objects.append(rows)  # The table has only their addresses.
    builder, row = frame.builder, frame.builder.register(POINTER, "row")
    first = frame.load(POINTER, frame.known(table), FieldOffset.DATA)
    end = builder.offset(first, frame.integer(table.nbytes))
    loop, done = builder.block("row", row), builder.block("rows")
    frame.settle()
    builder.jump(loop, first)
    builder.enter(loop)
    names = frame.load(POINTER, row)
    version = frame.load(INT64, names, FieldOffset.DICT_VERSION)
    with frame.when(version.ne(frame.load(INT64, row, 24))) if dicts_have_versions() else nullcontext():
        if IS_FREE_THREADED:
            found = _new_reference(frame, "PyDict_GetItemRef", names, frame.load(POINTER, row, 8))
            frame.call_void("Py_DecRef", found)  # Only its address is needed.
        else:
            found = frame.call(POINTER, "PyDict_GetItemWithError", names, frame.load(POINTER, row, 8))
        frame.require(found.eq(frame.load(POINTER, row, 16)))
        frame.settle()
        if dicts_have_versions():
            frame.store(version, row, 24)
    following = builder.offset(row, frame.integer(table.strides[0]))
    builder.branch(following.ne(end), loop, done, following)
    builder.enter(done)


def _require_guard(frame: EntryFrame, guard: Guard) -> None:
    match guard:
        case Same(source, expected):
            frame.require(_look_up(frame, source).eq(frame.known(expected)))
        case Equal(source, expected):
            require_equal(frame, fetch(frame, source), expected)
        case Missing(source):
            frame.require(_look_up(frame, source).eq(frame.null))
        case HasType(source, kind):
            _of_type(frame, source, kind)
        case HasKeys(source, keys):
            _require_keys(frame, _of_type(frame, source, dict), keys)
        case HasLength(source, length, kind):
            _items(frame, fetch(frame, source), kind, length)
        case Identical(left, right, expected):
            frame.require(fetch(frame, left).compare("eq" if expected else "ne", fetch(frame, right)))
        case _:
            assert_never(guard)


def require_keywords(frame: EntryFrame, names: Sequence[str]) -> None:
    """The call has keywords, and so a tuple of their names."""
    frame.require(frame.load(INT64, frame.keywords, FieldOffset.LENGTH).eq(len(names)))
    frame.settle()
    for k, name in enumerate(names):
        require_equal(frame, frame.load(POINTER, frame.keywords, FieldOffset.TUPLE_ITEMS + 8 * k), name)


def require_equal(frame: EntryFrame, root: Value, expected_root: object) -> None:
    pending = [(root, expected_root)]
    for value, expected in pending:
        if len(pending) > _MAX_COMPARED:
            raise UnsupportedError("a guarded value is too large")
        kind = type(expected)
        if isinstance(expected, tuple | list) and not hasattr(expected, "__dict__"):
            items = _items(frame, value, kind, len(expected))
            pending += [(frame.load(POINTER, items, 8 * k), item) for k, item in enumerate(expected)]
            continue
        if isinstance(expected, slice):
            frame.require_type(value, kind)
            frame.settle()
            parts = enumerate((expected.start, expected.stop, expected.step))
            pending += [(frame.load(POINTER, value, FieldOffset.VALUE + 8 * k), part) for k, part in parts]
        else:
            _require_equal_atom(frame, value, expected)


def _require_equal_atom(frame: EntryFrame, value: Value, expected: object) -> None:
    kind, bits = type(expected), _bits(expected)
    has_twins = kind in (str, bytes) or (kind is int and expected not in _SHARED_INTEGERS)
    if bits is None and not has_twins and not isinstance(expected, np.dtype):
        frame.require(value.eq(frame.known(expected)))
        return
    with frame.unless_same(value, expected):
        frame.require_type(value, kind)
        frame.settle()
        if bits is not None:
            stored = frame.load(DType("uint", 8 * len(bits)), value, FieldOffset.VALUE)
            frame.require(stored.eq(int.from_bytes(bits, "little")))
        elif isinstance(expected, np.dtype):
            frame.require(is_dtype(frame, value, expected))
        else:
            operands = value, frame.known(expected), frame.integer(2, INT32)  # 2 is Py_EQ.
            frame.require(frame.call(INT32, "PyObject_RichCompareBool", *operands).eq(1))


def _bits(value: object) -> bytes | None:
    if type(value) is float:
        return struct.pack("d", value)
    if isinstance(value, np.generic) and _numpy_scalar_dtype(type(value)):
        return value.tobytes()
    return None


def _numpy_scalar_dtype(kind: type) -> DType | None:
    if (
        issubclass(kind, np.generic)
        and np.dtype(kind).type is kind
        and np.dtype(kind).char in "?bBhHiIlLqQefd"
    ):
        return parse_dtype(np.dtype(kind).name)
    return None


def is_dtype(frame: EntryFrame, dtype: Value, expected: object) -> Value:
    """numpy's own `==`, which tries identity first and knows byte order, units and fields."""
    return frame.call(_UINT8, "PyArray_EquivTypes", dtype, frame.known(expected)).ne(0)


def unbox(frame: EntryFrame, boxed: Value, kind: type, dtype: DType) -> Value:
    """What `arguments.as_scalar` gives, in the type that the C entry takes. The type has been checked."""
    value = _payload(frame, boxed, kind)
    passed = _UINT8 if dtype == BOOL else dtype
    if value.dtype == dtype:
        return value
    if value.dtype.is_integer and (dtype.is_integer or dtype == BOOL):
        _require_within(frame, value, *dtype.limits)
        return value.resized(passed)
    if dtype not in (FLOAT32, FLOAT64) or value.dtype == DType("float", 16):
        raise UnsupportedError(f"a {kind.__name__} is not converted to {dtype} natively")
    if value.dtype.is_integer:
        # Beyond this numpy rounds some integers twice.
        _require_within(frame, value, -(2**53), 2**53)
        return value.resized(INT64).convert("sitofp", dtype)
    if dtype == FLOAT64:
        return value.convert("fpext", dtype)
    rounded = value.convert("fptrunc", dtype)
    frame.require(abs(rounded).ne(np.inf) | abs(value).eq(np.inf))
    return rounded


def _payload(frame: EntryFrame, boxed: Value, kind: type) -> Value:
    if kind is bool:
        return boxed.eq(frame.known(True)).resized(_UINT8)
    if kind is int:
        overflowed = frame.builder.stack_slot(4, 4, "overflowed")
        value = frame.call(INT64, "PyLong_AsLongLongAndOverflow", boxed, overflowed)
        frame.require(frame.load(INT32, overflowed).eq(0))
        return value
    dtype = FLOAT64 if kind is float else _numpy_scalar_dtype(kind)
    if dtype is None:
        raise UnsupportedError(f"a {kind.__name__} is not unboxed natively")
    return frame.load(_UINT8 if dtype == BOOL else dtype, boxed, FieldOffset.VALUE)


def _require_within(frame: EntryFrame, value: Value, low: int, high: int) -> None:
    least, greatest = value.dtype.limits
    if low > least:
        frame.require(value >= low)
    if high < greatest:
        frame.require(value <= high)
