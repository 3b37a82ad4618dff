"""Arguments to time a function on, from the sizes and values given and defaults for the rest."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from jittir.aot.requirements import requirements
from jittir.calling.arguments import Array, as_scalar, numpy_dtype
from jittir.calling.sizes import Measured, SizeSolver
from jittir.cli.values import literal, mapped_for, named
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Expr, Var
from jittir.ir.func import PrimFunc, declared_dtype
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import TRUE, conjuncts
from jittir.ir.printer.messages import show
from jittir.ir.traverse import substitute, walk
from jittir.runtime.allocation import new_array

_Scalar = IndexVar | Var

_DEFAULT_ELEMENTS = 1 << 22
"""Sizes that nobody gave are the greatest power of two that keeps every array within this."""

_NEARBY = 16
"""How far to search on each side of a promising value."""


def example_arguments(func: PrimFunc, settings: Sequence[str], defaults: Mapping[str, str]) -> list[Any]:
    """A value for every parameter. A setting is NAME=VALUE, or several with commas between."""
    chosen = {**defaults, **_read(func, settings)}
    arrays = {p: np.array(mapped_for(p, chosen[p.name])) for p in func.buffers if p.name in chosen}
    scalars = [p for p in (*func.params, *func.sizes) if not isinstance(p, Buffer)]
    numbers = {p: _number(p, chosen[p.name]) for p in scalars if p.name in chosen}
    in_shapes = [p for p in scalars if any(p in extent.free for b in func.buffers for extent in b.shape)]
    known = numbers | _known_sizes(in_shapes, numbers, arrays)
    guessed = dict.fromkeys(scalars, 1) | dict.fromkeys(in_shapes, _default_size(func, in_shapes, known))
    integers = {p: value for p, value in (guessed | known).items() if isinstance(p, IndexVar)}
    numbers = guessed | known | _meeting_requirements(func, integers, [p for p in integers if p not in known])
    sizes = {symbol: numbers[symbol] for symbol in in_shapes}
    solver, settled = SizeSolver(sizes), known | sizes
    values: list[Any] = []
    for position, param in enumerate(func.params):
        if not isinstance(param, Buffer):
            values.append(numbers[param])
        elif param in arrays:
            values.append(arrays[param])
        else:
            values.append(_filled(param, solver.shape_of(param), settled, seed=position))
    return values


def _read(func: PrimFunc, settings: Sequence[str]) -> dict[str, str]:
    words = [word for text in settings for word in ([text] if text.endswith(".npy") else text.split(","))]
    plain, chosen = named([word.strip() for word in words])
    if plain:
        raise ValueError(f"expected NAME=VALUE, got {plain[0]!r}")
    names = [param.name for param in (*func.params, *func.sizes)]
    if unknown := sorted(chosen.keys() - set(names)):
        raise ValueError(f"{func.name} has no size or parameter {unknown[0]}; it has {', '.join(names)}")
    return chosen


def _number(param: _Scalar, word: str) -> Any:
    dtype = declared_dtype(param)
    return as_scalar(param.name, literal(word), dtype).item()


def _known_sizes(
    symbols: Sequence[_Scalar], numbers: Mapping[_Scalar, Any], arrays: Mapping[Buffer, Array]
) -> dict[_Scalar, int]:
    known = {symbol: numbers[symbol] for symbol in symbols if symbol in numbers}
    solver = SizeSolver(known)
    for buffer, array in arrays.items():
        if array.ndim != len(buffer.shape):
            raise ValueError(f"argument {buffer.name}: expected rank {len(buffer.shape)}, got {array.ndim}")
        solver.add([Measured(buffer, array.shape, array.strides)])
    for symbol in symbols:
        if isinstance(symbol, IndexVar) and symbol not in known:
            with suppress(ValueError):
                [known[symbol]] = solver.finish([symbol])
    return known


def _default_size(func: PrimFunc, symbols: Sequence[_Scalar], given: Mapping[_Scalar, Any]) -> int:
    known = {symbol: given[symbol] for symbol in symbols if symbol in given}
    open_ended = [buffer for buffer in func.buffers if buffer.size.free - known.keys()]

    def fits(default: int) -> bool:
        sizes = SizeSolver(dict.fromkeys(symbols, default) | known)
        return all(math.prod(sizes.shape_of(buffer)) <= _DEFAULT_ELEMENTS for buffer in open_ended)

    default = _DEFAULT_ELEMENTS
    while default > 8 and not fits(default):
        default //= 2
    return default


def _filled(buffer: Buffer, shape: tuple[int, ...], numbers: Mapping[Any, Any], seed: int) -> Array:
    """An array of random values. Integers wider than a byte are all 1, as they may be indices or divisors."""
    dtype = numpy_dtype(buffer.dtype)
    array = new_array(shape, dtype, zeroed=True)
    known = {var: as_index(value) for var, value in numbers.items() if isinstance(var, IndexVar)}
    if buffer.strides and array.size:
        declared = [substitute(stride, known).value for stride in buffer.strides]
        strides = [dense if own is None else own for own, dense in zip(declared, array.strides, strict=True)]
        reach = [stride * (extent - 1) for stride, extent in zip(strides, shape, strict=True)]
        memory = new_array((sum(map(abs, reach)) + dtype.itemsize,), np.dtype(np.uint8), zeroed=True)
        array = np.ndarray(shape, dtype, memory, -sum(min(each, 0) for each in reach), strides)
    random = np.random.default_rng(seed)
    if dtype.kind == "f":
        array[...] = random.random(shape, np.float32) + 0.5
    elif dtype.kind in "biu":
        low, high = (0, 2) if dtype.kind == "b" else (1, 128) if dtype.itemsize == 1 else (1, 2)
        array[...] = random.integers(low, high, shape, np.uint8)
    return array


def _meeting_requirements(
    func: PrimFunc, values: Mapping[IndexVar, int], free: Collection[IndexVar]
) -> dict[IndexVar, int]:
    """Adjust the `free` values until `func` accepts them. Each step is a small change that fixes the most."""
    conditions = [c for whole in requirements(func) for c in conjuncts(whole) if not c.free.isdisjoint(free)]
    point = {var: as_index(value) for var, value in values.items()}

    def unmet(changes: Mapping[IndexVar, Index]) -> list[Expr]:
        return [condition for condition in conditions if substitute(condition, {**point, **changes}) != TRUE]

    def cost(move: tuple[IndexVar, int]) -> tuple[bool, int, bool, int]:
        """Lower is better. Zero is not worth timing, and a much larger size may not fit in memory."""
        var, new = move
        left, old = len(unmet({var: as_index(new)})), point[var].constant
        return left >= len(failed), left + (new == 0), new > old + _NEARBY or new == 0, abs(new - old)

    while failed := unmet({}):
        suspects = [var for var in free if var in failed[0].free]
        var, value = min(
            [(var, new) for var in suspects for new in _candidates(failed, point, var)], key=cost
        )
        point[var] = as_index(value)
        if len(unmet({})) >= len(failed):
            shown = show(failed[0], {var: var.name for var in point})
            raise ValueError(f"cannot make up values for which {shown}; give them with --size and --arg")
    return {var: index.constant for var, index in point.items()}


def _candidates(failed: Sequence[Expr], point: Mapping[IndexVar, Index], var: IndexVar) -> Iterator[int]:
    """Values to try: rounded down to each coefficient, halved repeatedly, or moved by a sum's shortfall."""
    now = point[var].constant
    sums = [node for each in failed for node in walk(each) if isinstance(node, Index) and var in node.free]
    yield from (now - now % abs(factor) for index in sums for factor in index.terms.values())
    yield from (now >> shift for shift in range(now.bit_length()))
    gaps = {abs(substitute(index, point).constant) for index in sums}
    for anchor in sorted({0, now, *[now + gap for gap in gaps], *[now - gap for gap in gaps]}):
        yield from range(max(anchor - _NEARBY, 0), anchor + _NEARBY)
