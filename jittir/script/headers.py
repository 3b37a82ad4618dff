"""The headers of blocks and loops: axes, predicates, regions, bounds, and the annotations on them."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Literal, get_args

from jittir.ir import logic
from jittir.ir.dtype import INT32, DType
from jittir.ir.expr import Const, Expr, Load
from jittir.ir.index import ONE, ZERO, Index, IndexVar
from jittir.ir.stmt import (
    NO_ATTRIBUTES,
    PASS,
    Allocate,
    Attribute,
    Attributes,
    Axis,
    Block,
    For,
    Let,
    LoopKind,
    Region,
    Stmt,
)
from jittir.ir.traverse import substitute
from jittir.script.arrays import Array, Pointer
from jittir.script.buffers import region_of
from jittir.script.context import UNDEFINED, Context, Thread, arguments, target_name, target_names
from jittir.script.expressions import evaluate, evaluate_all, read
from jittir.script.operands import (
    Exact,
    describe,
    exact,
    index_type,
    to_condition,
    to_index,
    to_items,
    to_operand,
    to_string,
)
from jittir.script.source import dotted_name
from jittir.script.suite import Suite

AxisKind = Literal["spatial", "reduce", "scan", "opaque"]

_AXIS_KINDS: Mapping[str, AxisKind] = MappingProxyType(
    {"S": "spatial", "R": "reduce", **{kind: kind for kind in get_args(AxisKind)}}
)
_LOOP_KINDS: Mapping[str, LoopKind] = MappingProxyType({kind: kind for kind in get_args(LoopKind)})
DESCRIPTIONS = ("where", "reads", "writes", "block_attr", "sblock_attr")


def declares_axes(context: Context, node: ast.expr) -> bool:
    return (context.callee(node) or "").startswith("axis.")


class BlockHeader:
    """Collects a block's description, whose lines may come anywhere directly inside it."""

    def __init__(self, context: Context, name: str, body: Sequence[ast.stmt]) -> None:
        self.init: Stmt | None = None
        self._context = context
        self._name = name
        self._axes: list[Axis] = []
        self._predicate: Expr = logic.TRUE
        self._regions: dict[str, list[Region]] = {}
        self._annotations = NO_ATTRIBUTES
        # Bind the axes in advance, so that one used before its line gets the compiler's clearer error.
        self._declared_ahead: dict[str, IndexVar] = {}
        for line in body:
            if isinstance(line, ast.Assign) and declares_axes(context, line.value):
                with context.at(line):
                    for axis in target_names(line.targets[0]):
                        if context.lookup(axis) is UNDEFINED:
                            self._declared_ahead[axis] = IndexVar(axis)
                            context.bind(axis, exact(self._declared_ahead[axis], INT32))

    def describe(self, name: str, call: ast.Call) -> None:
        context = self._context
        if name == "where":
            condition = read(context, arguments(call, "predicate")["predicate"], to_condition)
            self._predicate = logic.all_of([self._predicate, condition])
        elif name in ("reads", "writes"):
            regions = self._regions.setdefault(name, [])
            for argument in call.args:
                for item in argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]:
                    array, bounds = region_of(context, item)
                    regions.append(array.region(bounds))
        else:
            self._annotations = read_attributes(context, arguments(call, "attrs")["attrs"], self._annotations)

    def add_axes(self, names: Sequence[str], call: ast.Call) -> None:
        context = self._context
        kind = (context.callee(call) or "").removeprefix("axis.")
        if kind == "remap":
            self._remap(names, arguments(call, "kinds bindings", "dtype"))
            return
        if kind not in _AXIS_KINDS or len(names) != 1:
            raise TypeError(
                "expected `name = T.axis.spatial(domain, binding)`, or reduce, scan, opaque or remap"
            )
        given = arguments(call, "dom binding", "dtype")
        domain, binding = read(context, given["dom"], to_items), evaluate(context, given["binding"])
        if len(domain) not in (1, 2):
            raise TypeError("a domain is an extent or (start, stop)")
        bounds = to_index(domain[0]) if len(domain) == 2 else ZERO, to_index(domain[-1])
        self._add(names[0], _AXIS_KINDS[kind], bounds, to_index(binding), index_type([*domain, binding]))

    def _remap(self, names: Sequence[str], given: Mapping[str, ast.expr]) -> None:
        context = self._context
        kinds, bindings = read(context, given["kinds"], to_string), read(context, given["bindings"], to_items)
        if not len(names) == len(kinds) == len(bindings) or set(kinds) - {"S", "R"}:
            raise TypeError("T.axis.remap needs one letter, S or R, and one loop variable for each name")
        for name, kind, binding in zip(names, kinds, bindings, strict=True):
            var = to_index(binding).atom
            if not isinstance(var, IndexVar) or var not in context.domains:
                raise TypeError("T.axis.remap binds loop variables only; use T.axis.spatial or T.axis.reduce")
            self._add(name, _AXIS_KINDS[kind], context.domains[var], var.index, index_type([binding]))

    def _add(self, name: str, kind: AxisKind, domain: tuple[Index, Index], to: Index, nominal: DType) -> None:
        var = self._declared_ahead.pop(name, None) or IndexVar(name)
        self._axes.append(Axis(var, kind, *domain, to))
        self._context.domains[var] = domain
        self._context.bind(name, exact(var, nominal))

    def finish(self, suite: Suite) -> Stmt:
        """Build the block. In the text, its header and `init` may use what the body binds; in the IR they
        may not. So lets are substituted into them, and the allocations that they use move outside the block.
        """
        inner = {binder.buffer.storage for binder in suite.binders if isinstance(binder, Allocate)}
        read, written = [
            None if regions is None else tuple([r for r in regions if r.buffer.storage not in inner])
            for regions in (self._regions.get("reads"), self._regions.get("writes"))
        ]
        axes = tuple(self._axes)
        header: Stmt = Block(
            self._name, axes, PASS, self._predicate, self.init, read, written, self._annotations
        )
        outside: list[Allocate] = []
        for binder in reversed(suite.binders):
            if isinstance(binder, Let):
                header = substitute(header, {binder.var: binder.value})
            elif isinstance(binder, Allocate) and binder.buffer.storage in header.free | header.writes:
                outside.append(binder)
        assert isinstance(header, Block)
        block: Stmt = replace(header, body=suite.finish(without=outside))
        bound = {item.var for item in (*axes, *suite.binders) if not isinstance(item, Allocate)}
        for allocation in outside:
            buffer = allocation.buffer
            if buffer.free & bound or any(buffer.storage in part.free for part in (*axes, self._predicate)):
                raise TypeError(
                    f"{buffer.name} is needed before the block's body: declare it outside the block"
                )
            block = replace(allocation, body=block)
        return block


def loop_headers(context: Context, node: ast.For) -> list[For]:
    """The loops that `node` opens, outermost first and with empty bodies. Binds their variables."""
    call = node.iter
    name = "serial" if dotted_name(getattr(call, "func", None)) == "range" else context.callee(call)
    if not isinstance(call, ast.Call) or name not in (*_LOOP_KINDS, "grid"):
        kinds = ", ".join(f"T.{kind}" for kind in _LOOP_KINDS)
        raise context.source.error(call, f"a loop must be over range, T.grid or one of {kinds}")
    if name == "grid":
        return _grid(context, target_names(node.target), call)
    return [_loop(context, target_name(node.target), call, _LOOP_KINDS[name])]


def _grid(context: Context, names: list[str], call: ast.Call) -> list[For]:
    extents = evaluate_all(context, call.args)
    if len(extents) == 1:
        extents = to_items(extents[0])
    if call.keywords or len(extents) != len(names):
        raise TypeError(f"T.grid needs one extent for each of its {len(names)} variables, and nothing else")
    loops = []
    for name, extent in zip(names, extents, strict=True):
        bounds = extent if isinstance(extent, tuple) and len(extent) == 2 else (exact(0), extent)
        loop = For(IndexVar(name), to_index(bounds[1]), PASS, to_index(bounds[0]))
        loops.append(_enter(context, loop, list(bounds)))
    return loops


def _loop(context: Context, name: str, call: ast.Call, kind: LoopKind) -> For:
    if kind == "thread_binding":
        given = arguments(call, "start", "stop thread annotations step")
        if "thread" not in given and "stop" not in given:
            raise TypeError('T.thread_binding needs a thread, such as thread="blockIdx.x"')
        if "thread" not in given:
            given["thread"] = given.pop("stop")
    else:
        given = arguments(call, "start", "stop step annotations")
    if "stop" not in given:
        given["stop"] = given.pop("start")
    keys = [key for key in ("start", "stop", "step") if key in given]
    operands = {key: read(context, given[key], to_operand) for key in keys}
    bounds = {"start": ZERO, "step": ONE}
    for key, operand in operands.items():
        with context.at(given[key]):
            bounds[key] = to_index(operand)
    thread = read(context, given["thread"], to_string) if "thread" in given else ""
    notes = NO_ATTRIBUTES
    if "annotations" in given:
        notes = read_attributes(context, given["annotations"], notes)
    loop = For(IndexVar(name), bounds["stop"], PASS, bounds["start"], bounds["step"], kind, thread, notes)
    return _enter(context, loop, list(operands.values()))


def launch_thread(context: Context, call: ast.Call, target: ast.expr | None) -> For:
    """`T.launch_thread(t, n)` after `t = T.env_thread(tag)`, or `t = T.launch_thread(tag, n)`."""
    given = arguments(call, "thread extent")
    thread, extent = evaluate(context, given["thread"]), evaluate(context, given["extent"])
    if isinstance(thread, Thread):
        tag, name = thread.tag, target_name(target or given["thread"])
    else:
        tag, name = to_string(thread), target_name(target) if target else "_"
    loop = For(IndexVar(name), to_index(extent), PASS, kind="thread_binding", thread=tag)
    return _enter(context, loop, [extent])


def _enter(context: Context, loop: For, bounds: list[object]) -> For:
    context.bind(loop.var.name, exact(loop.var, index_type(bounds)))
    context.domains[loop.var] = loop.start, loop.stop
    return loop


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
