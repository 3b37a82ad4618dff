"""The check at entry that 64 bits are enough for the indices whose exact value matters.

Sums and products may wrap on the way, and an address may wrap altogether. What must fit is each value
that is compared, divided, counted to or turned into a float. Each of those is bounded by a polynomial in
the magnitudes of the parameters, and one polynomial that covers them all is tested, in float64.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, assert_never

from jittir.codegen.polynomial import Polynomial, constant, cover, emit, evaluate, multiply, weighted_sum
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

DATA_LIMIT = 1 << 60
"""For an index that `multiplies_data`. It leaves room for the sums that the index goes on into."""

_MAX_TERMS = 16
_MAX_DEGREE = 8
_ORDINARY_SIZE = 2.0**12
_LIKE_DATA = 2.0**30


class _Range(NamedTuple):
    """From `-below` to `above`."""

    below: Polynomial
    above: Polynomial

    @property
    def magnitude(self) -> Polynomial:
        return cover(self.below, self.above)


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
        self._lets: dict[IndexVar, Index] = {}
        self._ranges: dict[Node, _Range] = {}
        self._fitting: dict[Index, bool] = {}
        self._multiplying: dict[Node, bool] = {}
        self._required: Polynomial = {}
        self.unbounded = frozenset(var for var in parameters if var.declared == INT64 and var not in sizes)
        """Parameters for which the ends of int64 are ordinary values, meaning "no limit"."""
        for var, value in parameters.items():
            self._variables[var] = self._parameter(var, value)

    def bind_loop(self, var: IndexVar, start: Index, stop: Index, step: Index) -> None:
        first, last = self._exact_range(start), self._exact_range(stop)
        if not step.value:
            self._bind(var, _either(first, last))
        else:
            low, high = (first, last) if step.constant > 0 else (last, first)
            self._bind(var, _Range(low.below, high.above))
        self._lets.pop(var, None)

    def bind_let(self, var: IndexVar, value: Index) -> None:
        self._bind(var, self._range(value))
        self._lets[var] = value

    def require(self, index: Index, bits: int = 64) -> None:
        """Have the check rule out that `index` needs more than `bits`."""
        if not self._always_fits(index):
            bound = weighted_sum([(self._range(index).magnitude, 2.0 ** (64 - bits))])
            self._required = cover(self._required, bound)

    def multiplies_data(self, node: Index | Atom) -> bool:
        """Whether a loaded value is a factor in `node`, which then has to be checked where it is used.

        A bound from the value's type would refuse every call.
        """
        if node not in self._multiplying:
            parts: list[Index | Atom] = []
            loaded = False
            match node:
                case Index(_, terms):
                    parts += terms
                case Choice(_, then, otherwise):
                    parts += then, otherwise
                case IndexVar() if node in self._lets:
                    parts.append(self._lets[node])
                case Product(factors):
                    parts += factors
                    loaded = any(self._range(part).magnitude.get((), 0) >= _LIKE_DATA for part in factors)
            self._multiplying[node] = loaded or True in [self.multiplies_data(part) for part in parts]
        return self._multiplying[node]

    @property
    def is_needed(self) -> bool:
        """False where the types of the parameters settle it."""
        return not evaluate(self._required, [symbol.greatest for symbol in self._symbols]) < LIMIT

    def passes(self, zero: Value) -> Value:
        """Emits the test, beside a float64 zero."""
        values: list[Value] = []
        for symbol in self._symbols:
            values.append(symbol.compute(values))
        return emit(self._required, values, zero) < LIMIT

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
            self._multiplying.clear()
        self._variables[var] = extent

    def _always_fits(self, index: Index) -> bool:
        """Whether `index` is some int64 as it stands, with no arithmetic done to it."""
        if index not in self._fitting:
            atom = index.atom
            if isinstance(atom, Choice):
                fits = self._always_fits(atom.then) and self._always_fits(atom.otherwise)
            elif isinstance(atom, IndexVar):
                fits = atom not in self._lets
            else:
                fits = index.value == INT64.wrap(index.constant)
            self._fitting[index] = fits
        return self._fitting[index]

    def _exact_range(self, index: Index) -> _Range:
        """The range of an index that has passed its check."""
        if self.multiplies_data(index):
            return _Range(constant(DATA_LIMIT), constant(DATA_LIMIT))
        return self._range(index)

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
        below = [(part.below if times > 0 else part.above, abs(times)) for part, times in parts]
        above = [(part.above if times > 0 else part.below, abs(times)) for part, times in parts]
        return _Range(
            weighted_sum([(constant(-index.constant), 1), *below]),
            weighted_sum([(constant(index.constant), 1), *above]),
        )

    def _atom_range(self, atom: FloorDiv | Product | Choice | Widen | Checked | ToAlignment) -> _Range:
        match atom:
            case FloorDiv(dividend, divisor):
                whole = self._exact_range(dividend)
                if not divisor.value:
                    return _Range(whole.magnitude, whole.magnitude)
                share = 1 / divisor.constant
                below = weighted_sum([(whole.below, share), (constant(1), 1)])
                return _Range(below, weighted_sum([(whole.above, share)]))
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
                return _Range(*[constant(min(end, MAX_LOADED_INDEX)) for end in (-least, greatest)])
            case Checked(_, size):
                return _Range({}, self._exact_range(size).above)
            case ToAlignment(_, _, boundary):
                return _Range({}, constant(boundary))
            case _:
                assert_never(atom)

    def _tighter(self, left: Polynomial, right: Polynomial) -> Polynomial:
        """Either bound is true, so this may guess."""
        typical = [symbol.typical for symbol in self._symbols]
        return min(left, right, key=lambda bound: evaluate(bound, typical))

    def _multiply(self, left: Polynomial, right: Polynomial) -> Polynomial:
        return multiply(self._kept_small(left), self._kept_small(right))

    def _kept_small(self, bound: Polynomial) -> Polynomial:
        """A large factor becomes a symbol of its own, or repeated products would grow without end."""
        if len(bound) <= _MAX_TERMS and all(len(symbols) <= _MAX_DEGREE for symbols in bound):
            return bound
        return self._symbol(
            evaluate(bound, [symbol.greatest for symbol in self._symbols]),
            evaluate(bound, [symbol.typical for symbol in self._symbols]),
            lambda values: emit(bound, values, values[0].like(0)),
        )


def _remainder_in(index: Index) -> tuple[Index, Index, int] | None:
    """The rest, d and k of `index = rest + k * (x % d)`, where that form bounds it better.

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
            has_lost_products = quotient.divisor.terms and multiple.terms.keys().isdisjoint(rest.terms)
            if times and (has_lost_products or len(rest.terms) < len(index.terms)):
                return rest, quotient.divisor, times
    return None


def _either(left: _Range, right: _Range) -> _Range:
    return _Range(cover(left.below, right.below), cover(left.above, right.above))
