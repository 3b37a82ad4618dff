"""A JIT compiler for pad, tile and crop kernels and the loops around them."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from jittir.errors import CompileError, InternalError, JittirError, ParseError, TraceError
from jittir.support import forking as _forking  # noqa: F401  (for its hooks)
from jittir.version import __version__ as __version__

__all__ = [
    "CompileError",
    "InternalError",
    "JittirError",
    "Kernel",
    "ParseError",
    "PrimFunc",
    "Tiling",
    "TraceError",
    "compile",
    "copy",
    "crop",
    "crops",
    "export",
    "from_mlir",
    "hoist_layout",
    "interpret",
    "jit",
    "load",
    "pad",
    "pad_stack",
    "pad_to",
    "parse",
    "passes",
    "relayout",
    "tile",
    "tir",
    "transform_layout",
    "untile",
]

if TYPE_CHECKING:
    from jittir import passes, tir
    from jittir.aot.loading import load
    from jittir.dispatch import jit
    from jittir.driver.kernel import Kernel, compile
    from jittir.interop.exporting import export
    from jittir.interpreter import interpret
    from jittir.ir.func import PrimFunc
    from jittir.layout import hoist_layout
    from jittir.mlir import from_mlir
    from jittir.ops import copy, crop, pad, pad_to, relayout, tile, transform_layout, untile
    from jittir.script import parse
    from jittir.tiling import Tiling, crops, pad_stack
else:
    _NAMES_BY_MODULE = {
        "aot.loading": ("load",),
        "dispatch": ("jit",),
        "interop.exporting": ("export",),
        "interpreter": ("interpret",),
        "ir.func": ("PrimFunc",),
        "driver.kernel": ("Kernel", "compile"),
        "layout": ("hoist_layout",),
        "mlir": ("from_mlir",),
        "ops": ("copy", "crop", "pad", "pad_to", "relayout", "tile", "transform_layout", "untile"),
        "script": ("parse",),
        "tiling": ("Tiling", "crops", "pad_stack"),
    }

    def __getattr__(name: str) -> object:
        """Loads each part on first use, so that importing jittir costs next to nothing."""
        if name in ("passes", "tir"):
            return _import_module(f"jittir.{name}")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                value = globals()[name] = getattr(_import_module(f"jittir.{module}"), name)
                return value
        raise AttributeError(f"module 'jittir' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
