"""A pytest plugin that counts the generated cases that took each path, and fails the run if none took one.

A case sends its paths with its report, so under xdist the counts of all workers meet in the controller.
"""

from collections import Counter

import pytest

PIPELINES = 36
"""The cases of test_random_stages.py in `make test`. A run with fewer is not expected to take every path."""


class PathCounts:
    def __init__(self):
        self._counts = Counter()
        self._cases = self._pipelines = 0

    @property
    def _missed(self):
        return [path for path, count in self._counts.items() if not count and self._pipelines >= PIPELINES]

    def pytest_runtest_logreport(self, report):
        for name, value in report.user_properties if report.when == "call" else ():
            if name == "paths":
                self._counts.update(value)
                self._cases += 1
                self._pipelines += "test_random_stages.py" in report.nodeid

    def pytest_sessionfinish(self, session):
        is_xdist_worker = hasattr(session.config, "workerinput")
        if self._missed and not is_xdist_worker and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self._cases:
            terminalreporter.section(f"paths taken by {self._cases} generated tests")
            terminalreporter.line("; ".join(f"{path}: {count}" for path, count in self._counts.items()))
        for path in self._missed:
            terminalreporter.line(f"FAILED: no generated case took the path '{path}'", red=True)
