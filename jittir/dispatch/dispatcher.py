"""The Python path of a call: take it apart, find or make its trace, and run that, or else run it plain."""

from __future__ import annotations

import inspect
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from operator import is_
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from jittir.dispatch.causes import case_of, cause_of, kernel_gave_up, pass_on_if_signalled
from jittir.dispatch.evaluator import Memory
from jittir.dispatch.fallback import Fallback, Plain
from jittir.dispatch.generality import Attempt, specialize
from jittir.dispatch.history import VALUE, History
from jittir.dispatch.outputs import Prepared, assemble, deliver, inline, prepare
from jittir.dispatch.recording import Task, argument_leaves
from jittir.dispatch.shipping import Shipment, unpack
from jittir.dispatch.specialization import CompiledTrace, GaveUpError, Launch, Line, Miss, Request, Run
from jittir.dispatch.steps import Journal
from jittir.dispatch.storms import Budget, cost_of_branch
from jittir.dispatch.traces import Refusal, Traces, fork_of
from jittir.dispatch.trees import Arguments
from jittir.dispatch.workers import changed_in_earlier_workers, prepare_for_forks, tell_later_workers
from jittir.driver.chain import EntryChain
from jittir.errors import CompileError, InternalError, TraceError
from jittir.kernel import Kernel
from jittir.options import Options
from jittir.support.tables import BoundedTable
from jittir.trace import current_graph

_MAX_ENTRIES = 16
"""Native entries for one function: more than for a kernel, since each serves only one trace."""

_SECONDS_FOR_A_TURN = 2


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
        self._memory = Memory()
        self._budgets: BoundedTable[Hashable, Budget] = BoundedTable(256)
        self.last_key: Hashable = None
        self._fallback = Fallback(function, self.name)
        self._kernels: WeakValueDictionary[int, Kernel] = WeakValueDictionary()
        self._locks: dict[tuple[int, str], threading.RLock] = {}
        prepare_for_forks()

    def call(self, /, *args: Any, **keywords: Any) -> Any:
        """Where the chain of native entries ends."""
        kwargs, out = self.without_out(keywords)
        if current_graph() is not None:
            return inline(self.function, args, kwargs, out)
        fallback = self._fallback
        if fallback.skips > 0:
            fallback.skips -= 1
            return deliver(self.function(*args, **kwargs), out)
        arguments, journal = self._take_apart(args, kwargs), Journal()
        if isinstance(arguments, Plain):
            return deliver(fallback.run(arguments, None, journal, args, kwargs), out)
        if arguments.traced:
            return inline(self.function, args, kwargs, out)
        traces = self.kinds.get(arguments.key)
        if traces and traces.skips > 0:
            traces.skips -= 1
            fallback.note_items(arguments.count)
            return deliver(fallback.skip(traces, args, kwargs), out)
        result = self._run(Request(self.function, arguments, journal, self.kernel), traces, keywords, out)
        if type(result) is Plain:
            fallback.note_items(arguments.count)
            return deliver(fallback.run(result, self.kinds.get(arguments.key), journal, args, kwargs), out)
        fallback.streak = 0
        if traces:
            traces.plain_calls = 0
        return result

    def without_out(self, keywords: Mapping[str, Any]) -> tuple[Mapping[str, Any], Any]:
        """The function's keyword arguments, and what was given for jit's `out`."""
        if "out" not in keywords or self.has_own_out:
            return keywords, None
        rest = dict(keywords)
        return rest, rest.pop("out")

    def whole(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Arguments, Run]:
        """A call as one kernel that is ready to run, or else an error."""
        arguments = Arguments(args, kwargs, self.parameters)
        request = Request(self.function, arguments, Journal(), self.kernel)
        with self.turn_to_trace():
            traces = self.traces_for(arguments)
            for trace in traces.specializations:
                if trace.has_kernel_form and type(run := trace.enter(request)) is Run:
                    return arguments, run
            attempt = self.trace(request, traces, is_whole=True, is_for_a_kernel=True)
            is_for_calls = self.settings.strict or not attempt.recording.makes_assumptions
            is_for_calls &= all(map(is_, arguments.sources, arguments.leaves))
            return arguments, self._accept(attempt, request, traces if is_for_calls else None)

    def traces_for(self, arguments: Arguments) -> Traces:
        if (traces := self.kinds.get(arguments.key)) is not None:
            return traces
        traces = unpack(self.shipped, arguments.key) if self.shipped else None
        if traces is None:
            changed = changed_in_earlier_workers(self.function, arguments.key, self.settings.options)
            traces = Traces(History(self.settings.dynamic, changed))
        return self.kinds.remember(arguments.key, traces)

    def kernel(self, launch: Launch) -> Kernel:
        """Traces that come out the same, as when a captured value made no difference, share a kernel."""
        with self._lock("compiling"):
            if launch.failure:
                raise copy(launch.failure)
            if launch.kernel is None:
                func = launch.func
                kernel = self._kernels.get(key := hash(func))
                if kernel is None or kernel._func != func:
                    try:
                        kernel = self._kernels[key] = Kernel(func, self.settings.options, launch.trace.sizes)
                    except (CompileError, InternalError) as error:
                        launch.failure = copy(error)  # Without the traceback, which holds the arguments.
                        raise
                    self.compilations += 1
                launch.kernel = kernel
            return launch.kernel

    def trace(
        self, request: Request, traces: Traces, is_whole: bool, is_for_a_kernel: bool = False
    ) -> Attempt:
        leaves = argument_leaves(request.arguments)
        task = Task(request, traces.history.next(leaves), self._memory, is_whole, is_for_a_kernel, {})
        task.history.reads_bounds |= is_whole
        items = frozenset((slot, VALUE) for slot in request.arguments.items if is_for_a_kernel)
        attempt = specialize(task, items)
        trace = attempt.outcome
        if isinstance(trace, CompiledTrace) and trace.is_symbolic and trace.launch and self.settings.copy:
            try:
                self.kernel(trace.launch)
            except (CompileError, InternalError) as error:
                # Symbolic sizes can take a program past the compiler's limits, or into a bug.
                if isinstance(error, InternalError):
                    message = (
                        f"{self.name} is compiled for each shape, after a bug in jittir: {error.message}"
                    )
                    warnings.warn(message, RuntimeWarning, stacklevel=5)
                sizes = {freedom for freedom in attempt.recording.leaves.granted if freedom[1] != VALUE}
                return specialize(task, attempt.generality.without | sizes)
        return attempt

    def _take_apart(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments | Plain:
        try:
            return Arguments(args, kwargs, self.parameters, is_lazy=True)
        except (TypeError, ValueError, RecursionError) as error:  # Such as a masked array, or one on a GPU.
            if self.settings.strict:
                raise
            message = str(error)
            return Plain(lambda: cause_of(TraceError(message), self.function))

    def _run(self, request: Request, traces: Traces | None, keywords: Mapping[str, Any], out: object) -> Any:
        """The result of the call, or else the decision to run it plain."""
        try:
            run = self._find_run(request, traces)
            return self._finish(request, run, keywords, out) if isinstance(run, Run) else run
        except GaveUpError as failure:
            trace, error = failure.args
        with self.turn_to_trace():
            traces = self.traces_for(request.arguments)
            may_retry = traces.speculate_less(trace, self.settings.strict)
        if may_retry:
            return self._run(request, traces, keywords, out)
        if self.settings.strict:
            raise TraceError(f"{self.name} cannot run as one kernel here: {error}")
        return self._after_failure(error, trace.speculated_at)

    def _find_run(self, request: Request, traces: Traces | None) -> Run | Plain:
        try:
            misses: list[Miss] = []
            run = traces.find(request, misses) if traces else None
            if run is None:
                return self._extend(request, traces, misses)
            if run.trace.debt:
                self.budget(request.arguments).refund(run.trace.debt)
                run.trace.debt = 0
            return run
        except Exception as error:
            if self.settings.strict or type(error) is GaveUpError:
                raise
            return self._after_failure(error)

    def _extend(self, request: Request, traces: Traces | None, misses: Sequence[Miss]) -> Run | Plain:
        """Traces a call that no trace holds for, if that is likely to succeed and to pay."""
        arguments, is_strict = request.arguments, self.settings.strict
        budget, fork, is_branch = self.budget(arguments), fork_of(misses), False
        if not is_strict:
            if traces and traces.is_refused(request, fork):
                return Plain()
            if not self._fallback.backoff.allows_a_trace():
                return Plain()
            case = case_of(request, misses, self.last_key, self.parameters)
            if not (budget.has_room() or budget.allows(case.key)):
                if traces and budget.is_promising:
                    traces.plain_calls = 0
                return Plain(case.describe if budget.is_untold else None)
            is_branch = case.is_branch
        with self.turn_to_trace():
            traces, before = self.traces_for(arguments), self.compilations
            tried = {miss.trace for miss in misses}
            # Another thread or a pickle may have brought the trace.
            if not tried.issuperset(traces.specializations) and (run := traces.find(request, [])):
                return run
            if not is_strict:
                self._fallback.backoff.fail()  # Unless it succeeds, for it can fail in many ways.
            attempt = self.trace(request, traces, is_strict)
            if isinstance(error := attempt.outcome, Exception) and not is_strict:
                recording = attempt.recording
                cause = cause_of(error, self.function, recording.last_line)
                shapes = None if recording.steps else arguments.shapes()
                budget.spend(wasted := self.compilations - before)
                return Plain(lambda: cause, Refusal(recording.evaluation.reads, shapes, fork, 1 + wasted))
            run = self._accept(attempt, request, traces)
            cost = cost_of_branch(run.trace.branches) if is_branch else 1.0
            operations = attempt.recording.leaves.graph.program.operations
            run.trace.debt = cost * budget.weight(self.compilations - before, operations)
            budget.spend(run.trace.debt)
            self._fallback.backoff.succeed()
            self.last_key = arguments.key
            return run

    def _accept(self, attempt: Attempt, request: Request, traces: Traces | None) -> Run:
        if isinstance(trace := attempt.outcome, Exception):
            raise trace
        run = trace.follow(request, attempt.recording.evaluation.found)
        if type(run) is not Run:
            raise InternalError("a trace does not hold for the call that it was made from")
        if traces:
            traces.history = attempt.recording.history
            traces.add(trace)
            kind, changed = request.arguments.key, traces.history.variables
            tell_later_workers(self.function, kind, self.settings.options, changed)
        return run

    def _finish(self, request: Request, run: Run, keywords: Mapping[str, Any], out: object) -> Any:
        """Runs the last kernel. Gives the call's result, or else the decision to run it plain after all."""
        trace, arguments, launch = run.trace, request.arguments, run.trace.launch
        if launch is None:
            return deliver(assemble(run, arguments, (), ()), out)
        may_view = self.settings.copy is None and out is None and any(trace.views)
        shared = [view and view(run.values) for view in trace.views] if may_view else []
        if shared and not launch.written and all(view is not None for view in shared):
            return assemble(run, arguments, shared, [None] * len(shared))
        prepared, has_started = prepare(run, out if trace.takes_out else None), False
        try:
            trace.require_writable(run.values)
            kernel = launch.kernel or self.kernel(launch)
            has_started = True
            if len(trace.parts) > 1 or prepared.copied or shared:
                kernel(*prepared.arguments)
            else:
                self._run_and_count(kernel, request, run, keywords, prepared)
        except Exception as error:
            if launch.trace.speculates and isinstance(error, AssertionError):
                raise GaveUpError(trace, error) from None
            has_run = has_started and not isinstance(error, CompileError | InternalError)
            if self.settings.strict or (has_run and launch.raises_late):
                raise
            # The plain function raises numpy's own error, or has a handler for it.
            return self._after_failure(error)
        for position, view in enumerate(shared):
            if view is not None:
                prepared.results[position] = view
        result = assemble(run, arguments, prepared.results, prepared.given)
        return result if trace.takes_out else deliver(result, out)

    def _run_and_count(
        self, kernel: Kernel, request: Request, run: Run, keywords: Mapping[str, Any], prepared: Prepared
    ) -> None:
        """Runs a whole call, and gives it a native entry once its form repeats."""
        form, family = _form_of(run.trace, request.arguments, keywords), kernel._family
        if not self._chain.might_take(form):
            kernel(*prepared.arguments)
            return
        # Calling `kernel` would give it a native entry of its own, which ours would make useless.
        bound = family.bind(prepared.arguments, {})
        route = family.run(bound)
        if route is not None and self._chain.count(form, (route, family.writes_foreign_memory(bound))):
            from jittir.dispatch.describing import Finished, describe  # It loads the generator of entries.

            traces, trace = self.kinds.get(request.arguments.key), run.trace
            siblings = traces.specializations if traces else ()
            call = Finished(request, run, keywords, bound, route, siblings, self.settings.strict)
            # The call itself has succeeded.
            with suppress(*() if self.settings.strict else (InternalError,)):
                self._chain.add(form, family, lambda: describe(call), self.call, lambda: not trace.is_stale)

    def _after_failure(self, error: Exception, line: Line | None = None) -> Plain:
        pass_on_if_signalled(error)
        cause = kernel_gave_up(error, self.function, line)
        return Plain(lambda: cause)

    def budget(self, arguments: Arguments) -> Budget:
        arrays = [leaf for leaf in arguments.leaves[:4] if type(leaf) is np.ndarray]
        key = tuple([(array.dtype.char, array.ndim) for array in arrays])  # Strings of any length share one.
        return self._budgets.get(key) or self._budgets.remember(key, Budget())

    @contextmanager
    def turn_to_trace(self) -> Iterator[None]:
        """Taking turns only saves work. A host step of the thread whose turn it is may be waiting for us."""
        lock = self._lock("tracing")
        is_held = lock.acquire(timeout=_SECONDS_FOR_A_TURN)
        try:
            yield
        finally:
            if is_held:
                lock.release()

    def _lock(self, purpose: str) -> threading.RLock:
        # Each process has its own lock, since one that is held during a fork stays held in the child.
        return self._locks.setdefault((os.getpid(), purpose), threading.RLock())


def _form_of(trace: CompiledTrace, arguments: Arguments, keywords: Mapping[str, Any]) -> Hashable:
    """Equal for calls that one native entry could take, given the same strides. It keeps nothing alive."""
    out = keywords.get("out")
    return (
        id(trace),
        tuple(keywords),
        tuple(map(type, out)) if type(out) is tuple else type(out),
        *map(type, arguments.sources),
    )


def _parameters(function: Callable[..., Any]) -> tuple[tuple[str, ...], bool]:
    """The names of the positional parameters, and whether any parameter is called `out`."""
    with suppress(ValueError, TypeError):
        if not isinstance(function, np.ufunc):
            found = inspect.signature(function).parameters.values()
            names = [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
            return tuple(names), any(p.name == "out" and p.kind != p.VAR_POSITIONAL for p in found)
    return (), False
