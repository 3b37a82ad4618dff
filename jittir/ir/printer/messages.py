"""Indices and conditions for messages and C headers: on one line, and with `2 * n` for a script's `n * 2`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from jittir.ir.expr import Expr
from jittir.ir.index import Atom, Index, IndexVar
from jittir.ir.node import Name
from jittir.ir.printer.doc import Doc, Level, chain, infix, render, text
from jittir.ir.printer.expressions import ExpressionPrinter
from jittir.ir.printer.indices import IndexPrinter, _Term
from jittir.ir.printer.page import Page
from jittir.ir.traverse import walk


def show(node: Index | Expr, names: Mapping[IndexVar, str] | None = None) -> str:
    """`names` renames variables, and gives their order in a sum. The others follow as they appear."""
    printer = _MessagePrinter(Page())
    for var, name in (names or {}).items():
        printer.page.declare(var, name)
    for part in walk(node):
        if isinstance(part, Name) and not printer.page.knows(part):
            printer.page.declare(part, part.name)
    return next(render([text(printer.doc(node))], lambda long_part: "..."))


def show_tuple(indices: Iterable[Index]) -> str:
    """A shape or strides."""
    items = [show(index) for index in indices]
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"


class _CoefficientsFirst(IndexPrinter):
    def product(self, factors: Sequence[Atom]) -> Doc:
        return chain("*", [self._doc_of(factor) for factor in factors], Level.PRODUCT)

    def _scaled(self, term: _Term) -> Doc:
        if abs(term.times) == 1:
            return term.doc
        coefficient = text(str(abs(term.times)))
        if " * " in term.doc.parts:
            return Doc(Level.PRODUCT, f"{abs(term.times)} * ", *term.doc.parts)
        return infix(coefficient, "*", term.doc, Level.PRODUCT)


class _MessagePrinter(ExpressionPrinter):
    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._indices = _CoefficientsFirst(page, self.doc, self.integer)
