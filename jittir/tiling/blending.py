"""The weights of a blend, and the arithmetic that it is done in."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from jittir.ir.dtype import FLOAT64
from jittir.ir.expr import Expr
from jittir.ir.logic import all_of, select
from jittir.ir.stmt import Assert, Stmt
from jittir.ir.values import binary, compare, const, unary
from jittir.tiling.axis import Spacing
from jittir.trace.dtypes import NumpyType, converted, ir_type
from jittir.trace.movement import astype
from jittir.trace.program import Point, Program, Value, block

BLENDS = ("crop", "mean", "max", "hann", "gaussian")
DOUBLE = np.dtype(np.float64)

_LEAST_WEIGHT = 1e-150
"""Stands in for zero, so that a pixel which every tile gives no weight gets their mean."""
_FEW_TERMS = 32
"""A float32 mean of this many 16-bit integers still rounds to the right one."""
_DOUBLE_ERROR = 2.0**-46
"""Relative, of a weighted mean."""


def profile(program: Program, blend: str, spacing: Spacing) -> Value:
    """The weights along one axis of a window. They are sampled at pixel centres, so none is zero."""
    centres = (np.arange(spacing.window) + 0.5) / spacing.window
    if blend == "hann":
        return program.constant(np.sin(np.pi * centres) ** 2)
    if blend == "gaussian":
        return program.constant(np.exp(-0.5 * ((centres - 0.5) * 8) ** 2))
    return program.constant(np.ones(spacing.window))


def positive(weights: Value) -> Value:
    """The user's weights in float64, checked when the kernel runs."""
    weights = astype(weights, DOUBLE)

    def check(point: Point) -> Stmt:
        weight = weights.at(point)
        is_valid = all_of([compare("ge", weight, _double(0)), compare("lt", weight, _double(math.inf))])
        return Assert(is_valid, ("blend: the weights must be finite and not negative",), "ValueError")

    weights.program.emit(block("check_weights", weights.shape, check), may_raise=True)
    return weights.program.stage(
        "weights", weights.shape, DOUBLE, lambda p: binary("max", weights.at(p), _double(_LEAST_WEIGHT))
    )


def weight_at(weights: Value, spacings: Sequence[Spacing], point: Point) -> Expr:
    """`point` is in a tile. The array has the tiled axes, in the order that the tile has them."""
    return weights.at([point[axis] for axis in sorted(spacing.axis for spacing in spacings)])


def working_type(dtype: NumpyType, blend: str | Value, terms: int) -> NumpyType:
    """What up to `terms` elements are combined in."""
    native = dtype.newbyteorder("=")
    if blend == "max":
        return native
    return np.promote_types(native, np.float32) if isinstance(blend, str) and terms <= _FEW_TERMS else DOUBLE


def lowest(dtype: NumpyType) -> Expr:
    kind = ir_type(dtype.newbyteorder("="))
    return const(kind, -math.inf if kind.kind == "float" else kind.limits[0])


def outgrows_double(dtype: NumpyType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def rounded(mean: Expr, source: NumpyType, dtype: NumpyType, cropped: Expr) -> Expr:
    """The nearest value of `dtype`. Where float64 cannot tell it from `cropped`, that is the exact one."""
    nearest = converted(mean if dtype.kind == "f" else unary("rint", mean), source, dtype)
    if not outgrows_double(dtype):
        return nearest
    error = unary("abs", binary("sub", mean, converted(cropped, dtype, DOUBLE)))
    return select(
        compare("le", error, binary("mul", unary("abs", mean), _double(_DOUBLE_ERROR))), cropped, nearest
    )


def _double(value: float) -> Expr:
    return const(FLOAT64, value)
