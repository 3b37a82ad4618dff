"""Turns a `while` that counts, such as `while start + size <= n`, into a loop of the kernel.

The *margin* of its test is how far that is from failing. If each turn takes the same step off the margin, the
number of turns is known on entry, and the loop is like a `for`. A first trace finds the step.
"""

from __future__ import annotations

from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from jittir.dispatch.evaluator.instructions import Instruction, decode
from jittir.dispatch.evaluator.loops import OpenLoop, Plan, Turns, Variable, open_planned, planned_step
from jittir.ir.traverse import substitute
from jittir.limits import MAX_SYMBOLIC_TURNS
from jittir.trace import Size, current_graph
from jittir.trace.refusals import refusal
from jittir.trace.sequences import Items
from jittir.trace.size import index_of

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.frame import Frame

_MARGIN = Variable(-1, is_cell=False)
"""Stands for the margin among the counters of a plan."""


class _Test(NamedTuple):
    head: int
    """Where the code goes on if the test holds."""
    end: int | None
    """The end of the loop, if this test starts one. CPython may repeat the test after the body."""


class _Countdown(Turns):
    head: int
    margin: Any
    step: Any


def compare(frame: Frame, symbol: str, left: Any, right: Any) -> bool | None:
    """The outcome of a comparison that opens or closes a loop of the kernel, and else None."""
    run, test = frame.run, _tests(frame.code).get(frame.position - 1)
    if test is None or run.is_real or (graph := current_graph()) is None:
        return None
    margin, loop = _margin(symbol, left, right), run.loops[-1] if run.loops else None
    if loop and loop.frame is frame and type(loop.turns) is _Countdown and loop.turns.head == test.head:
        _close(loop, loop.turns, margin)
        return False
    key, program = run.site(), graph.program
    plan = run.memory.loops.get(key) or Plan()
    if test.end is None or margin is None or plan.is_peeled or plan.is_unrolled:
        return None
    if margin < 0:
        return None
    step = planned_step(plan, _MARGIN, program)
    step = step if step >= 1 else 1
    turns = _Countdown(run, None, program, Items(margin // step + 1, lambda position: position))
    turns.head, turns.margin, turns.step = test.head, margin, step
    return True if open_planned(frame, turns, turns.items.length, test.end) else None


def count_turn(frame: Frame, head: int) -> None:
    """Gives up on an unrolled `while` whose guards or sizes keep growing. Constants are tried next."""
    instructions, graph = frame.instructions, None if frame.run.is_real else current_graph()
    if graph and instructions[_past_jumps(instructions, head)].name != "FOR_ITER":
        states = frame.turn_states.setdefault(head, set())
        sizes = [each.index for each in frame.variables if type(each) is Size]
        states.add((len(graph.program.guards.conditions), *sizes))
        if len(states) > MAX_SYMBOLIC_TURNS:
            frame.run.has_long_while = True
            raise refusal("each turn of this `while` depends on the sizes anew", "loop over a range")


def _close(loop: OpenLoop, turns: _Countdown, margin: Any) -> None:
    if margin is None or turns.program.scope is not loop.scope:
        raise loop.scope.unroll("its test is not a count")
    taken = index_of(turns.margin) - index_of(margin)
    is_as_planned = taken == (loop.scope.var.index + 1) * index_of(turns.step)
    if not is_as_planned:
        if turns.program.guards.is_loaded(taken):
            raise loop.scope.unroll("its test is not a count")
        loop.plan.steps[_MARGIN] = substitute(taken, {loop.scope.var: index_of(0)})
    loop.close(turns)
    if not is_as_planned:
        raise loop.replanned()


def _margin(symbol: str, left: Any, right: Any) -> Size | int | None:
    if not {type(left), type(right)} <= {int, Size} or symbol not in ("<", "<=", ">", ">="):
        return None
    margin: Size | int = (right - left if "<" in symbol else left - right) - ("=" not in symbol)
    return margin


@lru_cache(maxsize=1024)
def _tests(code: CodeType) -> dict[int, _Test]:
    """The comparisons that decide whether the body of a `while` runs, by position."""
    instructions = decode(code)
    backward = {
        position: _past_jumps(instructions, each.value)
        for position, each in enumerate(instructions)
        if "JUMP" in each.name and each.value <= position
    }
    backward = {position: to for position, to in backward.items() if instructions[to].name != "FOR_ITER"}
    found = {}
    for position, each in enumerate(instructions if backward else ()):
        at = _past_jumps(instructions, position + 1) if each.name == "COMPARE_OP" else None
        if at is not None and (jump := instructions[at]).name in ("POP_JUMP_IF_FALSE", "POP_JUMP_IF_TRUE"):
            is_exit = jump.name == "POP_JUMP_IF_FALSE"
            head = _past_jumps(instructions, at + 1 if is_exit else jump.value)
            goes_back = any(at < k < jump.value and to <= head for k, to in backward.items())
            starts_loop = is_exit and head > position and goes_back
            found[position] = _Test(head, jump.value if starts_loop else None)
    return found


def _past_jumps(instructions: tuple[Instruction, ...], position: int) -> int:
    seen = set()
    while (each := instructions[position]).name in ("NOP", "JUMP") and position not in seen:
        seen.add(position)
        position = each.value if each.name == "JUMP" else position + 1
    return position
