"""One run of a function for a trace, and what jit remembers from one run to the next."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, Protocol, TypeVar

import numpy as np

from jittir.dispatch.evaluator import calls, kinds, loops, statements
from jittir.dispatch.evaluator.frame import Frame
from jittir.dispatch.evaluator.heap import Heap
from jittir.dispatch.evaluator.instructions import NEWEST_VERSION, VERSION, Retrace, decode
from jittir.dispatch.evaluator.outcome import Outcome, Placeholder
from jittir.dispatch.evaluator.reads import Found, Source, raises_on_float_errors
from jittir.dispatch.evaluator.snapshots import Snapshot
from jittir.dispatch.steps import is_about_writing
from jittir.dispatch.values import is_number, token
from jittir.errors import TraceError
from jittir.limits import MAX_EVALUATED_DEPTH, MAX_EVALUATED_INSTRUCTIONS
from jittir.support.stack import deep_recursion
from jittir.trace.forms import load_forms
from jittir.trace.host import name_of
from jittir.trace.images import ImageStandIn
from jittir.trace.ordering import guard_against_reordering
from jittir.trace.refusals import (
    HostValuesNeeded,
    OrderUnknown,
    Unroll,
    ValueNeeded,
    refusal,
    refusals_are_final,
    refusals_at,
    user_line,
)

_T = TypeVar("_T")
_E = TypeVar("_E", bound=BaseException)
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE


@dataclass(slots=True)
class Memory:
    constants: dict[Source, Hashable] = field(default_factory=dict)
    """The first value of each captured number and string, or what has happened to it since."""
    host_calls: dict[Hashable, str] = field(default_factory=dict)
    """The calls of library functions that could not be traced, and why not."""
    traced_arrays: set[Hashable] = field(default_factory=set)
    """The instructions that make an array from constants which is later written with traced values."""
    loops: dict[Hashable, loops.Plan] = field(default_factory=dict)


class Hooks(Protocol):
    """What the dispatcher does for an evaluation."""

    def capture(self, source: Source, name: str, value: Any) -> Any:
        """The stand-in for a captured array or changing number. Else the value, which may be a generator."""

    def host_step(
        self,
        callee: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        is_pure: bool,
        reason: TraceError | None,
        varies: bool,
    ) -> Any: ...

    def value_of(self, stand_in: Any) -> Any: ...


class Evaluation:
    """`args` and `kwargs` are the real ones. With `arrays_only`, a tensor is given numpy's methods."""

    is_real = False
    """Whether this is a replay, in which there are no stand-ins and every effect happens at once."""

    def __init__(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        hooks: Hooks,
        memory: Memory,
        arrays_only: bool = False,
    ) -> None:
        self.hooks, self.memory = hooks, memory
        self.heap = Heap(self._capture, memory.constants)
        self.reads = self.heap.reads
        self.home = kinds.package_of(getattr(function, "__module__", None))
        """The package of the jitted function, which counts as the user's own even if it is installed."""
        self.frames: list[Frame] = []
        self.generators: list[Frame] = []
        self.loops: list[loops.OpenLoop] = []
        self.branches: list[Snapshot] = []
        """The state before each branch in a loop whose sides are being evaluated."""
        self.forks = 0
        self.collecting: list[Hashable] = []
        """The loops whose lists have been replaced by stand-ins."""
        self.settings: list[Any] = []
        """The contexts such as `np.errstate` that are entered now."""
        self.handled: BaseException | None = None
        self.foreign = self.heap.foreign
        self.origins: dict[int, tuple[Any, Hashable]] = {}
        """Each real array that the function has made, and the instruction that made it."""
        self.is_in_library = False
        self.has_had_effects = False
        """Whether a host step may have changed something since the guards were checked."""
        self.has_long_while = False
        """Whether it was given up in a `while` whose turns each depend on symbolic sizes."""
        self.has_met_handler = False
        """Whether anything was traced inside a `try` or `with`."""
        self.line: tuple[str, int, str] | None = None
        """The user's innermost line where the run ended or failed."""
        self._failure: BaseException | None = None
        self._function, self._args, self._kwargs, self._arrays_only = function, args, kwargs, arrays_only
        self._vouched: dict[int, BaseException] = {}
        self._from_steps: dict[int, Any] = {}
        self._instructions = 0

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Calls the function with these arguments, which have stand-ins in the places of the real leaves."""
        load_forms()
        is_ours = kinds.package_of(kinds.module_of(self._function)) == "jittir"
        if (
            is_ours
            and type(self._function) is FunctionType
            and kinds.is_plain_data([*args, *kwargs.values()])
        ):
            return self._function(*args, **kwargs)
        with self._replanning():
            return copy_context().run(self._run, args, kwargs)

    @contextmanager
    def _replanning(self) -> Iterator[None]:
        try:
            with refusals_are_final():
                yield
        except (ValueNeeded, HostValuesNeeded):
            raise
        except Exception as error:
            if loops.replan(self, error):
                raise Retrace from None
            loops.settle(self, has_failed=True)
            raise

    @deep_recursion()
    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with refusals_at(self._line):
            try:
                function, args, kwargs = self._enter(args, kwargs)
                returned = self.call(function, *args, **kwargs)
            finally:
                while self.settings:
                    self.settings.pop().__exit__(None, None, None)
            if any(not frame.is_finished and frame.is_protected() for frame in self.generators):
                raise refusal("a generator is left inside a `try` or `with`", "run it to its end")
            return returned

    def _enter(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
        heap, root = self.heap, Source(None, "function")
        if heap.read(Source(None, "errstate"), raises_on_float_errors()):
            raise refusal(
                "np.errstate asks for errors that compiled code does not raise", "test with np.isfinite"
            )
        self.reads.names[root] = getattr(self._function, "__name__", "self")
        function = heap.read(root, self._function)
        code = getattr(self._function, "__code__", None)
        names = dict(enumerate(code.co_varnames[: code.co_argcount] if isinstance(code, CodeType) else ()))
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        real: dict[Any, Any] = {**dict(enumerate(self._args)), **self._kwargs}
        sources = {key: Source(None, "argument", key) for key in given}
        for key, source in sources.items():
            self.reads.names[source] = key if isinstance(key, str) else names.get(key, f"args[{key}]")
            self._assume(source, real[key], given[key])
        seen = {key: heap.read(source, real[key]) for key, source in sources.items()}
        return function, [seen[k] for k in range(len(args))], {name: seen[name] for name in kwargs}

    def _assume(self, source: Source, real: Any, given: Any, is_in_dict: bool = False) -> None:
        """Enters the leaves and constants of an argument, which the dispatcher's own key tells apart."""
        if issubclass(type(given), ImageStandIn):
            self.heap.assume(source, real, given)
        elif kinds.is_symbolic(given) or type(given) is np.ndarray:
            self.heap.assume(source, real, given)
            if type(real) not in (np.ndarray, np.memmap) and not is_number(real) and not self._arrays_only:
                self._note_foreign(real, given)
        elif is_number(real) or (token(real) is not None and not is_in_dict):
            self.heap.assume(source, real, given)
        elif given is not real and isinstance(given, dict | list | tuple):
            pairs = given.items() if isinstance(given, dict) else enumerate(given)
            for key, item in pairs:
                step = source.then("item" if isinstance(given, dict) else "element", key)
                self._assume(step, real[key], item, isinstance(given, dict))

    def _capture(self, source: Source, name: str, value: Any) -> Any:
        """A captured leaf belongs to the whole function, even if it is first read in a loop."""
        with self.loops[0].outside() if self.loops else nullcontext():
            return self.hooks.capture(source, name, value)

    def _note_foreign(self, real: Any, given: Any) -> None:
        if isinstance(real, np.ndarray):
            raise refusal(f"the meaning of a {type(real).__name__} would be lost", "pass np.asarray of it")
        if kinds.is_symbolic(given):
            self.foreign[id(given)] = type(real)

    def finish(self, returned: Any, placeholder: Placeholder, build: Callable[[Outcome], _T]) -> _T:
        """`build` makes the trace from the outcome. Even that may show that a loop has to be unrolled."""
        with self._replanning():
            trace = build(Outcome(self.heap, returned, placeholder))
        loops.settle(self, has_failed=False)
        return trace

    @property
    def found(self) -> Found:
        """What `reads.check` gives for the call that was traced."""
        return [self.heap.real[source] for source in self.reads.kept]

    # Frames

    def call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        return calls.call(self, callee, args, kwargs)

    def evaluate(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        code = self.heap.field(function, "__code__")
        if obstacle := _obstacle(code):
            if self.is_real:
                return function(*args, **kwargs)
            raise refusal(f"{code.co_name} uses {obstacle}, which cannot be traced", "move that outside")
        return Frame(self, function, statements.bind(self, function, args, kwargs)).resume()

    @contextmanager
    def running(self, frame: Frame) -> Iterator[None]:
        if len(self.frames) >= MAX_EVALUATED_DEPTH and not self.is_real:
            raise refusal(f"calls are nested more than {MAX_EVALUATED_DEPTH} deep", "use a loop")
        self.frames.append(frame)
        try:
            yield
            loops.leave(frame)
            self.line = user_line() if len(self.frames) == 1 else self.line
        except BaseException as error:
            if error is not self._failure:
                self._failure, self.line = error, user_line()
            raise
        finally:
            self.frames.pop()

    def count_instruction(self) -> None:
        self._instructions += 1
        if self._instructions > MAX_EVALUATED_INSTRUCTIONS and not self.is_real:
            raise refusal("the function runs too much Python to be traced", "work on whole arrays")

    def site(self) -> tuple[Hashable, ...]:
        """Names the instruction that is being executed."""
        return (self.frames[-1].code, self.frames[-1].position) if self.frames else ()

    def moment(self) -> Hashable:
        """Names this execution of that instruction. A plain run of the same call would give the same name."""
        return tuple([(frame.position, frame.visits[frame.position - 1]) for frame in self.frames])

    def _line(self) -> tuple[str, int] | None:
        """The innermost line of the user's own."""
        own, package = [], ""
        for frame in self.frames:
            # A function that the evaluator has made has no module, and belongs with its caller.
            package = kinds.package_of(kinds.module_of(frame.function)) or package
            own += [frame] if package == self.home or not kinds.is_installed(package) else []
        if frames := own or self.frames[:1]:
            return frames[-1].code.co_filename, frames[-1].line
        code = getattr(self._function, "__code__", None)
        return (code.co_filename, code.co_firstlineno) if isinstance(code, CodeType) else None

    def use(self, value: Any) -> None:
        """Notes that an object is looked at, which the loops that are open need to know."""
        for loop in self.loops:
            loop.use(value)
        for snapshot in self.branches:
            snapshot.use(value)

    # Exceptions

    def vouch(self, error: _E) -> _E:
        """Marks an exception as one that the plain function would meet too, so that it may be handled."""
        self._vouched[id(error)] = error
        return error

    def vouched(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Makes a call that involves no stand-in."""
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            # A captured array that is compiled in is read-only, unlike the real one.
            is_ours = isinstance(error, TraceError | Warning | RecursionError | MemoryError)
            if not is_ours and not is_about_writing(error):
                self.vouch(error)
            raise
        if not self.is_real and Decimal in map(type, (result, *args)):
            self.heap.guard_decimal_context()
        return result

    def may_catch(self, error: BaseException, is_protected: bool) -> bool:
        """Any other exception may be due to a stand-in, or to data. It ends the trace, past all handlers."""
        if self.is_real or id(error) in self._vouched:
            return True
        if is_protected and isinstance(error, Exception) and not isinstance(error, TraceError):
            what = f"a handler may catch this {type(error).__name__}: {error}"
            raise refusal(what, "test for the case before it arises") from error
        return False

    def traced(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Makes a call that may involve stand-ins. A refusal counts even if the callee swallows it."""
        self.has_met_handler = self.has_met_handler or any(frame.is_protected() for frame in self.frames)
        with refusals_are_final():
            return function(*args, **kwargs)

    def refuse_if_foreign(self, value: Any, name: str, suits_a_buffer: bool = False) -> None:
        """`bytes` and other bare buffers are taken as arrays, but only in slices and arithmetic."""
        kind = self.foreign.get(id(value))
        if kind and hasattr(kind, name) and (hasattr(kind, "__dlpack__") or not suits_a_buffer):
            raise refusal(
                f"{kind.__name__}.{name} need not mean what numpy's does", "convert it with np.asarray first"
            )

    # Host steps

    def is_handed_over(self, value: Any) -> bool:
        return id(value) in self._from_steps

    def is_opaque(self, value: Any) -> bool:
        """Whether it is from outside, and has state that only C code can see."""
        if id(value) not in self._from_steps and self.heap.outsider(value) is None:
            return False
        return kinds.has_hidden_state(value) or id(value) in self._from_steps

    def unless_final(self, error: TraceError) -> TraceError:
        """A refusal that a host step may answer. Those that it cannot answer are raised."""
        if isinstance(error, ValueNeeded | HostValuesNeeded | Unroll | OrderUnknown):
            raise error
        return error

    def instead_of(
        self, error: TraceError, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """The host step for a pure call that could not be traced."""
        return self.host_step(callee, args, kwargs, is_pure=True, reason=self.unless_final(error))

    def host_step(
        self,
        callee: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        is_pure: bool,
        reason: TraceError | None = None,
        varies: bool = False,
    ) -> Any:
        # SciPy's inner functions may write to their operands, so a call of it is traced whole or not at all.
        packages = [kinds.package_of(kinds.module_of(frame.function)) for frame in self.frames]
        if (self.is_in_library and "scipy" in packages) or (
            not is_pure and (self.loops or self.is_in_library)
        ):
            raise reason or refusal(f"{name_of(callee)} cannot be traced", "call it outside")
        if not is_pure and self.heap.has_written_to_libraries():
            raise refusal(
                f"{name_of(callee)} might read a setting that was just assigned", "assign it outside"
            )
        self.has_had_effects |= not is_pure
        result = self.hooks.host_step(callee, args, kwargs, is_pure=is_pure, reason=reason, varies=varies)
        guard_against_reordering(result, (args, dict(kwargs)))
        if not kinds.is_plain_data([result]) and not isinstance(result, dict):
            self._from_steps[id(result)] = result
        return result

    def value_of(self, stand_in: Any, reason: TraceError | None = None) -> Any:
        if reason:
            self.unless_final(reason)
        return self.hooks.value_of(stand_in)

    def hand_over(self, values: Iterable[Any]) -> None:
        """Lets a host step have objects of a library. It may change them, so from now on they are opaque."""
        for value in filter(kinds.is_user_object, values) if not self.is_real else ():
            is_library = kinds.is_installed(kinds.package_of(type(value).__module__))
            if not (is_library and self.heap.outsider(value)) or self.heap.writes():
                raise refusal(
                    f"what happens to this {type(value).__name__} cannot be followed", "pass arrays"
                )
            self.heap.pin(value)
            self._from_steps[id(value)] = value

    @contextmanager
    def in_library(self, site: Hashable) -> Iterator[None]:
        was_in_library, self.is_in_library = self.is_in_library, True
        try:
            yield
        except Exception as error:
            if self.loops or self.is_real or id(error) in self._vouched:
                raise
            reason = error if isinstance(error, TraceError) else refusal(repr(error), "call it outside")
            self.memory.host_calls[site] = str(self.unless_final(reason))
            raise Retrace from None
        finally:
            self.is_in_library = was_in_library


@lru_cache(maxsize=1024)
def _obstacle(code: CodeType) -> str | None:
    if VERSION > NEWEST_VERSION:
        return f"the bytecode of Python {VERSION[0]}.{VERSION[1]}"
    if code.co_flags & _ASYNCHRONOUS:
        return "async"
    unknown = next((each.name for each in decode(code) if not hasattr(Frame, each.name)), None)
    return unknown and {"LOAD_BUILD_CLASS": "a class statement"}.get(unknown, f"the instruction {unknown}")
