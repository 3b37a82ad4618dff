"""Sums of products: colour matrices and filters. Products of two large matrices are left to BLAS."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from jittir.ir.expr import Expr
from jittir.ir.index import ONE, Index, product
from jittir.ir.logic import any_of, le
from jittir.trace import movement, reductions
from jittir.trace.array import Traced
from jittir.trace.elementwise import delivered_whole, require_numbers
from jittir.trace.operands import all_traced
from jittir.trace.program import ArrayValue, Point
from jittir.trace.refusals import refusal
from jittir.trace.shaping import as_axes
from jittir.trace.ufuncs import ELEMENTWISE

MAX_REUSE = 8
"""Multiplications for each element of the largest array. Beyond this BLAS is faster, so jit refuses."""

Labels = Sequence[Hashable]


def _contracted(arrays: Sequence[Traced], labels: Sequence[Labels], kept: Labels, out: Any = None) -> Traced:
    """einsum: axes with the same label are broadcast together, and labels not in `kept` are summed."""
    program, dtype = arrays[0].program, np.result_type(*[array.dtype for array in arrays])
    require_numbers("a sum of products", [dtype])
    working = np.dtype(np.float32) if dtype == np.float16 else dtype
    values = [movement.astype(array.value, working) for array in arrays]
    extents: dict[Hashable, Index] = dict.fromkeys(kept, ONE)
    for value, own in zip(values, labels, strict=True):
        for label, extent in zip(own, value.shape, strict=True):
            (extents[label],) = movement.common_shape([(extents.get(label, ONE),), (extent,)], program.guards)
    reuses = [product(extents[label] for label in extents if label not in own) for own in (*labels, kept)]
    if len(arrays) > 1 and not program.guards.holds(any_of([le(reuse, MAX_REUSE) for reuse in reuses])):
        raise refusal(
            f"a product that uses each element more than {MAX_REUSE} times would be slower than numpy's",
            "multiply the matrices outside the jitted function",
        )

    def factor(value: ArrayValue, own: Labels, point: Point) -> Expr:
        at = dict(zip(extents, point, strict=True))
        shape, indices = (tuple(table[label] for label in own) for table in (extents, at))
        return value.at(movement.broadcast_point(value, shape, indices))

    def term(point: Point) -> Expr:
        return reduce(
            ELEMENTWISE["multiply"], [factor(*each, point) for each in zip(values, labels, strict=True)]
        )

    total = program.stage("products", extents.values(), working, term)
    if summed := range(len(kept), len(extents)):
        total = reductions.reduce(total, "add", summed, working)
    return delivered_whole(movement.astype(total, dtype), out)


def _require_aligned(a: Traced, b: Traced, first: int, second: int) -> None:
    if a.shape[first] != b.shape[second]:
        raise ValueError(f"axis {first} of {a} does not match axis {second} of {b}")


def _summed_over(
    a: Traced, b: Traced, firsts: Sequence[int], seconds: Sequence[int], out: Any = None
) -> Traced:
    for first, second in zip(firsts, seconds, strict=True):
        _require_aligned(a, b, first, second)
    shared = dict(zip(seconds, firsts, strict=True))
    left, right = range(a.ndim), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    return _contracted([a, b], [left, right], [k for k in (*left, *right) if k not in firsts], out)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = all_traced([a, b])
    firsts, seconds = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    return _summed_over(a, b, as_axes(firsts, a.ndim), as_axes(seconds, b.ndim))[...]


def dot(a: Any, b: Any, out: Any = None) -> Traced:
    a, b = all_traced([a, b])
    return (
        _summed_over(a, b, [a.ndim - 1], [max(b.ndim - 2, 0)], out)
        if a.ndim and b.ndim
        else _summed_over(a, b, [], [], out)
    )


def inner(a: Any, b: Any, /) -> Traced:
    a, b = all_traced([a, b])
    return _summed_over(a, b, [a.ndim - 1], [b.ndim - 1]) if a.ndim and b.ndim else _summed_over(a, b, [], [])


def matmul(a: Any, b: Any, /, out: Any = None) -> Traced:
    a, b = all_traced([a, b])
    if not (a.ndim and b.ndim):
        raise ValueError("matmul: an operand does not have enough dimensions")
    _require_aligned(a, b, a.ndim - 1, max(b.ndim - 2, 0))
    row, column = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    left, right = [*_batch(a.ndim - 2), *row, "term"], [*_batch(b.ndim - 2), "term", *column]
    return _contracted([a, b], [left, right], [*_batch(max(a.ndim, b.ndim) - 2), *row, *column], out)


def _batch(count: int) -> range:
    """Labels for axes that broadcast, and so are matched from the right."""
    return range(-count, 0)


def einsum(subscripts: Any, /, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise refusal("np.einsum with lists of axes cannot be traced", "write the subscripts as a string")
    arrays = all_traced(operands)
    # numpy checks the text against the ranks.
    np.einsum(subscripts, *[np.ones((1,) * array.ndim) for array in arrays])
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    spare = [array.ndim - len(term.replace(".", "")) for array, term in zip(arrays, terms, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    labels, kept = list(map(_labels, terms, spare)), _labels(output, max(spare))
    for k, own in enumerate(labels):
        if len(distinct := list(dict.fromkeys(own))) < len(own):
            arrays[k], labels[k] = _diagonal(arrays[k], own, distinct), distinct
    if len(arrays) == 1 and len(kept) == arrays[0].ndim and kept and out is None:
        return arrays[0].transpose([labels[0].index(label) for label in kept])
    return _contracted(arrays, labels, kept, out)


def _diagonal(array: Traced, own: Labels, distinct: Labels) -> Traced:
    """The elements whose indices are equal along axes with the same label."""
    if any(extent != array.shape[own.index(label)] for label, extent in zip(own, array.shape, strict=True)):
        raise ValueError(f"axes with the same subscript differ in length in {array}")
    shape = [array.value.shape[own.index(label)] for label in distinct]
    return array.view_by(
        lambda whole: whole.moved("diagonal", shape, lambda point: [point[distinct.index(k)] for k in own])
    )


def _labels(term: str, spare: int) -> Labels:
    parts: list[Labels] = [
        _batch(spare) if part == "..." else part for part in re.findall(r"\.\.\.|\w", term)
    ]
    return [label for part in parts for label in part]


def outer_by(ufunc: np.ufunc, a: Any, b: Any, /, **keywords: Any) -> Any:
    a, b = all_traced([a, b])
    return ufunc(a[(..., *[None] * b.ndim)], b, **keywords)


def outer(a: Any, b: Any, out: Any = None) -> Any:
    a, b = all_traced([a, b])
    return outer_by(np.multiply, a.ravel(), b.ravel(), out=out)


def kron(a: Any, b: Any) -> Any:
    a, b = all_traced([a, b])
    ndim = max(a.ndim, b.ndim)
    a, b = (x[(*[None] * (ndim - x.ndim), ...)] for x in (a, b))
    blocks = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return blocks.reshape([math.prod(pair) for pair in zip(a.shape, b.shape, strict=True)])
