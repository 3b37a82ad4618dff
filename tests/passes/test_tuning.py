"""Small arrays under a shrunken machine and tuning, so that they take the paths of large ones."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import jittir
from jittir.cost.machine import Machine
from jittir.cost.tuning import Tuning
from jittir.ops import running
from jittir.support.bits import ceil_power_of_two, floor_power_of_two
from tests.support.machines import HOST, VECTOR_WIDTHS, compiling_for
from tests.support.memory import guarded

EAGER = Tuning(long_row_bytes=1, long_row_vectors=1)


def run_poisoned(function, x):
    """Checks `function` against itself, into an output full of NaNs. Gives the lowered script."""
    expected = function(x)
    jitted, out = jittir.jit(function), guarded(np.full_like(expected, np.nan), "end")
    jitted(x, out=out)
    np.testing.assert_array_equal(out, expected)
    return jitted.kernel(x).script()


@pytest.mark.parametrize("width", VECTOR_WIDTHS)
@pytest.mark.parametrize(("taps", "dtype"), [(13, "f4"), (20, "f8")])
def test_a_filter_with_widened_vectors_writes_an_output_larger_than_the_cache(width, taps, dtype):
    x, weights = np.arange(3 * 300, dtype=dtype).reshape(3, 300) % 17, np.arange(taps, dtype=dtype)
    with compiling_for(replace(HOST, vector_bytes=width, cache_bytes=64), EAGER):
        run_poisoned(lambda x: sliding_window_view(x, taps, 1) @ weights, x)


@pytest.mark.parametrize(("line", "length"), [(16, 70), (64, 70), (128, 70), (128, 9)])
def test_a_row_streams_only_if_it_holds_a_whole_line(line, length):
    x = np.arange(5 * (length + 1), dtype="f4").reshape(5, -1)
    with compiling_for(Machine(16, cache_bytes=64, line_bytes=line), EAGER):
        script = run_poisoned(lambda x: x[:, 1:] * 2, x)
    assert ("first_line" in script) == (length * 4 >= line)


def test_kernels_of_ops_do_not_outlive_the_machine_that_they_were_made_for():
    x = np.arange(12, dtype="f4").reshape(3, 4)
    jittir.pad(x, 1)
    with compiling_for(Machine(16)):
        assert running.compiled.cache_info().currsize == 0
        np.testing.assert_array_equal(jittir.pad(x, 1), np.pad(x, 1))
        assert "ymm" not in jittir.jit(lambda x: x * 2).kernel(np.ones(999, "f4")).asm()
    assert running.compiled.cache_info().currsize == 0


def test_cache_sizes_come_from_the_host_unless_it_reports_nonsense(tmp_path):
    caches = [("1", "Data", "48K"), ("1", "Instruction", "32K"), ("2", "Unified", "2048K")]
    for k, cache in enumerate([*caches, ("3", "Unified", "307200K")]):
        (tmp_path / f"index{k}").mkdir()
        for name, text in zip(("level", "type", "size", "coherency_line_size"), (*cache, "128"), strict=True):
            (tmp_path / f"index{k}" / name).write_text(text + "\n")
    assert Machine().with_host_caches(tmp_path) == Machine(32, 32 << 20, 2 << 20, 48 << 10, 128)
    (tmp_path / "index0/coherency_line_size").write_text("0\n")
    assert Machine().with_host_caches(tmp_path) == Machine().with_host_caches(tmp_path / "none") == Machine()


def test_powers_of_two():
    assert [floor_power_of_two(n) for n in (0, 1, 2, 3, 63, 64)] == [1, 1, 2, 2, 32, 64]
    assert [ceil_power_of_two(n) for n in (0, 1, 2, 3, 64, 65)] == [1, 1, 2, 4, 64, 128]
