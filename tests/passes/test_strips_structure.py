"""Chains of stages keep a few rows of scratch, whatever lies between them and however large the image is."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

import jittir
from jittir.cost.machine import Machine
from jittir.driver.variant import build_variant
from jittir.ir.stmt import Allocate
from jittir.ir.traverse import walk_statements
from jittir.ops import resize
from tests.support.kernels import assert_matches_interpreter, filled, function, loops, lowered
from tests.support.machines import HOST, compiling_for
from tests.support.memory import guarded

ROWS, COLUMNS = 150, 140
SMALL_CACHE = replace(HOST, l1_bytes=2 << 10, l2_bytes=32 << 10)


def scratch_bytes(func):
    buffers = [stmt.buffer for stmt in walk_statements(func.body) if isinstance(stmt, Allocate)]
    return sum(buffer.size.value * buffer.dtype.itemsize for buffer in buffers)


def cross(x, mode="edge"):
    p = np.pad(x, 1, mode)
    return p[:-2, 1:-1] + 2 * p[2:, 1:-1] - p[1:-1, :-2] + 3 * p[1:-1, 2:]


def softmax(x):
    e = np.exp((x - x.max(1, keepdims=True)) / 64)
    return e / e.sum(1, keepdims=True)


def two_consumers(x):
    shared = cross(x)
    return cross(shared), shared - cross(shared, "reflect")


def through_a_table(x):
    runs = windows(cross(x), 3, 0)
    return runs[np.arange(2 * ROWS) * (ROWS - 3) // (2 * ROWS)].max(-1)


def time_loop(x):
    for _ in range(6):
        x = cross(x)
    return x


MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
CHAINS = {
    **{mode: lambda x, mode=mode: cross(cross(x, mode), mode) for mode in MODES},
    "strides": lambda x: cross(cross(cross(x))[::2, ::2]),
    "reductions": softmax,
    "two consumers": two_consumers,
    "table": through_a_table,
    "time loop": time_loop,
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_needs_a_small_part_of_an_image_as_scratch(name):
    x, chain = guarded(filled(ROWS, 2 * COLUMNS), "end"), CHAINS[name]
    with compiling_for(SMALL_CACHE):
        jitted = jittir.jit(chain, threads=1)
        np.testing.assert_allclose(jitted(x), chain(x), rtol=1e-5)
        kernel = jitted.kernel(x)
        assert " computed in " in kernel.explain()
        assert 0 < scratch_bytes(jittir.parse(kernel.script("share_storage"))) < x.nbytes / 8


def test_a_strip_is_no_wider_than_its_axis_where_it_has_any_number_of_rows():
    """One output of a million taps would otherwise take a million rows of a whole strip."""
    jitted = jittir.jit(lambda x, size: resize(x, size, "area"), dynamic=True)
    kernel = jitted.kernel(np.zeros(100, np.uint8), 7)
    assert " computed in " in kernel.explain()
    statements = walk_statements(jittir.parse(kernel.script("compute_in_strips")).body)
    shapes = [stmt.buffer.shape for stmt in statements if isinstance(stmt, Allocate)]
    widths = [shape[1] for shape in shapes if len(shape) == 2]
    assert widths and all(width.value is None for width in widths)


def script_of_two_stencils(rows, columns):
    return function(
        f"X: float32[{rows} + 4, {columns} + 4]; Y: float32[{rows}, {columns}]",
        f"""
        P = T.alloc_buffer(({rows} + 2, {columns} + 2), "float32")
        for i, j in T.grid({rows} + 2, {columns} + 2):
            P[i, j] = X[i, j] * X[i + 2, j + 2] + X[i + 1, j] * X[i, j + 1]
        for i, j in T.grid({rows}, {columns}):
            Y[i, j] = P[i, j] + P[i + 2, j + 2] * P[i + 1, j + 1]
        """,
    )


@pytest.mark.parametrize("shape", [(1 << 15, 1 << 15), (1 << 20, 1 << 10), (1 << 6, 1 << 24)])
def test_scratch_for_four_gigabytes_fits_the_cache(shape):
    assert 0 < scratch_bytes(lowered(script_of_two_stencils(*shape))) <= Machine().l2_bytes


def test_the_switch_keeps_temporaries_whole():
    func = script_of_two_stencils(998, 998)
    assert scratch_bytes(lowered(func, fuse=False)) < 20_000
    assert scratch_bytes(lowered(func, fuse=False, strips=False)) == 4_000_000


def test_strips_of_a_script_run_on_threads():
    final = lowered(script_of_two_stencils("n", "m"), threads=2)
    assert "i_strip" in [loop.var.name for loop in loops(final) if loop.kind == "parallel"]
    func = script_of_two_stencils("n", "m")
    assert_matches_interpreter(jittir.compile(func, threads=2), func, filled(74, 21), filled(70, 17))


def test_joined_steps_store_only_where_the_loop_does():
    func = function(
        "U: float32[400, 400]",
        """
        for t in range(8):
            P = T.alloc_buffer((398, 400), "float32")
            for i, j in T.grid(398, 400):
                P[i, j] = U[i, j] + U[i + 2, j]
            for i, j in T.grid(398, 400):
                U[i + 1, j] = P[i, j]
        """,
    )
    last = jittir.passes.join_time_steps(func).script().splitlines()[-2].strip()
    assert last.startswith("if 1 <= i0 and i0 < 399")


def test_a_large_temporary_is_allocated_once_for_a_serial_loop():
    func = function(
        "U: float32[999, 999]",
        """
        for t in range(50):
            P = T.alloc_buffer((999, 999), "float32")
            for i, j in T.grid(999, 999):
                P[i, j] = U[j, i]
            for i, j in T.grid(999, 999):
                U[i, j] = P[i, j] + 1
        """,
    )
    assert isinstance(lowered(func, "share_storage", strips=False).body, Allocate)


def test_a_signal_of_any_length_is_cut_into_strips():
    func = function(
        "X: float32[n + 4]; Y: float32[n]",
        """
        P = T.alloc_buffer((n + 4,), "float32")
        for i in range(n + 4):
            P[i] = T.exp(X[i])
        for i in range(n):
            Y[i] = P[i] + P[i + 4]
        """,
    )
    assert 0 < scratch_bytes(lowered(func)) <= Machine().l2_bytes


def test_an_image_compiles_only_the_variant_for_its_channels():
    jitted, x = jittir.jit(lambda x: x[::-1] + 1, dynamic=True), filled(90, 80, 3)
    with patch("jittir.driver.family.build_variant", wraps=build_variant) as building:
        for _ in range(3):
            np.testing.assert_array_equal(jitted(x), x[::-1] + 1)
        assert building.call_count == 1
        np.testing.assert_array_equal(jitted(y := filled(9, 8, 7)), y[::-1] + 1)
        assert building.call_count == 2


def test_a_temporary_that_chooses_between_rows_stays_whole():
    body = """
    assert m >= 1
    Q = T.alloc_buffer((n, m), "float32")
    P = T.alloc_buffer((n, m), "float32")
    for i, j, k in T.grid(n, m, m):
        Q[i, j] = Q[i, j] + A[i, k]
    for i, j, k in T.grid(n, m, m):
        P[i, j] = P[i, j] + A[i, k] * A[i, j]
    for i, j in T.grid(n, m):
        B[i, j] = P[(i + T.if_then_else(Q[i, 0] > 250, 0, 1)) % n, j] + Q[i, j]
    """
    func = function("A: float32[n, m]; B: float32[n, m]", body)
    assert "P is computed in rolling rows along loop i" in lowered(func).notes
    assert_matches_interpreter(jittir.compile(func, vectorize=False), func, filled(70, 5), filled(70, 5))
