"""Every way to declare a buffer: parameters, allocations, views and windows."""

from __future__ import annotations

import ast
import struct
from dataclasses import dataclass, replace
from typing import Literal

from jittir.ir.buffer import Buffer, Storage
from jittir.ir.dtype import FLOAT32, INT64, DType
from jittir.ir.expr import Const
from jittir.ir.index import ZERO, Index, IndexVar, as_index, product
from jittir.ir.node import Trait
from jittir.ir.printer.literals import FLOAT_FORMATS
from jittir.ir.stmt import PASS, Allocate
from jittir.limits import MAX_RANK
from jittir.script.arrays import Array, Pointer, Slice, check_lanes
from jittir.script.context import UNDEFINED, Context, Handle, arguments
from jittir.script.expressions import evaluate, evaluate_all, read
from jittir.script.operands import (
    convert,
    describe,
    exact,
    to_condition,
    to_dtype,
    to_index,
    to_items,
    to_operand,
    to_string,
)
from jittir.script.source import overlong_statement, syntax_tree
from jittir.script.suite import Suite

OPTIONS = (
    "dtype data strides elem_offset scope align offset_factor buffer_type axis_separators"
    " byte_strides byte_offset contents layout allocated_addr annotations"
)
"""The keywords of a declaration. Those that only guide TVM's code generator are accepted and ignored."""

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
    if "layout" in given and not isinstance(given["layout"], ast.Constant):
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

    def resolve(name: str) -> object:
        known = context.enclosing(name)
        return declare_symbol(context, name, INT64, node) if known is UNDEFINED else known

    with context.resolving_undefined(resolve):
        return read(context, quoted, to_index)


_ALLOCATORS = ("alloc_buffer", "sblock_alloc_buffer", "alloc_local", "alloc_shared")
_DECLARERS = ("Buffer", "buffer", "decl_buffer", "buffer_decl")
DECLARATIONS = (*_ALLOCATORS, *_DECLARERS, "allocate", "allocate_const", "match_buffer")

Contents = bytes | Literal["zeros", "unset"]


def parameter(context: Context, name: str, layout: Declaration) -> Array:
    """An argument starts at its first element, so a symbolic `elem_offset` is 0."""
    offset = layout.offset
    for var in offset.terms:
        if not isinstance(var, IndexVar) or var not in context.symbols:
            raise TypeError("the elem_offset of a parameter must be a constant or a declared symbol")
        context.bind(var.name, exact(0, INT64))
    buffer = layout.over(name, Storage(name, layout.scope))
    if buffer.traits & Trait.LOAD:
        raise TypeError("the shape of a parameter cannot read memory")
    if any((extent.value or 0) < 0 for extent in buffer.shape):
        raise TypeError("the shape of a parameter cannot be negative")
    context.owners[buffer.storage] = buffer
    return Array.whole(buffer, layout.dtype.lanes, as_index(-offset.constant))


def is_declaration(context: Context, node: ast.expr | None) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name(owner), "view")):
            return isinstance(context.lookup(owner), Array)
    return context.callee(node) in DECLARATIONS


def declare(context: Context, suite: Suite, name: str, call: ast.Call) -> Array:
    kind = context.callee(call)
    if kind is None:
        return _reshaped(context, suite, name, call)
    if kind == "match_buffer":
        return _match(context, suite, name, arguments(call, "source", "shape " + OPTIONS))
    if kind == "allocate":
        given = arguments(call, "extents dtype", "scope condition annotations")
        if "condition" in given:
            read(context, given["condition"], to_condition)
        given["shape"] = given["extents"]
    elif kind == "allocate_const":
        given = arguments(call, "data dtype extents", "annotations")
        given |= {"shape": given["extents"], "contents": given.pop("data")}
    else:
        given = arguments(call, "shape", OPTIONS)
    layout = read_layout(context, given)
    if kind in ("alloc_local", "alloc_shared"):
        layout = replace(layout, scope=kind.removeprefix("alloc_"))
    if "data" in given:
        return _view(context, suite, name, layout, evaluate(context, given["data"]))
    contents = _contents(context, given["contents"], layout) if "contents" in given else "zeros"
    return allocate(context, suite, name, layout, contents)


def allocate(context: Context, suite: Suite, name: str, layout: Declaration, contents: Contents) -> Array:
    layout = _without_loads(suite, name, layout)
    storage = Storage(name, layout.scope)
    buffer = owner = layout.over(name, storage, layout.offset)
    if buffer.strides is not None or buffer.offset != ZERO:
        # Allocations are dense, so allocate enough to reach the last element, and make this a view of it.
        last = buffer.byte_offset([extent - 1 for extent in buffer.shape])
        owner = Buffer(f"{name}_data", buffer.dtype, (last // buffer.dtype.itemsize + 1,), storage)
    context.owners[storage] = owner
    if isinstance(contents, bytes):
        context.constant_storage.add(storage)
    suite.open(Allocate(owner, PASS, contents))
    return Array.whole(buffer, layout.dtype.lanes)


def _without_loads(suite: Suite, name: str, layout: Declaration) -> Declaration:
    """A shape, stride or offset may not read memory, so bind any that does to a variable first."""
    shape = suite.snapshot(f"{name}_extent", layout.shape)
    strides = layout.strides and suite.snapshot(f"{name}_stride", layout.strides)
    [offset] = suite.snapshot(f"{name}_offset", [layout.offset])
    return replace(layout, shape=shape, strides=strides, offset=offset)


def _contents(context: Context, node: ast.expr, layout: Declaration) -> Contents:
    given, dtype = evaluate(context, node), layout.dtype.scalar
    if given == "unset":
        return "unset"
    if isinstance(given, tuple):
        given = b"".join([_packed(dtype, item) for item in given])
    size = (product(layout.shape) * (dtype.itemsize * layout.dtype.lanes)).value
    if not isinstance(given, bytes) or len(given) != size or layout.strides or layout.offset != ZERO:
        raise context.source.error(node, "constant data must fill a dense buffer of constant shape exactly")
    return given


def _packed(dtype: DType, item: object) -> bytes:
    number = convert(dtype, to_operand(item))
    if not isinstance(number, Const):
        raise TypeError(f"constant data must be numbers of type {dtype}")
    if dtype.kind == "float":
        return struct.pack(FLOAT_FORMATS[dtype.bits], number.value)
    return int(number.value).to_bytes(dtype.itemsize, "little", signed=dtype.kind == "int")


def _view(context: Context, suite: Suite, name: str, layout: Declaration, data: object) -> Array:
    if isinstance(data, Handle) and data.array is None:
        data.array = parameter(context, name, layout)
        return data.array
    data = data.array if isinstance(data, Handle) else data
    pointer = data.data if isinstance(data, Array) else data
    if not isinstance(pointer, Pointer):
        raise TypeError(f"data= takes the data of another buffer, not {describe(data)}")
    layout = _without_loads(suite, name, layout)
    buffer = layout.over(name, pointer.storage, pointer.offset + layout.offset)
    owner = context.owners[pointer.storage]
    same = replace(buffer, name=owner.name) == owner
    return Array.whole(owner if same else buffer, layout.dtype.lanes, pointer.offset)


def _reshaped(context: Context, suite: Suite, name: str, call: ast.Call) -> Array:
    """`A.view(4, 6)` or `A.view("int32")`."""
    source = evaluate(context, call.func.value) if isinstance(call.func, ast.Attribute) else None
    if not isinstance(source, Array) or call.keywords:
        raise TypeError("view takes a shape or a dtype")
    dtype, shape = source.dtype, source.shape
    match evaluate_all(context, call.args):
        case [str(new_name)]:
            dtype = to_dtype(new_name)
            before, after = source.dtype.bits * source.lanes, dtype.bits * dtype.lanes
            if not shape and before != after:
                raise TypeError(f"cannot view one {source.dtype} as {dtype}")
            shape = (*shape[:-1], *[extent * before // after for extent in shape[-1:]])
        case [tuple(extents)] | extents:
            shape = tuple([to_index(extent) for extent in extents])
            if len(shape) > MAX_RANK or any((extent.value or 0) < 0 for extent in shape):
                raise TypeError(f"a view needs at most {MAX_RANK} extents, none of them negative")
    return _view(context, suite, name, Declaration(dtype, shape, offset=source.byte_offset), source)


def region_of(context: Context, node: ast.expr) -> tuple[Array, list[tuple[Index, Index]]]:
    """`A[i, 0:4]` or `A`, as a buffer and the bounds of its axes."""
    array = evaluate(context, node.value if isinstance(node, ast.Subscript) else node)
    with context.at(node):
        if not isinstance(array, Array):
            raise TypeError(f"expected a region of a buffer, got {describe(array)}")
        if isinstance(node, ast.Subscript):
            return array, array.bounds(read(context, node.slice, to_items))
        return array, array.bounds([Slice(None, None, None)] * len(array.shape))


def _match(context: Context, suite: Suite, name: str, given: Arguments) -> Array:
    source = given["source"]
    if isinstance(source, ast.Name) and isinstance(handle := context.lookup(source.id), Handle):
        if handle.array is not None or "shape" not in given:
            raise TypeError(f"{handle.name} needs exactly one T.match_buffer, with a shape")
        handle.array = parameter(context, name, read_layout(context, given))
        return handle.array
    if any(isinstance(part, ast.Slice) and part.step for part in ast.walk(source)):
        raise TypeError("a matched region cannot have a step")
    array, bounds = region_of(context, source)
    starts = suite.snapshot(f"{name}_start", [start for start, _ in bounds])
    extents = suite.snapshot(f"{name}_extent", [stop - start for start, stop in bounds])
    if "shape" not in given:
        return array.window(starts, extents)
    layout = read_layout(context, given)
    dropped = len(extents) - len(layout.shape)
    if "dtype" in given and layout.dtype != array.dtype:
        raise TypeError(f"cannot match a region of {array.dtype} as {layout.dtype}")
    pairs = list(zip([as_index(1)] * dropped + list(layout.shape), extents, strict=False))
    if dropped < 0 or any((declared - actual).value for declared, actual in pairs):
        raise TypeError("the shape does not match the region")
    window = array.window(starts, extents[dropped:])
    itemsize = array.dtype.itemsize * array.lanes
    pairs += zip([stride // itemsize for stride in layout.strides or ()], window.strides, strict=False)
    pairs.append((layout.offset // itemsize, window.byte_offset // itemsize))
    in_signature = {var for owner in context.owners.values() for var in owner.free}
    for declared, actual in pairs:
        var = declared.atom
        if isinstance(var, IndexVar) and var in context.symbols and var not in in_signature:
            context.bind(var.name, exact(actual, INT64))
    return window
