"""Generic traversals. Each visits a shared subtree once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from jittir.ir import logic, values
from jittir.ir.buffer import Buffer
from jittir.ir.expr import (
    And,
    Binary,
    Cast,
    Compare,
    Expr,
    Likely,
    Load,
    NonNegative,
    Or,
    Permute,
    Reinterpret,
    Select,
    Shuffle,
    Unary,
    Var,
)
from jittir.ir.folding import fold
from jittir.ir.index import (
    Checked,
    Choice,
    FloorDiv,
    Index,
    IndexVar,
    Product,
    ToAlignment,
    Widen,
    linear_sum,
    product,
)
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import (
    Allocate,
    Assert,
    Assume,
    Axis,
    Block,
    For,
    If,
    Let,
    Prefetch,
    Region,
    Seq,
    Stmt,
    Store,
    Sync,
    While,
    branch,
    seq,
)

Sort = TypeVar("Sort", Index, Expr, Stmt, Buffer)
Visitor = Callable[[Any], Any]
"""Maps a node to one of the same sort, or an atom to an index."""


def walk(root: Node, having: int = 0) -> Iterator[Node]:
    """Each distinct node, parents first and in program order; with `having`, those with such a trait."""
    seen: set[Node] = set()
    pending = [root]
    while pending:
        node = pending.pop()
        if (not having or node.traits & having) and node not in seen:
            seen.add(node)
            yield node
            pending.extend(reversed(list(node.children())))


def loads_of(root: Node) -> list[Load]:
    """Each distinct load, in the order of `walk`."""
    return [node for node in walk(root, Trait.LOAD) if isinstance(node, Load)]


def walk_statements(root: Stmt) -> Iterator[Stmt]:
    """Each statement, as often as it occurs, parents first and in program order."""
    pending = [root]
    while pending:
        stmt = pending.pop()
        yield stmt
        pending.extend(reversed(substatements(stmt)))


def substatements(stmt: Stmt) -> tuple[Stmt, ...]:
    match stmt:
        case Seq(statements):
            return statements
        case For() | Let() | Allocate() | While():
            return (stmt.body,)
        case If(_, then, otherwise):
            return then, otherwise
        case Block():
            return (stmt.init, stmt.body) if stmt.init else (stmt.body,)
        case _:
            return ()


def expressions_of(stmt: Stmt) -> list[Node]:
    """The children that `stmt` evaluates itself: all but its substatements."""
    return [child for child in stmt.children() if not isinstance(child, Stmt)]


def map_substatements(stmt: Stmt, visit: Callable[[Stmt], Stmt]) -> Stmt:
    """`stmt` with `visit` applied to the statements directly inside it."""
    result: Stmt = map_children(stmt, lambda child: visit(child) if isinstance(child, Stmt) else child)
    return result


def map_children(node: Node, visit: Visitor) -> Any:
    """`node` with `visit` applied to its children, made canonical again. A changed atom becomes an index."""
    return with_children(node, [visit(child) for child in node.children()])


def with_children(node: Node, new: list[Any]) -> Any:
    """`node` over new children, in the order of `children()`; `node` itself if they are the old ones."""
    for before, after in zip(node.children(), new, strict=True):
        if before is not after:
            return _rebuild(node, new)
    return node


def rewrite(root: Sort, rule: Callable[[Node], Node | None], having: int = 0) -> Sort:
    """Apply `rule` from the leaves up; None keeps a node. With `having`, only to nodes with such a trait."""
    return _rewrite(root, rule, {}, having)


def replace_nodes(root: Sort, replacements: Mapping[Any, Node], having: int = 0) -> Sort:
    """Swap whole subtrees, outermost first, with no regard to scope. `having` is as for `rewrite`."""
    return _rewrite(root, lambda node: None, dict(replacements), having)


def _rewrite(root: Sort, rule: Callable[[Node], Node | None], done: dict[Node, Node], having: int) -> Sort:
    def visit(node: Node) -> Node:
        if having and not node.traits & having:
            return node
        if (result := done.get(node)) is None:
            rebuilt = map_children(node, visit)
            result = done[node] = rule(rebuilt) or rebuilt
        return result

    result: Any = visit(root)
    return result  # type: ignore[no-any-return]


def substitute(
    root: Sort, bindings: Mapping[IndexVar, Index] | Mapping[IndexVar | Var, Index | Expr]
) -> Sort:
    """Replace free variables, all at once."""
    done: dict[Any, Node] = dict(bindings.items())
    variables = frozenset(done)

    def visit(node: Node) -> Node:
        if variables.isdisjoint(node.free):
            return node
        if (result := done.get(node)) is None:
            result = done[node] = map_children(node, visit)
        return result

    result: Any = visit(root)
    return result  # type: ignore[no-any-return]


def _rebuild(node: Node, new: list[Any]) -> Node:
    match node:
        case Index(constant, terms):
            return linear_sum(constant, zip(new, terms.values(), strict=True))
        case Load():
            return Load(new[0], tuple(new[1:]), node.lanes)
        case NonNegative():
            return logic.nonnegative(*new)
        case Store():
            return Store(new[1], tuple(new[2:]), new[0], node.streaming)
        case For():
            return For(node.var, new[1], new[3], new[0], new[2], node.kind, node.thread, node.annotations)
        case Binary(op):
            return Binary(op, *new)
        case Select():
            return logic.select(*new)
        case And():
            return logic.all_of(new)
        case Or():
            return logic.any_of(new)
        case Likely(_, cut):
            return logic.likely(new[0], cut)
        case Choice():
            return logic.choice(*new)
        case FloorDiv():
            quotient: Index = new[0] // new[1]
            return quotient
        case Product():
            return product(new)
        case Seq():
            return seq(new)
        case If():
            return branch(*new)
        case Cast(dtype):
            return values.cast(dtype, *new)
        case Unary(op):
            return values.unary(op, *new)
        case Compare(op):
            return Compare(op, *new)
        case Reinterpret(dtype):
            return values.reinterpret(dtype, *new)
        case Shuffle(_, picks):
            return values.shuffle(new, picks)
        case Permute():
            return Permute(tuple(new[:-1]), new[-1])
        case Widen():
            return values.widen(new[0] if new[0].free else rewrite(new[0], fold))
        case Checked(_, _, label):
            return Index(0, {Checked(new[0], new[1], label): 1})
        case ToAlignment(_, _, boundary):
            return Index(0, {ToAlignment(new[0], tuple(new[1:]), boundary): 1})
        case Let(var):
            return Let(var, *new)
        case Allocate(_, _, contents):
            return Allocate(new[0], new[1], contents)
        case While():
            return While(*new)
        case Assume():
            return Assume(*new)
        case Prefetch():
            return Prefetch(new[0], tuple(new[1:]))
        case _:
            return _rebuild_irregular(node, iter(new))


def _rebuild_irregular(node: Node, new: Iterator[Any]) -> Node:
    def refill(old: tuple[Any, ...] | None) -> Any:
        return old and tuple([part if isinstance(part, str) else next(new) for part in old])

    match node:
        case Buffer():
            return replace(node, shape=refill(node.shape), strides=refill(node.strides), offset=next(new))
        case Axis(var, kind):
            return Axis(var, kind, *new)
        case Region(_, ranges):
            return Region(next(new), tuple([refill(bounds) for bounds in ranges]))
        case Block():
            predicate, axes = next(new), refill(node.axes)
            read, written = refill(node.regions_read), refill(node.regions_written)
            init = next(new) if node.init else None
            return Block(node.name, axes, next(new), predicate, init, read, written, node.annotations)
        case Assert(_, message, error):
            return Assert(next(new), refill(message), error)
        case Sync(name, arguments):
            return Sync(name, refill(arguments))
        case _:
            raise TypeError(f"{type(node).__name__} has no children")
