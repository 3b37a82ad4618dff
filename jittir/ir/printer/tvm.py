"""The printer for `dialect="tvm"`: the spellings in which current TVM differs from jittir."""

from __future__ import annotations

import math
import struct
from dataclasses import replace
from typing import ClassVar, NoReturn

from jittir.errors import CompileError
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import INT32, INT64
from jittir.ir.expr import Binary, Const, Expr, Load, Permute, Shuffle, Unary, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import Atom, Checked, Index, IndexVar, ToAlignment, Widen
from jittir.ir.printer.doc import Doc, call, commas, text
from jittir.ir.printer.expressions import ExpressionPrinter, Parts, divides
from jittir.ir.printer.literals import LARGEST_FLOAT, quoted
from jittir.ir.printer.statements import StatementPrinter, scope_of
from jittir.ir.printer.tvm_rewrites import explicit_for_tvm
from jittir.ir.stmt import Allocate, Assert, Attributes, Block, Let, Prefetch, Stmt, Sync


def _refuse(what: str) -> NoReturn:
    raise CompileError(f"TVM cannot express {what}")


class _TvmExpressions(ExpressionPrinter):
    def integer(self, number: int) -> str:
        """Every index is 64 bits wide. TVM takes a loop's type from its bounds, and would let 32 overflow."""
        return f"T.int64({number})"

    def alone(self, node: Index | Expr) -> Doc:
        return self.doc(node)

    def stored(self, node: Expr) -> Doc:
        return self.doc(node)

    def position(self, index: Index) -> Doc:
        return self.doc(index)

    def layout(self, buffer: Buffer, *more: str) -> list[str | Parts]:
        if buffer.dtype.kind == "opaque":
            _refuse(f"the type {buffer.dtype} of {buffer.name}")
        if not all(divides(buffer.dtype.itemsize, i) for i in (*(buffer.strides or ()), buffer.offset)):
            _refuse(f"{buffer.name}, whose strides or offset are not whole elements")
        return super().layout(buffer, *more)

    def atom(self, atom: Atom) -> Doc:
        match atom:
            case IndexVar(declared=declared) if declared == INT32:
                return call("T.Cast", '"int64"', super().atom(atom))
            case Widen(value):
                return call("T.Cast", '"int64"', self.doc(value))
            case Checked():
                _refuse("a run-time bounds check: print the function from before check_bounds")
            case ToAlignment():
                _refuse("the alignment of an address: print the function from before vectorize")
        return super().atom(atom)

    def value(self, node: Expr) -> Doc:
        kind = node.dtype.kind
        match node:
            case _ if kind == "opaque":
                _refuse(f"the type {node.dtype}")
            case Load(buffer, indices, lanes) if lanes > 1:
                # TVM reads a slice as a region, not as a load.
                *outer, last = [self.doc(index) for index in indices]
                ramp = call("T.Ramp", last, self.integer(1), str(lanes))
                return text(*self.subscripted(buffer, [*outer, ramp]))
            case Const(dtype, number) if kind == "float" and LARGEST_FLOAT[32] < abs(number) < math.inf:
                # TVM reads every literal as a float32 first.
                bits = int.from_bytes(struct.pack("<d", number), "little", signed=True)
                return call("T.reinterpret", quoted(str(dtype)), f"T.int64({bits})")
            case Const(dtype, number) if kind == "uint" and number > INT64.limits[1]:
                return call("T.reinterpret", quoted(str(dtype)), f"T.int64({INT64.wrap(int(number))})")
            case Unary("expm1"):
                _refuse("expm1")
            case Binary("floordiv" | "floormod" | "truncdiv" as op) if kind == "float":
                _refuse(f"{op} of floats")
            case Binary("truncmod", left, right) if kind == "float":
                return call("T.Mod", self.doc(left), self.doc(right))
            case Binary("pow") if kind != "float":
                _refuse("a power of integers")
            case Binary("mul_high" | "dot_halves") | Permute():
                _refuse("jittir's own vector instructions: print the function from before narrow_integers")
            case Shuffle(parts, picks) if -1 in picks:
                return self.doc(Shuffle(parts, tuple([max(pick, 0) for pick in picks])))
        return super().value(node)


class TvmPrinter(StatementPrinter):
    EXPRESSIONS: ClassVar[type[ExpressionPrinter]] = _TvmExpressions
    DECORATOR: ClassVar[str] = "@T.prim_func(s_tir=True)"
    BLOCK: ClassVar[str] = "T.sblock"
    NOTHING: ClassVar[str] = "T.evaluate(0)"

    def __init__(self, sugar: bool) -> None:
        super().__init__(sugar)
        self._block_level: set[Buffer] = set()
        self._open_blocks = 0

    def prepare(self, func: PrimFunc) -> PrimFunc:
        # The target is the caller's to choose, and TVM has renamed the prefix of its own keys.
        entries = [(key, value) for key, value in func.attributes.entries if key != "target"]
        renamed = {f"tirx.{key[4:]}" if key.startswith("tir.") else key: value for key, value in entries}
        body = explicit_for_tvm(func.body)
        self._note_allocations(body)
        return replace(func, body=body, attributes=Attributes(tuple(renamed.items())))

    def _note_allocations(self, stmt: Stmt) -> None:
        """Record the allocations that open a block. Printed as the block's own, TVM can schedule them."""
        while isinstance(stmt, Allocate):
            self._block_level.add(stmt.buffer)
            stmt = stmt.body

    def statement(self, stmt: Stmt, last: bool = True) -> None:
        match stmt:
            case Allocate(buffer) if self._open_blocks and buffer not in self._block_level:
                # TVM would list the buffer among those that the enclosing block reads from outside.
                self.statement(Block(buffer.name, (), stmt), last)
            case Block():
                self._note_allocations(stmt.body)
                self._open_blocks += 1
                super().statement(stmt, last)
                self._open_blocks -= 1
            case Prefetch():
                self.page.write("T.evaluate(0)")
            case Sync("tvm_thread_allreduce"):
                _refuse("a cross-thread reduction without its reducer")
            case _:
                super().statement(stmt, last)

    # TVM has no `with` form of a binding. No name is reused in a scope, so a binding may outlive its body.

    def let(self, stmt: Let, last: bool) -> None:
        var, value = stmt.var, self.expressions().doc(stmt.value)
        dtype, shown = var.dtype if isinstance(var, Var) else "int64", self.page.render(value)
        self.page.write(f"{self.page.declare(var, var.name)}: T.let[T.{dtype}] = {shown}")
        self.statement(stmt.body)

    def allocate(self, stmt: Allocate, last: bool) -> None:
        buffer = stmt.buffer
        function = "T.sblock_alloc_buffer(" if buffer in self._block_level else "T.alloc_buffer("
        self._block_level.discard(buffer)
        allocation = self.page.render(function, *commas(self.expressions().layout(buffer, *scope_of(buffer))))
        self.page.write(f"{self.declare_owner(buffer)} = {allocation})")
        self.statement(stmt.body)

    def assertion(self, stmt: Assert) -> None:
        message = quoted("".join([part if isinstance(part, str) else "?" for part in stmt.message]))
        condition = self.expressions().doc(stmt.condition)
        self.page.write("assert ", condition, f', ("{stmt.error}", [{message}])')
