"""`compile`, `export` and `Kernel`: the public face of a compiled function.

It lies above all that its methods use, and imports each of those parts when it is first needed.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Mapping
from typing import Any

from jittir.driver.caller import Executable
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.options import Options
from jittir.source import as_func
from jittir.support.forking import lazy


def compile(func: PrimFunc | str, /, **options: Any) -> Kernel:
    """Compile a function, or TVMScript text, to native code that is called on numpy arrays.

    Options, True unless turned off: `fuse`, `strips`, `hoist_layout`, `partition`, `partition_const_loops`,
    `hoist`, `vectorize`, `llvm_opt`. False unless turned on: `fastmath`, `check_assumptions`. `target` names
    a CPU or a triple, and is this machine by default.
    """
    chosen = Options().updated(**options)
    return Kernel(as_func(func), chosen)


class Kernel(Executable):
    """A compiled function. Make one with `jittir.compile`. Any number of threads may call it at once.

    The code for contiguous, disjoint arrays is built at once, and is what the methods show. Code for
    strided or overlapping arrays is built by the first call that needs it.
    """

    def __init__(self, func: PrimFunc, options: Options, sizes: Mapping[IndexVar, int] | None = None) -> None:
        """With the `sizes` of the first call, only the code that it needs is built at once."""
        super().__init__(func, options, sizes)
        self._func = func
        self._chosen = options
        """The options as the user gave them, with nothing of this machine filled in."""

    @property
    def ctypes(self) -> Any:
        """The C entry: `int f(pointers and scalars in parameter order..., int64_t symbolic sizes...)`.

        It returns 0 or an error code. It trusts its caller to pass contiguous, disjoint arrays of the
        right types and sizes, and stays valid after the kernel is gone.
        """
        return self._family.entry().plain

    def export(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        target: str | None = None,
        threads: int = 1,
    ) -> None:
        """Write an object, a library, LLVM IR or assembly, as the suffix says, and a C header beside it."""
        from jittir.aot.library import export_library

        if name is None:  # Unlike a name that the user gave, this one may be replaced if C cannot use it.
            export_library(path, {self._func.name: (self._func, self._chosen)}, target, threads)
        else:
            export(path, {name: self}, target, threads)

    def bind(self, **constants: object) -> Kernel:
        """Run the layout stages of these arguments now, and return a kernel that takes the rest."""
        from jittir.layout.binding import bind_constants

        return Kernel(bind_constants(self._func, self._chosen, constants), self._chosen)

    def bench(self, *args: object, **settings: Any) -> Any:
        """Time the kernel on these arguments."""
        from jittir.harness import bench_kernel

        return bench_kernel(self._func, self._chosen, args, **settings)

    def __reduce__(self) -> tuple[object, ...]:
        from jittir.interop.pickling import reduce_kernel

        return reduce_kernel(self._func, self._chosen)

    @lazy
    def _numba_type_(self) -> object:
        """How numba types a kernel. It asks at each call that passes one as an argument."""
        from jittir.interop.numba_calls import KernelType

        return KernelType(self._func.name, pickle.dumps(self))

    def __repr__(self) -> str:
        return f"<jittir.Kernel {self._family.signature}>"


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
    from jittir.aot.library import export_library
    from jittir.aot.names import check_name

    if not isinstance(kernels, Mapping):
        raise TypeError(f"export takes a dict from names to kernels, got {type(kernels).__name__}")
    for name in kernels:
        check_name(name)
    export_library(path, {name: _source(name, kernel) for name, kernel in kernels.items()}, target, threads)


def _source(name: str, kernel: object) -> tuple[PrimFunc, Options]:
    if isinstance(kernel, Kernel):
        return kernel._func, kernel._chosen
    if isinstance(kernel, PrimFunc | str):
        return as_func(kernel), Options()
    hint = "; pass its .kernel(example arguments)" if hasattr(kernel, "kernel") else ""
    raise TypeError(
        f"kernel {name}: expected a Kernel, a PrimFunc or text, got {type(kernel).__name__}{hint}"
    )
