"""Indices and their comparisons as people write them: `i % 7`, `2 <= i`, `i != k`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jittir.ir.index import Atom, FloorDiv, Index, as_index, factors_of
from jittir.ir.node import Node
from jittir.ir.printer.doc import Doc, Level, chain, infix, text
from jittir.ir.printer.page import Page


class _Term(NamedTuple):
    position: int
    """Greater if its variables are bound further in. Terms print outermost first."""
    doc: Doc
    times: int


class IndexPrinter:
    """Lays out sums. `doc_of` gives the text of an index or an atom, and `integer` that of a number."""

    def __init__(
        self, page: Page, doc_of: Callable[[Index | Atom], Doc], integer: Callable[[int], str]
    ) -> None:
        self._page = page
        self._doc_of = doc_of
        self._integer = integer

    def sum(self, index: Index) -> Doc:
        return self._sum(*self._terms(index))

    def product(self, factors: Sequence[Atom]) -> Doc:
        terms = sorted([self._term(factor, self._doc_of(factor), 1) for factor in factors], key=_order)
        return chain("*", [term.doc for term in reversed(terms)], Level.PRODUCT)

    def nonnegative(self, index: Index) -> Doc:
        """The innermost variable gets a side to itself, and the smaller side comes first."""
        terms, constant = self._terms(index)
        smaller, larger = _sides(terms)
        if terms and terms[-1].times < 0:
            strict = constant != 0 or not larger
            left, right = self._sum(smaller, 0), self._sum(larger, constant + strict)
        else:
            strict = constant == -1 and bool(smaller)
            left, right = self._sum(smaller, -constant - strict), self._sum(larger, 0)
        return infix(left, "<" if strict else "<=", right, Level.COMPARE)

    def equation(self, symbol: str, difference: Index) -> Doc:
        terms, constant = self._terms(difference)
        right, left = _sides(terms)
        on_left = bool(terms) and terms[-1].times < 0
        sides = self._sum(left, constant * on_left), self._sum(right, -constant * (not on_left))
        return infix(sides[0], symbol, sides[1], Level.COMPARE)

    def _term(self, node: Node, doc: Doc, times: int) -> _Term:
        return _Term(max([self._page.position(name) for name in node.free], default=0), doc, times)

    def _terms(self, index: Index) -> tuple[list[_Term], int]:
        terms = []
        for dividend, divisor in list(self._possible_remainders(index)):
            remainder = dividend % divisor
            if times := _occurrences(remainder, index):
                doc = infix(self._doc_of(dividend), "%", self._doc_of(divisor), Level.PRODUCT)
                terms.append(self._term(remainder, doc, times))
                index = index.plus(remainder, -times)
        terms += [self._term(atom, self._doc_of(atom), k) for atom, k in index.terms.items()]
        return sorted(terms, key=_order), index.constant

    def _possible_remainders(self, index: Index) -> Iterator[tuple[Index, Index]]:
        """The IR holds `a % b` as `a - b * (a // b)`. Yields each `(a, b)` that `index` may hold so."""
        if len(index.terms) < 2:
            return
        found = {f: None for atom in index.terms for f in factors_of(atom) if isinstance(f, FloorDiv)}
        divisions = sorted(found, key=lambda atom: _order(self._term(atom, self._doc_of(atom), 1)))
        for division in divisions:
            if division.divisor.value != 0:
                yield division.dividend, division.divisor
        # `i // 4 % 3` is held as `i // 4 - 3 * (i // 12)`.
        for outer in divisions:
            for inner in divisions:
                whole, part = outer.divisor.value, inner.divisor.value
                if whole and part and whole > part and whole % part == 0 and inner.free <= outer.free:
                    yield as_index(inner), as_index(whole // part)

    def _sum(self, terms: list[_Term], constant: int) -> Doc:
        added = [term for term in terms if term.times > 0]
        signed = [(term.times > 0, self._scaled(term)) for term in added + [t for t in terms if t.times < 0]]
        if not signed:
            return Doc(Level.SIGN, self._integer(constant))
        if constant:
            place = 0 if constant > 0 and not added else len(signed)
            signed.insert(place, (constant > 0, text(self._integer(abs(constant)))))
        positive, first = signed[0]
        if not positive:
            negated = Doc(Level.SIGN, "-", (terms[0].doc, Level.ATOM))
            first = self._scaled(terms[0]._replace(doc=negated))
        parts: list[str | tuple[Doc, Level]] = [(first, Level.SUM)]
        for positive, doc in signed[1:]:
            parts += [" + " if positive else " - ", (doc, Level.PRODUCT)]
        return Doc(Level.SUM, *parts) if len(parts) > 1 else first

    def _scaled(self, term: _Term) -> Doc:
        if abs(term.times) == 1:
            return term.doc
        return infix(term.doc, "*", text(self._integer(abs(term.times))), Level.PRODUCT)


def _order(term: _Term) -> tuple[int, int, str]:
    return term.position, -abs(term.times), term.doc.sort_key


def _sides(terms: list[_Term]) -> tuple[list[_Term], list[_Term]]:
    """The negative terms, negated, and the positive ones."""
    negative = [term._replace(times=-term.times) for term in terms if term.times < 0]
    return negative, [term for term in terms if term.times > 0]


def _occurrences(part: Index, whole: Index) -> int:
    """The `k` for which `whole - k * part` has none of the terms of `part`, or 0."""
    if not part.terms:
        return 0
    first, coefficient = next(iter(part.terms.items()))
    times = whole.terms.get(first, 0) // coefficient
    return times if all(whole.terms.get(atom) == k * times for atom, k in part.terms.items()) else 0
