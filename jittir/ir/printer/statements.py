"""Statements as text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import ClassVar, assert_never

from jittir.ir import logic
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Var
from jittir.ir.index import Index, IndexVar
from jittir.ir.node import Name, Node
from jittir.ir.printer import literals
from jittir.ir.printer.doc import call, commas, text, tuple_of
from jittir.ir.printer.expressions import ExpressionPrinter, Parts
from jittir.ir.printer.literals import quoted
from jittir.ir.printer.page import Page
from jittir.ir.stmt import (
    PASS,
    Allocate,
    Assert,
    Assume,
    Axis,
    Block,
    For,
    If,
    Jump,
    Let,
    Prefetch,
    Region,
    Seq,
    Stmt,
    Store,
    Sync,
    While,
)


class StatementPrinter:
    EXPRESSIONS: ClassVar[type[ExpressionPrinter]] = ExpressionPrinter
    DECORATOR: ClassVar[str] = "@T.prim_func"
    BLOCK: ClassVar[str] = "T.block"
    NOTHING: ClassVar[str] = "pass"

    def __init__(self, sugar: bool) -> None:
        self.page = Page()
        self._sugar = sugar
        self._loops: dict[IndexVar, For] = {}
        self._buffers: dict[Node, dict[Buffer, None]] = {}

    def expressions(self) -> ExpressionPrinter:
        return self.EXPRESSIONS(self.page)

    def declare_owner(self, buffer: Buffer) -> str:
        name = self.page.declare(buffer, buffer.name)
        self.page.alias(buffer.storage, buffer)
        return name

    def body(self, stmt: Stmt) -> None:
        with self.page.indented(self.NOTHING):
            self.statement(stmt)

    def statement(self, stmt: Stmt, last: bool = True) -> None:
        """`last` says that nothing follows in the same suite, so a binding may run to its end."""
        page, show = self.page, self.expressions()
        self._declare_views(stmt)
        match stmt:
            case Seq(statements):
                runs = _runs(statements)
                for run in runs:
                    if isinstance(run[0], Store):
                        self._stores([store for store in run if isinstance(store, Store)])
                    else:
                        self.statement(run[0], last and run is runs[-1])
            case Store():
                self._stores([stmt])
            case For():
                self._loop(stmt)
            case While(condition, body):
                page.write("while ", show.doc(condition), ":")
                self.body(body)
            case Jump(kind):
                page.write(kind)
            case If():
                self._branches(stmt)
            case Let():
                self.let(stmt, last)
            case Allocate():
                self.allocate(stmt, last)
            case Block():
                page.write(f"with {self.BLOCK}({quoted(stmt.name)}):")
                with page.indented(self.NOTHING):
                    self.block(stmt)
            case Assume(condition):
                page.write("T.assume(", show.doc(condition), ")")
            case Assert():
                self.assertion(stmt)
            case Prefetch(buffer, indices):
                page.write("T.prefetch(", *show.access(buffer, indices), ")")
            case Sync(name, arguments):
                shown = [quoted(a) if isinstance(a, str) else show.alone(a) for a in arguments]
                page.write(f"T.{name}(", *commas(shown), ")")
            case _:
                assert_never(stmt)

    def _declare_views(self, stmt: Stmt) -> None:
        """A view is declared as far out as its storage and its variables are in scope."""
        for buffer in self._buffers_in(stmt):
            if not self.page.knows(buffer) and all(map(self.page.knows, (buffer.storage, *buffer.free))):
                self.expressions().buffer(buffer)

    def _buffers_in(self, node: Node) -> dict[Buffer, None]:
        """The buffers that `node` uses and does not allocate, in order."""
        if isinstance(node, Buffer):
            return {node: None}
        if node not in self._buffers:
            found = {b: None for child in node.children() for b in self._buffers_in(child)}
            if isinstance(node, Allocate):
                found = {b: None for b in found if b.storage is not node.buffer.storage}
            self._buffers[node] = found
        return self._buffers[node]

    def _stores(self, stores: Sequence[Store]) -> None:
        show, lines = self.expressions(), []
        for store in stores:
            source = show.stored(store.value)
            target = show.access(store.buffer, store.indices, store.value.dtype.lanes)
            lines.append(text(*target, " = ", call("T.streaming", source) if store.streaming else source))
        self.page.write_lines(lines)

    def _branches(self, stmt: If) -> None:
        # The conditions come first, as no declaration fits between an `if` and its `elif`.
        arms = [stmt]
        while isinstance(following := arms[-1].otherwise, If):
            arms.append(following)
        conditions = [self.page.render(self.expressions().doc(arm.condition)) for arm in arms]
        for position, (arm, condition) in enumerate(zip(arms, conditions, strict=True)):
            self.page.write("elif " if position else "if ", condition, ":")
            self.body(arm.then)
        if arms[-1].otherwise != PASS:
            self.page.write("else:")
            self.body(arms[-1].otherwise)

    def let(self, stmt: Let, last: bool) -> None:
        page, var = self.page, stmt.var
        value = page.render(self.expressions().alone(stmt.value))
        if last:
            dtype = var.dtype if isinstance(var, Var) else "int64"
            page.write(f"{page.declare(var, var.name)}: T.{dtype} = {value}")
            self.statement(stmt.body)
            return
        with page.scope():
            page.write(f"with T.LetStmt({value}) as {page.declare(var, var.name)}:")
            self.body(stmt.body)

    def allocate(self, stmt: Allocate, last: bool) -> None:
        page, buffer = self.page, stmt.buffer
        arguments = self.expressions().layout(buffer, *scope_of(buffer))
        if isinstance(stmt.contents, bytes):
            arguments.append(f"contents={literals.contents(stmt.contents, buffer.dtype)}")
        elif stmt.contents == "unset":
            arguments.append('contents="unset"')
        allocation = page.render("T.alloc_buffer(", *commas(arguments), ")")
        if last:
            page.write(f"{self.declare_owner(buffer)} = {allocation}")
            self.statement(stmt.body)
            return
        with page.scope():
            page.write(f"with {allocation} as {self.declare_owner(buffer)}:")
            self.body(stmt.body)

    def assertion(self, stmt: Assert) -> None:
        show = self.expressions()
        parts = commas([quoted(p) if isinstance(p, str) else show.position(p) for p in stmt.message])
        plain = len(stmt.message) < 2 and not any(isinstance(part, Index) for part in stmt.message)
        if stmt.error != "AssertionError" or not plain:
            parts = [stmt.error, "(", *parts, ")"]
        self.page.write("assert ", show.doc(stmt.condition), ", " if parts else "", *parts)

    def _loop(self, loop: For) -> None:
        page, show = self.page, self.expressions()
        nest = _grid(loop) if self._sugar else []
        if len(nest) > 1:
            iterator = page.render("T.grid(", *commas([show.position(inner.stop) for inner in nest]), ")")
        else:
            nest, iterator = [loop], page.render(*_iterator(show, loop))
        with page.scope():
            names = [page.declare(inner.var, inner.var.name) for inner in nest]
            page.write(f"for {', '.join(names)} in {iterator}:")
            outer, self._loops = self._loops, self._loops | {inner.var: inner for inner in nest}
            self.body(nest[-1].body)
            self._loops = outer

    def block(self, block: Block) -> None:
        page = self.page
        for axis in block.axes:
            page.declare(axis.var, axis.var.name)
        for remapped, group in groupby(block.axes, self._is_remapped):
            axes = list(group)
            if remapped and len(axes) > 1:
                self._remap(axes)
            else:
                for axis in axes:
                    self.axis(axis)
        if block.predicate != logic.TRUE:
            page.write("T.where(", self.expressions().doc(block.predicate), ")")
        for name, regions in (("reads", block.regions_read), ("writes", block.regions_written)):
            if regions is not None:
                show = self.expressions()
                page.write(f"T.{name}(", *commas([_region(show, region) for region in regions]), ")")
        if block.annotations:
            page.write(f"{self.BLOCK}_attr({literals.attribute(block.annotations)})")
        if block.init is not None:
            page.write("with T.init():")
            self.body(block.init)
        self.statement(block.body)

    def _is_remapped(self, axis: Axis) -> bool:
        var = axis.binding.atom
        loop = self._loops.get(var) if self._sugar and isinstance(var, IndexVar) else None
        if loop is None or axis.kind not in ("spatial", "reduce"):
            return False
        return (loop.start, loop.stop, loop.step.value) == (axis.start, axis.stop, 1)

    def _remap(self, axes: list[Axis]) -> None:
        show = self.expressions()
        names = commas([show.doc(axis.var) for axis in axes])
        kinds = "".join([axis.kind[0].upper() for axis in axes])
        self.page.write(
            *names, f' = T.axis.remap("{kinds}", [', *commas([show.doc(a.binding) for a in axes]), "])"
        )

    def axis(self, axis: Axis) -> None:
        show = self.expressions()
        bounds = [show.position(axis.start), show.position(axis.stop)]
        domain = [bounds[1]] if axis.start.value == 0 else tuple_of(bounds)
        self.page.write(
            show.doc(axis.var), f" = T.axis.{axis.kind}(", *domain, ", ", show.position(axis.binding), ")"
        )


def scope_of(buffer: Buffer) -> list[str]:
    return [] if buffer.storage.scope == "global" else [f"scope={quoted(buffer.storage.scope)}"]


def _runs(statements: Sequence[Stmt]) -> list[list[Stmt]]:
    """Group consecutive stores that do not read each other's results, so that they can share named parts."""
    runs: list[list[Stmt]] = []
    written: set[Name] = set()
    for stmt in statements:
        if runs and isinstance(stmt, Store) and isinstance(runs[-1][0], Store) and not written & stmt.free:
            runs[-1].append(stmt)
        else:
            runs.append([stmt])
            written.clear()
        written |= stmt.writes
    return runs


def _grid(stmt: Stmt) -> list[For]:
    """The perfectly nested plain loops that start here, as far as their extents are independent."""
    nest: list[For] = []
    while isinstance(stmt, For) and stmt.kind == "serial" and stmt.is_normal and not stmt.annotations:
        if any(outer.var in stmt.stop.free for outer in nest):
            break
        nest.append(stmt)
        stmt = stmt.body
    return nest


def _iterator(show: ExpressionPrinter, loop: For) -> Parts:
    bounds = [loop.stop] if loop.is_normal else [loop.start, loop.stop]
    arguments: list[str | Parts] = [[show.position(bound)] for bound in bounds]
    plain = loop.kind == "serial" and not loop.annotations
    if loop.kind == "thread_binding":
        arguments.append(f"thread={quoted(loop.thread)}")
    if loop.annotations:
        arguments.append(f"annotations={literals.attribute(loop.annotations)}")
    if loop.step.value != 1:
        arguments.append(["" if plain else "step=", show.position(loop.step)])
    return ["range(" if plain else f"T.{loop.kind}(", *commas(arguments), ")"]


def _region(show: ExpressionPrinter, region: Region) -> Parts:
    subscripts: list[Parts] = [
        [show.position(start)] if (stop - start).value == 1 else [show.doc(start), ":", show.doc(stop)]
        for start, stop in region.ranges
    ]
    return show.subscripted(region.buffer, subscripts)
