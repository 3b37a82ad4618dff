"""Element types."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

Kind = Literal["bool", "int", "uint", "float", "opaque", "index"]


class DType(NamedTuple):
    """A scalar type, or a vector of `lanes` of them.

    A bool takes one byte in memory, and any non-zero byte loads as true. An opaque type is
    `bits // 8` bytes that can only be moved and selected. `index` is the type of exact integers.
    """

    kind: Kind
    bits: int
    lanes: int = 1

    @property
    def itemsize(self) -> int:
        """Bytes in one lane."""
        return self.bits // 8

    @property
    def scalar(self) -> DType:
        return self.with_lanes(1)

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or bool type."""
        if self.kind == "bool":
            return 0, 1
        if self.kind in ("uint", "opaque"):
            return 0, (1 << self.bits) - 1
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1

    def holds(self, low: int, high: int) -> bool:
        """Whether this integer or bool type has every value from `low` to `high`."""
        least, greatest = self.limits
        return least <= low and high <= greatest

    def with_lanes(self, lanes: int) -> DType:
        return self if lanes == self.lanes else DType(self.kind, self.bits, lanes)

    def wrap(self, value: int) -> int:
        """`value` reduced to this integer type, as two's complement does it."""
        low, high = self.limits
        return (value - low) % (high - low + 1) + low

    def __str__(self) -> str:
        name = self.kind if self.kind in ("bool", "index") else f"{self.kind}{self.bits}"
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


BOOL = DType("bool", 8)
INDEX = DType("index", 64)
INT32 = DType("int", 32)
INT64 = DType("int", 64)
FLOAT32 = DType("float", 32)
FLOAT64 = DType("float", 64)

_NAME = re.compile(r"(bool|u?int(?:8|16|32|64)|float(?:16|32|64)|opaque[1-9]\d{0,8})(?:x([1-9]\d{0,3}))?")


def parse_dtype(name: str) -> DType:
    """The inverse of `str`, for every type that memory can hold."""
    match = _NAME.fullmatch(name)
    if match:
        for kind in ("bool", "int", "uint", "float", "opaque"):
            if name.startswith(kind) and (bits := int(match[1].removeprefix(kind) or 8)) % 8 == 0:
                return DType(kind, bits, int(match[2] or 1))
    raise ValueError(f"unsupported dtype {name!r}")
