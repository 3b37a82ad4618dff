"""Tests never read or fill the user's own cache, and the paths that generated cases take are counted."""

import os
import tempfile

import pytest

from tests.support.path_counts import PathCounts

_cache = tempfile.TemporaryDirectory(prefix="jittir-tests-")
os.environ["JITTIR_CACHE_DIR"] = _cache.name


def pytest_configure(config):
    config.pluginmanager.register(PathCounts())


@pytest.fixture
def taken(request):
    """For `running_under`: how often this test takes each path."""
    counts = {}
    request.node.user_properties.append(("paths", counts))
    return counts
