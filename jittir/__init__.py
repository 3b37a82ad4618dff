"""A JIT compiler for pad, tile and crop kernels and the loops around them."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from jittir.errors import CompileError, InternalError, JittirError, ParseError, TraceError

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "InternalError",
    "JittirError",
    "Kernel",
    "ParseError",
    "PrimFunc",
    "TraceError",
    "compile",
    "interpret",
    "parse",
    "passes",
    "tir",
]

if TYPE_CHECKING:
    from jittir import passes, tir
    from jittir.interpreter import interpret
    from jittir.ir.func import PrimFunc
    from jittir.kernel import Kernel, compile
    from jittir.script import parse
else:

    def __getattr__(name: str) -> object:
        """Loads each part on first use, so that importing jittir costs next to nothing."""
        if name in ("passes", "tir"):
            return _import_module(f"jittir.{name}")
        homes = {
            "Kernel": "kernel",
            "PrimFunc": "ir.func",
            "compile": "kernel",
            "interpret": "interpreter",
            "parse": "script",
        }
        if name not in homes:
            raise AttributeError(f"module 'jittir' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"jittir.{homes[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
