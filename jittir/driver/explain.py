"""The text of `Kernel.explain`. It is read off the IR where possible, and otherwise from passes' notes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from jittir.cost.work import WorkModel
from jittir.ir.expr import Binary, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import Checked, FloorDiv
from jittir.ir.node import Name, Trait
from jittir.ir.printer.messages import show_tuple
from jittir.ir.stmt import Allocate, Assert, For, Stmt, Store, While
from jittir.ir.traverse import substatements, walk, walk_statements
from jittir.options import Options
from jittir.support.stack import deep_recursion

_MAX_LISTED = 6


@deep_recursion()
def explain(stages: Mapping[str, PrimFunc], options: Options) -> list[str]:
    """Lines of text, given the function after each pass."""
    source, *_, final = stages.values()
    return [
        # Counted before partitioning, because the pieces of one loop are still one pass.
        f"passes over memory: {_passes(stages['compute_in_strips'])}",
        f"temporaries: {_listed(_temporaries(final.body))}",
        f"vector width: {_vectors(final.body)}",
        f"run-time checks: {_listed(_checks(final.body))}",
        *_threads(final, options),
        *_abridged([note for note in final.notes if " is cut " in note] or ["no loop is cut into pieces"]),
        *_abridged([note for note in final.notes if " is cut " not in note]),
        *dict.fromkeys(_ignored_hints(source, final, options)),
    ]


def _listed(items: Iterable[str]) -> str:
    return ", ".join(_abridged(list(dict.fromkeys(items)), "more")) or "none"


def _abridged(lines: list[str], more: str = "more of that kind") -> list[str]:
    if len(lines) <= _MAX_LISTED:
        return lines
    return [*lines[: _MAX_LISTED - 1], f"and {len(lines) - _MAX_LISTED + 1} {more}"]


def _passes(func: PrimFunc) -> str:
    """A table that is computed from sizes alone, as the weights of a resize are, is no pass."""
    data: set[Name] = {buffer.storage for buffer in func.buffers}
    nests = []
    for nest in _nests(func.body):
        if not data.isdisjoint(nest.free | nest.writes):
            data |= nest.writes
            nests.append(nest)
    written = sorted({storage.name for nest in nests for storage in nest.writes})
    return f"{len(nests)}, writing {_listed(written)}" if nests else "0"


def _nests(stmt: Stmt) -> Iterator[Stmt]:
    """The outermost loops that write something."""
    if isinstance(stmt, For | While):
        yield from [stmt] if stmt.writes else []
    elif stmt.traits & Trait.LOOP:
        for inner in substatements(stmt):
            yield from _nests(inner)


def _temporaries(body: Stmt) -> Iterator[str]:
    for stmt in walk_statements(body):
        # Constants and scalar locals are allocations too, but cost no traffic.
        if isinstance(stmt, Allocate) and stmt.buffer.shape and not isinstance(stmt.contents, bytes):
            buffer = stmt.buffer
            count = buffer.size.value
            size = "" if count is None else f" of {max(count, 0) * buffer.dtype.itemsize} bytes"
            yield f"{buffer.name} {buffer.dtype}{show_tuple(buffer.shape)}{size}"


def _vectors(body: Stmt) -> str:
    widest: dict[str, int] = {}
    for node in walk(body, Trait.VECTOR):
        if isinstance(node, Load | Store):
            dtype = (node.value if isinstance(node, Store) else node).dtype
            widest[str(dtype.scalar)] = max(dtype.lanes, widest.get(str(dtype.scalar), 1))
    return ", ".join(f"{lanes} x {name}" for name, lanes in widest.items() if lanes > 1) or "scalar code only"


def _threads(final: PrimFunc, options: Options) -> list[str]:
    shared = [loop for loop in _loops(final) if loop.kind == "parallel"]
    if not shared or (options.threads or 1) == 1:
        return []
    is_settled = all(WorkModel().of(loop).is_constant for loop in shared)
    names = _listed(f"loop {loop.var.name}" for loop in shared)
    return [
        f"threads: up to {options.threads}, on {names}{'' if is_settled else ', when the sizes pay for it'}"
    ]


def _checks(body: Stmt) -> Iterator[str]:
    outside_loops = set(_outside_loops(body))
    for node in walk(body, Trait.TRAP):
        match node:
            case Checked():
                yield f"{node.label} at each access"
            case Assert():
                where = "once" if node in outside_loops else "inside a loop"
                yield f"{_subject(node)} {where}"
            case Binary() if node.may_divide_by_zero:
                yield "division by zero"
            case FloorDiv() if node.divisor.value is None:
                yield "division of an index by zero"


def _outside_loops(stmt: Stmt) -> Iterator[Stmt]:
    yield stmt
    if not isinstance(stmt, For | While):
        for inner in substatements(stmt):
            yield from _outside_loops(inner)


def _subject(check: Assert) -> str:
    if check.error != "IndexError":
        return "an assertion"
    text = "".join(part for part in check.message if isinstance(part, str))
    return text.partition("out of bounds for ")[2].partition(" with size")[0] or "a range"


def _ignored_hints(source: PrimFunc, final: PrimFunc, options: Options) -> Iterator[str]:
    """The loop hints that had no effect, and about which no pass has left a note."""
    for loop in _loops(source):
        if loop.kind == "thread_binding":
            yield f"T.thread_binding on loop {loop.var.name} is not applied: on a CPU it is an ordinary loop"
        elif loop.kind == "vectorized" and not options.vectorize:
            yield f"T.vectorized on loop {loop.var.name} is not applied: vectorize=False"
    for loop in _loops(final):
        if loop.kind == "unroll":
            yield f"T.unroll on loop {loop.var.name} is not applied: only small tiles are unrolled"


def _loops(func: PrimFunc) -> list[For]:
    return [stmt for stmt in walk_statements(func.body) if isinstance(stmt, For)]
