"""Inverts an index map that is made of splits, fuses, permutations, flips and offsets.

[(i * 6 + j) // 4, (i * 6 + j) % 4] == [p, q]   ->   i * 6 + j == 4 * p + q   ->   i, j
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from jittir.ir.expr import Expr
from jittir.ir.index import ZERO, Index
from jittir.ir.logic import all_of, eq, ge, lt
from jittir.ops.index_maps import Digit, IndexMap, Sum, Term, bounds, term_bounds

Holds: TypeAlias = Callable[[Expr], bool]
"""Answers a question about the sizes."""


def target_shape(mapping: IndexMap, shape: Sequence[Index], holds: Holds) -> list[Index] | None:
    """None if an index might be negative."""
    ends = [bounds(total, shape) for total in mapping]
    is_valid = holds(all_of([ge(end, 0) for low, high in ends for end in (low, high + 1)]))
    return [high + 1 for _, high in ends] if is_valid else None


def preimage(
    mapping: IndexMap, shape: Sequence[Index], point: Sequence[Index], holds: Holds
) -> list[Index] | None:
    """The only source index that can map to `point`, which shows that no two collide; or None if unsure."""
    known: dict[Term, Index] = {}
    solved: set[Sum] = set()
    pending = dict(zip(mapping, point, strict=True))
    while pending:
        for total, value in pending.items():
            known = _unfused(total, value, shape, holds) | known
        solved.update(pending)
        bases = dict.fromkeys(term.base for term in known if isinstance(term, Digit))
        joined = {base: _joined(base, known, shape, holds) for base in bases if base not in solved}
        pending = {base: value for base, value in joined.items() if value is not None}
    axes = range(len(shape))
    return [known[axis] for axis in axes] if all(axis in known for axis in axes) else None


def _unfused(total: Sum, value: Index, shape: Sequence[Index], holds: Holds) -> dict[Term, Index]:
    """The terms of `total`, if each one's step is more than all the smaller ones can add up to."""
    terms = sorted(total.terms, key=lambda pair: abs(pair[1]))
    reach = ZERO
    for term, times in terms:
        # A fuse without gaps gets a trace of its own, in which the divisions cancel.
        if not (holds(eq(reach + 1, abs(times))) or holds(lt(reach, abs(times)))):
            return {}
        low, high = term_bounds(term, shape)
        reach += (high - low) * abs(times)
    rest, found = value - bounds(total, shape)[0], {}
    for term, times in reversed(terms):
        low, high = term_bounds(term, shape)
        steps, rest = rest // abs(times), rest % abs(times)
        found[term] = low + steps if times > 0 else high - steps
    return found


def _joined(base: Sum, known: Mapping[Term, Index], shape: Sequence[Index], holds: Holds) -> Index | None:
    """`base`, if enough of its digits are known."""
    digits = {term.scale: term for term in known if isinstance(term, Digit) and term.base == base}
    value, scale = ZERO, 1
    while digit := digits.pop(scale, None):
        value += known[digit] * scale
        if digit.span is None:
            return value
        scale *= digit.span
    # The leading digit is missing, which does no harm if `base` never goes all the way round.
    low, high = bounds(base, shape)
    return low + (value - low) % scale if holds(lt(high - low, scale)) else None
