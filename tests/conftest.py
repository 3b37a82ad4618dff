"""Tests never read or fill the user's own cache."""

import os
import tempfile

_cache = tempfile.TemporaryDirectory(prefix="jittir-tests-")
os.environ["JITTIR_CACHE_DIR"] = _cache.name
