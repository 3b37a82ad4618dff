"""The dictionaries that annotate functions, loops and blocks."""

from __future__ import annotations

import ast

from jittir.ir.expr import Const, Load
from jittir.ir.stmt import Attribute, Attributes
from jittir.script.arrays import Array, Pointer
from jittir.script.context import Context
from jittir.script.expressions import evaluate, read
from jittir.script.operands import Exact, describe, to_string


def read_attributes(context: Context, node: ast.expr, earlier: Attributes) -> Attributes:
    found = _attribute(context, node)
    if not isinstance(found, Attributes):
        raise context.source.error(node, "expected a dictionary")
    return Attributes(tuple(dict([*earlier.entries, *found.entries]).items()))


def _attribute(context: Context, node: ast.expr) -> Attribute:
    match node:
        case ast.Dict(keys, items):
            entries = {}
            for key, item in zip(keys, items, strict=True):
                if key is None:
                    raise context.source.error(item, "`**` is not supported")
                entries[read(context, key, to_string)] = _attribute(context, item)
            return Attributes(tuple(entries.items()))
        case ast.List(items) | ast.Tuple(items):
            return tuple([_attribute(context, item) for item in items])
        case ast.Call(args=[description, *_]) if context.callee(node) == "target":
            return _attribute(context, description)
        case ast.Call() if context.callee(node) in ("index_map", "comm_reducer", "iter_var"):
            # These hold code for TVM's scheduler, which means nothing to a run.
            return ast.unparse(node)
        case ast.Subscript(ast.Subscript(ast.Name("metadata"))):
            # An object that TVM left out of the text.
            return ast.unparse(node)
    with context.at(node):
        return _plain(context, evaluate(context, node))


def _plain(context: Context, meaning: object) -> Attribute:
    context.spend(16)
    match meaning:
        case str() | float() | None:
            return meaning
        case Const(dtype, value):
            return bool(value) if dtype.kind == "bool" else value
        case Exact():
            return repr(meaning.lanes[0]) if meaning.constant is None else meaning.constant
        case Array(buffer) | Load(buffer):
            # Only TVM's scheduler reads such a hint, so the name is enough.
            return buffer.name
        case Pointer(storage):
            return storage.name
        case tuple():
            return tuple([_plain(context, item) for item in meaning])
    raise TypeError(f"an annotation must be plain data, not {describe(meaning)}")
