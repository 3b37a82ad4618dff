"""SSA values, with operators that emit the one LLVM instruction they stand for.

A value is typed by a `DType`, which knows the signedness that LLVM's types do not. A bool is an `i1`
and a float16 is its bits in an `i16`.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

from jittir.ir.dtype import BOOL, DType

if TYPE_CHECKING:
    from jittir.codegen.builder import Builder

POINTER = DType("opaque", 0)
"""No program has this type, so it is free to stand for an address."""

Operand: TypeAlias = "Value | int | float"


@cache
def llvm_type(dtype: DType) -> str:
    if dtype.lanes > 1:
        return f"<{dtype.lanes} x {llvm_type(dtype.scalar)}>"
    if dtype.kind == "float" and dtype.bits > 16:
        return "float" if dtype.bits == 32 else "double"
    return "ptr" if dtype == POINTER else "i1" if dtype.kind == "bool" else f"i{dtype.bits}"


def mangled(dtype: DType) -> str:
    """The suffix that picks an overload of an intrinsic."""
    scalar = f"f{dtype.bits}" if dtype.kind == "float" else llvm_type(dtype.scalar)
    return scalar if dtype.lanes == 1 else f"v{dtype.lanes}{scalar}"


def spell(dtype: DType, number: int | float) -> str:
    """A scalar constant as LLVM reads it."""
    if dtype.kind == "bool":
        return "true" if number else "false"
    if dtype.kind != "float":
        bits = int(number) % (1 << dtype.bits)
        # Python refuses to print very long integers in decimal.
        return f"u0x{bits:X}" if dtype.bits > 128 else str(DType("int", dtype.bits).wrap(bits))
    if dtype.bits == 16:
        return str(int.from_bytes(struct.pack("<e", number), "little", signed=True))
    if dtype.bits == 32:
        [number] = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex().upper()


@dataclass(slots=True, eq=False)
class Value:
    builder: Builder
    dtype: DType
    ref: str
    """A register or a constant."""
    literal: int | float | None = None
    """The number in every lane, if that is known."""

    def __str__(self) -> str:
        return f"{llvm_type(self.dtype)} {self.ref}"

    def like(self, operand: Operand) -> Value:
        """`operand`, as a constant of this value's type if it is a number."""
        return operand if isinstance(operand, Value) else self.builder.constant(self.dtype, operand)

    def apply(self, instruction: str, other: Operand) -> Value:
        return self.builder.pure(self.dtype, f"{instruction} {self}, {self.like(other).ref}")

    def convert(self, instruction: str, dtype: DType) -> Value:
        """A conversion of each lane to the scalar type of `dtype`."""
        dtype = dtype.with_lanes(self.dtype.lanes)
        return self.builder.pure(dtype, f"{instruction} {self} to {llvm_type(dtype)}")

    def view(self, dtype: DType) -> Value:
        """The same bits as another type."""
        if llvm_type(dtype) == llvm_type(self.dtype):
            return Value(self.builder, dtype, self.ref)
        return self.builder.pure(dtype, f"bitcast {self} to {llvm_type(dtype)}")

    def as_unsigned(self) -> Value:
        return self.view(self.dtype._replace(kind="uint"))

    def as_signed(self) -> Value:
        return self.view(self.dtype._replace(kind="int"))

    def as_float(self) -> Value:
        return self.view(self.dtype._replace(kind="float"))

    def resized(self, dtype: DType) -> Value:
        """An integer or bool as another integer type, extended by its own signedness."""
        if self.dtype.kind != "bool" and dtype.bits == self.dtype.bits:
            return self.view(dtype.with_lanes(self.dtype.lanes))
        if dtype.bits < self.dtype.bits:
            return self.convert("trunc", dtype)
        return self.convert("sext" if self.dtype.kind == "int" else "zext", dtype)

    def frozen(self) -> Value:
        """This value with its don't-care lanes fixed, so that they cannot poison the others."""
        if self.dtype.lanes == 1 or self.literal is not None:
            return self
        return self.builder.pure(self.dtype, f"freeze {self}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """A call of `llvm.NAME`, whose operands and result have one type."""
        operands = [self, *[self.like(other) for other in others]]
        return self.builder.call_pure(self.dtype, f"llvm.{name}.{mangled(self.dtype)}", *operands)

    def select(self, then: Operand, otherwise: Operand) -> Value:
        """`then` where this is true. At least one side is a value."""
        typed = then if isinstance(then, Value) else otherwise
        assert isinstance(typed, Value)
        return self.builder.pure(typed.dtype, f"select {self}, {typed.like(then)}, {typed.like(otherwise)}")

    def any(self) -> Value:
        if self.dtype.lanes == 1:
            return self
        return self.builder.call_pure(BOOL, f"llvm.vector.reduce.or.{mangled(self.dtype)}", self)

    def compare(self, op: str, other: Operand) -> Value:
        """`op` is a `CompareOp`. Only "ne" is true of a NaN."""
        if self.dtype.kind == "float":
            test = "fcmp une" if op == "ne" else f"fcmp o{op}"
        else:
            test = f"icmp {'' if op in ('eq', 'ne') else 's' if self.dtype.kind == 'int' else 'u'}{op}"
        return self.builder.pure(BOOL.with_lanes(self.dtype.lanes), f"{test} {self}, {self.like(other).ref}")

    def eq(self, other: Operand) -> Value:
        return self.compare("eq", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("ne", other)

    def is_nan(self) -> Value:
        return self.ne(self)

    def __lt__(self, other: Operand) -> Value:
        return self.compare("lt", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("le", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("gt", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare("ge", other)

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the kernel runs")

    def _arithmetic(self, name: str, other: Operand) -> Value:
        return self.apply(f"f{name}" if self.dtype.kind == "float" else name, other)

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: int | float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("fdiv", other)

    def __rtruediv__(self, other: int | float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.builder.pure(self.dtype, f"fneg {self}") if self.dtype.kind == "float" else 0 - self

    def __abs__(self) -> Value:
        if self.dtype.kind == "float":
            return self.intrinsic("fabs")
        return self.intrinsic("abs", self.builder.constant(BOOL, False)) if self.dtype.kind == "int" else self

    def __and__(self, other: Operand) -> Value:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.apply("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, count: Operand) -> Value:
        return self.apply("shl", count)

    def __rshift__(self, count: Operand) -> Value:
        return self.apply("ashr" if self.dtype.kind == "int" else "lshr", count)
