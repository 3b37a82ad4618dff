"""The values that steer control flow, at many iterations at once."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from jittir.calling.arguments import Array, numpy_dtype
from jittir.ir.buffer import Storage
from jittir.ir.expr import And, Binary, Cast, Compare, Const, Load, NonNegative, Or, Select, Unary
from jittir.ir.index import Checked, Choice, FloorDiv, Index, Product, ToAlignment, Widen
from jittir.ir.node import Name, Node

_SAME_IN_PYTHON = ("add", "sub", "mul", "floordiv", "and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge")


class Unknown(Exception):
    """A value that only running the kernel would tell."""


class ArrayEvaluator:
    """A value is a scalar, or an array with an item for each iteration. Both sides of a choice are taken."""

    def __init__(self, variables: Mapping[Name, Any], inputs: Mapping[Storage, Array]) -> None:
        """`inputs` are the dense arrays that the kernel does not change."""
        self._variables = variables
        self._inputs = inputs
        self._known: dict[Node, Any] = {}

    def __call__(self, node: Node) -> Any:
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: Node) -> Any:
        match node:
            case Name() if node in self._variables:
                return self._variables[node]
            case Index(constant, terms):
                return sum([self(atom) * k for atom, k in terms.items()], np.int64(constant))
            case FloorDiv(dividend, divisor):
                return self(dividend) // self(divisor)
            case Product(factors):
                return reduce(operator.mul, [self(factor) for factor in factors])
            case Choice(condition, then, otherwise) | Select(condition, then, otherwise):
                return np.where(self(condition), self(then), self(otherwise))
            case Checked(index):
                return self(index)
            case ToAlignment():
                return np.int64(0)
            case NonNegative(index):
                return self(index) >= 0
            case And(operands) | Or(operands):
                join = operator.and_ if isinstance(node, And) else operator.or_
                return reduce(join, [self(operand) for operand in operands])
            case Const(dtype, value) if dtype.kind != "opaque":
                return numpy_dtype(dtype).type(value)
            case Widen(value):
                return self(value).astype(np.int64)
            case Cast(dtype, value):
                return self(value).astype(numpy_dtype(dtype))
            case Unary("invert" | "neg" | "abs" as op, value):
                return getattr(operator, op)(self(value))
            case Binary(op, left, right) | Compare(op, left, right) if op in _SAME_IN_PYTHON:
                return getattr(operator, f"__{op}__")(self(left), self(right))
            case Load(buffer, indices, 1) if buffer.storage in self._inputs:
                array = self._inputs[buffer.storage]
                if array.size and buffer.dtype.kind != "opaque" and array.dtype == numpy_dtype(buffer.dtype):
                    # Out of range only on a side that is not taken.
                    return array.take(self(buffer.byte_offset(indices)) // array.itemsize, mode="clip")
        raise Unknown
