"""A whole text: finding the function in it, and what the lines around the function define."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator, Sequence

from jittir.errors import ParseError
from jittir.ir.dtype import INT64
from jittir.ir.func import PrimFunc
from jittir.script.assignments import pairs
from jittir.script.context import UNDEFINED, Context, dotted_name
from jittir.script.declarations import declare_symbol
from jittir.script.expressions import evaluate
from jittir.script.function import FunctionReader
from jittir.script.source import Source
from jittir.support.stack import deep_recursion


def parse(text: str, file: str = "<string>", name: str | None = None) -> PrimFunc:
    """Read TVMScript of any era. Any text gives a function or a `ParseError` that points into `file`.

    Of several functions this picks the one called `name`, or else `main`.
    """
    if not isinstance(text, str):
        raise TypeError(f"parse takes TVMScript as a str, got {type(text).__name__}")
    return read_function(Source(text, file), name, (), lambda path: UNDEFINED)


def read_function(
    source: Source, name: str | None, aliases: Collection[str], enclosing: Callable[[str], object]
) -> PrimFunc:
    """`aliases` are further spellings of `T`, and `enclosing` gives the constants outside the text."""
    with deep_recursion():
        lines = list(_outer_statements(source.tree.body))
        function = _choose(source, [line for line in lines if isinstance(line, ast.FunctionDef)], name)
        context = Context(source, _namespaces(lines, function, aliases), enclosing)
        try:
            for line in lines[: lines.index(function)]:
                _define(context, line)
            return FunctionReader(context, function).read()
        except RecursionError:
            raise source.error(function, "the function nests too deeply") from None


def _outer_statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for line in body:
        match line:
            case ast.ClassDef(body=inner) | ast.If(ast.Constant(True), inner):
                yield from _outer_statements(inner)
            case _:
                yield line


def _decorators(function: ast.FunctionDef) -> list[str]:
    return [
        dotted_name(node.func if isinstance(node, ast.Call) else node) for node in function.decorator_list
    ]


def _choose(source: Source, functions: list[ast.FunctionDef], name: str | None) -> ast.FunctionDef:
    marked = [f for f in functions if any(d.endswith("prim_func") for d in _decorators(f))]
    by_name = {function.name: function for function in marked or functions}
    if not by_name:
        raise source.error(source.tree, "the text has no @T.prim_func function")
    if name is None and len(by_name) == 1:
        [name] = by_name
    if (name or "main") in by_name:
        return by_name[name or "main"]
    problem = "choose one by name" if name is None else f"none is called {name!r}"
    raise source.error((marked or functions)[0], f"the text defines {', '.join(by_name)}: {problem}")


def _namespaces(lines: list[ast.stmt], function: ast.FunctionDef, aliases: Collection[str]) -> list[str]:
    found = ["T", "tir", "tirx", "tvm.tir", "tvm.tirx", *aliases]
    found += [
        name.removesuffix(".prim_func") for name in _decorators(function) if name.endswith(".prim_func")
    ]
    for line in lines:
        if isinstance(line, ast.Import | ast.ImportFrom):
            modules = [alias for alias in line.names if alias.name.rpartition(".")[2] in ("tir", "tirx")]
            found += [alias.asname or alias.name for alias in modules]
    return list(dict.fromkeys(found))


def _define(context: Context, line: ast.stmt) -> None:
    """Bind `n = TypeVar("n")` and constants. Other Python around the function is no concern of ours."""
    match line:
        case ast.Assign([ast.Name(name)], ast.Call(func)) if dotted_name(func).endswith("TypeVar"):
            declare_symbol(context, name, INT64, line)
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
            meanings = [(inner, _constant(context, part)) for inner, part in pairs(target, value)]
            for inner, meaning in meanings:
                _forget(context, inner)
                if isinstance(inner, ast.Name):
                    context.bind(inner.id, meaning)
        case ast.FunctionDef():
            pass
        case _:
            _forget(context, line)


def _constant(context: Context, node: ast.expr) -> object:
    try:
        return evaluate(context, node)
    except ParseError:
        return UNDEFINED


def _forget(context: Context, node: ast.AST) -> None:
    """Only running the text would tell what these names hold now."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            context.bind(inner.id, UNDEFINED)
