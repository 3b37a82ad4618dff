"""Inverts index maps that are made of splits, fuses, permutations, flips and offsets.

    [(i * 6 + j) // 4, (i * 6 + j) % 4] == [p, q]   ->   i * 6 + j == 4 * p + q   ->   i, j

Such a map writes numbers in mixed radices. `preimage` reads the digits off each output, joins them into the
number that was split, and repeats that until it reaches the axes. `invert` applies it to indices of the IR.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.expr import Expr
from jittir.ir.index import ONE, ZERO, FloorDiv, Index, IndexVar, as_index, ceil_div, linear_sum, product
from jittir.ir.logic import TRUE, eq, lt
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, For
from jittir.ir.traverse import substitute, walk


class Digit(NamedTuple):
    """`base // scale % radix`, or without the modulo if `radix` is None."""

    base: DigitSum
    scale: int
    radix: int | None


Term: TypeAlias = int | Digit
"""The number of an axis of the source, or a digit."""


class DigitSum(NamedTuple):
    """One output of a map. Unlike an `Index` it keeps `i % 7` whole, and so knows that its extent is 7."""

    constant: int
    terms: tuple[tuple[Term, int], ...] = ()
    """Each with its coefficient, which is not 0."""

    def at(self, point: Sequence[Index]) -> Index:
        def value(term: Term) -> Index:
            if not isinstance(term, Digit):
                return point[term]
            quotient = term.base.at(point) // term.scale
            return quotient % term.radix if term.radix else quotient

        return linear_sum(self.constant, [(value(term), times) for term, times in self.terms])

    def bounds(self, shape: Sequence[Index]) -> tuple[Index, Index]:
        """The least and greatest value over a source of `shape`, if each digit takes all of its values."""
        low = high = as_index(self.constant)
        for term, times in self.terms:
            ends = _term_bounds(term, shape)
            low, high = low + ends[times < 0] * times, high + ends[times > 0] * times
        return low, high


def _term_bounds(term: Term, shape: Sequence[Index]) -> tuple[Index, Index]:
    if not isinstance(term, Digit):
        return ZERO, shape[term] - 1
    if term.radix:
        return ZERO, as_index(term.radix - 1)
    low, high = term.base.bounds(shape)
    return low // term.scale, high // term.scale


DigitMap: TypeAlias = tuple[DigitSum, ...]
Holds: TypeAlias = Callable[[Expr], bool]
"""Answers a question about the sizes."""


def preimage(
    mapping: DigitMap, shape: Sequence[Index], point: Sequence[Index], holds: Holds
) -> list[Index] | None:
    """The only source index that can map to `point`, or None if the map is not shown to be injective."""
    known: dict[Term, Index] = {}
    solved: set[DigitSum] = set()
    pending = dict(zip(mapping, point, strict=True))
    while pending:
        for total, value in pending.items():
            known = _solve_sum(total, value, shape, holds) | known
        solved.update(pending)
        bases = dict.fromkeys(term.base for term in known if isinstance(term, Digit))
        joined = {base: _join_digits(base, known, shape, holds) for base in bases if base not in solved}
        pending = {base: value for base, value in joined.items() if value is not None}
    axes = range(len(shape))
    return [known[axis] for axis in axes] if all(axis in known for axis in axes) else None


def _solve_sum(total: DigitSum, value: Index, shape: Sequence[Index], holds: Holds) -> dict[Term, Index]:
    """Each term of `total == value`. They are unique if each step exceeds all smaller terms together."""
    terms = sorted(total.terms, key=lambda pair: abs(pair[1]))
    reach = ZERO
    for term, times in terms:
        # Equality is asked first, so that a trace learns when a fuse has no gaps. Its divisions then cancel.
        if not (holds(eq(reach + 1, abs(times))) or holds(lt(reach, abs(times)))):
            return {}
        low, high = _term_bounds(term, shape)
        reach += (high - low) * abs(times)
    rest, found = value - total.bounds(shape)[0], {}
    for term, times in reversed(terms):
        low, high = _term_bounds(term, shape)
        steps, rest = rest // abs(times), rest % abs(times)
        found[term] = low + steps if times > 0 else high - steps
    return found


def _join_digits(
    base: DigitSum, known: Mapping[Term, Index], shape: Sequence[Index], holds: Holds
) -> Index | None:
    """The value of `base`, if enough of its digits are known."""
    digits = {term.scale: term for term in known if isinstance(term, Digit) and term.base == base}
    value, scale = ZERO, 1
    while digit := digits.pop(scale, None):
        value += known[digit] * scale
        if digit.radix is None:
            return value
        scale *= digit.radix
    # Without the leading digit, `base` is known modulo `scale`. That is enough if its range is no wider.
    low, high = base.bounds(shape)
    return low + (value - low) % scale if holds(lt(high - low, scale)) else None


class Box(NamedTuple):
    start: tuple[Index, ...]
    shape: tuple[Index, ...]


class Bijection(NamedTuple):
    """Element `axes` of the box `source` is element `forward` of the box `target`, both counted from 0."""

    source: Box
    target: Box
    axes: tuple[IndexVar, ...]
    forward: tuple[Index, ...]


def in_ranges(extents: Mapping[IndexVar, Index], facts: Facts) -> Facts:
    """`facts`, and that each variable lies in the range of its extent."""
    for axis, extent in extents.items():
        facts = facts.inside(For(axis, extent, PASS))
    return facts


def invert(
    gather: Sequence[Index], extents: Mapping[IndexVar, Index], source_shape: tuple[Index, ...], facts: Facts
) -> Bijection | None:
    """Turns `target[*extents] = source[gather]` round. The target is rounded up to whole tiles."""
    names = "ijklpqrs" if len(gather) <= 8 else [f"i{k}" for k in range(len(gather))]
    axes = tuple(IndexVar(name) for name in names[: len(gather)])
    return _by_digits(gather, extents, axes, facts) or _as_reshape(gather, extents, source_shape, axes, facts)


def _by_digits(
    gather: Sequence[Index], extents: Mapping[IndexVar, Index], axes: tuple[IndexVar, ...], facts: Facts
) -> Bijection | None:
    """Splits each axis of the target at its divisors. In those digits, `gather` has no divisions left."""
    divisions = [n for index in gather for n in walk(index, Trait.DIVISION) if isinstance(n, FloorDiv)]
    radices: dict[IndexVar, Index] = {}
    positions, starts, rounded = [], [], []
    for axis, extent in extents.items():
        own = [d for d in divisions if d.dividend.terms == {axis: 1} and d.divisor.value]
        scales = sorted({1, *[d.divisor.constant for d in own]})
        if any(large % small for small, large in pairwise(scales)):
            return None
        starts.append(as_index(-max((d.dividend.constant for d in own), default=0)))
        tiles = ceil_div(extent - starts[-1], scales[-1])
        counts = [*[as_index(large // small) for small, large in pairwise(scales)], tiles]
        digits = [(IndexVar("digit"), scale, n) for scale, n in zip(scales, counts, strict=True) if n != ONE]
        radices |= {digit: count for digit, _, count in digits}
        positions.append(linear_sum(0, [(digit, scale) for digit, scale, _ in digits]))
        rounded.append(tiles * scales[-1])
    point = dict(zip(extents, map(Index.__add__, positions, starts), strict=True))
    known, counts = in_ranges(radices, facts), list(radices.values())
    mapping, outputs, corner, shape = [], [], [], []
    for axis, index in zip(axes, gather, strict=True):
        index = simplify(substitute(index, point), known)
        total = DigitSum(0, tuple((k, index.terms[d]) for k, d in enumerate(radices) if d in index.terms))
        low, high = total.bounds(counts)
        mapping.append(total)
        outputs.append(axis.index + low)
        corner.append(index - total.at([digit.index for digit in radices]) + low)
        shape.append(high - low + 1)
    solved = preimage(tuple(mapping), counts, outputs, lambda condition: condition == TRUE)
    # An injective map fills a box that has as many elements as its source.
    if solved is None or product(shape) != product(counts) or any(c.free & set(radices) for c in corner):
        return None
    forward = tuple(substitute(index, dict(zip(radices, solved, strict=True))) for index in positions)
    return Bijection(Box(tuple(corner), tuple(shape)), Box(tuple(starts), tuple(rounded)), axes, forward)


def _as_reshape(
    gather: Sequence[Index],
    extents: Mapping[IndexVar, Index],
    source_shape: tuple[Index, ...],
    axes: tuple[IndexVar, ...],
    facts: Facts,
) -> Bijection | None:
    """A map that keeps row-major order is a reshape, whose radices may be symbolic and need not nest."""
    shape = tuple(extents.values())
    moved = ravel_index(gather, source_shape) - ravel_index([axis.index for axis in extents], shape)
    moved = substitute(moved, {axis: ZERO for axis, extent in extents.items() if extent == ONE})
    if product(shape) != product(source_shape) or simplify(moved, in_ranges(extents, facts)) != ZERO:
        return None
    flat = ravel_index([axis.index for axis in axes], source_shape)
    quotients = [flat // product(shape[k + 1 :]) for k in range(len(shape))]
    forward = tuple(index % shape[k] if k else index for k, index in enumerate(quotients))
    return Bijection(Box((ZERO,) * len(axes), source_shape), Box((ZERO,) * len(shape), shape), axes, forward)


def ravel_index(indices: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The row-major number of the element at `indices`."""
    flat = ZERO
    for index, extent in zip(indices, shape, strict=True):
        flat = flat * extent + index
    return flat
