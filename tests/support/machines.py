"""Runs jittir as if on another machine, or with other thresholds, so that small arrays take every path."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from jittir.codegen import target
from jittir.cost.tuning import Tuning

HOST = target.resolve_target().machine
VECTOR_WIDTHS = [width for width in (16, 32, 64) if width <= HOST.vector_bytes]
"""Those that the host can run."""

_WIDER_FEATURES = {16: ("avx", "fma", "f16c", "vaes", "vpclmul", "amx"), 32: ("avx512", "avx10", "amx")}


@contextmanager
def compiling_for(machine=HOST, tuning=Tuning()):  # noqa: B008
    """Applies to `compile`, ops, tiling, native entries, and functions that are decorated inside it.

    Vectors narrower than the host's also switch off the wider instructions. The disk cache has the
    machine and the tuning in its keys, and the kernels that ops and tiling hold are dropped at both ends.
    """
    host = target.resolve_target()
    wider = _WIDER_FEATURES[machine.vector_bytes] if machine.vector_bytes < HOST.vector_bytes else ()
    switches = [f"-{name[1:]}" if name[1:].startswith(wider) else name for name in host.features.split(",")]
    machine = replace(machine, features=machine.with_features(",".join(switches)).features)
    chosen = replace(host, features=",".join(switches), machine=machine)
    with patch.object(target, "_host", lambda: chosen), patch("jittir.cost.tuning._current", tuning):
        _forget_kernels()
        try:
            yield
        finally:
            _forget_kernels()


def _forget_kernels():
    for name, module in list(sys.modules.items()):
        if name.startswith(("jittir.ops.", "jittir.tiling.")):
            for attribute, table in vars(module).items():
                if hasattr(table, "cache_clear") and table.__module__ == name:
                    table.cache_clear()
                elif attribute.islower() and not attribute.endswith("__") and isinstance(table, dict):
                    table.clear()
