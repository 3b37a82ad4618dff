"""The headers of loops."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from types import MappingProxyType

from jittir.ir.index import ONE, ZERO, IndexVar
from jittir.ir.stmt import NO_ATTRIBUTES, PASS, For, LoopKind
from jittir.script.attributes import read_attributes
from jittir.script.context import Context, Thread, arguments, target_name, target_names
from jittir.script.expressions import evaluate, evaluate_all, read
from jittir.script.operands import exact, index_type, to_index, to_items, to_operand, to_string
from jittir.script.source import dotted_name

_KINDS: Mapping[str, LoopKind] = MappingProxyType(
    {kind: kind for kind in ("serial", "parallel", "vectorized", "unroll", "thread_binding")}
)


def loop_headers(context: Context, node: ast.For) -> list[For]:
    """The loops that `node` opens, outermost first and with empty bodies. Binds their variables."""
    call = node.iter
    name = "serial" if dotted_name(getattr(call, "func", None)) == "range" else context.callee(call)
    if not isinstance(call, ast.Call) or name not in (*_KINDS, "grid"):
        kinds = ", ".join(f"T.{kind}" for kind in _KINDS)
        raise context.source.error(call, f"a loop must be over range, T.grid or one of {kinds}")
    if name == "grid":
        return _grid(context, target_names(node.target), call)
    return [_loop(context, target_name(node.target), call, _KINDS[name])]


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
