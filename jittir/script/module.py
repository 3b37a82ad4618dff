"""A whole text: finding the function in it, and what the lines around the function define."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from jittir.errors import ParseError
from jittir.ir.dtype import INT64
from jittir.ir.func import PrimFunc
from jittir.script.agreement import store_the_same
from jittir.script.assignments import pairs
from jittir.script.buffers import declare_symbol
from jittir.script.context import UNDEFINED, Context
from jittir.script.dialects import Reading, dialect_of
from jittir.script.expressions import evaluate
from jittir.script.function import FunctionReader
from jittir.script.source import Source, dotted_name
from jittir.support.stack import deep_recursion


def parse(
    text: str, file: str = "<string>", name: str | None = None, *, format: int | None = None
) -> PrimFunc:
    """Read TVMScript of any era. Any text gives a function or a `ParseError` that points into `file`.

    Of several functions this picks the one called `name`, or else `main`. With `format=1` the text
    means what it meant to jittir 0.1.0; `.script()` of the result then has only that meaning.
    """
    if not isinstance(text, str):
        raise TypeError(f"parse takes TVMScript as a str, got {type(text).__name__}")
    if format not in (None, 1):
        raise ValueError(f"format must be None, or 1 for a text that jittir 0.1.0 printed, got {format!r}")
    return read_function(Source(text, file), name, {}, lambda path: UNDEFINED, format)


def read_function(
    source: Source,
    name: str | None,
    aliases: Mapping[str, str],
    enclosing: Callable[[str], object],
    format: int | None = None,
) -> PrimFunc:
    """`aliases` maps spellings of `T` to their modules, and `enclosing` gives constants outside the text."""
    with deep_recursion():
        lines = list(_outer_statements(source.tree.body))
        function = _choose(source, [line for line in lines if isinstance(line, ast.FunctionDef)], name)
        namespaces = _namespaces(lines, function, aliases)

        def read(reading: Reading) -> PrimFunc:
            context = Context(source, namespaces, enclosing, reading)
            for line in lines[: lines.index(function)]:
                _define(context, line)
            return FunctionReader(context, function).read()

        try:
            if format == 1:
                return read(Reading(is_current=False, tvm_forks=0))
            is_tvm, is_current = dialect_of(source, namespaces, aliases.values())
            return read(Reading(is_current)) if is_tvm else _read_unmarked(source, read, is_current)
        except RecursionError:
            raise source.error(function, "the function nests too deeply") from None


def _read_unmarked(source: Source, read: Callable[[Reading], PrimFunc], is_current: bool) -> PrimFunc:
    """Read a text that may be TVM's or format 1, and refuse it if that could change what it stores."""
    func = read(format_1 := Reading(is_current, tvm_forks=0))

    def differs(tvm_forks: int) -> bool:
        try:
            return not store_the_same(func, read(Reading(is_current, tvm_forks)))
        except ParseError:
            return False  # With TVM's types it is no program, so it has one meaning.

    count = len(format_1.forks)
    if not count or not differs(count):
        return func
    # Most forks are harmless, so search for one that is not.
    read(reading := Reading(is_current, bisect_left(range(count), True, lo=1, key=differs)))
    fork = reading.forks[: int(reading.tvm_forks)][-1]
    raise source.error(
        fork.node,
        f"{fork.written} has two meanings here, which can store different values: write {fork.in_tvm} for "
        f"TVM's, or {fork.in_format_1} for that of jittir 0.1.0. To read a whole text that jittir 0.1.0 "
        "printed, use parse(text, format=1) or --script-format 1",
    )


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
    """Bind `n = TypeVar("n")` and constants. Other Python around the function is skipped."""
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
    """Undefine the names that `node` assigns, since only running it would tell their values."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            context.bind(inner.id, UNDEFINED)
