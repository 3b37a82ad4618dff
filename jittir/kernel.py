"""`compile`, and the kernels that it makes.

A call takes four steps: check the arguments (`Signature.bind`), see how they lie in memory (`_run`),
find or build the variant for that (`_variant`), and enter its code (`Entry.run`).
"""

from __future__ import annotations

import os
import threading
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jittir.arguments import Array
from jittir.codegen.backend import assembly, optimized_ir
from jittir.codegen.target import resolve_target
from jittir.errors import CompileError
from jittir.explain import explain
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.func import PrimFunc
from jittir.options import Options
from jittir.passes.coverage import fully_written
from jittir.runtime.allocation import as_raw, dense_copy, new_array
from jittir.runtime.entry import Entry
from jittir.runtime.layout import dense_chain, free_strides
from jittir.runtime.overlap import overlapping
from jittir.signature import Call, Signature
from jittir.source import as_func
from jittir.variant import Arrangement, Variant, build_variant, needing_dense_memory, reporting_bugs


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

    def __init__(self, func: PrimFunc, options: Options) -> None:
        self._func = func
        self._target = resolve_target(options.target)
        self._options = replace(options, machine=self._target.machine)
        self._signature = Signature(func)
        self._variants: dict[Arrangement, Variant] = {}
        self._locks: dict[int, threading.Lock] = {}
        self._contiguous = self._variant(Arrangement())

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Run on arrays and scalars. Write-only buffers that are left out are allocated and returned."""
        call = self._signature.bind(args, kwargs, self._allocate)
        self._run(call)
        return call.result

    def script(self, after: str | None = None) -> str:
        """The final IR as TVMScript, or the IR after the pass named `after`."""
        stages = self._contiguous.stages
        if after is not None and after not in stages:
            raise ValueError(f"no pass is named {after!r}; the passes are {', '.join(stages)}")
        return (self._contiguous.lowered if after is None else stages[after]).script()

    def llvm_ir(self) -> str:
        """The LLVM IR, after LLVM's own passes."""
        return optimized_ir(self._contiguous.module, self._target, self._options)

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
        return self._entry(self._contiguous).plain

    def __repr__(self) -> str:
        return f"<jittir.Kernel {self._signature}>"

    def _run(self, call: Call) -> None:
        buffers, written = self._signature.buffers, self._signature.written
        arrays = {k: call.values[k] for k in buffers}
        shared = overlapping(arrays, written)
        # Strides that a buffer declares were checked with its shape.
        strided = [
            k for k, array in arrays.items() if not array.flags.c_contiguous and not buffers[k].strides
        ]
        if strided and (copied := self._needing_dense_memory.intersection(strided)):
            if copied & shared:
                self._interpret(call)
            else:
                self._run_on_copies(call, copied)
            return
        chains = tuple([(k, dense_chain(arrays[k])) for k in strided])
        strides = [stride for k, chain in chains for stride in free_strides(arrays[k], chain)]
        variant = self._variant(Arrangement(chains, bool(shared)))
        self._entry(variant).run(call.values, (*call.sizes, *strides))

    def _run_on_copies(self, call: Call, copied: frozenset[int]) -> None:
        values = [dense_copy(value) if k in copied else value for k, value in enumerate(call.values)]
        self._run(call._replace(values=values))
        for k in copied & self._signature.written:
            as_raw(call.values[k])[...] = values[k]

    def _interpret(self, call: Call) -> None:
        """For an array that needs a dense copy but overlaps another: a copy would hide their writes."""
        from jittir.interpreter import interpret

        self._entry(self._contiguous)  # A kernel for another machine refuses every call alike.
        interpret(self._func, *call.values, check_assumptions=self._options.check_assumptions)

    def _variant(self, arrangement: Arrangement) -> Variant:
        if arrangement not in self._variants:
            # A lock for each process, since a fork can leave the parent's locked for ever.
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if arrangement not in self._variants:
                    variant = build_variant(self._func, arrangement, self._target, self._options)
                    self._variants[arrangement] = variant
        return self._variants[arrangement]

    def _entry(self, variant: Variant) -> Entry:
        if variant.entry is None:
            raise CompileError(
                f"{self._func.name} is compiled for {self._target.triple} {self._target.cpu}, which this "
                "machine cannot run; it can only be inspected"
            )
        return variant.entry

    def _allocate(self, buffer: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return new_array(shape, dtype, zeroed=buffer.storage not in self._overwritten)

    @cached_property
    def _overwritten(self) -> frozenset[Storage]:
        """The outputs in which nothing of the old contents can survive, or be read."""
        with reporting_bugs("finding the outputs to clear", self._func):
            return fully_written(self._func) - self._func.body.free

    @cached_property
    def _needing_dense_memory(self) -> frozenset[int]:
        return needing_dense_memory(self._func)
