"""Runs statements, and whole functions."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, assert_never

import numpy as np

from jittir.calling.signature import Signature
from jittir.errors import CompileError
from jittir.interpreter.expressions import Evaluator
from jittir.interpreter.memory import Memory, allocate
from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.ir.stmt import (
    Allocate,
    Assert,
    Assume,
    Block,
    For,
    If,
    Jump,
    Let,
    Prefetch,
    Seq,
    Stmt,
    Store,
    Sync,
    While,
)
from jittir.source import as_func
from jittir.support.stack import deep_recursion

Outcome: TypeAlias = Literal["break", "continue"] | None
Action: TypeAlias = Callable[[], Outcome]
"""Runs a statement, and returns the jump that left it, if any."""


def interpret(
    func: PrimFunc | str, /, *args: object, check_assumptions: bool = False, **kwargs: object
) -> Any:
    """Run a function, or TVMScript text, without compiling it. Slow, and the definition of what is right.

    It is called as a kernel is: buffers are written in place, and write-only ones that are left
    out are allocated and returned.
    """
    func = as_func(func)
    with deep_recursion(), np.errstate(all="ignore"):
        call = Signature(func).bind(args, kwargs, lambda _, shape, dtype: np.zeros(shape, dtype))
        state = Evaluator(func.body)
        state.variables.update(zip(func.sizes, call.sizes, strict=True))
        for param, value in zip(func.params, call.values, strict=True):
            if isinstance(param, Buffer):
                state.memories[param.storage] = Memory(param, value)
            else:
                state.variables[param] = int(value) if isinstance(param, IndexVar) else value
        _Executor(state, check_assumptions).action(func.body)()
    return call.result


class _Executor:
    def __init__(self, state: Evaluator, check_assumptions: bool) -> None:
        self._state = state
        self._check_assumptions = check_assumptions

    def action(self, stmt: Stmt) -> Action:
        match stmt:
            case Store(buffer, indices, value):
                return self._state.store(buffer, indices, value)
            case Seq():
                return self._sequence(stmt)
            case For():
                return self._for(stmt)
            case While():
                return self._while(stmt)
            case Jump():
                return lambda: stmt.kind
            case If():
                condition = self._state.root(stmt.condition)
                then, otherwise = self.action(stmt.then), self.action(stmt.otherwise)
                return lambda: then() if condition() else otherwise()
            case Let():
                return self._let(stmt)
            case Allocate():
                return self._allocate(stmt)
            case Block():
                return self._block(stmt)
            case Assume():
                if not self._check_assumptions:
                    return lambda: None
                return self._assert(Assert(stmt.condition, ("an assumption is false",)))
            case Assert():
                return self._assert(stmt)
            case Prefetch():
                return lambda: None
            case Sync(name):
                raise CompileError(f"T.{name} needs GPU threads, and cannot run on a CPU")
            case _:
                assert_never(stmt)

    def _sequence(self, stmt: Seq) -> Action:
        actions = [self.action(inner) for inner in stmt.statements]

        def run() -> Outcome:
            for action in actions:
                if jump := action():
                    return jump
            return None

        return run

    def _for(self, stmt: For) -> Action:
        bounds = [self._state.root(bound) for bound in (stmt.start, stmt.stop, stmt.step)]
        variables, var, body = self._state.variables, stmt.var, self.action(stmt.body)

        def run() -> None:
            start, stop, step = [bound() for bound in bounds]
            if step == 0:
                raise ValueError(f"the step of loop {var.name} must not be zero")
            for value in range(start, stop, step):
                variables[var] = value
                if body() == "break":
                    break
            variables.pop(var, None)

        return run

    def _while(self, stmt: While) -> Action:
        condition, body = self._state.root(stmt.condition), self.action(stmt.body)

        def run() -> None:
            while condition():
                if body() == "break":
                    break

        return run

    def _let(self, stmt: Let) -> Action:
        variables, value, body = self._state.variables, self._state.root(stmt.value), self.action(stmt.body)

        def run() -> Outcome:
            variables[stmt.var] = value()
            outcome = body()
            del variables[stmt.var]
            return outcome

        return run

    def _allocate(self, stmt: Allocate) -> Action:
        memories, buffer, body = self._state.memories, stmt.buffer, self.action(stmt.body)
        extents = [self._state.root(extent) for extent in buffer.shape]

        def run() -> Outcome:
            memories[buffer.storage] = allocate(buffer, [extent() for extent in extents], stmt.contents)
            outcome = body()
            del memories[buffer.storage]
            return outcome

        return run

    def _block(self, stmt: Block) -> Action:
        variables, root = self._state.variables, self._state.root
        predicate = root(stmt.predicate)
        bindings = [(axis.var, root(axis.binding)) for axis in stmt.axes]
        starts = [(axis.var, root(axis.start)) for axis in stmt.axes if axis.kind == "reduce"]
        init, body = self.action(stmt.init) if stmt.init else None, self.action(stmt.body)

        def run() -> Outcome:
            if not predicate():
                return None
            variables.update([(var, binding()) for var, binding in bindings])
            outcome = init() if init and all(variables[var] == start() for var, start in starts) else None
            outcome = outcome or body()
            for var, _ in bindings:
                del variables[var]
            return outcome

        return run

    def _assert(self, stmt: Assert) -> Action:
        condition = self._state.root(stmt.condition)
        parts = [part if isinstance(part, str) else self._state.root(part) for part in stmt.message]

        def run() -> None:
            if not condition():
                message = "".join([part if isinstance(part, str) else str(part()) for part in parts])
                raise getattr(builtins, stmt.error)(message)

        return run
