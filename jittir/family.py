"""A function's variants, and the choice among them for a call."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jittir.arguments import Array
from jittir.codegen.target import resolve_target
from jittir.errors import CompileError
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.func import PrimFunc
from jittir.options import Options
from jittir.passes.coverage import fully_written
from jittir.runtime.allocation import as_raw, dense_copy, new_array
from jittir.runtime.entry import Entry
from jittir.runtime.layout import dense_chain, free_strides
from jittir.runtime.overlap import overlapping
from jittir.runtime.threads import thread_count
from jittir.signature import Call, Signature
from jittir.variant import Arrangement, Variant, build_variant, needing_dense_memory, reporting_bugs


class Family:
    """A call takes two steps: `bind` checks the arguments, and `run` enters the code for how they lie."""

    def __init__(self, func: PrimFunc, options: Options) -> None:
        self.func = func
        self.target = resolve_target(options.target)
        self.options = replace(options, machine=self.target.machine, threads=thread_count(options.threads))
        self.signature = Signature(func)
        self._variants: dict[Arrangement, Variant] = {}
        self._locks: dict[int, threading.Lock] = {}
        self.contiguous = self._variant(Arrangement())

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        return self.signature.bind(args, kwargs, self._allocate)

    def run(self, call: Call) -> Arrangement | None:
        """Gives the arrangement whose variant ran, or None if none could take the arrays as they are."""
        buffers, written = self.signature.buffers, self.signature.written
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
            return None
        chains = tuple([(k, dense_chain(arrays[k])) for k in strided])
        strides = [stride for k, chain in chains for stride in free_strides(arrays[k], chain)]
        arrangement = Arrangement(chains, bool(shared))
        self.entry(arrangement).run(call.values, (*call.sizes, *strides))
        return arrangement

    def entry(self, arrangement: Arrangement) -> Entry:
        entry = self._variant(arrangement).entry
        if entry is None:
            raise CompileError(
                f"{self.func.name} is compiled for {self.target.triple} {self.target.cpu}, which this "
                "machine cannot run; it can only be inspected"
            )
        return entry

    def needs_zeroing(self, output: Buffer) -> bool:
        return output.storage not in self._overwritten

    def _run_on_copies(self, call: Call, copied: frozenset[int]) -> None:
        values = [dense_copy(value) if k in copied else value for k, value in enumerate(call.values)]
        self.run(call._replace(values=values))
        for k in copied & self.signature.written:
            as_raw(call.values[k])[...] = values[k]

    def _interpret(self, call: Call) -> None:
        """For an array that needs a dense copy but overlaps another: a copy would hide their writes."""
        from jittir.interpreter import interpret

        self.entry(Arrangement())  # A kernel for another machine refuses every call alike.
        interpret(self.func, *call.values, check_assumptions=self.options.check_assumptions)

    def _variant(self, arrangement: Arrangement) -> Variant:
        if arrangement not in self._variants:
            # A lock for each process, since a fork can leave the parent's locked for ever.
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if arrangement not in self._variants:
                    variant = build_variant(self.func, arrangement, self.target, self.options)
                    self._variants[arrangement] = variant
        return self._variants[arrangement]

    def _allocate(self, buffer: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return new_array(shape, dtype, zeroed=self.needs_zeroing(buffer))

    @cached_property
    def _overwritten(self) -> frozenset[Storage]:
        """The outputs in which nothing of the old contents can survive, or be read."""
        with reporting_bugs("finding the outputs to clear", self.func):
            return fully_written(self.func) - self.func.body.free

    @cached_property
    def _needing_dense_memory(self) -> frozenset[int]:
        return needing_dense_memory(self.func)
