"""numpy's functions that make arrays of positions from numbers alone, for numbers that are symbolic."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jittir.ir.dtype import INT64
from jittir.ir.index import ceil_div
from jittir.ir.logic import ge
from jittir.ir.values import cast
from jittir.trace import assembling, composites, shaping
from jittir.trace.array import Traced
from jittir.trace.dtypes import converted
from jittir.trace.operands import all_traced, as_traced, as_type, common_type, fits, program_of
from jittir.trace.program import Program
from jittir.trace.refusals import refusal
from jittir.trace.size import Size, as_extent, as_integer, as_size

_INT64 = np.dtype(np.int64)


def positions(program: Program, count: Any, dtype: Any = _INT64, start: Any = 0, step: Any = 1) -> Any:
    """`start + step * k` for each `k` below `count`, computed exactly."""
    first, stride, dtype = as_extent(start), as_extent(step), np.dtype(dtype)
    return Traced(
        program.stage(
            "arange",
            [as_extent(count)],
            dtype,
            lambda p: converted(cast(INT64, first + p[0] * stride), _INT64, dtype),
        )
    )


def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    numbers = start, stop, (step := 1 if step is None else step)
    program = program_of(numbers)
    natural = np.result_type(np.intp, *[as_traced(program, number).dtype for number in numbers])
    dtype = natural if dtype is None else np.dtype(dtype)
    if step == 0:
        raise ZeroDivisionError("division by zero")
    if natural == _INT64 and dtype.kind in "iuf" and dtype != np.float16 and _never_wraps(program, *numbers):
        start, stop, step = map(as_integer, numbers)
        distance, stride = (stop - start, step) if step > 0 else (start - stop, -step)
        length = ceil_div(as_extent(distance), as_extent(stride))
        count = as_size(program, length) if program.guards.holds(ge(length, 0)) else 0
        # numpy converts the first two elements, and works out the others in `dtype`.
        ends = start, start + step, start + step * count
        if all(abs(end) < 2**24 if dtype.kind == "f" else fits(end, dtype) for end in ends):
            return positions(program, count, dtype, start, step)
    elif dtype == np.float64 and all(isinstance(number, int | float) for number in numbers):
        count = math.ceil((stop - start) / step)
        first, second = (Traced(as_type(program, number, dtype)) for number in (start, start + step))
        steps = positions(program, count if count > 0 else 0, dtype)
        return np.where(steps == 1, second, first + steps * (second - first))
    raise refusal(f"this np.arange of {dtype} cannot be traced", "convert its result with astype")


def _never_wraps(program: Program, start: Any, stop: Any, step: Any) -> bool:
    """numpy works out the distance and the second element in the types of the bounds, however narrow."""
    for other, sign in (stop, -1), (step, 1):
        kind, first, second = common_type(program, [start, other]), as_integer(start), as_integer(other)
        if kind != _INT64 and not all(fits(each, kind) for each in (first, second, second + sign * first)):
            return False
    return True


def from_range(numbers: Any) -> Any:
    """A symbolic `range` as an array. numpy gives an empty one another dtype, so that stays as it is."""
    return (
        arange(numbers.start, numbers.stop, numbers.step)
        if type(numbers) is not range and numbers
        else numbers
    )


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    program, num = program_of([start, stop, num]), as_integer(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    working = common_type(program, [start, stop, 1.0])
    start, stop = (Traced(as_type(program, end, working)) for end in (start, stop))
    distance: Any = stop - start
    intervals, steps = num - bool(endpoint), positions(program, num)[(..., *[None] * distance.ndim)]
    ramp = steps.astype(working)
    if intervals > 0:
        step = distance / intervals
        # A step that underflows to zero would lose the distance.
        ramp = np.where((step == 0).any(), ramp / intervals * distance, ramp * step) + start
        ramp = np.where(steps == num - 1, stop, ramp) if endpoint else ramp
    else:
        step, ramp = math.nan, ramp * distance + start
    ramp = shaping.moveaxis(ramp, 0, axis)
    if dtype is not None:
        ramp = (np.floor(ramp) if np.dtype(dtype).kind in "iu" else ramp).astype(dtype, copy=False)
    return (ramp, step) if retstep else ramp


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    program = program_of(dimensions := list(dimensions))
    if any(extent < 0 for extent in dimensions):
        raise ValueError("negative dimensions are not allowed")
    return _grid([positions(program, extent, dtype) for extent in dimensions], sparse)


def _grid(lines: list[Any], sparse: bool) -> Any:
    axes = composites.meshgrid(*lines, sparse=sparse, indexing="ij")
    return axes if sparse else assembling.stack(axes)


def grid_item(grid: Any, key: Any) -> Any:
    """`np.mgrid[key]` or `np.ogrid[key]`."""
    parts = key if isinstance(key, tuple) else (key,)
    bounds = [_bounds(part) for part in parts]
    numbers = [number for bound in bounds for number in bound]
    program = program_of(numbers)
    if all(isinstance(number, int | np.int64) for number in numbers):
        if isinstance(key, tuple) and not grid.sparse and any((a - b) // step > 0 for a, b, step in bounds):
            raise ValueError("negative dimensions are not allowed")
        lines = [as_traced(program, _any_arange(*bound)) for bound in bounds]
    elif isinstance(key, tuple) and all(isinstance(number, int | float | complex) for number in numbers):
        lines = [_grid_line(program, *bound) for bound in bounds]
    else:
        raise refusal("this grid cannot be traced", "use np.arange or np.linspace")
    return _grid(lines, grid.sparse) if isinstance(key, tuple) else lines[0]


def _bounds(part: slice) -> tuple[Any, Any, Any]:
    """A start of 0.0 is kept, since it makes the result floats."""
    return 0 if part.start is None else part.start, part.stop, 1 if part.step is None else part.step


def _grid_line(program: Program, start: Any, stop: Any, step: Any) -> Any:
    if isinstance(step, complex):
        count = int(abs(step))
        step = (stop - start) / float(count - 1) if count != 1 else 1
    else:
        count = math.ceil((stop - start) / step)
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    return positions(program, count, float) * step + start


def _any_arange(*numbers: Any) -> Any:
    return (arange if any(isinstance(number, Size | Traced) for number in numbers) else np.arange)(*numbers)


def joined_item(joiner: Any, key: Any) -> Any:
    """`np.r_[key]` or `np.c_[key]`."""
    items = key if isinstance(key, tuple) else (key,)
    if joiner not in (np.r_, np.c_) or any(
        isinstance(item, str) or (isinstance(item, slice) and isinstance(item.step, complex))
        for item in items
    ):
        return NotImplemented  # numpy's own code for these can be traced, though it pins more.
    parts = [_any_arange(*_bounds(x)) if isinstance(x, slice) else x for x in items]
    dtype = common_type(program := program_of(parts), parts)
    arrays = [shaping.at_least(Traced(as_type(program, part, dtype)), 1) for part in parts]
    if joiner is np.c_:
        return assembling.concatenate([x[:, None] if x.ndim == 1 else x for x in arrays], -1)
    return assembling.concatenate(arrays)


def ix_(*args: Any) -> Any:
    if any(isinstance(line, Traced) and line.dtype == bool for line in args):
        raise refusal("the shape of np.ix_(mask) depends on the data", "use np.where(mask, x, fill)")
    lines = all_traced(
        [line if isinstance(line, Traced) or np.ndim(line) != 1 else _as_line(line) for line in args]
    )
    if any(line.ndim != 1 for line in lines):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(line[(*[None] * k, ..., *[None] * (len(lines) - 1 - k))] for k, line in enumerate(lines))


def _as_line(items: Any) -> Any:
    return items if any(isinstance(item, Size | Traced) for item in items) else np.ix_(items)[0]


def _diagonals(rows: Any, columns: Any) -> Any:
    """The number of the diagonal that each element of a matrix lies on."""
    row, column = indices([rows, rows if columns is None else columns], sparse=True)
    return column - row


def eye(N: Any, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    return (_diagonals(N, M) == k).astype(dtype)


def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    return (_diagonals(N, M) <= k).astype(dtype)
