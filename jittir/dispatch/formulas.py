"""Compiles guards, shapes and operands to Python, for the calls that no native entry takes.

Substituting into the IR would take tens of microseconds for each. A formula reads `v`, the list of the
values of a call: its leaves, and what its kernels and host steps have produced so far.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from jittir.dispatch.values import contents
from jittir.ir.dtype import BOOL, FLOAT32, FLOAT64, INT32, INT64
from jittir.ir.expr import And, Binary, Cast, Compare, Const, Expr, NonNegative, Or, Select, Unary
from jittir.ir.folding import OPERATIONS, is_foldable
from jittir.ir.index import Choice, FloorDiv, Index, Product, Widen
from jittir.ir.logic import extremum
from jittir.ir.node import Name, Node
from jittir.ir.traverse import substitute
from jittir.ir.values import as_bindings

_MAX_DEPTH = 80
_MAX_LENGTH = 20_000
"""The IR shares subtrees and text does not, so a larger formula is left to `substitute`."""

_FLOATS = (FLOAT32, FLOAT64)
_INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}


class Formula:
    """`evaluate(v)` gives the value of `source`, in which `c` holds the constants."""

    __slots__ = ("constants", "evaluate", "source")

    def __init__(self, source: str, constants: Sequence[Any]) -> None:
        self.source, self.constants = source, constants
        names = {"c": constants, "contents": contents, "ops": OPERATIONS}
        names |= {"saturated": _saturated, "single": _single, "substituted": _substituted}
        self.evaluate: Callable[[Sequence[Any]], Any] = eval(f"lambda v: {source}", names)

    def __reduce__(self) -> tuple[object, ...]:
        return Formula, (self.source, self.constants)


class NotAFormulaError(Exception):
    """Only a kernel or `substitute` can compute this exactly."""


class FormulaWriter:
    """Writes the sources of one trace. No text of the user's goes into them: that is passed as a constant."""

    def __init__(self) -> None:
        self.variables: dict[Name, str] = {}
        """The source for each variable, such as `v[0].shape[1]`."""
        self._constants: list[Any] = []
        self._indices: dict[Index, Formula] = {}

    def evaluate(self, index: Index, values: Sequence[Any]) -> int:
        if not index.terms:
            return index.constant
        formula = self._indices.get(index) or self._indices.setdefault(
            index, self.formula(self.source(index))
        )
        return formula.evaluate(values)  # type: ignore[no-any-return]

    def formula(self, source: str) -> Formula:
        return Formula(source, self._constants)

    def constant(self, value: Any) -> str:
        self._constants.append(value)
        return f"c[{len(self._constants) - 1}]"

    def source(self, node: Node) -> str:
        """For an index or a condition over the variables."""
        try:
            return self.exact(node)
        except NotAFormulaError:
            names = tuple(node.free)
            values = tuple_of(self.variables[name] for name in names)
            return f"substituted({self.constant(node)}, {self.constant(names)}, {values})"

    def exact(self, node: Node) -> str:
        """For an index, a condition or a float64, if Python's own operators compute it."""
        if node.depth > _MAX_DEPTH or len(text := self._text(node)) > _MAX_LENGTH:
            raise NotAFormulaError
        return text

    def _text(self, node: Node) -> str:
        of = self.exact
        match node:
            case Name() if node in self.variables:
                return self.variables[node]
            case Index(constant, terms):
                parts = [of(atom) if k == 1 else f"{k} * {of(atom)}" for atom, k in terms.items()]
                return f"({' + '.join([*parts, str(constant)] if constant or not parts else parts)})"
            case FloorDiv(dividend, divisor):
                return f"({of(dividend)} // {of(divisor)})"
            case Product(factors):
                return f"({' * '.join(map(of, factors))})"
            case Choice(_, then, otherwise) if kind := extremum(node):
                return f"{kind}({of(then)}, {of(otherwise)})"
            case Choice(condition, then, otherwise) | Select(condition, then, otherwise):
                return f"({of(then)} if {of(condition)} else {of(otherwise)})"
            case NonNegative(index):
                return f"({of(index)} >= 0)"
            case And(operands) | Or(operands):
                return f"({(' and ' if isinstance(node, And) else ' or ').join(map(of, operands))})"
            case Const(dtype, value) if dtype in (BOOL, *_FLOATS):
                return self.constant(bool(value) if dtype == BOOL else value)
            case Widen(value) if value.dtype == INT32:
                return of(value)
            case Cast(dtype, Index() as index) if dtype == INT64:
                return f"(({of(index)} + 2**63) % 2**64 - 2**63)"
            case Cast(dtype, value) if dtype == FLOAT64:
                return f"float({of(value)})"
            case Cast(dtype, value) if dtype == FLOAT32 and value.dtype == FLOAT64:
                return f"single({of(value)})"
            case Cast(dtype, value) if dtype in (INT32, INT64) and value.dtype == BOOL:
                return f"(+{of(value)})"
            case Cast(dtype, value) if dtype in (INT32, INT64) and value.dtype in _FLOATS:
                return f"saturated({of(value)}, *{dtype.limits})"
            case Binary(op, left, right) | Compare(op, left, right) if _is_float_operation(node, left):
                a, b = of(left), of(right)
                text = f"({a} {_INFIX[op]} {b})" if op in _INFIX else f"ops[{op!r}]({a}, {b})"
                return f"single({text})" if node.dtype == FLOAT32 else text
            case Unary(op, value) if _is_float_operation(node, value):
                text = f"ops[{op!r}]({of(value)})"
                return f"single({text})" if node.dtype == FLOAT32 else text
        raise NotAFormulaError


def _is_float_operation(node: Unary | Binary | Compare, operand: Expr) -> bool:
    return operand.dtype in _FLOATS and is_foldable(node)


def tuple_of(sources: Iterable[str]) -> str:
    return f"({''.join(f'{source}, ' for source in sources)})"


def _single(number: float) -> float:
    return ctypes.c_float(number).value


def _saturated(number: float, low: int, high: int) -> int:
    return 0 if math.isnan(number) else int(min(max(number, low), high))


def _substituted(node: Any, names: Sequence[Name], values: Sequence[Any]) -> Any:
    bindings: Mapping[Any, Any] = as_bindings(dict(zip(names, values, strict=True)))
    folded = substitute(node, bindings)
    return folded.constant if isinstance(folded, Index) else isinstance(folded, Const) and folded.value
