"""A JIT compiler for pad, tile and crop kernels and the loops around them."""

import os as _os
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from jittir.errors import CompileError as CompileError
from jittir.errors import FallbackWarning as FallbackWarning
from jittir.errors import InternalError as InternalError
from jittir.errors import JittirError as JittirError
from jittir.errors import ParseError as ParseError
from jittir.errors import TraceError as TraceError
from jittir.support import forking as _forking  # noqa: F401  (for its hooks)
from jittir.version import __version__ as __version__

# A checkout made without symbolic links, as Git does on Windows, has codegen/ and runtime/ only at its root.
if not _os.path.isdir(_os.path.join(__path__[0], "codegen")):
    __path__.append(_os.path.dirname(__path__[0]))

if TYPE_CHECKING:
    from jittir import passes as passes
    from jittir import tir as tir
    from jittir.aot.loading import load as load
    from jittir.dispatch import jit as jit
    from jittir.interpreter import interpret as interpret
    from jittir.ir.func import PrimFunc as PrimFunc
    from jittir.kernel import Kernel as Kernel
    from jittir.kernel import compile as compile
    from jittir.kernel import export as export
    from jittir.layout import hoist_layout as hoist_layout
    from jittir.mlir import from_mlir as from_mlir
    from jittir.ops import copy as copy
    from jittir.ops import crop as crop
    from jittir.ops import pad as pad
    from jittir.ops import pad_to as pad_to
    from jittir.ops import relayout as relayout
    from jittir.ops import resize as resize
    from jittir.ops import tile as tile
    from jittir.ops import transform_layout as transform_layout
    from jittir.ops import untile as untile
    from jittir.script import parse as parse
    from jittir.tiling import Tiling as Tiling
    from jittir.tiling import crops as crops
    from jittir.tiling import pad_stack as pad_stack
else:
    _NAMES_BY_MODULE = {
        "aot.loading": ("load",),
        "dispatch": ("jit",),
        "interpreter": ("interpret",),
        "ir.func": ("PrimFunc",),
        "kernel": ("Kernel", "compile", "export"),
        "layout": ("hoist_layout",),
        "mlir": ("from_mlir",),
        "ops": ("copy", "crop", "pad", "pad_to", "relayout", "resize", "tile", "transform_layout", "untile"),
        "script": ("parse",),
        "tiling": ("Tiling", "crops", "pad_stack"),
    }
    _ERRORS = ("CompileError", "InternalError", "JittirError", "ParseError", "TraceError")
    __all__ = sorted(sum(_NAMES_BY_MODULE.values(), (*_ERRORS, "FallbackWarning", "passes", "tir")))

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
