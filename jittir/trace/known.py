"""Gives Python the numbers that follow from sizes alone, as symbolically as it can take them.

An integer becomes a `Size`, and a condition becomes a guard. Each function gives None for a number that is
known only once the kernel runs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jittir.analysis.reductions import neutral
from jittir.interpreter import scalars
from jittir.ir.dtype import BOOL, FLOAT64, INT32, DType
from jittir.ir.expr import (
    And,
    Binary,
    Cast,
    Compare,
    Const,
    Expr,
    NonNegative,
    Or,
    Reinterpret,
    Select,
    Unary,
)
from jittir.ir.folding import fold, is_foldable
from jittir.ir.index import Index, as_index, ceil_div
from jittir.ir.logic import all_of, any_of, choice, eq, ge, gt, le, lt, maximum, minimum, ne, negate
from jittir.ir.node import Node
from jittir.ir.traverse import rewrite, walk
from jittir.ir.values import cast, const, unary, widen
from jittir.trace.formulas import closed_form
from jittir.trace.guards import Guards
from jittir.trace.program import ArrayValue
from jittir.trace.size import Size, as_size
from jittir.trace.unrolling import elements

_COMPARISONS = {"eq": eq, "ne": ne, "lt": lt, "le": le, "gt": gt, "ge": ge}
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
_MAX_DENOMINATOR = 256
_MAX_EXACT_LOGARITHM = 1 << 40
"""Below this, the `log2` of an integer does not round to a whole number."""
_MAX_NUMERATOR = 1 << 52
"""Up to this, a numerator is a float64, and a quotient that is not whole cannot round to a whole number."""


def integer(value: ArrayValue) -> Size | int | None:
    """`int(value)`, for an array of one element."""
    if (element := _only_element(value, is_truncated=True)) is None:
        return None
    return as_size(value.program, _Exact(value.program.guards).truncated(element))


def truth(value: ArrayValue) -> bool | None:
    """`bool(value)`, for an array of one element."""
    if (element := _only_element(value)) is None:
        return None
    guards = value.program.guards
    return guards.answer(_Exact(guards).condition(cast(BOOL, element)))


def real(value: ArrayValue) -> np.ndarray[Any, Any] | None:
    """The array of the traced call, with guards that it stays the same."""
    guards = value.program.guards
    found = elements(value) if value.dtype.kind in "biuf" and value.dtype.isnative else None
    if found is None or not all(_is_known(each, guards) for each in found):
        return None
    exact = _Exact(guards)
    numbers = [
        _pinned(each, guards).value if value.dtype.kind == "f" else guards.pin(exact.truncated(each))
        for each in [_foldable(each, guards) for each in found]
    ]
    return np.array(numbers, value.dtype).reshape(guards.show(value.shape))


def _only_element(value: ArrayValue, is_truncated: bool = False) -> Expr | None:
    guards = value.program.guards
    is_single = all(extent == 1 for extent in guards.show(value.shape))
    if not (is_single and value.dtype.kind in "biuf" and value.dtype.isnative):
        return None
    # A formula needs no guard on the lengths of the arrays behind it, and may be taken at a loop's index.
    formula = None if value.ndim else closed_form(value.program, value.at(()))
    found = [formula] if formula else elements(value)
    if not (found and _is_known(number := found[0], guards)):
        return None
    return _foldable(unary("trunc", number) if is_truncated and _is_float(number) else number, guards)


def _is_known(element: Expr, guards: Guards) -> bool:
    """A guard computes on Python's numbers, which have no bits to reinterpret."""
    return guards.knows(element) and not any(isinstance(node, Reinterpret) for node in walk(element))


def _foldable(element: Expr, guards: Guards) -> Expr:
    """Pins what a guard could not compute exactly as numpy does, such as a logarithm."""

    def rule(node: Node) -> Expr | None:
        if isinstance(node, Binary) and node.dtype.is_integer and node.op in ("floordiv", "floormod"):
            return fold(node)  # `_Exact` rules out a division by zero.
        if isinstance(node, Unary | Binary) and not is_foldable(node):
            return _pinned(node, guards)
        return fold(node)

    return rewrite(rewrite(element, partial(_whole_logarithm, guards)), rule)


def _whole_logarithm(guards: Guards, node: Node) -> Expr | None:
    """A rounded `log2` of a size is constant between two powers of two, so it needs no pin."""
    match node:
        case Unary("floor" | "ceil" | "trunc", Unary("log2", number)) | Cast(_, Unary("log2", number)):
            is_rounded = isinstance(node, Unary) or node.dtype.is_integer
        case _:
            return None
    size = _Exact(guards).whole(_foldable(number, guards)) if is_rounded and number.dtype == FLOAT64 else None
    if size is None or not 2 <= guards.example(size) < _MAX_EXACT_LOGARITHM:
        return None
    is_up = int(isinstance(node, Unary) and node.op == "ceil")
    exponent = (guards.example(size) - is_up).bit_length() - 1
    guards.holds(all_of([ge(size - is_up, 1 << exponent), lt(size - is_up, 2 << exponent)]))
    return const(node.dtype, exponent + is_up)


def _pinned(element: Expr, guards: Guards) -> Const:
    def evaluated(node: Node) -> Expr | None:
        operands = [scalars.constant(child) for child in node.children() if isinstance(child, Const)]
        match node:
            case Unary(op, operand):
                return const(node.dtype, scalars.unary(op, operand.dtype)(*operands).item())
            case Binary(op) if not node.may_divide_by_zero:
                return const(node.dtype, scalars.binary(op, node.dtype)(*operands).item())
            case Cast(dtype, Const() as operand):
                return const(dtype, scalars.cast(operand.dtype, dtype)(*operands).item())
            case Binary():
                return const(node.dtype, 0)
        return fold(node)

    guards.pin_variables(element)
    with np.errstate(all="ignore"):
        result = rewrite(guards.at_example(element), evaluated)
    assert isinstance(result, Const)
    return result


class _Fraction(NamedTuple):
    numerator: Index
    denominator: int = 1


class _Exact:
    """Rewrites values as indices, so that the prover can reason about them."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._fractions: dict[Expr, _Fraction | None] = {}

    def whole(self, number: Expr) -> Index | None:
        fraction = self._fraction(number)
        return fraction.numerator if fraction and fraction.denominator == 1 else None

    def truncated(self, number: Expr) -> Index:
        if (whole := self._fraction(unary("trunc", number) if _is_float(number) else number)) is not None:
            return whole.numerator
        if _is_float(number) and _is_guardable(number):
            # The cast saturates, so a value strictly inside the range of int32 is exact. NaN becomes 0.
            opaque, (low, high) = widen(cast(INT32, number)), INT32.limits
            is_nan = widen(cast(INT32, unary("isnan", number)))
            is_exact = all_of([le(is_nan, 0), gt(opaque, low), lt(opaque, high)])
            if self._guards.holds(is_exact):
                return opaque
        return as_index(int(_pinned(number, self._guards).value))

    def condition(self, test: Expr) -> Expr:
        match test:
            case Const() | NonNegative():
                return test
            case And(operands) | Or(operands):
                return (all_of if isinstance(test, And) else any_of)([*map(self.condition, operands)])
            case Binary("and" | "or" as op, left, right):
                return (all_of if op == "and" else any_of)([self.condition(left), self.condition(right)])
            case Unary("invert", operand):
                return negate(self.condition(operand))
            case Cast(_, Index() as index):
                return ne(index, 0)
            case Cast(_, operand) if not isinstance(operand, Index):
                return self.condition(Compare("ne", operand, const(operand.dtype, 0)))
            case Compare(op, left, right) if (a := self._fraction(left)) and (b := self._fraction(right)):
                return _COMPARISONS[op](a.numerator * b.denominator, b.numerator * a.denominator)
        return gt(widen(cast(INT32, test)), 0) if _is_guardable(test) else _pinned(test, self._guards)

    def _fraction(self, number: Expr) -> _Fraction | None:
        """The exact value, if computing it neither wraps nor rounds. Denominators are powers of two."""
        if number not in self._fractions:
            found = self._compute(number)
            self._fractions[number] = found if found and self._fits(found, number.dtype) else None
        return self._fractions[number]

    def _fits(self, fraction: _Fraction, dtype: DType) -> bool:
        guards, index = self._guards, fraction.numerator
        if dtype.kind == "float":
            limit = _MAX_NUMERATOR if dtype == FLOAT64 else {16: 1 << 10, 32: 1 << 23}[dtype.bits]
            return fraction.denominator <= _MAX_DENOMINATOR and guards.is_within(index, limit)
        if dtype.kind == "int" and dtype.bits == 64:
            return guards.fit_machine_integers(index)
        low, high = dtype.limits
        return guards.holds(all_of([ge(index, low), le(index, min(high, _MAX_NUMERATOR))]))

    def _compute(self, number: Expr) -> _Fraction | None:
        if number.dtype == BOOL:
            return _Fraction(choice(self.condition(number), 1, 0))
        match number:
            case Const(_, value):
                if not np.isfinite(float(value)):
                    return None
                numerator, denominator = value.as_integer_ratio()
                return _Fraction(as_index(numerator), denominator)
            case Cast(_, Index() as index):
                return _Fraction(index)
            case Cast(dtype, operand) if not isinstance(operand, Index):
                is_truncated = _is_float(operand) and dtype.is_integer
                if is_truncated and not np.isfinite(_example(operand, self._guards)):
                    return None
                return _Fraction(self.truncated(operand)) if is_truncated else self._fraction(operand)
            case Unary(op, operand) if op in _ROUNDINGS:
                return self._rounded(op, operand)
            case Unary("neg" | "abs" as op, operand) if a := self._fraction(operand):
                return a._replace(numerator=-a[0] if op == "neg" else maximum(a[0], -a[0]))
            case Binary("min" | "max" as op, Const() as start, operand) if start == neutral(op, start.dtype):
                return self._fraction(operand)
            case Binary(op, left, right) if (a := self._fraction(left)) and (b := self._fraction(right)):
                return self._combined(op, a, b)
            case Select(test, left, right) if (a := self._fraction(left)) and (b := self._fraction(right)):
                x, y, denominator = _over_one_denominator(a, b)
                return _Fraction(choice(self.condition(test), x, y), denominator)
        return None

    def _combined(self, op: str, a: _Fraction, b: _Fraction) -> _Fraction | None:
        x, y, denominator = _over_one_denominator(a, b)
        if op in _SAME_DENOMINATOR:
            return _Fraction(_SAME_DENOMINATOR[op](x, y), denominator)
        if op == "mul":
            return _Fraction(a.numerator * b.numerator, a.denominator * b.denominator)
        if op == "div" and (divisor := b.numerator.value or 0) > 0 and divisor.bit_count() == 1:
            return _Fraction(a.numerator * b.denominator, a.denominator * divisor)
        if op in ("floordiv", "floormod"):
            y = y if self._guards.holds(ge(y, 1)) else as_index(self._guards.pin(y))
            if y.value != 0:
                return _Fraction(x // y) if op == "floordiv" else _Fraction(x % y, denominator)
        return None

    def _rounded(self, op: str, operand: Expr) -> _Fraction | None:
        if exact := self._fraction(operand):
            x, y = exact.numerator, as_index(exact.denominator)
        elif quotient := self._quotient(operand):
            x, y = quotient
        else:
            return None
        if op == "trunc":
            op = "floor" if self._guards.holds(ge(x, 0)) else "ceil"
        if op == "rint":
            return _Fraction(x) if y.value == 1 else None
        return _Fraction(x // y if op == "floor" else ceil_div(x, y))

    def _quotient(self, number: Expr) -> tuple[Index, Index] | None:
        """The operands of a float64 division by a positive number."""
        if not (isinstance(number, Binary) and number.op == "div" and number.dtype == FLOAT64):
            return None
        if not ((a := self._fraction(number.left)) and (b := self._fraction(number.right))):
            return None
        x, y, _ = _over_one_denominator(a, b)
        return (x, y) if self._guards.is_within(x, _MAX_NUMERATOR) and self._guards.holds(ge(y, 1)) else None


_SAME_DENOMINATOR: dict[str, Callable[[Index, Index], Index]] = {
    "add": Index.__add__,
    "sub": Index.__sub__,
    "min": minimum,
    "max": maximum,
}


def _over_one_denominator(a: _Fraction, b: _Fraction) -> tuple[Index, Index, int]:
    common = max(a.denominator, b.denominator)
    return a.numerator * (common // a.denominator), b.numerator * (common // b.denominator), common


def _is_float(number: Expr) -> bool:
    return number.dtype.kind == "float"


def _is_guardable(number: Expr) -> bool:
    return all(is_foldable(node) for node in walk(number) if isinstance(node, Cast | Unary | Binary))


def _example(number: Expr, guards: Guards) -> float:
    found = rewrite(guards.at_example(number), fold)
    return found.value if isinstance(found, Const) else np.nan
