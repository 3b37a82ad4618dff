"""Whether two readings of one text, which differ only in the widths of their values, store the same.

Each value is described by a term over unbounded integers or exact reals, which mentions a width only
where wrapping or rounding to it can be observed. Stored into uint8, `A[i] + 1` has the same term in
8 bits as in 32. `(A[i] + 1) // 2` does not. Equal terms prove agreement; unequal ones prove nothing.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from jittir.arith.ranges import range_of
from jittir.ir import values
from jittir.ir.dtype import DType
from jittir.ir.expr import Binary, Cast, Const, Expr, Select, Shuffle, Unary, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Attributes, Let

_HUGE = 1 << 65
_ANY = -_HUGE, _HUGE
"""A range that fits no integer type."""

_MODULAR = ("add", "sub", "mul", "and", "or", "xor", "neg", "invert")
"""The low bits of the result depend only on the low bits of the operands."""
_ON_WHOLE_VALUES = ("min", "max", "abs", "floordiv", "floormod", "truncdiv", "truncmod", "shr")
_COMMUTE_WITH_ROUNDING = ("min", "max", "neg", "abs")
_ROUNDED_ONCE = ("add", "sub", "mul", "div", "sqrt", "floor", "ceil", "trunc", "round", "rint")
"""On float16 operands, rounding the float32 result to float16 equals computing in float16."""


class _Term(NamedTuple):
    number: int
    """The same for equal terms."""
    low: int
    high: int


def store_the_same(first: PrimFunc, second: PrimFunc) -> bool:
    terms = _Terms()
    return terms.describe(first.body) == terms.describe(second.body)


class _Terms:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[Hashable, _Term] = {}
        self._choices: dict[_Term, tuple[Hashable, list[_Term]]] = {}
        self._bound: dict[Var, Expr] = {}

    def _term(self, key: Hashable, bounds: tuple[int, int] = _ANY) -> _Term:
        bounds = bounds if bounds[0] > -_HUGE and bounds[1] < _HUGE else _ANY
        return _Term(self._numbers.setdefault(key, len(self._numbers)), *bounds)

    def describe(self, thing: object) -> Hashable:
        match thing:
            case Let(Var() as var, value, body) if isinstance(value, Expr):
                self._bound[var] = value
                return self.describe(body)
            case Node() if isinstance(thing, Expr):
                return self._value(thing)
            case Node():
                if (thing, 0) not in self._known:
                    self._known[thing, 0] = self._term(self._structure(thing))
                return self._known[thing, 0]
            case tuple():
                return tuple([self.describe(item) for item in thing])
        return repr(thing) if isinstance(thing, Attributes) else thing

    def _structure(self, node: Node) -> Hashable:
        """Both readings come from one text, so names identify variables and buffers."""
        if isinstance(node, Name):
            return node.name
        if isinstance(node, Index):
            return node.constant, frozenset([(self.describe(atom), k) for atom, k in node.terms.items()])
        fields: tuple[str, ...] = node.__match_args__
        return type(node), *[self.describe(getattr(node, field)) for field in fields]

    def _value(self, node: Expr) -> _Term:
        term = self._narrowed(node, node.dtype.bits)
        return self._wrapped(term, node.dtype.scalar) if node.dtype.is_integer else term

    def _wrapped(self, term: _Term, dtype: DType) -> _Term:
        if dtype.limits[0] <= term.low <= term.high <= dtype.limits[1]:
            return term
        if term not in self._choices:
            return self._term(("wrap", dtype, term), dtype.limits)
        # It must not matter whether a value wraps before it is chosen or after.
        if (term, dtype) not in self._known:
            chooser, choices = self._choices[term]
            self._known[term, dtype] = self._one_of(chooser, [self._wrapped(each, dtype) for each in choices])
        return self._known[term, dtype]

    def _narrowed(self, node: Expr, bits: int) -> _Term:
        """For an integer, a term that agrees with it in the low `bits`. For a float, it rounded to `bits`."""
        if node.dtype.bits < bits:
            return self._value(node)
        if (node, bits) not in self._known:
            self._known[node, bits] = self._new_term(node, bits)
        return self._known[node, bits]

    def _new_term(self, node: Expr, bits: int) -> _Term:
        dtype = node.dtype.scalar
        is_float = dtype.kind == "float"
        match node:
            case Var() if node in self._bound:
                return self._narrowed(self._bound[node], bits)
            case Const(_, number) if is_float:
                rounded = values.const(DType("float", bits), number)
                return self._term(repr(getattr(rounded, "value", None)))
            case Const(_, number):
                return self._term(number, (int(number), int(number)))
            case Cast(_, Index() as index) if dtype.is_integer:
                return self._term(self.describe(index))
            case Cast(_, source) if isinstance(source, Expr) and _same_family(source.dtype, dtype):
                return self._narrowed(source, bits)
            case Select(condition, then, otherwise):
                return self._one_of(
                    self._value(condition), [self._narrowed(arm, bits) for arm in (then, otherwise)]
                )
            case Shuffle(parts, picks):
                return self._one_of(picks, [self._narrowed(part, bits) for part in parts])
            case Unary(op) | Binary(op) if dtype.kind != "bool":
                operands = [node.value] if isinstance(node, Unary) else [node.left, node.right]
                if op in (_COMMUTE_WITH_ROUNDING if is_float else _MODULAR):
                    return self._operation(op, [self._narrowed(operand, bits) for operand in operands])
                if op == "shl":
                    return self._operation(op, [self._narrowed(operands[0], bits), self._value(operands[1])])
                whole = [self._value(operand) for operand in operands]
                if is_float and op in _ROUNDED_ONCE:
                    return self._term((op, bits, *whole))
                if not is_float and op in _ON_WHOLE_VALUES:
                    return self._operation(op, whole)
        if is_float:
            return self._term((dtype, bits, self._structure(node)))
        return self._term((dtype, self._structure(node)), dtype.limits)

    def _one_of(self, chooser: Hashable, choices: list[_Term]) -> _Term:
        term = self._term((chooser, *choices), (min(t.low for t in choices), max(t.high for t in choices)))
        self._choices[term] = chooser, choices
        return term

    def _operation(self, op: str, operands: list[_Term]) -> _Term:
        bounds = [(term.low, term.high) for term in operands]
        return self._term((op, *operands), range_of(op, bounds[0], bounds[-1]) or _ANY)


def _same_family(source: DType, target: DType) -> bool:
    return source.kind in ("bool", "int", "uint") if target.is_integer else source.kind == target.kind
