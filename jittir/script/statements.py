"""From the syntax trees of statements to the IR."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal, get_args

from jittir.ir import logic
from jittir.ir.dtype import INT32
from jittir.ir.expr import Expr, Load
from jittir.ir.index import Index, IndexVar
from jittir.ir.node import Trait
from jittir.ir.stmt import Assert, Assume, ErrorName, If, Jump, Prefetch, Stmt, Sync, While, loop_nest
from jittir.ir.traverse import walk
from jittir.script import intrinsics
from jittir.script.assignments import Assigner
from jittir.script.context import UNDEFINED, USER_ERRORS, Context, arguments, target_names
from jittir.script.expressions import evaluate, evaluate_all, read
from jittir.script.headers import DESCRIPTIONS, BlockHeader, declares_axes, loop_headers
from jittir.script.operands import Exact, exact, to_condition, to_index, to_operand, to_string, to_value
from jittir.script.source import dotted_name
from jittir.script.suite import Suite


class StatementReader:
    def __init__(self, context: Context, function: ast.FunctionDef) -> None:
        self._context = context
        self._function = function
        self._assigner = Assigner(context, function)
        self._loops = 0

    def function_body(self, describes_function: Callable[[ast.stmt], bool]) -> Stmt:
        """`describes_function` sees each top-level statement first, and returns True if it has handled it."""
        body = self._function.body
        suite = _suite_for(body)
        for node in body:
            is_last_return = node is body[-1] and isinstance(node, ast.Return) and node.value is None
            if not is_last_return and not describes_function(node):
                self._read([node], suite)
        return suite.finish()

    def _nested(self, nodes: Sequence[ast.stmt]) -> Stmt:
        suite = _suite_for(nodes)
        with self._context.scope():
            self._read(nodes, suite)
        return suite.finish()

    def _loop_body(self, node: ast.For | ast.While) -> Stmt:
        if node.orelse:
            raise TypeError("a loop cannot have an `else`")
        self._loops += 1
        body = self._nested(node.body)
        self._loops -= 1
        return body

    def _read(self, nodes: Sequence[ast.stmt], suite: Suite, header: BlockHeader | None = None) -> None:
        for node in nodes:
            try:
                self._statement(node, suite, header)
            except USER_ERRORS as error:
                raise self._context.source.error(node, str(error)) from None

    def _statement(self, node: ast.stmt, suite: Suite, header: BlockHeader | None) -> None:
        context = self._context
        match node:
            case ast.Assign([target], ast.Call() as call) if declares_axes(context, call):
                _inside_block(header, call).add_axes(target_names(target), call)
            case ast.Assign([target], value):
                self._assigner.assign(suite, target, value)
            case ast.AnnAssign():
                self._assigner.assign_annotated(suite, node)
            case ast.AugAssign():
                self._assigner.update(suite, node)
            case ast.For():
                with context.scope():
                    loops = loop_headers(context, node)
                    body = self._loop_body(node)
                for loop in reversed(loops):
                    body = replace(loop, body=body)
                suite.add(body)
            case ast.While(test):
                suite.add(While(read(context, test, to_condition), self._loop_body(node)))
            case ast.If(test, then, otherwise):
                suite.add(If(read(context, test, to_condition), self._nested(then), self._nested(otherwise)))
            case ast.With(items, lines):
                self._with(items, lines, suite, header)
            case ast.Break() | ast.Continue():
                suite.add(self._jump("break" if isinstance(node, ast.Break) else "continue"))
            case ast.Assert(test, message):
                suite.add(self._assertion(test, message))
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(ast.Call() as call):
                self._call(call, suite, header)
            case ast.Expr(value):
                evaluate(context, value)
                raise TypeError("this expression does nothing")
            case ast.Assign():
                raise TypeError("assign to one target at a time")
            case ast.Return():
                raise TypeError("a PrimFunc cannot return: it writes its results into its buffers")
            case _:
                raise TypeError(f"this kind of statement ({type(node).__name__}) is not supported")

    def _jump(self, kind: Literal["break", "continue"]) -> Stmt:
        if not self._loops:
            raise TypeError(f"`{kind}` outside a loop")
        return Jump(kind)

    def _with(
        self, items: list[ast.withitem], lines: list[ast.stmt], suite: Suite, header: BlockHeader | None
    ) -> None:
        context, call, target = self._context, items[0].context_expr, items[0].optional_vars
        if len(items) > 1:
            lines = [ast.copy_location(ast.With(items[1:], lines), lines[-1])]
        name = context.callee(call)
        if not isinstance(call, ast.Call):
            raise TypeError("expected a call such as T.block after `with`")
        if name == "init":
            header = _inside_block(header, call)
            if header.init is not None:
                raise TypeError("a block has at most one T.init")
            header.init = self._nested(lines)
            return
        inner = _suite_for(lines)
        with context.scope():
            if name in ("block", "sblock"):
                label = arguments(call, "", "name no_realize").get("name")
                block = BlockHeader(context, read(context, label, to_string) if label else "", lines)
                self._read(lines, inner, block)
                suite.add(block.finish(inner))
                return
            if not self._assigner.declare(inner, target, call):
                self._call(call, inner, None)
            self._read(lines, inner)
        suite.add(inner.finish())

    def _call(self, call: ast.Call, suite: Suite, header: BlockHeader | None) -> None:
        context = self._context
        match name := context.callee(call):
            case str() if name in DESCRIPTIONS:
                _inside_block(header, call).describe(name, call)
            case "assume":
                condition = arguments(call, "cond", "dtype")["cond"]
                suite.add(_assumption(context, condition, self._assigner.local_names))
            case "evaluate":
                self._evaluate(arguments(call, "value")["value"], suite)
            case "Assert":
                given = arguments(call, "condition", "message")
                suite.add(self._assertion(given["condition"], given.get("message")))
            case "break_loop" | "continue_loop":
                suite.add(self._jump("break" if name == "break_loop" else "continue"))
            case "tvm_storage_sync" | "tvm_thread_allreduce":
                suite.add(Sync(name, tuple([_sync_argument(a) for a in evaluate_all(context, call.args)])))
            case "prefetch":
                if not isinstance(element := evaluate(context, arguments(call, "element")["element"]), Load):
                    raise TypeError("T.prefetch takes an element of a buffer")
                suite.add(Prefetch(element.buffer, element.indices))
            case "attr":
                self._check_attribute(call)
            case "launch_thread" | "LetStmt" | "Bind" | "bind" | "let" if self._assigner.declare(
                suite, None, call
            ):
                pass
            case None if isinstance(call.func, ast.Attribute) and call.func.attr == "vstore":
                self._assigner.store_vector(suite, call.func, call)
            case "func_attr" | "preflattened_buffer" | "sizes":
                raise TypeError(f"T.{name} belongs directly inside the function")
            case _:
                if name is not None:
                    intrinsics.require(name, "as a statement")
                evaluate(context, call)
                raise TypeError("the result of this call is not used")

    def _check_attribute(self, call: ast.Call) -> None:
        """`T.attr(node, key, value)` or `T.attr({key: value})`. Most are hints, and are skipped."""
        match call.args:
            case [ast.Dict(keys)]:
                names = [key for key in keys if key is not None]
            case _:
                names = [arguments(call, "node key value")["key"]]
        for name in names:
            if (key := read(self._context, name, to_string)) in ("thread_extent", "virtual_thread"):
                raise TypeError(f"T.attr with {key!r} is not supported: write T.launch_thread")

    def _evaluate(self, node: ast.expr, suite: Suite) -> None:
        effects = ("assume", "tvm_storage_sync", "tvm_thread_allreduce", "break_loop", "continue_loop")
        if isinstance(node, ast.Call) and self._context.callee(node) in effects:
            self._call(node, suite, None)
        elif (value := read(self._context, node, to_value)).traits & (Trait.LOAD | Trait.TRAP):
            suite.let("unused", value)

    def _assertion(self, test: ast.expr, message: ast.expr | None) -> Stmt:
        """`assert c, "text"`, `assert c, IndexError("text", i)` or TVM's `assert c, ("kind", ["text"])`."""
        context = self._context
        condition = read(context, test, to_condition)
        kind, parts = "", [message] if message else []
        match message:
            case ast.Call(ast.Name(name), args) if name.endswith("Error"):
                kind, parts = name, args
            case ast.Tuple([ast.Constant(str(name)), ast.List(args)]):
                kind, parts = name, args
            case ast.JoinedStr(pieces):
                parts = [piece.value if isinstance(piece, ast.FormattedValue) else piece for piece in pieces]
        error: ErrorName = next((known for known in get_args(ErrorName) if known == kind), "AssertionError")
        return Assert(condition, tuple([read(context, part, _message_part) for part in parts]), error)


def _suite_for(nodes: Sequence[ast.stmt]) -> Suite:
    return Suite((nodes[-1].end_lineno or nodes[-1].lineno) if nodes else 0)


def _inside_block(header: BlockHeader | None, call: ast.Call) -> BlockHeader:
    if header is None:
        raise TypeError(f"{dotted_name(call.func)} belongs directly inside a T.block")
    return header


def _message_part(part: object) -> str | Index:
    return part if isinstance(part, str) else to_index(part)


def _sync_argument(argument: object) -> str | Index | Expr:
    if isinstance(argument, str):
        return argument
    operand = to_operand(argument)
    return operand.lanes[0] if isinstance(operand, Exact) and len(operand.lanes) == 1 else to_value(operand)


def _assumption(context: Context, node: ast.expr, local_names: Collection[str]) -> Stmt:
    """`T.assume`, in a loop for each undefined name, over the axes that this name indexes.

    As in Python, a name that the function binds anywhere never means an enclosing constant.
    """
    free: dict[str, IndexVar] = {}

    def resolve(name: str) -> object:
        if name not in local_names and context.enclosing(name) is not UNDEFINED:
            return UNDEFINED
        return exact(free.setdefault(name, IndexVar(name)), INT32)

    with context.resolving_undefined(resolve):
        condition = read(context, node, to_condition)
    extents: dict[IndexVar, Index] = {}
    for load in walk(condition):
        if isinstance(load, Load):
            for index, extent in zip(load.indices, load.buffer.shape, strict=True):
                if isinstance(var := index.atom, IndexVar) and free.get(var.name) is var:
                    extents[var] = logic.minimum(extents.get(var, extent), extent)
    for name, var in free.items():
        if var in condition.free and var not in extents:
            use = next(n for n in ast.walk(node) if isinstance(n, ast.Name) and n.id == name)
            raise context.source.error(use, f"name {name!r} is not defined, and is not an axis's whole index")
    return loop_nest(extents, extents.values(), Assume(condition))
