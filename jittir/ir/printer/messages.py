"""Indices and conditions for messages and C headers: on one line, and with `2 * n` for a script's `n * 2`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from jittir.ir.dtype import FLOAT64
from jittir.ir.expr import Cast, Compare, Const, Expr, Select, Unary
from jittir.ir.index import Atom, Index, IndexVar, Widen
from jittir.ir.node import Name
from jittir.ir.printer.doc import Doc, Level, call, chain, infix, render, text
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

    def atom(self, atom: Atom) -> Doc:
        is_from_floats = isinstance(atom, Widen) and any(
            isinstance(part, Expr) and part.dtype.kind == "float" for part in walk(atom)
        )
        return _PlainPrinter(self.page).atom(atom) if is_from_floats else super().atom(atom)


class _PlainPrinter(_MessagePrinter):
    """A size that went through floats, as it would be written in Python: without the conversions."""

    def atom(self, atom: Atom) -> Doc:
        return self.doc(atom.value) if isinstance(atom, Widen) else super().atom(atom)

    def alone(self, node: Index | Expr) -> Doc:
        return self.doc(node)

    def value(self, node: Expr) -> Doc:
        match node:
            case Const() if node.dtype == FLOAT64 and 0 <= node.value < math.inf:
                return text(repr(node.value).removesuffix(".0"))
            case Cast(dtype, value) if dtype == FLOAT64:
                return self.doc(value)
            case Cast(dtype, Unary("trunc" | "floor" | "ceil" | "rint") as whole) if dtype.is_integer:
                return self.doc(whole)
            case Unary("trunc", Unary("floor" | "ceil" | "rint") as whole):
                return self.doc(whole)
            case Cast(dtype, value):
                return call("int" if dtype.is_integer else str(dtype), self.doc(value))
            case Unary(function, value) if function not in ("neg", "invert"):
                return call("round" if function == "rint" else function, self.doc(value))
            case Select(Compare("lt" | "gt" as op, left, right), a, b) if (a, b) == (left, right):
                return call("min" if op == "lt" else "max", self.doc(b), self.doc(a))
        return super().value(node)
