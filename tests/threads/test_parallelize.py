"""Which loops go to threads."""

import pytest

import jittir
from tests.support.kernels import function, loops, lowered

ROWS = "for i, j in T.grid({0}, {1}):\n    B[i, j] = A[i, j + 1]"
PLANES = "for k, i, j in T.grid({0}, {1}, {2}):\n    B[k, i, j] = A[k, i + 1, j + 1]"


def rows(n, m):
    return function(f"A: float32[{n}, {m} + 1]; B: float32[{n}, {m}]", ROWS.format(n, m))


def planes(c, n, m):
    return function(f"A: float32[{c}, {n} + 1, {m} + 1]; B: float32[{c}, {n}, {m}]", PLANES.format(c, n, m))


def on_threads(func, threads=2, **options):
    final = lowered(func, threads=threads, **options)
    assert not any(loop.annotations.get("independent") for loop in loops(final))
    return [loop.var.name for loop in loops(final) if loop.kind == "parallel"]


@pytest.mark.parametrize(
    ("func", "threads", "expected"),
    [
        (rows(2000, 2000), 2, ["i"]),
        (rows(2000, 2000), 1, []),
        (rows(2000, 2000), None, []),
        (rows(100, 100), 2, []),
        (rows(3, 2_000_000), 2, ["j"]),
        (rows("n", "m"), 2, ["i"]),
        (planes(3, 1000, 1000), 2, ["i"]),
        (planes(3, 1000, 1000), 3, ["k"]),
        (planes(7, 320, 320), 2, ["k"]),
        (planes(64, 1000, 1000), 2, ["k"]),
        (planes("c", "n", "m"), 2, ["k", "i"]),
    ],
)
def test_the_outermost_loop_that_is_long_enough(func, threads, expected):
    assert on_threads(func, threads) == expected


def test_overlapping_arguments_stay_in_order():
    assert on_threads(rows(2000, 2000), overlapping=True) == []


def test_a_loop_inside_a_dependent_one():
    body = """
    for t in range(1, 10):
        for i, j in T.grid(1000, 1000):
            A[t, i, j] = A[t - 1, i, j] + B[j]
    """
    assert "t" not in on_threads(function("A: float32[10, 1000, 1000]; B: float32[1000]", body))


@pytest.mark.parametrize(
    ("body", "threads", "why"),
    [
        ("for i in T.parallel(n):\n    B[i] = A[i]", 1, "the kernel has one thread"),
        ("for i in T.parallel(n):\n    B[0] = B[0] + A[i]", 2, "an iteration may depend on an earlier one"),
        ("for i in T.parallel(T.min(n, 99)):\n    B[i] = A[i]", 2, "it has too little work"),
    ],
)
def test_explain_says_why_not(body, threads, why):
    text = jittir.compile(function("A: float32[n]; B: float32[n]", body), threads=threads).explain()
    assert f"T.parallel on loop i is not applied: {why}" in text
    assert "threads: up to" not in text


def test_explain_says_what_runs_on_threads():
    assert "threads: up to 3, on loop i\n" in jittir.compile(rows(2000, 2000), threads=3).explain()
    func = function("A: float32[n]; B: float32[n]", "for i in T.parallel(n):\n    B[i] = A[i]")
    text = jittir.compile(func, threads=2).explain()
    assert "threads: up to 2, on loop i, when the sizes pay for it" in text
    assert "not applied" not in text
