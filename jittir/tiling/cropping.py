"""`crops`: many windows of one size, at origins that are known only when it runs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from jittir.calling.arguments import Array
from jittir.ir.index import as_index
from jittir.ops.fills import channel_axis, exact_fills, fill_formula, traced_fills
from jittir.ops.running import delivered, launch, raw_scalar
from jittir.ops.sizes import one_of
from jittir.tiling.operands import (
    MAX_LENGTH,
    any_array,
    fix_sizes,
    output,
    outside_trace,
    per_axis,
    program_among,
    some_axes,
)
from jittir.tiling.regions import as_source, read_region
from jittir.tiling.windows import loaded_starts, window_shape, windows, write_windows
from jittir.trace import Traced
from jittir.trace.borders import MODES
from jittir.trace.movement import astype
from jittir.trace.operands import as_value
from jittir.trace.program import ArrayValue


def crops(
    x: Any,
    origins: Any,
    size: Any,
    mode: str = "constant",
    *,
    axes: Any = None,
    fill: Any = 0,
    out: Any = None,
) -> Any:
    """A stack of windows of `size`, one for each row of `origins`.

    A row has the first index along each of `axes`, by default the leading ones. A window may cross the
    edge or lie beyond it, where `mode` and `fill` apply as in `np.pad`; negative origins do not count
    from the end.
    """
    x, origins = as_source("x", x), any_array("origins", origins)
    one_of("mode", mode, MODES)
    if origins.dtype.kind not in "iu" and origins.size:
        raise TypeError(f"argument origins: expected integers, got dtype {origins.dtype}")
    if origins.ndim == 2 and not origins.shape[1]:
        raise ValueError(f"argument origins: expected a column for each axis, got shape {origins.shape}")
    columns = int(origins.shape[1]) if origins.ndim == 2 else np.size(size if axes is None else axes)
    chosen = some_axes(axes, len(x.shape), "origins", columns)
    if origins.ndim == 1 and (columns == 1 or not origins.size):
        origins = origins.reshape(origins.shape[0], columns)
    if origins.ndim != 2 or columns != len(chosen):
        raise ValueError(f"argument origins: expected shape (n, {len(chosen)}), got {origins.shape}")
    sizes = dict(zip(chosen, per_axis("size", size, chosen, 0), strict=True))
    for axis, length in sizes.items():
        if mode != "constant" and length and x.shape[axis] < 1 and origins.shape[0]:
            raise ValueError(f'axis {axis}: mode="{mode}" cannot take {length} elements from a length of 0')
    if (program := program_among([x, origins, fill])) is None:
        return cut(x, _as_int64(origins), sizes, mode, fill, out)
    image, starts = as_value(program, x), as_value(program, origins)
    starts = astype(
        starts, starts.dtype.newbyteorder("=") if starts.dtype.kind in "iu" else np.dtype(np.int64)
    )
    lengths = {axis: as_index(length) for axis, length in sizes.items()}
    element = fill_formula(
        traced_fills(program, fill, image.dtype, channel_axis(image.ndim, sizes)),
        window_shape(image.shape, lengths),
    )
    stack = windows(image, starts.shape[0], lengths, partial(loaded_starts, starts, columns), mode, element)
    return delivered(Traced(stack), out)


def cut(source: Any, origins: Array, sizes: Mapping[int, int], mode: str, fill: Any, out: Any) -> Any:
    """`crops` outside a trace, for arguments that have been checked."""
    dtype = np.dtype(source.dtype)
    filler = raw_scalar(exact_fills(fill, dtype, channel_axis(len(source.shape), sizes)))
    settings = tuple(sizes.items()), mode
    stack = output(out, (len(origins), *[sizes.get(k, n) for k, n in enumerate(source.shape)]), dtype)
    if stack.size and type(source) is np.ndarray:
        outside_trace(launch, _crops, source, settings, [origins, filler], stack)
    elif stack.size:
        for k, starts in enumerate(origins.tolist()):
            region, origin = read_region(source, dict(zip(sizes, starts, strict=True)), sizes, mode)
            outside_trace(
                launch, _crops, region, settings, [np.array([origin], np.int64), filler], stack[k : k + 1]
            )
    return stack if out is None else out


def _crops(
    x: ArrayValue, settings: tuple[tuple[tuple[int, int], ...], str], origins: ArrayValue, fill: ArrayValue
) -> ArrayValue:
    sizes = {axis: as_index(length) for axis, length in settings[0]}
    fix_sizes(x, sizes, origins.shape[1:])
    stack = x.program.temporary("crops", (origins.shape[0], *window_shape(x.shape, sizes)), x.dtype)
    x.program.emit(
        write_windows(stack, x, origins, tuple(sizes), settings[1], fill_formula(fill, stack.shape[1:]))
    )
    return stack


def _as_int64(origins: Array) -> Array:
    if origins.size and origins.itemsize == 8:
        farthest = max(int(origins.min()), int(origins.max()), key=abs)
        if abs(farthest) > MAX_LENGTH:
            raise IndexError(f"argument origins: expected at most {MAX_LENGTH} either way, got {farthest}")
    return np.ascontiguousarray(origins, np.int64)
