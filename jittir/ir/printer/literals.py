"""Constants and annotations as text."""

from __future__ import annotations

import math
import struct
from types import MappingProxyType

from jittir.ir import values
from jittir.ir.dtype import DType
from jittir.ir.expr import Const
from jittir.ir.stmt import Attribute, Attributes

LARGEST_FLOAT = MappingProxyType({16: 65504.0, 32: 3.4028234663852886e38, 64: 1.7976931348623157e308})
FLOAT_FORMATS = MappingProxyType({16: "<e", 32: "<f", 64: "<d"})
_LONGEST_LIST = 256
"""Constant data with more elements than this prints as bytes, which are faster to parse."""


def quoted(string: str) -> str:
    return '"' + "".join(['\\"' if c == '"' else repr(c)[1:-1] for c in string]) + '"'


def constant(const: Const) -> str:
    return f"T.{const.dtype}({number(const)})"


def number(const: Const) -> str:
    """The shortest text that gives the same bits."""
    dtype, value = const.dtype, const.value
    if dtype.kind == "bool":
        return str(bool(value))
    if dtype.kind == "opaque":
        return _bytes(int(value).to_bytes(dtype.itemsize, "little"))
    if dtype.is_integer:
        return str(int(value))
    if not math.isfinite(value):
        words = [word for word in ("inf", "-inf", "nan", "-nan") if Const(dtype, float(word)) == const]
        return quoted(words[0] if words else f"nan:{struct.pack('>d', value).hex()}")
    if abs(value) < 1e9 and Const(dtype, float(int(value))) == const:
        return str(int(value))
    if abs(value) == LARGEST_FLOAT[dtype.bits]:
        return repr(value)  # Any shorter text is out of range, which TVM refuses.
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next((near for near in candidates if values.const(dtype, near) == const), value))


def elements(data: bytes, dtype: DType) -> list[Const]:
    """Constant data, element by element."""
    chunks = [data[at : at + dtype.itemsize] for at in range(0, len(data), dtype.itemsize)]
    if dtype.kind == "float":
        return [Const(dtype, struct.unpack(FLOAT_FORMATS[dtype.bits], chunk)[0]) for chunk in chunks]
    numbers = [int.from_bytes(chunk, "little", signed=dtype.kind == "int") for chunk in chunks]
    return [Const(dtype, bool(n) if dtype.kind == "bool" else n) for n in numbers]


def contents(data: bytes, dtype: DType) -> str:
    """A list of numbers where that is short and exact, and bytes otherwise."""
    if dtype.kind in ("int", "uint", "float") and len(data) <= _LONGEST_LIST * dtype.itemsize:
        items = elements(data, dtype)
        if all(math.isfinite(item.value) for item in items):
            return f"[{', '.join([number(item) for item in items])}]"
    return _bytes(data)


def _bytes(data: bytes) -> str:
    return 'b"\\x' + data.hex(" ").replace(" ", "\\x") + '"' if data else 'b""'


def attribute(value: Attribute) -> str:
    if isinstance(value, Attributes):
        return "{" + ", ".join([f"{quoted(key)}: {attribute(item)}" for key, item in value.entries]) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join([attribute(item) for item in value])}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return quoted(value) if isinstance(value, str) else repr(value)
