"""`f.explain(*args)`: whether a call runs whole, in parts or as plain Python, and why."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jittir.calling.signature import Signature
from jittir.dispatch.causes import case_of, cause_of
from jittir.dispatch.dispatcher import Dispatcher
from jittir.dispatch.specialization import CompiledTrace, Miss, Request, Run, Step
from jittir.dispatch.steps import Rehearsal
from jittir.dispatch.trees import Arguments
from jittir.errors import JittirError, TraceError
from jittir.trace.host import name_of


def explain(dispatcher: Dispatcher, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    name, function = dispatcher.name, dispatcher.function
    try:
        arguments = Arguments(args, kwargs, dispatcher.parameters, is_lazy=True)
    except (TypeError, ValueError) as error:
        return _plain(dispatcher, cause_of(TraceError(str(error)), function))
    request = Request(function, arguments, journal := Rehearsal(), dispatcher.kernel)
    traces, misses = dispatcher.traces_for(arguments), list[Miss]()
    try:
        run = traces.find(request, misses)
        if run:
            run.trace.require_writable(run.values)
            return _described(dispatcher, run.trace)
    except Exception as error:
        if journal.stopped_at is None:
            return _plain(dispatcher, cause_of(error, function))
        entered = [each for each in traces.specializations if type(each.enter(request)) is Run]
        return _described(dispatcher, entered[0])
    if not dispatcher.settings.strict and not dispatcher.budget(arguments).has_room():
        return _plain(
            dispatcher, case_of(request, misses, dispatcher.last_key, dispatcher.parameters).describe()
        )
    with dispatcher.turn_to_trace():
        recording, _, outcome = dispatcher.trace(request, traces, dispatcher.settings.strict)
    if isinstance(outcome, CompiledTrace):
        return _described(dispatcher, outcome)
    if journal.stopped_at is None:
        cause = cause_of(outcome, function, recording.last_line)
        if not isinstance(outcome, JittirError):  # Only the plain function could tell whose fault it is.
            cause = cause._replace(text=f"tracing raises {outcome!r}, and the call may do so too", details="")
        return _plain(dispatcher, cause)
    rest = f"what follows depends on the result of {name_of(journal.stopped_at)}; call {name} first"
    return "\n".join([f"{name} has host steps:", *map(_step, recording.steps), f"  {rest}"])


def _plain(dispatcher: Dispatcher, cause: object) -> str:
    return (
        f"{dispatcher.name} {'is refused' if dispatcher.settings.strict else 'runs as plain Python'}: {cause}"
    )


def _described(dispatcher: Dispatcher, trace: CompiledTrace) -> str:
    if len(trace.parts) == 1 and trace.launch:
        return f"{dispatcher.name} runs whole, as one kernel:\n{dispatcher.kernel(trace.launch).explain()}"
    return "\n".join([f"{dispatcher.name} runs in parts:", *_parts(trace)])


def _parts(trace: CompiledTrace) -> Iterator[str]:
    for part in trace.parts:
        for line in dict.fromkeys(check.line for check in part.checks if check.is_branch):
            if line and line[2].startswith(("if ", "elif ", "while ")):
                yield f"  branch at {line[0]}:{line[1]}: {line[2]}"
        if part.launch:
            yield f"  kernel {Signature(part.launch.func)}"
        if part.step:
            yield _step(part.step)


def _step(step: Step) -> str:
    where = f" at {step.line[0]}:{step.line[1]}: {step.line[2]}" if step.line else ""
    return f"  branch{where}" if step.is_branch else f"  host step {step.description}{where}"
