"""Ahead of time: kernels as objects and libraries with a C header (`library`), and back (`loading`)."""

from __future__ import annotations

import os
from collections.abc import Mapping

from jittir.ir.func import PrimFunc
from jittir.options import Options


def export_functions(
    path: str | os.PathLike[str],
    functions: Mapping[str, tuple[PrimFunc, Options]],
    target: str | None = None,
    threads: int = 1,
) -> None:
    """Write the functions, under their keys as C names, to one file and a header beside it."""
    from jittir.aot.library import export_library  # Loading a library needs none of the compiler.

    export_library(path, functions, target, threads)
