"""Spell out what jittir promises and TVM does not, so that TVM computes the same result.

TVM trusts regions and loop kinds, evaluates both sides of `and`, leaves fresh memory undefined,
forgets NaN when it negates a comparison, and only counts upward.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from jittir.errors import CompileError
from jittir.ir import logic, values
from jittir.ir.buffer import Buffer
from jittir.ir.expr import And, Binary, Cast, Compare, Expr, Likely, Load, Or, Select, Unary, Undef
from jittir.ir.index import ONE, ZERO, Index, IndexVar, as_index, ceil_div, coefficient_of
from jittir.ir.node import Node, Trait
from jittir.ir.printer.literals import elements
from jittir.ir.printer.tvm_arithmetic import defined_in_tvm
from jittir.ir.stmt import Allocate, Block, For, Stmt, Store, loop_nest, seq, statements_of
from jittir.ir.traverse import map_substatements, rewrite, substitute, walk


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
            return defined_in_tvm(node)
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
