"""The Python path of a call: take it apart, find or make its specialization, and run that."""

from __future__ import annotations

import inspect
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from jittir.dispatch.captures import Captures
from jittir.dispatch.generality import specialize
from jittir.dispatch.outputs import Finished, assemble, prepare, views
from jittir.dispatch.shipping import Shipment, unpack
from jittir.dispatch.specialization import CompiledTrace, Plan, Request
from jittir.dispatch.traces import Traces
from jittir.dispatch.tracing import deliver, inline
from jittir.dispatch.trees import Arguments
from jittir.driver.chain import EntryChain
from jittir.errors import CompileError, FallbackWarning, InternalError
from jittir.kernel import Kernel
from jittir.options import Options
from jittir.support.tables import BoundedTable
from jittir.trace import current_graph

_MAX_ENTRIES = 16
"""Native entries for one function: more than for a kernel, since each serves only one trace."""


class Settings(NamedTuple):
    """The keyword arguments of `jit`."""

    options: Options
    dynamic: bool | None
    copy: bool | None
    strict: bool = False


class Dispatcher:
    """All that a jitted function remembers. Lookups take no lock; tracing and compiling do."""

    def __init__(self, function: Callable[..., Any], settings: Settings, owner: object) -> None:
        self.function = function
        self.settings = settings
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.parameters, self.has_own_out = _parameters(function)
        self.compilations = 0
        self.kinds: BoundedTable[Hashable, Traces] = BoundedTable(256)
        self.shipped: Shipment | None = None
        """The traces that came in a pickle."""
        self._chain = EntryChain(owner, _MAX_ENTRIES)
        self._captures: BoundedTable[tuple[int, ...], Captures] = BoundedTable(64)
        self._kernels: WeakValueDictionary[int, Kernel] = WeakValueDictionary()
        self._locks: dict[int, threading.RLock] = {}

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Where the chain of native entries ends."""
        arguments, out = self.arguments(args, kwargs)
        if arguments.traced or current_graph() is not None:
            return inline(self.name, self.function, args, arguments.kwargs, out)
        try:
            request = self.request(arguments)
            traces = self.traces_for(request)
            plan = self.plan(traces, request)
        except Exception as error:
            if self.settings.strict:
                raise
            plan, cause = None, str(error)
        if plan is None:
            result = deliver(self.function(*args, **arguments.kwargs), out)
            warnings.warn(f"{self.name} runs as plain Python: {cause}", FallbackWarning, stacklevel=2)
            return result
        specialization = plan.specialization
        may_view = self.settings.copy is None and out is None and any(specialization.trace.views)
        shared = views(plan, request) if may_view else []
        if shared and not specialization.written and all(view is not None for view in shared):
            return assemble(specialization.result, shared, [None] * len(shared))
        values, results, given, copied = prepare(plan, request, out)
        kernel = specialization.kernel or self.kernel(specialization)
        form = _form_of(plan, request, kwargs)
        if copied or shared or not self._chain.might_take(form):
            kernel(*values)
        else:
            # Calling `kernel` would give it a native entry of its own, which ours would make useless.
            bound = kernel._family.bind(values, {})
            route = kernel._family.run(bound)
            if route is not None and self._chain.count(
                form, (route, kernel._family.writes_foreign_memory(bound))
            ):
                self._add_entry(
                    form, Finished(plan, request, kwargs, kernel, bound, route, traces.specializations)
                )
        for position, view in enumerate(shared):
            if view is not None and given[position] is None:
                results[position] = view
        return assemble(specialization.result, results, given)

    def arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Arguments, Any]:
        """The function's arguments, and what was given for jit's `out`."""
        if "out" not in kwargs or self.has_own_out:
            return Arguments(args, kwargs, self.parameters), None
        rest = dict(kwargs)
        out = rest.pop("out")
        return Arguments(args, rest, self.parameters), out

    def request(self, arguments: Arguments) -> Request:
        objects = tuple(arguments.objects)
        captures = self._captures.get(objects)
        if captures is None or not captures.watches.hold():
            captures = Captures([(self.name, self.function), *arguments.objects.values()], captures)
            self._captures.remember(objects, captures)
        return Request(self.function, arguments, captures, arguments.leaves + captures.leaves)

    def traces_for(self, request: Request) -> Traces:
        kinds = [(leaf.dtype, leaf.ndim) for leaf in request.captures.leaves if type(leaf) is np.ndarray]
        key = request.arguments.key, request.captures.key, *kinds
        if (traces := self.kinds.get(key)) is not None:
            return traces
        with self._lock():
            traces = self.kinds.get(key) or (self.shipped and unpack(self.shipped, key))
            return self.kinds.remember(key, traces or Traces(self.settings.dynamic))

    def plan(self, traces: Traces, request: Request) -> Plan:
        if plan := traces.find(request):
            return plan
        with self._lock():
            return traces.find(request) or self._extend(traces, request)

    def kernel(self, specialization: CompiledTrace) -> Kernel:
        """Traces that come out the same, as when a captured value made no difference, share a kernel."""
        with self._lock():
            if specialization.kernel is None:
                func = specialization.func
                kernel = self._kernels.get(hash(func))
                if kernel is None or kernel._func != func:
                    kernel = self._kernels[hash(func)] = Kernel(func, self.settings.options)
                    self.compilations += 1
                specialization.kernel = kernel
            return specialization.kernel

    def _add_entry(self, form: Hashable, call: Finished) -> None:
        from jittir.dispatch.describing import describe  # It loads the generator of entries.

        watches = call.request.captures.watches
        self._chain.add(form, call.kernel._family, lambda: describe(call), self.call, watches.hold)

    def _extend(self, traces: Traces, request: Request) -> Plan:
        symbolic = traces.symbolic_for(request)
        specialization = specialize(request, symbolic)
        if specialization.symbolic and self.settings.copy:
            try:
                self.kernel(specialization)
            except (CompileError, InternalError) as error:
                # Symbolic sizes can take a program past the compiler's limits, or into a bug.
                if isinstance(error, InternalError):
                    message = (
                        f"{self.name} is compiled for each shape, after a bug in jittir: {error.message}"
                    )
                    warnings.warn(message, RuntimeWarning, stacklevel=4)
                specialization = specialize(request, frozenset())
        plan = specialization.plan(request.sizes)
        if plan is None:
            raise InternalError(
                "a trace does not hold for the sizes it was made from", str(specialization.func)
            )
        traces.add(specialization, request.sizes, symbolic)
        return plan

    def _lock(self) -> threading.RLock:
        # Each process has its own lock, since one that is held during a fork stays held in the child.
        return self._locks.setdefault(os.getpid(), threading.RLock())


def _form_of(plan: Plan, request: Request, keywords: Mapping[str, Any]) -> Hashable:
    """Equal for calls that one native entry could take, given the same strides. It keeps nothing alive."""
    out = keywords.get("out")
    return (
        id(plan.specialization),
        request.captures.identity,
        tuple(keywords),
        tuple(map(type, out)) if type(out) is tuple else type(out),
        *map(type, request.arguments.sources),
    )


def _parameters(function: Callable[..., Any]) -> tuple[tuple[str, ...], bool]:
    """The names of the positional parameters, and whether any parameter is called `out`."""
    with suppress(ValueError, TypeError):
        if not isinstance(function, np.ufunc):
            found = inspect.signature(function).parameters.values()
            names = [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
            return tuple(names), any(p.name == "out" and p.kind != p.VAR_POSITIONAL for p in found)
    return (), False
