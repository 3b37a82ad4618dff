"""What kind of thing a Python value is to the dispatcher, and when two of them mean the same."""

from __future__ import annotations

import array
import struct
import sys
from collections.abc import Hashable
from enum import Enum
from random import Random
from typing import Any

import numpy as np

from jittir.trace import dtypes
from jittir.trace.scalars import SIZE_TYPES

_PLAIN = frozenset({type(None), type(...), bool, int, str, bytes})

RUN_TIME_INTEGERS = 1 << 32
"""Larger integers are compiled in, since size arithmetic on them could overflow 64 bits."""


class Identity:
    """Equal for the same object only. It keeps the object alive, so that its id is not used again."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self.value is other.value


class Wrapper:
    """A callable that stands for its `__wrapped__`."""

    __slots__ = ()
    __wrapped__: Any


def token(value: Any) -> Hashable | None:
    """A key for an immutable value, or None for any other. It tells 1 from 1.0 and 0.0 from -0.0."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return kind, value
    if kind is float or kind is complex:
        return kind, struct.pack("dd", value.real, value.imag)
    if kind is slice or kind is range:
        parts = token(value.start), token(value.stop), token(value.step)
        return None if None in parts else (kind, parts)
    if issubclass(kind, np.dtype | Enum):
        return kind, value
    if issubclass(kind, np.generic) and kind is not np.void:  # A void scalar may be a view of an array.
        return value.dtype, value.tobytes()
    return None


def contents(value: Any) -> Hashable:
    """A key for what a number or an array holds now."""
    return token(value) or (value.dtype, value.shape, value.tobytes())


def is_number(value: Any) -> bool:
    """Whether a kernel can take `value` as a scalar parameter."""
    kind = type(value)
    if kind is int:
        return bool(-RUN_TIME_INTEGERS < value < RUN_TIME_INTEGERS)
    return kind is float or (issubclass(kind, np.number) and dtypes.is_number(value.dtype))


def is_size(value: Any) -> bool:
    """Whether a leaf may turn out to be a width, an extent or an offset."""
    return type(value) is int or type(value) in SIZE_TYPES


def is_generator(value: object) -> bool:
    """Whether it is a random generator. A trace serves any other of its type, since every draw is a step."""
    module = sys.modules.get("numpy.random")
    return type(value) is Random or bool(module and type(value) in (module.Generator, module.RandomState))


def is_array(value: object) -> bool:
    kind = type(value)
    if issubclass(kind, np.ndarray | np.void | bytearray | memoryview | array.array):
        return True
    if hasattr(kind, "__dlpack__"):
        return True
    try:
        memoryview(value).release()  # type: ignore[arg-type]
    except (TypeError, ValueError, BufferError):
        return False
    return not issubclass(kind, np.generic)
