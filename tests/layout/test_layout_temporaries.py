"""Temporaries are no larger, and live no longer, than they have to."""

import numpy as np
import pytest

import jittir
from jittir.ir.stmt import Allocate
from jittir.ir.traverse import walk_statements
from tests.support.kernels import assert_matches_interpreter, filled, function, lowered


def shapes(func, *arrays):
    """Of what is allocated, after checking the results."""
    assert_matches_interpreter(jittir.compile(func), func, *arrays)
    final = lowered(func, after="share_storage")
    assert jittir.parse(final.script()) == final
    buffers = [stmt.buffer for stmt in walk_statements(final.body) if isinstance(stmt, Allocate)]
    return [tuple(extent.value for extent in buffer.shape) for buffer in buffers]


def test_tiles_with_a_halo_and_a_ragged_end():
    func = function(
        "x: float32[n + 2, 5]; y: float32[n, 5]",
        """
        s = T.alloc_buffer((n + 2, 5), "float32")
        for t in range((n + 7) // 8):
            for i, j in T.grid(10, 5):
                if t * 8 + i < n + 2:
                    s[t * 8 + i, j] = x[t * 8 + i, j] * 2
            for i, j in T.grid(8, 5):
                if t * 8 + i < n:
                    y[t * 8 + i, j] = s[t * 8 + i, j] + s[t * 8 + i + 2, j]
        """,
    )
    assert shapes(func, filled(23, 5), filled(21, 5)) == [(10, 5)]


@pytest.mark.parametrize(
    ("produce", "read", "expected"),
    [
        ("s[i, j] = x[i, j] + 1", "s[i, 11 - j]", [(1, 12)]),
        ("s[i, j // 2] += x[i, j]", "s[i, j]", [(1, 12)]),
        ("s[i, j] = x[i, j] + 1", "s[T.max(i - 1, 0), j]", [(6, 12)]),
        ("s[0, j] += x[i, j]", "s[0, j]", [(1, 12)]),
        ("s[i // 2, j] += x[i, j]", "s[i // 2, j]", [(3, 12)]),
    ],
)
def test_only_what_no_later_iteration_reads_is_dropped(produce, read, expected):
    body = f"""
        s = T.alloc_buffer((6, 12), "float32")
        for i in range(6):
            for j in range(12):
                {produce}
            for j in range(12):
                y[i, j] = {read}
        """
    assert (
        shapes(function("x: float32[6, 12]; y: float32[6, 12]", body), filled(6, 12), filled(6, 12))
        == expected
    )


def test_one_element_at_a_time_needs_no_memory():
    body = (
        's = T.alloc_buffer((n,), "float32")\nfor i in range(n):\n    s[i] = x[i] + 1\n    y[i] = s[i] * s[i]'
    )
    assert shapes(function("x: float32[n]; y: float32[n]", body), filled(19), filled(19)) == []


def test_an_access_out_of_range_still_fails():
    body = """
        s = T.alloc_buffer((4, 8), "float32")
        for i in range(5):
            for j in range(8):
                s[i, j] = x[j]
            for j in range(8):
                y[j] += s[i, 7 - j]
        """
    with pytest.raises(IndexError):
        jittir.compile(function("x: float32[8]; y: float32[8]", body))(filled(8), filled(8))


def scans(sizes, dtypes):
    """Running sums, each of the one before. They count on their buffers starting as zeros."""
    lines, source = [], "x"
    for k, (size, dtype) in enumerate(zip(sizes, dtypes, strict=True)):
        lines += [
            f's{k} = T.alloc_buffer(({size},), "{dtype}")',
            f'for i in range(1, {size}):\n    s{k}[i] += s{k}[i - 1] + T.Cast("{dtype}", {source}[i % 3])',
        ]
        source = f"s{k}"
    lines.append(f'for i in range(3):\n    y[i] = T.Cast("int32", {source}[i + 9])')
    return function("x: int32[n]; y: int32[3]", "\n".join(lines))


@pytest.mark.parametrize(
    ("sizes", "dtypes", "expected"),
    [
        ([100] * 5, ["int32"] * 5, [(100,), (100,)]),
        (["n"] * 5, ["int32"] * 5, [(None,), (None,)]),
        ([100, 200, 90, 150], ["int32", "int16", "float64", "int16"], [(90,), (200,)]),
    ],
)
def test_a_chain_takes_turns_on_two_buffers(sizes, dtypes, expected):
    assert shapes(scans(sizes, dtypes), filled(20, dtype="int32"), filled(3, dtype="int32")) == expected


def test_a_temporary_is_freed_after_its_last_use():
    final = lowered(scans(["n", "n + 1", "n + 2"], ["int32"] * 3), after="share_storage")
    scopes = {stmt.buffer.name: stmt for stmt in walk_statements(final.body) if isinstance(stmt, Allocate)}
    assert scopes["s1"].body.statements == (scopes["s0"], scopes["s2"])


def test_a_large_temporary_is_not_on_the_stack_and_may_fail():
    x = filled(20, dtype="int32")
    assert jittir.compile(scans([1 << 22], ["int32"]))(x)[0] == x[np.arange(1, 10) % 3].sum()
    with pytest.raises(MemoryError, match="s0"):
        jittir.compile(scans([1 << 46], ["int32"]))(x)
