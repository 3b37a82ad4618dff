"""Spell out what jittir promises and TVM does not, so that TVM computes the same result.

TVM trusts regions and loop kinds, evaluates both sides of `and`, leaves fresh memory undefined,
forgets NaN when it negates a comparison, and only counts upward. It also leaves some arithmetic undefined,
or defines it differently.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from jittir.errors import CompileError
from jittir.ir import logic, values
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import FLOAT64, INT32, INT64, DType
from jittir.ir.expr import (
    And,
    Binary,
    Cast,
    Compare,
    Const,
    Expr,
    Likely,
    Load,
    Or,
    Select,
    Shuffle,
    Unary,
    Undef,
)
from jittir.ir.index import ONE, ZERO, Index, IndexVar, as_index, ceil_div, coefficient_of
from jittir.ir.node import Node, Trait
from jittir.ir.printer.literals import elements
from jittir.ir.stmt import Allocate, Block, For, Stmt, Store, loop_nest, seq, statements_of
from jittir.ir.traverse import map_substatements, rewrite, substitute, walk

_FLOAT16 = DType("float", 16)
_NATIVE_IN_FLOAT16 = ("add", "sub", "mul", "div", "neg", "abs", "floor", "ceil", "trunc", "rint", "sqrt")
"""TVM calls the C library for most other functions, and that has none for float16."""


def explicit_for_tvm(body: Stmt) -> Stmt:
    return _one_parallel_level(rewrite(body, _rule), inside=False)


def _rule(node: Node) -> Node | None:
    match node:
        case Likely(condition):
            return condition
        case Undef(dtype):
            return values.const(dtype, 0)
        case And(operands) | Or(operands) if any(o.traits & (Trait.LOAD | Trait.TRAP) for o in operands[1:]):
            return _short_circuit(operands, isinstance(node, And))
        case Compare("ne", a, b) | Unary("invert", Compare(_, a, b)) if a.dtype.kind == "float":
            return Binary("or", Binary("or", Unary("isnan", a), Unary("isnan", b)), node)
        case Unary() | Binary() | Compare() | Cast():
            return _defined_in_tvm(node)
        case Store(streaming=True):
            return replace(node, streaming=False)
        case Block():
            return replace(node, regions_read=None, regions_written=None)
        case For():
            loop = _counting_up(node)
            return loop if _kind_is_safe(loop) else replace(loop, kind="serial")
        case Allocate(buffer, body, contents):
            return Allocate(buffer, seq([_fill(buffer, body, contents), body]), "unset")
    return None


def _short_circuit(operands: tuple[Expr, ...], is_and: bool) -> Expr:
    result = operands[-1]
    for operand in reversed(operands[:-1]):
        result = Select(operand, result, logic.FALSE) if is_and else Select(operand, logic.TRUE, result)
    return result


def _counting_up(loop: For) -> For:
    step = loop.step.value
    if not step:
        raise CompileError(f"TVM cannot express the loop over {loop.var.name}: its step may be 0 or negative")
    if step > 0:
        return loop
    body = substitute(loop.body, {loop.var: loop.start + loop.var.index * step})
    return replace(loop, start=ZERO, stop=ceil_div(loop.start - loop.stop, -step), step=ONE, body=body)


def _kind_is_safe(loop: For) -> bool:
    if loop.kind in ("serial", "thread_binding"):
        return True
    if loop.body.traits & Trait.JUMP or not loop.is_normal:
        return False
    if loop.kind != "parallel" and (loop.stop.value or 0) < 1:
        return False
    if loop.kind == "vectorized" and loop.body.traits & (Trait.LOOP | Trait.VECTOR | Trait.TRAP):
        return False
    return loop.kind == "unroll" or _iterations_are_independent(loop)


def _iterations_are_independent(loop: For) -> bool:
    """Whether each written buffer has an axis whose index differs in every iteration."""
    accesses = [node for node in walk(rewrite(loop.body, _bind_axes)) if isinstance(node, Load | Store)]
    outer = loop.free | {loop.var}

    def varies_linearly(index: Index) -> bool:
        step = coefficient_of(index, loop.var)
        return bool(step and step.value) and index.free <= outer and not index.traits & Trait.LOAD

    for storage in loop.writes:
        group = [access for access in accesses if access.buffer.storage is storage]
        if len({access.buffer for access in group}) > 1:
            return False
        axes = list(zip(*[access.indices for access in group], strict=True))
        if any(access.traits & Trait.VECTOR for access in group):
            axes = axes[:-1]
        if not any(len(set(axis)) == 1 and varies_linearly(axis[0]) for axis in axes):
            return False
    return True


def _bind_axes(node: Node) -> Node | None:
    if not isinstance(node, Block):
        return None
    inside = seq([node.init, node.body]) if node.init else node.body
    return Block("", (), substitute(inside, {axis.var: axis.binding for axis in node.axes}), node.predicate)


def _one_parallel_level(stmt: Stmt, inside: bool) -> Stmt:
    if isinstance(stmt, For) and stmt.kind == "parallel":
        stmt, inside = replace(stmt, kind="serial") if inside else stmt, True
    return map_substatements(stmt, lambda inner: _one_parallel_level(inner, inside))


def _fill(buffer: Buffer, body: Stmt, contents: bytes | str) -> Stmt:
    if isinstance(contents, bytes):
        points = product(*[range(extent.constant) for extent in buffer.shape])
        stores = zip(points, elements(contents, buffer.dtype), strict=False)
        return seq([Store(buffer, tuple([as_index(i) for i in point]), value) for point, value in stores])
    if contents == "unset" or _starts_by_covering(body, buffer):
        return seq([])
    variables = [IndexVar("z") for _ in buffer.shape]
    zero = Store(buffer, tuple([var.index for var in variables]), values.const(buffer.dtype, 0))
    return loop_nest(variables, buffer.shape, zero)


def _starts_by_covering(stmt: Stmt, buffer: Buffer) -> bool:
    """Whether the first statement to touch `buffer` writes every element, before it reads any."""
    extents: dict[Index, Index] = {}
    while True:
        touching = [s for s in statements_of(stmt) if buffer.storage in s.free | s.writes]
        if not touching or stmt.traits & Trait.JUMP:
            return not touching
        match stmt := touching[0]:
            case Allocate():
                stmt = stmt.body
            case For() if stmt.is_normal:
                extents[stmt.var.index] = stmt.stop
                stmt = stmt.body
            case Block() if stmt.predicate == logic.TRUE:
                reducing = [axis for axis in stmt.axes if axis.kind == "reduce"]
                if any(axis.start != ZERO or axis.binding not in extents for axis in reducing):
                    return False
                stmt = substitute(stmt.init or stmt.body, {axis.var: axis.binding for axis in stmt.axes})
            case Store(target, indices) if target == buffer and buffer.storage not in stmt.free:
                others_run = all((n.value or 0) > 0 for i, n in extents.items() if i not in indices)
                spans = tuple([ONE if index == ZERO else extents.pop(index, None) for index in indices])
                return others_run and spans == buffer.shape
            case _:
                return False


def _defined_in_tvm(node: Unary | Binary | Compare | Cast) -> Expr:
    dtype = node.dtype
    match node:
        case Unary("round", x):
            # TVM rounds halves to even. Adding its fraction to a half moves it away from zero.
            fraction = Binary("sub", x, Unary("trunc", x))
            is_half = Compare("eq", Unary("abs", fraction), values.const(dtype, 0.5))
            return Select(is_half, Binary("add", x, fraction), Unary("rint", x))
        case Binary("min" | "max" as op, a, b) if dtype.kind == "bool":
            return Binary("and" if op == "min" else "or", a, b)
        case Compare(test, a, b) if a.dtype.kind == "bool":
            return Compare(test, *[Cast(INT32.with_lanes(dtype.lanes), side) for side in (a, b)])
        case Binary("min" | "max", a, b) if dtype.kind == "float":
            return Select(Unary("isnan", a), a, Select(Unary("isnan", b), b, node))
        case Binary("shl" | "shr" as op, x, count) if not _is_constant_in(count, 0, dtype.bits - 1):
            last = values.const(dtype, dtype.bits - 1)
            is_filled_with_sign = op == "shr" and dtype.kind == "int"
            shifted_out = Binary(op, x, last) if is_filled_with_sign else values.const(dtype, 0)
            low_bits = Binary("and", count, last)
            return Select(Compare("eq", count, low_bits), Binary(op, x, low_bits), shifted_out)
        case Binary("floordiv" | "truncdiv" | "floormod" | "truncmod" as op, x, divisor) if (
            dtype.kind == "int" and not _is_constant_in(divisor, 1, dtype.limits[1])
        ):
            # The processor traps on the least value divided by -1.
            is_minus_one = Compare("eq", divisor, values.const(dtype, -1))
            result = Binary(op, x, Select(is_minus_one, values.const(dtype, 1), divisor))
            return Select(is_minus_one, _defined_in_tvm(Unary("neg", result)), result)
        case Unary("neg", x) if dtype.is_integer:
            signed = dtype._replace(kind="int")
            negated = Binary("sub", values.const(signed, 0), values.cast(signed, x))
            return values.cast(dtype, _defined_in_tvm(negated))
        case Binary("add" | "sub" | "mul" as op, a, b) if dtype.is_integer and dtype.bits == 32:
            # TVM assumes that integers of 32 bits or more never overflow, so compute where these cannot.
            wide = DType(dtype.kind if op == "mul" else "int", 64, dtype.lanes)
            return Cast(dtype, Binary(op, values.cast(wide, a), values.cast(wide, b)))
        case Unary("abs", x) if dtype.kind == "int":
            return Select(Compare("lt", x, values.const(dtype, 0)), _defined_in_tvm(Unary("neg", x)), x)
        case Unary(function, x) if dtype.scalar == _FLOAT16 and function not in _NATIVE_IN_FLOAT16:
            return Cast(dtype, Unary(function, Cast(dtype._replace(bits=32), x)))
        case Binary(op, a, b) if dtype.scalar == _FLOAT16 and op not in _NATIVE_IN_FLOAT16:
            return Cast(dtype, Binary(op, Cast(dtype._replace(bits=32), a), Cast(dtype._replace(bits=32), b)))
        case Unary("clz", x):
            # TVM counts only in int32 and int64, and not for 0.
            wide = DType("int", max(dtype.bits, 32), dtype.lanes)
            bits = values.cast(wide, values.cast(dtype._replace(kind="uint"), x))
            count = Binary("sub", Unary("clz", bits), values.const(wide, wide.bits - dtype.bits))
            is_zero = Compare("eq", bits, values.const(wide, 0))
            return values.cast(dtype, Select(is_zero, values.const(wide, dtype.bits), count))
        case Cast(_, x) if dtype.is_integer and isinstance(x, Expr) and x.dtype.kind == "float":
            return _saturated(dtype, values.cast(FLOAT64.with_lanes(dtype.lanes), x))
    return node


def _is_constant_in(node: Expr, low: int, high: int) -> bool:
    parts = node.parts if isinstance(node, Shuffle) else (node,)
    return all(isinstance(part, Const) and low <= part.value <= high for part in parts)


def _saturated(dtype: DType, x: Expr) -> Expr:
    """The float64 `x` as an integer, by the rule of `Cast`. In TVM one out of range is undefined."""

    def clamped(through: DType) -> Expr:
        (low, high), through = through.limits, through.with_lanes(dtype.lanes)
        inside = Select(Unary("isnan", x), values.const(through, 0), Cast(through, x))
        below = Select(Compare("le", x, values.const(x.dtype, low)), values.const(through, low), inside)
        above = Compare("ge", x, values.const(x.dtype, high))
        return values.cast(dtype, Select(above, values.const(through, high), below))

    if dtype.kind == "uint" and dtype.bits == 64:
        return Select(Compare("lt", x, values.const(x.dtype, 0)), clamped(INT64), clamped(dtype.scalar))
    return clamped(INT32 if dtype.limits[1] <= INT32.limits[1] else INT64)
