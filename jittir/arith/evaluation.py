"""Evaluates indices and conditions at many points at once, as numpy arrays with an item for each point."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from jittir.ir.expr import And, Likely, NonNegative, Or
from jittir.ir.index import Choice, FloorDiv, Index, Product
from jittir.ir.node import Node


class ArrayEvaluator:
    """A subclass says what variables, loads and other leaves are. Both sides of a choice are evaluated."""

    def __init__(self, known: dict[Node, Any]) -> None:
        """`known` holds the values of some nodes, and is added to."""
        self._known = known

    def __call__(self, node: Node) -> Any:
        if type(node) is Index:
            total = self.number(node.constant)
            for atom, k in node.terms.items():
                total = total + (self(atom) if k == 1 else self(atom) * self.number(k))
            return total
        if type(node) is NonNegative:
            return self(node.index) >= 0
        if (value := self._known.get(node)) is None:
            value = self._known[node] = self._compute(node)
        return value

    def leaf(self, node: Node) -> Any:
        raise NotImplementedError

    def number(self, value: int) -> Any:
        return np.int64(value)

    def divide(self, dividend: Any, divisor: Any) -> Any:
        return dividend // divisor

    def _compute(self, node: Node) -> Any:
        match node:
            case FloorDiv(dividend, divisor):
                return self.divide(self(dividend), self(divisor))
            case Product(factors):
                return reduce(operator.mul, map(self, factors))
            case Choice(condition, then, otherwise):
                return np.where(self(condition), self(then), self(otherwise))
            case And(operands) | Or(operands):
                return reduce(operator.and_ if isinstance(node, And) else operator.or_, map(self, operands))
            case Likely(condition):
                return self(condition)
        return self.leaf(node)
