"""The check, on entry to a kernel, that no index overflows 64 bits where its exact value matters.

Sums, products and addresses are right modulo 2**64, so they may wrap. A value must be exact only if it is
compared, divided, used as a loop bound or converted to a float. Each such value is bounded by a polynomial
in the magnitudes of the parameters. The kernel evaluates those bounds in float64, and raises OverflowError
before it writes anything if one reaches 2**63.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add, and_, mul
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
"""2**63, less a margin for the rounding errors of the check itself."""

DATA_LIMIT = 1 << 60
"""The limit on an index that `multiplies_data`. It is low enough that sums of such indices still fit."""

_MAX_TERMS = 16
_MAX_DEGREE = 8
"""A factor with more terms or a higher degree than these is not multiplied out."""
_TYPICAL_SIZE = 2.0**12
_LOADED_RANGE = 2.0**30
"""A bound with a constant term this large is taken to come from the type of a loaded value."""
_LARGE_ARGUMENT = 2.0**32


class _Range(NamedTuple):
    """The interval from `-below` to `above`."""

    below: Polynomial
    above: Polynomial

    @property
    def magnitude(self) -> Polynomial:
        return cover(self.below, self.above)


class _Symbol(NamedTuple):
    """A variable of the polynomials: a number that is known at entry and is never negative."""

    greatest: float
    typical: float
    compute: Callable[[Sequence[Value]], Value]
    """Emits its value, given those of the symbols before it."""


class OverflowCheck:
    def __init__(self, parameters: Mapping[IndexVar, Value], sizes: frozenset[Node]) -> None:
        """`sizes` are the parameters that are extents or strides, and so are rarely huge."""
        self._parameters = parameters
        self._symbols: list[_Symbol] = []
        self._variables: dict[IndexVar, _Range] = {}
        self._lets: dict[IndexVar, Index] = {}
        self._ranges: dict[Node, _Range] = {}
        self._fitting: dict[Index, bool] = {}
        self._multiplying: dict[Node, bool] = {}
        self._required: list[Polynomial] = [{}]
        """The bounds to test. To keep the check short, the first covers nearly all indices at once."""
        self.unbounded = frozenset(var for var in parameters if var.declared == INT64 and var not in sizes)
        """The int64 scalar parameters. Callers pass the least or greatest int64 to mean "no limit"."""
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
        if self._always_fits(index):
            return
        bound = weighted_sum([(self._range(index).magnitude, 2.0 ** (64 - bits))])
        # Arithmetic on arguments may come near the limit, and one bound for `a * a` and `b * b` adds them.
        is_large = evaluate(bound, [_LARGE_ARGUMENT] * len(self._symbols)) >= DATA_LIMIT
        if not (is_large and index.free <= self.unbounded):
            self._required[0] = cover(self._required[0], bound)
        elif bound not in self._required:
            self._required.append(bound)

    def multiplies_data(self, node: Index | Atom) -> bool:
        """Whether `node` multiplies a loaded value by a variable or by a large constant.

        Such an index is checked where it is used. At entry only the value's type is known, and a bound from
        that would refuse every call.
        """
        if node not in self._multiplying:
            parts: list[Index | Atom] = []
            loaded = False
            match node:
                case Index(_, terms):
                    parts += terms
                    loaded = any(
                        abs(times) * self._loaded_magnitude(atom) > DATA_LIMIT
                        for atom, times in terms.items()
                    )
                case Choice(_, then, otherwise):
                    parts += then, otherwise
                case IndexVar() if node in self._lets:
                    parts.append(self._lets[node])
                case Product(factors):
                    parts += factors
                    loaded = any(map(self._loaded_magnitude, factors))
            self._multiplying[node] = loaded or True in [self.multiplies_data(part) for part in parts]
        return self._multiplying[node]

    def _loaded_magnitude(self, atom: Atom) -> int:
        """The part of the atom's bound that comes from a loaded value, or 0."""
        fixed = self._range(atom).magnitude.get((), 0)
        return int(min(fixed, DATA_LIMIT)) if fixed >= _LOADED_RANGE else 0

    @property
    def is_needed(self) -> bool:
        """False if no values of the parameters' types can overflow."""
        greatest = [symbol.greatest for symbol in self._symbols]
        return not all(evaluate(bound, greatest) < LIMIT for bound in self._required)

    def passes(self, zero: Value) -> Value:
        """Emits the check. `zero` is a float64 constant of the function that it goes into."""
        values: list[Value] = []
        for symbol in self._symbols:
            values.append(symbol.compute(values))
        return reduce(and_, [emit(bound, values, zero) < LIMIT for bound in self._required])

    def _parameter(self, var: IndexVar, value: Value) -> _Range:
        greatest = -float(var.declared.limits[0])

        def symbol(typical: float, part: Callable[[Value], Value]) -> Polynomial:
            return self._symbol(greatest, typical, lambda _: part(value.convert("sitofp", FLOAT64)))

        if var not in self.unbounded:
            magnitude = symbol(_TYPICAL_SIZE, abs)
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
        """Whether `index` is a parameter, loop variable or int64 constant, or a choice among those."""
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
                    magnitude = self._divided(whole.magnitude, divisor)
                    return _Range(magnitude, magnitude)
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

    def _divided(self, bound: Polynomial, divisor: Index) -> Polynomial:
        """A bound on a quotient. Without the division, `(n // d) * d` would seem as large as `n * d`."""
        # A loaded value has to stay visible in the bound, for `multiplies_data`.
        if bound.get((), 0) >= _LOADED_RANGE or (emit_divisor := self._at_entry(divisor)) is None:
            return bound

        def compute(values: Sequence[Value]) -> Value:
            # If the divisor wraps, its own bound fails the check.
            size = abs(emit_divisor().convert("sitofp", FLOAT64))
            return emit(bound, values, size.like(0)) / (size < 1).select(1, size) + 1

        return self._symbol_below(bound, compute)

    def _at_entry(self, node: Index | Atom) -> Callable[[], Value] | None:
        """A function that emits `node` modulo 2**64, if it is a polynomial in the parameters."""
        if isinstance(node, IndexVar) and node in self._lets:
            return self._at_entry(self._lets[node])
        if isinstance(node, IndexVar) and node in self._parameters:
            return partial(self._parameters[node].resized, INT64)
        atoms = node.terms if isinstance(node, Index) else node.factors if isinstance(node, Product) else ()
        parts = [part for atom in atoms if (part := self._at_entry(atom))]
        if not parts or len(parts) < len(atoms):
            return None
        if not isinstance(node, Index):
            return lambda: reduce(mul, [part() for part in parts])
        terms = list(zip(parts, node.terms.values(), strict=True))
        return lambda: reduce(add, [part() * times for part, times in terms]) + node.constant

    def _tighter(self, left: Polynomial, right: Polynomial) -> Polynomial:
        """Both bounds are valid, so a guess at which is lower does no harm."""
        typical = [symbol.typical for symbol in self._symbols]
        return min(left, right, key=lambda bound: evaluate(bound, typical))

    def _multiply(self, left: Polynomial, right: Polynomial) -> Polynomial:
        return multiply(self._kept_small(left), self._kept_small(right))

    def _kept_small(self, bound: Polynomial) -> Polynomial:
        """Replaces a large polynomial by a symbol, or repeated products would grow exponentially."""
        if len(bound) <= _MAX_TERMS and all(len(symbols) <= _MAX_DEGREE for symbols in bound):
            return bound
        return self._symbol_below(bound, lambda values: emit(bound, values, values[0].like(0)))

    def _symbol_below(self, bound: Polynomial, compute: Callable[[Sequence[Value]], Value]) -> Polynomial:
        """A new symbol for a quantity that `bound` also bounds."""
        greatest = evaluate(bound, [symbol.greatest for symbol in self._symbols])
        return self._symbol(greatest, evaluate(bound, [symbol.typical for symbol in self._symbols]), compute)


def _remainder_in(index: Index) -> tuple[Index, Index, int] | None:
    """Finds `rest`, `d` and `k` with `index = rest + k * (x % d)`, if that form gives a tighter bound.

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
