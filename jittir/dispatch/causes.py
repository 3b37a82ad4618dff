"""Why a call runs as plain Python, in words for the user."""

from __future__ import annotations

import linecache
import re
import reprlib
import signal
import traceback
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from jittir.dispatch.evaluator.reads import constant_key
from jittir.dispatch.specialization import Line, Miss, Request
from jittir.dispatch.trees import Arguments
from jittir.errors import CompileError, FallbackWarning, InternalError, JittirError, TraceError
from jittir.trace.refusals import refusals_at, user_line

_LOCATION = re.compile(r"(.+?):(\d+): ")
_INSTEAD = "it runs compiled for the values that recur"

_shown: dict[Any, Any] = {}
"""Python's record of the warnings that it has shown, for a function that is decorated again and again."""


class Cause(NamedTuple):
    file: str
    line: int
    text: str
    details: str = ""
    """What may differ between two calls without making it another cause."""

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}: {self.text}{self.details}" + (f"\n    {source}" if source else "")

    def warn(self, name: str) -> None:
        message = f"{name} runs as plain Python: {self}"
        warnings.warn_explicit(message, FallbackWarning, self.file, self.line, registry=_shown)


def cause_of(error: Exception, function: Callable[..., Any], line: Line | None = None) -> Cause:
    """For an error in tracing, compiling or running a function that runs well without jit."""
    file, number = line[:2] if line else definition_of(function)
    text = error.message if isinstance(error, InternalError) else str(error)
    if isinstance(error, TraceError):
        if location := _LOCATION.match(text):
            file, number, text = location[1], int(location[2]), text[location.end() :]
        return Cause(file, number, text.partition("\n")[0])
    if isinstance(error, CompileError):
        return Cause(file, number, "it cannot be compiled", f": {text}")
    frames = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_slip = isinstance(error, AssertionError | KeyError | NameError | RecursionError)
    if isinstance(error, InternalError) or (is_slip and str(frames[-1]).startswith("jittir.")):
        return Cause(
            file, number, "this is a bug in jittir; please report it", f": {type(error).__name__}: {text}"
        )
    what = f"this line raises {type(error).__name__} when it is given stand-ins"
    return Cause(file, number, f"{what}; move it out of the jitted function", f" ({text})")


def pass_on_if_signalled(error: BaseException | None) -> None:
    """What a signal handler raises, as for a timeout, is not about the code that it happened to interrupt."""
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            is_ours = str(frame.f_globals.get("__name__")).startswith("jittir.")
            if not is_ours and frame.f_code in _signal_handlers():
                raise error from None
        error = error.__cause__


def _signal_handlers() -> set[object]:
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}


def kernel_gave_up(error: Exception, function: Callable[..., Any], line: Line | None = None) -> Cause:
    if isinstance(error, TypeError | AttributeError | KeyError | NameError):  # No kernel raises these.
        error = InternalError(repr(error))
    if isinstance(error, JittirError):
        return cause_of(error, function)
    text = "its kernel meets a case that only numpy handles; test for that before the call"
    return Cause(
        *(line[:2] if line else definition_of(function)), text, f" ({type(error).__name__}: {error})"
    )


class Case(NamedTuple):
    """What sets a call apart from the traces that it has missed."""

    key: Hashable
    is_branch: bool
    describe: Callable[[], Cause]


def case_of(request: Request, misses: Sequence[Miss], earlier: Hashable, parameters: Sequence[str]) -> Case:
    """`earlier` is the key of the last arguments that were traced."""
    function, arguments = request.function, request.arguments

    def case(values: Any, subject: str, line: Line | None = None, is_branch: bool = False) -> Case:
        def describe() -> Cause:
            shown = values[0] if type(values) is tuple and len(values) == 1 else values
            text = f"each value of {subject} needs a kernel of its own, and new ones keep coming; {_INSTEAD}"
            details = "" if type(shown) is tuple and not shown else f" (here {reprlib.repr(shown)})"
            return Cause(*(line[:2] if line else definition_of(function)), text, details)

        return Case((arguments.key, values), is_branch, describe)

    if not misses:
        return Case(
            arguments.key, False, lambda: case(*_static_difference(arguments, earlier, parameters)).describe()
        )
    # Of the traces that the call followed furthest, the most general says what really has to be constant.
    trace, position, part, values, result = max(
        misses, key=lambda miss: (miss.position, miss.trace.is_symbolic)
    )
    if result is not None:
        step = trace.parts[position - 1].step
        assert step is not None
        return case((), f"what {step.description} gives", step.line, step.is_branch)._replace(
            key=(step.line, result.key)
        )
    if part is None:
        name, value = trace.reads.why_not(function, arguments.args, arguments.kwargs) or ("a shape", ())
        is_constant = (key := constant_key(value)) is not None
        return case((value,) if is_constant else (), name)._replace(
            key=(arguments.key, name, key or id(value))
        )
    try:
        failed = [
            pair
            for pair in zip(part.checks, part.witnesses.evaluate(values), strict=True)
            if pair[1] is not None
        ]
    except ZeroDivisionError:
        return case((), "a divisor")
    check, witness = next((pair for pair in failed if pair[0].line), failed[0])
    is_branch = all(each.is_branch for each, _ in failed)
    key = arguments.key, *[(each.test, each_witness) for each, each_witness in failed]
    return case(witness, check.subject, check.line, is_branch)._replace(key=key)


def _static_difference(arguments: Arguments, earlier: Any, parameters: Sequence[str]) -> tuple[Any, str]:
    """The first argument whose key differs, and its name."""
    named = [
        *zip([*parameters, *["args"] * len(arguments.args)], arguments.args, strict=False),
        *arguments.kwargs.items(),
    ]
    keys = zip(named, arguments.keys, earlier or (), strict=False)
    return next((((value,), name) for (name, value), key, old in keys if key != old), ((), "an argument"))


def definition_of(function: Any) -> tuple[str, int]:
    """For a callable that is not written in Python, the line that calls it."""
    for candidate in (function, getattr(function, "func", None), type(function).__call__):
        if code := getattr(candidate, "__code__", None):
            return code.co_filename, code.co_firstlineno
    with refusals_at(lambda: None):
        return (user_line() or ("<unknown>", 0))[:2]
