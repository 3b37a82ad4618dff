"""`tile`, `untile`, `relayout` and `copy`: all of them go from one blocked layout to another."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

from jittir.calling.axes import chosen_axes, listed
from jittir.ir.index import ZERO, Index, as_index, ceil_div
from jittir.ir.logic import all_of, in_range
from jittir.ops.fills import channel_axis, fill_formula
from jittir.ops.running import NO_FILL, operand, run
from jittir.ops.sizes import by_axis, integer, one_of
from jittir.trace.borders import MODES, pad_by_mode, pad_with_constants
from jittir.trace.program import ArrayValue, Point


class AxisDigit(NamedTuple):
    """An axis in memory, as a digit of the logical index `axis`."""

    axis: int
    block: int | None = None
    """The block size, or None for the outermost digit, which counts the blocks."""


BlockedAxes: TypeAlias = tuple[AxisDigit, ...]


class Conversion(NamedTuple):
    source: BlockedAxes
    target: BlockedAxes
    sized: tuple[int, ...] = ()
    """The logical axes whose extents are given. The others keep the source's padding."""
    mode: str = "constant"


def copy(x: Any, *, out: Any = None) -> Any:
    """A fresh C-contiguous array with the same bytes in each element."""
    return run(_copy, operand(x), None, (), NO_FILL, out)


def tile(
    x: Any, size: Any, fill: Any = 0, *, axes: Any = None, mode: str = "constant", out: Any = None
) -> Any:
    """Cut `axes` into tiles of `size`, padding the tails: (H, W) becomes (rows, columns, *size).

    By default `axes` are the leading ones. The axes of a tile follow the last axis that was cut.
    """
    x = operand(x)
    one_of("mode", mode, MODES)
    sizes = by_axis("size", size, axes, x.ndim)
    blocks = {axis: int(integer("size", sizes[axis], least=1)) for axis in sizes}
    conversion = Conversion(_tiled(x.ndim, {}), _tiled(x.ndim, blocks), (), mode)
    return run(
        _convert,
        x,
        conversion,
        (),
        fill if mode == "constant" else NO_FILL,
        out,
        channel_axis(x.ndim, blocks),
    )


def untile(t: Any, shape: Any = None, *, axes: Any = None, out: Any = None) -> Any:
    """Undo `tile`. `shape` is that of the result or of its tiled axes; without it the padding stays."""
    t = operand(t)
    sizes = [] if shape is None else [integer("shape", size, least=0) for size in listed(shape)]
    if axes is not None:
        axes = listed(axes)
        count = len(axes)
    else:
        count = t.ndim // 2 if shape is None else min(len(sizes), t.ndim - len(sizes))
    ndim = t.ndim - count
    if not 0 <= count <= ndim or (shape is not None and len(sizes) not in (count, ndim)):
        raise ValueError(f"tiles of shape {t.shape} do not go with shape={shape} and axes={axes}")
    cut = sorted(chosen := chosen_axes(axes, ndim, "shape", count))
    blocks = {axis: int(t.shape[cut[-1] + 1 + k]) for k, axis in enumerate(cut)}
    if 0 in blocks.values():
        raise ValueError(f"tiles of shape {t.shape} are empty")
    given = dict(zip(range(ndim) if len(sizes) > count else chosen, sizes, strict=False))
    source = _tiled(ndim, blocks)
    _check_sizes("shape", t, source, given, [f"axis {axis}" for axis in range(ndim)])
    sized = tuple([axis for axis in cut if axis in given])
    conversion = Conversion(source, _tiled(ndim, {}), sized)
    return run(_convert, t, conversion, [given[axis] for axis in sized], NO_FILL, out)


def relayout(
    x: Any,
    source: str,
    target: str,
    sizes: Mapping[str, Any] | None = None,
    fill: Any = 0,
    *,
    out: Any = None,
) -> Any:
    """Convert between layouts such as "NCHW", "NHWC" and "NCHW8c", where "8c" is a block of 8 along C.

    `sizes` gives the true extent of axes that `source` has padded, as in {"C": 61}.
    """
    x = operand(x)
    (names, old), (new_names, new) = _parsed("source", source), _parsed("target", target)
    if names != new_names:
        raise ValueError(f"layouts {source!r} and {target!r} do not have the same axes")
    if len(old) != x.ndim or any(p.block not in (None, n) for p, n in zip(old, x.shape, strict=True)):
        raise ValueError(f"an array of shape {x.shape} is not in layout {source!r}")
    if unknown := [name for name in sizes or {} if name not in names]:
        raise ValueError(f"argument sizes: layout {source!r} has no axis {unknown[0]!r}")
    given = {names.index(name): integer("sizes", size, least=0) for name, size in (sizes or {}).items()}
    _check_sizes("sizes", x, old, given, names)
    sized = tuple(sorted(axis for axis in given if _block(old, axis) > 1))
    channels = names.index("C") - len(names) if "C" in names else -1
    return run(_convert, x, Conversion(old, new, sized), [given[axis] for axis in sized], fill, out, channels)


def _tiled(ndim: int, blocks: Mapping[int, int]) -> BlockedAxes:
    whole, after = [AxisDigit(axis) for axis in range(ndim)], max(blocks, default=-1) + 1
    return *whole[:after], *[AxisDigit(axis, blocks[axis]) for axis in sorted(blocks)], *whole[after:]


def _parsed(name: str, text: Any) -> tuple[tuple[str, ...], BlockedAxes]:
    if not isinstance(text, str):
        raise TypeError(f"argument {name}: expected a layout such as 'NCHW8c', got {text!r}")
    return _parsed_text(text)


@lru_cache(maxsize=256)
def _parsed_text(text: str) -> tuple[tuple[str, ...], BlockedAxes]:
    """The names of the logical axes in alphabetical order, and the layout."""
    words = re.findall(r"[A-Z]|[1-9][0-9]*[a-z]", text)
    names = tuple(sorted(word for word in words if word.isupper()))
    if "".join(words) != text or names != tuple(sorted({word[-1].upper() for word in words})):
        raise ValueError(
            f"{text!r} is not a layout: write each axis once as a capital letter, "
            "and a block of it as a size and the small letter, as in 'NCHW8c'"
        )
    return names, tuple(
        [AxisDigit(names.index(w[-1].upper()), int(w[:-1]) if w[:-1] else None) for w in words]
    )


def _check_sizes(
    name: str, x: Any, layout: BlockedAxes, sizes: Mapping[int, Any], labels: Sequence[str]
) -> None:
    for axis, size in sizes.items():
        block = _block(layout, axis)
        room = x.shape[layout.index(AxisDigit(axis))] * block
        if size > room or (block == 1 and size != room):
            expected = f"at most {room}" if block > 1 else room
            raise ValueError(f"argument {name}: expected {expected} for {labels[axis]}, got {size}")


def _block(layout: Sequence[AxisDigit], axis: int) -> int:
    return prod(part.block or 1 for part in layout if part.axis == axis)


def _weights(layout: BlockedAxes) -> list[int]:
    """The place value of each digit: what a step along it adds to its logical index."""
    return [_block(layout[k + 1 :] if part.block else layout, part.axis) for k, part in enumerate(layout)]


def _copy(value: ArrayValue, settings: None) -> ArrayValue:
    return value


def _convert(value: ArrayValue, conversion: Conversion, *operands: Any) -> ArrayValue:
    """`operands` are the extents of the sized axes, then the fill if there is one."""
    source, target, sized, mode = conversion
    plain = _unblocked(value, source, dict(zip(sized, operands, strict=False)))
    blocks = [_block(target, axis) for axis in range(plain.ndim)]
    counts = [ceil_div(extent, block) for extent, block in zip(plain.shape, blocks, strict=True)]
    widths = [(ZERO, count * block - n) for count, block, n in zip(counts, blocks, plain.shape, strict=True)]
    is_padded = any(after != ZERO for _, after in widths)
    if is_padded and mode == "constant":
        padded = tuple(count * block for count, block in zip(counts, blocks, strict=True))
        plain = pad_with_constants(plain, widths, fill_formula(operands[-1], padded))
    elif is_padded:
        plain = pad_by_mode(plain, widths, mode)

    def origin(point: Point) -> list[Index]:
        indices = [ZERO] * len(blocks)
        for part, weight, digit in zip(target, _weights(target), point, strict=True):
            indices[part.axis] += digit * weight
        return indices

    shape = [as_index(part.block) if part.block else counts[part.axis] for part in target]
    return plain.moved("tile", shape, origin)


def _unblocked(value: ArrayValue, layout: BlockedAxes, sizes: Mapping[int, Index]) -> ArrayValue:
    guards, rooms = value.program.guards, {}
    for part, extent, weight in zip(layout, value.shape, _weights(layout), strict=True):
        if part.block:
            guards.pin(extent)
        else:
            rooms[part.axis] = extent * weight
    # The caller has checked these. As guards they become facts for the passes.
    guards.holds(all_of([in_range(size, rooms[axis] + 1) for axis, size in sizes.items()]))

    def origin(point: Point) -> list[Index]:
        digits = [point[part.axis] // weight for part, weight in zip(layout, _weights(layout), strict=True)]
        return [
            digit % part.block if part.block else digit for part, digit in zip(layout, digits, strict=True)
        ]

    return value.moved("untile", [sizes.get(axis, rooms[axis]) for axis in sorted(rooms)], origin)
