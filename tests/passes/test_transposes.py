"""Transposes in bands, blocks and strips, at sizes on both sides of each of their edges."""

from dataclasses import replace

import numpy as np
import pytest

import jittir
from jittir.cost.tuning import Tuning
from tests.support.kernels import filled, function, loops, lowered, stores, temporaries
from tests.support.machines import HOST, VECTOR_WIDTHS, compiling_for
from tests.support.memory import guarded

SMALL = Tuning(
    band_rows=32, block_row_bytes=48, conflicting_stride=128, narrow_row_bytes=1, min_streamed_run_bytes=1
)


def transpose(dtype, rows="n", columns="m", channels=1, operator="="):
    return function(
        f"A: {dtype}[{rows}, {columns}, {channels}]; B: {dtype}[{columns}, {rows}, {channels}]",
        f"for i, j, k in T.grid({columns}, {rows}, {channels}):\n    B[i, j, k] {operator} A[j, i, k]",
    )


@pytest.mark.parametrize(
    ("seed", "dtype", "channels", "operator"),
    [(0, "int16", 1, "="), (1, "float32", 1, "+="), (2, "uint8", 3, "="), (5, "float64", 1, "=")],
)
def test_one_kernel_is_right_at_every_edge(seed, dtype, channels, operator):
    machine = replace(HOST, vector_bytes=VECTOR_WIDTHS[seed % len(VECTOR_WIDTHS)], cache_bytes=4000)
    with compiling_for(machine, SMALL):
        kernel = jittir.compile(transpose(dtype, channels=channels, operator=operator))
        for rows in (0, 1, 15, 17, 32, 47, 48, 79, 100):
            for columns in (0, 1, 3, 4, 7, 8, 9, 16, 23, 31, 32, 33, 53):
                a = filled(rows, columns, channels, dtype=dtype)
                side = ("start", "end")[(rows + columns) % 2]
                b = guarded(np.full((columns, rows, channels), 101, dtype), side)
                kernel(guarded(a, side), b)
                np.testing.assert_array_equal(b, a.swapaxes(0, 1) + (101 if operator == "+=" else 0))


@pytest.mark.parametrize(("columns", "scratch"), [(1024, True), (1025, True), (1032, False), (1920, False)])
def test_a_stride_near_a_power_of_two_takes_the_scratch_block(columns, scratch):
    assert temporaries(lowered(transpose("float32", 500, columns), "arrange_loops")) == ["scratch"] * scratch


def test_the_last_columns_need_no_code_of_their_own():
    assert len(stores(lowered(transpose("uint16", 1500, 1111), "merge_loops"))) == 1


@pytest.mark.parametrize(
    ("size", "prefetches", "streams"), [(1000, False, False), (1500, True, False), (3000, True, True)]
)
def test_a_large_transpose_prefetches_and_a_huge_one_streams(size, prefetches, streams):
    func = lowered(transpose("float32", size, size))
    assert ("T.prefetch" in func.script(), "T.streaming" in func.script()) == (prefetches, streams)
    assert jittir.parse(func.script()) == func


def test_symbolic_bands_run_on_threads():
    kinds = {loop.var.name: loop.kind for loop in loops(lowered(transpose("float32"), threads=2))}
    assert kinds["j_band"] == "parallel"
