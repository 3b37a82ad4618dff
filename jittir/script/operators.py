"""Arithmetic on operands. It makes an exact index if both sides are `Exact`, and otherwise a value."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from types import MappingProxyType
from typing import Any, Literal

from jittir.ir import logic, values
from jittir.ir.dtype import FLOAT32
from jittir.ir.expr import BinaryOp, CompareOp, Const, Expr, UnaryOp
from jittir.ir.index import Index, as_index, factors_of, product
from jittir.limits import MAX_CONSTANT_BITS, MAX_PRODUCT_TERMS
from jittir.script.operands import (
    Exact,
    Operand,
    bare_literal,
    convert,
    index_type,
    to_mask,
    to_value,
    type_of,
    unify,
)


def _times(left: Index, right: Index) -> Index:
    factors = sum(max([len(factors_of(atom)) for atom in side.terms], default=0) for side in (left, right))
    if max(len(left.terms) * len(right.terms), factors) > MAX_PRODUCT_TERMS:
        raise TypeError(f"this product has more than {MAX_PRODUCT_TERMS} terms or factors")
    return left * right


def _trunc_mod(left: Index, right: Index) -> Index:
    return left % right if right.value == 0 else left - _times(logic.trunc_div(left, right), right)


_ON_INDICES: Mapping[str, Callable[[Index, Index], Index]] = MappingProxyType(
    {
        "add": operator.add,
        "sub": operator.sub,
        "mul": _times,
        "floordiv": operator.floordiv,
        "floormod": operator.mod,
        "truncdiv": logic.trunc_div,
        "truncmod": _trunc_mod,
        "min": logic.minimum,
        "max": logic.maximum,
    }
)
_ON_LITERALS: Mapping[str, Callable[[Any, Any], Any]] = MappingProxyType(
    {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv, "pow": math.pow}
)
_ON_BITS: Mapping[str, Callable[[int, int], int]] = MappingProxyType(
    {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
)
_ROUNDINGS = ("floor", "ceil", "trunc", "round", "rint")


def binary(op: BinaryOp, left: Operand, right: Operand) -> Operand:
    if isinstance(left, Exact) and isinstance(right, Exact):
        results = [_on_indices(op, a, b) for a, b in _paired_lanes(left, right)]
        if all(result is not None for result in results):
            return _exact_result([result for result in results if result is not None], left, right)
    first, second = bare_literal(left), bare_literal(right)
    if first is not None and second is not None and op in _ON_LITERALS:
        return float(_ON_LITERALS[op](first, second))
    a, b = unify(left, right)
    if op == "div" and a.dtype.kind != "float":
        raise TypeError("`/` is ambiguous on integers: write `//` or T.truncdiv, or cast to a float")
    return values.binary(op, a, b)


def _on_indices(op: BinaryOp, left: Index, right: Index) -> Index | None:
    if op in _ON_INDICES:
        return _ON_INDICES[op](left, right)
    count = right.value
    if count is None:
        return None
    if op in _ON_BITS and left.value is not None:
        return as_index(_ON_BITS[op](left.value, count))
    if count < 0:
        return None
    if op == "and" and count & (count + 1) == 0:
        return left % (count + 1)
    if op not in ("shl", "shr", "pow"):
        return None
    if count > MAX_CONSTANT_BITS:
        raise TypeError(f"a shift or an exponent may be at most {MAX_CONSTANT_BITS}")
    if op == "pow":
        return reduce(_times, [left] * count, product([]))
    return left * (1 << count) if op == "shl" else left // (1 << count)


def _paired_lanes(left: Exact, right: Exact) -> list[tuple[Index, Index]]:
    a, b = left.lanes, right.lanes
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise TypeError(f"cannot combine vectors of {len(a)} and {len(b)} lanes")
    count = max(len(a), len(b))
    return list(zip(a * (count // len(a)), b * (count // len(b)), strict=True))


def _exact_result(lanes: Sequence[Index], *sources: Exact) -> Exact:
    bare = lanes[0].value is not None and all(source.nominal is None for source in sources)
    return Exact(tuple(lanes), None if bare else index_type(sources))


def unary(op: UnaryOp, operand: Operand) -> Operand:
    if isinstance(operand, float) and op in ("neg", "abs"):
        return -operand if op == "neg" else abs(operand)
    if isinstance(operand, Exact) and op in ("neg", "invert", "abs"):
        lanes = [
            logic.maximum(lane, -lane) if op == "abs" else -lane - (op == "invert") for lane in operand.lanes
        ]
        return _exact_result(lanes, operand)
    dtype = type_of(operand)
    if dtype.is_integer and op in _ROUNDINGS:
        return operand
    if dtype.is_integer and op not in ("neg", "abs", "invert", "popcount", "clz"):
        operand = convert(FLOAT32.with_lanes(dtype.lanes), operand)
    return values.unary(op, to_value(operand))


def compare(op: CompareOp, left: Operand, right: Operand) -> Expr:
    if isinstance(left, Exact) and isinstance(right, Exact):
        test = getattr(logic, op)
        return values.concatenate([test(a, b) for a, b in _paired_lanes(left, right)])
    return values.compare(op, *unify(left, right))


def connect(op: Literal["and", "or"], operands: Sequence[Operand]) -> Operand:
    masks = [to_mask(operand) for operand in operands]
    if all(mask.dtype.lanes == 1 for mask in masks):
        return logic.all_of(masks) if op == "and" else logic.any_of(masks)
    return reduce(lambda left, right: values.binary(op, *unify(left, right)), masks)


def choose(condition: Operand, then: Operand, otherwise: Operand) -> Operand:
    mask = to_mask(condition)
    lanes = mask.dtype.lanes
    if lanes == 1 and isinstance(then, Exact) and isinstance(otherwise, Exact):
        picked = [logic.choice(mask, a, b) for a, b in _paired_lanes(then, otherwise)]
        return _exact_result(picked, then, otherwise)
    if isinstance(mask, Const) and isinstance(then, float) and isinstance(otherwise, float):
        return then if mask.value else otherwise
    a, b = unify(then, otherwise)
    if lanes > 1:
        a, b = convert(a.dtype.with_lanes(lanes), a), convert(a.dtype.with_lanes(lanes), b)
    return logic.select(mask, a, b)
