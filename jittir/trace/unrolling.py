"""The elements of a small traced array, as expressions in the sizes and scalar arguments.

Code that works out a shape often does so with numpy, as in `np.ceil(np.array(x.shape) / 32)`. Those calls are
traced like any others. When Python then needs an element, the statements that compute it are run here on
expressions in place of numbers, so that no op needs a second implementation for arrays of sizes.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Mapping
from itertools import product
from typing import TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from jittir.calling.arguments import numpy_dtype
from jittir.ir.buffer import Storage
from jittir.ir.expr import Expr, Load
from jittir.ir.folding import fold
from jittir.ir.index import Index, IndexVar, as_index
from jittir.ir.logic import TRUE
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Allocate, Block, For, Seq, Stmt, Store
from jittir.ir.traverse import rewrite, substitute
from jittir.ir.values import const
from jittir.trace.dtypes import scalar_constant
from jittir.trace.program import ArrayValue, Program

MAX_ELEMENTS = 512
"""Iterations of one statement. A larger array is data, and not part of the arithmetic on a shape."""

_Cells: TypeAlias = dict[tuple[int, ...], Expr]
_Term = TypeVar("_Term", Index, Expr)

_written: WeakKeyDictionary[Program, dict[Stmt, dict[Name, _Cells]]] = WeakKeyDictionary()
"""For each statement that has been run: what the storage that it writes holds afterwards."""


class _UnknownError(Exception):
    pass


def elements(value: ArrayValue) -> list[Expr] | None:
    """In C order. None if the array is large, or depends on the contents of an array argument."""
    program = value.program
    shape = program.guards.show(value.shape)
    if math.prod(shape) > MAX_ELEMENTS or any(isinstance(name, Storage) for name in program.inputs_of(value)):
        return None
    run, written = _Run(program), _written.setdefault(program, {})
    found: dict[Stmt, dict[Name, _Cells]] = {}
    try:
        if (statements := program.statements_for(value.at(value.shape).free)) is None:
            return None
        for stmt in statements:
            if stmt not in written:
                found[stmt] = run.statement(stmt)
            run.memory.update(ChainMap(found, written)[stmt])
        points = product(*[map(as_index, range(run.number(extent, {}))) for extent in value.shape])
        result = [run.evaluate(value.at(point), {}) for point in points]
    except _UnknownError:
        return None
    for index in run.pinned:
        program.guards.pin(index)
    written.update(found)
    return result


class _Run:
    def __init__(self, program: Program) -> None:
        self.memory: dict[Name, _Cells] = {}
        self.pinned: dict[Index, None] = {}
        """The extents and positions that were taken from the traced call. They need guards."""
        self._program = program
        self._iterations = 0

    def statement(self, stmt: Stmt) -> dict[Name, _Cells]:
        after = {storage: dict(self.memory.get(storage, {})) for storage in stmt.writes}
        self.memory.update(after)
        self._iterations = 0
        self._execute(stmt, {})
        return after

    def evaluate(self, term: _Term, loops: Mapping[IndexVar, Index]) -> _Term:
        return rewrite(substitute(term, loops), self._resolved)

    def number(self, index: Index, loops: Mapping[IndexVar, Index]) -> int:
        index = self.evaluate(index, loops)
        guards = self._program.guards
        if guards.varies(index) or (number := guards.at_example(index).value) is None:
            raise _UnknownError
        self.pinned[index] = None
        return number

    def _execute(self, stmt: Stmt, loops: Mapping[IndexVar, Index]) -> None:
        match stmt:
            case Seq(statements):
                for part in statements:
                    self._execute(part, loops)
            case For():
                steps = range(*[self.number(bound, loops) for bound in (stmt.start, stmt.stop, stmt.step)])
                self._iterations += len(steps)
                if self._iterations > 2 * MAX_ELEMENTS:
                    raise _UnknownError
                for step in steps:
                    self._execute(stmt.body, {**loops, stmt.var: as_index(step)})
            case Block() if stmt.predicate == TRUE:
                loops = {**loops, **{axis.var: substitute(axis.binding, loops) for axis in stmt.axes}}
                reduced = [axis for axis in stmt.axes if axis.kind == "reduce"]
                if stmt.init and all(loops[axis.var] == axis.start for axis in reduced):
                    self._execute(stmt.init, loops)
                self._execute(stmt.body, loops)
            case Allocate(buffer, body, "unset"):
                self.memory[buffer.storage] = {}
                self._execute(body, loops)
            case Store(buffer, indices, value):
                point = tuple([self.number(index, loops) for index in indices])
                self.memory[buffer.storage][point] = self.evaluate(value, loops)
            case _:
                raise _UnknownError

    def _resolved(self, node: Node) -> Expr | None:
        if not isinstance(node, Load):
            return fold(node)
        if node.dtype.kind == "opaque":
            raise _UnknownError
        buffer, point = node.buffer, tuple([self.number(index, {}) for index in node.indices])
        if (cell := self.memory.get(buffer.storage, {}).get(point)) is not None:
            return cell
        # A read that is out of range is on the side of a select that is not taken.
        shape = self._program.guards.show(buffer.shape)
        is_inside = all(0 <= index < extent for index, extent in zip(point, shape, strict=True))
        if is_inside and (contents := self._program.contents(buffer)):
            array = np.frombuffer(contents, numpy_dtype(buffer.dtype)).reshape(shape)
            return scalar_constant(np.asarray(array[point]))
        return const(node.dtype, 0)
