"""What a function of indices computes, found by running it on symbols.

The IR's indices have no modulo, but a layout takes the extent of `i % 7` from it, so they will not do here.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from jittir.ir.index import ZERO, Index, as_index


class Digit(NamedTuple):
    """`base // scale % span`, or without the modulo if `span` is None."""

    base: Sum
    scale: int
    span: int | None


Term: TypeAlias = int | Digit
"""An axis of the source, or a digit."""


class Sum(NamedTuple):
    constant: int
    terms: tuple[tuple[Term, int], ...] = ()
    """With their coefficients, which are not 0, in a canonical order."""


IndexMap: TypeAlias = tuple[Sum, ...]


def outputs_of(result: Any) -> Sequence[Any]:
    return result if isinstance(result, list | tuple) else [result]


def read_map(function: Callable[..., Any], ndim: int) -> IndexMap | None:
    """None if `function` does more than add indices, and multiply or divide them by constants."""
    try:
        result = function(*[_Symbol(Sum(0, ((axis, 1),))) for axis in range(ndim)])
        return tuple([_sum_of(output) for output in outputs_of(result)])
    except Exception:  # If the fault is its own, it raises again when it is run on integers.
        return None


def evaluate(total: Sum, point: Sequence[Index]) -> Index:
    result = as_index(total.constant)
    for term, times in total.terms:
        if isinstance(term, Digit):
            quotient = evaluate(term.base, point) // term.scale
            result += (quotient % term.span if term.span else quotient) * times
        else:
            result += point[term] * times
    return result


def bounds(total: Sum, shape: Sequence[Index]) -> tuple[Index, Index]:
    """The least and greatest value, where each digit may take all of its values."""
    low = high = as_index(total.constant)
    for term, times in total.terms:
        ends = term_bounds(term, shape)
        low, high = low + ends[times < 0] * times, high + ends[times > 0] * times
    return low, high


def term_bounds(term: Term, shape: Sequence[Index]) -> tuple[Index, Index]:
    if not isinstance(term, Digit):
        return ZERO, shape[term] - 1
    if term.span:
        return ZERO, as_index(term.span - 1)
    low, high = bounds(term.base, shape)
    return low // term.scale, high // term.scale


def _sum_of(value: Any) -> Sum:
    return value.total if isinstance(value, _Symbol) else Sum(operator.index(value))


def _combined(*parts: tuple[Sum, int]) -> _Symbol:
    terms: dict[Term, int] = {}
    for total, factor in parts:
        for term, times in total.terms:
            terms[term] = terms.get(term, 0) + times * factor
    kept = sorted([pair for pair in terms.items() if pair[1]], key=repr)
    return _Symbol(Sum(sum(total.constant * factor for total, factor in parts), tuple(kept)))


def _digit(total: Sum, scale: int, span: int | None) -> _Symbol:
    """A digit of a digit is a digit of the same base, where their radices agree."""
    if scale < 1 or (span is not None and span < 1):
        raise ValueError("only positive divisors are followed")
    digit = Digit(total, scale, span)
    match total:
        case Sum(0, ((Digit(base, inner, None), 1),)):
            digit = Digit(base, inner * scale, span)
        case Sum(0, ((Digit(base, inner, int(outer)), 1),)) if outer % (scale * (span or 1)) == 0:
            digit = Digit(base, inner * scale, span or outer // scale)
    return _Symbol(Sum(0, ((digit, 1),)))


class _Symbol:
    """Stands for an index. Whatever would need its value raises."""

    __array_ufunc__ = None

    def __init__(self, total: Sum) -> None:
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
