"""The arguments that declarations of buffers share: shape, type, strides and offset."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from jittir.ir.buffer import Buffer, Storage
from jittir.ir.dtype import FLOAT32, INT64, DType
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.limits import MAX_RANK
from jittir.script.arrays import check_lanes
from jittir.script.context import UNDEFINED, Context
from jittir.script.expressions import evaluate, read
from jittir.script.operands import (
    exact,
    to_dtype,
    to_index,
    to_items,
    to_string,
)
from jittir.script.source import overlong_statement, syntax_tree

OPTIONS = (
    "dtype data strides elem_offset scope align offset_factor buffer_type axis_separators"
    " byte_strides byte_offset contents layout allocated_addr annotations"
)
"""Those that only guide TVM's code generator are accepted and never read."""

Arguments = dict[str, ast.expr]


@dataclass(frozen=True, slots=True)
class Declaration:
    """A declaration's arguments. Strides and the offset are in bytes."""

    dtype: DType
    shape: tuple[Index, ...]
    strides: tuple[Index, ...] | None = None
    offset: Index = ZERO
    scope: str = "global"

    def over(self, name: str, storage: Storage, offset: Index = ZERO) -> Buffer:
        dtype, shape, strides = self.dtype, self.shape, self.strides
        if dtype.lanes > 1:
            shape = (*shape, as_index(dtype.lanes))
            strides = strides and (*strides, as_index(dtype.itemsize))
        return Buffer(name, dtype.scalar, shape, storage, strides, offset)


def declare_symbol(context: Context, name: str, dtype: DType, node: ast.AST) -> object:
    var = IndexVar(name)
    context.symbols[var] = node
    context.bind(name, exact(var, dtype))
    return context.lookup(name)


def read_layout(context: Context, given: Arguments) -> Declaration:
    if "layout" in given and not (isinstance(given["layout"], ast.Constant)):
        raise context.source.error(given["layout"], "only the default layout is supported")
    dtype = read(context, given["dtype"], to_dtype) if "dtype" in given else FLOAT32
    itemsize = dtype.itemsize * check_lanes(dtype.lanes)
    shape = _extents(context, given["shape"])
    strides, offset = None, ZERO
    for key, unit in (("strides", itemsize), ("byte_strides", 1)):
        if key in given:
            strides = tuple([stride * unit for stride in _extents(context, given[key])])
            if shape and not strides:
                strides = None
            elif len(strides) != len(shape):
                raise context.source.error(given[key], f"expected {len(shape)} strides, got {len(strides)}")
    for key, unit in (("elem_offset", itemsize), ("byte_offset", 1)):
        if key in given:
            offset += _extent(context, evaluate(context, given[key]), given[key]) * unit
    scope = read(context, given["scope"], to_string) if "scope" in given else "global"
    return Declaration(dtype, shape, strides, offset, scope)


def _extents(context: Context, node: ast.expr) -> tuple[Index, ...]:
    items = read(context, node, to_items)
    if len(items) > MAX_RANK:
        raise context.source.error(node, f"a buffer may have at most {MAX_RANK} axes")
    with context.at(node):
        return tuple([_extent(context, item, node) for item in items])


def _extent(context: Context, item: object, node: ast.expr) -> Index:
    """An extent, which may be quoted. The names in a quoted one need no declaration."""
    if not isinstance(item, str):
        return to_index(item)
    try:
        statements = [] if overlong_statement(item) else syntax_tree(item.strip()).body
    except (SyntaxError, MemoryError):
        statements = []
    if len(statements) != 1 or not isinstance(statements[0], ast.Expr):
        raise TypeError(f"{item[:40]!r} is not a size")
    quoted = statements[0].value
    for inner in ast.walk(quoted):
        ast.copy_location(inner, node)

    def invent(name: str) -> object:
        known = context.enclosing(name)
        return declare_symbol(context, name, INT64, node) if known is UNDEFINED else known

    with context.inventing(invent):
        return read(context, quoted, to_index)
