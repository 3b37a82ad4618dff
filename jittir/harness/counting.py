"""How often things happen in one call, from the lowered IR and the actual sizes.

If the count inside a loop does not depend on the loop's variable, it is multiplied by the number of trips.
Other loops are enumerated as arrays of iterations. If those would be too many, the first and last iterations
are kept, since borders differ, and the ones between are sampled.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from jittir.arith.evaluation import ArrayEvaluator
from jittir.calling.arguments import Array, numpy_dtype
from jittir.ir.buffer import Storage
from jittir.ir.expr import And, Binary, Cast, Compare, Const, Load, Or, Select, Unary
from jittir.ir.index import Checked, Choice, ToAlignment, Widen
from jittir.ir.node import NOTHING, Name, Node, Trait
from jittir.ir.stmt import Assert, For, If, Let, Stmt, While
from jittir.ir.traverse import substatements, walk
from jittir.support.stack import deep_recursion

_MAX_POINTS = 1 << 17
_SAME_IN_PYTHON = ("add", "sub", "mul", "floordiv", "and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge")

Events = Callable[[Node], Mapping[Node, int]]
"""What evaluating a node does, and the amount of each. Within a statement, equal events happen once."""


class Count(NamedTuple):
    total: float
    is_exact: bool


def conditions(node: Node) -> dict[Node, int]:
    """Counts each part of an `and` or an `or`, and each bounds check, but not the tests that end loops."""
    if isinstance(node, Checked):
        return {node: 1}
    if not isinstance(node, If | Select | Choice | Assert):
        return {}
    return dict.fromkeys(_parts(node.condition), 1)


def _parts(condition: Node) -> Iterator[Node]:
    if isinstance(condition, And | Or):
        for operand in condition.operands:
            yield from _parts(operand)
    else:
        yield condition


@deep_recursion()
def count(
    body: Stmt, events: Events, variables: Mapping[Name, Any], inputs: Mapping[Storage, Array]
) -> Count | None:
    """None if it depends on how long a loop runs, and only running it would tell."""
    start = _Points(variables, np.ones(1))
    with np.errstate(all="ignore"), suppress(_Unknown):
        with suppress(_TooManyPoints):
            return _Counter(events, inputs, may_sample=False).count(body, start)
        return _Counter(events, inputs, may_sample=True).count(body, start)
    return None


class _TooManyPoints(Exception):
    pass


class _Unknown(Exception):
    """A value that only running the kernel would tell."""


class _ControlValues(ArrayEvaluator):
    """The values that decide control flow. `inputs` are the dense arrays that the kernel does not change."""

    def __init__(self, variables: Mapping[Name, Any], inputs: Mapping[Storage, Array]) -> None:
        super().__init__(dict(variables.items()))
        self._inputs = inputs

    def leaf(self, node: Node) -> Any:
        match node:
            case Select(condition, then, otherwise):
                return np.where(self(condition), self(then), self(otherwise))
            case Checked(index):
                return self(index)
            case ToAlignment():
                return np.int64(0)
            case Const(dtype, value) if dtype.kind != "opaque":
                return numpy_dtype(dtype).type(value)
            case Widen(value):
                return self(value).astype(np.int64)
            case Cast(dtype, value):
                return self(value).astype(numpy_dtype(dtype))
            case Unary("invert" | "neg" | "abs" as op, value):
                return getattr(operator, op)(self(value))
            case Binary(op, left, right) | Compare(op, left, right) if op in _SAME_IN_PYTHON:
                return getattr(operator, f"__{op}__")(self(left), self(right))
            case Load(buffer, indices, 1) if buffer.storage in self._inputs:
                array = self._inputs[buffer.storage]
                if array.size and buffer.dtype.kind != "opaque" and array.dtype == numpy_dtype(buffer.dtype):
                    # The position is out of range only on the side of a choice that is not taken.
                    return array.take(self(buffer.byte_offset(indices)) // array.itemsize, mode="clip")
        raise _Unknown


class _Points(NamedTuple):
    """Iterations of the enclosing loops. Each stands for `weights` of them."""

    variables: Mapping[Name, Any]
    weights: Array

    def picked(self, rows: Array) -> _Points:
        variables = {name: value[rows] if np.ndim(value) else value for name, value in self.variables.items()}
        return _Points(variables, self.weights[rows])

    def scaled(self, factors: Any) -> _Points:
        weights = self.weights * factors
        return _Points(self.variables, weights).picked(np.flatnonzero(weights))

    def binding(self, name: Name, value: Any) -> _Points:
        return _Points({**self.variables, name: value}, self.weights)


class _Counter:
    def __init__(self, events: Events, inputs: Mapping[Storage, Array], may_sample: bool) -> None:
        self._events = events
        self._inputs = inputs
        self._may_sample = may_sample
        self._is_exact = True
        self._random = np.random.default_rng(0)
        self._dependencies: dict[Node, frozenset[Name] | None] = {}

    def count(self, body: Stmt, points: _Points) -> Count:
        return Count(self._statement(body, points), self._is_exact)

    def _depends_on(self, node: Node) -> frozenset[Name] | None:
        """The variables that the count within `node` depends on. None if there is nothing to count."""
        if node not in self._dependencies:
            inner = [names for child in node.children() if (names := self._depends_on(child)) is not None]
            names = NOTHING.union(*inner)
            match node:
                case If(test, a, b) | Select(test, a, b) | Choice(test, a, b):
                    if self._depends_on(a) is not None or self._depends_on(b) is not None:
                        names |= test.free
                case For():
                    names |= node.start.free | node.stop.free | node.step.free
                case Let(var, value) if var in names:
                    names |= value.free
            self._dependencies[node] = names if inner or self._events(node) else None
        return self._dependencies[node]

    def _statement(self, stmt: Stmt, points: _Points) -> float:
        if self._depends_on(stmt) is None or not points.weights.size:
            return 0
        evaluate = _ControlValues(points.variables, self._inputs)
        total = self._own(stmt, points, evaluate)
        match stmt:
            case For() if self._depends_on(stmt.body) is not None:
                return total + self._statement(stmt.body, self._iterations(stmt, points, evaluate))
            case While():
                raise _Unknown
            case If(condition, then, otherwise):
                sides = [side for side in (then, otherwise) if self._depends_on(side) is not None]
                taken = self._chance(condition, evaluate) if sides else 0
                total += self._statement(then, points.scaled(taken))
                return total + self._statement(otherwise, points.scaled(1 - taken))
            case Let(var, value, body) if var in (self._depends_on(body) or NOTHING):
                with suppress(_Unknown):
                    points = points.binding(var, evaluate(value))
        return total + sum([self._statement(inner, points) for inner in substatements(stmt)])

    def _own(self, stmt: Stmt, points: _Points, evaluate: ArrayEvaluator) -> float:
        """The count in a statement's expressions. Deeper nodes come later, after all that share them."""
        roots = [child for child in stmt.children() if not isinstance(child, Stmt)]
        nodes = {node: None for root in roots for node in walk(root) if self._depends_on(node) is not None}
        reached: defaultdict[Node, Any] = defaultdict(float, dict.fromkeys([stmt, *roots], 1.0))
        happened: defaultdict[Node, Any] = defaultdict(float)
        for node in (stmt, *sorted(nodes, key=lambda node: -node.depth)):
            here = reached[node]
            for event, amount in self._events(node).items():
                happened[event] = np.maximum(happened[event], here * amount)
            shares = [(child, here) for child in node.children()]
            if isinstance(node, Select | Choice) and node.condition.dtype.lanes == 1:
                is_wanted = node.then in nodes or node.otherwise in nodes
                taken = self._chance(node.condition, evaluate) if is_wanted else 0
                shares[1:] = (node.then, here * taken), (node.otherwise, here * (1 - taken))
            for child, share in shares:
                if child in nodes:
                    reached[child] = np.minimum(reached[child] + share, 1)
        return float(sum((points.weights * amounts).sum() for amounts in happened.values()))

    def _chance(self, condition: Node, evaluate: ArrayEvaluator) -> Any:
        try:
            return evaluate(condition).astype(float)
        except _Unknown:
            self._is_exact = False
            return 0.5

    def _iterations(self, loop: For, points: _Points, evaluate: ArrayEvaluator) -> _Points:
        if loop.body.traits & Trait.JUMP:
            raise _Unknown
        start, stop, step = (
            np.broadcast_to(evaluate(bound), points.weights.shape)
            for bound in (loop.start, loop.stop, loop.step)
        )
        trips = np.maximum(-((start - stop) // step), 0)
        if loop.var not in (self._depends_on(loop.body) or NOTHING):
            return points.scaled(trips)
        if not self._may_sample and trips.sum(dtype=float) > _MAX_POINTS:
            raise _TooManyPoints
        kept = np.minimum(trips, self._quota(loop, trips.size)) if self._may_sample else trips
        self._is_exact &= bool((kept == trips).all())
        rows = np.repeat(np.arange(trips.size), kept)
        ranks = np.arange(rows.size) - (np.cumsum(kept) - kept)[rows]
        first, after = (_stratum(rank, kept[rows], trips[rows]) for rank in (ranks, ranks + 1))
        # Pick at random within each stratum: evenly spaced samples could fall in step with a periodic test.
        value = start[rows] + step[rows] * self._random.integers(first, after)
        return points.picked(rows).binding(loop.var, value).scaled(after - first)

    def _quota(self, loop: For, outer_points: int) -> int:
        return max(int((_MAX_POINTS / outer_points) ** (1 / self._enumerated_depth(loop))), 1)

    def _enumerated_depth(self, stmt: Stmt) -> int:
        own = isinstance(stmt, For) and stmt.var in (self._depends_on(stmt.body) or NOTHING)
        return own + max([self._enumerated_depth(inner) for inner in substatements(stmt)], default=0)


def _stratum(rank: Array, kept: Array, trips: Array) -> Array:
    """The first iteration that sample `rank` stands for. A quarter at each end stand only for themselves."""
    edge = kept // 4
    middle = np.clip(rank - edge, 0, kept - 2 * edge)
    first: Array = rank - middle + middle * (trips - 2 * edge) // (kept - 2 * edge)
    return first
