"""Runs a function once on stand-ins, makes its host steps as they come, and records all that as parts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jittir.calling.arguments import Array
from jittir.calling.overlap import may_overlap
from jittir.dispatch.causes import definition_of, pass_on_if_signalled
from jittir.dispatch.evaluator import Evaluation, Memory
from jittir.dispatch.evaluator.kinds import module_of
from jittir.dispatch.history import PINNABLE_BYTES, VALUE, Freedom, History, Leaf
from jittir.dispatch.leaves import Generality, Leaves, can_spell_out, frozen
from jittir.dispatch.operands import HostView, Operands, is_stand_in
from jittir.dispatch.sections import PartBuilder, Section
from jittir.dispatch.sharing import is_foreign, is_mutable, may_hand_back
from jittir.dispatch.specialization import (
    CompiledTrace,
    Existing,
    Launch,
    Line,
    Output,
    Request,
    Step,
    require_writable,
    taken_apart,
)
from jittir.dispatch.steps import is_about_writing, is_draw
from jittir.dispatch.trees import Arguments, has_part, map_leaves, parts_of
from jittir.dispatch.values import contents, is_generator, is_number
from jittir.errors import JittirError, TraceError
from jittir.ir.index import product
from jittir.ir.node import Name
from jittir.trace import Size, Traced, ValueNeeded, known
from jittir.trace.graph import as_view, is_fortran_result, suspended
from jittir.trace.host import current_host, name_of
from jittir.trace.images import Holder
from jittir.trace.lists import Collected
from jittir.trace.operands import as_value
from jittir.trace.parts import Cut, checks_of
from jittir.trace.refusals import (
    host_values_needed,
    not_traced,
    refusal,
    refusals_at,
    user_line,
    value_needed,
)
from jittir.trace.scalars import is_python_number

_MAX_STEPS = 64
_MAX_KERNELS = 6
"""A loop that tests its data in each turn would need one for each, and a trace for each number of turns."""
_MAX_RESULT_LEAVES = 64


class Task(NamedTuple):
    """What stays the same from one attempt at a trace to the next."""

    request: Request
    history: History
    memory: Memory
    is_whole: bool
    """Whether the trace has to be one kernel."""
    is_for_a_kernel: bool
    """Whether the user asks for the kernel, which takes any tensor or subclass as a plain array."""
    lines: dict[Hashable, Line | None]
    """Where each guard was recorded, and where the value of each pinned leaf was needed."""


def argument_leaves(arguments: Arguments) -> list[Leaf]:
    return [
        Leaf(slot, name, "item" if slot in arguments.items else "argument", value)
        for slot, (name, value) in enumerate(zip(arguments.names, arguments.leaves, strict=True))
    ]


class Recording:
    """One attempt at a trace. The evaluator and the tracer call its hooks."""

    def __init__(self, task: Task, generality: Generality) -> None:
        self._task, self._request, self.history = task, task.request, task.history
        self.leaves = Leaves(task.history, generality, task.lines, task.is_whole)
        self._graph, self._program = self.leaves.graph, self.leaves.graph.program
        self._program.guards.may_speculate = task.history.reads_bounds
        self._program.guards.expects_fit = task.history.expects_fit
        function, arguments = self._request.function, self._request.arguments
        self.evaluation = Evaluation(
            function, arguments.args, arguments.kwargs, self, task.memory, task.is_for_a_kernel
        )
        self.needed: set[Freedom] = set()
        """What has to be given up for the trace to succeed, if it failed with `ValueNeeded`."""
        self.makes_assumptions = False
        """Whether a call that is not known to be pure was made once, and its result compiled in."""
        self._sections: list[Section] = []
        self._captured: list[int] = []
        name = getattr(function, "__name__", "")
        name = name if name.isidentifier() else "function"
        self._builder = PartBuilder(name, self.leaves, self._sections, self._captured)
        self._outputs: list[Any] = []
        self._checks_made = 0
        """How many of the trace's run-time checks the kernels so far make."""
        self._has_existing = self._has_shared_result = self._has_list = False
        self._failure: TraceError | None = None
        """That of a step, which cannot be taken back, whatever else the evaluator would try."""
        self._aliased: list[tuple[Traced, int]] = []
        """Operands and results of steps that share memory, and how often each had been written then."""

    @property
    def last_line(self) -> Line | None:
        """Where the function was when the trace ended."""
        return self.evaluation.line

    @property
    def steps(self) -> list[Step]:
        return [section.step for section in self._sections if section.step]

    def run(self) -> CompiledTrace:
        arguments = self._request.arguments
        self._request.journal.rewind()
        token = current_host.set(self)
        try:
            with self._graph.tracing(), refusals_at(self._place):
                stand_ins = list(map(self.leaves.add, argument_leaves(arguments)))
                for slot in sorted(self.history.spelled_out):
                    stand_ins[slot] = self.leaves.spell_out(slot)
                returned = self.evaluation.run(*arguments.replaced(stand_ins))
                if self._failure:
                    raise self._failure
                if any(array.base_array.memory.writes != writes for array, writes in self._aliased):
                    raise refusal("a host step returns a view, and its memory is written", "copy that view")
                return self.evaluation.finish(returned, self._placeholder, self._finish)
        except ValueNeeded as error:
            names = [name for name in self.leaves.places if name.name in error.names]
            self.needed |= {(leaf.key, VALUE) for leaf in self.leaves.leaves_of(names) if not leaf.is_array}
            raise
        finally:
            self._program.is_open = False
            current_host.reset(token)

    def arrays_to_spell_out(self) -> set[int]:
        """The arguments that the trace has read sizes from, if they are all small and never written."""
        leaves, sources = self.leaves, self._program.guards.sources
        slots = {leaves.places[name][0] for name in sources if name in leaves.places}
        found = [leaves.by_slot[slot] for slot in slots]
        is_possible = sources.isdisjoint(self._program.arguments) and all(map(can_spell_out, found))
        return slots - self.history.spelled_out if is_possible else set()

    def _place(self) -> tuple[str, int]:
        """Where to blame what is refused before the function starts or after it ends."""
        return self.last_line[:2] if self.last_line else definition_of(self._request.function)

    # Hooks

    def capture(self, source: Hashable, name: str, value: Any) -> Any:
        self._captured.append(len(self.leaves.values))
        if is_generator(value):
            self.leaves.generators[id(value)] = len(self.leaves.values)
            self.leaves.values.append(value)
            return value
        return self.leaves.add(Leaf(source, name, "capture", value))

    def allows_steps(self) -> bool:
        return not self._task.is_whole

    def host_step(
        self,
        callee: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        is_pure: bool = False,
        reason: TraceError | None = None,
        varies: bool = False,
    ) -> Any:
        if has_part([*args, *kwargs.values()], lambda part: issubclass(type(part), Holder)):
            raise reason or not_traced(name_of(callee))
        stand_ins = list(parts_of([list(args), dict(kwargs)], is_stand_in))
        may_fold = is_pure or (self._task.is_whole and not varies)
        if may_fold and all(map(self.is_setting, stand_ins)):
            self.makes_assumptions |= not is_pure
            args, kwargs = map_leaves((list(args), dict(kwargs)), self._constant)
            with suspended():
                return callee(*args, **kwargs)
        if reason and is_pure:  # The tracer may take the call once its small tables are constants.
            tables = [each for each in stand_ins if isinstance(each, Traced) and each.ndim]
            self._pin(list(filter(self.is_setting, tables)))
        if self._task.is_whole:
            raise reason or _not_whole(callee, varies)
        leaves_containers = is_pure or is_draw(callee) or module_of(callee) == "cv2"
        if not leaves_containers and has_part((*args, *kwargs.values()), is_mutable):
            raise refusal(f"{name_of(callee)} may change the container that it is given", "pass it a tuple")
        if not is_pure and may_hand_back(callee, [*args, *kwargs.values()]):
            what = f"what {name_of(callee)} returns may share memory with its operands"
            raise refusal(what, "call it outside the jitted function")
        if self._has_shared_result and not is_pure and not is_draw(callee):
            what = f"{name_of(callee)} may overwrite an array that an earlier call returned"
            raise refusal(what, "call one of the two outside the jitted function")
        result = self._step(callee, args, kwargs, is_pure, name_of(callee))
        arrays = [leaf for leaf in result.leaves if type(leaf) is np.ndarray]
        # An object with state, such as a camera, may hand out one buffer again and again.
        self._has_shared_result |= bool(arrays) and varies and not is_draw(callee)
        name = f"{getattr(callee, '__name__', 'step')}()"
        keys = [("step", len(self._sections), k) for k in range(len(result.leaves))]
        made = [self.leaves.add(Leaf(keys[k], name, "step", leaf)) for k, leaf in enumerate(result.leaves)]
        if any(map(self._may_view_an_operand, arrays)):
            shared = [each for each in (*stand_ins, *made) if issubclass(type(each), Traced)]
            self._aliased += [(each, each.base_array.memory.writes) for each in shared]
        return result.replaced(made)[0][0]

    def value_of(self, stand_in: Any) -> Any:
        if self.is_setting(stand_in):
            return self._constant(stand_in)
        count = self._program.guards.example(product(as_value(self._program, stand_in).shape))
        if self._task.is_whole or count * stand_in.itemsize > PINNABLE_BYTES:
            raise refusal(
                "Python needs the value of a traced array, which has none until the kernel runs",
                "use np.where in place of a branch, and x.astype(...) in place of a conversion",
            )
        if stand_in.dtype.kind == "f":
            raise refusal(
                "Python needs the value of a float that differs in each call", "use numpy's functions"
            )
        is_branch = stand_in.dtype == bool and not stand_in.ndim
        callee, what = (bool, "the test") if is_branch else (_as_text, "a conversion")
        self._step(callee, (stand_in,), {}, is_pure=True, what=what)
        step = self._sections[-1].step
        assert step is not None
        [value], _ = step.operands.evaluate(self.leaves.values)
        return frozen(value) if type(value) is np.ndarray else value

    # Steps

    def _inputs(self, stand_in: Any) -> frozenset[Name]:
        return stand_in.index.free if type(stand_in) is Size else self._program.inputs_of(stand_in.value)

    def is_setting(self, stand_in: Any) -> bool:
        """Whether it is computed only from sizes, numbers and small captured arrays that rarely change."""
        leaves, inputs = self.leaves, self._inputs(stand_in)
        if any(map(self._program.has_ended, inputs)):
            return False
        for name in inputs & leaves.places.keys():
            slot, axis = leaves.places[name]
            leaf = leaves.by_slot[slot]
            if leaf.origin == "step" or (leaf.is_data and axis == VALUE):
                return False
            if leaves.keeps_changing(name) and not self._task.is_whole:
                return False
        return (
            type(stand_in) is Size or bool(self._pinnable(stand_in)) or known.real(stand_in.value) is not None
        )

    def _pinnable(self, stand_in: Traced) -> set[Freedom]:
        """What has to be a constant for `stand_in` to be one."""
        places = [self.leaves.places[name] for name in self._inputs(stand_in) if name in self.leaves.places]
        found = [(self.leaves.by_slot[slot], axis) for slot, axis in places]
        return {(leaf.key, axis if leaf.is_array else VALUE) for leaf, axis in found}

    def _constant(self, operand: Any) -> Any:
        if type(operand) is slice:
            return slice(*map(self._constant, (operand.start, operand.stop, operand.step)))
        if not is_stand_in(operand):
            return operand
        if type(operand) is Size:
            return int(operand)
        if (real := known.real(operand.value)) is None:
            self._pin([operand])
        assert real is not None
        return real.item() if is_python_number(operand) else real[()] if operand.is_scalar else frozen(real)

    def _pin(self, stand_ins: Sequence[Traced]) -> None:
        """Asks for another trace, in which the function gets real values for these."""
        if needed := {freedom for each in stand_ins for freedom in self._pinnable(each)}:
            self.needed |= needed
            self._task.lines.update({key: user_line() for key, _ in needed})
            raise value_needed(frozenset())

    def _step(
        self,
        callee: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        is_pure: bool,
        what: str,
    ) -> Arguments:
        leaves = self.leaves
        if self._failure:
            raise self._failure
        if self._program.scope.parent is not None:
            raise self._program.scope.unroll(f"{what} is a host step")
        if len(self._sections) >= _MAX_STEPS:
            raise refusal(
                f"a call may have at most {_MAX_STEPS} host steps", "jit the body of the loop instead"
            )
        operands = Operands(leaves, args, kwargs)
        # An error that the plain function has raised by now must come before the step's effect.
        checks = len(checks_of(self._graph))
        needs_kernel = bool(operands.computed) or (not is_pure and checks > self._checks_made)
        if needs_kernel and sum(bool(section.cut) for section in self._sections) + 1 >= _MAX_KERNELS:
            raise refusal(
                f"a call may have at most {_MAX_KERNELS} kernels", "jit the parts between its steps"
            )
        cut = Cut(self._graph, operands.computed, is_last=False) if needs_kernel else None
        self._checks_made = checks if needs_kernel else self._checks_made
        outputs = self._new_slots(len(operands.computed))
        step = Step(
            callee, leaves.writer.formula(operands.source), is_pure, what, user_line(), len(leaves.values)
        )
        step.moment = self.evaluation.moment()
        step.generator = leaves.generators.get(id(getattr(callee, "__self__", None)))
        self._sections.append(section := Section(leaves.new_checks(), cut, outputs, step))
        try:
            return self._make(step, self._builder.launch(section))
        except TraceError as error:
            self._failure = error
            raise

    def _make(self, step: Step, launch: Launch | None) -> Arguments:
        leaves, request, what = self.leaves, self._request, step.description
        try:
            with suspended():
                written = [slot for k, slot in enumerate(leaves.parameters) if self._graph.is_written(k)]
                require_writable(leaves.values, written, leaves.arrays)
                if launch:
                    launch.run(request, leaves.values)
                result = taken_apart(step.run(request, leaves.values))
        except TraceError:
            raise
        except JittirError as error:
            raise refusal(str(error), "simplify what it is given") from None
        except Exception as error:
            pass_on_if_signalled(error)
            # A handler in the function must not see this, or the trace would assume that it always raises.
            if launch and launch.trace.speculates and isinstance(error, AssertionError):
                raise host_values_needed() from None
            if is_about_writing(error):
                raise refusal(f"{what} writes to an array", "use a form that returns a new one") from None
            raise refusal(f"{what} raised {error!r}", "test for that case before the call") from None
        step.key, step.is_branch = result.key, type(result.args[0]) in (bool, np.bool_)
        step.number = type(result.args[0]) if is_number(result.args[0]) else None
        if is_generator(result.args[0]):
            leaves.generators[id(result.args[0])] = step.first_slot
            leaves.values.append(result.args[0])
        else:
            self._require_modelled(step, result)
        return result

    def _require_modelled(self, step: Step, result: Arguments) -> None:
        others = list(parts_of(result.args, lambda part: is_foreign(part, step.is_pure)))
        if others or result.has_objects or len(result.leaves) > _MAX_RESULT_LEAVES:
            raise refusal(
                f"{step.description} returns a {type((others or result.args)[0]).__name__}, "
                "which a kernel cannot take",
                "call it outside the jitted function",
            )

    def _may_view_an_operand(self, result: Array) -> bool:
        """Operands are passed read-only, and so are views of them."""
        held = [each for each in self.leaves.values if type(each) is np.ndarray and each is not result]
        return not result.flags.writeable and (
            not result.size or any(may_overlap(result, each) for each in held)
        )

    def _new_slots(self, count: int) -> list[int]:
        self.leaves.values += [None] * count
        return list(range(len(self.leaves.values) - count, len(self.leaves.values)))

    # The result

    def _placeholder(self, value: Any, is_stored: bool) -> Output | Existing:
        if is_stored and issubclass(type(value), Traced) and not value.is_scalar:
            if any(value.base_array is array.base_array for array, _ in self._aliased):
                raise refusal("a host step returns a view, and that or its array is kept", "store a copy")
            if value.is_view_of_input():
                return self._view_of_leaf(value)
        if type(value) is Collected:
            if self._task.is_for_a_kernel:
                raise refusal("a kernel has an output for each item of a list", "stack the list")
            value, self._has_list = value.as_result(), True
        for slot, stand_in in self.leaves.stand_ins.items():
            if stand_in is value and (
                self.leaves.by_slot[slot].origin == "step"
                or self._graph.is_written(self.leaves.parameters.index(slot))
            ):
                self._has_existing = True
                return Existing(slot)
        self._outputs.append(value)
        if is_python_number(value):
            return Output(len(self._outputs) - 1, "python scalar")
        is_scalar = issubclass(type(value), Traced) and value.is_scalar
        return Output(len(self._outputs) - 1, "numpy scalar" if is_scalar else "array")

    def _view_of_leaf(self, array: Traced) -> Existing:
        """What is stored must go on sharing memory with the array that it is a view of."""
        if (view := as_view(array)) is None:
            raise refusal("a view of an input is kept, and compiled code would keep a copy", "store a copy")
        slot = self.leaves.parameters[view.position]
        return Existing(slot, HostView(slot, view, self.leaves.writer, may_copy=True))

    def _finish(self, outcome: Any) -> CompiledTrace:
        leaves, outputs, sections = self.leaves, self._outputs, self._sections
        values = [as_value(self._program, output) for output in outputs]
        are_fortran = tuple(map(is_fortran_result, outputs))
        last = Cut(self._graph, values, is_last=True)
        sections.append(Section(leaves.new_checks(), last, self._new_slots(len(values)), None))
        if last.raises_late and (outcome.has_writes or self.evaluation.has_met_handler):
            raise refusal(
                "an index may prove to be out of range once an array has been written, and the function has "
                "other effects or a handler",
                "write to the array last",
            )
        cuts = [section.cut for section in sections if section.cut]
        for position in range(1, len(cuts)):
            cuts[position].receive_from(cuts[:position])
        for _, cut, slots, _ in sections:
            slots += self._new_slots(len(cut.values) - len(slots)) if cut else []
        parts = [self._builder.part(section) for section in sections]
        if launch := parts[-1].launch:
            launch.trace = replace(launch.trace, are_fortran=are_fortran)
            if len(parts) > 1 and not (values or launch.written or last.may_raise):
                parts[-1].launch = None
        count = len(self._request.arguments.leaves)
        early = [(check, slots) for check, slots in sections[0].checks if all(slot < count for slot in slots)]
        views = [
            view if view and not self._graph.is_written(view.position) else None
            for view in map(as_view, outputs)
        ]
        items = self._request.arguments.items
        return CompiledTrace(
            tuple(parts),
            self._builder.part(Section(early, None, [], None)),
            self.evaluation.reads,
            outcome,
            len(leaves.values),
            tuple(self._captured),
            leaves.arrays,
            tuple(
                [
                    HostView(leaves.parameters[view.position], view, leaves.writer, False) if view else None
                    for view in views
                ]
            ),
            leaves.fixed,
            {name: place for name, place in leaves.places.items() if place[1] != VALUE},
            leaves.pinned,
            is_symbolic=any(axis != VALUE for _, axis in leaves.granted),
            takes_out=outcome.is_plain and not self._has_existing and not (launch and launch.written),
            has_kernel_form=len(parts) == 1
            and leaves.pinned.keys() >= items
            and not (leaves.elements or self._has_list),
            elements=tuple(leaves.elements),
            speculated_at=self._program.guards.speculated_at,
        )


def _as_text(value: Any) -> str:
    """A result that is compiled in, unlike a number or an array."""
    return repr(contents(value))


def _not_whole(callee: Callable[..., Any], varies: bool) -> TraceError:
    if not varies:
        return not_traced(name_of(callee))
    return refusal(
        f"{name_of(callee)} may vary from call to call, and one kernel would always give the same numbers",
        "call it outside, and pass its result as an argument",
    )
