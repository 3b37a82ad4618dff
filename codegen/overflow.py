"""The check at entry that 64 bits are enough for the indices whose exact value matters.

Sums and products may wrap on the way, and an address may wrap altogether. What must fit is each value
that is compared, divided, counted to or turned into a float. Each of those is bounded by a polynomial in
the magnitudes of the parameters, and one polynomial that covers them all is tested, in float64.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import prod
from operator import add, mul
from typing import NamedTuple, TypeAlias, assert_never

from jittir.codegen.ssa import Value
from jittir.ir.dtype import FLOAT64, INT64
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
    factors_of,
)
from jittir.ir.logic import extremum
from jittir.ir.node import Node, Trait
from jittir.limits import MAX_LOADED_INDEX

LIMIT = 2.0**63 * (1 - 2.0**-30)
"""With room for the rounding of the test itself."""

Polynomial: TypeAlias = Mapping[tuple[int, ...], float]
"""Positive coefficients, each under the sorted numbers of the symbols that it multiplies."""

_MAX_TERMS = 16
_MAX_DEGREE = 8
_ORDINARY_SIZE = 2.0**12


class _Range(NamedTuple):
    """From `-below` to `above`."""

    below: Polynomial
    above: Polynomial

    @property
    def magnitude(self) -> Polynomial:
        return _cover(self.below, self.above)


class _Symbol(NamedTuple):
    """A number that is known at entry and is not negative."""

    greatest: float
    typical: float
    compute: Callable[[Sequence[Value]], Value]
    """From the values of the symbols before it."""


class OverflowCheck:
    def __init__(self, parameters: Mapping[IndexVar, Value], sizes: frozenset[Node]) -> None:
        """`sizes` are the parameters that describe arrays, which keeps them modest."""
        self._symbols: list[_Symbol] = []
        self._variables: dict[IndexVar, _Range] = {}
        self._may_have_wrapped: set[IndexVar] = set()
        self._ranges: dict[Node, _Range] = {}
        self._fitting: dict[Index, bool] = {}
        self._required: Polynomial = {}
        self.unbounded = frozenset(var for var in parameters if var.declared == INT64 and var not in sizes)
        """Parameters for which the ends of int64 are ordinary values, meaning "no limit"."""
        for var, value in parameters.items():
            self._variables[var] = self._parameter(var, value)

    def bind_loop(self, var: IndexVar, start: Index, stop: Index, step: Index) -> None:
        first, last = self._range(start), self._range(stop)
        if not step.value:
            self._bind(var, _either(first, last))
        else:
            low, high = (first, last) if step.constant > 0 else (last, first)
            self._bind(var, _Range(low.below, high.above))
        self._may_have_wrapped.discard(var)

    def bind_let(self, var: IndexVar, value: Index) -> None:
        self._bind(var, self._range(value))
        self._may_have_wrapped.add(var)

    def require(self, index: Index, bits: int = 64) -> None:
        """Have the check rule out that `index` needs more than `bits`."""
        if not self._always_fits(index):
            bound = _scaled(self._range(index).magnitude, 2.0 ** (64 - bits))
            self._required = _cover(self._required, bound)

    def multiplies_data(self, index: Index) -> bool:
        """Whether `index` has a product with a loaded factor, whose type would give too wide a bound."""
        factors = [factor for atom in index.terms if isinstance(atom, Product) for factor in atom.factors]
        return any(self._range(factor).magnitude.get((), 0) >= 2.0**30 for factor in factors)

    @property
    def is_needed(self) -> bool:
        """False where the types of the parameters settle it."""
        return not self._estimate(self._required, [symbol.greatest for symbol in self._symbols]) < LIMIT

    def passes(self, zero: Value) -> Value:
        """Emits the test, beside a float64 zero."""
        values: list[Value] = []
        for symbol in self._symbols:
            values.append(symbol.compute(values))
        return _evaluate(self._required, values, zero) < LIMIT

    def _parameter(self, var: IndexVar, value: Value) -> _Range:
        greatest = -float(var.declared.limits[0])

        def symbol(typical: float, part: Callable[[Value], Value]) -> Polynomial:
            return self._symbol(greatest, typical, lambda _: part(value.convert("sitofp", FLOAT64)))

        if var not in self.unbounded:
            magnitude = symbol(_ORDINARY_SIZE, abs)
            return _Range(magnitude, magnitude)
        below = symbol(greatest, lambda x: (x < 0).select(-x, 0))
        return _Range(below, symbol(greatest, lambda x: (x > 0).select(x, 0)))

    def _symbol(
        self, greatest: float, typical: float, compute: Callable[[Sequence[Value]], Value]
    ) -> Polynomial:
        self._symbols.append(_Symbol(greatest, typical, compute))
        return {(len(self._symbols) - 1,): 1.0}

    def _bind(self, var: IndexVar, extent: _Range) -> None:
        if var in self._variables:
            self._ranges.clear()
            self._fitting.clear()
        self._variables[var] = extent

    def _always_fits(self, index: Index) -> bool:
        """Whether `index` is some int64 as it stands, with no arithmetic done to it."""
        if index not in self._fitting:
            atom = index.atom
            if isinstance(atom, Choice):
                fits = self._always_fits(atom.then) and self._always_fits(atom.otherwise)
            elif isinstance(atom, IndexVar):
                fits = atom not in self._may_have_wrapped
            else:
                fits = index.value == INT64.wrap(index.constant)
            self._fitting[index] = fits
        return self._fitting[index]

    def _range(self, node: Index | Atom) -> _Range:
        if isinstance(node, IndexVar):
            return self._variables[node]
        if (known := self._ranges.get(node)) is None:
            known = self._sum_range(node) if isinstance(node, Index) else self._atom_range(node)
            self._ranges[node] = known
        return known

    def _sum_range(self, index: Index) -> _Range:
        parts = []
        while index.traits & Trait.DIVISION and (found := _remainder_in(index)):
            index, divisor, times = found
            parts.append((self._range(divisor), times))
        parts += [(self._range(atom), times) for atom, times in index.terms.items()]
        below, above = dict(_constant(-index.constant)), dict(_constant(index.constant))
        for part, times in parts:
            _accumulate(below, part.below if times > 0 else part.above, abs(times))
            _accumulate(above, part.above if times > 0 else part.below, abs(times))
        return _Range(below, above)

    def _atom_range(self, atom: FloorDiv | Product | Choice | Widen | Checked | ToAlignment) -> _Range:
        match atom:
            case FloorDiv(dividend, divisor):
                whole = self._range(dividend)
                if not divisor.value:
                    return _Range(whole.magnitude, whole.magnitude)
                share = 1 / divisor.constant
                below = dict(_scaled(whole.below, share))
                _accumulate(below, _constant(1), 1)
                return _Range(below, _scaled(whole.above, share))
            case Product(factors):
                magnitude = reduce(self._multiply, [self._range(factor).magnitude for factor in factors])
                return _Range(magnitude, magnitude)
            case Choice(_, then, otherwise):
                left, right = self._range(then), self._range(otherwise)
                both, kind = _either(left, right), extremum(atom)
                if kind == "min":
                    return _Range(both.below, self._tighter(left.above, right.above))
                return _Range(self._tighter(left.below, right.below), both.above) if kind else both
            case Widen(value):
                least, greatest = value.dtype.limits
                return _Range(*[_constant(min(end, MAX_LOADED_INDEX)) for end in (-least, greatest)])
            case Checked(_, size):
                return _Range({}, self._range(size).above)
            case ToAlignment(_, _, boundary):
                return _Range({}, _constant(boundary))
            case _:
                assert_never(atom)

    def _tighter(self, left: Polynomial, right: Polynomial) -> Polynomial:
        """Either bound is true, so this may guess."""
        typical = [symbol.typical for symbol in self._symbols]
        return min(left, right, key=lambda bound: self._estimate(bound, typical))

    def _multiply(self, left: Polynomial, right: Polynomial) -> Polynomial:
        result: dict[tuple[int, ...], float] = {}
        right = self._kept_small(right)
        for symbols, coefficient in self._kept_small(left).items():
            _accumulate(result, {tuple(sorted(symbols + more)): k for more, k in right.items()}, coefficient)
        return result

    def _kept_small(self, bound: Polynomial) -> Polynomial:
        """A large factor becomes a symbol of its own, or repeated products would grow without end."""
        if len(bound) <= _MAX_TERMS and all(len(symbols) <= _MAX_DEGREE for symbols in bound):
            return bound
        return self._symbol(
            self._estimate(bound, [symbol.greatest for symbol in self._symbols]),
            self._estimate(bound, [symbol.typical for symbol in self._symbols]),
            lambda values: _evaluate(bound, values, values[0].like(0)),
        )

    @staticmethod
    def _estimate(bound: Polynomial, values: Sequence[float]) -> float:
        return sum([k * prod([values[symbol] for symbol in symbols]) for symbols, k in bound.items()])


def _remainder_in(index: Index) -> tuple[Index, Index, int] | None:
    """The rest, d and k of `index = rest + k * (x % d)`, where that form is shorter.

    A remainder lies between 0 and its divisor, while its terms, bounded one by one, grow with x and d.
    """
    quotients = [
        factor for atom in index.terms for factor in factors_of(atom) if isinstance(factor, FloorDiv)
    ]
    for quotient in sorted(quotients, key=lambda quotient: -quotient.depth):
        multiple = as_index(quotient) * quotient.divisor
        if multiple.terms:
            atom, coefficient = next(iter(multiple.terms.items()))
            times = -(index.terms.get(atom, 0) // coefficient)
            rest = index.plus(quotient.dividend - multiple, -times)
            if len(rest.terms) < len(index.terms):
                return rest, quotient.divisor, times
    return None


def _as_float(number: int | float) -> float:
    return float(min(number, 1 << 1000))


def _constant(number: int) -> Polynomial:
    return {(): _as_float(number)} if number > 0 else {}


def _scaled(bound: Polynomial, times: float) -> Polynomial:
    return {symbols: coefficient * times for symbols, coefficient in bound.items()}


def _accumulate(total: dict[tuple[int, ...], float], more: Polynomial, times: int | float) -> None:
    times = _as_float(times)
    for symbols, coefficient in more.items():
        total[symbols] = total.get(symbols, 0.0) + coefficient * times


def _cover(left: Polynomial, right: Polynomial) -> Polynomial:
    """No less than either."""
    return {**left, **{symbols: k for symbols, k in right.items() if k > left.get(symbols, 0.0)}}


def _either(left: _Range, right: _Range) -> _Range:
    return _Range(_cover(left.below, right.below), _cover(left.above, right.above))


def _evaluate(bound: Polynomial, values: Sequence[Value], zero: Value) -> Value:
    terms = []
    for symbols, coefficient in sorted(bound.items()):
        factors = [values[symbol] for symbol in symbols]
        terms.append(
            reduce(mul, factors if factors and coefficient == 1 else [*factors, zero.like(coefficient)])
        )
    return reduce(add, terms) if terms else zero
