"""Integer arithmetic: the ops of the arith, index and affine dialects that compute sizes and offsets.

An integer of any width is an `Index` that holds its signed value, so a true `i1` is -1. Constants and narrow
types wrap as in MLIR. An `Index` cannot wrap at 64 bits, so there a value that grows too large is an error.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import reduce

from jittir.ir.index import Index, as_index
from jittir.ir.logic import all_of, choice, eq, ge, gt, le, lt, maximum, minimum, ne, trunc_div
from jittir.mlir.scope import Scope
from jittir.mlir.syntax import AffineMap, Op
from jittir.mlir.types import BOOL, INDEX, Type

_MAX_MAGNITUDE = 2**62
"""Of a computed 64-bit value. It leaves room for the check itself to be made in 64 bits."""

_COMPARISONS = {"eq": eq, "ne": ne, "lt": lt, "le": le, "gt": gt, "ge": ge}
_DIVISIONS: dict[str, Callable[[Index, Index], Index]] = {
    "divs": trunc_div,
    "rems": lambda left, right: left - trunc_div(left, right) * right,
    **dict.fromkeys(("divu", "floordivs", "floordiv"), operator.floordiv),
    **dict.fromkeys(("remu", "mod"), operator.mod),
    **dict.fromkeys(("ceildivs", "ceildivu", "ceildiv"), lambda left, right: -(-left // right)),
}


def compute(scope: Scope, op: Op) -> tuple[Index, Type]:
    """The result of `op`, and its type."""
    # Without their final i, the arith dialect's names are those of the index dialect.
    name = op.name.text.partition(".")[2].removesuffix("i")
    if op.map:
        results = _apply_map(scope, op.map, [scope.index(x) for x in op.lists["dims"] + op.lists["symbols"]])
        if not results or (name == "apply" and len(results) > 1):
            raise scope.error(f"the map cannot have {len(results)} results")
        return reduce(minimum if name == "min" else maximum, results), INDEX
    type_ = op.types.get("operands", INDEX)
    for each in op.types.values():
        if not each.is_integer:
            raise scope.error(f"only indices and signless integers are supported, not {each}")
    operands = [scope.index(token, type_) for role, token in op.operands.items() if role != "condition"]
    predicate = op.literal.text if op.literal else ""
    if name.endswith("u") or predicate.startswith("u"):
        operands = [_unsigned(scope, operand, type_) for operand in operands]
    if target := op.types.get("result"):
        keeps_value = target.bits >= type_.bits and not name.endswith("u")
        return (operands[0] if keeps_value else wrapped(scope, operands[0], target)), target
    if name == "select":
        return choice(lt(scope.index(op.operands["condition"], BOOL), 0), *operands), type_
    if name == "cmp":
        if not re.fullmatch("eq|ne|[su][lg][te]", predicate):
            raise scope.error(f"{predicate[:40]!r} is no comparison of integers", op.literal)
        return choice(_COMPARISONS[predicate[-2:]](*operands), -1, 0), BOOL
    return wrapped(scope, _binary(scope, name, type_, *operands), type_), type_


def wrapped(scope: Scope, value: Index, type_: Type) -> Index:
    """The signed value of the low bits of `value`."""
    half = 1 << type_.bits - 1
    if type_.bits < 64 or not value.terms:
        return (value + half) % (2 * half) - half
    is_small = all_of([ge(value, -_MAX_MAGNITUDE), le(value, _MAX_MAGNITUDE)])
    scope.require(is_small, "the result overflows: it must lie between -2**62 and 2**62")
    return value


def _without_wrapping(value: Index, type_: Type) -> Index:
    """The same low bits, without the terms that `wrapped` added. Multiplied out, those would overflow."""
    return Index(value.constant, {atom: k for atom, k in value.terms.items() if k % 2**type_.bits})


def _unsigned(scope: Scope, value: Index, type_: Type) -> Index:
    if type_.bits < 64 or not value.terms:
        return value % (1 << type_.bits)
    scope.require(ge(value, 0), "an unsigned operand must be at least 0, got ", value)
    return value


def _binary(scope: Scope, name: str, type_: Type, left: Index, right: Index) -> Index:
    if name in _DIVISIONS:
        scope.require(ne(right, 0), "division by zero")
        # The shapes of the results are computed before that check runs, so they must not divide by zero.
        return _DIVISIONS[name](left, choice(eq(right, 0), 1, right))
    match name:
        case "add" | "sub":
            return left + right if name == "add" else left - right
        case "mul":
            factors = [_without_wrapping(factor, type_) for factor in (left, right)]
            return scope.product(factors) if left.terms or right.terms else left * right
        case "mins" | "minu" | "maxs" | "maxu":
            return (minimum if name.startswith("min") else maximum)(left, right)
        case "shl" | "shrs" | "shru":
            if right.value is None or not 0 <= right.value < type_.bits:
                raise scope.error(f"the amount of a shift must be a constant below {type_.bits}")
            return left * (1 << right.value) if name == "shl" else left // (1 << right.value)
    if type_ != BOOL:
        raise scope.error(f"only i1 is supported, not {type_}")
    return left + right if name == "xor" else (maximum if name == "and" else minimum)(left, right)


def _apply_map(scope: Scope, affine_map: AffineMap, operands: list[Index]) -> list[Index]:
    if len(operands) != len(affine_map.variables):
        raise scope.error(f"the map takes {len(affine_map.variables)} operands, got {len(operands)}")
    variables = dict(zip(affine_map.variables, operands, strict=True))
    stack: list[Index] = []
    for item in affine_map.postfix:
        if isinstance(item, int) or item in variables:
            stack.append(as_index(item) if isinstance(item, int) else variables[item])
            continue
        right, left = stack.pop(), stack.pop()
        if item in _DIVISIONS:
            scope.require(ge(right, 1), "a divisor must be at least 1, got ", right)
        stack.append(_binary(scope, {"+": "add", "-": "sub", "*": "mul"}.get(item, item), INDEX, left, right))
    return [wrapped(scope, result, INDEX) for result in stack]
