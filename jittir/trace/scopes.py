"""The scopes of a trace, which are the function, its loops and their branches, and guards on them.

A guard is tested before the kernel runs, so it cannot name a loop index or an integer that the kernel loads.
A condition on a loop index has to hold in every turn, and becomes a guard on the first or the last one. Any
other is speculated: the kernel tests it, and gives up if it is false.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from jittir.arith.facts import Facts
from jittir.arith.monotonic import for_every
from jittir.arith.simplifier import simplify
from jittir.ir.expr import Expr
from jittir.ir.index import ONE, ZERO, Index, IndexVar, as_index
from jittir.ir.logic import FALSE, TRUE, all_of, eq, ge, in_range, maximum, minimum, negate
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import Assert
from jittir.ir.traverse import substitute
from jittir.trace.entries import Entry
from jittir.trace.guards import Guards
from jittir.trace.refusals import Undecided, Unroll, host_values_needed, refusal, user_line

_MISSPECULATED = ("a slice that is computed in the kernel is empty or does not fit",)


@dataclass(slots=True, eq=False)
class Scope:
    parent: Scope | None = None
    key: Hashable = None
    """What names a loop to whoever opened it. None for the function itself."""
    var: IndexVar = field(default_factory=lambda: IndexVar("turn"))
    count: Index = ONE
    condition: Expr = TRUE
    """For one side of a branch, which is like a loop of one turn that may be left out."""
    entry: Entry | None = None
    """The branch, once that has its place in the parent. Its sides can still be added to."""
    entries: list[Entry] = field(default_factory=list)
    known: list[Expr] = field(default_factory=list)
    """What holds in here of the variables that only the kernel knows."""
    lets: dict[Index, Index] = field(default_factory=dict)
    """The variable for each loaded integer."""
    constants: set[Name] = field(default_factory=set)
    """Storage whose contents Python has been told, and which therefore must be the same in every turn."""
    updated: set[Name] = field(default_factory=set)
    """The storage from outside that it writes."""
    stores_parts: bool = False
    """Whether it assigns to a part of an array from outside, so that its turns could not be fused."""
    holds_scopes: bool = False
    is_open: bool = True

    def chain(self) -> Iterator[Scope]:
        """This scope and those around it, innermost first."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def unroll(self, reason: object) -> Unroll:
        error = refusal(f"a loop cannot stay a loop: {reason}", "it has to be unrolled", Unroll)
        assert isinstance(error, Unroll)
        error.key = self.key
        return error


class ScopedGuards(Guards):
    def __init__(self) -> None:
        super().__init__()
        self.scope = Scope()
        self.speculated_at: tuple[str, int, str] | None = None
        """The first line of the user's for which the kernel may give up."""
        self.may_speculate = False
        """Whether the kernel may read sizes from arrays, and give up if an assumption proves false."""
        self.expects_fit = True
        """Whether a window of one size at a loaded position, as in `y : y + 32`, is taken to lie inside."""
        self.has_assumed_fit = False
        self.sources: set[Name] = set()
        """The array parameters that integers have been loaded from."""
        self.loaded: dict[IndexVar, Index] = {}
        """For each loaded integer, how the kernel computes it."""
        self._owners: dict[Name, Scope] = {}
        self._typical: dict[IndexVar, Index] = {}
        """For each variable that only the kernel knows, a likely value in terms of the sizes."""

    def declare_local(self, var: IndexVar, typical: Index, known: Expr) -> None:
        self._owners[var] = self.scope
        self._typical[var] = substitute(typical, self._typical)
        self._examples[var] = as_index(self.example(self._typical[var]))
        self.scope.known.append(known)

    def varies(self, node: Node) -> bool:
        """Whether it depends on a loop index or a loaded integer."""
        return bool(self._owners) and not node.free.isdisjoint(self._owners)

    def is_stride(self, var: IndexVar) -> bool:
        return var in self._strides

    def is_loaded(self, node: Node) -> bool:
        return bool(self.loaded) and not node.free.isdisjoint(self.loaded)

    @property
    def facts(self) -> Facts:
        """All that is known in the current scope."""
        facts = self._facts
        for scope in reversed(list(self.scope.chain())):
            for condition in scope.known:
                facts = facts.assume(condition)
        return facts

    def holds(self, condition: Expr) -> bool:
        if (outcome := self.decide(condition)) is not None:
            return outcome
        outcomes = {substitute(condition, turn) == TRUE for turn in self._sample_turns()}
        if len(outcomes) != 1 or not self.may_speculate:
            raise self.unknown(condition, "its turns take different paths")
        [outcome] = outcomes
        self.speculate(condition if outcome else negate(condition))
        return outcome

    def _sample_turns(self) -> list[dict[Any, Any]]:
        """The traced call at the first, a middle and the last turn of each open loop."""
        turns = [self._examples]
        for scope in reversed(list(self.scope.chain())[:-1]):
            counts = [(turn, substitute(scope.count, turn).constant) for turn in turns]
            turns = [
                {**turn, scope.var: as_index(position)}
                for turn, count in counts
                for position in {0, count // 2, count - 1}
                if 0 <= position < count and substitute(scope.condition, turn) != FALSE
            ]
        return turns or [self._examples]

    def answer(self, condition: Expr) -> bool:
        """Like `holds`, for a question of the user's. Either answer is likely, so none is speculated."""
        for scope in self.scope.chain():
            if scope.condition in (condition, negate(condition)) and scope.condition != TRUE:
                return scope.condition == condition
        is_data = condition.traits & Trait.LOAD
        if not is_data and (outcome := self.decide(condition)) is not None:
            return outcome
        reason = "its turns take different paths"
        error = self.scope.unroll(reason) if is_data else self.unknown(condition, reason)
        error.condition = condition
        raise error

    def decide(self, condition: Expr) -> bool | None:
        """Like `holds`, but None if only the kernel can tell."""
        if not self.varies(condition):
            return super().holds(condition)
        self._require_open(condition)
        if (outcome := self.facts.decide(condition)) is not None or self.is_loaded(condition):
            return outcome
        outcome = substitute(condition, self._examples) == TRUE
        return outcome if self._guard_every_turn(condition if outcome else negate(condition)) else None

    def speculate(self, condition: Expr) -> None:
        if not self.facts.proves(condition):
            self.scope.entries.append(Entry(Assert(condition, _MISSPECULATED), "speculation"))
            self.speculated_at = self.speculated_at or user_line()
            self.scope.known.append(condition)

    def minimum(self, left: Index, right: Index) -> Index:
        """One of the two with a guard, or else a choice that the kernel makes."""
        is_left = self._is_at_least(right, left)
        return minimum(left, right) if is_left is None else left if is_left else right

    def maximum(self, left: Index, right: Index) -> Index:
        is_left = self._is_at_least(left, right)
        return maximum(left, right) if is_left is None else left if is_left else right

    def _is_at_least(self, left: Index, right: Index) -> bool | None:
        """For a choice in which either of two equal ones will do, so that no guard need rule out a tie."""
        if self.varies(left) or self.varies(right):
            return self.decide(ge(left, right))
        excess = self.example(left - right)
        if excess < 0 or (excess == 0 and self._facts.proves(ge(right, left))):
            return not self.holds(ge(right, left))
        return self.holds(ge(left, right))

    def agree(self, left: Index, right: Index | int) -> bool:
        right = as_index(right)
        if not self.varies(same := eq(left, right)):
            return super().agree(left, right)
        if not self.is_loaded(same):
            if self.facts.proves(same):
                return True
            is_likely = all(substitute(same, turn) == TRUE for turn in self._sample_turns())
            if not is_likely or (outcome := self.decide(same)) is not None or not self.may_speculate:
                return is_likely and bool(outcome)
        if ONE in (left, right):
            return self.facts.proves(same)
        self.speculate(same)
        return True

    def prefers(self, condition: Expr) -> bool:
        return super().prefers(substitute(condition, self._typical))

    def is_within(self, index: Index, limit: int) -> bool:
        if not self.varies(index):
            return super().is_within(index, limit)
        self._require_open(index)
        first = last = index
        for scope in self.scope.chain():
            first, last = substitute(first, {scope.var: ZERO}), substitute(last, {scope.var: scope.count - 1})
        return all(self.is_within(substitute(end, self._typical), limit) for end in (first, last))

    def pin(self, index: Index) -> int:
        if self.varies(index) and not self.facts.proves(eq(index, self.example(index))):
            raise self.unknown(index, "Python needs the value of its index")
        return self.example(index) if self.varies(index) else super().pin(index)

    def for_shape(self, index: Index) -> Index:
        index = super().for_shape(index)
        if not self.varies(index):
            return index
        self._require_open(index)
        return simplify(index, self.facts)

    def unknown(self, node: Node, reason: str) -> Undecided:
        """The error for something that Python must know about `node`, which varies."""
        if self.is_loaded(node):
            return host_values_needed()
        self._require_open(node)
        return next(scope for scope in self.scope.chain() if scope.var in node.free).unroll(reason)

    def _require_open(self, node: Node) -> None:
        for name in node.free:
            if (owner := self._owners.get(name)) and not owner.is_open:
                raise owner.unroll("a number from its body is used after it")

    def _guard_every_turn(self, condition: Expr) -> bool:
        """Records guards on the sizes from which `condition` follows, if it finds some that hold."""
        sufficient, facts = condition, self.facts
        for scope in self.scope.chain():
            sufficient = for_every(sufficient, scope.var, scope.count, facts)
        if self.is_loaded(sufficient) or substitute(sufficient, self._examples) != TRUE:
            # Slices of two arrays are often clipped alike only because the arrays are equally large.
            sizes = [var for var in self._examples if var in condition.free and var not in self._owners]
            pairs = [(a, b) for a, b in combinations(sizes, 2) if self._examples[a] == self._examples[b]]
            sufficient = all_of([eq(a, b) for a, b in pairs])
            merged = substitute(condition, {b: a.index for a, b in reversed(pairs)})
            if not pairs or not facts.assume(sufficient).proves(merged):
                return False
        super().holds(sufficient)
        self.scope.known.append(condition)
        return True

    def open(self, count: Index, key: Hashable) -> Scope:
        self.scope = scope = Scope(self.scope, key, IndexVar(f"turn{len(list(self.scope.chain()))}"), count)
        self.declare_local(scope.var, count // 2, in_range(scope.var.index, count))
        return scope
