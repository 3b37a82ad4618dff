"""`export`: several kernels in one object or library."""

from __future__ import annotations

import os
from collections.abc import Mapping

from jittir.aot import export_functions
from jittir.aot.names import check_name
from jittir.driver.kernel import Kernel
from jittir.ir.func import PrimFunc
from jittir.options import Options
from jittir.source import as_func


def export(
    path: str | os.PathLike[str],
    kernels: Mapping[str, Kernel | PrimFunc | str],
    target: str | None = None,
    threads: int = 1,
) -> None:
    """Write kernels, under their keys as C names, to one file and a C header beside it.

    The suffix picks the output: .o, .a, .so, .ll or .s. A function or TVMScript text may stand for a
    kernel with the default options. Without a `target` the code runs on any CPU of this architecture.
    """
    if not isinstance(kernels, Mapping):
        raise TypeError(f"export takes a dict from names to kernels, got {type(kernels).__name__}")
    for name in kernels:
        check_name(name)
    export_functions(path, {name: _source(name, kernel) for name, kernel in kernels.items()}, target, threads)


def _source(name: str, kernel: object) -> tuple[PrimFunc, Options]:
    if isinstance(kernel, Kernel):
        return kernel._func, kernel._chosen
    if isinstance(kernel, PrimFunc | str):
        return as_func(kernel), Options()
    hint = "; pass its .kernel(example arguments)" if hasattr(kernel, "kernel") else ""
    raise TypeError(
        f"kernel {name}: expected a Kernel, a PrimFunc or text, got {type(kernel).__name__}{hint}"
    )
