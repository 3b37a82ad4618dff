"""The weights of a blend, and the arithmetic that it is done in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from jittir.analysis.reductions import neutral
from jittir.ir.dtype import FLOAT64, DType
from jittir.ir.expr import Expr
from jittir.ir.logic import all_of, select
from jittir.ir.stmt import Assert, Stmt, seq
from jittir.ir.values import binary, cast, compare, const, reinterpret, unary
from jittir.tiling.axis import Spacing, most_overlapping
from jittir.trace.dtypes import NumpyType, converted, ir_type
from jittir.trace.movement import astype
from jittir.trace.program import ArrayValue, Point, Program, block, store

Blend: TypeAlias = str | ArrayValue
"""A name, or weights that have only the tiled axes."""

BLENDS = ("crop", "mean", "max", "hann", "gaussian")
DOUBLE = np.dtype(np.float64)
BAD_WEIGHTS = "argument blend: the weights must be finite and not negative"

_LEAST_WEIGHT = 1e-150
"""Replaces a weight of zero, so that a pixel whose weights are all zero gets the plain mean and not 0 / 0."""
_MAX_FLOAT32_TERMS = 32
"""Up to this many tiles are summed in float32, where a mean of 16-bit integers still rounds right."""
_DOUBLE_ERROR = 2.0**-46
"""A bound on the relative rounding error of a weighted mean in float64."""


def profile(program: Program, blend: str, spacing: Spacing) -> ArrayValue:
    """The weights along one axis of a window. They are sampled at pixel centres, so none is zero."""
    centres = (np.arange(spacing.window) + 0.5) / spacing.window
    weights = np.ones(spacing.window)
    if blend == "hann":
        weights = np.sin(np.pi * centres) ** 2
    elif blend == "gaussian":
        weights = np.exp(-0.5 * ((centres - 0.5) * 8) ** 2)
    return program.constant(weights * _largest_weight([spacing]))


def checked_weights(weights: ArrayValue, spacings: Sequence[Spacing]) -> ArrayValue:
    """The user's weights in float64 and at a safe scale, checked when the kernel runs."""
    program, weights = weights.program, astype(weights, DOUBLE)
    for extent in weights.shape:
        program.guards.pin(extent)
    largest = program.temporary("largest", (), DOUBLE)

    def check(point: Point) -> Stmt:
        weight = weights.at(point)
        is_valid = all_of([compare("ge", weight, _double(0)), compare("lt", weight, _double(math.inf))])
        keep = store(largest, (), binary("max", largest.at(()), weight))
        return seq([Assert(is_valid, (BAD_WEIGHTS,), "ValueError"), keep])

    def scaled(point: Point) -> Expr:
        weight = binary("div", weights.at(point), binary("max", largest.at(()), _double(math.ulp(0))))
        weight = binary("max", weight, _double(_LEAST_WEIGHT))
        return binary("mul", weight, _double(_largest_weight(spacings)))

    program.emit(block("check_weights", weights.shape, check, range(weights.ndim)), may_raise=True)
    return program.stage("weights", weights.shape, DOUBLE, scaled)


def _largest_weight(spacings: Sequence[Spacing]) -> float:
    """A power of two so small that a pixel's weights add up to less than 1. Then no sum overflows."""
    return 0.5 ** (2 * most_overlapping(spacings) - 1).bit_length()


def axis_share_totals(dtype: NumpyType, work: NumpyType, axes: int) -> list[float]:
    """What a pixel's normalised weights add up to along each axis: a half where rounding may overflow."""
    return [0.5 if _may_overflow(dtype, work) else 1.0, *[1.0] * (axes - 1)]


def share_total(dtype: NumpyType, work: NumpyType) -> Expr:
    """What a pixel's normalised weights add up to over all axes."""
    return const(ir_type(work), axis_share_totals(dtype, work, 1)[0])


def finite_mean(weighted: Expr, total: Expr, work: NumpyType, dtype: NumpyType) -> Expr:
    """`weighted / total`, kept from rounding up to infinity. The largest float often marks "no data"."""
    mean = binary("div", weighted, total)
    if not _may_overflow(dtype, work):
        return mean
    overflows = binary(
        "and", compare("eq", unary("abs", mean), const(mean.dtype, math.inf)), compare("ne", mean, weighted)
    )
    bits = DType("uint", mean.dtype.bits)  # The largest float is the one just before infinity.
    return reinterpret(mean.dtype, binary("sub", reinterpret(bits, mean), cast(bits, overflows)))


def _may_overflow(dtype: NumpyType, work: NumpyType) -> bool:
    return dtype.kind == "f" and dtype.itemsize == work.itemsize


def working_type(dtype: NumpyType, blend: Blend, spacings: Sequence[Spacing]) -> NumpyType:
    """The dtype in which a whole stack of tiles is blended."""
    native = dtype.newbyteorder("=")
    if blend == "max":
        return native
    is_shallow = most_overlapping(spacings) <= _MAX_FLOAT32_TERMS
    return np.promote_types(native, np.float32) if isinstance(blend, str) and is_shallow else DOUBLE


def lowest(dtype: NumpyType) -> Expr:
    return neutral("max", ir_type(dtype.newbyteorder("=")))


def needs_owners(blend: Blend, dtype: NumpyType) -> bool:
    """Whether each pixel is first copied from the tile that owns it."""
    return blend == "crop" or (blend != "max" and _is_wider_than_double(dtype))


def _is_wider_than_double(dtype: NumpyType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def rounded(mean: Expr, source: NumpyType, dtype: NumpyType, cropped: Expr) -> Expr:
    """`mean` rounded to `dtype`.

    float64 loses the low bits of a 64-bit integer. So where the mean is within rounding error of `cropped`,
    the pixel of the tile that owns it, that pixel is taken as it is.
    """
    nearest = converted(mean if dtype.kind == "f" else unary("rint", mean), source, dtype)
    if not _is_wider_than_double(dtype):
        return nearest
    error = unary("abs", binary("sub", mean, converted(cropped, dtype, DOUBLE)))
    return select(
        compare("le", error, binary("mul", unary("abs", mean), _double(_DOUBLE_ERROR))), cropped, nearest
    )


def _double(value: float) -> Expr:
    return const(FLOAT64, value)
