"""MLIR's types and literals. Layouts and memory spaces are ignored, so an array may have any strides."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from math import prod
from types import MappingProxyType
from typing import cast

import numpy as np

from jittir.limits import MAX_ARRAY_BYTES, MAX_RANK
from jittir.mlir.tokens import Cursor, Token, as_integer
from jittir.trace.dtypes import NumpyType

_DTYPES = MappingProxyType(
    {
        "index": "int64",
        "i1": "bool",
        **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
        **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "bf16": "bfloat16",
        "complex<f32>": "complex64",
        "complex<f64>": "complex128",
    }
)
_EXTENTS = re.compile(r"(?:(?:\?|[0-9]{1,19})\s*x\s*)*+")
_FLOAT = re.compile(r"-?[0-9]+\.[0-9]*([eE][-+]?[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Type:
    kind: str
    """One of scalar, tensor and memref."""
    element: str
    shape: tuple[int | None, ...] = ()
    """None for a dynamic size."""

    @property
    def dtype(self) -> NumpyType:
        return np.dtype(_DTYPES[self.element])

    @property
    def is_integer(self) -> bool:
        """Whether this is `index` or a signless integer such as `i32`."""
        return self.kind == "scalar" and self.element.startswith("i")

    @property
    def bits(self) -> int:
        return 1 if self.element == "i1" else 8 * self.dtype.itemsize

    def __str__(self) -> str:
        extents = "".join([f"{'?' if extent is None else extent}x" for extent in self.shape])
        return self.element if self.kind == "scalar" else f"{self.kind}<{extents}{self.element}>"


INDEX = Type("scalar", "index")
BOOL = Type("scalar", "i1")


def read_type(cursor: Cursor, aliases: Mapping[str, Type]) -> Type:
    start = cursor.next
    if start.text in aliases:
        return aliases[cursor.take().text]
    if not (cursor.accept("tensor") or cursor.accept("memref")):
        return Type("scalar", _read_element(cursor, aliases))
    cursor.expect("<")
    if cursor.next.text == "*":
        raise cursor.source.error(start.offset, f"an unranked {start.text} is not supported")
    extents = cursor.take_match(_EXTENTS).split("x")[:-1]
    shape = tuple([None if "?" in extent else int(extent) for extent in extents])
    result = Type(start.text, _read_element(cursor, aliases), shape)
    if len(shape) > MAX_RANK:
        raise cursor.source.error(start.offset, f"a {start.text} has at most {MAX_RANK} axes")
    if prod([extent or 1 for extent in shape]) * result.dtype.itemsize > MAX_ARRAY_BYTES:
        raise cursor.source.error(start.offset, f"the size of {result} overflows 64 bits")
    cursor.skip_until(">") if cursor.accept(",") else cursor.expect(">")
    return result


def _read_element(cursor: Cursor, aliases: Mapping[str, Type]) -> str:
    start = cursor.take()
    name = str(aliases.get(start.text, start.text))
    if name == "complex" and cursor.accept("<"):
        name = f"complex<{cursor.take().text}>"
        cursor.expect(">")
    if name not in _DTYPES:
        raise cursor.source.error(start.offset, f"expected a type that numpy can hold, got {name[:40]!r}")
    if name == "bf16":
        try:
            import_module("ml_dtypes")  # Importing it registers bfloat16 with numpy.
        except ImportError:
            raise cursor.source.error(start.offset, "bf16 needs the package ml_dtypes") from None
    return name


def literal_value(literal: Token, type_: Type) -> np.generic | None:
    """None if `literal` is no value of that type."""
    dtype, text = type_.dtype, literal.text
    integer, bits = as_integer(text), 8 * dtype.itemsize
    if type_.kind != "scalar" or dtype.kind == "c":
        return None
    if dtype.kind == "b":
        return np.bool_(text in ("true", "1", "-1")) if text in ("true", "false", "0", "1", "-1") else None
    if dtype.kind not in "iu" and _FLOAT.fullmatch(text):
        with np.errstate(over="ignore"):
            return cast(np.generic, dtype.type(float(text)))
    # What is left is a pattern of bits: an integer of either sign, or a float in hexadecimal.
    if integer is None or not (dtype.kind in "iu" or text.startswith("0x")):
        return None
    if not -(2 ** (bits - 1)) <= integer < 2**bits:
        return None
    return cast(np.generic, np.array(integer % 2**bits, f"uint{bits}").view(dtype)[()])
