"""A specialization: one trace of a jitted function, as parts that a call runs through.

    checks, kernel, host step;  checks, kernel, host step;  checks, kernel

Most traces have one part. A *leaf* is an array or a number among the arguments, the captured values or the
results of steps. A call keeps these and the outputs of its kernels in one list, where each has a *slot*.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import or_
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jittir.calling.overlap import may_overlap, may_overlap_itself
from jittir.dispatch.formulas import Formula
from jittir.dispatch.steps import Journal
from jittir.dispatch.trees import Arguments
from jittir.dispatch.values import is_number
from jittir.errors import TraceError
from jittir.ir.func import PrimFunc
from jittir.ir.node import Name
from jittir.kernel import Kernel
from jittir.runtime.allocation import new_array
from jittir.trace import Trace

Line: TypeAlias = tuple[str, int, str]
"""A file, a line number, and the text of that line."""

Values: TypeAlias = list[Any]
"""By slot."""

Place: TypeAlias = tuple[int, int]
"""A slot, and an axis of the array in it. A number has the one axis 0."""


class Request(NamedTuple):
    """A call of a jitted function."""

    function: Callable[..., Any]
    arguments: Arguments
    journal: Journal
    compile: Callable[[Launch], Kernel]


@dataclass(frozen=True, slots=True)
class Output:
    """The placeholder for one of the last kernel's outputs in what the function returned or stored."""

    position: int
    form: Literal["array", "numpy scalar", "python scalar"]


@dataclass(frozen=True, slots=True)
class Existing:
    """The placeholder for a leaf that comes back as itself, such as an argument that was written."""

    slot: int
    view: Callable[[Values], Any] | None = None
    """Takes the view of it that is meant, if it is not the whole."""


class Check(NamedTuple):
    """A condition for a trace to be valid, as sources for `Formula`."""

    test: str
    witness: str
    """The values that the test depends on."""
    subject: str
    """What those are, for the user."""
    line: Line | None = None
    is_branch: bool = False
    """Whether it only chooses between two paths, by the result of a step."""


@dataclass(eq=False, slots=True)
class Launch:
    """How to call one kernel."""

    trace: Trace
    func: PrimFunc
    """The traced function, without the parameters that it does not need."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    written: tuple[int, ...]
    """These three are slots."""
    shapes: Formula
    raises_late: bool
    """Whether an error may come after a write to an argument, so that the call cannot start over."""
    kernel: Kernel | None = None
    """Built when first needed, since a result that is a view needs no kernel."""
    failure: Exception | None = None
    """Why it could not be built."""

    def run(self, request: Request, values: Values) -> None:
        kernel, inputs = self.kernel or request.compile(self), [values[slot] for slot in self.inputs]
        arrays = request.journal.pure(kernel, inputs, self._compute, kernel, inputs, values)
        for slot, array in zip(self.outputs, arrays, strict=True):
            values[slot] = array

    def new_outputs(self, values: Values) -> Values:
        dtypes = self.trace.dtypes
        return [
            new_array(shape, dtypes[k], zeroed=False) for k, shape in enumerate(self.shapes.evaluate(values))
        ]

    def _compute(self, kernel: Kernel, inputs: Values, values: Values) -> Values:
        kernel(*inputs, *(arrays := self.new_outputs(values)))
        return arrays


@dataclass(eq=False, slots=True)
class Step:
    """A call that is made in Python."""

    callee: Callable[..., Any]
    operands: Formula
    """Gives the positional and the keyword arguments."""
    is_pure: bool
    description: str
    line: Line | None
    first_slot: int = 0
    """Of the leaves of its result."""
    key: Hashable = None
    """The rest of its result in the traced call, which is compiled in."""
    is_branch: bool = False
    """Whether its result is True or False."""
    moment: Hashable = None
    generator: int | None = None
    """For a draw, the slot of the random generator whose method is called."""
    number: type | None = None
    """The type of its result, if that is one number."""

    def run(self, request: Request, values: Values) -> Any:
        args, kwargs = operands = self.operands.evaluate(values)
        if self.is_pure:
            return request.journal.pure(self.callee, operands, _apply, self.callee, args, kwargs)
        slot = self.generator
        callee = self.callee if slot is None else getattr(values[slot], self.callee.__name__)
        return request.journal.step(callee, args, kwargs, self.moment)


def taken_apart(result: Any) -> Arguments:
    """What a step returns is an input of what follows, as the arguments of the call are."""
    return Arguments((result,), {}, ("result",))


@dataclass(eq=False, slots=True)
class Part:
    checks: Sequence[Check]
    admits: Formula
    """Whether all the checks hold."""
    witnesses: Formula
    """For each check, its witness if it fails and None otherwise."""
    launch: Launch | None
    step: Step | None
    """None in the last part."""
    exit: CompiledTrace | None = None
    """The trace that served the last call to leave here. These links make the traces a tree."""


class Miss(NamedTuple):
    """Where a call left a trace."""

    trace: CompiledTrace
    position: int
    """How many steps it had taken."""
    part: Part | None
    """The one whose checks failed. None if what the function reads has changed."""
    values: Values
    result: Arguments | None = None
    """That of the last step, if it was not of the kind that was traced."""


class GaveUpError(Exception):
    """A kernel has found false what it speculated on, and has written nothing. With the trace and error."""


class Run(NamedTuple):
    """A call that has passed all the checks of a trace, and has only the last kernel to go."""

    trace: CompiledTrace
    values: Values
    found: Any
    """The objects that the function reads and writes."""


@dataclass(eq=False, slots=True)
class CompiledTrace:
    parts: tuple[Part, ...]
    gate: Part
    """Those checks of the first part that need only the arguments, and so are the quickest way to say no."""
    reads: Any
    """The guards on all that the function reads besides the leaves of its arguments."""
    outcome: Any
    """What the function returns and stores, with placeholders for what is computed."""
    slots: int
    captured: tuple[int, ...]
    """The slot for each leaf that `reads` finds."""
    arrays: tuple[int, ...]
    """The slots of the leaves that are arrays."""
    views: tuple[Callable[[Values], np.ndarray[Any, Any] | None] | None, ...]
    """For each output that is only a view of a leaf, a way to take that view."""
    fixed: Mapping[Place, int]
    variables: Mapping[Name, Place]
    pinned: Mapping[int, Hashable]
    """The values of the leaves that are compiled in."""
    is_symbolic: bool
    takes_out: bool
    """Whether the arrays that it returns are exactly the outputs of its last kernel."""
    speculated_at: Line | None
    """Where it first assumes something about the values in an array, which its kernels then test."""
    has_kernel_form: bool
    """Whether it is one kernel, with the parameters that the manual promises for `f.kernel`."""
    elements: tuple[tuple[int, int, int], ...] = ()
    """For each array that is passed as numbers: its slot, the slot of its first element, and their count."""
    debt: float = 0.0
    """What it counts for in the budget, until it is used again."""
    is_stale: bool = False
    """Whether something that it captures has been seen to change."""

    @property
    def launch(self) -> Launch | None:
        return self.parts[-1].launch

    @property
    def branches(self) -> int:
        """How many of its steps have results that choose between paths."""
        steps = [part.step.is_branch for part in self.parts if part.step]
        guards = [any(check.is_branch for check in part.checks) for part in self.parts[1:]]
        return sum(map(or_, steps, guards))

    def require_writable(self, values: Values) -> None:
        if (launch := self.launch) and launch.written:
            require_writable(values, launch.written, self.arrays)

    def enter(self, request: Request, found: Any = None) -> Run | Miss:
        """The call that was traced gives what it `found`, since tracing may itself have filled a cache."""
        arguments = request.arguments
        if not _holds(self.gate.admits, arguments.leaves):
            return Miss(self, 0, self.gate, arguments.leaves)
        if found is None:
            found = self.reads.check(request.function, arguments.args, arguments.kwargs)
        if found is None:
            self.is_stale = not arguments.has_objects
            return Miss(self, 0, None, arguments.leaves)
        values = arguments.leaves + [None] * (self.slots - len(arguments.leaves))
        if self.captured:
            for slot, leaf in zip(self.captured, self.reads.leaves(found), strict=True):
                values[slot] = leaf
        for slot, start, count in self.elements:
            if values[slot].size != count:
                return Miss(self, 0, None, arguments.leaves)
            values[start : start + count] = values[slot].ravel().tolist()
        first = self.parts[0]
        return Run(self, values, found) if _holds(first.admits, values) else Miss(self, 0, first, values)

    def follow(self, request: Request, found: Any = None) -> Run | Miss:
        """Runs all but the last kernel."""
        run = self.enter(request, found)
        if len(self.parts) == 1 or type(run) is Miss:
            return run
        request.journal.rewind()
        values = run.values
        self.require_writable(values)  # Before any step can see a value that would be wrong otherwise.
        for position, part in enumerate(self.parts):
            if position and part.checks and not _holds(part.admits, values):
                return Miss(self, position, part, values)
            if step := part.step:
                try:
                    if part.launch:
                        part.launch.run(request, values)
                except AssertionError as error:
                    raise (GaveUpError(self, error) if self.speculated_at else error) from None
                result = step.run(request, values)
                if type(result) is step.number and is_number(result):
                    values[step.first_slot] = result
                elif (parts := taken_apart(result)).key != step.key:
                    return Miss(self, position + 1, None, values, parts)
                elif leaves := [result] if parts.has_objects else parts.leaves:  # The object is a generator.
                    values[step.first_slot : step.first_slot + len(leaves)] = leaves
        return run


def require_writable(values: Values, written: Iterable[int], arrays: Collection[int]) -> None:
    """A trace takes each array that it writes to be apart from all others. Both are given by their slots."""
    for slot in written:
        if (array := values[slot]) is None:
            continue
        if not array.flags.writeable:
            raise ValueError("assignment destination is read-only")
        others = [values[other] for other in arrays if other != slot and values[other] is not None]
        if may_overlap_itself(array) or any(may_overlap(array, other) for other in others):
            raise TraceError(
                "an array that the function writes to shares memory with another of its inputs, or with "
                "itself; pass a copy of the one that is only read"
            )


def _holds(formula: Formula, values: Values) -> bool:
    try:
        return formula.evaluate(values)  # type: ignore[no-any-return]
    except ZeroDivisionError:  # The guard that rules this out is among the checks that come later.
        return False


def _apply(callee: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return callee(*args, **kwargs)
