"""Makes loops start at 0 and step by 1, and turns `T.init` into a guarded store.

    for i in range(3, 12, 2):         for i in range(5):
        B[i] = A[i]              ->       B[2 * i + 3] = A[2 * i + 3]

Afterwards no loop bound reads memory or can trap: one that did is bound by a let first. Lets that
merely name an index or a condition are gone, so that every pass sees what they stand for. An access
through a view of a strided parameter names the parameter itself, so it cannot reach the gaps in between.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from math import inf

from jittir.analysis.canonical import normalized
from jittir.analysis.sequence import flatten, unflatten
from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope, may_trap
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ONE, ZERO, Checked, FloorDiv, Index, IndexVar, as_index, coefficient_of
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import PASS, Assert, Assume, For, Let, Seq, Stmt, Store, seq
from jittir.ir.traverse import loads_of, replace_nodes, rewrite, walk, walk_statements
from jittir.options import Options


def normalize(func: PrimFunc, options: Options) -> PrimFunc:
    body = normalized(_with_named_sizes(func), _as_assertion if options.check_assumptions else None)
    strided = {buffer.storage: buffer for buffer in func.buffers if buffer.strides is not None}

    def through_owner(node: Node) -> Node | None:
        if not isinstance(node, Load | Store):
            return None
        view, owner = node.buffer, strided.get(node.buffer.storage, node.buffer)
        if owner == view or owner.dtype != view.dtype or not owner.shape:
            return None
        lanes = (node if isinstance(node, Load) else node.value).dtype.lanes
        if lanes > 1 and owner.byte_strides[-1].value != owner.dtype.itemsize:
            return None
        return replace(node, buffer=owner, indices=_indices_at(owner, view.byte_offset(node.indices)))

    return func.with_body(rewrite(body, through_owner) if strided else body)


def _with_named_sizes(func: PrimFunc) -> Stmt:
    """Binds each size such as `256 * w // h` once, after the leading assertions that make it safe.

    A let before every loop over it would take the nests apart, and hide that a loop covers a whole axis.
    """
    stops = [stmt.stop for stmt in walk_statements(func.body) if isinstance(stmt, For)]
    quotients = {
        node: None
        for stop in stops
        for node in walk(stop, Trait.TRAP)
        if isinstance(node, FloorDiv) and node.divisor.terms and not node.traits & Trait.LOAD
    }
    if not quotients:
        return func.body
    allocations, statements = flatten(func.body)
    checks = list(takewhile(lambda s: isinstance(s, Assert) and not s.traits & Trait.LOAD, statements))
    facts = children_in_scope(Seq((*checks, PASS)), Facts.at_entry(func))[-1][1]
    safe = [each for each in quotients if each.free <= func.body.free and not may_trap(each, facts)]
    sizes = {quotient: IndexVar("size") for quotient in safe}
    if not sizes:
        return func.body
    names = {quotient: size.index for quotient, size in sizes.items()}
    body = unflatten(allocations, statements[len(checks) :])
    body = replace_nodes(body, {**names, **{buffer: buffer for buffer in func.buffers}})
    for quotient, size in sizes.items():
        body = Let(size, as_index(quotient), body)
    return seq([*checks, body])


def _indices_at(owner: Buffer, offset: Index) -> tuple[Index, ...]:
    """The indices of the element that starts `offset` bytes into `owner`. They raise if there is none."""
    indices = [ZERO] * len(owner.shape)
    has_symbols = any(stride.free & offset.free for stride in owner.byte_strides)
    # Divide by the largest stride first. A symbolic one is taken to be larger than any constant.
    for axis, stride in sorted(enumerate(owner.byte_strides), key=lambda pair: -abs(pair[1].value or inf)):
        indices[axis] = ZERO if stride == ZERO else _multiples(stride, offset, has_symbols)
        offset -= indices[axis] * stride
    if offset != ZERO:
        indices[-1] += as_index(Checked(offset, ONE, f"the bytes past an element of {owner.name}"))
    return tuple(indices)


def _multiples(stride: Index, offset: Index, has_symbols: bool) -> Index:
    """How many strides `offset` holds. Where a stride is a symbol, that is the symbol's coefficient.

    An offset without `has_symbols` was computed for particular strides, and must be divided at run time.
    """
    match list(stride.terms.items()):
        case [(IndexVar() as symbol, scale)] if not stride.constant and has_symbols:
            if coefficient := coefficient_of(offset, symbol):
                return coefficient // scale
    return offset // stride


def _as_assertion(assumption: Assume) -> Assert:
    """The message names the first element that the assumption reads, or else its variables."""
    message: list[str | Index] = []
    for node in loads_of(assumption.condition):
        if not any(index.traits & Trait.MAY_FAIL for index in node.indices):
            separated = [part for index in node.indices for part in (", ", index)]
            message = [f" at {node.buffer.name}[", *separated[1:], "]"]
            break
    else:
        for var in [node for node in walk(assumption.condition) if isinstance(node, IndexVar)]:
            message += [f"{', ' if message else ' for '}{var.name} = ", var.index]
    return Assert(assumption.condition, ("an assumption is false", *message))
