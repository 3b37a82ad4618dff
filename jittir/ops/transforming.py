"""`transform_layout`: moves each element to where a function of its index says.

A map that can be inverted symbolically becomes a gather. Any other is evaluated into a lookup table.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from jittir.arith.inversion import Digit, DigitMap, DigitSum, Holds, Term, preimage
from jittir.calling.arguments import Array
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, as_index
from jittir.ir.logic import TRUE, all_of, eq, ge, in_range, select
from jittir.ir.values import widen
from jittir.ops.fills import fill_formula
from jittir.ops.running import operand, run
from jittir.trace import Traced
from jittir.trace.program import ArrayValue, Point, Shape


def transform_layout(x: Any, index_map: Callable[..., Any], fill: Any = 0, *, out: Any = None) -> Any:
    """The array with `result[index_map(*i)] == x[i]`, and `fill` wherever no element lands.

    A map that sends two indices to one place raises ValueError.
    """
    x = operand(x)
    if not callable(index_map):
        raise TypeError(f"argument index_map: expected a function of the indices, got {index_map!r}")
    mapping = _read_map(index_map, x.ndim)
    if mapping is not None and (
        _is_invertible(mapping, x.value.shape, x.program.guards.holds)
        if isinstance(x, Traced)
        else _is_invertible_for(mapping, x.shape)
    ):
        return run(_transform, x, mapping, (), fill, out)
    table = _source_table(index_map, tuple(map(int, x.shape)), is_arithmetic=mapping is not None)
    return run(_look_up, x.reshape(-1), None, [table], fill, out)


def _is_invertible(mapping: DigitMap, shape: Shape, holds: Holds) -> bool:
    """Whether the map is shown to be injective, and to give no negative index."""
    ends = [total.bounds(shape) for total in mapping]
    is_nonnegative = holds(all_of([ge(end, 0) for low, high in ends for end in (low, high + 1)]))
    return is_nonnegative and preimage(mapping, shape, [ZERO] * len(mapping), holds) is not None


@lru_cache(maxsize=256)
def _is_invertible_for(mapping: DigitMap, shape: tuple[int, ...]) -> bool:
    return _is_invertible(mapping, tuple(map(as_index, shape)), lambda condition: condition == TRUE)


def _transform(value: ArrayValue, mapping: DigitMap, fill: ArrayValue) -> ArrayValue:
    guards = value.program.guards
    shape = [total.bounds(value.shape)[1] + 1 for total in mapping]
    _is_invertible(mapping, value.shape, guards.holds)  # The caller has checked it. This records the guards.

    filler = fill_formula(fill, tuple(shape))

    def formula(point: Point) -> Expr:
        source = preimage(mapping, value.shape, point, guards.holds)
        assert source is not None
        lands_here = [eq(total.at(source), index) for total, index in zip(mapping, point, strict=True)]
        exists = [in_range(index, extent) for index, extent in zip(source, value.shape, strict=True)]
        return select(all_of(exists + lands_here), value.at(source), filler(point))

    return value.program.stage("transform_layout", map(guards.for_shape, shape), value.dtype, formula)


def _look_up(flat: ArrayValue, settings: None, table: ArrayValue, fill: ArrayValue) -> ArrayValue:
    filler = fill_formula(fill, table.shape)

    def formula(point: Point) -> Expr:
        source = widen(table.at(point))
        return select(in_range(source, flat.shape[0]), flat.at([source]), filler(point))

    return flat.program.stage("transform_layout", table.shape, flat.dtype, formula)


def _source_table(index_map: Callable[..., Any], shape: tuple[int, ...], is_arithmetic: bool) -> Array:
    """For each place in the result, the flat index of the element that lands there, or -1."""
    targets = _targets(index_map, shape, is_arithmetic)

    def shown(flat: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return tuple(map(int, np.unravel_index(flat, shape))), tuple(targets[:, flat].tolist())

    if len(negative := np.flatnonzero((targets < 0).any(axis=0))):
        raise ValueError("the index map sends {} to {}, which is negative".format(*shown(negative[0])))
    table = np.full(targets.max(axis=1, initial=-1) + 1, -1, np.int64)
    sources = np.arange(targets.shape[1])
    places = np.ravel_multi_index(tuple(targets), table.shape) if table.ndim else np.zeros_like(sources)
    table.reshape(-1)[places] = sources
    if len(lost := np.flatnonzero(table.reshape(-1)[places] != sources)):
        (first, place), (second, _) = map(shown, np.flatnonzero(places == places[lost[0]])[:2])
        raise ValueError(f"the index map is not injective: it sends both {first} and {second} to {place}")
    return table


def _targets(index_map: Callable[..., Any], shape: tuple[int, ...], is_arithmetic: bool) -> Array:
    """A row for each axis of the result, and a column for each element."""
    if is_arithmetic:
        columns = np.indices(shape).reshape(len(shape), int(np.prod(shape)))
        rows = _outputs_of(index_map(*[column.copy() for column in columns]))
        return np.array([np.broadcast_to(row, columns.shape[1]) for row in rows], np.int64).reshape(
            len(rows), columns.shape[1]
        )
    if 0 in shape:
        return np.empty((len(_outputs_of(index_map(*[0] * len(shape)))), 0), np.int64)
    targets = np.array([_outputs_of(index_map(*index)) for index in np.ndindex(shape)])
    if targets.ndim != 2 or targets.dtype.kind not in "iu":
        raise TypeError("the index map must return a list of integers")
    return targets.T.astype(np.int64)


def _outputs_of(result: Any) -> Sequence[Any]:
    return result if isinstance(result, list | tuple) else [result]


def _read_map(function: Callable[..., Any], ndim: int) -> DigitMap | None:
    """Calls `function` on symbols. None if it does more than add them, and scale or divide by constants."""
    try:
        result = function(*[_Symbol(DigitSum(0, ((axis, 1),))) for axis in range(ndim)])
        return tuple([_sum_of(output) for output in _outputs_of(result)])
    except Exception:  # A bug in `function` raises again when the caller runs it on integers.
        return None


def _sum_of(value: Any) -> DigitSum:
    return value.total if isinstance(value, _Symbol) else DigitSum(operator.index(value))


def _combined(*parts: tuple[DigitSum, int]) -> _Symbol:
    terms: dict[Term, int] = {}
    for total, factor in parts:
        for term, times in total.terms:
            terms[term] = terms.get(term, 0) + times * factor
    kept = sorted([pair for pair in terms.items() if pair[1]], key=repr)  # Equal sums must compare equal.
    return _Symbol(DigitSum(sum(total.constant * factor for total, factor in parts), tuple(kept)))


def _digit(total: DigitSum, scale: int, radix: int | None) -> _Symbol:
    """`total // scale % radix`. A digit of a digit becomes one digit, as in `i // 4 // 2 == i // 8`."""
    if scale < 1 or (radix is not None and radix < 1):
        raise ValueError("only positive divisors are followed")
    digit = Digit(total, scale, radix)
    match total:
        case DigitSum(0, ((Digit(base, inner, None), 1),)):
            digit = Digit(base, inner * scale, radix)
        case DigitSum(0, ((Digit(base, inner, int(outer)), 1),)) if outer % (scale * (radix or 1)) == 0:
            digit = Digit(base, inner * scale, radix or outer // scale)
    return _Symbol(DigitSum(0, ((digit, 1),)))


class _Symbol:
    """Stands for an index. Whatever would need its value raises."""

    __array_ufunc__ = None

    def __init__(self, total: DigitSum) -> None:
        self.total = total

    def __add__(self, other: Any) -> _Symbol:
        return _combined((self.total, 1), (_sum_of(other), 1))

    def __sub__(self, other: Any) -> _Symbol:
        return _combined((self.total, 1), (_sum_of(other), -1))

    def __rsub__(self, other: Any) -> _Symbol:
        return _combined((self.total, -1), (_sum_of(other), 1))

    def __neg__(self) -> _Symbol:
        return self * -1

    def __mul__(self, other: Any) -> _Symbol:
        return _combined((self.total, operator.index(other)))

    def __floordiv__(self, other: Any) -> _Symbol:
        return _digit(self.total, operator.index(other), None)

    def __mod__(self, other: Any) -> _Symbol:
        return _digit(self.total, 1, operator.index(other))

    def __divmod__(self, other: Any) -> tuple[_Symbol, _Symbol]:
        return self // other, self % other

    def __lshift__(self, other: Any) -> _Symbol:
        return self * (1 << operator.index(other))

    def __rshift__(self, other: Any) -> _Symbol:
        return self // (1 << operator.index(other))

    def __and__(self, other: Any) -> _Symbol:
        mask = operator.index(other)
        return self % (mask + 1) if mask & (mask + 1) == 0 else self._refuse()

    def _refuse(self, *others: Any) -> NoReturn:
        raise TypeError("the index has no value")

    __radd__, __rmul__ = __add__, __mul__
    __bool__ = __eq__ = __ne__ = _refuse
