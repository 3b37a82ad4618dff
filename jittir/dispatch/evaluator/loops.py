"""Turns a `for` into a loop of the kernel, by evaluating its body once with a symbolic index.

That one turn stands for all of them only if it leaves Python's state as it found it. It may do three things:
carry a variable from turn to turn, add a fixed step to a counter, and append arrays to a list.
Any other change is noted in the loop's `Plan`, and the function is traced again with that loop unrolled.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from jittir.dispatch.evaluator import kinds, objects
from jittir.dispatch.evaluator.instructions import NULL, Deferred, Retrace
from jittir.dispatch.evaluator.reads import ABSENT, cell_value, constant_key
from jittir.dispatch.evaluator.snapshots import Snapshot
from jittir.ir.index import Index
from jittir.ir.traverse import substitute
from jittir.limits import MAX_UNROLLED_TURNS
from jittir.trace import Size, Traced, current_graph
from jittir.trace.lists import Collected, LoopList, Positions
from jittir.trace.loops import Loop, open_loop
from jittir.trace.program import Program
from jittir.trace.refusals import Unroll
from jittir.trace.scopes import Scope
from jittir.trace.sequences import Items, SymbolicRange, sequence_of
from jittir.trace.size import as_size, index_of

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation
    from jittir.dispatch.evaluator.frame import Frame

_MAX_LESSONS = 4
"""Traces to spend on one loop in a row. A helper's loop may need another plan at each call of the helper."""


class Variable(NamedTuple):
    position: int
    is_cell: bool

    def get(self, frame: Frame) -> Any:
        value = frame.variables[self.position]
        value = cell_value(value) if self.is_cell else value
        return NULL if value is ABSENT else value

    def set(self, frame: Frame, value: Any) -> None:
        if self.is_cell:
            frame.variables[self.position].cell_contents = value
        else:
            frame.variables[self.position] = value


@dataclass(slots=True)
class Plan:
    """What earlier traces have shown about one `for`."""

    is_unrolled: bool = False
    is_suspected: bool = False
    """Whether it is unrolled only to see if an error goes away."""
    is_peeled: bool = False
    """Whether its first turn runs by itself, as when that turns `total = 0` into an array."""
    fused_counts: set[int] = field(default_factory=set)
    """The constant numbers of turns with which it is faster unrolled."""
    steps: dict[Variable, Index] = field(default_factory=dict)
    """What each turn adds to a counter."""
    lessons: int = 0


class Turns:
    """The iterator over a range or an array. It starts only when it is clear that the loop is unrolled."""

    def __init__(self, run: Evaluation, iterable: Any, program: Program, items: Items) -> None:
        self.run, self.iterable, self.program, self.items = run, iterable, program, items
        self.is_peeled = False
        self.iterator: Iterator[Any] | None = None

    def __iter__(self) -> Turns:
        return self

    def __next__(self) -> Any:
        self.iterator = self.iterator or objects.iterate(self.run, self.iterable)
        return next(self.iterator)


def turns_over(run: Evaluation, iterable: Any) -> Any:
    graph = None if run.is_real or id(iterable) in run.foreign else current_graph()
    if graph and (items := sequence_of(iterable)):
        return Turns(run, iterable, graph.program, items)
    return objects.iterate(run, iterable)


def listed(run: Evaluation, iterable: Any) -> Any:
    """`list(iterable)`, if that need not count the items. For a range it is like a comprehension."""
    if type(iterable) is Collected:
        iterable.is_in_use = True
        return iterable
    graph, key = None if run.is_real else current_graph(), run.site()
    has_rows = type(iterable) is Traced and iterable.ndim > 1 and id(iterable) not in run.foreign
    is_listable = type(iterable) in (range, SymbolicRange) or (has_rows and type(iterable.shape[0]) is Size)
    items = graph and is_listable and sequence_of(iterable)
    if not (graph and items) or (type(items.length) is int and items.length <= MAX_UNROLLED_TURNS):
        return NotImplemented
    if run.memory.loops.setdefault(key, Plan()).is_unrolled:
        return NotImplemented
    run.collecting.append(key)
    program, scope = graph.program, Scope(graph.program.scope, key)
    if has_rows:
        return Collected.of_rows(iterable, scope)
    template = as_size(program, index_of(iterable.start) + scope.var.index * index_of(iterable.step))
    return Positions(program, scope, index_of(items.length), scope.var, template)


def next_item(frame: Frame, turns: Any, end: int) -> Any:
    """For the loop whose body runs from the frame's position to `end`. NULL if it is over."""
    run = frame.run
    if type(turns) is not Turns or turns.iterator is not None:
        run.use(turns)
        return next(turns, NULL)
    if any(loop.turns is turns for loop in run.loops):
        run.loops[-1].close(turns)
        return NULL
    items, plan = turns.items, run.memory.loops.get(run.site()) or Plan()
    is_shared = isinstance(turns.iterable, Iterator) and Snapshot(run).has(turns.iterable)
    if plan.is_unrolled or is_shared:
        return next(turns, NULL)
    if plan.is_peeled and not turns.is_peeled:
        turns.is_peeled = True
        return items.item(0) if items.length > 0 else NULL
    first = int(turns.is_peeled)
    if (loop := open_planned(frame, turns, items.length - first, end)) is not None:
        return items.item(loop.index + first)
    if first:
        turns.iterator = map(items.item, range(first, items.length))
    return next(turns, NULL)


def open_planned(frame: Frame, turns: Turns, count: Size | int, end: int) -> Loop | None:
    """Opens a loop whose body runs from the frame's position to `end`, unless it is better unrolled."""
    run, key = frame.run, frame.run.site()
    names = {each.name for each in frame.instructions[frame.position : end]}
    plan = run.memory.loops.get(key) or Plan()
    if "YIELD_VALUE" in names or (type(count) is int and count in plan.fused_counts):
        return None
    if (loop := open_loop(turns.program, count, key, may_nest="GET_ITER" in names)) is not None:
        run.loops.append(OpenLoop(frame, turns, loop, run.memory.loops.setdefault(key, plan), end))
    return loop


def planned_step(plan: Plan, variable: Variable, program: Program) -> Size | int:
    """In terms of this trace's sizes, which have the names that the last trace's had."""
    step = plan.steps.get(variable, index_of(0))
    names = {old: program.guards.variable_named(old.name) for old in step.free}
    sizes: Any = {old: new.index for old, new in names.items() if new is not None}
    return as_size(program, substitute(step, sizes)) if len(sizes) == len(names) else 0


class OpenLoop:
    """A loop whose one turn is being evaluated."""

    def __init__(self, frame: Frame, turns: Turns, loop: Loop, plan: Plan, end: int) -> None:
        self.frame, self.turns, self.scope = frame, turns, turns.program.scope
        self._loop, self.plan = loop, plan
        self._given: dict[Variable, Any] = {}
        """What each variable that the body has read holds as a turn begins."""
        self._lists: dict[int, tuple[list[Any], list[Any]]] = {}
        """Each list that the body appends to, and the items."""
        self._used: set[int] = set()
        assigned = _assigned(frame, end)
        self._initial = {variable: variable.get(frame) for variable in assigned}
        self._deferred = {
            variable: Deferred(cache(partial(self._begin, variable, is_in_place)), self._initial[variable])
            for variable, is_in_place in assigned.items()
        }
        for variable, deferred in self._deferred.items():
            variable.set(frame, deferred)
        cells = [frame.variables[variable.position] for variable in assigned if variable.is_cell]
        self._variables = list(frame.variables)
        self._snapshot = Snapshot(frame.run, cells)

    def outside(self) -> AbstractContextManager[None]:
        assert self.scope.parent is not None
        return self.turns.program.inside(self.scope.parent)

    def use(self, value: Any) -> None:
        self._used.add(id(value))
        self._snapshot.use(value)

    def appends(self, owner: Any, item: Any, is_inner_list: bool = False) -> bool:
        """Takes over `owner.append(item)` if the list is older than the loop."""
        if not self._snapshot.has(owner):
            return False
        if type(owner) is not list or owner or self.frame.run.heap.outsider(owner):
            raise self.scope.unroll("it appends to a list that has other items")
        if self.turns.program.scope is not self.scope:
            raise self.scope.unroll("only some turns append to a list")
        if isinstance(item, LoopList) and not is_inner_list:
            if type(item) is not Collected:
                raise self.scope.unroll("it makes a list of lists of integers")
            item = item.nested()
        # The array may be written later in the turn, so it is collected at the end.
        self._lists.setdefault(id(owner), (owner, []))[1].append(item)
        return True

    def _begin(self, variable: Variable, is_in_place: bool) -> Any:
        """Runs when the body reads a variable before it has assigned it."""
        value, program = self._initial[variable], self.turns.program
        with program.inside(self.scope):
            value = self._initial[variable] = value.load() if type(value) is Deferred else value
            if type(value) in (int, Size):
                value = value + self._loop.index * self._step(variable)
            elif _can_be_carried(value) and not (
                is_in_place and type(value) is Traced and not value.is_scalar
            ):
                value = self._loop.carry(value)
        self._given[variable] = value
        return value

    def _step(self, variable: Variable) -> Size | int:
        return planned_step(self.plan, variable, self.turns.program)

    def close(self, turns: Turns) -> None:
        frame, run, loop = self.frame, self.frame.run, self._loop
        if turns is not self.turns:
            raise self.scope.unroll("it ends early")
        others = [k for k in range(len(frame.variables)) if Variable(k, False) not in self._deferred]
        if any(frame.variables[k] is not self._variables[k] for k in others) or self._snapshot.has_changed():
            raise self.scope.unroll("it changes a Python object")
        if self._used & self._lists.keys():
            raise self.scope.unroll("it looks at the list that it fills")
        ends = {variable: variable.get(frame) for variable in self._deferred}
        # Loading the value of one variable may read another.
        while pending := [each for each in self._given if type(ends[each]) is Deferred]:
            ends |= {variable: ends[variable].load() for variable in pending}
        for variable, given in self._given.items():
            self._carry_out(variable, given, ends[variable])
        lists = [(owner, loop.collect(items)) for owner, items in self._lists.values()]
        loop.close()
        run.loops.pop()
        results = {
            variable: loop.result(given)
            for variable, given in self._given.items()
            if given is not self._initial[variable] and isinstance(given, Traced)
        }
        by_identity = {id(ends[variable]): result for variable, result in results.items()}
        for variable, new in ends.items():
            initial = self._initial[variable]
            if variable in results:
                new = results[variable]
            elif variable in self._given:
                is_counter = type(initial) in (int, Size)
                new = (
                    initial + as_size(turns.program, loop.turns) * self._step(variable)
                    if is_counter
                    else initial
                )
            elif new is self._deferred[variable]:
                new = initial
            else:
                new = Deferred(partial(self._last, by_identity.get(id(new), new)), (new, initial))
            variable.set(frame, new)
        for owner, collected in lists:
            self._deliver(owner, collected)

    def _carry_out(self, variable: Variable, given: Any, new: Any) -> None:
        plan, guards = self.plan, self.turns.program.guards
        if type(given) in (int, Size) and type(new) in (int, Size):
            step = index_of(new) - index_of(given)
            if step != index_of(self._step(variable)):
                if self.scope.var in step.free or guards.is_loaded(step):
                    raise self.scope.unroll("an integer does not grow by the same step in each turn")
                plan.steps[variable] = step
                raise self.replanned()
            return
        try:
            if given is not self._initial[variable] and isinstance(given, Traced):
                self._loop.carry_out(given, new)
            elif new is not given and (constant_key(new) is None or constant_key(new) != constant_key(given)):
                raise self.scope.unroll("a variable changes its type")
        except Unroll as error:
            if self.turns.is_peeled or error.key != self.scope.key:
                raise
            plan.is_peeled = True
            raise self.replanned() from None

    def replanned(self) -> BaseException:
        self.plan.lessons += 1
        if self.plan.lessons > _MAX_LESSONS:
            return self.scope.unroll("no one plan fits it")
        return Retrace()

    def _last(self, value: Any) -> Any:
        """Runs when a variable that the body only assigns is read after the loop."""
        if not self._loop.has_turns:
            raise self.scope.unroll("it may have no turns")
        value = value.load() if type(value) is Deferred else value
        return self._loop.last(value) if type(value) is Size else value

    def _deliver(self, owner: list[Any], collected: LoopList) -> None:
        """Puts the stand-in for the filled list wherever the list is."""
        run = self.frame.run
        run.collecting.append(self.scope.key)
        if run.loops and run.loops[-1].appends(owner, collected, is_inner_list=True):
            return
        for frame in run.frames:
            for places in (frame.variables, frame.stack):
                places[:] = [collected if each is owner else each for each in places]
        if Snapshot(run).has(owner):
            raise self.scope.unroll("its list is kept in another object")


def _can_be_carried(value: Any) -> bool:
    return type(value) is float or isinstance(value, Traced) or kinds.is_numpy_number(value)


def _assigned(frame: Frame, end: int) -> dict[Variable, bool]:
    """The variables that a body assigns, and for each whether it does so only by operators such as `+=`."""
    found: dict[Variable, bool] = {}
    for position in range(frame.position, end):
        before, each = frame.instructions[position - 1 : position + 1]
        stored = {
            "STORE_FAST": [each.arg],
            "STORE_DEREF": [each.arg],
            "DELETE_FAST": [each.arg],
            "STORE_FAST_LOAD_FAST": [each.arg >> 4],
            "STORE_FAST_STORE_FAST": [each.arg >> 4, each.arg & 15],
        }.get(each.name, [])
        is_cell = each.name == "STORE_DEREF"
        for variable in [Variable(k, is_cell) for k in stored]:
            cell = frame.variables[variable.position]
            if not is_cell or (cell is not NULL and not frame.run.heap.outsider(cell)):
                is_in_place = before.name == "BINARY_OP" and before.value.endswith("=")
                found[variable] = found.get(variable, True) and is_in_place
    return found


def leave(frame: Frame) -> None:
    """Runs when a frame returns or yields."""
    if frame.run.loops and frame.run.loops[-1].frame is frame:
        raise frame.run.loops[-1].scope.unroll("it ends early")


def replan(run: Evaluation, error: Exception) -> bool:
    """Whether another trace might get past this error, since a loop now has another plan."""
    plans = run.memory.loops
    # A step that was learnt for other sizes, such as the tiles in a row, may be all that is wrong.
    if stale := [loop.plan for loop in run.loops if loop.plan.steps and not loop.plan.lessons]:
        for plan in stale:
            plan.steps, plan.lessons = {}, 1
        return True
    if isinstance(error, Unroll):
        if error.turns is not None:
            plans[error.key].fused_counts.add(error.turns)
        else:
            plans.setdefault(error.key, Plan()).is_unrolled = True
        return True
    suspects: list[Hashable] = [run.loops[-1].scope.key] if run.loops else run.collecting
    for key in suspects:
        plans[key].is_unrolled = plans[key].is_suspected = True
    return bool(suspects)


def settle(run: Evaluation, has_failed: bool) -> None:
    """Ends a series of traces. If it has failed in spite of unrolling, the loops were not to blame."""
    for plan in run.memory.loops.values():
        plan.is_unrolled &= not (has_failed and plan.is_suspected)
        plan.is_suspected, plan.lessons = False, 0
