"""Indices, values and buffers as text.

The parser reads `T.int32(3)` and `T.Cast("int64", i)` as exact indices unless another operand is a value.
Where there is none, `T.value` marks a wrapping value. `T.index` marks a value that is used as an index.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import assert_never

from jittir.ir import logic
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64
from jittir.ir.expr import (
    And,
    Binary,
    Cast,
    Compare,
    Const,
    Expr,
    Likely,
    Load,
    NonNegative,
    Or,
    Permute,
    Reinterpret,
    Select,
    Shuffle,
    Unary,
    Undef,
    Var,
)
from jittir.ir.index import (
    ZERO,
    Atom,
    Checked,
    Choice,
    FloorDiv,
    Index,
    IndexVar,
    Product,
    ToAlignment,
    Widen,
)
from jittir.ir.printer import literals
from jittir.ir.printer.doc import Doc, Level, call, chain, commas, infix, text, tuple_of
from jittir.ir.printer.indices import IndexPrinter
from jittir.ir.printer.literals import quoted
from jittir.ir.printer.page import Page

# fmt: off
_OPERATORS: Mapping[str, tuple[str, Level]] = MappingProxyType({
    "add": ("+", Level.SUM), "sub": ("-", Level.SUM), "mul": ("*", Level.PRODUCT),
    "div": ("/", Level.PRODUCT), "floordiv": ("//", Level.PRODUCT), "floormod": ("%", Level.PRODUCT),
    "shl": ("<<", Level.SHIFT), "shr": (">>", Level.SHIFT),
    "and": ("&", Level.BIT_AND), "or": ("|", Level.BIT_OR), "xor": ("^", Level.BIT_XOR),
    "eq": ("==", Level.COMPARE), "ne": ("!=", Level.COMPARE), "lt": ("<", Level.COMPARE),
    "le": ("<=", Level.COMPARE), "gt": (">", Level.COMPARE), "ge": (">=", Level.COMPARE),
})
# fmt: on
_FUNCTIONS = MappingProxyType({"rint": "nearbyint", "round": "round_away"})
"""`T.round` is never printed, since versions of TVM disagree on what it does with halves."""

Parts = list[str | Doc]


class ExpressionPrinter:
    """Prints expressions within one scope. A view that the page lacks is declared when it is first used."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self._indices = IndexPrinter(page, self.doc, self.integer)
        self._docs: dict[Index | Atom | Expr, Doc] = {}

    def doc(self, node: Index | Atom | Expr) -> Doc:
        if (doc := self._docs.get(node)) is None:
            if isinstance(node, Index):
                doc = self._indices.sum(node)
            else:
                doc = self.value(node) if isinstance(node, Expr) else self.atom(node)
            self._docs[node] = doc
        return doc

    def integer(self, number: int) -> str:
        return str(number)

    def alone(self, node: Index | Expr) -> Doc:
        """Text that parses back as a value or an index without help from another operand."""
        return call("T.value", self.doc(node)) if _reads_as_index(node) else self.doc(node)

    def beside_value(self, node: Expr) -> Doc:
        """An operand. TVM takes a bare literal for an int32, so it is bare only if that widens nothing."""
        if isinstance(node, Const) and node.dtype.bits < (32 if node.value <= INT32.limits[1] else 64):
            return self.doc(node)
        return self.stored(node)

    def stored(self, node: Expr) -> Doc:
        """The value of a store, which converts it to the buffer's type."""
        if isinstance(node, Const) and node.dtype.is_integer:
            return Doc(Level.SIGN, literals.number(node))
        return self.doc(node)

    def position(self, index: Index) -> Doc:
        """A subscript or a loop bound, where a value needs no conversion."""
        return self.alone(index.atom.value) if isinstance(index.atom, Widen) else self.doc(index)

    def access(self, buffer: Buffer, indices: Sequence[Index], lanes: int = 1) -> Parts:
        subscripts: list[Doc | Parts] = [self.position(index) for index in indices]
        if lanes > 1:
            subscripts[-1] = [self.doc(indices[-1]), ":", self.doc(indices[-1] + lanes)]
        return self.subscripted(buffer, subscripts)

    def subscripted(self, buffer: Buffer, subscripts: Sequence[Doc | Parts]) -> Parts:
        return [self.buffer(buffer), "[", *(commas(subscripts) or ["()"]), "]"]

    def buffer(self, buffer: Buffer) -> str:
        page = self.page
        if not page.knows(buffer):
            data = f"data={page.name(buffer.storage, buffer.storage.name)}.data"
            declaration = page.render("T.decl_buffer(", *commas(self.layout(buffer, data)), ")")
            page.write(page.declare(buffer, buffer.name), " = ", declaration)
        return page.name(buffer, buffer.name)

    def layout(self, buffer: Buffer, *more: str) -> list[str | Parts]:
        """The arguments that declare `buffer`. Strides count elements where they can, as TVM's do."""
        itemsize = buffer.dtype.itemsize
        found: list[str | Parts] = [self._tuple(buffer.shape), quoted(str(buffer.dtype)), *more]
        if (strides := buffer.strides) is not None:
            if all(divides(itemsize, stride) for stride in strides):
                found.append(["strides=", *self._tuple([stride // itemsize for stride in strides])])
            else:
                found.append(["byte_strides=", *self._tuple(strides)])
        if buffer.offset != ZERO:
            if divides(itemsize, buffer.offset):
                found.append(["elem_offset=", self.doc(buffer.offset // itemsize)])
            else:
                found.append(["byte_offset=", self.doc(buffer.offset)])
        return found

    def _tuple(self, indices: Sequence[Index]) -> Parts:
        return tuple_of([self.doc(index) for index in indices])

    def atom(self, atom: Atom) -> Doc:
        match atom:
            case IndexVar():
                return text(self.page.name(atom, atom.name))
            case FloorDiv(dividend, divisor):
                return infix(self.doc(dividend), "//", self.doc(divisor), Level.PRODUCT)
            case Product(factors):
                return self._indices.product(factors)
            case Choice(condition, then, otherwise):
                if not isinstance(condition, Likely) and (extremum := logic.extremum(atom)):
                    return call(f"T.{extremum}", self.doc(then), self.doc(otherwise))
                return call("T.if_then_else", self.doc(condition), self.doc(then), self.doc(otherwise))
            case Widen(value):
                return call("T.index", self.alone(value))
            case Checked(index, size, label):
                return call("T.checked", self.position(index), self.doc(size), quoted(label))
            case ToAlignment(buffer, indices, boundary):
                return call("T.to_alignment", self.access(buffer, indices), str(boundary))
            case _:
                assert_never(atom)

    def value(self, node: Expr) -> Doc:
        match node:
            case Var():
                return text(self.page.name(node, node.name))
            case Const():
                return text(literals.constant(node))
            case Undef(dtype):
                return call("T.undef", quoted(str(dtype)))
            case Load(buffer, indices, lanes):
                return text(*self.access(buffer, indices, lanes))
            case Cast(dtype, value):
                return call("T.Cast", quoted(str(dtype)), self.alone(value))
            case Reinterpret(dtype, value):
                return call("T.reinterpret", quoted(str(dtype)), self.doc(value))
            case Unary("invert", value) if value.dtype.kind == "bool":
                return Doc(Level.NOT, "not ", (self.doc(value), Level.SIGN))
            case Unary("neg" | "invert" as sign, value):
                return Doc(Level.SIGN, "-" if sign == "neg" else "~", (self.alone(value), Level.ATOM))
            case Unary(function, value):
                return call(f"T.{_FUNCTIONS.get(function, function)}", self.alone(value))
            case Binary(op, left, right) | Compare(op, left, right):
                a, b = self._pair(left, right)
                if op not in _OPERATORS:
                    return call(f"T.{op}", a, b)
                return infix(a, _OPERATORS[op][0], b, _OPERATORS[op][1])
            case NonNegative(index):
                return self._indices.nonnegative(index)
            case And(operands):
                return chain("and", self._with_equations(operands, "==", 0), Level.AND)
            case Or(operands):
                return chain("or", self._with_equations(operands, "!=", -2), Level.OR)
            case Likely(condition, cut):
                return call("T.likely" if cut else "T.ignore_loop_partition", self.doc(condition))
            case Select(condition, then, otherwise):
                chooser = "T.if_then_else" if condition.dtype.lanes == 1 else "T.Select"
                return call(chooser, self.doc(condition), *self._pair(then, otherwise))
            case Shuffle(parts, picks):
                if _is_broadcast(node):
                    return call("T.Broadcast", self.doc(parts[0]), str(len(picks)))
                return call("T.Shuffle", ["[", *commas([self.doc(p) for p in parts]), "]"], str(list(picks)))
            case Permute(tables, chosen):
                return call("T.permute", ["[", *commas([self.doc(t) for t in tables]), "]"], self.doc(chosen))
            case _:
                assert_never(node)

    def _pair(self, left: Expr, right: Expr) -> tuple[Doc, Doc]:
        if _reads_as_index(right) or isinstance(right, Const):
            return self.alone(left), self.beside_value(right)
        return self.beside_value(left), self.doc(right)

    def _with_equations(self, operands: Sequence[Expr], symbol: str, total: int) -> list[Doc]:
        """`a == b` is two neighbouring tests whose indices add up to 0, and `a != b` two that give -2."""
        docs, pending = [], list(reversed(operands))
        while pending:
            match pending[-2:]:
                case [NonNegative(second), NonNegative(first)] if (first + second).value == total:
                    docs.append(self._indices.equation(symbol, first if total == 0 else second + 1))
                    del pending[-2:]
                case _:
                    docs.append(self.doc(pending.pop()))
        return docs


def divides(divisor: int, index: Index) -> bool:
    return all(k % divisor == 0 for k in (index.constant, *index.terms.values()))


def _is_broadcast(node: Shuffle) -> bool:
    return len(node.parts) == 1 and node.parts[0].dtype.lanes == 1 < len(node.picks) and not any(node.picks)


def _reads_as_index(node: Index | Expr) -> bool:
    """Whether this is a value whose text the parser would take for an index."""
    match node:
        case Const(dtype):
            return dtype in (INT32, INT64)
        case Cast(dtype, Index()):
            return dtype == INT64
        case Shuffle(parts):
            return _is_broadcast(node) and _reads_as_index(parts[0])
    return False
