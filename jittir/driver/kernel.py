"""`compile`, and the kernels that it makes."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from jittir.codegen.backend import assembly, optimized_ir
from jittir.driver.caller import Caller
from jittir.driver.explain import explain
from jittir.driver.family import Family
from jittir.ir.func import PrimFunc
from jittir.options import Options
from jittir.source import as_func
from jittir.support.stack import on_large_stack


def compile(func: PrimFunc | str, /, **options: Any) -> Kernel:
    """Compile a function, or TVMScript text, to native code that is called on numpy arrays.

    Options, True unless turned off: `fuse`, `hoist_layout`, `partition`, `partition_const_loops`, `hoist`,
    `vectorize`, `llvm_opt`. False unless turned on: `fastmath`, `check_assumptions`. `target` names a
    CPU or a triple, and is this machine by default.
    """
    chosen = Options().updated(**options)
    return Kernel(as_func(func), chosen)


class Kernel:
    """A compiled function. Make one with `jittir.compile`. Any number of threads may call it at once.

    The code for contiguous, disjoint arrays is built at once, and is what the methods show. Code for
    strided or overlapping arrays is built by the first call that needs it.
    """

    # As a slot, `__call__` can hold a builtin, and a call then passes through no Python frame.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]
    """Run on arrays and scalars. Write-only buffers that are left out are allocated and returned."""

    def __init__(self, func: PrimFunc, options: Options) -> None:
        self._func = func
        self._chosen = options
        """As the user gave them, with nothing of this machine filled in."""
        self._family = family = Family(func, options)
        self._target, self._options = family.target, family.options
        self._signature, self._contiguous = family.signature, family.contiguous
        self.__call__ = Caller(family, self).call

    def script(self, after: str | None = None) -> str:
        """The final IR as TVMScript, or the IR after the pass named `after`."""
        stages = self._contiguous.stages
        if after is not None and after not in stages:
            raise ValueError(f"no pass is named {after!r}; the passes are {', '.join(stages)}")
        return (self._contiguous.lowered if after is None else stages[after]).script()

    @on_large_stack
    def llvm_ir(self) -> str:
        """The LLVM IR, after LLVM's own passes."""
        return optimized_ir(self._contiguous.module, self._target, self._options)

    @on_large_stack
    def asm(self) -> str:
        """The machine code, as assembly."""
        return assembly(self._contiguous.module, self._target, self._options)

    def explain(self) -> str:
        """What the compiler made of the function, in a few lines."""
        target = f"{self._target.triple} {self._target.cpu}"
        return "\n".join(
            [f"{self._signature} for {target}", *explain(self._contiguous.stages, self._options)]
        )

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
        from jittir.aot import export_functions
        from jittir.aot.names import check_name

        if name is not None:
            check_name(name)  # Only a default may give way to the file's name.
        export_functions(path, {name or self._func.name: (self._func, self._chosen)}, target, threads)

    def bind(self, **constants: object) -> Any:
        """Run the layout stages of these arguments now, and return a kernel that takes the rest."""
        from jittir.layout.binding import bind

        return bind(self._func, self._chosen, constants)

    def bench(self, *args: object, **settings: Any) -> Any:
        """Time the kernel on these arguments."""
        from jittir.harness import bench_kernel

        return bench_kernel(self._func, self._chosen, args, **settings)

    def __reduce__(self) -> tuple[object, ...]:
        from jittir.interop.pickling import reduce_kernel

        return reduce_kernel(self._func, self._chosen)

    @property
    def _numba_type_(self) -> object:
        """How numba types a kernel that jitted code calls."""
        from jittir.interop.numba_calls import numba_type

        return numba_type(self)

    def __repr__(self) -> str:
        return f"<jittir.Kernel {self._signature}>"
