"""Reads a Python function of indices as a `DigitMap`, by calling it on symbols."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from jittir.arith.inversion import Digit, DigitMap, DigitSum, Term


def outputs_of(result: Any) -> Sequence[Any]:
    return result if isinstance(result, list | tuple) else [result]


def read_map(function: Callable[..., Any], ndim: int) -> DigitMap | None:
    """None if `function` does more than add indices, and multiply or divide them by constants."""
    try:
        result = function(*[_Symbol(DigitSum(0, ((axis, 1),))) for axis in range(ndim)])
        return tuple([_sum_of(output) for output in outputs_of(result)])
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
