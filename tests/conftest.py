"""Tests never read or fill the user's own cache, and the paths that generated cases take are counted."""

import os
import tempfile

import pytest

from tests.support.path_counts import PathCounts

_cache = tempfile.TemporaryDirectory(prefix="jittir-tests-")
os.environ["JITTIR_CACHE_DIR"] = _cache.name


def pytest_configure(config):
    config.pluginmanager.register(PathCounts())
    config.addinivalue_line("markers", "posix: needs forks, links, file modes or a shell")


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture
def taken(request):
    """For `running_under`: how often this test takes each path."""
    counts = {}
    request.node.user_properties.append(("paths", counts))
    return counts
