"""Which buffers are certain to be written in full, so that nobody needs to clear them first."""

from __future__ import annotations

from collections.abc import Iterator

from jittir.analysis.canonical import normalized, without_blocks
from jittir.analysis.sequence import uses
from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.expr import Expr, Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import ONE, ZERO, Index
from jittir.ir.logic import all_of, conjuncts, ge, lt, untagged
from jittir.ir.node import Trait
from jittir.ir.stmt import PASS, Allocate, For, If, Let, Seq, Stmt, Store
from jittir.ir.traverse import substitute, walk
from jittir.support.stack import deep_recursion


@deep_recursion()
def fully_written(func: PrimFunc) -> frozenset[Storage]:
    """The parameters of which every element is stored to whenever `func` returns normally."""
    body, facts = without_blocks(normalized(func.body)), Facts.at_entry(func)
    return frozenset(
        buffer.storage
        for buffer in func.buffers
        if any(_covers(store, path, facts) for store, path in _stores(buffer, body, ()))
    )


def is_written_before_read(buffer: Buffer, body: Stmt, facts: Facts) -> bool:
    """Whether the first statement to touch `buffer` fills it, storing to each element before it loads it."""
    while isinstance(body, Seq | Allocate | Let) and not body.traits & Trait.JUMP:
        users = [
            (child, known) for child, known in children_in_scope(body, facts) if uses(child, buffer.storage)
        ]
        if not users or not isinstance(users[0][0], Stmt):
            return False
        body, facts = users[0][0], users[0][1]
    first = next(_stores(buffer, body, ()), None)
    if first is None or not _covers(*first, facts):
        return False
    store = first[0]
    accesses = [n for n in walk(body) if isinstance(n, Load | Store) and n.buffer.storage is buffer.storage]
    return (
        accesses[0] == store
        and buffer.storage not in store.free
        and all(access.buffer == buffer and access.indices == store.indices for access in accesses)
    )


def _stores(
    buffer: Buffer, stmt: Stmt, path: tuple[For | Expr, ...]
) -> Iterator[tuple[Store, tuple[For | Expr, ...]]]:
    """Stores to `buffer`, each with the loops and guards that decide whether it runs."""
    if buffer.storage not in stmt.writes or stmt.traits & Trait.JUMP:
        return
    match stmt:
        case Store() if stmt.buffer == buffer:
            yield stmt, path
        case Seq(statements):
            for inner in statements:
                yield from _stores(buffer, inner, path)
        case For() if stmt.is_normal:
            yield from _stores(buffer, stmt.body, (*path, stmt))
        case If(condition, then, otherwise) if otherwise == PASS:
            yield from _stores(buffer, then, (*path, condition))
        case Let() | Allocate():
            yield from _stores(buffer, stmt.body, path)


def _covers(store: Store, path: tuple[For | Expr, ...], facts: Facts) -> bool:
    """Whether each index, like `8 * i + j`, takes every value of its axis, and no guard skips an element."""
    loops = {step.var: step for step in path if isinstance(step, For)}
    guards = [step for step in path if not isinstance(step, For)]
    variables = frozenset(loops)
    if any(not variables.isdisjoint(loop.stop.free) for loop in loops.values()):
        return False
    facts = facts.assume(all_of([ge(extent, 1) for extent in store.buffer.shape]))
    for index, extent in zip(store.indices, store.buffer.shape, strict=True):
        reach: Index = ONE
        for atom, k in sorted(index.terms.items(), key=lambda term: term[1]):
            loop = next((loops.pop(var) for var in list(loops) if var is atom), None)
            if loop is None or (reach.value != k and loop.stop.value != 1):
                return False
            reach = reach * loop.stop
        if index.constant or not facts.proves(ge(reach, extent)):
            return False
    # The loops that are left repeat the store, so it is enough that their first iteration makes it.
    first = dict.fromkeys(loops, ZERO)
    inside = [lt(index, extent) for index, extent in zip(store.indices, store.buffer.shape, strict=True)]
    tests = [untagged(test) for guard in guards for test in conjuncts(untagged(substitute(guard, first)))]
    return all(facts.is_positive(loop.stop) for loop in loops.values()) and all(
        test in inside or facts.proves(test) for test in tests
    )
