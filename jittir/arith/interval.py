"""Constant bounds on indices and integer values. They settle most questions before the prover is asked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, TypeAlias, assert_never

from jittir.arith.ranges import range_of
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Binary, Cast, Const, Expr, Load, NonNegative, Select, Unary
from jittir.ir.index import (
    Atom,
    Checked,
    Choice,
    FloorDiv,
    Index,
    IndexVar,
    Product,
    ToAlignment,
    Widen,
    as_index,
)
from jittir.ir.logic import untagged

Interval: TypeAlias = tuple[int, int]
"""Least and greatest value. An end at `HUGE` or `-HUGE` is unbounded."""

HUGE: Final = 1 << 256
ANYTHING: Final[Interval] = (-HUGE, HUGE)


class Intervals:
    """Bounds that follow from known bounds on some atoms, and on the elements of constant buffers."""

    def __init__(self, known: Mapping[Atom | Buffer, Interval]) -> None:
        self.known = known
        self._of_atom: dict[Atom, Interval] = {}
        self._of_value: dict[Expr, Interval] = {}

    def of(self, index: Index) -> Interval:
        bounds = (index.constant, index.constant)
        for atom, k in index.terms.items():
            bounds = _plus(bounds, self.of_atom(atom), k)
        if len(index.terms) > 1:
            for atom, k in index.terms.items():
                if isinstance(atom, FloorDiv) and (divisor := atom.divisor.value) and k % divisor == 0:
                    # `x - c * (x // c)` is a remainder, however large x is.
                    rest = index.plus(as_index(atom), -k).plus(atom.dividend, k // divisor)
                    if len(rest.terms) < len(index.terms):
                        return _intersect(bounds, _plus(self.of(rest), (0, divisor - 1), -k // divisor))
        return bounds

    def of_atom(self, atom: Atom) -> Interval:
        if type(atom) is IndexVar:
            return self.known.get(atom, ANYTHING)
        if (bounds := self._of_atom.get(atom)) is None:
            bounds = self._of_atom[atom] = _intersect(
                self._by_definition(atom), self.known.get(atom, ANYTHING)
            )
        return bounds

    def of_value(self, value: Expr) -> Interval:
        """For a value of an integer or bool type."""
        if (bounds := self._of_value.get(value)) is None:
            least, greatest = value.dtype.limits
            bounds = self._before_wrapping(value) or ANYTHING
            bounds = bounds if least <= bounds[0] <= bounds[1] <= greatest else (least, greatest)
            self._of_value[value] = bounds
        return bounds

    def _before_wrapping(self, value: Expr) -> Interval | None:
        match value:
            case Const(_, number):
                return int(number), int(number)
            case _ if not value.dtype.is_integer:
                return None
            case Load(buffer):
                return self.known.get(buffer)
            case Cast(_, Index() as index):
                return self.of(index)
            case Cast(_, source) if not isinstance(source, Index) and source.dtype.kind != "float":
                return self.of_value(source)
            case Unary(op, operand):
                return range_of(op, self.of_value(operand), self.of_value(operand))
            case Binary(op, left, right):
                return range_of(op, self.of_value(left), self.of_value(right))
            case Select(_, then, otherwise):
                ends = (*self.of_value(then), *self.of_value(otherwise))
                return min(ends), max(ends)
            case _:
                return None

    def _by_definition(self, atom: Atom) -> Interval:
        match atom:
            case IndexVar():
                return ANYTHING
            case FloorDiv(dividend, divisor):
                (low, high), (least, most) = self.of(dividend), self.of(divisor)
                if min(least, most) < 1:
                    return ANYTHING
                return (
                    low if low == -HUGE else min(low // least, low // most),
                    high if high == HUGE else max(high // least, high // most),
                )
            case Product(factors):
                bounds = (1, 1)
                for factor in factors:
                    corners = [a * b for a in bounds for b in self.of_atom(factor)]
                    bounds = _limited(min(corners), max(corners))
                return bounds
            case Choice(condition, then, otherwise):
                test = untagged(condition)
                margin = test.index if isinstance(test, NonNegative) else None
                first = self._given(then, margin)
                second = self._given(otherwise, margin and -1 - margin)
                return min(first[0], second[0]), max(first[1], second[1])
            case Widen(value):
                return self.of_value(value)
            case Checked(index, size):
                return _intersect(self.of(index), (0, _plus(self.of(size), (1, 1), -1)[1]))
            case ToAlignment(buffer, _, boundary):
                return 0, (boundary - 1) // buffer.dtype.itemsize
            case _:
                assert_never(atom)

    def _given(self, index: Index, margin: Index | None) -> Interval:
        """Bounds on `index` where `margin >= 0`."""
        low, high = self.of(index)
        if margin is not None and not margin.terms.keys().isdisjoint(index.terms):
            low, high = max(low, self.of(index - margin)[0]), min(high, self.of(index + margin)[1])
        return low, high


def _plus(left: Interval, right: Interval, times: int) -> Interval:
    low, high = right if times > 0 else right[::-1]
    return _limited(
        -HUGE if left[0] == -HUGE or abs(low) == HUGE else left[0] + low * times,
        HUGE if left[1] == HUGE or abs(high) == HUGE else left[1] + high * times,
    )


def _limited(low: int, high: int) -> Interval:
    """Weaken ends that have grown beyond `HUGE`."""
    if low > -HUGE and high < HUGE:
        return low, high
    return max(-HUGE, min(low, HUGE - 1)), min(HUGE, max(high, 1 - HUGE))


def _intersect(left: Interval, right: Interval) -> Interval:
    return max(left[0], right[0]), min(left[1], right[1])
