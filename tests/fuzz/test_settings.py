"""The generated tests vary every threshold, poison what they should, and fail when a path is never taken."""

from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import jittir
from tests.support.kernels import function
from tests.support.path_counts import PIPELINES
from tests.support.settings import FIXED_BY_THE_TARGET, random_setting, running_under

pytest_plugins = ["pytester"]


def test_every_threshold_varies_in_a_default_run():
    settings = [random_setting(seed) for seed in range(PIPELINES)]
    for records in [s.machine for s in settings], [s.tuning for s in settings]:
        for name in {field.name for field in fields(records[0])}.difference(FIXED_BY_THE_TARGET):
            assert len({getattr(record, name) for record in records}) > 1, name


def test_an_output_that_is_never_written_shows_the_poison(monkeypatch):
    setting = random_setting(0)
    monkeypatch.setattr("jittir.driver.family.Family.needs_zeroing", lambda self, output: False)
    with running_under(setting):
        kernel = jittir.compile(function("A: uint8[9]; B: uint8[9]", "B[0] = A[0]"))
        # The later calls allocate in the native entry.
        for _ in range(4):
            assert kernel(np.ones(9, np.uint8)).tolist() == [1] + [setting.poison] * 8


def test_a_path_counts_when_it_runs_and_not_when_it_is_compiled():
    body = """
        if k > 0:
            for i in range(n):
                B[i] = A[i]
    """
    setting, a = random_setting(0), np.ones(999, np.float32)
    for k in (0, 1):
        taken = {}
        with running_under(setting, taken):
            jittir.compile(function("A: float32[n]; B: float32[n]; k: int32", body))(a, a.copy(), k)
        assert taken[f"{setting.machine.vector_bytes}-byte vectors"] == k


def test_a_run_under_xdist_fails_if_no_worker_takes_a_path(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeconftest("from tests.conftest import pytest_configure, taken")
    pytester.makepyfile(
        test_random_stages=f"""
        import pytest

        @pytest.mark.parametrize("seed", range({PIPELINES}))
        def test_case(seed, taken):
            taken.update(common=1, rare=int(seed == 7), lost=0)
        """
    )
    result = pytester.runpytest_subprocess("-p", "xdist.plugin", "-n", "2")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines([f"common: {PIPELINES}; rare: 1; lost: 0", "FAILED*'lost'"])
    result.stdout.no_fnmatch_line("FAILED*'rare'")
