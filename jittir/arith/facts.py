"""What is known about indices at one point of a program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from jittir.arith.elimination import Effort
from jittir.arith.interval import ANYTHING, HUGE, Interval, Intervals
from jittir.arith.prover import Refutation, split_condition
from jittir.arith.witnesses import POINTS, Witnesses
from jittir.ir.buffer import Buffer
from jittir.ir.expr import And, Const, Expr, Likely, NonNegative, Or
from jittir.ir.func import PrimFunc
from jittir.ir.index import Atom, Index, IndexVar, Product, as_index
from jittir.ir.logic import TRUE, all_of, ge, gt, le, lt, negate, nonnegative
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Allocate, For
from jittir.ir.traverse import substitute, walk
from jittir.limits import MAX_SUMMED_SIZES

_Term = TypeVar("_Term", Index, Expr)


@dataclass(slots=True, eq=False, repr=False)
class Facts:
    """Immutable, apart from its caches. It records nothing about memory that may change.

    Every answer is "proved" or "unknown". Where the facts contradict each other, the code they
    describe never runs and anything may be proved.
    """

    _intervals: Intervals = field(default_factory=lambda: Intervals({}))
    _rows: tuple[Index, ...] = ()
    _clauses: tuple[Or, ...] = ()
    _definitions: Mapping[IndexVar, Index] = field(default_factory=dict)
    loops: tuple[For, ...] = ()
    """The loops around this point, outermost first. Only their headers are meaningful."""
    effort: Effort = field(default_factory=Effort)
    """Shared with all the facts derived from these."""
    _parent: Facts | None = None
    _added: Expr = TRUE
    """What these facts say beyond those of the parent."""

    simplified: dict[Node, Node] = field(default_factory=dict)
    """The simplifier's results under these facts."""
    _answers: dict[Expr, bool] = field(default_factory=dict)
    _refinements: dict[Expr, Facts] = field(default_factory=dict)
    _sampled: tuple[Witnesses, NDArray[np.bool_]] | None = None

    @staticmethod
    def at_entry(func: PrimFunc) -> Facts:
        """Parameters fit their types, and no array has a negative extent."""
        ranges = {param: param.declared.limits for param in func.params if isinstance(param, IndexVar)}
        extents = [nonnegative(extent) for buffer in func.buffers for extent in buffer.shape]
        effort = Effort(sum(1 for _ in walk(func.body)))
        return Facts(Intervals(dict(ranges.items())), effort=effort).assume(all_of(extents))

    def assume(self, condition: Expr) -> Facts:
        if not condition.traits & Trait.TEST:
            return self
        if (refined := self._refinements.get(condition)) is None:
            refined = self._refinements[condition] = self._refined(condition, self.loops)
        return refined

    def inside(self, loop: For) -> Facts:
        var, step = loop.var.index, loop.step.value or 0
        limits = [ge(var, loop.start), lt(var, loop.stop)] if step > 0 else []
        limits += [le(var, loop.start), gt(var, loop.stop)] if step < 0 else []
        return self._refined(all_of(limits), (*self.loops, loop))

    def let(self, var: IndexVar, value: Index) -> Facts:
        intervals, definitions = self._intervals, self._definitions
        if value.traits & Trait.LOAD or len(self.expanded(value).terms) > MAX_SUMMED_SIZES:
            intervals = Intervals({**intervals.known, var: self.bounds(value)})
        else:
            definitions = {**definitions, var: self.expanded(value)}
        return Facts(intervals, self._rows, self._clauses, definitions, self.loops, self.effort, self)

    def allocated(self, allocation: Allocate) -> Facts:
        """Inside the allocation of a constant table of integers, its least and greatest element are known."""
        buffer, contents = allocation.buffer, allocation.contents
        if not (isinstance(contents, bytes) and contents and buffer.dtype.is_integer):
            return self
        elements = np.frombuffer(contents, str(buffer.dtype))
        intervals = Intervals({**self._intervals.known, buffer: (int(elements.min()), int(elements.max()))})
        return Facts(intervals, self._rows, self._clauses, self._definitions, self.loops, self.effort, self)

    @property
    def conditions(self) -> int:
        """How many conditions led to these facts: a measure of how much they say."""
        count, facts = 0, self
        while facts._parent is not None:
            count, facts = count + (facts._added is not TRUE), facts._parent
        return count

    def expanded(self, term: _Term) -> _Term:
        """`term` with let-bound variables replaced by their definitions."""
        return substitute(term, self._definitions) if self._definitions else term

    def bounds(self, index: Index) -> Interval:
        return self._intervals.of(self.expanded(index))

    def value_bounds(self, value: Expr) -> Interval:
        return self._intervals.of_value(value)

    def proves(self, condition: Expr) -> bool:
        if isinstance(condition, Const):
            return bool(condition.value)
        if (answer := self._answers.get(condition)) is None:
            # The proof may ask this same question about a divisor's sign. That must not recurse for ever.
            self._answers[condition] = False
            answer = self._answers[condition] = self._proves(self.expanded(condition))
        return answer

    def decide(self, condition: Expr) -> bool | None:
        if self.proves(condition):
            return True
        return False if self.proves(negate(condition)) else None

    def is_positive(self, index: Index) -> bool:
        return index.constant > 0 if not index.terms else self.proves(nonnegative(index - 1))

    def _proves(self, condition: Expr) -> bool:
        match condition:
            case Const(_, value):
                return bool(value)
            case Likely(inner):
                return self._proves(inner)
            case And(operands):
                return all(self._proves(operand) for operand in operands)
            case NonNegative(index):
                if self._intervals.of(index)[0] >= 0:
                    return True
                if self._bounds_are_tight(index):
                    return False
            case Or() if condition.traits & Trait.TEST:
                pass
            case _:
                return False
        if self.effort.is_spent:
            return False
        self.effort.used += condition.depth
        with np.errstate(all="ignore"):
            witnesses, possible = self._witnesses()
            if (possible & ~witnesses.where(condition, self._intervals)).any():
                return False
        refutation = Refutation(self._intervals, self._rows, self._clauses, self.is_positive, self.effort)
        return refutation.refutes(negate(condition))

    def _bounds_are_tight(self, index: Index) -> bool:
        """Whether interval arithmetic is exact for `index`: it is a sum of independent, plain variables."""
        others = (*self._rows, *self._clauses)
        return index.depth == 1 and all(index.free.isdisjoint(fact.free) for fact in others)

    def _witnesses(self) -> tuple[Witnesses, NDArray[np.bool_]]:
        """Sample points, and which of them these facts allow."""
        self._sampled = self._sampled or self._sample()
        return self._sampled

    def _sample(self) -> tuple[Witnesses, NDArray[np.bool_]]:
        if self._parent is None:
            return Witnesses(), np.full(POINTS, True)
        witnesses, possible = self._parent._witnesses()
        if len(self.loops) > len(self._parent.loops):
            loop = self.loops[-1]
            ends = self.expanded(loop.start), self.expanded(loop.stop - 1)
            witnesses = witnesses.inside_loop(loop.var, *ends, self._intervals)
        return witnesses, possible & witnesses.where(self._added, self._intervals)

    def _refined(self, condition: Expr, loops: tuple[For, ...]) -> Facts:
        condition = self.expanded(condition)
        rows, clauses = split_condition(condition)
        known = dict(self._intervals.known)
        kept = list(self._rows)
        for row in rows:
            if row.terms and not row.traits & Trait.LOAD:
                _tighten(known, row)
                if len(row.terms) > 1 or row.depth > 1:
                    kept.append(row)
        usable = [clause for clause in clauses if clause.traits & (Trait.TEST | Trait.LOAD) == Trait.TEST]
        return Facts(
            Intervals(known),
            tuple(kept),
            (*self._clauses, *usable),
            self._definitions,
            loops,
            self.effort,
            self,
            condition,
        )


def _tighten(known: dict[Atom | Buffer, Interval], row: Index) -> None:
    """Narrow the bounds of each atom in `row >= 0`, given the most that the other terms can add."""
    intervals = Intervals(known)
    tops = {atom: intervals.of_atom(atom)[k > 0] for atom, k in row.terms.items()}
    for atom, k in row.terms.items():
        others = [(top, row.terms[other]) for other, top in tops.items() if other is not atom]
        if any(abs(top) == HUGE for top, _ in others):
            continue
        slack = row.constant + sum(top * times for top, times in others)
        if abs(slack) >= HUGE:
            continue
        low, high = known.get(atom, ANYTHING)
        known[atom] = (max(low, -(slack // k)), high) if k > 0 else (low, min(high, slack // -k))
        if isinstance(atom, Product) and known[atom][0] > 0:
            _tighten_factors(known, atom, intervals)


def _tighten_factors(known: dict[Atom | Buffer, Interval], positive: Product, intervals: Intervals) -> None:
    if all(intervals.of_atom(factor)[0] >= 0 for factor in positive.factors):
        for factor in positive.factors:
            _tighten(known, as_index(factor) - 1)
