"""What the passes do for the memory system: scratch blocks, shared rows, streaming and loaded offsets."""

import numpy as np
import pytest

import jittir
from jittir.cost.machine import Machine
from jittir.ir.node import Trait
from tests.support.kernels import (
    assert_matches_interpreter,
    filled,
    function,
    innermost_loops,
    loads,
    lowered,
    stores,
    temporaries,
)


@pytest.mark.parametrize(("size", "scratch"), [(1024, ["scratch"]), (1000, [])])
def test_only_a_transpose_whose_rows_conflict_goes_through_scratch(size, scratch):
    func = function(
        f"A: float32[{size}, {size}]; B: float32[{size}, {size}]",
        f"for i, j in T.grid({size}, {size}):\n    B[i, j] = A[j, i]",
    )
    assert temporaries(lowered(func)) == scratch
    a = filled(size, size)
    np.testing.assert_array_equal(jittir.compile(func)(a), a.T)


def test_rows_of_a_stencil_share_their_loads():
    taps = " + ".join(f"A[i + {a}, j + {b}]" for a in range(3) for b in range(3))
    func = function(
        "A: float32[82, 202]; B: float32[80, 200]", f"for i, j in T.grid(80, 200):\n    B[i, j] = {taps}"
    )
    busiest = max(innermost_loops(lowered(func)), key=lambda loop: len(stores(loop)))
    assert len(loads(busiest)) < 7 * len(stores(busiest))
    assert_matches_interpreter(jittir.compile(func), func, filled(82, 202), filled(80, 200))


@pytest.mark.parametrize(("rows", "streams"), [(64, False), (512, True)])
def test_only_an_output_beyond_the_cache_is_streamed(rows, streams):
    func = function(
        f"A: float32[{rows}, 1001]; B: float32[{rows}, 1000]",
        f"for i, j in T.grid({rows}, 1000):\n    B[i, j] = A[i, j + 1]",
    )
    final = lowered(func, machine=Machine(cache_bytes=1 << 20))
    assert any(store.streaming for store in stores(final)) == streams


def has_a_clean_vector_copy(func, **options):
    found = innermost_loops(lowered(func, **options))
    return any(
        loop.traits & Trait.VECTOR and loads(loop) and not loop.body.traits & Trait.TRAP for loop in found
    )


@pytest.mark.parametrize("dtype", ["int32", "int64", "int16", "uint32"])
@pytest.mark.parametrize("offset", ["At[0]", "at"])
def test_a_loop_is_cut_at_an_offset_that_it_loads(dtype, offset):
    func = function(
        f"A: float32[n]; At: {dtype}[1]; B: float32[m]",
        f"""
        at = At[0]
        for j in range(m):
            B[j] = T.if_then_else(0 <= {offset} + j and {offset} + j < n, A[{offset} + j], T.float32(0))
        """,
    )
    assert has_a_clean_vector_copy(func)
    assert not has_a_clean_vector_copy(func, hoist=False)
    kernel, ends = jittir.compile(func), np.iinfo(dtype)
    # Near the ends of the type the sum wraps, and comes back into range if it is unsigned.
    for origin in (-70, -3, 5, 60, ends.max - 9, ends.min):
        assert_matches_interpreter(kernel, func, filled(100), np.array([origin]).astype(dtype), filled(64))


def test_traced_crops_are_cut_at_their_origins():
    x, origins = filled(100), np.array([[-70], [-3], [5], [60]])
    crops = jittir.jit(lambda x, origins: jittir.crops(x, origins, 64))
    assert has_a_clean_vector_copy(jittir.parse(crops.kernel(x, origins).script(after="normalize")))
    np.testing.assert_array_equal(crops(x, origins), [np.pad(x, 70)[70 + at :][:64] for [at] in origins])


@pytest.mark.parametrize(("taps", "lanes"), [(5, 8), (21, 32)])
def test_more_weights_than_registers_make_for_wide_vectors(taps, lanes):
    terms = " + ".join(f"A[i + {k}] * W[{k}]" for k in range(taps))
    func = function(
        f"A: float32[130]; W: float32[{taps}]; B: float32[100]", f"for i in range(100):\n    B[i] = {terms}"
    )
    assert {store.value.dtype.lanes for store in stores(lowered(func))} == {lanes}
    assert_matches_interpreter(jittir.compile(func), func, filled(130), filled(taps), filled(100))


def test_a_hoisted_quotient_that_cancels_does_not_keep_loops_apart():
    func = function(
        "A: float32[4, 64, 256]; B: float32[256, 256]",
        "for i, j in T.grid(256, 256):\n    B[i, j] = A[i // 64, i % 64, j]",
    )
    assert [loop.stop.value for loop in innermost_loops(lowered(func, after="merge_loops"))] == [65536]


def for_avx512(func):
    return lowered(func, machine=Machine(vector_bytes=64))


@pytest.mark.parametrize(
    ("params", "body", "lanes"),
    [
        (
            "A: float32[9, 96]; B: float32[9, 97]",
            "for i, j in T.grid(9, 96):\n    B[i, j] = A[i, j] * 2.0",
            16,
        ),
        ("A: float32[9, 600]; B: float32[9, 601]", "for i, j in T.grid(9, 600):\n    B[i, j] = A[i, j]", 16),
        ("A: float32[9, 96]; B: float32[9, 97]", "for i, j in T.grid(9, 96):\n    B[i, j] = A[i, j]", 8),
        ("A: float32[6, 96]; B: float32[96, 6]", "for i, j in T.grid(96, 6):\n    B[i, j] = A[j, i]", 8),
    ],
    ids=["arithmetic", "long copy", "short copy", "interleave"],
)
def test_short_copies_and_interleaves_take_half_of_a_line_wide_vector(params, body, lanes):
    assert {store.value.dtype.lanes for store in stores(for_avx512(function(params, body)))} == {lanes}


@pytest.mark.parametrize("length", [127, 128, 129, 144, 159])
def test_line_wide_stores_of_a_long_row_are_aligned_wherever_it_starts(length):
    func = function(
        f"A: float32[{length}]; B: float32[{length}]", f"for i in range({length}):\n    B[i] = A[i] * 2.0"
    )
    final = for_avx512(func)
    assert ("T.to_alignment" in final.script()) == (length >= 128)
    assert "T.to_alignment" not in lowered(func).script()
    kernel, a = jittir.compile(final), filled(length)
    for start in range(16):
        memory, expected = np.zeros((2, length + 32), np.float32)
        expected[start : start + length] = a * 2
        kernel(a, memory[start : start + length])
        np.testing.assert_array_equal(memory, expected)
