"""The bounds of `overflow`: polynomials with positive coefficients, in symbols that are never negative."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from math import prod
from operator import add, mul
from typing import TypeAlias

from jittir.codegen.ssa import Value

Polynomial: TypeAlias = Mapping[tuple[int, ...], float]
"""Maps the sorted symbol numbers of each term to its coefficient: `3 * s0 * s1 + 5` is {(0, 1): 3, (): 5}."""


def constant(number: int) -> Polynomial:
    return {(): _as_float(number)} if number > 0 else {}


def weighted_sum(parts: Iterable[tuple[Polynomial, int | float]]) -> Polynomial:
    total: dict[tuple[int, ...], float] = {}
    for part, weight in parts:
        for symbols, coefficient in part.items():
            total[symbols] = total.get(symbols, 0.0) + coefficient * _as_float(weight)
    return total


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    return weighted_sum(
        ({tuple(sorted(symbols + more)): k for more, k in right.items()}, coefficient)
        for symbols, coefficient in left.items()
    )


def cover(left: Polynomial, right: Polynomial) -> Polynomial:
    """A bound on both: the greater coefficient of each term."""
    return {**left, **{symbols: k for symbols, k in right.items() if k > left.get(symbols, 0.0)}}


def evaluate(bound: Polynomial, values: Sequence[float]) -> float:
    return sum([k * prod([values[symbol] for symbol in symbols]) for symbols, k in bound.items()])


def emit(bound: Polynomial, values: Sequence[Value], zero: Value) -> Value:
    """Emits the code for what `evaluate` computes."""
    terms = []
    for symbols, coefficient in sorted(bound.items()):
        factors = [values[symbol] for symbol in symbols]
        if coefficient != 1 or not factors:
            factors.append(zero.like(coefficient))
        terms.append(reduce(mul, factors))
    return reduce(add, terms) if terms else zero


def _as_float(number: int | float) -> float:
    return float(min(number, 1 << 1000))
