"""The lines that describe a block: its axes, predicate, regions and annotations."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Literal

from jittir.ir import logic
from jittir.ir.dtype import INT32, DType
from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index, IndexVar
from jittir.ir.stmt import NO_ATTRIBUTES, PASS, Allocate, Axis, Block, Let, Region, Stmt
from jittir.ir.traverse import substitute
from jittir.script.attributes import read_attributes
from jittir.script.buffers import region_of
from jittir.script.context import UNDEFINED, Context, arguments, target_names
from jittir.script.expressions import evaluate, read
from jittir.script.operands import exact, index_type, to_condition, to_index, to_items, to_string
from jittir.script.suite import Suite

AxisKind = Literal["spatial", "reduce", "scan", "opaque"]

_KINDS: Mapping[str, AxisKind] = MappingProxyType(
    {
        "S": "spatial",
        "R": "reduce",
        "spatial": "spatial",
        "reduce": "reduce",
        "scan": "scan",
        "opaque": "opaque",
    }
)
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
        if kind not in _KINDS or len(names) != 1:
            raise TypeError(
                "expected `name = T.axis.spatial(domain, binding)`, or reduce, scan, opaque or remap"
            )
        given = arguments(call, "dom binding", "dtype")
        domain, binding = read(context, given["dom"], to_items), evaluate(context, given["binding"])
        if len(domain) not in (1, 2):
            raise TypeError("a domain is an extent or (start, stop)")
        bounds = to_index(domain[0]) if len(domain) == 2 else ZERO, to_index(domain[-1])
        self._add(names[0], _KINDS[kind], bounds, to_index(binding), index_type([*domain, binding]))

    def _remap(self, names: Sequence[str], given: Mapping[str, ast.expr]) -> None:
        context = self._context
        kinds, bindings = read(context, given["kinds"], to_string), read(context, given["bindings"], to_items)
        if not len(names) == len(kinds) == len(bindings) or set(kinds) - {"S", "R"}:
            raise TypeError("T.axis.remap needs one letter, S or R, and one loop variable for each name")
        for name, kind, binding in zip(names, kinds, bindings, strict=True):
            var = to_index(binding).atom
            if not isinstance(var, IndexVar) or var not in context.domains:
                raise TypeError("T.axis.remap binds loop variables only; use T.axis.spatial or T.axis.reduce")
            self._add(name, _KINDS[kind], context.domains[var], var.index, index_type([binding]))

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
