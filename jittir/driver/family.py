"""A function is compiled in variants, for different strides and overlaps. This picks the one for a call."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jittir.analysis.coverage import fully_written
from jittir.calling.arguments import Array
from jittir.calling.memory_maps import has_foreign_memory
from jittir.calling.overlap import overlapping
from jittir.calling.signature import Call, Signature
from jittir.codegen.target import resolve_target
from jittir.driver.specialization import (
    Specialization,
    pinned_sizes,
    pinning_conditions,
    short_extents,
    specialized,
)
from jittir.driver.variant import Arrangement, Variant, build_variant, needing_dense_memory
from jittir.errors import CompileError
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, as_index
from jittir.ir.reporting import reporting_bugs
from jittir.ir.stmt import Assume
from jittir.ir.traverse import substitute, walk_statements
from jittir.limits import MAX_ARGUMENTS
from jittir.options import Options
from jittir.runtime.allocation import as_raw, dense_copy, new_array
from jittir.runtime.entry import Entry
from jittir.runtime.strides import dense_chain, flip, flipped_axes, free_strides
from jittir.runtime.threads import thread_count
from jittir.support.forking import lazy

if TYPE_CHECKING:
    from jittir.runtime.fastcall.description import EntrySpec, Parameter, Source


class Route(NamedTuple):
    """Names a variant. The default is the one for contiguous, disjoint arrays of any size."""

    arrangement: Arrangement = Arrangement()
    specialization: Specialization = Specialization()


PLAIN = Route()


class Family:
    """A call takes two steps: `bind` checks the arguments, and `run` enters the variant for their strides.

    `describe` then tells `runtime.fastcall` how to do both natively for calls like that one.
    """

    def __init__(self, func: PrimFunc, options: Options, sizes: Mapping[IndexVar, int] | None = None) -> None:
        """Builds the variant for contiguous arrays: with these `sizes`, if they are known, or with any."""
        self._spare_arguments = MAX_ARGUMENTS - len(func.params) - len(func.sizes)
        if self._spare_arguments < 0:
            raise CompileError(
                f"{func.name} has {len(func.params) + len(func.sizes)} parameters and symbolic sizes, and "
                f"the limit is {MAX_ARGUMENTS}; pass arrays of one shape as a single stacked array"
            )
        self.func = func
        self.target = resolve_target(options.target)
        self.options = replace(options, machine=self.target.machine, threads=thread_count(options.threads))
        self.signature = Signature(func)
        self._variants: dict[Route, Variant] = {}
        self._locks: dict[int, threading.Lock] = {}
        self._short_extents = short_extents(func)
        pinned: tuple[tuple[IndexVar, int], ...] = ()
        if sizes:
            values = {size: as_index(value) for size, value in sizes.items()}
            buffers = self.signature.buffers
            shapes = {
                k: [substitute(extent, values).constant for extent in buffers[k].shape] for k in buffers
            }
            pinned = pinned_sizes(self._short_extents, shapes)
        self._variant(Route(specialization=Specialization(pinned=pinned)))

    @property
    def contiguous(self) -> Variant:
        return self._variant(PLAIN)

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        return self.signature.bind(args, kwargs, self._allocate)

    def run(self, call: Call) -> Route | None:
        """Gives the route taken, or None if the arrays overlapped or were copied, which no entry handles."""
        buffers, written = self.signature.buffers, self.signature.written
        arrays = {k: call.values[k] for k in buffers}
        shared = overlapping(arrays, written)
        # Strides that a buffer declares were checked with its shape.
        strided = [
            k for k, array in arrays.items() if not array.flags.c_contiguous and not buffers[k].strides
        ]
        if strided and (copied := self._to_copy({k: arrays[k] for k in strided})):
            if copied & shared:
                self._interpret(call)
            else:
                self._run_on_copies(call, copied)
            return None
        flips = [] if shared else [(k, flipped_axes(arrays[k])) for k in strided]
        pinned = () if shared else pinned_sizes(self._short_extents, {k: arrays[k].shape for k in arrays})
        flipped = {k: axes for k, axes in flips if axes and self._may_flip(pinned)}
        values = (
            [flip(value, flipped.get(k, ())) for k, value in enumerate(call.values)]
            if flipped
            else call.values
        )
        chains = tuple([(k, dense_chain(values[k])) for k in strided if not values[k].flags.c_contiguous])
        strides = [stride for k, chain in chains for stride in free_strides(values[k], chain)]
        route = Route(Arrangement(chains, bool(shared)), Specialization(tuple(flipped.items()), pinned))
        self.entry(route).run(values, (*call.sizes, *strides))
        return None if shared else route

    def describe(
        self, route: Route, call: Call, given: Mapping[int, tuple[Source, object]], **fields: Any
    ) -> EntrySpec | None:
        """A native entry for calls like `call`, which took `route`. None unless each array is an ndarray.

        `given` has, by position, where each argument is found and what it was; the others are allocated.
        `fields` are those of `EntrySpec` that concern the Python call, from `positional` on.
        """
        from jittir.runtime.fastcall.description import EntrySpec, GivenArray, GivenScalar, NewArray

        chains, flipped = dict(route.arrangement.strided), dict(route.specialization.flipped)
        parameters: list[Parameter] = []
        for k, (param, value) in enumerate(zip(self.func.params, call.values, strict=True)):
            if not isinstance(param, Buffer):
                parameters.append(GivenScalar(given[k][0], type(given[k][1])))
            elif k not in given:
                parameters.append(NewArray(value.dtype, self.needs_zeroing(param)))
            elif type(given[k][1]) is np.ndarray:
                parameters.append(GivenArray(given[k][0], value.dtype, chains.get(k), flipped.get(k, ())))
            else:
                return None
        conditions = *fields.pop("conditions", ()), *pinning_conditions(self.func, route.specialization)
        fields.update(parameters=tuple(parameters), conditions=conditions)
        fields.update(flips=self._may_flip(route.specialization.pinned))
        fields.update(writes_foreign_memory=self.writes_foreign_memory(call))
        return EntrySpec(self.func, self.entry(route), **fields)

    def writes_foreign_memory(self, call: Call) -> bool:
        """Such a call needs a native entry of its own."""
        return any(has_foreign_memory(call.values[k]) for k in self.signature.written)

    def entry(self, route: Route = PLAIN) -> Entry:
        entry = self._variant(route).entry
        if entry is None:
            raise CompileError(
                f"{self.func.name} is compiled for {self.target.triple} {self.target.cpu}, which this "
                "machine cannot run; it can only be inspected"
            )
        return entry

    def needs_zeroing(self, output: Buffer) -> bool:
        return output.storage not in self._overwritten

    def _to_copy(self, strided: Mapping[int, Array]) -> frozenset[int]:
        """The arrays that need a dense copy. That is all of them if their strides are too many to pass."""
        if sum([array.ndim for array in strided.values()]) > self._spare_arguments:
            return frozenset(strided)
        return self._needing_dense_memory.intersection(strided)

    def _run_on_copies(self, call: Call, copied: frozenset[int]) -> None:
        values = [dense_copy(value) if k in copied else value for k, value in enumerate(call.values)]
        self.run(call._replace(values=values))
        for k in copied & self.signature.written:
            as_raw(call.values[k])[...] = values[k]

    def _interpret(self, call: Call) -> None:
        """For an array that needs a dense copy but overlaps another: a copy would hide their writes."""
        from jittir.interpreter import interpret

        self.entry()  # A kernel for another machine refuses every call alike.
        interpret(self.func, *call.values, check_assumptions=self.options.check_assumptions)

    def _variant(self, route: Route) -> Variant:
        if route not in self._variants:
            # Each process has its own lock, since one that is held during a fork stays held in the child.
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if route not in self._variants:
                    func = specialized(self.func, route.specialization)
                    self._variants[route] = build_variant(func, route.arrangement, self.target, self.options)
        return self._variants[route]

    def _allocate(self, buffer: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return new_array(shape, dtype, zeroed=self.needs_zeroing(buffer))

    @lazy
    def _overwritten(self) -> frozenset[Storage]:
        """The outputs that are wholly written and never read, and so need no zeroing."""
        with reporting_bugs("finding the outputs to clear", self.func):
            return fully_written(self.func) - self.func.body.free

    @lazy
    def _needing_dense_memory(self) -> frozenset[int]:
        return needing_dense_memory(self.func)

    def _may_flip(self, pinned: tuple[tuple[IndexVar, int], ...]) -> bool:
        """Flipping an axis reverses its indices, which would falsify an IndexError or an assumption."""
        failures = self.entry(Route(specialization=Specialization(pinned=pinned))).failures
        return not (self._has_assumptions or any(failure.error == "IndexError" for failure in failures))

    @lazy
    def _has_assumptions(self) -> bool:
        return any(isinstance(stmt, Assume) for stmt in walk_statements(self.func.body))
