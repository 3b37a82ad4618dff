"""Tests never read or fill the user's own cache, and the paths that generated cases take are counted."""

import gc
import os
import sys
import tempfile

import pytest

from tests.support.path_counts import PathCounts

_cache = tempfile.TemporaryDirectory(prefix="jittir-tests-")
os.environ["JITTIR_CACHE_DIR"] = _cache.name

# Without bytecode, each process that a test starts would spend most of its time compiling its imports.
if sys.dont_write_bytecode:
    _bytecode = tempfile.TemporaryDirectory(prefix="jittir-bytecode-")
    os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix = _bytecode.name
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False

# The oracles bring millions of objects, which the collector would visit again and again.
gc.set_threshold(50_000, 20, 20)


def pytest_configure(config):
    config.pluginmanager.register(PathCounts())
    config.addinivalue_line("markers", "posix: needs forks, links, file modes or a shell")


@pytest.fixture(scope="module", autouse=True)
def _fresh_heap():
    """What earlier files left alive is set aside, so that a collection visits only this file's objects."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture
def taken(request):
    """For `running_under`: how often this test takes each path."""
    counts = {}
    request.node.user_properties.append(("paths", counts))
    return counts
