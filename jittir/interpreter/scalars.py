"""What each operation does to numpy scalars.

Nothing here knows about variables or memory, so it also serves to fold constants. Run it under
`np.errstate(all="ignore")`: overflow and invalid operations have defined results and deserve no warning.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from jittir.calling.arguments import numpy_dtype
from jittir.ir.dtype import INT32, INT64, DType
from jittir.ir.expr import BinaryOp, CompareOp, Const, UnaryOp

Scalar: TypeAlias = Any
"""A numpy scalar. Its class is only known from the IR."""

_UINT64 = DType("uint", 64)


def from_bytes(dtype: DType, data: bytes) -> Scalar:
    return np.frombuffer(data, numpy_dtype(dtype))[0]


def constant(node: Const) -> Scalar:
    if node.dtype.kind == "opaque":
        return from_bytes(node.dtype, int(node.value).to_bytes(node.dtype.itemsize, "little"))
    return numpy_dtype(node.dtype).type(node.value)


def unary(op: UnaryOp, dtype: DType) -> Callable[[Scalar], Scalar]:
    """The function that `op` is for an operand of `dtype`."""
    make, mask = numpy_dtype(dtype).type, (1 << dtype.bits) - 1
    if op == "popcount":
        return lambda value: make((int(value) & mask).bit_count())
    if op == "clz":
        return lambda value: make(dtype.bits - (int(value) & mask).bit_length())
    return _UNARY.get(op) or getattr(np, op)


def binary(op: BinaryOp, dtype: DType) -> Callable[[Scalar, Scalar], Scalar]:
    """The function that `op` is for operands of `dtype`."""
    if not dtype.is_integer or op not in _ON_INTEGERS:
        return _BINARY[op]
    exact, make = _ON_INTEGERS[op], numpy_dtype(dtype).type
    return lambda left, right: make(dtype.wrap(exact(int(left), int(right))))


def compare(op: CompareOp) -> Callable[[Scalar, Scalar], Scalar]:
    function: Callable[[Scalar, Scalar], Scalar] = getattr(operator, op)
    return function


def cast(source: DType, target: DType) -> Callable[[Scalar], Scalar]:
    """The conversion from `source` to `target`. An index comes as a Python int."""
    dtype = numpy_dtype(target)
    if source.kind == "index":
        return lambda value: np.int64(INT64.wrap(value)).astype(dtype)
    if source.kind == "float" and target.is_integer:
        return lambda value: dtype.type(_float_to_integer(float(value), target.scalar))
    return lambda value: value.astype(dtype)


def _float_to_integer(value: float, target: DType) -> int:
    if math.isnan(value):
        return 0
    if target.bits < 32 or target == INT32:
        through = INT32
    else:
        through = _UINT64 if target == _UINT64 and value >= 0 else INT64
    low, high = through.limits
    return target.wrap(int(min(max(value, low), high)))


def _round_half_away(value: Scalar) -> Scalar:
    whole = np.trunc(value)
    return whole + np.sign(value) if abs(value - whole) >= 0.5 else whole


def _in_float64(function: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    """For what numpy lacks: computed more precisely, then rounded to the operand's type."""
    return lambda value: type(value)(function(np.float64(value)))


def _trunc_div(left: int, right: int) -> int:
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def _power(base: int, exponent: int) -> int:
    if exponent >= 0:
        return pow(base, exponent, 1 << 64)
    return pow(base, -exponent, 1 << 64) if abs(base) == 1 else 0


def _dot_halves(left: int, right: int) -> int:
    half = DType("int", 16)
    return half.wrap(left) * half.wrap(right) + (left >> 16) * (right >> 16)


def _shift_count(count: int) -> int:
    """No type is wider than 64 bits, so that many shift everything out."""
    return count if 0 <= count < 64 else 64


_UNARY: Mapping[UnaryOp, Callable[[Scalar], Scalar]] = MappingProxyType(
    {
        "neg": np.negative,
        "round": _round_half_away,
        "rsqrt": lambda value: 1 / np.sqrt(value),
        "exp10": _in_float64(lambda value: np.power(10.0, value)),
        "sigmoid": _in_float64(lambda value: 1 / (1 + np.exp(-value))),
        "erf": _in_float64(math.erf),
    }
)
"""Every other operation is the numpy function of the same name."""

_BINARY: Mapping[BinaryOp, Callable[[Scalar, Scalar], Scalar]] = MappingProxyType(
    {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": operator.truediv,
        "floordiv": np.floor_divide,
        "floormod": np.remainder,
        "truncdiv": lambda left, right: np.trunc(left / right),
        "truncmod": np.fmod,
        "min": np.minimum,
        "max": np.maximum,
        "and": operator.and_,
        "or": operator.or_,
        "xor": operator.xor,
        "pow": operator.pow,  # np.power has short cuts that differ at infinities.
        "atan2": np.arctan2,
        "hypot": np.hypot,
        "copysign": np.copysign,
    }
)

_ON_INTEGERS: Mapping[BinaryOp, Callable[[int, int], int]] = MappingProxyType(
    {
        "floordiv": operator.floordiv,
        "floormod": operator.mod,
        "truncdiv": _trunc_div,
        "truncmod": lambda left, right: left - right * _trunc_div(left, right),
        "shl": lambda value, count: value << _shift_count(count),
        "shr": lambda value, count: value >> _shift_count(count),
        "pow": _power,
        "mul_high": lambda left, right: left * right >> 16,
        "dot_halves": _dot_halves,
    }
)
"""Computed on Python's integers, which also raise ZeroDivisionError, and then wrapped."""
