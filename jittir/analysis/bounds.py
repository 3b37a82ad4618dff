"""Bounds inference: which part of a buffer one iteration of a loop reads.

    P[T.max(i - 1, 1 - i)] + P[i] + P[T.min(i + 1, 2 * n - 3 - i)]     reads rows i - 1 to i + 1
    P[T.min(First[i] + k, n - 1)], for k < taps                        reads `taps` rows from a loaded one

A window is guessed from what the indices are away from the borders, and then proved for every iteration.
It may reach past the ends of the buffer, and then stands for the part that lies within.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from jittir.arith.facts import Facts
from jittir.arith.scope import in_bounds, may_trap
from jittir.arith.simplifier import polynomial_quotient, simplify
from jittir.cost.estimate import Estimate
from jittir.ir.index import (
    ZERO,
    Choice,
    FloorDiv,
    Index,
    IndexVar,
    Widen,
    as_index,
    coefficient_of,
    linear_sum,
)
from jittir.ir.logic import all_of, choice, ge, in_range, le, maximum, minimum
from jittir.ir.node import Name, Node, Trait
from jittir.ir.stmt import For
from jittir.ir.traverse import loads_of, replace_nodes, substitute, walk
from jittir.ir.values import binary, const, widen
from jittir.limits import MAX_LOADED_INDEX, MAX_MIRRORED_ROWS

Read = tuple[Index, Facts]
"""An index into one axis of a buffer, and what holds where it is used."""


@dataclass(frozen=True, slots=True)
class Window:
    """The indices from `base + low` to `base + high`. Only `base` moves, so the width is fixed."""

    base: Index
    low: Index = ZERO
    high: Index = ZERO

    @property
    def start(self) -> Index:
        return self.base + self.low

    @property
    def stop(self) -> Index:
        return self.base + self.high + 1

    @property
    def width(self) -> Index:
        return self.high - self.low + 1

    def joined(self, other: Window, facts: Facts) -> Window:
        """The least window that holds both, which have the same base."""
        low, high = minimum(self.low, other.low), maximum(self.high, other.high)
        return Window(self.base, simplify(low, facts), simplify(high, facts))


@dataclass(frozen=True, slots=True)
class Reach:
    """What the reads in one iteration of the loop over `var` cover."""

    var: IndexVar
    window: Window
    unwrapped: Mapping[Index, Index]
    """Indices that wrap round the buffer, and what they would be if it were repeated end to end.

    The window holds the second.
    """
    unproved: frozenset[Index]
    """Indices that may lie outside the buffer."""

    @property
    def step(self) -> int | None:
        """How far the window advances in each iteration, if that is a positive constant."""
        step = self.window.base.terms.get(self.var, 0)
        return step if step > 0 and self.window.base == self.var.index * step else None

    def over(self, rows: Window) -> Window:
        """What the iterations in `rows` read. Without a `step`, there must be only one."""
        own = self.window
        if step := self.step:
            return Window(rows.base * step, rows.low * step + own.low, rows.high * step + own.high)
        return Window(substitute(own.base, {self.var: rows.start}), own.low, own.high)


def reach_of(
    reads: Sequence[Read], extent: Index, loop: For, fixed: frozenset[Name], facts: Facts
) -> Reach | None:
    """The reach of `reads` into an axis of this extent. `facts` and `fixed` are from outside `loop`."""
    reads = list(dict.fromkeys(reads))
    usual = {index: _away_from_borders(index, extent, loop.var, known) for index, known in reads}
    unwrapped = {i: u for i, u in usual.items() if i != u and _is_multiple(i - u, extent)}
    unproved = frozenset(index for index, known in reads if not known.proves(in_range(index, extent)))
    if not unproved.isdisjoint(unwrapped):
        return None

    first, first_facts = reads[0]
    step = usual[first].terms.get(loop.var, 0)
    if step > 0 and not any(loop.var in atom.free for atom in usual[first].terms if atom is not loop.var):
        base = usual_base = loop.var.index * step
    else:
        # A table, a flip or an uneven stride: the other reads are measured from the first.
        inner = {
            other.var: ZERO for other in first_facts.loops[len(facts.loops) :] if other.var is not loop.var
        }
        base, usual_base = substitute(first, inner), substitute(usual[first], inner)
        if unwrapped or not base.free <= fixed | loop.var.free:
            return None

    offsets = [_range_of(usual[index] - usual_base, loop, fixed, known) for index, known in reads]
    if None in offsets:
        return None
    guess = reduce(lambda a, b: a.joined(b, facts), dict.fromkeys(filter(None, offsets)))
    distances = [(unwrapped.get(index, index) - base, known) for index, known in reads]
    below = _margin(lambda more: all(f.proves(ge(d, guess.low - more)) for d, f in distances), guess)
    above = below and _margin(
        lambda more: all(f.proves(le(d, guess.high + more)) for d, f in distances), guess
    )
    if below is None or above is None:
        return None
    if (safe := _without_traps(base, facts.inside(loop))) is None:
        return None
    return Reach(loop.var, Window(safe, guess.low - below, guess.high + above), unwrapped, unproved)


def _away_from_borders(index: Index, extent: Index, var: IndexVar, facts: Facts) -> Index:
    """`index` without the clamps, mirrors and wraps that keep it within `extent`."""
    typical = Estimate(facts)

    def plain(part: Index) -> Index:
        return linear_sum(part.constant, [(plain_atom(as_index(atom)), k) for atom, k in part.terms.items()])

    def plain_atom(term: Index) -> Index:
        match term.atom:
            case Choice(condition, then, otherwise):
                moving = [side for side in (then, otherwise) if var in side.free]
                return plain(
                    moving[0] if len(moving) == 1 else then if typical.holds(condition) else otherwise
                )
            case FloorDiv(_, divisor) if divisor == extent:
                return as_index(typical.of(term))
            case _:
                return term

    return plain(index)


def _is_multiple(index: Index, period: Index) -> bool:
    """Whether `index` is a multiple of `period`, whichever sides its choices pick."""
    if period.value is None:
        rest = index - polynomial_quotient(index, period) * period
    else:
        size = max(period.value, 1)
        rest = Index(index.constant % size, {atom: k for atom, k in index.terms.items() if k % size})
    for atom, k in rest.terms.items():
        if isinstance(atom, Choice):
            others = rest.plus(as_index(atom), -k)
            return all(_is_multiple(others.plus(side, k), period) for side in (atom.then, atom.otherwise))
    return rest == ZERO


def _range_of(offset: Index, loop: For, fixed: frozenset[Name], facts: Facts) -> Window | None:
    """The values that `offset` takes over all the loops but `loop`."""
    low = high = offset
    for other in reversed(facts.loops):
        if other.var in offset.free - fixed and other.var is not loop.var:
            slope = coefficient_of(offset, other.var)
            if slope is None or (rises := facts.decide(ge(slope, 0))) is None:
                return None
            ends = (ZERO, other.stop - 1) if rises else (other.stop - 1, ZERO)
            low, high = substitute(low, {other.var: ends[0]}), substitute(high, {other.var: ends[1]})
    is_fixed = all(end.free <= fixed and not end.traits & Trait.MAY_FAIL for end in (low, high))
    return Window(ZERO, low, high) if is_fixed else None


def _margin(is_enough: Callable[[Index], bool], guess: Window) -> Index | None:
    """How far one end of `guess` must move out to take in what a border reads."""
    margins = [ZERO, *[as_index(1 << k) for k in range(MAX_MIRRORED_ROWS.bit_length())]]
    if guess.width.terms:
        margins.insert(1, guess.width)
    return next(filter(is_enough, margins), None)


def _without_traps(base: Index, facts: Facts) -> Index | None:
    """`base` in a form that cannot raise, since it is computed outside the guards of its read."""
    guarded: dict[Node, Index] = {}
    for node in walk(base, Trait.WIDEN):
        if isinstance(node, Widen):
            value = node.value
            inside = simplify(all_of([in_bounds(load) for load in loads_of(value)]), facts)
            if may_trap(inside, facts) or may_trap(value, facts.assume(inside)):
                return None
            if value.dtype.bits == 64:
                least = const(value.dtype, max(-MAX_LOADED_INDEX, value.dtype.limits[0]))
                value = binary("min", binary("max", value, least), const(value.dtype, MAX_LOADED_INDEX))
            guarded[node] = choice(inside, widen(value), 0)
    around_loads = replace_nodes(base, {node: IndexVar("loaded").index for node in guarded})
    return None if may_trap(around_loads, facts) else replace_nodes(base, guarded)
