"""The prover and the simplifier against enumeration and isl: they may give up, but never be wrong."""

import itertools
import math
import os
import random

import pytest

from jittir.arith.elimination import Effort, is_infeasible
from jittir.arith.facts import Facts
from jittir.arith.simplifier import simplify
from jittir.ir.expr import And, Const, NonNegative, Or
from jittir.ir.index import Choice, FloorDiv, Index, IndexVar, Product, as_index
from jittir.ir.logic import all_of, any_of, choice, eq, ge, in_range, le, lt, maximum, minimum, ne
from jittir.ir.stmt import PASS, For

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
i, j, k, n, m = (IndexVar(name).index for name in "ijknm")


def evaluate(node, point):
    match node:
        case Index(constant, terms):
            return constant + sum(c * evaluate(atom, point) for atom, c in terms.items())
        case IndexVar():
            return point[node]
        case FloorDiv(dividend, divisor):
            return evaluate(dividend, point) // evaluate(divisor, point)
        case Product(factors):
            return math.prod(evaluate(factor, point) for factor in factors)
        case Choice(condition, then, otherwise):
            return evaluate(then if evaluate(condition, point) else otherwise, point)
        case NonNegative(index):
            return evaluate(index, point) >= 0
        case And(operands):
            return all(evaluate(operand, point) for operand in operands)
        case Or(operands):
            return any(evaluate(operand, point) for operand in operands)
        case Const(_, value):
            return value


def random_term(rng, depth):
    """An index, and a plain Python function that computes the same."""
    kind = rng.choice("vvc" if depth == 0 else "v++-**/%/%<>?x")
    if kind == "v":
        var = rng.choice([i, j, n])
        return var, lambda p: p[var.atom]
    if kind == "c":
        c = rng.randint(-6, 9)
        return as_index(c), lambda p: c
    (a, f), (b, g) = random_term(rng, depth - 1), random_term(rng, depth - 1)
    c = rng.choice([-4, -2, 2, 3, 4, 6, 8])
    # n + 2 is positive wherever these tests evaluate it.
    d, h = (n + 2, lambda p: p[n.atom] + 2) if rng.random() < 0.25 else (c, lambda p: c)
    return {
        "+": (a + b, lambda p: f(p) + g(p)),
        "-": (a - b, lambda p: f(p) - g(p)),
        "*": (a * c + b, lambda p: f(p) * c + g(p)),
        "x": (a * n + b, lambda p: f(p) * p[n.atom] + g(p)),
        "/": (a // d, lambda p: f(p) // h(p)),
        "%": (a % d, lambda p: f(p) % h(p)),
        "<": (minimum(a, b), lambda p: min(f(p), g(p))),
        ">": (maximum(a, b), lambda p: max(f(p), g(p))),
        "?": (choice(lt(a, c), b, a + 1), lambda p: g(p) if f(p) < c else f(p) + 1),
    }[kind]


def random_condition(rng, depth):
    if rng.random() < 0.2:
        return rng.choice([all_of, any_of])([random_condition(rng, depth), random_condition(rng, depth)])
    return rng.choice([ge, ge, lt, lt, eq, ne])(random_term(rng, depth)[0], random_term(rng, 1)[0])


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_nothing_false_is_proved(seed):
    rng = random.Random(seed)
    proved = 0
    for _ in range(60):
        known = [in_range(i + 3, 10), in_range(j, rng.choice([4, n + 1])), in_range(n, 6)]
        known += [random_condition(rng, 1) for _ in range(rng.randint(0, 2))]
        facts = Facts()
        for condition in known:
            facts = facts.assume(condition)
        grid = itertools.product(range(-3, 7), range(6), range(6))
        points = [dict(zip((i.atom, j.atom, n.atom), values, strict=True)) for values in grid]
        points = [p for p in points if all(evaluate(condition, p) for condition in known)]
        term, direct = random_term(rng, 3)
        values = [direct(p) for p in points]
        assert [evaluate(term, p) for p in points] == values
        assert [evaluate(simplify(term, facts), p) for p in points] == values
        if values:
            low, high = facts.bounds(term)
            assert low <= min(values) and max(values) <= high
            assert not facts.proves(ge(term, min(values) + 1))
            assert not facts.proves(le(term, max(values) - 1))
            proved += facts.proves(ge(term, min(values)))
        goal = random_condition(rng, 2)
        if (verdict := facts.decide(goal)) is not None:
            assert all(evaluate(goal, p) == verdict for p in points)
    assert proved >= 25


@pytest.mark.parametrize("seed", range(2 * ROUNDS))
def test_elimination_agrees_with_isl(seed):
    isl = pytest.importorskip("islpy")
    rng = random.Random(seed)
    empty = refuted = 0
    for _ in range(300):
        rows = [
            (
                {
                    x: rng.choice([-7, -3, -2, -1, -1, 1, 1, 2, 4])
                    for x in rng.sample(range(4), rng.randint(1, 3))
                },
                rng.randint(-9, 9),
            )
            for _ in range(rng.randint(3, 9))
        ]
        text = " and ".join(
            " + ".join(f"{c}*x{x}" for x, c in terms.items()) + f" + {constant} >= 0"
            for terms, constant in rows
        )
        is_empty = isl.Set(f"{{ [x0, x1, x2, x3] : {text} }}").is_empty()
        assert is_empty or not is_infeasible(rows, Effort())
        empty += is_empty
        refuted += is_infeasible(rows, Effort())
    assert refuted > 0.9 * empty > 0


def within(**extents):
    facts = Facts().assume(all_of([ge(n, 0), ge(m, 0)]))
    for name, extent in extents.items():
        facts = facts.inside(For(globals()[name].atom, as_index(extent), PASS))
    return facts


def test_untile_after_tile_cancels_by_construction():
    assert (i // 7) * 7 + i % 7 == i
    assert i // 3 // 14 == i // 42


def test_quotients_are_settled_by_ranges():
    assert simplify((i * 7 + j) // 7, within(i=n, j=7)) == i
    assert simplify((i * 4 + j) // 8, within(i=n, j=4)) == i // 2
    assert simplify((i * (m + 2) + j) // (m + 2), within(i=n, j=m + 2)) == i
    assert simplify((i * m + j) % m, within(i=n, j=m)) == j


def test_a_dynamic_reshape_is_in_bounds():
    flat = i * n + j
    assert within(i=m, j=n).proves(all_of([in_range(flat // m, n), in_range(flat % m, m)]))
    assert within(k=n * m).proves(in_range(k // m, n))
    assert not within(k=n * m + 1).assume(ge(m, 1)).proves(in_range(k // m, n))


def test_stacked_reflections_are_in_bounds():
    index, size = i, n + 12
    for _ in range(3):
        size -= 4
        distance = maximum(index - 2, 2 - index)
        index = minimum(distance, 2 * size - 2 - distance)
    assert within(i=n + 12).assume(ge(n, 3)).proves(in_range(index, n))
    assert not within(i=n + 12).assume(ge(n, 2)).proves(in_range(index, n))


def test_the_else_of_a_conjunction_is_used():
    facts = within(i=4, j=8).assume(any_of([ne(i, 3), lt(j, 4)]))
    assert facts.proves(lt(i * 8 + j, 28))
    assert not facts.proves(lt(i * 8 + j, 27))
