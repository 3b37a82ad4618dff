"""Lets a reduction run on into padding that cannot change its result.

    T.assume(j < 7 or X[i, j] == 0)
    for i, j in T.grid(n, 7):            ->      for i, j in T.grid(n, 8):
        S[i] = S[i] + X[i, j]                        S[i] = S[i] + X[i, j]

The same goes for a guard around the update, and for one that picks between the cell and the pad value.
"""

from __future__ import annotations

import math

from jittir.analysis.canonical import without_blocks
from jittir.analysis.coverage import is_written_before_read
from jittir.arith.facts import Facts
from jittir.arith.scope import children_in_scope, map_in_scope, may_trap
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import DType
from jittir.ir.expr import Binary, Const, Expr, Load, Select
from jittir.ir.index import ZERO, Index, IndexVar, as_index
from jittir.ir.logic import all_of, ge, in_range, negate
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import PASS, Allocate, For, If, Seq, Stmt, Store, branch, loop_nest, seq, statements_of
from jittir.ir.traverse import loads_of, substitute, walk_statements, with_children
from jittir.ir.values import const
from jittir.limits import MAX_PADDING_ITERATIONS
from jittir.options import Options
from jittir.passes.hoist_layout.contents import UNKNOWN, Contents, Values
from jittir.passes.hoist_layout.in_place import fits_in
from jittir.passes.hoist_layout.program import StatementList, inlined, is_index_condition, leaves


def remove_guards(program: StatementList, contents: Contents, options: Options) -> list[str]:
    """Rewrites the reductions of `program`, and returns a line about each for `explain()`."""
    notes = []
    for position, stmt in enumerate(program.statements):
        if stmt.writes.isdisjoint(stmt.free) and (not stmt.writes or not _has_locals(stmt)):
            continue
        nest = _with_crops_inlined(without_blocks(stmt), position, program)
        sources = nest.free - nest.writes
        padded = {name for name in sources if _has_stored_padding(name, position, program, contents, options)}
        if padded:
            unguarded = _Reduction(nest, padded, program, contents, position, options).unguarded()
            if unguarded != nest:
                program.statements[position] = unguarded
                names = ", ".join(sorted(name.name for name in padded))
                notes.append(f"a reduction runs over the padding of {names}, with no guard or tail")
    return notes


def _with_crops_inlined(nest: Stmt, position: int, program: StatementList) -> Stmt:
    """`nest`, reading the uncropped buffer wherever it read a crop of it."""
    for earlier in reversed(range(position)):
        move = program.move(earlier)
        if (
            not move
            or move.pads
            or move.target.storage not in nest.free
            or not fits_in(move.target, move.source)
        ):
            continue
        is_intact = not any(program.is_written_after(b.storage, earlier) for b in (move.source, move.target))
        if is_intact and (crop := program.stage(earlier)) and not program.may_trap(position):
            nest = inlined(crop, nest)
    return nest


def _has_locals(stmt: Stmt) -> bool:
    return any(isinstance(inner, Allocate) for inner in walk_statements(stmt))


def _has_stored_padding(
    name: Name, position: int, program: StatementList, contents: Contents, options: Options
) -> bool:
    """Whether known padding lies in memory. A pad that will be fused becomes a guard, and does not count."""
    pending, seen = [(name, position)], set()
    while pending:
        name, position = pending.pop()
        writer = program.last_writer(name, position)
        if contents.assumed(name, position) or writer in program.refills:
            return True
        if writer >= 0 and writer not in seen:
            seen.add(writer)
            if not options.fuse and (move := program.move(writer)) and move.pads:
                return True
            pending += [(source, writer) for source in program.statements[writer].free]
    return False


class _Reduction:
    def __init__(
        self,
        nest: Stmt,
        padded: set[Name],
        program: StatementList,
        contents: Contents,
        position: int,
        options: Options,
    ) -> None:
        self._nest = nest
        self._padded = padded
        self._facts = program.facts[position]
        self._contents = contents
        self._position = position
        self._options = options
        self._stores = [stmt for stmt in walk_statements(nest) if isinstance(stmt, Store)]
        self._changing = frozenset(store.buffer.storage for store in self._stores)
        self._done: dict[tuple[Node, Facts], Node] = {}

    def unguarded(self) -> Stmt:
        result = self._visit(self._nest, self._facts)
        assert isinstance(result, Stmt)
        is_ready = result != self._nest and self._options.vectorize
        return self._by_vectors(result, self._facts) if is_ready else result

    def _by_vectors(self, stmt: Stmt, facts: Facts) -> Stmt:
        if isinstance(stmt, For) and not stmt.body.traits & Trait.LOOP:
            return by_vectors(stmt, facts, self._options)
        return map_in_scope(stmt, facts, self._by_vectors)

    def _visit(self, node: Node, facts: Facts) -> Node:
        if node.free.isdisjoint(self._padded) or isinstance(node, Load | Index):
            return node
        if (node, facts) not in self._done:
            children = [self._visit(*scoped) for scoped in children_in_scope(node, facts)]
            self._done[node, facts] = self._extended(with_children(node, children), facts)
        return self._done[node, facts]

    def _extended(self, node: Node, facts: Facts) -> Node:
        match node:
            case Select(condition, then, otherwise) if is_index_condition(condition):
                for test, kept, other in (condition, then, otherwise), (negate(condition), otherwise, then):
                    beyond = facts.assume(negate(test))
                    if self._equals(kept, other, beyond) and not (
                        may_trap(test, facts) or may_trap(kept, beyond)
                    ):
                        return kept
            case If(condition, then, otherwise) if otherwise == PASS and is_index_condition(condition):
                beyond = facts.assume(negate(condition))
                if (
                    not may_trap(condition, facts)
                    and self._changes_nothing(then, beyond)
                    and not may_trap(then, beyond)
                ):
                    return then
            case For():
                for extent in self._padded_extents(node, facts):
                    longer = node.over(extent, node.body)
                    beyond = facts.inside(longer).assume(ge(node.var, node.stop))
                    if self._changes_nothing(node.body, beyond) and not may_trap(node.body, beyond):
                        return longer
        return node

    def _padded_extents(self, loop: For, facts: Facts) -> list[Index]:
        """The lengths of the padded rows that `loop` reads, where it stops a little before their end."""
        rows = [
            load.buffer.shape[-1]
            for load in loads_of(loop.body)
            if load.buffer.storage in self._padded and load.indices[-1:] == (loop.var.index,)
        ]
        return [
            extent
            for extent in dict.fromkeys(rows)
            if extent != loop.stop
            and extent.free <= self._nest.free
            and (extent % 4).value == 0
            and facts.proves(in_range(extent - loop.stop, MAX_PADDING_ITERATIONS))
        ]

    def _changes_nothing(self, stmt: Stmt, facts: Facts) -> bool:
        """Whether `stmt` leaves memory as it is."""
        match stmt:
            case Store(buffer, indices, value):
                return self._equals(value, Load(buffer, indices), facts)
            case If(condition, then, otherwise):
                return (
                    facts.proves(negate(condition)) or self._changes_nothing(then, facts.assume(condition))
                ) and (
                    facts.proves(condition)
                    or self._changes_nothing(otherwise, facts.assume(negate(condition)))
                )
            case Seq(statements):
                return all(self._changes_nothing(inner, facts) for inner in statements)
            case For():
                return self._changes_nothing(stmt.body, facts.inside(stmt))
            case _:
                return False

    def _equals(self, value: Expr, other: Expr, facts: Facts) -> bool:
        match value:
            case Binary(op, left, right) if isinstance(other, Load) and other in (left, right):
                if other == left or op != "sub":
                    terms = self._values(right if other == left else left, facts)
                    return all(isinstance(t, Const) and self._is_neutral(t, op, other, facts) for t in terms)
        return value == other or (bool(value.traits & Trait.LOAD) and self._values(value, facts) == {other})

    def _values(self, term: Expr, facts: Facts) -> Values:
        is_steady = term.free.isdisjoint(self._changing)
        return self._contents.values(term, facts, self._position) if is_steady else UNKNOWN

    def _is_neutral(self, term: Const, op: str, total: Load, facts: Facts) -> bool:
        dtype = term.dtype
        is_float = dtype.kind == "float"
        if term == identity(op, dtype):
            return True
        if op == "add" and term.value == 0:
            # Adding 0.0 changes only -0.0, which a sum cannot reach unless it starts there.
            return self._options.fastmath or all(
                start and start != const(dtype, -0.0) for start in self._initial_values(total, op, facts)
            )
        if op in ("min", "max") and (term.value or not is_float):
            sign = 1 if op == "max" else -1
            return all(
                start and sign * start.value >= sign * term.value
                for start in self._initial_values(total, op, facts)
            )
        return False

    def _initial_values(self, total: Load, op: str, facts: Facts) -> list[Const | None]:
        """The values from which `total` may have been reduced, by `op` alone. None is an unknown one."""
        starts: list[Expr | None] = []
        for store in self._stores:
            if store.buffer.storage is total.buffer.storage:
                so_far = Load(total.buffer, store.indices)
                for value in leaves(store.value) if store.buffer == total.buffer else [None]:
                    is_step = isinstance(value, Binary) and value.op == op and so_far in value.children()
                    starts += [] if is_step or value == so_far else [value]
        storage = total.buffer.storage
        scopes = [
            s for s in walk_statements(self._nest) if isinstance(s, Allocate) and s.buffer.storage is storage
        ]
        running = all_of([ge(loop.stop, 1) for loop in facts.loops if loop.stop.free <= self._nest.free])
        for scope in [local.body for local in scopes] or [self._nest]:
            if not is_written_before_read(total.buffer, scope, self._facts.assume(running)):
                before = self._contents.values(total, facts, self._position)
                starts += [const(total.dtype, 0)] if scopes else before
        return [start if isinstance(start, Const) else None for start in starts]


def identity(op: str, dtype: DType) -> Expr | None:
    """The right operand that leaves every left one as it is, bit for bit."""
    low, high = (-math.inf, math.inf) if dtype.kind == "float" else dtype.limits
    identities = {"add": -0.0, "sub": 0, "mul": 1, "min": high, "max": low, "or": 0, "xor": 0, "and": -1}
    return const(dtype, identities[op]) if op in identities else None


def by_vectors(loop: For, facts: Facts, options: Options) -> Stmt:
    """Rewrites a reduction over a whole number of vectors to read one vector at a time.

        for j in range(64):                 for t, r in T.grid(8, 8):
            S[i] = S[i] + X[i, j]     ->        lanes[r] = lanes[r] + X[i, t * 8 + r]
                                            S[i] = S[i] + lanes[0] + ... + lanes[7]

    That reorders the terms, so the operation must allow it. A float sum keeps its order: each statement
    adds the terms of one vector, which the vectorizer loads for several rows and transposes.

    Leaves `loop` alone unless its body is one update, perhaps after an initialisation in iteration 0.
    """
    *before, update = statements_of(loop.body) or [PASS]
    if not isinstance(update, Store) or not isinstance(value := update.value, Binary) or len(before) > 1:
        return loop
    total = Load(update.buffer, update.indices)
    term = value.right if value.left == total else value.left
    width = options.machine.vector_bytes // total.dtype.itemsize
    if value.left != total and (value.right != total or value.op == "sub"):
        return loop
    if loop.var in total.free or update.buffer.storage in term.free or not _runs_along_rows(term, loop.var):
        return loop
    if loop.stop.value == width or (loop.stop % width).value != 0 or loop.traits & Trait.VECTOR:
        return loop
    later = facts.inside(loop).assume(ge(loop.var, 1))
    if not all(
        isinstance(s, If) and s.otherwise == PASS and later.proves(negate(s.condition)) for s in before
    ):
        return loop

    tile, lane = IndexVar(f"{loop.var.name}_tile"), IndexVar("lane")
    neutral = identity(value.op, total.dtype)
    if neutral is not None and _may_reorder(value, options):
        lanes = new_buffer("lanes", total.dtype, [width])
        partial = Load(lanes, (lane.index,))
        step = Binary(value.op, partial, substitute(term, {loop.var: tile.index * width + lane.index}))
        clear = For(lane, as_index(width), Store(lanes, partial.indices, neutral))
        gather = loop_nest([tile, lane], [loop.stop // width, width], Store(lanes, partial.indices, step))
        join = _folded(update, value, [Load(lanes, (as_index(k),)) for k in range(width)])
        rest: Stmt = Allocate(lanes, seq([clear, gather, join]))
    else:
        terms = [substitute(term, {loop.var: tile.index * width + k}) for k in range(width)]
        rest = For(tile, loop.stop // width, _folded(update, value, terms))
    body = seq([substitute(seq(before), {loop.var: ZERO}), rest])
    return body if facts.is_positive(loop.stop) else branch(ge(loop.stop, 1), body)


def _runs_along_rows(term: Expr, var: IndexVar) -> bool:
    loads = [load for load in loads_of(term) if var in load.free]
    return bool(loads) and all(
        not any(var in index.free for index in (*load.indices[:-1], load.indices[-1] - var.index))
        for load in loads
    )


def _may_reorder(step: Binary, options: Options) -> bool:
    return step.op != "sub" and (step.dtype.kind != "float" or options.fastmath)


def _folded(update: Store, step: Binary, terms: list[Expr]) -> Store:
    total = Load(update.buffer, update.indices)
    result: Expr = total
    for term in terms:
        result = Binary(step.op, result, term) if step.left == total else Binary(step.op, term, result)
    return Store(update.buffer, update.indices, result)
