"""The plan for a call: a formula for each symbolic size, and the conditions that the arguments must meet.

    A[n + 4, 3], B[n, 3]   ->   n = A_0 - 4;  n >= 0,  A_1 == 3,  B_0 == n,  B_1 == 3

Everything here is an IR expression over the extents, strides and addresses of the arguments, so one plan
serves every kind of caller. Python gives constants, and each formula folds to a number (`sizes.py`). The
tracer gives its own symbolic sizes. Generated entries give variables, and emit the formulas as machine
code (`codegen/formulas.py`).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from jittir.ir.buffer import Buffer, dense_strides
from jittir.ir.expr import Expr, Var
from jittir.ir.index import ZERO, Index, IndexVar, coefficient_of, product
from jittir.ir.logic import (
    TRUE,
    all_of,
    any_of,
    choice,
    eq,
    ge,
    gt,
    le,
    maximum,
    minimum,
    ne,
    negate,
    nonnegative,
)
from jittir.ir.node import Name
from jittir.ir.traverse import substitute
from jittir.limits import MAX_ARRAY_BYTES


class Geometry(NamedTuple):
    """Where the elements of the array that is passed for `buffer` lie."""

    buffer: Buffer
    shape: Sequence[Index]
    strides: Sequence[Index] = ()
    """In bytes. Empty for an array that is known to be C-contiguous."""
    address: Index = ZERO

    @property
    def is_empty(self) -> Expr:
        return any_of([le(extent, 0) for extent in self.shape])

    def steps_along(self, axis: int) -> Expr:
        """Where this is false the stride of `axis` is never used, and libraries put any number there."""
        return all_of([negate(self.is_empty), gt(self.shape[axis], 1)])

    @property
    def is_contiguous(self) -> Expr:
        pairs = zip(self.strides, dense_strides(self.shape, self.buffer.dtype.itemsize), strict=False)
        return all_of([any_of([negate(self.steps_along(k)), eq(*pair)]) for k, pair in enumerate(pairs)])

    @property
    def is_addressable(self) -> Expr:
        """Whether an array can have this shape. Like numpy, this counts an empty axis as one element."""
        elements = product([maximum(extent, 1) for extent in self.shape])
        fits = le(elements, MAX_ARRAY_BYTES // self.buffer.dtype.itemsize)
        return all_of([*[ge(extent, 0) for extent in self.shape], fits])

    @property
    def byte_span(self) -> tuple[Index, Index]:
        """The lowest address of any element, and the first past them all. They are equal if there is none."""
        itemsize = self.buffer.dtype.itemsize
        if not self.strides:
            return self.address, self.address + product(self.shape) * itemsize
        start, stop = self.address, self.address + itemsize
        for extent, stride in zip(self.shape, self.strides, strict=True):
            reach = stride * (extent - 1)
            start, stop = start + minimum(reach, 0), stop + maximum(reach, 0)
        return choice(self.is_empty, 0, start), choice(self.is_empty, 0, stop)

    @property
    def has_distinct_elements(self) -> Expr:
        """True if each axis steps over everything that the axes with smaller strides reach."""
        steps = [maximum(stride, -stride) for stride in self.strides]
        conditions = []
        for axis, step in enumerate(steps):
            covered = ZERO + self.buffer.dtype.itemsize
            for other, inner in enumerate(steps):
                if other != axis:
                    covered += choice(le(inner, step), inner * (self.shape[other] - 1), 0)
            conditions.append(any_of([le(self.shape[axis], 1), ge(step, covered)]))
        return any_of([self.is_empty, all_of(conditions)])


def overlap_checks(
    arrays: Sequence[Geometry], written: Collection[Name]
) -> Iterator[tuple[tuple[Buffer, ...], Expr]]:
    """Conditions under which no write shows anywhere else, each with the one or two buffers it concerns.

    They go by byte spans alone, so they also fail for views that interleave without sharing an element.
    """
    for array in arrays:
        if array.strides and array.buffer.storage in written:
            yield (array.buffer,), array.has_distinct_elements
    spans = [(array.buffer, *array.byte_span) for array in arrays]
    for (one, start, stop), (other, other_start, other_stop) in combinations(spans, 2):
        if one.storage in written or other.storage in written:
            yield (one, other), ge(maximum(start, other_start), minimum(stop, other_stop))


class Equation(NamedTuple):
    """One extent or stride of an argument must be what its buffer declares."""

    array: Geometry
    declared: Index
    actual: Index
    is_stride: bool = False
    applies: Expr = TRUE


class SizeCheck(NamedTuple):
    condition: Expr
    equation: Equation
    solved_before: int
    """How many of the plan's formulas there were when this was checked."""
    solves: IndexVar | None
    """The size that was solved from this equation, if one was."""


class _Candidate(NamedTuple):
    """What an equation gives for its one unknown size."""

    size: IndexVar
    value: Index
    is_exact: bool
    """Whether no division was needed, so that the equation is sure to hold."""
    is_defined: Expr
    """False where the size is multiplied by 0, so that any value would do."""
    equation: Equation


class SizePlan:
    """Solves a size from each equation that is linear in it once the other sizes are known.

    Every equation is then checked against the formulas, so a poor choice can only refuse a call.
    """

    def __init__(self, scalars: Mapping[IndexVar | Var, Index | Expr]) -> None:
        self.formulas = dict(scalars)
        """For the scalar parameters, then for each size in the order of solving."""
        self.sources: dict[IndexVar | Var, Buffer] = {}
        """The argument that each size was solved from."""
        self.checks: list[SizeCheck] = []
        """In the order to report them. Those that always hold are left out."""
        self.unsolved: list[Equation] = []
        self.is_unique: Expr = TRUE
        """False where several values of a size fit, as any n fits `n * m == 0` when m is 0."""

    @property
    def conditions(self) -> list[Expr]:
        """All that must hold for the formulas to be the one solution."""
        return [self.is_unique, *[check.condition for check in self.checks]]

    def add(self, arrays: Iterable[Geometry]) -> None:
        """Solve the sizes that these arguments determine whatever their extents are."""
        for array in arrays:
            buffer = array.buffer
            self.unsolved += [Equation(array, *pair) for pair in zip(buffer.shape, array.shape, strict=True)]
            for axis, pair in enumerate(zip(buffer.strides or (), array.strides, strict=False)):
                self.unsolved.append(Equation(array, *pair, True, array.steps_along(axis)))
        self._propagate()

    def finish(self) -> None:
        """Solve what is left, from the first equation that turns out to determine it at run time."""
        while candidates := [
            c for each in self.unsolved if (c := self._candidate(each, *self._reduced(each)))
        ]:
            first = min(candidates, key=lambda candidate: candidate.equation.is_stride)
            rivals = [candidate for candidate in candidates if candidate.size is first.size]
            value = first.value
            for rival in reversed(rivals):
                value = choice(all_of([rival.equation.applies, rival.is_defined]), rival.value, value)
            self.is_unique = all_of([self.is_unique, any_of([rival.is_defined for rival in rivals])])
            self.unsolved.remove(first.equation)
            self._solve(first._replace(value=value, is_exact=False))
            self._propagate()

    def take_from_caller(self, size: IndexVar) -> None:
        """Treat a size that the arguments do not determine as one more scalar parameter."""
        self.formulas[size] = size.index
        self._propagate()
        self.finish()

    def _propagate(self) -> None:
        while len(left := [each for each in self.unsolved if not self._settle(each)]) < len(self.unsolved):
            self.unsolved = left

    def _settle(self, equation: Equation) -> bool:
        """Check the equation or solve a size from it, if either can be done yet."""
        expected, unknown = self._reduced(equation)
        if not unknown:
            self._check(equation, _equal(expected, equation.actual))
            return True
        candidate = self._candidate(equation, expected, unknown)
        if candidate is None or candidate.is_defined is not TRUE or equation.applies is not TRUE:
            return False
        self._solve(candidate)
        return True

    def _reduced(self, equation: Equation) -> tuple[Index, frozenset[Name]]:
        """The declared side with the known formulas put in, and the names in it that have none."""
        declared = equation.declared
        unknown = declared.free.difference(self.formulas)
        expected = declared if unknown == declared.free else substitute(declared, self.formulas)
        return expected, unknown & expected.free

    @staticmethod
    def _candidate(equation: Equation, expected: Index, unknown: frozenset[Name]) -> _Candidate | None:
        match [*unknown]:
            case [IndexVar() as size] if expected.terms == {size: 1}:
                return _Candidate(size, equation.actual - expected.constant, True, TRUE, equation)
            case [IndexVar() as size] if (times := coefficient_of(expected, size)) is not None:
                rest, is_defined = expected - times * size.index, ne(times, 0)
                value = (equation.actual - rest) // choice(is_defined, times, 1)
                return _Candidate(size, value, times.value == 1, is_defined, equation)
        return None

    def _solve(self, candidate: _Candidate) -> None:
        size, value, is_exact, _, equation = candidate
        self.formulas[size], self.sources[size] = value, equation.array.buffer
        if not is_exact:
            self._check(equation, _equal(substitute(equation.declared, self.formulas), equation.actual), size)
        # A size that is a whole extent needs no test of its sign, and a stride may be negative.
        if not equation.is_stride and value is not equation.actual:
            self._check(equation, nonnegative(value), size)

    def _check(self, equation: Equation, holds: Expr, solves: IndexVar | None = None) -> None:
        if holds is not TRUE and (condition := any_of([negate(equation.applies), holds])) is not TRUE:
            solved_before = len(self.formulas) - (solves is not None)
            self.checks.append(SizeCheck(condition, equation, solved_before, solves))


def _equal(left: Index, right: Index) -> Expr:
    """`eq`, but quick in the usual case that the two are the same."""
    return TRUE if left.constant == right.constant and left.terms == right.terms else eq(left, right)
